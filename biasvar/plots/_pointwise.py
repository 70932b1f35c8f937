"""The figure `pointwise`, which shows the bias² and the variance of the fitted curve at each x."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._results.variables import INFINITE_MEAN
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._fits import curve_stages, fitted_curves, has_curves
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, show
from biasvar.plots._series import Z95, Series, draw_series, note_failures, note_tails
from biasvar.plots._styles import BIAS, VARIANCE
from biasvar.plots._subset import At, Names, Subset
from biasvar.plots._view import View


def pointwise(result: xr.DataTree, ax: Target = None, *, estimators: Names = None, at: At = None) -> Drawn:
    """Draw bias² and variance along the one input, exact and from the stored replicates, at the stages of `fits`."""
    chosen = Subset(result, estimators, at)
    views = curve_stages(chosen, "pointwise", ax)
    with np.errstate(all="ignore"):
        parts = [_decomposed(view) for view in views]
    peaks = np.array([scales.finite(bias.values, variance.values, 0).max() for bias, variance in parts])
    typical = scales.finite(*(variance.values for _, variance in parts))
    typical = np.quantile(typical[typical > 0], 0.1) if (typical > 0).any() else peaks.max()
    stored = min(view.data.sizes["sample"] for view in views)
    chosen.notes.append(
        f"Points are from the first {stored:,} replicates; bias² is corrected for their noise."
    )
    panels = [
        Panel(view.tags(), partial(_draw, view, *each, typical, peaks.max() or 1.0))
        for view, each in zip(views, parts, strict=True)
    ]
    return show(chosen, panels, ax)


def suits(chosen: Subset) -> bool:
    """Return whether the design has one input, and fits are stored."""
    return has_curves(chosen)


def _decomposed(view: View) -> tuple[Series, Series]:
    """Return bias² and variance at each x, from the R stored fits.

    With their mean m and variance v, bias² is (m − truth)² − v/R, which removes the noise of m.
    """
    curves = fitted_curves(view)
    curves = curves[np.isfinite(curves).all(axis=1)]
    count, unknown = len(curves), np.full(curves.shape[1], np.nan)
    note = note_tails(view)
    bias2 = variance = bias2_error = variance_error = unknown
    if count > 1 and note != INFINITE_MEAN:
        mean = curves.mean(axis=0)
        squares = (curves - mean) ** 2
        variance, variance_error = squares.sum(axis=0) / (count - 1), squares.std(axis=0, ddof=1) / count**0.5
        bias2 = (mean - view.fact("curve_truth")) ** 2 - variance / count
        bias2_error = np.sqrt(4 * bias2.clip(0) * variance / count + 2 * variance**2 / (count * (count - 1)))

    def series(estimate: Array, error: Array, name: str) -> Series:
        exact = unknown if not view.has(f"curve_{name}_exact") else view[f"curve_{name}_exact"]
        shown = np.arange(len(unknown)) % (4 if np.isfinite(exact).any() else 2) == 0  # so markers stay apart
        heavy, infinite = (np.full(len(unknown), flag) for flag in (bool(note), note == INFINITE_MEAN))
        half_width = unknown if note else Z95 * error
        return Series(
            estimate=np.where(shown, estimate, np.nan),
            half_width=half_width,
            exact=exact,
            conditional=unknown,
            limit=unknown,
            heavy=heavy,
            infinite=infinite,
        )

    return series(bias2, bias2_error, "bias2"), series(variance, variance_error, "variance")


def _draw(
    view: View, bias2: Series, variance: Series, typical: float, top: float, ax: Axes, legend: LegendEntries
) -> None:
    """Draw one fit. The y axis reaches `top`, and is logarithmic if that is far above a `typical` variance."""
    x = scales.horizontal(ax, view.fact("curve_x"), "x")
    if typical and top > 30 * typical:
        scales.log_limits(ax, typical / 30, min(top, typical * 1e12))
    else:
        scales.linear(ax.yaxis)
        ax.set_ylim(-0.04 * top, 1.15 * top)
    draw_series(ax, legend, x, bias2, BIAS, "bias²")
    draw_series(ax, legend, x, variance, VARIANCE, "variance")
    ax.set(title=note_tails(view), ylabel="squared error at x")
    note_failures(legend, view)
