"""The matrix inequalities of `biasvar.theory`, over generated Φ, θ₀ and σ. The examples are the same in each run."""

from typing import NamedTuple

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from biasvar import theory

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
# Whitened by V(0), matrices have entries near 1; with condition numbers to 1e3, rounding reaches 1e6 units.
ROUNDING = 1e-8


def powers_of_ten(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


class Problem(NamedTuple):
    phi: np.ndarray
    theta: np.ndarray
    sigma: float

    def whitened(self, matrix):
        """As a multiple of V(0) = σ²G⁻¹, so that weak and strong directions are tested alike."""
        root = np.linalg.qr(self.phi, mode="r") / self.sigma
        return root @ matrix @ root.T

    def covariance(self, lam):
        return theory.covariance(self.phi, self.sigma, lam)

    def error(self, lam):
        bias = theory.bias(self.phi, self.theta, self.sigma, lam)
        return np.outer(bias, bias) + self.covariance(lam)

    def excess(self, lam):
        """Above 0 exactly where Error(λ) ⪯ V(0) fails."""
        return np.linalg.eigvalsh(self.whitened(self.error(lam))).max() - 1

    @property
    def bound(self):
        return theory.lambda_bound(self.theta)


@st.composite
def problems(draw):
    p = draw(st.integers(1, 6))
    n, source = p + draw(st.integers(0, 8)), np.random.default_rng(draw(st.integers(0, 2**32)))
    left, right = (np.linalg.qr(source.standard_normal((rows, p)))[0] for rows in (n, p))
    spectrum = draw(arrays(float, p, elements=powers_of_ten(-1.5, 1.5)))
    direction = draw(arrays(float, p, elements=st.integers(-9, 9)).filter(np.any))
    return Problem(
        left * spectrum @ right, direction * draw(powers_of_ten(-2, 1)), draw(powers_of_ten(-1, 1))
    )


@quick
@given(problems(), powers_of_ten(-4, 4), powers_of_ten(0, 3))
def test_covariance_falls_in_the_loewner_order_from_that_of_least_squares(problem, lam, factor):
    zero, small, large = problem.whitened(problem.covariance([0, lam, lam * factor]))
    np.testing.assert_allclose(zero, np.eye(len(zero)), atol=ROUNDING)
    assert np.linalg.eigvalsh([zero - small, small - large, large]).min() > -ROUNDING


@quick
@given(problems(), powers_of_ten(-4, 4), powers_of_ten(0, 3))
def test_bias_grows_with_the_penalty_and_never_exceeds_the_truth(problem, lam, factor):
    small, large = np.linalg.norm(theory.bias(*problem, [lam, lam * factor]), axis=1)
    assert 0 < small <= large * (1 + ROUNDING) <= np.linalg.norm(problem.theta) * (1 + 2 * ROUNDING)


@quick
@given(problems(), st.floats(0, 1))
def test_up_to_the_bound_the_error_matrix_is_below_that_of_least_squares(problem, share):
    assert problem.excess(share * problem.bound) < ROUNDING


@quick
@given(problems(), st.floats(0, 1), arrays(float, (3, 6), elements=st.integers(-9, 9)))
def test_up_to_the_bound_no_test_inputs_favour_least_squares(problem, share, inputs):
    rows = inputs[:, : len(problem.theta)]
    ridge, ols = (np.trace(rows @ problem.error(lam) @ rows.T) for lam in (share * problem.bound, 0))
    assert ridge <= ols * (1 + ROUNDING)


@quick
@given(problems())
def test_the_threshold_is_at_least_the_bound_and_dominance_holds_up_to_it(problem):
    threshold = theory.lambda_threshold(*problem)
    assert threshold >= problem.bound * (1 - ROUNDING)
    assert problem.excess(min(threshold, 1e12)) < ROUNDING


@quick
@given(problems(), st.floats(1.1, 10))
def test_dominance_fails_beyond_the_threshold(problem, factor):
    threshold = theory.lambda_threshold(*problem)
    assume(np.isfinite(threshold))
    assert problem.excess(factor * threshold) > 0
