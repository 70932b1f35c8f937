"""What the calibration scripts share: repeating a study over seeds, and counting its false alarms and caught faults.

The functions that print a table return whether it meets its targets.
"""

import argparse
from pathlib import Path

import joblib
import numpy as np
from scipy import stats

import biasvar

REFERENCE = Path(__file__).parents[1] / "reference.yaml"
BUDGETS = (0.05, 0.001)
# A rate counts as over its budget when a one-sided binomial test says so at this level.
TEST_LEVEL = 0.001
MCSE_TOLERANCE = 0.1
# The share of runs in which a planted fault must be caught.
POWER = 0.95


def parse_arguments(script_doc, studies, seeds, fault_seeds):
    """Return the command line of a calibration script, with these default counts of runs."""
    parser = argparse.ArgumentParser(description=script_doc.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=seeds, help="runs of each correct study")
    parser.add_argument("--fault-seeds", type=int, default=fault_seeds, help="runs with each planted fault")
    parser.add_argument("--only", nargs="+", choices=[*studies, "faults"], default=[*studies, "faults"])
    parser.add_argument("-j", "--jobs", type=int, default=-1)
    return parser.parse_args()


def over_seeds(work, *arguments, seeds, jobs):
    """Return `work(*arguments, seed)` for each of the first seeds."""
    return joblib.Parallel(jobs)(joblib.delayed(work)(*arguments, seed) for seed in range(seeds))


def run_reference(changes, seed):
    """Run the reference study with these changes. Unless they say otherwise, only the replicates depend on the seed."""
    return biasvar.run(REFERENCE, overrides={"seed": seed, "problem_seed": 1} | changes, jobs=1)


def fails(result):
    """Return whether any check failed."""
    return bool((result["checks/verdict"] == "fail").any())


def within_budget(alarms, runs, budget):
    """Return whether this many false alarms are plausible at a rate of at most `budget`."""
    return stats.binom.sf(alarms - 1, runs, budget) > TEST_LEVEL


def print_header(*columns):
    print("\n|", " | ".join(columns), "|\n" + "| --- " * len(columns) + "|")


def print_row(*entries):
    print("|", " | ".join(map(str, entries)), "|", flush=True)


def span(ratios):
    return f"{ratios.min():.2f} to {ratios.max():.2f}" if len(ratios) else "none given"


def exit_status(met):
    """Say whether every target is met, and return the script's exit status."""
    print("\nEvery target is met." if met else "\nA TARGET IS MISSED.")
    return int(not met)


def _observe(changes, seed):
    """Return the smallest budget at which this run fails, and its estimates, standard errors and notes."""
    result = run_reference(changes, seed)
    checks, table = result["checks"], biasvar.summary(result)
    rows = biasvar.verdicts(result)
    # A `noise` row has a share of the budget for each value on its estimator's path.
    path_sizes = (rows["check"] == "bias").groupby(rows["estimator"]).transform("sum")
    per_share = rows["p_value"] / path_sizes.where(rows["check"] == "noise", 1)
    budget = per_share.min() * checks.attrs["false_alarm"] / checks.attrs["level"]
    return budget, table[["metric", "estimate", "mcse", "note"]]


def _error_ratios(tables):
    """Return reported over real standard errors, first for most metrics and then for bias².

    Quantiles are left out, and so are values that are mostly noted as heavy-tailed or have no standard error.
    """
    estimates, errors, notes = (
        np.array([table[key] for table in tables]) for key in ("estimate", "mcse", "note")
    )
    spread = estimates.std(axis=0, ddof=1)
    usable = (spread > 0) & ((notes != "").mean(axis=0) < 0.5)
    ratios = np.sqrt(np.mean(errors**2, axis=0)) / np.where(usable, spread, np.nan)
    is_bias, is_quantile = (
        tables[0]["metric"].str.contains(word).to_numpy() for word in ("bias2", r"_q\d|_median")
    )
    given = np.isfinite(ratios) & ~is_quantile
    return ratios[given & ~is_bias], ratios[given & is_bias]


def print_false_alarms(scenarios, arguments, tolerance=lambda name: np.inf):
    """Print each scenario's false alarms, and its standard errors over the real spread.

    A scenario is its changes to the reference study, and its replicate counts. `tolerance` gives, from its name,
    how far the ratios may lie from 1. That of bias² may be larger, as it is near zero bias.
    """
    met, runs = True, arguments.seeds
    print_header("study", "R", "runs", "alarms at 0.05", "at 0.001", "MCSE over real spread", "for bias²")
    for name, (changes, counts) in scenarios.items():
        for count in counts if name in arguments.only else ():
            found = over_seeds(_observe, changes | {"replicates": count}, seeds=runs, jobs=arguments.jobs)
            budgets, tables = zip(*found, strict=True)
            alarms = [int(np.sum(np.array(budgets) < budget)) for budget in BUDGETS]
            ratios, bias_ratios = _error_ratios(tables)
            met &= all(within_budget(np.array(alarms), runs, BUDGETS))
            met &= all(np.abs(ratios - 1) <= tolerance(name)) and all(bias_ratios >= 1 - tolerance(name))
            print_row(name, f"{count:,}", f"{runs:,}", *alarms, span(ratios), span(bias_ratios))
    return met


def print_power(caught, faults, settings, arguments, may_miss=()):
    """Print in how many runs `caught(fault, setting, seed)` is true, for each fault and setting.

    `may_miss` lists the pairs of a fault and a setting that are there to show where the power ends.
    """
    if "faults" not in arguments.only:
        return True
    met, runs = True, arguments.fault_seeds
    print_header(f"fault, caught in {runs} runs", *settings)
    for fault in faults:
        counts = {
            setting: sum(map(bool, over_seeds(caught, fault, setting, seeds=runs, jobs=arguments.jobs)))
            for setting in settings
        }
        met &= all(count >= POWER * runs or (fault, setting) in may_miss for setting, count in counts.items())
        print_row(fault, *counts.values())
    return met
