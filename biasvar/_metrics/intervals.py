"""Metrics of intervals, each over the replicates that have one."""

from dataclasses import dataclass, replace

import numpy as np

from biasvar._accumulators import Accumulator, Total
from biasvar._claims import Known
from biasvar._engine.fitted import Fitted
from biasvar._engine.observers import Observer
from biasvar._engine.scoring import replicates_last
from biasvar._engine.subject import Has, Subject
from biasvar._metrics.base import Estimate, Metric, Totals
from biasvar._metrics.coverage_curve import CoverageCurve, is_constant
from biasvar._metrics.higher_moments import WithCompanion
from biasvar._schema import Array
from biasvar._variables import MetricInfo, Tails


@dataclass(frozen=True, kw_only=True)
class Limits:
    """A batch's intervals as (path, p, replicates), with NaN where there is none or the fit failed."""

    lower: Array
    upper: Array
    valid: Array | None  # None if all are

    @classmethod
    def of(cls, fitted: Fitted) -> "Limits":
        return fitted.memo.get("interval limits", lambda: cls._of(fitted))

    @classmethod
    def _of(cls, fitted: Fitted) -> "Limits":
        if (interval := fitted.fits.interval) is None:
            missing = np.full(fitted.theta.shape, np.nan)
            return cls(lower=missing, upper=missing, valid=np.zeros(missing.shape, dtype=bool))
        lower, upper = (
            fitted.masked(np.ascontiguousarray(replicates_last(each)))
            for each in (interval.lower, interval.upper)
        )
        valid = (lower <= upper) & np.isfinite(fitted.theta)
        if valid.all():
            return cls(lower=lower, upper=upper, valid=None)
        return cls(lower=np.where(valid, lower, np.nan), upper=np.where(valid, upper, np.nan), valid=valid)

    def holding(self, values: Array | float) -> Array:
        return np.count_nonzero((self.lower <= values) & (values <= self.upper), axis=-1)


@dataclass(frozen=True, kw_only=True)
class IntervalTotals(Accumulator):
    """Arrays are (path, p)."""

    holding_truth: Total
    holding_zero: Total
    curve: CoverageCurve
    errors: WithCompanion  # the estimates beside their se², which is 0 if the estimator gives none

    @property
    def count(self) -> Array:
        return self.curve.estimates.count


class _Gathering(Observer[IntervalTotals]):
    name = "intervals"

    def observe(self, fitted: Fitted) -> IntervalTotals:
        limits, interval = Limits.of(fitted), fitted.fits.interval
        if interval is None or interval.se is None:
            variances = np.zeros(fitted.theta.shape)
        else:
            variances = np.square(replicates_last(interval.se), order="C")
        valid = np.isfinite(variances) if limits.valid is None else np.isfinite(variances) & limits.valid
        return IntervalTotals(
            holding_truth=Total(limits.holding(fitted.subject.theta0[:, None])),
            holding_zero=Total(limits.holding(0.0)),
            curve=CoverageCurve.of(fitted.theta, limits.lower, limits.upper, limits.valid),
            errors=WithCompanion.of(fitted.theta, variances, None if valid.all() else valid),
        )


def interval_totals(totals: Totals) -> IntervalTotals:
    return _Gathering().total(totals.tally)


def _info(name: str, label: str, tails: Tails, definition: str) -> MetricInfo:
    note = "" if tails == Tails.BOUNDED else "note"
    return MetricInfo(name=name, label=label, dims=("coef",), tails=tails, note=note, definition=definition)


def _rate(hits: Array, count: Array, added_variance: Array | float = 0.0) -> Estimate:
    """A rate of 0 or 1 gets the standard error that one exception would give it, which is about 1/count."""
    count = np.where(count > 0, count, np.nan)
    rate, one = hits / count, np.minimum(1 / count, 0.5)
    variance = np.fmax(rate * (1 - rate) + added_variance, one * (1 - one))
    return Estimate(value=rate, mcse=np.sqrt(variance / count))


class IntervalMetric(Metric):
    needs = Has.INTERVAL | Has.COEFFICIENTS | Has.TARGETS

    def observers(self, subject: Subject) -> list[Observer]:
        return [_Gathering()]

    def estimate(self, totals: Totals) -> Estimate:
        return self.of(interval_totals(totals))

    def of(self, gathered: IntervalTotals) -> Estimate:
        raise NotImplementedError

    def used(self, gathered: IntervalTotals) -> Array:
        """How many replicates have a value."""
        return gathered.count


class Coverage(IntervalMetric):
    info = _info(
        "coverage", "coverage", Tails.BOUNDED, "the share of intervals that hold the true coefficient"
    )

    def of(self, gathered: IntervalTotals) -> Estimate:
        return _rate(gathered.holding_truth.value, gathered.count)


class DebiasedCoverage(IntervalMetric):
    info = _info(
        "coverage_debiased",
        "coverage less bias",
        Tails.ESTIMATES,
        "the share of intervals that hold the mean estimate",
    )

    def of(self, gathered: IntervalTotals) -> Estimate:
        curve = gathered.curve
        rate = _rate(curve.holding_the_mean, gathered.count, curve.added_variance)
        assert rate.mcse is not None
        return replace(rate, mcse=np.maximum(rate.mcse, curve.swing / gathered.count))


class Rejection(IntervalMetric):
    info = _info(
        "rejection",
        "rejection rate",
        Tails.BOUNDED,
        "the share of intervals that exclude 0: size where the true coefficient is 0, and power elsewhere",
    )

    def of(self, gathered: IntervalTotals) -> Estimate:
        return _rate(gathered.count - gathered.holding_zero.value, gathered.count)


class Width(IntervalMetric):
    info = _info("width", "interval width", Tails.ESTIMATES, "the mean distance between an interval's ends")

    def of(self, gathered: IntervalTotals) -> Estimate:
        return Estimate(value=gathered.curve.width.average, mcse=gathered.curve.width.mcse)

    def used(self, gathered: IntervalTotals) -> Array:
        return gathered.curve.width.count


class _StandardError(IntervalMetric):
    def used(self, gathered: IntervalTotals) -> Array:
        return gathered.errors.companion.count


def _root(square: Array, mcse: Array) -> Estimate:
    """By the delta method."""
    value = np.sqrt(square)
    return Estimate(value=value, mcse=mcse / np.where(value == 0, 1, 2 * value))


class EmpiricalSE(_StandardError):
    info = _info(
        "empirical_se", "empirical standard error", Tails.SQUARES, "the standard deviation of the estimates"
    )

    def of(self, gathered: IntervalTotals) -> Estimate:
        estimates = gathered.errors.values
        return _root(estimates.low.variance, estimates.variance_mcse(estimates.low.count))

    def exact(self, known: Known) -> Array | None:
        variance = known.values.get("coef_variance")
        return None if variance is None else np.sqrt(variance)


class _OfModel(_StandardError):
    def applies(self, subject: Subject) -> bool:
        return subject.fitter.has_se and super().applies(subject)


class ModelSE(_OfModel):
    info = _info(
        "model_se",
        "model standard error",
        Tails.SQUARES,
        "the root mean square of the fits' own standard errors",
    )

    def of(self, gathered: IntervalTotals) -> Estimate:
        return _root(gathered.errors.companion.average, gathered.errors.companion.mcse)


class SEError(_OfModel):
    info = _info(
        "se_error",
        "relative error of the standard error",
        Tails.SQUARES,
        "the model standard error over the empirical one, less 1",
    )

    def of(self, gathered: IntervalTotals) -> Estimate:
        errors = gathered.errors
        count, model, empirical = errors.companion.count, errors.companion.average, errors.values.low.variance
        ratio = np.sqrt(model / empirical)
        # The variance of log(model/empirical). The two rise together where se depends on θ̂.
        spread = (errors.companion.mcse / model) ** 2 + (errors.values.variance_mcse(count) / empirical) ** 2
        spread -= 2 * errors.with_squares / model / empirical / (count * (count - 1))
        mcse = ratio / 2 * np.sqrt(np.maximum(spread, 0))
        # A standard error of 0 is right for an estimate that never varies, and all wrong for any other.
        error = np.where(is_constant(errors.values.low), 0.0, -1.0)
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
