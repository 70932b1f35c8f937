"""Verdicts from evidence, under one false-alarm budget for the whole run.

A row fails if its p-value is below its share of the budget. It passes only if it does not fail, has no caveat, and
could have seen a fault of the required size, or is implied by checks that could. Otherwise it is inconclusive, and
`settling` says how many replicates would decide it.
"""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy import special

from biasvar._checks.base import Evidence, EvidenceStatus
from biasvar._checks.law import LawCheck
from biasvar._checks.registry import CHECKS
from biasvar._checks.subsample import subsample_of
from biasvar._metrics.subject import Subject
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True)
class EvidenceArrays:
    """The numbers of all rows of evidence, as one array for each field, since a sweep has very many rows."""

    check: Array  # the place in CHECKS
    tested: Array
    p_value: Array  # NaN where nothing was tested
    sign: Array
    replicates: Array
    dof: Array
    slack: Array
    parts: Array
    shares: Array
    has_caveat: Array
    caveat_until: Array
    implied: Array

    @classmethod
    def of(cls, evidence: Sequence[Evidence]) -> "EvidenceArrays":
        """Return the numbers of these rows, in their order."""

        def column(name: str) -> Array:
            return np.fromiter(map(attrgetter(name), evidence), float)

        places = {check.name: place for place, check in enumerate(CHECKS)}
        tested = np.array([row.status for row in evidence], dtype=object) == EvidenceStatus.TESTED
        return cls(
            check=np.array([places[row.check] for row in evidence]),
            tested=tested,
            p_value=np.where(tested, column("p_value"), np.nan),
            sign=column("sign"),
            replicates=column("replicates"),
            dof=column("dof"),
            slack=column("slack"),
            parts=column("parts"),
            shares=column("shares"),
            has_caveat=np.array([row.caveat != "" for row in evidence]),
            caveat_until=column("caveat_until"),
            implied=column("implied") > 0,
        )

    def __getitem__(self, rows: Array) -> "EvidenceArrays":
        return EvidenceArrays(**{name: values[rows] for name, values in vars(self).items()})

    @property
    def rounding(self) -> Array:
        """What the allowance for rounding adds to the smallest visible discrepancy."""
        return np.array([check.sensitivity.per_slack for check in CHECKS])[self.check] * self.slack


@dataclass(frozen=True, kw_only=True)
class Verdicts:
    """The verdict on each row of evidence, in the same order."""

    columns: EvidenceArrays
    verdict: list[str]
    detail: list[str]
    z: Array  # the signed normal score of the p-value
    resolution: Array  # the smallest discrepancy seen with 95% power
    blurred: Array  # True where the allowance for rounding takes up over half of the required resolution
    level: float  # that of a check with one share of the budget


def judge(
    evidence: Sequence[Evidence], false_alarm: float, resolution: float, stopping_points: int
) -> Verdicts:
    """Divide the budget evenly among the rows' shares, and give each row a verdict.

    Bonferroni's bound holds however the checks depend on each other, and wherever a run stops.
    """
    columns = EvidenceArrays.of(evidence)
    level = float(false_alarm / (max(columns.shares[columns.tested].sum(), 1) * stopping_points))
    visible, blurred = smallest_visible(columns, columns.replicates, level), columns.rounding > resolution / 2
    phrases = {check.name: check.sensitivity.phrase for check in CHECKS}
    verdicts, details = [], []
    for row, size, is_blurred in zip(evidence, visible.tolist(), blurred.tolist(), strict=True):
        seen = f"; could see {phrases[row.check].format(size)}" if row.dof else ""
        sees_enough = size <= resolution
        if row.implied and not (sees_enough or is_blurred):
            seen, sees_enough = f"{seen}, and leaves smaller faults to same_fit and noise", True
        verdict, detail = _judge(row, level, seen, sees_enough=sees_enough, blurred=is_blurred)
        verdicts.append(verdict)
        details.append(detail)
    return Verdicts(
        columns=columns,
        verdict=verdicts,
        detail=details,
        z=np.where(columns.sign < 0, 1, -1) * special.ndtri(np.clip(columns.p_value, 1e-300, 1) / 2),
        resolution=visible,
        blurred=blurred,
        level=level,
    )


def smallest_visible(columns: EvidenceArrays, count: Array, level: float) -> Array:
    """Return the smallest discrepancy that each row would see with 95% power, from `count` replicates."""
    visible, rounding = np.where(columns.tested, 0.0, np.nan), columns.rounding
    is_random = columns.tested & (columns.dof > 0)
    for place, check in enumerate(CHECKS):
        if (rows := np.flatnonzero(is_random & (columns.check == place))).size:
            levels = level * columns.shares[rows] / columns.parts[rows]
            # Most rows share these, and working a power out is slow.
            sizes, inverse = np.unique([count[rows], columns.dof[rows], levels], axis=1, return_inverse=True)
            smallest = check.sensitivity.smallest(sizes[0], sizes[1], sizes[2])
            visible[rows] = smallest[inverse.ravel()] + rounding[rows]
    return visible


def _judge(row: Evidence, level: float, seen: str, *, sees_enough: bool, blurred: bool) -> tuple[str, str]:
    """Return one row's verdict, and the reason for it in words."""
    if row.status != EvidenceStatus.TESTED:
        return "no theory" if row.status == EvidenceStatus.NO_THEORY else "inconclusive", row.finding
    caveat = f"; {row.caveat}" if row.caveat else ""
    own_level = level * max(row.shares, 1)
    if row.p_value < own_level:
        chance = f"; p = {row.p_value:.2g}, below {own_level:.2g}" if row.shares else ""
        claimed = f"; the claim is {row.claimed}" if row.claimed else ""
        return "fail", row.finding + chance + caveat + claimed
    if math.isnan(row.p_value):
        return "inconclusive", row.caveat or "the statistic is not finite in double precision"
    if not sees_enough:
        cause = "double precision cannot tell" if blurred else "too few replicates to tell"
        return "inconclusive", f"{cause}: {row.finding}{seen}{caveat}"
    return "inconclusive" if caveat else "pass", row.finding + seen + caveat


# The numbers of replicates that may be suggested: those of two significant digits.
ROUND_NUMBERS = [leading * 10**power for power in range(11) for leading in range(10, 100)]


@dataclass(frozen=True, kw_only=True)
class Settling:
    """What would settle the checks that are inconclusive for want of replicates."""

    rows: Array  # True where more replicates would settle the check
    replicates: int = 0  # in each cell, with which they all would be; 0 if there are none
    subsample: int = 0  # what that setting must be raised to as well; 0 if it may stay


@dataclass(frozen=True, kw_only=True)
class Tested:
    """An estimator in one cell, and the evidence on it."""

    subject: Subject
    replicates: int
    evidence: list[Evidence]

    @property
    def reach(self) -> float:
        """The most replicates that a check against its law would look at, however many were run."""
        return np.inf if self.subject.facts.one_law else subsample_of(self.subject)


def settling(tested: Sequence[Tested], verdicts: Verdicts, resolution: float) -> Settling:
    """Return the least round number of replicates that would settle the inconclusive checks.

    A check's power depends on the number of replicates and not on their values, so this can be worked out.
    """
    nothing = Settling(rows=np.zeros(len(verdicts.verdict), dtype=bool))
    if "inconclusive" not in verdicts.verdict:
        return nothing
    words = np.array(verdicts.verdict, dtype=object)
    # Those that pass count too, since their cells may have had more replicates than the others need.
    can_pass = (words != "fail") & _gains_power(verdicts)
    wanting = can_pass & (words == "inconclusive")
    if not wanting.any():
        return nothing
    columns = verdicts.columns[can_pass]
    owners = np.repeat(np.arange(len(tested)), [len(each.evidence) for each in tested])[can_pass]
    is_against_law = np.array([isinstance(check, LawCheck) for check in CHECKS])[columns.check]
    reach = np.where(is_against_law, np.array([each.reach for each in tested])[owners], np.inf)
    looked_at = np.minimum(np.array([each.replicates for each in tested])[owners], reach)
    usable_share = columns.replicates / looked_at  # a drawn design whose rank is in doubt is left out

    def suffices(replicates: int) -> bool:
        """Return whether every row would see enough with so many replicates."""
        counts = np.floor(replicates * usable_share)
        if np.any(counts < np.maximum(columns.caveat_until, 1)):
            return False
        return bool(np.all(smallest_visible(columns, counts, verdicts.level) <= resolution))

    position = bisect.bisect_left(ROUND_NUMBERS, True, key=suffices)
    if position == len(ROUND_NUMBERS):
        return nothing
    needed = ROUND_NUMBERS[position]
    return Settling(rows=wanting, replicates=needed, subsample=needed if reach.min() < needed else 0)


def _gains_power(verdicts: Verdicts) -> Array:
    """Return a mask of the rows whose power grows with the replicates, with nothing else in their way."""
    columns = verdicts.columns
    is_random = (columns.dof > 0) & ~np.isnan(columns.p_value)
    has_lasting_caveat = columns.has_caveat & (columns.caveat_until == 0)
    return is_random & ~has_lasting_caveat & ~verdicts.blurred & ~columns.implied
