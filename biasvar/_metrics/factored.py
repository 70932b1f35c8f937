"""A spectral path on a fixed design, described without ever forming its coefficients.

Each fit is β = basis·(gains∘scores), so the scores' moments serve every path value. Each loss is then a linear
combination of a few terms: the centred scores z, their squares, the RSS of least squares, and some sums of products.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from biasvar._common_work import done_once_for
from biasvar._estimators import Batch, Designs, PreparedEstimator
from biasvar._lazy import lazy
from biasvar._metrics.accumulators import Scatter
from biasvar._metrics.scoring import Scoring
from biasvar._schema import Array

# The one costly part of a factored prediction loss: Σ gᵢgⱼMᵢⱼzᵢzⱼ over i < j, for each row g of the gains.


# The error of a mixed sum, relative to the prediction variance. It has mean zero, and is at rounding level.
TOLERANCE = 1e-14
MAX_SPAN = 64
# Up to this many scores, it pays to write out every product of two.
FEW_SCORES = 16
# Rows of the left factor that bring a matrix product up to speed.
PRODUCT_ROWS = 128


class CrossTerms:
    """A path is smooth, so the sums at a few of its values give all the others: `mixing` says how."""

    def __init__(self, gains: Array, inner: Array) -> None:
        rows = gains * np.sqrt(np.diag(inner))
        chosen, self._unmixing, self.mixing = done_once_for(rows, _skeleton)
        self._gains, self._above, self.count = gains[chosen], np.triu(inner, 1), len(chosen)
        self._pair_weights = None
        if 1 < len(inner) <= min(FEW_SCORES, 2 * self.count):
            i, j = np.triu_indices(len(inner), 1)
            self._pair_weights = self._unmixing @ (self._gains[:, i] * self._gains[:, j] * inner[i, j])

    def fill(self, totals: Array, z: Array) -> None:
        """`totals` is (count, replicates), and `z` (scores, replicates)."""
        r, width = z.shape
        if self._pair_weights is not None:
            pairs, row = np.empty((r * (r - 1) // 2, width)), 0
            for i in range(r - 1):
                np.multiply(z[i], z[i + 1 :], out=pairs[row : (row := row + r - 1 - i)])
            np.matmul(self._pair_weights, pairs, out=totals)
            return
        sums, step = np.zeros(totals.shape), max(PRODUCT_ROWS // self.count, 1)
        for first in range(0, r - 1, step):  # in bands, which skip most of the lower triangle
            band, later = slice(first, first + step), slice(first + 1, None)
            weights = self._gains[:, band, None] * self._above[band, later] * self._gains[:, None, later]
            partial = weights.reshape(-1, weights.shape[-1]) @ z[later]
            sums += np.einsum("kib,ib->kb", partial.reshape(self.count, -1, width), z[band])
        np.matmul(self._unmixing, sums, out=totals)


def _skeleton(rows: Array) -> tuple[Array, Array, Array]:
    """Some of the rows a; the matrix that makes their a⊗a orthonormal; and every row's a⊗a in that basis.

    In a skew basis, the variance of a tiny difference between two path values would be lost to rounding.
    """
    size, lengths = len(rows), np.linalg.norm(rows, axis=1)
    divisors = np.where(lengths > 1e-100, lengths, 1)
    if size > 2 and lengths.any():
        # In a basis of the rows' span, the products are short enough to write out.
        left, values, _ = np.linalg.svd(rows / divisors[:, None], full_matrices=False)
        short = (left * values)[:, values > TOLERANCE / 2]
        if 0 < short.shape[1] <= MAX_SPAN:
            products = (short[:, :, None] * short[:, None]).reshape(size, -1)
            triangle, order = linalg.qr(products.T, mode="r", pivoting=True, check_finite=False)
            count = int(np.sum(np.abs(np.diag(triangle)) > TOLERANCE))
            chosen, inverse = order[:count], linalg.solve_triangular(triangle[:count, :count], np.eye(count))
            scale = lengths.max()
            mixing = triangle[:count, np.argsort(order)].T * (lengths[:, None] / scale) ** 2
            return chosen, inverse.T * (scale / divisors[chosen]) ** 2, mixing
    return np.arange(size), np.eye(size), np.eye(size)


@dataclass(frozen=True)
class Form:
    """A loss, as constant + weights·terms at each path value."""

    constant: Array  # (path,)
    weights: Array  # (path, terms)


@dataclass(frozen=True, kw_only=True)
class Vectors:
    """A vector that each fit has, such as its error: centre + directions·(gains∘z)."""

    directions: Array  # (d, r)
    centre: Array  # (path, d)
    orthogonal: bool  # whether the directions are

    @lazy
    def inner(self) -> Array:
        return self.directions.T @ self.directions


class Factored:
    """The constant parts, worked out once per cell."""

    def __init__(self, prepared: PreparedEstimator, scoring: Scoring, designs: Designs, mean: Array) -> None:
        assert prepared.filter
        self._intercept, spectrum = prepared.intercept, designs.spectrum(prepared.intercept)
        kept, self.lost = (part[0] for part in prepared.filter(spectrum.s))
        w = spectrum.w[0]
        self.basis, self.gains = np.vstack([-spectrum.centre[0] @ w, w]), kept * spectrum.inverse
        if prepared.intercept:  # the mean of y is one more score
            self.basis = np.column_stack([self.basis, np.eye(len(self.basis), 1)])
            self.gains = np.pad(self.gains, ((0, 0), (0, 1)), constant_values=1)
            self.lost = np.pad(self.lost, ((0, 0), (0, 1)))
        self.size, self.r = self.gains.shape
        # Centring on the noiseless response's scores keeps the noise's digits, however large the signal.
        self.origin = self.scores(Batch(designs=designs, y=mean[None, None]))[:, 0]
        self._centre = (self.gains * self.origin) @ self.basis.T
        self.misses = Vectors(
            directions=scoring.root @ self.basis,
            centre=self._centre @ scoring.root.T - scoring.target,
            orthogonal=False,
        )
        self._cross = CrossTerms(self.gains, self.misses.inner)
        self.term_count = 2 * self.r + 1 + self._cross.count

    def coefficients(self, less: Array | float = 0.0) -> Vectors:
        return Vectors(directions=self.basis[1:], centre=self._centre[:, 1:] - less, orthogonal=True)

    def mean_estimate(self, scores: Scatter) -> Array:
        """The mean of [intercept, θ], from the moments of z."""
        return self._centre + (self.gains * scores.mean) @ self.basis.T

    def scores(self, batch: Batch) -> Array:
        """As (scores, replicates)."""
        data = batch.project(self._intercept)
        return np.vstack([data.scores[0].T, data.level]) if self._intercept else data.scores[0].T

    def least_squares_rss(self, batch: Batch) -> Array:
        return batch.project(self._intercept).rss[0]

    def fill_terms(self, terms: Array, scores: Array, rss: Array) -> None:
        """Write the terms of these replicates into the first rows of `terms`."""
        r = self.r
        np.subtract(scores, self.origin[:, None], out=terms[:r])
        np.square(terms[:r], out=terms[r : 2 * r])
        terms[2 * r] = rss
        self._cross.fill(terms[2 * r + 1 : self.term_count], terms[:r])

    def form(
        self,
        *,
        constant: Array | float = 0.0,
        z: Array | float = 0.0,
        squares: Array | float = 0.0,
        rss: float = 0.0,
        products: Array | float = 0.0,
    ) -> Form:
        """The form with these weights on each kind of term."""
        weights, r = np.empty((self.size, self.term_count)), self.r
        weights[:, :r], weights[:, r : 2 * r] = z, squares
        weights[:, 2 * r], weights[:, 2 * r + 1 :] = rss, products
        return Form(np.broadcast_to(constant, self.size), weights)

    def squared_length(self, vectors: Vectors, centred: bool = False) -> Form:
        """Of the `misses` or the `coefficients`; if `centred`, of their deviation from the noiseless fit's."""
        centre = np.zeros_like(vectors.centre) if centred else vectors.centre
        return self.form(
            constant=np.vecdot(centre, centre),
            z=2 * self.gains * (centre @ vectors.directions),
            squares=self.gains**2 * (vectors.directions**2).sum(axis=0),
            products=0.0 if vectors.orthogonal else 2 * self._cross.mixing,
        )
