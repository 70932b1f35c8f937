"""When ridge dominates least squares: the matrix inequality Error(λ) ⪯ V(0), and the λ at which it ends.

All is in the design's singular basis. `s` are the singular values, `inside` is a = wᵀθ₀, and `lost` is 1 − f for the
filter factors f. There the bias is b = −(1 − f)∘a, and V(0) − V(λ) is diagonal with the entries σ²(1 − f²)/s².
"""

import math

import numpy as np

from biasvar._schema import Array
from biasvar.theory._law import dot

MAX_NEWTON_STEPS = 200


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
