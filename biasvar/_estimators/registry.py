"""The built-in estimators. A new one needs its line here."""

from biasvar._estimators.gradient_descent import GradientDescent, GradientFlow
from biasvar._estimators.least_squares import OLS, PrincipalComponents
from biasvar._estimators.ridge import Constrained, Ridge
from biasvar._estimators.smoothers import SMOOTHERS
from biasvar._estimators.sparse import SPARSE
from biasvar._estimators.tikhonov import Tikhonov
from biasvar._estimators.tuned_degree import TunedDegree
from biasvar._estimators.tuned_ridge import Hierarchical, TunedRidge

BUILT_IN = (
    OLS,
    Ridge,
    Tikhonov,
    Constrained,
    GradientDescent,
    GradientFlow,
    PrincipalComponents,
    TunedRidge,
    Hierarchical,
    TunedDegree,
    *SMOOTHERS,
    *SPARSE,
)
