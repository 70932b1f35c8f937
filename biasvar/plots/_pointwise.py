"""The figure `pointwise`, which shows the bias² and the variance of the fitted curve at each x."""

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._results.at import At
from biasvar._results.estimates import Estimates
from biasvar._results.variables import INFINITE_MEAN
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._fits import curve_stages, fitted_curves, has_curves
from biasvar.plots._marks import draw_estimates, note_failures, reach_of
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels
from biasvar.plots._picks import Pick
from biasvar.plots._styles import BIAS, VARIANCE
from biasvar.plots._subset import Names, Subset

_MOST_RANGE = 1000  # of the logarithmic part of the axis


def pointwise(
    result: xr.DataTree, ax: Target = None, *, estimators: Names = None, at: At = None, show: Names = None
) -> Drawn:
    """Draw bias² and variance along the one input, exact and from the stored replicates, at the stages of `fits`."""
    chosen = Subset(result, estimators, at)
    picks = curve_stages(chosen, "pointwise", ax)
    with np.errstate(all="ignore"):
        parts = [_decomposed(pick) for pick in picks]
    # A flexible fit's variance soars at the ends of x, and must not flatten everything else.
    heights = ([scales.finite(reach_of(found), 0) for found in both] for both in parts)
    tops = np.array([max(min(each.max(), 3 * np.quantile(each, 0.8)) for each in both) for both in heights])
    panels = [
        Panel(pick.tags(), partial(_draw, pick, *each, tops)) for pick, each in zip(picks, parts, strict=True)
    ]
    return draw_panels(chosen, panels, ax, show=show)


def suits(chosen: Subset) -> bool:
    """Return whether the design has one input, and fits are stored."""
    return has_curves(chosen)


def _decomposed(pick: Pick) -> tuple[Estimates, Estimates]:
    """Return bias² and variance at each x, from the R stored fits.

    With their mean m and variance v, bias² is (m − truth)² − v/R, which removes the noise of m.
    """
    curves = fitted_curves(pick)
    curves = curves[np.isfinite(curves).all(axis=1)]
    count, unknown = len(curves), np.full(curves.shape[1], np.nan)
    note = pick.tails()
    bias2 = variance = bias2_error = variance_error = unknown
    if count > 1 and note != INFINITE_MEAN:
        mean = curves.mean(axis=0)
        squares = (curves - mean) ** 2
        variance, variance_error = squares.sum(axis=0) / (count - 1), squares.std(axis=0, ddof=1) / count**0.5
        bias2 = (mean - pick.fact("curve_truth")) ** 2 - variance / count
        bias2_error = np.sqrt(4 * bias2.clip(0) * variance / count + 2 * variance**2 / (count * (count - 1)))

    def beside_theory(name: str, estimate: Array, mcse: Array) -> Estimates:
        theory = pick.estimates_over(f"curve_{name}", "curve")
        shown = (
            np.arange(len(unknown)) % (4 if np.isfinite(theory.exact).any() else 2) == 0
        )  # so markers stay apart
        return replace(theory, estimate=np.where(shown, estimate, np.nan), mcse=unknown if note else mcse)

    return beside_theory("bias2", bias2, bias2_error), beside_theory("variance", variance, variance_error)


def _draw(
    pick: Pick, bias2: Estimates, variance: Estimates, tops: Array, ax: Axes, legend: LegendEntries
) -> None:
    x = scales.horizontal(ax, pick.fact("curve_x"), "x")
    # The panels share an axis, on which a stiff fit's bias² must leave the other fits readable.
    scales.signed(ax.yaxis, tops, max(tops.min() / 2, tops.max() / _MOST_RANGE), legend.note)
    with legend.part(ax, "simulation"):
        stored = pick.data.sizes["sample"]
        legend.note(f"Points are from the first {stored:,} replicates; bias² is corrected for their noise.")
    for part, found, look, label in (
        ("bias2", bias2, BIAS, "bias²"),
        ("variance", variance, VARIANCE, "variance"),
    ):
        with legend.part(ax, part):
            draw_estimates(ax, legend, x, found, look, label)
    ax.set(title=pick.tails(), ylabel="squared error")
    note_failures(legend, pick)
