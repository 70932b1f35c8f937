"""`standardize`: a wrapper that fits any penalised estimator on columns with a standard deviation of 1.

The scales are taken from the rows of each fit, so `tune`, which wraps this, never lets a held-out row into them.
The columns are centred by the free intercept, and coefficients are given in the original units.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from biasvar._claims.estimators import Claim, OnStandardized, StandardizedClaim
from biasvar._estimators.base import Context, Fits, PreparedEstimator
from biasvar._estimators.batch import Batch, Designs
from biasvar._estimators.criteria import degrees_of_freedom
from biasvar._estimators.sparse.columns import Columns
from biasvar._estimators.spec import Estimator
from biasvar._lazy import Memo
from biasvar._schema import Array

# Gives the factors (designs, p) by which to multiply the columns, and the designs that this makes.
Scaling = Callable[[Designs], tuple[Array, Designs]]


def to_unit_spread(designs: Designs) -> tuple[Array, Designs]:
    """Return 1 over each column's standard deviation (divisor n), or 1 if it has none, and the scaled designs."""

    def scaled() -> tuple[Array, Designs]:
        spreads = Columns(designs, intercept=True).lengths / np.sqrt(designs.phi.shape[1])
        factors = 1 / np.where(spreads > 0, spreads, 1)
        return factors, designs.times(factors)

    return designs.memo.get(to_unit_spread, scaled)


def rescaled(scaling: Scaling, batch: Batch) -> Batch:
    """Return the same data sets with their columns scaled. Estimators that scale alike share their work on them."""
    return replace(batch, designs=scaling(batch.designs)[1], memo=batch.memo.get(scaling, Memo))


def fit_rescaled(fit: Callable[[Batch], Fits], scaling: Scaling, batch: Batch) -> Fits:
    """Fit on scaled columns, and return the fits in the original units."""
    return in_original_units(fit(rescaled(scaling, batch)), scaling(batch.designs)[0])


def in_original_units(fits: Fits, factors: Array) -> Fits:
    """Return fits that were made on columns times these factors (designs, p), as fits on the columns themselves."""
    assert fits.theta is not None
    factors, variance = factors[:, None, None], fits.unit_variance
    return replace(
        fits, theta=fits.theta * factors, unit_variance=variance and (lambda: variance() * factors**2)
    )


def context_for(spec: Estimator, context: Context) -> Context:
    """Return the context with the columns that the estimator's penalty sees, which place its default grid."""
    if not spec.standardizes:
        return context
    trial = context.trial and rescaled(to_unit_spread, context.trial)
    return replace(context, designs=to_unit_spread(context.designs)[1], trial=trial)


def prepare_with_scaling(spec: Estimator, context: Context) -> PreparedEstimator:
    """Return the estimator made ready for the problem, inside this wrapper if its entry asks for that."""
    inner = spec.prepare(context_for(spec, context))
    if not spec.standardizes:
        return inner
    df, own_values, candidates = degrees_of_freedom(inner), inner.search.own_values, inner.candidates

    def standardized_df(batch: Batch, fits: Fits) -> Array:
        assert df
        factors = to_unit_spread(batch.designs)[0]
        return df(rescaled(to_unit_spread, batch), in_original_units(fits, 1 / factors))

    return replace(
        inner,
        fit=partial(fit_rescaled, inner.fit, to_unit_spread),
        search=replace(
            inner.search,
            own_values=own_values and (lambda batch: own_values(rescaled(to_unit_spread, batch))),
        ),
        df=standardized_df if df else None,
        filter=None,
        constants={**inner.constants, "standardized": 1},
        claim=_standardized(inner.claim),
        statements=tuple(OnStandardized(statement=each) for each in inner.statements),
        candidates=candidates and replace(candidates, claim=_standardized(candidates.claim)),
    )


def _standardized(claim: Claim | None) -> Claim | None:
    # Scaled columns may be conditioned well enough to be solved through ΦᵀΦ, even if the original ones are not.
    return claim and StandardizedClaim(intercept=claim.intercept, normal_equations=True, inner=claim)
