"""Fits that filter the singular directions of the design.

With Φ = u·diag(s)·wᵀ, least squares, ridge, principal components and several others all have the form
θ = w·diag(f/s)·uᵀy, and differ only in their filter factors f. Here f is called `kept`, and 1 − f `lost`.
"""

from collections.abc import Mapping

import numpy as np

from biasvar._claims import Claim
from biasvar._estimators.base import Filter, Fits, PreparedEstimator
from biasvar._estimators.batch import Batch, Projection
from biasvar._estimators.svd import Spectrum
from biasvar._schema import Array


def filtered_fits(data: Projection, kept: Array, lost: Array) -> Fits:
    """Return the fits θ = w·diag(f/s)·uᵀy, for factors that broadcast against (designs, responses, path, r)."""
    spectrum, scores = data.spectrum, data.scores[:, :, None]
    weights = kept * (scores * spectrum.inverse[:, None, None])
    designs, responses, size, r = weights.shape
    theta = spectrum.coefficients(weights.reshape(designs, -1, r)).reshape(designs, responses, size, -1)
    missed = lost * scores
    return Fits(
        theta=theta,
        intercept=intercepts(data.level, spectrum.centre, theta),
        rss=data.rss[..., None] + np.vecdot(missed, missed),
        unit_variance=lambda: filtered_variance(spectrum, kept),
    )


def _fits_by_operator(data: Projection, kept: Array, lost: Array) -> Fits:
    """Return the same fits for many responses on one design, by one matrix product. The factors are (path, r)."""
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
    """Return each coefficient's variance under unit noise, Σᵢ (wⱼᵢfᵢ/sᵢ)²."""
    return (kept * spectrum.inverse[:, None, None]) ** 2 @ (spectrum.w**2).mT[:, None]


def intercepts(level: Array, centre: Array, theta: Array) -> Array:
    """Return the intercepts ȳ − φ̄ᵀθ of fits to centred data, as (designs, responses, path)."""
    return level[..., None] - (theta @ centre[:, None, :, None])[..., 0]


def spectral_estimator(
    filter: Filter, claim: Claim, path: Mapping[str, Array] | None = None
) -> PreparedEstimator:
    """Return an estimator whose filter factors depend on the singular values alone, and never on y."""

    def fit(batch: Batch) -> Fits:
        data = batch.project(claim.intercept)
        kept, lost = filter(data.spectrum.s)
        designs, responses, r = data.scores.shape
        if designs == 1 and responses > 2 * r:
            return _fits_by_operator(data, kept[0], lost[0])
        return filtered_fits(data, kept[:, None], lost[:, None])

    return PreparedEstimator(fit=fit, intercept=claim.intercept, path=path or {}, claim=claim, filter=filter)
