"""The figure `selection`, which shows how a rule picks its penalty or degree, beside the best choice."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._results import catalogue
from biasvar._results.at import At
from biasvar._results.parts import config
from biasvar._schema import Array
from biasvar._text.numbers import short_number
from biasvar.plots import _scales as scales
from biasvar.plots._marks import draw_bundle
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import Pick, holding, in_cell
from biasvar.plots._styles import BLACK, BLUE, SKY, VERMILION
from biasvar.plots._subset import Names, Subset, has_path
from biasvar.plots._text import as_written, written

_NEED = "selection needs an estimator that chooses from the data: tuned_ridge, tuned_degree or one with tune."
_CRITERIA = {
    "loo": "leave-one-out error",
    "gcv": "GCV score",
    "aic": "AIC",
    "bic": "BIC",
    "cp": "Mallows' Cp",
    "kfold": "cross-validation error",
    "holdout": "hold-out error",
    "validation": "validation error",
    "oracle": "true error",
    "evidence": "−2 log evidence,\nless its minimum",
}


def selection(result: xr.DataTree, ax: Target = None, *, estimators: Names = None, at: At = None) -> Drawn:
    """Draw each rule's criterion on the first data sets, and how often it chose each α or degree.

    The best α is the fixed one with the least prediction error. A formula has no criterion, and shows that error.
    Of more than four rules, or on a slide more than one, only the choices are drawn.
    """
    chosen = Subset(result, estimators, at)
    names = chosen.at_most(chosen.having(_chooses, _NEED), 12)
    picks = [pick.at(0) for pick in holding(chosen, "chosen_share", names, room(ax, 6, 1))]
    tuned = [(pick, unit) for pick in picks for unit in _parameters(pick)]
    if len(tuned) > room(ax, 4, 1):  # many rules are compared by their choices alone
        panels = [Panel(pick.tags(), partial(_draw_choices, pick, unit)) for pick, unit in tuned]
        return draw_panels(chosen, panels, ax)
    panels = [
        Panel(pick.tags(), partial(draw, pick, unit))
        for pick, unit in tuned
        for draw in (_draw_criterion, _draw_choices)
    ]
    return draw_panels(chosen, panels, ax, columns=2, height=1.5 if len(tuned) > 2 else 2.2)


def suits(chosen: Subset) -> bool:
    """Return whether any estimator chooses a parameter from the data."""
    return bool(chosen.having(_chooses))


def _chooses(data: xr.Dataset) -> bool:
    return "chosen_share" in data


def _parameters(pick: Pick) -> list[str]:
    """Return the names of the parameters that are chosen.

    Crossed ones are stored under a name such as (a, b). Results of release 1.0 do not say, and have only two.
    """
    stored = pick.text("tuned_parameter").item() or ("degree" if pick.has("candidate_degree") else "alpha")
    return list(stored[1:-1].split(", ")) if stored.startswith("(") else [stored]


def _rule(pick: Pick) -> str:
    """Return the estimator's setting `by` in this cell. It is empty where a sweep replaces whole estimators."""
    chosen, own = pick.chosen, f"estimators.{pick.name}"
    for key in (f"{own}.by", f"{own}.tune.by"):
        if key in chosen.levels:
            return str(chosen.levels[key][chosen.positions_in(pick.cell)[key]])
    if chosen.levels.keys() & {own, f"{own}.tune", "estimators", "scenario"}:
        return ""
    spec = config(chosen.result)["estimators"][pick.name]
    return str((spec.get("tune") or spec).get("by", "kfold"))


def _in_shares(pick: Pick, unit: str) -> bool:
    """Return whether the candidates are shares of each data set's largest useful α, as in the lasso's default grid."""
    if pick.data.attrs["kind"] not in ("lasso", "elastic_net", "adaptive_lasso") or unit != "alpha":
        return False
    given = config(pick.chosen.result)["estimators"][pick.name].get("alpha") is not None
    swept = f"estimators.{pick.name}.alpha" in pick.chosen.levels
    return not (given or swept) and bool(np.isclose(np.nanmax(pick["candidate_alpha"]), 1))


def _fixed_errors(pick: Pick, unit: str) -> tuple[Array, Array]:
    """Return the candidates and the prediction error with each held fixed, from theory or from a ridge path."""
    if pick.has("candidate_pred_error_exact"):
        return pick[f"candidate_{unit}"], pick["candidate_pred_error_exact"]
    if pick.data.attrs["kind"] not in ("ridge", "tuned_ridge") or unit != "alpha":
        return np.empty(0), np.empty(0)
    for name, data in pick.chosen.everyone.items():
        alike = data.attrs["kind"] == "ridge" and data.attrs["intercept"] == pick.data.attrs["intercept"]
        if alike and has_path(data):
            ridge = in_cell(pick.chosen, name, pick.cell)
            if ridge["own_features"].any() or pick["own_features"].any():  # its α means something else
                continue
            if ridge.has("standardized") != pick.has("standardized"):
                continue
            found = ridge.estimates(catalogue.fitted_loss(pick.chosen.result))
            sound = np.flatnonzero(np.isfinite(ridge["alpha"] + found.estimate) & (found.note == ""))
            sound = sound[np.argsort(ridge["alpha"][sound])]
            return ridge["alpha"][sound], found.estimate[sound]
    return np.empty(0), np.empty(0)


def _frame(pick: Pick, unit: str, ax: Axes, legend: LegendEntries) -> tuple[Array, Array]:
    """Set up the x axis, and return its places and a mask (places, candidates) of which candidates stand at each.

    A sweep pads short grids, and a grid of several parameters has several candidates at each value of the first.
    """
    label = (
        written(pick.chosen.labels.key_axis("features.degree")) if unit == "degree" else pick.axis_label(unit)
    )
    if _in_shares(pick, unit):
        label = f"{pick.symbol(unit)} / {pick.symbol(unit)}ₘₐₓ"
        legend.note("αₘₐₓ is each data set's largest useful penalty, at which every coefficient is 0.")
    x = scales.horizontal(
        ax, np.broadcast_to(as_written(pick[f"candidate_{unit}"]), pick["chosen_share"].shape), label
    )
    alphas, errors = _fixed_errors(pick, unit)
    if np.isfinite(errors).any():
        best, words = alphas[np.nanargmin(errors)], f"best fixed {pick.symbol(unit)}"
        if ax.get_xlim()[0] <= best <= ax.get_xlim()[1]:
            legend.add(ax.axvline(best, color=VERMILION, ls=(0, (4, 1.5)), zorder=4, label=words))
        else:
            legend.note(f"The best fixed {pick.symbol(unit)}, {short_number(best)}, is off the axis.")
    places = np.unique(x[np.isfinite(x)])
    return places, places[:, None] == x


def _draw_criterion(pick: Pick, unit: str, ax: Axes, legend: LegendEntries) -> None:
    (x, standing), rule = _frame(pick, unit, ax, legend), _rule(pick)
    alphas, errors = _fixed_errors(pick, unit)
    searched = pick.has("criterion") and len(x) > 0
    heights = np.empty(0)
    if searched:
        curves = np.column_stack([pick["criterion"][:, here].min(axis=1) for here in standing])
        curves = curves[~np.isnan(curves).any(axis=1)]
        if rule == "evidence":
            curves = curves - curves.min(axis=1, keepdims=True)
        bundle = draw_bundle(ax, x, curves, autolim=True, color=SKY, lw=0.6, label="criterion")
        legend.name(f"criterion on each of {len(curves)} data sets", bundle)
        minima = x[curves.argmin(axis=1)], curves.min(axis=1)
        legend.name(
            "its minimum", *ax.plot(*minima, "o", color=BLUE, ms=2.5, mew=0, zorder=3, label="minima")
        )
        heights = scales.finite(curves)
    if len(errors) and (not searched or rule not in ("evidence", "aic", "bic", "cp", "")):
        loss = pick.chosen.metrics[catalogue.fitted_loss(pick.chosen.result)]
        label = f"{loss.label} at a fixed {pick.symbol(unit)}"
        legend.add(*ax.plot(alphas, errors, color=BLACK, lw=1.3, label=label))
        heights = scales.finite(heights, errors)
    _set_height(ax, heights, rule == "evidence")
    ax.set_ylabel(_CRITERIA.get(rule, "criterion") if searched else "prediction error")
    if not len(heights):
        ax.text(0.5, 0.5, "a formula: no criterion", transform=ax.transAxes, ha="center")
        ax.set_yticks([])


def _set_height(ax: Axes, heights: Array, from_zero: bool) -> None:
    """Give the y axis a scale and limits for a criterion. `from_zero` is for one less its own minimum."""
    if from_zero:  # differences past about 20 decide nothing
        top = min(heights.max(initial=1), 30)
        ax.set_ylim(-0.05 * top, top)
    elif len(heights) and heights.min() > 0 and heights.max() > 3 * heights.min():
        scales.log_limits(ax, heights.min(), min(heights.max(), heights.min() * 1e4))
    else:
        ax.autoscale(axis="y")


def _draw_choices(pick: Pick, unit: str, ax: Axes, legend: LegendEntries) -> None:
    x, standing = _frame(pick, unit, ax, legend)
    shares = standing @ np.nan_to_num(pick["chosen_share"])
    if len(x):
        scale: Any = ax.xaxis.get_transform()
        places = scale.transform(x)
        # On an uneven grid, a bar that filled its gaps would weigh by its area and not by its height.
        gaps = np.diff(places) if len(x) > 1 else np.ones(1)
        to_nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))[: len(x)]
        half = np.minimum(to_nearest, np.median(gaps)) / 2
        edges = scale.inverted().transform(np.column_stack([places - half, places + half]).ravel())
        heights = np.insert(shares, range(1, len(x)), 0)
        ax.stairs(heights, edges, fill=True, color=BLUE, alpha=0.6, label="choices")
        ax.set_xlim(min(edges[0], ax.get_xlim()[0]), max(edges[-1], ax.get_xlim()[1]))
        if pick.has("candidate_alpha") and shares[[0, -1]].max() > 0.02:
            legend.note("The bars at the ends hold every choice at or beyond the end of the grid.")
    ax.set_ylabel("share of choices")
