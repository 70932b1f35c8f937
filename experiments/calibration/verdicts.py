"""How often verdicts cry wolf, whether standard errors are right, and whether planted faults are caught.

    python -m experiments.calibration.verdicts [--seeds 500] [--fault-seeds 100] [--only NAME …]

Prints Markdown tables, and exits with 1 if a target is missed.
"""

import contextlib
import sys

from experiments.calibration import rates
from experiments.calibration.faults import FAULTS, generalised_least_squares

_SHORT = {"estimators.ridge.lambda.num": 10}
_POLYNOMIAL = {
    "design": {"kind": "uniform", "n": 30, "sampling": "random"},
    "features": {"kind": "polynomial", "degree": 9},
    "truth": {"function": "sin(2*pi*x)"},
}


def _gls(rho):
    """Return changes for a function that fits GLS with this ρ, and claims the true one, 0.6."""
    claim = {"kind": "gls", "rho": 0.6}
    mine = {"kind": "function", "function": generalised_least_squares, "params": {"rho": rho}, "claim": claim}
    return {"noise.rho": 0.6, "estimators": {"mine": mine}}


# Changes to the reference study, and the replicate counts. Outside Gaussian noise on a fixed design, most checks see
# only the first 2,500 replicates, or fewer.
SCENARIOS = {
    "reference": ({}, (100, 2000, 10_000)),
    "student 5": (_SHORT | {"noise.kind": "student", "noise.df": 5}, (100, 2500)),
    "student 3": (_SHORT | {"noise.kind": "student", "noise.df": 3}, (100, 2500)),
    "laplace": (_SHORT | {"noise.kind": "laplace"}, (100, 2500)),
    "correlated, unequal": (_SHORT | {"noise.rho": 0.6, "noise.scale": "1 + abs(x1)"}, (100, 2500)),
    "random design": (_SHORT | {"design.sampling": "random"}, (100, 2500)),
    "100 rows": (_SHORT | {"design.n": 100}, (2000,)),
    "gls": (_gls(0.6), (2000,)),
    "random, degree 9": (_SHORT | _POLYNOMIAL, (100, 2500)),
}

# The studies in which each fault is planted.
SETTINGS = {
    "R = 2,000": {"replicates": 2000},
    "R = 100,000": {"replicates": 100_000},
    "random design, R = 2,500": _SHORT | {"replicates": 2500, "design.sampling": "random"},
}
# By name: the planted fault, if any, and the changes to the study that go with it.
CASES = {name: (name, {}) for name in FAULTS} | {
    "intercept penalised": ("intercept penalised", _SHORT | {"truth.intercept": 1}),
    "noise variance 2% too large, n = 100": ("noise variance 2% too large", {"design.n": 100}),
    "GLS with ρ = 0.5, claimed as 0.6": (None, _gls(0.5) | {"replicates": 2000}),
}
# 30 rows of a few thousand replicates cannot show 2%, and a short run has one block.
MAY_MISS = [
    (case, setting)
    for case in ("noise variance 2% too large", "all blocks on one seed")
    for setting in SETTINGS
    if setting != "R = 100,000"
]


def caught(case, setting, seed):
    """Return whether a run with this fault fails a check."""
    planted, changes = CASES[case]
    with FAULTS[planted]() if planted else contextlib.nullcontext():
        return rates.fails(rates.run_reference(SETTINGS[setting] | changes, seed))


def main():
    arguments = rates.parse_arguments(__doc__, SCENARIOS, seeds=500, fault_seeds=100)
    # Under heavier tails, the real spread is itself too uncertain to hold anything to 10%.
    met = rates.print_false_alarms(
        SCENARIOS, arguments, lambda name: rates.MCSE_TOLERANCE if name == "reference" else float("inf")
    )
    met &= rates.print_power(caught, CASES, SETTINGS, arguments, MAY_MISS)
    return rates.exit_status(met)


if __name__ == "__main__":
    sys.exit(main())
