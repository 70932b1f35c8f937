"""The figure `coverage`, which shows how often intervals cover, beside their nominal level.

The functions at the end choose and name the coefficients, for `zipper` too.
"""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._results.at import At, listed
from biasvar._results.intervals import COVERAGE, NAIVE_MEANING, REJECTION
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels, room
from biasvar.plots._series import INTERVAL_RATES, Series, draw_estimators, note_failures
from biasvar.plots._styles import NOMINAL, Look
from biasvar.plots._subset import Coefs, Names, Subset, stores
from biasvar.plots._text import written
from biasvar.plots._view import View

_NEED = "coverage needs an estimator with an interval, and a true θ₀. Add interval: classical to one."
_MOST_COEFFICIENTS = 6


def coverage(
    result: xr.DataTree,
    ax: Target = None,
    *,
    metric: str = COVERAGE,
    along: str | None = None,
    coefs: Coefs = None,
    estimators: Names = None,
    at: At = None,
) -> Drawn:
    """Draw a panel for each coefficient: exact coverage as lines, the simulation as points, and the nominal level.

    Args:
        metric: `coverage`, `coverage_debiased`, or `rejection` for the tests' size and power.
        along: a swept key, or a unit of the path. By default the path, else the longest sweep, else the
            estimators stand side by side.
        coefs: values of the result's `coef`. By default the least covered.
    """
    chosen = Subset(result, estimators, at)
    names = chosen.at_most(chosen.having(has_coverage, _NEED))
    chosen.metric(metric, INTERVAL_RATES)
    along = chosen.checked_axis(along, names)
    paths = chosen.free_paths(names, along)
    key = "" if paths else along if along in chosen.levels else chosen.longest_key()
    if any(chosen.everyone[name].attrs["path_dimension"] for name in names if name not in paths):
        chosen.notes.append("A path with no value asked for stands at its least prediction error.")
    most = room(ax, 9, 3)
    cells, loss = chosen.cells(most // 3, key), chosen.main_loss
    if key:
        groups = [[chosen.across(name, cell, key, loss) for name in names] for cell in cells]
    else:
        groups = [views for cell in cells for views in chosen.by_axis(names, paths, cell, along, loss)]
    shown = chosen_coefs(chosen, names, coefs, min(max(most // len(groups), 1), _MOST_COEFFICIENTS))
    looks = dict(zip(names, chosen.looks(names), strict=True))
    panels = [
        Panel(
            [*views[0].cell_tags(), coef_tag(views[0])],
            partial(_draw, metric, along, coef, looks, views),
        )
        for group in groups
        for coef in shown
        if (views := of_coef(group, coef))
    ]
    columns = len(shown) if len(groups) > 1 and len(shown) in (2, 3) else None
    return draw_panels(chosen, panels or [NOTHING], ax, columns=columns)


def suits(chosen: Subset) -> bool:
    """Return whether any estimator has intervals whose coverage is known."""
    return bool(chosen.having(has_coverage))


def _draw(
    metric: str,
    unit: str | None,
    coef: int,
    looks: dict[str, Look],
    views: list[View],
    ax: Axes,
    legend: LegendEntries,
) -> None:
    """Draw one rate, such as coverage, of one coefficient, with a line at each rate that the intervals promise."""
    label, promised = views[0].info(metric).label, [view["interval_level"] for view in views]
    if metric == REJECTION:  # of a test's power, nothing is promised
        truths = [truth_of(view, coef) for view in views]
        promised = [
            np.where(truth == 0, 1 - level, np.nan) for truth, level in zip(truths, promised, strict=True)
        ]
        null = scales.finite(*truths) == 0
        label = "size" if null.all() else "size or power" if null.any() else "power"
    reach = scales.finite(Series.joined(views, metric).reach, *promised).clip(0, 1)
    low, high = (reach.min(), reach.max()) if len(reach) else (0, 1)
    margin = 0.06 * max(high - low, 0.1)
    scales.linear(ax.yaxis)
    ax.set(ylim=(low - margin, high + margin), ylabel=label)
    ax.spines["left"].set_bounds(
        max(low - margin, 0), min(high + margin, 1)
    )  # no ticks beyond a share's range
    draw_estimators(ax, legend, metric, views, looks, unit)
    for level in np.unique(scales.finite(*promised)):
        # Above the lines of theory, one of which often lies on it.
        legend.add(ax.axhline(level, label="nominal level", zorder=2.5, **NOMINAL))
    for view in views:
        note_failures(legend, view, metric)
        if (view["interval_naive"] == 1).any():
            legend.notes.append(f"A naive interval {NAIVE_MEANING}.")


def _draw_nothing(ax: Axes, legend: LegendEntries) -> None:
    ax.set_axis_off()
    legend.caveats.append("no intervals in these cells")


NOTHING = Panel([], _draw_nothing)


def has_coverage(data: xr.Dataset) -> bool:
    return stores(data, COVERAGE)


def chosen_coefs(chosen: Subset, names: list[str], coefs: Coefs, most: int) -> list[int]:
    """Return the values of `coef` that were asked for, or else those whose intervals fall furthest short."""
    shortfalls = []
    for name in names:
        data = chosen.everyone[name].isel(chosen.positions)
        gaps = (data["interval_level"] - data[COVERAGE]).fillna(-np.inf)
        shortfalls.append(gaps.max([dim for dim in gaps.dims if dim != "coef"]).to_series())
    worst: dict[int, float] = {}
    for each in shortfalls:
        for coef, gap in each[each > -np.inf].items():
            worst[coef] = max(gap, worst.get(coef, -np.inf))
    if not worst:
        raise InputError("the cells in at have no intervals. Choose others.")
    if coefs is not None:
        if not listed(coefs) or any(coef not in worst for coef in listed(coefs)):
            have = ", ".join(map(str, sorted(worst)[:20]))
            raise InputError(f"coefs is {coefs!r}. Choose among those that have an interval: {have}.")
        return [int(coef) for coef in listed(coefs)]
    if len(worst) > most:
        chosen.notes.append(f"Showing {most} of {len(worst):,} coefficients: the least covered.")
    return sorted(sorted(worst, key=lambda coef: -worst[coef])[:most])


def of_coef(views: list[View], coef: int) -> list[View]:
    """Return the views at this coefficient, less those that have no interval for it."""
    found = [view.at_coef(view.coefs.tolist().index(coef)) for view in views if coef in view.coefs]
    return [view for view in found if view.has(COVERAGE)]


def truth_of(view: View, coef: int) -> Array:
    """Return a coefficient's true value. A free intercept may have replaced one, so its number is not its position."""
    return view.at_coef(view.coefs.tolist().index(coef))["theta0"]


def coef_tag(view: View) -> str:
    return f"coefficient of {written(next(str(name) for name in view.text('feature').flat if name))}"
