"""How often verdicts cry wolf, whether standard errors are right, and whether planted faults are caught.

    python -m experiments.calibration.verdicts [--seeds 1000] [--other-seeds 500] [--fault-seeds 100] [--only NAME …]

Prints Markdown tables, and exits with 1 if a target is missed.
"""

import argparse
import contextlib
import sys
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
from scipy import stats

import biasvar
from experiments.calibration.faults import FAULTS, generalised_least_squares

EXAMPLE = Path(__file__).parents[1] / "reference.yaml"
BUDGETS = (0.05, 0.001)
# A rate counts as over its budget when a one-sided binomial test says so at this level.
TEST_LEVEL = 0.001
MCSE_TOLERANCE = 0.1
PAPER_REPLICATES = 2000
# The power that the planted faults must reach, with this many replicates.
FAULT_REPLICATES, POWER = 100_000, 0.95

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


# Changes to the example, and the replicate counts. Outside Gaussian noise on a fixed design, most checks see
# only the first 2,500 replicates, or fewer.
SCENARIOS = {
    "example": ({}, (100, PAPER_REPLICATES, 10_000)),
    "student 5": (_SHORT | {"noise.kind": "student", "noise.df": 5}, (100, 2500)),
    "student 3": (_SHORT | {"noise.kind": "student", "noise.df": 3}, (100, 2500)),
    "laplace": (_SHORT | {"noise.kind": "laplace"}, (100, 2500)),
    "correlated, unequal": (_SHORT | {"noise.rho": 0.6, "noise.scale": "1 + abs(x1)"}, (100, 2500)),
    "random design": (_SHORT | {"design.sampling": "random"}, (100, 2500)),
    "100 rows": (_SHORT | {"design.n": 100}, (PAPER_REPLICATES,)),
    "gls": (_gls(0.6), (PAPER_REPLICATES,)),
    "random, degree 9": (_SHORT | _POLYNOMIAL, (100, 2500)),
}
# Faults that `noise` and `same_fit` must catch at R = 2,000 already: the planted one, if any, and the changes.
SMALL_FAULTS = {
    "noise variance 2% too large, n = 100": ("noise variance 2% too large", {"design.n": 100}),
    "GLS with ρ = 0.5, claimed as 0.6": (None, _gls(0.5)),
}


@dataclass
class Calibration:
    runs: int
    alarms: dict[float, int]  # by budget
    # Reported over real standard errors, wherever one is reported and tails are not noted as heavy.
    ratios: np.ndarray
    bias_ratios: np.ndarray

    def within_budget(self, budget, level=TEST_LEVEL):
        return stats.binomtest(self.alarms[budget], self.runs, budget, alternative="greater").pvalue > level

    def errors_within(self, tolerance):
        """That of bias² may be too large, as it is near b = 0."""
        return np.all(np.abs(self.ratios - 1) <= tolerance) and np.all(self.bias_ratios >= 1 - tolerance)


def _run(changes, seed):
    return biasvar.run(EXAMPLE, overrides=changes | {"seed": seed, "problem_seed": 1}, jobs=1)


def _observe(changes, seed):
    """The smallest budget at which this run fails, and its estimates, standard errors and notes."""
    result = _run(changes, seed)
    checks, table = result["checks"], biasvar.summary(result)
    rows = biasvar.verdicts(result)
    # A `noise` row has a share of the budget for each value on its estimator's path.
    path_sizes = (rows["check"] == "bias").groupby(rows["estimator"]).transform("sum")
    per_share = rows["p_value"] / path_sizes.where(rows["check"] == "noise", 1)
    budget = per_share.min() * checks.attrs["false_alarm"] / checks.attrs["level"]
    return budget, table[["metric", "estimate", "mcse", "note"]]


def calibrate(changes, seeds, jobs=1):
    budgets, tables = zip(
        *joblib.Parallel(jobs)(joblib.delayed(_observe)(changes, s) for s in seeds), strict=True
    )
    estimates, errors, notes = (
        np.array([table[key] for table in tables]) for key in ("estimate", "mcse", "note")
    )
    spread = estimates.std(axis=0, ddof=1)
    usable = (spread > 0) & ((notes != "").mean(axis=0) < 0.5)
    ratios = np.sqrt(np.mean(errors**2, axis=0)) / np.where(usable, spread, np.nan)
    is_bias, is_quantile = (
        tables[0]["metric"].str.contains(word).to_numpy() for word in ("bias2", r"_q\d|_median")
    )
    alarms = {budget: int(np.sum(np.array(budgets) < budget)) for budget in BUDGETS}
    given = np.isfinite(ratios) & ~is_quantile
    return Calibration(len(seeds), alarms, ratios[given & ~is_bias], ratios[given & is_bias])


def caught(fault, seed, replicates=FAULT_REPLICATES):
    changes = {"replicates": replicates} | (_SHORT | {"truth.intercept": 1} if "intercept" in fault else {})
    with FAULTS[fault]():
        return bool((_run(changes, seed)["checks/verdict"] == "fail").any())


def small_fault_caught(name, seed):
    planted, changes = SMALL_FAULTS[name]
    with FAULTS[planted]() if planted else contextlib.nullcontext():
        result = _run(changes | {"replicates": PAPER_REPLICATES}, seed)
    return bool((result["checks/verdict"] == "fail").any())


def _span(ratios):
    return f"{ratios.min():.2f} to {ratios.max():.2f}" if len(ratios) else "none given"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--other-seeds", type=int, default=500, help="for all but the example")
    parser.add_argument("--fault-seeds", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=[*SCENARIOS, "faults"], default=[*SCENARIOS, "faults"])
    parser.add_argument("-j", "--jobs", type=int, default=-1)
    arguments, met = parser.parse_args(), []

    print("| study | R | runs | alarms at 0.05 | at 0.001 | MCSE over real spread | for bias² |")
    print("| --- " * 7 + "|")
    for name in (name for name in SCENARIOS if name in arguments.only):
        changes, counts = SCENARIOS[name]
        seeds = range(arguments.seeds if name == "example" else arguments.other_seeds)
        for count in counts:
            found = calibrate(changes | {"replicates": count}, seeds, arguments.jobs)
            met += [found.within_budget(budget) for budget in BUDGETS]
            # Under heavier tails, the real spread is itself too uncertain to hold anything to 10%.
            met += [found.errors_within(MCSE_TOLERANCE)] * (name == "example")
            columns = (
                name,
                f"{count:,}",
                f"{found.runs:,}",
                *found.alarms.values(),
                _span(found.ratios),
                _span(found.bias_ratios),
            )
            print("|", " | ".join(map(str, columns)), "|", flush=True)

    if "faults" in arguments.only:
        seeds, counts = range(arguments.fault_seeds), (PAPER_REPLICATES, FAULT_REPLICATES)
        print(f"\n| fault | caught in {len(seeds)} runs at R = {counts[0]:,} | at {counts[1]:,} |")
        print("| --- " * 3 + "|")
        for fault in FAULTS:
            short, long = (
                sum(joblib.Parallel(arguments.jobs)(joblib.delayed(caught)(fault, s, count) for s in seeds))
                for count in counts
            )
            met.append(long >= POWER * len(seeds))
            print(f"| {fault} | {short} | {long} |", flush=True)
        for name in SMALL_FAULTS:
            short = sum(
                joblib.Parallel(arguments.jobs)(joblib.delayed(small_fault_caught)(name, s) for s in seeds)
            )
            met.append(short >= POWER * len(seeds))
            print(f"| {name} | {short} | |", flush=True)
    print("\nEvery target is met." if all(met) else "\nA TARGET IS MISSED.")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
