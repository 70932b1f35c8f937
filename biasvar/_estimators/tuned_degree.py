"""Least squares at the polynomial degree that validates best."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from biasvar._errors import SettingError
from biasvar._estimators.base import (
    Candidates,
    Choice,
    Context,
    Execution,
    Fits,
    PreparedEstimator,
)
from biasvar._estimators.batch import Batch, FurtherRows, Projection
from biasvar._estimators.filters import filtered_fits
from biasvar._estimators.tuned_ridge import held_out
from biasvar._estimators.validation import Splits, Validating
from biasvar._schema import Array, WholeGrid, grid_values


class TunedDegree(Validating):
    """The degree with the least validation error, refitted on all rows. Higher coefficients are 0."""

    kind: Literal["tuned_degree"]
    degree: WholeGrid
    by: Literal["holdout", "kfold"] = "kfold"

    def prepare(self, context: Context) -> PreparedEstimator:
        intercept, degrees = self.frees_intercept(context), np.sort(grid_values(self.degree, whole=True))
        if context.degrees is None or max(context.degrees) < degrees[-1]:
            raise SettingError(
                "degree",
                "picks from the columns of polynomial features, which must reach the highest candidate. "
                f"Set features: {{kind: polynomial, degree: {degrees[-1]}}}.",
            )
        widths = np.searchsorted(context.degrees, degrees, side="right")
        splits = self.splits(context)
        assert splits
        selection = _Selection(degrees, widths, intercept, splits)
        return PreparedEstimator(
            fit=selection.fit,
            intercept=intercept,
            candidates=Candidates(name="degree", values=degrees, searched=True),
            execution=Execution(
                operations=5 * context.n * context.p**2 * len(degrees) * len(splits.held),
            ),
        )


@dataclass(frozen=True)
class _Selection:
    degrees: Array
    widths: Array  # the number of columns for each degree
    intercept: bool
    splits: Splits

    def _projected(self, batch: Batch, width: int) -> Projection:
        """Return the responses in the singular basis of the first columns."""
        designs = batch.designs.memo.get(("leading columns", width), lambda: batch.designs.leading(width))
        return Projection(designs.spectrum(self.intercept), batch.y, self.intercept)

    def _held_out(self, training: Batch, rows: FurtherRows) -> Array:
        errors = []
        for width in self.widths:
            narrow = replace(rows, points=replace(rows.points, phi=rows.points.phi[..., :width]))
            errors.append(held_out(self._projected(training, width), np.zeros((1, 1)), narrow))
        return np.concatenate(errors, axis=-1)

    def fit(self, batch: Batch) -> Fits:
        shape = (*batch.y.shape[:2], 1)
        criterion = self.splits.errors(batch, self._held_out, len(self.widths)) @ self.splits.weights
        refits = tuple(
            filtered_fits(self._projected(batch, width), np.ones(1), np.zeros(1)) for width in self.widths
        )
        index = criterion.argmin(axis=-1)
        theta, level, rss = np.zeros((*shape, batch.designs.phi.shape[-1])), np.zeros(shape), np.zeros(shape)
        for candidate, (fits, width) in enumerate(zip(refits, self.widths, strict=True)):
            assert fits.theta is not None and fits.intercept is not None
            chosen = index == candidate
            theta[chosen, :, :width], level[chosen], rss[chosen] = (
                values[chosen] for values in (fits.theta, fits.intercept, fits.rss)
            )
        return Fits(
            theta=theta,
            intercept=level,
            rss=rss,
            unit_variance=lambda: self._unit_variance(refits, index, theta.shape[-1]),
            choice=Choice(value=self.degrees[index], index=index, criterion=criterion),
        )

    def _unit_variance(self, refits: tuple[Fits, ...], index: Array, p: int) -> Array:
        """That of each replicate's chosen degree, with 0 for the higher coefficients."""
        found = np.zeros((*index.shape, 1, p))
        for candidate, (fits, width) in enumerate(zip(refits, self.widths, strict=True)):
            assert fits.unit_variance
            chosen = index == candidate
            found[chosen, :, :width] = np.broadcast_to(fits.unit_variance(), (*index.shape, 1, width))[chosen]
        return found
