"""How often the checks of binomial and Poisson responses cry wolf, and whether they catch planted faults.

    python -m experiments.calibration.likelihood [--seeds 100] [--fault-seeds 20] [--only NAME …]

Prints Markdown tables, and exits with 1 if a target is missed.
"""

import sys

import biasvar
from experiments.calibration import rates
from experiments.calibration.faults import LIKELIHOOD_FAULTS

# Bounds are cautious, so a budget of 0.5 is tried too, at which they do raise alarms.
BUDGETS = (0.5, *rates.BUDGETS)

_FITS = {"mle": {"kind": "mle"}, "firth": {"kind": "firth"}, "ridge": {"kind": "ridge", "alpha": 1}}
_COMMON = {
    "replicates": 2000,
    "problem_seed": 1,
    "estimators": _FITS,
    "truth": {"theta": [0.5], "intercept": -0.5},
}
_FIVE = {"kind": "matrix", "rows": [[-2], [-1], [0], [1], [2]]}
_RANDOM = {
    "design": {"kind": "gaussian", "n": 30, "dim": 2, "sampling": "random"},
    "truth": {"theta": [1, -0.5], "intercept": -0.5},
    "test": {"size": 100},
}
STUDIES = {
    "five trials": _COMMON | {"family": "binomial", "design": _FIVE},
    "five groups of 8 trials": _COMMON | {"family": {"kind": "binomial", "trials": 8}, "design": _FIVE},
    "five counts, with exposure": _COMMON
    | {"family": {"kind": "poisson", "exposure": "1 + x/4"}, "design": _FIVE},
    "30 trials, random design": _COMMON | _RANDOM | {"family": "binomial"},
    "30 counts, random design": _COMMON | _RANDOM | {"family": "poisson"},
}
WITH_FAULTS = ("five groups of 8 trials", "30 trials, random design")


def least_failing_budget(study, seed):
    """Return the smallest `checks.false_alarm` at which this run would fail."""
    checks = biasvar.run(STUDIES[study] | {"seed": seed}, jobs=1)["checks"]
    # Every path has one value, so each check has one share of the budget, or none if no chance is involved.
    return float(checks["p_value"].min()) * checks.attrs["false_alarm"] / checks.attrs["level"]


def failed_checks(fault, study, seed):
    """Return the names of the checks that fail under this fault."""
    with LIKELIHOOD_FAULTS[fault]():
        rows = biasvar.verdicts(biasvar.run(STUDIES[study] | {"seed": seed}, jobs=1))
    return set(rows.loc[rows["verdict"] == "fail", "check"])


def main():
    arguments, met = rates.parse_arguments(__doc__, STUDIES, seeds=100, fault_seeds=20), True
    rates.print_header("study", f"alarms in {arguments.seeds} runs at 0.5", "at 0.05", "at 0.001")
    for study in (name for name in STUDIES if name in arguments.only):
        found = rates.over_seeds(least_failing_budget, study, seeds=arguments.seeds, jobs=arguments.jobs)
        alarms = {budget: sum(each < budget for each in found) for budget in BUDGETS}
        met &= all(rates.within_budget(count, len(found), budget) for budget, count in alarms.items())
        rates.print_row(study, *alarms.values())
    may_miss = [(fault, study) for fault in LIKELIHOOD_FAULTS for study in WITH_FAULTS if "scaled" in fault]
    met &= rates.print_power(failed_checks, LIKELIHOOD_FAULTS, WITH_FAULTS, arguments, may_miss)
    return rates.exit_status(met)


if __name__ == "__main__":
    sys.exit(main())
