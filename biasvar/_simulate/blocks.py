"""Running blocks of replicates, which is what workers spend their time on.

A block is a pure function of its cell's plan and its first replicate. It draws data a batch at a time, fits the
estimators, shows the fits to their observers, and returns totals that can be merged with those of other blocks.

Merging is not associative in floating point, so it has a fixed order: the blocks of a group are merged in turn, and
then the groups. A worker can thus merge a whole group by itself, and the bits do not depend on who did.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from biasvar._metrics.accumulators import Accumulator, Tally, merged, merged_by_name
from biasvar._metrics.observers import Observer
from biasvar._simulate.batches import BatchFitter
from biasvar._simulate.plan import CellPlan, EstimatorPlan

# The bits depend on this number. One merge for so many blocks lets a client keep up with hundreds of workers.
GROUP_BLOCKS = 256
# The most blocks whose totals are held side by side, in a task or in its result.
LOOSE_BLOCKS = 64
ALLOCATOR_HINT = 30 * 2**20

Span = tuple[int, int]  # the first replicate, and the one after the last


def run_blocks(cell: CellPlan, names: tuple[str, ...], spans: Iterable[Span]) -> list[dict[str, Tally]]:
    """Return, for each block, the totals of these estimators, which must have the same batch sizes."""
    # Once it has freed an array this large, glibc keeps the batches' memory instead of faulting it in anew.
    np.empty(ALLOCATOR_HINT, np.uint8)
    source, estimators = BatchFitter(cell.problem), [cell.estimators[name] for name in names]
    # Overflow is no error here: it is counted as failed fits.
    with np.errstate(all="ignore"):
        return [_run_block(estimators, source, start, stop) for start, stop in spans]


def _run_block(
    estimators: list[EstimatorPlan], source: BatchFitter, start: int, stop: int
) -> dict[str, Tally]:
    """Fit replicates `start` to `stop` − 1 a batch at a time, and return each estimator's totals."""
    subjects, step = [each.subject for each in estimators], estimators[0].sizes.batch
    seen: dict[str, dict[Observer, Accumulator]] = {subject.name: {} for subject in subjects}
    for first in range(start, stop, step):
        fits = source.fitted(subjects, first, min(first + step, stop))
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


def task_spans(start: int, end: int, block: int, wanted: int) -> list[Span]:
    """Return about `wanted` blocks from the replicate `start` on: as whole groups if that is many, or else singly."""
    group = GROUP_BLOCKS * block
    if wanted > LOOSE_BLOCKS and start % group == 0 and start + group <= end:
        firsts = range(start, end - group + 1, group)[: max(wanted // GROUP_BLOCKS, 1)]
        return [(first, first + group) for first in firsts]
    next_group = start - start % group + group
    firsts = range(start, min(next_group, end), block)[: min(wanted, LOOSE_BLOCKS)]
    return [(first, min(first + block, end)) for first in firsts]


def run_spans(
    cell: CellPlan, names: tuple[str, ...], spans: list[Span], block: int
) -> list[dict[str, Tally]]:
    """Return these estimators' totals for each of the spans that `task_spans` gave."""
    if all(stop - start <= block for start, stop in spans):
        return run_blocks(cell, names, spans)
    return [_run_group(cell, names, range(start, stop, block)) for start, stop in spans]


def _run_group(cell: CellPlan, names: tuple[str, ...], firsts: range) -> dict[str, Tally]:
    totals = {name: Tally() for name in names}
    for index in range(0, len(firsts), LOOSE_BLOCKS):
        spans = [(first, first + firsts.step) for first in firsts[index : index + LOOSE_BLOCKS]]
        for tallies in run_blocks(cell, names, spans):
            with np.errstate(all="ignore"):
                totals = {name: merged_by_name(totals[name], tallies[name]) for name in names}
    return totals


@dataclass(frozen=True)
class RunningTotals:
    """One estimator's totals so far, in the two parts that keep the order of merging fixed."""

    closed: Tally = field(default_factory=dict)  # of the whole groups
    open: Tally = field(default_factory=dict)  # of the blocks since

    def plus(self, tally: Tally, stop: int, block: int) -> "RunningTotals":
        """Return these totals with the next block or whole group, which ends before the replicate `stop`."""
        totals = RunningTotals(self.closed, merged_by_name(self.open, tally))
        return totals if stop % (GROUP_BLOCKS * block) else RunningTotals(totals.merged())

    def merged(self) -> Tally:
        """Return the totals of all replicates so far."""
        return merged_by_name(self.closed, self.open)
