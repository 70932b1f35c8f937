"""The `bias` and `covariance` checks: estimates standardised by their exact law must be standard normals.

Such an estimate is a pivot: its law is N(0, I), whatever the problem. So its mean has a χ² test, and its scatter
matrix is Wishart. Both checks read the same sums, `Pivots`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from biasvar._checks.base import Comparison, Evidence
from biasvar._checks.law import Checked, LawCheck, LawObserver, checked_replicates, claim_of
from biasvar._checks.statistics import MEAN_SHIFT, VARIANCE_SHARE, size_p_value, sphericity_tail
from biasvar._metrics.accumulators import Accumulator, Scatter
from biasvar._metrics.factored import FactoredScoring
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._results.variables import CheckInfo
from biasvar._schema import Array
from biasvar.theory._law import path_slices
from biasvar.theory._modal_rounding import ModalRounding
from biasvar.theory._theory import Theory

STRAY = (
    "the estimates differ from theory in a direction without variance, by {:.3g} times the rounding tolerance"
)


@dataclass(frozen=True, kw_only=True)
class Pivots(Accumulator):
    """The sums and products of standardised estimates, over replicates."""

    count: Array  # (path, r): replicates in which each direction is resolved
    sums: Array  # (path, r)
    squares: Array  # (path, r)
    # (path, k, k), of the leading directions. A scatter matrix of R replicates has a shape to test only for k < R.
    products: Array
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
            squares=self.squares + later.squares,
            products=self.products + later.products,
            slack=np.maximum(self.slack, later.slack),
            stray=np.maximum(self.stray, later.stray),
            turned=_sum(self.turned, later.turned),
            turned_covariance=_sum(self.turned_covariance, later.turned_covariance),
        )

    def variances(self) -> Array:
        """Return the sample variance in each direction, which should be near 1."""
        return (self.squares - self.sums**2 / self.count) / (self.count - 1)


def _sum(first: Array | None, second: Array | None) -> Array | None:
    return None if first is None or second is None else first + second


class _Live:
    """The counts and means of the directions that two or more replicates resolve. The others count as zero."""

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
    diagonal = np.where(live.mask, np.maximum(pivots.squares - pivots.sums * live.mean, 0), 0)
    trace, trace_dof = diagonal.sum(axis=-1), live.count.sum(axis=-1) - live.directions
    size_p, ratios = size_p_value(trace, trace_dof, live.give), trace / trace_dof
    # One direction may carry most of the variance, and be lost among the others in the trace.
    each_p = np.where(live.mask, size_p_value(diagonal, live.count - 1, np.sqrt(live.count) * live.slack), 1)
    shape_p = np.minimum(2 * np.fmin(_sphericity(pivots, live), live.directions * each_p.min(axis=-1)), 1)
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


def _sphericity(pivots: Pivots, live: _Live) -> Array:
    """Return Mauchly's p-value on the directions that every replicate resolves, or NaN if there is no shape."""
    p_values, width = np.full(len(pivots.count), np.nan), pivots.products.shape[-1]
    complete = live.mask & (live.count == live.replicates[:, None])
    # Path values with the same directions and replicates are tested at once.
    groups: dict[tuple[bytes, float], list[int]] = {}
    for point in np.flatnonzero(complete.sum(axis=-1) < live.replicates).tolist():
        groups.setdefault((complete[point].tobytes(), live.replicates[point]), []).append(point)
    for (_, count), group in groups.items():
        points = np.array(group)
        directions = np.flatnonzero(complete[points[0], :width])
        if (k := len(directions)) < 2:
            continue
        sums = pivots.sums[np.ix_(points, directions)]
        scatter = (
            pivots.products[np.ix_(points, directions, directions)] - sums[..., None] * sums[:, None] / count
        )
        scatter /= np.trace(scatter, axis1=1, axis2=2)[:, None, None] / k
        sign, log_determinant = np.linalg.slogdet(scatter)
        distance = np.sqrt(np.where(sign > 0, np.maximum(-log_determinant, 0), 1e6))
        p_values[points] = sphericity_tail(
            np.maximum(distance - 2 * live.total_slack[points], 0) ** 2, k, count - 1
        )
    return p_values


class BiasCheck(LawCheck):
    """Tests that the standardised estimates have mean 0."""

    info = CheckInfo(name="bias", label="mean", sensitivity=MEAN_SHIFT.phrase)
    sensitivity = MEAN_SHIFT

    def law_observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_PivotObserver(subject, theory)]

    def test(self, comparison: Comparison) -> list[Evidence]:
        return _tested(comparison).bias


class CovarianceCheck(LawCheck):
    """Tests that the standardised estimates have covariance I, and that no batch repeats another."""

    info = CheckInfo(name="covariance", label="covariance", sensitivity=VARIANCE_SHARE.phrase)
    sensitivity = VARIANCE_SHARE

    def law_observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_PivotObserver(subject, theory)]

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_Marking(), *super().observers(subject, theory)] if subject.prepared.claim else []

    def test(self, comparison: Comparison) -> list[Evidence]:
        return _tested(comparison).covariance

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        # Moments show repeated blocks only by luck while the blocks are few.
        marks = _Marking().total_if_any(comparison.totals.tally)
        if marks is None or not marks.repeats:
            return super().evidence(comparison)
        finding = f"the replicates are not independent: {marks.repeats} batch(es) repeat the first one's random numbers"
        points = range(comparison.subject.size)
        return [Evidence(point=k, check=self.name, finding=finding, p_value=0.0) for k in points]


def variance_ratios(comparison: Comparison) -> Array:
    """Return the simulated variance over the exact one for each mode, as (path, modes)."""
    return _tested(comparison).variance_ratios


@dataclass(frozen=True, kw_only=True)
class _Tested:
    """The rows of both checks."""

    bias: list[Evidence]
    covariance: list[Evidence]
    variance_ratios: Array  # simulated over exact, mode by mode


def _tested(comparison: Comparison) -> _Tested:
    """Run both tests at once, since they read the same sums."""

    def test() -> _Tested:
        bias, covariance, ratios = [], [], []
        for first, pivots in _pivots(comparison):
            bias += mean_evidence(pivots, BiasCheck.info.name, first)
            covariance += covariance_evidence(pivots, CovarianceCheck.info.name, first)
            ratios.append(pivots.variances())
        return _Tested(bias=bias, covariance=covariance, variance_ratios=np.concatenate(ratios))

    return comparison.totals.memo.get(_Tested, test)


def _pivots(comparison: Comparison) -> Iterator[tuple[int, Pivots]]:
    """Yield the first point of each piece of the path, and the sums for that piece."""
    subject, totals = comparison.subject, comparison.totals
    if checked_replicates(subject):
        yield 0, _PivotObserver(subject, comparison.theory).total(totals.tally)
        return
    assert subject.factored
    scores, rounding = (
        subject.factored.score_moments(totals.tally),
        comparison.theory.fixed.modal_rounding(claim_of(subject)),
    )
    values, vectors = np.linalg.eigh(scores.covariance)
    root = (vectors * np.sqrt(np.maximum(values, 0))).T
    for points in path_slices(subject.size, subject.factored.basis.size):
        yield points.start, _from_scores(subject.factored, scores, root, rounding, points)


def _from_scores(
    factored: FactoredScoring, scores: Scatter, root: Array, rounding: ModalRounding, points: slice
) -> Pivots:
    """Return the sums for fits that were never written out, from the moments of the responses' scores.

    Standardising is linear, so the scores' mean and the `root` of their covariance stand for all replicates.
    """
    count = float(scores.count)
    deviation = factored.mean_estimate(scores)[points] - rounding.law.mean[0, points]
    rows = (root[:, None] * factored.gains[points]).reshape(-1, len(root)) @ factored.basis.T
    vectors = np.concatenate([deviation[None], rows.reshape(len(root), *deviation.shape)])
    white, stray = (part[0] for part in rounding.standardise(vectors[None], points))
    mean, spread = white[0], white[1:].swapaxes(0, 1)
    products = (count - 1) * (spread.mT @ spread) + count * mean[:, :, None] * mean[:, None]
    return Pivots(
        count=np.where(rounding.resolved[0, 0, points], count, 0),
        sums=count * mean,
        squares=np.diagonal(products, axis1=1, axis2=2),
        products=products,
        slack=rounding.slack[0, 0, points],
        stray=stray.max(axis=0),
    )


class _PivotObserver(LawObserver[Pivots]):
    """Standardises each estimate by its exact law, and sums the results up."""

    name = "pivots"

    def compare(self, checked: Checked) -> Pivots:
        rounding, valid = checked.rounding, checked.valid
        white, stray = checked.standardised()
        if not valid.all():
            white, stray = np.where(valid[..., None], white, 0), np.where(valid, stray, 0)
        by_point = white.reshape(checked.count, checked.subject.size, -1).swapaxes(0, 1)
        leading = by_point[..., : int(min(self.limit - 1, by_point.shape[-1]))]
        everywhere = valid.all() and rounding.resolved.all()
        counted = None if everywhere else rounding.resolved & valid[..., None]
        turned = turned_covariance = None
        if checked.subject.problem.random and (axes := rounding.axes) is not None:
            turned, turned_covariance = _in_coefficients(axes, by_point, counted)
        return Pivots(
            count=np.full(white.shape[2:], float(checked.count))
            if counted is None
            else counted.sum(axis=(0, 1), dtype=float),
            sums=white.sum(axis=(0, 1)),
            squares=np.einsum("kir,kir->kr", by_point, by_point),
            products=leading.mT @ leading,
            slack=rounding.slack.max(axis=(0, 1)),
            stray=stray.max(axis=(0, 1)),
            turned=turned,
            turned_covariance=turned_covariance,
        )


def _in_coefficients(axes: Array, white: Array, counted: Array | None) -> tuple[Array, Array]:
    """Return the sums in the coefficients' coordinates, and their covariance.

    Modes turn from one design to the next, and would average a fixed bias away. Without `counted`, all count.
    """
    stacked = axes.reshape(-1, axes.shape[-1])
    sums = white.reshape(len(white), -1) @ stacked
    if counted is None:
        return sums, (stacked.T @ stacked)[None]
    masks = counted[:, 0].swapaxes(0, 1).reshape(len(white), -1)
    distinct = {mask.tobytes(): mask for mask in masks}
    covariances = {key: stacked[mask].T @ stacked[mask] for key, mask in distinct.items()}
    return sums, np.array([covariances[mask.tobytes()] for mask in masks])


@dataclass(frozen=True, kw_only=True)
class _Marks(Accumulator):
    """The first batch's mark, and how many later batches have the same one."""

    first: Array
    repeats: int = 0

    def merge(self, later: "_Marks") -> "_Marks":
        return _Marks(first=self.first, repeats=self.repeats + later.repeats + int(later.first == self.first))


class _Marking(Observer[_Marks]):
    """Keeps a mark of each batch's random numbers, to notice a batch that is drawn twice."""

    name = "marks"

    def observe(self, scored: ScoredFits) -> _Marks:
        return _Marks(first=scored.draws.mark)
