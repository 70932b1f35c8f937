"""Estimators: everything that fits a data set.

An estimator takes three forms. Its entry in a config is an `Estimator` (spec.py). For one problem, that makes a
`PreparedEstimator` (base.py), which turns each `Batch` of data sets (batch.py) into `Fits` along its whole path.
The wrappers in standardize.py, tuning.py and intervals.py each make one prepared estimator from another. Nearly every
other module holds a few related estimators, and registry.py lists them.

This package shares no solver, factorisation or unit conversion with `biasvar.theory`, on purpose: a check of
code against itself cannot fail. Do not merge the two.
"""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator

from biasvar._estimators.base import Context, Fits, PreparedEstimator
from biasvar._estimators.batch import Batch, Designs
from biasvar._estimators.least_squares import OLS
from biasvar._estimators.outside.function import FunctionEstimator
from biasvar._estimators.outside.model import External
from biasvar._estimators.registry import BUILT_IN
from biasvar._estimators.spec import Estimator
from biasvar._schema import by_kind


def _as_entry(value: Any) -> Any:
    """Return an estimator's entry in full, if a bare Python function stands for it."""
    return {"kind": "function", "function": value} if callable(value) else value


if TYPE_CHECKING:
    EstimatorSpec = Estimator
else:
    EstimatorSpec = Annotated[by_kind(*BUILT_IN, External, FunctionEstimator), BeforeValidator(_as_entry)]

__all__ = [
    "OLS",
    "Batch",
    "Context",
    "Designs",
    "Estimator",
    "EstimatorSpec",
    "External",
    "Fits",
    "PreparedEstimator",
]
