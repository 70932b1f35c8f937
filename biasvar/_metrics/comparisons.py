"""Paired comparisons: a mean less that of a rival estimator, or over it, on the same data sets.

Most of the chance in the two means is common to both, so a paired MCSE is far smaller than either of theirs.
"""

import numpy as np

from biasvar._claims.facts import Known
from biasvar._data import Problem
from biasvar._metrics.accumulators import Accumulator, Scatter
from biasvar._metrics.base import Averaging, Estimate, Gaps, Mean, Metric, Rescaling, Totals
from biasvar._metrics.losses import gaps_in
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.relative import INFINITE_NOISE
from biasvar._metrics.subject import BASELINE, Has, Subject
from biasvar._metrics.vectors import Deviations
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array


class Difference(Mean):
    """The mean of a − b, for a subject's value a and its rival's b. It is named `<metric>_<role of the rival>`."""

    def __init__(self, of: Mean, role: str = BASELINE, rival_label: str = "the baseline") -> None:
        self.of, self.rival = of, role
        self.needs, self.watch_tails, self.may_be_infinite = of.needs, of.watch_tails, of.may_be_infinite
        self.info = MetricInfo(
            name=f"{of.name}_{role}",
            label=f"{of.info.label} less that of {rival_label}",
            dims=of.info.dims,
            tails=of.info.tails,
            note=of.info.note and f"{of.info.note}_{role}",
            in_tables=role == BASELINE,
            standard=of.info.standard,
            compares=of.name,
            accompanies=of.name,
            square_of=of.info.square_of,
        )

    def applies(self, subject: Subject) -> bool:
        rival = subject.rivals.get(self.rival)
        if rival is None:
            return False
        of_coefficients = self.info.dims or Has.COEFFICIENTS in self.needs
        if of_coefficients and not _share_coefficients(subject, rival):
            return False
        return self.of.applies(subject) and self.of.applies(rival)

    def values(self, scored: ScoredFits) -> Array:
        return _paired_values(self.of, scored) - self.of_rival(scored)

    def of_rival(self, scored: ScoredFits) -> Array:
        """Return the rival's values on the same replicates."""
        return _paired_values(self.of, scored.rivals[self.rival])

    def observer(self, subject: Subject) -> Averaging:
        # Named for the rival itself, so that one in two roles is measured once.
        return Averaging(self, f"{self.of.name} less that of {subject.rivals[self.rival].name}", subject.has)

    def observers(self, subject: Subject) -> list[Observer]:
        return [] if self._is_own_rival(subject) else super().observers(subject)

    def gaps(self, totals: Totals) -> Gaps | None:
        return gaps_in(self.average(totals).moments.count, totals)

    def estimate(self, totals: Totals) -> Estimate:
        if not self._is_own_rival(totals.subject):
            return super().estimate(totals)
        own = self.of.estimate(totals)
        return Estimate(value=np.zeros_like(own.value), mcse=np.zeros_like(own.value), certain=True)

    def exact(self, known: Known) -> Array | None:
        if self.rival not in known.rivals:
            return None
        own, rival = self.of.exact(known), self.of.exact(known.rivals[self.rival])
        return None if own is None or rival is None else own - rival

    def point_errors(self, totals: Totals, role: str = "") -> Array | None:
        own, rival = self.of.point_errors(totals), self.of.point_errors(totals, self.rival)
        return None if own is None or rival is None else own - rival

    def rescaling(self, problem: Problem) -> Rescaling:
        return Rescaling(factor=self.of.rescaling(problem).factor)

    def _is_own_rival(self, subject: Subject) -> bool:
        return subject.rivals[self.rival].name == subject.name


def _paired_values(mean: Mean, scored: ScoredFits) -> Array:
    """Return a mean's values for pairing with another estimator's, without fitting if that can be avoided."""

    def find() -> Array:
        values = scored.scoring.without_fitting(mean.name, scored.batch, scored.memo)
        return mean.measure(scored) if values is None else values

    return scored.memo.get((Difference, mean.name), find)


def _share_coefficients(subject: Subject, rival: Subject) -> bool:
    """Return whether the coefficients of the two mean the same.

    They do not in other features, or where only one of the two takes a constant feature for its free intercept.
    """
    same_intercept = subject.prepared.intercept == rival.prepared.intercept
    return subject.problem is rival.problem and (same_intercept or subject.problem.constant is None)


class Ratio(Metric):
    """The ratio r = ā/b̄ of a subject's mean loss to the baseline's, whose MCSE is sd(a − r·b)/(b̄√R).

    It is made for one problem, since the losses that it divides include that problem's noise.
    """

    rival = BASELINE
    averages_over_designs = False

    def __init__(self, of: Mean, problem: Problem) -> None:
        self.of, self._difference, self.needs = of, Difference(of), of.needs
        self._shown = of.rescaling(problem).value
        self.info = of.info.ratio(self._difference.info.note)

    def applies(self, subject: Subject) -> bool:
        return self._difference.applies(subject) and not self._is_infinite()

    def obstacle(self, subject: Subject) -> str:
        return INFINITE_NOISE if self._is_infinite() else super().obstacle(subject)

    def _is_infinite(self) -> bool:
        return bool(np.isinf(self._shown(np.zeros(()))))

    def observers(self, subject: Subject) -> list[Observer]:
        observers = self._difference.observers(subject)
        return [_Pairing(self._difference), *observers] if observers else []

    def estimate(self, totals: Totals) -> Estimate:
        if not self.observers(totals.subject):
            return Estimate(value=np.ones(1), mcse=np.zeros(1), certain=True)
        pairs = _Pairing(self._difference).total(totals.tally)
        # With d = a − b, which keeps its digits where the two nearly agree: r − 1 = d̄/b̄, and a − r·b = d − (r − 1)b.
        baseline = np.where(pairs.count > 0, self._shown(pairs.mean[:, 1]), np.nan)
        excess = pairs.mean[:, 0] / baseline
        if self.of.may_be_infinite:  # the pairs leave out infinite losses, which decide the ratio
            gap = self._difference.estimate(totals).value
            excess = np.where(np.isfinite(gap), excess, np.where(gap > 0, np.inf, np.nan))
        weights = np.column_stack([np.ones_like(excess), -excess])
        variance = np.einsum("ki,kij,kj->k", weights, pairs.covariance, weights)
        return Estimate(
            value=1 + excess,
            mcse=np.sqrt(np.maximum(variance, 0) / pairs.count) / baseline,
            gaps=gaps_in(pairs.count, totals),
        )

    def exact(self, known: Known) -> Array | None:
        own, rival = self.of.exact(known), self.of.exact(known.rivals.get(BASELINE, Known()))
        return None if own is None or rival is None else self._shown(own) / self._shown(rival)

    def point_errors(self, totals: Totals, role: str = "") -> Array | None:
        own, rival = self.of.point_errors(totals), self.of.point_errors(totals, BASELINE)
        if own is None or rival is None:
            return None
        ratio, loss = (
            self.estimate(totals).value[:, None],
            self._shown(self.of.estimate(totals).value)[:, None],
        )
        return (own - ratio * rival) * ratio / loss


class _Pairing(Observer[Scatter]):
    """Gathers the joint moments of the difference and of the baseline's loss, where both fits succeeded."""

    def __init__(self, difference: Difference) -> None:
        self._difference, self.name = difference, f"{difference.name} with the baseline's"

    def observe(self, scored: ScoredFits) -> Accumulator:
        baseline = self._difference.of_rival(scored)
        difference = self._difference.values(scored)
        valid = np.isfinite(difference)
        pairs = np.stack(np.broadcast_arrays(difference, baseline), axis=1)
        return Deviations(pairs, None if valid.all() else valid).scatter()
