"""The distribution of a user's design, which is known only through its draws."""

import math
from dataclasses import dataclass

import numpy as np

from biasvar._lazy import lazy
from biasvar._problems.populations import SOBOL_POINTS, Population, Reader
from biasvar._problems.rules import GROUPS, Rule, group_contrasts
from biasvar._problems.user_draws import DesignDraws
from biasvar._schema import Array
from biasvar._streams import generator, global_generators_kept


def pooled_rows(n: int, dim: int) -> int:
    """How many rows stand for the population: those of whole designs."""
    return n * math.ceil(max(SOBOL_POINTS, 4 * dim) / n)


@dataclass(frozen=True)
class UserPopulation(Population):
    """The function is always asked for n rows, since their law may depend on n, or on their place."""

    n: int
    draws: DesignDraws
    seed: int  # of all that is drawn once

    def sample(self, count: int, seed: int, name: str) -> Array:
        with global_generators_kept():
            calls = range(math.ceil(count / self.n))
            designs = [self.draws.draw(generator(seed, name, call), self.n) for call in calls]
        return _some(np.concatenate(designs), count, seed, name, 0)

    def reader(self, rows: int, seed: int, name: str) -> Reader:
        streams = [name, *(f"{name} {call}" for call in range(1, math.ceil(rows / self.n)))]

        def one(replicate: int) -> Array:
            designs = [self.draws.draw_replicate(seed, stream, replicate, self.n) for stream in streams]
            return _some(np.concatenate(designs), rows, seed, name, replicate)

        def read(start: int, stop: int) -> Array:
            with global_generators_kept():
                return np.array([one(replicate) for replicate in range(start, stop)])

        return read

    def test_sample(self, count: int, seed: int) -> Rule:
        return Rule.sampled(self.sample(count, seed, "test"), self._units(count))

    def _units(self, count: int) -> Array:
        """Return which rows count as independent: whole designs, or single rows where there are too few designs."""
        return np.arange(count) // (self.n if count >= self.n * GROUPS // 4 else 1)

    @lazy
    def _pool(self) -> Rule:
        rows = self.sample(pooled_rows(self.n, self.dim), self.seed, "population")
        points, place, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
        of_rows = group_contrasts(self._units(len(rows)), np.full(len(rows), 1 / len(rows)))
        contrasts = np.array([np.bincount(place.ravel(), each) for each in of_rows])
        return Rule(inputs=points, weights=counts / counts.sum(), contrasts=contrasts)

    def points(self, degree: int, polynomial: bool, seed: int) -> Rule:
        return self._pool

    def extent(self, drawn: Array | None) -> Array:
        return self._pool.inputs if drawn is None else drawn


def _some(rows: Array, count: int, seed: int, name: str, index: int) -> Array:
    """So many of the rows, in order. They are picked at random, since the first ones need not be typical."""
    if count == len(rows):
        return rows
    return rows[np.sort(generator(seed, f"{name} picked", index).choice(len(rows), count, replace=False))]
