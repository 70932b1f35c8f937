"""The figure `dominance`, which shows the matrix inequality behind ridge's bound, and what ridge gains over OLS.

The functions at the end mark the bound and the exact threshold, for `tradeoff` too.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from biasvar._results.at import At
from biasvar._results.catalogue import VS_OLS
from biasvar._results.parts import other_ols
from biasvar._results.variables import INFINITE_MEAN, MetricInfo
from biasvar._schema import Array
from biasvar._text.numbers import short_number
from biasvar.plots import _scales as scales
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels, room
from biasvar.plots._series import Series, draw_series, is_dense, note_failures
from biasvar.plots._styles import BLACK, BLUE, GREEN, GREY, LOOKS, PURPLE, small
from biasvar.plots._subset import Names, Subset, has_path, stores
from biasvar.plots._text import written
from biasvar.plots._view import View

_NEED = "dominance needs a ridge estimator with two or more penalties. Add one: {kind: ridge}."
_LINES = (("bound", GREEN, (0, (6, 2))), ("threshold", PURPLE, (0, (1.5, 1.5))))


def dominance(
    result: xr.DataTree,
    ax: Target = None,
    *,
    metric: str | None = None,
    estimators: Names = None,
    at: At = None,
    show: Names = None,
) -> Drawn:
    """Draw the smallest eigenvalue of V(0) − Error(λ), and the paired gain over OLS in `metric`, against λ.

    Ridge is no worse than OLS for all test inputs exactly where that eigenvalue is not negative. It exists for a
    fixed design that meets the bound's conditions; otherwise the gain is drawn alone.
    """
    chosen = Subset(result, estimators, at)
    most = room(ax, 4, 1)
    loss = chosen.loss(metric)
    gap = loss.name + VS_OLS
    names = chosen.at_most(chosen.having(lambda data: has_path(data) and gap in data, _NEED), 4)
    views = chosen.holding(gap, names, most)
    for name, label in {view.name: view.label for view in views}.items():
        if rival := other_ols(chosen.result, name):
            chosen.notes.append(f"The gain of {label} is over {rival}.")
    draws: list[Callable[..., None]] = [partial(_draw_gain, loss)]
    if any(view.has("dominance") for view in views):
        draws.insert(0, _draw_eigenvalue)
    panels = [Panel(view.tags(), partial(draw, view, len(views) == 1)) for view in views for draw in draws]
    return draw_panels(chosen, panels, ax, columns=2, show=show)


def suits(chosen: Subset) -> bool:
    """Return whether a ridge path has a bound, more than two values, and somewhere a finite gain over OLS."""
    gap = chosen.main_loss + VS_OLS

    def telling(data: xr.Dataset) -> bool:
        return (
            has_path(data, 3)
            and gap in data
            and stores(data, "lambda_bound")
            and bool((data[chosen.metrics[gap].note] != INFINITE_MEAN).any())
        )

    return bool(chosen.having(telling))


def _draw_eigenvalue(view: View, alone: bool, ax: Axes, legend: LegendEntries) -> None:
    eigenvalue = view["dominance"]
    x = _frame(ax, legend, view, alone, scales.finite(eigenvalue))
    ax.set_ylabel("smallest eigenvalue\nof V(0) − Error(λ)")
    if not view.has("dominance"):
        ax.text(0.5, 0.75, "no theory", transform=ax.transAxes, ha="center", color=GREY)
        ax.set_yticks([])
        return
    dense = is_dense(np.sort(scales.finite(x)))
    # The curve bends sharply at the threshold, so a chord between two penalties would cross 0 too early.
    if np.nanmin(x) < (threshold := landmark(view.at(0), "threshold", view.parameter)) < np.nanmax(x):
        x, eigenvalue = np.append(x, threshold), np.append(eigenvalue, 0)
    x, eigenvalue = x[np.argsort(x)], eigenvalue[np.argsort(x)]
    with legend.part(ax, "theory"):
        style: dict[str, Any] = {} if dense else {"ls": "", "marker": "_", "ms": 10}
        ax.plot(x, eigenvalue, color=BLACK, label="smallest eigenvalue", **style)
        legend.mark("theory", **style)
        if dense:
            band = ax.fill_between(x, np.maximum(eigenvalue, 0), color=BLUE, alpha=0.2, lw=0)
            legend.marks["Error(λ) ⪯ V(0)"] = band


def _draw_gain(loss: MetricInfo, view: View, alone: bool, ax: Axes, legend: LegendEntries) -> None:
    gain = Series.of(view, loss.name + VS_OLS).negated()
    x = _frame(ax, legend, view, alone, gain.reach)
    draw_series(ax, legend, x, gain, LOOKS[0], "paired gain", _can_join(ax, view, x, gain))
    ax.set_ylabel(f"gain over OLS\nin {loss.label}")
    if gain.infinite.any():
        legend.notes.append("The gain has no mean where the mean error of OLS is infinite.")
    note_failures(legend, view)


def _can_join(ax: Axes, view: View, x: Array, gain: Series) -> bool:
    """Return whether the gains may be joined. A chord of a coarse grid would show ridge losing inside the bound."""
    bound, known = landmark(view.at(0), "bound", view.parameter), np.isfinite(x + gain.exact)
    if not known.any() or view.at(0).text("bound_obstacle").item() or not bound > x[known].min():
        return True
    across, up = ax.xaxis.get_transform().transform, ax.yaxis.get_transform().transform
    order = np.argsort(x[known])
    chord = np.interp(across(np.array([bound])), across(x[known][order]), up(gain.exact[known][order]))
    return bool(chord[0] >= 0)


def _frame(ax: Axes, legend: LegendEntries, view: View, alone: bool, values: Array) -> Array:
    """Set up both axes with the bound and the threshold, and return the penalties' places.

    The gain is small beside the loss at a large λ, so the y axis gives it room of its own.
    """
    unit, penalties, label = view.axis()
    x = scales.horizontal(ax, penalties, label)
    if scales.signed(ax.yaxis, values, values.max(initial=0)):
        legend.notes.append(scales.SIGNED_NOTE)
    ax.axhline(0, color=GREY, lw=0.6, zorder=1)
    draw_landmarks(ax, legend, view, unit, alone, at_top=False)
    return x


def draw_landmarks(
    ax: Axes, legend: LegendEntries, view: View, unit: str, alone: bool, at_top: bool = True
) -> None:
    """Mark ridge's bound and exact threshold on an x axis in λ, α or degrees of freedom.

    The caption gives their values only if the figure shows this cell `alone`.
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
    # The names stand on the outer sides of the two lines, which may be very close.
    sides = ("left", "right") if unit == "df" else ("right", "left")
    for (name, color, dashes), side in zip(_LINES, sides, strict=True):
        lam, place = float(cell[f"lambda_{name}"]), landmark(cell, name, unit)
        words = "bound 2/‖θ₀‖²" if name == "bound" else "exact threshold"
        if np.isinf(lam):
            legend.notes.append(f"The {name} is infinite{some}: no penalty does worse than OLS.")
        elif left <= place <= right:
            with legend.part(ax, name):
                ax.axvline(place, color=color, ls=dashes, lw=1, zorder=1, label=words)
                beside = offset_copy(
                    ax.get_xaxis_transform(), ax.figure.figure, x=0.03 if side == "left" else -0.01
                )
                style: dict[str, Any] = {"color": color, "size": small(), "rotation": 90, "clip_on": True}
                height, end = (1, "top") if at_top else (0.02, "bottom")
                ax.text(place, height, name, transform=beside, ha=side, va=end, **style)
        elif not np.isnan(lam):
            legend.notes.append(f"The {name} is off the axis{some}.")
        if alone and np.isfinite(lam):
            legend.notes.append(f"The {words} is at {penalty} = {short_number(lam)}.")


def landmark(cell: View, name: str, unit: str) -> float:
    """Return the `bound` or the `threshold` as λ, as α = λσ², or as df = Σ sᵢ²/(sᵢ² + α).

    It is NaN in any other unit.
    """
    lam = float(cell[f"lambda_{name}"])
    alpha, power = lam * float(cell.fact("sigma")) ** 2, cell["singular_values"] ** 2
    df = float(np.nansum(power / (power + alpha))) if cell.has("singular_values") else np.nan
    return {"lam": lam, "alpha": alpha, "df": df}.get(unit, np.nan)
