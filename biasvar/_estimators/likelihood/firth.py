"""Firth's objective −ℓ − ½ log det ΦᵀWΦ, and two ways to its minimum.

Fisher scoring leaves out the curvature of the second term. Its steps are cheap, and with many rows for each
coefficient they soon converge. In the small samples where they do not, Newton's method with the exact Hessian takes
over. There the objective may have several local minima, and the estimate is the one that is reached from θ = 0.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._estimators.base import failed_where
from biasvar._estimators.likelihood.newton import Likelihood, minimise
from biasvar._schema import Array

SCORING_STEPS = 16


@dataclass(frozen=True, kw_only=True)
class FirthLikelihood(Likelihood):
    """Firth's objectives, on columns that are orthonormal or zero. `l2` only holds the zero ones' coefficients at 0."""

    last_step = 1e-12  # the error falls only by a constant factor in each step

    def value(self, coefficients: Array, eta: Array) -> Array:
        information = self.hessian(self.loss.residual_and_variance(self.y, eta)[1])
        return super().value(coefficients, eta) - np.linalg.slogdet(information).logabsdet / 2

    def step(self, coefficients: Array, eta: Array) -> Array:
        """Return (ΦᵀWΦ)⁻¹Φᵀ(y − μ + h·A‴/(2A″)), for the leverages h of W^½Φ."""
        residual, variance = self.loss.residual_and_variance(self.y, eta)
        influence = np.linalg.inv(self.hessian(variance)) @ self.columns
        leverage = variance * np.einsum("fkn,fkn->fn", influence, self.columns)
        return (influence @ (residual + leverage * self.loss.variance_slope(eta) / 2)[..., None])[..., 0]

    def fit(self, start: Array) -> tuple[Array, Array]:
        coefficients, converged = minimise(self, start, SCORING_STEPS)
        if (slow := ~converged).any():
            exact = _WithExactHessian(**vars(self.only(slow)))
            coefficients[slow], converged[slow] = minimise(exact, coefficients[slow])
        return coefficients, failed_where(~converged)


@dataclass(frozen=True, kw_only=True)
class _WithExactHessian(FirthLikelihood):
    """The same objectives, with Newton's steps."""

    safe_step = 0.1  # the objective need not be convex, so all but short steps are tried first
    last_step = Likelihood.last_step

    def step(self, coefficients: Array, eta: Array) -> Array:
        residual, variance = self.loss.residual_and_variance(self.y, eta)
        slope = self.loss.variance_slope(eta)
        # In terms of the columns z, the information is the identity, and the score is Fisher scoring's step.
        whitening = _whitening(self.hessian(variance))
        z = whitening @ self.columns
        leverage = variance * np.einsum("fkn,fkn->fn", z, z)
        score = z @ (residual + leverage * slope / 2)[..., None]
        inverse_root = _whitening(_whitened_hessian(z, variance, slope, leverage))
        newton = inverse_root.mT @ (inverse_root @ score)
        # Where the Hessian is not positive definite, Newton's step could lead to a saddle.
        return (whitening.mT @ np.where(np.isnan(newton), score, newton))[..., 0]


def _whitened_hessian(z: Array, variance: Array, slope: Array, leverage: Array) -> Array:
    """Return I − ½ Σᵢ hᵢ(A⁗/A″)ᵢ zᵢzᵢᵀ + ½ Σₐᵦ tₐᵦtₐᵦᵀ, where tₐᵦ = Σᵢ A‴ᵢ zᵢₐzᵢᵦ zᵢ, for the leverages h."""
    # In both families, A⁗/A″ = (3(A‴/A″)² − 1)/2.
    hessian = np.eye(z.shape[1]) - (z * (leverage * (3 * slope**2 - 1) / 4)[:, None]) @ z.mT
    skewed = z * (variance * slope)[:, None]
    for a in range(z.shape[1]):
        t = (skewed[:, a:] * z[:, a, None]) @ z.mT
        t[:, 0] /= np.sqrt(2)  # each later b stands for both (a, b) and (b, a)
        hessian += t.mT @ t
    return hessian


def _whitening(matrices: Array) -> Array:
    """Return the inverse of each matrix's Cholesky factor, or NaN in its last row if it is not positive definite.

    NumPy's own factorisation would raise for the whole stack.
    """
    inverse = np.zeros_like(matrices)
    for j in range(matrices.shape[-1]):
        row = (inverse[:, :j, :j] @ matrices[:, :j, j, None])[..., 0]
        pivot = matrices[:, j, j] - np.vecdot(row, row)
        inverse[:, j, j] = 1 / np.sqrt(np.where(pivot > 0, pivot, np.nan))
        inverse[:, j, :j] = -(row[:, None] @ inverse[:, :j, :j])[:, 0] * inverse[:, j, j, None]
    return inverse
