"""How time and memory grow when a study has ten times the rows, features, cells or estimators.

    python -m experiments.benchmarks.growth [STUDY …]

Each study is a whole run of ridge on a random design, on one core and in a process of its own. Its CPU time is
compared with that of the loop in loops.py. Prints a Markdown table, and exits with 1 if a study takes more than twice
as long, relative to the loop, as the study that it enlarges.
"""

import resource
import sys

import numpy as np
from threadpoolctl import threadpool_limits

from experiments.benchmarks.loops import ALPHAS, ridge_loop, ridge_study, timed, whole_run
from experiments.benchmarks.measuring import in_fresh_process, peak_megabytes

REPLICATES = 500
MOST_GROWTH = 2

_WIDE = ridge_study(50, 200)
_TEN = {f"ridge{k}": {"kind": "ridge", "alpha": (ALPHAS * 1.01**k).tolist()} for k in range(10)}
# By name: the study, the name of the one that it enlarges, and how many runs of the loop it stands for.
STUDIES = {
    "500x100": (ridge_study(500, 100), None, 1),
    "5000x100": (ridge_study(5000, 100), "500x100", 1),
    "200x400": (ridge_study(200, 400), None, 1),
    "50x200": (_WIDE, None, 1),
    "50x2000": (ridge_study(50, 2000), "50x200", 1),
    "cells": (_WIDE | {"sweep": {"noise.sigma": np.linspace(0.5, 2, 10).tolist()}}, "50x200", 10),
    "estimators": (_WIDE | {"estimators": _TEN}, "50x200", 10),
}


def measure(name):
    """Return a study's CPU time, its ratio to the loop's, and the peak memory in MB."""
    study, _, loops = STUDIES[name]
    with threadpool_limits(1):
        whole_run(ridge_study(20, 2), 2)  # loads the libraries
        seconds = timed(whole_run, study, REPLICATES)[0]
        megabytes = peak_megabytes(resource.getrusage(resource.RUSAGE_SELF))
        return seconds, seconds / (loops * timed(ridge_loop, study, REPLICATES)[0]), megabytes


def main(names):
    ratios, met = {}, True
    print("| study | seconds | over the loop's | peak MB |\n" + "| --- " * 4 + "|")
    for name in names:
        seconds, ratios[name], megabytes = in_fresh_process(measure, name)
        is_met = ratios[name] <= MOST_GROWTH * ratios.get(STUDIES[name][1], np.inf)
        ratio = f"{ratios[name]:.2f}{'' if is_met else ' MISSED'}"
        print(f"| {name} | {seconds:.2f} | {ratio} | {megabytes:,.0f} |", flush=True)
        met &= is_met
    return int(not met)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or STUDIES))
