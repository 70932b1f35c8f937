"""Accumulators: totals that can be merged, and whose size does not grow with the replicates.

Observers make one from each batch. The engine merges them, sends them between workers and saves them in checkpoints.
Replicates run along the last axis of every input. Merging is not associative in floating point, so totals
are always merged in replicate order.
"""

from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np

from biasvar._schema import Array

TAIL_LENGTH = 128  # how many of the largest values a `Tail` keeps

_KINDS: dict[str, type] = {}  # a checkpoint can name these classes and no others


def _kind(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


class Accumulator:
    """A frozen dataclass of arrays, plain values or other accumulators. By default it merges field by field."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _KINDS[_kind(cls)] = cls

    def merge(self, later: Any) -> Self:
        """Return the total of these replicates and the `later` ones."""
        return type(self)(**{name: merged(part, getattr(later, name)) for name, part in vars(self).items()})


T = TypeVar("T", bound=Accumulator)

Tally = dict[str, Accumulator]  # all that is gathered of one estimator, by the observer's name


def to_record(part: Any) -> Any:
    """Return a tally, or any part of it, as nested lists, mappings and arrays for a checkpoint."""
    if isinstance(part, Accumulator):
        return [_kind(type(part)), to_record(vars(part))]
    if isinstance(part, dict):
        return {name: to_record(item) for name, item in part.items()}
    return part


def from_record(record: Any) -> Any:
    """Return the tally, or the part of one, from which `to_record` made this record."""
    if isinstance(record, list):
        kind, fields = record
        return _KINDS[kind](**from_record(fields))
    if isinstance(record, dict):
        return {name: from_record(item) for name, item in record.items()}
    return record


def merged(earlier: T | None, later: T | None) -> Any:
    """Return two totals as one. Either may be missing."""
    if earlier is None or later is None:
        return earlier or later
    return earlier.merge(later)


def merged_by_name(earlier: dict[str, T], later: dict[str, T]) -> dict[str, T]:
    """Return two sets of named totals as one."""
    return earlier | {name: merged(earlier.get(name), total) for name, total in later.items()}


@dataclass(frozen=True)
class Named(Accumulator, Generic[T]):
    """Totals of one kind, by name."""

    by_name: dict[str, T]

    def __getitem__(self, name: str) -> T:
        return self.by_name[name]

    def merge(self, later: "Named[T]") -> "Named[T]":
        return Named(merged_by_name(self.by_name, later.by_name))


def centre(values: Array, valid: Array | None) -> tuple[Array, Array, Array]:
    """Return the count, the mean and the deviations of the valid values. Other deviations are 0."""
    if valid is None:
        mean = values.sum(axis=-1) / values.shape[-1]
        return np.full(mean.shape, float(values.shape[-1])), mean, values - mean[..., None]
    count = np.broadcast_to(valid, values.shape).sum(axis=-1).astype(float)
    mean = np.where(valid, values, 0).sum(axis=-1) / np.maximum(count, 1)
    return count, mean, np.where(valid, values - mean[..., None], 0)


@dataclass(frozen=True, kw_only=True)
class Moments(Accumulator):
    """The count, the mean and the sum of squared deviations, element by element. They merge by Chan's formula."""

    count: Array
    mean: Array
    squares: Array

    @classmethod
    def of(cls, values: Array, valid: Array | None = None) -> "Moments":
        """Return the moments of the valid values, or of all."""
        count, mean, deviations = centre(values, valid)
        return cls(count=count, mean=mean, squares=np.vecdot(deviations, deviations))

    @classmethod
    def of_finite(cls, values: Array) -> "Moments":
        """Return the moments of the values that are finite."""
        moments = cls.of(values)
        return moments if np.isfinite(moments.mean).all() else cls.of(values, np.isfinite(values))

    def merge(self, later: "Moments") -> "Moments":
        count = self.count + later.count
        share, gap = later.count / np.maximum(count, 1), later.mean - self.mean
        squares = self.squares + later.squares + self.count * share * gap**2
        return Moments(count=count, mean=self.mean + share * gap, squares=squares)

    @property
    def average(self) -> Array:
        """The mean, which is NaN where there are no values."""
        return np.where(self.count > 0, self.mean, np.nan)

    @property
    def variance(self) -> Array:
        """The sample variance, with the divisor count − 1."""
        return self.squares / np.where(self.count > 1, self.count - 1, np.nan)

    @property
    def mcse(self) -> Array:
        """The standard error of the mean."""
        return np.sqrt(self.variance / np.maximum(self.count, 1))


@dataclass(frozen=True, kw_only=True)
class Scatter(Accumulator):
    """The count (…), the mean (…, d) and the sum of the deviations' outer products (…, d, d) of some vectors."""

    count: Array
    mean: Array
    products: Array

    def merge(self, later: "Scatter") -> "Scatter":
        count = self.count + later.count
        share, gap = later.count / np.maximum(count, 1), later.mean - self.mean
        between = (self.count * share)[..., None, None] * gap[..., :, None] * gap[..., None, :]
        products = self.products + later.products
        products += between
        return Scatter(count=count, mean=self.mean + share[..., None] * gap, products=products)

    @property
    def covariance(self) -> Array:
        return self.products / np.where(self.count > 1, self.count - 1, np.nan)[..., None, None]


@dataclass(frozen=True)
class Total(Accumulator):
    """A sum over the replicates."""

    value: Array

    def merge(self, later: "Total") -> "Total":
        return Total(self.value + later.value)


@dataclass(frozen=True)
class Maximum(Accumulator):
    """The greatest value over the replicates, element by element."""

    value: Array

    def merge(self, later: "Maximum") -> "Maximum":
        return Maximum(np.maximum(self.value, later.value))


@dataclass(frozen=True)
class Earliest(Accumulator):
    """The first value seen, of something that no block changes."""

    value: Array

    def merge(self, later: "Earliest") -> "Earliest":
        return self


@dataclass(frozen=True)
class FirstText(Accumulator):
    """The first message that is not empty."""

    text: str

    def merge(self, later: "FirstText") -> "FirstText":
        return self if self.text else later


@dataclass(frozen=True)
class Kept(Accumulator):
    """Values in replicate order. Only the first blocks add to them."""

    values: Array

    @classmethod
    def first(cls, values: Array, count: int) -> "Kept":
        """Return a copy of the first `count` replicates, so that the rest of the batch can be freed."""
        return cls(values[..., :count].copy())

    def merge(self, later: "Kept") -> "Kept":
        return Kept(np.concatenate([self.values, later.values], axis=-1))


@dataclass(frozen=True)
class Pieces(Accumulator):
    """The batches' values, held only until their block closes."""

    parts: list[Array]

    def merge(self, later: "Pieces") -> "Pieces":
        return Pieces(self.parts + later.parts)

    def joined(self) -> Array:
        return np.concatenate(self.parts, axis=-1)


@dataclass(frozen=True)
class Tail(Accumulator):
    """The largest values, in no order."""

    values: Array

    @classmethod
    def of(cls, values: Array) -> "Tail":
        if values.shape[-1] > TAIL_LENGTH:
            values = np.partition(values, -TAIL_LENGTH, axis=-1)[..., -TAIL_LENGTH:].copy()
        return cls(values)

    def merge(self, later: "Tail") -> "Tail":
        return Tail.of(np.concatenate([self.values, later.values], axis=-1))


@dataclass(frozen=True, kw_only=True)
class FourMoments(Accumulator):
    """Moments up to the fourth, which a variance's standard error needs where the values are not normal."""

    low: Moments
    cubes: Array
    fourths: Array

    @classmethod
    def of_deviations(cls, count: Array, mean: Array, deviations: Array) -> "FourMoments":
        squares = deviations * deviations
        return cls(
            low=Moments(count=count, mean=mean, squares=squares.sum(axis=-1)),
            cubes=np.vecdot(squares, deviations),
            fourths=np.vecdot(squares, squares),
        )

    def merge(self, later: "FourMoments") -> "FourMoments":
        low = self.low.merge(later.low)
        cubes, fourths = self._about(low.mean) + later._about(low.mean)
        return FourMoments(low=low, cubes=cubes, fourths=fourths)

    def _about(self, origin: Array) -> Array:
        """Return the sums of the cubes and of the fourth powers of the distances from `origin`."""
        shift, count, squares = self.low.mean - origin, self.low.count, self.low.squares
        cubes = self.cubes + shift * (3 * squares + count * shift**2)
        fourths = self.fourths + shift * (4 * self.cubes + shift * (6 * squares + count * shift**2))
        return np.array([cubes, fourths])

    def variance_mcse(self, count: Array) -> Array:
        """Return √((μ₄ − σ⁴(R − 3)/(R − 1))/R), the standard deviation of the sample variance of R such values."""
        variance = self.low.variance
        return np.sqrt(
            np.maximum(self.fourths / self.low.count - variance**2 * (count - 3) / (count - 1), 0) / count
        )


@dataclass(frozen=True, kw_only=True)
class Average(Accumulator):
    """What is gathered of a mean's values."""

    moments: Moments
    tail: Tail | None = None
    constant: Earliest | None = None  # added to the mean last, since it may be 10¹⁶ standard errors
    infinite: Total | None = None  # the sum of the infinite values, which `moments` counts as 0
