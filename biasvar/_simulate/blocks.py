"""Simulating replicates, which is what workers spend their time on.

A *batch* is the replicates that are drawn and fitted at once. Its fits are shown to each estimator's observers, which
reduce them to totals. A *block* is a run of batches, and the unit of work: its totals are a pure function of its
cell's plan and its first replicate, and can be merged with those of other blocks.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from biasvar._claims.facts import Points
from biasvar._data import Draws, Problem, Sampler
from biasvar._data.streams import power_of_two_below
from biasvar._estimators import Batch, Designs, PreparedEstimator
from biasvar._estimators.batch import FurtherRows
from biasvar._lazy import Memo
from biasvar._metrics.accumulators import Accumulator, Tally, merged, merged_by_name
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject

VALIDATION_STREAM = "validation rows"
ALLOCATOR_HINT = 30 * 2**20

ReplicateSpan = tuple[int, int]  # the first replicate, and the one after the last
Tallies = dict[str, Tally]  # by estimator


@dataclass(frozen=True)
class BatchSizes:
    """How many replicates are fitted at once, and how many make a block.

    The last bits of a result depend on both numbers, so neither may depend on the machine or the workers.
    """

    batch: int
    block: int

    @classmethod
    def smallest(cls, sizes: Sequence["BatchSizes"]) -> "BatchSizes":
        """Return the smallest batch and block size, so that paired estimators see the same batches."""
        return cls(batch=min(each.batch for each in sizes), block=min(each.block for each in sizes))

    @classmethod
    def of(cls, problem: Problem, prepared: PreparedEstimator) -> "BatchSizes":
        """Return sizes at which a batch's arrays stay small, and a block takes well under a second."""
        execution = prepared.execution
        size = max(prepared.size, execution.fits_per_replicate)
        n, p = problem.n, problem.p
        if problem.random or execution.own_designs:
            width = (n + problem.drawn_test_rows) * max(p, problem.dim)
            batch = max(2**19 // width, 32 if width <= 2**19 else 8)
        else:
            # A batch should stay in the cache, but a matrix product needs some rows to get up to speed.
            batch = max(2**17 // n, min(128, 2**22 // n), 8)
        outputs = size * (
            p
            + 1
            + (problem.facts.test.count if prepared.predicts else problem.drawn_test_rows)
            + prepared.validation_rows
        )
        # Predictions pass through several arrays of their size, which should stay small enough to be reused.
        most = 2**21 if prepared.predicts and not prepared.is_outside else 2**23
        batch = power_of_two_below(min(batch, 1024, max(most // outputs, 16)))
        if prepared.is_outside:
            batch = min(batch, execution.single_fits if size == 1 else 16)
            return cls(batch=batch, block=batch)
        if largest := problem.largest_block:
            return cls(batch=min(batch, largest), block=min(batch, largest))
        operations = 4 * n * p * (p if problem.random else 1) + execution.operations
        batches = min(16, 4e9 / (operations * batch), 2**20 / (size * batch))
        return cls(batch=batch, block=batch * power_of_two_below(batches))


class BatchFitter:
    """Draws batches of a problem's data sets, with any validation rows, and fits them. It is fastest in order."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._samplers = problem, dict[int, Sampler]()

    def draws(self, start: int, stop: int, validation_rows: int = 0) -> Draws:
        """Return these replicates' own rows or, given how many, their validation rows."""
        if validation_rows not in self._samplers:
            stream = VALIDATION_STREAM if validation_rows else ""
            self._samplers[validation_rows] = self._problem.sampler(validation_rows or None, stream)
        return self._samplers[validation_rows].draw(start, stop)

    def fitted(self, subjects: list[Subject], start: int, stop: int) -> dict[str, ScoredFits]:
        """Return the subjects' and their rivals' fits to these replicates, by name, fitting each only once."""
        shared, found = Memo(), dict[str, ScoredFits]()
        for subject in subjects:
            for each in (subject, *subject.rivals.values()):
                if each is subject or each.name not in found:
                    found[each.name] = self._one(each, start, stop, shared)
        for subject in subjects:
            found[subject.name].rivals = {role: found[rival.name] for role, rival in subject.rivals.items()}
        return found

    def _one(self, subject: Subject, start: int, stop: int, shared: Memo) -> ScoredFits:
        """Return one subject's fits. `shared` keeps the draws and their decompositions for the other subjects."""
        problem = subject.problem

        def seen(rows: int) -> Draws:
            draws = shared.get((Draws, rows), lambda: self.draws(start, stop, rows))
            return shared.get((Draws, rows, problem), lambda: problem.in_own_features(draws))

        draws = seen(0)
        batch = shared.get((Batch, problem), lambda: batch_of(draws, problem, subject.designs, start))
        if rows := subject.prepared.validation_rows:
            further = seen(rows)
            points = Points(inputs=further.inputs, phi=further.conditions.phi)
            batch = replace(
                batch, validation=FurtherRows(points=points, y=further.y.reshape(*batch.y.shape[:2], rows))
            )
        return ScoredFits(subject.prepared, subject.scoring, draws, batch, shared)


def batch_of(draws: Draws, problem: Problem, fixed: Designs, start: int) -> Batch:
    """Return the part of the draws that estimators may see. A fixed design comes from `fixed`, already decomposed."""
    designs = fixed
    if problem.random:
        designs = Designs(draws.conditions.phi, problem.constant, draws.inputs, further=draws.further)
    return Batch(designs=designs, y=draws.y, start=start)


@dataclass(frozen=True, kw_only=True)
class EstimatorPlan:
    """How one estimator is simulated in one cell."""

    subject: Subject  # the estimator, with the problem as it sees it
    observers: tuple[Observer, ...]  # they turn its fits into the totals that metrics and checks need
    sizes: BatchSizes


def run_spans(
    problem: Problem, estimators: list[EstimatorPlan], spans: Iterable[ReplicateSpan]
) -> list[Tallies]:
    """Return each span's totals, for estimators that have the same batch sizes. Its blocks are merged in turn."""
    # Once it has freed an array this large, glibc keeps the batches' memory instead of faulting it in anew.
    np.empty(ALLOCATOR_HINT, np.uint8)
    fitter, size, found = BatchFitter(problem), estimators[0].sizes.block, []
    # Overflow is no error here: it is counted as failed fits.
    with np.errstate(all="ignore"):
        for start, stop in spans:
            totals = Tallies()
            for first in range(start, stop, size):
                for name, tally in _run_block(estimators, fitter, first, min(first + size, stop)).items():
                    totals[name] = merged_by_name(totals.get(name, {}), tally)
            found.append(totals)
    return found


def _run_block(estimators: list[EstimatorPlan], fitter: BatchFitter, start: int, stop: int) -> Tallies:
    """Fit replicates `start` to `stop` − 1 a batch at a time, and return each estimator's totals."""
    subjects, step = [each.subject for each in estimators], estimators[0].sizes.batch
    seen: dict[str, dict[Observer, Accumulator]] = {subject.name: {} for subject in subjects}
    for first in range(start, stop, step):
        fits = fitter.fitted(subjects, first, min(first + step, stop))
        for estimator, (name, totals) in zip(estimators, seen.items(), strict=True):
            for observer in estimator.observers:
                if first < observer.limit and (part := observer.observe(fits[name])):
                    totals[observer] = merged(totals.get(observer), part)
        for each in fits.values():
            each.release()
    return {name: _closed(totals) for name, totals in seen.items()}


def _closed(totals: dict[Observer, Accumulator]) -> Tally:
    """Return what the observers keep of a finished block."""
    return {
        name: total for observer, block in totals.items() for name, total in observer.close(block).items()
    }
