"""Metrics of intervals, each over the replicates that have one."""

from dataclasses import dataclass, replace

import numpy as np

from biasvar._claims import Known
from biasvar._metrics.accumulators import Accumulator, Moments, Total, WithCompanion, centre
from biasvar._metrics.base import Estimate, Metric, Totals
from biasvar._metrics.scoring import replicates_last
from biasvar._metrics.subject import Has, Observer, ScoredFits, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array

# How many intervals hold the mean estimate, counted in one pass although that mean is known only at the end.
#
# Each batch counts the intervals that hold each node of a grid round its own mean. The grid reaches several standard
# errors of that mean either way, so it takes in the final one, and it narrows as totals merge. Nodes are multiples
# of a power of two, so that a narrower grid refines the wider ones, and interpolating again adds no error.


SIDE = 32  # nodes on each side of the middle one
REACH = 8.0  # standard errors of the mean, at least
# The curve's slope is measured over this many standard deviations either way.
SLOPE_SPAN = 0.3


def is_constant(values: Moments) -> Array:
    """Where the values vary by no more than the rounding of their mean."""
    return ~(np.sqrt(values.variance) > 64 * np.spacing(np.abs(values.mean)))


@dataclass(frozen=True, kw_only=True)
class _Grid:
    first: Array
    step: Array

    @classmethod
    def round(cls, estimates: Moments, width: Moments) -> "_Grid":
        # The width stands in for a spread that a few replicates, or mostly zeros, understate.
        scale = np.fmax(np.sqrt(estimates.variance), width.mean / 8)
        wanted = REACH * scale / np.sqrt(np.maximum(estimates.count, 1)) / SIDE
        wanted = np.fmax(wanted, np.spacing(np.abs(estimates.mean)) + 1e-300)
        step = np.exp2(np.ceil(np.log2(wanted)))
        return cls(first=(np.rint(estimates.mean / step) - SIDE) * step, step=step)

    @property
    def nodes(self) -> Array:
        return self.first[..., None] + self.step[..., None] * np.arange(2 * SIDE + 1)

    def place(self, values: Array) -> Array:
        """In steps from the first node."""
        return (values - self.first[..., None]) / self.step[..., None]

    def count_below(self, values: Array) -> Array:
        """How many of the values (…, replicates) lie below each node. NaN lies below none."""
        places = self.place(values).reshape(-1, values.shape[-1])
        before = places < 0
        inside = np.flatnonzero((places < 2 * SIDE) & ~before)
        bins = inside // places.shape[1] * (2 * SIDE + 1) + places.ravel()[inside].astype(np.intp) + 1
        counts = np.bincount(bins, minlength=len(places) * (2 * SIDE + 1)).reshape(len(places), -1)
        counts[:, 0] = np.count_nonzero(before, axis=-1)
        return counts.cumsum(axis=-1).reshape(*values.shape[:-1], -1)


@dataclass(frozen=True, kw_only=True)
class CoverageCurve(Accumulator):
    """Arrays are (path, p), over the replicates that have an interval."""

    estimates: Moments
    width: Moments  # of those that are finite
    holding: (
        Array  # (path, p, nodes): how many intervals hold each node. Those that are a point are left out.
    )
    points: Array  # how many are a point
    # For the standard error: the curve's slope at the mean, and Σ (θ̂ − its mean) over the intervals that hold it.
    slope: Array
    pull: Array

    @classmethod
    def of(cls, theta: Array, lower: Array, upper: Array, valid: Array | None) -> "CoverageCurve":
        """The limits are NaN where they are not `valid`."""
        count, mean, deviations = centre(theta, valid)
        estimates = Moments(count=count, mean=mean, squares=np.vecdot(deviations, deviations))
        width = Moments.of_finite(upper - lower)
        grid = _Grid.round(estimates, width)

        def holds(values: Array) -> Array:
            return (lower < values[..., None]) & (values[..., None] <= upper)

        span = SLOPE_SPAN * np.sqrt(np.where(estimates.variance > 0, estimates.variance, np.inf))
        rise = np.count_nonzero(holds(mean + span), axis=-1) - np.count_nonzero(holds(mean - span), axis=-1)
        return cls(
            estimates=estimates,
            width=width,
            holding=(grid.count_below(lower) - grid.count_below(upper)).astype(float),
            points=np.count_nonzero(lower == upper, axis=-1),
            slope=rise / (2 * span),
            pull=np.vecdot(deviations, holds(mean).astype(float)),
        )

    def merge(self, later: "CoverageCurve") -> "CoverageCurve":
        estimates, width = self.estimates.merge(later.estimates), self.width.merge(later.width)
        nodes = _Grid.round(estimates, width).nodes
        return CoverageCurve(
            estimates=estimates,
            width=width,
            holding=self._at(nodes) + later._at(nodes),
            points=self.points + later.points,
            slope=self.slope + later.slope,
            pull=self.pull + later.pull,
        )

    def _at(self, values: Array) -> Array:
        """The counts at these values (path, p, any), by straight lines between the nodes."""
        places = np.clip(np.nan_to_num(_Grid.round(self.estimates, self.width).place(values)), 0, 2 * SIDE)
        left = np.minimum(places.astype(np.intp), 2 * SIDE - 1)
        low, high = (np.take_along_axis(self.holding, index, axis=-1) for index in (left, left + 1))
        return low + (places - left) * (high - low)

    @property
    def holding_the_mean(self) -> Array:
        """A point holds the mean only if the estimates do not vary."""
        points = np.where(is_constant(self.estimates), self.points, 0)
        return self._at(self.estimates.mean[..., None])[..., 0] + points

    @property
    def added_variance(self) -> Array:
        """What the mean's own error adds to each replicate's variance, by the delta method. It may be negative."""
        slope = self.slope / self.estimates.count
        return slope * (2 * self.pull / self.estimates.count + slope * self.estimates.variance)

    @property
    def swing(self) -> Array:
        """Half of the most that the count changes while the mean moves by up to two of its standard errors.

        Very narrow intervals put spikes into the curve, which its slope does not show.
        """
        mean, reach = self.estimates.mean[..., None], 2 * np.nan_to_num(self.estimates.mcse)[..., None]
        near = np.clip(_Grid.round(self.estimates, self.width).nodes, mean - reach, mean + reach)
        return np.abs(self._at(near) - self._at(mean)).max(axis=-1) / 2


@dataclass(frozen=True, kw_only=True)
class Limits:
    """A batch's intervals as (path, p, replicates), with NaN where there is none or the fit failed."""

    lower: Array
    upper: Array
    valid: Array | None  # None if all are

    @classmethod
    def of(cls, scored: ScoredFits) -> "Limits":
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

    def observe(self, scored: ScoredFits) -> IntervalTotals:
        limits, interval = Limits.of(scored), scored.fits.interval
        if interval is None or interval.se is None:
            variances = np.zeros(scored.theta.shape)
        else:
            variances = np.square(replicates_last(interval.se), order="C")
        valid = np.isfinite(variances) if limits.valid is None else np.isfinite(variances) & limits.valid
        return IntervalTotals(
            holding_truth=Total(limits.holding(scored.subject.theta0[:, None])),
            holding_zero=Total(limits.holding(0.0)),
            curve=CoverageCurve.of(scored.theta, limits.lower, limits.upper, limits.valid),
            errors=WithCompanion.of(scored.theta, variances, None if valid.all() else valid),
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
        return subject.prepared.outputs.se and super().applies(subject)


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
