"""What a check is, what it is given, and the evidence that it gives back."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from biasvar._checks.power import LOSS_SHIFT, Yardstick
from biasvar._claims import Known
from biasvar._engine.observers import Observer
from biasvar._engine.subject import Subject
from biasvar._estimators import Context, Estimator, Fitter
from biasvar._metrics.base import Estimate, Metric, Totals
from biasvar._problems import Problem
from biasvar._variables import CheckInfo, Variables
from biasvar.theory._theory import Theory


class Standing(StrEnum):
    TESTED = "tested"
    DOUBTFUL = "doubtful"
    NO_THEORY = "no theory"


class Evidence(NamedTuple):
    """What a check found at one path value, before the run's false-alarm budget turns it into a verdict."""

    point: int
    check: str
    finding: str
    p_value: float = np.nan  # NaN where no test was possible
    sign: float = 1.0  # of simulation less theory
    replicates: float = 0.0  # behind the test
    dof: float = 0.0  # the number of directions tested; 0 where nothing is random
    slack: float = 0.0  # the rounding allowed for, in standard deviations
    standing: Standing = Standing.TESTED
    caveat: str = ""  # a reason why the check cannot pass, though it may fail
    parts: int = 1  # the tests that share the check's level
    caveat_until: int = 0  # the replicates with which the caveat would go; 0 if more would not remove it
    shares: int = (
        1  # of the false-alarm budget: 0 if no chance is involved, more if the row serves a whole path
    )
    claimed: str = ""  # what outside code claims to be, which a failure repeats

    @classmethod
    def along_path(cls, check: str, points: Iterable[int], **columns: Any) -> list["Evidence"]:
        """A row for each point. A column is a list or an array with an entry for each, or one value for all."""
        given = cls._field_defaults | columns | {"point": list(points), "check": check}
        return list(map(cls._make, zip(*(_entries(given[name]) for name in cls._fields), strict=False)))

    def with_caveat(self, caveat: str) -> "Evidence":
        return self._replace(caveat=f"{self.caveat}; {caveat}" if self.caveat else caveat, caveat_until=0)


def _entries(column: Any) -> Iterable[Any]:
    if isinstance(column, np.ndarray):
        return list(column.tolist())  # Python's numbers are quicker to compare and to print than NumPy's
    return column if isinstance(column, list) else itertools.repeat(column)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The simulation of one subject, beside its theory."""

    totals: Totals
    estimates: Mapping[str, Estimate]  # by metric, before any rescaling
    known: Known  # the exact values, likewise
    theory: Theory

    @property
    def subject(self) -> Subject:
        return self.totals.subject


class Recorder:
    """Anything besides a metric that watches a subject and adds variables to the result."""

    # Its variables that belong to no metric. Users' own names may not be these.
    names: tuple[str, ...] = ()

    def applies(self, subject: Subject) -> bool:
        return True

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return []

    def variables(self, comparison: Comparison) -> Variables:
        return {}

    def revised(self, variables: Variables, comparison: Comparison) -> Variables:
        """Return all of the subject's variables, with any corrections. It is called once all have been added."""
        return variables


class Check(Recorder):
    """A test of the simulation against theory, with a row of evidence for each path value."""

    info: CheckInfo
    yardstick: Yardstick = LOSS_SHIFT  # how its power is stated

    @property
    def name(self) -> str:
        return self.info.name

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        raise NotImplementedError

    def without_test(self, point: int, reason: str, standing: Standing) -> Evidence:
        return Evidence(point=point, check=self.name, finding=reason, standing=standing)

    # Few checks need the rest.

    def with_defaults(self, spec: Estimator, context: Context, problem: Problem) -> Estimator:
        """The estimator with open settings filled in, so that this check has something to show."""
        return spec

    def rivals(self, fitter: Fitter) -> dict[str, Estimator]:
        """Estimators to pair this one with, by role. They are fitted even if the config does not list them."""
        return {}

    def metrics(self) -> list[Metric]:
        """Further metrics that the check reads, and that the result then holds."""
        return []

    def problem_variables(self, problem: Problem, estimators: list[Variables]) -> Variables:
        """What the check adds to a cell's `/problem` group, given the variables of the cell's estimators."""
        return {}
