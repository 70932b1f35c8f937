"""The conditions that define the lasso and its relatives, worked out from the data and a finished fit.

These fits are not affine, so they have no law to be checked against. But a minimum can be recognised without
being found: the gradient of the squared error must balance the penalty. No chance is involved in that.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # which loads `optimize` on first use

from biasvar._claims.estimators import NetOptimum, SteinRule
from biasvar._lazy import lazy
from biasvar._schema import Array
from biasvar.theory._svd import TINY, UNCENTRED_SHARE, directions

# The rounding error allowed in a gradient, per unit of its column's size and of the terms that the residual sums.
ROUNDING = 5e-13
# Least squares by a decomposition of the whole design is this much less accurate for a short column.
DECOMPOSITION = 1e3
# How many numbers are worked on at once: of coefficients, and of selected columns.
PIECE, MATRIX_NUMBERS = 2**16, 2**20


@dataclass(frozen=True, kw_only=True)
class Breach:
    """How far fits are from their conditions, as (designs, responses, path), in the units of Φᵀ(y − Φθ)/n."""

    size: Array  # the most by which a condition is missed, beyond what rounding explains
    rounding: Array  # what was allowed for the sharpest condition
    penalty: Array  # the size of the term that tells the fit from least squares


class _DataSets:
    """Designs (designs, n, p) and responses (designs, responses, n), centred if the intercept is free."""

    def __init__(self, phi: Array, y: Array, intercept: bool) -> None:
        self.n, self.intercept = phi.shape[1], intercept
        self.phi, self.centre, self.y, self.level = phi, np.zeros_like(phi[:, 0]), y, np.zeros(y.shape[:2])
        if intercept:
            self.centre, self.level = phi.mean(axis=1), y.mean(axis=-1)
            self.phi, self.y = phi - self.centre[:, None], y - self.level[..., None]
            self.phi -= self.phi.mean(axis=1, keepdims=True)  # what rounding left of a large mean
        self.squares = np.einsum("dnp,dnp->dp", self.phi, self.phi) / self.n
        # Root mean squares. Centring cannot recover the digits that an offset took, so it counts too.
        self.sizes = np.sqrt(self.squares) + UNCENTRED_SHARE * np.abs(self.centre) + TINY / ROUNDING
        self.y_size = np.sqrt(np.vecdot(self.y, self.y) / self.n) + UNCENTRED_SHARE * np.abs(self.level)
        self.products = self.y @ self.phi / self.n

    @lazy
    def gram(self) -> Array:
        """ΦᵀΦ/n."""
        return self.phi.mT @ self.phi / self.n

    def gradient(self, theta: Array) -> Array:
        """Return Φᵀ(y − Φθ)/n, for θ of shape (designs, responses, path, p)."""
        flat = theta.reshape(len(theta), -1, theta.shape[-1])
        is_tall = theta.shape[-1] <= self.n
        explained = (flat @ self.gram if is_tall else flat @ self.phi.mT @ self.phi / self.n).reshape(
            theta.shape
        )
        return np.subtract(self.products[:, :, None], explained, out=explained)

    def rounding(self, theta: Array) -> Array:
        """Return the rounding error allowed in a residual, as (designs, responses, path)."""
        return ROUNDING * (self.y_size[..., None] + _combine(np.abs(theta), self.sizes))

    def breach(self, gaps: Array, rounding: Array, penalty: Array) -> Breach:
        """Return the largest of the columns' gaps beyond rounding. `gaps` is overwritten."""
        gaps = np.abs(gaps, out=gaps)
        gaps -= rounding[..., None] * self.sizes[:, None, None]
        shortest = np.min(self.sizes, axis=-1, where=self.squares > 0, initial=self.sizes.max())
        return Breach(
            # Most fits miss nothing, and one maximum over all is much faster than many along a short axis.
            size=np.zeros(rounding.shape) if gaps.max() <= 0 else np.maximum(gaps.max(axis=-1), 0),
            rounding=rounding * shortest[:, None, None],
            penalty=np.broadcast_to(penalty, rounding.shape),
        )

    def intercept_gap(self, intercept: Array, theta: Array, rounding: Array) -> Array:
        """Return how far the intercept is from ȳ − φ̄ᵀθ, or from 0 if it is not free, beyond rounding."""
        expected = self.level[..., None] - _combine(theta, self.centre)
        return np.maximum(np.abs(intercept - expected) - rounding / UNCENTRED_SHARE**2, 0)


def _combine(theta: Array, weights: Array) -> Array:
    """Return Σⱼ θⱼ·weightⱼ, with each design's own weights."""
    return (theta.reshape(len(theta), -1, theta.shape[-1]) @ weights[..., None]).reshape(theta.shape[:-1])


def breach_of(
    statement: NetOptimum | SteinRule, phi: Array, y: Array, intercept: Array, theta: Array
) -> Breach:
    """Return how far fits, led by (designs, responses, path), are from the stated conditions."""
    data = _DataSets(phi, y, statement.intercept)
    # Passes over the coefficients are several times faster in pieces that stay in the processor's cache.
    size, step = theta.shape[2], max(PIECE // theta[:, :, 0].size, 1)
    pieces = []
    for points in (slice(start, start + step) for start in range(0, size, step)):
        part = (
            replace(statement, alphas=statement.alphas[points])
            if isinstance(statement, NetOptimum)
            else statement
        )
        pieces.append(_breach(part, data, intercept[:, :, points], np.ascontiguousarray(theta[:, :, points])))
    return Breach(
        size=np.concatenate([piece.size for piece in pieces], axis=-1),
        rounding=np.concatenate([piece.rounding for piece in pieces], axis=-1),
        penalty=np.concatenate([piece.penalty for piece in pieces], axis=-1),
    )


def _breach(statement: NetOptimum | SteinRule, data: _DataSets, intercept: Array, theta: Array) -> Breach:
    """Return the breach on one piece of the path: the worst of the columns' gaps and the intercept's."""
    if isinstance(statement, SteinRule):
        gaps, rounding, penalty = _stein_gaps(statement, data, theta)
    elif statement.relax < 1:
        gaps, rounding, penalty = *_relaxed_gaps(statement, data, theta), statement.alphas
    else:
        gaps, rounding, penalty = _net_gaps(statement, data, theta), data.rounding(theta), statement.alphas
    # A shift of all residuals is put in the gradients' units by a column of typical size.
    shift = data.intercept_gap(intercept, theta, rounding) * data.sizes.mean(axis=-1)[:, None, None]
    found = data.breach(gaps, rounding, penalty)
    return Breach(size=np.maximum(found.size, shift), rounding=found.rounding, penalty=found.penalty)


def _net_gaps(statement: NetOptimum, data: _DataSets, theta: Array) -> Array:
    """Return how far each coefficient is from the elastic net's optimality condition.

    θ is optimal exactly when g = Φᵀ(y − Φθ)/n − α(1 − r)θ is αr·sign θⱼ where θⱼ ≠ 0, and |gⱼ| ≤ αr elsewhere.

    For any c > 0, that is g = clip(g + cθ, −αr, αr). With c as the objective's curvature along θⱼ, the gap is
    continuous in θ, so a solver that gives 1e-17 for 0 is judged by how much that matters.
    """
    alphas = np.repeat(statement.alphas[:, None], theta.shape[-1], axis=1)
    l1, l2 = alphas * statement.l1_ratio, alphas * (1 - statement.l1_ratio)
    gradient = data.gradient(theta)
    if statement.l1_ratio < 1:
        gradient -= l2 * theta
    allowed = (data.squares[:, None, None] + l2) * theta
    allowed += gradient
    np.minimum(allowed, l1, out=allowed)
    gradient -= np.maximum(allowed, -l1, out=allowed)
    return gradient


def _relaxed_gaps(statement: NetOptimum, data: _DataSets, theta: Array) -> tuple[Array, Array]:
    """Recover the lasso behind each relaxed fit, and hold both to their conditions. Also gives the rounding.

    On the nonzero columns, the relaxed fit's gradient is γα·s for the lasso's signs s, and the lasso lies
    (1 − γ)α·G⁻¹s behind it.
    """
    gradient, alphas = data.gradient(theta), statement.alphas[:, None]
    lasso, signs, condition = theta.copy(), np.zeros_like(theta), np.ones(theta.shape[:-1])
    for point, alpha in enumerate(statement.alphas):
        widest = np.count_nonzero(theta[:, :, point], axis=-1).max()
        if widest == 0 or alpha == 0:
            continue
        pairs = np.indices(theta.shape[:2]).reshape(2, -1)
        pieces = -(-pairs.shape[1] * widest * data.n // MATRIX_NUMBERS)
        for design, response in np.array_split(pairs, min(pieces, pairs.shape[1]), axis=1):
            at = design, response, point
            lasso[at], signs[at], condition[at] = _unrelaxed(
                data, design, response, theta[at], gradient[at], alpha, statement.relax
            )
    own = np.where(theta != 0, gradient - statement.relax * alphas * signs, 0)
    gaps = np.maximum(np.abs(own), np.abs(_net_gaps(statement, data, lasso)))
    rounding = np.maximum(data.rounding(theta), data.rounding(lasso)) * condition
    # On discrete data, relaxing may take one of the lasso's nonzeros to exactly 0, which hides it.
    allowed = rounding[..., None] * data.sizes[:, None, None]
    members = (np.abs(np.abs(gradient) - statement.relax * alphas) <= allowed) & (data.squares > 0)[
        :, None, None
    ]
    in_doubt = (gaps > allowed).any(axis=-1) & (members & (theta == 0)).any(axis=-1) & (statement.alphas > 0)
    for at in map(tuple, np.argwhere(in_doubt)):
        found = _gaps_among(statement, data, at, members[at], theta[at], gradient[at])
        if (found <= DECOMPOSITION * allowed[at]).all():
            gaps[at] = 0
    return gaps, rounding


def _gaps_among(
    statement: NetOptimum,
    data: _DataSets,
    at: tuple[int, ...],
    members: Array,
    theta: Array,
    gradient: Array,
) -> Array:
    """Return the gaps of one relaxed fit, against a lasso solved anew on the columns that may be its members."""
    design, response, point = at
    phi, y, alpha = data.phi[design], data.y[design, response], statement.alphas[point]
    lasso = np.zeros_like(theta)
    lasso[members] = _lasso(phi[:, members], y, data.n * alpha)
    pull = (y - phi @ lasso) @ phi / data.n
    on_support = np.maximum(np.abs(np.abs(pull) - alpha), np.abs(gradient - statement.relax * pull))
    return np.where((theta != 0) | (lasso != 0), on_support, np.abs(pull) - alpha)


def _unrelaxed(
    data: _DataSets,
    design: Array,
    response: Array,
    theta: Array,
    gradient: Array,
    alpha: float,
    relax: float,
) -> tuple[Array, Array, Array]:
    """Return the lasso behind fits (fits, p), its signs, and about the condition of its scaled Gram matrix."""
    width = max(np.count_nonzero(theta, axis=-1).max(), 1)
    columns = np.argsort(theta == 0, axis=-1, kind="stable")[:, :width]  # the nonzero ones first
    values, slopes = (np.take_along_axis(each, columns, axis=-1) for each in (theta, gradient))
    kept, sizes = values != 0, data.sizes[design[:, None], columns]
    units = data.phi.mT[design[:, None], columns] * (kept / (sizes * np.sqrt(data.n)))[..., None]
    # The padding is an identity matrix. The jitter lets the columns of a wrong fit be dependent.
    gram = units @ units.mT + np.where(kept, 1e-15, 1)[..., None] * np.eye(width)
    inverse = np.linalg.inv(gram)

    def behind(signs: Array) -> Array:
        """Return the lasso that has these signs."""
        return values - (1 - relax) * alpha * (inverse @ (signs / sizes)[..., None])[..., 0] / sizes

    signs = np.sign(slopes if relax > 0 else values) * kept
    # Near γ = 0 the gradient shows no signs. Those of least squares are mostly right, but not always.
    for fit in np.flatnonzero((behind(signs) * signs < 0).any(axis=-1)):
        chosen = data.phi[design[fit]][:, columns[fit, kept[fit]]]
        signs[fit, kept[fit]] = np.sign(_lasso(chosen, data.y[design[fit], response[fit]], data.n * alpha))
    lasso, all_signs = np.zeros_like(theta), np.zeros_like(theta)
    np.put_along_axis(lasso, columns, behind(signs), axis=-1)
    np.put_along_axis(all_signs, columns, signs, axis=-1)
    return lasso, all_signs, np.abs(inverse).sum(axis=-1).max(axis=-1)


def _lasso(phi: Array, y: Array, penalty: float) -> Array:
    """Return the lasso, from its dual: the point nearest y with |Φᵀ·point| ≤ penalty.

    That is a least-distance problem, which Lawson and Hanson reduce to nonnegative least squares.
    """
    both, scale = np.hstack([phi, -phi]), np.linalg.norm(y)
    system = np.vstack([-both, (y @ both - penalty) / scale])
    target = np.append(np.zeros(len(y)), 1)
    lengths = np.linalg.norm(system, axis=0)
    weights = scipy.optimize.nnls(system / lengths, target, maxiter=100 * both.shape[1])[0] / lengths
    positive, negative = np.split(weights, 2)
    return np.asarray((positive - negative) * scale / (1 - system[-1] @ weights))


def _stein_gaps(statement: SteinRule, data: _DataSets, theta: Array) -> tuple[Array, Array, Array]:
    """Return James-Stein's gaps, the residual's rounding, and the size of the expected gradient.

    Least squares that loses a share of itself has that share of Φᵀy/n as its gradient.
    """
    design = directions(data.phi / data.sizes[:, None] * (data.squares > 0)[:, None])
    rank = np.count_nonzero(design.s, axis=-1)[:, None]
    explained = data.y @ design.u @ design.u.mT
    residual_df = (data.n - 1 if data.intercept else data.n) - rank
    rss = np.sum((data.y - explained) ** 2, axis=-1)
    lost = np.maximum(rank - 2, 0) / (residual_df + 2) * rss / np.sum(explained**2, axis=-1)
    if statement.positive:
        lost = np.minimum(lost, 1)
    expected = (lost[..., None] * data.products)[:, :, None]
    condition = design.s[:, 0] / np.min(design.s, axis=-1, where=design.s > 0, initial=np.inf)
    rounding = DECOMPOSITION * condition[:, None, None] * data.rounding(theta)
    return data.gradient(theta) - expected, rounding, np.abs(expected).max(axis=-1)
