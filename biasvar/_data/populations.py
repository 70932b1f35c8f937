"""Distributions of the inputs: how to draw from them, and weighted points that stand for them.

Prediction error is an average over a population, which a `Rule` replaces by a weighted sum. The error of that sum is
told by *contrasts*: a matrix C with a column for each point, such that ‖C·f‖² estimates the squared error of
weights·f. Since C·f is linear in f, the errors of sums and of paired differences follow from those of their parts.
Each row belongs to one independent group of points, like a survey's replicate weights.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.polynomial import hermite_e, legendre
from scipy import linalg, special

from biasvar._data.streams import Draw, Stream, generator
from biasvar._schema import Array

GROUPS = 32  # the rows of a matrix of contrasts
# Differences of this order vanish to rounding wherever a rule for one input resolves the function.
DIFFERENCE_ORDER = 16

MAX_QUADRATURE_POINTS = 20_000
MATCHED_POINTS = 1024
SOBOL_POINTS = 8192
# Fewer, longer sequences would be more accurate, but would say less about their own error.
SOBOL_SEQUENCES = 16


@dataclass(frozen=True, kw_only=True)
class Rule:
    """An integration rule: points of shape (points, dim), and weights that sum to 1."""

    inputs: Array
    weights: Array
    # (GROUPS, points). None where the average has no error, as when the points are themselves what is asked about.
    contrasts: Array | None = None
    exact_if_linear: bool = False  # whether the loss of a linear fit is averaged without error

    @classmethod
    def given(cls, inputs: Array) -> "Rule":
        """Return the plain average over inputs that stand for nothing else."""
        return cls(inputs=inputs, weights=np.full(len(inputs), 1 / len(inputs)))

    @classmethod
    def sampled(cls, inputs: Array, units: Array, weights: Array | None = None) -> "Rule":
        """Return the average over random points, which are independent unless they have the same unit number."""
        weights = np.full(len(inputs), 1 / len(inputs)) if weights is None else weights / weights.sum()
        return cls(inputs=inputs, weights=weights, contrasts=group_contrasts(units, weights))


def group_contrasts(units: Array, weights: Array) -> Array:
    """Return contrasts that compare each group's average with that of all points. Units are dealt out in turn."""
    members = units % GROUPS == np.arange(GROUPS)[:, None]
    count = members.any(axis=1).sum()
    return (members - (members @ weights)[:, None]) * (weights * math.sqrt(count / max(count - 1, 1)))


def without_error_in(exact: Array, contrasts: Array) -> Array:
    """Return contrasts that see only a function's residual from the columns which the rule averages exactly."""
    basis = np.linalg.qr(exact)[0]
    return (contrasts - contrasts @ basis @ basis.T) / math.sqrt(1 - exact.shape[1] / len(exact))


def roughness_contrasts(weights: Array) -> Array:
    """Return contrasts for a quadrature rule in one input, whose error comes from jumps between its points.

    A jump J between points of weight w adds (wJ)²/12 to the squared error, if it may lie anywhere between them. It
    adds (wJ)²·C(2k − 2, k − 1) to the sum of the squared differences of order k. Random signs pool those in groups.
    """
    k = DIFFERENCE_ORDER
    count = len(weights) - k
    signs = generator(0, "signs").choice([-1.0, 1.0], count)
    pooled = signs * (np.arange(count) % GROUPS == np.arange(GROUPS)[:, None])
    differences = np.diff(np.pad(pooled, ((0, 0), (k, k))), k)
    return differences * weights / math.sqrt(12 * math.comb(2 * k - 2, k - 1))


Reader = Callable[[int, int], Array]  # from a first replicate and the one after the last, to their inputs


@dataclass(frozen=True)
class Population:
    """A distribution of rows of `dim` inputs."""

    dim: int

    def sample(self, count: int, seed: int, name: str) -> Array:
        """Return so many rows from the stream with this name, for something that is drawn only once."""
        raise NotImplementedError

    def test_sample(self, count: int, seed: int) -> Rule:
        """Return so many rows, drawn once, as test points."""
        return Rule.sampled(self.sample(count, seed, "test"), np.arange(count))

    def reader(self, rows: int, seed: int, name: str) -> Reader:
        """Return a function that gives each replicate so many fresh rows from the stream with this name."""
        raise NotImplementedError

    def points(self, degree: int, polynomial: bool, seed: int) -> Rule:
        """Return points that stand for the population, for features of about this degree.

        If the loss is a `polynomial` in the inputs, they average it exactly wherever few enough points can.
        """
        raise NotImplementedError

    def few_points(self, degree: int, seed: int) -> Rule:
        """Return points for a loss that is no polynomial, and that must be worked out at each point for every fit."""
        return self.points(degree, False, seed)

    def extent(self, drawn: Array | None) -> Array:
        """Return rows that span the first input's range. `drawn` has a fixed design's rows."""
        raise NotImplementedError


@dataclass(frozen=True)
class AffinePopulation(Population):
    """A population whose inputs are an affine map of independent raw draws, such as standard normals."""

    draw: ClassVar[Draw]
    raw_mean: ClassVar[float]
    raw_sd: ClassVar[float]

    def inputs(self, raw: Array) -> Array:
        """Return the inputs that these raw draws map to."""
        raise NotImplementedError

    def mean_and_spread(self) -> tuple[Array, Array]:
        """Return E x, and the upper triangle U with UᵀU = Cov x."""
        raise NotImplementedError

    @staticmethod
    def rule(nodes: int) -> tuple[Array, Array]:
        """Return the nodes and weights of Gaussian quadrature for one raw draw."""
        raise NotImplementedError

    @classmethod
    def fine_rule(cls, degree: int) -> tuple[Array, Array]:
        """Return nodes and weights for a single input, dense enough for functions that are not polynomials."""
        return cls.rule(max(256, degree + 1))

    def sample(self, count: int, seed: int, name: str) -> Array:
        # A stream per column, so that designs of any n and dim share their top left corner.
        columns = [type(self).draw(generator(seed, name, column), (count,)) for column in range(self.dim)]
        return self.inputs(np.stack(columns, axis=-1))

    def reader(self, rows: int, seed: int, name: str) -> Reader:
        stream = Stream(seed, name, (rows, self.dim), type(self).draw)
        return lambda start, stop: self.inputs(stream.read(start, stop))

    @staticmethod
    def from_unit_cube(uniform: Array, degree: int) -> tuple[Array, Array]:
        """Return raw draws and weights for points of the unit cube, to suit features of about this degree."""
        return uniform, np.ones(len(uniform))

    def points(self, degree: int, polynomial: bool, seed: int) -> Rule:
        raw = _raw_points(type(self), self.dim, degree, polynomial, seed)  # type: ignore[arg-type]
        return replace(raw, inputs=self.inputs(raw.inputs))

    def few_points(self, degree: int, seed: int) -> Rule:
        rule, length = self.points(degree, False, seed), SOBOL_POINTS // SOBOL_SEQUENCES
        if self.dim == 1:
            return rule
        kept = np.flatnonzero(np.arange(SOBOL_POINTS) % length < length // 4)  # the start of each sequence
        return Rule.sampled(rule.inputs[kept], kept // length, rule.weights[kept])


@functools.lru_cache(maxsize=4)
def _raw_points(kind: type[AffinePopulation], dim: int, degree: int, polynomial: bool, seed: int) -> Rule:
    """Return the best rule that applies: a fine one for one input, matched moments, a product rule, or Sobol's."""
    source = generator(seed, "population")
    if dim == 1:
        points, weights = kind.fine_rule(degree)
        weights = weights / weights.sum()
        contrasts = roughness_contrasts(weights)
        return Rule(inputs=points[:, None], weights=weights, contrasts=contrasts, exact_if_linear=polynomial)
    if polynomial and degree <= 1:
        return _matched_points(kind, dim, source)
    nodes = max(degree + 1, int(SOBOL_POINTS ** (1 / dim)))
    if polynomial and nodes**dim <= MAX_QUADRATURE_POINTS:
        points, weights = kind.rule(nodes)
        index = np.indices((nodes,) * dim).reshape(dim, -1).T
        weights = weights[index].prod(axis=1)
        return Rule(inputs=points[index], weights=weights / weights.sum(), exact_if_linear=True)
    # A product rule is far too coarse for anything else.
    from scipy.stats import qmc  # costs half a second, and few studies need it

    length, seeds = SOBOL_POINTS // SOBOL_SEQUENCES, source.integers(2**32, size=SOBOL_SEQUENCES)
    uniform = np.concatenate([qmc.Sobol(dim, seed=int(each)).random(length) for each in seeds])
    points, weights = kind.from_unit_cube(uniform + 2.0**-31, degree)
    return Rule.sampled(points, np.arange(SOBOL_POINTS) // length, weights)


def _matched_points(kind: type[AffinePopulation], dim: int, source: np.random.Generator) -> Rule:
    """Return mirrored and whitened draws, which have the population's first two moments."""
    count = max(MATCHED_POINTS // 2, 2 * dim)
    half = kind.draw(source, (count, dim)) - kind.raw_mean
    spread = np.linalg.cholesky(half.T @ half / count)
    half = linalg.solve_triangular(spread, half.T, lower=True).T * kind.raw_sd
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
class Normal(AffinePopulation):
    """The distribution N(0, covariance)."""

    covariance: Array
    cholesky: Array | None  # the L for which that is LLᵀ, or None where it is the identity
    draw: ClassVar[Draw] = staticmethod(lambda source, shape: source.standard_normal(shape))
    raw_mean = 0.0
    raw_sd = 1.0

    def inputs(self, raw: Array) -> Array:
        return raw if self.cholesky is None else raw @ self.cholesky.T

    def mean_and_spread(self) -> tuple[Array, Array]:
        return np.zeros(self.dim), self.covariance if self.cholesky is None else self.cholesky.T

    def extent(self, drawn: Array | None) -> Array:
        return self.inputs(np.outer([-3.0, 3.0], np.eye(1, self.dim))) if drawn is None else drawn

    @staticmethod
    def rule(nodes: int) -> tuple[Array, Array]:
        return hermite_e.hermegauss(nodes)

    @staticmethod
    def from_unit_cube(uniform: Array, degree: int) -> tuple[Array, Array]:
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
class Box(AffinePopulation):
    """Independent inputs, each uniform between low and high."""

    low: float
    high: float
    draw: ClassVar[Draw] = staticmethod(lambda source, shape: source.random(shape))
    raw_mean = 0.5
    raw_sd = math.sqrt(1 / 12)

    def inputs(self, raw: Array) -> Array:
        return self.low + (self.high - self.low) * raw

    def mean_and_spread(self) -> tuple[Array, Array]:
        mean = self.inputs(np.full(self.dim, self.raw_mean))
        return mean, (self.high - self.low) * self.raw_sd * np.eye(self.dim)

    def extent(self, drawn: Array | None) -> Array:
        return np.array([[self.low], [self.high]])

    @staticmethod
    def rule(nodes: int) -> tuple[Array, Array]:
        points, weights = legendre.leggauss(nodes)
        return (points + 1) / 2, weights
