"""The James-Stein estimator, which shrinks least squares by one factor that it estimates from the data."""

from functools import partial
from typing import Literal

import numpy as np

from biasvar._claims.estimators import SteinRule
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Fits, PreparedEstimator, Traits
from biasvar._estimators.batch import Batch
from biasvar._estimators.filters import filtered_fits
from biasvar._estimators.spec import LinearEstimator

LEAST_RANK = 3
# An explained sum of squares below this share of the RSS is the rounding of 0, which discrete data can give.
NOTHING = 1e-26


class JamesStein(LinearEstimator):
    """θ = (1 − (k − 2)·RSS/((m + 2)‖Φθ̂‖²))·θ̂, for least squares' θ̂ of rank k with m residual degrees of freedom.

    A free intercept is not shrunk.
    """

    has_affine_coefficients = False

    kind: Literal["james_stein"]
    positive: bool = False
    """Whether a negative factor becomes 0."""

    def prepare(self, context: Context) -> PreparedEstimator:
        intercept = self.frees_intercept(context)
        rank, rows = len(context.singular_values(intercept)), context.n - 1 if intercept else context.n
        if rank < LEAST_RANK:
            raise SettingError(
                "kind",
                f"james_stein needs at least {LEAST_RANK} independent columns to shrink, but the design has "
                f"{rank}. Add features, or use ridge.",
            )
        if rank >= rows:
            raise SettingError(
                "kind",
                "james_stein estimates the noise from the residuals of least squares, which fits these "
                f"{context.n} rows exactly. Add rows, or use fewer features.",
            )
        return PreparedEstimator(
            fit=partial(_fit, intercept=intercept, positive=self.positive),
            intercept=intercept,
            # The plain factor has no lower bound.
            traits=Traits(selects=self.positive, light_tailed=self.positive),
            statements=(SteinRule(intercept=intercept, positive=self.positive),),
        )


def _fit(batch: Batch, *, intercept: bool, positive: bool) -> Fits:
    """Return least squares shrunk by each replicate's own factor."""
    data = batch.project(intercept)
    rank = data.spectrum.rank[:, None]
    residual_df = (data.n - 1 if intercept else data.n) - rank
    explained = np.vecdot(data.scores, data.scores)
    explained = np.where(explained > NOTHING * data.rss, explained, 0)
    lost = np.maximum(rank - 2, 0) * data.rss / ((residual_df + 2) * explained)
    lost[data.rss == 0] = 0  # without noise there is nothing to shrink; a constant y would give 0/0
    if positive:
        lost = np.minimum(lost, 1)
    lost = lost[..., None, None]  # the same in every direction
    return filtered_fits(data, 1 - lost, lost)
