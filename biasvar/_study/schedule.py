"""Feeds the cells' tasks to a pool, with a bounded number in flight."""

from collections.abc import Callable
from functools import partial
from typing import Any

from biasvar._engine.blocks import Job
from biasvar._engine.pools import Pool
from biasvar._study.conclude import conclude
from biasvar._study.limits import stores_covariance
from biasvar._study.progress import CellProgress

TICK_SECONDS = 0.2


class Schedule:
    def __init__(self, cells: list[CellProgress], pool: Pool) -> None:
        self._pool = pool
        self._queue = [cell for cell in reversed(cells) if not cell.finished]
        self._handles: dict[CellProgress, Any] = {}  # of the cells under way
        self._running: dict[Any, Callable[[Any, float], None]] = {}

    def run(self, tick: Callable[[list[CellProgress]], None]) -> None:
        """`tick` is called several times a second, with the cells under way."""
        while self._queue or self._handles:
            while self._has_room() and self._submit():
                pass
            for future in self._pool.wait(self._running, TICK_SECONDS):
                self._running.pop(future)(*self._pool.result(future))
            tick(list(self._handles))
            self._handles = {cell: handle for cell, handle in self._handles.items() if not cell.finished}

    def _has_room(self) -> bool:
        # Results that wait for a slow earlier block count too, or they would pile up.
        waiting = sum(len(lane.waiting) for cell in self._handles for lane in cell.lanes)
        limit = self._pool.capacity
        return not self._running or (len(self._running) < limit and waiting < 2 * limit)

    def _submit(self) -> bool:
        if any(self._submit_for(cell) for cell in self._handles):
            return True
        if not self._queue:
            return False
        cell = self._queue.pop()
        self._handles[cell] = self._pool.share(cell.plan.job)
        return self._submit_for(cell)

    def _submit_for(self, cell: CellProgress) -> bool:
        handle = self._handles[cell]
        if found := cell.next_spans(self._pool.workers):
            lane, spans = found
            self._running[self._pool.submit(Job.run, handle, lane.names, spans)] = partial(
                cell.receive, lane, spans
            )
        elif cell.simulated and not cell.concluding:
            cell.concluding = True
            covariance = stores_covariance(cell.plan.settings, cell.plan.job.problem.p)
            future = self._pool.submit(conclude, handle, cell.totals, cell.target, covariance)
            self._running[future] = lambda summaries, seconds: cell.concluded(summaries)
        else:
            return False
        return True
