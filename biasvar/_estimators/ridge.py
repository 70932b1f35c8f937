"""Ridge regression at given penalties, and two close relatives: least squares inside a ball, and Liu's estimator.

Ridge at a penalty that is chosen from the data is in tuned_ridge.py.
"""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from biasvar._claims.estimators import LiuClaim, PenaltyUnit, RidgeClaim
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Execution, Fits, PreparedEstimator, Search, Traits
from biasvar._estimators.batch import Batch, Projection
from biasvar._estimators.filters import (
    NEWTON_STEPS,
    as_alpha,
    candidate_alphas,
    check_df,
    ridge_fits,
    shrinkage,
    spanning_alphas,
    spectral_estimator,
)
from biasvar._estimators.likelihood.estimators import prepare_ridge
from biasvar._estimators.standardize import Penalised
from biasvar._schema import Array, Grid, Span, grid_values


class Ridge(Penalised):
    """Ridge regression: θ = (αI + ΦᵀΦ)⁻¹Φᵀy, where α = σ²λ.

    For binomial and Poisson responses, θ minimises −ℓ + α‖θ‖²/2, and `lambda` is the same as `alpha`.
    """

    kind: Literal["ridge"]
    lam: Grid | None = Field(None, alias="lambda")
    """The penalties λ. If no penalty is given, a grid runs from almost no shrinkage to almost complete shrinkage."""
    alpha: Grid | None = None
    """In place of `lambda`: the penalties α, as in scikit-learn."""
    df: Grid | None = None
    """In place of `lambda`: the effective degrees of freedom Σs²/(s² + α). It is only for Gaussian responses."""
    fits_any_family = True

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        self.one_of("lambda", "alpha", "df", required=False)
        return self

    @property
    def has_penalty(self) -> bool:
        """Whether the config gives a penalty in any unit, so that no default grid is needed."""
        return self.one_of("lambda", "alpha", "df", required=False) is not None

    def prepare_penalised(self, context: Context) -> PreparedEstimator:
        if not context.loss.is_quadratic:
            return self._by_likelihood(context)
        intercept, sigma = self.frees_intercept(context), context.sigma
        unit, values = self._penalty(context, intercept)
        claim = RidgeClaim(intercept=intercept, unit=unit, values=values)
        path = _coordinates(unit, values, context, intercept)
        prepared = spectral_estimator(
            lambda s: shrinkage(s[:, None], as_alpha(unit, values, s, sigma)), claim, path
        )
        if unit == "df":
            return replace(prepared, search=Search(extent=(0, context.rank(intercept))))
        if not self.has_penalty:
            prepared = replace(prepared, search=Search(extent=(values[0], values[-1])))
        return prepared

    def _by_likelihood(self, context: Context) -> PreparedEstimator:
        """Return ridge for binomial or Poisson responses."""
        if self.df is not None:
            raise SettingError("df", "is only for family: gaussian. Give the penalty as alpha.")
        unit, given = ("lam", self.lam) if self.alpha is None else ("alpha", self.alpha)
        return prepare_ridge(self, context, unit, None if given is None else grid_values(given))

    def _penalty(self, context: Context, intercept: bool) -> tuple[PenaltyUnit, Array]:
        """Return the unit and the values of the penalties: those of the config, or else the default grid."""
        if self.df is not None:
            check_df(grid_values(self.df), context, intercept)
            return "df", grid_values(self.df)
        if self.alpha is not None:
            return "alpha", grid_values(self.alpha)
        if self.lam is not None:
            if not context.sigma:
                raise SettingError("lambda", "is α/σ², which means nothing where σ is 0. Give alpha.")
            return "lambda", grid_values(self.lam)
        default = candidate_alphas if context.tuned else spanning_alphas
        if not context.sigma:
            return "alpha", default(context, intercept)
        return "lambda", default(context, intercept) / context.sigma**2


def _coordinates(unit: PenaltyUnit, values: Array, context: Context, intercept: bool) -> dict[str, Array]:
    """Return the path: first the penalties in their own unit, then in the others, and the condition number.

    The last is that of ΦᵀΦ + αI.
    """
    if context.random:  # whatever depends on the design differs between replicates
        df = condition = np.full(len(values), np.nan)
        alpha = df if unit == "df" else values * (context.sigma**2 if unit == "lambda" else 1.0)
    else:
        s = context.designs.spectrum(intercept).s
        alpha = as_alpha(unit, values, s, context.sigma)[0]
        df = shrinkage(s, alpha)[0].sum(axis=-1)
        weakest = s[0, -1] if s.shape[-1] == context.slope_count(intercept) else 0.0
        with np.errstate(divide="ignore", invalid="ignore"):
            condition = np.where(np.isinf(alpha), 1, (s[0, 0] ** 2 + alpha) / (weakest**2 + alpha))
    dimension = "lam" if unit == "lambda" else unit
    coordinates = {
        "lam": alpha / (context.sigma**2 or np.nan),
        "alpha": alpha,
        "df": df,
        "condition_number": condition,
    }
    del coordinates[dimension]
    return {dimension: values, **coordinates}


class Constrained(Penalised):
    """θ minimises ‖y − Φθ‖² subject to θᵀθ ≤ t: ridge, at each replicate's own multiplier α."""

    kind: Literal["constrained"]
    t: Grid
    """The limits on θᵀθ."""

    def prepare_penalised(self, context: Context) -> PreparedEstimator:
        intercept, limits = self.frees_intercept(context), grid_values(self.t)

        def fit(batch: Batch) -> Fits:
            data = batch.project(intercept)
            return ridge_fits(data, _multiplier(data, limits))

        return PreparedEstimator(
            fit=fit,
            intercept=intercept,
            path={"t": limits},
            execution=Execution(operations=500.0 * context.p * len(limits)),
        )


def _multiplier(data: Projection, limits: Array) -> Array:
    """Return the least α at which ridge has θᵀθ ≤ t, as (designs, responses, limits).

    This is Newton's method on 1/‖θ(α)‖, which is concave, so the iterates rise from 0 to the root.
    """
    s = data.spectrum.s[:, None, None]
    power, numerator = np.where(s > 0, s**2, 1), s * data.scores[:, :, None]
    radius = np.sqrt(np.where(limits > 0, limits, np.inf))
    alpha = np.zeros((*data.scores.shape[:2], len(limits)))
    for _ in range(NEWTON_STEPS):
        denominator = power + alpha[..., None]
        weights = numerator / denominator
        norm2, slope = np.vecdot(weights, weights), np.vecdot(weights, weights / denominator)
        excess = np.maximum(np.sqrt(norm2) / radius - 1, 0)
        if not np.any(excess > 1e-14):
            break
        alpha += excess * norm2 / np.where(slope > 0, slope, 1)
    return np.where(limits > 0, alpha, np.inf)


class Liu(Penalised):
    """Liu's estimator: θ = (G + I)⁻¹(G + dI)θ̂, for G = ΦᵀΦ and least squares' θ̂.

    At d = 1 it is least squares, and at d = 0 it is ridge with α = 1.
    """

    kind: Literal["liu"]
    d: Grid | None = None
    """The values of d. By default there are 11, from 0 to 1."""

    def prepare_penalised(self, context: Context) -> PreparedEstimator:
        values = grid_values(Span(linear=(0, 1), num=11) if self.d is None else self.d)

        def filter(s: Array) -> tuple[Array, Array]:
            power, d = s[:, None] ** 2, values[:, None]
            return (power + d) / (power + 1), (1 - d) / (power + 1)

        claim = LiuClaim(intercept=self.frees_intercept(context), d=values)
        return replace(
            spectral_estimator(filter, claim, {"d": values}),
            search=Search(flexibility=values, extent=(0, 1)),
            traits=Traits(counts_df=True),
        )
