"""The figure `dominance`, which shows the matrix inequality behind ridge's bound, and what ridge gains over OLS.

The functions at the end mark the bound and the exact threshold, for `tradeoff` too.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._results.at import At
from biasvar._results.catalogue import VS_OLS
from biasvar._results.estimates import Estimates
from biasvar._results.parts import other_ols
from biasvar._results.variables import INFINITE_MEAN, MetricInfo
from biasvar._schema import Array
from biasvar._text.numbers import short_number
from biasvar.plots import _scales as scales
from biasvar.plots._marks import draw_estimates, draw_guide, is_dense, note_failures, reach_of
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import Pick, holding
from biasvar.plots._styles import BLACK, BLUE, GREEN, GREY, LOOKS, PURPLE
from biasvar.plots._subset import Names, Subset, has_path, stores
from biasvar.plots._text import written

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
    picks = holding(chosen, gap, _without_twins(chosen, names, gap), most)
    for name, label in {pick.name: pick.label for pick in picks}.items():
        if rival := other_ols(chosen.result, name):
            chosen.notes.append(f"The gain of {label} is over {rival}.")
    draws: list[Callable[..., None]] = [partial(_draw_gain, loss)]
    if any(pick.has("dominance") for pick in picks):
        draws.insert(0, _draw_eigenvalue)
    panels = [Panel(pick.tags(), partial(draw, pick, len(picks) == 1)) for pick in picks for draw in draws]
    # Four panels in a row of a slide would be too narrow for the bound and the threshold.
    return draw_panels(chosen, panels, ax, columns=2, exact=len(panels) == 4, show=show)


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


def _without_twins(chosen: Subset, names: list[str], gap: str) -> list[str]:
    """Return the estimators, less those that make the same fits as an earlier one, with other intervals perhaps."""
    gains = {name: chosen.estimates(name, gap).estimate for name in names}
    kept: list[str] = []
    for name in names:
        twins = [other for other in kept if np.array_equal(gains[name], gains[other], equal_nan=True)]
        if twins and not chosen.named:
            chosen.notes.append(f"The fits of {chosen.label(name)} are those of {chosen.label(twins[0])}.")
        else:
            kept.append(name)
    return kept


def _draw_eigenvalue(pick: Pick, alone: bool, ax: Axes, legend: LegendEntries) -> None:
    eigenvalue = pick["dominance"]
    x = _frame(ax, legend, pick, alone, scales.finite(eigenvalue))
    ax.set_ylabel("smallest eigenvalue\nof V(0) − Error(λ)")
    if not pick.has("dominance"):
        ax.text(0.5, 0.75, "no theory", transform=ax.transAxes, ha="center", color=GREY)
        ax.set_yticks([])
        return
    dense = is_dense(np.sort(scales.finite(x)))
    # The curve bends sharply at the threshold, so a chord between two penalties would cross 0 too early.
    if np.nanmin(x) < (threshold := _landmark(pick.at(0), "threshold", pick.parameter)) < np.nanmax(x):
        x, eigenvalue = np.append(x, threshold), np.append(eigenvalue, 0)
    x, eigenvalue = x[np.argsort(x)], eigenvalue[np.argsort(x)]
    with legend.part(ax, "theory"):
        style: dict[str, Any] = {} if dense else {"ls": "", "marker": "_", "ms": 10}
        ax.plot(x, eigenvalue, color=BLACK, label="smallest eigenvalue", **style)
        legend.mark("theory", **style)
        if dense:
            band = ax.fill_between(x, np.maximum(eigenvalue, 0), color=BLUE, alpha=0.2, lw=0)
            legend.add(band, label="Error(λ) ⪯ V(0)")


def _draw_gain(loss: MetricInfo, pick: Pick, alone: bool, ax: Axes, legend: LegendEntries) -> None:
    gap = pick.estimates(loss.name + VS_OLS)
    gain = replace(
        gap, estimate=-gap.estimate, exact=-gap.exact, conditional=-gap.conditional, limit=-gap.limit
    )
    x = _frame(ax, legend, pick, alone, reach_of(gain))
    draw_estimates(ax, legend, x, gain, LOOKS[0], "paired gain", joined=_can_join(ax, pick, x, gain))
    ax.set_ylabel(f"gain over OLS\nin {loss.label}")
    if gain.infinite.any():
        legend.note("The gain has no mean where the mean error of OLS is infinite.")
    note_failures(legend, pick)


def _can_join(ax: Axes, pick: Pick, x: Array, gain: Estimates) -> bool:
    """Return whether the gains may be joined. A chord of a coarse grid would show ridge losing inside the bound."""
    bound, known = _landmark(pick.at(0), "bound", pick.parameter), np.isfinite(x + gain.exact)
    if not known.any() or pick.at(0).text("bound_obstacle").item() or not bound > x[known].min():
        return True
    across, up = ax.xaxis.get_transform().transform, ax.yaxis.get_transform().transform
    order = np.argsort(x[known])
    chord = np.interp(across(np.array([bound])), across(x[known][order]), up(gain.exact[known][order]))
    return bool(chord[0] >= 0)


def _frame(ax: Axes, legend: LegendEntries, pick: Pick, alone: bool, values: Array) -> Array:
    """Set up both axes with the bound and the threshold, and return the penalties' places.

    The gain is small beside the loss at a large λ, so the y axis gives it room of its own.
    """
    unit, penalties, label = pick.axis()
    x = scales.horizontal(ax, penalties, label)
    scales.signed(ax.yaxis, values, values.max(initial=0), legend.note)
    draw_guide(ax.yaxis, 0)
    draw_landmarks(ax, legend, pick, unit, alone)
    return x


def draw_landmarks(ax: Axes, legend: LegendEntries, pick: Pick, unit: str, alone: bool) -> None:
    """Mark ridge's bound and exact threshold on an x axis in λ, α or degrees of freedom.

    The caption gives their values only if the figure shows this cell `alone`.
    """
    if pick.data.attrs["kind"] != "ridge" or unit not in ("lam", "alpha", "df"):
        return
    cell, (left, right) = pick.at(0), ax.get_xlim()
    some = "" if alone else " in some panels"
    # 2/‖θ₀‖² is stored even where it promises nothing.
    if obstacle := cell.text("bound_obstacle").item():
        with legend.part(ax, "bound"):
            legend.note(
                f"{'No bound is marked' if alone else 'Some panels mark no bound'}: {written(obstacle)}."
            )
        return
    penalty = pick.symbol("lam")
    for name, color, dashes in _LINES:
        lam, place = float(cell[f"lambda_{name}"]), _landmark(cell, name, unit)
        words = "bound 2/‖θ₀‖²" if name == "bound" else "exact threshold"
        with legend.part(ax, name):
            if np.isinf(lam):
                legend.note(f"The {name} is infinite{some}: no penalty does worse than OLS.")
            elif left <= place <= right:
                legend.add(ax.axvline(place, color=color, ls=dashes, lw=1, zorder=1, label=words))
            elif not np.isnan(lam):
                legend.note(f"The {name} is off the axis{some}.")
            if alone and np.isfinite(lam):
                legend.note(f"The {words} is at {penalty} = {short_number(lam)}.")


def _landmark(cell: Pick, name: str, unit: str) -> float:
    """Return the `bound` or the `threshold` as λ, as α = λσ², or as df = Σ sᵢ²/(sᵢ² + α).

    It is NaN in any other unit.
    """
    lam = float(cell[f"lambda_{name}"])
    alpha, power = lam * float(cell.fact("sigma")) ** 2, cell["singular_values"] ** 2
    df = float(np.nansum(power / (power + alpha))) if cell.has("singular_values") else np.nan
    return {"lam": lam, "alpha": alpha, "df": df}.get(unit, np.nan)
