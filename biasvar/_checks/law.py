"""What the checks against an affine estimator's exact law have in common.

On a fixed design under Gaussian noise, all replicates share one law. Otherwise each of the first replicates is
standardised by its own. Either way, a check cannot pass where rounding blurs the law.
"""

from typing import TypeVar

import numpy as np

from biasvar._checks.base import Check, Comparison, Evidence, EvidenceStatus
from biasvar._checks.subsample import has_few_designs_checked, subsample_of
from biasvar._claims.estimators import Claim, Probed, stated
from biasvar._metrics.accumulators import Accumulator, Total
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.scoring import replicates_last
from biasvar._metrics.subject import Subject
from biasvar._schema import Array
from biasvar.theory._law import Law, Rounding
from biasvar.theory._modal_law import ModalLaw
from biasvar.theory._theory import Theory

T = TypeVar("T", bound=Accumulator)


class Checked:
    """The first `count` replicates of a batch, beside their laws. Arrays are (designs, responses, path)."""

    def __init__(self, scored: ScoredFits, subject: Subject, theory: Theory, count: int) -> None:
        self.scored, self.subject, self.count = scored, subject, count
        if theory.facts.one_law:
            self.laws = theory.fixed
        else:
            self.laws = scored.shared.get(
                (theory, count), lambda: theory.given(scored.draws.conditions.first(count))
            )
        self.claim = claim_of(self.subject)
        designs = 1 if theory.facts.fixed else count
        self.shape = (designs, count // designs, self.subject.size)

    @property
    def law(self) -> Law:
        """The estimator's law on each of these designs."""
        return self.laws.law(self.claim)

    @property
    def modal_law(self) -> ModalLaw:
        """The same, for an estimator that is known to have modes."""
        return self.laws.modal_law(self.claim)

    @property
    def rounding(self) -> Rounding:
        """How far double precision lets a correct fit stray from that law."""
        return self.laws.rounding(self.claim)

    def arranged(self, values: Array) -> Array:
        """Return an observer's values (path, …, replicates) as (designs, responses, path, …)."""
        return np.moveaxis(values[..., : self.count], -1, 0).reshape(*self.shape, *values.shape[1:-1])

    def standardised(self, less_noise: bool = False) -> tuple[Array, Array]:
        """Return the fits as standard normals, and how far they stray where the law has no variance.

        With `less_noise`, what theory makes of each replicate's noise is taken out, which should leave zeros.
        """
        fits, draws, count = self.scored.fits, self.scored.draws, self.count
        # The law is for one θ₀. Where a replicate has another, what theory makes of the gap is always taken out.
        known = (
            draws.y if less_noise else draws.conditions.own_mean if self.subject.facts.truth.varies else None
        )
        return self.rounding.standardise_fits(
            noise=None if known is None else known[:count, :count] - self.laws.conditions.mean[:, None],
            estimates=None if fits.theta is None else self.arranged(self.scored.estimates),
            predictions=None
            if fits.predictions is None
            else self.arranged(replicates_last(fits.predictions)),
        )

    @property
    def doubtful(self) -> Array:
        """A mask of the fits whose law double precision cannot work out."""
        return np.broadcast_to(self.rounding.doubtful[:, None], self.shape)

    @property
    def valid(self) -> Array:
        """A mask of the fits that can be tested."""
        if self.scored.valid is None:
            return ~self.doubtful
        return ~self.doubtful & self.arranged(self.scored.valid)


class LawObserver(Observer[T]):
    """An observer of the replicates that are checked one by one."""

    def __init__(self, subject: Subject, theory: Theory) -> None:
        self.limit, self._subject, self._theory = checked_replicates(subject), subject, theory

    def observe(self, scored: ScoredFits) -> T | None:
        return self.compare(Checked(scored, self._subject, self._theory, scored.before(self.limit)))

    def compare(self, checked: Checked) -> T | None:
        """Return the sums to keep from these replicates, or None if there are none."""
        raise NotImplementedError


def checked_replicates(subject: Subject) -> float:
    """Return how many of the first replicates are held to their law one by one."""
    if subject.prepared.claim is None:
        return 0
    if not subject.facts.one_law:
        return subsample_of(subject)
    # Factored fits with one law are checked at the end, from the moments of their scores.
    return 0 if subject.factored else np.inf


def claim_of(subject: Subject) -> Claim:
    """Return the claim of an estimator that is known to make one."""
    assert subject.prepared.claim
    return subject.prepared.claim


# A check cannot pass if rounding blurs more than this share of the designs.
BLURRED_SHARE = 0.1

DOUBTFUL = (
    "double precision cannot tell: the design's rank or leading directions are in doubt, "
    "a kernel matrix is nearly singular, or the fit overflows"
)
UNRESOLVED = "double precision cannot tell: rounding error hides directions that carry part of the variance"
NO_CLAIM = "the estimator is not affine in y, or makes no claim"


class _BlurCounts(LawObserver[Total]):
    """Counts the replicates whose law is in doubt, those with directions that rounding hides, and all."""

    name = "blur"

    def compare(self, checked: Checked) -> Total:
        counted = [checked.doubtful, checked.valid & checked.rounding.unresolved, np.ones(checked.shape)]
        return Total(np.array(counted).sum(axis=(1, 2)))


class LawCheck(Check):
    """A check against the exact law of an affine estimator. It allows for what rounding does to that law."""

    def law_observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        """Return the observers that the check needs where replicates are checked one by one."""
        raise NotImplementedError

    def test(self, comparison: Comparison) -> list[Evidence]:
        """Return the rows for an estimator that has a law. `evidence` adds the caveats for rounding."""
        raise NotImplementedError

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        if subject.facts.noise.no_verdict or not checked_replicates(subject):
            return []
        return [_BlurCounts(subject, theory), *self.law_observers(subject, theory)]

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        rows = self._with_caveats(comparison)
        if has_few_designs_checked(comparison.subject):
            # A caveat that more replicates would remove is only a want of power.
            rows = [row._replace(implied=True, caveat="" if row.caveat_until else row.caveat) for row in rows]
        # Probing knows better why outside code has no law.
        if probed := stated(comparison.subject.prepared.statements, Probed):
            for index, row in enumerate(rows):
                if reason := probed.findings[row.point].reason:
                    rows[index] = self.without_test(row.point, reason, EvidenceStatus.NO_THEORY)
        return rows

    def _with_caveats(self, comparison: Comparison) -> list[Evidence]:
        """Return the test's rows, withheld or qualified where there is no law or rounding blurs it."""
        subject = comparison.subject
        if reason := NO_CLAIM if subject.prepared.claim is None else subject.facts.noise.no_verdict:
            return self.without_theory(subject, reason)
        doubtful, unresolved = comparison.totals.memo.get(_BlurCounts, lambda: _blurred_shares(comparison))
        scope = ""
        if not subject.facts.one_law:
            count = min(comparison.totals.replicates, checked_replicates(subject))
            scope = f" (first {count:,} replicates, each standardised by its own law)"
        if not (scope or doubtful.any() or unresolved.any()):
            return self.test(comparison)

        def qualified(row: Evidence) -> Evidence:
            if row.status == EvidenceStatus.NO_THEORY:
                return row
            if doubtful[row.point] > 1 - BLURRED_SHARE:
                return self.without_test(row.point, DOUBTFUL, EvidenceStatus.DOUBTFUL)
            if doubtful[row.point] + unresolved[row.point] > BLURRED_SHARE:
                row = row.with_caveat(UNRESOLVED)
            return row._replace(finding=row.finding + scope) if scope else row

        return [qualified(row) for row in self.test(comparison)]


def _blurred_shares(comparison: Comparison) -> tuple[Array, Array]:
    """Return the share of replicates whose law is in doubt, and that with hidden directions, along the path."""
    subject, theory = comparison.subject, comparison.theory
    if not checked_replicates(subject):
        rounding = theory.fixed.rounding(claim_of(subject))
        return rounding.doubtful[0].astype(float), rounding.unresolved[0, 0].astype(float)
    doubtful, unresolved, count = _BlurCounts(subject, theory).total(comparison.totals.tally).value
    return doubtful / count, unresolved / count
