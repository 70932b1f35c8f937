"""The noiseless response, resolved to numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from biasvar._claims import Constant
from biasvar._data.expression import evaluate
from biasvar._data.features import Features, Inputs
from biasvar._data.layout import Layout
from biasvar._data.spec import ProblemSpec
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True)
class FittedTruth:
    """A table's own fit, for `truth.fit`."""

    intercept: float
    theta: Array
    sigma: float | None  # None where least squares leaves no residual


@dataclass(frozen=True, kw_only=True)
class Signal:
    intercept: float
    coefficients: Array | None = None
    on_inputs: bool = False  # whether the coefficients multiply the inputs, not the features
    function: Any = None

    @classmethod
    def of(cls, spec: ProblemSpec, layout: Layout, fitted: FittedTruth | None) -> "Signal":
        truth, intercept = spec.truth, spec.truth.intercept or 0.0
        if truth.function is not None:
            return cls(intercept=intercept, function=truth.function)
        columns, constant = truth_columns(spec, layout)
        if fitted:
            intercept, theta = fitted.intercept, fitted.theta.copy()
        else:
            theta = truth.coefficients(columns * np.sqrt(layout.train.weights)[:, None], spec.fixed_seed)
        if constant:
            theta[constant.column] += intercept / constant.value
            intercept = 0.0
        return cls(intercept=intercept, coefficients=theta, on_inputs=_on_inputs(spec))

    @property
    def theta0(self) -> Array | None:
        """The coefficients of the features; None where the truth is outside the model."""
        return None if self.on_inputs else self.coefficients

    def of_inputs(self, spec: ProblemSpec, features: Features, p: int) -> Array | None:
        """Return the coefficients of these p features, if they are inputs and the truth is linear in the inputs."""
        is_linear = self.on_inputs or spec.feature_spec.are_inputs
        if self.coefficients is None or not (is_linear and features.are_inputs):
            return None
        return np.pad(self.coefficients, (0, p))[:p]

    def at(self, inputs: Array, phi: Array) -> Array:
        if self.coefficients is None:
            return self.intercept + evaluate(self.function, inputs, "truth.function")
        return self.intercept + (inputs if self.on_inputs else phi) @ self.coefficients


def truth_columns(spec: ProblemSpec, layout: Layout) -> tuple[Array, Constant | None]:
    """The columns that the truth's coefficients multiply, and the constant among them."""
    return (layout.train.inputs, None) if _on_inputs(spec) else (layout.train.phi, layout.constant)


def _on_inputs(spec: ProblemSpec) -> bool:
    return spec.truth.space == "inputs" and not isinstance(spec.feature_spec, Inputs)
