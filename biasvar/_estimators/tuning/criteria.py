"""Criteria for choosing α from a grid. Each gives (designs, responses, candidates); the smallest wins."""

import numpy as np

from biasvar._estimators.linalg.batch import FurtherRows, Projection
from biasvar._estimators.linalg.penalties import shrinkage
from biasvar._estimators.memory import FLOAT, Memory
from biasvar._schema import Array

# Drawn designs are left out row by row in groups, whose errors at all candidates are about this many numbers.
GROUP_NUMBERS = 2**19


def leave_one_out(data: Projection, alphas: Array, intercept: bool) -> Array:
    """The mean of (residualᵢ/(1 − leverageᵢ))²."""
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
    weights = _row_weights(u, lost, slack)
    totals, errors = np.empty((lost.shape[1], data.scores.shape[1])), np.empty(residual.shape[1:])
    for total, missed, weight in zip(totals, lost[0], weights[0], strict=True):
        np.matmul(data.scores[0], (u[0] * missed).T, out=errors)
        errors += residual[0]
        np.matmul(np.square(errors, out=errors), weight, out=total)
    return totals.T[None] / n


def _row_weights(u: Array, lost: Array, slack: Array) -> Array:
    """1/(1 − leverage)² as (designs, candidates, n), built in place because it can be large."""
    weights = lost @ (u**2).mT
    weights += slack[:, None]
    return np.reciprocal(np.square(weights, out=weights), out=weights)


def leave_one_out_memory(n: int, candidates: int, random: bool) -> Memory:
    """The weights, for drawn designs their errors too, and each replicate's residuals."""
    tables = 3 if random else 1
    return Memory(working=FLOAT * tables * candidates * n, per_replicate=FLOAT * 4 * n)


def generalised(data: Projection, alphas: Array, intercept: bool) -> Array:
    """n·RSS/(n − df)², where df counts the intercept."""
    spectrum, n = data.spectrum, data.n
    lost = shrinkage(spectrum.s[:, None], alphas)[1] * (spectrum.s[:, None] > 0)
    left = spectrum.residual_dof(intercept)[:, None] + lost.sum(axis=-1)
    rss = data.scores**2 @ (lost**2).mT
    rss += data.rss[..., None]
    rss *= (n / left**2)[:, None]
    return rss


def evidence(data: Projection, alphas: Array, intercept: bool) -> Array:
    """−2·log marginal likelihood up to a constant, for θ ~ N(0, σ²I/α) with σ² profiled out."""
    s, n = data.spectrum.s[:, None], data.n
    spread = data.rss[..., None] + data.scores**2 @ shrinkage(s, alphas)[1].mT
    return (n - intercept) * np.log(np.maximum(spread, np.finfo(float).tiny)) + np.log1p(
        s**2 / alphas[..., None]
    ).sum(axis=-1)[:, None]


def held_out(data: Projection, alphas: Array, rows: FurtherRows) -> Array:
    """Return the mean squared error on rows that the fit has not seen."""
    spectrum, (designs, responses, r) = data.spectrum, data.scores.shape
    gains = shrinkage(spectrum.s[:, None], alphas)[0] * spectrum.inverse[:, None]
    seen = (rows.points.phi - spectrum.centre[:, None]) @ spectrum.w
    weights = (data.scores[:, :, None] * gains[:, None]).reshape(designs, -1, r)
    errors = (weights @ seen.mT).reshape(designs, responses, alphas.shape[-1], -1)
    errors -= (rows.y - data.level[..., None])[:, :, None]
    return np.einsum("drkm,drkm->drk", errors, errors) / errors.shape[-1]
