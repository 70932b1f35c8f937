"""Each loss split into bias² and variance."""

import numpy as np

from biasvar._metrics.accumulators import Accumulator, Scatter
from biasvar._metrics.base import Estimate, Mean, Metric, Rescaling, Totals
from biasvar._metrics.clouds import LONG, Cloud, Deviations, LongVectors
from biasvar._metrics.factored import Form, Vectors
from biasvar._metrics.losses import MSE, PRED_ERROR
from biasvar._metrics.shortcut import score_moments
from biasvar._metrics.subject import Observer, ScoredFits, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array


class Errors(Observer[Accumulator]):
    """Gathers the cloud of the vectors whose squared length is a loss."""

    loss: Mean

    def deviations(self, scored: ScoredFits) -> Deviations:
        raise NotImplementedError

    def factored(self, subject: Subject) -> Vectors:
        raise NotImplementedError

    def are_long(self, subject: Subject) -> bool:
        """Whether to do without the matrix of their products."""
        raise NotImplementedError

    def target(self, subject: Subject) -> Array | float:
        """What the gathered vectors should be."""
        return 0.0

    def observe(self, scored: ScoredFits) -> Accumulator | None:
        deviations, subject = self.deviations(scored), scored.subject
        return (
            LongVectors.of(deviations, self.target(subject))
            if self.are_long(subject)
            else deviations.scatter()
        )

    def observers(self, subject: Subject) -> list[Observer]:
        return [] if subject.factored else [self]

    def cloud(self, totals: Totals) -> Cloud:
        return totals.memo.get(self.name, lambda: self._cloud(totals))

    def _cloud(self, totals: Totals) -> Cloud:
        subject = totals.subject
        if subject.factored:
            return Cloud.of_scores(score_moments(totals), subject.factored.gains, self.factored(subject))
        total = self.total(totals.tally)
        if isinstance(total, LongVectors):
            return total.cloud(self.target(subject))
        assert isinstance(total, Scatter)
        return Cloud.of(total, self.target(subject))


class CoefficientErrors(Errors):
    name, loss = "coefficients", MSE

    def deviations(self, scored: ScoredFits) -> Deviations:
        def of_reportable() -> Deviations:
            valid = np.isfinite(scored.masked(scored.norm2))
            return Deviations(scored.theta, None if valid.all() else valid)

        return scored.memo.get(self.name, of_reportable)

    def factored(self, subject: Subject) -> Vectors:
        assert subject.factored
        return subject.factored.coefficients(less=subject.theta0)

    def are_long(self, subject: Subject) -> bool:
        return subject.problem.p > LONG and not subject.detail.covariance

    def target(self, subject: Subject) -> Array:
        return subject.theta0

    def observe(self, scored: ScoredFits) -> Accumulator | None:
        return super().observe(scored) if self.deviations(scored).count.any() else None


class PredictionErrors(Errors):
    name, loss = "misses", PRED_ERROR

    def deviations(self, scored: ScoredFits) -> Deviations:
        return scored.memo.get(self.name, lambda: Deviations(scored.misses, scored.valid))

    def factored(self, subject: Subject) -> Vectors:
        assert subject.factored
        return subject.factored.misses

    def are_long(self, subject: Subject) -> bool:
        return subject.prepared.predicts or subject.problem.p > LONG


class _Spread(Mean):
    """A fit's squared distance from the mean fit, whose moments give the variance's standard error."""

    def __init__(self, errors: Errors) -> None:
        self._errors, self.info = errors, MetricInfo(name=f"spread of {errors.name}", label="")

    def values(self, scored: ScoredFits) -> Array:
        return self._errors.deviations(scored).spread()

    def form(self, subject: Subject) -> Form:
        assert subject.factored
        return subject.factored.squared_length(self._errors.factored(subject), centred=True)


class Bias2(Metric):
    """The squared length of the mean error."""

    def __init__(self, errors: Errors, label: str) -> None:
        self.errors, self.needs, name = errors, errors.loss.needs, errors.loss.info.parts[0]
        self.info = MetricInfo(
            name=name,
            label=label,
            tails=Tails.ESTIMATES,
            note="note",
            standard=True,
            best="least",
            square_of=errors.loss.info.square_of,
        )

    def observers(self, subject: Subject) -> list[Observer]:
        return self.errors.observers(subject)

    def estimate(self, totals: Totals) -> Estimate:
        return self.errors.cloud(totals).bias2()

    def rescaling(self, subject: Subject) -> Rescaling:
        of_predictions = self.errors.loss.name == PRED_ERROR.name
        return Rescaling(shift=-subject.facts.test.truth_blur if of_predictions else 0.0)


class Variance(Metric):
    """The trace of the errors' covariance."""

    def __init__(self, errors: Errors, label: str) -> None:
        self.errors, self.needs, name = errors, errors.loss.needs, errors.loss.info.parts[1]
        self.info = MetricInfo(
            name=name,
            label=label,
            tails=Tails.SQUARES,
            note="note",
            standard=True,
            best="least",
            square_of=errors.loss.info.square_of,
        )
        self._spread = _Spread(errors)

    def observers(self, subject: Subject) -> list[Observer]:
        return [*self.errors.observers(subject), *self._spread.observers(subject)]

    def estimate(self, totals: Totals) -> Estimate:
        return self.errors.cloud(totals).variance(self._spread.average(totals).moments)


COEFFICIENT_ERRORS, PREDICTION_ERRORS = CoefficientErrors(), PredictionErrors()
BIAS2 = Bias2(COEFFICIENT_ERRORS, "bias² of the coefficients")
VARIANCE = Variance(COEFFICIENT_ERRORS, "variance of the coefficients")
PRED_BIAS2 = Bias2(PREDICTION_ERRORS, "bias² of the predictions")
PRED_VARIANCE = Variance(PREDICTION_ERRORS, "variance of the predictions")
