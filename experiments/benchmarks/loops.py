"""Whole runs, with every default metric, theory and checks, against the NumPy loop that a careful user would write.

    python -m experiments.benchmarks.loops [ROW …] [--replicates R] [--rounds 3]

Each figure is a ratio of CPU times on one core. The loops give the mean prediction loss alone, and the script
confirms that it agrees with biasvar's. It prints a Markdown table, and exits with 1 if a target is missed.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

import biasvar
from biasvar._results.verdicts import RunVerdict

ALPHAS = np.geomspace(1e-3, 1e3, 50)
KERNEL_ALPHAS, WIDTH = np.geomspace(1e-4, 10, 30), 0.2
NEIGHBORS = np.arange(1, 31)
SIGMAS = np.geomspace(0.1, 10, 100)
# The smoothers' loops have as many test points as biasvar.
TEST_INPUTS = (np.arange(256) + 0.5) / 256


def ridge_study(n, p, sampling="random"):
    return {
        "design": {"kind": "gaussian", "n": n, "dim": p, "sampling": sampling},
        "truth": {"theta": "equal", "norm": 1},
        "noise": {"sigma": 1},
        "estimators": {"it": {"kind": "ridge", "alpha": ALPHAS.tolist()}},
    }


def smoother_study(estimator):
    return {
        "design": {"kind": "uniform", "n": 100, "low": 0, "high": 1, "sampling": "random"},
        "truth": {"function": "sin(2*pi*x)"},
        "noise": {"sigma": 0.3},
        "estimators": {"it": estimator},
    }


def ridge_loop(study, replicates):
    """Return the mean loss along the path, from one `eigh` of the smaller Gram matrix for each replicate."""
    n, p, rng, total = study["design"]["n"], study["design"]["dim"], np.random.default_rng(0), 0
    theta = np.full(p, p**-0.5)
    for _ in range(replicates):
        X = rng.standard_normal((n, p))
        y = X @ theta + rng.standard_normal(n)
        if p <= n:
            values, vectors = np.linalg.eigh(X.T @ X)
            fits = (y @ X @ vectors / (values + ALPHAS[:, None])) @ vectors.T
        else:
            values, vectors = np.linalg.eigh(X @ X.T)
            fits = (y @ vectors / (values + ALPHAS[:, None])) @ vectors.T @ X
        total += ((fits - theta) ** 2).sum(axis=1)
    return total / replicates


def fixed_design_loop(study, replicates):
    """Return the same for each σ, with one `eigh` in all."""
    X, rng = biasvar.draw(study | {"sweep": None})["phi"].values, np.random.default_rng(0)
    (n, p), (values, vectors), totals = X.shape, np.linalg.eigh(X.T @ X), np.zeros((len(SIGMAS), len(ALPHAS)))
    theta = np.full(p, p**-0.5)
    for sigma, total in zip(SIGMAS, totals, strict=True):
        for _ in range(replicates):
            y = X @ theta + sigma * rng.standard_normal(n)
            fits = (y @ X @ vectors / (values + ALPHAS[:, None])) @ vectors.T
            total += ((fits - theta) ** 2).sum(axis=1)
    return totals / replicates


def smoother_loop(predict):
    """Return the loop for a smoother, where `predict(x, y)` gives (test inputs, path)."""

    def loop(study, replicates):
        n, rng, total = study["design"]["n"], np.random.default_rng(0), 0
        truth = np.sin(2 * np.pi * TEST_INPUTS)[:, None]
        for _ in range(replicates):
            x = rng.random(n)
            y = np.sin(2 * np.pi * x) + 0.3 * rng.standard_normal(n)
            total += ((predict(x, y) - truth) ** 2).mean(axis=0)
        return total / replicates

    return loop


def neighbors(x, y):
    nearest = np.argsort(np.abs(TEST_INPUTS[:, None] - x), axis=1)[:, : NEIGHBORS.max()]
    return np.cumsum(y[nearest], axis=1)[:, NEIGHBORS - 1] / NEIGHBORS


def kernel_ridge(x, y):
    def kernel(places):
        return np.exp(-((places[:, None] - x) ** 2) / (2 * WIDTH**2))

    values, vectors = np.linalg.eigh(kernel(x))
    return kernel(TEST_INPUTS) @ (vectors @ ((y @ vectors)[:, None] / (values[:, None] + KERNEL_ALPHAS)))


@dataclass(frozen=True)
class Row:
    study: dict
    loop: Callable
    replicates: int
    target: float  # the most that biasvar may take, as a multiple of the loop's time


_KNN = {"kind": "knn", "neighbors": NEIGHBORS.tolist()}
_KERNEL = {"kind": "kernel_ridge", "width": WIDTH, "alpha": KERNEL_ALPHAS.tolist(), "intercept": False}
_CELLS = ridge_study(100, 10, "fixed") | {"sweep": {"noise.sigma": SIGMAS.tolist()}}
ROWS = {
    "100x10": Row(ridge_study(100, 10), ridge_loop, 2000, 1.0),
    "500x100": Row(ridge_study(500, 100), ridge_loop, 1000, 1.5),
    "200x400": Row(ridge_study(200, 400), ridge_loop, 1000, 1.5),
    "50x200": Row(ridge_study(50, 200), ridge_loop, 1000, 2.5),
    "knn": Row(smoother_study(_KNN), smoother_loop(neighbors), 1000, 1.5),
    "kernel_ridge": Row(smoother_study(_KERNEL), smoother_loop(kernel_ridge), 1000, 1.5),
    "cells": Row(_CELLS, fixed_design_loop, 2000, 0.5),
}


def whole_run(study, replicates):
    return biasvar.run(study | {"replicates": replicates}, jobs=1)


def timed(work, *arguments):
    """Return the CPU time of a call, and its result."""
    start = time.process_time()
    result = work(*arguments)
    return time.process_time() - start, result


def race(row, replicates, rounds):
    """Return the median times of biasvar and of the loop, the median of their ratio, and the run's verdict."""
    whole_run(row.study | {"sweep": None}, 2)  # loads the libraries
    times = np.empty((rounds, 2))
    for each in times:
        each[0], result = timed(whole_run, row.study, replicates)
        each[1], losses = timed(row.loop, row.study, replicates)
    ours = result["estimators/it"]
    excess = ours["pred_bias2"] + ours["pred_variance"]
    gap = ((excess - losses) / (np.sqrt(2) * ours["pred_error_mcse"])).values
    assert np.abs(gap).max() < 6, "the loop and biasvar do not simulate the same study"
    return *np.median(times, axis=0), np.median(times[:, 0] / times[:, 1]), RunVerdict.of(result).verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; by default all")
    parser.add_argument(
        "--replicates", type=int, help="in place of each row's own, for which its target is set"
    )
    parser.add_argument("--rounds", type=int, default=3)
    arguments, met = parser.parse_args(), True
    for unknown in set(arguments.rows) - ROWS.keys():
        parser.error(f"there is no row '{unknown}'. Choose from: {', '.join(ROWS)}.")

    print("| row | R | biasvar, s | the loop, s | ratio | target | verdict |\n" + "| --- " * 7 + "|")
    for name in arguments.rows or ROWS:
        row = ROWS[name]
        replicates = arguments.replicates or row.replicates
        with threadpool_limits(1):
            ours, loop, ratio, verdict = race(row, replicates, arguments.rounds)
        is_met = ratio <= row.target and verdict == "pass"
        target = f"{row.target}{'' if is_met else ' MISSED'}"
        print(
            f"| {name} | {replicates:,} | {ours:.2f} | {loop:.2f} | {ratio:.2f} | {target} | {verdict} |",
            flush=True,
        )
        met &= is_met
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
