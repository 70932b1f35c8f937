"""How well fits to binomial and Poisson responses predict: their losses, their AUC and their calibration.

Each metric gives a term at every node of a fit's calibration curve (see `likelihood_scoring.py`). The terms'
weighted mean is the fit's value, and their contrasts are the error that the test points leave in it. A metric that is
no plain average has its value plus its influence function for terms.
"""

import numpy as np

from biasvar._claims.facts import Irreducible
from biasvar._data import Problem
from biasvar._data.loss import CERTAIN, SQUARED_ERROR
from biasvar._data.populations import GROUPS
from biasvar._metrics.accumulators import Moments
from biasvar._metrics.base import Gaps, Mean, Rescaling, Totals
from biasvar._metrics.likelihood_scoring import Curves, LikelihoodScoring
from biasvar._metrics.losses import PRED_ERROR, gaps_in
from biasvar._metrics.observers import Observer, ScoredFits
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

    def scoring(self, subject: Subject | ScoredFits) -> LikelihoodScoring:
        """Return what makes the curves."""
        assert isinstance(subject.scoring, LikelihoodScoring)
        return subject.scoring

    def values(self, scored: ScoredFits) -> Array:
        return self.scoring(scored).weighted(self.terms, scored.evaluated)

    def point_observers(self, subject: Subject) -> list[Observer]:
        everyone = {"": subject, **subject.rivals}.items()
        return [_Contrasts(self, role) for role, each in everyone if self.scoring(each).contrasts is not None]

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
        scoring = self._metric.scoring(scored)
        contrasts = scoring.weighted(self._metric.terms, scored.evaluated[..., :count], scoring.contrasts)
        return Moments.of(contrasts, np.isfinite(self._metric.measure(scored)[:, :count]))


class SplitLoss(CurveMean):
    """A loss that splits into that of the best prediction, a bias and a variance.

    It is a `cost` of the prediction on some scale, on which `splits.py` averages the fits. It is measured as its
    excess over the best prediction's loss, which is added last.
    """

    loss = ""  # its name among the family's losses, if it is one of them
    watch_tails = True
    is_linear = False  # whether the prediction on its scale is η̂ itself
    is_smooth = True

    def predictions(self, curves: Curves) -> Array:
        """Return the predictions on the scale on which they are averaged."""
        raise NotImplementedError

    def cost(self, curves: Curves, predictions: Array) -> Array:
        """Return the expected loss of these predictions at the curves' nodes, up to a term in the truth alone."""
        raise NotImplementedError

    def central(self, average: Array) -> Array:
        """Return the prediction whose loss is the bias, given the fits' average prediction."""
        return average

    def derivatives(self, curves: Curves, average: Array, error: Array) -> tuple[Array, Array | float]:
        """Return the first two derivatives of the central prediction's cost in an average with this standard error."""
        raise NotImplementedError

    def floor(self, problem: Problem) -> tuple[float, Array | None]:
        """Return the loss of the best prediction, and the terms of its error."""
        floor = problem.facts.test.irreducible.get(self.name, Irreducible(0.0))  # another family has none
        return floor.value, floor.errors

    def terms(self, curves: Curves) -> Array:
        return self.cost(curves, self.predictions(curves))

    def values(self, scored: ScoredFits) -> Array:
        if self.loss:
            return scored.excess(self.loss)
        return self.scoring(scored).beyond_best(self.terms, scored.evaluated)

    def rescaling(self, problem: Problem) -> Rescaling:
        return Rescaling(shift=self.floor(problem)[0])

    def excess_errors(self, totals: Totals, role: str = "") -> Array:
        """Return the terms of the error that the test points leave in the excess."""
        found = super().point_errors(totals, role)
        scoring = self.scoring(totals.subject.rivals[role] if role else totals.subject)
        if scoring.contrasts is not None:
            found[:, :GROUPS] -= scoring.contrasts @ self.terms(scoring.truth)[0]
        return found

    def point_errors(self, totals: Totals, role: str = "") -> Array:
        of_floor = self.floor(totals.subject.problem)[1]
        return self.excess_errors(totals, role) + (0 if of_floor is None else of_floor)


class ExpectedLogLoss(SplitLoss):
    """The negative log-likelihood of a new response, A(η̂) − μ₀η̂. Its bias is that of the mean η̂."""

    info = MetricInfo(
        name="log_loss",
        label="log loss",
        note="log_loss_note",
        standard=True,
        best="least",
        parts=("log_loss_bias", "log_loss_variance"),
        includes_noise=True,
        definition="the expected negative log-likelihood of a new response: bias plus variance plus that of the truth",
    )
    loss = "log_loss"
    is_linear = may_be_infinite = True

    def predictions(self, curves: Curves) -> Array:
        return curves.eta

    def cost(self, curves: Curves, predictions: Array) -> Array:
        return curves.loss.expected(curves.mean, predictions)

    def derivatives(self, curves: Curves, average: Array, error: Array) -> tuple[Array, Array]:
        residual, variance = curves.loss.residual_and_variance(curves.mean, average)
        return -residual, variance

    def values(self, scored: ScoredFits) -> Array:
        return scored.scoring.as_reported(super().values(scored))


class BrierScore(SplitLoss):
    """`pred_error` under these families: the squared error of the predicted mean μ̂."""

    info, loss = PRED_ERROR.info, SQUARED_ERROR.name

    def predictions(self, curves: Curves) -> Array:
        return curves.loss.mean(curves.eta)

    def cost(self, curves: Curves, predictions: Array) -> Array:
        return predictions * (predictions - 2 * curves.mean)

    def derivatives(self, curves: Curves, average: Array, error: Array) -> tuple[Array, float]:
        return 2 * (average - curves.mean), 2.0

    def floor(self, problem: Problem) -> tuple[float, Array | None]:
        return problem.facts.test.noise_variance, problem.facts.test.noise_errors


class ErrorRate(SplitLoss):
    """The chance that the likelier outcome of a trial is not the one that happens. At even odds a coin is tossed.

    The split is that of James (2003). Its bias is what the majority vote of the fits adds to Bayes' rate, and its
    variance is the rest, which may be negative.
    """

    info = MetricInfo(
        name="error_rate",
        label="error rate",
        tails=Tails.BOUNDED,
        best="least",
        parts=("error_rate_bias", "error_rate_variance"),
        includes_noise=True,
        definition="the chance of misclassifying a new trial: bias effect plus variance effect plus Bayes' rate",
    )
    needs = Has.CLASSES
    watch_tails = is_smooth = False

    def predictions(self, curves: Curves) -> Array:
        return curves.signs()

    def cost(self, curves: Curves, predictions: Array) -> Array:
        return predictions * (0.5 - curves.mean / curves.loss.largest)

    def central(self, average: Array) -> Array:
        return np.sign(average)

    def derivatives(self, curves: Curves, average: Array, error: Array) -> tuple[Array, Array]:
        # The vote is a step, so these are the derivatives of its expectation, 2Φ(average/error) − 1.
        error = np.maximum(error, 1e-9)
        slope = self.cost(curves, np.sqrt(2 / np.pi) * np.exp(-((average / error) ** 2) / 2) / error)
        return slope, -slope * average / error**2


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

    def scoring(self, subject: Subject | ScoredFits) -> LikelihoodScoring:
        return super().scoring(subject).at_points  # it needs each point's own true mean

    def terms(self, curves: Curves) -> Array:
        return np.abs(curves.loss.mean(curves.eta) - curves.mean)


LOG_LOSS, BRIER_SCORE, ERROR_RATE = ExpectedLogLoss(), BrierScore(), ErrorRate()
ON_REQUEST = (Auc(), CalibrationSlope(), MeanAbsoluteError())
