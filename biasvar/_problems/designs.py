"""The `design` section: where the inputs come from."""

from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from biasvar._errors import SettingError
from biasvar._functions import Function
from biasvar._problems.correlations import CorrelationSpec
from biasvar._problems.populations import Box, Normal, Population
from biasvar._problems.user_draws import DesignDraws, Params
from biasvar._problems.user_population import UserPopulation
from biasvar._schema import Array, Count, Number, Rows, Size, Spec
from biasvar._tables import Table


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
