"""The `noise` section: ε = σ·scale(x)·AR(errors), where built-in errors have mean 0 and variance 1."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, WrapValidator, model_validator

from biasvar._data.expression import Expression, evaluate
from biasvar._data.user_functions import NoiseDraws, Params
from biasvar._errors import SettingError
from biasvar._schema import MAX_MAGNITUDE, Array, Correlation, Number, Positive, Spec, UnknownKeyError
from biasvar._user_code.functions import Function

CHI2_DF = (0.1, 1e6)
# Keys that only some kinds take.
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

SKEWED = "chi2 noise is skewed, so the exact values hold but the laws that the checks rest on do not"
UNKNOWN = "the noise comes from a function, whose law and dependence are unknown"


def _infinite_or(value: Any, validate: Callable[[Any], float]) -> float:
    return math.inf if value in (math.inf, "inf", ".inf") else validate(value)


Variance = Annotated[Positive, WrapValidator(_infinite_or)]


class Noise(Spec):
    """The noise's size, distribution, serial correlation and dependence on the inputs."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    kind: Literal["gaussian", "student", "laplace", "contaminated", "chi2", "function"] = "gaussian"
    sigma: Positive | None = None
    snr: Positive | None = None
    df: Number | None = None
    share: Annotated[Number, Field(ge=0, le=1)] | None = None
    factor: Annotated[Number, Field(ge=1e-6, le=1e6)] | None = None
    function: Function | None = None
    variance: Variance | None = None
    params: Params | None = None
    rho: Correlation = 0.0
    scale: Expression | None = None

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
        for key in ("rho", "scale"):
            if getattr(self, key):
                raise SettingError(
                    key, "does not apply to a function's errors. Do it in the function itself."
                )
        if self.snr and self.variance == math.inf:
            raise SettingError("snr", "means nothing where the noise has no variance. Give sigma.")

    def user_draws(self) -> NoiseDraws | None:
        return NoiseDraws(self.function, self.params) if self.function else None

    @property
    def is_gaussian(self) -> bool:
        return self.kind == "gaussian"

    @property
    def has_kurtosis(self) -> bool:
        """For a function, whether it may have."""
        if self.kind == "student" and self.df:
            return self.df > 4
        return self.variance != math.inf

    @property
    def is_mixture(self) -> bool:
        """Whether the errors are Gaussian given each one's own standard deviation."""
        return self.kind in ("student", "laplace", "contaminated")

    @property
    def no_verdict(self) -> str:
        return {"chi2": SKEWED, "function": UNKNOWN}.get(self.kind, "")

    def standard_deviation(
        self, signal_variance: float, residual_sigma: float | None, variance: float
    ) -> float:
        """Return σ, for errors of this `variance`. Both `snr` and a table's residuals give the whole noise's size."""
        whole = math.sqrt(signal_variance / self.snr) if self.snr else residual_sigma
        if self.sigma:
            sigma = self.sigma
        elif whole is not None and 0 < variance < math.inf:
            sigma = whole / math.sqrt(variance)
        elif self.function and whole is None:
            sigma = 1.0
        else:
            raise SettingError("noise", "needs the noise's size. Add, for example, noise: {sigma: 0.5}.")
        if sigma < 1 / MAX_MAGNITUDE:
            cause = "the signal does not vary" if self.snr else f"σ is {sigma:g}"
            raise SettingError("noise", f"{cause}, so there would be no noise to study. Give a larger sigma.")
        return sigma

    def scale_at(self, inputs: Array) -> Array | None:
        return None if self.scale is None else np.abs(evaluate(self.scale, inputs, "noise.scale"))

    @property
    def raw_law(self) -> tuple[str | float | None, ...]:
        """All that `draw_errors` and `draw_mixing` depend on."""
        return self.kind, self.df, self.share, self.factor

    def draw_errors(self, source: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Independent errors of variance 1; for a mixture, its standard normals."""
        if self.kind == "chi2" and self.df:
            return (source.chisquare(self.df, shape) - self.df) / math.sqrt(2 * self.df)
        return source.standard_normal(shape)

    def draw_mixing(self, source: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Standard deviations that turn standard normals into a mixture's draws of variance 1."""
        if self.share is not None and self.factor:
            whole = math.sqrt(1 - self.share + self.share * self.factor**2)
            return np.where(source.random(shape) < self.share, self.factor / whole, 1 / whole)
        if self.df:
            return np.sqrt((self.df - 2) / source.chisquare(self.df, shape))
        return np.sqrt(source.standard_exponential(shape))

    def correlate(self, innovations: Array) -> Array:
        """A stationary AR(1) process along the last axis."""
        if not self.rho:
            return innovations
        from scipy.signal import lfilter  # costs half a second, and few studies need it

        innovations[..., 1:] *= math.sqrt(1 - self.rho**2)
        return lfilter([1.0], [1.0, -self.rho], innovations)
