"""How closely a fit follows its own noise, how far its own rows therefore mislead it, and how well tuning mends that.

The effective degrees of freedom and the optimism both come from the covariance of the fitted values with the
responses, so any estimator can have them.
"""

import numpy as np

from biasvar._claims.facts import Facts, Known
from biasvar._data.loss import LogLoss
from biasvar._estimators import Batch
from biasvar._lazy import Memo
from biasvar._metrics.base import Gaps, Mean, Totals
from biasvar._metrics.likelihood_losses import LOG_LOSS
from biasvar._metrics.losses import PRED_ERROR, gaps_in
from biasvar._metrics.observers import ScoredFits
from biasvar._metrics.scoring import replicates_last, training_noise_variance
from biasvar._metrics.subject import Has
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array


class _Covariation(Mean):
    """A metric that rests on Σᵢ Cov(ŷᵢ, yᵢ) under additive noise ε, estimated as the mean of Σᵢ(ŷᵢ − cᵢ)εᵢ.

    Any c that is free of ε gives that mean, and the nearer it is to E ŷ, the smaller the MCSE. It is the fit to the
    noiseless response for an affine estimator on a fixed design, and that response itself otherwise.
    """

    needs = Has.ADDITIVE_NOISE | Has.NOISE_VARIANCE

    def __init__(self) -> None:
        self._noiseless_fits = Memo()  # by the estimator's scoring

    def covariation(self, scored: ScoredFits, noise: Array) -> Array:
        """Return Σᵢ(ŷᵢ − cᵢ)·noiseᵢ as (path, replicates)."""
        if scored.prepared.claim and not scored.problem.random and scored.problem.has_one_truth:
            offset = noise @ self._noiseless_fits.get(scored.scoring, lambda: _noiseless_fit(scored)).T
        else:
            offset = np.vecdot(noise, scored.draws.conditions.own_mean)[..., None]
        return replicates_last(_fitted_times(scored, noise) - offset)


def _noise_of(scored: ScoredFits) -> Array:
    """Return y − E y, as (designs, responses, n)."""
    return scored.batch.y - scored.draws.conditions.own_mean


def _fitted_times(scored: ScoredFits, noise: Array) -> Array:
    """Return ŷᵀε as (designs, responses, path). For a linear fit it is θ̂ᵀ(Φᵀε), which needs no fitted values."""
    fits = scored.fits
    if fits.fitted is not None:
        return np.vecdot(fits.fitted, noise[:, :, None])
    assert fits.theta is not None and fits.intercept is not None
    projected = noise @ scored.batch.designs.phi
    return np.vecdot(fits.theta, projected[:, :, None]) + fits.intercept * noise.sum(axis=-1, keepdims=True)


def _noiseless_fit(scored: ScoredFits) -> Array:
    """Return the fitted values (path, n) for the noiseless response, or that response where the fit fails."""
    mean = scored.draws.conditions.mean
    batch = Batch(designs=scored.batch.designs, y=mean[None], queries=scored.scoring.queries)
    values = scored.prepared.fit(batch).fitted_values(batch)[0, 0]
    return np.where(np.isfinite(values), values, mean)


class EffectiveDegreesOfFreedom(_Covariation):
    """Σᵢ Cov(ŷᵢ, yᵢ)/σᵢ²."""

    info = MetricInfo(
        name="effective_df", label="effective degrees of freedom", tails=Tails.NOISE, note="note"
    )

    def values(self, scored: ScoredFits) -> Array:
        noise = _noise_of(scored)
        if (scale := scored.draws.conditions.scale) is not None:
            noise = noise / np.where(scale > 0, scale**2, 1)[:, None]
        return self.covariation(scored, noise) / training_noise_variance(scored.problem)

    def point_errors(self, totals: Totals, role: str = "") -> Array | None:
        facts = totals.subject.facts
        if not facts.noise.unknown or facts.test.noise_errors is None:
            return None
        # It is divided by a noise variance that was measured at the test points.
        return -self.estimate(totals).value[:, None] * facts.test.noise_errors / facts.test.noise_variance


class Optimism(_Covariation):
    """The expected squared error on new responses at the training inputs, less the training error.

    It is (2/n)·Σᵢ Cov(ŷᵢ, yᵢ), which is 2σ²·df/n wherever all rows have the variance σ².
    """

    info = MetricInfo(name="optimism", label="optimism of the training error", tails=Tails.NOISE, note="note")

    def __init__(self, facts: Facts) -> None:
        super().__init__()
        noise = facts.noise
        self._per_df = None if noise.scaled or noise.unknown else 2 * noise.sigma**2 / facts.n

    def values(self, scored: ScoredFits) -> Array:
        return 2 * self.covariation(scored, _noise_of(scored)) / scored.batch.y.shape[-1]

    def exact(self, known: Known) -> Array | None:
        df = known.values.get(EffectiveDegreesOfFreedom.info.name)
        return None if df is None or self._per_df is None else self._per_df * df


class LogLossOptimism(Mean):
    """The same for a log loss L(y, η) = A(η) − yη + h(y), where h(y) is log y! for counts.

    With the true η₀ and the entropy H = E L(y, η₀), each row adds (y − μ₀)(η̂ − η₀) + H − L(y, η₀). No term may be
    dropped for having mean 0, since the data sets that have an estimate are not a fair sample under separation.
    """

    info = Optimism.info
    needs = Has.LIKELIHOOD
    may_be_infinite = True

    def values(self, scored: ScoredFits) -> Array:
        loss, given, y = scored.problem.loss, scored.draws.conditions, scored.batch.y
        assert isinstance(loss, LogLoss)
        noise, eta = _noise_of(scored), loss.link(given.mean)
        entropy = np.array([loss.entropy(design) for design in eta])
        # The fitted values lack the offset that η̂ has.
        without_fit = noise * (loss.offset(given.inputs) - eta)[:, None] + entropy[:, None]
        without_fit -= loss.observed(y, eta[:, None])
        total = _fitted_times(scored, noise) + without_fit.sum(axis=-1, keepdims=True)
        values = replicates_last(total) / y.shape[-1]
        # A prediction of certainty loses infinitely much on new responses, whichever way it happened to err.
        return np.where(np.isinf(scored.scoring.as_reported(np.abs(values))), np.inf, values)


class EstimatedError(Mean):
    """The mean of an estimator's own estimate of its error, by which it tunes."""

    info = MetricInfo(name="cv_error", label="estimated error", note="cv_error_note")
    needs = Has.ESTIMATED_ERROR
    has_exact = False
    sampled = watch_tails = may_be_infinite = True

    def values(self, scored: ScoredFits) -> Array:
        assert scored.fits.cv_error is not None
        estimated = replicates_last(scored.fits.cv_error)
        return scored.scoring.as_reported(np.where(np.isfinite(estimated), estimated, np.nan))

    def gaps(self, totals: Totals) -> Gaps | None:
        return gaps_in(
            self.average(totals).moments.count, totals, "the fit had no finite estimate of its error"
        )


class EstimatedErrorGap(EstimatedError):
    """The mean of that estimate less the same fit's true error. It is negative if the estimate flatters the fit."""

    info = MetricInfo(name="cv_error_gap", label="estimated less true error", note="cv_error_gap_note")
    needs = Has.ESTIMATED_ERROR | Has.TEST_POINTS

    def values(self, scored: ScoredFits) -> Array:
        true_error = scored.scoring.true_error(scored.fits, scored.draws)
        return super().values(scored) - scored.scoring.as_reported(replicates_last(true_error))

    def point_errors(self, totals: Totals, role: str = "") -> Array | None:
        # Only the true error in it is an average over the points.
        terms = (LOG_LOSS if LOG_LOSS.applies(totals.subject) else PRED_ERROR).point_errors(totals)
        return None if terms is None else -terms
