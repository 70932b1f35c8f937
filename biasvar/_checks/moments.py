"""The `bias` and `covariance` checks: estimates standardised by their exact law must be standard normals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from biasvar._checks.base import Comparison, Evidence
from biasvar._checks.law import Checked, LawCheck, LawObserver, checked_replicates, claim_of
from biasvar._checks.pivots import Pivots, covariance_evidence, mean_evidence
from biasvar._checks.power import MEAN_SHIFT, VARIANCE_SHARE
from biasvar._metrics.accumulators import Accumulator, Scatter
from biasvar._metrics.factored import FactoredScoring
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._results.variables import CheckInfo
from biasvar._schema import Array
from biasvar.theory._law import path_slices
from biasvar.theory._modal_rounding import ModalRounding
from biasvar.theory._theory import Theory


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
    """The sums for factored fits. Standardising is linear, so the scores' mean and the `root` of their covariance
    stand for all replicates.
    """
    count = float(scores.count)
    deviation = factored.mean_estimate(scores)[points] - rounding.law.mean[0, points]
    rows = (root[:, None] * factored.gains[points]).reshape(-1, len(root)) @ factored.basis.T
    vectors = np.concatenate([deviation[None], rows.reshape(len(root), *deviation.shape)])
    white, stray = (part[0] for part in rounding.standardise(vectors[None], points))
    mean, spread = white[0], white[1:].swapaxes(0, 1)
    return Pivots(
        count=np.where(rounding.resolved[0, 0, points], count, 0),
        sums=count * mean,
        products=(count - 1) * (spread.mT @ spread) + count * mean[:, :, None] * mean[:, None],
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
            products=by_point.mT @ by_point,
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
