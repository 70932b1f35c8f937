"""The `design` section: where the inputs come from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from biasvar._data.populations import Box, Normal, Population
from biasvar._data.user_functions import DesignDraws, Params, UserPopulation
from biasvar._errors import SettingError
from biasvar._schema import Array, Correlation, Count, Number, Rows, Size, Spec, by_kind
from biasvar._tables import Table
from biasvar._user_code.functions import Function

# Covariance matrices of Gaussian inputs.


class Autoregressive(Spec):
    """Inputs i and j have correlation rho^|i − j|."""

    kind: Literal["ar1"]
    rho: Correlation

    def covariance(self, dim: int) -> Array:
        return self.rho ** np.abs(np.subtract.outer(np.arange(dim), np.arange(dim)))


class Equal(Spec):
    """Every two inputs have correlation rho."""

    kind: Literal["equal"]
    rho: Correlation

    def covariance(self, dim: int) -> Array:
        if self.rho * (dim - 1) <= -1:
            raise SettingError(
                "design.correlation.rho",
                f"{dim} inputs cannot all have correlation {self.rho:g}. Use more than {-1 / (dim - 1):.4g}.",
            )
        return np.where(np.eye(dim, dtype=bool), 1.0, self.rho)


class Decaying(Spec):
    """Independent inputs with variances i^−decay."""

    kind: Literal["spectrum"]
    decay: Annotated[Number, Field(ge=0)]

    def covariance(self, dim: int) -> Array:
        return np.diag(np.arange(1.0, dim + 1) ** -self.decay)


class Given(Spec):
    """Any positive definite covariance matrix."""

    kind: Literal["matrix"]
    rows: Rows

    def covariance(self, dim: int) -> Array:
        matrix, key = np.array(self.rows), "design.correlation.rows"
        if matrix.shape != (dim, dim):
            shape = " × ".join(map(str, matrix.shape))
            raise SettingError(key, f"is {shape}, but dim is {dim}. Make it {dim} × {dim}, or change dim.")
        if not np.allclose(matrix, matrix.T, rtol=1e-12, atol=0):
            raise SettingError(key, "is not symmetric. Make entry (i, j) equal entry (j, i).")
        return matrix


if TYPE_CHECKING:
    CorrelationSpec = Autoregressive | Equal | Decaying | Given
else:
    CorrelationSpec = by_kind(Autoregressive, Equal, Decaying, Given)


class Design(Spec):
    kind: str
    sampling: Literal["fixed", "random"] = "fixed"
    scale: Literal["none", "unit_variance", "unit_length"] = "none"
    can_be_redrawn: ClassVar[bool] = False
    has_density: ClassVar[bool] = True  # whether its rows, if redrawn, are known to have one
    frees_intercept: ClassVar[bool] = False  # whether estimators fit an intercept by default

    @model_validator(mode="after")
    def _random_is_possible(self) -> Self:
        if self.is_random and not self.can_be_redrawn:
            raise SettingError(
                "sampling", f"a {self.kind} cannot be redrawn. Use kind: gaussian, uniform or function."
            )
        if self.is_random and self.scale != "none" and getattr(self, "n", None) == 1:
            raise SettingError("scale", "needs two rows or more in a random design. Remove it, or raise n.")
        return self

    @property
    def is_random(self) -> bool:
        return self.sampling == "random"

    @property
    def shape(self) -> tuple[int, int]:
        """(n, dim), known before any data are drawn."""
        raise NotImplementedError

    def population(self, seed: int) -> Population | None:
        """The distribution of its rows. The seed is that of all that is drawn once."""
        return None

    def gaussian_covariance(self) -> Array | None:
        """That of its rows, if they are normal with mean 0."""
        return None

    def table(self) -> Table | None:
        """The data that it was read from, if any."""
        return None

    def sources(self) -> dict[str, dict[str, Any]]:
        """What a result records of its data files, by name."""
        return {}

    def inputs(self, seed: int) -> Array:
        population = self.population(seed)
        assert population
        return population.sample(self.shape[0], seed, "inputs")

    def names(self) -> tuple[str, ...]:
        dim = self.shape[1]
        return ("x",) if dim == 1 else tuple(f"x{column + 1}" for column in range(dim))


class Gaussian(Design):
    """Rows drawn from a normal distribution with mean 0."""

    kind: Literal["gaussian"]
    n: Size
    dim: Size = 1
    correlation: CorrelationSpec | None = None
    can_be_redrawn = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, self.dim

    def gaussian_covariance(self) -> Array:
        return self.correlation.covariance(self.dim) if self.correlation else np.eye(self.dim)

    def population(self, seed: int) -> Population:
        try:
            return Normal(
                self.dim, np.linalg.cholesky(self.gaussian_covariance()) if self.correlation else None
            )
        except np.linalg.LinAlgError:
            raise SettingError(
                "design.correlation",
                "is not positive definite. Weaken it, or give exactly collinear columns as kind: matrix.",
            ) from None


class _Interval(Design):
    n: Size
    low: Number = 0.0
    high: Number = 1.0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise SettingError(
                "low", f"{self.low:g} is not below high, {self.high:g}. Lower it, or raise high."
            )
        return self

    def population(self, seed: int) -> Population:
        return Box(self.shape[1], self.low, self.high)


class Uniform(_Interval):
    """Independent inputs, uniform between low and high."""

    kind: Literal["uniform"]
    dim: Size = 1
    can_be_redrawn = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, self.dim


class EvenGrid(_Interval):
    """One input, evenly spaced from low to high."""

    kind: Literal["grid"]

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, 1

    def inputs(self, seed: int) -> Array:
        return np.linspace(self.low, self.high, self.n)[:, None]


class FunctionDesign(Design):
    """The rows that a user's f(rng, n, **params) returns."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    kind: Literal["function"]
    function: Function
    # Its width, and so its memory, is known only once it has been called.
    n: Annotated[Count, Field(le=10**7)]
    params: Params | None = None
    can_be_redrawn = True
    has_density = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, DesignDraws(self.function, self.params).trial(self.n).shape[1]

    def population(self, seed: int) -> Population:
        draws = DesignDraws(self.function, self.params)
        draws.dim = dim = self.shape[1]
        draws.require_repeatable(self.n)
        return UserPopulation(dim=dim, n=self.n, draws=draws, seed=seed)


class Matrix(Design):
    """Inputs written out row by row."""

    kind: Literal["matrix"]
    rows: Rows

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    def inputs(self, seed: int) -> Array:
        return np.array(self.rows)


# `design.scale`: centring and scaling the inputs.


@dataclass(frozen=True, kw_only=True)
class Scaling:
    """Without a shift, it leaves the inputs as they are."""

    shift: Array | None = None
    divisor: Array | float = 1.0
    varies: Array | bool = True  # for each input

    @classmethod
    def of(cls, inputs: Array, scale: str) -> "Scaling":
        """The one that centres and scales each of these inputs that varies."""
        if scale == "none":
            return cls()
        varies, spread = np.ptp(inputs, axis=0) > 0, inputs.std(axis=0) * _length(len(inputs), scale)
        shift, divisor = np.where(varies, inputs.mean(axis=0), 0), np.where(varies, spread, 1)
        return cls(shift=shift, divisor=divisor, varies=varies)

    @classmethod
    def of_population(cls, points: Array, weights: Array, n: int, scale: str) -> "Scaling":
        """The same by a population's own moments, for designs of n rows."""
        varies, mean = np.ptp(points, axis=0) > 0, weights @ points
        spread = np.sqrt(weights @ (points - mean) ** 2) * _length(n, scale)
        return cls(shift=np.where(varies, mean, 0), divisor=np.where(varies, spread, 1), varies=varies)

    @classmethod
    def of_each(cls, designs: Array, scale: str, population: "Scaling") -> "Scaling":
        """Each design's own. An input that is constant only by chance becomes 0."""
        varies = np.ptp(designs, axis=1, keepdims=True) > 0
        centre = np.where(varies, designs.mean(axis=1, keepdims=True), designs[:, :1])
        spread = designs.std(axis=1, keepdims=True) * _length(designs.shape[1], scale)
        return cls(shift=np.where(varies | population.varies, centre, 0), divisor=np.where(varies, spread, 1))

    def apply(self, inputs: Array) -> Array:
        if self.shift is None:
            return inputs
        # Repeated for every row, so that NumPy runs over a whole design at once and not a row at a time.
        rows = np.ones((inputs.shape[-2], 1)) if inputs.ndim > 2 and self.shift.ndim == 1 else 1.0
        scaled = inputs - self.shift * rows
        scaled /= self.divisor * rows
        return scaled


def _length(n: int, scale: str) -> float:
    """What an input's standard deviation is multiplied by, to give its divisor."""
    return float(np.sqrt(n)) if scale == "unit_length" else 1.0
