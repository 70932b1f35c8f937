"""What metrics, checks and recorders look at: an estimator in a cell, and its scored fits to one batch.

The engine makes a `ScoredFits` for each `Subject` and batch, and shows it to that subject's `Observer`s. It knows
nothing else of what they measure.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from typing import Generic, TypeVar, cast

import numpy as np

from biasvar._claims import Facts
from biasvar._data import Draws, Problem
from biasvar._data.loss import SQUARED_ERROR, Loss
from biasvar._data.streams import power_of_two_below
from biasvar._estimators import Batch, Designs, Fits, PreparedEstimator
from biasvar._lazy import Memo, lazy
from biasvar._metrics.accumulators import Accumulator, Tally
from biasvar._metrics.factored import Factored
from biasvar._metrics.likelihood_scoring import LikelihoodScoring, NormalScoring
from biasvar._metrics.scoring import (
    ObservedScoring,
    PointwiseScoring,
    QuadraticScoring,
    Scoring,
    estimates_of,
    replicates_last,
    squared_length,
)
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar._user_code.functions import UserFunction

BASELINE = "diff"  # the role of the rival that the config names
# A larger loss would overflow when squared for its standard error, so its fit counts as failed.
OVERFLOW = 1e150
# Factored fits are written out this many at a time. One size keeps rounding independent of how many are wanted.
REFITTED_AT_ONCE = 128
SUBSAMPLE = 2500  # by default
# Where few designs will do, they hold about this many numbers in all: large ones cost more, and differ less.
CHECKED_NUMBERS, FEWEST_DESIGNS = 2**18, 64

T = TypeVar("T", bound=Accumulator)


class Has(Flag):
    """What a subject may have, and a metric may need."""

    NOTHING = 0
    COEFFICIENTS = auto()
    THETA0 = auto()  # the truth is inside the model
    TARGETS = auto()  # each coefficient has a true value, even if the model omits some inputs
    ONE_THETA0 = auto()  # θ₀, if there is one, is the same in every replicate
    TEST_POINTS = auto()
    INTERVAL = auto()
    UNKNOWN_TAILS = auto()  # its losses are not quadratic forms in Gaussian noise
    ADDITIVE_NOISE = auto()  # the family is the Gaussian
    LIKELIHOOD = auto()  # the family is the binomial or the Poisson
    CLASSES = auto()  # the family is the binomial


_OF_FAMILY = {
    "gaussian": Has.ADDITIVE_NOISE,
    "binomial": Has.LIKELIHOOD | Has.CLASSES,
    "poisson": Has.LIKELIHOOD,
}


def scoring_for(problem: Problem, prepared: PreparedEstimator) -> Scoring:
    """Return the cheapest scoring that is exact for this estimator's fits."""
    if problem.data_form:
        return ObservedScoring(problem, prepared.predicts)
    if problem.loss.is_quadratic:
        return PointwiseScoring(problem, True) if prepared.predicts else QuadraticScoring(problem)
    if problem.facts.test.normal and not prepared.predicts:
        return NormalScoring(problem)
    return LikelihoodScoring(problem, prepared.predicts)


@dataclass(frozen=True, kw_only=True)
class FurtherMetrics:
    """The metrics that a config adds to those of every run."""

    built_in: tuple[str, ...] = ()
    own: tuple[tuple[MetricInfo, UserFunction], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Detail:
    """How much the config asks to measure, to store and to check."""

    samples: int  # how many of the first replicates are stored
    estimates: int  # how many of those keep their coefficients and tuned values
    covariance: bool  # whether the coefficients' whole covariance matrix is stored
    subsample: int | None  # how many replicates are checked where each has its own law, if the config says
    further: FurtherMetrics = field(default_factory=FurtherMetrics)


@dataclass(frozen=True, kw_only=True, eq=False)
class Subject:
    """One estimator in one cell."""

    name: str
    problem: Problem  # in the features that it sees
    designs: Designs  # the fixed design, or one that is typical of the random ones
    prepared: PreparedEstimator
    detail: Detail
    scoring: Scoring
    factored: Factored | None = None  # if its metrics can be had without forming its coefficients
    # The estimators that it is paired with, by their role. The baseline is paired with itself.
    rivals: Mapping[str, "Subject"] = field(default_factory=dict)

    @classmethod
    def of(
        cls, name: str, problem: Problem, designs: Designs, prepared: PreparedEstimator, detail: Detail
    ) -> "Subject":
        """Return the subject, as yet without rivals, with the cheapest way to score its fits."""
        scoring, factored = scoring_for(problem, prepared), None
        if (
            prepared.filter
            and not problem.random
            and problem.has_one_truth
            and isinstance(scoring, QuadraticScoring)
        ):
            factored = Factored(problem, designs, prepared, scoring)
        return cls(
            name=name,
            problem=problem,
            designs=designs,
            prepared=prepared,
            detail=detail,
            scoring=scoring,
            factored=factored,
        )

    @property
    def facts(self) -> Facts:
        return self.problem.facts

    @property
    def size(self) -> int:
        """The number of values on its path."""
        return self.prepared.size

    @property
    def has_losses_compared(self) -> bool:
        """Whether `same_fit` compares its prediction losses too, which takes an exact solver and one truth."""
        is_exact = self.prepared.claim is not None and not self.prepared.is_outside
        return self.problem.random and is_exact and not (self.facts.truth.varies or self.facts.noise.unknown)

    @property
    def has_few_designs_checked(self) -> bool:
        """Whether theory sees only a few drawn designs, since `same_fit` and `noise` imply the estimator's law.

        They say nothing of intervals. And designs of basis functions differ so much that theory's average over a
        few of them could mislead.
        """
        is_implied = self.has_losses_compared and not self.prepared.has_interval
        sees_inputs = self.prepared.predicts or self.problem.p <= self.problem.dim
        return self.detail.subsample is None and is_implied and sees_inputs

    @property
    def subsample(self) -> int:
        """How many of the first replicates are checked, where each has a law of its own."""
        if not self.has_few_designs_checked:
            return self.detail.subsample or SUBSAMPLE
        columns = self.facts.test.count if self.prepared.predicts else self.problem.p
        designs = power_of_two_below(CHECKED_NUMBERS / (self.problem.n * columns))
        return min(max(designs, FEWEST_DESIGNS), SUBSAMPLE)

    @lazy
    def theta0(self) -> Array:
        """What its coefficients estimate: θ₀, with 0 for a constant that a free intercept replaces."""
        return self.facts.truth.targets(self.prepared.intercept)

    @lazy
    def has(self) -> Has:
        """All that it has of what a metric may need."""
        found = _OF_FAMILY[self.facts.family.kind]
        if self.prepared.has_coefficients:
            found |= Has.COEFFICIENTS
        if self.prepared.has_interval:
            found |= Has.INTERVAL
        if self.facts.truth.theta is not None:
            found |= Has.THETA0
        if self.facts.truth.has_targets:
            found |= Has.TARGETS
        if not self.facts.truth.varies:
            found |= Has.ONE_THETA0
        if self.problem.is_tested:
            found |= Has.TEST_POINTS
        if not (self.facts.one_law and self.prepared.claim):
            found |= Has.UNKNOWN_TAILS
        return found


class ScoredFits:
    """One subject's fits to one batch of data sets, beside the truth.

    Arrays are (path, …, replicates). Nothing is fitted or scored until an observer asks for it, and then only once.
    """

    def __init__(self, subject: Subject, draws: Draws, batch: Batch, shared: Memo) -> None:
        self.subject, self.draws, self.batch = subject, draws, batch
        self.start = batch.start  # the first replicate's number
        self.count = batch.y.shape[0] * batch.y.shape[1]
        self.rivals: dict[str, ScoredFits] = {}  # by role
        self.memo = Memo()  # for work that this subject's observers have in common
        self.shared = shared  # for work that all subjects on this batch have in common

    def before(self, limit: float) -> int:
        """Return how many of these replicates are among the run's first `limit`."""
        return int(min(self.count, limit - self.start))

    def part(self, first: int, count: int) -> "ScoredFits":
        """Return some replicates of a fixed design, to be fitted by themselves."""
        batch = self.batch.with_responses(self.batch.y[:, first : first + count], self.start + first)
        return ScoredFits(self.subject, self.draws, batch, Memo())

    def parts_before(self, limit: float) -> Iterator["ScoredFits"]:
        """Yield consecutive parts that cover the run's first `limit` replicates, with few needless fits."""
        if not self.subject.factored:  # the whole batch is fitted anyway
            yield self
            return
        for first in range(0, self.before(limit), REFITTED_AT_ONCE):
            yield self.part(first, REFITTED_AT_ONCE)

    def release(self) -> None:
        """Free the arrays now. Rivals may refer to each other, and would wait for the garbage collector."""
        vars(self).clear()

    @lazy
    def fits(self) -> Fits:
        """The estimator's own output, whose arrays are (designs, responses, path, …)."""
        return self.subject.prepared.fit(
            replace(self.batch, queries=self.subject.scoring.queries_for(self.draws))
        )

    @lazy
    def estimates(self) -> Array:
        """[intercept, θ̂], of fits that have coefficients."""
        return estimates_of(self.fits)

    @lazy
    def theta(self) -> Array:
        """The coefficients θ̂, with NaN where they may not be reported."""
        if self.fits.reportable is None:
            return self.estimates[:, 1:]
        return np.where(replicates_last(self.fits.reportable)[:, None], self.estimates[:, 1:], np.nan)

    @lazy
    def theta0(self) -> Array:
        """The true coefficients of these replicates, which broadcast against (p, replicates).

        Whatever compares a single fit with the truth takes it from here, and not from the subject.
        """
        return np.atleast_2d(self.draws.truth.targets(self.subject.prepared.intercept)).T

    @lazy
    def norm2(self) -> Array:
        """‖θ̂‖²."""
        return squared_length(self.theta)

    @lazy
    def evaluated(self) -> Array:
        """The fits in the form that the subject's scoring works on."""
        predictions = self.fits.predictions
        outputs = self.estimates if predictions is None else replicates_last(predictions)
        return self.subject.scoring.evaluate(outputs, self.draws)

    @lazy
    def errors(self) -> Array:
        """The errors of the predictions, as vectors whose squared length is the test points' mean of (μ̂ − μ₀)²."""
        return self.subject.scoring.errors(self.evaluated)

    def excess(self, loss: Loss) -> Array:
        """Return each fit's expected loss at the test points, less that of the best prediction."""
        return self.memo.get(loss.name, lambda: self.subject.scoring.excess(loss, self.evaluated))

    @lazy
    def train_error(self) -> Array:
        """Each fit's main loss, averaged over its own rows."""
        return replicates_last(self.fits.train_loss) / self.batch.y.shape[-1]

    @lazy
    def valid(self) -> Array | None:
        """Which fits neither failed nor overflowed, or None if that is all of them."""
        # By squared error, since an infinite log loss is a result: it comes from a probability of 0 or 1.
        squared = next(each for each in self.subject.problem.family.losses if each.name == SQUARED_ERROR.name)
        valid = (self.excess(squared) < OVERFLOW) & (self.train_error < OVERFLOW)
        valid &= replicates_last(self.fits.ok)
        if self.fits.theta is not None:
            valid &= ~(self.norm2 >= OVERFLOW)  # NaN stands for coefficients that may not be reported
        return None if valid.all() else valid

    def masked(self, values: Array) -> Array:
        """Return the values, with NaN where the fit failed."""
        if self.valid is None:
            return values
        return np.where(np.expand_dims(self.valid, tuple(range(1, values.ndim - 1))), values, np.nan)

    def without_fitting(self, name: str) -> Array | None:
        """Return each replicate's value of the named mean if that takes no fits, or else None."""
        factored = self.subject.factored
        if factored is None or (form := factored.form(name)) is None:
            return None
        terms = self.memo.get(factored, lambda: factored.terms(*factored.scores_and_rss(self.batch)))
        return form.constant[:, None] + form.weights @ terms


class Observer(Generic[T]):
    """Reduces batches of fits to a total of type T, whose size does not grow with the replicates."""

    name: str  # observers of one name are the same, and run once
    limit: float = math.inf  # it is shown only the batches that start below this replicate
    keeps_samples = False  # its total then depends on `store.samples`, which may differ from run to run

    def observe(self, scored: ScoredFits) -> Accumulator | None:
        """Return what one batch adds. The engine merges these in the order of the replicates."""
        raise NotImplementedError

    def close(self, block: Accumulator) -> Tally:
        """Return what a block's merged batches add to the run. Work that pays off only in bulk belongs here."""
        return {self.name: block}

    def total(self, tally: Tally) -> T:
        """Return this observer's total from the subject's tally."""
        return cast(T, tally[self.name])

    def total_if_any(self, tally: Tally) -> T | None:
        """Return this observer's total, or None if it did not run or gathered nothing."""
        return cast(T | None, tally.get(self.name))
