"""The data-generating process: from a config's `design`, `features`, `truth`, `noise` and `test` to data sets.

A `ProblemSpec` holds those sections. Its `Layout` has the inputs and their features, its `Signal` the linear
predictor η, and its `Family` the distribution of y given η. A `Problem` joins the three and states the `Facts`
that theory may know. `sampler_of(problem)` draws the data sets. Nothing here knows of estimators or metrics.
"""

from biasvar._data.designs import TableDesign
from biasvar._data.family import Family
from biasvar._data.loss import Loss
from biasvar._data.problem import Problem
from biasvar._data.sampling import Draws, Sampler, sampler_of
from biasvar._data.spec import ProblemSpec

__all__ = [
    "Draws",
    "Family",
    "Loss",
    "Problem",
    "ProblemSpec",
    "Sampler",
    "TableDesign",
    "sampler_of",
]
