"""Drawing the data sets of a problem.

The engine asks `sampler_of(problem)` for a `Sampler`, and that for batches of `Draws`. It does not know how they
are made. Each batch carries its own truth, so whatever scores a fit can find it beside the data.
"""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from biasvar._claims import Conditions, Points, TrueCoefficients
from biasvar._data.data_function import DataForm, DataSet
from biasvar._data.layout import FreshInputs
from biasvar._data.problem import Problem
from biasvar._data.spec import TestInputs
from biasvar._data.streams import Stream, generator, global_generators_kept
from biasvar._errors import RunError, SettingError
from biasvar._schema import Array

TEST_STREAM, TEST_ROWS = "test rows", 200


@dataclass(frozen=True, kw_only=True)
class Draws:
    """The data sets of consecutive replicates: one design with many responses, or many designs with one each."""

    conditions: Conditions  # the inputs, their features, and the true mean of y there
    y: Array  # (designs, responses, n)
    truth: TrueCoefficients  # those that these data sets were drawn from
    mark: Array  # the sum of two raw random numbers, which shows whether another batch repeats this one
    # From a data function: each data set's further arrays, and its test rows if it has any.
    further: list[DataSet] = field(default_factory=list)
    test: "Draws | None" = None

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
    if form := problem.data_form:
        return _DataSampler(problem, form, stream)
    return _DesignSampler(problem, rows, stream)


def test_sampler_of(problem: Problem) -> Sampler:
    """Return the sampler of new observations at the test inputs, all of equal weight, for users' metrics.

    A population's test points may be a few weighted ones that suit squared error alone. So each replicate gets a
    sample of its own instead, whose luck is then part of a metric's standard error.
    """
    test, points = problem.spec.test, problem.facts.test
    size = test.size if isinstance(test, TestInputs) else None
    if size or (problem.layout.population and test in (None, "population")):
        return _DesignSampler(problem, size or TEST_ROWS, TEST_STREAM)
    return _DesignSampler(problem, points.count, TEST_STREAM, at=points)


def truth_given(problem: Problem, conditions: Conditions) -> TrueCoefficients:
    """Return the true coefficients of these replicates, with a row for each if they vary."""
    truth, steps = problem.facts.truth, conditions.steps
    return truth if steps is None else truth.moved(steps.reshape(-1, steps.shape[-1]))


class _DesignSampler:
    """The sampler that takes inputs from a problem's design, η from its signal, and y from its family."""

    def __init__(self, problem: Problem, rows: int | None, stream: str, at: Points | None = None) -> None:
        spec, population = problem.spec, problem.layout.population
        rows = rows or problem.n
        if population is None and rows != problem.n and at is None:
            raise SettingError(
                "size",
                f"is {rows}, but a {spec.design.kind} has no population to draw rows from, so its own "
                f"{problem.n} rows serve again with fresh noise. Remove it, or use {problem.n}.",
            )
        self._problem = problem
        self._responses = problem.family.responses(spec.seed, stream, rows)
        self._fixed = None if stream and population else problem.facts.fixed
        if at:
            self._fixed = self._conditions(at.inputs[None], at.phi[None])
        if (sd := problem.signal.prior_sd) is not None:
            # The stream has one name, so that further rows share their replicate's θ₀.
            self._prior = Stream(
                spec.seed, "theta of each replicate", sd.shape, np.random.Generator.standard_normal
            )
        if self._fixed is None:
            self._inputs = FreshInputs(spec, problem.layout, rows, stream)

    def draw(self, start: int, stop: int) -> Draws:
        given = self._fixed or self._designs(start, stop)
        if (sd := self._problem.signal.prior_sd) is not None:
            given = replace(
                given, steps=(sd * self._prior.read(start, stop)).reshape(len(given.phi), -1, len(sd))
            )
        y, conditions, mark = self._responses.draw(given, start, stop)
        return Draws(conditions=conditions, y=y, truth=truth_given(self._problem, given), mark=mark)

    def _conditions(self, inputs: Array, phi: Array) -> Conditions:
        problem, signal = self._problem, self._problem.signal
        studys = None if problem.has_own_features else phi
        given = problem.family.conditions(inputs, phi, signal.at(inputs, studys))
        return replace(given, columns=signal.prior_columns(inputs, studys))

    def _designs(self, start: int, stop: int) -> Conditions:
        """Return a fresh design for each of these replicates."""
        problem, inputs = self._problem, self._inputs.read(start, stop)
        return self._conditions(inputs, _features_of_drawn(problem, inputs))


def _features_of_drawn(problem: Problem, inputs: Array) -> Array:
    """Return the features of drawn designs, in which a feature that was taken for a constant must be one."""
    phi = problem.layout.features.apply(inputs)
    if (constant := problem.constant) and np.any(phi[..., constant.column] != constant.value):
        name = problem.layout.features.names[constant.column]
        if problem.data_form:
            raise RunError(
                f"data: {name} was constant in every trial call, but varies now. Make that commoner."
            )
        raise RunError(
            f"design: {name} is constant at every test input, but a drawn design has it vary, so the test "
            "inputs cannot stand for the population. Make its other values commoner, or raise test.size."
        )
    return phi


class _DataSampler:
    """The sampler that calls a user's data function. The true mean of its responses is unknown, and so NaN."""

    def __init__(self, problem: Problem, form: DataForm, stream: str) -> None:
        if stream:  # another call might have another θ₀, or other clusters
            raise SettingError("by", "cannot be validation where a function draws the data. Use kfold.")
        self._problem, self._form, self._stream = problem, form, "data"

    def draw(self, start: int, stop: int) -> Draws:
        problem, form, seed = self._problem, self._form, self._problem.spec.seed
        with global_generators_kept():
            sets = [form.replicate(seed, self._stream, number) for number in range(start, stop)]

        def stacked(name: str) -> Array:
            return np.array([each[name] for each in sets])

        steps = stacked("theta0")[:, None] if problem.signal.varies else None
        mark = generator(seed, self._stream, start).random(2).sum()

        def rows(inputs: Array, phi: Array, y: Array) -> Draws:
            given = Conditions(inputs=inputs, phi=phi, mean=np.full(y.shape, np.nan), steps=steps)
            return Draws(conditions=given, y=y[:, None], truth=truth_given(problem, given), mark=mark)

        inputs, test = stacked("X"), None
        if problem.is_tested:
            test_inputs = stacked("X_test")
            test = rows(test_inputs, problem.layout.features.apply(test_inputs), stacked("y_test"))
        further = [{name: each[name] for name in form.further} for each in sets]
        return replace(
            rows(inputs, _features_of_drawn(problem, inputs), stacked("y")), further=further, test=test
        )
