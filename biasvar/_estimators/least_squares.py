"""Least squares on all singular directions of the design, and on only the leading ones."""

from dataclasses import replace
from typing import Literal

import numpy as np

from biasvar._claims import ComponentsClaim, RidgeClaim
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, PreparedEstimator, Search
from biasvar._estimators.filters import spectral_estimator
from biasvar._estimators.penalties import shrinkage
from biasvar._estimators.spec import LinearEstimator, Penalised
from biasvar._schema import Array, WholeGrid, grid_values


class OLS(LinearEstimator):
    """Ordinary least squares: θ minimises ‖y − Φθ‖², and has the least norm where many do."""

    kind: Literal["ols"]

    def prepare(self, context: Context) -> PreparedEstimator:
        claim = RidgeClaim(intercept=self.frees_intercept(context), unit="alpha", values=np.zeros(1))
        return spectral_estimator(lambda s: shrinkage(s[:, None], np.zeros((1, 1))), claim)


class PrincipalComponents(Penalised):
    """Principal components regression: least squares on the leading `components` singular directions of Φ."""

    kind: Literal["pcr"]
    components: WholeGrid
    """The numbers of components to keep."""

    def prepare(self, context: Context) -> PreparedEstimator:
        counts = grid_values(self.components, whole=True)
        if counts.max() > context.p:
            raise SettingError("components", f"reaches {counts.max()}, but p is {context.p}. Stay within it.")

        def leading(s: Array) -> tuple[Array, Array]:
            kept = ((np.arange(s.shape[-1]) < counts[:, None]) & (s[:, None] > 0)).astype(float)
            return kept, 1 - kept

        claim = ComponentsClaim(intercept=self.frees_intercept(context), components=counts)
        prepared = spectral_estimator(leading, claim, {"components": counts})
        return replace(prepared, search=Search(extent=(0, len(context.singular_values(claim.intercept)))))
