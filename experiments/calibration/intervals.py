"""Whether the coverage check cries wolf, whether intervals' standard errors are right, and whether faults are caught.

    python -m experiments.calibration.intervals [--seeds 400] [--fault-seeds 100] [--only NAME …]

Prints Markdown tables, and exits with 1 if a target is missed. Each seed is one cell of a sweep, judged as a run
of its own in which the coverage check has the whole budget.
"""

import sys
import warnings
from unittest import mock

import joblib
import numpy as np
from scipy import special, stats

import biasvar
from biasvar._estimators import intervals
from experiments.calibration import rates

METRICS = ("coverage", "coverage_debiased", "rejection", "width", "model_se", "empirical_se", "se_error")
RATES = METRICS[:3]
REPLICATES = (200, 3000)
FAULT_REPLICATES = 10_000
SEEDS_AT_ONCE = 50
# A rate's standard error is held to the spread only if this many exceptions are expected. Below, it errs high.
FEW = 5

LINE = {
    "design": {"kind": "matrix", "rows": (np.linspace(0, 1, 20)[:, None] ** 3).tolist()},
    "features": {"kind": "polynomial", "degree": 1},
    "truth": {"theta": [0.1, 1]},
    "noise": {"sigma": 1, "scale": "0.1 + x"},
}
CLASSICAL, HC3 = ({"kind": "ols", "interval": kind} for kind in ("classical", "hc3"))
STUDIES = {
    "unequal noise": LINE
    | {"estimators": {"hc3": HC3, "ridge": {"kind": "ridge", "alpha": [0.1, 2], "interval": "posterior"}}},
    "random design": {
        "design": {"kind": "gaussian", "n": 20, "dim": 3, "sampling": "random"},
        "truth": {"theta": [0.5, 0, 0.2]},
        "noise": {"sigma": 1},
        "subsample": 20,
        "estimators": {"ols": CLASSICAL},
    },
    # The estimates are skewed, and their standard errors rise and fall with them.
    "skewed noise": LINE
    | {
        "noise": {"kind": "chi2", "df": 2, "sigma": 1, "scale": "0.1 + x"},
        "estimators": {"hc3": HC3, "tuned": {"kind": "tuned_ridge", "by": "gcv", "interval": "classical"}},
    },
}


def _normal_quantiles():
    return mock.patch.object(intervals, "_quantile", lambda *_: special.ndtri(0.975))


def _divided_by_n():
    def variance(batch, fits, intercept):
        return batch.project(intercept).rss[..., None, None] / batch.y.shape[-1]

    return mock.patch.object(intervals, "_residual_variance", variance)


def _hc2_for_hc3():
    right = intervals.Geometry.inflation
    return mock.patch.object(intervals.Geometry, "inflation", lambda self, kind: right(self, "hc2"))


FAULTS = {
    "normal for t quantiles at n = 20": (_normal_quantiles, CLASSICAL),
    "n for m in σ̂²": (_divided_by_n, CLASSICAL),
    "HC2's weights for HC3's": (_hc2_for_hc3, HC3),
}


def _run(study, replicates, seeds):
    changes = {"replicates": replicates, "problem_seed": 1, "store": {"samples": 0}, "sweep": {"seed": seeds}}
    with warnings.catch_warnings(action="ignore", category=biasvar.BiasvarWarning):
        return biasvar.run(study | changes, jobs=1)


def _smallest_budgets(result, shared):
    """For each seed: the least false-alarm budget at which the coverage check fails, alone or sharing it."""
    rows = biasvar.verdicts(result).dropna(subset="p_value")
    coverage = rows[rows["check"] == "coverage"].groupby("seed")["p_value"]
    return (coverage.min() * (rows.groupby("seed") if shared else coverage).size()).dropna().to_numpy()


def _observe(study, replicates, seeds):
    """The budgets, and each variable as (seeds, all estimators' path values and coefficients)."""
    result = _run(study, replicates, seeds)
    groups = result["estimators"].children.values()
    names = [metric + suffix for metric in (*METRICS, "coef_variance") for suffix in ("", "_mcse")]
    return {"budgets": _smallest_budgets(result, shared=False)} | {
        name: np.hstack([group[name].values.reshape(len(seeds), -1) for group in groups]) for name in names
    }


def _caught(fault, seeds):
    """How many runs the coverage check fails at the default budget, which it shares with the other checks."""
    plant, estimator = FAULTS[fault]
    with plant():
        result = _run(LINE | {"estimators": {"ols": estimator}}, FAULT_REPLICATES, seeds)
    return int(np.sum(_smallest_budgets(result, shared=True) < result["checks"].attrs["false_alarm"]))


def _in_pieces(work, count, jobs, *arguments):
    pieces = [
        list(range(first, min(first + SEEDS_AT_ONCE, count))) for first in range(0, count, SEEDS_AT_ONCE)
    ]
    return joblib.Parallel(jobs)(joblib.delayed(work)(*arguments, seeds) for seeds in pieces)


def _ratios(metric, found, replicates):
    """Reported over real standard errors, and whether each is within the tolerance, given its own error."""
    estimates, errors = found[metric], found[f"{metric}_mcse"]
    if metric in RATES:
        usable = replicates * np.minimum(estimates.mean(axis=0), 1 - estimates.mean(axis=0)) >= FEW
        estimates, errors = estimates[:, usable], errors[:, usable]
    ratios = np.sqrt(np.mean(errors**2, axis=0)) / estimates.std(axis=0, ddof=1)
    uncertainty = np.sqrt((stats.kurtosis(estimates) + 2) / (4 * len(estimates)))
    return ratios, np.abs(np.log(ratios)) <= rates.MCSE_TOLERANCE + 2 * uncertainty


def main():
    arguments, met = rates.parse_arguments(__doc__, STUDIES, seeds=400, fault_seeds=100), []
    columns = ("study", "R", "alarms at 0.05", "at 0.001", *METRICS, "coef_variance")
    print(f"In {arguments.seeds:,} runs: false alarms, and each metric's MCSE over its real spread.")
    rates.print_header(*columns)
    for name in (name for name in STUDIES if name in arguments.only):
        for replicates in REPLICATES:
            pieces = _in_pieces(_observe, arguments.seeds, arguments.jobs, STUDIES[name], replicates)
            found = {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}
            row, runs = [name, f"{replicates:,}"], len(found["budgets"])
            for budget in rates.BUDGETS:
                alarms = int(np.sum(found["budgets"] < budget))
                met.append(rates.within_budget(alarms, runs, budget))
                row.append(str(alarms) if runs else "no theory")
            for metric in columns[4:]:
                ratios, within = _ratios(metric, found, replicates)
                met.append(within.all())
                row.append(rates.span(ratios) + ("" if met[-1] else " MISSED"))
            rates.print_row(*row)

    if "faults" in arguments.only:
        rates.print_header("fault", f"caught in {arguments.fault_seeds} runs of {FAULT_REPLICATES:,}")
        for fault in FAULTS:
            count = sum(_in_pieces(_caught, arguments.fault_seeds, arguments.jobs, fault))
            met.append(count >= rates.POWER * arguments.fault_seeds)
            rates.print_row(fault, count)
    return rates.exit_status(all(met))


if __name__ == "__main__":
    sys.exit(main())
