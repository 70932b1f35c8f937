"""Timing and memory for the benchmark. A machine's speed drifts, so rivals take turns and ratios are medians."""

import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CHECKOUT = Path(__file__).parents[2]


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def in_turn(rivals, rounds):
    """Seconds per replicate as (rivals, rounds). Each rival is a function of a count, and that count."""
    for work, count in rivals:
        work(max(count // 100, 2))
    return np.array([[seconds(work, count) / count for work, count in rivals] for _ in range(rounds)]).T


def in_fresh_process(work, *arguments):
    """Return the result of a call in a new process, whose peak memory owes nothing to earlier work."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def peak_megabytes(usage):
    """Return the peak memory in a process's resource usage."""
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 976.5)


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float  # the peak of the largest process


def command(line):
    """Run this `biasvar` command line, and return its time and its peak memory."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "biasvar", *map(str, line)], cwd=CHECKOUT, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(time.perf_counter() - start, peak_megabytes(usage))


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self):
        return (self.at_least or -np.inf) <= self.value <= (self.at_most or np.inf)

    def row(self):
        target = " and ".join(
            f"{sign} {bound:g}" for sign, bound in (("≥", self.at_least), ("≤", self.at_most)) if bound
        )
        return f"| {self.what} | {float(f'{self.value:.3g}'):,g} | {target}{'' if self.met else ' MISSED'} |"


def reported(figures):
    """Print a Markdown table as the figures come. Returns the exit status: 1 if a target is missed."""
    met = True
    print("| figure | measured | target |\n| --- | --- | --- |")
    for figure in figures:
        print(figure.row(), flush=True)
        met &= figure.met
    return int(not met)
