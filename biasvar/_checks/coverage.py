"""The `coverage` check: the counts of covering and of rejecting intervals, against their exact binomial laws.

It asks whether the simulation matches theory. An interval that theory says under-covers passes if it does.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._checks.base import Check, Comparison, Evidence, EvidenceStatus
from biasvar._checks.law import Checked, LawObserver
from biasvar._checks.statistics import RATE_SHIFT, binomial_p_value
from biasvar._claims.estimators import IntervalStatement, stated
from biasvar._metrics.accumulators import Moments
from biasvar._metrics.intervals import interval_totals
from biasvar._metrics.losses import fits_used
from biasvar._metrics.observers import Observer
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import CheckInfo
from biasvar._schema import Array
from biasvar.theory._intervals import BLUR, TOO_LARGE, why_no_rates
from biasvar.theory._law import RESOLVED
from biasvar.theory._theory import Theory

ACCURACY = 1e-6  # of an exact rate


class CoverageCheck(Check):
    """Tests how often each coefficient's interval covers θ₀ⱼ, and how often it excludes 0."""

    info = CheckInfo(name="coverage", label="coverage")
    sensitivity = RATE_SHIFT

    def applies(self, subject: Subject) -> bool:
        return Has.INTERVAL in subject.has

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_IntervalBlur(subject, theory)] if subject.problem.random and not _obstacle(subject) else []

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        subject = comparison.subject
        reason = _obstacle(subject)
        if not reason and "coverage" not in comparison.known.values:
            reason = TOO_LARGE
        if not reason and "coverage" not in comparison.estimates:
            reason = "the fits have no coefficients to report"
        if reason:
            return self.without_theory(subject, reason)
        counts, used = _Counts.of(comparison), fits_used(comparison.totals)
        return [self._at(point, counts, used[point], subject) for point in range(subject.size)]

    def _at(self, point: int, counts: "_Counts", used: float, subject: Subject) -> Evidence:
        """Return the row for one path value: its least likely rate, with Bonferroni's factor for the others."""
        count, hits = counts.count[point], counts.hits[point]
        chance, blur = counts.chance[point], counts.blur[point]
        blurred, known = ~(blur <= RESOLVED) & (count > 0), ~np.isnan(chance)
        tested = known & ~blurred & (count > 0)
        if not tested.any():
            if not count.any():
                return self.without_test(point, "no coefficient has an interval", EvidenceStatus.NO_THEORY)
            if subject.problem.random and not known.any():
                reason = "on a random design, coverage is known only where the fit is least squares"
                return self.without_test(point, reason, EvidenceStatus.NO_THEORY)
            reason = "double precision cannot tell: rounding error decides whether these intervals cover"
            return self.without_test(point, reason, EvidenceStatus.DOUBTFUL)
        # Moving an estimate by one standard deviation moves a rate by less than 1.
        p_values = np.where(tested, binomial_p_value(hits, count, chance, ACCURACY + 2 * blur), np.inf)
        rate, column = worst = np.unravel_index(p_values.argmin(), p_values.shape)
        parts = int(tested.sum())
        row = Evidence(
            point=point,
            check=self.name,
            finding=(
                f"of {parts} rate{'s' if parts > 1 else ''}, the least likely is that of feature {column + 1}: "
                f"{hits[worst]:,.0f} of {count[worst]:,.0f} intervals {'cover' if rate == 0 else 'exclude 0'} "
                f"({hits[worst] / count[worst]:.2%}), and theory gives {chance[worst]:.2%}"
            ),
            p_value=min(parts * p_values[worst], 1.0),
            sign=1.0 if hits[worst] >= count[worst] * chance[worst] else -1.0,
            replicates=count[tested].min(),
            dof=1,
            slack=blur[tested].max(),
            parts=parts,
        )
        left_out = blurred & known if subject.problem.random else (~tested & (count > 0))[0]
        if left_out.any():
            return row.with_caveat(_SOME_BLURRED)
        # A built-in fit has no interval only on a drawn design that does not identify it, whatever y is.
        may_lack = subject.problem.random and not subject.prepared.is_outside
        if (known & (count < used)).any() and not may_lack:
            return row.with_caveat("some fits gave no interval")
        return row


_SOME_BLURRED = "double precision cannot tell for some coefficients, which were left out"


def _obstacle(subject: Subject) -> str:
    """Return why theory can know no rate for these intervals, or "" if it may know some."""
    statement = stated(subject.prepared.statements, IntervalStatement)
    assert statement
    return why_no_rates(statement, subject.prepared.claim, subject.facts)


@dataclass(frozen=True, kw_only=True)
class _Counts:
    """The counts of intervals beside their exact chances, as (path, 2, p): coverage, and then rejection."""

    count: Array
    hits: Array
    chance: Array  # NaN where there is nothing to test
    blur: Array  # the rounding, in standard deviations of the estimate

    @classmethod
    def of(cls, comparison: Comparison) -> "_Counts":
        subject, known = comparison.subject, comparison.known.values
        gathered = interval_totals(comparison.totals)
        if subject.problem.random:
            blurs = [_IntervalBlur(subject, comparison.theory).total(comparison.totals.tally).mean] * 2
        else:
            blurs = [known[BLUR.format("coverage")], known[BLUR.format("rejection")]]
        # Where θ₀ⱼ = 0, to reject is to miss, and that is tested already.
        power = np.where(subject.theta0 == 0, np.nan, known["rejection"])
        rejecting = gathered.count - gathered.holding_zero.value
        return cls(
            count=np.stack([gathered.count] * 2, axis=1),
            hits=np.stack([gathered.holding_truth.value, rejecting], axis=1),
            chance=np.stack([known["coverage"], power], axis=1),
            blur=np.stack(blurs, axis=1),
        )


class _IntervalBlur(LawObserver[Moments]):
    """Averages over the drawn designs how far rounding may move each estimate, up to one standard deviation."""

    name = "blur of the intervals"

    def compare(self, checked: Checked) -> Moments:
        law = checked.modal_law
        sd = law.facts.noise.sigma * np.sqrt(law.gains**2 @ (law.space.basis[:, 1:] ** 2).mT)
        blur = np.fmin(checked.laws.modal_rounding(checked.claim).of_coefficients() / sd, 1)
        return Moments.of(np.moveaxis(blur, 0, -1))
