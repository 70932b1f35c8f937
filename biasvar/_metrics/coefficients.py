"""Each coefficient's bias and variance, and their covariance."""

from dataclasses import dataclass

import numpy as np

from biasvar._metrics.accumulators import FourMoments, Scatter
from biasvar._metrics.base import Estimate, Metric, Totals
from biasvar._metrics.clouds import LongVectors
from biasvar._metrics.decomposition import COEFFICIENT_ERRORS
from biasvar._metrics.shortcut import score_moments
from biasvar._metrics.subject import Has, Observer, ScoredFits, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array

# A factored path writes out only its first fits, for the checks. Its fourth moments come from this many.
KURTOSIS_REPLICATES = 2048


@dataclass(frozen=True, kw_only=True)
class CoefficientMoments:
    count: Array  # (path, 1)
    mean: Array  # (path, p)
    variance: Array
    covariance: Array | None  # (path, p, p), if the result is to hold it
    gaussian: bool  # whether the estimates are, so that their second moments are Wishart


def coefficient_moments(totals: Totals) -> CoefficientMoments:
    return totals.memo.get(CoefficientMoments, lambda: _moments(totals))


def _moments(totals: Totals) -> CoefficientMoments:
    subject = totals.subject
    if factored := subject.factored:
        scores = score_moments(totals)
        count, mean = np.full(subject.size, scores.count), factored.mean_estimate(scores)[:, 1:]
        slopes, spread = factored.basis[1:], scores.covariance
        if subject.detail.covariance:
            second = slopes @ (spread * factored.gains[:, None] * factored.gains[:, :, None]) @ slopes.T
        else:
            roots = (slopes * gains for gains in factored.gains)
            second = np.array([np.vecdot(root @ spread, root) for root in roots])
    elif isinstance(total := COEFFICIENT_ERRORS.total(totals.tally), LongVectors):
        count, mean, second = total.points.count[:, 0], total.points.average, total.points.variance
    else:
        assert isinstance(total, Scatter)
        count, second = total.count, total.covariance
        mean = np.where(count[:, None] > 0, total.mean, np.nan)
    return CoefficientMoments(
        count=count[:, None],
        mean=mean,
        variance=np.diagonal(second, axis1=1, axis2=2) if second.ndim == 3 else second,
        covariance=second if subject.detail.covariance else None,
        gaussian=Has.UNKNOWN_TAILS not in subject.has,
    )


class _FromMoments(Metric):
    needs = Has.COEFFICIENTS | Has.TARGETS

    def observers(self, subject: Subject) -> list[Observer]:
        return COEFFICIENT_ERRORS.observers(subject)

    def estimate(self, totals: Totals) -> Estimate:
        return self.of(coefficient_moments(totals), totals.subject)

    def of(self, moments: CoefficientMoments, subject: Subject) -> Estimate:
        raise NotImplementedError


class Bias(_FromMoments):
    info = MetricInfo(
        name="bias", label="bias", dims=("coef",), tails=Tails.ESTIMATES, note="note", standard=True
    )

    def of(self, moments: CoefficientMoments, subject: Subject) -> Estimate:
        return Estimate(value=moments.mean - subject.theta0, mcse=np.sqrt(moments.variance / moments.count))


class _Kurtosis(Observer[FourMoments]):
    name = "fourth moments of the coefficients"

    def __init__(self, subject: Subject) -> None:
        if subject.factored:
            self.limit = KURTOSIS_REPLICATES

    def observe(self, scored: ScoredFits) -> FourMoments:
        deviations = COEFFICIENT_ERRORS.deviations(scored)
        return FourMoments.of_deviations(deviations.count[:, None], deviations.mean, deviations.values)


class CoefficientVariance(_FromMoments):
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
        moments = coefficient_moments(totals)
        if moments.gaussian:
            return Estimate(value=moments.variance, mcse=moments.variance * np.sqrt(2 / (moments.count - 1)))
        higher = _Kurtosis(totals.subject).total(totals.tally)
        return Estimate(value=moments.variance, mcse=higher.variance_mcse(moments.count))


class Covariance(_FromMoments):
    needs = Has.COEFFICIENTS | Has.THETA0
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

    def of(self, moments: CoefficientMoments, subject: Subject) -> Estimate:
        assert moments.covariance is not None
        if not moments.gaussian:
            return Estimate(value=moments.covariance, mcse=None)
        spread = moments.covariance**2 + moments.variance[:, :, None] * moments.variance[:, None]
        return Estimate(value=moments.covariance, mcse=np.sqrt(spread / (moments.count[..., None] - 1)))
