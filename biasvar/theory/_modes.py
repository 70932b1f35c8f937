"""The filter factors of each estimator that shrinks independent modes of the response.

Such an estimator is θ̂ = Σᵢ fᵢ·(uᵢᵀy/sᵢ)·basisᵢ + offset, where least squares has every fᵢ = 1 (T11 of
docs/theory.md). One short function for each claim gives its f, and `_modal_law` works out the rest.
"""

from dataclasses import dataclass, replace
from functools import singledispatch

import numpy as np

from biasvar._claims.estimators import (
    Claim,
    ComponentsClaim,
    DescentClaim,
    FlowClaim,
    LiuClaim,
    PenaltyUnit,
    RidgeClaim,
    StandardizedClaim,
    TikhonovClaim,
)
from biasvar._claims.facts import Constant
from biasvar._schema import Array
from biasvar.theory._svd import Directions, column_units, directions


@dataclass(frozen=True)
class Modes:
    """An estimator's modes, with Φ·basis = u·diag(s) and dual·basis = I. Modes past the rank are zero."""

    u: Array  # (designs, n, r)
    s: Array  # (designs, r)
    basis: Array  # (designs, p, r)
    dual: Array  # (designs, r, p)
    kept: Array  # (designs, path, r): the filter factors
    lost: Array  # 1 − kept, without cancellation
    # (designs, path): the limit of kept/s² at s = 0, which says how far rounding leaks into the null space.
    leak: Array
    offset: Array | None = None  # (designs, path, p)
    fragility: Array | None = None  # (designs, path): how much more than usual the method amplifies rounding
    sensitivity: Array | None = None  # (designs, path, r): to an error in Φᵀy, where that is not kept/s²
    limit: Array | None = None  # (designs, 1, r): the filter factors that an iteration tends to


@singledispatch
def modes_of(claim: Claim, design: Directions, sigma: float) -> Modes:
    """Return the modes of a claim on some designs. A new kind of claim needs a function in this file."""
    raise NotImplementedError(f"{type(claim).__name__} has no modes. Register them with modes_of.")


def _singular(design: Directions, kept: Array, lost: Array, leak: Array) -> Modes:
    """Return modes that are the design's own singular directions, with these filter factors.

    The arguments are as in `Modes`. Past the rank the factors are replaced, so they may be NaN there.
    """
    live = design.s[:, None] > 0
    if kept.ndim < 3 or not live.all():
        kept, lost = np.where(live, kept, 0), np.where(live, lost, 1)
    return Modes(design.u, design.s, design.w, design.w.mT, kept, lost, np.broadcast_to(leak, kept.shape[:2]))


def ridge_alphas(unit: PenaltyUnit, values: Array, s: Array, sigma: float) -> Array:
    """Return α as (designs, path): itself, σ²λ, or the root of Σ sᵢ²/(sᵢ² + α) = df, found by bisection."""
    if unit != "df":
        return np.broadcast_to(sigma * sigma * values if unit == "lambda" else values, (len(s), len(values)))
    power = s[:, None] ** 2
    low, high = np.full((len(s), len(values)), 1e-150), np.full((len(s), len(values)), 1e150)
    for _ in range(64):
        middle = np.sqrt(low * high)
        alpha = middle[..., None]
        # Σf − df, with the directions that are mostly kept counted as 1 less what they lose.
        parts = np.where(power > alpha, -alpha, power) / (power + alpha)
        too_small = (power > alpha).sum(axis=-1) - values + parts.sum(axis=-1) > 0
        low, high = np.where(too_small, middle, low), np.where(too_small, high, middle)
    return np.select([values >= np.count_nonzero(s, axis=-1)[:, None], values == 0], [0, np.inf], high)


@modes_of.register
def _ridge(claim: RidgeClaim, design: Directions, sigma: float) -> Modes:
    """Ridge has f = s²/(s² + α)."""
    alpha = ridge_alphas(claim.unit, claim.values, design.s, sigma)
    with np.errstate(all="ignore"):
        ratio = alpha[..., None] / design.s[:, None] ** 2
        kept = 1 / (1 + ratio)
        lost = ratio * kept if ratio.max() < 1e300 else 1 / (1 + 1 / ratio)
        return _singular(design, kept, lost, 1 / alpha)


@modes_of.register
def _liu(claim: LiuClaim, design: Directions, sigma: float) -> Modes:
    """Liu's estimator has f = (s² + d)/(s² + 1): d parts of least squares, and 1 − d of ridge at α = 1."""
    ridge = _ridge(RidgeClaim(intercept=claim.intercept, unit="alpha", values=np.ones(1)), design, sigma)
    d = claim.d[:, None]
    return _singular(
        design, ridge.kept + d * ridge.lost, (1 - d) * ridge.lost, np.where(claim.d > 0, np.inf, 1)
    )


@modes_of.register
def _flow(claim: FlowClaim, design: Directions, sigma: float) -> Modes:
    """Gradient flow has f = 1 − exp(−time·s²)."""
    rate = np.multiply.outer(claim.times, design.s**2).swapaxes(0, 1)
    return _singular(design, -np.expm1(-rate), np.exp(-rate), claim.times)


@modes_of.register
def _components(claim: ComponentsClaim, design: Directions, sigma: float) -> Modes:
    """Principal components have f = 1 for the leading directions, and 0 for the rest.

    Where singular values tie at the cut, the leading directions are not determined.
    """
    counts = np.minimum(claim.components, design.s.shape[-1])
    kept = (np.arange(1, design.s.shape[-1] + 1) <= counts[:, None]).astype(float)
    edges = np.pad(design.s, ((0, 0), (1, 1)), constant_values=((0, 0), (np.inf, 0)))
    last, following = edges[:, counts], edges[:, counts + 1]
    with np.errstate(all="ignore"):
        fragility = np.where(following > 0, 1 / np.maximum(1 - following / last, 1e-16), 1)
        # Rounding turns the kept directions towards the dropped ones, the more the closer they are.
        sensitivity = fragility[..., None] / np.maximum(design.s[:, None], last[..., None]) ** 2
        modes = _singular(design, kept, 1 - kept, np.where(following > 0, fragility / last**2, np.inf))
    return replace(modes, fragility=fragility, sensitivity=np.where(design.s[:, None] > 0, sensitivity, 0))


@modes_of.register
def _descent(claim: DescentClaim, design: Directions, sigma: float) -> Modes:
    """After t steps of size γ, gradient descent has f = (1 − qᵗ)·s²/(s² + α), where q = 1 − γ(s² + α)/σ².

    It converges to ridge exactly where every |q| < 1 (T9).
    """
    alpha = ridge_alphas(claim.unit, np.array([claim.penalty]), design.s, sigma)
    curvature = np.pad(design.s**2, ((0, 0), (0, 1))) + alpha  # the last entry stands for the null space
    steps = claim.steps[:, None]
    with np.errstate(all="ignore"):
        safe = 2 / np.where(curvature[:, :1] > 0, curvature[:, :1], sigma**2)
        rate = claim.step_size / sigma**2 if claim.step_size else claim.step_fraction * safe
        shrink = (rate * curvature)[:, None]
        # Through logarithms, slow directions keep the digits that 1 − shrink would lose.
        exponent = steps * np.log1p(-shrink)
        remaining = np.where(shrink < 0.5, np.exp(exponent), (1 - shrink) ** steps)
        covered = np.where(shrink < 0.5, -np.expm1(exponent), 1 - remaining)
        limit = np.where(design.s > 0, design.s**2 / curvature[:, :-1], 0)[:, None]
        kept = limit * covered[..., :-1]
        lost = (alpha / curvature[:, :-1])[:, None] + limit * remaining[..., :-1]
        inside = claim.start @ design.w
        outside = (claim.start - (design.w @ inside[..., None])[..., 0]) * ~design.full_rank[:, None]
        offset = (remaining[..., :-1] * inside[:, None]) @ design.w.mT + remaining[..., -1:] * outside[
            :, None
        ]
        # Each step's rounding lingers for as long as the slowest direction takes to settle.
        settling = np.minimum(steps, 1 / np.maximum(1 - np.abs(1 - shrink), 0))
        fragility = 1 + np.where(
            design.full_rank[:, None], settling[..., :-1].max(axis=-1), settling.max(axis=-1)
        )
    modes = _singular(design, kept, lost, rate * claim.steps)
    return replace(modes, offset=offset, fragility=fragility, limit=limit)


@modes_of.register
def _tikhonov(claim: TikhonovClaim, design: Directions, sigma: float) -> Modes:
    """Tikhonov has f = c²/(c² + αd²), in a basis that makes G and P diagonal with the entries c² and d²."""
    slopes, r, live = design.slopes, design.s.shape[-1], design.s > 0
    penalty = claim.matrix[np.ix_(slopes, slopes)]
    unit = 1 / np.sqrt(np.where(penalty.diagonal() > 0, penalty.diagonal(), 1))
    _, values, axes = np.linalg.svd(unit[:, None] * penalty * unit)
    root = np.sqrt(np.where(values > 1e-13 * len(slopes), values, 0))[:, None] * axes / unit
    # The generalised SVD, from the stacked square roots of G and of P at a like size.
    balance = np.maximum(design.s[:, 0], 1e-60) / (np.linalg.norm(root) or 1)
    data = design.s[..., None] * design.w[:, slopes].mT
    q, triangle = np.linalg.qr(np.concatenate([data, balance[:, None, None] * root], axis=1))
    turn, c, v = np.linalg.svd(q[:, :r], full_matrices=False)
    d2 = ((q[:, r:] @ v.mT) ** 2).sum(axis=1) / balance[:, None] ** 2
    vectors = np.linalg.solve(triangle, v.mT)
    length = np.linalg.norm(vectors, axis=1)
    basis, dual = np.zeros_like(design.w), np.zeros_like(design.w.mT)
    basis[:, slopes], dual[..., slopes] = (
        vectors * (live / length)[:, None],
        (live * length)[..., None] * (v @ triangle),
    )
    ratio = claim.alphas[:, None] * (d2 / np.where(live, c, 1) ** 2)[:, None]
    kept, lost = live[:, None] / (1 + ratio), np.where(live[:, None], ratio / (1 + ratio), 1)
    # Modes that the penalty barely touches have c near 1, where the SVD can hardly tell them apart.
    touched = d2 * balance[:, None] ** 2
    closeness = np.where(touched > 1e-20, touched, 1).min(axis=-1)
    sizes = np.linalg.svd(triangle, compute_uv=False)
    blur = sizes[:, :1] / (sizes[:, -1:] * closeness[:, None])
    # Only the penalty holds θ in place along the design's null space.
    stiffness = claim.alphas * (sizes[:, -1:] / balance[:, None]) ** 2
    u, s = design.u @ turn * live[:, None], live * c / length
    return replace(
        Modes(u, s, basis, dual, kept, lost, leak=blur / np.where(stiffness > 0, stiffness, np.inf)),
        fragility=blur * (1 + np.sqrt(claim.alphas) / balance[:, None]),
        sensitivity=blur[..., None] * kept / np.where(live, s, 1)[:, None] ** 2,
    )


@modes_of.register
def _standardized(claim: StandardizedClaim, design: Directions, sigma: float) -> Modes:
    """On the columns Φ/sd the modes are those of the inner claim, and their coefficients are then divided by sd."""
    spreads = column_units(design.phi, standardized=True)
    constant = None if design.slopes.all() else Constant(int(design.slopes.argmin()), 1.0)
    modes = modes_of(claim.inner, directions(design.phi / spreads[:, None], claim.intercept, constant), sigma)
    return replace(
        modes,
        basis=modes.basis / spreads[..., None],
        dual=modes.dual * spreads[:, None],
        leak=modes.leak / spreads.min(axis=-1, keepdims=True) ** 2,
    )
