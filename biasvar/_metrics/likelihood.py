"""How well fits to binomial and Poisson responses predict: their AUC and their calibration.

Each metric gives a term at every node of a fit's calibration curve (see `likelihood_scoring.py`). The terms'
weighted mean is the fit's value, and their contrasts are the error that the test points leave in it. A metric that is
no plain average has its value plus its influence function for terms. `likelihood_losses.py` has the losses.
"""

import numpy as np

from biasvar._data.loss import CERTAIN
from biasvar._data.populations import GROUPS
from biasvar._metrics.accumulators import Moments
from biasvar._metrics.base import Gaps, Mean, Totals
from biasvar._metrics.likelihood_scoring import Curves, LikelihoodScoring
from biasvar._metrics.losses import gaps_in
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.scoring import Scoring
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array

POINT_REPLICATES = 128  # the fits from which the error of the test points is worked out
NEWTON_STEPS = 100


class CurveMean(Mean):
    """The mean over the replicates of a weighted mean over each fit's calibration curve."""

    needs = Has.LIKELIHOOD
    sampled = True

    def terms(self, curves: Curves) -> Array:
        """Return the terms, as (fits, nodes)."""
        raise NotImplementedError

    def scoring(self, own: Scoring) -> LikelihoodScoring:
        """Return what makes this metric's curves, which as a rule is the estimator's `own` scoring."""
        assert isinstance(own, LikelihoodScoring)
        return own

    def values(self, scored: ScoredFits) -> Array:
        return self.scoring(scored.scoring).weighted(self.terms, scored.evaluated)

    def observers(self, subject: Subject) -> list[Observer]:
        everyone = {"": subject, **subject.rivals}.items()
        roles = [role for role, each in everyone if self.scoring(each.scoring).contrasts is not None]
        return [*super().observers(subject), *(_Contrasts(self, role) for role in roles)]

    def point_errors(self, totals: Totals, role: str = "") -> Array:
        found = np.zeros(((totals.subject.rivals[role] if role else totals.subject).size, 2 * GROUPS))
        if moments := _Contrasts(self, role).total_if_any(totals.tally):
            found[:, :GROUPS] = moments.mean.T
        return found


class _Contrasts(Observer[Moments]):
    """Gathers the contrasts of a metric's terms, in the first fits of a subject or of its rival."""

    limit = POINT_REPLICATES

    def __init__(self, metric: CurveMean, role: str) -> None:
        self._metric, self._role, self.name = metric, role, f"contrasts of {metric.name} {role}"

    def observe(self, scored: ScoredFits) -> Moments:
        scored, count = scored.rivals[self._role] if self._role else scored, scored.before(self.limit)
        scoring = self._metric.scoring(scored.scoring)
        contrasts = scoring.weighted(self._metric.terms, scored.evaluated[..., :count], scoring.contrasts)
        return Moments.of(contrasts, np.isfinite(self._metric.measure(scored)[:, :count]))


class Auc(CurveMean):
    """The chance that a new success has a higher prediction than a new failure. A tie counts half."""

    info = MetricInfo(
        name="auc",
        label="AUC",
        tails=Tails.BOUNDED,
        best="greatest",
        definition="the chance that a new success is given higher odds than a new failure",
    )
    needs = Has.CLASSES

    def terms(self, curves: Curves) -> Array:
        chance = curves.mean / curves.loss.largest
        share = (chance @ curves.weights)[..., None]
        success, failure = chance / share, (1 - chance) / (1 - share)
        as_success, as_failure = success * curves.below(failure), failure * (1 - curves.below(success))
        auc = (as_success @ curves.weights)[:, None]
        return as_success + as_failure + auc * (1 - success - failure)


class CalibrationSlope(CurveMean):
    """The slope b of the likelihood fit of the true means by A′(a + b·η̂). Below 1, predictions are too extreme.

    A fit has none if it predicts the same everywhere, or is certain somewhere.
    """

    info = MetricInfo(
        name="calibration_slope",
        label="calibration slope",
        note="calibration_slope_note",
        definition="the factor by which a fit's linear predictor should be multiplied; below 1, it is too extreme",
    )
    watch_tails = True

    def terms(self, curves: Curves) -> Array:
        loss, weights, eta = curves.loss, curves.weights, curves.eta - curves.offset
        x = eta - (eta @ weights)[:, None]
        spread, size = np.sqrt(x**2 @ weights)[:, None], np.abs(eta).max(axis=-1, keepdims=True)
        exists = (spread > 1e-12 * size) & (size < CERTAIN / 2)
        x = np.where(exists, x / spread, np.nan)
        # Newton's method, from the best constant.
        level = loss.link((curves.mean @ weights)[..., None] / np.sum(weights * np.exp(curves.offset)))
        slope = np.zeros_like(spread)
        for _ in range(NEWTON_STEPS):
            residual, variance = loss.residual_and_variance(curves.mean, level + slope * x + curves.offset)
            total = (variance @ weights)[:, None]
            centre = ((variance * x) @ weights)[:, None] / total
            centred = x - centre
            influence = residual * centred / ((variance * centred**2) @ weights)[:, None]
            step = (influence @ weights)[:, None]
            shift = (residual @ weights)[:, None] / total - centre * step
            # A long step may overshoot, so it is cut down.
            length = (np.abs(step) + np.abs(shift)) / (1 + np.abs(slope) / 2)
            if not (length > 1e-7).any():
                break
            level, slope = level + shift / np.maximum(length, 1), slope + step / np.maximum(length, 1)
        return np.where(length <= 1e-7, (slope + influence) / spread, np.nan)

    def gaps(self, totals: Totals) -> Gaps | None:
        return gaps_in(self.average(totals).moments.count, totals)


class MeanAbsoluteError(CurveMean):
    """The mean of |μ̂ − μ₀|, which is known in clinical prediction as the mean absolute prediction error."""

    info = MetricInfo(
        name="mape",
        label="mean absolute prediction error",
        note="mape_note",
        best="least",
        formula="|μ̂ − μ₀|",
        definition="the mean distance of a predicted mean from the true one",
    )
    watch_tails = True

    def scoring(self, own: Scoring) -> LikelihoodScoring:
        return super().scoring(own).at_points  # it needs each point's own true mean

    def terms(self, curves: Curves) -> Array:
        return np.abs(curves.loss.mean(curves.eta) - curves.mean)


ON_REQUEST = (Auc(), CalibrationSlope(), MeanAbsoluteError())
