"""The cheap routes that theory and the checks take on sound designs."""

import mpmath
import numpy as np
import pytest
from oracles import hard_designs
from scipy import special

from biasvar import theory
from biasvar._checks.statistics import sphericity_tail
from biasvar.theory._svd import drawn_directions

RANDOM = {
    "kind": "gaussian",
    "n": 30,
    "dim": 5,
    "sampling": "random",
    "correlation": {"kind": "ar1", "rho": 0.7},
}


@pytest.mark.parametrize("intercept", [False, True])
def test_drawn_designs_have_the_singular_values_of_mpmath(intercept, seed):
    """The conditions run from 2 to 10⁶, on both sides of where the Gram matrix is given up."""
    phi = np.random.default_rng(seed).standard_normal((6, 12, 3))
    phi[..., 2] = phi[..., 1] + phi[..., 2] * np.array([1, 0.1, 0.05, 0.02, 1e-3, 1e-6])[:, None]
    found = drawn_directions(phi, intercept, None)
    centred = phi - phi.mean(axis=1, keepdims=True) if intercept else phi
    with mpmath.workdps(40):
        precise = [mpmath.svd_r(mpmath.matrix(each.tolist()), compute_uv=False) for each in centred]
    expected = np.array([[float(value) for value in each] for each in precise])
    np.testing.assert_allclose(found.s[:-1], expected[:-1], rtol=1e-11)
    np.testing.assert_allclose(found.s[-1], expected[-1], rtol=1e-8)
    np.testing.assert_allclose(found.u * found.s[:, None] @ found.w.mT, centred, atol=1e-12)


@pytest.mark.parametrize("sigma", [1e-6, 0.5, 3])
@pytest.mark.parametrize("name", ["tall", "polynomial"])
def test_the_threshold_solves_its_equation_by_mpmath(name, sigma):
    phi, theta = hard_designs()[name]
    lam = theory.lambda_threshold(phi, theta, sigma)
    with mpmath.workdps(80):
        design, truth = mpmath.matrix(phi.tolist()), mpmath.matrix([float(each) for each in theta])
        inverse = (design.T * design) ** -1
        reach = (inverse + mpmath.eye(len(theta)) * (2 / (lam * sigma**2))) ** -1
        ratio = float((truth.T * reach * truth)[0]) / sigma**2
    assert ratio <= 1 if np.isinf(lam) else ratio == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize(("k", "dof"), [(3, 301), (10, 640), (40, 5100)])
def test_bartletts_tail_matches_the_inverted_moments_of_mauchlys_statistic(k, dof):
    """Just past where Bartlett's χ² takes over. The tail is an integral of E[W^h] along a line through the saddle."""
    count = k * (k + 1) / 2 - 1
    statistic = special.chdtri(count, 1e-9) / dof
    halves, whole = (dof - np.arange(k)) / 2, k * dof / 2
    h = dof / 2 * (1 - count / (dof * statistic)) + 1j * np.linspace(-30, 30, 60_001) * dof / np.sqrt(count)
    moments = (special.loggamma(halves - h[:, None]) - special.gammaln(halves)).sum(axis=1)
    moments += special.gammaln(whole) - special.loggamma(whole - k * h) - h * k * np.log(k)
    expected = np.trapezoid(np.exp(moments - h * statistic) / h, h.imag).real / (2 * np.pi)
    assert sphericity_tail(np.array([statistic]), k, dof) == pytest.approx(expected, rel=0.05)
