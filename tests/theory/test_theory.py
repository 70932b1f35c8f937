"""`biasvar.theory` and the stored exact values, against high precision and hand calculation."""

import numpy as np
import pytest
from oracles import THETA, affine_moments, assert_near, config, hard_designs, outcomes, precise_ridge, run

import biasvar
from biasvar import theory

DESIGNS = hard_designs()
SIGMA = 0.5


def relative_to_diagonal(found, expected):
    return np.max(np.abs(found - expected) / np.sqrt(np.outer(np.diag(expected), np.diag(expected))))


@pytest.mark.parametrize("lam", [0, 1e-9, 0.3, 1e12])
@pytest.mark.parametrize("name", DESIGNS)
def test_bias_and_covariance_match_mpmath(name, lam):
    phi, theta = DESIGNS[name]
    # Minimum norm is the limit of a vanishing penalty.
    short = name in ("wide", "collinear") and lam == 0
    bias, covariance = precise_ridge(phi, theta, SIGMA, 1e-30 if short else lam, 120 if short else 80)
    tolerance = 1e-6 if name == "polynomial" else 1e-9
    assert relative_to_diagonal(theory.covariance(phi, SIGMA, lam), covariance) < tolerance
    assert np.linalg.norm(theory.bias(phi, theta, SIGMA, lam) - bias) <= tolerance * np.linalg.norm(bias)


def test_the_polynomial_is_as_hard_as_it_claims():
    assert np.linalg.cond(DESIGNS["polynomial"][0]) > 1e15


def test_a_one_by_one_problem_by_hand():
    # G = 4 and α = 1: b = −3/5, V = 0.25·4/25, and dominance ends where 9/(2/α + 1/4) = 0.25.
    assert theory.bias([[2]], [3], SIGMA, 4) == pytest.approx([-0.6])
    assert theory.covariance([[2]], SIGMA, 4)[0] == pytest.approx([0.04])
    assert theory.lambda_bound([3]) == pytest.approx(2 / 9)
    assert theory.lambda_threshold([[2]], [3], SIGMA) == pytest.approx(2 / 35.75 / 0.25)


def test_threshold_matches_the_eigenvalue_formula():
    phi, theta = DESIGNS["tall"]
    eta = np.linalg.eigvalsh(np.linalg.inv(phi.T @ phi) - np.outer(theta, theta) / SIGMA**2)[0]
    assert theory.lambda_threshold(phi, theta, SIGMA) == pytest.approx(-2 / (eta * SIGMA**2), rel=1e-10)
    assert theory.lambda_threshold(phi, theta * 1e-3, SIGMA) == np.inf
    assert theory.lambda_bound(np.zeros(3)) == np.inf
    assert np.isnan(theory.lambda_threshold(*DESIGNS["wide"], SIGMA))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1], 1, 1), "phi has shape"),
        (([[1, 2]], [1], 1, 1), "theta0 has shape"),
        (([[np.nan]], [1], 1, 1), "not finite"),
        (([[1]], [1], 0, 1), "sigma is 0"),
        (([[1]], [1], 1, -1), "negative"),
    ],
)
def test_bad_arrays_are_named(arguments, message):
    with pytest.raises(biasvar.InputError, match=message):
        theory.bias(*arguments)


def hard_run(name, seed, penalties=(0, 1e-9, 0.3, 1e12)):
    phi, theta = DESIGNS[name]
    estimators = {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "lambda": list(penalties)}}
    design = {"kind": "matrix", "rows": phi}
    return run(seed=seed, replicates=20_000, design=design, truth={"theta": theta}, estimators=estimators)


@pytest.mark.parametrize("name", DESIGNS)
def test_simulation_on_hard_designs_is_right_by_mpmath(name, seed):
    result, (phi, theta) = hard_run(name, seed), DESIGNS[name]
    assert outcomes(result, estimator="ols") == {"pass"}
    assert "fail" not in outcomes(result)
    ridge = result["estimators/ridge"].dataset
    for lam in (1e-9, 0.3, 1e12):
        bias, covariance = precise_ridge(phi, theta, SIGMA, lam, 80)
        at = ridge.sel(lam=lam)
        assert float(at["variance_exact"]) == pytest.approx(np.trace(covariance), rel=1e-6)
        assert float(at["bias2_exact"]) == pytest.approx(bias @ bias, rel=1e-6)
        assert_near(at["variance"] / np.trace(covariance), at["variance_mcse"] / np.trace(covariance), 1)


@pytest.mark.parametrize("name", ["wide", "collinear"])
def test_short_rank_has_the_null_space_as_bias_and_no_bound(name, seed):
    result, (phi, theta) = hard_run(name, seed, [0.01]), DESIGNS[name]
    ols = result["estimators/ols"]
    assert_near(ols["bias"], ols["bias_mcse"], np.linalg.pinv(phi) @ phi @ theta - theta)
    (row,) = biasvar.verdicts(result).query("check == 'bound'").itertuples()
    assert row.verdict == "no theory"
    assert "rank" in row.detail
    assert np.isnan(result["problem/lambda_threshold"])


def test_troubles_together_are_inconclusive_with_the_reason(seed):
    phi, theta = DESIGNS["polynomial"]
    design, truth = {"kind": "matrix", "rows": phi}, {"theta": theta * 1e9}
    table = biasvar.verdicts(run(seed=seed, design=design, truth=truth, estimators={"ols": {"kind": "ols"}}))
    # Rounding hides the estimates, but not the noise in the responses.
    of_fits, of_noise = table[table["check"] != "noise"], table[table["check"] == "noise"]
    assert set(of_fits["verdict"]) == {"inconclusive"}
    assert of_fits["detail"].str.contains("double precision").all()
    assert set(of_noise["verdict"]) == {"pass"}


def test_prediction_error_matches_test_pairs_that_are_really_drawn(seed):
    ridge = run(seed=seed, replicates=1000)["estimators/ridge"]
    source, lags = np.random.default_rng(seed), np.abs(np.subtract.outer(range(5), range(5)))
    x = source.multivariate_normal(np.zeros(5), 0.7**lags, (1000, 200))
    y = x @ THETA + SIGMA * source.standard_normal((1000, 200))
    losses = np.mean((y[:, None] - ridge["sample_estimate"].values @ x.mT) ** 2, axis=-1)
    assert_near(losses.mean(axis=0), losses.std(axis=0) / np.sqrt(1000), ridge["pred_error_exact"].values)


FEATURES = {
    "polynomial": ({"kind": "polynomial", "degree": 3}, lambda x: x ** np.arange(4)),
    "rbf": (
        {"kind": "rbf", "count": 3, "width": 0.4},
        lambda x: np.hstack([np.ones_like(x), np.exp(-((x - [-1, 0.5, 2]) ** 2) / 0.32)]),
    ),
}


@pytest.mark.parametrize("kind", FEATURES)
def test_a_truth_outside_the_model_matches_a_fine_midpoint_rule(kind, seed):
    spec, features = FEATURES[kind]
    design = {"kind": "grid", "n": 12, "low": -1, "high": 2}
    estimators = {"ridge": {"kind": "ridge", "alpha": 0.2}}
    result = run(
        seed=seed, design=design, features=spec, truth={"function": "sin(2*x)"}, estimators=estimators
    )
    x, fine = np.linspace(-1, 2, 12), -1 + 3 * (np.arange(20_000) + 0.5) / 20_000
    phi, test_phi = features(x[:, None]), features(fine[:, None])
    operator = np.linalg.solve(phi.T @ phi + 0.2 * np.eye(4), phi.T)
    centre, covariance = operator @ np.sin(2 * x), SIGMA**2 * operator @ operator.T
    ridge = result["estimators/ridge"]
    assert ridge["pred_bias2_exact"].item() == pytest.approx(
        np.mean((test_phi @ centre - np.sin(2 * fine)) ** 2)
    )
    assert ridge["pred_variance_exact"].item() == pytest.approx(
        np.mean(np.vecdot(test_phi @ covariance, test_phi))
    )
    assert "mse" not in ridge
    assert outcomes(result, check="pred_error") == {"pass"}
    assert outcomes(result, check="bound") == {"no theory"}


@pytest.mark.parametrize(
    "noise",
    [{"kind": "student", "df": 6}, {"kind": "laplace"}, {"rho": 0.6}, {"scale": "1 + abs(x1)", "rho": -0.4}],
    ids=str,
)
def test_other_noise_matches_the_sandwich_formula(noise, seed):
    settings = config(seed=seed, noise={"sigma": SIGMA, **noise}, test="train")
    result, data = biasvar.run(settings, jobs=1), biasvar.draw(settings)
    phi, mean = data["phi"].values, data["truth"].values
    scale = 1 + np.abs(phi[:, 0]) if "scale" in noise else np.ones(30)
    omega = (
        SIGMA**2
        * np.outer(scale, scale)
        * noise.get("rho", 0) ** np.abs(np.subtract.outer(range(30), range(30)))
    )
    operator = np.linalg.solve(phi.T @ phi + 20 * SIGMA**2 * np.eye(5), phi.T)
    expected = affine_moments(operator, mean, omega, THETA, phi, mean)
    expected["pred_error"] = expected["pred_bias2"] + expected["pred_variance"] + np.trace(omega) / 30
    residual = np.eye(30) - phi @ operator
    expected["train_error"] = (np.sum((residual @ mean) ** 2) + np.trace(residual @ omega @ residual.T)) / 30
    ridge = result["estimators/ridge"].dataset.sel(lam=20)
    for metric, value in expected.items():
        assert float(ridge[f"{metric}_exact"]) == pytest.approx(value, rel=1e-10), metric
        assert_near(ridge[metric], ridge[f"{metric}_mcse"], value)
    assert outcomes(result, check="bound") == ({"no theory"} if "rho" in noise else {"pass"})
    assert outcomes(result, check="covariance") == {"pass"}
