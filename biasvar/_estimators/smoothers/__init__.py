"""Linear smoothers."""

from biasvar._estimators.gls import GLS
from biasvar._estimators.ridge import Liu
from biasvar._estimators.smoothers.kernel_ridge import KernelRidge
from biasvar._estimators.smoothers.knn import NearestNeighbors
from biasvar._estimators.smoothers.spline import SmoothingSpline
from biasvar._estimators.spec import Estimator

SMOOTHERS: tuple[type[Estimator], ...] = (GLS, Liu, KernelRidge, NearestNeighbors, SmoothingSpline)
