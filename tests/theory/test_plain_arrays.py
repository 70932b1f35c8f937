"""Error, prediction error, filter factors and the safe step, against hand calculation, mpmath and scikit-learn."""

import mpmath
import numpy as np
import pytest
from sklearn.linear_model import Ridge

from biasvar import InputError, theory

# At σ = 2 and α = 1: f = (1/2, 1/17), b = (−2, 0) and V = diag(1, 64/289).
PHI, THETA0, SIGMA = np.diag([1, 0.25]), [4, 0], 2.0


@pytest.mark.parametrize("penalty", [{"lam": 0.25}, {"alpha": 1}])
@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (theory.bias, (PHI, THETA0, SIGMA), [-2, 0]),
        (theory.covariance, (PHI, SIGMA), np.diag([1, 64 / 289])),
        (theory.error, (PHI, THETA0, SIGMA), np.diag([5, 64 / 289])),
        (theory.prediction_error, (PHI, THETA0, SIGMA), (5 + 4 / 289) / 2 + 4),
        (theory.filter_factors, (PHI, SIGMA), [1 / 2, 1 / 17]),
        (theory.safe_step, (PHI, SIGMA), 4),
    ],
)
def test_a_hand_calculation_in_either_unit(function, arguments, expected, penalty):
    found = function(*arguments, **penalty)
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, atol=1e-14)
    grid = function(*arguments, **{unit: np.full((3, 1), value) for unit, value in penalty.items()})
    assert grid.shape == (3, 1, *np.shape(expected))
    np.testing.assert_allclose(grid[2, 0], expected, atol=1e-14)


@pytest.mark.parametrize(("n", "p"), [(12, 4), (4, 7)])
def test_errors_follow_from_the_weights_of_scikit_learns_ridge(n, p, seed):
    rng, sigma, alpha = np.random.default_rng(seed), 0.7, 1.3
    phi, theta0, test = rng.normal(size=(n, p)), rng.normal(size=p), rng.normal(size=(5, p))
    weights = Ridge(alpha=alpha, fit_intercept=False).fit(phi, np.eye(n)).coef_.T
    bias = weights @ phi @ theta0 - theta0
    error = np.outer(bias, bias) + sigma**2 * weights @ weights.T
    np.testing.assert_allclose(theory.error(phi, theta0, sigma, alpha=alpha), error, atol=1e-12)
    for given, rows in ((None, phi), (test, test)):
        expected = np.trace(rows @ error @ rows.T) / len(rows) + sigma**2
        assert theory.prediction_error(phi, theta0, sigma, alpha / sigma**2, given) == pytest.approx(expected)
    factors = np.linalg.eigvalsh(phi @ weights)[::-1][: min(n, p)]
    np.testing.assert_allclose(theory.filter_factors(phi, sigma, alpha=alpha), factors, atol=1e-12)


@pytest.mark.parametrize("alpha", [0, 1e-14, 1e-3])
def test_prediction_error_keeps_its_digits_on_a_collinear_design(alpha):
    phi, theta0 = np.vander(np.linspace(0, 1, 20), 12), np.ones(12)
    with mpmath.workdps(60):
        design = mpmath.matrix(phi.tolist())
        hat = design * (design.T * design + alpha * mpmath.eye(12)) ** -1 * design.T
        missed = (hat - mpmath.eye(20)) * design * mpmath.matrix(theta0.tolist())
        expected = float((mpmath.norm(missed) ** 2 + mpmath.mnorm(hat, "f") ** 2) / 20 + 1)
    assert theory.prediction_error(phi, theta0, 1, alpha=alpha) == pytest.approx(expected, rel=1e-8)


def test_least_squares_on_a_repeated_column_has_one_degree_of_freedom():
    phi = [[1, 1], [2, 2], [0, 0], [1, 1]]
    np.testing.assert_array_equal(theory.filter_factors(phi, 1, 0), [1, 0])
    assert theory.prediction_error(phi, [1, -1], 1, 0) == pytest.approx(1 + 1 / 4)
    assert theory.prediction_error(phi, [1, -1], 1, 0, test=[[1, -1]]) == pytest.approx(1 + 4)


@pytest.mark.parametrize(("share", "converges"), [(0.99, True), (1.01, False)])
def test_gradient_descent_converges_only_below_the_safe_step(share, converges):
    phi, y, sigma, lam = np.array([[1, 0.5], [0.2, 1], [1, 1]]), np.array([1, 2, 4]), 0.5, 3
    step, theta = share * theory.safe_step(phi, sigma, lam), np.zeros(2)
    for _ in range(2000):
        theta -= step * (phi.T @ (phi @ theta - y) / sigma**2 + lam * theta)
    ridge = Ridge(alpha=sigma**2 * lam, fit_intercept=False).fit(phi, y).coef_
    assert np.allclose(theta, ridge) == converges


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "Give the penalty once"),
        ({"lam": 1, "alpha": 1}, "Give the penalty once"),
        ({"alpha": -1}, "alpha has a negative"),
        ({"lam": 1, "test": [[1, 2, 3]]}, "test has 3 columns, but phi has 2"),
        ({"lam": 1, "test": [1, 2]}, "test has shape"),
        ({"lam": 1, "test": [[1, np.nan]]}, "test has entries that are not finite"),
    ],
)
def test_bad_arguments_are_named(given, message):
    with pytest.raises(InputError, match=message):
        theory.prediction_error(PHI, THETA0, SIGMA, **given)
