"""Handing the cells' tasks to a pool of workers, with a bounded number in flight.

A task either runs some blocks of a cell (`blocks.py`), or turns its totals into results (`collect.py`). What comes back
goes to the cell's state (`state.py`), which decides what is left to do.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from biasvar._metrics.accumulators import Tally, from_record, to_record
from biasvar._simulate.batches import BatchSizes
from biasvar._simulate.blocks import RunningTotals, Span, run_blocks, run_spans, task_spans
from biasvar._simulate.collect import EstimatorResult, estimator_results
from biasvar._simulate.identity import FirstBlock
from biasvar._simulate.plan import CellPlan
from biasvar._simulate.precision import Precise
from biasvar._simulate.workers import Pool

# How far each cell of a run has come.
#
# A `CellState` says which replicates are still to be simulated, and merges the totals that come back. It holds an
# `EstimatorState` for each estimator, which is what a checkpoint stores. Nothing here knows of workers or files.


# Towards the end of a cell, tasks shrink by up to this factor, so that the workers finish together.
MOST_SHRINKING = 8


@dataclass(frozen=True, kw_only=True)
class EstimatorState:
    """The work that has been done for one estimator in one cell."""

    done: int = 0  # replicates in whole blocks
    totals: RunningTotals = field(default_factory=RunningTotals)  # of those
    result: EstimatorResult | None = None  # at the latest stopping point, unless it has gone on since
    first_block: FirstBlock | None = None  # if users' code had a part in it

    @property
    def reached(self) -> int:
        """The number of replicates simulated, counting a last partial block."""
        return max(self.done, self.result.replicates if self.result else 0)

    def to_record(self) -> dict[str, Any]:
        """Return the state as plain values and arrays, for a checkpoint."""
        return {
            "done": self.done,
            "totals": to_record(vars(self.totals)),
            "result": self.result and self.result.to_record(),
            "first_block": self.first_block and vars(self.first_block),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "EstimatorState":
        return cls(
            done=record["done"],
            totals=RunningTotals(**from_record(record["totals"])),
            result=record["result"] and EstimatorResult.from_record(record["result"]),
            first_block=record["first_block"] and FirstBlock(**record["first_block"]),
        )


@dataclass(kw_only=True)
class Lane:
    """Estimators that share a task and its draws, since they have equal batch sizes and have come equally far."""

    names: tuple[str, ...]
    sizes: BatchSizes
    merged: int  # replicates whose totals are in
    submitted: int  # replicates that have been handed out
    block_seconds: float = math.inf  # by the latest task. Until one returns, a task is a single block.
    # Totals that came back before an earlier block's, by their first replicate.
    waiting: dict[int, tuple[list[Span], list[dict[str, Tally]]]] = field(default_factory=dict)


class CellState:
    """One cell on its way from one stopping point to the next.

    Attributes:
        target: the number of replicates at the stopping point that it is heading for.
        lanes: the estimators that have no result there yet. The cell is finished when there are none.
        changed: whether it holds work that no checkpoint has.
    """

    def __init__(
        self,
        plan: CellPlan,
        stored: dict[str, EstimatorState] | None = None,
        replayable: Collection[str] = (),
    ) -> None:
        """Start from the stored work, if any. The estimators in `replayable` keep a hash of their first block."""
        self.plan, self._replayable = plan, replayable
        self.estimators = dict(stored or dict.fromkeys(plan.estimators, EstimatorState()))
        self.changed = False
        # Stored work has passed every earlier stopping point already.
        reached = max(each.reached for each in self.estimators.values())
        self._head_for(next((count for count in plan.stopping_points if count >= reached), plan.cap))

    def _head_for(self, target: int) -> None:
        """Set the target, and go on to the next stopping point if this one is reached and is not precise enough."""
        self.target = target
        self._running: dict[str, RunningTotals] = {}  # with any partial block, unlike the estimators' states
        together: dict[tuple[BatchSizes, int], list[str]] = {}
        for name, state in self.estimators.items():
            if not (state.result and state.result.replicates == target):
                together.setdefault((self.plan.estimators[name].sizes, state.done), []).append(name)
                self._running[name] = state.totals
        self.lanes = [
            Lane(names=tuple(names), sizes=sizes, merged=done, submitted=done)
            for (sizes, done), names in together.items()
        ]
        if not self.lanes and target < self.plan.cap and self.precise is Precise.NOT_YET:
            self._head_for(next(count for count in self.plan.stopping_points if count > target))

    @property
    def finished(self) -> bool:
        return not self.lanes

    @property
    def at_target(self) -> bool:
        """Whether all totals up to the target are in, so that they can be turned into results."""
        return all(lane.merged == self.target for lane in self.lanes)

    @property
    def totals(self) -> dict[str, Tally]:
        """The totals of the estimators that are being simulated."""
        return {name: totals.merged() for name, totals in self._running.items()}

    @property
    def results(self) -> dict[str, EstimatorResult]:
        return {name: state.result for name, state in self.estimators.items() if state.result}

    @property
    def fits_done(self) -> int:
        """The replicates done so far, summed over the estimators."""
        missing = sum((self.target - lane.merged) * len(lane.names) for lane in self.lanes)
        return self.target * len(self.estimators) - missing

    @property
    def precise(self) -> Precise | None:
        """How the least precise result stands to the config's `precision`, or None if there is none."""
        if not (goal := self.plan.goal):
            return None
        return min(goal.judge(each.variables, each.replicate_mcse) for each in self.results.values())

    def next_spans(self, workers: int, task_seconds: float) -> tuple[Lane, list[Span]] | None:
        """Hand out the replicates of a task that should take about `task_seconds`, if any are left."""
        for lane in self.lanes:
            if blocks_left := len(range(lane.submitted, self.target, lane.sizes.block)):
                full = int(task_seconds / lane.block_seconds)
                wanted = max(min(full, blocks_left // (2 * workers)), full // MOST_SHRINKING, 1)
                spans = task_spans(lane.submitted, self.target, lane.sizes.block, wanted)
                lane.submitted = spans[-1][1]
                return lane, spans
        return None

    def receive_totals(
        self, lane: Lane, spans: list[Span], blocks: list[dict[str, Tally]], seconds: float
    ) -> None:
        """Take in a task's totals. They are merged in the order of the replicates, whatever the order of arrival."""
        lane.block_seconds = max(seconds, 1e-6) / len(range(spans[0][0], spans[-1][1], lane.sizes.block))
        lane.waiting[spans[0][0]] = spans, blocks
        while lane.merged in lane.waiting:
            for (start, stop), tallies in zip(*lane.waiting.pop(lane.merged), strict=True):
                for name, tally in tallies.items():
                    self._merge(name, tally, start, stop)
                lane.merged = stop

    def _merge(self, name: str, tally: Tally, start: int, stop: int) -> None:
        plan, state = self.plan.estimators[name], self.estimators[name]
        if start == 0 and name in self._replayable:
            state = replace(state, first_block=FirstBlock.of(plan, stop, tally))
        self._running[name] = self._running[name].plus(tally, stop, plan.sizes.block)
        # A partial block is never stored, so that a longer run can redo it whole.
        if stop % plan.sizes.block == 0:
            state = replace(state, done=stop, totals=self._running[name], result=None)
            self.changed = True
        self.estimators[name] = state

    def receive_results(self, results: dict[str, EstimatorResult]) -> None:
        """Take in the results at the target, and either finish or head for the next stopping point."""
        for name, result in results.items():
            self.estimators[name] = replace(self.estimators[name], result=result)
        self.changed = True
        self._head_for(self.target)


TICK_SECONDS = 0.2
# Until a cell is timed its tasks are single blocks. So few go out at a time, or a large cluster would get thousands.
UNTIMED_TASKS_PER_TICK = 16


@dataclass(frozen=True, kw_only=True)
class _Task:
    """What a task in flight was asked to do."""

    cell: CellState
    blocks: tuple[Lane, list[Span]] | None = None  # the blocks that it runs, if any
    collects: bool = False  # whether it makes the cell's results


class Schedule:
    """The tasks of one run. Cells are started in order, and only as many as it takes to keep the workers busy."""

    def __init__(self, cells: list[CellState], pool: Pool) -> None:
        self._pool = pool
        self._queue = [cell for cell in reversed(cells) if not cell.finished]
        self._handles: dict[CellState, Any] = {}  # by which workers get the plans of the cells under way
        self._running: dict[Any, _Task] = {}  # by future
        self._timed: set[CellState] = set()  # cells from which a task has returned
        self._collecting: set[CellState] = set()  # cells whose results are being made
        self._submitted: Counter[CellState] = Counter()

    def run(self) -> Iterator[list[CellState]]:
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
        # Totals that wait for a slow earlier block count too, or they would pile up.
        waiting = sum(len(lane.waiting) for cell in self._handles for lane in cell.lanes)
        limit = self._pool.capacity
        return not self._running or (len(self._running) < limit and waiting < 2 * limit)

    def _submit(self) -> CellState | None:
        """Submit one task if there is any, and return its cell."""
        if served := next(filter(self._submit_for, self._handles), None):
            return served
        if not self._queue or len(self._handles) >= self._pool.cell_capacity:
            return None
        cell = self._queue.pop()
        self._handles[cell] = self._pool.share(cell.plan)
        return cell if self._submit_for(cell) else None

    def _submit_for(self, cell: CellState) -> bool:
        """Submit this cell's next task, and return whether it had one."""
        # Until one is timed, a task is a single block, and a cluster's long queue would fill with those.
        if cell not in self._timed and self._submitted[cell] >= 2 * self._pool.workers:
            return False
        handle = self._handles[cell]
        if blocks := cell.next_spans(self._pool.workers, self._pool.task_seconds):
            lane, spans = blocks
            whole = len(cell.lanes) == 1 and spans == [(0, cell.target)] and cell.target <= lane.sizes.block
            if whole:
                future = self._pool.submit(_run_and_collect, handle, lane.names, cell.target)
            else:
                future = self._pool.submit(run_spans, handle, lane.names, spans, lane.sizes.block)
            self._running[future] = _Task(cell=cell, blocks=blocks, collects=whole)
            self._submitted[cell] += 1
        elif cell.at_target and cell not in self._collecting:
            self._collecting.add(cell)
            future = self._pool.submit(estimator_results, handle, cell.totals, cell.target)
            self._running[future] = _Task(cell=cell, collects=True)
        else:
            return False
        return True

    def _receive(self, task: _Task, value: Any, seconds: float) -> None:
        totals, results = value if task.blocks and task.collects else (value, value)
        if task.blocks:
            self._timed.add(task.cell)
            task.cell.receive_totals(*task.blocks, totals, seconds)
        if task.collects:
            self._collecting.discard(task.cell)
            task.cell.receive_results(results)


def _run_and_collect(
    cell: CellPlan, names: tuple[str, ...], replicates: int
) -> tuple[list[dict[str, Tally]], dict[str, EstimatorResult]]:
    """Run a cell of one block in one task. Sending it to a worker twice would cost a good part of its time."""
    totals = run_blocks(cell, names, [(0, replicates)])
    return totals, estimator_results(cell, totals[0], replicates)
