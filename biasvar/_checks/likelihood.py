"""The `optimality` check of fits to binomial and Poisson responses.

Each of the first fits must meet its score equations, and must be reported exactly if its objective has a minimum.
No chance is involved in either.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from biasvar._checks.base import Check, Comparison, Evidence
from biasvar._checks.optimality import OptimalityCheck
from biasvar._checks.subsample import subsample_of
from biasvar._claims.estimators import LikelihoodOptimum, stated
from biasvar._metrics.accumulators import Accumulator, Maximum, Total
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._schema import Array
from biasvar.theory._glm_law import rows_of
from biasvar.theory._glm_objective import MAX_CONDITION, DesignStack, Objective
from biasvar.theory._svd import column_units
from biasvar.theory._theory import Theory

# A wrong objective shows in nearly every fit. Separation is checked in fewer, as each may take a linear programme.
HELD_FITS, SEPARATION_FITS = 256, 32
# By how much a score equation may be missed besides rounding, in standard deviations of the score.
TOLERANCE, OUTSIDE_TOLERANCE = 1e-7, 0.01
# Outside code may stop once its score is this share of the largest Σ|φ|(y + μ) + n. scikit-learn stops at 1e-4·n.
SOLVER_SHARE = 3e-4
STOPS_EARLY = "a solver that stops early may explain that, and so may another penalty: tighten the solver"
BLURRED = "double precision cannot tell: the score is lost in the rounding of the fits"


@dataclass(frozen=True, kw_only=True)
class _ScoreFindings(Accumulator):
    """How well the fits meet their conditions, along the path."""

    checked: Total
    breaches: Total
    unexplained: Total  # the breaches that are too large for a solver that stops early
    invented: Total  # the fits that were reported although there is no minimum
    withheld: Total  # those that were said not to exist although there is one
    largest: Maximum  # in standard deviations of the score
    rounding: Maximum


class _ScoreObserver(Observer[_ScoreFindings]):
    """Holds each of the first fits to the conditions of its minimum."""

    name = "score equations"

    def __init__(self, subject: Subject) -> None:
        statement = stated(subject.prepared.statements, LikelihoodOptimum)
        assert statement
        self.statement, self.limit = statement, min(HELD_FITS, subsample_of(subject))
        self.is_outside = subject.prepared.is_outside
        self.tolerance = OUTSIDE_TOLERANCE if self.is_outside else TOLERANCE

    def observe(self, scored: ScoredFits) -> _ScoreFindings:
        count, fits, statement = scored.before(self.limit), scored.fits, self.statement
        assert fits.theta is not None and fits.intercept is not None

        def first(values: Array) -> Array:
            return values.reshape(-1, *values.shape[2:])[:count]

        rows, y = rows_of(scored.problem.facts, scored.draws.conditions.first(count)), first(scored.draws.y)
        units = column_units(rows.phi, statement.standardized)[:, None]
        columns = DesignStack(rows.family, rows.phi / units, rows.size, statement.intercept)
        ok, separated = first(fits.ok), first(np.broadcast_to(fits.separated, fits.ok.shape))
        intercept, theta = (
            np.where(ok, first(fits.intercept), 0),
            np.where(ok[..., None], first(fits.theta) * units, 0),
        )
        points = []
        for k, objective in enumerate(Objective.along_path(statement, columns, y)):
            gaps = objective.gaps_of(statement, intercept[:, k], theta[:, k])
            missed = ~(gaps.size <= self.tolerance * gaps.sd)  # a NaN is no pass
            unexplained = missed & ~(gaps.size <= self._room_to_stop_early(columns, y))
            invented, withheld = self._wrong_existence(
                objective, columns.beta(intercept[:, k], theta[:, k]), scored.before(SEPARATION_FITS)
            )
            counts: list[Any] = [np.ones(count), missed.any(axis=-1), unexplained.any(axis=-1), invented]
            sizes = [(each / gaps.sd).max(axis=-1) for each in (gaps.size, gaps.rounding)]
            points.append(
                [np.count_nonzero(each[ok[:, k]]) for each in counts]
                + [np.count_nonzero(withheld & separated[:, k])]
                + [each[ok[:, k]].max(initial=0) for each in sizes]
            )
        checked, breaches, unexplained, invented, withheld, largest, rounding = np.transpose(points)
        return _ScoreFindings(
            checked=Total(checked),
            breaches=Total(breaches),
            unexplained=Total(unexplained),
            invented=Total(invented),
            withheld=Total(withheld),
            largest=Maximum(largest),
            rounding=Maximum(rounding),
        )

    def _room_to_stop_early(self, columns: DesignStack, y: Array) -> Array | float:
        if not self.is_outside:
            return 0.0
        # A solver stops by its largest score, on columns that it need not have centred.
        sizes = ((1 + y[..., None]) * np.maximum(np.abs(columns.phi), 1)).sum(axis=1)
        return SOLVER_SHARE * sizes.max(axis=-1, keepdims=True)

    def _wrong_existence(self, objective: Objective, beta: Array, count: int) -> tuple[Array, Array]:
        """Return which data sets are known to have no minimum, and which to have one. Only the first are tried."""
        exists, tried = np.zeros((2, len(beta)), dtype=bool)
        if count > 0:
            part = objective.first(count)
            exists[:count] = part.exists(beta[:count], self.statement.correct_intercept)
            tried[:count] = part.columns.condition <= MAX_CONDITION
        return tried & ~exists, tried & exists


class LikelihoodCheck(Check):
    """Fails if one fit misses its score equations, or is wrong about whether it exists."""

    info = OptimalityCheck.info

    def applies(self, subject: Subject) -> bool:
        return stated(subject.prepared.statements, LikelihoodOptimum) is not None

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_ScoreObserver(subject)]

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        holding = _ScoreObserver(comparison.subject)
        found = holding.total(comparison.totals.tally)
        return [self._row(point, found, holding.tolerance) for point in range(comparison.subject.size)]

    def _row(self, point: int, found: _ScoreFindings, tolerance: float) -> Evidence:
        checked, breaches = found.checked.value[point], found.breaches.value[point]
        invented, withheld = found.invented.value[point], found.withheld.value[point]
        largest, rounding = found.largest.value[point], found.rounding.value[point]
        unit, caveat = "standard deviations of the score", ""
        if invented:
            finding = f"{invented:.0f} of the first fits give an estimate where the objective has no minimum"
        elif withheld:
            finding = (
                f"{withheld:.0f} of the first fits give no estimate although the objective has a minimum"
            )
        elif breaches:
            finding = (
                f"{breaches:.0f} of {checked:.0f} fits miss their score equations, by up to {largest:.2g} {unit}, "
                f"where the tolerance is {tolerance:g}"
            )
            caveat = "" if found.unexplained.value[point] else STOPS_EARLY
        elif checked:
            finding = f"{checked:.0f} fits meet their score equations to {largest + rounding:.2g} {unit}"
            caveat = BLURRED if rounding > OUTSIDE_TOLERANCE else ""
        else:
            finding, caveat = "none of the first fits gives an estimate", "so no score equation was checked"
        return Evidence(
            point=point,
            check=self.name,
            finding=finding,
            p_value=0.0 if invented or withheld or found.unexplained.value[point] else 1.0,
            replicates=float(checked),
            caveat=caveat,
            shares=0,
        )
