"""Penalised estimators, and their key `standardize`, which fits them on columns with a standard deviation of 1.

An estimator subclasses `Penalised` and never learns whether its columns were scaled. The scales are taken from the
rows of each fit, so no held-out row enters them. The columns are centred by the free intercept, and the coefficients
are given in the original units.
"""

from dataclasses import replace
from functools import partial
from typing import final

import numpy as np

from biasvar._claims.estimators import Claim, StandardizedClaim
from biasvar._estimators.base import Context, Fit, Fits, PreparedEstimator, fit_rescaled
from biasvar._estimators.batch import Batch, Columns, Designs
from biasvar._estimators.spec import LinearEstimator
from biasvar._schema import Array


class Penalised(LinearEstimator):
    """A linear estimator that shrinks, so that its fit depends on the units of the columns."""

    standardize: bool | None = None
    """Whether to penalise columns that are scaled to unit variance, as glmnet does. The coefficients keep the
    original units. It is false by default."""

    @property
    def standardizes(self) -> bool:
        return bool(self.standardize)

    def frees_intercept(self, context: Context) -> bool:
        """Return whether it fits an unpenalised intercept. Standardising centres the columns, which takes one."""
        return (self.standardizes and self.intercept is None) or super().frees_intercept(context)

    def prepare_penalised(self, context: Context) -> PreparedEstimator:
        """Return the estimator made ready to fit whichever columns it is given.

        A subclass writes this method in place of `prepare`.
        """
        raise NotImplementedError

    @final
    def prepare(self, context: Context) -> PreparedEstimator:
        prepared = self.prepare_penalised(self.seen_by_penalty(context))
        return _standardized(prepared) if self.standardize else prepared

    def seen_by_penalty(self, context: Context) -> Context:
        """Return the context with the columns that the penalty acts on, which place any default grid."""
        if not self.standardize:
            return context
        return replace(
            context,
            designs=context.designs.scaled(to_unit_spread)[1],
            trial=context.trial and context.trial.scaled(to_unit_spread),
            for_folds=_on_unit_spread,
        )


def to_unit_spread(designs: Designs) -> Array:
    """Return 1 over each column's standard deviation (divisor n), or 1 if it has none."""
    spreads = Columns(designs, intercept=True).lengths / np.sqrt(designs.phi.shape[1])
    return 1 / np.where(spreads > 0, spreads, 1)


def _on_unit_spread(fit: Fit) -> Fit:
    return partial(fit_rescaled, fit, to_unit_spread)


def _standardized(inner: PreparedEstimator) -> PreparedEstimator:
    """Return the estimator that scales each design's columns, and then fits as `inner` does."""
    df, own_values, candidates = inner.df, inner.search.own_values, inner.candidates

    def standardized_df(batch: Batch, fits: Fits) -> Array:
        assert df
        factors = batch.designs.scaled(to_unit_spread)[0]
        return df(batch.scaled(to_unit_spread), fits.times(1 / factors))

    return replace(
        inner,
        fit=_on_unit_spread(inner.fit),
        search=replace(
            inner.search,
            own_values=own_values and (lambda batch: own_values(batch.scaled(to_unit_spread))),
        ),
        df=standardized_df if df else None,
        filter=None,
        constants={**inner.constants, "standardized": 1},
        claim=_standardized_claim(inner.claim),
        statements=tuple(replace(each, standardized=True) for each in inner.statements),
        candidates=candidates and replace(candidates, claim=_standardized_claim(candidates.claim)),
    )


def _standardized_claim(claim: Claim | None) -> Claim | None:
    # Scaled columns may be conditioned well enough to be solved through ΦᵀΦ, even if the original ones are not.
    return claim and StandardizedClaim(intercept=claim.intercept, normal_equations=True, inner=claim)
