"""Covariance matrices of Gaussian inputs."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from biasvar._errors import SettingError
from biasvar._schema import Array, Correlation, Number, Rows, Spec, by_kind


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
