"""Verdicts from evidence, under one false-alarm budget for the whole run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from biasvar._checks.evidence import Evidence
from biasvar._schema import Array

POWER = 0.95


@dataclass(frozen=True)
class Verdicts:
    verdict: list[str]
    detail: list[str]
    p_value: Array
    z: Array  # the signed normal score of the p-value
    resolution: Array  # the smallest discrepancy seen with 95% power
    level: float  # that of a single check


def judge(evidence: Sequence[Evidence], false_alarm: float, resolution: float, looks: int) -> Verdicts:
    """Bonferroni's bound holds however the checks depend on each other, and wherever a run stops."""
    check, standing = (np.array([getattr(row, name) for row in evidence]) for name in ("check", "standing"))
    p_value, sign, count, dof, slack, parts = (
        np.array([getattr(row, name) for row in evidence], dtype=float)
        for name in ("p_value", "sign", "replicates", "dof", "slack", "parts")
    )
    tested = standing == "tested"
    p_value = np.where(tested, p_value, np.nan)
    level = false_alarm / (max(tested.sum(), 1) * looks)
    visible = np.where(tested, 0.0, np.nan)
    for name, smallest in (
        ("bias", _mean_shift),
        ("covariance", _variance_share),
        ("pred_error", _loss_shift),
        ("bound", _loss_shift),
    ):
        rows = tested & (check == name) & (dof > 0)
        # A sweep has many rows but few distinct sizes.
        sizes, inverse = np.unique(np.column_stack([count, dof, parts])[rows], axis=0, return_inverse=True)
        allowance = _per_slack(name) * slack[rows]
        visible[rows] = smallest(sizes[:, 0], sizes[:, 1], level / sizes[:, 2])[inverse.ravel()] + allowance
    judged = [
        _judge(row, seen, level, resolution) for row, seen in zip(evidence, visible.tolist(), strict=True)
    ]
    z = np.where(sign < 0, 1, -1) * special.ndtri(np.clip(p_value, 1e-300, 1) / 2)
    return Verdicts([row[0] for row in judged], [row[1] for row in judged], p_value, z, visible, level)


def _per_slack(check: str) -> int:
    """What rounding adds to a check's resolution. A variance moves twice as far as its standard deviation."""
    return 4 if check == "covariance" else 2


def _judge(row: Evidence, visible: float, level: float, resolution: float) -> tuple[str, str]:
    if row.standing != "tested":
        return "no theory" if row.standing == "no theory" else "inconclusive", row.finding
    caveat = f"; {row.caveat}" if row.caveat else ""
    if row.p_value < level:
        return "fail", f"{row.finding}; p = {row.p_value:.2g}, below {level:.2g}{caveat}"
    if np.isnan(row.p_value):
        return "inconclusive", row.caveat or "the statistic is not finite in double precision"
    what = {"bias": "a mean off by {:.2g} sd", "covariance": "a variance off by {:.1%}"}.get(
        row.check, "a loss off by {:.2g} sd"
    )
    seen = f"; could see {what.format(visible)}" if row.dof else ""
    if not visible <= resolution:
        cause = (
            "double precision cannot tell"
            if _per_slack(row.check) * row.slack > resolution / 2
            else "too few replicates to tell"
        )
        return "inconclusive", f"{cause}: {row.finding}{seen}{caveat}"
    return "inconclusive" if caveat else "pass", row.finding + seen + caveat


def _mean_shift(count: Array, dof: Array, level: Array) -> Array:
    """The length of a shift, in standard deviations, that the χ² test sees in any direction."""
    return np.sqrt(special.chndtrinc(special.chdtri(dof, level), dof, 1 - POWER) / count)


def _variance_share(count: Array, dof: Array, level: Array) -> Array:
    """The share by which the whole variance may be too large, or too small, before the trace test sees it."""
    total, side = dof * np.maximum(count - 1, 1), level / 2
    larger = special.chdtri(total, side) / special.chdtri(total, POWER) - 1
    smaller = 1 - 2 * special.gammaincinv(total / 2, side) / special.chdtri(total, 1 - POWER)
    return np.maximum(larger, smaller)


def _loss_shift(count: Array, dof: Array, level: Array) -> Array:
    """The shift of a mean loss, in its standard deviations, from bounds that hold for every quadratic form."""
    surprise = np.log(2 / level)
    return (np.sqrt(2 * surprise) + np.sqrt(-2 * np.log(1 - POWER))) / np.sqrt(count) + np.sqrt(
        2
    ) * surprise / count
