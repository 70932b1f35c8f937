"""The metrics of intervals: coverage, rejection, width, and how well standard errors match the estimates' spread.

Each is taken for each coefficient, over the replicates that have an interval. One observer serves them all.
"""

from dataclasses import dataclass, replace

import numpy as np

from biasvar._claims.facts import Known
from biasvar._metrics.accumulators import Accumulator, FourMoments, Moments, Total, centre
from biasvar._metrics.base import Estimate, Metric, Totals
from biasvar._metrics.coverage_curve import CoverageCurve, is_constant
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.scoring import replicates_last
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True)
class Limits:
    """A batch's intervals as (path, p, replicates), with NaN where there is none or the fit failed."""

    lower: Array
    upper: Array
    valid: Array | None  # None if all are

    @classmethod
    def of(cls, scored: ScoredFits) -> "Limits":
        """Return the limits of these fits, which are worked out once for each batch."""
        return scored.memo.get("interval limits", lambda: cls._of(scored))

    @classmethod
    def _of(cls, scored: ScoredFits) -> "Limits":
        if (interval := scored.fits.interval) is None:
            missing = np.full(scored.theta.shape, np.nan)
            return cls(lower=missing, upper=missing, valid=np.zeros(missing.shape, dtype=bool))
        lower, upper = (
            scored.masked(np.ascontiguousarray(replicates_last(each)))
            for each in (interval.lower, interval.upper)
        )
        valid = (lower <= upper) & np.isfinite(scored.theta)
        if valid.all():
            return cls(lower=lower, upper=upper, valid=None)
        return cls(lower=np.where(valid, lower, np.nan), upper=np.where(valid, upper, np.nan), valid=valid)

    def holding(self, values: Array | float) -> Array:
        """Return how many of the intervals hold these values."""
        return np.count_nonzero((self.lower <= values) & (values <= self.upper), axis=-1)


@dataclass(frozen=True, kw_only=True)
class _JointMoments(Accumulator):
    """The moments of the estimates x, of the variances v = se² that the fits report, and of the two together."""

    values: FourMoments
    reported: Moments
    with_deviations: Array  # Σ (x − x̄)(v − v̄)
    with_squares: Array  # Σ (x − x̄)²(v − v̄)

    @classmethod
    def of(cls, values: Array, reported: Array, valid: Array | None) -> "_JointMoments":
        count, mean, deviations = centre(values, valid)
        _, other_mean, others = centre(reported, valid)
        products = deviations * others
        return cls(
            values=FourMoments.of_deviations(count, mean, deviations),
            reported=Moments(count=count, mean=other_mean, squares=np.vecdot(others, others)),
            with_deviations=products.sum(axis=-1),
            with_squares=np.vecdot(products, deviations),
        )

    def merge(self, later: "_JointMoments") -> "_JointMoments":
        values, reported = self.values.merge(later.values), self.reported.merge(later.reported)
        origins = values.low.mean, reported.mean
        first, second = self._about(*origins) + later._about(*origins)
        return _JointMoments(values=values, reported=reported, with_deviations=first, with_squares=second)

    def _about(self, origin: Array, other_origin: Array) -> Array:
        """Return `with_deviations` and `with_squares` about these origins in place of the means."""
        low = self.values.low
        shift, other = low.mean - origin, self.reported.mean - other_origin
        second = (
            self.with_squares
            + 2 * shift * self.with_deviations
            + other * (low.squares + low.count * shift**2)
        )
        return np.array([self.with_deviations + low.count * shift * other, second])


@dataclass(frozen=True, kw_only=True)
class IntervalTotals(Accumulator):
    """All that the metrics of intervals need. Arrays are (path, p)."""

    holding_truth: Total
    holding_zero: Total
    curve: CoverageCurve
    joint: _JointMoments  # se² is 0 if the estimator gives none

    @property
    def count(self) -> Array:
        """How many replicates have an interval."""
        return self.curve.estimates.count


class _IntervalObserver(Observer[IntervalTotals]):
    """Gathers the `IntervalTotals`."""

    name = "intervals"

    def observe(self, scored: ScoredFits) -> IntervalTotals:
        limits, interval = Limits.of(scored), scored.fits.interval
        if interval is None or interval.se is None:
            variances = np.zeros(scored.theta.shape)
        else:
            variances = np.square(replicates_last(interval.se), order="C")
        valid = np.isfinite(variances) if limits.valid is None else np.isfinite(variances) & limits.valid
        return IntervalTotals(
            holding_truth=Total(limits.holding(scored.theta0)),
            holding_zero=Total(limits.holding(0.0)),
            curve=CoverageCurve.of(scored.theta, limits.lower, limits.upper, limits.valid),
            joint=_JointMoments.of(scored.theta, variances, None if valid.all() else valid),
        )


def interval_totals(totals: Totals) -> IntervalTotals:
    """Return what was gathered of a subject's intervals."""
    return _IntervalObserver().total(totals.tally)


def _info(name: str, label: str, tails: Tails, definition: str) -> MetricInfo:
    note = "" if tails == Tails.BOUNDED else "note"
    return MetricInfo(name=name, label=label, dims=("coef",), tails=tails, note=note, definition=definition)


def _rate(hits: Array, count: Array, added_variance: Array | float = 0.0) -> Estimate:
    """Return a share with its binomial MCSE. A share of 0 or 1 gets the MCSE that one exception would give it."""
    count = np.where(count > 0, count, np.nan)
    rate, one = hits / count, np.minimum(1 / count, 0.5)
    variance = np.fmax(rate * (1 - rate) + added_variance, one * (1 - one))
    return Estimate(value=rate, mcse=np.sqrt(variance / count))


class IntervalMetric(Metric):
    """A metric that is read from the `IntervalTotals`."""

    needs = Has.INTERVAL | Has.COEFFICIENTS | Has.TARGETS

    def observers(self, subject: Subject) -> list[Observer]:
        return [_IntervalObserver()]

    def estimate(self, totals: Totals) -> Estimate:
        return self.of(interval_totals(totals))

    def of(self, gathered: IntervalTotals) -> Estimate:
        """Return the estimate for each path value and coefficient."""
        raise NotImplementedError

    def used(self, gathered: IntervalTotals) -> Array:
        """Return how many replicates have a value."""
        return gathered.count


class Coverage(IntervalMetric):
    """The share of intervals that hold θ₀ⱼ."""

    info = _info(
        "coverage", "coverage", Tails.BOUNDED, "the share of intervals that hold the true coefficient"
    )

    def of(self, gathered: IntervalTotals) -> Estimate:
        return _rate(gathered.holding_truth.value, gathered.count)


class DebiasedCoverage(IntervalMetric):
    """The share of intervals that hold the mean of θ̂ⱼ, which is the coverage that they would have without bias."""

    info = _info(
        "coverage_debiased",
        "coverage less bias",
        Tails.ESTIMATES,
        "the share of intervals that hold the mean estimate",
    )
    needs = IntervalMetric.needs | Has.ONE_THETA0

    def of(self, gathered: IntervalTotals) -> Estimate:
        curve = gathered.curve
        rate = _rate(curve.holding_the_mean, gathered.count, curve.added_variance)
        assert rate.mcse is not None
        return replace(rate, mcse=np.maximum(rate.mcse, curve.swing / gathered.count))


class Rejection(IntervalMetric):
    """The share of intervals that exclude 0."""

    info = _info(
        "rejection",
        "rejection rate",
        Tails.BOUNDED,
        "the share of intervals that exclude 0: size where the true coefficient is 0, and power elsewhere",
    )

    def of(self, gathered: IntervalTotals) -> Estimate:
        return _rate(gathered.count - gathered.holding_zero.value, gathered.count)


class Width(IntervalMetric):
    """The mean of upper − lower, over the intervals that are finite."""

    info = _info("width", "interval width", Tails.ESTIMATES, "the mean distance between an interval's ends")

    def of(self, gathered: IntervalTotals) -> Estimate:
        return Estimate(value=gathered.curve.width.average, mcse=gathered.curve.width.mcse)

    def used(self, gathered: IntervalTotals) -> Array:
        return gathered.curve.width.count


class _StandardErrorMetric(IntervalMetric):
    """A metric over the replicates that have both an interval and a finite standard error."""

    def used(self, gathered: IntervalTotals) -> Array:
        return gathered.joint.reported.count


def _root(square: Array, mcse: Array) -> Estimate:
    """Return the square root of an estimate, with its MCSE by the delta method."""
    value = np.sqrt(square)
    return Estimate(value=value, mcse=mcse / np.where(value == 0, 1, 2 * value))


class EmpiricalSE(_StandardErrorMetric):
    """The standard deviation of θ̂ⱼ over the replicates."""

    info = _info(
        "empirical_se", "empirical standard error", Tails.SQUARES, "the standard deviation of the estimates"
    )
    needs = IntervalMetric.needs | Has.ONE_THETA0

    def of(self, gathered: IntervalTotals) -> Estimate:
        estimates = gathered.joint.values
        return _root(estimates.low.variance, estimates.variance_mcse(estimates.low.count))

    def exact(self, known: Known) -> Array | None:
        variance = known.values.get("coef_variance")
        return None if variance is None else np.sqrt(variance)


class ModelSE(_StandardErrorMetric):
    """√(mean of se²)."""

    info = _info(
        "model_se",
        "model standard error",
        Tails.SQUARES,
        "the root mean square of the fits' own standard errors",
    )
    needs = IntervalMetric.needs | Has.STANDARD_ERRORS

    def of(self, gathered: IntervalTotals) -> Estimate:
        return _root(gathered.joint.reported.average, gathered.joint.reported.mcse)


class SEError(_StandardErrorMetric):
    """model_se/empirical_se − 1, with its MCSE by the delta method."""

    info = _info(
        "se_error",
        "relative error of the standard error",
        Tails.SQUARES,
        "the model standard error over the empirical one, less 1",
    )
    needs = IntervalMetric.needs | Has.STANDARD_ERRORS | Has.ONE_THETA0

    def of(self, gathered: IntervalTotals) -> Estimate:
        joint = gathered.joint
        count, model, empirical = joint.reported.count, joint.reported.average, joint.values.low.variance
        ratio = np.sqrt(model / empirical)
        # The variance of log(model/empirical). The two rise together where se depends on θ̂.
        spread = (joint.reported.mcse / model) ** 2 + (joint.values.variance_mcse(count) / empirical) ** 2
        spread -= 2 * joint.with_squares / model / empirical / (count * (count - 1))
        mcse = ratio / 2 * np.sqrt(np.maximum(spread, 0))
        # A standard error of 0 is right for an estimate that never varies, and all wrong for any other.
        error = np.where(is_constant(joint.values.low), 0.0, -1.0)
        return Estimate(value=np.where(model == 0, error, ratio - 1), mcse=np.where(model == 0, 0, mcse))


INTERVAL_METRICS: tuple[IntervalMetric, ...] = (
    Coverage(),
    DebiasedCoverage(),
    Rejection(),
    Width(),
    ModelSE(),
    EmpiricalSE(),
    SEError(),
)
