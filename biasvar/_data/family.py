"""Families: the distribution of a response, given its linear predictor η."""

from dataclasses import dataclass
from typing import Protocol

from biasvar._data.loss import SQUARED_ERROR, Loss
from biasvar._schema import Array


class Family(Protocol):
    """The distribution of y given η. It may know the truth, so estimators are given only its losses."""

    @property
    def losses(self) -> tuple[Loss, ...]:
        """The losses that predictions are scored by. The first is the main one, which also tunes."""

    def mean(self, eta: Array) -> Array:
        """Return E y at these values of the linear predictor."""


@dataclass(frozen=True)
class GaussianFamily:
    """Responses y = η + σ·ε with additive noise of any kind, scored by squared error."""

    sigma: float
    losses = (SQUARED_ERROR,)

    def mean(self, eta: Array) -> Array:
        return eta
