"""The figure `metrics`, which draws any metric of a result from what the result says of it."""

from collections.abc import Callable, Hashable
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._results import catalogue
from biasvar._results.at import At, listed
from biasvar._results.intervals import NAIVE_MEANING
from biasvar._results.parts import config
from biasvar._results.ranking import path_judge
from biasvar._results.variables import MetricInfo
from biasvar.plots import _scales as scales
from biasvar.plots._marks import INTERVAL_RATES, draw_estimates, draw_estimators, set_metric_axis, values_of
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import Pick, along_key, by_axis, in_cell, single_fit
from biasvar.plots._styles import Look
from biasvar.plots._subset import Names, Subset, stores
from biasvar.plots._text import written

_NEED = (
    "metrics needs a metric beyond the standard ones. Add one under metrics in the config, or give metric=."
)
_MOST_NAMED_COEFFICIENTS = 15
_MOST_NAMED_CELLS = 3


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
        infos = _default_metrics(chosen)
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
    units = _axis_count(chosen, chosen.names, along)
    infos = chosen.first(infos, room(ax, most, max(most // units, 1)), "metrics")
    shown = chosen.at_most(chosen.having(lambda data: any(stores(data, info.name) for info in infos)))
    looks = dict(zip(shown, chosen.looks(shown), strict=True))
    # All panels show a path at one point. Unasked, false positives must not choose it: the empty fit has the fewest.
    judge = chosen.main_loss if metric is None else path_judge(chosen.result, *infos).name
    panels = []
    for info in infos:
        names = [name for name in shown if stores(chosen.everyone[name], info.name)]
        groups = _groups(chosen, info, names, judge, along, most // len(infos)) if names else []
        for picks, tags in _without_repeats(groups, info.name):
            if info.dims:
                tags += [f"{pick.label} at {tag}" for pick in picks for tag in pick.path_tags()]
            draw: Callable[..., None] = _draw_by_coefficient if info.dims else partial(_draw, along)
            panels.append(Panel(tags, partial(draw, info, looks, picks)))
    return draw_panels(chosen, panels, ax)


def suits(chosen: Subset) -> bool:
    """Return whether the study adds a metric of its own, and some estimator has it."""
    added = catalogue.added(chosen.result)
    return any(stores(data, info.name) for info in added for data in chosen.everyone.values())


def _default_metrics(chosen: Subset) -> list[MetricInfo]:
    """Return the metrics that have no figure of their own. The cells of a sweep need the room, so it gets fewer."""
    infos = [chosen.metrics[info.name] for info in catalogue.further(chosen.result)]
    if not chosen.levels:
        return infos
    asked = config(chosen.result).get("metrics") or ()
    return (
        [info for info in infos if info.name in asked]
        or [info for info in infos if not info.standard]
        or infos
    )


def _axis_count(chosen: Subset, names: list[str], along: str | None) -> int:
    """Return how many different x axes these estimators need in one cell."""
    axes = (in_cell(chosen, name, 0).axis(along) for name in chosen.free_paths(names, along))
    return len({(unit, label) for unit, _, label in axes}) or 1


def _groups(
    chosen: Subset, info: MetricInfo, names: list[str], judge: str, along: str | None, most: int
) -> list[list[Pick]]:
    """Return the picks of about `most` panels of one metric: along paths, along a swept key, or as single fits."""
    if not info.dims and chosen.free_paths(names, along):
        groups = []
        for cell in chosen.cells(max(most // _axis_count(chosen, names, along), 1)):
            each = by_axis(chosen, names, cell, along, judge)
            # Paths along which the metric never changes, such as ridge's count of coefficients, yield to the others.
            changing = [
                picks for picks in each if any(len(set(scales.finite(pick[info.name]))) > 1 for pick in picks)
            ]
            groups += each if chosen.named else changing or each
        return groups
    if any(chosen.everyone[name].attrs["path_dimension"] for name in names):
        chosen.notes.append(
            "Where one value of a path is shown and none was asked for, it is that of "
            f"{chosen.metrics[judge].best} {chosen.metrics[judge].label}."
        )
    if (key := chosen.axis_key(along)) and not info.dims:
        return [
            [along_key(chosen, name, cell, key, judge) for name in names] for cell in chosen.cells(most, key)
        ]
    return [[single_fit(chosen, name, cell, judge) for name in names] for cell in chosen.cells(most)]


def _draw(
    unit: str | None,
    info: MetricInfo,
    looks: dict[str, Look],
    picks: list[Pick],
    ax: Axes,
    legend: LegendEntries,
) -> None:
    set_metric_axis(ax.yaxis, legend, info, picks, [pick.estimates(info.name) for pick in picks])
    draw_estimators(ax, legend, info.name, picks, looks, unit)


def _draw_by_coefficient(
    info: MetricInfo, looks: dict[str, Look], picks: list[Pick], ax: Axes, legend: LegendEntries
) -> None:
    # A sweep pads the cells that have fewer features with empty names.
    features = list(dict.fromkeys(name for pick in picks for name in pick["feature"].tolist() if name))
    if len(features) <= _MOST_NAMED_COEFFICIENTS:
        names = np.array([written(name) for name in features])
        places = dict(zip(features, scales.horizontal(ax, names, "coefficient of"), strict=True))
        own_places = [np.array([places.get(name, np.nan) for name in pick["feature"]]) for pick in picks]
    else:
        own_places = [np.where(pick["feature"] != "", np.add(pick.coefs, 1), np.nan) for pick in picks]
        scales.whole_numbers(ax.xaxis)
        ax.set(xlabel="coefficient number", xlim=(0, scales.finite(*own_places).max() + 1))
    found = [pick.estimates(info.name) for pick in picks]
    set_metric_axis(ax.yaxis, legend, info, picks, found)
    for pick, each, x, shift in zip(picks, found, own_places, scales.side_by_side(len(picks)), strict=True):
        draw_estimates(ax, legend, x + shift, each, looks[pick.name], pick.label, joined=False, stars=True)
        if info.name in INTERVAL_RATES and pick["interval_naive"] == 1:
            legend.note(f"The interval of {pick.label} is naive: it {NAIVE_MEANING}.")


def _without_repeats(groups: list[list[Pick]], metric: str) -> list[tuple[list[Pick], list[str]]]:
    """Return each panel's picks and tags. Cells in which the metric is the same share one, as where a key is idle."""
    alike: dict[Hashable, list[list[Pick]]] = {}
    for picks in groups:
        alike.setdefault(tuple(_content(pick, metric) for pick in picks), []).append(picks)
    return [(same[0], _tags([picks[0].cell_tags() for picks in same])) for same in alike.values()]


def _content(pick: Pick, metric: str) -> Hashable:
    """Return what is drawn of a pick, to far more digits than can be seen, and to fewer than rounding changes."""
    found = pick.estimates(metric)
    size = np.abs(scales.finite(values_of(found), 0)).max() or 1.0
    values = np.round(np.array([found.estimate, found.mcse, found.exact]) / size, 7) + 0.0
    places = (
        [f"{at:.7g}" if isinstance(at, float) else at for at in pick.axis()[1].tolist()] if pick.along else []
    )
    return pick.title, f"{size:.7g}", str(values.tolist()), tuple(places)


def _tags(cells: list[list[str]]) -> list[str]:
    """Return the title's phrases for cells that share a panel: what they have in common, then how they differ."""
    common = [tag for tag in cells[0] if all(tag in tags for tags in cells)]
    own = [", ".join(tag for tag in tags if tag not in common) for tags in cells]
    if len(cells) == 1:
        return common
    if len(cells) > _MOST_NAMED_CELLS:
        return [*common, f"{own[0]} and {len(cells) - 1} more cells alike"]
    return [*common, " or ".join(own)]
