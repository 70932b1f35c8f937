"""Observers, and what they are shown: one estimator's fits to one batch of data sets, beside the truth.

This is all that happens to a fit during a run. The engine makes a `ScoredFits` for each estimator and batch, and
each `Observer` reduces it to a total that can be merged. The engine does not know what an observer measures.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Generic, TypeVar, cast

import numpy as np

from biasvar._data import Draws
from biasvar._data.loss import SQUARED_ERROR
from biasvar._estimators import Batch, Fits, PreparedEstimator
from biasvar._lazy import Memo, lazy
from biasvar._metrics.accumulators import Accumulator, Tally
from biasvar._metrics.scoring import Scoring, estimates_of, replicates_last, squared_length
from biasvar._metrics.vectors import Deviations
from biasvar._schema import Array

# A larger loss would overflow when squared for its standard error, so its fit counts as failed.
OVERFLOW = 1e150
# Fits that only some observers need are made this many at a time. One size keeps their rounding the same.
FITTED_AT_ONCE = 64

T = TypeVar("T", bound=Accumulator)


class ScoredFits:
    """One estimator's fits to one batch of data sets, beside the truth.

    Arrays are (path, …, replicates). Nothing is fitted or scored until an observer asks for it, and then only once.
    """

    def __init__(
        self, prepared: PreparedEstimator, scoring: Scoring, draws: Draws, batch: Batch, shared: Memo
    ) -> None:
        self.prepared, self.scoring, self.problem = prepared, scoring, scoring.problem
        self.draws, self.batch = draws, batch
        self.start = batch.start  # the first replicate's number
        self.count = batch.y.shape[0] * batch.y.shape[1]
        self.rivals: dict[str, ScoredFits] = {}  # by role
        self.memo = Memo()  # for work that this estimator's observers have in common
        self.shared = shared  # for work that all estimators on this batch have in common

    def before(self, limit: float) -> int:
        """Return how many of these replicates are among the run's first `limit`."""
        return int(min(self.count, limit - self.start))

    def parts_before(self, limit: float) -> Iterator["ScoredFits"]:
        """Yield consecutive parts that cover the run's first `limit` replicates, with few needless fits."""
        if self.scoring.needs_fits:  # the whole batch is fitted anyway
            yield self
            return
        for first in range(0, self.before(limit), FITTED_AT_ONCE):
            yield self.memo.get((ScoredFits, first), partial(self._part, first))

    def _part(self, first: int) -> "ScoredFits":
        """Return some replicates of a fixed design, to be fitted by themselves."""
        batch = self.batch.with_responses(self.batch.y[:, first : first + FITTED_AT_ONCE], self.start + first)
        return ScoredFits(self.prepared, self.scoring, self.draws, batch, Memo())

    def release(self) -> None:
        """Free the arrays now. Rivals may refer to each other, and would wait for the garbage collector."""
        vars(self).clear()

    @lazy
    def fits(self) -> Fits:
        """The estimator's own output, whose arrays are (designs, responses, path, …)."""
        return self.prepared.fit(replace(self.batch, queries=self.scoring.queries_for(self.draws)))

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

        Whatever compares a single fit with the truth takes it from here, since θ₀ may vary.
        """
        return np.atleast_2d(self.draws.truth.targets(self.prepared.intercept)).T

    @lazy
    def norm2(self) -> Array:
        """‖θ̂‖²."""
        return squared_length(self.theta)

    @lazy
    def evaluated(self) -> Array:
        """The fits in the form that the scoring works on."""
        predictions = self.fits.predictions
        outputs = self.estimates if predictions is None else replicates_last(predictions)
        return self.scoring.evaluate(outputs, self.draws)

    def excess(self, loss: str) -> Array:
        """Return each fit's expected loss of this name at the test points, less that of the best prediction."""
        return self.memo.get(loss, lambda: self.scoring.excess(self.scoring.losses[loss], self.evaluated))

    @lazy
    def theta_deviations(self) -> Deviations:
        """The coefficients that may be reported, about their mean in this batch."""
        reportable = np.isfinite(self.masked(self.norm2))
        return Deviations(self.theta, None if reportable.all() else reportable)

    @lazy
    def error_deviations(self) -> Deviations:
        """The errors of the predictions, about their mean in this batch.

        They are vectors whose squared length is the test points' mean of (μ̂ − μ₀)².
        """
        return Deviations(self.scoring.errors(self.evaluated), self.valid)

    @lazy
    def train_error(self) -> Array:
        """Each fit's main loss, averaged over its own rows."""
        return replicates_last(self.fits.train_loss) / self.batch.y.shape[-1]

    @lazy
    def valid(self) -> Array | None:
        """Which fits neither failed nor overflowed, or None if that is all of them."""
        # By squared error, since an infinite log loss is a result: it comes from a probability of 0 or 1.
        valid = (self.excess(SQUARED_ERROR.name) < OVERFLOW) & (self.train_error < OVERFLOW)
        valid &= replicates_last(self.fits.ok)
        if self.fits.theta is not None:
            valid &= ~(self.norm2 >= OVERFLOW)  # NaN stands for coefficients that may not be reported
        return None if valid.all() else valid

    def masked(self, values: Array) -> Array:
        """Return the values, with NaN where the fit failed."""
        if self.valid is None:
            return values
        return np.where(np.expand_dims(self.valid, tuple(range(1, values.ndim - 1))), values, np.nan)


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
        """Return this observer's total from an estimator's tally."""
        return cast(T, tally[self.name])

    def total_if_any(self, tally: Tally) -> T | None:
        """Return this observer's total, or None if it did not run or gathered nothing."""
        return cast(T | None, tally.get(self.name))
