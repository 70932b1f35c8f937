"""Mergeable accumulators. A tally is a mapping of them, and its size does not grow with the replicates.

Replicates run along the last axis of every input. Merging is not associative in floating point, so tallies
are always merged in replicate order.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from biasvar._schema import Array

QUANTILE_REPLICATES = 1000
QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}
TAIL_LENGTH = 128


Tally = dict[str, Any]


def merge(earlier: Tally, later: Tally) -> Tally:
    return earlier | {
        key: earlier[key].merge(item) if key in earlier else item for key, item in later.items()
    }


def centre(values: Array, valid: Array | None) -> tuple[Array, Array, Array]:
    """The count, the mean and the deviations of the valid values; other deviations are 0."""
    if valid is None:
        mean = values.mean(axis=-1)
        return np.full(mean.shape, float(values.shape[-1])), mean, values - mean[..., None]
    count = np.broadcast_to(valid, values.shape).sum(axis=-1).astype(float)
    mean = np.where(valid, values, 0).sum(axis=-1) / np.maximum(count, 1)
    return count, mean, np.where(valid, values - mean[..., None], 0)


@dataclass(frozen=True)
class Moments:
    """Count, mean and sum of squared deviations, element by element."""

    count: Array
    mean: Array
    squares: Array

    @classmethod
    def of(cls, values: Array, valid: Array | None = None) -> "Moments":
        count, mean, deviations = centre(values, valid)
        return cls(count, mean, np.vecdot(deviations, deviations))

    def merge(self, later: "Moments") -> "Moments":
        count = self.count + later.count
        share, gap = later.count / np.maximum(count, 1), later.mean - self.mean
        return Moments(
            count, self.mean + share * gap, self.squares + later.squares + self.count * share * gap**2
        )

    @property
    def average(self) -> Array:
        return np.where(self.count > 0, self.mean, np.nan)

    @property
    def variance(self) -> Array:
        return self.squares / np.where(self.count > 1, self.count - 1, np.nan)

    @property
    def mcse(self) -> Array:
        return np.sqrt(self.variance / np.maximum(self.count, 1))


@dataclass(frozen=True)
class Scatter:
    """Count (…), mean vector (…, d) and sum of outer products of the deviations (…, d, d)."""

    count: Array
    mean: Array
    products: Array

    def merge(self, later: "Scatter") -> "Scatter":
        count = self.count + later.count
        share, gap = later.count / np.maximum(count, 1), later.mean - self.mean
        between = (self.count * share)[..., None, None] * gap[..., :, None] * gap[..., None, :]
        return Scatter(count, self.mean + share[..., None] * gap, self.products + later.products + between)

    @property
    def covariance(self) -> Array:
        return self.products / np.where(self.count > 1, self.count - 1, np.nan)[..., None, None]


@dataclass(frozen=True)
class Total:
    value: Array

    def merge(self, later: "Total") -> "Total":
        return Total(self.value + later.value)


@dataclass(frozen=True)
class Maximum:
    value: Array

    def merge(self, later: "Maximum") -> "Maximum":
        return Maximum(np.maximum(self.value, later.value))


@dataclass(frozen=True)
class Earliest:
    """The first value seen, such as an error message or something that no block changes."""

    value: Array

    def merge(self, later: "Earliest") -> "Earliest":
        return self


@dataclass(frozen=True)
class Repeats:
    """The first block's mark, and how many later blocks have the same one."""

    mark: Array
    count: Array

    def merge(self, later: "Repeats") -> "Repeats":
        return Repeats(self.mark, self.count + later.count + (later.mark == self.mark))


@dataclass(frozen=True)
class Series:
    """Values in replicate order. Only the first blocks add to one."""

    values: Array

    def merge(self, later: "Series") -> "Series":
        return Series(np.concatenate([self.values, later.values], axis=-1))


@dataclass(frozen=True)
class Tail:
    """The largest values, in no order."""

    values: Array

    @classmethod
    def of(cls, values: Array) -> "Tail":
        if values.shape[-1] > TAIL_LENGTH:
            values = np.partition(values, -TAIL_LENGTH, axis=-1)[..., -TAIL_LENGTH:].copy()
        return cls(values)

    def merge(self, later: "Tail") -> "Tail":
        return Tail.of(np.concatenate([self.values, later.values], axis=-1))


@dataclass(frozen=True)
class Quantiles:
    """Quantiles of the first replicates. It holds their values until all are in, then the answer alone."""

    values: Array  # (path, replicates) with NaN for failed fits, or the finished table

    @classmethod
    def of(cls, values: Array) -> "Quantiles":
        pending = cls(values)
        return cls(pending.table()) if values.shape[-1] >= QUANTILE_REPLICATES else pending

    def merge(self, later: "Quantiles") -> "Quantiles":
        return Quantiles.of(np.concatenate([self.values, later.values], axis=-1))

    def table(self) -> Array:
        """(2, quantiles, path): the estimates, and standard errors from the nearby order statistics, if enough."""
        if self.values.ndim == 3:
            return self.values
        ordered = np.sort(self.values, axis=-1)
        count = np.isfinite(ordered).sum(axis=-1)
        levels = np.array(list(QUANTILES.values()))[:, None]
        error = np.sqrt(levels * (1 - levels) / np.maximum(count, 1))

        def at(level: Array) -> Array:
            position = level * np.maximum(count - 1, 0)
            low, high = (ordered[np.arange(len(count)), f(position).astype(int)] for f in (np.floor, np.ceil))
            return low + (position % 1) * (high - low)

        below, above = np.maximum(levels - 2 * error, 0), np.minimum(levels + 2 * error, 1)
        slope = (at(above) - at(below)) / (above - below)
        return np.stack(
            [at(levels), np.where(count * np.minimum(levels, 1 - levels) >= 5, slope * error, np.nan)]
        )


ACCUMULATORS = {
    kind.__name__: kind
    for kind in (Moments, Scatter, Total, Maximum, Earliest, Repeats, Series, Tail, Quantiles)
}
