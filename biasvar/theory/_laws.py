"""The exact laws of affine estimators on one problem, each worked out once.

A claim gets a `ModalLaw` if it shrinks independent directions, and a `SmootherLaw` if it is given by its weights.
"""

import numpy as np

from biasvar._claims import Claim, Conditions, Facts, SmootherClaim
from biasvar._lazy import Memo, lazy
from biasvar._schema import Array
from biasvar.theory._law import Law, Rounding
from biasvar.theory._modal_law import ModalLaw
from biasvar.theory._modal_rounding import ModalRounding
from biasvar.theory._smoother_law import SmootherLaw, SmootherRounding
from biasvar.theory._svd import directions, drawn_directions


class Laws:
    """The laws of any claims on the same designs. Each design is decomposed once, for all of them."""

    def __init__(self, facts: Facts, given: Conditions, root: Array) -> None:
        self._facts, self.conditions, self._root = facts, given, root
        self.designs, self._laws, self._roundings = Memo(), Memo(), Memo()

    def law(self, claim: Claim) -> Law:
        """Return the exact law of an estimator that makes this claim."""
        return self._laws.get(claim, lambda: self._new_law(claim))

    def rounding(self, claim: Claim) -> Rounding:
        """Return how far double precision lets a correct fit stray from the claim's law."""
        return self._roundings.get(claim, lambda: self._new_rounding(claim))

    def modal_law(self, claim: Claim) -> ModalLaw:
        """Return the law of a claim that is known to have modes, such as ridge's."""
        law = self.law(claim)
        assert isinstance(law, ModalLaw)
        return law

    def modal_rounding(self, claim: Claim) -> ModalRounding:
        """Return the rounding of a claim that is known to have modes."""
        rounding = self.rounding(claim)
        assert isinstance(rounding, ModalRounding)
        return rounding

    def _new_rounding(self, claim: Claim) -> Rounding:
        law = self.law(claim)
        return SmootherRounding(law) if isinstance(law, SmootherLaw) else ModalRounding(self.modal_law(claim))

    def _new_law(self, claim: Claim) -> Law:
        if isinstance(claim, SmootherClaim):
            return SmootherLaw(facts=self._facts, given=self.conditions, root=self._root, claim=claim)
        phi, constant = self.conditions.phi, self._facts.constant
        decompose = directions if self._facts.fixed else drawn_directions
        design = self.designs.get(claim.intercept, lambda: decompose(phi, claim.intercept, constant))
        return ModalLaw(facts=self._facts, given=self.conditions, root=self._root, design=design, claim=claim)


class AffineTheory:
    """A problem's facts, with the laws of affine estimators on its designs."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts

    @lazy
    def root(self) -> Array:
        """The triangular T for which the prediction loss of β = [intercept, θ] is ‖T·[β − reference, 1]‖².

        TᵀT is the mean of φφᵀ over the test points, which docs/theory.md calls M. It is bordered by the intercept's
        column, and by that of a truth outside the model.
        """
        test = self.facts.test
        if test.root is not None:
            return np.pad(test.root, (0, 1))
        missed = np.zeros(len(test.truth)) if self.facts.truth.theta is not None else -test.truth
        # A large offset would drown a column's spread in the factorisation, so it is put back afterwards.
        offsets = test.weights @ test.phi
        columns = np.column_stack([np.ones(len(missed)), test.phi, missed])
        columns[:, 1:-1] -= offsets
        columns *= np.sqrt(test.weights)[:, None]
        triangle = np.asarray(np.linalg.qr(columns, mode="r"))
        triangle[0, 1:-1] += triangle[0, 0] * offsets
        return triangle

    @lazy
    def fixed(self) -> Laws:
        """The laws on the fixed design."""
        assert self.facts.fixed
        return self.given(self.facts.fixed)

    def given(self, conditions: Conditions) -> Laws:
        """Return the laws conditional on these designs. Every law is made here."""
        assert not self.facts.noise.unknown, "a law needs the noise's covariance"
        return Laws(self.facts, conditions, self.root)
