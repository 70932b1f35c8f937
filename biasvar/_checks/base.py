"""What a check is, what it is given, and the evidence that it gives back.

A check never decides a verdict. It gives a p-value and says how much it could have seen, and `verdicts` judges
all rows together once the run is over.
"""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from biasvar._checks.statistics import LOSS_SHIFT, Sensitivity
from biasvar._claims.facts import Known
from biasvar._metrics.base import Estimate, Totals
from biasvar._metrics.observers import Observer
from biasvar._metrics.subject import Subject
from biasvar._results.variables import CheckInfo
from biasvar.theory._theory import Theory


class EvidenceStatus(StrEnum):
    """Whether a row holds a test, or none because of rounding or failed fits, or none for want of theory."""

    TESTED = "tested"
    DOUBTFUL = "doubtful"
    NO_THEORY = "no theory"


class Evidence(NamedTuple):
    """What a check found at one path value, before the run's false-alarm budget turns it into a verdict."""

    point: int  # the index along the path
    check: str
    finding: str  # in words, for the user
    p_value: float = np.nan  # NaN where no test was possible
    sign: float = 1.0  # of simulation less theory
    replicates: float = 0.0  # behind the test
    dof: float = 0.0  # the number of directions tested; 0 where nothing is random
    slack: float = 0.0  # the rounding allowed for, in standard deviations
    status: EvidenceStatus = EvidenceStatus.TESTED
    caveat: str = ""  # a reason why the check cannot pass, though it may fail
    parts: int = 1  # the tests that share the check's level
    caveat_until: int = 0  # the replicates with which the caveat would go; 0 if more would not remove it
    # Its shares of the false-alarm budget: 0 if no chance is involved, more if it serves a whole path.
    shares: int = 1
    claimed: str = ""  # what outside code claims to be, which a failure repeats
    implied: bool = False  # whether `same_fit` and `noise` rule out the faults that are too small for it

    @classmethod
    def along_path(cls, check: str, points: Iterable[int], **columns: Any) -> list["Evidence"]:
        """Return a row for each point. A column is a list or an array with an entry for each, or one value."""
        given = cls._field_defaults | columns | {"point": list(points), "check": check}
        return list(map(cls._make, zip(*(_entries(given[name]) for name in cls._fields), strict=False)))

    def with_caveat(self, caveat: str) -> "Evidence":
        """Return the row with a further reason why it cannot pass, which more replicates would not remove."""
        return self._replace(caveat=f"{self.caveat}; {caveat}" if self.caveat else caveat, caveat_until=0)


def _entries(column: Any) -> Iterable[Any]:
    if isinstance(column, np.ndarray):
        return list(column.tolist())  # Python's numbers are quicker to compare and to print than NumPy's
    return column if isinstance(column, list) else itertools.repeat(column)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The simulation of one estimator in one cell, beside its theory."""

    totals: Totals
    estimates: Mapping[str, Estimate]  # by metric, before any rescaling
    known: Known  # the exact values, likewise
    theory: Theory

    @property
    def subject(self) -> Subject:
        return self.totals.subject


class Check:
    """A test of the simulation against theory. It only watches the fits, and changes nothing in a study."""

    info: CheckInfo
    sensitivity: Sensitivity = LOSS_SHIFT  # how its power is stated

    def applies(self, subject: Subject) -> bool:
        """Return whether this estimator gets rows from the check."""
        return True

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        """Return the observers that must see the fits, for the sums that `evidence` reads."""
        return []

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        """Return what the check found, as a row for each path value."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return self.info.name

    def without_test(self, point: int, reason: str, status: EvidenceStatus) -> Evidence:
        """Return a row that says why nothing was tested at this path value."""
        return Evidence(point=point, check=self.name, finding=reason, status=status)

    def without_theory(self, subject: Subject, reason: str) -> list[Evidence]:
        """Return a row for each path value that says why theory has nothing to test there."""
        return [self.without_test(point, reason, EvidenceStatus.NO_THEORY) for point in range(subject.size)]

    def without_chance(
        self, point: int, finding: str, *, failed: bool, replicates: float = 0, caveat: str = ""
    ) -> Evidence:
        """Return the row of a test that correct code never fails, and which so takes no share of the budget."""
        return Evidence(
            point=point,
            check=self.name,
            finding=finding,
            p_value=0.0 if failed else 1.0,
            replicates=float(replicates),
            caveat=caveat,
            shares=0,
        )
