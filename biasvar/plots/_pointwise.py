"""The figure `pointwise`, which shows the bias² and the variance of the fitted curve at each x."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._results.at import At
from biasvar._results.variables import INFINITE_MEAN
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._fits import curve_stages, fitted_curves, has_curves
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels
from biasvar.plots._series import Series, draw_series, note_failures, note_tails
from biasvar.plots._styles import BIAS, VARIANCE
from biasvar.plots._subset import Names, Subset
from biasvar.plots._view import View


def pointwise(
    result: xr.DataTree, ax: Target = None, *, estimators: Names = None, at: At = None, show: Names = None
) -> Drawn:
    """Draw bias² and variance along the one input, exact and from the stored replicates, at the stages of `fits`."""
    chosen = Subset(result, estimators, at)
    views = curve_stages(chosen, "pointwise", ax)
    with np.errstate(all="ignore"):
        parts = [_decomposed(view) for view in views]
    # A flexible fit's variance soars at the ends of x, and must not flatten everything else.
    heights = [scales.finite(series.values, 0) for both in parts for series in both]
    top = max(min(each.max(), 3 * np.quantile(each, 0.8)) for each in heights) or 1.0
    stored = min(view.data.sizes["sample"] for view in views)
    chosen.notes.append(
        f"Points are from the first {stored:,} replicates; bias² is corrected for their noise."
    )
    panels = [
        Panel(view.tags(), partial(_draw, view, *each, top)) for view, each in zip(views, parts, strict=True)
    ]
    return draw_panels(chosen, panels, ax, show=show)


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
        return Series.given(np.where(shown, estimate, np.nan), error, exact, note)

    return series(bias2, bias2_error, "bias2"), series(variance, variance_error, "variance")


def _draw(view: View, bias2: Series, variance: Series, top: float, ax: Axes, legend: LegendEntries) -> None:
    x = scales.horizontal(ax, view.fact("curve_x"), "x")
    scales.linear(ax.yaxis)
    ax.set_ylim(-0.04 * top, 1.1 * top)
    for part, series, look, label in (
        ("bias2", bias2, BIAS, "bias²"),
        ("variance", variance, VARIANCE, "variance"),
    ):
        with legend.part(ax, part):
            draw_series(ax, legend, x, series, look, label)
    ax.set(title=note_tails(view), ylabel="squared error")
    note_failures(legend, view)
