"""The way into theory for a study: from what an estimator claims to the exact values of its metrics.

An affine claim gives a law (`_laws`) on a fixed design, and at most a closed form (`_random`) on a random one.
An estimator's further statements add the exact values of its intervals (`_intervals`), or those of the lasso and
James-Stein (`_sparse`). All of this assumes y = E y + ε with additive noise.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from biasvar._claims import Claim, Facts, Known, Statement
from biasvar._claims.estimators import EndsInLeastSquares, IntervalStatement, NetOptimum, SteinRule
from biasvar._lazy import Memo
from biasvar._results.variables import Note
from biasvar._schema import Array
from biasvar.theory._intervals import interval_values
from biasvar.theory._laws import AffineTheory
from biasvar.theory._random_designs import (
    isotropic_limit,
    known_on_random_designs,
    least_squares_note,
    note_under_unknown_noise,
)
from biasvar.theory._sparse_risk import net_values, stein_note, stein_values


class Theory(AffineTheory):
    """All that theory says of one problem with additive noise. Nothing is worked out until it is asked for."""

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._claimed, self._stated = Memo(), Memo()

    def known(
        self, claim: Claim | None, statements: Sequence[Statement], size: int, with_covariance: bool = False
    ) -> Known:
        """Return the exact values of an estimator's metrics, along a path with `size` values."""
        if self.facts.noise.unknown:
            return Known(note=note_under_unknown_noise(self.facts, claim, self.root, size))
        key = claim, size, with_covariance
        known = self._claimed.get(key, lambda: self._from_claim(*key))
        for statement in statements:
            further = self._stated.get(statement, partial(_stated_values, statement, claim, self))
            note = np.maximum(known.note, stated_note(statement, self.facts))
            known = replace(known, values={**known.values, **further}, note=note)
        if (
            claim
            and self.facts.truth.theta is None
            and self.facts.truth.has_targets
            and "bias" in known.values
        ):
            # A law measures from 0 where the truth is outside the model.
            bias = known.values["bias"] - self.facts.truth.targets(claim.intercept)
            known = replace(known, values={**known.values, "bias": bias})
        elif self.facts.truth.theta is None:
            known = replace(
                known, values={name: each for name, each in known.values.items() if name != "bias"}
            )
        return known

    def _from_claim(self, claim: Claim | None, size: int, with_covariance: bool) -> Known:
        """Return the values that follow from the affine claim alone."""
        note = np.full(size, Note.NONE if self.facts.noise.finite_kurtosis else Note.HEAVY_TAILS)
        if claim is None:
            return Known(note=note)
        if self.facts.fixed:
            return Known(values=self.fixed.law(claim).exact_values(with_covariance), note=note)
        return known_on_random_designs(self.facts, claim, self.root, note)

    def limits(self, claim: Claim | None) -> Known:
        """Return the values that the metrics tend to as n and p grow together."""
        return Known(values=isotropic_limit(self.facts, claim, self.root) if claim else {})


def _stated_values(statement: Statement, claim: Claim | None, theory: AffineTheory) -> dict[str, Array]:
    """Return the exact values that follow from a statement, by metric, with NaN where theory is silent."""
    match statement:
        case IntervalStatement():
            return interval_values(statement, claim, theory)
        case NetOptimum():
            return net_values(statement, theory)
        case SteinRule():
            return stein_values(statement, theory)
    return {}


def stated_note(statement: Statement, facts: Facts) -> Note | Array:
    """Return what a statement implies for the tails of the losses: one note, or one for each path value."""
    match statement:
        case EndsInLeastSquares():
            return np.where(statement.points, least_squares_note(facts, statement.intercept), Note.NONE)
        case SteinRule():
            return stein_note(statement, facts)
    return Note.NONE
