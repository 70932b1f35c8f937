"""The speed of intervals against a loop over statsmodels, and of their exact values.

    python -m experiments.benchmarks.intervals [--rounds 3]

Prints a Markdown table, and exits with 1 if a target is missed. Times are CPU times on one thread, rivals in turn.
"""

import argparse
import sys
import time

import numpy as np
import statsmodels.api as sm
from threadpoolctl import threadpool_limits

import biasvar
from experiments.benchmarks.measuring import Figure

N, P = 100, 10
THETA = np.linspace(-1, 1, P)
KINDS = {"classical": "nonrobust", "hc0": "HC0", "hc1": "HC1", "hc2": "HC2", "hc3": "HC3"}
REPLICATES = {"fixed": 100_000, "random": 20_000}
LOOPED = 400


def study(estimators, replicates, sampling="fixed", **noise):
    return {
        "replicates": replicates,
        "design": {"kind": "gaussian", "n": N, "dim": P, "sampling": sampling},
        "truth": {"theta": THETA.tolist()},
        "noise": {"sigma": 1, **noise},
        "estimators": estimators,
    }


def cpu_seconds(work, *arguments, **options):
    start = time.process_time()
    work(*arguments, **options)
    return time.process_time() - start


def statsmodels_loop(replicates, sampling):
    """One fit for each data set, which all five kinds share."""
    rng, covered = np.random.default_rng(0), np.zeros((len(KINDS), P))
    x = rng.normal(size=(N, P))
    for _ in range(replicates):
        if sampling == "random":
            x = rng.normal(size=(N, P))
        fit = sm.OLS(x @ THETA + rng.normal(size=N), x).fit()
        for row, kind in enumerate(KINDS.values()):
            result = fit if kind == "nonrobust" else fit.get_robustcov_results(kind, use_t=True)
            lower, upper = result.conf_int().T
            covered[row] += (lower <= THETA) & (upper >= THETA)
    return covered / replicates


def against_statsmodels(sampling, at_least, rounds):
    """A whole run, with its exact values and checks."""
    estimators, count = {kind: {"kind": "ols", "interval": kind} for kind in KINDS}, REPLICATES[sampling]
    times = np.array(
        [
            (
                cpu_seconds(biasvar.run, study(estimators, count, sampling), jobs=1) / count,
                cpu_seconds(statsmodels_loop, LOOPED, sampling) / LOOPED,
            )
            for _ in range(rounds)
        ]
    )
    ours, theirs = times.T
    return [
        Figure(f"five intervals, {sampling} design, R = {count:,}: µs a replicate", 1e6 * np.median(ours)),
        Figure("… times faster than a statsmodels loop", np.median(theirs / ours), at_least=at_least),
    ]


def exact_values(name, at_most, rounds, **noise):
    """A whole run of two replicates, so that the time is nearly all theory's."""
    figures = []
    for kind in ("classical", "posterior"):
        ridge = {"kind": "ridge", "alpha": {"log": [0.01, 1000], "num": 50}, "interval": kind}
        times = [cpu_seconds(biasvar.run, study({"ridge": ridge}, 2, **noise), jobs=1) for _ in range(rounds)]
        what = f"exact values for 50 penalties, {kind}, {name} noise: seconds"
        figures.append(Figure(what, np.median(times), at_most=at_most))
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with threadpool_limits(1):
        biasvar.run(study({"ols": {"kind": "ols", "interval": "hc0"}}, 2), jobs=1)  # the imports
        statsmodels_loop(2, "fixed")
        figures = [
            *against_statsmodels("fixed", 50, rounds),
            *against_statsmodels("random", 10, rounds),
            *exact_values("white", 1, rounds),
            *exact_values("correlated, unequal", None, rounds, rho=0.5, scale="1 + abs(x1)"),
        ]
    print("| figure | measured | target |\n| --- | --- | --- |")
    print("\n".join(figure.row() for figure in figures))
    return int(not all(figure.met for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
