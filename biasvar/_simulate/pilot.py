"""What a run would cost, from a short pilot."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from biasvar._common_work import COMMON_WORK_BYTES
from biasvar._config import Study
from biasvar._metrics.accumulators import Tally
from biasvar._simulate.blocks import BatchSizes
from biasvar._simulate.collect import shares_of
from biasvar._simulate.memory import Footprint
from biasvar._simulate.plan import CellPlan, Plan, make_plan
from biasvar._simulate.threads import single_threaded
from biasvar._simulate.workers import timed
from biasvar._user_code.functions import exits_as_errors, modules_beside

PILOT_CELLS = 5
# Past the replicates that are stored or checked one by one, where a batch costs what all later ones do.
LATE = 2**30
# Python and the libraries. Those that save and draw are loaded once the workers are done.
LIBRARIES = Footprint(held=130e6, saving=100e6)
SCIKIT_LEARN_BYTES = 60e6


@dataclass(frozen=True, kw_only=True)
class Forecast:
    plan: Plan
    seconds: float
    memory: float
    pilot_seconds: float


def forecast(study: Study, workers: int, allowed_modules: Sequence[str]) -> Forecast:
    with single_threaded, exits_as_errors(), modules_beside(study.folder, allowed_modules):
        plan, planning = timed(make_plan, study, allowed_modules)
        start = time.perf_counter()
        # Cells are tried at evenly spaced sizes, and the others interpolated.
        sizes = np.array(
            [cell.job.problem.n * cell.job.problem.p * cell.looks[-1] for cell in plan.cells], dtype=float
        )
        tried = np.argsort(sizes)[np.unique(np.linspace(0, len(sizes) - 1, PILOT_CELLS).round().astype(int))]
        costs = np.interp(sizes, sizes[tried], [_cell_seconds(plan.cells[index]) for index in tried])
    memory = (LIBRARIES + plan.footprint).peak(workers) + COMMON_WORK_BYTES
    if any(track.subject.prepared.is_outside for cell in plan.cells for track in cell.job.tracks.values()):
        memory += SCIKIT_LEARN_BYTES
    return Forecast(
        plan=plan,
        seconds=planning + costs.sum() / workers,
        memory=memory,
        pilot_seconds=time.perf_counter() - start,
    )


def _cell_seconds(cell: CellPlan) -> float:
    job, replicates = cell.job, cell.looks[-1]
    lanes: dict[BatchSizes, tuple[str, ...]] = {}
    for name in cell.settings.estimators:
        lanes[job.tracks[name].pace] = (*lanes.get(job.tracks[name].pace, ()), name)
    tallies: dict[str, Tally] = {}
    seconds = 0.0
    for pace, names in lanes.items():
        count = min(pace.batch, replicates, 8 if pace.block <= 32 else replicates)
        (first,), early = timed(job.run, names, [(0, count)])
        tallies |= first
        limits = [observer.limit for name in names for observer in job.tracks[name].observers]
        slow = int(min(replicates, max((limit for limit in limits if limit < math.inf), default=0)))
        seconds += early * max(slow, count) / count
        if replicates > max(slow, count):
            length = pace.block if early < 0.05 and count == pace.batch else count
            # A short block is timed again: its first run pays for cold caches.
            runs = [
                timed(job.run, names, [(LATE, LATE + length)])[1] for _ in range(3 if early < 0.05 else 1)
            ]
            seconds += min(runs) * (replicates - max(slow, count)) / length
    return seconds + len(cell.looks) * timed(shares_of, job, tallies, replicates)[1]
