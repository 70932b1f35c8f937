"""Corners where two features meet, and a plausible wrong number could come out.

Stochastic tests have the false-alarm rates stated in oracles.py, unless they say otherwise.
"""

import numpy as np
import pytest
from oracles import assert_near, config, outcomes, run

import biasvar

OLS = {"kind": "ols"}


@pytest.mark.parametrize("sampling", ["fixed", "random"])
def test_own_features_of_a_high_degree_are_scored_on_the_whole_population(sampling, seed):
    """The reference is the product Gauss-Hermite rule, which is exact for this loss."""
    study = config(
        design={"kind": "gaussian", "n": 60, "dim": 2, "sampling": sampling},
        truth={"theta": [1, -1]},
        estimators={"it": OLS | {"features": {"kind": "polynomial", "degree": 4}}},
        metrics=["excess_risk"],
        replicates=3,
        seed=seed,
    )
    nodes, weights = np.polynomial.hermite_e.hermegauss(8)
    points = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    weights = np.outer(weights, weights).ravel() / (2 * np.pi)

    def powers(x):
        return np.column_stack([x[:, 0] ** i * x[:, 1] ** j for i in range(5) for j in range(5 - i)])

    expected = []
    for replicate in range(3):
        data = biasvar.draw(study, replicate)
        theta = np.linalg.lstsq(powers(data["x"].values), data["y"].values)[0]
        expected.append(weights @ (powers(points) @ theta - points @ [1, -1]) ** 2)
    np.testing.assert_allclose(biasvar.run(study)["estimators/it/sample_excess_risk"], expected, rtol=1e-8)


def test_the_same_fits_do_not_differ_by_who_counts_the_constant():
    with pytest.warns(biasvar.BiasvarWarning, match="free: its free intercept replaces the constant feature"):
        result = run(
            design={"kind": "uniform", "n": 30, "low": 2, "high": 3},
            features={"kind": "polynomial", "degree": 1},
            truth={"theta": [1, 2]},
            estimators={"ols": OLS, "free": OLS | {"intercept": True}},
            metrics=["mse_ratio"],
        )
    free = result["estimators/free"]
    assert not {"mse_diff", "mse_ratio"} & set(free.variables)
    assert abs(free["pred_error_diff"]) < 1e-12


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_coverage_less_bias_admits_its_error_where_intervals_are_very_narrow(seed):
    """At θ₀ = 0 the mean estimate is 0 by symmetry, so the rate is the coverage. A spike is always on a node."""
    result = run(
        design={"kind": "gaussian", "n": 20, "dim": 3},
        truth={"theta": [0, 0, 0]},
        estimators={"it": {"kind": "tuned_ridge", "by": "gcv", "interval": "classical"}},
        replicates=2000,
        problem_seed=0,
        sweep={"seed": list(range(10 * seed, 10 * seed + 10))},
    )["estimators/it"]
    scores = (result["coverage_debiased"] - result["coverage"]) / result["coverage_debiased_mcse"]
    # A mean is over two standard errors from 0 one time in 20, and 10 of 30 such have a chance of 1e-6.
    assert (abs(scores) > 3).sum() < 10


def test_missing_intervals_cannot_pass_on_a_random_design():
    def forgetful(X, y):
        weights = np.linalg.pinv(X)
        coef = weights @ y
        se = np.sqrt((weights**2).sum(axis=1) * np.sum((y - X @ coef) ** 2) / (len(y) - len(coef)))
        return {"coef": coef, "se": np.where(np.arange(len(se)) == 0, se, np.nan)}

    design = {"kind": "gaussian", "n": 20, "dim": 5, "sampling": "random"}
    mine = {"kind": "function", "function": forgetful, "claim": OLS, "interval": "classical"}
    result = run(design=design, estimators={"mine": mine}, replicates=2000)
    assert outcomes(result, check="coverage") == {"inconclusive"}
    assert "some fits gave no interval" in "".join(biasvar.verdicts(result)["detail"])


@pytest.mark.parametrize(("n", "note"), [(6, "infinite mean"), (8, "heavy tails")])
def test_relatives_of_least_squares_inherit_its_tails(n, note):
    """E tr (ΦᵀΦ)⁻¹ is finite from n = p + 2 on, and its square from n = p + 4."""
    estimators = {
        "gls": {"kind": "gls"},
        "liu": {"kind": "liu", "d": 0.5},
        "stepwise": {"kind": "forward_stepwise", "steps": 5},
        "stein": {"kind": "james_stein", "positive": True},
    }
    design = {"kind": "gaussian", "n": n, "dim": 5, "sampling": "random"}
    for group in run(design=design, estimators=estimators, replicates=20)["estimators"].values():
        assert group["note"].item() == note
        assert np.isnan(group["mse_mcse"]).all()


def test_errors_that_round_to_one_value_are_not_taken_for_a_repeated_stream():
    """With this seed, two batches begin with errors that both round to the least value of a χ²."""
    result = run(
        design={"kind": "gaussian", "n": 100, "dim": 2},
        truth={"theta": "equal"},
        noise={"kind": "chi2", "df": 0.1, "sigma": 1},
        estimators={"ols": OLS},
        replicates=100_000,
        seed=96,
    )
    verdicts = biasvar.verdicts(result)
    is_same_fit = verdicts["check"] == "same_fit"  # it needs no law of the noise
    assert set(verdicts["verdict"][is_same_fit]) == {"pass"}
    assert set(verdicts["verdict"][~is_same_fit]) == {"no theory"}


def test_a_rare_selection_is_not_shown_as_impossible(seed):
    design = {"kind": "matrix", "rows": np.eye(8)[:, :5].tolist()}
    lasso = run(
        design=design, estimators={"it": {"kind": "lasso", "alpha": 0.55}}, replicates=1000, seed=seed
    )
    found = lasso["estimators/it"]
    assert found["nonzero_exact"] > 0 and found["nonzero_mcse"] >= 1e-3
    assert_near(found["nonzero"], found["nonzero_mcse"], found["nonzero_exact"].values)
