"""Ridge regression along a path of penalties."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from biasvar._claims import PenaltyUnit, RidgeClaim
from biasvar._estimators.base import Fitter, LinearEstimator, Setting, spectral_fitter
from biasvar._estimators.penalties import as_alpha, check_df, shrinkage, spanning_alphas
from biasvar._estimators.tridiagonal import accelerated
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

    def prepare(self, setting: Setting) -> Fitter:
        intercept, sigma = self.frees_intercept(setting), setting.sigma
        unit, values = self._penalty(setting, intercept)
        claim = RidgeClaim(intercept=intercept, unit=unit, values=values)
        path = _coordinates(unit, values, setting, intercept)
        fitter = spectral_fitter(
            lambda s: shrinkage(s[:, None], as_alpha(unit, values, s, sigma)), claim, path
        )
        return fitter if unit == "df" else accelerated(fitter, path["alpha"], setting)

    def _penalty(self, setting: Setting, intercept: bool) -> tuple[PenaltyUnit, Array]:
        if self.df is not None:
            check_df(grid_values(self.df), setting, intercept)
            return "df", grid_values(self.df)
        if self.alpha is not None:
            return "alpha", grid_values(self.alpha)
        if self.lam is not None:
            return "lambda", grid_values(self.lam)
        bound = setting.landmark(intercept)
        bound = bound if np.isfinite(bound) else np.nan
        values = spanning_alphas(setting, intercept, bound * setting.sigma**2) / setting.sigma**2
        if np.isfinite(bound):
            values[np.argmin(np.abs(np.log(values / bound)))] = bound
        return "lambda", values


def _coordinates(unit: PenaltyUnit, values: Array, setting: Setting, intercept: bool) -> dict[str, Array]:
    s = setting.designs.spectrum(intercept).s
    alpha = as_alpha(unit, values, s, setting.sigma)[0]
    df = shrinkage(s, alpha)[0].sum(axis=-1)
    slopes = setting.p - (intercept and setting.designs.constant is not None)
    weakest = s[0, -1] if s.shape[-1] == slopes else 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        condition = np.where(np.isinf(alpha), 1, (s[0, 0] ** 2 + alpha) / (weakest**2 + alpha))
    if setting.random:
        df = condition = np.full(len(values), np.nan)
        alpha = df if unit == "df" else alpha
    given = {"lam" if unit == "lambda" else unit: values}
    return (
        given
        | {"lam": alpha / setting.sigma**2, "alpha": alpha, "df": df, "condition_number": condition}
        | given
    )
