"""Choosing the workers for a study, and trusting those in other processes only once they have passed a trial.

A pickle cannot carry everything: an environment variable, a file or a setting inside a library may differ on a worker,
and a generator that users' code keeps between calls would repeat its numbers on each. So the caller and every worker
run the same short trial. If they disagree, or the code cannot be sent, the run stays in the caller's process.
"""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import loky
import numpy as np

from biasvar._errors import BiasvarWarning
from biasvar._metrics.accumulators import to_record
from biasvar._simulate.blocks import run_blocks
from biasvar._simulate.identity import with_user_code
from biasvar._simulate.plan import CellPlan, Plan
from biasvar._simulate.workers import Pool, Processes, Task, Threads, Unfaithful, timed

# From this many cells, theory and checks are most of the work, and they hold the interpreter's lock.
MANY_CELLS = 24
# Threads lose a tenth to that lock. Past this many draws, some seconds' worth, processes repay their start.
MANY_DRAWS = 4e8
SMALL_DESIGN = 50_000
# The caller and each worker simulate these again for every cell, so they are few.
TRIAL_REPLICATES = 4


def local_workers(jobs: int | None) -> int:
    """Return the number of workers that `jobs` asks for. By default it is one for each core."""
    return loky.cpu_count() if jobs in (None, -1) else jobs or 1


def pool_for(plan: Plan, jobs: int | None, scheduler: Any) -> Pool:
    """Return the workers for a run. Those in other processes must pass a trial before they run users' code."""
    if scheduler is not None:
        from biasvar._simulate.cluster import Cluster

        return Verified(Cluster(scheduler))
    if (workers := local_workers(jobs)) == 1:
        return Pool()
    return Verified(Processes(workers)) if _suits_processes(plan) else Threads(workers)


def _trial(cell: CellPlan) -> dict[str, Any]:
    """Return the totals of the first few replicates, for each estimator whose numbers depend on users' code."""
    return {
        name: to_record(run_blocks(cell, (name,), [(0, TRIAL_REPLICATES)])[0][name])
        for name in with_user_code(cell)
    }


def _suits_processes(plan: Plan) -> bool:
    """Return whether worker processes would be faster than threads, which start at once but share one lock."""
    subjects = (subject for cell in plan.cells for subject in cell.subjects)
    if len(plan.cells) >= MANY_CELLS or any(
        each.prepared.execution.one_by_one or each.detail.further.own for each in subjects
    ):
        return True
    # Users' designs and noises hold the lock too, and take turns at the global generators.
    if any("function" in (cell.settings.design.kind, cell.settings.noise.kind) for cell in plan.cells):
        return True
    problems = [(cell.cap, cell.problem) for cell in plan.cells]
    draws = sum(count * problem.n * (1 + problem.dim if problem.random else 1) for count, problem in problems)
    # Every task for a process carries its design, and a large one spends its time outside the lock anyway.
    return draws >= MANY_DRAWS and all(problem.n * problem.p <= SMALL_DESIGN for _, problem in problems)


class Verified(Pool):
    """A pool that hands its tasks to another pool, until one of that pool's workers fails a trial."""

    def __init__(self, remote: Pool) -> None:
        self._remote = remote
        self._pool = remote  # where new tasks go
        # The task, the object and the arguments of each remote future, in case it must be run again here.
        self._sent: dict[Any, tuple[Any, ...]] = {}
        self.workers = remote.workers

    @property
    def task_seconds(self) -> float:
        return self._pool.task_seconds

    @property
    def capacity(self) -> int:
        return self._pool.capacity

    @property
    def cell_capacity(self) -> int:
        return self._pool.cell_capacity

    def share(self, item: Any) -> tuple[Any, Any]:
        if self._pool is self._remote:
            try:
                # The trial comes before the pickle, so that any state that it changes makes the workers disagree.
                return item, self._remote.share(_OnTrial(item, _trial(item)))
            except Unfaithful as reason:
                self._stay_here(reason)
        return item, None

    def submit(self, task: Task, handle: Any, *arguments: Any) -> Any:
        item, remote_handle = handle
        if self._pool is not self._remote:
            return self._pool.submit(task, item, *arguments)
        future = self._remote.submit(_after_trial, remote_handle, task, *arguments)
        self._sent[future] = task, item, *arguments
        return future

    def wait(self, futures: Collection[Any], timeout: float) -> Collection[Any]:
        done = (self._remote if self._sent else self._pool).wait(futures, timeout)
        self.workers = self._pool.workers  # a cluster's may come and go
        return done

    def result(self, future: Any) -> tuple[Any, float]:
        if (call := self._sent.pop(future, None)) is None:
            return super().result(future)
        try:
            return self._remote.result(future)
        except Unfaithful as reason:
            self._stay_here(reason)
            return timed(*call)

    def close(self) -> None:
        self._remote.close()

    def _stay_here(self, reason: Unfaithful) -> None:
        if self._pool is self._remote:
            self._pool = Pool()
            warnings.warn(
                f"{reason}, so the run stays in this process, on one core", BiasvarWarning, stacklevel=1
            )


@dataclass
class _OnTrial:
    """A cell's plan on a worker, with the caller's numbers for its trial."""

    cell: CellPlan
    expected: dict[str, Any]
    differing: list[str] | None = None  # None until this worker has run the trial


def _after_trial(shared: _OnTrial, task: Task, *arguments: Any) -> Any:
    """Run a task on a worker, unless that worker's trial disagrees with the caller's."""
    if shared.differing is None:
        try:
            found = _trial(shared.cell)
        except Exception as error:
            raise Unfaithful(f"your code fails on a worker ({error})") from None
        shared.differing = [name for name in found if not _agree(found[name], shared.expected[name])]
    if shared.differing:
        raise Unfaithful(
            f"{', '.join(shared.differing)}: a worker gets other numbers than this process (the code has an "
            "unseeded generator, keeps state between calls, or depends on something that workers lack)"
        )
    return task(shared.cell, *arguments)


def _agree(found: Any, expected: Any) -> bool:
    """Return whether two trials have the same numbers, up to the rounding of another kind of processor."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return found.keys() == expected.keys() and all(_agree(found[key], expected[key]) for key in found)
    if isinstance(found, list | tuple) and isinstance(expected, list | tuple):
        return len(found) == len(expected) and all(map(_agree, found, expected))
    found, expected = np.asarray(found), np.asarray(expected)
    if found.dtype.kind not in "biuf" or expected.dtype.kind not in "biuf":
        return found.dtype.kind == expected.dtype.kind  # an error's text may name the machine's own files
    scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
    return found.shape == expected.shape and np.allclose(
        found, expected, 0, 1e-6 * scale + 1e-12, equal_nan=True
    )
