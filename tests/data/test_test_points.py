"""The error of the test points and of a user's measured noise. Each comparison alarms below about 1e-4."""

import re

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsRegressor

import biasvar
from experiments.calibration.points import (
    NEIGHBOURS,
    OLS,
    endogenous_errors,
    exponential_rows,
    normal_rows,
    student_errors,
)

GAUSSIAN = {"kind": "gaussian", "n": 50, "dim": 3}


def run(seed, **changes):
    study = {"replicates": 400, "design": GAUSSIAN, "truth": {"theta": "equal"}, "noise": {"sigma": 0.5}}
    return biasvar.run(study | {"seed": seed, "estimators": OLS} | changes, jobs=1)


def assert_covers(data, metric, truth):
    assert abs(data[metric].item() - truth) < 5 * data[f"{metric}_mcse"].item()


@pytest.mark.parametrize(
    ("dim", "others"),
    [(5, {}), (5, {"test": {"size": 300}}), (6, {"features": {"kind": "polynomial", "degree": 1}})],
)
def test_neighbours_are_within_their_standard_error_of_the_population(dim, others, seed):
    study = {"design": GAUSSIAN | {"dim": dim}, "truth": {"theta": [1] * dim, "space": "inputs"}} | others
    result = run(seed, replicates=2000, estimators=NEIGHBOURS, baseline="k3", **study)
    x = biasvar.draw(study | {"seed": seed, "noise": {"sigma": 0.5}, "estimators": OLS})["x"].values
    new = np.random.default_rng(seed).standard_normal((50_000, dim))
    bias2 = {
        k: np.mean((KNeighborsRegressor(k).fit(x, x.sum(axis=1)).predict(new) - new.sum(axis=1)) ** 2)
        for k in (3, 4)
    }
    knn = result["estimators/k4"]
    assert_covers(knn, "pred_bias2", bias2[4])
    assert_covers(knn, "pred_error", bias2[4] + 0.25 / 4 + 0.25)
    assert_covers(knn, "pred_error_diff", bias2[4] - bias2[3] + 0.25 / 4 - 0.25 / 3)
    assert np.isnan(knn["pred_error_exact"]) and np.isnan(knn["pred_error_diff_exact"])
    assert_covers(knn, "pred_error_conditional", bias2[4] + 0.25 / 4 + 0.25)
    # The variance of a mean of four responses is the same at every point.
    assert knn["pred_variance_mcse"] < 0.002
    assert "fail" not in set(biasvar.verdicts(result)["verdict"])


def test_a_tie_counts_the_error_of_the_test_points():
    """On these inputs, 50,000 points put k4 ahead, and the default ones k3."""
    study = {"design": GAUSSIAN | {"dim": 5}, "truth": {"theta": [1] * 5}, "estimators": NEIGHBOURS}
    for baseline in ({}, {"baseline": "k3"}):
        summary = str(biasvar.overview(run(0, replicates=2000, **study, **baseline)))
        assert re.findall(r"\* +(k\d)", summary) == ["k3", "k4"]


def test_a_product_rule_does_not_score_neighbours(seed):
    """Its three nodes on each axis would suit the polynomial fit alone."""
    study = {"design": GAUSSIAN | {"dim": 8, "n": 60}, "features": {"kind": "polynomial", "degree": 2}}
    result = run(seed, replicates=20, estimators=OLS | {"k3": NEIGHBOURS["k3"]}, **study)
    assert np.isfinite(result["estimators/ols/pred_error_exact"])
    assert np.isnan(result["estimators/k3/pred_error_exact"])


@pytest.mark.parametrize(
    "study",
    [
        {},
        {"features": {"kind": "polynomial", "degree": 2}},
        {"test": "train", "estimators": {"ols": NEIGHBOURS["k3"]}},
        {
            "design": {"kind": "grid", "n": 30},
            "features": {"kind": "polynomial", "degree": 7},
            "truth": {"function": "sin(2*pi*x)"},
        },
    ],
)
def test_exact_rules_stay_exact(study, seed):
    ols = run(seed, replicates=20, **study)["estimators/ols"]
    assert np.isfinite(ols["pred_error_exact"]) and "pred_error_test_errors" not in ols


def test_a_rule_for_one_input_knows_its_error_at_a_jump():
    zero = {"zero": {"kind": "pcr", "components": 0}}
    for edge in (0.3, 0.45, 0.62):
        study = {"design": {"kind": "grid", "n": 9}, "truth": {"function": f"x > {edge}"}}
        found = run(0, replicates=2, estimators=zero, **study)["estimators/zero"]
        assert_covers(found, "pred_bias2", 1 - edge)
        assert found["pred_bias2_mcse"] < 0.004 and np.isnan(found["pred_bias2_exact"])


def test_a_loss_that_a_few_points_carry_is_marked_and_not_exact(seed):
    design = {"kind": "function", "function": exponential_rows, "n": 50}
    result = run(seed, design=design, features={"kind": "polynomial", "degree": 4})
    ols, summary = result["estimators/ols"], str(biasvar.overview(result))
    assert np.isnan(ols["pred_error_exact"]) and ols["pred_note"] == "heavy tails"
    assert "test.size" in summary and "median" not in summary


def test_snr_gives_a_users_design_one_sigma_at_every_n(seed):
    design = {"kind": "function", "function": normal_rows, "sampling": "random"}
    result = run(seed, replicates=20, design=design, noise={"snr": 1}, sweep={"design.n": [100, 700]})
    first, second = result["problem/sigma"].values
    assert first == second == pytest.approx(1, abs=0.02)


def test_an_unstated_variance_is_measured(seed):
    noise, metrics = {"kind": "function", "function": student_errors}, ["effective_df"]
    ols = run(seed, noise=noise, test="train", metrics=metrics)["estimators/ols"]
    assert_covers(ols, "pred_error", 5 / 3 * (1 + 3 / 50))
    assert_covers(ols, "effective_df", 3)
    assert ols["pred_error_mcse"] < 0.05


def test_noise_that_follows_an_input_can_be_predicted(seed):
    """y = 1.8·x₁ + 0.6·z, so the true slope of 1 misses by 0.8·x₁."""
    result = run(
        seed,
        design=GAUSSIAN | {"n": 200, "sampling": "random"},
        truth={"theta": [1, 0, 0]},
        noise={"kind": "function", "function": endogenous_errors, "variance": 1},
        estimators=OLS | {"true": lambda X, y: np.array([1.0, 0, 0])},
    )
    assert_covers(result["estimators/ols"], "pred_error", 0.36 * (1 + 3 / 196))
    assert_covers(result["estimators/true"], "pred_error", 1)
    assert_covers(result["estimators/true"], "pred_bias2", 0.64)
    assert result["estimators/true/pred_error_mcse"] < 0.02


def test_snr_and_the_degrees_of_freedom_count_the_scale(seed):
    noise = {"snr": 2, "scale": "1 + 2*abs(x1)"}
    result = run(seed, noise=noise, test="train", metrics=["effective_df"])
    problem, ols = result["problem"], result["estimators/ols"]
    signal = problem["phi"].values @ problem["theta0"].values
    assert problem["noise_variance"] == pytest.approx(signal.var() / 2)
    assert ols["effective_df_exact"] == pytest.approx(3)
    assert_covers(ols, "effective_df", 3)


@pytest.mark.parametrize("origin", [0, 1947])
def test_relative_risk_does_not_depend_on_the_origin(origin):
    design = {"kind": "matrix", "rows": [[origin + year] for year in range(10)]}
    result = run(
        0, replicates=2, design=design, truth={"theta": [2], "intercept": 5}, metrics=["relative_risk"]
    )
    assert result["estimators/ols/relative_risk_exact"] == pytest.approx(0.25 * 2 / 10 / (4 * 8.25))
