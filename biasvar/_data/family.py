"""Families: the distribution of a response, given its linear predictor η.

This is all that a problem asks of its responses. `gaussian.py` has the family with additive noise, and `glm.py`
the binomial and the Poisson. Another is a class with these members, which `Problem.of` chooses, and a section in
`family_spec.py`.
"""

from typing import NamedTuple, Protocol

from biasvar._claims import Conditions, FamilyFacts, NoiseFacts, TestPoints
from biasvar._data.layout import Layout
from biasvar._data.loss import Loss
from biasvar._schema import Array


class Responses(NamedTuple):
    """The responses of consecutive replicates."""

    y: Array  # (designs, responses, n)
    conditions: Conditions  # those that were given, with anything else that was drawn before y
    mark: Array  # the sum of two raw random numbers, which shows whether another batch repeats this one


class ResponseStream(Protocol):
    """The responses of every replicate. They depend on its number, and not on the batch that it is read in."""

    def draw(self, given: Conditions, start: int, stop: int) -> Responses:
        """Return replicates `start` to `stop` − 1. `given` holds one design for all, or one for each."""


class Family(Protocol):
    """The distribution of y given η. It may know the truth, so estimators are given only its losses."""

    @property
    def losses(self) -> tuple[Loss, ...]:
        """The losses that predictions are scored by. The first is the main one, which also tunes."""

    @property
    def facts(self) -> FamilyFacts:
        """Which family it is, for theory."""

    @property
    def noise(self) -> NoiseFacts:
        """What theory and the checks may assume of y − E y."""

    @property
    def warnings(self) -> tuple[str, ...]:
        """What looks wrong with the family's settings, without being an error."""

    def mean(self, inputs: Array, eta: Array) -> Array:
        """Return E y at these inputs, where the linear predictor is as given."""

    def conditions(self, inputs: Array, phi: Array, eta: Array) -> Conditions:
        """Return what is known of the responses on these designs before they are drawn."""

    def test_points(self, layout: Layout, eta: Array) -> TestPoints:
        """Return the layout's test points, where η is as given, with a new response's mean and variance."""

    def responses(self, seed: int, stream: str, rows: int) -> ResponseStream:
        """Return the stream with this name, which has so many responses in each replicate."""
