"""The data-generating process: from a config's `design`, `features`, `truth`, `noise` and `test` to data sets.

A `ProblemSpec` holds those sections. Its `Layout` has the inputs and their features, its `Signal` the linear
predictor η, and its `Family` the distribution of y given η. A `Problem` joins the three, draws the data sets, and
states the `Facts` that theory may know. Nothing here knows of estimators or metrics.
"""

from biasvar._data.data_function import DataProblem
from biasvar._data.designs import TableDesign
from biasvar._data.layout import Layout
from biasvar._data.loss import Loss
from biasvar._data.problem import Problem
from biasvar._data.sampling import Draws, Family, Sampler
from biasvar._data.spec import ProblemSpec
from biasvar._data.truth import FittedTruth

__all__ = ["Draws", "Family", "Loss", "Problem", "ProblemSpec", "Sampler", "TableDesign", "problem_of"]


def problem_of(spec: ProblemSpec, layout: Layout, fitted: FittedTruth | None = None) -> Problem:
    """Return the problem that a spec describes. `truth.fit` needs the table's own fit to be given."""
    return DataProblem.of_trials(spec, layout) if spec.data else Problem.of(spec, layout, fitted)
