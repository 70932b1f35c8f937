"""Handing the cells' tasks to a pool of workers, with a bounded number in flight.

A task either runs some blocks of a cell (`blocks.py`), or turns its totals into results (`collect.py`). What comes back
goes to the cell's state (`state.py`), which decides what is left to do.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from biasvar._metrics.accumulators import Tally
from biasvar._simulate.blocks import Span, run_blocks, run_spans
from biasvar._simulate.collect import EstimatorResult, estimator_results
from biasvar._simulate.plan import CellPlan
from biasvar._simulate.state import CellState, Lane
from biasvar._simulate.workers import Pool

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
