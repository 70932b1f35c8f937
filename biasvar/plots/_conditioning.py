"""The figure `conditioning`, which shows how ridge's penalty lowers the condition number."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._results.at import At, path_coordinates
from biasvar._results.document import GROUP
from biasvar.plots import _scales as scales
from biasvar.plots._marks import is_dense
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import Pick, holding
from biasvar.plots._styles import BLUE, GREY
from biasvar.plots._subset import Names, Subset, has_path

_NEED = "conditioning needs ridge with several penalties, on a fixed design."
_ILL_CONDITIONED = 30**2  # Belsley's mark of strong collinearity, which is 30 for Φ itself


def conditioning(result: xr.DataTree, ax: Target = None, *, estimators: Names = None, at: At = None) -> Drawn:
    """Draw the condition number of ΦᵀΦ + αI, which is (s²ₘₐₓ + α)/(s²ₘᵢₙ + α), along ridge's path."""
    chosen = Subset(result, estimators, at)
    picks = holding(
        chosen, "condition_number", chosen.at_most(chosen.having(_has_numbers, _NEED)), room(ax, 6, 2)
    )
    return draw_panels(chosen, [Panel(pick.tags(), partial(_draw, pick)) for pick in picks], ax)


def suits(chosen: Subset) -> bool:
    """Return whether this is a study of ridge on one strongly collinear design, with a true θ₀."""
    if chosen.levels or "theta0" not in chosen.problem or GROUP in chosen.result.children:
        return False
    return bool(
        chosen.having(lambda data: _has_numbers(data) and data["condition_number"].max() > _ILL_CONDITIONED)
    )


def _has_numbers(data: xr.Dataset) -> bool:
    return (
        has_path(data)
        and "condition_number" in path_coordinates(data)
        and bool(np.isfinite(data["condition_number"]).any())
    )


def _draw(pick: Pick, ax: Axes, legend: LegendEntries) -> None:
    _, values, label = pick.axis("alpha" if pick.parameter == "df" else None)
    x, numbers = scales.horizontal(ax, values, label), pick["condition_number"]
    order = np.argsort(x)
    scales.log_limits(ax, 1, scales.finite(numbers, 2).max())
    ax.plot(x[order], numbers[order], "-" if is_dense(x) else "o", color=BLUE, label="condition number")
    ax.set_ylabel("condition number of ΦᵀΦ + αI")
    ax.axhline(1, color=GREY, lw=0.6, ls=":")
    legend.mark("the least possible", lw=0.6, ls=":")
    if pick.parameter == "lam":
        legend.note("α = σ²λ.")
    if np.isinf(numbers).any():
        legend.note("Without a penalty the matrix is singular.")
