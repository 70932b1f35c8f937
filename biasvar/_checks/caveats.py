"""What keeps any check from passing: failed fits, and laws that rounding blurs."""

import numpy as np

from biasvar._accumulators import Total
from biasvar._checks.base import Check, Comparison, Evidence, Standing
from biasvar._checks.checked import Checked, LawObserver, claim_of
from biasvar._claims.probing import probed_in
from biasvar._claims.statements import WrittenClaim
from biasvar._engine.observers import Observer
from biasvar._engine.subject import Subject
from biasvar._metrics.base import Totals
from biasvar._metrics.losses import fits_used
from biasvar._schema import Array
from biasvar.theory._theory import Theory

# A check cannot pass if rounding blurs more than this share of the designs.
BLURRED_SHARE = 0.1

DOUBTFUL = (
    "double precision cannot tell: the design's rank or leading directions are in doubt, "
    "a kernel matrix is nearly singular, or the fit overflows"
)
UNRESOLVED = "double precision cannot tell: rounding error hides directions that carry part of the variance"
NO_CLAIM = "the estimator is not affine in y, or makes no claim"


def with_failures(rows: list[Evidence], totals: Totals) -> list[Evidence]:
    """The evidence, qualified where fits failed. The fits that happened to succeed cannot vouch for the rest."""
    used = fits_used(totals)
    failed = totals.replicates - used
    if not failed.any():
        return rows

    def qualified(row: Evidence) -> Evidence:
        k = row.point
        if row.standing == Standing.NO_THEORY:
            return row
        if used[k] < 2:
            reason = f"{failed[k]:,.0f} of {totals.replicates:,} fits failed"
            return Evidence(point=k, check=row.check, finding=reason, standing=Standing.DOUBTFUL)
        return row.with_caveat(
            f"{failed[k]:,.0f} fits failed" if failed[k] else "fits failed elsewhere on the path"
        )

    return [qualified(row) for row in rows]


def with_claim(rows: list[Evidence], subject: Subject) -> list[Evidence]:
    """Return the evidence, with what outside code claims to be. The noise does not depend on that claim."""
    for statement in subject.fitter.statements:
        if isinstance(statement, WrittenClaim):
            return [row if row.check == "noise" else row._replace(claimed=statement.text) for row in rows]
    return rows


class _Blur(LawObserver[Total]):
    """Counts the replicates whose law is in doubt, those with directions that rounding hides, and all."""

    name = "blur"

    def compare(self, checked: Checked) -> Total:
        counted = [checked.doubtful, checked.valid & checked.rounding.unresolved, np.ones(checked.shape)]
        return Total(np.array(counted).sum(axis=(1, 2)))


class LawCheck(Check):
    """A check against the exact law of an affine estimator. It allows for what rounding does to that law."""

    def law_observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        """Those that it needs where replicates are checked one by one."""
        raise NotImplementedError

    def test(self, comparison: Comparison) -> list[Evidence]:
        raise NotImplementedError

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        if subject.facts.no_verdict or not subject.checked:
            return []
        return [_Blur(subject, theory), *self.law_observers(subject, theory)]

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        rows = self._with_caveats(comparison)
        if probed := probed_in(comparison.subject.fitter.statements):  # it knows better why a law is lacking
            for index, row in enumerate(rows):
                if reason := probed.findings[row.point].reason:
                    rows[index] = self.without_test(row.point, reason, Standing.NO_THEORY)
        return rows

    def _with_caveats(self, comparison: Comparison) -> list[Evidence]:
        subject = comparison.subject
        if reason := NO_CLAIM if subject.fitter.claim is None else subject.facts.no_verdict:
            return [self.without_test(k, reason, Standing.NO_THEORY) for k in range(subject.size)]
        doubtful, unresolved = comparison.totals.memo.get(_Blur, lambda: _blurred_shares(comparison))
        scope = ""
        if not subject.facts.one_law:
            count = min(comparison.totals.replicates, subject.checked)
            scope = f" (first {count:,} replicates, each standardised by its own law)"
        if not (scope or doubtful.any() or unresolved.any()):
            return self.test(comparison)

        def qualified(row: Evidence) -> Evidence:
            if row.standing == Standing.NO_THEORY:
                return row
            if doubtful[row.point] > 1 - BLURRED_SHARE:
                return self.without_test(row.point, DOUBTFUL, Standing.DOUBTFUL)
            if doubtful[row.point] + unresolved[row.point] > BLURRED_SHARE:
                row = row.with_caveat(UNRESOLVED)
            return row._replace(finding=row.finding + scope) if scope else row

        return [qualified(row) for row in self.test(comparison)]


def _blurred_shares(comparison: Comparison) -> tuple[Array, Array]:
    """Along the path: the share of replicates whose law is in doubt, and that with hidden directions."""
    subject, theory = comparison.subject, comparison.theory
    if not subject.checked:
        rounding = theory.fixed.rounding(claim_of(subject))
        return rounding.doubtful[0].astype(float), rounding.unresolved[0, 0].astype(float)
    doubtful, unresolved, count = _Blur(subject, theory).total(comparison.totals.tally).value
    return doubtful / count, unresolved / count
