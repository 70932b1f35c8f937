"""The data sets of a problem."""

from dataclasses import dataclass, replace

import numpy as np

from biasvar._claims import Conditions
from biasvar._data.layout import FreshInputs, stream_name
from biasvar._data.problem import Problem
from biasvar._data.streams import Stream, generator, global_generators_kept
from biasvar._data.user_functions import NoiseDraws
from biasvar._errors import RunError, SettingError
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True)
class Draws:
    """Consecutive replicates' data sets."""

    inputs: Array  # (designs, n, dim)
    conditions: Conditions
    y: Array  # (designs, responses, n)
    mark: Array  # the sum of the first raw draws, which no other batch should repeat


class Sampler:
    """Draws any replicates of a problem, as y = mean + noise. It is fastest in order.

    With a `stream`, it draws further rows for each replicate, independent of the training rows. Their inputs are
    fresh, even for a fixed design. A design that has no population gives its own rows again, with fresh noise.
    """

    def __init__(self, problem: Problem, rows: int | None = None, stream: str = "") -> None:
        self._problem, self._rows = problem, rows or problem.n
        spec, population = problem.spec, problem.layout.population
        if population is None and self._rows != problem.n:
            raise SettingError(
                "size",
                f"is {rows}, but a {spec.design.kind} has no population to draw rows from, so its own "
                f"{problem.n} rows serve again with fresh noise. Remove it, or use {problem.n}.",
            )
        self._noise_stream, shape = stream_name(stream, "noise"), (self._rows,)
        law = spec.noise.raw_law
        self._errors = Stream(spec.seed, self._noise_stream, shape, spec.noise.draw_errors, law)
        self._mixing = Stream(spec.seed, stream_name(stream, "mixing"), shape, spec.noise.draw_mixing, law)
        self._fixed = None if stream and population else problem.facts.fixed
        if self._fixed is None:
            self._inputs = FreshInputs(
                spec, problem.layout, rows=self._rows, stream=stream, further=bool(stream)
            )

    def draw(self, start: int, stop: int) -> Draws:
        problem, noise = self._problem, self._problem.spec.noise
        given = self._fixed or self._designs(start, stop)
        if problem.noise_draws:
            y = self._users_errors(problem.noise_draws, given.inputs, start, stop)
        else:
            y = self._errors.read(start, stop)
        mark = y[0, :2].sum()
        # Such errors may be discrete, or round to their least value, and so repeat by chance.
        if noise.no_verdict:
            mark = generator(problem.spec.seed, self._noise_stream, start).random(2).sum()
        y = y.reshape(len(given.inputs), -1, self._rows)
        if noise.is_mixture:
            given = replace(given, mixing=self._mixing.read(start, stop).reshape(y.shape))
            y *= given.mixing
        y = noise.correlate(y)
        y *= problem.sigma if given.scale is None else problem.sigma * given.scale[:, None]
        y += given.mean[:, None]
        return Draws(inputs=given.inputs, conditions=given, y=y, mark=mark)

    def _users_errors(self, draws: NoiseDraws, inputs: Array, start: int, stop: int) -> Array:
        seed, designs = self._problem.spec.seed, np.broadcast_to(inputs, (stop - start, *inputs.shape[1:]))
        with global_generators_kept():
            return np.array(
                [draws.draw_replicate(seed, self._noise_stream, r, x) for r, x in enumerate(designs, start)]
            )

    def _designs(self, start: int, stop: int) -> Conditions:
        problem, inputs = self._problem, self._inputs.read(start, stop)
        phi = problem.layout.features.apply(inputs)
        if (constant := problem.constant) and np.any(phi[..., constant.column] != constant.value):
            name = problem.layout.features.names[constant.column]
            raise RunError(
                f"design: {name} is constant at every test input, but a drawn design has it vary, so the test "
                "inputs cannot stand for the population. Make its other values commoner, or raise test.size."
            )
        scale = problem.spec.noise.scale_at(inputs)
        return Conditions(inputs=inputs, phi=phi, mean=problem.signal.at(inputs, phi), scale=scale)
