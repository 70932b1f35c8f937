"""The `design` section: where the inputs come from.

Each kind is a subclass of `Design`, listed in `DesignSpec` at the end. A kind gives its `shape`, and either its rows
(`inputs`) or a `population` to draw them from. `layout.py` then scales them. The classes at the top are the
covariance matrices that a Gaussian design can have. The docstring of a kind is its description in the JSON Schema.
"""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

from biasvar._data.populations import Box, Normal, Population
from biasvar._data.user_functions import DataCalls, DesignCalls, Params, TrialRows, UserPopulation
from biasvar._errors import InputError, SettingError
from biasvar._schema import Array, Correlation, Count, Number, Rows, Size, Spec, Text, by_kind
from biasvar._tables import Frame, Options, Source, Table, as_source, cached_table, names_a_frame
from biasvar._user_code.functions import Function


class Autoregressive(Spec):
    """Inputs i and j have correlation rho^|i − j|."""

    kind: Literal["ar1"]
    rho: Correlation
    """The correlation of neighbouring inputs."""

    def covariance(self, dim: int) -> Array:
        return self.rho ** np.abs(np.subtract.outer(np.arange(dim), np.arange(dim)))


class Equal(Spec):
    """Every two inputs have correlation rho."""

    kind: Literal["equal"]
    rho: Correlation
    """The correlation of any two inputs."""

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
    """How fast the variances fall."""

    def covariance(self, dim: int) -> Array:
        return np.diag(np.arange(1.0, dim + 1) ** -self.decay)


class Given(Spec):
    """Any positive definite covariance matrix."""

    kind: Literal["matrix"]
    rows: Rows
    """The rows of the covariance matrix."""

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
    """The keys that every design has, and what a kind of design must provide."""

    kind: str
    sampling: Literal["fixed", "random"] = "fixed"
    """`fixed` draws the design once. `random` draws it in every replicate, and is for the kinds `gaussian`,
    `uniform` and `function`."""
    scale: Literal["none", "unit_variance", "unit_length"] = "none"
    """Centres the inputs that vary, and scales them to unit variance (divisor n) or unit length. The features, the
    truth and the noise all see the scaled inputs."""
    can_be_redrawn: ClassVar[bool] = False  # whether `sampling: random` is possible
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
        """The numbers of rows and of inputs, which are known before any data are drawn."""
        raise NotImplementedError

    def population(self, seed: int) -> Population | None:
        """Return the distribution of the rows, if there is one. The seed is that of all that is drawn once."""
        return None

    def table(self) -> Table | None:
        """Return the table that the design was read from, if any."""
        return None

    def sources(self) -> dict[str, dict[str, Any]]:
        """Return what a result records of the design's data files, by their names."""
        return {}

    def inputs(self, seed: int) -> Array:
        """Return the rows of the fixed design, unscaled."""
        population = self.population(seed)
        assert population
        return population.sample(self.shape[0], seed, "inputs")

    def names(self) -> tuple[str, ...]:
        """Return the names of the inputs."""
        dim = self.shape[1]
        return ("x",) if dim == 1 else tuple(f"x{column + 1}" for column in range(dim))


class GaussianDesign(Design):
    """Rows drawn from a normal distribution with mean 0."""

    kind: Literal["gaussian"]
    n: Size
    """The number of rows."""
    dim: Size = 1
    """The number of inputs."""
    correlation: CorrelationSpec | None = None
    """How the inputs are correlated. By default they are independent, with variance 1."""
    can_be_redrawn = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, self.dim

    def population(self, seed: int) -> Population:
        if self.correlation is None:
            return Normal(self.dim, np.eye(self.dim), None)
        covariance = self.correlation.covariance(self.dim)
        try:
            return Normal(self.dim, covariance, np.linalg.cholesky(covariance))
        except np.linalg.LinAlgError:
            raise SettingError(
                "design.correlation",
                "is not positive definite. Weaken it, or give exactly collinear columns as kind: matrix.",
            ) from None


class _Interval(Design):
    """A design whose inputs lie between low and high."""

    n: Size
    """The number of rows."""
    low: Number = 0.0
    """The lower end of each input's range."""
    high: Number = 1.0
    """The upper end of each input's range."""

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
    """The number of inputs."""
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
    """A function that returns the inputs, of shape (n, dim). In YAML, give its dotted name."""
    # Its width, and so its memory, is known only once it has been called.
    n: Annotated[Count, Field(le=10**7)]
    """The number of rows."""
    params: Params | None = None
    """Further keyword arguments for the function."""
    can_be_redrawn = True
    has_density = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, DesignCalls(self.function, self.params).trial(self.n).shape[1]

    def population(self, seed: int) -> Population:
        draws = DesignCalls(self.function, self.params)
        draws.dim = dim = self.shape[1]
        draws.require_same(draws.trial(self.n), draws.trial(self.n))
        return UserPopulation(dim=dim, n=self.n, draws=draws, seed=seed)


class DataDesign(Design):
    """The rows of a data function's X. A config cannot name this kind: `ProblemSpec` makes it of `data`."""

    kind: Literal["function"] = "function"
    sampling: Literal["random"] = "random"
    function: Function
    params: Params | None = None

    can_be_redrawn = True
    has_density = False

    @property
    def shape(self) -> tuple[int, int]:
        n, dim = DataCalls(self.function, self.params).trial()["X"].shape
        return n, dim

    def population(self, seed: int) -> Population:
        return TrialRows.of(DataCalls(self.function, self.params))


class Matrix(Design):
    """Inputs written out row by row."""

    kind: Literal["matrix"]
    rows: Rows
    """The rows, each a list with one number for each input."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    def inputs(self, seed: int) -> Array:
        return np.array(self.rows)


def _source(value: Any) -> Source:
    """Return a table's path or DataFrame. A path stays relative, until the study knows its config's folder."""
    if names_a_frame(value):
        raise ValueError(
            f"{value} stands for a DataFrame, which a stored config does not hold. Give a file, or from Python "
            "the DataFrame itself."
        )
    try:
        return Path(value) if isinstance(value, str | Path) else as_source(value)
    except InputError as error:
        raise ValueError(str(error)) from None


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _no_row_number(value: Any) -> Any:
    """Refuse a number for `header`, because to pandas `header=0` means the first row, and not false."""
    if type(value) is int:
        raise ValueError(f"is true or false, not {value}. Titles above a header are skipped anyway.")
    return value


_ITEM = {"type": ["string", "number", "boolean"]}
_Texts = Annotated[
    tuple[Text, ...],
    BeforeValidator(_as_list),
    WithJsonSchema({"anyOf": [_ITEM, {"type": "array", "items": _ITEM}]}),
]
_Source = Annotated[
    Source,
    PlainValidator(_source),
    PlainSerializer(str, when_used="json"),
    WithJsonSchema({"type": "string", "format": "path"}),
]


class TableDesign(Design):
    """The columns of a text file or a workbook. From Python, `path` may be a pandas DataFrame."""

    kind: Literal["table"]
    path: _Source
    """The file, relative to the config."""
    response: Text | None = None
    """The column to predict."""
    columns: _Texts | None = None
    """The inputs, in order. By default they are all other columns of numbers or categories."""
    sheet: int | str | None = None
    """A workbook's sheet, by name or by position from 1."""
    missing: Literal["error", "drop"] = "error"
    """Whether incomplete rows are an error, or are dropped and counted."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the file leaves it ambiguous."""
    categories: Literal["code", "omit"] | None = None
    """`code`, the default, makes inputs of text and true/false columns. `omit` leaves them out."""
    exclude: _Texts | None = None
    """Columns to leave out."""
    na_values: _Texts | None = None
    """Further words or numbers that mark a missing value, such as -999."""
    header: Annotated[bool, BeforeValidator(_no_row_number)] | None = None
    """False for a file without column names. Its columns are then named 1, 2, …"""
    encoding: Text | None = None
    """A text file's encoding, such as `cp1250`. By default it is detected."""
    frees_intercept = True

    def seen_from(self, folder: Path) -> "TableDesign":
        """Return the same design, with its path resolved from this folder."""
        if isinstance(self.path, Frame):
            return self
        return self.model_copy(update={"path": (folder / self.path.expanduser()).resolve()})

    def table(self) -> Table:
        options = {option.name: getattr(self, option.name) for option in fields(Options)}
        try:
            if isinstance(self.path, Path):
                self.path.stat()
            return cached_table(self.path, Options.of(**options))
        except OSError as error:
            problem = f"cannot read {self.path}: {error.strerror}. Paths are relative to the config file."
            raise SettingError("design.path", problem) from None
        except InputError as error:
            raise SettingError("design", str(error)) from None

    @property
    def shape(self) -> tuple[int, int]:
        n, dim = self.table().inputs.shape
        return n, dim

    def inputs(self, seed: int) -> Array:
        return self.table().inputs

    def names(self) -> tuple[str, ...]:
        return self.table().names

    def sources(self) -> dict[str, dict[str, Any]]:
        table = self.table()
        source = {
            "sha256": table.digest,
            "columns": table.names,
            "response": table.response_name,
            "left_out": table.left_out,
            "dropped_rows": table.dropped_rows,
            "missing": {gap.column: gap.missing for gap in table.gaps},
            "baselines": {coding.column: coding.baseline for coding in table.codings},
        }
        return {table.source: source}


if TYPE_CHECKING:
    DesignSpec = Design
else:
    DesignSpec = by_kind(GaussianDesign, Uniform, EvenGrid, Matrix, TableDesign, FunctionDesign)
