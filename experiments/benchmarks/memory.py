"""The peak memory of whole commands against the estimate of `--dry-run`, on studies of many shapes.

    python -m experiments.benchmarks.memory [SHAPE ...]

The exit status is 1 if a ratio is outside its bounds.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from experiments.benchmarks.measuring import command

LOWEST, HIGHEST = 0.7, 1.5
OLS = {"ols": {"kind": "ols"}}
RIDGE = {"ridge": {"kind": "ridge"}}


def study(n, dim, estimators, replicates=20, sampling="fixed", **more):
    return {
        "replicates": replicates,
        "design": {"kind": "gaussian", "n": n, "dim": dim, "sampling": sampling},
        "truth": {"theta": "equal"},
        "noise": {"sigma": 1},
        "estimators": estimators,
    } | more


def penalties(count):
    return {"log": [0.01, 1000], "num": count}


def ridge(count):
    return {"ridge": {"kind": "ridge", "alpha": penalties(count)}}


def tuned(**options):
    return {"tuned": {"kind": "tuned_ridge", **options}}


def designs(**shapes):
    return {"design": {name: {"kind": "gaussian", "n": n, "dim": dim} for name, (n, dim) in shapes.items()}}


TREE = {"kind": "sklearn", "class": "sklearn.tree.DecisionTreeRegressor", "vary": {"max_depth": [1, 2, 3, 4]}}
DEGREE = {"kind": "tuned_degree", "degree": list(range(1, 9)), "folds": 10}
SHAPES = {
    "small": study(100, 10, OLS | RIDGE, replicates=10_000),
    "sweep_of_n_and_p": study(
        10, 10, OLS, sweep={"design.n": {"log": [20, 100_000], "num": 8}, "design.dim": [2, 5, 10, 50]}
    ),
    "tall_beside_wide": study(10, 2, OLS, sweep=designs(tall=(600_000, 2), wide=(20, 1000))),
    "padded_covariances": study(50, 5, RIDGE, sweep={"design.dim": [2, 5, 10, 100, 300]}),
    "many_cells": study(3000, 20, OLS, sweep={"seed": list(range(200))}),
    "tall": study(300_000, 25, OLS, truth={"theta": "equal", "intercept": 1}),
    "wide": study(50, 1300, OLS),
    "square": study(1000, 900, OLS),
    "many_test_points": study(100, 40, OLS, test={"size": 400_000}),
    "random_tall": study(20_000, 25, OLS | RIDGE, replicates=32, sampling="random"),
    "random_wide": study(40, 200, RIDGE, replicates=64, sampling="random"),
    "long_path": study(200, 90, ridge(500)),
    "random_long_path": study(40, 10, ridge(500), replicates=600, sampling="random"),
    "many_folds": study(2000, 30, tuned(by="kfold", folds=1000), replicates=2),
    "many_candidates": study(20_000, 5, tuned(by="loo", alpha=penalties(2000)), replicates=2),
    "tuned_degree": study(
        80_000, 1, {"degree": DEGREE}, replicates=32, features={"kind": "polynomial", "degree": 8}
    ),
    "outside_model": study(100, 3, {"tree": TREE}, replicates=16, test={"size": 200_000}),
    "student_noise": study(
        300, 120, ridge(10), replicates=256, noise={"kind": "student", "df": 8, "sigma": 1}
    ),
    "many_estimators": study(
        30_000,
        25,
        {f"ridge{k}": {"kind": "ridge", "alpha": k + 1, "intercept": True} for k in range(20)},
    ),
    "robust_intervals": study(2000, 2, {"ols": {"kind": "ols", "interval": "hc3"}}),
    "kernel": study(1500, 2, {"kernel": {"kind": "kernel_ridge", "width": 1, "alpha": penalties(5)}}),
    "many_samples": study(100, 40, RIDGE, replicates=8000, store={"samples": 8000}),
}


def measure(config, folder):
    """The estimate and the peak, in megabytes."""
    path = folder / "study.yaml"
    path.write_text(json.dumps(config), encoding="utf-8")
    line = ["run", str(path), "-j", "1"]
    forecast = subprocess.run(
        [sys.executable, "-m", "biasvar", *line, "--dry-run"], capture_output=True, text=True, check=True
    )
    estimate = float(re.search(r"Expected memory: about ([\d,]+) MB", forecast.stdout)[1].replace(",", ""))
    return estimate, command([*line, "--quiet", "-o", folder / "result"]).megabytes


def main(names):
    if unknown := set(names) - set(SHAPES):
        sys.exit(f"There is no shape {min(unknown)}. Choose from: {', '.join(SHAPES)}.")
    print("| shape | estimate, MB | peak, MB | peak over estimate |\n| --- | --- | --- | --- |")
    missed = False
    for name in names or SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            estimate, peak = measure(SHAPES[name], Path(folder))
        met = LOWEST <= peak / estimate <= HIGHEST
        missed = missed or not met
        verdict = "" if met else " MISSED"
        print(f"| {name} | {estimate:,.0f} | {peak:,.0f} | {peak / estimate:.2f}{verdict} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
