"""Verdicts on binomial and Poisson responses: a quick version of experiments/calibration/likelihood.py.

Each run of correct code fails with probability at most 0.001, and the planted faults are many times too large to miss.
"""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import biasvar
from biasvar._checks.exact_law import _bernstein_scale
from biasvar._checks.statistics import bernstein_tail
from biasvar._data import glm
from biasvar._estimators.base import Status
from experiments.calibration.faults import _likelihood_fit
from experiments.calibration.likelihood import STUDIES, WITH_FAULTS, failed_checks

GROUPED, RANDOM = WITH_FAULTS
OTHERS = {
    "corrected": {"kind": "firth", "correct_intercept": True},
    "net": {"kind": "elastic_net", "alpha": [0.05, 5], "l1_ratio": 0.8, "standardize": True},
}


def verdicts(study, seed, **changes):
    return biasvar.verdicts(biasvar.run(STUDIES[study] | {"seed": seed} | changes, jobs=1))


def failures(rows):
    return rows[rows["verdict"] == "fail"]


@pytest.mark.parametrize("study", STUDIES)
def test_correct_code_passes(study, seed):
    rows = verdicts(study, seed, replicates=3000, estimators=STUDIES[study]["estimators"] | OTHERS)
    has_theory = (rows["check"] != "exact_law") | ("random" not in study)
    assert (rows["verdict"] == np.where(has_theory, "pass", "no theory")).all(), rows.to_string()


@pytest.mark.parametrize(
    ("fault", "study", "checks"),
    [
        ("penalty 2% too large", RANDOM, {"optimality"}),
        ("intercept penalised", RANDOM, {"optimality"}),
        ("Firth's term left out", RANDOM, {"optimality"}),
        ("probit link", RANDOM, {"responses"}),
        ("probit link", GROUPED, {"responses", "exact_law"}),
        ("Firth's term left out", "five trials", {"optimality", "exact_law"}),
    ],
)
def test_a_planted_fault_is_caught(fault, study, checks, seed):
    assert failed_checks(fault, study, seed) == checks


def test_an_estimate_that_is_withheld_fails(seed):
    def withholding(fit, path, batch):
        fits = fit(path, batch)
        return replace(fits, status=np.where(fits.theta[..., 0] > 0.5, Status.SEPARATED, fits.status))

    with _likelihood_fit(withholding):
        rows = verdicts(RANDOM, seed, replicates=40, estimators={"mle": {"kind": "mle"}})
    assert "although the objective has a minimum" in failures(rows)["detail"].item()


@pytest.mark.parametrize(
    ("levels", "words"),
    [
        (lambda u: stats.norm.cdf(1.1 * stats.norm.ppf(u)).clip(0, 1 - 1e-12), "spread"),
        (lambda u: np.repeat(u[::2], 2), "neighbours"),
    ],
)
def test_counts_of_the_wrong_law_fail(levels, words, seed):
    right, changes = glm._quantiles, {"truth": {"theta": [0.1, 0], "intercept": 3}, "estimators": OTHERS}
    with mock.patch.object(glm, "_quantiles", lambda uniform, *rest: right(levels(uniform), *rest)):
        rows = failures(verdicts("30 counts, random design", seed, replicates=1000, **changes))
    assert set(rows["check"]) == {"responses"} and words in rows["detail"].iloc[0]


@pytest.mark.parametrize(
    ("study", "model", "claim", "verdict"),
    [
        (RANDOM, LogisticRegression(C=0.5), {"kind": "ridge", "alpha": 2}, "pass"),
        (RANDOM, LogisticRegression(C=0.5), {"kind": "ridge", "alpha": 2.2}, "fail"),
        (RANDOM, LogisticRegression(), {"kind": "mle"}, "fail"),
        ("30 counts, random design", PoissonRegressor(alpha=0.1), {"kind": "ridge", "alpha": 3}, "pass"),
        ("30 counts, random design", PoissonRegressor(alpha=0.1), {"kind": "ridge", "alpha": 0.1}, "fail"),
    ],
)
def test_outside_code_is_held_to_its_claim(study, model, claim, verdict, seed):
    rows = verdicts(
        study, seed, replicates=20, estimators={"m": {"kind": "sklearn", "class": model, "claim": claim}}
    )
    assert rows.set_index("check").loc["optimality", "verdict"] == verdict


@pytest.mark.filterwarnings("ignore:.*fits failed")
def test_a_large_number_for_an_estimate_that_does_not_exist_fails(seed):
    mine = {"kind": "sklearn", "class": LogisticRegression(C=np.inf), "claim": {"kind": "mle"}}
    rows = failures(verdicts("five trials", seed, replicates=32, estimators={"mine": mine})).set_index(
        "check"
    )
    assert "where the objective has no minimum" in rows.loc["optimality", "detail"]


@pytest.mark.parametrize("chance", [0.5, 0.02, 1e-4])
def test_bernsteins_bound_lies_above_the_binomial_tail(chance):
    count, hits = 1000, np.arange(1001)
    scale = _bernstein_scale(np.array([[-chance], [1 - chance]]), np.array([1 - chance, chance]))
    bound = bernstein_tail(hits - count * chance, np.array(count * chance * (1 - chance)), scale)
    assert np.all(
        bound >= np.minimum(stats.binom.sf(hits - 1, count, chance), stats.binom.cdf(hits, count, chance))
    )
    assert bound[-1] < 1e-100
