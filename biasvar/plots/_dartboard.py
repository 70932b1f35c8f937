"""The figure `dartboard`, which shows the estimates of two coefficients scattered round the true ones.

The functions at the end draw the plane of two coefficients, for `constraint` too.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from biasvar._errors import InputError
from biasvar._results.at import At
from biasvar._results.variables import INFINITE_MEAN
from biasvar._schema import Array
from biasvar._text.numbers import short_number
from biasvar.plots import _scales as scales
from biasvar.plots._descent import compares_step_sizes
from biasvar.plots._flexibility import stages
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels
from biasvar.plots._series import Series, note_tails
from biasvar.plots._styles import BLACK, PALE, SKY, VERMILION
from biasvar.plots._subset import Names, Subset, stores
from biasvar.plots._text import coefficient
from biasvar.plots._view import View

_NEED = "dartboard needs a true θ₀ and stored estimates of two or more coefficients. Give truth.theta."
_RADIUS_95 = math.sqrt(-2 * math.log(0.05))


def dartboard(
    result: xr.DataTree,
    ax: Target = None,
    *,
    coefs: tuple[int, int] | None = None,
    darts: int = 200,
    estimators: Names = None,
    at: At = None,
) -> Drawn:
    """Draw the first `darts` estimates round θ₀, with their mean and theory's 95% ellipse, all on one scale.

    `coefs` are two values of the result's `coef`, counted from 0; by default the first two. Four fits that
    have low and high bias and variance make the classic two by two.
    """
    chosen = Subset(result, estimators, at)
    views = stages(chosen, chosen.having(_aimed, _NEED), ax)
    views = [view for view in views if coefs or _columns(view, None)]
    pairs = [_columns(view, coefs) for view in views]
    if not pairs or not all(pairs) or darts < 1:
        known = "two different values of the result's coef, counted from 0"
        raise InputError(f"dartboard needs darts ≥ 1, and as coefs {known}, that every cell has.")
    reach = max(_reach(view, pair, darts) for view, pair in zip(views, pairs, strict=True)) or 1.0
    boards = [partial(_draw, view, pair, darts, reach) for view, pair in zip(views, pairs, strict=True)]
    if cases := _cases(views):
        classic = sorted(zip(cases, views, boards, strict=True), key=lambda each: each[0])
        panels = [Panel([], partial(_draw_case, *each)) for each in classic]
        return draw_panels(chosen, panels, ax, columns=2, exact=True, height=2.2, inches=4.6)
    panels = [Panel(view.tags(), board) for view, board in zip(views, boards, strict=True)]
    return draw_panels(chosen, panels, ax, height=2.4, inches=5.6 if len(panels) in (2, 4) else None)


def suits(chosen: Subset) -> bool:
    """Return whether the study has exactly two coefficients, and stored estimates of them."""
    return bool(np.all(chosen.problem["p"] == 2) and chosen.having(_aimed)) and not compares_step_sizes(
        chosen
    )


def _aimed(data: xr.Dataset) -> bool:
    """Return whether an estimator has stored estimates of two or more coefficients whose truth is known."""
    return stores(data, "bias") and data.sizes["coef"] > 1 and "sample_estimate" in data


def _columns(view: View, coefs: tuple[int, int] | None) -> list[int]:
    """Return the positions of the two coefficients among the estimator's, or none if this cell lacks one of them."""
    present = view.coefs[np.isfinite(view["bias"])].tolist() if view.has("bias") else []
    wanted = present[:2] if coefs is None else list(coefs)
    if len(wanted) != 2 or len(set(wanted) & set(present)) != 2:
        return []
    return [view.coefs.tolist().index(coef) for coef in wanted]


def _truth(view: View, pair: list[int]) -> Array:
    return view["theta0"][pair]


def _reach(view: View, pair: list[int], darts: int) -> float:
    """Return how far from θ₀ the panel must reach. Under heavy tails, it leaves out the wildest tenth of the darts."""
    misses = scales.finite(np.abs(view["sample_estimate"][:darts, pair] - _truth(view, pair)).max(axis=1), 0)
    outline = _theory(view, pair)
    reach = np.quantile(misses, 0.9 if note_tails(view) else 1)
    return float(scales.finite(reach, np.abs(outline - _truth(view, pair))).max())


def _theory(view: View, pair: list[int]) -> Array:
    """Return the outline of theory's 95% ellipse, which is NaN without theory."""
    if (
        not view.has("covariance_exact")
        or not np.isfinite(block := view["covariance_exact"][np.ix_(pair, pair)]).all()
    ):
        return np.full((1, 2), np.nan)
    return ellipse(_truth(view, pair) + view["bias_exact"][pair], block * _RADIUS_95**2)


def _cases(views: list[View]) -> list[tuple[bool, bool]]:
    """Return whether each view has a high bias and a high variance, if they are the four classic cases, else none."""
    if len(views) != 4:
        return []
    highs = []
    for metric in ("bias2", "variance"):
        values = np.array([Series.of(view, metric).best_known for view in views])
        _, low, high, _ = np.sort(values)
        if not (np.isfinite(values).all() and high > 2 * abs(low)):
            return []
        highs.append((values >= high).tolist())
    cases = list(zip(*highs, strict=True))
    return cases if len(set(cases)) == 4 else []


def _draw_case(
    case: tuple[bool, bool], view: View, board: Callable[..., None], ax: Axes, legend: LegendEntries
) -> None:
    """Draw one board of the two by two, with no axes. Its row is named by the bias, and its column by the variance."""
    board(ax, legend)
    high_bias, high_variance = case
    bias, variance = (
        f"{'high' if high else 'low'} {name}" for high, name in zip(case, ("bias", "variance"), strict=True)
    )
    legend.notes.append(f"{bias.capitalize()}, {variance}: {', '.join(view.tags())}; {_scores(view)}.")
    ax.set(title="" if high_bias else variance, xlabel="", ylabel=bias, xticks=[], yticks=[], frame_on=False)
    ax.set_anchor("W" if high_variance else "E")


def _draw(view: View, pair: list[int], darts: int, reach: float, ax: Axes, legend: LegendEntries) -> None:
    truth, estimates = _truth(view, pair), view["sample_estimate"][:darts, pair]
    estimates = estimates[~np.isnan(estimates).any(axis=1)]  # of fits that failed, or were not stored
    for ring in (1, 2, 3, 4):
        ax.add_patch(Circle(tuple(truth), reach * ring / 4, fill=False, ec=PALE, lw=0.5))
    (line,) = ax.plot(*estimates.T, "o", color=SKY, ms=2, mew=0, alpha=0.8, label="estimates")
    legend.series["estimates"] = line
    legend.notes.append(f"The first {len(estimates):,} estimates are drawn.")
    if np.isfinite(outline := _theory(view, pair)).all():
        legend.add(ax.plot(*outline.T, color=BLACK, lw=0.8, label="theory: 95% normal ellipse")[0])
    if note_tails(view) != INFINITE_MEAN:
        mean = truth + view["bias"][pair]
        legend.add(
            ax.plot(
                *mean, "D", color=VERMILION, mec="white", mew=0.4, ms=3.5, zorder=5, label="mean estimate"
            )[0]
        )
    true_point(ax, legend, truth)
    plane(ax, view.coefs[pair], truth, 1.06 * reach)
    if (np.abs(estimates - truth) > 1.06 * reach).any():
        legend.notes.append("Some estimates lie outside their panel.")
    ax.set_title("\n".join(filter(None, [_scores(view), note_tails(view)])))
    if np.isfinite(view["bias"]).sum() > 2:
        legend.notes.append("Bias² and variance are summed over all coefficients.")


def _scores(view: View) -> str:
    bias2, variance = (
        short_number(float(Series.of(view, metric).best_known), 2) for metric in ("bias2", "variance")
    )
    return f"bias² = {bias2}, variance = {variance}"


def ellipse(centre: Array, shape: Array) -> Array:
    """Return points θ with (θ − centre)ᵀ shape⁻¹ (θ − centre) = 1. A singular shape gives a line."""
    values, vectors = np.linalg.eigh(shape)
    angles = np.linspace(0, 2 * np.pi, 181)
    return centre + (np.column_stack([np.cos(angles), np.sin(angles)]) * np.sqrt(values.clip(0))) @ vectors.T


def plane(ax: Axes, coefs: Iterable[int], centre: Array, reach: float) -> None:
    """Make the panel a square that extends by `reach` from its centre, so that circles stay round."""
    across, up = map(coefficient, coefs)
    ax.set(xlabel=across, ylabel=up, aspect="equal")
    ax.set(xlim=(centre[0] - reach, centre[0] + reach), ylim=(centre[1] - reach, centre[1] + reach))
    for axis in (ax.xaxis, ax.yaxis):
        scales.linear(axis)


def true_point(ax: Axes, legend: LegendEntries, theta0: Array) -> None:
    legend.add(ax.plot(*theta0, "+", color=BLACK, ms=9, mew=1, zorder=4, label="true θ₀")[0])
