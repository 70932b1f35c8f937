"""Ridge's own theory: the public functions of `biasvar.theory`, and when ridge dominates least squares.

With Φ = u·diag(s)·wᵀ, ridge is θ̂ = w·diag(f/s)·uᵀy for the filter factors f, and each formula is worked out in that
basis. T2, T4 and so on are the statements of docs/theory.md.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from biasvar._claims.estimators import RidgeClaim
from biasvar._errors import InputError
from biasvar._schema import Array
from biasvar.theory._law import dot
from biasvar.theory._modes import modes_of
from biasvar.theory._svd import Directions, directions

Penalty = ArrayLike | None
MAX_NEWTON_STEPS = 200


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


# When ridge dominates least squares: the matrix inequality Error(λ) ⪯ V(0), and the λ at which it ends.
#
# All is in the design's singular basis. `s` are the singular values, `inside` is a = wᵀθ₀, and `lost` is 1 − f for the
# filter factors f. There the bias is b = −(1 − f)∘a, and V(0) − V(λ) is diagonal with the entries σ²(1 − f²)/s².


def threshold(s: Array, inside: Array, sigma: float) -> float:
    """Return the largest λ at which ridge dominates: the root of Σ aᵢ²/(2/α + 1/sᵢ²) = σ², with α = σ²λ."""
    if np.sum((s * inside) ** 2) <= sigma**2:
        return np.inf
    squares, inverses = inside**2, s**-2.0
    # In x = 2/α the sum's reciprocal is concave and rising, so Newton's steps climb to the root from x = 0.
    x = 0.0
    for _ in range(MAX_NEWTON_STEPS):
        terms = squares / (x + inverses)
        total = terms.sum()
        step = (total / sigma**2 - 1) / (terms / total / (x + inverses)).sum()
        if not step > 1e-15 * x:
            break
        x += step
    return float(2 / x / sigma**2) if x else np.inf


def dominance_margin(s: Array, inside: Array, lost: Array, sigma: float) -> Array:
    """Return 1 − bᵀ(V(0) − V(λ))⁻¹b, which is negative exactly where bbᵀ + V(λ) ⪯ V(0) fails."""
    return 1 - dot((s * inside / sigma) ** 2, lost / (2 - lost))


def dominance(s: Array, inside: Array, lost: Array, sigma: float) -> Array:
    """Return the smallest eigenvalue of V(0) − Error(λ).

    In the singular basis that matrix is diag(d) − bbᵀ. Its small eigenvalues come from the secular equation
    Σ bᵢ²/(dᵢ − x) = 1, which stays accurate where an eigensolver would return rounding error.
    """
    d, b2 = (sigma / s) ** 2 * lost * (2 - lost), (lost * inside) ** 2
    margin = dominance_margin(s, inside, lost, sigma)
    with np.errstate(all="ignore"):
        sign, smallest = np.where(margin >= 0, 1.0, -1.0), d.min(axis=-1)
        high = np.where(margin >= 0, smallest, b2.sum(axis=-1))
        # Bisection on the logarithm, from 1e-100 of that upper limit, with the modes along the first axis.
        b2, d = np.moveaxis(b2, -1, 0).copy(), np.moveaxis(d * sign[..., None], -1, 0).copy()
        ratio = 1e-100
        for _ in range(42):
            ratio = math.sqrt(ratio)
            middle = high * ratio
            beyond = (b2 / (d - middle)).sum(axis=0) < sign
            high = np.where(beyond, high, middle)
    return sign * high


# The public functions' arguments, checked.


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
