"""Configs and reference values for the tests. Nothing here imports biasvar's numerical code."""

import mpmath
import numpy as np

import biasvar

# The chance that correct code fails one stochastic test, through its verdicts or through `assert_near`.
FALSE_ALARM = 1e-6
THETA = [1, -2, 0.5, 0, 1]


def config(**changes):
    """A small experiment with σ ≠ 1, so that λ and α differ."""
    return {
        "replicates": 3000,
        "design": {"kind": "gaussian", "n": 30, "dim": 5, "correlation": {"kind": "ar1", "rho": 0.7}},
        "truth": {"theta": THETA},
        "noise": {"sigma": 0.5},
        "estimators": {"ols": {"kind": "ols"}, "ridge": {"kind": "ridge", "lambda": [0.01, 0.3, 20]}},
        "checks": {"false_alarm": FALSE_ALARM},
    } | changes


def run(**changes):
    return biasvar.run(config(**changes), jobs=1)


def outcomes(result, **where):
    """The distinct verdicts of the checks whose columns have these values."""
    table = biasvar.verdicts(result)
    for column, value in where.items():
        table = table[table[column] == value]
    return set(table["verdict"])


def assert_near(estimate, mcse, expected):
    """Within six standard errors: 2e-9 for a normal mean, which leaves room for skew and for many at once."""
    np.testing.assert_array_less(np.abs(np.asarray(estimate) - expected), 6 * np.asarray(mcse) + 1e-12)


def assert_same_bits(first, second):
    for node in first.subtree:
        assert node.to_dataset().equals(second[node.path].to_dataset()), node.path
    assert first.groups == second.groups


def precise_ridge(phi, theta, sigma, lam, digits=50):
    """b(λ) and V(λ) by the literal formulas."""
    with mpmath.workdps(digits):
        design, variance = mpmath.matrix(np.asarray(phi).tolist()), mpmath.mpf(sigma) ** 2
        gram, alpha = design.T * design, variance * mpmath.mpf(lam)
        inverse = (gram + alpha * mpmath.eye(gram.rows)) ** -1
        bias = -alpha * inverse * mpmath.matrix(np.asarray(theta, dtype=float).tolist())
        covariance = variance * inverse * gram * inverse
        return np.array(bias.tolist(), dtype=float).ravel(), np.array(covariance.tolist(), dtype=float)


def affine_moments(operator, mean, noise, theta, test_phi, test_truth):
    """The metrics of θ̂ = operator·y, where E y = mean and Cov y = noise, without the test noise."""
    centre, covariance = operator @ mean, operator @ noise @ operator.T
    bias2 = np.mean((test_phi @ centre - test_truth) ** 2)
    variance = np.trace(test_phi @ covariance @ test_phi.T) / len(test_phi)
    found = {"pred_bias2": bias2, "pred_variance": variance, "norm2": centre @ centre + np.trace(covariance)}
    if theta is None:
        return found
    return found | {"bias2": np.sum((centre - theta) ** 2), "variance": np.trace(covariance)}


def hard_designs():
    """By name: Φ and θ₀. The polynomial has the range, the size and the conditioning of NIST's Filip."""
    source = np.random.default_rng(1)
    tall, scales = source.standard_normal((25, 5)), np.geomspace(1e-7, 1e7, 5)
    x = np.sort(source.uniform(-8.8, -3.1, 82))
    return {
        "tall": (tall, np.array(THETA, dtype=float)),
        "wide": (source.standard_normal((6, 10)), source.standard_normal(10)),
        "collinear": (np.column_stack([tall, 2 * tall[:, 1]]), np.array([*THETA, 3.0])),
        "scaled": (tall * scales, np.array(THETA, dtype=float)),
        "zero truth": (tall, np.zeros(5)),
        "huge truth": (tall, 0.5e6 * np.array(THETA)),
        "polynomial": (np.vander(x, 11, increasing=True), np.geomspace(1e3, 1e-4, 11)),
    }
