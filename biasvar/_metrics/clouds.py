"""Bias² and variance of a cloud of error vectors, with their standard errors."""

from dataclasses import dataclass

import numpy as np

from biasvar._metrics.accumulators import Accumulator, Moments, Scatter, centre
from biasvar._metrics.base import Estimate
from biasvar._metrics.factored import Vectors
from biasvar._schema import Array

CACHED_NUMBERS = 2**16
LONG = 200  # the dimensions beyond which a cloud's scatter costs more than the fits do
# The pairs of a batch whose products estimate a standard error. Their cost grows with the square of their number.
MAX_PAIRS = 64


@dataclass(frozen=True, kw_only=True)
class Cloud:
    """For each path value: b is the mean error and C the sample covariance."""

    count: Array
    error2: Array  # ‖b‖²
    trace: Array  # tr C
    square: Array  # tr C²
    along: Array  # bᵀVb, estimated without bias

    @classmethod
    def of(cls, scatter: Scatter, target: Array | float = 0.0) -> "Cloud":
        count, covariance, error = scatter.count, scatter.covariance, scatter.mean - target
        square = np.einsum("kij,kij->k", covariance, covariance)
        return cls(
            count=count,
            error2=np.vecdot(error, error),
            trace=np.trace(covariance, axis1=1, axis2=2),
            square=square,
            along=np.einsum("ki,kij,kj->k", error, covariance, error) - square / count,
        )

    @classmethod
    def of_scores(cls, scores: Scatter, gains: Array, errors: Vectors) -> "Cloud":
        """The cloud of a factored path's errors."""
        count, covariance, inner = np.full(len(gains), scores.count), scores.covariance, errors.inner
        error = errors.centre + (gains * scores.mean) @ errors.directions.T
        pull = gains * (error @ errors.directions)
        if errors.orthogonal:
            weights = gains**2 * np.diag(inner)
            square = np.vecdot(weights @ covariance**2, weights)
        else:
            pieces = np.array_split(gains, min(len(gains), 1 + len(gains) * inner.size // CACHED_NUMBERS))
            turned = ((inner * rows[:, None] * rows[:, :, None]) @ covariance for rows in pieces)
            square = np.concatenate([np.einsum("kij,kji->k", matrices, matrices) for matrices in turned])
        return cls(
            count=count,
            error2=np.vecdot(error, error),
            trace=np.vecdot(gains @ (inner * covariance), gains),
            square=square,
            along=np.vecdot(pull @ covariance, pull) - square / count,
        )

    def bias2(self) -> Estimate:
        """‖b‖², less the tr V/R by which it overshoots."""
        mcse = np.sqrt(4 * np.maximum(self.along, 0) / self.count + self._second_order)
        return Estimate(value=self.error2 - self.trace / self.count, mcse=mcse)

    def variance(self, spread: Moments) -> Estimate:
        """tr C. `spread` holds each replicate's squared distance from the mean."""
        # `fmax` takes 0 where there are too few replicates for a spread.
        return Estimate(value=self.trace, mcse=np.sqrt(np.fmax(spread.mcse**2, 0) + self._second_order))

    @property
    def _second_order(self) -> Array:
        return 2 * self.square / (self.count * (self.count - 1))


class Deviations:
    """A batch of vectors (path, d, replicates) about their mean. `valid` is (path, replicates), or None for all."""

    def __init__(self, vectors: Array, valid: Array | None) -> None:
        self.vectors, self.valid = vectors, valid
        count, self.mean, self.values = centre(vectors, None if valid is None else valid[:, None])
        self.count = count[:, 0]

    def scatter(self) -> Scatter:
        return Scatter(count=self.count, mean=self.mean, products=self.values @ self.values.mT)

    def spread(self) -> Array:
        """Each one's squared distance from the batch's mean, scaled to have the law of one from the true mean."""
        spread = np.einsum("kdb,kdb->kb", self.values, self.values)
        spread *= (self.count / np.where(self.count > 1, self.count - 1, np.nan))[:, None]
        return spread if self.valid is None else np.where(self.valid, spread, np.nan)


@dataclass(frozen=True, kw_only=True)
class LongVectors(Accumulator):
    """What a cloud needs of vectors too long for a d × d matrix, such as errors at every test point."""

    points: Moments  # (path, d)
    inner: Moments  # (2, path): the batches' estimates of tr V² and bᵀVb

    @classmethod
    def of(cls, batch: Deviations, target: Array | float = 0.0) -> "LongVectors":
        inner = np.full((2, len(batch.vectors)), np.nan)
        for point, vectors in enumerate(batch.vectors):
            errors = vectors - np.reshape(target, (-1, 1)) if np.any(target) else vectors
            inner[:, point] = _from_pairs(errors if batch.valid is None else errors[:, batch.valid[point]])
        # Weighted by the batch's size, so that a short last batch counts for little.
        weight = np.where(np.isfinite(inner[0]), batch.count, 0)
        return cls(
            points=Moments(
                count=np.broadcast_to(batch.count[:, None], batch.mean.shape),
                mean=batch.mean,
                squares=np.vecdot(batch.values, batch.values),
            ),
            inner=Moments(
                count=np.stack([weight, weight]), mean=np.nan_to_num(inner), squares=np.zeros((2, 1))
            ),
        )

    def cloud(self, target: Array | float = 0.0) -> Cloud:
        error = self.points.average - target
        error2, trace = np.vecdot(error, error), self.points.variance.sum(axis=-1)
        # With too few replicates for pairs, fall back on upper bounds.
        square, along = np.where(self.inner.count > 0, self.inner.mean, [trace**2, trace * error2])
        return Cloud(count=self.points.count[:, 0], error2=error2, trace=trace, square=square, along=along)


def _from_pairs(errors: Array) -> tuple[float, float]:
    """Unbiased estimates of tr V² and bᵀVb. The difference of two replicates has mean 0 and covariance 2V."""
    total, pairs = errors.shape[1], errors.shape[1] // 2
    if pairs < 2:
        return np.nan, np.nan
    even, odd = errors[:, 0 : 2 * pairs : 2], errors[:, 1 : 2 * pairs : 2]
    differences = (even - odd) / np.sqrt(2)
    # Each difference times the sum of the other replicates.
    sums = errors.sum(axis=1) @ differences - np.einsum("dp,dp->p", differences, even + odd)
    # The first few stand for all where each is multiplied by each.
    few, first = min(pairs, MAX_PAIRS), min(total, 2 * MAX_PAIRS)
    inner = differences[:, :few].T @ differences[:, :few]
    square = (np.sum(inner**2) - np.sum(np.diag(inner) ** 2)) / (few * (few - 1))
    others = np.where(
        np.arange(first) // 2 == np.arange(few)[:, None], 0, differences[:, :few].T @ errors[:, :first]
    )
    diagonal = np.sum(others**2) / (few * (first - 2))
    return square, (np.mean(sums**2) / (total - 2) - diagonal) / (total - 3)
