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
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels
from biasvar.plots._picks import Pick
from biasvar.plots._styles import BLACK, PALE, SKY, VERMILION
from biasvar.plots._subset import Names, Subset, stores
from biasvar.plots._text import coefficient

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
    picks = stages(chosen, chosen.having(_aimed, _NEED), ax)
    picks = [pick for pick in picks if coefs or _columns(pick, None)]
    pairs = [_columns(pick, coefs) for pick in picks]
    if not pairs or not all(pairs) or darts < 1:
        known = "two different values of the result's coef, counted from 0"
        raise InputError(f"dartboard needs darts ≥ 1, and as coefs {known}, that every cell has.")
    reach = max(_reach(pick, pair, darts) for pick, pair in zip(picks, pairs, strict=True)) or 1.0
    boards = [partial(_draw, pick, pair, darts, reach) for pick, pair in zip(picks, pairs, strict=True)]
    if cases := _cases(picks):
        classic = sorted(zip(cases, picks, boards, strict=True), key=lambda each: each[0])
        panels = [Panel([], partial(_draw_case, *each)) for each in classic]
        return draw_panels(chosen, panels, ax, columns=2, exact=True, height=2.2, inches=4.6)
    panels = [Panel(pick.tags(), board) for pick, board in zip(picks, boards, strict=True)]
    return draw_panels(chosen, panels, ax, height=2.4, inches=5.6 if len(panels) in (2, 4) else None)


def suits(chosen: Subset) -> bool:
    """Return whether the study has exactly two coefficients, and stored estimates of them."""
    on_a_plane = bool(np.all(chosen.problem["p"] == 2) and chosen.having(_aimed))
    return on_a_plane and not compares_step_sizes(chosen)


def _aimed(data: xr.Dataset) -> bool:
    """Return whether an estimator has stored estimates of two or more coefficients whose truth is known."""
    return stores(data, "bias") and data.sizes["coef"] > 1 and "sample_estimate" in data


def _columns(pick: Pick, coefs: tuple[int, int] | None) -> list[int]:
    """Return the positions of the two coefficients among the estimator's, or none if this cell lacks one of them."""
    present = np.array(pick.coefs)[np.isfinite(pick["bias"])].tolist() if pick.has("bias") else []
    wanted = present[:2] if coefs is None else list(coefs)
    if len(wanted) != 2 or len(set(wanted) & set(present)) != 2:
        return []
    return [pick.coefs.index(coef) for coef in wanted]


def _reach(pick: Pick, pair: list[int], darts: int) -> float:
    """Return how far from θ₀ the panel must reach. Under heavy tails, it leaves out the wildest tenth of the darts."""
    misses = scales.finite(
        np.abs(pick["sample_estimate"][:darts, pair] - pick["theta0"][pair]).max(axis=1), 0
    )
    outline = _theory(pick, pair)
    reach = np.quantile(misses, 0.9 if pick.tails() else 1)
    return float(scales.finite(reach, np.abs(outline - pick["theta0"][pair])).max())


def _theory(pick: Pick, pair: list[int]) -> Array:
    """Return the outline of theory's 95% ellipse, which is NaN without theory."""
    block = pick["covariance_exact"][np.ix_(pair, pair)] if pick.has("covariance_exact") else np.array(np.nan)
    if not np.isfinite(block).all():
        return np.full((1, 2), np.nan)
    return ellipse(pick["theta0"][pair] + pick["bias_exact"][pair], block * _RADIUS_95**2)


def _cases(picks: list[Pick]) -> list[tuple[bool, bool]]:
    """Return whether each pick has a high bias and a high variance, if they are the four classic cases, else none."""
    if len(picks) != 4:
        return []
    highs = []
    for metric in ("bias2", "variance"):
        values = np.array([pick.estimates(metric).best_known for pick in picks])
        _, low, high, _ = np.sort(values)
        if not (np.isfinite(values).all() and high > 2 * abs(low)):
            return []
        highs.append((values >= high).tolist())
    cases = list(zip(*highs, strict=True))
    return cases if len(set(cases)) == 4 else []


def _draw_case(
    case: tuple[bool, bool], pick: Pick, board: Callable[..., None], ax: Axes, legend: LegendEntries
) -> None:
    """Draw one board of the two by two, with no axes. Its row is named by the bias, and its column by the variance."""
    board(ax, legend)
    high_bias, high_variance = case
    bias, variance = (
        f"{'high' if high else 'low'} {name}" for high, name in zip(case, ("bias", "variance"), strict=True)
    )
    legend.note(f"{bias.capitalize()}, {variance}: {', '.join(pick.tags())}; {_scores(pick)}.")
    ax.set(title="" if high_bias else variance, xlabel="", ylabel=bias, xticks=[], yticks=[], frame_on=False)
    ax.set_anchor("W" if high_variance else "E")


def _draw(pick: Pick, pair: list[int], darts: int, reach: float, ax: Axes, legend: LegendEntries) -> None:
    truth, estimates = pick["theta0"][pair], pick["sample_estimate"][:darts, pair]
    estimates = estimates[~np.isnan(estimates).any(axis=1)]  # of fits that failed, or were not stored
    for ring in (1, 2, 3, 4):
        ax.add_patch(Circle(tuple(truth), reach * ring / 4, fill=False, ec=PALE, lw=0.5))
    (line,) = ax.plot(*estimates.T, "o", color=SKY, ms=2, mew=0, alpha=0.8, label="estimates")
    legend.name("estimates", line)
    legend.note(f"The first {len(estimates):,} estimates are drawn.")
    if np.isfinite(outline := _theory(pick, pair)).all():
        legend.add(*ax.plot(*outline.T, color=BLACK, lw=0.8, label="theory: 95% normal ellipse"))
    if pick.tails() != INFINITE_MEAN:
        mean = truth + pick["bias"][pair]
        (marker,) = ax.plot(
            *mean, "D", color=VERMILION, mec="white", mew=0.4, ms=3.5, zorder=5, label="mean estimate"
        )
        legend.add(marker)
    true_point(ax, legend, truth)
    plane(ax, [pick.coefs[column] for column in pair], truth, 1.06 * reach)
    if (np.abs(estimates - truth) > 1.06 * reach).any():
        legend.note("Some estimates lie outside their panel.")
    ax.set_title("\n".join(filter(None, [_scores(pick), pick.tails()])))
    if np.isfinite(pick["bias"]).sum() > 2:
        legend.note("Bias² and variance are summed over all coefficients.")


def _scores(pick: Pick) -> str:
    """Return the bias² and the variance as words for a title."""
    bias2, variance = (
        short_number(float(pick.estimates(metric).best_known), 2) for metric in ("bias2", "variance")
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


def true_point(ax: Axes, legend: LegendEntries, theta0: Array) -> None:
    """Mark θ₀ by a cross."""
    legend.add(*ax.plot(*theta0, "+", color=BLACK, ms=9, mew=1, zorder=4, label="true θ₀"))
