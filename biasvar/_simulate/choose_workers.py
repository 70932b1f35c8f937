"""Choosing the workers for a study: the calling thread, threads, processes or a Dask cluster."""

from typing import Any

import loky

from biasvar._metrics.accumulators import to_record
from biasvar._simulate.blocks import run_blocks
from biasvar._simulate.identity import with_user_code
from biasvar._simulate.plan import CellPlan, Plan
from biasvar._simulate.workers import Pool, Processes, Threads, Verified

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

        return Verified(Cluster(scheduler), _trial)
    if (workers := local_workers(jobs)) == 1:
        return Pool()
    return Verified(Processes(workers), _trial) if _suits_processes(plan) else Threads(workers)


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
