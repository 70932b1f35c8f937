"""How often the checks of binomial and Poisson responses cry wolf, and whether they catch planted faults.

    python -m experiments.calibration.likelihood [--seeds 100] [--fault-seeds 20]

Prints Markdown tables, and exits with 1 if a target is missed.
"""

import argparse
import sys

import joblib
from scipy import stats

import biasvar
from experiments.calibration.faults import LIKELIHOOD_FAULTS

# Bounds are cautious, so a budget of 0.5 is tried too, at which they do raise alarms.
BUDGETS = (0.5, 0.05, 0.001)
# A rate counts as over its budget when a one-sided binomial test says so at this level.
TEST_LEVEL = 0.001
POWER = 0.95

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
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--fault-seeds", type=int, default=20)
    parser.add_argument("-j", "--jobs", type=int, default=-1)
    arguments, met = parser.parse_args(), []
    parallel = joblib.Parallel(arguments.jobs)

    print(f"| study | alarms in {arguments.seeds} runs at 0.5 | at 0.05 | at 0.001 |")
    print("| --- " * 4 + "|")
    for study in STUDIES:
        found = parallel(joblib.delayed(least_failing_budget)(study, seed) for seed in range(arguments.seeds))
        alarms = [sum(each < budget for each in found) for budget in BUDGETS]
        met += list(stats.binom.sf([count - 1 for count in alarms], len(found), BUDGETS) > TEST_LEVEL)
        print(f"| {study} |", " | ".join(map(str, alarms)), "|", flush=True)

    print(f"\n| fault | caught in {arguments.fault_seeds} runs: {' | '.join(WITH_FAULTS)} | by |")
    print("| --- " * 4 + "|")
    for fault in LIKELIHOOD_FAULTS:
        caught, checks = [], set()
        for study in WITH_FAULTS:
            found = parallel(
                joblib.delayed(failed_checks)(fault, study, s) for s in range(arguments.fault_seeds)
            )
            caught.append(sum(map(bool, found)))
            checks.update(*found)
        # The scaled probit is there to show where the power ends.
        met.append("scaled" in fault or min(caught) >= POWER * arguments.fault_seeds)
        names = ", ".join(f"`{name}`" for name in sorted(checks))
        print(f"| {fault} | {' | '.join(map(str, caught))} | {names} |", flush=True)
    print("\nEvery target is met." if all(met) else "\nA TARGET IS MISSED.")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
