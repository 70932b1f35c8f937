"""The metrics that a config can ask for, against their definitions and against the spread of repeated runs."""

import numpy as np
import pytest
from oracles import THETA, assert_near, config, run

import biasvar

RELATIVE = ["excess_risk", "relative_risk", "relative_error", "pve", "mse_ratio", "pred_error_ratio"]
SELECTION = ["nonzero", "true_positives", "false_positives", "f1"]
COVARIANCE = 0.7 ** np.abs(np.subtract.outer(range(5), range(5)))
ESTIMATORS = {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "alpha": 2}}


def thresholded(X, y):
    theta = np.linalg.lstsq(X, y)[0]
    return np.where(np.abs(theta) > 0.4, theta, 0)


def test_exact_values_follow_the_textbook_formulas(seed):
    settings = config(seed=seed, estimators=ESTIMATORS, metrics=[*RELATIVE, *SELECTION, "effective_df"])
    phi, theta = biasvar.draw(settings)["phi"].values, np.array(THETA)

    def error(alpha):
        operator = np.linalg.solve(phi.T @ phi + alpha * np.eye(5), phi.T)
        bias = operator @ phi @ theta - theta
        return np.outer(bias, bias) + 0.25 * operator @ operator.T, np.trace(phi @ operator)

    (ols, _), (ridge, df) = error(0), error(2)
    risk, signal = np.trace(COVARIANCE @ ridge), theta @ COVARIANCE @ theta
    expected = {
        "excess_risk": risk,
        "relative_risk": risk / signal,
        "relative_error": (risk + 0.25) / 0.25,
        "pve": 1 - (risk + 0.25) / (signal + 0.25),
        "mse_ratio": np.trace(ridge) / np.trace(ols),
        "pred_error_ratio": (risk + 0.25) / (np.trace(COVARIANCE @ ols) + 0.25),
        "effective_df": df,
        "nonzero": 5,
        "true_positives": 4,
        "false_positives": 1,
        "f1": 8 / 9,
    }
    result = biasvar.run(settings, jobs=1)
    found = result["estimators/ridge"]
    for name, value in expected.items():
        assert found[f"{name}_exact"].item() == pytest.approx(value), name
        assert_near(found[name], found[f"{name}_mcse"], value)
    assert result["estimators/ols/mse_ratio"] == result["estimators/ols/mse_ratio_exact"] == 1
    assert found["excess_risk_median"].item() == pytest.approx(np.median(found["sample_excess_risk"]))


def test_predicting_the_intercept_alone_has_relative_risk_one():
    def nothing(X, y):
        return {"coef": np.zeros(5), "intercept": 7}

    result = run(
        replicates=2,
        truth={"theta": THETA, "intercept": 7},
        estimators={"it": nothing},
        metrics=["relative_risk", "pve"],
    )
    assert result["estimators/it/relative_risk"] == pytest.approx(1)
    assert result["estimators/it/pve"] == pytest.approx(0, abs=1e-12)


def test_selections_are_counted_as_in_the_stored_estimates():
    found = run(replicates=200, estimators={"it": thresholded}, metrics=[*SELECTION, "selection_rate"])[
        "estimators/it"
    ]
    chosen, true = found["sample_estimate"].values != 0, np.array(THETA) != 0
    hits = (chosen & true).sum(axis=1)
    assert found["nonzero"] == pytest.approx(chosen.sum(axis=1).mean())
    assert found["true_positives"] == pytest.approx(hits.mean())
    assert found["false_positives"] == pytest.approx((chosen & ~true).sum(axis=1).mean())
    assert found["f1"] == pytest.approx(np.mean(2 * hits / (chosen.sum(axis=1) + 4)))
    np.testing.assert_allclose(found["selection_rate"], chosen.mean(axis=0))
    assert (found["selection_rate_mcse"] > 0).all()


@pytest.mark.parametrize("intercept", [False, True])
def test_degrees_of_freedom_are_the_same_from_scores_coefficients_and_predictions(intercept, seed):
    def predictor(X, y):
        design = np.column_stack([X, np.ones(len(X))] if intercept else [X])
        beta = np.linalg.lstsq(design, y)[0]
        return lambda rows: rows @ beta[:5] + beta[5:].sum()

    estimators = {
        "scores": {"kind": "ols", "intercept": intercept},
        "coefficients": {"kind": "tikhonov", "alpha": 0, "matrix": np.eye(5), "intercept": intercept},
        "predictions": predictor,
    }
    result = run(seed=seed, replicates=300, estimators=estimators, metrics=["effective_df"], test={"size": 2})
    first, *others = (result[f"estimators/{name}"] for name in estimators)
    assert_near(first["effective_df"], first["effective_df_mcse"], 5 + intercept)
    for other in others:
        assert other["effective_df"].item() == pytest.approx(first["effective_df"].item())


@pytest.mark.slow
def test_standard_errors_match_the_spread_of_repeated_runs(seed):
    """150 runs know a spread to 6%, and the range allowed is five times that, so it alarms falsely below 1e-4."""
    estimators = {"ols": {"kind": "ols"}, "it": {"kind": "tuned_ridge", "by": "hkb"}}
    result = run(
        replicates=200,
        problem_seed=1,
        noise={"sigma": 2},
        estimators=estimators,
        metrics=[*RELATIVE, "effective_df"],
        sweep={"seed": list(range(1000 * seed, 1000 * seed + 150))},
    )
    found = result["estimators/it"]
    for name in [*RELATIVE, "effective_df", "excess_risk_median", "pve_median"]:
        ratio = found[name].std(ddof=1) / np.sqrt((found[f"{name}_mcse"] ** 2).mean())
        assert ratio == pytest.approx(1, abs=0.3), name


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metrics": ["f1"], "truth": {"function": "x1"}}, "f1 needs a θ₀"),
        ({"metrics": ["mse_ratio"], "estimators": {"ridge": {"kind": "ridge"}}}, "there is no baseline"),
        ({"metrics": ["relative_risk"], "truth": {"theta": [0] * 5}}, "the truth, which is 0"),
        ({"precision": {"metric": "pve", "absolute": 0.1}}, r"Add metrics: \[pve\]"),
    ],
)
def test_a_metric_that_no_estimator_can_have_is_refused(changes, message):
    with pytest.raises(biasvar.InputError, match=message):
        run(**changes)


def test_many_coefficients_decompose_without_their_covariance():
    design = {"kind": "gaussian", "n": 12, "dim": 201}
    estimators = {"c": {"kind": "constrained", "t": [0.1, 1]}}
    keys = {"replicates": 400, "design": design, "truth": {"theta": "equal"}, "estimators": estimators}
    lean, full = (run(store={"covariance": stored}, **keys)["estimators/c"] for stored in (False, True))
    for name in ("bias2", "variance", "bias", "coef_variance"):
        np.testing.assert_allclose(lean[name], full[name], rtol=1e-9)
    # The lean ones come from 200 pairs of replicates, so they have a sampling error of about 5%.
    for name in ("bias2_mcse", "variance_mcse"):
        np.testing.assert_allclose(lean[name], full[name], rtol=0.3)
