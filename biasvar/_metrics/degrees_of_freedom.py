"""Effective degrees of freedom: how closely the fitted values follow the noise."""

import math

import numpy as np

from biasvar._estimators import Batch, Fits
from biasvar._metrics.base import Mean
from biasvar._metrics.factored import Form
from biasvar._metrics.scoring import replicates_last
from biasvar._metrics.subject import ScoredFits, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array


class EffectiveDegreesOfFreedom(Mean):
    """Σᵢ Cov(ŷᵢ, yᵢ)/σᵢ², as the mean of Σᵢ(ŷᵢ − cᵢ)εᵢ/σᵢ². Any c that is free of the noise ε gives that mean."""

    info = MetricInfo(
        name="effective_df", label="effective degrees of freedom", tails=Tails.NOISE, note="note"
    )

    def applies(self, subject: Subject) -> bool:
        return 0 < _noise_variance(subject) < math.inf and subject.facts.test.truth_errors is None

    def obstacle(self, subject: Subject) -> str:
        return "has no meaning where the variance of the noise is infinite, or its mean is not 0. Remove it."

    def is_asked_for(self, subject: Subject) -> bool:
        return subject.prepared.traits.counts_df or super().is_asked_for(subject)

    def values(self, scored: ScoredFits) -> Array:
        subject, mean = scored.subject, scored.draws.conditions.mean
        noise = scored.batch.y - mean[:, None]
        if (scale := scored.draws.conditions.scale) is not None:
            noise = noise / np.where(scale > 0, scale**2, 1)[:, None]
        covariation = _inner_products(scored.fits, scored.batch, noise)
        if (
            subject.prepared.claim and subject.facts.fixed
        ):  # the fit to the noiseless response makes the best c
            noiseless = subject.memo.get("noiseless fit", lambda: _noiseless_fit(scored))
            covariation = covariation - noise @ noiseless.T
        else:
            covariation = covariation - np.vecdot(noise, mean[:, None])[..., None]
        return replicates_last(covariation) / _noise_variance(subject)

    def form(self, subject: Subject) -> Form | None:
        assert subject.factored
        if subject.facts.noise.scaled:
            return None
        kept = 1 - subject.factored.lost
        if subject.prepared.intercept:  # its score is the mean of y, which stands for n rows
            kept[:, -1] = subject.facts.n
        return subject.factored.form(squares=kept / _noise_variance(subject))


def _noise_variance(subject: Subject) -> float:
    """Return σ², or for a user's noise the variance that it has."""
    return (
        subject.facts.test.noise_variance
        if subject.problem.facts.noise.unknown
        else subject.facts.noise.sigma**2
    )


def _inner_products(fits: Fits, batch: Batch, noise: Array) -> Array:
    """ŷᵀε, as (designs, responses, path)."""
    if fits.fitted is not None:
        return np.vecdot(fits.fitted, noise[:, :, None])
    assert fits.theta is not None and fits.intercept is not None
    pull = noise @ batch.designs.phi
    return np.vecdot(fits.theta, pull[:, :, None]) + fits.intercept * noise.sum(axis=-1, keepdims=True)


def _noiseless_fit(scored: ScoredFits) -> Array:
    """Its fitted values as (path, n), or the response itself where that fit fails."""
    subject, mean = scored.subject, scored.draws.conditions.mean
    fits = subject.prepared.fit(
        Batch(designs=scored.batch.designs, y=mean[None], queries=subject.scoring.queries)
    )
    if fits.fitted is None:
        assert fits.theta is not None and fits.intercept is not None
        values = fits.theta[0, 0] @ scored.batch.designs.phi[0].T + fits.intercept[0, 0, :, None]
    else:
        values = fits.fitted[0, 0]
    return np.where(np.isfinite(values), values, mean)
