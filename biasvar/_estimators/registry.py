"""The built-in estimators, which a config's `kind` and outside code's `claim` may name. A new one needs a line here."""

from biasvar._estimators.generalised import GLS, Tikhonov
from biasvar._estimators.gradient_descent import GradientDescent, GradientFlow
from biasvar._estimators.least_squares import OLS, JamesStein, PrincipalComponents, TunedDegree
from biasvar._estimators.likelihood.estimators import Firth, MaximumLikelihood
from biasvar._estimators.ridge import Constrained, Liu, Ridge
from biasvar._estimators.smoothers.kernel_ridge import KernelRidge
from biasvar._estimators.smoothers.knn import NearestNeighbors
from biasvar._estimators.smoothers.spline import SmoothingSpline
from biasvar._estimators.sparse.forward_stepwise import ForwardStepwise
from biasvar._estimators.sparse.lasso import AdaptiveLasso, ElasticNet, Lasso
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
    GLS,
    Liu,
    KernelRidge,
    NearestNeighbors,
    SmoothingSpline,
    Lasso,
    ElasticNet,
    AdaptiveLasso,
    ForwardStepwise,
    JamesStein,
    MaximumLikelihood,
    Firth,
)
