"""The signal: a problem's true linear predictor η, as a function of the inputs.

`truth.py` has its settings, which need a layout before they are numbers. The family then draws y about it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from biasvar._claims import Constant
from biasvar._data.data_function import DataForm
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
    # If each replicate has its own θ₀, it is `coefficients` plus a step, which has these standard deviations or
    # comes from a data function.
    varies: bool = False
    prior_sd: Array | None = None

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
        if (prior_sd := truth.prior_sd(len(theta))) is not None:
            theta = np.zeros(len(theta))
        if constant:
            theta[constant.column] += intercept / constant.value
            intercept = 0.0
        return cls(
            features=layout.features,
            intercept=intercept,
            coefficients=theta,
            on_inputs=_on_inputs(spec),
            varies=prior_sd is not None,
            prior_sd=prior_sd,
        )

    @classmethod
    def of_data(cls, spec: ProblemSpec, layout: Layout, form: DataForm) -> "Signal":
        """Return what a data function tells of the truth: at most θ₀, the coefficients of its X."""
        varies = "theta0" in form.first and form.theta0 is None
        return cls(
            features=layout.features,
            intercept=0.0,
            coefficients=np.zeros_like(form.first["theta0"]) if varies else form.theta0,
            on_inputs=not isinstance(spec.feature_spec, Inputs),
            varies=varies,
        )

    def prior_columns(self, inputs: Array, phi: Array | None = None) -> Array | None:
        """Return the columns that θ₀ multiplies at these inputs, if it is drawn from a prior."""
        if self.prior_sd is None:
            return None
        return inputs if self.on_inputs else self.features.apply(inputs) if phi is None else phi

    def prior_variation(self, inputs: Array, weights: Array, centred: bool = True) -> Array | float:
        """Return what a prior adds at each input to the mean of η², or of its square about the weighted mean."""
        if (columns := self.prior_columns(inputs)) is None or self.prior_sd is None:
            return 0.0
        return (columns - weights @ columns * centred) ** 2 @ self.prior_sd**2

    def at(self, inputs: Array, phi: Array | None = None) -> Array:
        """Return η at inputs of shape (…, dim). A caller that has the study's features there may give them."""
        if self.coefficients is None and self.function is None:  # a data function does not tell
            return np.full(inputs.shape[:-1], np.nan)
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
