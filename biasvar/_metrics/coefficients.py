"""The metrics of each coefficient by itself: its bias and variance, their covariance, and what studies report besides.

The first three are read from the moments of θ̂, which `decomposition.py` gathers anyway.
"""

from typing import NamedTuple

import numpy as np

from biasvar._claims.facts import Known
from biasvar._metrics.accumulators import FourMoments
from biasvar._metrics.base import Estimate, Mean, Metric, Totals
from biasvar._metrics.decomposition import ErrorVectors
from biasvar._metrics.losses import MSE
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.quantiles import FirstValuesObserver
from biasvar._metrics.subject import Has, Subject
from biasvar._metrics.vectors import LongVectors
from biasvar._results.variables import QUANTILES, MetricInfo, Tails
from biasvar._schema import Array

# Where the other metrics need no fits, the fourth moments come from only this many.
KURTOSIS_REPLICATES = 2048


class _SampleMoments(NamedTuple):
    """The sample mean and covariance of θ̂."""

    replicates: Array  # (path, 1)
    mean: Array  # (path, p)
    covariance: Array  # (path, p, p), or only its diagonal (path, p) where the result does not hold it

    @property
    def variance(self) -> Array:
        return (
            np.diagonal(self.covariance, axis1=1, axis2=2) if self.covariance.ndim == 3 else self.covariance
        )


def _sample_moments(totals: Totals) -> _SampleMoments:
    subject = totals.subject

    def find() -> _SampleMoments:
        if factored := subject.factored:
            scores = factored.score_moments(totals.tally)
            covariance = factored.coefficient_covariance(scores, whole=Has.COVARIANCE in subject.has)
            count = np.full((subject.size, 1), scores.count)
            return _SampleMoments(count, factored.mean_estimate(scores)[:, 1:], covariance)
        total = ErrorVectors(MSE, subject).total(totals.tally)
        if isinstance(total, LongVectors):
            return _SampleMoments(total.points.count[:, :1], total.points.average, total.points.variance)
        count = total.count[:, None]
        return _SampleMoments(count, np.where(count > 0, total.mean, np.nan), total.covariance)

    return totals.memo.get(_SampleMoments, find)


class _OfEachCoefficient(Metric):
    """A metric that is read from the moments of θ̂."""

    needs = Has.COEFFICIENTS | Has.TARGETS | Has.ONE_THETA0

    def observers(self, subject: Subject) -> list[Observer]:
        return [ErrorVectors(MSE, subject)]


class Bias(_OfEachCoefficient):
    """E θ̂ⱼ − θ₀ⱼ."""

    info = MetricInfo(
        name="bias", label="bias", dims=("coef",), tails=Tails.ESTIMATES, note="note", standard=True
    )

    def estimate(self, totals: Totals) -> Estimate:
        moments = _sample_moments(totals)
        return Estimate(moments.mean - totals.subject.theta0, np.sqrt(moments.variance / moments.replicates))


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
        moments = _sample_moments(totals)
        if Has.UNKNOWN_TAILS not in totals.subject.has:
            return Estimate(moments.variance, moments.variance * np.sqrt(2 / (moments.replicates - 1)))
        higher = _Kurtosis(totals.subject).total(totals.tally)
        return Estimate(moments.variance, higher.variance_mcse(moments.replicates))


class _Kurtosis(Observer[FourMoments]):
    """Gathers each coefficient's moments up to the fourth."""

    name = "fourth moments of the coefficients"

    def __init__(self, subject: Subject) -> None:
        if not subject.scoring.needs_fits:
            self.limit = KURTOSIS_REPLICATES

    def observe(self, scored: ScoredFits) -> FourMoments:
        deviations = scored.theta_deviations
        return FourMoments.of_deviations(deviations.count[:, None], deviations.mean, deviations.values)


class Covariance(_OfEachCoefficient):
    """Cov θ̂. It has an MCSE only where θ̂ is normal: Wishart's √((Vᵢⱼ² + VᵢᵢVⱼⱼ)/(R − 1))."""

    needs = Has.COEFFICIENTS | Has.THETA0 | Has.ONE_THETA0 | Has.COVARIANCE
    info = MetricInfo(
        name="covariance",
        label="covariance",
        dims=("coef", "coef2"),
        tails=Tails.SQUARES,
        note="note",
        in_tables=False,
        standard=True,
    )

    def estimate(self, totals: Totals) -> Estimate:
        moments = _sample_moments(totals)
        if Has.UNKNOWN_TAILS in totals.subject.has:
            return Estimate(moments.covariance, mcse=None)
        spread = moments.covariance**2 + moments.variance[:, :, None] * moments.variance[:, None]
        return Estimate(moments.covariance, np.sqrt(spread / (moments.replicates[..., None] - 1)))


BIAS = Bias()


class _Error(Mean):
    """θ̂ⱼ − θ₀ⱼ, with the coefficients laid end to end along the path."""

    info = MetricInfo(name="error of each coefficient", label="")

    def measure(self, scored: ScoredFits) -> Array:
        return scored.masked(scored.theta - scored.theta0).reshape(-1, scored.count)


class RootMeanSquaredError(Mean):
    """√E(θ̂ⱼ − θ₀ⱼ)², with its MCSE by the delta method. θ₀ may differ from one replicate to the next."""

    info = MetricInfo(
        name="rmse",
        label="root mean squared error",
        dims=("coef",),
        tails=Tails.SQUARES,
        note="note",
        best="least",
        definition="the root of the mean squared distance from the true coefficient",
    )
    needs = Has.COEFFICIENTS | Has.TARGETS
    averages_over_designs = False

    def values(self, scored: ScoredFits) -> Array:
        return (scored.theta - scored.theta0) ** 2

    def estimate(self, totals: Totals) -> Estimate:
        moments = self.average(totals).moments
        root = np.sqrt(moments.average)
        return Estimate(root, moments.mcse / np.where(root == 0, 1, 2 * root))

    def exact(self, known: Known) -> Array | None:
        values = known.values
        if "bias" in values and "coef_variance" in values:
            return np.sqrt(values["bias"] ** 2 + values["coef_variance"])
        return np.sqrt(values["coef_mse"]) if "coef_mse" in values else None


class RelativeBias(Metric):
    """(E θ̂ⱼ − θ₀ⱼ)/θ₀ⱼ, which is negative for a fit that shrinks. It has no value where θ₀ⱼ = 0."""

    info = MetricInfo(
        name="relative_bias",
        label="relative bias",
        dims=("coef",),
        tails=Tails.ESTIMATES,
        note="note",
        definition="the bias over the true coefficient",
    )
    needs = BIAS.needs
    averages_over_designs = False

    def __init__(self, theta0: Array) -> None:
        self._divisor = np.where(theta0 == 0, np.nan, theta0)

    def observers(self, subject: Subject) -> list[Observer]:
        return BIAS.observers(subject)

    def estimate(self, totals: Totals) -> Estimate:
        bias = BIAS.estimate(totals)
        assert bias.mcse is not None
        return Estimate(bias.value / self._divisor, bias.mcse / np.abs(self._divisor))

    def exact(self, known: Known) -> Array | None:
        return None if (bias := BIAS.exact(known)) is None else bias / self._divisor


class MedianBias(Metric):
    """The median of θ̂ⱼ − θ₀ⱼ. It exists where the mean does not, as for a just-identified instrumental variable."""

    info = MetricInfo(
        name="median_bias",
        label="median bias",
        dims=("coef",),
        tails=Tails.BOUNDED,
        definition="the median estimate, less the true coefficient",
    )
    needs = BIAS.needs
    averages_over_designs = False

    def __init__(self, is_normal: bool) -> None:
        self._is_normal = is_normal  # θ̂'s median is then its mean, which theory knows

    def observers(self, subject: Subject) -> list[Observer]:
        return [FirstValuesObserver(_Error(), subject)]

    def estimate(self, totals: Totals) -> Estimate:
        table = FirstValuesObserver(_Error(), totals.subject).total(totals.tally).table()
        return Estimate(*table[:, list(QUANTILES).index("median")].reshape(2, totals.subject.size, -1))

    def exact(self, known: Known) -> Array | None:
        return BIAS.exact(known) if self._is_normal else None
