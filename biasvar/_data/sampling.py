"""Drawing data sets: inputs from a design, η from a signal, and y from a family.

`Family` is all that a problem asks of its responses. `gaussian.py` has the one with additive noise, and `glm.py` the
binomial and the Poisson. The engine sees none of this: it asks a problem for a `Sampler`, and that for batches of
`Draws`. Each batch carries its own truth, so whatever scores a fit can find it beside the data.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from biasvar._claims.facts import Conditions, FamilyFacts, NoiseFacts, TestPoints, TrueCoefficients
from biasvar._data.layout import Layout, Scaling
from biasvar._data.loss import SQUARED_ERROR, Loss
from biasvar._data.populations import Reader
from biasvar._data.spec import ProblemSpec
from biasvar._data.streams import Stream, stream_name
from biasvar._data.truth import Signal
from biasvar._data.user_functions import DataSet
from biasvar._errors import RunError
from biasvar._schema import Array


class Responses(NamedTuple):
    """The responses of consecutive replicates."""

    y: Array  # (designs, responses, n)
    conditions: Conditions  # those that were given, with anything else that was drawn before y
    mark: Array  # the sum of two raw random numbers, which shows whether another batch repeats this one


# Given the conditions of one design for all or of one for each, it draws replicates `start` to `stop` − 1.
ResponseStream = Callable[[Conditions, int, int], Responses]


class Family:
    """The distribution of y given η. It may know the truth, so estimators are given only its losses."""

    @property
    def losses(self) -> tuple[Loss, ...]:
        """The losses that predictions are scored by. The first is the main one, which also tunes."""
        return (SQUARED_ERROR,)

    @property
    def facts(self) -> FamilyFacts:
        """Which family it is, for theory."""
        return FamilyFacts()

    @property
    def noise(self) -> NoiseFacts:
        """What theory and the checks may assume of y − E y."""
        raise NotImplementedError

    def noise_share(self, test: TestPoints) -> float | None:
        """Return the noise's size as a share of σ, as far as default grids must allow for it. None if it is unknown."""
        return 1.0

    def warnings(self) -> Mapping[str, str]:
        """Return what looks wrong with the settings without being an error, by the config's section."""
        return {}

    def mean(self, inputs: Array, eta: Array) -> Array:
        """Return E y at these inputs, where the linear predictor is as given."""
        return eta

    def conditions(self, inputs: Array, phi: Array, eta: Array) -> Conditions:
        """Return what is known of the responses on these designs before they are drawn."""
        raise NotImplementedError

    def test_points(self, layout: Layout, eta: Array) -> TestPoints:
        """Return the layout's test points, where η is as given, with a new response's mean and variance."""
        raise NotImplementedError

    def responses(self, seed: int, stream: str, rows: int) -> ResponseStream:
        """Return the stream with this name, which has so many responses in each replicate."""
        raise NotImplementedError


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


def truth_given(truth: TrueCoefficients, conditions: Conditions) -> TrueCoefficients:
    """Return the true coefficients of these replicates, with a row for each if they vary."""
    steps = conditions.steps
    return truth if steps is None else truth.moved(steps.reshape(-1, steps.shape[-1]))


def fresh_inputs(spec: ProblemSpec, layout: Layout, rows: int, stream: str = "") -> Reader:
    """Return the reader of scaled inputs that are drawn anew in each replicate, as (replicates, rows, dim).

    A random design is scaled by its own rows. The further rows of a named `stream` are scaled as test inputs are.
    """
    assert layout.population
    read, scale = (
        layout.population.reader(rows, spec.seed, stream_name(stream, "random inputs")),
        spec.design.scale,
    )

    def read_scaled(start: int, stop: int) -> Array:
        inputs = read(start, stop)
        scaling = (
            layout.scaling if scale == "none" or stream else Scaling.of_each(inputs, scale, layout.scaling)
        )
        return scaling.apply(inputs)

    return read_scaled


def varying_constant(layout: Layout, phi: Array) -> str | None:
    """Return the name of the feature that the layout takes for a constant, if it varies in these drawn designs."""
    if (constant := layout.constant) and np.any(phi[..., constant.column] != constant.value):
        return layout.features.names[constant.column]
    return None


def conditions_at(signal: Signal, family: Family, layout: Layout, inputs: Array, phi: Array) -> Conditions:
    """Return what is known of the responses at these inputs, whose features in the layout are `phi`."""
    studys_phi = phi if layout.features is signal.features else None
    given = family.conditions(inputs, phi, signal.at(inputs, studys_phi))
    return replace(given, columns=signal.prior_columns(inputs, studys_phi))


@dataclass(frozen=True, kw_only=True)
class DesignSampler:
    """The sampler that takes inputs from a design, η from a signal, and y from a family."""

    layout: Layout
    signal: Signal
    family: Family
    truth: TrueCoefficients
    inputs: Conditions | Reader  # the design that all replicates share, or a reader of each one's own
    responses: ResponseStream
    prior: Stream | None  # of standard normals, if each replicate has its own θ₀

    def draw(self, start: int, stop: int) -> Draws:
        given = self.inputs if isinstance(self.inputs, Conditions) else self._on(self.inputs(start, stop))
        if self.prior and (sd := self.signal.prior_sd) is not None:
            steps = sd * self.prior.read(start, stop)
            given = replace(given, steps=steps.reshape(len(given.phi), -1, len(sd)))
        y, conditions, mark = self.responses(given, start, stop)
        return Draws(conditions=conditions, y=y, truth=truth_given(self.truth, given), mark=mark)

    def _on(self, inputs: Array) -> Conditions:
        """Return the conditions on these drawn designs."""
        phi = self.layout.features.apply(inputs)
        if name := varying_constant(self.layout, phi):
            raise RunError(
                f"design: {name} is constant at every test input, but a drawn design has it vary, so the test "
                "inputs cannot stand for the population. Make its other values commoner, or raise test.size."
            )
        return conditions_at(self.signal, self.family, self.layout, inputs, phi)
