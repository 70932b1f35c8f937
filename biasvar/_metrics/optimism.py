"""How far a fit's own rows mislead it about its error, and how well cross-validation or a criterion mends that."""

import math

import numpy as np

from biasvar._claims import Known
from biasvar._metrics.base import Gaps, Mean, Totals
from biasvar._metrics.degrees_of_freedom import EffectiveDegreesOfFreedom
from biasvar._metrics.losses import gaps_in, with_infinities
from biasvar._metrics.observers import ScoredFits
from biasvar._metrics.scoring import replicates_last
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array


class Optimism(Mean):
    """The expected loss on new responses at the training inputs, less the training error.

    For squared error that is (2/n)·Σᵢ Cov(ŷᵢ, yᵢ), which is 2σ²·df/n wherever all rows have the variance σ².
    """

    info = MetricInfo(name="optimism", label="optimism of the training error", tails=Tails.NOISE, note="note")
    may_be_infinite = True

    def __init__(self, subject: Subject) -> None:
        self._df, noise = EffectiveDegreesOfFreedom(), subject.facts.noise
        self._per_df = None if noise.scaled or noise.unknown else 2 * noise.sigma**2 / subject.facts.n

    def applies(self, subject: Subject) -> bool:
        return not subject.problem.loss.is_quadratic or self._df.applies(subject)

    def obstacle(self, subject: Subject) -> str:
        return self._df.obstacle(subject)

    def values(self, scored: ScoredFits) -> Array:
        noise = scored.batch.y - scored.draws.conditions.own_mean
        # The only term of a loss with both y and η̂ in it is −2yη̂ in squared error, and −yη̂ in a log loss.
        covariation = self._df.covariation(scored, noise) / noise.shape[-1]
        if scored.problem.loss.is_quadratic:
            return 2 * covariation
        # A prediction of certainty loses infinitely much on new responses, whichever way it happened to err.
        return np.where(np.isinf(with_infinities(np.abs(covariation))), np.inf, covariation)

    def exact(self, known: Known) -> Array | None:
        df = known.values.get(self._df.name)
        return None if df is None or self._per_df is None else self._per_df * df


class EstimatedError(Mean):
    """The mean of an estimator's own estimate of its error, by which it tunes."""

    info = MetricInfo(name="cv_error", label="estimated error", note="cv_error_note")
    has_exact = False
    sampled = watch_tails = may_be_infinite = True

    def applies(self, subject: Subject) -> bool:
        has_mean = not math.isinf(subject.facts.test.noise_variance)
        return super().applies(subject) and subject.prepared.outputs.cv_error and has_mean

    def obstacle(self, subject: Subject) -> str:
        return super().obstacle(subject) or (
            "needs an estimator that estimates its own error, and noise of finite variance. "
            "Add tune, by kfold, validation, cp or gcv."
        )

    def values(self, scored: ScoredFits) -> Array:
        assert scored.fits.cv_error is not None
        return _as_loss(scored, np.where(np.isfinite(scored.fits.cv_error), scored.fits.cv_error, np.nan))

    def gaps(self, totals: Totals) -> Gaps | None:
        return gaps_in(
            self.average(totals).moments.count, totals, "the fit had no finite estimate of its error"
        )


class EstimatedErrorGap(EstimatedError):
    """The mean of that estimate less the same fit's true error. It is negative if the estimate flatters the fit."""

    info = MetricInfo(name="cv_error_gap", label="estimated less true error", note="cv_error_gap_note")
    needs = Has.TEST_POINTS

    def values(self, scored: ScoredFits) -> Array:
        true_error = scored.scoring.true_error(scored.fits, scored.draws)
        return super().values(scored) - _as_loss(scored, true_error)


def _as_loss(scored: ScoredFits, losses: Array) -> Array:
    """Return the fits' main losses as (path, replicates). A log loss is infinite where a certainty may be wrong."""
    return replicates_last(losses if scored.problem.loss.is_quadratic else with_infinities(losses))
