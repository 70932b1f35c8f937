"""Bias² and variance of a cloud of vectors, with their standard errors."""

from dataclasses import dataclass

import numpy as np

from biasvar._moments import Moments, Scatter, Tally, centre
from biasvar._schema import Array


@dataclass(frozen=True)
class Cloud:
    """For each path value: b is the mean error and C the sample covariance."""

    count: Array
    error2: Array  # ‖b‖²
    trace: Array  # tr C
    square: Array  # tr C²
    along: Array  # bᵀVb, estimated without bias

    @classmethod
    def of(cls, scatter: Scatter, target: Array | float = 0.0) -> "Cloud":
        count, covariance = scatter.count, scatter.covariance
        error = scatter.mean - target
        square = np.einsum("kij,kij->k", covariance, covariance)
        along = np.einsum("ki,kij,kj->k", error, covariance, error) - square / count
        return cls(count, np.vecdot(error, error), np.trace(covariance, axis1=1, axis2=2), square, along)

    def estimates(self, spread: Moments) -> dict[str, tuple[Array, Array]]:
        """‖b‖² overshoots bias² by tr V/R. `spread` holds each replicate's squared distance from the mean."""
        second_order = 2 * self.square / (self.count * (self.count - 1))
        return {
            "bias2": (
                self.error2 - self.trace / self.count,
                np.sqrt(4 * np.maximum(self.along, 0) / self.count + second_order),
            ),
            "variance": (self.trace, np.sqrt(np.nan_to_num(spread.mcse**2) + second_order)),
        }


def _deviations(vectors: Array, valid: Array | None) -> tuple[Array, Array, Array, Array]:
    count, mean, deviations = centre(vectors, None if valid is None else valid[:, None])
    count = count[:, 0]
    # Scaled so that a distance from the batch's own mean has the law of one from the true mean.
    spread = np.einsum("kdb,kdb->kb", deviations, deviations)
    spread *= (count / np.where(count > 1, count - 1, np.nan))[:, None]
    return count, mean, deviations, spread if valid is None else np.where(valid, spread, np.nan)


def scatter_of(vectors: Array, valid: Array | None) -> tuple[Scatter, Array]:
    """The moments of vectors (path, d, replicates), and each one's squared distance from their mean."""
    count, mean, deviations, spread = _deviations(vectors, valid)
    return Scatter(count, mean, deviations @ deviations.mT), spread


def long_vectors(vectors: Array, valid: Array | None) -> tuple[Tally, Array]:
    """The same without a d × d matrix, for a black box's errors at the test points.

    The difference d of two replicates has mean 0 and covariance 2V, which gives unbiased estimates of tr V²
    and bᵀVb from inner products within the batch.
    """
    count, mean, deviations, spread = _deviations(vectors, valid)
    square, along = np.full((2, len(vectors), 1), np.nan)
    for point, errors in enumerate(vectors):
        errors = errors if valid is None else errors[:, valid[point]]
        pairs, total = errors.shape[1] // 2, errors.shape[1]
        if pairs >= 2:
            differences = (errors[:, 0 : 2 * pairs : 2] - errors[:, 1 : 2 * pairs : 2]) / np.sqrt(2)
            inner = differences.T @ differences
            square[point] = (np.sum(inner**2) - np.sum(np.diag(inner) ** 2)) / (pairs * (pairs - 1))
            others = np.where(np.arange(total) // 2 == np.arange(pairs)[:, None], 0, differences.T @ errors)
            along[point] = np.mean(others.sum(axis=1) ** 2 - (others**2).sum(axis=1)) / (
                (total - 2) * (total - 3)
            )
    # Weighted by the batch's size, so that a short last batch counts for little.
    weight = np.where(np.isfinite(square[:, 0]), count, 0)
    inner_moments = Moments(
        np.stack([weight, weight]), np.nan_to_num(np.stack([square, along])[..., 0]), np.zeros((2, 1))
    )
    counts = np.broadcast_to(count[:, None], mean.shape)
    return {
        "points": Moments(counts, mean, np.vecdot(deviations, deviations)),
        "inner": inner_moments,
    }, spread


def long_cloud(tally: Tally) -> Cloud:
    points, error = tally["points"], tally["points"].average
    error2, trace = np.vecdot(error, error), points.variance.sum(axis=-1)
    # With too few replicates for pairs, fall back on upper bounds.
    square, along = np.where(tally["inner"].count > 0, tally["inner"].mean, [trace**2, trace * error2])
    return Cloud(points.count[:, 0], error2, trace, square, along)
