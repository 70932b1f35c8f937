"""The exact law of an estimator that shrinks independent modes of the response, on given designs.

A mode is a direction uᵢ of y that the estimator treats by itself: for ridge, a left singular vector of Φ. With
the noise's scores ξ = uᵀε and the filter factors f, the estimate β̂ = [intercept, θ̂] is

    β̂ = E β̂ + basis·(gains∘ξ),    where gainᵢ = fᵢ/sᵢ.

So its bias is −basis·((1 − f)∘a) for the truth's coordinates a, and under white noise its covariance is
σ²·basis·diag(gains²)·basisᵀ. For ridge these are T4 and T5 of docs/theory.md. A free intercept is one more mode.

`ModeSpace` holds all that does not depend on f, and `ModalLaw` the rest.
"""

from collections.abc import Iterator

import numpy as np

from biasvar._claims.estimators import Claim
from biasvar._claims.facts import Conditions, Facts, TruePoints
from biasvar._lazy import Memo, lazy
from biasvar._schema import Array
from biasvar.theory._law import ByDirection, Law, dot, effective_df, path_slices
from biasvar.theory._modes import Modes
from biasvar.theory._noise import projected_covariance, total_variance
from biasvar.theory._svd import Directions


class ModeSpace:
    """The truth, the noise and the losses of a problem, in the coordinates of some modes.

    Least squares, ridge and every other filter of the singular directions share one. `u`, `s`, `basis` and `dual`
    are those of `Modes`, but for β = [intercept, θ]. A free intercept is the first mode, with u = 1/√n and s = √n.
    """

    def __init__(
        self, facts: Facts, given: Conditions, root: Array, design: Directions, modes: Modes, intercept: bool
    ) -> None:
        self.facts, self.given, self.root, self.design, self.intercept = facts, given, root, design, intercept
        self._products = Memo()

        (designs, p, r), first = modes.basis.shape, int(intercept)
        self.u, self.s = modes.u, modes.s
        self.basis, self.dual = np.zeros((designs, 1 + p, first + r)), np.zeros((designs, first + r, 1 + p))
        self.basis[:, 1:, first:], self.dual[:, first:, 1:] = modes.basis, modes.dual
        if intercept:
            self.u, self.s = _led_by(facts.n**-0.5, modes.u), _led_by(facts.n**0.5, modes.s)
            self.basis[:, 0] = _led_by(1, -_apply(modes.basis.mT, design.centre))
            self.dual[:, 0] = _led_by(1, design.centre)
        self.noise = projected_covariance(facts, given, self.u)  # Cov ξ, or None where that is σ²I

        # The truth has three parts. `inside` are its coordinates a along the modes.
        self.reference = facts.truth.reference(intercept)
        self.inside = self.dual @ self.reference
        # `unseen` is the part of β that no mode can express, as (designs, 1, p + 1).
        beyond_modes = self.reference[1:] - _apply(modes.basis, self.inside[:, first:])
        self.unseen = self.with_intercept((beyond_modes * ~design.full_rank[:, None])[:, None])
        missed_intercept = 0.0 if intercept else self.reference[0]
        self.unseen[..., 0] += missed_intercept
        # `outside` is the part of E y that the model leaves out.
        is_in_model = facts.truth.theta is not None
        self.has_outside = bool(missed_intercept) or not is_in_model
        self.outside = np.broadcast_to(missed_intercept, given.mean.shape) if is_in_model else given.mean
        self.outside_scores = self.scores(self.outside) if self.has_outside else np.zeros_like(self.s)
        self.signal = self.s * self.inside + self.outside_scores  # the scores of E y

    def scores(self, response: Array) -> Array:
        """Return uᵀ·response. Centred modes are orthogonal to a constant only up to rounding, so it is taken out."""
        if not self.intercept:
            return _apply(self.u.mT, response)
        level = response.mean(axis=-1)
        scores = _apply(self.u.mT, response - level[:, None])
        scores[:, 0] += level * self.facts.n**0.5
        return scores

    def with_intercept(self, slopes: Array) -> Array:
        """Return vectors of slopes (designs, any, p), led by the intercept −φ̄ᵀθ that keeps the fit's mean."""
        return np.concatenate([-(slopes @ self.design.centre[..., None]), slopes], axis=-1)

    @lazy
    def unexplained(self) -> Array:
        """The part of E y that is orthogonal to every mode, as (designs, n)."""
        return self.outside - _apply(self.u, self.outside_scores)

    @lazy
    def variances(self) -> Array:
        """Var ξ, as (designs, responses, 1, r)."""
        if self.noise is None:
            return np.where(self.s > 0, self.facts.noise.sigma**2, 0)[:, None, None]
        return np.diagonal(self.noise, axis1=-2, axis2=-1)[:, :, None]

    @lazy
    def noise_root(self) -> Array:
        """A Cholesky factor of Cov ξ. The jitter lets it exist where some noise is exactly zero."""
        assert self.noise is not None
        jitter = 1e-14 * self.variances.max(axis=-1, keepdims=True) + 1e-300
        return np.linalg.cholesky(self.noise + jitter * np.eye(self.s.shape[-1]))

    @lazy
    def seen(self) -> dict[str, Array]:
        """For each loss, the matrix that makes it ‖bias + seen·(gains∘ξ)‖²."""
        return {"mse": self.basis[:, 1:], "pred_error": self.root[:, :-1] @ self.basis}

    @lazy
    def squared_lengths(self) -> dict[str, Array]:
        """For each loss, the squared length of each mode's column of `seen`, as (designs, r)."""
        return {loss: dot(seen.mT, seen.mT) for loss, seen in self.seen.items()}

    def products(self, loss: str) -> Array:
        """Return seenᵀ·seen, the modes' products with each other as this loss sees them."""
        return self._products.get(loss, lambda: self.seen[loss].mT @ self.seen[loss])

    @lazy
    def signs(self) -> Array:
        """The signs that point each mode along the truth, so that a wrong shrinkage adds up over designs."""
        return np.where(self.signal < 0, -1.0, 1.0)

    @lazy
    def axes(self) -> Array:
        """Each mode's direction among the coefficients, so pointed and of length 1, as (designs, r, p + 1)."""
        lengths = np.maximum(np.sqrt(self.squared_lengths["mse"]), 1e-300)
        axes = np.multiply(self.basis.mT, (self.signs / lengths)[..., None], order="C")
        axes[..., 0] = 0
        if self.intercept:
            axes[:, 0, 0] = self.signs[:, 0]
        return axes


class ModalLaw(Law):
    """The law of one claim, from its modes.

    `kept`, `lost` and `gains` are f, 1 − f and f/s, as (designs, path, r). `mean` and `bias` are those of β̂, as
    (designs, path, p + 1).
    """

    def __init__(self, claim: Claim, modes: Modes, space: ModeSpace) -> None:
        self.claim, self.modes, self.space = claim, modes, space
        self.facts, self.root, self.design = space.facts, space.root, space.design
        self.kept, self.lost = modes.kept, modes.lost
        if claim.intercept:
            self.kept, self.lost = _led_by(1, modes.kept), _led_by(0, modes.lost)
        self.gains = self.kept / np.where(space.s > 0, space.s, 1)[:, None]
        # What an iteration's starting point still adds to β̂.
        self._offset = None if modes.offset is None else space.with_intercept(modes.offset)
        # Each is computed directly: one from the other would cancel, at a small or at a large penalty.
        self.mean = self._from_modes(self.kept * space.inside[:, None])
        self.bias = self._from_modes(self.lost * -space.inside[:, None])
        if space.unseen.any():
            self.bias -= space.unseen

    def _from_modes(self, coordinates: Array) -> Array:
        """Return basis·coordinates, plus what the fit draws from outside the model and from its start."""
        space = self.space
        if space.has_outside:
            coordinates = coordinates + self.gains * space.outside_scores[:, None]
        found = coordinates @ space.basis.mT
        return found if self._offset is None else found + self._offset

    def deviations(self, estimates: Array, noise: Array | None) -> Array:
        """Return estimates (designs, responses, path, p + 1) less their mean, and less basis·(gains∘uᵀ·noise)."""
        deviations = estimates - self.mean[:, None]
        if noise is not None:
            scores = noise @ self.space.u
            deviations -= (self.gains[:, None] * scores[:, :, None]) @ self.space.basis.mT[:, None]
        return deviations

    def prediction_loss(self, noise: Array) -> Array:
        scores, seen = noise[:, None] @ self.space.u, self.space.seen["pred_error"]
        errors = self._predicted_bias + (self.gains * scores) @ seen.mT
        return dot(errors, errors)

    def bias_vectors(self, loss: str) -> Array:
        return self.bias[..., 1:] if loss == "mse" else self._predicted_bias

    @lazy
    def _predicted_bias(self) -> Array:
        """The bias of the predictions, in the coordinates of `root`."""
        flat = self.bias.reshape(-1, self.facts.p + 1) @ self.root[:, :-1].T
        if self.facts.truth.theta is None:
            flat += self.root[:, -1]
        return flat.reshape(*self.bias.shape[:2], -1)

    # The means of the metrics.

    @property
    def hat_trace(self) -> Array:
        return self.kept @ np.ones(self.kept.shape[-1])

    @property
    def metrics(self) -> dict[str, Array]:
        return self._metrics

    @lazy
    def _metrics(self) -> dict[str, Array]:
        """Each loss is its bias² plus its variance (T2), and E‖θ̂‖² is ‖E θ̂‖² + tr V."""
        values = {}
        for loss, prefix in (("mse", ""), ("pred_error", "pred_")):
            bias = self.bias_vectors(loss)
            values[f"{prefix}variance"] = self._total_variance(loss, self.gains)
            values[f"{prefix}bias2"] = dot(bias, bias)[:, None]
            values[loss] = values[f"{prefix}variance"] + values[f"{prefix}bias2"]
        values["norm2"] = dot(self.mean[..., 1:], self.mean[..., 1:])[:, None] + values["variance"]
        values["train_error"] = self._rss() / self.facts.n
        covariance = dot(self.kept[:, None], self.space.variances)
        values["effective_df"] = effective_df(self.facts, self.space.given, covariance, self.hat_trace)
        if self.modes.limit is not None:
            values["ridge_distance2"] = self._distance_from_limit(self.modes.limit)
        shape = values["mse"].shape
        return {
            name: each if each.shape == shape else np.broadcast_to(each, shape)
            for name, each in values.items()
        }

    def _total_variance(self, loss: str, gains: Array) -> Array:
        """Return tr Cov[seen·(gains∘ξ)], which under white noise is σ²·Σ gainᵢ²‖seenᵢ‖²."""
        space = self.space
        if space.noise is None:
            return self.facts.noise.sigma**2 * _apply(gains**2, space.squared_lengths[loss])[:, None]
        return _quadratic(gains[:, None], space.products(loss)[:, None] * space.noise)

    def _rss(self) -> Array:
        """Return E‖y − ŷ‖² = Σ (1 − fᵢ)²·E(uᵢᵀy)², plus all of y that lies outside the modes."""
        space = self.space
        missed = self.lost * space.signal[:, None]
        if self._offset is not None:
            missed -= space.s[:, None] * (self._offset @ space.dual.mT)
        left = total_variance(self.facts, space.given)[:, None, None] - space.variances.sum(axis=-1)
        if space.has_outside:
            left += np.vecdot(space.unexplained, space.unexplained)[:, None, None]
        is_saturated = np.count_nonzero(space.s, axis=-1) == self.facts.n
        left = np.where(is_saturated[:, None, None], 0, left)
        return left + dot(missed, missed)[:, None] + dot(self.lost[:, None] ** 2, space.variances)

    def _distance_from_limit(self, limit: Array) -> Array:
        """Return E‖θ̂ − θ̂∞‖² for an iteration, where θ̂∞ is the fit with the filter factors `limit`."""
        assert self.modes.offset is not None
        gains = (self.modes.kept - limit) / np.where(self.modes.s > 0, self.modes.s, 1)[:, None]
        if self.claim.intercept:
            gains = _led_by(0, gains)
        gap = (gains * self.space.signal[:, None]) @ self.space.seen["mse"].mT + self.modes.offset
        return np.vecdot(gap, gap)[:, None] + self._total_variance("mse", gains)

    # The values that are given on a fixed design only.

    def exact_values(self, with_covariance: bool) -> dict[str, Array]:
        slopes = self.space.basis[0, 1:]
        values = {name: each[0, 0] for name, each in self.metrics.items()}
        values |= {"bias": self.bias[0, :, 1:], "coef_variance": self._variances(slopes)}
        if with_covariance:
            values["covariance"] = np.concatenate([root @ root.mT for root in self._roots(slopes)])
        return values

    def pointwise(self, curve: TruePoints) -> tuple[Array, Array]:
        rows = np.column_stack([np.ones(curve.count), curve.phi])
        bias = self.bias[0] @ rows.T - (curve.truth if self.facts.truth.theta is None else 0)
        return bias, self._variances(rows @ self.space.basis[0])

    def by_direction(self) -> ByDirection | None:
        if self.modes.basis is not self.design.w:
            return None
        return ByDirection(
            singular_values=self.design.s[0],
            filter_factors=self.modes.kept[0],
            variances=(self.gains**2 * self.space.variances[:, 0])[0, :, int(self.claim.intercept) :],
        )

    def _variances(self, rows: Array) -> Array:
        """Return the variance of each entry of rows·(gains∘ξ), as (path, rows)."""
        if self.space.noise is None:
            return self.facts.noise.sigma**2 * self.gains[0] ** 2 @ rows.T**2
        return np.concatenate([np.vecdot(root, root) for root in self._roots(rows)])

    def _roots(self, rows: Array) -> Iterator[Array]:
        """Yield, for each piece of the path, the matrices A with rows·(gains∘ξ) = A·z for z ~ N(0, I)."""
        for points in path_slices(self.gains.shape[1], rows.size):
            scaled = rows * self.gains[0, points, None]
            is_white = self.space.noise is None
            yield self.facts.noise.sigma * scaled if is_white else scaled @ self.space.noise_root[0, 0]

    # The law of a loss, or of its difference from that of a rival. A rival has the same modes and one path value.
    # Path values that are not `wanted` may be left 0.

    def loss_sd(self, loss: str, rival: "ModalLaw | None" = None, wanted: Array | None = None) -> Array:
        (designs, size, r), noise = self.gains.shape, self.space.noise
        responses = 1 if noise is None else noise.shape[1]
        variance = np.zeros((designs, responses, size))
        for points in _wanted_slices(size, designs * responses * (r if noise is None else r * r), wanted):
            if noise is None:
                variance[:, 0, points] = self._loss_variance_under_white_noise(loss, points, rival)
            else:
                quadratic, linear = self._form(loss, points, rival)
                flat = quadratic.reshape(*linear.shape[:-1], -1)
                variance[..., points] = 2 * np.vecdot(flat, flat) + np.vecdot(linear, linear)
        return np.sqrt(variance)

    def loss_spectrum(
        self, loss: str, rival: "ModalLaw | None" = None, wanted: Array | None = None
    ) -> tuple[Array, Array]:
        weights, rotated = np.zeros((2, *self.gains.shape[1:]))
        for points in _wanted_slices(len(weights), weights.shape[1] ** 2, wanted):
            quadratic, linear = (each[0, 0] for each in self._form(loss, points, rival))
            weights[points], axes = np.linalg.eigh(np.where(np.isfinite(quadratic), quadratic, 0))
            rotated[points] = (linear[:, None] @ axes)[:, 0]
        return weights, rotated

    def _form(self, loss: str, points: slice, rival: "ModalLaw | None") -> tuple[Array, Array]:
        """Return Q and b, for which the loss is a constant + zᵀQz + bᵀz with z ~ N(0, I)."""
        gains = self.gains[:, points]
        quadratic, linear = gains[..., None] * gains[..., None, :], self._linear_term(loss, points, rival)
        if rival:
            quadratic -= rival.gains[..., None] * rival.gains[..., None, :]
        quadratic *= self.space.products(loss)[:, None]
        if self.space.noise is None:
            sigma = self.facts.noise.sigma
            return sigma**2 * quadratic[:, None], sigma * linear[:, None]
        root = self.space.noise_root
        return root.mT[:, :, None] @ quadratic[:, None] @ root[:, :, None], linear[:, None] @ root

    def _linear_term(self, loss: str, points: slice, rival: "ModalLaw | None") -> Array:
        """Return 2·gains∘(seenᵀ·bias), the weights of ξ in the loss."""
        linear = 2 * self.gains[:, points] * (self.bias_vectors(loss)[:, points] @ self.space.seen[loss])
        return linear - rival._linear_term(loss, slice(None), None) if rival else linear

    def _loss_variance_under_white_noise(self, loss: str, points: slice, rival: "ModalLaw | None") -> Array:
        """Return 2‖Q‖² + ‖b‖² without forming Q, as 2σ⁴·Σ (productᵢⱼ·gainᵢ·gainⱼ)² + σ²‖linear term‖²."""
        squared, g = self.space.products(loss) ** 2, self.gains[:, points]
        if rival is None:
            squares = _quadratic(g**2, squared)
        else:
            # Σ product²ᵢⱼ(gᵢgⱼ − hᵢhⱼ)², written in d = g − h so that a small difference keeps its digits.
            h = rival.gains
            d, crossed = g - h, np.eye(h.shape[-1]) * (h**2 @ squared) - h * squared * h.mT
            squares = _quadratic(d * (g + h), squared) + 2 * _quadratic(d, crossed)
        sigma2, linear = self.facts.noise.sigma**2, self._linear_term(loss, points, rival)
        return sigma2 * (2 * sigma2 * squares + dot(linear, linear))


def _wanted_slices(size: int, numbers_per_point: int, wanted: Array | None) -> Iterator[slice]:
    """Yield the `path_slices` from the first wanted point to the last."""
    points = np.arange(size) if wanted is None else np.flatnonzero(wanted)
    for part in path_slices(points[-1] + 1 - points[0], numbers_per_point):
        yield slice(points[0] + part.start, points[0] + part.stop)


def _apply(matrices: Array, vectors: Array) -> Array:
    """Return each matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]


def _quadratic(vectors: Array, matrices: Array) -> Array:
    """Return vᵀMv for each row v of `vectors`."""
    return dot(vectors @ matrices, vectors)


def _led_by(first: float, values: Array) -> Array:
    """Return the values with `first` put before them on the last axis."""
    return np.concatenate([np.full((*values.shape[:-1], 1), float(first)), values], axis=-1)
