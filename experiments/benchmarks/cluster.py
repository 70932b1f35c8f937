"""What a task costs on Dask, and how many workers one client keeps busy. Everything runs on loopback.

    python -m experiments.benchmarks.cluster [--threads 500] [--seconds 120]

Two workers do a real run. Then a cluster of many threads stands in for a large one: its tasks are scheduled, sent,
returned and merged as ever, but sleep for as long as their blocks would take and return one real block's totals.
"""

import argparse
import contextlib
import copy
import logging
import sys
import time
from functools import partial
from pathlib import Path
from unittest import mock

import distributed

import biasvar
from biasvar._simulate.blocks import run_spans
from biasvar._simulate.plan import CellPlan
from experiments.benchmarks.measuring import Figure, reported, seconds

EXAMPLE = Path(__file__).parents[1] / "reference.yaml"
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
REAL_REPLICATES = 40_000_000


class SimulatedError(Exception):
    """Stops a run before it judges totals that are not its own."""


def watched(client, run):
    """The number of tasks, their seconds together, and this process's CPU and elapsed seconds."""
    with distributed.get_task_stream(client) as stream:
        # The scheduler lives in this process, so this counts its work too.
        cpu, elapsed = -time.process_time(), seconds(run)
        cpu += time.process_time()
    steps = [step for task in stream.data for step in task["startstops"] if step["action"] == "compute"]
    return len(stream.data), sum(step["stop"] - step["start"] for step in steps), cpu, elapsed


def task_figures(name, tasks, busy, cpu):
    yield Figure(f"{name}: a task's mean length, s", busy / tasks)
    yield Figure(f"{name}: client and scheduler per task, ms", 1e3 * cpu / tasks)


def sleeping(replicate_seconds):
    """A stand-in for the function that a task calls."""

    def simulate(cell, names, spans):
        if "tallies" not in vars(cell):  # those of the second block, since the first holds the stored samples
            estimators = [cell.estimators[name] for name in names]
            block = estimators[0].sizes.block
            vars(cell)["tallies"] = run_spans(cell.problem, estimators, [(block, 2 * block)])[0]
        time.sleep(replicate_seconds * (spans[-1][1] - spans[0][0]))
        return [copy.deepcopy(cell.tallies) for _ in spans]  # a pickle would hold one object only once

    return simulate


def run_asleep(client, replicates, replicate_seconds):
    def stop_at_end(done, total):
        if done == total:
            raise SimulatedError

    stand_in = mock.patch.object(CellPlan, "simulate", sleeping(replicate_seconds))
    with stand_in, contextlib.suppress(SimulatedError):
        biasvar.run(EXAMPLE, overrides={"replicates": replicates}, scheduler=client, progress=stop_at_end)


def figures(threads, duration):
    real = partial(biasvar.run, EXAMPLE, overrides={"replicates": REAL_REPLICATES})
    with distributed.Client(n_workers=2, threads_per_worker=1, **LOOPBACK) as client:
        biasvar.run(EXAMPLE, scheduler=client)
        tasks, busy, cpu, elapsed = watched(client, partial(real, scheduler=client))
    yield from task_figures("two workers", tasks, busy, cpu)
    yield Figure("two workers: time over that of two local ones", elapsed / seconds(real, jobs=2))

    name, replicate_seconds = f"{threads} sleeping workers", busy / REAL_REPLICATES
    replicates = int(threads * duration / replicate_seconds)
    with distributed.Client(n_workers=2, threads_per_worker=threads // 2, **LOOPBACK) as client:
        biasvar.run(EXAMPLE, scheduler=client)
        tasks, busy, cpu, elapsed = watched(
            client, partial(run_asleep, client, replicates, replicate_seconds)
        )
    yield from task_figures(name, tasks, busy, cpu)
    yield Figure(f"{name}: workers that this cost allows", busy / cpu, at_least=threads)
    yield Figure(f"{name}: busy on average, from start to end", busy / elapsed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--threads", type=int, default=500, help="of the large cluster")
    parser.add_argument("--seconds", type=float, default=120, help="of work for each of them")
    options = parser.parse_args()
    return reported(figures(options.threads, options.seconds))


if __name__ == "__main__":
    sys.exit(main())
