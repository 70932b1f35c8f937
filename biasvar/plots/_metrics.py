"""The figure `metrics`, which draws any metric of a result from what the result says of it."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._results import catalogue
from biasvar._results.at import At, listed
from biasvar._results.parts import config
from biasvar._results.ranking import path_judge
from biasvar._results.variables import MetricInfo
from biasvar.plots import _scales as scales
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels, room
from biasvar.plots._series import Series, draw_estimators, draw_series, mark_infinite, set_metric_axis
from biasvar.plots._styles import Look
from biasvar.plots._subset import Names, Subset, stores
from biasvar.plots._text import written
from biasvar.plots._view import View

_NEED = (
    "metrics needs a metric beyond the standard ones. Add one under metrics in the config, or give metric=."
)
_MOST_NAMED_COEFFICIENTS = 15
_MOST_NAMED = 3


def metrics(
    result: xr.DataTree,
    ax: Target = None,
    *,
    metric: Names = None,
    along: str | None = None,
    estimators: Names = None,
    at: At = None,
) -> Drawn:
    """Draw a panel for each metric: theory as lines, simulation as points with 95% intervals.

    Args:
        metric: one or several of the result's. By default those that the study adds, and those over `coef`.
            A sweep shows only those that the config names, if it names any.
        along: a swept key, or a unit of the path. By default the path, else the longest sweep, else the
            estimators stand side by side. A metric over `coef` is drawn by coefficient, and takes no `along`.
    """
    chosen = Subset(result, estimators, at)
    if metric is None:
        infos = [chosen.metrics[info.name] for info in catalogue.further(chosen.result)]
        if chosen.levels:  # the cells need the room
            asked = config(chosen.result).get("metrics") or ()
            infos = (
                [info for info in infos if info.name in asked]
                or [info for info in infos if not info.standard]
                or infos
            )
    else:
        infos = [chosen.any_metric(name) for name in dict.fromkeys(listed(metric))]
    infos = [info for info in infos if any(stores(chosen.everyone[name], info.name) for name in chosen.names)]
    if along is not None and (by_coefficient := [info for info in infos if info.dims]):
        infos = [info for info in infos if not info.dims]
        if metric is not None or not infos:
            raise InputError(
                f"{by_coefficient[0].name} is drawn by coefficient, not along {along}. Leave along out, or use the "
                "figure coefficients along a path and curves along a swept key."
            )
    if not infos:
        raise InputError(_NEED)
    along, most = chosen.checked_axis(along, chosen.names), room(ax, 12, 3)
    units = _units(chosen, chosen.free_paths(chosen.names, along), along)
    infos = chosen.first(infos, room(ax, most, max(most // max(len(units), 1), 1)), "metrics")
    shown = chosen.at_most(chosen.having(lambda data: any(stores(data, info.name) for info in infos)))
    looks = dict(zip(shown, chosen.looks(shown), strict=True))
    # All panels show a path at one point. Unasked, false positives must not choose it: the empty fit has the fewest.
    judge = chosen.main_loss if metric is None else path_judge(chosen.result, *infos).name
    panels = [
        panel
        for info in infos
        for panel in _without_repeats(
            _panels(chosen, info, judge, looks, along, most // len(infos)), info.name
        )
    ]
    return draw_panels(chosen, panels, ax)


def suits(chosen: Subset) -> bool:
    """Return whether the study adds a metric of its own, and some estimator has it."""
    added = catalogue.added(chosen.result)
    return any(stores(data, info.name) for info in added for data in chosen.everyone.values())


class _Candidate(NamedTuple):
    """A panel before repeats are dropped, with the views that it draws."""

    views: list[View]
    draw: Callable[[Axes, LegendEntries], None]


def _panels(
    chosen: Subset, info: MetricInfo, judge: str, looks: dict[str, Look], along: str | None, most: int
) -> list[_Candidate]:
    """Return about `most` panels of one metric: along paths, along a swept key, by coefficient or by estimator."""
    names = [name for name in looks if stores(chosen.everyone[name], info.name)]
    if not names:
        return []
    if not info.dims and (paths := chosen.free_paths(names, along)):
        return _path_panels(chosen, info, judge, looks, names, paths, along, most)
    if any(chosen.everyone[name].attrs["path_dimension"] for name in names):
        chosen.notes.append(
            "Where one value of a path is shown and none was asked for, it is that of "
            f"{chosen.metrics[judge].best} {chosen.metrics[judge].label}."
        )
    key = along if along in chosen.levels else chosen.longest_key()
    if key and not info.dims:
        draw = partial(_draw, key)
        groups = [
            [chosen.across(name, cell, key, judge) for name in names] for cell in chosen.cells(most, key)
        ]
    else:
        draw = partial(_draw_by_coefficient) if info.dims else partial(_draw, None)
        groups = [[chosen.point(name, cell, judge) for name in names] for cell in chosen.cells(most)]
    return [_Candidate(views, partial(draw, info, looks, views)) for views in groups]


def _units(chosen: Subset, paths: list[str], along: str | None) -> set[tuple[str, str]]:
    """Return the distinct x axes that these estimators' paths need."""
    return {chosen.view(name, {}).axis_name(along) for name in paths}


def _path_panels(
    chosen: Subset,
    info: MetricInfo,
    judge: str,
    looks: dict[str, Look],
    names: list[str],
    paths: list[str],
    along: str | None,
    most: int,
) -> list[_Candidate]:
    """Return a panel for each cell and unit of path. An estimator at a single point is in all of its cell's.

    Paths along which the metric never changes, such as ridge's count of coefficients, yield to those where it does.
    """
    panels = []
    for cell in chosen.cells(max(most // len(_units(chosen, paths, along)), 1)):
        groups = chosen.by_axis(names, paths, cell, along, judge)
        changing = [
            views
            for views in groups
            if chosen.named or any(len(set(scales.finite(view[info.name]))) > 1 for view in views)
        ]
        for views in changing or groups:
            panels.append(_Candidate(views, partial(_draw, along, info, looks, views)))
    return panels


def _draw(
    unit: str | None,
    info: MetricInfo,
    looks: dict[str, Look],
    views: list[View],
    ax: Axes,
    legend: LegendEntries,
) -> None:
    _frame(ax, legend, info, views)
    draw_estimators(ax, legend, info.name, views, looks, unit)


def _draw_by_coefficient(
    info: MetricInfo, looks: dict[str, Look], views: list[View], ax: Axes, legend: LegendEntries
) -> None:
    # A sweep pads the cells that have fewer features with empty names.
    features = list(dict.fromkeys(name for view in views for name in view["feature"].tolist() if name))
    if len(features) <= _MOST_NAMED_COEFFICIENTS:
        places = dict(
            zip(
                features,
                scales.horizontal(ax, np.array([written(name) for name in features]), "coefficient of"),
                strict=True,
            )
        )
        own_places = [np.array([places.get(name, np.nan) for name in view["feature"]]) for view in views]
    else:
        own_places = [np.where(view["feature"] != "", view.coefs + 1, np.nan) for view in views]
        scales.linear(ax.xaxis, whole=True)
        ax.set(xlabel="coefficient number", xlim=(0, scales.finite(*own_places).max() + 1))
    _frame(ax, legend, info, views)
    for view, x, shift in zip(views, own_places, scales.side_by_side(len(views)), strict=True):
        series = mark_infinite(
            ax, legend, x + shift, Series.of(view, info.name), looks[view.name], view.label
        )
        draw_series(ax, legend, x + shift, series, looks[view.name], view.label, joined=False)
    ax.set_title(", ".join(f"{view.label} at {tag}" for view in views for tag in view.path_tags()))


def _frame(ax: Axes, legend: LegendEntries, info: MetricInfo, views: list[View]) -> None:
    set_metric_axis(ax.yaxis, legend, info, views, Series.joined(views, info.name))


def _without_repeats(candidates: list[_Candidate], metric: str) -> list[Panel]:
    """Return one panel for the cells in which the metric is the same, as where a swept key has no effect on it."""
    alike: dict[Hashable, list[_Candidate]] = {}
    for each in candidates:
        alike.setdefault(tuple(_content(view, metric) for view in each.views), []).append(each)
    return [
        Panel(_tags([each.views[0].cell_tags() for each in group]), group[0].draw) for group in alike.values()
    ]


def _content(view: View, metric: str) -> Hashable:
    """Return what is drawn of a view, to far more digits than can be seen, and to fewer than rounding changes."""
    series = Series.of(view, metric)
    size = np.abs(scales.finite(series.values, 0)).max() or 1.0
    values = np.round(np.array([series.estimate, series.half_width, series.exact]) / size, 7) + 0.0
    places = (
        [f"{at:.7g}" if isinstance(at, float) else at for at in view.axis()[1].tolist()] if view.along else []
    )
    return view.title, f"{size:.7g}", str(values.tolist()), tuple(places)


def _tags(cells: list[list[str]]) -> list[str]:
    """Return the title's phrases for cells that share a panel: what they have in common, then how they differ."""
    common = [tag for tag in cells[0] if all(tag in tags for tags in cells)]
    own = [", ".join(tag for tag in tags if tag not in common) for tags in cells]
    if len(cells) == 1:
        return common
    if len(cells) > _MOST_NAMED:
        return [*common, f"{own[0]} and {len(cells) - 1} more cells alike"]
    return [*common, " or ".join(own)]
