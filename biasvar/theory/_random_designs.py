"""What is known over random designs: whether a loss has heavy tails, closed forms, and limits.

The fixed-design formulas hold given Φ, and overall V = E[V(λ|Φ)] + Cov[b(λ|Φ)]. That has a closed form only for
least squares on Gaussian rows, and a limit for ridge on isotropic ones. Nearly singular draws can also make a
mean loss infinite, which a `Note` records.
"""

import numpy as np

from biasvar._claims.estimators import Claim, RidgeClaim
from biasvar._claims.facts import Facts, GaussianRows
from biasvar._results.variables import Note
from biasvar._schema import Array


def claim_note(facts: Facts, claim: Claim | None) -> Array:
    """Return what the noise and the designs imply for the tails of the losses, for all or for each path value."""
    noise, of_designs = facts.noise, np.array(Note.NONE)
    if noise.unknown and np.isinf(facts.test.noise_variance):
        # An affine estimate inherits the noise's tails. Any other may be robust to them.
        return np.array(Note.INFINITE_MEAN if claim else Note.HEAVY_TAILS)
    if claim:
        is_unbounded = claim.is_unbounded(facts.greatest_rank(claim.intercept), facts.p)
        of_designs = np.where(is_unbounded, least_squares_note(facts, claim.intercept), Note.NONE)
    if noise.unknown:  # nearly singular designs are as common as ever, but the noise may vanish just there
        return np.minimum(of_designs, Note.HEAVY_TAILS)
    return np.maximum(of_designs, Note.NONE if noise.finite_kurtosis else Note.HEAVY_TAILS)


def least_squares_note(facts: Facts, intercept: bool) -> Note:
    """Return what is known of the tails of least squares' losses on a random design.

    With m free rows, the loss has a mean only if |m − p| > 1, and a variance only if |m − p| > 3.
    """
    gap = abs(facts.free_rows(intercept) - facts.p)
    if facts.fixed or not _may_be_singular(facts, intercept) or gap > 3:
        return Note.NONE
    return Note.HEAVY_TAILS if gap > 1 else Note.INFINITE_MEAN


def _may_be_singular(facts: Facts, intercept: bool) -> bool:
    """Return whether nearly singular draws are common enough to give the losses heavy tails.

    They are under any density that can reach a zero or has two columns, but a noise scale may vanish just there.
    """
    enough = facts.greatest_rank(intercept) >= (1 if facts.rows.gaussian else 2)
    # Without noise, only inputs that the model leaves out give such a draw something to amplify.
    unexplained = facts.noise.sigma > 0 or (facts.rows.gaussian is not None and facts.truth.theta is None)
    return facts.rows.linear and enough and unexplained and not facts.noise.scaled


def least_squares_values(facts: Facts, claim: Claim, root: Array, with_covariance: bool) -> dict[str, Array]:
    """Return the closed forms wherever along its path the claim is least squares, and NaN elsewhere."""
    is_plain = claim.is_least_squares(facts.greatest_rank(claim.intercept), facts.p)
    if not (is_plain.any() and _may_be_singular(facts, claim.intercept)):
        return {}
    values = _least_squares(facts, claim.intercept, root)
    return {
        name: np.where(is_plain.reshape(-1, *[1] * np.ndim(each)), each, np.nan)
        for name, each in values.items()
        if with_covariance or name != "covariance"
    }


def _least_squares(facts: Facts, intercept: bool, root: Array) -> dict[str, Array | float]:
    """Return V = u·Σ⁻¹/(m − p − 1), for m free rows with the covariance Σ and the unexplained variance u.

    For p > m it is the minimum-norm risk of Belkin, Hsu and Xu (2020). The other metrics follow from it.
    """
    rows, p, m = _tractable_rows(facts, intercept), facts.p, facts.free_rows(intercept)
    values: dict[str, Array | float] = {}
    has_mean = least_squares_note(facts, intercept) < Note.INFINITE_MEAN
    if not has_mean:
        values |= dict.fromkeys(["variance", "mse", "pred_variance", "pred_error", "norm2"], np.inf)
    if rows is None or ((scale := _isotropic_variance(rows, p)) is None and p > m):
        return values
    best, noise = _best_fit(facts, rows)
    values["train_error"] = noise * max(m - p, 0) / facts.n
    if m == p:  # the estimate itself then has no mean
        return values
    mean = best * min(m / p, 1)
    values |= _biases(facts, intercept, rows, mean, root)
    if not has_mean:
        return values
    if p < m:
        covariance = noise * np.linalg.inv(rows.covariance[:p, :p]) / (m - p - 1)
    else:
        assert scale
        # For a uniformly random projection P of rank m, E[Pθθᵀ P] = (m/p − p·c)θθᵀ + c‖θ‖²I.
        c = m * (p - m) / (p * (p - 1) * (p + 2))
        level = c * (best @ best) + noise / scale * m / (p * (p - m - 1))
        covariance = (m / p - p * c - (m / p) ** 2) * np.outer(best, best) + level * np.eye(p)
    miss = np.vdot(rows.covariance[:p, :p], covariance + np.outer(mean - best, mean - best))
    slopes, of_intercept = root[:, 1:-1], (noise + miss) / facts.n if intercept else 0
    variance, pred_variance = covariance.trace(), np.vdot(slopes @ covariance, slopes) + of_intercept
    return values | {
        "covariance": covariance,
        "coef_variance": covariance.diagonal(),
        "variance": variance,
        "pred_variance": pred_variance,
        "mse": values["bias2"] + variance,
        "pred_error": values["pred_bias2"] + pred_variance,
        "norm2": mean @ mean + variance,
    }


def isotropic_limit(facts: Facts, claim: Claim, root: Array) -> dict[str, Array]:
    """Return ridge's risk as n and p grow together (Dobriban and Wager 2018), for isotropic features."""
    rows = _tractable_rows(facts, claim.intercept)
    if rows is None or not isinstance(claim, RidgeClaim) or claim.unit == "df":
        return {}
    if (scale := _isotropic_variance(rows, facts.p)) is None:
        return {}
    best, noise = _best_fit(facts, rows)
    g = facts.p / facts.n
    a = claim.values * (facts.noise.sigma**2 if claim.unit == "lambda" else 1) / (facts.n * scale)
    with np.errstate(all="ignore"):
        # Ridge acts like the penalty k on the population, where k − a = g·k/(1 + k).
        b = 1 - g - a
        radical = np.sqrt(b**2 + 4 * a)
        k = np.where(b > 0, 2 * a / (radical + b), (radical - b) / 2)
        lost, crowding = k / (1 + k), g / (1 + k) ** 2
        variance = (lost**2 * (best @ best) + noise / scale) * crowding / (1 - crowding)
    biases = _biases(facts, claim.intercept, rows, np.outer(1 - lost, best), root)
    pred_variance = variance * np.sum(root[:, 1:-1] ** 2) / facts.p
    return {
        "bias2": biases["bias2"],
        "variance": variance,
        "pred_bias2": biases["pred_bias2"],
        "pred_variance": pred_variance,
        "mse": biases["bias2"] + variance,
        "pred_error": biases["pred_bias2"] + pred_variance,
    }


def _biases(facts: Facts, intercept: bool, rows: GaussianRows, mean: Array, root: Array) -> dict[str, Array]:
    """Return the bias and each loss's bias², for a fit with the true mean intercept and these mean slopes (…, p)."""
    error = np.insert(mean, 0, rows.intercept, axis=-1) - facts.truth.reference(intercept)
    bias, predicted = error[..., 1:], error @ root[:, :-1].T + root[:, -1]
    return {"bias": bias, "bias2": np.vecdot(bias, bias), "pred_bias2": np.vecdot(predicted, predicted)}


def _tractable_rows(facts: Facts, intercept: bool) -> GaussianRows | None:
    """Return the rows' law, if they are Gaussian, the noise is white, and no true intercept is missed."""
    rows = facts.rows.gaussian
    return rows if rows and facts.noise.white and (intercept or not rows.intercept) else None


def _best_fit(facts: Facts, rows: GaussianRows) -> tuple[Array, float]:
    """Return the best coefficients θ₁ + Σ₁₁⁻¹Σ₁₂θ₂ on the features, and the variance left, noise included."""
    p, covariance, theta = facts.p, rows.covariance, rows.theta
    carried = np.linalg.solve(covariance[:p, :p], covariance[:p, p:] @ theta[p:])
    left_out = theta[p:] @ (covariance[p:, p:] @ theta[p:] - covariance[p:, :p] @ carried)
    return theta[:p] + carried, facts.noise.sigma**2 + float(left_out)


def _isotropic_variance(rows: GaussianRows, p: int) -> float | None:
    """Return v if the p features have the covariance v·I, and otherwise None."""
    block = rows.covariance[:p, :p]
    return float(block[0, 0]) if np.array_equal(block, block[0, 0] * np.eye(p)) else None
