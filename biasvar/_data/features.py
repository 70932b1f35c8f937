"""The `features` section: the map φ from inputs to the columns of Φ.

Each kind is a subclass of `Features`, listed in `FeatureSpec` at the end. A study has one, and an estimator may have
its own. The maps are partial applications of plain functions, so that they can be sent to workers.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from biasvar._data.streams import generator
from biasvar._errors import SettingError
from biasvar._schema import MAX_MAGNITUDE, Array, Positive, Size, Spec, Whole, by_kind


@dataclass(frozen=True)
class FeatureMap:
    """The map φ for one design, with the names of its columns."""

    apply: Callable[[Array], Array]  # (…, dim) to (…, p)
    names: tuple[str, ...]
    degrees: tuple[int, ...] | None = None  # of each column, for polynomials

    def checked(self, inputs: Array) -> Array:
        """Return φ(inputs), and refuse features so large that sums of their powers would overflow."""
        with np.errstate(over="ignore", invalid="ignore"):
            phi = self.apply(inputs)
        if not max(phi.max(), -phi.min()) <= MAX_MAGNITUDE:
            raise SettingError(
                "features", f"exceed {MAX_MAGNITUDE:g}. Lower the degree, or scale the inputs."
            )
        return phi


class Features(Spec):
    """What a kind of features must provide."""

    are_inputs: ClassVar[bool] = False  # whether the columns are inputs themselves

    @property
    def polynomial_degree(self) -> int | None:
        """The highest degree of the columns, or None unless they are polynomials in the inputs."""
        return None

    def size(self, dim: int) -> int:
        """Return the number p of features for so many inputs, without building them. Refuse inputs that do not suit."""
        raise NotImplementedError

    def build(self, names: tuple[str, ...], span: tuple[float, float], seed: int) -> FeatureMap:
        """Return the map for inputs with these names, of which the first ranges over `span`."""
        raise NotImplementedError


class Polynomial(Features):
    """All products of the inputs up to a total degree, lowest first: 1, x, x², …"""

    kind: Literal["polynomial"]
    degree: Annotated[Whole, Field(le=100)]
    """The highest total degree."""

    @property
    def polynomial_degree(self) -> int:
        return self.degree

    def size(self, dim: int) -> int:
        return math.comb(dim + self.degree, dim)

    def build(self, names: tuple[str, ...], span: tuple[float, float], seed: int) -> FeatureMap:
        terms = [
            term
            for degree in range(self.degree + 1)
            for term in itertools.combinations_with_replacement(range(len(names)), degree)
        ]
        labels = [
            " ".join(names[i] + (f"^{power}" if power > 1 else "") for i, power in Counter(term).items())
            or "1"
            for term in terms
        ]
        position = {term: column for column, term in enumerate(terms)}
        recipe = [(position[term[:-1]], term[-1]) for term in terms[1:]]
        return FeatureMap(partial(_monomials, recipe), tuple(labels), tuple(map(len, terms)))


def _monomials(recipe: list[tuple[int, int]], x: Array) -> Array:
    """Return 1 and then a column for each (lower, factor) of the recipe: column `lower` times input `factor`."""
    phi = np.ones((*x.shape[:-1], len(recipe) + 1))
    for column, (lower, factor) in enumerate(recipe, start=1):
        np.multiply(phi[..., lower], x[..., factor], out=phi[..., column])
    return phi


class RadialBasis(Features):
    """Radial basis functions: 1, then exp(−(x − c)²/(2·width²)) for centres c evenly spaced over the input's range.

    That range is from the design's `low` to `high`, or else that of its rows, or ±3 standard deviations on a random
    `gaussian` design.
    """

    kind: Literal["rbf"]
    count: Size
    """The number of centres. The design must have one input."""
    width: Positive
    """The width of each bump."""

    def size(self, dim: int) -> int:
        if dim > 1:
            raise SettingError("features.kind", f"rbf takes one input, not {dim}. Use dim: 1, or fourier.")
        return self.count + 1

    def build(self, names: tuple[str, ...], span: tuple[float, float], seed: int) -> FeatureMap:
        centres = np.linspace(*span, self.count) if self.count > 1 else np.array([sum(span) / 2])
        return FeatureMap(partial(_bumps, centres, self.width), ("1", *(f"rbf({c:.4g})" for c in centres)))


def _bumps(centres: Array, width: float, x: Array) -> Array:
    return np.concatenate([np.ones_like(x), np.exp(-0.5 * ((x - centres) / width) ** 2)], axis=-1)


class Fourier(Features):
    """Random Fourier features: √(2/count)·cos(wᵀx/width + b), with w standard normal and b uniform, drawn once."""

    kind: Literal["fourier"]
    count: Size
    """The number of features."""
    width: Positive
    """The length scale. A larger one gives smoother features."""

    def size(self, dim: int) -> int:
        return self.count

    def build(self, names: tuple[str, ...], span: tuple[float, float], seed: int) -> FeatureMap:
        frequencies = generator(seed, "frequencies").standard_normal((self.count, len(names))) / self.width
        phases = 2 * np.pi * generator(seed, "phases").random(self.count)
        return FeatureMap(
            partial(_waves, frequencies, phases), tuple(f"cos{j + 1}" for j in range(self.count))
        )


def _waves(frequencies: Array, phases: Array, x: Array) -> Array:
    return math.sqrt(2 / len(phases)) * np.cos(x @ frequencies.T + phases)


class Spline(Features):
    """`count` B-splines on evenly spaced knots. They sum to 1, and are constant beyond the input's range.

    That range is the same as for `rbf`.
    """

    kind: Literal["spline"]
    count: Size
    """The number of splines of the one input. They are those of scikit-learn's `SplineTransformer` with count −
    degree + 1 knots."""
    degree: Annotated[Whole, Field(le=20)] = 3
    """The degree of each polynomial piece."""

    @model_validator(mode="after")
    def _enough(self) -> Self:
        if self.count <= self.degree:
            problem = f"is {self.count}, but degree {self.degree} needs {self.degree + 1} or more. Raise it."
            raise SettingError("count", problem)
        return self

    def size(self, dim: int) -> int:
        if dim > 1:
            raise SettingError("features.kind", f"spline takes one input, not {dim}. Use dim: 1, or fourier.")
        return self.count

    def build(self, names: tuple[str, ...], span: tuple[float, float], seed: int) -> FeatureMap:
        if span[0] == span[1]:
            raise SettingError("features.kind", "spline needs an input that varies. Use more than one row.")
        labels = tuple(f"spline{j + 1}" for j in range(self.count))
        return FeatureMap(partial(_b_splines, self.count, self.degree, span), labels)


def _b_splines(count: int, degree: int, span: tuple[float, float], x: Array) -> Array:
    from scipy.interpolate import BSpline  # slow to import, and few studies need it

    # The input is measured in knot spacings, so that rounding cannot put it outside the knots.
    position = np.clip((x.ravel() - span[0]) / (span[1] - span[0]), 0, 1) * (count - degree)
    # Everything is inside; `extrapolate` only skips a check that loops in Python.
    basis = BSpline.design_matrix(position, np.arange(-degree, count + 1.0), degree, extrapolate=True)
    return np.asarray(basis.toarray()).reshape(*x.shape[:-1], count)


class Inputs(Features):
    """The inputs themselves."""

    kind: Literal["inputs"]
    are_inputs = True

    @property
    def polynomial_degree(self) -> int:
        return 1

    def size(self, dim: int) -> int:
        return dim

    def build(self, names: tuple[str, ...], span: tuple[float, float], seed: int) -> FeatureMap:
        return FeatureMap(partial(_leading, len(names)), names)


class FirstInputs(Features):
    """The first `count` inputs."""

    kind: Literal["subset"]
    count: Size
    """The number of inputs to keep."""
    are_inputs = True

    @property
    def polynomial_degree(self) -> int:
        return 1

    def size(self, dim: int) -> int:
        if self.count > dim:
            raise SettingError("features.count", f"is {self.count}, but there are {dim} inputs. Lower it.")
        return self.count

    def build(self, names: tuple[str, ...], span: tuple[float, float], seed: int) -> FeatureMap:
        return FeatureMap(partial(_leading, self.count), names[: self.count])


def _leading(count: int, x: Array) -> Array:
    return np.ascontiguousarray(x[..., :count])


if TYPE_CHECKING:
    FeatureSpec = Features
else:
    FeatureSpec = by_kind(Polynomial, RadialBasis, Fourier, Spline, Inputs, FirstInputs)
