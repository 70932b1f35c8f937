"""The smoothers' speed against scikit-learn, on a fixed design with n = 100 and 30 path values.

    python -m experiments.benchmarks.smoothers [--rounds 3]

A biasvar run is timed whole, with its theory, metrics and checks. The rivals only fit, predict at the same test
points and score. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import time

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsRegressor
from threadpoolctl import threadpool_limits

import biasvar
from experiments.benchmarks.measuring import Figure

N, WIDTH, SIGMA, TARGET = 100, 0.15, 0.3, 100
REPLICATES, ONE_BY_ONE, AT_ONCE, ON_RANDOM_DESIGNS = 10_000, 10, 2000, 128
ALPHAS, COUNTS = np.geomspace(1e-4, 100, 30), range(1, 31)
# The population of one uniform input is stood for by Gauss and Legendre's rule.
NODES, WEIGHTS = np.polynomial.legendre.leggauss(256)
PLACES = (NODES[:, None] + 1) / 2

ENTRIES = {
    "kernel_ridge": {"width": WIDTH, "alpha": ALPHAS.tolist()},
    "knn": {"neighbors": list(COUNTS)},
    "smoothing_spline": {"df": {"linear": [2, 20], "num": 30}},
}
RIVALS = {
    "kernel_ridge": [KernelRidge(alpha=alpha, kernel="rbf", gamma=0.5 / WIDTH**2) for alpha in ALPHAS],
    "knn": [KNeighborsRegressor(n_neighbors=count) for count in COUNTS],
}


def study(kind, replicates, sampling="fixed"):
    return {
        "replicates": replicates,
        "design": {"kind": "uniform", "n": N, "sampling": sampling},
        "truth": {"function": "sin(2*pi*x)"},
        "noise": {"sigma": SIGMA},
        "estimators": {kind: {"kind": kind} | ENTRIES[kind]},
    }


def ours(kind, sampling="fixed"):
    return lambda count: biasvar.run(study(kind, count, sampling), jobs=1)


def theirs(kind, at_once):
    """With `at_once`, each model is fitted once, to all the responses as its outputs."""
    x, source = biasvar.draw(study(kind, 2)).x.values, np.random.default_rng(0)

    def simulate(count):
        responses = np.sin(2 * np.pi * x) + SIGMA * source.standard_normal((N, count))
        for y in [responses] if at_once else np.hsplit(responses, count):
            for model in RIVALS[kind]:
                WEIGHTS @ (model.fit(x, y).predict(PLACES) - np.sin(2 * np.pi * PLACES)) ** 2

    return simulate


def cpu_seconds(work, count):
    """Per replicate."""
    start = time.process_time()
    work(count)
    return (time.process_time() - start) / count


def in_turn(rivals, rounds):
    for work, _ in rivals:
        work(2)
    return np.array([[cpu_seconds(*rival) for rival in rivals] for _ in range(rounds)]).T


def figures(rounds):
    for kind in RIVALS:
        rivals = [(ours(kind), REPLICATES), (theirs(kind, False), ONE_BY_ONE), (theirs(kind, True), AT_ONCE)]
        own, one_by_one, at_once = in_turn(rivals, rounds)
        yield Figure(f"`{kind}`, µs a replicate", 1e6 * np.median(own))
        yield Figure(
            "times faster than scikit-learn, replicate by replicate",
            np.median(one_by_one / own),
            at_least=TARGET,
        )
        yield Figure("times faster than scikit-learn's multi-output fit", np.median(at_once / own))
    spline = cpu_seconds(ours("smoothing_spline"), REPLICATES)
    yield Figure("`smoothing_spline`, µs a replicate", 1e6 * spline)
    for kind in ENTRIES:
        seconds = cpu_seconds(ours(kind, "random"), ON_RANDOM_DESIGNS)
        yield Figure(f"`{kind}` on a random design, with each design's theory, ms a replicate", 1e3 * seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=3)
    rounds, met = parser.parse_args().rounds, True
    print("| figure | measured | target |\n| --- | --- | --- |")
    with threadpool_limits(1):
        for figure in figures(rounds):
            met = met and figure.met
            print(figure.row(), flush=True)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
