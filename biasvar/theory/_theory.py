"""The way into theory for a study: from what an estimator says of itself to the exact values of its metrics.

Given the designs, an affine claim has a law (`_law`). On a fixed design that gives every exact value, and over random
ones there is at most a closed form (`_random_designs`). An estimator's statements add the values of its intervals
(`_intervals`), or those of the lasso and James-Stein (`_sparse_risk`).

All of this assumes y = E y + ε and one θ₀. `_glm_law` and `_prior` have the subclasses of `Theory` that do not.
"""

from collections.abc import Sequence

import numpy as np

from biasvar._claims.estimators import (
    Claim,
    EndsInLeastSquares,
    IntervalStatement,
    NetOptimum,
    SmootherClaim,
    Statement,
    SteinRule,
)
from biasvar._claims.facts import Conditions, Facts, Known
from biasvar._lazy import Memo, lazy
from biasvar._results.variables import Note
from biasvar._schema import Array
from biasvar.theory._intervals import intervals_on_fixed_design, intervals_on_random_designs
from biasvar.theory._law import Law, Rounding
from biasvar.theory._modal_law import ModalLaw, ModeSpace
from biasvar.theory._modal_rounding import ModalRounding
from biasvar.theory._modes import modes_of
from biasvar.theory._random_designs import (
    claim_note,
    isotropic_limit,
    least_squares_note,
    least_squares_values,
)
from biasvar.theory._smoother_law import SmootherLaw, SmootherRounding
from biasvar.theory._sparse_risk import net_values, stein_note, stein_values
from biasvar.theory._svd import directions, drawn_directions


class Laws:
    """The laws of any claims on the same designs. Each is worked out once, and each design is decomposed once."""

    def __init__(self, facts: Facts, conditions: Conditions, root: Array, svds: Memo | None = None) -> None:
        self._facts, self.conditions, self._root = facts, conditions, root
        self.svds = svds or Memo()  # laws that differ only in θ₀ may share these
        self._spaces, self._laws, self._roundings = Memo(), Memo(), Memo()

    def law(self, claim: Claim) -> Law:
        """Return the exact law of an estimator that makes this claim."""
        return self._laws.get(claim, lambda: self._new_law(claim))

    def rounding(self, claim: Claim) -> Rounding:
        """Return how far double precision lets a correct fit stray from the claim's law."""
        if isinstance(law := self.law(claim), SmootherLaw):
            return self._roundings.get(claim, lambda: SmootherRounding(law))
        return self.modal_rounding(claim)

    def modal_law(self, claim: Claim) -> ModalLaw:
        """Return the law of a claim that is known to have modes, such as ridge's."""
        law = self.law(claim)
        assert isinstance(law, ModalLaw)
        return law

    def modal_rounding(self, claim: Claim) -> ModalRounding:
        """Return the rounding of a claim that is known to have modes."""
        return self._roundings.get(claim, lambda: ModalRounding(self.modal_law(claim)))

    def _new_law(self, claim: Claim) -> Law:
        facts, given, intercept = self._facts, self.conditions, claim.intercept
        if isinstance(claim, SmootherClaim):
            return SmootherLaw(facts=facts, given=given, root=self._root, claim=claim)
        decompose = directions if facts.fixed else drawn_directions
        design = self.svds.get(intercept, lambda: decompose(given.phi, intercept, facts.constant))
        modes = modes_of(claim, design, facts.noise.sigma)
        space = self._spaces.get(
            intercept if modes.basis is design.w else claim,
            lambda: ModeSpace(facts, given, self._root, design, modes, intercept),
        )
        return ModalLaw(claim, modes, space)


class Theory:
    """All that theory says of one problem with additive noise. Nothing is worked out until it is asked for."""

    def __init__(self, facts: Facts) -> None:
        self.facts, self._known = facts, Memo()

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
        """Return the laws conditional on these designs, and on any mixing of the noise."""
        assert not self.facts.noise.unknown, "a law needs the noise's covariance"
        return Laws(self.facts, conditions, self.root)

    def hand_over(self) -> "Theory":
        """Return a new theory of the same problem, which takes the laws that this one has worked out so far.

        They are then freed with the new one, while this one lives on in a study's plan.
        """
        heir = type(self)(self.facts)
        for name in ("root", "fixed"):
            if (value := vars(self).pop(name, None)) is not None:
                vars(heir)[name] = value
        return heir

    def known(
        self, claim: Claim | None, statements: Sequence[Statement], size: int, with_covariance: bool = False
    ) -> Known:
        """Return the exact values of an estimator's metrics, along a path with `size` values."""
        key = claim, tuple(statements), size, with_covariance
        return self._known.get(key, lambda: self._work_out(*key))

    def limits(self, claim: Claim | None) -> Known:
        """Return the values that the metrics tend to as n and p grow together."""
        return Known(values=isotropic_limit(self.facts, claim, self.root) if claim else {})

    def _work_out(
        self, claim: Claim | None, statements: Sequence[Statement], size: int, with_covariance: bool
    ) -> Known:
        facts, note = self.facts, np.full(size, claim_note(self.facts, claim))
        if facts.noise.unknown:
            return Known(note=note)
        values: dict[str, Array] = {}
        if claim and facts.fixed:
            values |= self.fixed.law(claim).exact_values(with_covariance)
        elif claim:
            values |= least_squares_values(facts, claim, self.root, with_covariance)
        for statement in statements:
            values |= self._stated_values(statement, claim, with_covariance)
            note = np.maximum(note, stated_note(statement, facts))
        if facts.truth.theta is None and "bias" in values:
            # Where the truth is outside the model, a law measures the coefficients from 0.
            mean = values.pop("bias")
            if claim and facts.truth.has_targets:
                values["bias"] = mean - facts.truth.targets(claim.intercept)
        return Known(values=values, note=note)

    def _stated_values(
        self, statement: Statement, claim: Claim | None, with_covariance: bool
    ) -> dict[str, Array]:
        """Return the exact values that follow from a statement, by metric, with NaN where theory is silent."""
        facts = self.facts
        match statement:
            case IntervalStatement() if claim:  # slow, and so kept for a rival that asks again
                return self._known.get(statement, lambda: self._interval_values(statement, claim))
            case NetOptimum():
                return net_values(statement, facts, self.root, with_covariance)
            case SteinRule():
                return stein_values(statement, facts, self.root, with_covariance)
        return {}

    def _interval_values(self, statement: IntervalStatement, claim: Claim) -> dict[str, Array]:
        if not (statement.kind and claim.is_linear_model and self.facts.truth.has_targets):
            return {}
        with np.errstate(all="ignore"):
            if self.facts.fixed:
                return intervals_on_fixed_design(statement, self.fixed.rounding(claim))
            return intervals_on_random_designs(statement, claim, self.facts, self.root)


def stated_note(statement: Statement, facts: Facts) -> Note | Array:
    """Return what a statement implies for the tails of the losses: one note, or one for each path value."""
    match statement:
        case EndsInLeastSquares():
            return np.where(statement.points, least_squares_note(facts, statement.intercept), Note.NONE)
        case SteinRule():
            return stein_note(statement, facts)
    return Note.NONE
