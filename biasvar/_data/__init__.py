"""Problems: a design, features, a truth, noise and test inputs. They draw data, and hand theory its facts."""

from biasvar._data.problem import Problem
from biasvar._data.sampling import Draws, Sampler
from biasvar._data.spec import ProblemSpec
from biasvar._data.table_design import TableDesign

__all__ = ["Draws", "Problem", "ProblemSpec", "Sampler", "TableDesign"]
