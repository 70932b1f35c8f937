"""The public functions of `biasvar.theory`: ridge's exact values for plain arrays.

With Φ = u·diag(s)·wᵀ, ridge is θ̂ = w·diag(f/s)·uᵀy for the filter factors f, and each formula is worked out in that
basis. T2, T4 and so on are the statements of docs/theory.md.
"""

import numpy as np
from numpy.typing import ArrayLike

from biasvar._claims import RidgeClaim
from biasvar._errors import InputError
from biasvar._schema import Array
from biasvar.theory._directions import Directions, directions
from biasvar.theory._dominance import threshold
from biasvar.theory._modes import modes_of

Penalty = ArrayLike | None


def bias(
    phi: ArrayLike, theta0: ArrayLike, sigma: float, lam: Penalty = None, *, alpha: Penalty = None
) -> Array:
    """Return b(λ) = −α(G + αI)⁻¹θ₀ (T4). The part of θ₀ in the null space of Φ is bias at every λ."""
    return _Path(phi, sigma, lam, alpha).bias(theta0)


def covariance(phi: ArrayLike, sigma: float, lam: Penalty = None, *, alpha: Penalty = None) -> Array:
    """Return V(λ) = σ²(G + αI)⁻¹G(G + αI)⁻¹ (T5)."""
    return _Path(phi, sigma, lam, alpha).covariance()


def error(
    phi: ArrayLike, theta0: ArrayLike, sigma: float, lam: Penalty = None, *, alpha: Penalty = None
) -> Array:
    """Return the matrix Error(λ) = E[(θ̂ − θ₀)(θ̂ − θ₀)ᵀ] = bbᵀ + V (T2). Its trace is the mean squared error."""
    path = _Path(phi, sigma, lam, alpha)
    b = path.bias(theta0)
    return b[..., :, None] * b[..., None, :] + path.covariance()


def prediction_error(
    phi: ArrayLike,
    theta0: ArrayLike,
    sigma: float,
    lam: Penalty = None,
    test: ArrayLike | None = None,
    *,
    alpha: Penalty = None,
) -> Array:
    """Return tr(M·Error) + σ², the mean squared error on a new observation (T6).

    M is the mean of φφᵀ over the rows of `test`, which are by default those of `phi`.
    """
    path = _Path(phi, sigma, lam, alpha)
    rows = _matrix(phi, "phi") if test is None else _matrix(test, "test")
    if rows.shape[1] != (p := len(path.w)):
        raise InputError(
            f"test has {rows.shape[1]} columns, but phi has {p}. Give rows of the same features."
        )
    # Summing squares direction by direction avoids the trace, whose terms cancel on a collinear design.
    seen = path.design.u[0] * path.s if test is None else rows @ path.w
    bias2 = np.mean((path.bias(theta0) @ rows.T) ** 2, axis=-1)
    variance = path.sd**2 @ np.mean(seen**2, axis=0)
    return bias2 + variance + path.sigma**2


def filter_factors(phi: ArrayLike, sigma: float, lam: Penalty = None, *, alpha: Penalty = None) -> Array:
    """Return fᵢ = sᵢ²/(sᵢ² + α) for the singular values of Φ, largest first (T11). Past the rank they are 0."""
    return _Path(phi, sigma, lam, alpha).kept


def safe_step(phi: ArrayLike, sigma: float, lam: Penalty = None, *, alpha: Penalty = None) -> Array:
    """Return 2/(λ + s₁²/σ²). Gradient descent reaches ridge with any smaller step, but not with this one (T9)."""
    path = _Path(phi, sigma, lam, alpha)
    with np.errstate(divide="ignore"):
        return 2 * path.sigma**2 / (path.alpha + path.s[0] ** 2)


def lambda_bound(theta0: ArrayLike) -> float:
    """Return 2/‖θ₀‖². Up to this λ, ridge predicts no worse than least squares on any design of full rank (T8)."""
    norm2 = float(np.sum(_finite(theta0, "theta0") ** 2))
    return 2 / norm2 if norm2 else np.inf


def lambda_threshold(phi: ArrayLike, theta0: ArrayLike, sigma: float) -> float:
    """Return the largest λ with Error(λ) ⪯ V(0). It is at least the bound, maybe infinite, and NaN at short rank."""
    design = _design(phi)
    theta, sigma = _coefficients(theta0, design), _deviation(sigma)
    return threshold(design.s[0], theta @ design.w[0], sigma) if design.full_rank[0] else np.nan


class _Path:
    """Ridge on one design at some penalties. The penalties' shape leads that of each array."""

    def __init__(self, phi: ArrayLike, sigma: float, lam: Penalty, alpha: Penalty) -> None:
        self.design, self.sigma = _design(phi), _deviation(sigma)
        self.alpha = _alphas(self.sigma, lam, alpha)
        self.s, self.w = self.design.s[0], self.design.w[0]
        claim = RidgeClaim(intercept=False, unit="alpha", values=self.alpha.ravel())
        modes, shape = modes_of(claim, self.design, self.sigma), (*self.alpha.shape, len(self.s))
        self.kept, self.lost = modes.kept.reshape(shape), modes.lost.reshape(shape)
        self.sd = self.sigma * self.kept / np.where(self.s > 0, self.s, 1)  # of θ̂ along each wᵢ

    def bias(self, theta0: ArrayLike) -> Array:
        """Return −w·diag(1 − f)·wᵀθ₀, less the part of θ₀ that Φ cannot see."""
        theta = _coefficients(theta0, self.design)
        inside = theta @ self.w
        unseen = 0 if self.design.full_rank[0] else theta - self.w @ inside
        return -(self.lost * inside) @ self.w.T - unseen

    def covariance(self) -> Array:
        """Return w·diag(σf/s)²·wᵀ."""
        root = self.w * self.sd[..., None, :]
        return root @ root.mT


def _alphas(sigma: float, lam: Penalty, alpha: Penalty) -> Array:
    """Return α = σ²λ, from whichever of the two was given."""
    if (lam is None) == (alpha is None):
        raise InputError("Give the penalty once: as lam, or as alpha, which is sigma² times lam.")
    name, given, unit = ("lam", lam, sigma * sigma) if alpha is None else ("alpha", alpha, 1.0)
    values = np.asarray(given, dtype=float)
    if not (values.size and np.all(values >= 0)):
        raise InputError(f"{name} has a negative or missing value. Give penalties of 0 or more.")
    return np.asarray(unit * values)


def _matrix(values: ArrayLike, name: str) -> Array:
    matrix = _finite(values, name)
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{name} has shape {matrix.shape}. Give a matrix with a row for each observation.")
    return matrix


def _design(phi: ArrayLike) -> Directions:
    return directions(_matrix(phi, "phi")[None])


def _finite(values: ArrayLike, name: str) -> Array:
    array = np.asarray(values, dtype=float)
    if not np.isfinite(array).all():
        raise InputError(f"{name} has entries that are not finite. Remove or replace them.")
    return array


def _coefficients(theta0: ArrayLike, design: Directions) -> Array:
    theta, p = _finite(theta0, "theta0"), len(design.slopes)
    if theta.shape != (p,):
        raise InputError(f"theta0 has shape {theta.shape}, but phi has {p} columns. Give {p} numbers.")
    return theta


def _deviation(sigma: float) -> float:
    if np.ndim(sigma) or not 0 < sigma < np.inf:
        raise InputError(f"sigma is {sigma}. Give the noise's standard deviation, a positive number.")
    return float(sigma)
