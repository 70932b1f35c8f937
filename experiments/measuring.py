"""Timing and memory for the benchmark. A machine's speed drifts, so rivals take turns and ratios are medians."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

import numpy as np


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def in_turn(rivals, rounds):
    """Seconds per replicate as (rivals, rounds). Each rival is a function of a count, and that count."""
    for work, count in rivals:
        work(max(count // 100, 2))
    return np.array([[seconds(work, count) / count for work, count in rivals] for _ in range(rounds)]).T


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float  # the peak of the largest process
    busy_cores: float


def commands(*lines):
    """Run these `biasvar` command lines side by side."""
    start, cpu, peak = time.perf_counter(), 0.0, 0
    started = [
        subprocess.Popen([sys.executable, "-m", "biasvar", *map(str, line)], stdout=subprocess.DEVNULL)
        for line in lines
    ]
    for process in started:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        cpu, peak = cpu + usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss)
    elapsed = time.perf_counter() - start
    return Usage(elapsed, peak / (1e6 if sys.platform == "darwin" else 976.5), cpu / elapsed)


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
