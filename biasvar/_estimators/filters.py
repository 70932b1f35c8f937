"""Fits that filter the singular directions of the design."""

from collections.abc import Mapping

import numpy as np

from biasvar._claims import Claim
from biasvar._estimators.base import Filter, Fits, PreparedEstimator
from biasvar._estimators.batch import Batch, Projection
from biasvar._estimators.svd import Spectrum
from biasvar._schema import Array


def filtered_fits(data: Projection, kept: Array, lost: Array) -> Fits:
    """θ = w·diag(f/s)·uᵀy, for filter factors f = `kept` = 1 − `lost` of shape (designs, responses, path, r)."""
    spectrum, scores = data.spectrum, data.scores[:, :, None]
    weights = kept * (scores * spectrum.inverse[:, None, None])
    designs, responses, size, r = weights.shape
    theta = (weights.reshape(designs, -1, r) @ spectrum.w.mT).reshape(designs, responses, size, -1)
    missed = lost * scores
    return Fits(
        theta=theta,
        intercept=intercepts(data.level, spectrum.centre, theta),
        rss=data.rss[..., None] + np.vecdot(missed, missed),
        unit_variance=lambda: filtered_variance(spectrum, kept),
    )


def _fits_by_operator(data: Projection, kept: Array, lost: Array) -> Fits:
    """The same for many responses on one design, with factors (path, r): one matrix product serves them all."""
    spectrum, scores = data.spectrum, data.scores[0].T
    operator = (kept * spectrum.inverse)[:, None] * spectrum.w
    theta = (operator.reshape(-1, len(scores)) @ scores).reshape(*operator.shape[:2], -1)
    return Fits(
        theta=theta.transpose(2, 0, 1)[None],
        intercept=(data.level - spectrum.centre[0] @ theta).T[None],
        rss=(data.rss + lost**2 @ scores**2).T[None],
        unit_variance=lambda: filtered_variance(spectrum, kept[None, None]),
    )


def filtered_variance(spectrum: Spectrum, kept: Array) -> Array:
    """aᵀa for each θ̂ⱼ = aᵀy of such a fit."""
    return (kept * spectrum.inverse[:, None, None]) ** 2 @ (spectrum.w**2).mT[:, None]


def intercepts(level: Array, centre: Array, theta: Array) -> Array:
    """ȳ − φ̄ᵀθ."""
    return level[..., None] - (theta @ centre[:, None, :, None])[..., 0]


def spectral_estimator(
    filter: Filter, claim: Claim, path: Mapping[str, Array] | None = None
) -> PreparedEstimator:
    """The fitter of an estimator that does nothing but filter the singular directions."""

    def fit(batch: Batch) -> Fits:
        data = batch.project(claim.intercept)
        kept, lost = filter(data.spectrum.s)
        designs, responses, r = data.scores.shape
        if designs == 1 and responses > 2 * r:
            return _fits_by_operator(data, kept[0], lost[0])
        return filtered_fits(data, kept[:, None], lost[:, None])

    return PreparedEstimator(fit=fit, intercept=claim.intercept, path=path or {}, claim=claim, filter=filter)
