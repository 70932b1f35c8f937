"""Feeds the cells' tasks to a pool, with a bounded number in flight."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from biasvar._metrics.accumulators import Tally, from_record, merged_by_name, to_record
from biasvar._simulate.blocks import BatchSizes, Job, Span
from biasvar._simulate.collect import Share, shares_of
from biasvar._simulate.identity import FirstBlock
from biasvar._simulate.plan import CellPlan
from biasvar._simulate.workers import Pool

# Blocks are merged in groups, and then the groups in turn, so that a worker can merge a whole group by itself.
#
# Merging is not associative in floating point. The groups have fixed places, so the bits do not depend on who merges.


# The bits depend on this number. One merge for so many blocks lets a client keep up with hundreds of workers.
GROUP_BLOCKS = 256
# The most blocks whose totals are held side by side, in a task or in its result.
LOOSE_BLOCKS = 64


@dataclass(frozen=True)
class Gathered:
    """One estimator's totals so far."""

    closed: Tally = field(default_factory=dict)  # of the whole groups
    open: Tally = field(default_factory=dict)  # of the blocks since

    def plus(self, tally: Tally, stop: int, block: int) -> "Gathered":
        """With the next block or the next whole group, which ends before the replicate `stop`."""
        gathered = Gathered(self.closed, merged_by_name(self.open, tally))
        return gathered if stop % (GROUP_BLOCKS * block) else Gathered(gathered.total)

    @property
    def total(self) -> Tally:
        return merged_by_name(self.closed, self.open)


def task_spans(start: int, end: int, block: int, wanted: int) -> list[Span]:
    """About `wanted` blocks from the replicate `start` on: whole groups if that is many, or else single blocks."""
    group = GROUP_BLOCKS * block
    if wanted > LOOSE_BLOCKS and start % group == 0 and start + group <= end:
        firsts = range(start, end - group + 1, group)[: max(wanted // GROUP_BLOCKS, 1)]
        return [(first, first + group) for first in firsts]
    next_group = start - start % group + group
    firsts = range(start, min(next_group, end), block)[: min(wanted, LOOSE_BLOCKS)]
    return [(first, min(first + block, end)) for first in firsts]


def run_spans(job: Job, names: tuple[str, ...], spans: list[Span], block: int) -> list[dict[str, Tally]]:
    """These estimators' totals for each span."""
    if all(stop - start <= block for start, stop in spans):
        return job.run(names, spans)
    return [_run_group(job, names, range(start, stop, block)) for start, stop in spans]


def _run_group(job: Job, names: tuple[str, ...], firsts: range) -> dict[str, Tally]:
    totals = {name: Tally() for name in names}
    for index in range(0, len(firsts), LOOSE_BLOCKS):
        spans = [(first, first + firsts.step) for first in firsts[index : index + LOOSE_BLOCKS]]
        for tallies in job.run(names, spans):
            with np.errstate(all="ignore"):
                totals = {name: merged_by_name(totals[name], tallies[name]) for name in names}
    return totals


# How far one cell has come, and the tasks that take it further.


# Towards the end of a cell, tasks shrink by up to this factor, so that the workers finish together.
MOST_SHRINKING = 8


@dataclass(frozen=True, kw_only=True)
class Work:
    """One estimator's stored work in one cell."""

    done: int = 0  # replicates in whole blocks
    gathered: Gathered = field(default_factory=Gathered)  # of those
    share: Share | None = None
    first_block: FirstBlock | None = None  # if users' code had a part in it

    @property
    def reached(self) -> int:
        return max(self.done, self.share.replicates if self.share else 0)

    def to_record(self) -> dict[str, Any]:
        return {
            "done": self.done,
            "gathered": to_record(vars(self.gathered)),
            "share": self.share and self.share.to_record(),
            "first_block": self.first_block and vars(self.first_block),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Work":
        return cls(
            done=record["done"],
            gathered=Gathered(**from_record(record["gathered"])),
            share=record["share"] and Share.from_record(record["share"]),
            first_block=record["first_block"] and FirstBlock(**record["first_block"]),
        )


@dataclass(kw_only=True)
class Lane:
    """Estimators that run together, because they share a pace and have come equally far."""

    names: tuple[str, ...]
    pace: BatchSizes
    merged: int
    submitted: int
    block_seconds: float = math.inf  # by the latest task. Until one returns, a task is a single block.
    waiting: dict[int, tuple[list[Span], list[dict[str, Tally]]]] = field(default_factory=dict)


class CellProgress:
    def __init__(self, plan: CellPlan, work: dict[str, Work], replayable: Collection[str] = ()) -> None:
        """The estimators in `replayable` keep a hash of their first block."""
        self.plan, self.work, self._replayable = plan, dict(work), replayable
        self.changed = False
        self.finishing = False
        # Stored work has passed every earlier look already.
        reached = max(each.reached for each in work.values())
        self._aim(next((look for look in plan.looks if look >= reached), plan.looks[-1]))

    @classmethod
    def fresh(cls, plan: CellPlan) -> "CellProgress":
        return cls(plan, dict.fromkeys(plan.settings.estimators, Work()))

    def _aim(self, target: int) -> None:
        self.target = target
        self._gathered: dict[str, Gathered] = {}
        groups: dict[tuple[BatchSizes, int], list[str]] = {}
        for name, work in self.work.items():
            if not (work.share and work.share.replicates == target):
                groups.setdefault((self.plan.job.tracks[name].pace, work.done), []).append(name)
                self._gathered[name] = work.gathered
        self.lanes = [
            Lane(names=tuple(names), pace=pace, merged=done, submitted=done)
            for (pace, done), names in groups.items()
        ]
        if not self.lanes and not self.precise and target < self.plan.looks[-1]:
            self._aim(self.plan.looks[self.plan.looks.index(target) + 1])

    @property
    def finished(self) -> bool:
        return not self.lanes

    @property
    def simulated(self) -> bool:
        return all(lane.merged == self.target for lane in self.lanes)

    @property
    def totals(self) -> dict[str, Tally]:
        """Of the estimators that are being simulated."""
        return {name: gathered.total for name, gathered in self._gathered.items()}

    @property
    def fits_done(self) -> int:
        """Replicates times estimators."""
        return self.target * len(self.work) - sum(
            (self.target - lane.merged) * len(lane.names) for lane in self.lanes
        )

    @property
    def precise(self) -> bool:
        goal = self.plan.goal
        return goal is not None and all(goal.is_met(share.variables) for share in self.shares().values())

    def next_spans(self, workers: int, task_seconds: float) -> tuple[Lane, list[Span]] | None:
        """The work of the next task, which should take about `task_seconds`."""
        for lane in self.lanes:
            if blocks_left := len(range(lane.submitted, self.target, lane.pace.block)):
                full = int(task_seconds / lane.block_seconds)
                wanted = max(min(full, blocks_left // (2 * workers)), full // MOST_SHRINKING, 1)
                spans = task_spans(lane.submitted, self.target, lane.pace.block, wanted)
                lane.submitted = spans[-1][1]
                return lane, spans
        return None

    def receive(self, lane: Lane, spans: list[Span], blocks: list[dict[str, Tally]], seconds: float) -> None:
        """Merge in replicate order, whatever the order of arrival."""
        lane.block_seconds = max(seconds, 1e-6) / len(range(spans[0][0], spans[-1][1], lane.pace.block))
        lane.waiting[spans[0][0]] = spans, blocks
        while lane.merged in lane.waiting:
            for (start, stop), tallies in zip(*lane.waiting.pop(lane.merged), strict=True):
                for name, tally in tallies.items():
                    self._add(name, tally, start, stop)
                lane.merged = stop

    def _add(self, name: str, tally: Tally, start: int, stop: int) -> None:
        track = self.plan.job.tracks[name]
        if start == 0 and name in self._replayable:
            self.work[name] = replace(self.work[name], first_block=FirstBlock.of(track, stop, tally))
        self._gathered[name] = self._gathered[name].plus(tally, stop, track.pace.block)
        # A partial block is never stored, so that a longer run can redo it whole.
        if stop % track.pace.block == 0:
            self.work[name] = replace(self.work[name], done=stop, gathered=self._gathered[name], share=None)
            self.changed = True

    def receive_shares(self, shares: dict[str, Share]) -> None:
        for name, share in shares.items():
            self.work[name] = replace(self.work[name], share=share)
        self.changed, self.finishing = True, False
        self._aim(self.target)

    def shares(self) -> dict[str, Share]:
        return {name: work.share for name, work in self.work.items() if work.share}


TICK_SECONDS = 0.2
# Until a cell is timed its tasks are single blocks. So few go out at a time, or a large cluster would get thousands.
UNTIMED_TASKS_PER_TICK = 16


@dataclass(frozen=True, kw_only=True)
class _Task:
    cell: CellProgress
    blocks: tuple[Lane, list[Span]] | None = None  # None for the task that turns the totals into shares
    whole: bool = False  # whether it runs all of the cell's blocks, and then makes its shares too


class Schedule:
    def __init__(self, cells: list[CellProgress], pool: Pool) -> None:
        self._pool = pool
        self._queue = [cell for cell in reversed(cells) if not cell.finished]
        self._handles: dict[CellProgress, Any] = {}  # of the cells under way
        self._running: dict[Any, _Task] = {}  # by future
        self._timed: set[CellProgress] = set()  # cells from which a task has returned
        self._submitted: Counter[CellProgress] = Counter()

    def run(self) -> Iterator[list[CellProgress]]:
        """Do all the work, yielding the cells under way several times a second."""
        while self._queue or self._handles:
            untimed = 0
            while untimed < UNTIMED_TASKS_PER_TICK and self._has_room() and (cell := self._submit()):
                untimed += cell not in self._timed
            for future in self._pool.wait(self._running, TICK_SECONDS):
                self._receive(self._running.pop(future), *self._pool.result(future))
            yield list(self._handles)
            self._handles = {cell: handle for cell, handle in self._handles.items() if not cell.finished}

    def _has_room(self) -> bool:
        # Results that wait for a slow earlier block count too, or they would pile up.
        waiting = sum(len(lane.waiting) for cell in self._handles for lane in cell.lanes)
        limit = self._pool.capacity
        return not self._running or (len(self._running) < limit and waiting < 2 * limit)

    def _submit(self) -> CellProgress | None:
        """Submit one task if there is any, and return its cell."""
        if served := next(filter(self._submit_for, self._handles), None):
            return served
        if not self._queue or len(self._handles) >= self._pool.cell_capacity:
            return None
        cell = self._queue.pop()
        self._handles[cell] = self._pool.share(cell.plan.job)
        return cell if self._submit_for(cell) else None

    def _submit_for(self, cell: CellProgress) -> bool:
        # Until one is timed, a task is a single block, and a cluster's long queue would fill with those.
        if cell not in self._timed and self._submitted[cell] >= 2 * self._pool.workers:
            return False
        handle = self._handles[cell]
        if found := cell.next_spans(self._pool.workers, self._pool.task_seconds):
            lane, spans = found
            whole = len(cell.lanes) == 1 and spans == [(0, cell.target)] and cell.target <= lane.pace.block
            if whole:
                future = self._pool.submit(_run_whole, handle, lane.names, cell.target)
            else:
                future = self._pool.submit(run_spans, handle, lane.names, spans, lane.pace.block)
            self._running[future] = _Task(cell=cell, blocks=found, whole=whole)
            self._submitted[cell] += 1
        elif cell.simulated and not cell.finishing:
            cell.finishing = True
            self._running[self._pool.submit(shares_of, handle, cell.totals, cell.target)] = _Task(cell=cell)
        else:
            return False
        return True

    def _receive(self, task: _Task, value: Any, seconds: float) -> None:
        if task.blocks is None:
            task.cell.receive_shares(value)
            return
        self._timed.add(task.cell)
        if task.whole:
            tallies, shares = value
            task.cell.receive(*task.blocks, [tallies], seconds)
            task.cell.receive_shares(shares)
        else:
            task.cell.receive(*task.blocks, value, seconds)


def _run_whole(
    job: Job, names: tuple[str, ...], replicates: int
) -> tuple[dict[str, Tally], dict[str, Share]]:
    """A cell of one block, in one task. Sending it to a worker twice would cost a good part of its time."""
    (tallies,) = job.run(names, [(0, replicates)])
    return tallies, shares_of(job, tallies, replicates)
