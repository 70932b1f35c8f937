"""The figure `dominance`, which shows the matrix inequality behind ridge's bound, and what ridge gains over OLS.

The functions at the end mark the bound and the exact threshold, for `tradeoff` too.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._results.parts import other_ols
from biasvar._results.variables import INFINITE_MEAN, MetricInfo
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, room, show
from biasvar.plots._series import Series, draw_series, note_failures
from biasvar.plots._styles import BLACK, BLUE, GREEN, GREY, LOOKS, PURPLE
from biasvar.plots._subset import At, Names, Subset, has_path, stores
from biasvar.plots._text import number, written
from biasvar.plots._view import View

_GAP = "pred_error_vs_ols"
_NEED = "dominance needs a ridge estimator with two or more penalties. Add one: {kind: ridge}."
_LINES = (
    ("bound", "bound λ = 2/‖θ₀‖²", " = ", GREEN, (0, (6, 2))),
    ("threshold", "exact threshold", " λ = ", PURPLE, (0, (1.5, 1.5))),
)


def dominance(
    result: xr.DataTree,
    ax: Target = None,
    *,
    metric: str = "pred_error",
    estimators: Names = None,
    at: At = None,
) -> Drawn:
    """Draw the smallest eigenvalue of V(0) − Error(λ), and the paired gain over OLS in `metric`, against λ.

    Ridge is no worse than OLS for all test inputs exactly where that eigenvalue is not negative. It exists for a
    fixed design that meets the bound's conditions; otherwise the gain is drawn alone.
    """
    chosen = Subset(result, estimators, at)
    most = room(ax, 4, 1)
    names, loss = chosen.having(_compared, _NEED, most=most), chosen.loss(metric)
    views = chosen.holding(_GAP, names, most)
    for name, label in {view.name: view.label for view in views}.items():
        if rival := other_ols(chosen.result, name):
            chosen.notes.append(f"The gain of {label} is over {rival}.")
    draws: list[Callable[..., None]] = [partial(_draw_gain, loss)]
    if any(view.has("dominance") for view in views):
        draws.insert(0, _draw_eigenvalue)
    panels = [Panel(view.tags(), partial(draw, view, len(views) == 1)) for view in views for draw in draws]
    return show(chosen, panels, ax, columns=2)


def suits(chosen: Subset) -> bool:
    """Return whether a ridge path has a bound, and somewhere a finite gain over OLS."""

    def telling(data: xr.Dataset) -> bool:
        return (
            _compared(data)
            and stores(data, "lambda_bound")
            and bool((data[chosen.metrics[_GAP].note] != INFINITE_MEAN).any())
        )

    return bool(chosen.having(telling))


def _compared(data: xr.Dataset) -> bool:
    return has_path(data) and _GAP in data


def _draw_eigenvalue(view: View, alone: bool, ax: Axes, legend: LegendEntries) -> None:
    eigenvalue = view["dominance"]
    x = _frame(ax, legend, view, alone, scales.finite(eigenvalue))
    # The curve bends sharply at the threshold, so a chord between two penalties would cross 0 too early.
    if (
        np.nanmin(x, initial=np.inf)
        < (threshold := landmark(view.at(0), "threshold", view.parameter))
        < np.nanmax(x, initial=0)
    ):
        x, eigenvalue = np.append(x, threshold), np.append(eigenvalue, 0)
    order = np.argsort(x)
    ax.plot(x[order], eigenvalue[order], color=BLACK, label="smallest eigenvalue")
    ax.set_ylabel("smallest eigenvalue\nof V(0) − Error(λ)")
    if view.has("dominance"):
        band = ax.fill_between(x[order], np.maximum(eigenvalue[order], 0), color=BLUE, alpha=0.2, lw=0)
        legend.marks["Error(λ) ⪯ V(0)"] = band
    else:
        ax.text(0.5, 0.75, "no theory", transform=ax.transAxes, ha="center", color=GREY)
        ax.set_yticks([])


def _draw_gain(loss: MetricInfo, view: View, alone: bool, ax: Axes, legend: LegendEntries) -> None:
    gain = Series.of(view, f"{loss.name}_vs_ols").negated()
    x = _frame(ax, legend, view, alone, gain.reach)
    draw_series(ax, legend, x, gain, LOOKS[0], "paired gain")
    ax.set_ylabel(f"gain over OLS\nin {loss.label}")
    if gain.infinite.any():
        legend.notes.append("The gain has no mean where the mean error of OLS is infinite.")
    note_failures(legend, view)


def _frame(ax: Axes, legend: LegendEntries, view: View, alone: bool, values: Array) -> Array:
    """Set up both axes with the bound and the threshold, and return the penalties' places.

    The gain is small beside the loss at a large λ, so the y axis gives it room of its own.
    """
    unit, penalties, label = view.axis()
    x = scales.horizontal(ax, penalties, label)
    if scales.signed(ax.yaxis, values, values.max(initial=0)):
        legend.notes.append(scales.SIGNED_NOTE)
    ax.axhline(0, color=GREY, lw=0.6, zorder=1)
    draw_landmarks(ax, legend, view, unit, alone)
    return x


def draw_landmarks(ax: Axes, legend: LegendEntries, view: View, unit: str, alone: bool) -> None:
    """Mark ridge's bound and exact threshold on an x axis in λ, α or degrees of freedom.

    The legend gives their values only if the figure shows this cell `alone`.
    """
    if view.data.attrs["kind"] != "ridge" or unit not in ("lam", "alpha", "df"):
        return
    cell, (left, right) = view.at(0), ax.get_xlim()
    some = "" if alone else " in some panels"
    # 2/‖θ₀‖² is stored even where it promises nothing.
    if obstacle := cell.text("bound_obstacle").item():
        legend.notes.append(
            f"{'No bound is marked' if alone else 'Some panels mark no bound'}: {written(obstacle)}."
        )
        return
    penalty = view.symbol("lam")
    for name, label, equals, color, dashes in _LINES:
        lam, place = float(cell[f"lambda_{name}"]), landmark(cell, name, unit)
        if np.isinf(lam):
            legend.notes.append(f"The threshold is infinite{some}: no penalty does worse than OLS.")
        elif left <= place <= right:
            words = (label + (equals + number(lam) if alone else "")).replace("λ", penalty)
            words += f", {view.symbol(unit)} = {number(place)}" if alone and unit != "lam" else ""
            legend.add(ax.axvline(place, color=color, ls=dashes, lw=1, zorder=1, label=words))
        elif not np.isnan(lam):
            legend.notes.append(
                f"The {name}{f', {penalty} = {number(lam)},' if alone else ''} is off the axis{some}."
            )


def landmark(cell: View, name: str, unit: str) -> float:
    """Return the `bound` or the `threshold` as λ, as α = λσ², or as df = Σ sᵢ²/(sᵢ² + α).

    It is NaN in any other unit.
    """
    lam = float(cell[f"lambda_{name}"])
    alpha, power = lam * float(cell.fact("sigma")) ** 2, cell["singular_values"] ** 2
    df = float(np.nansum(power / (power + alpha))) if cell.has("singular_values") else np.nan
    return {"lam": lam, "alpha": alpha, "df": df}.get(unit, np.nan)
