"""The weights of kernel ridge and of the smoothing spline, from the eigenvectors of their kernel matrices."""

import numpy as np
import scipy  # which loads `spatial` on first use

from biasvar._claims import Conditions, Facts, KernelClaim, Points, SplineClaim
from biasvar._schema import Array
from biasvar.theory._maps import Filtered, Map
from biasvar.theory._modes import ridge_alphas
from biasvar.theory._weights import Weights, weights_of

# A solver finds the α of a given df to within this many rounding units.
SEARCH_ERROR = 1e4


class _Spectral(Weights):
    """Weights that shrink each of n orthonormal directions of y by λ/(λ + α)."""

    def _shrink(self, *, vectors: Array, values: Array, alphas: Array, norm: Array, free: int = 0) -> None:
        """The first `free` vectors have no eigenvalue, and are kept whole. `norm` (designs,) is at least ‖K‖."""
        values, alphas = np.maximum(values, 0)[:, None], alphas[..., None]
        gains = 1 / (values + alphas)
        self._scoring, self._gains = vectors.mT, _led_by(1, free, gains)
        self.fitted = Filtered(
            seen=vectors,
            gains=_led_by(1, free, values * gains),
            scoring=vectors.mT,
            orthonormal=True,
            lost=_led_by(0, free, 1 / (1 + values / alphas)),
        )
        # An error δK moves a prediction by wᵀ·δK·a, where a = (K + αI)⁻¹y.
        scores = np.abs(self.given.mean[:, None] @ vectors[..., free:]) + self.noise_size[..., None]
        self.condition = 1 + norm[:, None] * gains.max(axis=-1)
        self.blur = (
            norm[:, None] * np.linalg.norm(gains * scores, axis=-1) + self.y_length * self.facts.n**0.5
        )

    def _map(self, seen: Array) -> Map:
        return Filtered(seen=seen, gains=self._gains, scoring=self._scoring, orthonormal=True)


def _led_by(value: float, count: int, others: Array) -> Array:
    return np.concatenate([np.full((*others.shape[:-1], count), float(value)), others], axis=-1)


class _KernelRidge(_Spectral):
    def __init__(self, claim: KernelClaim, facts: Facts, given: Conditions) -> None:
        super().__init__(facts, given)
        self._claim = claim
        gram = np.array([self._kernel(rows, rows) for rows in given.inputs])
        finite = np.isfinite(gram).all(axis=(1, 2))
        gram[~finite] = 0
        if claim.intercept:
            # The kernel's weights sum to 0, and the constant undoes the mean of each curve over the rows.
            basis = np.linalg.qr(np.ones((facts.n, 1)), mode="complete").Q
            values, turn = np.linalg.eigh(basis[:, 1:].T @ gram @ basis[:, 1:])
            vectors = np.concatenate(
                [np.broadcast_to(basis[:, :1], gram[..., :1].shape), basis[:, 1:] @ turn], axis=-1
            )
            self._means, norm = gram.mean(axis=1, keepdims=True), np.linalg.norm(gram, axis=(1, 2))
        else:
            values, vectors = np.linalg.eigh(gram)
            norm = values[:, -1]
        # A power multiplies the rounding of its base.
        norm = np.where(finite, norm, np.inf) * (
            max(claim.parameter, 1) if claim.kernel == "polynomial" else 1
        )
        self._shrink(
            vectors=vectors, values=values, alphas=claim.alphas, norm=norm, free=int(claim.intercept)
        )

    def _kernel(self, places: Array, rows: Array) -> Array:
        kernel, parameter = self._claim.kernel, self._claim.parameter
        if kernel == "polynomial":
            return (1 + places @ rows.T) ** parameter
        widths = scipy.spatial.distance.cdist(places, rows) / parameter
        return np.exp(-(widths**2) / 2 if kernel == "rbf" else -widths)

    def at(self, points: Points) -> Map:
        similarities = np.array([self._kernel(points.inputs, rows) for rows in self.given.inputs])
        if not self._claim.intercept:
            return self._map(similarities @ self._scoring.mT)
        seen = (similarities - self._means) @ self._scoring.mT
        seen[..., 0] = self._scoring[:, :1, 0]
        return self._map(seen)


class _Spline(_Spectral):
    """A natural cubic spline is a straight line plus Σ cᵢ|x − xᵢ|³/12, with c orthogonal to every straight line."""

    def __init__(self, claim: SplineClaim, facts: Facts, given: Conditions) -> None:
        super().__init__(facts, given)
        x = given.inputs[..., 0]
        self._low, self._span = x.min(axis=-1, keepdims=True), np.ptp(x, axis=-1, keepdims=True)
        self._knots = self._placed(x)
        basis, triangle = np.linalg.qr(_line(self._knots), mode="complete")
        lines, curves = basis[..., :2], basis[..., 2:]
        self._to_lines = np.linalg.inv(triangle[:, :2])
        gram = self._kernel(self._knots)
        values, turn = np.linalg.eigh(curves.mT @ gram @ curves)
        self._curves = curves @ turn
        self._tilts = lines.mT @ gram @ self._curves  # the straight part of each curve, which the line undoes
        if claim.unit == "df":
            alphas = ridge_alphas("df", claim.values - 2, np.sqrt(np.maximum(values, 0)), facts.sigma)
        else:
            alphas = claim.values / self._span**3
        vectors = np.concatenate([lines, self._curves], axis=-1)
        self._shrink(
            vectors=vectors, values=values, alphas=alphas, norm=gram.sum(axis=-1).max(axis=-1), free=2
        )
        if claim.unit == "df":
            self.blur += SEARCH_ERROR * self.y_length

    def _placed(self, x: Array) -> Array:
        """In units where the knots run from 0 to 1."""
        return (x - self._low) / self._span

    def _kernel(self, places: Array) -> Array:
        """Continued by its tangent beyond the knots, where the cubes would cancel to that anyway."""
        inside = np.clip(places, 0, 1)[..., None]
        gaps = inside - self._knots[:, None]
        return gaps * np.abs(gaps) * (gaps + 3 * (places[..., None] - inside)) / 12

    def at(self, points: Points) -> Map:
        places = self._placed(points.inputs[:, 0])
        straight = _line(places) @ self._to_lines
        curved = self._kernel(places) @ self._curves - straight @ self._tilts
        return self._map(np.concatenate([straight, curved], axis=-1))


def _line(x: Array) -> Array:
    return np.stack([np.ones_like(x), x], axis=-1)


weights_of.register(KernelClaim, _KernelRidge)
weights_of.register(SplineClaim, _Spline)
