"""The `noise` section: the settings of the Gaussian family, whose noise is σ·scale(x)·AR(errors).

Built-in errors have mean 0 and variance 1, and are drawn here. `gaussian.py` finds σ and makes responses of them.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, WrapValidator, model_validator

from biasvar._data.expression import Expression, evaluate
from biasvar._data.user_functions import Params
from biasvar._errors import SettingError
from biasvar._schema import Array, Correlation, Number, Positive, Spec, UnknownKeyError
from biasvar._user_code.functions import Function

CHI2_DF = (0.1, 1e6)
# The keys that some kinds need, and then all that only some kinds take, each with those kinds.
_NEEDED = {
    "df": ("student", "chi2"),
    "share": ("contaminated",),
    "factor": ("contaminated",),
    "function": ("function",),
}
_OWN_KEYS = _NEEDED | {"variance": ("function",), "params": ("function",)}
_EXAMPLES = {
    "student": "df: 5, or any above 2",
    "chi2": "df: 5",
    "contaminated": "share: 0.1, factor: 5",
    "function": "function: mine.errors",
}


def _infinite_or(value: Any, validate: Callable[[Any], float]) -> float:
    """Accept infinity, which other numbers in a config may not be, and validate anything else as usual."""
    return math.inf if value in (math.inf, "inf", ".inf") else validate(value)


Variance = Annotated[Positive, WrapValidator(_infinite_or)]


class Noise(Spec):
    """The noise's size, distribution, serial correlation and dependence on the inputs."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    kind: Literal["gaussian", "student", "laplace", "contaminated", "chi2", "function"] = "gaussian"
    """The errors' distribution. `contaminated` is normal with outliers. `chi2` is centred, and so skewed; it has
    exact values, but only the check `same_fit`. `function` is what your function returns, times σ, and has no
    theory."""
    sigma: Annotated[Number, Field(ge=0)] | None = None
    """The standard deviation σ. With `truth.fit` it defaults to the residual estimate, and with a `function` to 1.
    If it is 0, `lambda`, `interval` and `gradient_descent` are refused."""
    snr: Positive | None = None
    """In place of `sigma`: the signal's variance divided by the noise's, both over the training inputs. The noise's
    variance includes `scale`."""
    df: Number | None = None
    """The degrees of freedom: above 2 for `student`, and from 0.1 to 10⁶ for `chi2`."""
    share: Annotated[Number, Field(ge=0, le=1)] | None = None
    """For `contaminated`: each error's chance of being an outlier."""
    factor: Annotated[Number, Field(ge=1e-6, le=1e6)] | None = None
    """For `contaminated`: an outlier's standard deviation divided by that of the other errors."""
    function: Function | None = None
    """For `function`: f(rng, x, **params), which returns one error for each row of the inputs x. In YAML, give its
    dotted name."""
    variance: Variance | None = None
    """For `function`: the variance of its errors over the test inputs. By default it is measured, to about 1%. A
    number is refused if the draws differ from it by 6 standard errors and 2%. With `.inf`, the prediction error is
    infinite and the losses have no standard errors, so read their medians."""
    params: Params | None = None
    """For `function`: further keyword arguments."""
    rho: Correlation = 0.0
    """The correlation of neighbouring rows' errors, as a stationary AR(1) process."""
    scale: Expression | None = None
    """An expression in the inputs that multiplies σ, at test inputs too."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.one_of("sigma", "snr", required=False)
        for key, kinds in _OWN_KEYS.items():
            if self.kind not in kinds and getattr(self, key) is not None:
                problem = f"does not apply to {self.kind} noise. Remove it, or use kind: {kinds[0]}."
                raise UnknownKeyError(key, problem)
        for key, kinds in _NEEDED.items():
            if self.kind in kinds and getattr(self, key) is None:
                name = "degrees of freedom" if key == "df" else key
                raise ValueError(
                    f"{self.kind} noise needs its {name}. Add, for example, {_EXAMPLES[self.kind]}."
                )
        if self.df is not None and self.kind == "student" and self.df <= 2:
            raise SettingError("df", f"is {self.df:g}. Use a number above 2.")
        if self.df is not None and self.kind == "chi2" and not CHI2_DF[0] <= self.df <= CHI2_DF[1]:
            raise SettingError("df", f"is {self.df:g}. Use a number from {CHI2_DF[0]:g} to {CHI2_DF[1]:g}.")
        if self.function:
            self._suits_a_function()
        return self

    def _suits_a_function(self) -> None:
        """Refuse the keys that make no sense for errors from a user's function."""
        for key in ("rho", "scale"):
            if getattr(self, key):
                raise SettingError(
                    key, "does not apply to a function's errors. Do it in the function itself."
                )
        if self.snr and self.variance == math.inf:
            raise SettingError("snr", "means nothing where the noise has no variance. Give sigma.")

    @property
    def has_kurtosis(self) -> bool:
        """Whether the errors have a fourth moment. A function's are taken to, unless their variance is infinite."""
        if self.kind == "student" and self.df:
            return self.df > 4
        return self.variance != math.inf

    @property
    def is_mixture(self) -> bool:
        """Whether the errors are Gaussian given each one's own standard deviation."""
        return self.kind in ("student", "laplace", "contaminated")

    def scale_at(self, inputs: Array) -> Array | None:
        """Return |scale(x)| at inputs of shape (…, dim), or None if the noise has the same size everywhere."""
        return None if self.scale is None else np.abs(evaluate(self.scale, inputs, "noise.scale"))

    def draw_errors(self, source: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Return independent errors of variance 1. For a mixture, return its standard normals."""
        if self.kind == "chi2" and self.df:
            return (source.chisquare(self.df, shape) - self.df) / math.sqrt(2 * self.df)
        return source.standard_normal(shape)

    def draw_mixing(self, source: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Return the standard deviations that turn standard normals into a mixture's errors of variance 1."""
        if self.share is not None and self.factor:
            whole = math.sqrt(1 - self.share + self.share * self.factor**2)
            return np.where(source.random(shape) < self.share, self.factor / whole, 1 / whole)
        if self.df:
            return np.sqrt((self.df - 2) / source.chisquare(self.df, shape))
        return np.sqrt(source.standard_exponential(shape))

    def correlate(self, innovations: Array) -> Array:
        """Return the stationary AR(1) process eₜ = ρ·eₜ₋₁ + √(1 − ρ²)·zₜ along the last axis. This overwrites z."""
        if not self.rho:
            return innovations
        from scipy.signal import lfilter  # costs half a second, and few studies need it

        innovations[..., 1:] *= math.sqrt(1 - self.rho**2)
        return lfilter([1.0], [1.0, -self.rho], innovations)
