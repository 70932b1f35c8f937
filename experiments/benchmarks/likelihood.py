"""The speed of logistic studies, against loops over scikit-learn and statsmodels.

    python -m experiments.benchmarks.likelihood

Times are CPU times on one core, at n = 200 and p = 10 on a random design. biasvar's is that of a whole run: it draws,
fits, scores and checks. The others only draw and fit, at their default tolerances. Prints a Markdown table, and exits
with 1 if a target is missed.
"""

import sys
import time
import warnings

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegressionCV
from statsmodels.api import Logit
from threadpoolctl import threadpool_limits

import biasvar
from experiments.benchmarks.measuring import Figure, reported

N, P, PENALTIES, FOLDS, ROUNDS = 200, 10, 30, 10, 3
THETA, INTERCEPT = np.full(P, 1.5 / np.sqrt(P)), -1.0
RIDGE_ALPHAS, LASSO_ALPHAS = np.geomspace(1e-2, 1e4, PENALTIES), np.geomspace(0.15, 1.5e-4, PENALTIES)


def whole_run(**estimator):
    study = {
        "family": "binomial",
        "design": {"kind": "gaussian", "n": N, "dim": P, "sampling": "random"},
        "truth": {"theta": THETA.tolist(), "intercept": INTERCEPT},
        "estimators": {"fit": estimator},
    }
    return lambda count: biasvar.run(study | {"replicates": count}, jobs=1)


def data_sets(count):
    source = np.random.default_rng(0)
    for _ in range(count):
        x = source.standard_normal((N, P))
        yield x, (source.random(N) < special.expit(INTERCEPT + x @ THETA)).astype(float)


def sklearn_loop(count):
    for x, y in data_sets(count):
        LogisticRegressionCV(Cs=1 / RIDGE_ALPHAS[::-1], cv=FOLDS, scoring="neg_log_loss").fit(x, y)


def statsmodels_loop(count):
    for x, y in data_sets(count):
        Logit(y, np.column_stack([np.ones(N), x])).fit(disp=False)


def cpu_per_replicate(work, count):
    start = time.process_time()
    work(count)
    return (time.process_time() - start) / count


def figures():
    tune = {"by": "kfold", "folds": FOLDS}
    entries = {
        "ridge": (whole_run(kind="ridge", alpha=RIDGE_ALPHAS.tolist(), tune=tune), 256),
        "the lasso": (whole_run(kind="lasso", alpha=LASSO_ALPHAS.tolist(), tune=tune), 256),
        "`mle`": (whole_run(kind="mle"), 10_000),
        "`firth`": (whole_run(kind="firth"), 10_000),
        "`LogisticRegressionCV`": (sklearn_loop, 2),
        "`Logit`": (statsmodels_loop, 500),
    }
    for work, _ in entries.values():
        work(2)
    rounds = [[cpu_per_replicate(*entry) for entry in entries.values()] for _ in range(ROUNDS)]
    times = dict(zip(entries, np.transpose(rounds), strict=True))
    for name, seconds in times.items():
        yield Figure(f"{name}: µs per replicate", 1e6 * np.median(seconds))
    for ours, theirs, target in (
        ("ridge", "`LogisticRegressionCV`", 50),
        ("`mle`", "`Logit`", 5),
        ("`firth`", "`Logit`", 5),
    ):
        yield Figure(
            f"{ours}: times as fast as {theirs}", np.median(times[theirs] / times[ours]), at_least=target
        )
    yield Figure(
        "the lasso: its time over ridge's", np.median(times["the lasso"] / times["ridge"]), at_most=2
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of a grid's edge, and of scikit-learn's coming defaults
    with threadpool_limits(1):
        sys.exit(reported(figures()))
