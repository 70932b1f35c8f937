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
