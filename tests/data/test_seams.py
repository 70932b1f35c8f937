"""What the rest of the package relies on in a problem's loss, its family and its source of data."""

import numpy as np
import pytest

from biasvar._config import study_of
from biasvar._data import problem_of
from biasvar._data.features import Polynomial
from biasvar._data.layout import Layout
from biasvar._data.loss import SQUARED_ERROR, SquaredError

STUDY = {
    "design": {"kind": "gaussian", "n": 8, "dim": 2, "sampling": "random"},
    "truth": {"theta": [1, -2]},
    "noise": {"sigma": 0.5},
    "estimators": {"ols": {"kind": "ols"}},
}


def problem_with(**changes):
    settings = study_of(STUDY | changes).cells[0].settings
    return problem_of(settings, Layout.of(settings))


def test_the_expected_loss_is_the_irreducible_one_plus_the_excess():
    """y is 0 or 4 with equal chances, so it has mean 2 and variance 4, and a prediction of 1 loses (1 + 9)/2."""
    assert SQUARED_ERROR.observed(np.array([0.0, 4.0]), np.array(1.0)).mean() == 5
    assert SQUARED_ERROR.expected(np.array(2.0), np.array(1.0)) == 5 - 4


def test_only_a_quadratic_loss_gets_test_points_that_merely_match_two_moments(monkeypatch):
    assert problem_with().facts.test.exact_if_linear
    monkeypatch.setattr(SquaredError, "is_quadratic", False)
    test = problem_with().facts.test
    assert not test.exact_if_linear
    assert test.weights @ test.inputs[:, 0] ** 4 == pytest.approx(3, rel=0.01)


@pytest.mark.parametrize("noise", [{}, {"kind": "student", "df": 5, "rho": 0.5, "scale": "1 + x1^2"}])
def test_a_replicate_does_not_depend_on_its_batch(noise):
    problem = problem_with(noise={"sigma": 0.5} | noise)
    whole, part = problem.sampler().draw(0, 9), problem.sampler().draw(4, 6)
    np.testing.assert_array_equal(part.y, whole.y[4:6])
    np.testing.assert_array_equal(part.inputs, whole.inputs[4:6])


def test_draws_carry_the_truth_in_the_features_that_they_are_seen_in():
    problem = problem_with()
    draws = problem.sampler().draw(0, 3)
    np.testing.assert_allclose(draws.conditions.mean, draws.inputs @ [1, -2])
    np.testing.assert_array_equal(draws.truth.theta, [1, -2])
    seen = problem.with_features(Polynomial(kind="polynomial", degree=2)).in_own_features(draws)
    assert seen.truth.theta is None
    assert seen.truth.p == seen.conditions.phi.shape[-1] == 6


@pytest.mark.parametrize(
    "design",
    [
        {"kind": "gaussian", "dim": 2, "correlation": {"kind": "matrix", "rows": [[4, 1], [1, 1]]}},
        {"kind": "uniform", "dim": 2, "low": 3, "high": 7},
        {"kind": "uniform", "dim": 1, "low": -1, "high": 7},
    ],
)
@pytest.mark.parametrize("sampling", ["fixed", "random"])
@pytest.mark.parametrize("scale", ["none", "unit_length"])
def test_the_populations_triangle_has_the_second_moments_of_the_test_points(design, sampling, scale):
    """Scoring and theory both start from this triangle, so no check of a run could notice a wrong one."""
    design = design | {"n": 8, "sampling": sampling, "scale": scale}
    test = problem_with(design=design, truth={"theta": "equal"}).facts.test
    rows = np.column_stack([np.ones(test.count), test.phi])
    np.testing.assert_allclose(test.root.T @ test.root, rows.T * test.weights @ rows, atol=1e-11)
    np.testing.assert_array_equal(test.root, np.triu(test.root))
