"""Ridge regression along a path of penalties."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from biasvar._claims import PenaltyUnit, RidgeClaim
from biasvar._estimators.base import LinearEstimator
from biasvar._estimators.fitter import Context, Fitter
from biasvar._estimators.linalg.filters import spectral_fitter
from biasvar._estimators.linalg.penalties import (
    as_alpha,
    candidate_alphas,
    check_df,
    shrinkage,
    spanning_alphas,
)
from biasvar._estimators.linalg.tridiagonal import accelerated
from biasvar._schema import Array, Grid, grid_values


class Ridge(LinearEstimator):
    """θ = (αI + ΦᵀΦ)⁻¹Φᵀy, where α = σ²λ."""

    kind: Literal["ridge"]
    lam: Grid | None = Field(None, alias="lambda")
    alpha: Grid | None = None
    df: Grid | None = None

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        self.one_of("lambda", "alpha", "df", required=False)
        return self

    @property
    def has_penalty(self) -> bool:
        """Whether the config gives one."""
        return self.one_of("lambda", "alpha", "df", required=False) is not None

    def prepare(self, context: Context) -> Fitter:
        intercept, sigma = self.frees_intercept(context), context.sigma
        unit, values = self._penalty(context, intercept)
        claim = RidgeClaim(intercept=intercept, unit=unit, values=values)
        path = _coordinates(unit, values, context, intercept)
        fitter = spectral_fitter(
            lambda s: shrinkage(s[:, None], as_alpha(unit, values, s, sigma)), claim, path
        )
        if unit == "df":
            return replace(fitter, extent=(0, len(context.singular_values(intercept))))
        if not self.has_penalty:
            fitter = replace(fitter, extent=(values[0], values[-1]))
        return accelerated(fitter, path["alpha"], context)

    def _penalty(self, context: Context, intercept: bool) -> tuple[PenaltyUnit, Array]:
        if self.df is not None:
            check_df(grid_values(self.df), context, intercept)
            return "df", grid_values(self.df)
        if self.alpha is not None:
            return "alpha", grid_values(self.alpha)
        if self.lam is not None:
            return "lambda", grid_values(self.lam)
        default = candidate_alphas if context.tuned else spanning_alphas
        return "lambda", default(context, intercept) / context.sigma**2


def _coordinates(unit: PenaltyUnit, values: Array, context: Context, intercept: bool) -> dict[str, Array]:
    s = context.designs.spectrum(intercept).s
    alpha = as_alpha(unit, values, s, context.sigma)[0]
    df = shrinkage(s, alpha)[0].sum(axis=-1)
    slopes = context.p - 1 if intercept and context.designs.constant else context.p
    weakest = s[0, -1] if s.shape[-1] == slopes else 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        condition = np.where(np.isinf(alpha), 1, (s[0, 0] ** 2 + alpha) / (weakest**2 + alpha))
    if context.random:
        df = condition = np.full(len(values), np.nan)
        alpha = df if unit == "df" else alpha
    given = {"lam" if unit == "lambda" else unit: values}
    return (
        given
        | {"lam": alpha / context.sigma**2, "alpha": alpha, "df": df, "condition_number": condition}
        | given
    )
