"""The checks, in the order of their rows. A new one needs its line here."""

from biasvar._checks.affine import AffineCheck
from biasvar._checks.base import Check, Comparison, Evidence, Status
from biasvar._checks.coverage import CoverageCheck
from biasvar._checks.moments import BiasCheck, CovarianceCheck
from biasvar._checks.noise import NoiseCheck
from biasvar._checks.optimality import OptimalityCheck
from biasvar._checks.prediction import PredictionCheck
from biasvar._checks.ridge_bound import RidgeBound
from biasvar._checks.same_fit import SameFitCheck
from biasvar._claims.estimators import WrittenClaim
from biasvar._metrics.base import Totals
from biasvar._metrics.losses import fits_used
from biasvar._metrics.subject import Subject

CHECKS: tuple[Check, ...] = (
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


def checks_of(subject: Subject) -> list[Check]:
    """Return the checks that apply to an estimator."""
    return [check for check in CHECKS if check.applies(subject)]


def evidence_on(comparison: Comparison) -> list[Evidence]:
    """Return the rows of all checks on one estimator, in the order of its path."""
    rows = [row for check in checks_of(comparison.subject) for row in check.evidence(comparison)]
    rows.sort(key=lambda row: row.point)
    return _with_claim(_with_failures(rows, comparison.totals), comparison.subject)


def _with_failures(rows: list[Evidence], totals: Totals) -> list[Evidence]:
    """The evidence, qualified where fits failed. The fits that happened to succeed cannot vouch for the rest."""
    used = fits_used(totals)
    failed = totals.replicates - used
    if not failed.any():
        return rows

    def qualified(row: Evidence) -> Evidence:
        k = row.point
        if row.status == Status.NO_THEORY:
            return row
        if used[k] < 2:
            reason = f"{failed[k]:,.0f} of {totals.replicates:,} fits failed"
            return Evidence(point=k, check=row.check, finding=reason, status=Status.DOUBTFUL)
        return row.with_caveat(
            f"{failed[k]:,.0f} fits failed" if failed[k] else "fits failed elsewhere on the path"
        )

    return [qualified(row) for row in rows]


def _with_claim(rows: list[Evidence], subject: Subject) -> list[Evidence]:
    """Return the evidence, with what outside code claims to be. The noise does not depend on that claim."""
    for statement in subject.prepared.statements:
        if isinstance(statement, WrittenClaim):
            return [row if row.check == "noise" else row._replace(claimed=statement.text) for row in rows]
    return rows
