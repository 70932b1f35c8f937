"""Firth's objective −ℓ − ½ log det ΦᵀWΦ, with its exact second derivatives.

Fisher scoring, which leaves out the curvature of the second term, converges only linearly, and slowly in the small
samples that the estimator is for.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._estimators.likelihood.newton import Likelihood
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True)
class FirthLikelihood(Likelihood):
    """Firth's objectives, on columns that are orthonormal or zero. `l2` only holds the zero ones' coefficients at 0."""

    safe_step = 0.1  # the objective need not be convex, so all but short steps are tried first

    def value(self, coefficients: Array, eta: Array) -> Array:
        information = self.hessian(self.loss.residual_and_variance(self.y, eta)[1])
        return super().value(coefficients, eta) - np.linalg.slogdet(information).logabsdet / 2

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
