"""One test for each statement of docs/theory.md, with σ = 0.5 so that λ and α differ.

The oracles are the literal formulas and SciPy's optimisers. Simulated means are held within six standard
errors, so correct code fails a test here with probability below 1e-6.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import THETA, assert_near, config, run
from scipy import optimize, stats

import biasvar
from biasvar import BiasvarWarning, theory

SIGMA, THETA0 = 0.5, np.array(THETA, dtype=float)
BOUND = 2 / (THETA0 @ THETA0)
LAMBDAS = np.array([0, BOUND / 2, BOUND, 5, 60])
IDENTITY = np.eye(len(THETA0))
# Test inputs, and the mean of their φφᵀ.
ROWS = np.array([[1, 1, 1, 1, 1], [2, -1, 0, 0, 3], [0, 0, 1, -1, 0.5]])
MOMENT = ROWS.T @ ROWS / len(ROWS)


class Study:
    """A run whose every estimate is stored, with its design and its first response."""

    def __init__(self, seed, estimators=None, **changes):
        estimators = estimators or {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "lambda": LAMBDAS}}
        settings = config(seed=seed, estimators=estimators, store={"samples": 3000}, **changes)
        self.fits, first = biasvar.run(settings, jobs=1)["estimators"], biasvar.draw(settings, replicate=0)
        self.phi, self.y = first["phi"].values, first["y"].values
        self.gram = self.phi.T @ self.phi

    def estimates(self, name):
        return self.fits[name]["sample_estimate"].transpose("sample", ..., "coef").values

    def inverses(self, lambdas=LAMBDAS):
        return np.linalg.inv(SIGMA**2 * np.multiply.outer(lambdas, IDENTITY) + self.gram)

    def biases(self, lambdas=LAMBDAS):
        return -(SIGMA**2) * lambdas[:, None] * (self.inverses(lambdas) @ THETA0)

    def covariances(self, lambdas=LAMBDAS):
        return SIGMA**2 * self.inverses(lambdas) @ self.gram @ self.inverses(lambdas)

    def errors(self, lambdas=LAMBDAS):
        biases = self.biases(lambdas)
        return biases[:, :, None] * biases[:, None] + self.covariances(lambdas)


def assert_simulated(data, metric, expected):
    """Both the simulation and the stored exact value agree with the oracle."""
    assert_near(data[metric].values, data[f"{metric}_mcse"].values, expected)
    assert_allclose(data[f"{metric}_exact"], expected, rtol=1e-8, atol=1e-13)


def test_t1_ridge_minimises_its_loss_and_lowers_the_condition_number(seed):
    study = Study(seed, replicates=2)
    for lam, estimate in zip(LAMBDAS, study.estimates("ridge")[0], strict=True):
        found = optimize.least_squares(
            lambda theta, lam=lam: np.r_[(study.y - study.phi @ theta) / SIGMA, np.sqrt(lam) * theta],
            0 * THETA0,
        )
        assert_allclose(estimate, found.x, atol=1e-5)
    assert_allclose(study.estimates("ridge")[0, 0], np.linalg.lstsq(study.phi, study.y)[0], atol=1e-12)
    condition = study.fits["ridge"]["condition_number"].values
    assert_allclose(condition, np.linalg.cond(study.inverses()))
    assert np.all(np.diff(condition) < 0)


def test_t2_error_is_squared_bias_plus_variance(seed):
    study = Study(seed)
    ridge, misses = study.fits["ridge"], study.estimates("ridge") - THETA0
    assert_allclose(ridge["bias2"] + ridge["variance"], (misses**2).sum(axis=-1).mean(axis=0))
    assert_simulated(ridge, "mse", np.trace(study.errors(), axis1=1, axis2=2))
    products = misses[..., None] * misses[..., None, :]
    assert_near(products.mean(axis=0), stats.sem(products), study.errors())


def test_t3_least_squares_is_unbiased_with_the_inverse_gram_as_covariance(seed):
    study = Study(seed)
    assert_simulated(study.fits["ols"], "bias", 0 * THETA0)
    assert_simulated(study.fits["ols"], "covariance", SIGMA**2 * np.linalg.inv(study.gram))


def test_t4_the_bias_of_ridge(seed):
    study = Study(seed)
    assert_simulated(study.fits["ridge"], "bias", study.biases())
    assert_allclose(theory.bias(study.phi, THETA0, SIGMA, LAMBDAS), study.biases(), atol=1e-12)


def test_t5_the_covariance_of_ridge_is_below_that_of_least_squares(seed):
    study = Study(seed)
    assert_simulated(study.fits["ridge"], "covariance", study.covariances())
    exact = theory.covariance(study.phi, SIGMA, LAMBDAS)
    assert_allclose(exact, study.covariances(), atol=1e-12)
    assert np.linalg.eigvalsh(exact[0] - exact[1:]).min() > 0


def test_t6_prediction_error_is_the_error_matrix_seen_by_the_test_inputs(seed):
    study = Study(seed, test={"rows": ROWS})
    ridge = study.fits["ridge"]
    assert_simulated(ridge, "pred_error", np.trace(MOMENT @ study.errors(), axis1=1, axis2=2) + SIGMA**2)
    fresh = ROWS @ THETA0 + SIGMA * np.random.default_rng(seed).standard_normal((3000, 1, len(ROWS)))
    losses = ((fresh - study.estimates("ridge") @ ROWS.T) ** 2).mean(axis=-1)
    assert_near(losses.mean(axis=0), stats.sem(losses), ridge["pred_error_exact"].values)


def test_t7_ordered_error_matrices_order_the_prediction_errors_for_any_test_inputs(seed):
    errors = Study(seed, replicates=2).errors()
    gaps, axes = np.linalg.eigh(errors[0] - errors[2])
    assert gaps.min() > 0
    # Each M is a mixture of single rows. The eigenvectors include the row that favours ridge least.
    for gap, row in zip(gaps, axes.T, strict=True):
        ridge = Study(seed, test={"rows": [row]}).fits["ridge"]
        assert_simulated(ridge.isel(lam=2), "pred_error_diff", -gap)


def test_t8_up_to_the_bound_ridge_dominates_least_squares(seed):
    lambdas = BOUND * np.array([0.01, 0.5, 1])
    study = Study(
        seed, {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "lambda": lambdas}}, test={"rows": ROWS}
    )
    ridge, gaps = study.fits["ridge"], study.errors()[0] - study.errors(lambdas)
    assert theory.lambda_bound(THETA0) == pytest.approx(BOUND)
    assert np.all(ridge["dominance"] > 0)
    assert_allclose(ridge["dominance"], np.linalg.eigvalsh(gaps)[:, 0], rtol=1e-6)
    assert_simulated(ridge, "pred_error_diff", -np.trace(MOMENT @ gaps, axis1=1, axis2=2))


def test_the_threshold_is_where_dominance_ends(seed):
    study = Study(seed, replicates=2)
    threshold = theory.lambda_threshold(study.phi, THETA0, SIGMA)
    gaps = study.errors()[0] - study.errors(threshold * np.array([0.999, 1.001]))
    below, above = np.linalg.eigvalsh(gaps)[:, 0]
    assert threshold > BOUND
    assert below > 0 > above


def test_t9_gradient_descent_reaches_ridge_exactly_when_its_step_is_safe(seed):
    phi, lam = Study(seed, replicates=2).phi, 20
    safe = 2 / (lam + np.linalg.norm(phi, 2) ** 2 / SIGMA**2)
    descent = {"kind": "gradient_descent", "lambda": lam, "steps": [1, 5000], "start": [30, -10, 0, 5, 7]}
    estimators = {
        "below": descent | {"step_size": 0.995 * safe},
        "above": descent | {"step_size": 1.005 * safe},
    }
    with pytest.warns(BiasvarWarning, match="above.*cannot converge"):
        study = Study(seed, estimators, replicates=2)
    ridge, start = study.inverses(lam) @ phi.T @ study.y, np.array(descent["start"])
    first, last = study.estimates("below")[0]
    assert_allclose(first, start - 0.995 * safe * (phi.T @ (phi @ start - study.y) / SIGMA**2 + lam * start))
    assert_allclose(last, ridge, atol=1e-9)
    assert np.linalg.norm(study.estimates("above")[0, 1] - ridge) > 1e9
    assert float(study.fits["below"]["safe_step_size"]) == pytest.approx(safe)


def test_t10_a_constraint_is_ridge_at_the_penalty_that_meets_it(seed):
    study = Study(seed, {"ball": {"kind": "constrained", "t": [1, 1000]}}, replicates=2)
    (tight, slack), pull = study.estimates("ball")[0], study.phi.T @ study.y
    found = optimize.minimize(
        lambda theta: np.mean((study.y - study.phi @ theta) ** 2),
        0 * THETA0,
        constraints={"type": "ineq", "fun": lambda theta: 1 - theta @ theta},
        tol=1e-12,
    )
    assert_allclose(tight, found.x, atol=1e-4)
    lam = optimize.brentq(lambda lam: np.sum((study.inverses(lam) @ pull) ** 2) - 1, 0, 1e6)
    assert_allclose(tight, study.inverses(lam) @ pull, atol=1e-9)
    assert_allclose(slack, np.linalg.lstsq(study.phi, study.y)[0], atol=1e-12)


def test_t11_ridge_filters_the_singular_directions_and_damps_the_unstable_ones_first(seed):
    study = Study(seed)
    ridge, (u, s, _) = study.fits["ridge"], np.linalg.svd(study.phi, full_matrices=False)
    factors = s**2 / (s**2 + SIGMA**2 * LAMBDAS[:, None])
    assert_allclose(study.estimates("ridge")[0] @ study.phi.T, (factors * (study.y @ u)) @ u.T, atol=1e-10)
    assert_allclose(ridge["filter_factors"], factors)
    assert_allclose(ridge["df"], np.trace(study.inverses() @ study.gram, axis1=1, axis2=2))
    assert_simulated(ridge, "direction_variance", (SIGMA * factors / s) ** 2)
    assert np.all(np.diff(ridge["direction_variance_exact"][0]) > 0)
    assert np.all(np.diff(ridge["filter_factors"][1:]) < 0)


def test_t12_the_norm_falls_in_every_replicate_as_the_penalty_grows(seed):
    study = Study(seed)
    norms = (study.estimates("ridge") ** 2).sum(axis=-1)
    assert np.all(np.diff(norms) < 0)
    assert_allclose(study.fits["ridge"]["norm2"], norms.mean(axis=0))


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_t13_validation_and_penalties_cure_an_overfit(seed):
    cures = {
        "holdout": {"kind": "tuned_degree", "degree": list(range(14)), "by": "holdout"},
        "fixed": {"kind": "ridge", "alpha": 0.01},
        "loo": {"kind": "tuned_ridge", "by": "loo", "alpha": {"log": [1e-4, 10], "num": 20}},
        "bayes": {"kind": "hierarchical"},
    }
    x, test_x, sigma = np.linspace(-1, 1, 15), np.linspace(-1, 1, 201), 0.3
    fits = run(
        seed=seed,
        replicates=2000,
        design={"kind": "grid", "n": 15, "low": -1, "high": 1},
        features={"kind": "polynomial", "degree": 13},
        truth={"function": "sin(pi*x)"},
        noise={"sigma": sigma},
        test={"rows": test_x[:, None]},
        estimators={"ols": {"kind": "ols"}} | cures,
    )["estimators"]
    smoother = np.vander(test_x, 14) @ np.linalg.pinv(np.vander(x, 14))
    bias = smoother @ np.sin(np.pi * x) - np.sin(np.pi * test_x)
    overfit = np.mean(bias**2 + sigma**2 * (smoother**2).sum(axis=1)) + sigma**2
    assert_simulated(fits["ols"], "pred_error", overfit)
    assert fits["ols"]["train_error"] < sigma**2 / 10 < 10 * sigma**2 < overfit
    for name in cures:
        assert fits[name]["train_error"] > fits["ols"]["train_error"]
        assert fits[name]["pred_error"] + 6 * fits[name]["pred_error_mcse"] < overfit, name
