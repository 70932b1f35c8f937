"""The checks, in the order of their rows. A new one needs its line here."""

from biasvar._checks.affine import AffineCheck
from biasvar._checks.base import Check
from biasvar._checks.coverage import CoverageCheck
from biasvar._checks.moments import BiasCheck, CovarianceCheck
from biasvar._checks.noise import NoiseCheck
from biasvar._checks.optimality import OptimalityCheck
from biasvar._checks.prediction import PredictionCheck
from biasvar._checks.ridge_bound import RidgeBound
from biasvar._checks.same_fit import SameFitCheck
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
