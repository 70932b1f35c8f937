"""Blocks of replicates: each is a pure function of its cell and its place, and returns mergeable totals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from biasvar._claims import Points
from biasvar._data import Draws, Problem, Sampler
from biasvar._data.own_features import seen_by
from biasvar._data.streams import power_of_two_below
from biasvar._estimators import Batch, Designs, PreparedEstimator
from biasvar._estimators.batch import FurtherRows
from biasvar._lazy import Memo
from biasvar._metrics.accumulators import Accumulator, Tally, merged
from biasvar._metrics.subject import Observer, ScoredFits, Subject

# How many replicates are fitted at once, and how many make a block.


@dataclass(frozen=True)
class BatchSizes:
    """The bits depend on both numbers, so neither may depend on the run."""

    batch: int
    block: int

    @classmethod
    def slowest(cls, paces: Sequence["BatchSizes"]) -> "BatchSizes":
        """That of estimators which are fitted together."""
        return cls(batch=min(pace.batch for pace in paces), block=min(pace.block for pace in paces))

    @classmethod
    def of(cls, problem: Problem, prepared: PreparedEstimator) -> "BatchSizes":
        execution = prepared.execution
        size = max(prepared.size, execution.fits_per_replicate)
        n, p = problem.n, problem.p
        if problem.random:
            width = n * max(p, problem.dim)
            batch = max(2**19 // width, 32 if width <= 2**19 else 8)
        else:
            # A batch should stay in the cache, but a matrix product needs some rows to get up to speed.
            batch = max(2**17 // n, min(128, 2**22 // n), 8)
        outputs = size * (
            p + 1 + (problem.facts.test.count if prepared.predicts else 0) + prepared.validation_rows
        )
        # Predictions pass through several arrays of their size, which should stay small enough to be reused.
        most = 2**21 if prepared.predicts and not execution.one_by_one else 2**23
        batch = power_of_two_below(min(batch, 1024, max(most // outputs, 16)))
        if execution.one_by_one:
            batch = min(batch, execution.single_fits if size == 1 else 16)
            return cls(batch=batch, block=batch)
        operations = 4 * n * p * (p if problem.random else 1) + execution.operations
        batches = min(16, 4e9 / (operations * batch), 2**20 / (size * batch))
        return cls(batch=batch, block=batch * power_of_two_below(batches))


# The data that each subject is handed.


VALIDATION_STREAM = "validation rows"


class Supply:
    """Draws the data sets of a problem, and any validation rows beside them. It is fastest in order."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._samplers = problem, Memo()

    def draws(self, start: int, stop: int, validation_rows: int = 0) -> Draws:
        """These replicates' own rows or, given how many, their validation rows."""

        def sampler() -> Sampler:
            if validation_rows:
                return Sampler(self._problem, rows=validation_rows, stream=VALIDATION_STREAM)
            return Sampler(self._problem)

        return self._samplers.get(validation_rows, sampler).draw(start, stop)

    def fitted(self, subjects: list[Subject], start: int, stop: int) -> dict[str, ScoredFits]:
        """The subjects and their rivals on these replicates, by name, so that each is fitted once at most."""
        shared, found = Memo(), dict[str, ScoredFits]()
        for subject in subjects:
            for each in (subject, *subject.rivals.values()):
                if each is subject or each.name not in found:
                    found[each.name] = self._one(each, start, stop, shared)
        for subject in subjects:
            found[subject.name].rivals = {role: found[rival.name] for role, rival in subject.rivals.items()}
        return found

    def _one(self, subject: Subject, start: int, stop: int, shared: Memo) -> ScoredFits:
        problem = subject.problem

        def seen(rows: int) -> Draws:
            draws = shared.get((Draws, rows), lambda: self.draws(start, stop, rows))
            return shared.get((Draws, rows, problem), lambda: seen_by(problem, draws))

        draws = seen(0)
        batch = shared.get((Batch, problem), lambda: batch_of(draws, problem, subject.designs, start))
        if rows := subject.prepared.validation_rows:
            further = seen(rows)
            points = Points(inputs=further.inputs, phi=further.conditions.phi)
            batch = replace(
                batch, validation=FurtherRows(points=points, y=further.y.reshape(*batch.y.shape[:2], rows))
            )
        return ScoredFits(subject, draws, batch, shared)


def batch_of(draws: Draws, problem: Problem, fixed: Designs, start: int) -> Batch:
    """The part of the draws that estimators may see. `fixed` serves if the design is, with its factors."""
    designs = Designs(draws.conditions.phi, problem.constant, draws.inputs) if problem.random else fixed
    return Batch(designs=designs, y=draws.y, start=start)


ALLOCATOR_HINT = 30 * 2**20

Span = tuple[int, int]  # the first replicate, and the one after the last


@dataclass(frozen=True, kw_only=True)
class Track:
    """A subject, with those who watch it and the pace at which it runs."""

    subject: Subject
    observers: tuple[Observer, ...]
    pace: BatchSizes


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that a worker needs to run any block of a cell."""

    problem: Problem
    designs: Designs | None  # of a fixed design, already factorised
    tracks: dict[str, Track]

    def run(self, names: tuple[str, ...], spans: Iterable[Span]) -> list[dict[str, Tally]]:
        """The tallies of these estimators, which share a pace, for each span of replicates."""
        # Once it has freed an array this large, glibc keeps the batches' memory instead of faulting it in anew.
        np.empty(ALLOCATOR_HINT, np.uint8)
        supply, tracks = Supply(self.problem), [self.tracks[name] for name in names]
        # Overflow is no error here: it is counted as failed fits.
        with np.errstate(all="ignore"):
            return [self._block(tracks, supply, *span) for span in spans]

    def _block(self, tracks: list[Track], supply: Supply, start: int, stop: int) -> dict[str, Tally]:
        step = tracks[0].pace.batch
        seen: list[dict[Observer, Accumulator]] = [{} for _ in tracks]
        for first in range(start, stop, step):
            fitted = supply.fitted([track.subject for track in tracks], first, min(first + step, stop))
            for track, totals in zip(tracks, seen, strict=True):
                for observer in track.observers:
                    if first < observer.limit and (part := observer.observe(fitted[track.subject.name])):
                        totals[observer] = merged(totals.get(observer), part)
            for each in fitted.values():
                each.release()
        return {track.subject.name: _closed(totals) for track, totals in zip(tracks, seen, strict=True)}


def _closed(totals: dict[Observer, Accumulator]) -> Tally:
    return {
        name: total for observer, block in totals.items() for name, total in observer.close(block).items()
    }
