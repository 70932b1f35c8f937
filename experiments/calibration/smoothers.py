"""How often the smoothers' verdicts cry wolf, whether their standard errors are right, and whether faults are caught.

    python -m experiments.calibration.smoothers [--seeds 60] [--fault-seeds 20] [--only NAME …]

Prints Markdown tables, and exits with 1 if a target is missed.
"""

import argparse
import sys
from dataclasses import replace
from unittest import mock

import joblib

import biasvar
from biasvar._estimators.registry import GLS, KernelRidge, NearestNeighbors
from experiments.calibration.verdicts import BUDGETS, POWER, calibrate

STUDY = {
    "design": {"kind": "uniform", "n": 30},
    "features": {"kind": "polynomial", "degree": 3},
    "truth": {"function": "sin(2*pi*x)"},
    "noise": {"sigma": 0.3},
    "test": {"size": 40},
}
CORRELATED = {"noise": {"sigma": 0.3, "rho": 0.6, "scale": "0.5 + x"}}
RANDOM = {"design": {"kind": "uniform", "n": 30, "sampling": "random"}}
ESTIMATORS = {
    # At the least penalty, the kernel matrix's condition number is about 1e9.
    "kernel": {"kind": "kernel_ridge", "width": 0.2, "alpha": [1e-8, 1e-3, 1]},
    "knn": {"kind": "knn", "neighbors": [1, 5, 15]},
    "spline": {"kind": "smoothing_spline", "alpha": [1e-5, 1e-2]},
    "gls": {"kind": "gls", "rho": 0.6, "scale": "0.5 + x", "alpha": [0, 0.1]},
    "liu": {"kind": "liu", "d": 0.5},
}
# Changes to the study, and the replicates.
SCENARIOS = {
    "white": ({}, 1000),
    "correlated, unequal": (CORRELATED, 1000),
    "student 5": ({"noise": {"sigma": 0.3, "kind": "student", "df": 5}}, 200),
    "random design": (RANDOM, 100),
}
# The estimator's class, its entry, the settings that it is really fitted with, and changes to the study.
FAULTS = {
    "width 2% too large": (
        KernelRidge,
        {"kind": "kernel_ridge", "width": 0.2, "alpha": 0.01},
        {"width": 0.204},
        {},
    ),
    "k + 1 neighbours, at k = 10": (
        NearestNeighbors,
        {"kind": "knn", "neighbors": 10},
        {"neighbors": 11},
        {},
    ),
    "ρ = 0.3 for 0.6": (GLS, {"kind": "gls", "rho": 0.6, "scale": "0.5 + x"}, {"rho": 0.3}, CORRELATED),
}
FAULT_DESIGNS = {"fixed": {"replicates": 10_000}, "random": RANDOM | {"replicates": 2500}}


def caught(fault, design, seed):
    kind, entry, wrong, changes = FAULTS[fault]
    right = kind.prepare

    def prepare(spec, context):
        return replace(right(spec, context), fit=right(spec.model_copy(update=wrong), context).fit)

    config = (
        STUDY
        | changes
        | FAULT_DESIGNS[design]
        | {"estimators": {"it": entry}, "seed": seed, "problem_seed": 1}
    )
    with mock.patch.object(kind, "prepare", prepare):
        return bool((biasvar.run(config, jobs=1)["checks/verdict"] == "fail").any())


def _span(ratios):
    return f"{ratios.min():.2f} to {ratios.max():.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=60)
    parser.add_argument("--fault-seeds", type=int, default=20)
    parser.add_argument("--only", nargs="+", choices=[*SCENARIOS, "faults"], default=[*SCENARIOS, "faults"])
    parser.add_argument("-j", "--jobs", type=int, default=-1)
    arguments, met = parser.parse_args(), []

    print("| study | R | runs | alarms at 0.05 | at 0.001 | MCSE over real spread | for bias² |")
    print("| --- " * 7 + "|")
    for name in (name for name in SCENARIOS if name in arguments.only):
        changes, count = SCENARIOS[name]
        study = STUDY | changes | {"estimators": ESTIMATORS, "replicates": count}
        found = calibrate(study, range(arguments.seeds), arguments.jobs)
        met += [found.within_budget(budget) for budget in BUDGETS]
        columns = (
            name,
            f"{count:,}",
            found.runs,
            *found.alarms.values(),
            _span(found.ratios),
            _span(found.bias_ratios),
        )
        print("|", " | ".join(map(str, columns)), "|", flush=True)

    if "faults" in arguments.only:
        runs = arguments.fault_seeds
        print(f"\n| fault | caught in {runs} runs, fixed design | random design |\n| --- | --- | --- |")
        for fault in FAULTS:
            counts = [
                sum(
                    joblib.Parallel(arguments.jobs)(
                        joblib.delayed(caught)(fault, design, seed) for seed in range(runs)
                    )
                )
                for design in FAULT_DESIGNS
            ]
            met += [count >= POWER * runs for count in counts]
            print(f"| {fault} | {counts[0]} | {counts[1]} |", flush=True)
    print("\nEvery target is met." if all(met) else "\nA TARGET IS MISSED.")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
