"""The rows that are assessed, and what they show before a model is chosen: their collinearity and their copies.

A table that no model could be fitted to is refused here.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from biasvar._errors import InputError
from biasvar._estimators import Batch, Designs
from biasvar._schema import MAX_MAGNITUDE, Array
from biasvar._tables import UNCALCULATED, Table, varies
from biasvar._text.numbers import joined

MIN_ROWS = 3
MAX_INPUTS = 5000  # the simulation holds matrices of inputs × inputs
EXACT_FIT = 1e-10  # residual σ over the response's, below which rounding is all the noise there is
MANY_COPIES = 0.1  # as a share of the rows
_ROUNDING = 1e-9


class Sample:
    """A sample holds a response, and inputs that all vary, with the SVD of those inputs once standardised."""

    def __init__(self, names: tuple[str, ...], inputs: Array, response: Array) -> None:
        self.names, self.inputs, self.response = names, inputs, response
        self.means, self.spreads = inputs.mean(axis=0), inputs.std(axis=0)
        self.standardised = (inputs - self.means) / self.spreads
        self.designs = Designs(self.standardised[None])

        least_squares = Batch(designs=self.designs, y=response[None, None]).project(True)
        self.rows, self.rank = len(response), int(least_squares.spectrum.rank[0])
        self.singular_values = least_squares.spectrum.s[0, : self.rank]
        self.directions = least_squares.spectrum.w[0, :, : self.rank]  # (inputs, rank)
        self.scores = least_squares.scores[0, 0, : self.rank]  # the response in the left singular basis
        self.spare_rows = self.rows - 1 - self.rank  # the residual degrees of freedom
        self.rss = float(least_squares.rss[0, 0]) if self.spare_rows else 0.0
        self.sigma = math.sqrt(self.rss / self.spare_rows) if self.spare_rows else math.nan

    @property
    def has_few_spare_rows(self) -> bool:
        """Whether there are under two rows to an input, so that an unpenalised fit is mostly noise."""
        return self.spare_rows < self.rank

    @property
    def folds_needed(self) -> int:
        """The folds with which holding out rows changes an unpenalised fit's error by about a tenth at most.

        That error peaks where the rows just equal the coefficients, and falls as one over the distance from there.
        """
        distance = self.spare_rows or len(self.names) - self.rank
        return min(math.ceil(10 * self.rank / max(distance, 1)), self.rows)

    @cached_property
    def exact_groups(self) -> list[list[str]]:
        """The sets of inputs in which each is a linear combination of the others and a constant."""
        if self.rank == len(self.names):
            return []
        if not self.spare_rows:  # there are no more rows than columns
            return [list(self.names)]
        from scipy.sparse.csgraph import connected_components  # slow to load, and seldom needed

        # Two columns share such a relation just when the projector on the null space links them.
        linked = np.abs(np.eye(len(self.names)) - self.directions @ self.directions.T) > _ROUNDING
        count, labels = connected_components(linked, directed=False)
        groups = ([self.names[at] for at in np.flatnonzero(labels == label)] for label in range(count))
        return [group for group in groups if len(group) > 1]

    @cached_property
    def inflation_factors(self) -> Array:
        """Each input's 1/(1 − R²) on the others, which is infinite in an exact group."""
        factors = self.rows * ((self.directions / self.singular_values) ** 2).sum(axis=1)
        exact = {name for group in self.exact_groups for name in group}
        return np.where([name in exact for name in self.names], np.inf, factors)

    @property
    def is_determined(self) -> Array:
        """Whether the data determine the intercept, and then each slope, in the table's units."""
        origin = self.means / self.spreads
        # The origin lies outside the inputs' span if some of them add up to a constant.
        outside = np.linalg.norm(origin - self.directions @ (origin @ self.directions))
        return np.append(outside <= _ROUNDING * max(math.hypot(*origin), 1), self.inflation_factors < np.inf)

    def in_table_units(self, coefficients: Array) -> Array:
        """Return an intercept and slopes for the standardised inputs as those for the table's own."""
        slopes = coefficients[1:] / self.spreads
        return np.append(coefficients[0] - self.means @ slopes, slopes)


@dataclass(frozen=True)
class Copies:
    """This says which rows of a sample repeat others, in the response and in every input."""

    original: Array  # for each row, the place of its original among the distinct rows
    distinct: Sample

    @classmethod
    def of(cls, sample: Sample) -> "Copies":
        """Find the copies.

        Equal rows are no copies where they arise by chance, as with counts in a designed experiment. The sign of that
        is a response with few values, which differs between some rows that have the same inputs.
        """
        settings = np.unique(sample.inputs, axis=0, return_inverse=True)[1].ravel()  # a column in NumPy 2.0.0
        original = pd.MultiIndex.from_arrays([settings, sample.response]).factorize()[0]
        count = original.max() + 1
        by_chance = settings.max() + 1 < count and 2 * len(np.unique(sample.response)) <= count
        if by_chance or count == sample.rows:
            return cls(np.arange(sample.rows), sample)
        first = np.unique(original, return_index=True)[1]
        return cls(original, Sample(sample.names, sample.inputs[first], sample.response[first]))

    @property
    def count(self) -> int:
        return len(self.original) - self.distinct.rows

    @property
    def are_many(self) -> bool:
        return self.count >= MANY_COPIES * len(self.original)


def sample_of(table: Table, source: str) -> Sample:
    """Return the sample in a table without constant inputs, or raise an InputError if it cannot be assessed."""
    y = table.response
    assert y is not None
    if len(y) < MIN_ROWS:
        raise InputError(
            f"{source} has {len(y)} complete row(s), too few to choose a penalty. Give {MIN_ROWS} or more."
        )
    if len(table.names) > MAX_INPUTS:
        raise InputError(
            f"{source} has {len(table.names):,} inputs, and the limit is {MAX_INPUTS:,}. "
            "Choose fewer with `columns` (or --columns)."
        )
    sizes = np.append(np.abs(table.inputs).max(axis=0), np.abs(y).max())
    for name, size in zip((*table.names, table.response_name), sizes, strict=True):
        if size and not 1 / MAX_MAGNITUDE < size < MAX_MAGNITUDE:
            raise InputError(
                f"{source}: column {name!r} reaches {size:g}, too far from 1 to square safely. Change its units."
            )
    if not varies(y):
        hint = f" {UNCALCULATED}." if table.response_name in table.all_zero else ""
        raise InputError(
            f"{source}: {table.response_name!r} is {y[0]:g} in every row, so there is nothing to predict. "
            f"Choose another response.{hint}"
        )
    if not varies(table.inputs).any():
        hint = f" {table.all_zero[0]!r} is 0 in every row. {UNCALCULATED}." if table.all_zero else ""
        raise InputError(f"{source}: every input is constant. Add a column that varies.{hint}")
    sample = Sample(table.names, table.inputs, y)
    if sample.sigma < EXACT_FIT * y.std():
        raise _exact_fit(sample, str(table.response_name), source)
    return sample


def _exact_fit(sample: Sample, response: str, source: str) -> InputError:
    """Return the error for a response without noise, naming the inputs that give it."""
    problem = f"{response!r} exactly, so there is no noise for ridge to reduce"
    if (distinct := len(np.unique(sample.inputs, axis=0))) == sample.rank + 1:
        return InputError(
            f"{source} has only {distinct:,} distinct rows, and the inputs give {problem}. Remove the repeated rows."
        )
    sizes = np.abs(sample.directions @ (sample.scores / sample.singular_values))
    names = [repr(name) for name, size in zip(sample.names, sizes, strict=True) if size > 1e-7 * sizes.max()]
    return InputError(
        f"{source}: {joined(names)} give{'s' * (len(names) == 1)} {problem}. "
        "Leave out any input that is derived from the response, with `exclude` (or --exclude)."
    )
