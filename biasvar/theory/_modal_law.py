"""The exact law of an estimator that shrinks independent modes of the response, on given designs.

A mode is a direction uᵢ of y that the estimator treats by itself: for ridge, a left singular vector of Φ. With
the noise's scores ξ = uᵀε and the filter factors f, the estimate β̂ = [intercept, θ̂] is

    β̂ = E β̂ + basis·(gains∘ξ),    where gainᵢ = fᵢ/sᵢ.

So its bias is −basis·((1 − f)∘a) for the truth's coordinates a, and under white noise its covariance is
σ²·basis·diag(gains²)·basisᵀ. For ridge these are T4 and T5 of docs/theory.md. A free intercept is one more mode.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from biasvar._claims import Claim, Conditions, Facts, TruePoints
from biasvar._lazy import lazy
from biasvar._schema import Array
from biasvar.theory._law import ByDirection, Law, dot, effective_df, path_slices
from biasvar.theory._modes import modes_of
from biasvar.theory._noise import projected_covariance, total_variance
from biasvar.theory._svd import Directions


@dataclass(frozen=True)
class QuadraticForm:
    """A loss as its mean + (zᵀ·quadratic·z − tr quadratic) + linear·z, for standard normal z."""

    quadratic: Array
    linear: Array

    def __sub__(self, other: "QuadraticForm") -> "QuadraticForm":
        return QuadraticForm(self.quadratic - other.quadratic, self.linear - other.linear)

    def variance(self) -> Array:
        """Return 2‖quadratic‖² + ‖linear‖², the variance of the loss."""
        flat = self.quadratic.reshape(*self.quadratic.shape[:-2], -1)
        return 2 * np.vecdot(flat, flat) + np.vecdot(self.linear, self.linear)


class ModalLaw(Law):
    """The law of one claim, from its modes.

    `u`, `s`, `basis`, `dual`, `kept` and `lost` are those of `Modes`, with the intercept put first. `mean` and `bias`
    are those of β̂, as (designs, path, p + 1). `noise` is Cov ξ, or None where that is σ²I.
    """

    def __init__(
        self, *, facts: Facts, given: Conditions, root: Array, design: Directions, claim: Claim
    ) -> None:
        self.facts, self.given, self.root, self.design, self.claim = facts, given, root, design, claim
        self.modes = modes = modes_of(claim, self.design, self.facts.noise.sigma)
        self.reference = self.facts.truth.reference(claim.intercept)
        self._add_intercept()
        self.gains = self.kept / np.where(self.s > 0, self.s, 1)[:, None]
        self.noise = projected_covariance(self.facts, self.given, self.u)

        # The truth splits into what the modes can express, what they cannot see, and what is outside the model.
        self.inside = self.dual @ self.reference
        unseen = (
            self.reference[1:] - _apply(modes.basis, modes.dual @ self.reference[1:])
        ) * ~self.design.full_rank[:, None]
        unseen = self._with_intercept(unseen[:, None])
        self.outside = np.broadcast_to(0.0, given.mean.shape) if facts.truth.theta is not None else given.mean
        if not claim.intercept:
            unseen[..., 0] = self.reference[0]
            if self.reference[0]:
                self.outside = self.outside + self.reference[0]
        self._all_inside = facts.truth.theta is not None and (claim.intercept or not self.reference[0])
        self.outside_scores = np.zeros_like(self.s) if self._all_inside else self._scores(self.outside)
        self.signal = self.s * self.inside + self.outside_scores  # the scores of E y
        # Each is computed directly: one from the other would cancel, at a small or at a large penalty.
        self.mean = self._from_modes(self.kept, self.inside)
        self.bias = self._from_modes(self.lost, -self.inside)
        if unseen.any():
            self.bias -= unseen

    def _from_modes(self, factors: Array, truth: Array) -> Array:
        """Return basis·(factors∘truth), plus what the fit draws from outside the model and from its start."""
        found = (factors * truth[:, None]) @ self.basis.mT
        if not self._all_inside:
            found += (self.gains * self.outside_scores[:, None]) @ self.basis.mT
        if self.modes.offset is not None:
            found += self._offset
        return found

    @lazy
    def _offset(self) -> Array:
        """What an iteration's starting point still adds to β̂."""
        offset = self.modes.offset
        return np.zeros((1, 1, self.facts.p + 1)) if offset is None else self._with_intercept(offset)

    def _scores(self, response: Array) -> Array:
        """Return uᵀ·response. Centred modes are orthogonal to a constant only up to rounding, so it is taken out."""
        if not self.claim.intercept:
            return _apply(self.u.mT, response)
        level = response.mean(axis=-1)
        scores = _apply(self.u.mT, response - level[:, None])
        scores[:, 0] += level * self.facts.n**0.5
        return scores

    def deviations(self, estimates: Array, noise: Array | None) -> Array:
        """Return estimates (designs, responses, path, p + 1) less their mean, and less basis·(gains∘uᵀ·noise)."""
        deviations = estimates - self.mean[:, None]
        if noise is not None:
            deviations -= (self.gains[:, None] * (noise @ self.u)[:, :, None]) @ self.basis.mT[:, None]
        return deviations

    def prediction_loss(self, noise: Array) -> Array:
        seen, bias = self.spaces["pred_error"]
        errors = bias + (self.gains * (noise[:, None] @ self.u)) @ seen.mT
        return dot(errors, errors)

    def signal_error(self) -> Array:
        """Return |s∘a − uᵀE y| for the truth's coordinates a, as (designs, r). It is 0 but for rounding."""
        return np.abs(self.signal - self._scores(self.given.mean))

    def _with_intercept(self, slopes: Array) -> Array:
        """Return vectors of slopes (designs, any, p), led by the intercept −φ̄ᵀθ that keeps the fit's mean."""
        return np.concatenate([-(slopes @ self.design.centre[..., None]), slopes], axis=-1)

    def _add_intercept(self) -> None:
        """Put the intercept first. If it is free, its mode is u = 1/√n with s = √n, and is kept whole."""
        modes, n = self.modes, self.facts.n
        self.u, self.s, self.kept, self.lost = modes.u, modes.s, modes.kept, modes.lost
        self.basis, self.dual = self._with_intercept(modes.basis.mT).mT, _lead(modes.dual, 0)
        if self.claim.intercept:
            self.u, self.s = _lead(self.u, n**-0.5), _lead(self.s, n**0.5)
            self.kept, self.lost, self.basis = _lead(self.kept, 1), _lead(self.lost, 0), _lead(self.basis, 0)
            self.basis[:, 0, 0] = 1
            self.dual = np.concatenate([_lead(self.design.centre, 1)[:, None], self.dual], axis=1)

    @lazy
    def mode_variances(self) -> Array:
        """Var ξ, of shape (designs, responses, 1, r)."""
        if self.noise is None:
            return np.where(self.s > 0, self.facts.noise.sigma**2, 0)[:, None, None]
        return np.diagonal(self.noise, axis1=-2, axis2=-1)[:, :, None]

    @lazy
    def noise_root(self) -> Array:
        """A Cholesky factor of Cov ξ. The jitter lets it exist where some noise is exactly zero."""
        assert self.noise is not None
        jitter = 1e-14 * self.mode_variances.max(axis=-1, keepdims=True) + 1e-300
        return np.linalg.cholesky(self.noise + jitter * np.eye(self.s.shape[-1]))

    @lazy
    def spaces(self) -> dict[str, tuple[Array, Array]]:
        """For each loss ‖bias + seen·(gains∘ξ)‖², the matrix `seen` and that bias."""
        root = self.root[:, :-1]
        predicted = (self.bias.reshape(-1, root.shape[1]) @ root.T).reshape(*self.bias.shape[:2], -1)
        if self.facts.truth.theta is None:
            predicted += self.root[:, -1]
        return {
            "mse": (self.basis[:, 1:], self.bias[..., 1:]),
            "pred_error": (root @ self.basis, predicted),
        }

    def loss_scales(self, loss: str) -> tuple[Array, float]:
        """Return how far each of [intercept, θ, 1] moves a loss's vector, and the rounding units of their sum."""
        if loss == "mse":
            return np.r_[0, np.ones(self.facts.p), 0], 4
        # A prediction loss is a sum over the test points, whose rounding grows with their number.
        return np.linalg.norm(self.root, axis=0), 4 + np.sqrt(len(self.facts.test.weights)) / 2

    @lazy
    def signs(self) -> Array:
        """The signs that point each mode along the truth, so that a wrong shrinkage adds up over designs."""
        return np.where(self.signal < 0, -1.0, 1.0)

    @property
    def axes(self) -> Array:
        """Each mode's direction among the coefficients, so pointed, as (designs, r, p + 1)."""
        axes = self.basis.mT * self.signs[..., None]
        axes[:, int(self.claim.intercept) :, 0] = 0
        return axes / np.maximum(np.sqrt(dot(axes, axes)), 1e-300)[..., None]

    @lazy
    def _gains2(self) -> Array:
        return self.gains**2

    def spread(self, seen: Array, gains: Array | None = None) -> Array:
        """Return tr Cov[seen·(gains∘ξ)], which under white noise is σ²·Σ gainᵢ²‖seenᵢ‖²."""
        if self.noise is None:
            squares = self._gains2 if gains is None else gains**2
            return self.facts.noise.sigma**2 * _apply(squares, dot(seen.mT, seen.mT))[:, None]
        gains = self.gains if gains is None else gains
        return np.vecdot(gains[:, None] @ ((seen.mT @ seen)[:, None] * self.noise), gains[:, None])

    def bias_vectors(self, loss: str) -> Array:
        return self.spaces[loss][1]

    @property
    def hat_trace(self) -> Array:
        return self.kept @ np.ones(self.kept.shape[-1])

    def pointwise(self, curve: TruePoints) -> tuple[Array, Array]:
        rows = np.column_stack([np.ones(curve.count), curve.phi])
        bias = self.bias[0] @ rows.T - (curve.truth if self.facts.truth.theta is None else 0)
        return bias, self._variance_of(rows)

    def coefficient_weights(self, point: int) -> Array:
        return (self.basis[0, 1:] * self.gains[0, point]) @ self.u[0].T

    def by_direction(self) -> ByDirection | None:
        if self.modes.basis is not self.design.w:
            return None
        return ByDirection(
            singular_values=self.design.s[0],
            filter_factors=self.modes.kept[0],
            variances=(self.gains**2 * self.mode_variances[:, 0])[0, :, -self.design.s.shape[-1] :],
        )

    def exact_values(self, with_covariance: bool) -> dict[str, Array]:
        values = {name: each[0, 0] for name, each in self.metrics.items()}
        values |= {"bias": self.bias[0, :, 1:], "coef_variance": self._variance_of(None)}
        if with_covariance:
            parts = path_slices(self.gains.shape[1], self.facts.p**2)
            roots = (self._times_noise_root(self.basis[:, 1:], part)[0, 0] for part in parts)
            values["covariance"] = np.concatenate([root @ root.mT for root in roots])
        return values

    def _variance_of(self, rows: Array | None) -> Array:
        """Return Var(row·β̂) on a fixed design, as (path, rows), or without rows that of each coefficient."""
        seen = self.basis[:, 1:] if rows is None else rows @ self.basis
        if self.noise is None:
            return self.facts.noise.sigma**2 * self.gains[0] ** 2 @ seen[0].T ** 2
        roots = (
            self._times_noise_root(seen, slice(point, point + 1)) for point in range(self.gains.shape[1])
        )
        return np.array([np.vecdot(root, root).ravel() for root in roots])

    @property
    def metrics(self) -> dict[str, Array]:
        return self._metrics

    @lazy
    def _metrics(self) -> dict[str, Array]:
        """Each loss is its bias² plus its variance (T2), and E‖θ̂‖² is ‖E θ̂‖² + tr V."""
        values = {}
        for loss, prefix in (("mse", ""), ("pred_error", "pred_")):
            seen, bias = self.spaces[loss]
            values[f"{prefix}variance"] = self.spread(seen)
            values[f"{prefix}bias2"] = dot(bias, bias)[:, None]
            values[loss] = values[f"{prefix}variance"] + values[f"{prefix}bias2"]
        values["norm2"] = dot(self.mean[..., 1:], self.mean[..., 1:])[:, None] + values["variance"]
        values["train_error"] = self._rss() / self.facts.n
        covariance = dot(self.kept[:, None], self.mode_variances)
        values["effective_df"] = effective_df(self.facts, self.given, covariance, self.hat_trace)
        if self.modes.limit is not None:
            values["ridge_distance2"] = self._distance_from_limit(self.modes.limit)
        shape = values["mse"].shape
        return {
            name: each if each.shape == shape else np.broadcast_to(each, shape)
            for name, each in values.items()
        }

    def _rss(self) -> Array:
        """Return E‖y − ŷ‖² = Σ (1 − fᵢ)²·E(uᵢᵀy)², plus all of y that lies outside the modes."""
        lost2 = self.lost**2
        if self.modes.offset is None:
            missed2 = _apply(lost2, self.signal**2)
        else:
            missed = self.lost * self.signal[:, None] - self.s[:, None] * (self._offset @ self.dual.mT)
            missed2 = dot(missed, missed)
        left = total_variance(self.facts, self.given)[:, None, None] - self.mode_variances.sum(axis=-1)
        if not self._all_inside:
            beyond = self.outside - _apply(self.u, self.outside_scores)
            left += np.vecdot(beyond, beyond)[:, None, None]
        saturated = np.count_nonzero(self.s, axis=-1) == self.facts.n
        left = np.where(saturated[:, None, None], 0, left)
        return left + missed2[:, None] + dot(lost2[:, None], self.mode_variances)

    def _distance_from_limit(self, limit: Array) -> Array:
        """Return E‖θ̂ − θ̂∞‖², where θ̂∞ is the fit with the filter factors `limit`."""
        first = int(self.claim.intercept)
        s = np.where(self.s > 0, self.s, 1)[:, None]
        gains = np.zeros_like(self.gains)
        gains[..., first:] = (self.modes.kept - limit) / s[..., first:]
        gap = ((gains * self.signal[:, None]) @ self.basis.mT + self._offset)[..., 1:]
        return np.vecdot(gap, gap)[:, None] + self.spread(self.basis[:, 1:], gains)

    def _times_noise_root(self, seen: Array, points: slice = slice(None)) -> Array:
        """Return A with seen·(gains∘ξ) = A·z for z ~ N(0, I), as (designs, responses, path, rows, r)."""
        scaled = (seen[:, None] * self.gains[:, points, None])[:, None]
        return self.facts.noise.sigma * scaled if self.noise is None else scaled @ self.noise_root[:, :, None]

    @lazy
    def _inner(self) -> dict[str, Array]:
        """The modes' products with each other, as each loss sees them."""
        return {loss: seen.mT @ seen for loss, (seen, _) in self.spaces.items()}

    def _pull(self, loss: str, points: slice) -> Array:
        """Return gains∘(seenᵀ·bias), which is half the weight of ξ in the loss's linear term."""
        seen, bias = self.spaces[loss]
        pull = bias[:, points] @ seen
        pull *= self.gains[:, points]
        return pull

    def loss_sd(self, loss: str, rival: "ModalLaw | None" = None, wanted: Array | None = None) -> Array:
        """Return the standard deviation of a loss, or of its difference from that of a rival.

        The rival has the same modes and one path value. Path values that are not `wanted` may be left 0.
        """
        designs, size, r = self.gains.shape
        responses = 1 if self.noise is None else self.noise.shape[1]
        sd = np.zeros((designs, responses, size))
        for part in _wanted_slices(size, designs * responses * (r if self.noise is None else r * r), wanted):
            sd[..., part] = np.sqrt(self._loss_variance(loss, part, rival))
        return sd

    def loss_spectrum(
        self, loss: str, rival: "ModalLaw | None" = None, wanted: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the weights of zᵢ² and of zᵢ in that same loss or difference, on a fixed design."""
        weights, linear = np.zeros((2, *self.gains.shape[1:]))
        for part in _wanted_slices(len(weights), weights.shape[1] ** 2, wanted):
            form = self._form_less(loss, part, rival)
            quadratic = np.where(np.isfinite(form.quadratic), form.quadratic, 0)[0, 0]
            weights[part], axes = np.linalg.eigh(quadratic)
            linear[part] = (form.linear[0, 0, :, None] @ axes)[:, 0]
        return weights, linear

    def _form_less(self, loss: str, points: slice, rival: "ModalLaw | None") -> QuadraticForm:
        """Return the loss as a quadratic form, less the rival's if there is one."""
        form = self._form(loss, points)
        return form - rival._form(loss, slice(None)) if rival else form

    def _loss_variance(self, loss: str, points: slice, rival: "ModalLaw | None") -> Array:
        """Return the loss's variance. Under white noise it is 2σ⁴·Σ (innerᵢⱼ·gainᵢ·gainⱼ)² + 4σ²‖pull‖²."""
        if self.noise is not None:
            return self._form_less(loss, points, rival).variance()
        inner2, linear = self._inner[loss] ** 2, self._pull(loss, points)
        if rival is None:
            squares = _quadratic(self._gains2[:, points], inner2)
        else:
            # Σ inner²ᵢⱼ(gᵢgⱼ − hᵢhⱼ)², written in d = g − h so that a small difference keeps its digits.
            g, h = self.gains[:, points], rival.gains
            d, crossed = g - h, np.eye(h.shape[-1]) * (h**2 @ inner2) - h * inner2 * h.mT
            squares = _quadratic(d * (g + h), inner2) + 2 * _quadratic(d, crossed)
            if rival.spaces[loss][1].any():
                linear -= rival._pull(loss, slice(None))
        sigma2 = self.facts.noise.sigma**2
        return sigma2 * (2 * sigma2 * squares + 4 * dot(linear, linear))[:, None]

    def _form(self, loss: str, points: slice) -> QuadraticForm:
        """Return ‖bias + seen·(gains∘ξ)‖² as a quadratic form in standard normals."""
        inner, gains = self._inner[loss], self.gains[:, points]
        quadratic = gains[..., None] * gains[..., None, :]
        quadratic *= inner[:, None]
        quadratic, linear = quadratic[:, None], 2 * self._pull(loss, points)[:, None]
        if self.noise is None:
            sigma = self.facts.noise.sigma
            return QuadraticForm(sigma**2 * quadratic, sigma * linear)
        root = self.noise_root[:, :, None]
        return QuadraticForm(root.mT @ quadratic @ root, linear @ self.noise_root)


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


def _lead(values: Array, first: float) -> Array:
    """Return the values with `first` put before them on the last axis."""
    return np.concatenate([np.full((*values.shape[:-1], 1), float(first)), values], axis=-1)
