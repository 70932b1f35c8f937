"""The factored path: the metrics of a spectral estimator on a fixed design, without forming its coefficients.

Such a fit is β = basis·(gains∘scores). The scores are the projections uᵀy of the response on the design's singular
directions, and only the gains differ along the path. With z the scores less those of the noiseless response, each
squared error is a linear combination of a few *terms*: z, z², the RSS of least squares, and some sums of products
zᵢzⱼ. So the moments of the terms serve every value on the path, which is up to nine times as fast as fitting.

`FactoredScoring` holds this algebra, and `FactoredMeans` gathers the moments. No metric needs to know of either: one
that has no form here is measured from ordinary fits.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from biasvar._data import Problem
from biasvar._estimators import Batch, Designs, PreparedEstimator
from biasvar._lazy import Memo, lazy
from biasvar._metrics.accumulators import (
    Accumulator,
    Average,
    Earliest,
    Moments,
    Pieces,
    Scatter,
    Tally,
    merged,
)
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.scoring import QuadraticScoring, training_noise_variance
from biasvar._metrics.vectors import ErrorSummary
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
ANCHOR_REPLICATES = 16  # how many decide which path value is most like a rival

RivalValues = Callable[[ScoredFits], Array]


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


class FactoredScoring(QuadraticScoring):
    """Scores a spectral path on a fixed design from its scores. It holds what is the same in every replicate."""

    needs_fits = False

    def __init__(self, problem: Problem, designs: Designs, prepared: PreparedEstimator) -> None:
        super().__init__(problem)
        assert prepared.filter and problem.facts.fixed
        self._intercept, self._forms = prepared.intercept, Memo()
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
            directions=self.root @ self.basis,
            centre=self._noiseless_fit @ self.root.T - self.target,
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

    def without_fitting(self, name: str, batch: Batch, memo: Memo) -> Array | None:
        if (form := self.form(name)) is None:
            return None
        terms = memo.get(self, lambda: self.terms(*self.scores_and_rss(batch)))
        return form.constant[:, None] + form.weights @ terms

    def score_moments(self, tally: Tally) -> Scatter:
        """Return the mean and the scatter of z over the replicates."""
        return FactoredMeans(self).total(tally)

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

    def error_summary(self, loss: str, tally: Tally) -> ErrorSummary:
        """Return the summary of the errors whose squared length is this loss, from the moments of z."""
        scores = self.score_moments(tally)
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
        return ErrorSummary(
            count=count,
            error2=np.vecdot(mean, mean),
            trace=np.vecdot(gains @ (inner * covariance), gains),
            square=square,
            along=np.vecdot(mean_along_scores @ covariance, mean_along_scores) - square / count,
        )

    def _find_form(self, name: str) -> Form | None:
        n = self.problem.n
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
            case "effective_df" if not self.problem.facts.noise.scaled:
                kept = 1 - self._lost
                if self._intercept:  # its score is the mean of y, which stands for n rows
                    kept[:, -1] = n
                return self._weighted(squares=kept / training_noise_variance(self.problem))
        return None

    def _errors(self, loss: str) -> _Vectors:
        if loss == "mse":
            return self._coefficients(less=self.problem.facts.truth.targets(self._intercept))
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


@dataclass(frozen=True, kw_only=True)
class _Batches(Accumulator):
    """What is held of a block's batches until it closes."""

    scores: Pieces
    rss: Pieces
    rivals: Pieces  # a row for each difference, with the rival's values


class FactoredMeans(Observer[Scatter]):
    """Gathers the moments of the terms, and leaves in the tally what the means' own observers would have left."""

    name = "scores"

    def __init__(self, factored: FactoredScoring) -> None:
        self._factored = factored
        # Both are keyed by the name of the observer that they replace.
        self._forms: dict[str, Form] = {}
        self._differences: dict[str, tuple[RivalValues, Form]] = {}

    def take_over(self, observer: str, mean: str, less: RivalValues | None = None) -> bool:
        """Stand in for the observer of this mean, or of it `less` a rival's. Return False if it has no form."""
        if (form := self._factored.form(mean)) is None:
            return False
        if less:
            self._differences[observer] = less, form
        else:
            self._forms[observer] = form
        return True

    def observe(self, scored: ScoredFits) -> Accumulator:
        scores, rss = self._factored.scores_and_rss(scored.batch)
        rivals = [of_rival(scored)[0] for of_rival, _ in self._differences.values()]
        return _Batches(
            scores=Pieces([scores]),
            rss=Pieces([rss]),
            rivals=Pieces([np.array(rivals).reshape(-1, scored.count)]),
        )

    def close(self, block: Accumulator) -> Tally:
        assert isinstance(block, _Batches)
        scores, rss, rivals = block.scores.joined(), block.rss.joined(), block.rivals.joined()
        factored, own, r = self._factored, self._factored.term_count, self._factored.r
        width, pieces = max(512, CACHED_NUMBERS // own), list[Accumulator]()
        for start in range(0, len(rss), width):
            part = slice(start, start + width)
            terms = factored.terms(scores[:, part], rss[part], spare_rows=len(rivals))
            if start == 0:
                first = slice(ANCHOR_REPLICATES)
                weights, anchors = self._weights(terms[:own, first], rivals[:, first])
                # The terms' scatter gives every standard error, unless the losses themselves are fewer.
                by_terms = len(terms) ** 2 < 3 * weights.size + r**2
            terms[own:] = rivals[:, part] - anchors @ terms[:own]
            pieces.append(_scatter(terms) if by_terms else Moments.of(weights @ terms))
        total = functools.reduce(merged, pieces)
        if isinstance(total, Scatter):
            means, squares = weights @ total.mean, np.maximum(np.vecdot(weights @ total.products, weights), 0)
            of_scores = Scatter(count=total.count, mean=total.mean[:r], products=total.products[:r, :r])
        else:
            assert isinstance(total, Moments)
            means, squares = total.mean, total.squares
            of_scores = _scatter(scores - factored.origin[:, None])
        return {self.name: of_scores, **self._averages(len(rss), means, squares)}

    def _weights(self, terms: Array, rivals: Array) -> tuple[Array, Array]:
        """Return the weights of all forms, stacked, and those of each difference's anchor.

        The anchor is the path value whose loss is most like the rival's. The rival enters as one more term: its loss
        less the anchor's. Without that, the variance of a tiny difference would be lost among those of the two losses.
        """
        extra = np.zeros((self._factored.size, len(rivals)))
        stacked = [np.hstack([form.weights, extra]) for form in self._forms.values()]
        anchors = np.empty((len(rivals), len(terms)))
        for row, (_, form) in enumerate(self._differences.values()):
            anchors[row] = form.weights[np.argmin(np.var(form.weights @ terms - rivals[row], axis=1))]
            stacked.append(np.hstack([form.weights - anchors[row], extra]))
            stacked[-1][:, len(terms) + row] = -1
        return np.concatenate(stacked), anchors

    def _averages(self, replicates: int, means: Array, squares: Array) -> Tally:
        """Return what the replaced observers would have gathered, from moments in the order of `_weights`."""
        size = self._factored.size
        count = np.full(size, float(replicates))
        rows = zip(means.reshape(-1, size), squares.reshape(-1, size), strict=True)
        tally: Tally = {}
        for name, form in self._forms.items():
            mean, square = next(rows)
            moments = Moments(count=count, mean=mean, squares=square)
            tally[name] = Average(moments=moments, constant=Earliest(form.constant))
        for name, (_, form) in self._differences.items():
            mean, square = next(rows)
            # Each block has its own anchor, so only the whole difference can be merged.
            tally[name] = Average(moments=Moments(count=count, mean=mean + form.constant, squares=square))
        return tally


def _scatter(values: Array) -> Scatter:
    """Return the joint moments of the rows, which are centred in place."""
    mean = values.mean(axis=1)
    values -= mean[:, None]
    return Scatter(count=np.array(float(values.shape[1])), mean=mean, products=values @ values.T)
