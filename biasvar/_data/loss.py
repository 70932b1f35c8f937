"""Losses: how far a prediction is from a response.

A loss holds no truth and no noise level, so an estimator may be given one for its training error and its tuning.
A prediction is always given as η, on the scale of the linear predictor. Every method works element by element.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

from biasvar._schema import Array


class Loss(Hashable, Protocol):
    """A loss L(y, η)."""

    @property
    def name(self) -> str:
        """The name under which a result records this loss."""

    @property
    def is_quadratic(self) -> bool:
        """Whether `expected` is (η − mean)², so that test points need only match the inputs' low moments."""

    def observed(self, y: Array, eta: Array) -> Array:
        """Return L(y, η) for responses that were drawn, as training error and tuning need it."""

    def expected(self, mean: Array, eta: Array) -> Array:
        """Return E L(y, η) for a new response with this true mean, without any term that η has no part in."""


@dataclass(frozen=True)
class SquaredError:
    """The loss (y − η)², whose expectation is Var y + (η − E y)²."""

    name = "squared_error"
    is_quadratic = True

    def observed(self, y: Array, eta: Array) -> Array:
        return (y - eta) ** 2

    def expected(self, mean: Array, eta: Array) -> Array:
        return (eta - mean) ** 2


SQUARED_ERROR = SquaredError()
