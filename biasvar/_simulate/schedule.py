"""Deciding what is left to simulate, and handing it to a pool of workers with a bounded number of tasks in flight.

A `CellState` says which replicates a cell still lacks, and merges the totals that come back. It holds an
`EstimatorState` for each estimator, which is what a checkpoint stores. A `Schedule` makes tasks of what is lacking:
a task either runs some blocks of a cell (`blocks.py`), or turns its totals into results (`collect.py`).

Merging is not associative in floating point, so it has a fixed order: the blocks of a group are merged in turn, and
then the groups. A worker can thus merge a whole group by itself, and the bits do not depend on who did.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from biasvar._metrics.accumulators import Tally, from_record, merged_by_name, to_record
from biasvar._simulate.blocks import BatchSizes, ReplicateSpan, Tallies
from biasvar._simulate.collect import EstimatorResult, estimator_results
from biasvar._simulate.identity import FirstBlock
from biasvar._simulate.plan import CellPlan
from biasvar._simulate.precision import Precise
from biasvar._simulate.workers import Pool, Processes, Threads, local_workers

# The bits depend on this number. One merge for so many blocks lets a client keep up with hundreds of workers.
GROUP_BLOCKS = 256
# The most blocks whose totals a task returns side by side.
LOOSE_BLOCKS = 64
# Towards the end of a cell, tasks shrink by up to this factor, so that the workers finish together.
MOST_SHRINKING = 8
TICK_SECONDS = 0.2
# Until a cell is timed its tasks are single blocks. So few go out at a time, or a large cluster would get thousands.
UNTIMED_TASKS_PER_TICK = 16
# From this many cells, theory and checks are most of the work, and they hold the interpreter's lock.
MANY_CELLS = 24
# Threads lose a tenth to that lock. Past this many draws, some seconds' worth, processes repay their start.
MANY_DRAWS = 4e8
# The most numbers that are worth sending: in the design of a long run, and in each of many cells.
SMALL_DESIGN, SMALL_CELL = 50_000, 2_000_000

Receiver = Callable[[Any, float], None]  # it is given a task's value, and the seconds that it took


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
    waiting: dict[int, tuple[list[ReplicateSpan], list[Tallies]]] = field(default_factory=dict)


class CellState:
    """One cell on its way from one stopping point to the next.

    Attributes:
        target: the number of replicates at the stopping point that it is heading for.
        lanes: the estimators that have no result there yet. The cell is finished when there are none.
        changed: whether it holds work that no checkpoint has.
        tasks: how many have been handed out.
        timed: whether one of them has returned.
        collecting: whether its results are being made.
    """

    def __init__(self, plan: CellPlan, stored: dict[str, EstimatorState] | None = None) -> None:
        """Start from the work in a checkpoint, if the run keeps one."""
        self.plan, self.changed = plan, False
        self.estimators = dict(stored or dict.fromkeys(plan.estimators, EstimatorState()))
        # These keep a hash of their first block, by which a later run can tell whether their code has changed.
        self._hashed = plan.with_user_code if stored else []
        self.restart()

    def restart(self, forgetting: Iterable[str] = ()) -> None:
        """Go on from the last whole blocks, as if no task were in flight. Start the named estimators from nothing."""
        self.estimators |= dict.fromkeys(forgetting, EstimatorState())
        self.tasks, self.timed, self.collecting = 0, False, False
        # Stored work has passed every earlier stopping point already.
        reached = max(each.reached for each in self.estimators.values())
        self._head_for(
            next((count for count in self.plan.stopping_points if count >= reached), self.plan.cap)
        )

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
    def totals(self) -> Tallies:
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
    def progress(self) -> int:
        """The fits done, where a cell that stopped early counts as if it had reached its cap."""
        return self.plan.cap * len(self.estimators) if self.finished else self.fits_done

    @property
    def precise(self) -> Precise | None:
        """How the least precise result stands to the config's `precision`, or None if there is none."""
        if not (goal := self.plan.goal):
            return None
        return min(goal.judge(each.variables, each.replicate_mcse) for each in self.results.values())

    def next_spans(self, workers: int, task_seconds: float) -> tuple[Lane, list[ReplicateSpan]] | None:
        """Hand out the replicates of a task that should take about `task_seconds`, if any are left."""
        for lane in self.lanes:
            if blocks_left := len(range(lane.submitted, self.target, lane.sizes.block)):
                full = int(task_seconds / lane.block_seconds)
                wanted = max(min(full, blocks_left // (2 * workers)), full // MOST_SHRINKING, 1)
                spans = _task_spans(lane.submitted, self.target, lane.sizes.block, wanted)
                lane.submitted = spans[-1][1]
                return lane, spans
        return None

    def receive_totals(
        self, lane: Lane, spans: list[ReplicateSpan], blocks: list[Tallies], seconds: float
    ) -> None:
        """Take in a task's totals. They are merged in the order of the replicates, whatever the order of arrival."""
        self.timed = True
        lane.block_seconds = max(seconds, 1e-6) / len(range(spans[0][0], spans[-1][1], lane.sizes.block))
        lane.waiting[spans[0][0]] = spans, blocks
        while lane.merged in lane.waiting:
            for (start, stop), tallies in zip(*lane.waiting.pop(lane.merged), strict=True):
                for name, tally in tallies.items():
                    self._merge(name, tally, start, stop)
                lane.merged = stop

    def _merge(self, name: str, tally: Tally, start: int, stop: int) -> None:
        plan, state = self.plan.estimators[name], self.estimators[name]
        if start == 0 and name in self._hashed:
            state = replace(state, first_block=FirstBlock.of(plan, stop, tally))
        self._running[name] = self._running[name].plus(tally, stop, plan.sizes.block)
        # A partial block is never stored, so that a longer run can redo it whole.
        if stop % plan.sizes.block == 0:
            state = replace(state, done=stop, totals=self._running[name], result=None)
            self.changed = True
        self.estimators[name] = state

    def receive_results(self, results: dict[str, EstimatorResult], seconds: float) -> None:
        """Take in the results at the target, and either finish or head for the next stopping point."""
        for name, result in results.items():
            self.estimators[name] = replace(self.estimators[name], result=result)
        self.changed, self.collecting = True, False
        self._head_for(self.target)

    def receive_both(self, both: tuple[list[Tallies], dict[str, EstimatorResult]], seconds: float) -> None:
        """Take in the totals and the results of a cell that was done in one task."""
        self.receive_totals(self.lanes[0], [(0, self.target)], both[0], seconds)
        self.receive_results(both[1], seconds)


def _task_spans(start: int, end: int, block: int, wanted: int) -> list[ReplicateSpan]:
    """Return about `wanted` blocks from the replicate `start` on: as whole groups if that is many, or else singly."""
    group = GROUP_BLOCKS * block
    if wanted > LOOSE_BLOCKS and start % group == 0 and start + group <= end:
        firsts = range(start, end - group + 1, group)[: max(wanted // GROUP_BLOCKS, 1)]
        return [(first, first + group) for first in firsts]
    next_group = start - start % group + group
    firsts = range(start, min(next_group, end), block)[: min(wanted, LOOSE_BLOCKS)]
    return [(first, min(first + block, end)) for first in firsts]


class Schedule:
    """The tasks of one run. Cells are started in order, and only as many as it takes to keep the workers busy."""

    def __init__(self, cells: list[CellState], pool: Pool) -> None:
        self._cells, self._pool = cells, pool
        self._queue = [cell for cell in reversed(cells) if not cell.finished]
        self._handles: dict[CellState, Any] = {}  # by which workers get the plans of the cells under way
        self._running: dict[Any, Receiver] = {}  # by future

    def run(self) -> Iterator[tuple[list[CellState], int, int]]:
        """Do all the work. Several times a second, yield the cells under way, the fits done and the fits planned."""
        done = sum(cell.progress for cell in self._cells)
        total = sum(cell.plan.cap * len(cell.estimators) for cell in self._cells)
        while self._queue or self._handles:
            untimed = 0
            while untimed < UNTIMED_TASKS_PER_TICK and self._has_room() and (cell := self._submit()):
                untimed += not cell.timed
            done -= sum(cell.progress for cell in self._handles)
            for future in self._pool.wait(self._running, TICK_SECONDS):
                self._running.pop(future)(*self._pool.result(future))
            done += sum(cell.progress for cell in self._handles)
            yield list(self._handles), done, total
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
        if not cell.timed and cell.tasks >= 2 * self._pool.workers:
            return False
        call: tuple[Any, ...]
        receiver: Receiver
        if blocks := cell.next_spans(self._pool.workers, self._pool.task_seconds):
            lane, spans = blocks
            call, receiver = (CellPlan.simulate, lane.names, spans), partial(cell.receive_totals, lane, spans)
            if len(cell.lanes) == 1 and spans == [(0, cell.target)] and cell.target <= lane.sizes.block:
                call, receiver = (_run_and_collect, lane.names, cell.target), cell.receive_both
        elif cell.at_target and not cell.collecting:
            cell.collecting = True
            call = estimator_results, cell.totals, cell.target
            receiver = cell.receive_results
        else:
            return False
        task, *arguments = call
        self._running[self._pool.submit(task, self._handles[cell], *arguments)] = receiver
        cell.tasks += 1
        return True


def _run_and_collect(
    cell: CellPlan, names: tuple[str, ...], replicates: int
) -> tuple[list[Tallies], dict[str, EstimatorResult]]:
    """Run a cell of one block in one task. Sending it to a worker twice would cost a good part of its time."""
    totals = cell.simulate(names, [(0, replicates)])
    return totals, estimator_results(cell, totals[0], replicates)


def pool_for(cells: list[CellPlan], jobs: int | None, scheduler: Any) -> Pool:
    """Return the workers that suit these cells, out of `jobs` local ones or those of a Dask scheduler."""
    if scheduler is not None:
        from biasvar._simulate.cluster import Cluster

        return Cluster(scheduler)
    if (workers := local_workers(jobs)) == 1:
        return Pool()
    return Processes(workers) if _suits_processes(cells) else Threads(workers)


def _suits_processes(cells: list[CellPlan]) -> bool:
    """Return whether worker processes would be faster than threads, which start at once but share one lock."""
    subjects = (subject for cell in cells for subject in cell.subjects)
    if any(each.prepared.is_outside or each.detail.further.own for each in subjects):
        return True
    # Users' designs and noises hold the lock too, and take turns at the global generators.
    if any("function" in (cell.settings.design.kind, cell.settings.noise.kind) for cell in cells):
        return True
    # Every task for a process carries its design and test points, and large ones are worked on outside the lock.
    problems = [cell.problem for cell in cells]
    if len(cells) >= MANY_CELLS:
        return all((each.n + each.facts.test.count) * each.p <= SMALL_CELL for each in problems)
    draws = sum(
        cell.cap * each.n * (1 + each.dim * each.random) for cell, each in zip(cells, problems, strict=True)
    )
    return draws >= MANY_DRAWS and all(each.n * each.p <= SMALL_DESIGN for each in problems)
