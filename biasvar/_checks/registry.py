"""Which theory and which checks each family of responses has. A new check or family needs its line here.

`BY_FAMILY` is the one gate between a problem and the laws that are applied to it. It has no default, so a new
family cannot inherit Gaussian laws by accident, and no check needs to ask what the family is.
"""

from collections.abc import Callable
from dataclasses import dataclass

from biasvar._checks.base import Check, Comparison, Evidence, EvidenceStatus
from biasvar._checks.coverage import CoverageCheck
from biasvar._checks.exact_law import ExactLawCheck
from biasvar._checks.moments import BiasCheck, CovarianceCheck
from biasvar._checks.optimality import OptimalityCheck
from biasvar._checks.prediction import PredictionCheck
from biasvar._checks.responses import NoiseCheck, ResponsesCheck
from biasvar._checks.ridge_bound import RidgeBound, problem_limits
from biasvar._checks.same_fit import AffineCheck, SameFitCheck
from biasvar._claims.estimators import WrittenClaim, stated
from biasvar._claims.facts import Facts
from biasvar._data import Family, Problem
from biasvar._data.data_function import UnknownResponses
from biasvar._data.gaussian import GaussianFamily
from biasvar._data.glm import GlmFamily
from biasvar._metrics.base import Totals
from biasvar._metrics.losses import fits_used, separated_fits
from biasvar._metrics.subject import Subject
from biasvar._results.variables import Variables
from biasvar.theory._glm_law import LikelihoodTheory
from biasvar.theory._prior import PriorTheory
from biasvar.theory._theory import Theory

# These assume y = E y + ε, and fits that minimise a squared error. They are in the order of their rows.
ADDITIVE_NOISE_CHECKS: tuple[Check, ...] = (
    BiasCheck(),
    CovarianceCheck(),
    PredictionCheck(),
    RidgeBound(),
    CoverageCheck(),
    OptimalityCheck(),
    AffineCheck(),
    SameFitCheck(),
    NoiseCheck(),
)


@dataclass(frozen=True)
class Checking:
    """The theory that holds for one family of responses, and the checks against it."""

    theory: Callable[[Facts], Theory]
    checks: tuple[Check, ...]


def _with_additive_noise(facts: Facts) -> Theory:
    return PriorTheory(facts) if facts.truth.varies else Theory(facts)


BY_FAMILY: dict[type[Family], Checking] = {
    GaussianFamily: Checking(_with_additive_noise, ADDITIVE_NOISE_CHECKS),
    GlmFamily: Checking(LikelihoodTheory, (ExactLawCheck(), OptimalityCheck(), ResponsesCheck())),
    UnknownResponses: Checking(Theory, ADDITIVE_NOISE_CHECKS),  # each says that there is no theory
}

# Every check, once, by its name.
CHECKS = tuple({check.name: check for each in BY_FAMILY.values() for check in each.checks}.values())


def theory_of(problem: Problem) -> Theory:
    """Return the theory of a problem, which is that of its family."""
    return BY_FAMILY[type(problem.family)].theory(problem.facts)


def checks_of(subject: Subject) -> list[Check]:
    """Return the checks of its family that apply to an estimator."""
    return [check for check in BY_FAMILY[type(subject.problem.family)].checks if check.applies(subject)]


def ridge_limits(problem: Problem, estimators: list[Variables]) -> Variables:
    """Return a cell's bound and threshold on ridge's λ, if its family has that theorem."""
    has_bound = any(isinstance(check, RidgeBound) for check in BY_FAMILY[type(problem.family)].checks)
    return problem_limits(problem, estimators) if has_bound and problem.has_one_truth else {}


def evidence_on(comparison: Comparison) -> list[Evidence]:
    """Return the rows of all checks on one estimator, in the order of its path."""
    rows = [row for check in checks_of(comparison.subject) for row in check.evidence(comparison)]
    rows.sort(key=lambda row: row.point)
    return _with_claim(_with_failures(rows, comparison.totals), comparison.subject)


def _with_failures(rows: list[Evidence], totals: Totals) -> list[Evidence]:
    """Return the evidence, with a caveat where fits failed. Those that succeeded cannot vouch for the rest."""
    used = fits_used(totals)
    failed = totals.replicates - used - separated_fits(totals)
    if not failed.any():
        return rows

    def qualified(row: Evidence) -> Evidence:
        k = row.point
        if row.status == EvidenceStatus.NO_THEORY:
            return row
        if used[k] < 2 and failed[k]:
            reason = f"{failed[k]:,.0f} of {totals.replicates:,} fits failed"
            return Evidence(point=k, check=row.check, finding=reason, status=EvidenceStatus.DOUBTFUL)
        return row.with_caveat(
            f"{failed[k]:,.0f} fits failed" if failed[k] else "fits failed elsewhere on the path"
        )

    return [qualified(row) for row in rows]


def _with_claim(rows: list[Evidence], subject: Subject) -> list[Evidence]:
    """Return the evidence, with what outside code claims to be. The draws do not depend on that claim."""
    if not (written := stated(subject.prepared.statements, WrittenClaim)):
        return rows
    return [
        row if row.check in ("noise", "responses") else row._replace(claimed=written.text) for row in rows
    ]
