"""The `optimality` check: fits that are not affine, held one by one to the conditions that define them.

Such fits have no law to be tested against, but a minimum can be recognised without being found. The estimator's
statement says which conditions hold: those of the lasso, James-Stein's rule, or a likelihood's score equations. A
likelihood fit must also be reported exactly if its objective has a minimum. No chance is involved in any of this.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._checks.base import Check, Comparison, Evidence
from biasvar._checks.subsample import subsample_of
from biasvar._claims.estimators import LikelihoodOptimum, NetOptimum, SteinRule, stated_optimum
from biasvar._metrics.accumulators import Accumulator, Maximum, Total
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._results.variables import CheckInfo
from biasvar._schema import Array
from biasvar.theory._glm_law import ResponseLaw
from biasvar.theory._glm_objective import MAX_CONDITION, DesignStack, Objective
from biasvar.theory._sparse_conditions import breach_of
from biasvar.theory._svd import column_units
from biasvar.theory._theory import Theory

# A wrong objective shows in nearly every fit. Separation is checked in fewer, as each may take a linear programme.
LIKELIHOOD_FITS, SEPARATION_FITS = 256, 32
# By how much a score equation may be missed besides rounding, in standard deviations of the score.
TOLERANCE, OUTSIDE_TOLERANCE = 1e-7, 0.01
# Outside code may stop once its score is this share of the largest Σ|φ|(y + μ) + n. scikit-learn stops at 1e-4·n.
SOLVER_SHARE = 3e-4
# A fit shows nothing if rounding is more than this share of its penalty, or of its score's standard deviation.
BLURRED = 0.01
# The check cannot pass if more than this share of the fits is like that.
BLURRED_SHARE = 0.1
STOPS_EARLY = "a solver that stops early may explain that, and so may another penalty: tighten the solver"


@dataclass(frozen=True, kw_only=True)
class _Findings(Accumulator):
    """How well the fits meet their conditions, along the path."""

    checked: Total
    missed: Total
    unexplained: Total  # those that miss by too much for a solver that stops early
    blurred: Total
    invented: Total  # the fits that were reported although there is no minimum
    withheld: Total  # those that were said not to exist although there is one
    largest: Maximum  # miss beyond rounding
    rounding: Maximum


class _OptimalityObserver(Observer[_Findings]):
    """Holds each of the first fits to the conditions that its estimator states."""

    name = "optimality conditions"

    def __init__(self, subject: Subject) -> None:
        statement = stated_optimum(subject.prepared.statements)
        assert statement
        self.statement, self.limit, self.tolerance = statement, subsample_of(subject), statement.tolerance
        if isinstance(statement, LikelihoodOptimum):
            self.limit = min(LIKELIHOOD_FITS, self.limit)
            self.tolerance = OUTSIDE_TOLERANCE if subject.prepared.is_outside else TOLERANCE

    def observe(self, scored: ScoredFits) -> _Findings:
        count, fits = scored.before(self.limit), scored.fits
        assert fits.theta is not None and fits.intercept is not None
        # One of the first two axes has length 1, so this takes the first replicates of either kind of design.
        first = np.s_[:count, :count]
        theta, intercept, valid = fits.theta[first], fits.intercept[first], fits.ok[first]
        if scored.valid is not None:
            valid = scored.valid.T[:count].reshape(valid.shape)
            theta, intercept = np.where(valid[..., None], theta, 0), np.where(valid, intercept, 0)
        phi = scored.draws.conditions.phi[:count]
        if self.statement.standardized:
            units = column_units(phi, standardized=True)[:, None]
            phi, theta = phi / units, theta * units[:, None]

        data = phi, scored.draws.y[first], intercept, theta
        if isinstance(self.statement, LikelihoodOptimum):
            each = _against_score_equations(self.statement, self.tolerance, scored, *data)
        else:
            each = _against_penalty(self.statement, *data)

        def number(mask: Array | bool, among: Array = valid) -> Total:
            return Total((among & mask).sum(axis=(0, 1)))

        return _Findings(
            checked=number(True),
            missed=number(each.missed),
            unexplained=number(each.unexplained),
            blurred=number(each.blurred),
            invented=number(each.has_no_minimum),
            withheld=number(each.has_minimum, among=fits.separated[first]),
            largest=Maximum(np.where(valid, each.size, 0).max(axis=(0, 1))),
            rounding=Maximum(np.where(valid, each.rounding, 0).max(axis=(0, 1))),
        )


@dataclass(frozen=True, kw_only=True)
class _EachFit:
    """How far each fit is from its conditions, as (designs, responses, path). The fields are as in `_Findings`."""

    size: Array
    rounding: Array
    missed: Array
    unexplained: Array
    blurred: Array
    # Both are false where nobody asked whether the objective has a minimum.
    has_minimum: Array | bool = False
    has_no_minimum: Array | bool = False


def _against_penalty(
    statement: NetOptimum | SteinRule, phi: Array, y: Array, intercept: Array, theta: Array
) -> _EachFit:
    """Return the misses of the lasso or James-Stein, as shares of the penalty where there is one."""
    breach = breach_of(statement, phi, y, intercept, theta)
    has_penalty = breach.penalty > 0
    unit = np.where(has_penalty, breach.penalty, 1)
    missed = ~(breach.size <= statement.tolerance * breach.penalty)  # a NaN is no pass
    return _EachFit(
        size=breach.size / unit,
        rounding=breach.rounding / unit,
        missed=missed,
        unexplained=missed,
        blurred=has_penalty & (breach.rounding > BLURRED * unit),
    )


def _against_score_equations(
    statement: LikelihoodOptimum,
    tolerance: float,
    scored: ScoredFits,
    phi: Array,
    y: Array,
    intercept: Array,
    theta: Array,
) -> _EachFit:
    """Return the misses of likelihood fits, in standard deviations of the score."""
    shape, family = intercept.shape, scored.problem.facts.family
    y, intercept, theta = (each.reshape(-1, *each.shape[2:]) for each in (y, intercept, theta))
    trials = ResponseLaw(family, scored.draws.conditions).size[: len(phi)]
    columns = DesignStack(family.kind, phi, trials, statement.intercept)
    room_to_stop = np.zeros(1)
    if (
        scored.prepared.is_outside
    ):  # a solver stops by its largest score, on columns that it need not have centred
        sizes = ((1 + y[..., None]) * np.maximum(np.abs(phi), 1)).sum(axis=1)
        room_to_stop = SOLVER_SHARE * sizes.max(axis=-1, keepdims=True)

    size, rounding = np.zeros((2, *intercept.shape))
    missed, unexplained, exists, tried = np.zeros((4, *intercept.shape), dtype=bool)
    few = scored.before(SEPARATION_FITS)
    for k, objective in enumerate(Objective.along_path(statement, columns, y)):
        gaps = objective.gaps_of(statement, intercept[:, k], theta[:, k])
        size[:, k], rounding[:, k] = (
            (gaps.size / gaps.sd).max(axis=-1),
            (gaps.rounding / gaps.sd).max(axis=-1),
        )
        beyond = ~(gaps.size <= tolerance * gaps.sd)  # a NaN is no pass
        missed[:, k], unexplained[:, k] = (
            beyond.any(axis=-1),
            (beyond & ~(gaps.size <= room_to_stop)).any(axis=-1),
        )
        if few > 0:
            part, beta = objective.first(few), columns.beta(intercept[:, k], theta[:, k])[:few]
            exists[:few, k] = part.exists(beta, statement.correct_intercept)
            tried[:few, k] = part.columns.condition <= MAX_CONDITION
    return _EachFit(
        size=size.reshape(shape),
        rounding=rounding.reshape(shape),
        missed=missed.reshape(shape),
        unexplained=unexplained.reshape(shape),
        blurred=(rounding > BLURRED).reshape(shape),
        has_minimum=(tried & exists).reshape(shape),
        has_no_minimum=(tried & ~exists).reshape(shape),
    )


class OptimalityCheck(Check):
    """Fails if one fit misses its conditions, or is wrong about whether it exists. Correct code never fails it."""

    info = CheckInfo(name="optimality", label="optimality")

    def applies(self, subject: Subject) -> bool:
        return stated_optimum(subject.prepared.statements) is not None

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_OptimalityObserver(subject)]

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        observer = _OptimalityObserver(comparison.subject)
        found = observer.total(comparison.totals.tally)
        return [self._row(point, found, observer) for point in range(comparison.subject.size)]

    def _row(self, point: int, found: _Findings, observer: _OptimalityObserver) -> Evidence:
        statement, tolerance = observer.statement, observer.tolerance
        conditions, scale, unit = "conditions", "penalty", "of the penalty"
        if isinstance(statement, LikelihoodOptimum):
            conditions, scale, unit = "score equations", "score", "standard deviations of the score"
        elif isinstance(statement, SteinRule):
            unit = "of the shrinkage"
        elif statement.alphas[point] == 0:
            unit, tolerance = "in the gradient", 0.0
        unit += f", where the tolerance is {tolerance:g}" if tolerance else ""

        checked, largest = found.checked.value[point], found.largest.value[point]
        failed, caveat = True, ""
        if invented := found.invented.value[point]:
            finding = f"{invented} of the first fits give an estimate where the objective has no minimum"
        elif withheld := found.withheld.value[point]:
            finding = f"{withheld} of the first fits give no estimate although the objective has a minimum"
        elif missed := found.missed.value[point]:
            finding = f"{missed:,} of {checked:,} fits miss their {conditions}, by up to {largest:.2g} {unit}"
            if not found.unexplained.value[point]:
                failed, caveat = False, STOPS_EARLY
        elif not checked:
            finding = "none of the first fits gives an estimate"
            failed, caveat = False, f"so no {conditions} were checked"
        else:
            finding = f"{checked:,} fits meet their {conditions} to {largest + found.rounding.value[point]:.2g} {unit}"
            failed = False
            if found.blurred.value[point] > BLURRED_SHARE * checked:
                caveat = f"double precision cannot tell: the {scale} is lost in the rounding of the fits"
        return self.without_chance(point, finding, failed=failed, replicates=checked, caveat=caveat)
