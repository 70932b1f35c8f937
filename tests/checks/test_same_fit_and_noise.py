"""The `same_fit` and `noise` checks. Correct runs fail with probability 1e-6 each."""

from unittest import mock

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import biasvar
from biasvar._data.noise import Noise
from biasvar._metrics.observers import ScoredFits

STUDY = {
    "replicates": 64,
    "design": {"kind": "gaussian", "n": 30, "dim": 3},
    "truth": {"theta": [1, -2, 0.5]},
    "noise": {"sigma": 1},
    "estimators": {"ols": {"kind": "ols"}},
    "checks": {"false_alarm": 1e-6},
}
SAMPLINGS = pytest.mark.parametrize("sampling", ["fixed", "random"])


def rows(check, seed, overrides):
    table = biasvar.verdicts(biasvar.run(STUDY, overrides=overrides | {"seed": seed}, jobs=1))
    return table[table["check"] == check]


def gls(X, y, rho):
    lags = np.arange(len(y))
    precision = np.linalg.inv(rho ** np.abs(lags[:, None] - lags))
    return np.linalg.solve(X.T @ precision @ X, X.T @ precision @ y)


def three_neighbours(X, y):
    return {"predict": lambda at: y[np.argsort(((at[:, None] - X) ** 2).sum(axis=-1))[:, :3]].mean(axis=1)}


@SAMPLINGS
def test_a_slightly_wrong_claim_fails_and_is_repeated(sampling, seed):
    claim = {"kind": "gls", "rho": 0.6}
    estimators = {
        name: {"kind": "function", "function": gls, "params": {"rho": rho}, "claim": claim}
        for name, rho in (("right", 0.6), ("wrong", 0.5))
    }
    found = rows("same_fit", seed, {"design.sampling": sampling, "noise.rho": 0.6, "estimators": estimators})
    assert list(found["verdict"]) == ["pass", "fail"]
    assert found["detail"].iloc[1].endswith("the claim is gls with rho: 0.6")


@SAMPLINGS
def test_a_smoother_is_held_to_its_weights_also_under_skewed_noise(sampling, seed):
    estimators = {
        f"k{k}": {"kind": "function", "function": three_neighbours, "claim": {"kind": "knn", "neighbors": k}}
        for k in (3, 4)
    }
    changes = {"design.sampling": sampling, "noise.kind": "chi2", "noise.df": 2, "replicates": 8}
    assert list(rows("same_fit", seed, changes | {"estimators": estimators})["verdict"]) == ["pass", "fail"]


@pytest.mark.parametrize("solver", ["lsqr", "sparse_cg", "sag", "saga"])
def test_a_solver_that_stops_at_its_default_tolerance_does_not_fail(solver, seed):
    mine = {
        "kind": "sklearn",
        "class": Ridge(3, solver=solver),
        "claim": {"kind": "ridge", "alpha": 3, "intercept": True},
    }
    design = {"kind": "gaussian", "n": 50, "dim": 10, "correlation": {"kind": "ar1", "rho": 0.9}}
    changes = {"design": design, "truth": {"theta": "equal", "norm": 2}, "estimators": {"mine": mine}}
    assert list(rows("same_fit", seed, changes | {"replicates": 16})["verdict"]) == ["pass"]


@SAMPLINGS
@pytest.mark.parametrize(
    "fault",
    [
        lambda z: z * np.sqrt(1.04),
        lambda z: z + 0.03,
        lambda z: (z + 0.03 * np.roll(z, 1, axis=-1)) / np.hypot(1, 0.03),
    ],
    ids=["variance", "mean", "correlation"],
)
def test_slightly_wrong_noise_fails_beyond_the_subsample(fault, sampling, seed):
    """Each fault is over 12 standard errors, and the check fails from about 5.5."""
    changes = {"design.n": 100, "design.sampling": sampling, "replicates": 2000, "subsample": 50}
    with mock.patch.object(Noise, "correlate", lambda noise, draws: fault(draws)):
        assert list(rows("noise", seed, changes)["verdict"]) == ["fail"]


@SAMPLINGS
def test_correlated_unequal_and_heavy_noise_is_whitened(sampling, seed):
    noise = {"kind": "student", "df": 3, "sigma": 0.5, "rho": -0.7, "scale": "1 + abs(x1)"}
    changes = {"design.sampling": sampling, "noise": noise, "replicates": 2000, "subsample": 50}
    assert list(rows("noise", seed, changes)["verdict"]) == ["pass"]


def test_noise_that_rounding_hides_is_no_failure(seed):
    assert list(rows("noise", seed, {"noise.sigma": 1e-25})["verdict"]) == ["inconclusive"]


FEW_DESIGNS = {
    "design.sampling": "random",
    "replicates": 300,
    "estimators": {"ridge": {"kind": "ridge", "alpha": [1, 10]}, "knn": {"kind": "knn", "neighbors": 5}},
    "test": {"size": 40},
}


@pytest.mark.parametrize(("dim", "designs"), [(20, 128), (150, 32)])
def test_a_random_design_passes_on_few_designs_unless_subsample_is_set(dim, designs, seed):
    changes = FEW_DESIGNS | {"design.dim": dim, "truth.theta": "equal"}
    by_default = biasvar.verdicts(biasvar.run(STUDY, overrides=changes | {"seed": seed}, jobs=1))
    assert set(by_default["verdict"]) <= {"pass", "no theory"}
    assert f"first {designs} replicates" in by_default["detail"].iloc[0]
    assert set(rows("bias", seed, changes | {"subsample": designs})["verdict"]) == {"inconclusive"}


def test_a_loss_that_is_scored_slightly_wrong_fails_on_few_designs(seed):
    right = ScoredFits.excess
    with mock.patch.object(ScoredFits, "excess", lambda *given: 1.001 * right(*given)):
        found = rows("same_fit", seed, FEW_DESIGNS)
    assert list(found["verdict"]) == ["fail"] * 3
    assert found["detail"].str.startswith("the prediction loss differs").all()


@pytest.mark.parametrize(
    ("fault", "estimator"),
    [
        (lambda z: 1.5 * z, {"kind": "ols"}),
        (lambda z: 3 * z, {"kind": "pcr", "components": 3}),
    ],
    ids=["all directions", "a few directions"],
)
def test_a_wrong_variance_fails_with_more_directions_than_checked_designs(fault, estimator, seed):
    design = {"kind": "gaussian", "n": 100, "dim": 60, "sampling": "random"}
    changes = {"design": design, "truth.theta": "equal", "estimators": {"it": estimator}, "subsample": 32}
    with mock.patch.object(Noise, "correlate", lambda noise, draws: fault(draws)):
        assert list(rows("covariance", seed, changes)["verdict"]) == ["fail"]


def too_long(X, y):
    return 1.3 * np.linalg.lstsq(X, y)[0]


@SAMPLINGS
def test_the_bound_fails_a_claimed_ridge_that_is_worse_than_least_squares(sampling, seed):
    mine = {"kind": "function", "function": too_long, "claim": {"kind": "ridge", "lambda": 0.1}}
    found = rows("bound", seed, {"design.sampling": sampling, "estimators": {"mine": mine}})
    assert list(found["verdict"]) == ["fail"]
