"""The figure `zipper`, which shows the stored intervals one by one, ranked by their distance from the truth."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._results.at import At
from biasvar._results.intervals import NAIVE_MEANING
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._coverage import NOTHING, chosen_coefs, coef_tag, has_coverage, of_coef
from biasvar.plots._marks import labelled
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import Pick, single_fits
from biasvar.plots._styles import BLACK, NOMINAL, SKY, VERMILION
from biasvar.plots._subset import Coefs, Names, Subset, stores

_NEED = (
    "zipper needs an estimator with an interval, a true θ₀, and stored replicates. "
    "Add interval: classical to one, and keep store.samples above 0."
)
_MOST_INTERVALS = 1000


def zipper(
    result: xr.DataTree, ax: Target = None, *, coefs: Coefs = None, estimators: Names = None, at: At = None
) -> Drawn:
    """Draw the zip plot of Morris, White and Crowther: each stored interval as a line, with the misses on top.

    An interval's rank is the distance of its middle from the truth, over its width. A path stands at its value in
    `at`, else at its least prediction error.

    Args:
        coefs: values of the result's `coef`. By default the least covered one.
    """
    chosen = Subset(result, estimators, at)
    most = room(ax, 9, 3)
    names = chosen.at_most(chosen.having(_keeps_intervals, _NEED))
    shown = chosen_coefs(chosen, names, coefs, 1)
    cells = chosen.cells(max(most // (len(names) * len(shown)), 1))
    picks = [
        pick for cell in cells for name in names for pick in single_fits(chosen, name, cell, chosen.main_loss)
    ]
    panels = [
        Panel(
            [labelled(pick, pick.label), *pick.cell_tags(), *pick.path_tags(), coef_tag(pick)],
            partial(_draw, pick),
        )
        for coef in shown
        for pick in of_coef(picks, coef)
        if pick.has("sample_lower")
    ]
    return draw_panels(chosen, panels or [NOTHING], ax)


def suits(chosen: Subset) -> bool:
    """Return whether any estimator has stored intervals, and a truth for them to cover."""
    return bool(chosen.having(_keeps_intervals))


def _keeps_intervals(data: xr.Dataset) -> bool:
    return has_coverage(data) and stores(data, "sample_lower")


def _draw(pick: Pick, ax: Axes, legend: LegendEntries) -> None:
    truth, ends = float(pick["theta0"]), np.array([pick["sample_lower"], pick["sample_upper"]])
    varies = pick.has("sample_theta0")
    if varies:  # each interval has a truth of its own
        truth, ends = 0.0, ends - pick["sample_theta0"]
    ends = ends[:, ~np.isnan(ends[0])][:, :_MOST_INTERVALS]
    missed = (ends[0] > truth) | (ends[1] < truth)
    distance = np.nan_to_num(np.abs(ends.mean(axis=0) - truth) / (ends[1] - ends[0]))
    order = np.lexsort([distance, missed])
    ends, missed, count = ends[:, order], missed[order], len(order)
    # A few wild intervals may run off the axis, and must not squeeze the rest.
    low, high = np.quantile(scales.finite(ends, truth), [0.002, 0.998])
    low, high = min(low, truth), max(high, truth)
    margin = 0.05 * (high - low) or 0.05 * abs(truth) or 1
    ax.set(xlim=(low - margin, high + margin), ylim=(0, 101), ylabel="rank by distance, %")
    ax.set_xlabel("interval less its own θ₀" if varies else "interval")
    ranks, ends = 100 * (np.arange(count) + 0.5) / count, ends.clip(low - 2 * margin, high + 2 * margin)
    thickness = float(np.clip(90 / count, 0.25, 1.5))
    for rows, color, words in ((~missed, SKY, "covers"), (missed, VERMILION, "misses")):
        _draw_lines(ax, ends[:, rows], ranks[rows], color, thickness, words)
        legend.mark(words, color=color, lw=2)
    legend.add(ax.axvline(truth, color=BLACK, lw=0.7, label="truth"))
    legend.add(ax.axhline(100 * float(pick["interval_level"]), label="nominal level", **NOMINAL))
    ax.set_title(f"{missed.sum():,} of {count:,} miss")
    if pick["interval_naive"] == 1:
        legend.note(f"A naive interval {NAIVE_MEANING}.")


def _draw_lines(ax: Axes, ends: Array, ranks: Array, color: str, thickness: float, label: str) -> None:
    """Draw the intervals as one broken line, which keeps a file small. An interval that is a point gets a dot."""
    x = np.column_stack([*ends, np.full(len(ranks), np.nan)]).ravel()
    ax.plot(x, np.repeat(ranks, 3), color=color, lw=thickness, solid_capstyle="butt", label=label)
    if (points := ends[0] == ends[1]).any():
        ax.plot(ends[0, points], ranks[points], color=color, ls="", marker="o", ms=2.5, mew=0)
