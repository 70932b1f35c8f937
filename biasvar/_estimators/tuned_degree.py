"""Least squares at the polynomial degree that validates best.

The candidate degrees make a path of nested fits, from which the wrapper of tuning.py keeps one.
"""

from functools import partial
from typing import Any, Literal

import numpy as np

from biasvar._errors import SettingError
from biasvar._estimators.base import (
    Context,
    Execution,
    Fits,
    PreparedEstimator,
)
from biasvar._estimators.batch import Batch, Projection
from biasvar._estimators.filters import filtered_fits
from biasvar._estimators.tuning import ByFolds, best_of
from biasvar._estimators.validation import Validating
from biasvar._schema import Array, WholeGrid, grid_values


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
        return best_of(every_degree, ByFolds(splits), context)


def _fit_degrees(widths: Array, intercept: bool, batch: Batch) -> Fits:
    """Return least squares on each of these numbers of leading columns, as a path."""
    designs, each = batch.designs, []
    for width in widths:
        leading = designs.memo.get(("leading columns", width), partial(designs.leading, width))
        data = Projection(leading.spectrum(intercept), batch.y, intercept)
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
        rss=np.dstack([fits.rss for fits in each]),
        unit_variance=lambda: padded([fits.unit_variance() for fits in each if fits.unit_variance]),
    )
