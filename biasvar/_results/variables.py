"""The parts that a result is made of: arrays with named dimensions, and what it says of its metrics and checks.

The simulation writes these records, and `catalogue.py` reads them back. They are all that the two have to agree on.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from biasvar._schema import Array


class Variable(NamedTuple):
    """An array with the names of its dimensions, from one estimator in one cell.

    The dimension "path" becomes the estimator's own, or is dropped, when the cells are put together.
    """

    dims: tuple[str, ...]
    values: Array


Variables = dict[str, Variable]
POINT = "point"  # the dimension of a path that has several parameters, or that differs between cells


def parameter_of(path: Iterable[str]) -> str:
    """Return the name of a path's parameter, which is "(a, b)" for one that crosses several."""
    first, *others = list(path) or [""]
    return f"({', '.join(others)})" if first == POINT else first


def along_path(arrays: Mapping[str, Array]) -> Variables:
    """Return arrays that have one value for each point of a path as variables."""
    return {name: Variable(("path",), values) for name, values in arrays.items()}


def scalars(values: Mapping[str, ArrayLike]) -> Variables:
    """Return single values as variables without dimensions."""
    return {name: Variable((), np.array(value)) for name, value in values.items()}


class Note(IntEnum):
    """Why an average cannot be trusted. Of two notes, the higher one holds."""

    NONE = 0
    HEAVY_TAILS = 1
    INFINITE_MEAN = 2


QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}

HEAVY_TAILS, INFINITE_MEAN = "heavy tails", "infinite mean"
NOTE_TEXTS = ("", HEAVY_TAILS, INFINITE_MEAN)  # as a result stores them


class Tails(StrEnum):
    """What decides whether a metric has a mean and a standard error."""

    SQUARES = "squares"  # it averages squares of the estimates, as a loss does
    ESTIMATES = "estimates"  # it depends on the estimates' mean alone, which needs one moment less
    NOISE = "noise"  # it stays as tame as the noise, however wild the estimates are
    OWN = "own"  # theory cannot tell, so only its own values can
    BOUNDED = "bounded"


@dataclass(frozen=True, kw_only=True)
class MetricInfo:
    """What a result says of one of its metrics. Tables, figures and reports go by this alone."""

    name: str
    label: str
    dims: tuple[str, ...] = ()  # besides the cell and the path
    tails: Tails = Tails.OWN
    note: str = ""  # the variable that holds its notes, which several metrics may share
    in_tables: bool = True
    standard: bool = False  # every run that can have it does, and it has figures of its own
    best: str = ""  # "least" or "greatest", if estimators can be ranked by it
    parts: tuple[str, ...] = ()  # the metrics that hold a loss's bias² and variance
    compares: str = ""  # the metric of which this one is a paired difference or ratio
    accompanies: str = ""  # the metric that it is shown beside, as that one's difference or quantile
    # "coefficients" or "predictions", if it is a squared length of them. That bounds its rounding error.
    square_of: str = ""
    includes_noise: bool = False  # whether the variance of a new observation's noise is part of it
    formula: str = ""  # of one fit's value, for the label of an axis
    definition: str = ""  # completes the sentence "It is …"

    @property
    def bias_word(self) -> str:
        """What a loss's first part is called. It is a square only where the loss is."""
        return "bias²" if self.parts[0].endswith("bias2") else "bias"

    def ratio(self, note: str) -> "MetricInfo":
        """Describe this loss over the baseline's, whether a run measures that or a reader works it out."""
        return MetricInfo(
            name=f"{self.name}_ratio",
            label=f"{self.label} over the baseline's",
            tails=self.tails,
            note=note,
            best=self.best,
            compares=self.name,
        )


@dataclass(frozen=True, kw_only=True)
class CheckInfo:
    """What a result says of one of its checks."""

    name: str
    label: str
    # What it could have seen, with a place for the size. Empty if the summary need not say so.
    sensitivity: str = ""
    # Whether a pass shows that the estimator is the claimed one. A wrong estimator can meet an inequality too.
    identifies: bool = True
    remark: str = ""  # what the summary and the report say of each estimator that passes it


def own_notes(info: MetricInfo, shared: Array, mcse: Array) -> Array:
    """Return a metric's notes, from those in the variable `info.note`, which it may share with the losses."""
    if info.tails == Tails.NOISE:  # heavy only when the noise itself is, and then it has no standard error
        return np.where(np.isnan(mcse) & (shared != ""), HEAVY_TAILS, "")
    return shared
