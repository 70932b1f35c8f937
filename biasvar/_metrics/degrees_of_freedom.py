"""Effective degrees of freedom: how closely the fitted values follow the noise. Any estimator can have them."""

import math

import numpy as np

from biasvar._estimators import Batch, Fits
from biasvar._lazy import Memo
from biasvar._metrics.base import Mean
from biasvar._metrics.observers import ScoredFits
from biasvar._metrics.scoring import replicates_last, training_noise_variance
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array


class EffectiveDegreesOfFreedom(Mean):
    """Σᵢ Cov(ŷᵢ, yᵢ)/σᵢ², estimated as the mean of Σᵢ(ŷᵢ − cᵢ)εᵢ/σᵢ².

    Any c that is free of the noise ε gives that mean, and the nearer it is to E ŷ, the smaller the MCSE. It is the
    fit to the noiseless response for an affine estimator on a fixed design, and that response itself otherwise.
    """

    info = MetricInfo(
        name="effective_df", label="effective degrees of freedom", tails=Tails.NOISE, note="note"
    )
    needs = Has.ADDITIVE_NOISE

    def __init__(self) -> None:
        self._noiseless_fits = Memo()  # by subject

    def applies(self, subject: Subject) -> bool:
        has_variance = 0 < training_noise_variance(subject.problem) < math.inf
        return super().applies(subject) and has_variance and subject.facts.test.truth_errors is None

    def obstacle(self, subject: Subject) -> str:
        return super().obstacle(subject) or (
            "has no meaning where the variance of the noise is unknown or infinite, or its mean is not 0. Remove it."
        )

    def values(self, scored: ScoredFits) -> Array:
        noise = scored.batch.y - scored.draws.conditions.own_mean
        if (scale := scored.draws.conditions.scale) is not None:
            noise = noise / np.where(scale > 0, scale**2, 1)[:, None]
        return self.covariation(scored, noise) / training_noise_variance(scored.problem)

    def covariation(self, scored: ScoredFits, noise: Array) -> Array:
        """Return Σᵢ(ŷᵢ − cᵢ)·noiseᵢ as (path, replicates). Under a log loss, ŷ is on the scale of η, and c is 0."""
        subject, mean = scored, scored.draws.conditions.own_mean
        if not subject.problem.loss.is_quadratic:
            offset = np.zeros(1)
        elif subject.prepared.claim and not subject.problem.random and subject.problem.has_one_truth:
            offset = noise @ self._noiseless_fits.get(scored.scoring, lambda: _noiseless_fit(scored)).T
        else:
            offset = np.vecdot(noise, mean)[..., None]
        return replicates_last(_inner_products(scored.fits, scored.batch, noise) - offset)


def _inner_products(fits: Fits, batch: Batch, noise: Array) -> Array:
    """Return ŷᵀε as (designs, responses, path). For a linear fit it is θ̂ᵀ(Φᵀε), which needs no fitted values."""
    if fits.fitted is not None:
        return np.vecdot(fits.fitted, noise[:, :, None])
    assert fits.theta is not None and fits.intercept is not None
    projected = noise @ batch.designs.phi
    return np.vecdot(fits.theta, projected[:, :, None]) + fits.intercept * noise.sum(axis=-1, keepdims=True)


def _noiseless_fit(scored: ScoredFits) -> Array:
    """Return the fitted values (path, n) for the noiseless response, or that response where the fit fails."""
    subject, mean = scored, scored.draws.conditions.mean
    batch = Batch(designs=scored.batch.designs, y=mean[None], queries=subject.scoring.queries)
    values = subject.prepared.fit(batch).fitted_values(batch)[0, 0]
    return np.where(np.isfinite(values), values, mean)
