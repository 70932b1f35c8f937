"""The ways into theory for one problem: the laws on given designs, and the values known for all of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from biasvar._claims import Claim, Conditions, Facts, Known, SmootherClaim, Statement
from biasvar._common_work import done_once_for
from biasvar._lazy import Memo, lazy
from biasvar._results.variables import Note
from biasvar._schema import Array
from biasvar.theory import _intervals, _sparse  # noqa: F401  (they register with `values_of`)
from biasvar.theory._directions import directions, drawn_directions
from biasvar.theory._law import Law, Rounding
from biasvar.theory._modal_law import ModalLaw
from biasvar.theory._random import isotropic_limit, known_on_random_designs, note_under_unknown_noise
from biasvar.theory._rounding import ModalRounding
from biasvar.theory._smoother_law import SmootherLaw
from biasvar.theory._statements import note_of, values_of


class Laws:
    """The laws of any claims on the same designs, which are decomposed once."""

    def __init__(self, facts: Facts, given: Conditions, root: Array) -> None:
        self._facts, self._given, self._root = facts, given, root
        self._designs, self._laws, self._roundings = Memo(), Memo(), Memo()

    def law(self, claim: Claim) -> Law:
        return self._laws.get(claim, lambda: self._new_law(claim))

    def rounding(self, claim: Claim) -> Rounding:
        """The claim's law, with what double precision adds to it."""
        return self._roundings.get(claim, self.law(claim).rounding)

    def modal_law(self, claim: Claim) -> ModalLaw:
        """The law of a claim that is known to have modes, such as ridge's."""
        law = self.law(claim)
        assert isinstance(law, ModalLaw)
        return law

    def modal_rounding(self, claim: Claim) -> ModalRounding:
        """The rounding of such a law, bounded mode by mode even where a coarser bound serves the other checks."""
        rounding = self.rounding(claim)
        if isinstance(rounding, ModalRounding):
            return rounding
        return self._roundings.get((ModalRounding, claim), lambda: ModalRounding(self.modal_law(claim)))

    def _new_law(self, claim: Claim) -> Law:
        if isinstance(claim, SmootherClaim):
            return SmootherLaw(facts=self._facts, given=self._given, root=self._root, claim=claim)
        phi, constant = self._given.phi, self._facts.constant
        decompose = directions if self._facts.fixed else drawn_directions
        design = self._designs.get(claim.intercept, lambda: decompose(phi, claim.intercept, constant))
        return ModalLaw(facts=self._facts, given=self._given, root=self._root, design=design, claim=claim)


class Theory:
    """All that theory says of one problem. Nothing is worked out until it is asked for."""

    def __init__(self, facts: Facts) -> None:
        self.facts, self._claimed, self._stated = facts, Memo(), Memo()

    @lazy
    def root(self) -> Array:
        """A triangle T such that the prediction loss is ‖T·[β − reference, 1]‖²."""
        test = self.facts.test
        missed = np.zeros(len(test.truth)) if self.facts.truth.theta is not None else -test.truth
        # A large offset would drown a column's spread in the factorisation, so it is put back afterwards.
        offsets = test.weights @ test.phi
        columns = np.column_stack([np.ones(len(missed)), test.phi, missed])
        columns[:, 1:-1] -= offsets
        columns *= np.sqrt(test.weights)[:, None]
        (triangle,) = done_once_for(columns, _triangle)
        triangle[0, 1:-1] += triangle[0, 0] * offsets
        return triangle

    @lazy
    def fixed(self) -> Laws:
        """The laws on the fixed design."""
        assert self.facts.fixed
        return self.given(self.facts.fixed)

    def given(self, conditions: Conditions) -> Laws:
        assert not self.facts.noise.unknown, "a law needs the noise's covariance"
        return Laws(self.facts, conditions, self.root)

    def known(
        self, claim: Claim | None, statements: Sequence[Statement], size: int, with_covariance: bool = False
    ) -> Known:
        """The exact values along a path of this size."""
        if self.facts.noise.unknown:
            return Known(note=note_under_unknown_noise(self.facts, claim, self.root, size))
        key = claim, size, with_covariance
        known = self._claimed.get(key, lambda: self._from_claim(*key))
        for statement in statements:
            further = self._stated.get(statement, partial(values_of, statement, claim, self))
            note = np.maximum(known.note, note_of(statement, self.facts))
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
        note = np.full(size, Note.NONE if self.facts.noise.finite_kurtosis else Note.HEAVY_TAILS)
        if claim is None:
            return Known(note=note)
        if self.facts.fixed:
            return Known(values=self.fixed.law(claim).exact_values(with_covariance), note=note)
        return known_on_random_designs(self.facts, claim, self.root, note)

    def limits(self, claim: Claim | None) -> Known:
        """The values that the metrics tend to as n and p grow together."""
        return Known(values=isotropic_limit(self.facts, claim, self.root) if claim else {})


def _triangle(columns: Array) -> tuple[Array]:
    return (np.asarray(np.linalg.qr(columns, mode="r")),)
