"""Drawing the data sets of a problem.

The engine asks `sampler_of(problem)` for a `Sampler`, and that for batches of `Draws`. It does not know how they
are made. Each batch carries its own truth, so whatever scores a fit can find it beside the data.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from biasvar._claims import Conditions, TrueCoefficients
from biasvar._data.layout import FreshInputs
from biasvar._data.problem import Problem
from biasvar._errors import RunError, SettingError
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True)
class Draws:
    """The data sets of consecutive replicates: one design with many responses, or many designs with one each."""

    conditions: Conditions  # the inputs, their features, and the true mean of y there
    y: Array  # (designs, responses, n)
    truth: TrueCoefficients  # those that these data sets were drawn from
    mark: Array  # the sum of two raw random numbers, which shows whether another batch repeats this one

    @property
    def inputs(self) -> Array:
        """The inputs, of shape (designs, n, dim)."""
        return self.conditions.inputs


class Sampler(Protocol):
    """A source of data sets. Each depends on its replicate's number, and not on the batch that it is read in."""

    def draw(self, start: int, stop: int) -> Draws:
        """Return replicates `start` to `stop` − 1. Reading them in order is fastest."""


def sampler_of(problem: Problem, rows: int | None = None, stream: str = "") -> Sampler:
    """Return the sampler of a problem's training sets.

    With the name of a `stream`, return one of further data sets with so many `rows`, such as validation sets. They
    are independent of the training sets, and their inputs are fresh even if the design is fixed. A design that has no
    population gives its own rows again, with fresh responses.
    """
    return _DesignSampler(problem, rows, stream)


class _DesignSampler:
    """The sampler that takes inputs from a problem's design, η from its signal, and y from its family."""

    def __init__(self, problem: Problem, rows: int | None, stream: str) -> None:
        spec, population = problem.spec, problem.layout.population
        rows = rows or problem.n
        if population is None and rows != problem.n:
            raise SettingError(
                "size",
                f"is {rows}, but a {spec.design.kind} has no population to draw rows from, so its own "
                f"{problem.n} rows serve again with fresh noise. Remove it, or use {problem.n}.",
            )
        self._problem = problem
        self._responses = problem.family.responses(spec.seed, stream, rows)
        self._fixed = None if stream and population else problem.facts.fixed
        if self._fixed is None:
            self._inputs = FreshInputs(spec, problem.layout, rows, stream)

    def draw(self, start: int, stop: int) -> Draws:
        y, conditions, mark = self._responses.draw(self._fixed or self._designs(start, stop), start, stop)
        return Draws(conditions=conditions, y=y, truth=self._problem.facts.truth, mark=mark)

    def _designs(self, start: int, stop: int) -> Conditions:
        """Return a fresh design for each of these replicates."""
        problem, inputs = self._problem, self._inputs.read(start, stop)
        phi = problem.layout.features.apply(inputs)
        if (constant := problem.constant) and np.any(phi[..., constant.column] != constant.value):
            name = problem.layout.features.names[constant.column]
            raise RunError(
                f"design: {name} is constant at every test input, but a drawn design has it vary, so the test "
                "inputs cannot stand for the population. Make its other values commoner, or raise test.size."
            )
        return problem.family.conditions(inputs, phi, problem.signal.at(inputs, phi))
