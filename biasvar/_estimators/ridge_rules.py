"""Rules that choose ridge's α from one SVD of the data, without holding rows back.

A criterion scores a grid of α, as (designs, responses, candidates), and the smallest score wins. A formula gives α
directly from the least-squares fit. `tuned_ridge` and `assess` use both kinds.
"""

from collections.abc import Callable

import numpy as np

from biasvar._estimators.batch import Projection
from biasvar._estimators.penalties import (
    shrinkage,
)
from biasvar._schema import Array

# Drawn designs are left out row by row in groups, whose errors at all candidates are about this many numbers.
GROUP_NUMBERS = 2**19


def leave_one_out(data: Projection, alphas: Array, intercept: bool) -> Array:
    """Return the leave-one-out error, which is the mean of (residualᵢ/(1 − leverageᵢ))²."""
    u, n = data.spectrum.u, data.n
    lost = shrinkage(data.spectrum.s[:, None], alphas)[1]
    # Built up from least squares' own slack, 1 − leverage stays accurate for a fit that nearly interpolates.
    slack = 1 - intercept / n - np.vecdot(u, u)
    slack[slack < 1e-12] = 0
    residual = np.where(slack[:, None] > 0, data.residual, 0)
    if len(u) > 1:
        criterion, step = np.empty(lost.shape[:2]), max(GROUP_NUMBERS // (lost.shape[1] * n), 1)
        for first in range(0, len(u), step):
            group = slice(first, first + step)
            errors = (lost[group] * data.scores[group]) @ u[group].mT
            errors += residual[group]
            weights = _row_weights(u[group], lost[group], slack[group])
            criterion[group] = np.vecdot(np.square(errors, out=errors), weights)
        return criterion[:, None] / n
    # One design with many responses takes a candidate at a time, which keeps the errors small enough to reuse.
    weights = _row_weights(u, lost, slack)
    totals, errors = np.empty((lost.shape[1], data.scores.shape[1])), np.empty(residual.shape[1:])
    for total, missed, weight in zip(totals, lost[0], weights[0], strict=True):
        np.matmul(data.scores[0], (u[0] * missed).T, out=errors)
        errors += residual[0]
        np.matmul(np.square(errors, out=errors), weight, out=total)
    return totals.T[None] / n


def _row_weights(u: Array, lost: Array, slack: Array) -> Array:
    """Return 1/(1 − leverage)² as (designs, candidates, n). It is built in place, because it can be large."""
    weights = lost @ (u**2).mT
    weights += slack[:, None]
    return np.reciprocal(np.square(weights, out=weights), out=weights)


def generalised(data: Projection, alphas: Array, intercept: bool) -> Array:
    """Return the generalised cross-validation score n·RSS/(n − df)², where df counts the intercept."""
    spectrum, n = data.spectrum, data.n
    lost = shrinkage(spectrum.s[:, None], alphas)[1] * (spectrum.s[:, None] > 0)
    left = spectrum.residual_dof(intercept)[:, None] + lost.sum(axis=-1)
    rss = data.scores**2 @ (lost**2).mT
    rss += data.rss[..., None]
    rss *= (n / left**2)[:, None]
    return rss


def evidence(data: Projection, alphas: Array, intercept: bool) -> Array:
    """Return −2·log marginal likelihood up to a constant, for θ ~ N(0, σ²I/α) with σ² profiled out.

    That is m·log(RSS₀ + Σ (1 − fᵢ)zᵢ²) + Σ log(1 + sᵢ²/α), for the scores z, least squares' RSS₀, and m = n, or n
    − 1 with an intercept.
    """
    s, n = data.spectrum.s[:, None], data.n
    spread = data.rss[..., None] + data.scores**2 @ shrinkage(s, alphas)[1].mT
    return (n - intercept) * np.log(np.maximum(spread, np.finfo(float).tiny)) + np.log1p(
        s**2 / alphas[..., None]
    ).sum(axis=-1)[:, None]


# Each formula gives α/σ̂² from a² and s², where a = wᵀθ̂ for least squares' θ̂. Both are NaN past the rank.
# They are those of Hoerl and Kennard; Hoerl, Kennard and Baldwin; Lawless and Wang; and Kibria.
RULES: dict[str, Callable[[Array, Array], Array]] = {
    "hk": lambda a2, s2: 1 / np.nanmax(a2, axis=-1),
    "hkb": lambda a2, s2: 1 / np.nanmean(a2, axis=-1),
    "lw": lambda a2, s2: 1 / np.nanmean(s2 * a2, axis=-1),
    "kibria_am": lambda a2, s2: np.nanmean(1 / a2, axis=-1),
    "kibria_gm": lambda a2, s2: np.exp(-np.nanmean(np.log(a2), axis=-1)),
    "kibria_median": lambda a2, s2: np.nanmedian(1 / a2, axis=-1),
}


def residual_variance(data: Projection, intercept: bool) -> Array:
    """Return least squares' σ̂² = RSS/(n − rank), with one more degree of freedom gone for an intercept."""
    return data.rss / data.spectrum.residual_dof(intercept)[:, None]


def plug_in_alpha(rule: str, data: Projection, intercept: bool) -> Array:
    """Return the α of one of the formulas in `RULES`, as (designs, responses)."""
    s2 = np.where(data.spectrum.s > 0, data.spectrum.s**2, np.nan)[:, None]
    variance = residual_variance(data, intercept)
    if rule == "lw":  # 1/F is a penalty for columns of unit length, and these all have another
        variance = variance * (data.spectrum.w**2 @ data.spectrum.s[..., None] ** 2).max(axis=1)
    # Without noise there is nothing to shrink. A constant y would otherwise give 0/0.
    return np.where(variance > 0, variance * RULES[rule](data.scores**2 / s2, s2), 0)


CRITERIA = {"loo": leave_one_out, "gcv": generalised, "evidence": evidence}
