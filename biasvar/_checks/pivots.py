"""Exact tests that standardised estimates are independent standard normals.

An estimate that is standardised by its exact law is a pivot: its law is N(0, I), whatever the problem. So its mean
has a χ² test, and its scatter matrix is Wishart. The `bias` and `covariance` checks are these two tests.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from biasvar._checks.base import Evidence
from biasvar._checks.statistics import size_p_value, sphericity_tail
from biasvar._metrics.accumulators import Accumulator
from biasvar._schema import Array

STRAY = (
    "the estimates differ from theory in a direction without variance, by {:.3g} times the rounding tolerance"
)


@dataclass(frozen=True, kw_only=True)
class Pivots(Accumulator):
    """The sums and products of standardised estimates, over replicates."""

    count: Array  # (path, r): replicates in which each direction is resolved
    sums: Array  # (path, r)
    products: Array  # (path, r, r)
    slack: Array  # (path, r): the rounding allowed for
    stray: Array  # (path,): the largest deviation outside the resolved directions, over its tolerance
    # On random designs: the sums in the coefficients' coordinates (path, p + 1), and their covariance,
    # which leads with 1 as long as all path values share it.
    turned: Array | None = None
    turned_covariance: Array | None = None

    def merge(self, later: "Pivots") -> "Pivots":
        return Pivots(
            count=self.count + later.count,
            sums=self.sums + later.sums,
            products=self.products + later.products,
            slack=np.maximum(self.slack, later.slack),
            stray=np.maximum(self.stray, later.stray),
            turned=_sum(self.turned, later.turned),
            turned_covariance=_sum(self.turned_covariance, later.turned_covariance),
        )

    def variances(self) -> Array:
        """Return the sample variance in each direction, which should be near 1."""
        squares = np.diagonal(self.products, axis1=1, axis2=2) - self.sums**2 / self.count
        return squares / (self.count - 1)


def _sum(first: Array | None, second: Array | None) -> Array | None:
    return None if first is None or second is None else first + second


class _Live:
    """The directions that two or more replicates resolve. The others are zero throughout."""

    def __init__(self, pivots: Pivots) -> None:
        self.mask = pivots.count >= 2
        self.count, self.slack = np.where(self.mask, pivots.count, 0), np.where(self.mask, pivots.slack, 0)
        self.mean = np.where(self.mask, pivots.sums / self.count, 0)
        self.directions, self.replicates = self.mask.sum(axis=-1), self.count.max(axis=-1)
        self.total_slack = np.linalg.norm(self.slack, axis=-1)
        self.give = np.sqrt(np.vecdot(self.count, self.slack**2))  # what rounding may add to the root of a χ²


def _unless_certain(rows: list[Evidence], pivots: Pivots, live: _Live) -> list[Evidence]:
    """Return the rows, replaced where no chance is involved: an estimate strays, or no direction varies."""
    for k in np.flatnonzero(~(pivots.stray <= 1) | (live.directions == 0)).tolist():
        if pivots.stray[k] <= 1:
            finding, p_value = "no resolved variance, as theory says", 1.0
        else:
            finding, p_value = STRAY.format(pivots.stray[k]), 0.0
        rows[k] = Evidence(point=rows[k].point, check=rows[k].check, finding=finding, p_value=p_value)
    return rows


def mean_evidence(pivots: Pivots, check: str, first: int = 0) -> list[Evidence]:
    """Test the mean, for path values from `first` on. R·‖mean‖² is χ²."""
    live = _Live(pivots)
    squares = np.sum(live.count * np.maximum(np.abs(live.mean) - live.slack, 0) ** 2, axis=-1)
    tests = [special.chdtrc(live.directions, squares)]
    dof, offsets = live.directions, np.linalg.norm(live.mean, axis=-1)
    if pivots.turned is not None and pivots.turned_covariance is not None:
        length, rank = _whitened_length(pivots.turned, pivots.turned_covariance)
        tests.append(special.chdtrc(rank, np.maximum(length - live.give, 0) ** 2))
        dof, offsets = np.maximum(dof, rank), np.fmax(offsets, length / np.sqrt(live.replicates))
    p_values = np.fmin(len(tests) * np.fmin.reduce(tests), 1)
    rows = Evidence.along_path(
        check,
        range(first, first + len(dof)),
        finding=[f"the mean is {offset:.2g} standard deviations from theory" for offset in offsets.tolist()],
        p_value=p_values,
        replicates=live.replicates,
        dof=dof,
        slack=live.total_slack,
        parts=len(tests),
    )
    return _unless_certain(rows, pivots, live)


def covariance_evidence(pivots: Pivots, check: str, first: int = 0) -> list[Evidence]:
    """Test the scatter matrix, which is Wishart: its trace, its diagonal and its shape."""
    live = _Live(pivots)
    scatter = pivots.products - pivots.sums[:, :, None] * live.mean[:, None, :]
    diagonal = np.where(live.mask, np.maximum(np.diagonal(scatter, axis1=1, axis2=2), 0), 0)
    trace, trace_dof = diagonal.sum(axis=-1), live.count.sum(axis=-1) - live.directions
    size_p, ratios = size_p_value(trace, trace_dof, live.give), trace / trace_dof
    # One direction may carry most of the variance, and be lost among the others in the trace.
    each_p = np.where(live.mask, size_p_value(diagonal, live.count - 1, np.sqrt(live.count) * live.slack), 1)
    complete = live.mask & (live.count == live.replicates[:, None])
    sphericity_p = _shape(scatter, complete, live.replicates, live.total_slack)
    shape_p = np.minimum(2 * np.fmin(sphericity_p, live.directions * each_p.min(axis=-1)), 1)
    p_values = np.fmin(np.where(live.directions > 1, 2 * np.fmin(size_p, shape_p), size_p), 1)
    directions = live.directions.tolist()
    shapes = [
        f", and its shape has p = {p_value:.2g}" if count > 1 else ""
        for p_value, count in zip(shape_p.tolist(), directions, strict=True)
    ]
    rows = Evidence.along_path(
        check,
        range(first, first + len(trace)),
        finding=[
            f"the variance is {ratio:.4g} times theory's{shape}"
            for ratio, shape in zip(ratios.tolist(), shapes, strict=True)
        ],
        p_value=p_values,
        sign=np.sign(ratios - 1),
        replicates=live.replicates,
        dof=live.count.sum(axis=-1) / live.replicates,
        slack=live.total_slack / np.sqrt(live.directions),
        caveat=[
            f"the shape of {count} directions needs more than {count} replicates"
            if replicates <= count
            else ""
            for count, replicates in zip(directions, live.replicates.tolist(), strict=True)
        ],
        parts=2,
        caveat_until=live.directions + 1,
    )
    return _unless_certain(rows, pivots, live)


def _whitened_length(sums: Array, covariance: Array) -> tuple[Array, Array]:
    """Return √(sumsᵀ·covariance⁺·sums), whose square is χ², and its degrees of freedom."""
    values, vectors = np.linalg.eigh(covariance)
    seen = values > 1e-6 * values[:, -1:]
    squares = np.where(seen, (sums[:, None] @ vectors)[:, 0] ** 2 / np.where(seen, values, 1), 0)
    return np.sqrt(squares.sum(axis=-1)), np.broadcast_to(seen.sum(axis=-1), len(sums))


def _shape(scatter: Array, complete: Array, replicates: Array, slack: Array) -> Array:
    """Return Mauchly's p-value on the directions that every replicate resolves, or NaN if there is no shape."""
    p_values = np.full(len(scatter), np.nan)
    groups: dict[tuple[bytes, float], list[int]] = {}
    for point, directions in enumerate(complete):
        groups.setdefault((directions.tobytes(), replicates[point]), []).append(point)
    for (_, count), points in groups.items():
        (directions,) = np.nonzero(complete[points[0]])
        if 2 <= (k := len(directions)) < count:
            matrices = scatter[np.ix_(np.array(points), directions, directions)]
            matrices /= np.trace(matrices, axis1=1, axis2=2)[:, None, None] / k
            sign, log_determinant = np.linalg.slogdet(matrices)
            distance = np.sqrt(np.where(sign > 0, np.maximum(-log_determinant, 0), 1e6))
            p_values[points] = sphericity_tail(np.maximum(distance - 2 * slack[points], 0) ** 2, k, count - 1)
    return p_values
