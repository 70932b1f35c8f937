"""The lasso and its relatives."""

from biasvar._estimators.james_stein import JamesStein
from biasvar._estimators.sparse.forward_stepwise import ForwardStepwise
from biasvar._estimators.sparse.lasso import ElasticNet, Lasso
from biasvar._estimators.spec import Estimator

SPARSE: tuple[type[Estimator], ...] = (Lasso, ElasticNet, ForwardStepwise, JamesStein)
