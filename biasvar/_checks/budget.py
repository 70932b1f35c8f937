"""Verdicts from evidence, under one false-alarm budget for the whole run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy import special

from biasvar._checks.base import Evidence, Standing
from biasvar._checks.registry import CHECKS
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The numbers of all rows of evidence, as arrays with the names of its fields. A sweep has very many rows."""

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

    @classmethod
    def of(cls, evidence: Sequence[Evidence]) -> "Columns":
        def column(name: str) -> Array:
            return np.fromiter(map(attrgetter(name), evidence), float)

        places = {check.name: place for place, check in enumerate(CHECKS)}
        tested = np.array([row.standing for row in evidence], dtype=object) == Standing.TESTED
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
        )

    def __getitem__(self, rows: Array) -> "Columns":
        return Columns(**{name: values[rows] for name, values in vars(self).items()})

    @property
    def rounding(self) -> Array:
        """What the allowance for rounding adds to the smallest visible discrepancy."""
        return np.array([check.yardstick.per_slack for check in CHECKS])[self.check] * self.slack


@dataclass(frozen=True, kw_only=True)
class Verdicts:
    columns: Columns
    verdict: list[str]
    detail: list[str]
    z: Array  # the signed normal score of the p-value
    resolution: Array  # the smallest discrepancy seen with 95% power
    blurred: Array  # True where the allowance for rounding takes up over half of the required resolution
    level: float  # that of a check with one share of the budget


def judge(evidence: Sequence[Evidence], false_alarm: float, resolution: float, looks: int) -> Verdicts:
    """Divide the budget evenly among the rows' shares, and give each row a verdict.

    Bonferroni's bound holds however the checks depend on each other, and wherever a run stops.
    """
    columns = Columns.of(evidence)
    level = float(false_alarm / (max(columns.shares[columns.tested].sum(), 1) * looks))
    visible, blurred = smallest_visible(columns, columns.replicates, level), columns.rounding > resolution / 2
    phrases = {check.name: check.yardstick.phrase for check in CHECKS}
    verdicts, details = [], []
    for row, size, is_blurred in zip(evidence, visible.tolist(), blurred.tolist(), strict=True):
        seen = f"; could see {phrases[row.check].format(size)}" if row.dof else ""
        verdict, detail = _judge(row, level, seen, sees_enough=size <= resolution, blurred=is_blurred)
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


def smallest_visible(columns: Columns, count: Array, level: float) -> Array:
    """The smallest discrepancy that each row would see with 95% power, with `count` replicates behind it."""
    visible, rounding = np.where(columns.tested, 0.0, np.nan), columns.rounding
    is_random = columns.tested & (columns.dof > 0)
    for place, check in enumerate(CHECKS):
        if (rows := np.flatnonzero(is_random & (columns.check == place))).size:
            levels = level * columns.shares[rows] / columns.parts[rows]
            sizes, inverse = _distinct(np.array([count[rows], columns.dof[rows], levels]))
            smallest = check.yardstick.smallest(sizes[0], sizes[1], sizes[2])
            visible[rows] = smallest[inverse] + rounding[rows]
    return visible


def _distinct(sizes: Array) -> tuple[Array, Array]:
    """The few distinct columns, and each column's place among them. Most are the same as the one before."""
    is_new = np.append(True, (sizes[:, 1:] != sizes[:, :-1]).any(axis=0))
    distinct, inverse = np.unique(sizes[:, is_new], axis=1, return_inverse=True)
    return distinct, inverse.ravel()[np.cumsum(is_new) - 1]


def _judge(row: Evidence, level: float, seen: str, *, sees_enough: bool, blurred: bool) -> tuple[str, str]:
    if row.standing != Standing.TESTED:
        return "no theory" if row.standing == Standing.NO_THEORY else "inconclusive", row.finding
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
