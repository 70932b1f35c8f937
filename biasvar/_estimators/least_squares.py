"""Least squares, and three simple ways to rein it in.

`PrincipalComponents` keeps only the leading singular directions, `TunedDegree` only the leading columns of a
polynomial, and `JamesStein` shrinks the whole fit by one factor.
"""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from biasvar._claims.estimators import ComponentsClaim, RidgeClaim, SteinRule
from biasvar._errors import SettingError
from biasvar._estimators.base import (
    Context,
    Execution,
    Fits,
    PreparedEstimator,
    Search,
    Traits,
)
from biasvar._estimators.batch import Batch
from biasvar._estimators.filters import filtered_fits, shrinkage, spectral_estimator
from biasvar._estimators.spec import LinearEstimator
from biasvar._estimators.standardize import Penalised
from biasvar._estimators.tuning import best_of, by_folds
from biasvar._estimators.validation import Validating
from biasvar._schema import Array, WholeGrid, grid_values

# An explained sum of squares below this share of the RSS is the rounding of 0, which discrete data can give.
NOTHING = 1e-26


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

    def prepare_penalised(self, context: Context) -> PreparedEstimator:
        counts = grid_values(self.components, whole=True)
        if counts.max() > context.p:
            raise SettingError("components", f"reaches {counts.max()}, but p is {context.p}. Stay within it.")

        def leading(s: Array) -> tuple[Array, Array]:
            kept = ((np.arange(s.shape[-1]) < counts[:, None]) & (s[:, None] > 0)).astype(float)
            return kept, 1 - kept

        claim = ComponentsClaim(intercept=self.frees_intercept(context), components=counts)
        prepared = spectral_estimator(leading, claim, {"components": counts})
        return replace(prepared, search=Search(extent=(0, context.rank(claim.intercept))))


class TunedDegree(Validating):
    """A polynomial of the degree with the least validation error, refitted on all rows. Higher coefficients are 0."""

    kind: Literal["tuned_degree"]
    degree: WholeGrid
    """The degrees to choose from. The polynomial features must reach the highest."""
    by: Literal["holdout", "kfold"] = "kfold"
    """How the validation error is measured."""

    def prepare(self, context: Context) -> PreparedEstimator:
        intercept, degrees = self.frees_intercept(context), np.sort(grid_values(self.degree, whole=True))
        if context.degrees is None or max(context.degrees) < degrees[-1]:
            raise SettingError(
                "degree",
                "picks from the columns of polynomial features, which must reach the highest candidate. "
                f"Set features: {{kind: polynomial, degree: {degrees[-1]}}}.",
            )
        widths = np.searchsorted(context.degrees, degrees, side="right")
        splits = self.cross_validation(context)
        assert splits
        every_degree = PreparedEstimator(
            fit=partial(_fit_degrees, widths, intercept),
            intercept=intercept,
            path={"degree": degrees},
            execution=Execution(operations=4.0 * context.n * context.p**2 * len(degrees)),
        )
        return best_of(every_degree, by_folds(every_degree, context, splits))


def _fit_degrees(widths: Array, intercept: bool, batch: Batch) -> Fits:
    """Return least squares on each of these numbers of leading columns, as a path."""
    designs, each = batch.designs, []
    for width in widths:
        leading = designs.memo.get(("leading columns", width), partial(designs.leading, width))
        data = Batch(designs=leading, y=batch.y).project(intercept)
        each.append(filtered_fits(data, kept=np.ones(1), lost=np.zeros(1)))

    def padded(parts: list[Any]) -> Array:
        """Join one value for each coefficient of each fit, with 0 for the columns that it leaves out."""
        joined = np.zeros((*batch.y.shape[:2], len(widths), designs.phi.shape[-1]))
        for point, (values, width) in enumerate(zip(parts, widths, strict=True)):
            joined[:, :, point, :width] = values[:, :, 0]
        return joined

    return Fits(
        theta=padded([fits.theta for fits in each]),
        intercept=np.dstack([fits.intercept for fits in each if fits.intercept is not None]),
        train_loss=np.dstack([fits.train_loss for fits in each]),
        unit_variance=lambda: padded([fits.unit_variance() for fits in each if fits.unit_variance]),
    )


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
        if (rank := context.rank(intercept)) < 3:
            raise SettingError(
                "kind",
                "james_stein needs at least 3 independent columns to shrink, but the design has "
                f"{rank}. Add features, or use ridge.",
            )
        if context.interpolates(intercept):
            raise SettingError(
                "kind",
                "james_stein estimates the noise from the residuals of least squares, which fits these "
                f"{context.n} rows exactly. Add rows, or use fewer features.",
            )
        return PreparedEstimator(
            fit=partial(_fit_stein, intercept, self.positive),
            intercept=intercept,
            # The plain factor has no lower bound.
            traits=Traits(selects=self.positive, light_tailed=self.positive),
            statements=(SteinRule(intercept=intercept, positive=self.positive),),
        )


def _fit_stein(intercept: bool, positive: bool, batch: Batch) -> Fits:
    """Return least squares shrunk by each replicate's own factor."""
    data = batch.project(intercept)
    rank, residual_df = data.spectrum.rank[:, None], data.residual_dof[:, None]
    explained = np.vecdot(data.scores, data.scores)
    explained = np.where(explained > NOTHING * data.rss, explained, 0)
    lost = np.maximum(rank - 2, 0) * data.rss / ((residual_df + 2) * explained)
    lost[data.rss == 0] = 0  # without noise there is nothing to shrink; a constant y would give 0/0
    if positive:
        lost = np.minimum(lost, 1)
    lost = lost[..., None, None]  # the same in every direction
    return filtered_fits(data, 1 - lost, lost)
