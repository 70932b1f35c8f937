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
from biasvar.plots import _scales as scales
from biasvar.plots._marks import INTERVAL_RATES, draw_estimators, note_failures, reach_of
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import Pick, along_key, by_axis
from biasvar.plots._styles import NOMINAL, Look
from biasvar.plots._subset import Coefs, Names, Subset, stores
from biasvar.plots._text import written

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
    key = "" if paths else chosen.axis_key(along)
    if any(chosen.everyone[name].attrs["path_dimension"] for name in names if name not in paths):
        chosen.notes.append("A path with no value asked for stands at its least prediction error.")
    most = room(ax, 9, 3)
    cells, loss = chosen.cells(most // 3, key), chosen.main_loss
    if key:
        groups = [[along_key(chosen, name, cell, key, loss) for name in names] for cell in cells]
    else:
        groups = [picks for cell in cells for picks in by_axis(chosen, names, cell, along, loss)]
    shown = chosen_coefs(chosen, names, coefs, min(max(most // len(groups), 1), _MOST_COEFFICIENTS))
    looks = dict(zip(names, chosen.looks(names), strict=True))
    panels = [
        Panel([*picks[0].cell_tags(), coef_tag(picks[0])], partial(_draw, metric, along, looks, picks))
        for group in groups
        for coef in shown
        if (picks := of_coef(group, coef))
    ]
    columns = len(shown) if len(groups) > 1 and len(shown) in (2, 3) else None
    return draw_panels(chosen, panels or [NOTHING], ax, columns=columns)


def suits(chosen: Subset) -> bool:
    """Return whether any estimator has intervals whose coverage is known."""
    return bool(chosen.having(has_coverage))


def _draw(
    metric: str,
    unit: str | None,
    looks: dict[str, Look],
    picks: list[Pick],
    ax: Axes,
    legend: LegendEntries,
) -> None:
    """Draw one rate, such as coverage, of one coefficient, with a line at each rate that the intervals promise."""
    label, promised = picks[0].chosen.metrics[metric].label, [pick["interval_level"] for pick in picks]
    if metric == REJECTION:  # of a test's power, nothing is promised
        truths = [pick["theta0"] for pick in picks]
        promised = [
            np.where(truth == 0, 1 - level, np.nan) for truth, level in zip(truths, promised, strict=True)
        ]
        null = scales.finite(*truths) == 0
        label = "size" if null.all() else "size or power" if null.any() else "power"
    reach = scales.finite(reach_of(*(pick.estimates(metric) for pick in picks)), *promised).clip(0, 1)
    low, high = (reach.min(), reach.max()) if len(reach) else (0, 1)
    margin = 0.06 * max(high - low, 0.1)
    ax.set(ylim=(low - margin, high + margin), ylabel=label)
    # There are no ticks beyond a share's range.
    ax.spines["left"].set_bounds(max(low - margin, 0), min(high + margin, 1))
    draw_estimators(ax, legend, metric, picks, looks, unit)
    for level in np.unique(scales.finite(*promised)):
        # Above the lines of theory, one of which often lies on it.
        legend.add(ax.axhline(level, label="nominal level", zorder=2.5, **NOMINAL))
    for pick in picks:
        note_failures(legend, pick, metric)
        if (pick["interval_naive"] == 1).any():
            legend.note(f"A naive interval {NAIVE_MEANING}.")


def _draw_nothing(ax: Axes, legend: LegendEntries) -> None:
    ax.set_axis_off()
    legend.caveats.append("no intervals in these cells")


NOTHING = Panel([], _draw_nothing)


def has_coverage(data: xr.Dataset) -> bool:
    return stores(data, COVERAGE)


def chosen_coefs(chosen: Subset, names: list[str], coefs: Coefs, most: int) -> list[int]:
    """Return the values of `coef` that were asked for, or else those whose intervals fall furthest short."""
    worst: dict[int, float] = {}
    for name in names:
        data = chosen.everyone[name].isel(chosen.positions)
        shortfalls = (data["interval_level"] - data[COVERAGE]).fillna(-np.inf)
        for coef, gap in shortfalls.max(list(set(shortfalls.dims) - {"coef"})).to_series().items():
            if gap > worst.get(coef, -np.inf):
                worst[coef] = gap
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


def of_coef(picks: list[Pick], coef: int) -> list[Pick]:
    """Return the picks at this coefficient, less those that have no interval for it."""
    found = [pick.at_coef(coef) for pick in picks if coef in pick.coefs]
    return [pick for pick in found if pick.has(COVERAGE)]


def coef_tag(pick: Pick) -> str:
    """Return the phrase of a title that names the pick's one coefficient."""
    return f"coefficient of {written(next(str(name) for name in pick.text('feature').flat if name))}"
