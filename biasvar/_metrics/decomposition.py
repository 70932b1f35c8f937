"""The bias and the variance of the fits: in sum, as the two parts of each squared error, and for each coefficient.

Two observers serve all of these metrics. One gathers the moments of the coefficients, and the other those of the
predictions' errors. `clouds.py` has the estimates of bias² and variance, and their standard errors.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._data import Problem
from biasvar._metrics.accumulators import FourMoments, Scatter
from biasvar._metrics.base import Estimate, Mean, Metric, Rescaling, Totals
from biasvar._metrics.clouds import LONG, Cloud, Deviations, LongVectors
from biasvar._metrics.losses import MSE, PRED_ERROR
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array

# A factored path writes out only its first fits. Its fourth moments come from this many.
KURTOSIS_REPLICATES = 2048


class ErrorVectors:
    """Gathers the vectors whose squared distance from their target is the metric `whole`."""

    name: str
    whole: Mean

    def deviations(self, scored: ScoredFits) -> Deviations:
        """Return a batch's vectors, with their deviations from its mean."""
        raise NotImplementedError

    def are_long(self, subject: Subject) -> bool:
        """Return whether to do without the matrix of their products."""
        raise NotImplementedError

    def target(self, subject: Subject) -> Array | float:
        """Return what the vectors should be."""
        return 0.0

    def observers(self, subject: Subject) -> list[Observer]:
        """Return the observers that `cloud` needs."""
        return [_Gathering(self, subject)] if self.can_be_split(subject) and not subject.factored else []

    def can_be_split(self, subject: Subject) -> bool:
        """Return whether all replicates aim at one known target. Otherwise bias and variance cannot be told apart."""
        return (
            Has.ONE_THETA0 in subject.has if Has.THETA0 in self.whole.needs else subject.problem.has_one_truth
        )

    def cloud(self, totals: Totals) -> Cloud:
        """Return the cloud of the errors in all replicates."""
        subject = totals.subject

        def find() -> Cloud:
            if subject.factored:
                return subject.factored.cloud(self.whole.name, subject.factored.score_moments(totals.tally))
            return Cloud.of(_Gathering(self, subject).total(totals.tally), self.target(subject))

        return totals.memo.get(self.name, find)


class _Coefficients(ErrorVectors):
    """Gathers θ̂. θ₀ is subtracted at the end, since it would round away the spread of a fit that is shrunk to 0."""

    name, whole = "coefficients", MSE

    def deviations(self, scored: ScoredFits) -> Deviations:
        def of_reportable() -> Deviations:
            valid = np.isfinite(scored.masked(scored.norm2))
            return Deviations(scored.theta, None if valid.all() else valid)

        return scored.memo.get(self.name, of_reportable)

    def are_long(self, subject: Subject) -> bool:
        return subject.problem.p > LONG and not subject.detail.covariance

    def target(self, subject: Subject) -> Array:
        return subject.theta0


class _Gathering(Observer[Scatter | LongVectors]):
    def __init__(self, errors: ErrorVectors, subject: Subject) -> None:
        self._errors, self.name = errors, errors.name
        self._are_long, self._target = errors.are_long(subject), errors.target(subject)

    def observe(self, scored: ScoredFits) -> Scatter | LongVectors | None:
        deviations = self._errors.deviations(scored)
        if self._errors.whole.name == "mse" and not deviations.count.any():
            return None
        return LongVectors.of(deviations, self._target) if self._are_long else deviations.scatter()


class _PredictionErrors(ErrorVectors):
    """Gathers the errors of the predictions at the test points."""

    name, whole = "prediction errors", PRED_ERROR

    def deviations(self, scored: ScoredFits) -> Deviations:
        return scored.memo.get(self.name, lambda: Deviations(scored.errors, scored.valid))

    def are_long(self, subject: Subject) -> bool:
        return subject.scoring.is_pointwise or subject.problem.p > LONG


COEFFICIENT_ERRORS, PREDICTION_ERRORS = _Coefficients(), _PredictionErrors()


class _Part(Metric):
    """One of the two parts of a squared error. It applies wherever that error does.

    Where the error cannot be split, it has no estimate, but may still have an exact value.
    """

    def __init__(self, errors: ErrorVectors, name: str, label: str, tails: Tails) -> None:
        whole = errors.whole
        self.errors, self.needs, self.loss = errors, whole.needs, whole.loss
        self.info = MetricInfo(
            name=name,
            label=label,
            tails=tails,
            note=whole.info.note,
            standard=True,
            best="least",
            square_of=whole.info.square_of,
        )

    def observers(self, subject: Subject) -> list[Observer]:
        return self.errors.observers(subject)

    def estimate(self, totals: Totals) -> Estimate:
        if self.errors.can_be_split(totals.subject):
            return Estimate(*self.from_cloud(totals))
        return Estimate(*np.full((2, totals.subject.size), np.nan))

    def from_cloud(self, totals: Totals) -> tuple[Array, Array]:
        """Return the estimate and its standard error."""
        raise NotImplementedError


class _Bias2(_Part):
    """The squared length of the mean error."""

    def from_cloud(self, totals: Totals) -> tuple[Array, Array]:
        return self.errors.cloud(totals).bias2()

    def rescaling(self, problem: Problem) -> Rescaling:
        return Rescaling(shift=-problem.facts.test.truth_blur if self.loss else 0.0)


class _Variance(_Part):
    """The trace of the errors' covariance."""

    def observers(self, subject: Subject) -> list[Observer]:
        if not self.errors.can_be_split(subject):
            return []
        return [*super().observers(subject), *_Spread(self.errors).observers(subject)]

    def from_cloud(self, totals: Totals) -> tuple[Array, Array]:
        return self.errors.cloud(totals).variance(_Spread(self.errors).average(totals).moments)


class _Spread(Mean):
    """A fit's squared distance from the mean fit, whose moments give the variance's standard error."""

    def __init__(self, errors: ErrorVectors) -> None:
        self._errors, self.info = errors, MetricInfo(name=f"spread of {errors.whole.name}", label="")

    def values(self, scored: ScoredFits) -> Array:
        return self._errors.deviations(scored).spread()


BIAS2 = _Bias2(COEFFICIENT_ERRORS, "bias2", "bias² of the coefficients", Tails.ESTIMATES)
VARIANCE = _Variance(COEFFICIENT_ERRORS, "variance", "variance of the coefficients", Tails.SQUARES)
PRED_BIAS2 = _Bias2(PREDICTION_ERRORS, "pred_bias2", "bias² of the predictions", Tails.ESTIMATES)
PRED_VARIANCE = _Variance(PREDICTION_ERRORS, "pred_variance", "variance of the predictions", Tails.SQUARES)


@dataclass(frozen=True, kw_only=True)
class _CoefficientMoments:
    """The sample mean and covariance of θ̂."""

    count: Array  # (path, 1)
    mean: Array  # (path, p)
    covariance: Array  # (path, p, p), or only its diagonal (path, p) where the result does not hold it

    @classmethod
    def of(cls, totals: Totals) -> "_CoefficientMoments":
        return totals.memo.get("moments of the coefficients", lambda: cls._find(totals))

    @classmethod
    def _find(cls, totals: Totals) -> "_CoefficientMoments":
        subject = totals.subject
        if factored := subject.factored:
            scores = factored.score_moments(totals.tally)
            return cls(
                count=np.full((subject.size, 1), scores.count),
                mean=factored.mean_estimate(scores)[:, 1:],
                covariance=factored.coefficient_covariance(scores, whole=subject.detail.covariance),
            )
        total = _Gathering(COEFFICIENT_ERRORS, subject).total(totals.tally)
        if isinstance(total, LongVectors):
            each = total.points
            return cls(count=each.count[:, :1], mean=each.average, covariance=each.variance)
        count = total.count[:, None]
        return cls(count=count, mean=np.where(count > 0, total.mean, np.nan), covariance=total.covariance)

    @property
    def variance(self) -> Array:
        return (
            np.diagonal(self.covariance, axis1=1, axis2=2) if self.covariance.ndim == 3 else self.covariance
        )


class _OfEachCoefficient(Metric):
    """A metric that is read from the moments of θ̂."""

    needs = Has.COEFFICIENTS | Has.TARGETS | Has.ONE_THETA0

    def observers(self, subject: Subject) -> list[Observer]:
        return COEFFICIENT_ERRORS.observers(subject)


class Bias(_OfEachCoefficient):
    """E θ̂ⱼ − θ₀ⱼ."""

    info = MetricInfo(
        name="bias", label="bias", dims=("coef",), tails=Tails.ESTIMATES, note="note", standard=True
    )

    def estimate(self, totals: Totals) -> Estimate:
        moments = _CoefficientMoments.of(totals)
        return Estimate(moments.mean - totals.subject.theta0, np.sqrt(moments.variance / moments.count))


class CoefficientVariance(_OfEachCoefficient):
    """Var θ̂ⱼ. Its MCSE is √(2/(R − 1)) of it where θ̂ is normal, and comes from the fourth moment elsewhere."""

    info = MetricInfo(
        name="coef_variance",
        label="variance",
        dims=("coef",),
        tails=Tails.SQUARES,
        note="note",
        standard=True,
        best="least",
    )

    def observers(self, subject: Subject) -> list[Observer]:
        further = [_Kurtosis(subject)] if Has.UNKNOWN_TAILS in subject.has else []
        return [*super().observers(subject), *further]

    def estimate(self, totals: Totals) -> Estimate:
        moments = _CoefficientMoments.of(totals)
        if Has.UNKNOWN_TAILS not in totals.subject.has:
            return Estimate(moments.variance, moments.variance * np.sqrt(2 / (moments.count - 1)))
        higher = _Kurtosis(totals.subject).total(totals.tally)
        return Estimate(moments.variance, higher.variance_mcse(moments.count))


class _Kurtosis(Observer[FourMoments]):
    """Gathers each coefficient's moments up to the fourth."""

    name = "fourth moments of the coefficients"

    def __init__(self, subject: Subject) -> None:
        if subject.factored:
            self.limit = KURTOSIS_REPLICATES

    def observe(self, scored: ScoredFits) -> FourMoments:
        deviations = COEFFICIENT_ERRORS.deviations(scored)
        return FourMoments.of_deviations(deviations.count[:, None], deviations.mean, deviations.values)


class Covariance(_OfEachCoefficient):
    """Cov θ̂. It has an MCSE only where θ̂ is normal: Wishart's √((Vᵢⱼ² + VᵢᵢVⱼⱼ)/(R − 1))."""

    needs = Has.COEFFICIENTS | Has.THETA0 | Has.ONE_THETA0
    info = MetricInfo(
        name="covariance",
        label="covariance",
        dims=("coef", "coef2"),
        tails=Tails.SQUARES,
        note="note",
        in_tables=False,
        standard=True,
    )

    def applies(self, subject: Subject) -> bool:
        return subject.detail.covariance and super().applies(subject)

    def estimate(self, totals: Totals) -> Estimate:
        moments = _CoefficientMoments.of(totals)
        if Has.UNKNOWN_TAILS in totals.subject.has:
            return Estimate(moments.covariance, mcse=None)
        spread = moments.covariance**2 + moments.variance[:, :, None] * moments.variance[:, None]
        return Estimate(moments.covariance, np.sqrt(spread / (moments.count[..., None] - 1)))
