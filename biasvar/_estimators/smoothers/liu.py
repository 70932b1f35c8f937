"""Liu's estimator, which blends least squares with ridge."""

from dataclasses import replace
from typing import Literal

from biasvar._claims import LiuClaim
from biasvar._estimators.base import LinearEstimator
from biasvar._estimators.fitter import Context, Fitter
from biasvar._estimators.linalg.filters import spectral_fitter
from biasvar._schema import Array, Grid, Span, grid_values


class Liu(LinearEstimator):
    """θ = (G + I)⁻¹(G + dI)θ_OLS, for G = ΦᵀΦ. At d = 1 it is least squares, and at d = 0 ridge with α = 1."""

    kind: Literal["liu"]
    d: Grid | None = None

    def prepare(self, context: Context) -> Fitter:
        values = grid_values(Span(linear=(0, 1), num=11) if self.d is None else self.d)

        def filter(s: Array) -> tuple[Array, Array]:
            power, d = s[:, None] ** 2, values[:, None]
            return (power + d) / (power + 1), (1 - d) / (power + 1)

        claim = LiuClaim(intercept=self.frees_intercept(context), d=values)
        return replace(
            spectral_fitter(filter, claim, {"d": values}), flexibility=values, extent=(0, 1), counts_df=True
        )
