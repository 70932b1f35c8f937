"""The factored path: the metrics of a spectral estimator on a fixed design, without forming its coefficients.

Such a fit is β = basis·(gains∘scores). The scores are the projections uᵀy of the response on the design's singular
directions, and only the gains differ along the path. With z the scores less those of the noiseless response, each
squared error is a linear combination of a few *terms*: z, z², the RSS of least squares, and some sums of products
zᵢzⱼ. So the moments of the terms serve every value on the path, which is up to nine times as fast as fitting.

`Factored` holds all of this algebra, and `shortcut.py` gathers the moments. No metric needs to know of either: one
that has no form here is measured from ordinary fits.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from biasvar._data import Problem
from biasvar._estimators import Batch, Designs, PreparedEstimator
from biasvar._lazy import Memo, lazy
from biasvar._metrics.accumulators import Scatter
from biasvar._metrics.clouds import Cloud
from biasvar._metrics.scoring import QuadraticScoring, training_noise_variance
from biasvar._schema import Array

CACHED_NUMBERS = 2**16  # the size of an array that stays in the processor's cache
# The error of a sum of products, relative to the prediction variance. It has mean zero, and is at rounding level.
TOLERANCE = 1e-14
# If the gains span more dimensions than this, each path value gets its own sum of products.
MAX_SPAN = 64
# Up to this many scores, it pays to write out every product of two.
FEW_SCORES = 16
# Rows of the left factor that bring a matrix product up to speed.
PRODUCT_ROWS = 128


@dataclass(frozen=True)
class Form:
    """A number that each fit has, written as constant + weights·terms at each path value."""

    constant: Array  # (path,)
    weights: Array  # (path, terms)


@dataclass(frozen=True, kw_only=True)
class _Vectors:
    """A vector that each fit has, such as its error, written as centre + directions·(gains∘z)."""

    directions: Array  # (d, r)
    centre: Array  # (path, d)
    orthogonal: bool  # whether the directions are

    @lazy
    def inner(self) -> Array:
        return self.directions.T @ self.directions


class Factored:
    """One subject's path in factored form. It holds the parts that are the same in every replicate."""

    def __init__(
        self, problem: Problem, designs: Designs, prepared: PreparedEstimator, scoring: QuadraticScoring
    ) -> None:
        assert prepared.filter and problem.facts.fixed
        self._problem, self._intercept, self._forms = problem, prepared.intercept, Memo()
        spectrum = designs.spectrum(prepared.intercept)
        kept, self._lost = (part[0] for part in prepared.filter(spectrum.s))
        w = spectrum.w[0]
        self.basis = np.vstack([-spectrum.centre[0] @ w, w])  # (p + 1, r)
        self.gains = kept * spectrum.inverse  # (path, r)
        if prepared.intercept:  # the mean of y is one more score
            self.basis = np.column_stack([self.basis, np.eye(len(self.basis), 1)])
            self.gains = np.pad(self.gains, ((0, 0), (0, 1)), constant_values=1)
            self._lost = np.pad(self._lost, ((0, 0), (0, 1)))
        self.size, self.r = self.gains.shape
        # Centring on the noiseless response's scores keeps the noise's digits, however large the signal.
        self.origin = self.scores_and_rss(Batch(designs=designs, y=problem.facts.fixed.mean[None]))[0][:, 0]
        self._noiseless_fit = (self.gains * self.origin) @ self.basis.T
        self._prediction_errors = _Vectors(
            directions=scoring.root @ self.basis,
            centre=self._noiseless_fit @ scoring.root.T - scoring.target,
            orthogonal=False,
        )
        self._cross = _CrossTerms(self.gains, self._prediction_errors.inner)
        self.term_count = 2 * self.r + 1 + self._cross.count

    def scores_and_rss(self, batch: Batch) -> tuple[Array, Array]:
        """Return a batch's scores as (r, replicates), and the RSS of least squares in each replicate."""
        data = batch.project(self._intercept)
        scores = np.vstack([data.scores[0].T, data.level]) if self._intercept else data.scores[0].T
        return scores, data.rss[0]

    def terms(self, scores: Array, rss: Array, spare_rows: int = 0) -> Array:
        """Return the terms as (terms, replicates), followed by any spare rows, which are left unset."""
        r, terms = self.r, np.empty((self.term_count + spare_rows, len(rss)))
        np.subtract(scores, self.origin[:, None], out=terms[:r])
        np.square(terms[:r], out=terms[r : 2 * r])
        terms[2 * r] = rss
        self._cross.fill(terms[2 * r + 1 : self.term_count], terms[:r])
        return terms

    def form(self, name: str) -> Form | None:
        """Return the form of the mean that has this name, or None if it has to be measured from fits."""
        return self._forms.get(name, lambda: self._find_form(name))

    def mean_estimate(self, scores: Scatter) -> Array:
        """Return the mean of [intercept, θ̂] as (path, p + 1), from the moments of z."""
        return self._noiseless_fit + (self.gains * scores.mean) @ self.basis.T

    def coefficient_covariance(self, scores: Scatter, whole: bool) -> Array:
        """Return the sample covariance of θ̂ as (path, p, p) if it is wanted `whole`, or else its diagonal."""
        slopes, covariance = self.basis[1:], scores.covariance
        if whole:
            return slopes @ (covariance * self.gains[:, None] * self.gains[:, :, None]) @ slopes.T
        roots = (slopes * gains for gains in self.gains)
        return np.array([np.vecdot(root @ covariance, root) for root in roots])

    def cloud(self, loss: str, scores: Scatter) -> Cloud:
        """Return the cloud of the errors whose squared length is this loss, from the moments of z."""
        errors, gains, covariance = self._errors(loss), self.gains, scores.covariance
        count, inner = np.full(self.size, scores.count), errors.inner
        mean = errors.centre + (gains * scores.mean) @ errors.directions.T
        mean_along_scores = gains * (mean @ errors.directions)
        if errors.orthogonal:
            weights = gains**2 * np.diag(inner)
            square = np.vecdot(weights @ covariance**2, weights)
        else:
            pieces = np.array_split(gains, min(self.size, 1 + self.size * inner.size // CACHED_NUMBERS))
            products = ((inner * rows[:, None] * rows[:, :, None]) @ covariance for rows in pieces)
            square = np.concatenate([np.einsum("kij,kji->k", each, each) for each in products])
        return Cloud(
            count=count,
            error2=np.vecdot(mean, mean),
            trace=np.vecdot(gains @ (inner * covariance), gains),
            square=square,
            along=np.vecdot(mean_along_scores @ covariance, mean_along_scores) - square / count,
        )

    def _find_form(self, name: str) -> Form | None:
        n = self._problem.n
        match name:
            case "mse" | "pred_error":
                return self._squared_length(self._errors(name))
            case "spread of mse" | "spread of pred_error":
                return self._squared_length(self._errors(name.removeprefix("spread of ")), centred=True)
            case "norm2":
                return self._squared_length(self._coefficients(less=0.0))
            case "train_error":
                # The residual is that of least squares, and the share of each score that the filter loses.
                lost2, origin = self._lost**2, self.origin
                return self._weighted(
                    constant=lost2 @ origin**2 / n, z=2 * lost2 * origin / n, squares=lost2 / n, rss=1 / n
                )
            case "effective_df" if not self._problem.facts.noise.scaled:
                kept = 1 - self._lost
                if self._intercept:  # its score is the mean of y, which stands for n rows
                    kept[:, -1] = n
                return self._weighted(squares=kept / training_noise_variance(self._problem))
        return None

    def _errors(self, loss: str) -> _Vectors:
        if loss == "mse":
            return self._coefficients(less=self._problem.facts.truth.targets(self._intercept))
        return self._prediction_errors

    def _coefficients(self, less: Array | float) -> _Vectors:
        return _Vectors(directions=self.basis[1:], centre=self._noiseless_fit[:, 1:] - less, orthogonal=True)

    def _squared_length(self, vectors: _Vectors, centred: bool = False) -> Form:
        """Return the form of ‖v‖², or if `centred` that of v's squared distance from the noiseless fit's."""
        centre = np.zeros_like(vectors.centre) if centred else vectors.centre
        return self._weighted(
            constant=np.vecdot(centre, centre),
            z=2 * self.gains * (centre @ vectors.directions),
            squares=self.gains**2 * (vectors.directions**2).sum(axis=0),
            products=0.0 if vectors.orthogonal else 2 * self._cross.mixing,
        )

    def _weighted(
        self,
        *,
        constant: Array | float = 0.0,
        z: Array | float = 0.0,
        squares: Array | float = 0.0,
        rss: float = 0.0,
        products: Array | float = 0.0,
    ) -> Form:
        """Return the form with these weights on each kind of term."""
        weights, r = np.empty((self.size, self.term_count)), self.r
        weights[:, :r], weights[:, r : 2 * r] = z, squares
        weights[:, 2 * r], weights[:, 2 * r + 1 :] = rss, products
        return Form(np.broadcast_to(constant, self.size), weights)


class _CrossTerms:
    """The one costly part of a prediction loss: Σ gᵢgⱼMᵢⱼzᵢzⱼ over i < j, for each row g of the gains.

    M holds the inner products of the errors' directions. A path is smooth, so `count` such sums give all the others,
    as their linear combinations with the weights in `mixing`.
    """

    def __init__(self, gains: Array, inner: Array) -> None:
        rows = gains * np.sqrt(np.diag(inner))
        chosen, self._unmixing, self.mixing = _skeleton(rows)
        self._gains, self._above, self.count = gains[chosen], np.triu(inner, 1), len(chosen)
        self._pair_weights = None
        if 1 < len(inner) <= min(FEW_SCORES, 2 * self.count):
            i, j = np.triu_indices(len(inner), 1)
            self._pair_weights = self._unmixing @ (self._gains[:, i] * self._gains[:, j] * inner[i, j])

    def fill(self, totals: Array, z: Array) -> None:
        """Write the sums into `totals` (count, replicates), for centred scores `z` (r, replicates)."""
        r, width = z.shape
        if self._pair_weights is not None:
            pairs, row = np.empty((r * (r - 1) // 2, width)), 0
            for i in range(r - 1):
                np.multiply(z[i], z[i + 1 :], out=pairs[row : row + r - 1 - i])
                row += r - 1 - i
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
    """Return some of the rows a, the matrix that makes their a⊗a orthonormal, and every row's a⊗a in that basis.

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
