"""How often the smoothers' verdicts cry wolf, whether their standard errors are right, and whether faults are caught.

    python -m experiments.calibration.smoothers [--seeds 60] [--fault-seeds 20] [--only NAME …]

Prints Markdown tables, and exits with 1 if a target is missed.
"""

import sys
from dataclasses import replace
from unittest import mock

import biasvar
from biasvar._estimators.registry import GLS, KernelRidge, NearestNeighbors
from experiments.calibration import rates

STUDY = {
    "design": {"kind": "uniform", "n": 30},
    "features": {"kind": "polynomial", "degree": 3},
    "truth": {"function": "sin(2*pi*x)"},
    "noise": {"sigma": 0.3},
    # Drawn test points would add an error of their own to the standard errors, which points.py calibrates.
    "test": {"rows": [[(k + 0.5) / 40] for k in range(40)]},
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
_ALL = STUDY | {"estimators": ESTIMATORS}
SCENARIOS = {
    "white": (_ALL, (1000,)),
    "correlated, unequal": (_ALL | CORRELATED, (1000,)),
    "student 5": (_ALL | {"noise": {"sigma": 0.3, "kind": "student", "df": 5}}, (200,)),
    "random design": (_ALL | RANDOM, (100,)),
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
FAULT_DESIGNS = {"fixed design": {"replicates": 10_000}, "random design": RANDOM | {"replicates": 2500}}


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
        return rates.fails(biasvar.run(config, jobs=1))


def main():
    arguments = rates.parse_arguments(__doc__, SCENARIOS, seeds=60, fault_seeds=20)
    met = rates.print_false_alarms(SCENARIOS, arguments)
    met &= rates.print_power(caught, FAULTS, FAULT_DESIGNS, arguments)
    return rates.exit_status(met)


if __name__ == "__main__":
    sys.exit(main())
