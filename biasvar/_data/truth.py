"""The `truth` section: θ₀, a function of the inputs, or a fit to a table.

`Truth` has the settings. Once a design is known they give a `Signal`: the true linear predictor η as a function of
the inputs, about which the family draws y.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

from biasvar._claims.facts import Constant
from biasvar._data.expression import Expression, evaluate
from biasvar._data.features import FeatureMap
from biasvar._data.streams import generator
from biasvar._errors import SettingError
from biasvar._schema import Array, Number, Size, Spec, form_of

Direction = Literal["equal", "random", "top_eigenvector", "bottom_eigenvector"]
Theta = Annotated[
    Annotated[Direction, Tag("<scalar>")] | Annotated[tuple[Number, ...], Tag("<list>")],
    Discriminator(form_of, custom_error_type="list_type"),
]


class Truth(Spec):
    """The truth is given by one of `theta`, `function` and `fit`."""

    theta: Theta | None = None
    """The coefficients θ₀, or their direction. Eigenvectors are those of ΦᵀΦ, or of E[φφᵀ] on a random design. For
    signs and ties, θ₀ is the projection onto the eigenspace of the first axis that lies closest to it."""
    norm: Annotated[Number, Field(ge=0)] | None = None
    """The length ‖θ₀‖. It is 1 by default for a direction."""
    nonzero: Size | None = None
    """Keeps only so many of θ₀'s first entries, and sets the others to 0."""
    function: Expression | None = None
    """An expression in the inputs, such as `sin(2*pi*x)`. There is then no θ₀, so only predictions are scored."""
    fit: Literal["ols", "evidence"] | None = None
    """For a table with a Gaussian response: takes θ₀ from least squares, or from ridge at the greatest evidence."""
    intercept: Number | None = None
    """A number added to the truth. It also frees every built-in estimator's intercept."""
    space: Literal["features", "inputs"] = "features"
    """Whether θ₀ multiplies the features or the inputs. If it is the inputs and there are `features`, only
    predictions are scored, except that a `subset` keeps the bias, variance and intervals of its coefficients."""
    sampling: Literal["fixed", "random"] | None = None
    """`fixed` by default. With `random` and `theta: random`, each replicate draws its own θ₀ from N(0, τ²I), where
    τ² is norm² divided by the number of nonzero entries."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        form = self.one_of("theta", "function", "fit")
        for key in ("norm", "nonzero"):
            if form != "theta" and getattr(self, key) is not None:
                raise SettingError(key, f"applies to 'theta', not to '{form}'. Remove it.")
        if form == "fit" and self.intercept is not None:
            raise SettingError("intercept", "is fitted too under 'fit'. Remove it.")
        if self.sampling == "random" and self.theta != "random":
            raise SettingError("sampling", "draws θ₀ from a normal prior, and needs theta: random. Set that.")
        if self.sampling == "random" and self.norm == 0:
            raise SettingError("norm", "is 0, which leaves nothing to draw. Raise it, or remove sampling.")
        return self

    def prior_sd(self, size: int) -> Array | None:
        """Return each coefficient's standard deviation if θ₀ is drawn in each replicate, so that E‖θ₀‖² = norm²."""
        if self.sampling != "random":
            return None
        count = self.nonzero or size
        return (np.arange(size) < count) * (self.norm or 1.0) / np.sqrt(count)

    def coefficients(self, columns: Array, weights: Array, seed: int) -> Array:
        """Return θ₀ for these columns, whose rows have these weights in the Gram matrix."""
        size = columns.shape[1]
        if self.nonzero and self.nonzero > size:
            raise SettingError("truth.nonzero", f"is {self.nonzero}, but θ₀ has {size} entries. Lower it.")
        if isinstance(self.theta, tuple):
            if len(self.theta) != size:
                raise SettingError(
                    "truth.theta",
                    f"has {len(self.theta)} entries, but there are {size} {self.space}. "
                    f"Give {size}, or a direction such as theta: equal.",
                )
            theta, norm = np.array(self.theta), self.norm
        else:
            theta, norm = (
                _direction(self.theta, columns, weights, seed),
                1.0 if self.norm is None else self.norm,
            )
        theta[self.nonzero or size :] = 0
        if norm and not theta.any():
            raise SettingError("truth.norm", "cannot be reached, because θ₀ is 0. Remove it, or change θ₀.")
        return theta if norm is None else theta * (norm / (np.linalg.norm(theta) or 1))


def _direction(name: Direction | None, columns: Array, weights: Array, seed: int) -> Array:
    """Return a vector in the direction that has this name, of any length."""
    size = columns.shape[1]
    if name == "equal":
        return np.ones(size)
    if name == "random":
        return generator(seed, "theta").standard_normal((size,))
    _, values, vectors = np.linalg.svd(np.linalg.qr(columns * np.sqrt(weights)[:, None], mode="r"))
    values = np.pad(values, (0, size - len(values)))
    wanted = values[0 if name == "top_eigenvector" else -1]
    tied = vectors[np.abs(values - wanted) <= 1e-9 * wanted + 1e-15 * values[0]]
    # One rule for signs and ties: project the first axis that lies closest to the eigenspace.
    closeness = (tied**2).sum(axis=0)
    return tied.T @ tied[:, np.argmax(closeness >= closeness.max() * (1 - 1e-6))]


@dataclass(frozen=True, kw_only=True)
class FittedTruth:
    """A table's own fit, for `truth.fit`. The caller makes it, since problems know no estimators."""

    intercept: float
    theta: Array
    sigma: float | None  # the residuals' standard deviation; None where least squares leaves no residual


@dataclass(frozen=True, kw_only=True)
class Signal:
    """η(x) = intercept + f(x), where f is φ(x)ᵀθ₀, xᵀθ₀ or a user's function. Without any, η is unknown."""

    features: FeatureMap  # φ: the study's, and never an estimator's own
    intercept: float = 0.0
    coefficients: Array | None = None
    on_inputs: bool = False  # whether the coefficients multiply the inputs, not the features
    function: Any = None
    # If each replicate has its own θ₀, it is `coefficients` plus a step, which has these standard deviations or
    # comes from a data function.
    varies: bool = False
    prior_sd: Array | None = None

    def with_intercept(self, intercept: float, constant: Constant | None) -> "Signal":
        """Return the signal with an intercept. If θ₀ has a coefficient for a constant feature, that takes it in."""
        if constant is None or self.coefficients is None or self.on_inputs:
            return replace(self, intercept=intercept)
        theta = self.coefficients.copy()
        theta[constant.column] += intercept / constant.value
        return replace(self, coefficients=theta)

    def at(self, inputs: Array, phi: Array | None = None) -> Array:
        """Return η at inputs of shape (…, dim). A caller that has the study's features there may give them."""
        if self.coefficients is not None:
            return self.intercept + self._columns(inputs, phi) @ self.coefficients
        if self.function is not None:
            return self.intercept + evaluate(self.function, inputs, "truth.function")
        return np.full(inputs.shape[:-1], np.nan)

    def prior_columns(self, inputs: Array, phi: Array | None = None) -> Array | None:
        """Return the columns that θ₀ multiplies at these inputs, if it is drawn from a prior."""
        return None if self.prior_sd is None else self._columns(inputs, phi)

    def prior_variation(self, inputs: Array, weights: Array, centred: bool = True) -> Array | float:
        """Return what a prior adds at each input to the mean of η², or of its square about the weighted mean."""
        if self.prior_sd is None:
            return 0.0
        columns = self._columns(inputs, None)
        return (columns - weights @ columns * centred) ** 2 @ self.prior_sd**2

    def _columns(self, inputs: Array, phi: Array | None) -> Array:
        if self.on_inputs:
            return inputs
        return self.features.checked(inputs) if phi is None else phi
