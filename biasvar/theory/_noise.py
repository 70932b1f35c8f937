"""The noise's covariance Ω, applied to directions of the response without ever being written out.

The noise is ε = L·z for independent innovations z, so Ω = LLᵀ. L holds σ, a scale for each row, and the AR(1)
recursion. Heavy-tailed noise is Gaussian given the standard deviations of z, which are called its `mixing`.
"""

import math

import numpy as np
from scipy.linalg import solve_banded

from biasvar._claims.facts import Conditions, Facts
from biasvar._schema import Array
from biasvar.theory._law import RESOLVED, UNIT


def _met_by_innovations(facts: Facts, given: Conditions, u: Array) -> Array:
    """Return Lᵀu for columns u (designs, n, r)."""
    root = facts.noise.sigma * (u if given.scale is None else u * given.scale[..., None])
    if rho := facts.noise.rho:
        # AR(1) noise e solves (I − ρ·lag)e = innovations, so u meets them through the transposed system.
        n = facts.n
        bands = np.array([np.full(n, -rho), np.ones(n)])
        solved = solve_banded((0, 1), bands, root.swapaxes(0, 1).reshape(n, -1), check_finite=False)
        solved[1:] *= math.sqrt(1 - rho**2)
        root = solved.reshape(n, len(root), -1).swapaxes(0, 1)
    return root


def projected_covariance(facts: Facts, given: Conditions, u: Array) -> Array | None:
    """Return uᵀΩu as (designs, responses or 1, r, r), or None where Ω = σ²I."""
    if facts.noise.white and given.mixing is None:
        return None
    root = _met_by_innovations(facts, given, u)
    if given.mixing is None:
        return (root.mT @ root)[:, None]
    products = np.empty((*given.mixing.shape[:2], u.shape[-1], u.shape[-1]))
    for response in range(given.mixing.shape[1]):
        mixed = root * given.mixing[:, response, :, None]
        products[:, response] = mixed.mT @ mixed
    return products


def whitened_noise(facts: Facts, given: Conditions, y: Array) -> tuple[Array, Array, Array]:
    """Return z = L⁻¹(y − E y), which entries of it are usable, and a bound on their rounding errors.

    y and z are (designs, responses, n), and the other two broadcast against them. An entry is unusable, and is 0
    in z and in the bound, where there is no noise or rounding hides it. That never depends on y.
    """
    mean, rho = given.own_mean, facts.noise.rho
    sd = facts.noise.sigma if given.scale is None else facts.noise.sigma * given.scale[:, None]
    white = y - mean
    white *= 1 / sd
    largest = 1.0 if given.mixing is None else given.mixing.max(axis=-1, keepdims=True)
    error = UNIT * (np.abs(mean) / sd + 4 * largest)
    if rho:
        white[..., 1:] = (white[..., 1:] - rho * white[..., :-1]) / math.sqrt(1 - rho**2)
        error[..., 1:] = (error[..., 1:] + error[..., :-1]) / math.sqrt(1 - rho**2)
    if given.mixing is not None:
        white, error = white / given.mixing, error / given.mixing
    usable = error <= RESOLVED
    if not usable.all():
        white, error = np.where(usable, white, 0), np.where(usable, error, 0)
    return white, usable, error


def total_variance(facts: Facts, given: Conditions) -> Array:
    """Return tr Ω for each design, averaged over the mixing."""
    squares = np.full(len(given.phi), facts.n) if given.scale is None else np.sum(given.scale**2, axis=-1)
    return facts.noise.sigma**2 * squares


class NoiseRoot:
    """The matrix L in ε = L·z. The innovations z are independent, with the sd `mixing` or else 1."""

    def __init__(self, facts: Facts, given: Conditions) -> None:
        self._facts, self._given = facts, given
        self.n, self.sigma, self.white, self.mixing = (
            facts.n,
            facts.noise.sigma,
            facts.noise.white,
            given.mixing,
        )
        self.total = total_variance(facts, given)

    def after(self, rows: Array) -> Array:
        """Return rows·L, for rows (designs, any, n)."""
        return _met_by_innovations(self._facts, self._given, rows.mT).mT

    def covariances(self, rows: Array) -> Array:
        """Return Cov(rows·ε) given the mixing, from (designs, path, q, n) to (designs, responses, path, q, q)."""
        roots = self.after(rows.reshape(len(rows), -1, self.n)).reshape(rows.shape)
        if self.mixing is None:
            return (roots @ roots.mT)[:, None]
        mixed = (roots * sd[:, None, None] for sd in self.mixing.swapaxes(0, 1))
        return np.stack([root @ root.mT for root in mixed], axis=1)
