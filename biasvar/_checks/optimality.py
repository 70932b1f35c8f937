"""The `optimality` check: fits that are not affine, held one by one to the conditions that define them."""

from dataclasses import dataclass

import numpy as np

from biasvar._checks.base import Check, Comparison, Evidence
from biasvar._checks.subsample import subsample_of
from biasvar._claims.estimators import Optimum, SteinRule, stated_optimum
from biasvar._metrics.accumulators import Accumulator, Maximum, Total
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._results.variables import CheckInfo
from biasvar.theory._sparse_conditions import breach_of
from biasvar.theory._svd import column_units
from biasvar.theory._theory import Theory

# A fit shows nothing of its penalty if rounding is more than this share of it.
BLURRED = 0.01
# The check cannot pass if more than this share of the fits is like that.
BLURRED_SHARE = 0.1
UNRESOLVED = "double precision cannot tell: the penalty is lost in the rounding of the fits"


@dataclass(frozen=True, kw_only=True)
class _Findings(Accumulator):
    """How well the fits meet their conditions along the path, in shares of the penalty if there is one."""

    checked: Total
    breaches: Total
    blurred: Total
    largest: Maximum
    rounding: Maximum


class _OptimalityObserver(Observer[_Findings]):
    """Holds each of the first fits to its optimality conditions."""

    name = "optimality conditions"

    def __init__(self, subject: Subject) -> None:
        statement = stated_optimum(subject.prepared.statements)
        assert isinstance(statement, Optimum)
        self.statement, self.limit = statement, subsample_of(subject)

    def observe(self, scored: ScoredFits) -> _Findings:
        count, fits = scored.before(self.limit), scored.fits
        assert fits.theta is not None and fits.intercept is not None
        # One of the first two axes has length 1, so this takes the first replicates of either kind of design.
        first = np.s_[:count, :count]
        phi, y = scored.draws.conditions.phi[:count], scored.draws.y[first]
        theta, intercept = fits.theta[first], fits.intercept[first]
        valid = fits.ok[first]
        if scored.valid is not None:
            valid = scored.valid.T[:count].reshape(valid.shape)
            theta, intercept = np.where(valid[..., None], theta, 0), np.where(valid, intercept, 0)
        if self.statement.standardized:
            spreads = column_units(phi, standardized=True)[:, None]
            phi, theta = phi / spreads, theta * spreads[:, None]
        breach = breach_of(self.statement, phi, y, intercept, theta)
        has_penalty = breach.penalty > 0
        unit = np.where(has_penalty, breach.penalty, 1)
        # A NaN is no pass.
        missed = valid & ~(breach.size <= self.statement.tolerance * breach.penalty)
        blurred = valid & has_penalty & (breach.rounding > BLURRED * unit)
        return _Findings(
            checked=Total(valid.sum(axis=(0, 1))),
            breaches=Total(missed.sum(axis=(0, 1))),
            blurred=Total(blurred.sum(axis=(0, 1))),
            largest=Maximum(np.where(valid, breach.size / unit, 0).max(axis=(0, 1))),
            rounding=Maximum(np.where(valid, breach.rounding / unit, 0).max(axis=(0, 1))),
        )


class OptimalityCheck(Check):
    """Fails if one fit misses its conditions. No chance is involved, so correct code never fails it."""

    info = CheckInfo(name="optimality", label="optimality")

    def applies(self, subject: Subject) -> bool:
        return stated_optimum(subject.prepared.statements) is not None

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_OptimalityObserver(subject)]

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        holding = _OptimalityObserver(comparison.subject)
        found = holding.total(comparison.totals.tally)
        return [self._row(point, found, holding.statement) for point in range(comparison.subject.size)]

    def _row(self, point: int, found: _Findings, statement: Optimum) -> Evidence:
        checked, breaches = found.checked.value[point], found.breaches.value[point]
        largest, rounding = found.largest.value[point], found.rounding.value[point]
        unit, tolerance = " of the penalty", statement.tolerance
        if isinstance(statement, SteinRule):
            unit = " of the shrinkage"
        elif statement.alphas[point] == 0:
            unit, tolerance = " in the gradient", 0.0
        if breaches:
            finding = f"{breaches:,} of {checked:,} fits miss their conditions, by up to {largest:.2g}{unit}"
        else:
            finding = f"{checked:,} fits meet their conditions to {largest + rounding:.2g}{unit}"
        if tolerance:
            finding += f", where the tolerance is {tolerance:g}"
        row = Evidence(
            point=point,
            check=self.name,
            finding=finding,
            p_value=0.0 if breaches else 1.0,
            replicates=float(checked),
            shares=0,
        )
        if not checked:
            return row.with_caveat("none of the checked fits succeeded")
        return row.with_caveat(UNRESOLVED) if found.blurred.value[point] > BLURRED_SHARE * checked else row
