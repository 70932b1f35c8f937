"""Distributions of the inputs: how to draw from them, and weighted points that stand for them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.polynomial import hermite_e, legendre
from scipy import special

from biasvar._problems.rules import Rule, group_contrasts, roughness_contrasts, without_error_in
from biasvar._schema import Array
from biasvar._streams import Draw, Stream, generator

MAX_QUADRATURE_POINTS = 20_000
MATCHED_POINTS = 1024
SOBOL_POINTS = 8192
# Fewer, longer sequences would be more accurate, but would say less about their own error.
SOBOL_SEQUENCES = 16

Reader = Callable[[int, int], Array]  # from a first replicate and the one after the last, to their inputs


@dataclass(frozen=True)
class Population:
    dim: int

    def sample(self, count: int, seed: int, name: str) -> Array:
        """Rows that are drawn once."""
        raise NotImplementedError

    def test_sample(self, count: int, seed: int) -> Rule:
        """Return so many rows, drawn once, as test points."""
        return Rule.sampled(self.sample(count, seed, "test"), np.arange(count))

    def reader(self, rows: int, seed: int, name: str) -> Reader:
        """Rows that are drawn anew in each replicate."""
        raise NotImplementedError

    def points(self, degree: int, polynomial: bool, seed: int) -> Rule:
        """Return points that stand for the population. They are exact for a `polynomial` loss if few can be."""
        raise NotImplementedError

    def extent(self, drawn: Array | None) -> Array:
        """Rows that span the first input's range, given a fixed design's rows."""
        raise NotImplementedError


@dataclass(frozen=True)
class _Affine(Population):
    """Inputs as an affine map of independent raw draws."""

    draw: ClassVar[Draw]
    raw_mean: ClassVar[float]
    raw_sd: ClassVar[float]

    def inputs(self, raw: Array) -> Array:
        raise NotImplementedError

    @staticmethod
    def rule(nodes: int) -> tuple[Array, Array]:
        """Gaussian quadrature for one raw draw."""
        raise NotImplementedError

    @classmethod
    def fine_rule(cls, degree: int) -> tuple[Array, Array]:
        """A rule for a single input, dense enough for functions that are not polynomials."""
        return cls.rule(max(256, degree + 1))

    def sample(self, count: int, seed: int, name: str) -> Array:
        # A stream per column, so that designs of any n and dim share their top left corner.
        columns = [type(self).draw(generator(seed, name, column), (count,)) for column in range(self.dim)]
        return self.inputs(np.stack(columns, axis=-1))

    def reader(self, rows: int, seed: int, name: str) -> Reader:
        stream = Stream(seed, name, (rows, self.dim), type(self).draw, law=type(self).__name__)
        return lambda start, stop: self.inputs(stream.read(start, stop))

    @staticmethod
    def spread(uniform: Array, degree: int) -> tuple[Array, Array]:
        """Raw draws and weights from points of the unit cube, for features of about this degree."""
        return uniform, np.ones(len(uniform))

    def points(self, degree: int, polynomial: bool, seed: int) -> Rule:
        raw = _raw_points(type(self), self.dim, degree, polynomial, seed)  # type: ignore[arg-type]
        return replace(raw, inputs=self.inputs(raw.inputs))


@functools.lru_cache(maxsize=4)
def _raw_points(kind: type[_Affine], dim: int, degree: int, polynomial: bool, seed: int) -> Rule:
    source = generator(seed, "population")
    if dim == 1:
        points, weights = kind.fine_rule(degree)
        weights = weights / weights.sum()
        contrasts = roughness_contrasts(weights)
        return Rule(inputs=points[:, None], weights=weights, contrasts=contrasts, exact_if_linear=polynomial)
    if polynomial and degree <= 1:
        return _matched_points(kind, dim, source)
    if (
        polynomial
        and (nodes := max(degree + 1, int(SOBOL_POINTS ** (1 / dim)))) ** dim <= MAX_QUADRATURE_POINTS
    ):
        points, weights = kind.rule(nodes)
        index = np.indices((nodes,) * dim).reshape(dim, -1).T
        weights = weights[index].prod(axis=1)
        return Rule(inputs=points[index], weights=weights / weights.sum(), exact_if_linear=True)
    # A product rule is far too coarse for anything else.
    from scipy.stats import qmc  # costs half a second, and few studies need it

    length, seeds = SOBOL_POINTS // SOBOL_SEQUENCES, source.integers(2**32, size=SOBOL_SEQUENCES)
    uniform = np.concatenate([qmc.Sobol(dim, seed=int(each)).random(length) for each in seeds])
    points, weights = kind.spread(uniform + 2.0**-31, degree)
    return Rule.sampled(points, np.arange(SOBOL_POINTS) // length, weights)


def _matched_points(kind: type[_Affine], dim: int, source: np.random.Generator) -> Rule:
    """Return mirrored and whitened draws, which have the population's first two moments."""
    count = max(MATCHED_POINTS // 2, 2 * dim)
    half = kind.draw(source, (count, dim)) - kind.raw_mean
    half = np.linalg.solve(np.linalg.cholesky(half.T @ half / count), half.T).T * kind.raw_sd
    # The quadratic part of a loss has no error. Where it has too many terms to fit, the error is overstated.
    if dim * (dim + 1) <= count:
        i, j = np.triu_indices(dim)
        quadratic = half[:, i] * half[:, j]
    else:
        quadratic = np.vecdot(half, half)
    of_pairs = group_contrasts(np.arange(count), np.full(count, 1 / count))
    return Rule(
        inputs=kind.raw_mean + np.concatenate([half, -half]),
        weights=np.full(2 * count, 1 / (2 * count)),
        contrasts=np.tile(without_error_in(np.column_stack([np.ones(count), quadratic]), of_pairs) / 2, 2),
        exact_if_linear=True,
    )


@dataclass(frozen=True)
class Normal(_Affine):
    cholesky: Array | None  # None for independent inputs
    draw: ClassVar[Draw] = staticmethod(lambda source, shape: source.standard_normal(shape))
    raw_mean = 0.0
    raw_sd = 1.0

    def inputs(self, raw: Array) -> Array:
        return raw if self.cholesky is None else raw @ self.cholesky.T

    def extent(self, drawn: Array | None) -> Array:
        return self.inputs(np.outer([-3.0, 3.0], np.eye(self.dim)[0])) if drawn is None else drawn

    @staticmethod
    def rule(nodes: int) -> tuple[Array, Array]:
        return hermite_e.hermegauss(nodes)

    @staticmethod
    def spread(uniform: Array, degree: int) -> tuple[Array, Array]:
        # Drawn too wide and weighted down, since a polynomial's square has its mass in the tails.
        z, widening = special.ndtri(uniform), 2 * degree / uniform.shape[1]
        radii = np.vecdot(z, z)
        return z * math.sqrt(1 + widening), np.exp(-widening * (radii - radii.min()) / 2)

    @classmethod
    def fine_rule(cls, degree: int) -> tuple[Array, Array]:
        # The trapezoid rule is exact to rounding here, and unlike Hermite's it is dense where the mass is.
        reach = math.ceil(20 * (8 + math.sqrt(2 * degree)))
        points = np.arange(-reach, reach + 1) / 20
        return points, np.exp(-(points**2) / 2)


@dataclass(frozen=True)
class Box(_Affine):
    low: float
    high: float
    draw: ClassVar[Draw] = staticmethod(lambda source, shape: source.random(shape))
    raw_mean = 0.5
    raw_sd = math.sqrt(1 / 12)

    def inputs(self, raw: Array) -> Array:
        return self.low + (self.high - self.low) * raw

    def extent(self, drawn: Array | None) -> Array:
        return np.array([[self.low], [self.high]])

    @staticmethod
    def rule(nodes: int) -> tuple[Array, Array]:
        points, weights = legendre.leggauss(nodes)
        return (points + 1) / 2, weights
