"""The signal: a problem's true linear predictor η, as a function of the inputs.

`truth.py` has its settings, which need a layout before they are numbers. The family then draws y about it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from biasvar._claims import Constant
from biasvar._data.expression import evaluate
from biasvar._data.features import FeatureMap, Inputs
from biasvar._data.layout import Layout, checked_features
from biasvar._data.spec import ProblemSpec
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True)
class FittedTruth:
    """A table's own fit, for `truth.fit`. The caller makes it, since problems know no estimators."""

    intercept: float
    theta: Array
    sigma: float | None  # the residuals' standard deviation; None where least squares leaves no residual


@dataclass(frozen=True, kw_only=True)
class Signal:
    """η(x) = intercept + f(x), where f is φ(x)ᵀθ₀, xᵀθ₀ or a user's function."""

    features: FeatureMap  # φ: the study's, and never an estimator's own
    intercept: float
    coefficients: Array | None = None
    on_inputs: bool = False  # whether the coefficients multiply the inputs, not the features
    function: Any = None

    @classmethod
    def of(cls, spec: ProblemSpec, layout: Layout, fitted: FittedTruth | None) -> "Signal":
        """Return the signal that `truth` describes. A constant feature's coefficient takes in the intercept."""
        truth, intercept = spec.truth, spec.truth.intercept or 0.0
        if truth.function is not None:
            return cls(features=layout.features, intercept=intercept, function=truth.function)
        columns, constant = truth_columns(spec, layout)
        if fitted:
            intercept, theta = fitted.intercept, fitted.theta.copy()
        else:
            theta = truth.coefficients(columns * np.sqrt(layout.train.weights)[:, None], spec.fixed_seed)
        if constant:
            theta[constant.column] += intercept / constant.value
            intercept = 0.0
        return cls(
            features=layout.features, intercept=intercept, coefficients=theta, on_inputs=_on_inputs(spec)
        )

    def at(self, inputs: Array, phi: Array | None = None) -> Array:
        """Return η at inputs of shape (…, dim). A caller that has the study's features there may give them."""
        if self.coefficients is None:
            return self.intercept + evaluate(self.function, inputs, "truth.function")
        if self.on_inputs:
            return self.intercept + inputs @ self.coefficients
        return (
            self.intercept
            + (checked_features(self.features, inputs) if phi is None else phi) @ self.coefficients
        )


def truth_columns(spec: ProblemSpec, layout: Layout) -> tuple[Array, Constant | None]:
    """Return the training columns that the truth's coefficients multiply, and the constant among them."""
    return (layout.train.inputs, None) if _on_inputs(spec) else (layout.train.phi, layout.constant)


def _on_inputs(spec: ProblemSpec) -> bool:
    return spec.truth.space == "inputs" and not isinstance(spec.feature_spec, Inputs)
