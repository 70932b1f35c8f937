"""What a metric is, and the commonest kind: the mean of a number that each fit has.

A metric says where it applies, names the observers that it needs during the run, and turns their totals into an
estimate at the end. A `Mean` needs only `info` and `values`.
"""

from dataclasses import dataclass, field

import numpy as np

from biasvar._claims.facts import Known
from biasvar._data import Problem
from biasvar._lazy import Memo
from biasvar._metrics.accumulators import Accumulator, Average, Moments, Pieces, Tail, Tally, Total
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import BASELINE, Has, Subject, why_lacking
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True)
class Totals:
    """All that the observers of one subject have gathered."""

    subject: Subject
    tally: Tally
    replicates: int
    memo: Memo = field(default_factory=Memo)  # for work that several metrics or checks have in common


@dataclass(frozen=True, kw_only=True)
class Gaps:
    """The fits that succeeded, but have no value of a metric."""

    count: Array
    first_error: str = ""  # empty where the cause is reported with another metric or estimator


@dataclass(frozen=True)
class Estimate:
    """A metric's simulated value. Arrays are (path, …), with the metric's own dimensions last."""

    value: Array
    mcse: Array | None
    heavy_tails: Array | bool = False  # where the largest values make the MCSE unreliable
    certain: bool = False  # it holds by definition, so it is its own exact value and takes no note
    gaps: Gaps | None = None


@dataclass(frozen=True, kw_only=True)
class Rescaling:
    """The map measured·factor + shift, from what a metric measures to what the result shows."""

    factor: float = 1.0
    shift: float = 0.0

    def value(self, measured: Array) -> Array:
        return measured * self.factor + self.shift

    def error(self, mcse: Array) -> Array:
        return mcse * abs(self.factor)


class Metric:
    """A number that the result holds for each path value, with its standard error and its exact value."""

    info: MetricInfo
    needs = Has.NOTHING
    rival = ""  # the role of the estimator that it compares with, if any
    has_exact = True  # False where theory could never know it, so that no column of NaN is stored
    averages_over_designs = True  # on a random design it is the mean of its values given each design

    @property
    def name(self) -> str:
        return self.info.name

    def applies(self, subject: Subject) -> bool:
        """Return whether the subject can have this metric."""
        return self.needs in subject.has

    def obstacle(self, subject: Subject) -> str:
        """Return why it does not apply, with the fix, or "" if there is no more to say."""
        reason = why_lacking(self.needs & ~subject.has, subject.facts.family.kind)
        if not reason and self.rival == BASELINE and BASELINE not in subject.rivals:
            return "is a difference or a ratio, but there is no baseline. Add one."
        return reason

    def observers(self, subject: Subject) -> list[Observer]:
        """Return the observers whose totals `estimate` reads."""
        raise NotImplementedError

    def estimate(self, totals: Totals) -> Estimate:
        """Return the simulated value and its standard error, before any rescaling."""
        raise NotImplementedError

    def exact(self, known: Known) -> Array | None:
        """Return theory's value before any rescaling, or None if theory has none."""
        return known.values.get(self.name)

    def point_errors(self, totals: Totals, role: str = "") -> Array | None:
        """Return the error that the test points leave in it, as terms (path, terms) whose squares add up.

        With a `role`, return that of this rival. None says that there is none. See `point_errors.py`.
        """
        return None

    def rescaling(self, problem: Problem) -> Rescaling:
        """Return the map that applies alike to the estimate, to theory's values and to the stored replicates."""
        return Rescaling()


class Mean(Metric):
    """The mean of `values` over the replicates, whose MCSE is their standard deviation over √R."""

    sampled = False  # whether the first replicates' values are stored, for paired comparisons and figures
    watch_tails = False  # whether the largest values are kept, to tell heavy tails by
    may_be_infinite = False  # whether an infinite value makes the mean infinite. Otherwise it is left out.

    def values(self, scored: ScoredFits) -> Array:
        """Return each replicate's value, as (path, …, replicates). NaN leaves a replicate out."""
        raise NotImplementedError

    def measure(self, scored: ScoredFits) -> Array:
        """Return the values with NaN where the fit failed. They are worked out once for each batch."""
        return scored.memo.get((Mean, self.name), lambda: scored.masked(self.values(scored)))

    def observer(self, subject: Subject) -> "Averaging":
        """Return the observer that gathers the values' moments."""
        return Averaging(self, f"mean of {self.name}", subject.has)

    def observers(self, subject: Subject) -> list[Observer]:
        return [self.observer(subject)]

    def average(self, totals: Totals) -> Average:
        """Return what that observer has gathered."""
        return self.observer(totals.subject).total(totals.tally)

    def gaps(self, totals: Totals) -> Gaps | None:
        """Return the fits that succeeded but have no value, or None if there are none."""
        return None

    def estimate(self, totals: Totals) -> Estimate:
        average = self.average(totals)
        value, mcse = average.moments.average, average.moments.mcse
        if average.constant:
            value = value + average.constant.value
        if average.infinite:
            value, mcse = value + average.infinite.value, np.where(average.infinite.value == 0, mcse, np.nan)
        heavy_tails: Array | bool = False
        if average.tail:
            has_variance = self.info.tails != Tails.OWN and _has_light_tails(totals.subject)
            heavy_tails = looks_heavy(average.tail, average.moments, has_variance)
        return Estimate(value, mcse, heavy_tails, gaps=self.gaps(totals))


class Averaging(Observer[Average]):
    """Gathers the moments of a mean's values, and the largest of them where the tails are in doubt."""

    def __init__(self, mean: Mean, name: str, has: Has) -> None:
        self.mean, self.name = mean, name
        # Theory vouches for the tails of our own losses where they are quadratic forms, but never for a user's.
        self._watch_tails = mean.watch_tails and (mean.info.tails == Tails.OWN or Has.UNKNOWN_TAILS in has)

    def observe(self, scored: ScoredFits) -> Accumulator:
        values = self.mean.measure(scored)
        # Single numbers are cheaper to reduce once per block, but one for each coefficient would fill the memory.
        return Average(moments=Moments.of_finite(values)) if self.mean.info.dims else Pieces([values])

    def close(self, block: Accumulator) -> Tally:
        if not isinstance(block, Pieces):
            return {self.name: block}
        values, tail, infinite = block.joined(), None, None
        if self.mean.may_be_infinite and np.isinf(values).any():
            infinite = Total(np.where(np.isinf(values), values, 0).sum(axis=-1))
            values = np.where(np.isinf(values), 0, values)
        if self._watch_tails:
            sizes = np.abs(values)
            tail = Tail.of(sizes if np.isfinite(sizes.max()) else np.nan_to_num(sizes, posinf=0))
        return {self.name: Average(moments=Moments.of_finite(values), tail=tail, infinite=infinite)}


def _has_light_tails(subject: Subject) -> bool:
    """Return whether the subject's losses are known to have a variance, although theory has no law for them."""
    is_stable = subject.facts.has_fixed_law or _is_smooth_without_noise(subject.problem)
    return subject.prepared.traits.light_tailed and is_stable and subject.facts.noise.finite_kurtosis


def _is_smooth_without_noise(problem: Problem) -> bool:
    """Return whether y is a function of one input that has neither noise nor jumps.

    Drawn inputs that fall close together then have nothing to amplify: a line's slope is at most the truth's.
    """
    curve = problem.curve
    if not curve:
        return False
    span = np.ptp(curve.truth)
    is_quiet = problem.facts.test.noise_variance <= (1e-6 * span) ** 2  # too little noise for a run to show
    return bool(is_quiet and np.abs(np.diff(curve.truth)).max() <= 0.1 * span)


def looks_heavy(tail: Tail, moments: Moments, light_tailed: bool) -> Array:
    """Return where the largest values look like a law without a variance, and dominate the standard error.

    The tail's shape is Dekkers, Einmahl and de Haan's moment estimate, which is 1/2 where the variance ends.
    Its threshold rises for short runs, where an exponential tail scatters that far. In a `light_tailed` problem the
    variance is known to exist, so it takes one replicate that outweighs all the others.
    """
    length = int(min(tail.values.shape[-1] - 1, moments.count.max() // 5))
    if length < 8:
        return np.zeros(moments.mean.shape, dtype=bool)
    top = np.sort(tail.values, axis=-1)[..., -length - 1 :]
    excess = np.log(top[..., 1:] / top[..., :1])
    first, second = excess.mean(axis=-1), (excess**2).mean(axis=-1)
    shape = first + 1 - 0.5 / (1 - first**2 / second)
    largest_share = (top[..., -1] - np.abs(moments.mean)) ** 2 / moments.squares
    is_minor = largest_share < (0.5 if light_tailed else 0.05)
    return (shape > max(0.5, 0.2 + 3.3 / np.sqrt(length))) & ~is_minor
