"""The bias² and the variance of random error vectors, with their standard errors.

Each replicate gives one error vector, of coefficients or of predictions. With b their true mean and V their true
covariance, the bias² is ‖b‖² and the variance is tr V. A batch of them is held as `Deviations` from its mean. Short
vectors are gathered as a `Scatter`, and long ones as `LongVectors`. Either gives an `ErrorSummary`, which holds the
few numbers that the two estimates and their standard errors need.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._lazy import lazy
from biasvar._metrics.accumulators import Accumulator, Moments, Scatter, centre
from biasvar._schema import Array

LONG = 100  # the dimensions beyond which the vectors' scatter costs more than the fits do
# The pairs of a batch whose products estimate a standard error. Their cost grows with the square of their number.
MAX_PAIRS = 64


@dataclass(frozen=True, kw_only=True)
class ErrorSummary:
    """A summary, at each path value, of R error vectors with the sample mean ē and the sample covariance C."""

    count: Array
    error2: Array  # ‖ē‖²
    trace: Array  # tr C
    square: Array  # tr C²
    along: Array  # bᵀVb, estimated without bias

    @classmethod
    def of(cls, total: "Scatter | LongVectors", target: Array | float = 0.0) -> "ErrorSummary":
        """Return the summary of the gathered vectors less `target`."""
        if isinstance(total, LongVectors):
            return total.summary(target)
        count, covariance, error = total.count, total.covariance, total.mean - target
        square = np.einsum("kij,kij->k", covariance, covariance)
        return cls(
            count=count,
            error2=np.vecdot(error, error),
            trace=np.trace(covariance, axis1=1, axis2=2),
            square=square,
            along=np.einsum("ki,kij,kj->k", error, covariance, error) - square / count,
        )

    def bias2(self) -> tuple[Array, Array]:
        """Return ‖ē‖² − tr C/R, which estimates ‖b‖² without bias, and its MCSE √(4bᵀVb/R + 2 tr V²/R(R − 1))."""
        mcse = np.sqrt(4 * np.maximum(self.along, 0) / self.count + self._second_order)
        return self.error2 - self.trace / self.count, mcse

    def variance(self, spread: Moments) -> tuple[Array, Array]:
        """Return tr C and its MCSE. `spread` holds each replicate's squared distance from the mean."""
        # `fmax` takes 0 where there are too few replicates for a spread.
        return self.trace, np.sqrt(np.fmax(spread.mcse**2, 0) + self._second_order)

    @property
    def _second_order(self) -> Array:
        return 2 * self.square / (self.count * (self.count - 1))


class Deviations:
    """A batch of vectors (path, d, replicates) about their mean. `valid` is (path, replicates), or None for all."""

    def __init__(self, vectors: Array, valid: Array | None) -> None:
        self.valid = valid
        count, self.mean, self.values = centre(vectors, None if valid is None else valid[:, None])
        self.count = count[:, 0]

    @lazy
    def squares(self) -> Array:
        """Each vector's squared distance from the batch's mean, as (path, replicates)."""
        return np.einsum("kdb,kdb->kb", self.values, self.values)

    def moments(self) -> Moments:
        """Return the moments of each coordinate by itself."""
        count = np.broadcast_to(self.count[:, None], self.mean.shape)
        return Moments(
            count=count, mean=self.mean, squares=np.einsum("kdb,kdb->kd", self.values, self.values)
        )

    def scatter(self) -> Scatter:
        """Return the joint moments of the coordinates."""
        return Scatter(count=self.count, mean=self.mean, products=self.values @ self.values.mT)

    def from_previous(self) -> Array:
        """Return ‖vᵢ − vᵢ₋₁‖²/2, whose mean is tr V. It is NaN for the first vector, and beside one that is not valid.

        Unlike distances from a batch's mean, these can be paired between estimators whose batches differ in size.
        """
        found = np.full(self.squares.shape, np.nan)
        products = np.einsum("kdb,kdb->kb", self.values[..., 1:], self.values[..., :-1])
        found[:, 1:] = np.maximum((self.squares[:, 1:] + self.squares[:, :-1]) / 2 - products, 0)
        if self.valid is not None:
            found[:, 1:][~(self.valid[:, 1:] & self.valid[:, :-1])] = np.nan
        return found

    def spread(self) -> Array:
        """Return each vector's squared distance from the batch's mean, scaled up to one from the true mean."""
        spread = self.squares * (self.count / np.where(self.count > 1, self.count - 1, np.nan))[:, None]
        return spread if self.valid is None else np.where(self.valid, spread, np.nan)


@dataclass(frozen=True, kw_only=True)
class LongVectors(Accumulator):
    """What an `ErrorSummary` needs of vectors too long for a d × d matrix, such as errors at every test point."""

    points: Moments  # (path, d)
    inner: Moments  # (2, path): the batches' estimates of tr V² and bᵀVb

    @classmethod
    def of(cls, batch: Deviations, target: Array | float = 0.0) -> "LongVectors":
        """Return what a batch adds. Its vectors less `target` are the errors."""
        error = batch.mean - target
        if batch.valid is None:
            inner = _from_pairs(error, batch.values, batch.squares)
        else:
            each = zip(error, batch.values, batch.squares, batch.valid, strict=True)
            inner = np.column_stack([_from_pairs(e, v[:, ok], s[ok]) for e, v, s, ok in each])
        # Weighted by the batch's size, so that a short last batch counts for little.
        weight = np.where(np.isfinite(inner[0]), batch.count, 0)
        return cls(
            points=batch.moments(),
            inner=Moments(
                count=np.stack([weight, weight]), mean=np.nan_to_num(inner), squares=np.zeros((2, 1))
            ),
        )

    def summary(self, target: Array | float = 0.0) -> ErrorSummary:
        """Return the summary of these vectors less `target`."""
        error = self.points.average - target
        error2, trace = np.vecdot(error, error), self.points.variance.sum(axis=-1)
        # With too few replicates for pairs, fall back on upper bounds.
        square, along = np.where(self.inner.count > 0, self.inner.mean, [trace**2, trace * error2])
        return ErrorSummary(
            count=self.points.count[:, 0], error2=error2, trace=trace, square=square, along=along
        )


def _from_pairs(mean: Array, deviations: Array, squares: Array) -> Array:
    """Return unbiased estimates of tr V² and bᵀVb, as (2, …).

    The errors are mean (…, d) + deviations (…, d, replicates), and `squares` has the deviations' squared lengths.
    The estimates rest on the differences of pairs of replicates, which have mean 0 and covariance 2V.
    """
    total, pairs = deviations.shape[-1], deviations.shape[-1] // 2
    if pairs < 2:
        return np.full((2, *mean.shape[:-1]), np.nan)

    def differences(values: Array) -> Array:
        return (values[..., :-1:2] - values[..., 1::2]) / np.sqrt(2)

    # Each difference times the mean, and times the sum of the other replicates.
    along_mean = differences(mean[..., None, :] @ deviations)
    sums = (total - 2) * along_mean[..., 0, :] - differences(squares)
    # The first few stand for all where each is multiplied by each.
    few, first = min(pairs, MAX_PAIRS), min(total, 2 * MAX_PAIRS)
    products = differences(deviations[..., :first].mT @ deviations[..., :first])  # (…, first, few)
    inner = differences(products.mT) * (1 - np.eye(few))
    others = (products + along_mean[..., :few]) * (np.arange(first)[:, None] // 2 != np.arange(few))
    square = np.sum(inner**2, axis=(-2, -1)) / (few * (few - 1))
    diagonal = np.sum(others**2, axis=(-2, -1)) / (few * (first - 2))
    return np.array([square, (np.mean(sums**2, axis=-1) / (total - 2) - diagonal) / (total - 3)])
