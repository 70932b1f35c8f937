"""Closed forms and limits for random designs.

The fixed-design formulas hold given Φ, and overall V = E[V(λ|Φ)] + Cov[b(λ|Φ)]. That has a closed form only for
least squares on Gaussian rows, and a limit for ridge on isotropic ones. Nearly singular draws can also make a
mean loss infinite, which a `Note` records.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._claims import (
    Claim,
    Facts,
    GaussianRows,
    Known,
    RidgeClaim,
)
from biasvar._results.variables import Note
from biasvar._schema import Array


@dataclass(frozen=True)
class LeastSquares:
    """What is known of least squares on random rows. A field is None where no closed form is known."""

    finite_mean: bool
    finite_variance: bool  # of the loss
    metrics: dict[str, float]
    bias: Array | None = None
    covariance: Array | None = None


def _regression(facts: Facts, rows: GaussianRows) -> tuple[Array, float]:
    """Return the best coefficients θ₁ + Σ₁₁⁻¹Σ₁₂θ₂ on the features, and the variance left, noise included."""
    p, covariance, theta = facts.p, rows.covariance, rows.theta
    carried = np.linalg.solve(covariance[:p, :p], covariance[:p, p:] @ theta[p:])
    left_out = theta[p:] @ (covariance[p:, p:] @ theta[p:] - covariance[p:, :p] @ carried)
    return theta[:p] + carried, facts.noise.sigma**2 + float(left_out)


def _isotropic_variance(facts: Facts, rows: GaussianRows) -> float | None:
    """Return v if the features have the covariance v·I, and otherwise None."""
    block = rows.covariance[: facts.p, : facts.p]
    return float(block[0, 0]) if np.array_equal(block, block[0, 0] * np.eye(facts.p)) else None


def _tractable_rows(facts: Facts, intercept: bool) -> GaussianRows | None:
    """Return the rows' law, if they are Gaussian, the noise is white, and no true intercept is missed."""
    rows = facts.rows.gaussian
    return rows if rows and facts.noise.white and (intercept or not rows.intercept) else None


def least_squares_note(facts: Facts, intercept: bool) -> Note:
    """Return what is known of the tails of least squares' losses on a random design.

    With m free rows, the loss has a mean only if |m − p| > 1, and a variance only if |m − p| > 3.
    """
    if facts.fixed or not _may_be_singular(facts, intercept):
        return Note.NONE
    gap = abs(facts.free_rows(intercept) - facts.p)
    if gap > 3:
        return Note.NONE
    return Note.HEAVY_TAILS if gap > 1 else Note.INFINITE_MEAN


def _may_be_singular(facts: Facts, intercept: bool) -> bool:
    """Return whether nearly singular draws are common enough to give the losses heavy tails.

    They are under any density that can reach a zero or has two columns, but a noise scale may vanish just there.
    """
    enough = min(facts.p, facts.free_rows(intercept)) >= (1 if facts.rows.gaussian else 2)
    # Without noise, only inputs that the model leaves out give such a draw something to amplify.
    unexplained = facts.noise.sigma > 0 or (facts.rows.gaussian is not None and facts.truth.theta is None)
    return facts.rows.linear and enough and unexplained and not facts.noise.scaled


def known_on_random_designs(facts: Facts, claim: Claim, root: Array, note: Array) -> Known:
    """Return the closed forms, wherever along its path the claim is plain least squares."""
    rank = min(facts.p, facts.free_rows(claim.intercept))
    plain, unbounded = claim.is_least_squares(rank, facts.p), claim.is_unbounded(rank, facts.p)
    note = np.maximum(note, np.where(unbounded, least_squares_note(facts, claim.intercept), Note.NONE))
    if not plain.any() or (found := _least_squares(facts, claim.intercept, root)) is None:
        return Known(note=note)
    values: dict[str, Array | float] = dict(found.metrics)
    if found.bias is not None:
        values["bias"] = found.bias
    if found.covariance is not None:
        values |= {"covariance": found.covariance, "coef_variance": np.diag(found.covariance)}
    along_path = {
        name: np.where(plain.reshape(-1, *[1] * np.ndim(each)), each, np.nan) for name, each in values.items()
    }
    return Known(values=along_path, note=note)


def _least_squares(facts: Facts, intercept: bool, root: Array) -> LeastSquares | None:
    """Return V = u·Σ⁻¹/(m − p − 1), for m free rows with the covariance Σ and the unexplained variance u.

    For p > m it is the minimum-norm risk of Belkin, Hsu and Xu (2020).
    """
    gaussian, p, m = facts.rows.gaussian, facts.p, facts.free_rows(intercept)
    if not _may_be_singular(facts, intercept):
        return None
    note = least_squares_note(facts, intercept)
    finite_mean, finite_variance = note < Note.INFINITE_MEAN, note == Note.NONE
    losses = ["variance", "mse", "pred_variance", "pred_error", "norm2"]
    infinite = {} if finite_mean else dict.fromkeys(losses, np.inf)
    scale = gaussian and _isotropic_variance(facts, gaussian)
    if gaussian is None or _tractable_rows(facts, intercept) is None or (p > m and scale is None):
        return LeastSquares(finite_mean, finite_variance, infinite)
    best, noise = _regression(facts, gaussian)
    mean = best * min(m / p, 1)
    error = np.r_[0, mean] - facts.truth.reference(intercept)
    error[0] += gaussian.intercept
    predicted = root[:, :-1] @ error + root[:, -1]
    values = {"train_error": noise * max(m - p, 0) / facts.n}
    if m != p:  # at m = p the estimate itself has no mean
        values |= {"bias2": float(error[1:] @ error[1:]), "pred_bias2": float(predicted @ predicted)}
    if not finite_mean:
        return LeastSquares(False, False, values | infinite, error[1:] if m != p else None)
    if p < m:
        covariance = noise * np.linalg.inv(gaussian.covariance[:p, :p]) / (m - p - 1)
    else:
        assert scale
        # For a uniformly random projection P of rank m, E[Pθθᵀ P] = (m/p − p·c)θθᵀ + c‖θ‖²I.
        c = m * (p - m) / (p * (p - 1) * (p + 2))
        level = c * (best @ best) + noise / scale * m / (p * (p - m - 1))
        covariance = (m / p - p * c - (m / p) ** 2) * np.outer(best, best) + level * np.eye(p)
    miss = np.trace(gaussian.covariance[:p, :p] @ (covariance + np.outer(mean - best, mean - best)))
    slopes = root[:, 1:-1]
    values["variance"] = float(np.trace(covariance))
    of_intercept = (noise + miss) / facts.n if intercept else 0
    values["pred_variance"] = float(np.sum(slopes @ covariance * slopes) + of_intercept)
    values["mse"] = values["bias2"] + values["variance"]
    values["pred_error"] = values["pred_bias2"] + values["pred_variance"]
    values["norm2"] = float(mean @ mean) + values["variance"]
    return LeastSquares(True, finite_variance, values, error[1:], covariance)


def isotropic_limit(facts: Facts, claim: Claim, root: Array) -> dict[str, Array]:
    """Return ridge's risk as n and p grow together (Dobriban and Wager 2018), for isotropic features."""
    rows = _tractable_rows(facts, claim.intercept)
    if rows is None or not isinstance(claim, RidgeClaim) or claim.unit == "df":
        return {}
    if (scale := _isotropic_variance(facts, rows)) is None:
        return {}
    best, noise = _regression(facts, rows)
    g = facts.p / facts.n
    a = claim.values * (facts.noise.sigma**2 if claim.unit == "lambda" else 1) / (facts.n * scale)
    with np.errstate(all="ignore"):
        # Ridge acts like the penalty k on the population, where k − a = g·k/(1 + k).
        b = 1 - g - a
        radical = np.sqrt(b**2 + 4 * a)
        k = np.where(b > 0, 2 * a / (radical + b), (radical - b) / 2)
        lost, crowding = k / (1 + k), g / (1 + k) ** 2
        bias2 = lost**2 * (best @ best)
        variance = (bias2 + noise / scale) * crowding / (1 - crowding)
    errors = np.pad(np.outer(1 - lost, best), ((0, 0), (1, 0))) - facts.truth.reference(claim.intercept)
    errors[:, 0] += rows.intercept
    predicted = errors @ root[:, :-1].T + root[:, -1]
    values = {"bias2": np.vecdot(errors[:, 1:], errors[:, 1:]), "variance": variance}
    values |= {
        "pred_bias2": np.vecdot(predicted, predicted),
        "pred_variance": variance * np.sum(root[:, 1:-1] ** 2) / facts.p,
    }
    return values | {
        "mse": values["bias2"] + variance,
        "pred_error": values["pred_bias2"] + values["pred_variance"],
    }


def note_under_unknown_noise(facts: Facts, claim: Claim | None, root: Array, size: int) -> Array:
    """Return a `Note` for each path value under a user's noise, which has no exact values."""
    if np.isinf(facts.test.noise_variance):
        # An affine estimate inherits the noise's tails. Any other may be robust to them.
        return np.full(size, Note.INFINITE_MEAN if claim else Note.HEAVY_TAILS)
    note = np.full(size, Note.NONE)
    if claim is None or facts.fixed:
        return note
    # Nearly singular designs are as common as ever, but the noise may vanish just where they are.
    return np.minimum(known_on_random_designs(facts, claim, root, note).note, Note.HEAVY_TAILS)
