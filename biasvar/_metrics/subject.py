"""One estimator in one cell, as metrics and checks see it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from typing import Generic, TypeVar, cast

import numpy as np

from biasvar._claims import Facts
from biasvar._data import Draws, Problem
from biasvar._estimators import Batch, Designs, Fits, PreparedEstimator
from biasvar._lazy import Memo, lazy
from biasvar._metrics.accumulators import Accumulator, Tally
from biasvar._metrics.factored import Factored
from biasvar._metrics.scoring import Scoring, estimates_of, replicates_last, scoring_for, squared_length
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar._user_code.functions import UserFunction

BASELINE = "diff"  # the role of the rival that the config names


class Has(Flag):
    """What a subject may have, and a metric may need."""

    NOTHING = 0
    COEFFICIENTS = auto()
    THETA0 = auto()  # the truth is inside the model
    TARGETS = auto()  # each coefficient has a true value, even if the model omits some inputs
    INTERVAL = auto()
    UNKNOWN_TAILS = auto()  # its losses are not quadratic forms in Gaussian noise


@dataclass(frozen=True, kw_only=True)
class FurtherMetrics:
    """The metrics that a config adds to those of every run."""

    built_in: tuple[str, ...] = ()
    own: tuple[tuple[MetricInfo, UserFunction], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Detail:
    """How much the config asks to store and to check."""

    samples: int  # how many of the first replicates are stored
    estimates: int  # how many of those keep their coefficients and tuned values
    covariance: bool
    subsample: int  # how many are checked, where each has a law of its own
    further: FurtherMetrics = field(default_factory=FurtherMetrics)


@dataclass(frozen=True, kw_only=True, eq=False)
class Subject:
    name: str
    problem: Problem  # in the features that it sees
    designs: Designs  # the fixed design, or one that is typical of the random ones
    prepared: PreparedEstimator
    scoring: Scoring
    detail: Detail
    factored: Factored | None = None
    # The estimators that it is paired with, by their role. The baseline is paired with itself.
    rivals: Mapping[str, "Subject"] = field(default_factory=dict)
    memo: Memo = field(default_factory=Memo)  # for what observers work out once per cell

    @classmethod
    def of(
        cls, name: str, problem: Problem, designs: Designs, prepared: PreparedEstimator, detail: Detail
    ) -> "Subject":
        """Return the subject, as yet without rivals, with the cheapest way to score its fits."""
        scoring, factored = scoring_for(problem, prepared), None
        if prepared.stays_factored(problem.random):
            factored = Factored(prepared, scoring, designs, problem.facts.fixed.mean[0])
        return cls(
            name=name,
            problem=problem,
            designs=designs,
            prepared=prepared,
            scoring=scoring,
            detail=detail,
            factored=factored,
        )

    @property
    def facts(self) -> Facts:
        return self.problem.facts

    @property
    def size(self) -> int:
        """The number of values on its path."""
        return self.prepared.size

    @lazy
    def theta0(self) -> Array:
        """What its coefficients estimate: θ₀, with 0 for a constant that a free intercept replaces."""
        return self.facts.truth.targets(self.prepared.intercept)

    def shares_coefficients_with(self, other: "Subject") -> bool:
        """Not so in other features, or where only one of them takes a constant feature for its free intercept."""
        same_intercept = self.prepared.intercept == other.prepared.intercept
        return self.problem is other.problem and (same_intercept or self.problem.constant is None)

    @lazy
    def has(self) -> Has:
        found = Has.NOTHING
        if self.prepared.has_coefficients:
            found |= Has.COEFFICIENTS
        if self.prepared.has_interval:
            found |= Has.INTERVAL
        if self.facts.truth.theta is not None:
            found |= Has.THETA0
        if self.facts.truth.has_targets:
            found |= Has.TARGETS
        if not (self.facts.one_law and self.prepared.claim):
            found |= Has.UNKNOWN_TAILS
        return found

    @property
    def checked(self) -> float:
        """How many of the first replicates are held to their law one by one."""
        if self.prepared.claim is None:
            return 0
        if not self.facts.one_law:
            return self.detail.subsample
        # Factored fits with one law are checked at the end, from the moments of their scores.
        return 0 if self.factored else math.inf


# One estimator's fits to one batch of data sets, as observers see them.


# A larger loss would overflow when squared for its standard error, so its fit counts as failed.
OVERFLOW = 1e150


class ScoredFits:
    """Arrays are (path, …, replicates). Nothing is fitted until an observer asks for it."""

    def __init__(self, subject: Subject, draws: Draws, batch: Batch, shared: Memo) -> None:
        self.subject, self.draws, self.batch = subject, draws, batch
        self.start = batch.start  # the first replicate's number
        self.count = batch.y.shape[0] * batch.y.shape[1]
        self.rivals: dict[str, ScoredFits] = {}  # by role
        self.memo, self.shared = Memo(), shared  # of this estimator, and of all on the batch

    def before(self, limit: float) -> int:
        """How many of these replicates are among the run's first `limit`."""
        return int(min(self.count, limit - self.start))

    def part(self, first: int, count: int) -> "ScoredFits":
        """Some replicates of a fixed design, to be fitted by themselves."""
        batch = self.batch.with_responses(self.batch.y[:, first : first + count], self.start + first)
        return ScoredFits(self.subject, self.draws, batch, Memo())

    def release(self) -> None:
        """Free the arrays now. Rivals may refer to each other, and would wait for the garbage collector."""
        vars(self).clear()

    @lazy
    def fits(self) -> Fits:
        return self.subject.prepared.fit(replace(self.batch, queries=self.subject.scoring.queries))

    @lazy
    def estimates(self) -> Array:
        """[intercept, θ], of fits that have coefficients."""
        return estimates_of(self.fits)

    @lazy
    def theta(self) -> Array:
        """The coefficients, with NaN where they may not be reported."""
        if self.fits.reportable is None:
            return self.estimates[:, 1:]
        return np.where(replicates_last(self.fits.reportable)[:, None], self.estimates[:, 1:], np.nan)

    @lazy
    def misses(self) -> Array:
        """Predictions less the truth at the test points, in coordinates where the loss is their squared length."""
        if self.fits.predictions is None:
            return self.subject.scoring.of_estimates(self.estimates)
        return self.subject.scoring.of_predictions(replicates_last(self.fits.predictions))

    @lazy
    def miss2(self) -> Array:
        """The prediction loss, without the noise of the test response."""
        return squared_length(self.misses)

    @lazy
    def norm2(self) -> Array:
        return squared_length(self.theta)

    @property
    def rss(self) -> Array:
        return replicates_last(self.fits.rss)

    @lazy
    def valid(self) -> Array | None:
        """Which fits did not fail; None if that is all of them."""
        valid = replicates_last(self.fits.ok) & (self.miss2 < OVERFLOW) & (self.rss < OVERFLOW)
        if self.fits.theta is not None:
            valid &= ~(self.norm2 >= OVERFLOW)
        return None if valid.all() else valid

    def masked(self, values: Array) -> Array:
        """The values, with NaN where the fit failed."""
        if self.valid is None:
            return values
        return np.where(np.expand_dims(self.valid, tuple(range(1, values.ndim - 1))), values, np.nan)


# The seam between the engine and everything that measures, checks or stores fits.


T = TypeVar("T", bound=Accumulator)


class Observer(Generic[T]):
    """Reduces batches of fits to a total of type T, whose size does not grow with the replicates."""

    name: str  # observers of one name are the same, and run once
    limit: float = math.inf  # it is shown only the batches that start below this replicate
    keeps_samples = False  # its total then depends on `store.samples`, which may differ from run to run

    def observe(self, scored: ScoredFits) -> Accumulator | None:
        """What one batch adds. The engine merges these in the order of the replicates."""
        raise NotImplementedError

    def close(self, block: Accumulator) -> Tally:
        """What a block's merged batches add to the run. Work that pays off only in bulk belongs here."""
        return {self.name: block}

    def total(self, tally: Tally) -> T:
        return cast(T, tally[self.name])

    def total_if_any(self, tally: Tally) -> T | None:
        return cast(T | None, tally.get(self.name))
