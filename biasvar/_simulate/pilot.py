"""Forecasting a run's time and memory for `--dry-run`, by measuring a few batches of a few cells."""

import contextlib
import math
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import psutil

from biasvar._config import Study
from biasvar._errors import BiasvarWarning
from biasvar._metrics.accumulators import Tally
from biasvar._simulate.collect import estimator_results
from biasvar._simulate.memory import result_bytes
from biasvar._simulate.plan import CellPlan, Plan, make_plan
from biasvar._simulate.schedule import CellState
from biasvar._simulate.threads import single_threaded
from biasvar._simulate.warnings import before_run
from biasvar._simulate.workers import timed
from biasvar._user_code.functions import exits_as_errors, modules_beside

PILOT_CELLS = 5
# Past the replicates that are stored or checked one by one, where a batch costs what all later ones do.
LATE = 2**30
QUICK_SECONDS = 0.05
# The libraries that save and draw, which are loaded once the workers are done.
SAVING_BYTES = 100e6


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """What a run of this plan is expected to take."""

    plan: Plan
    warnings: list[BiasvarWarning]
    seconds: float
    memory: float  # bytes at the peak
    pilot_seconds: float


def forecast(study: Study, workers: int, allowed_modules: Sequence[str]) -> Forecast:
    """Plan the study, and try cells of evenly spaced sizes. The others' times are interpolated."""
    with single_threaded, exits_as_errors(), modules_beside(study.folder, allowed_modules):
        plan, planning = timed(make_plan, study, allowed_modules)
        warnings, start = before_run(plan), time.perf_counter()
        sizes = np.array([cell.problem.n * cell.problem.p * cell.cap for cell in plan.cells], dtype=float)
        tried = np.argsort(sizes)[np.unique(np.linspace(0, len(sizes) - 1, PILOT_CELLS).round().astype(int))]
        with _memory_readings() as readings:
            costs = np.interp(sizes, sizes[tried], [_cell_seconds(plan.cells[index]) for index in tried])
    planned, working = readings[0], max(readings) - readings[0]
    result = result_bytes([cell.subjects for cell in plan.cells], max(cell.cap for cell in plan.cells))
    # The file is built in memory, beside the result. Its padding is compressed to next to nothing.
    file = sum(result_bytes([cell.subjects], cell.cap) for cell in plan.cells)
    saving = readings[-1] - planned + SAVING_BYTES + result + file
    return Forecast(
        plan=plan,
        warnings=warnings,
        seconds=planning + costs.sum() / workers,
        memory=planned + max(workers * working, saving),
        pilot_seconds=time.perf_counter() - start,
    )


@contextlib.contextmanager
def _memory_readings() -> Iterator[list[int]]:
    """Yield a list that gets this process's resident bytes now, every few milliseconds, and at the end."""
    process, done = psutil.Process(), threading.Event()
    readings = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            readings.append(process.memory_info().rss)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield readings
    finally:
        done.set()
        thread.join()
        readings.append(process.memory_info().rss)


def _cell_seconds(cell: CellPlan) -> float:
    """Return the time of a whole cell on one worker, from its first batch, a late one, and making its results."""
    tallies: dict[str, Tally] = {}
    seconds = 0.0
    for lane in CellState(cell).lanes:
        count = min(lane.sizes.batch, cell.cap, 8 if lane.sizes.block <= 32 else cell.cap)
        (first,), early = timed(cell.simulate, lane.names, [(0, count)])
        tallies |= first
        # Some observers see only the first replicates, which therefore cost more.
        limits = [observer.limit for name in lane.names for observer in cell.estimators[name].observers]
        costly = int(min(cell.cap, max([count, *(limit for limit in limits if limit < math.inf)])))
        seconds += early * costly / count
        if cell.cap > costly:
            quick = early < QUICK_SECONDS
            length = lane.sizes.block if quick and count == lane.sizes.batch else count
            # A short block is timed again: its first run pays for cold caches.
            late = [(LATE, LATE + length)]
            best = min(timed(cell.simulate, lane.names, late)[1] for _ in range(3 if quick else 1))
            seconds += best * (cell.cap - costly) / length
    return seconds + len(cell.stopping_points) * timed(estimator_results, cell, tallies, cell.cap)[1]
