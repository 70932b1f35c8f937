"""Quantiles of a mean's values, such as the median loss, for where the mean itself may be unreliable.

Quantiles cannot be merged across batches, so they come from the replicates that are stored, or the first 1,000 if
those are fewer.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._data import Problem
from biasvar._metrics.accumulators import Accumulator
from biasvar._metrics.base import Estimate, Gaps, Mean, Metric, Rescaling, Totals
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Has, Subject
from biasvar._results.quantiles import QUANTILE_REPLICATES, quantile_table
from biasvar._results.variables import QUANTILES, MetricInfo, Tails
from biasvar._schema import Array


@dataclass(frozen=True)
class FirstValues(Accumulator):
    """Holds the first replicates' values until all are in, and then their quantiles alone."""

    values: Array  # (path, replicates) with NaN for failed fits, or the finished table
    wanted: int = QUANTILE_REPLICATES

    @classmethod
    def of(cls, values: Array, wanted: int) -> "FirstValues":
        pending = cls(values, wanted)
        return cls(pending.table(), wanted) if values.shape[-1] >= wanted else pending

    def merge(self, later: "FirstValues") -> "FirstValues":
        return FirstValues.of(np.concatenate([self.values, later.values], axis=-1), self.wanted)

    def table(self) -> Array:
        """Return the quantiles and their standard errors, as (2, quantiles, path)."""
        return self.values if self.values.ndim == 3 else quantile_table(self.values)


class FirstValuesObserver(Observer[FirstValues]):
    """Gathers a mean's values in the first replicates."""

    def __init__(self, mean: Mean, subject: Subject) -> None:
        self.limit = max(QUANTILE_REPLICATES, subject.detail.samples)
        self._mean, self.name = mean, f"quantiles of {mean.name}"

    def observe(self, scored: ScoredFits) -> Accumulator:
        return FirstValues.of(self._mean.measure(scored)[:, : scored.before(self.limit)], int(self.limit))


class Quantile(Metric):
    """A quantile of a mean's values. It is named `<metric>_<level>`, for a level in `QUANTILES`."""

    has_exact = False

    def __init__(self, of: Mean, level: str, needs: Has = Has.NOTHING) -> None:
        self.of, self.needs = of, of.needs | needs
        self._row = list(QUANTILES).index(level)
        words = "median" if level == "median" else f"{QUANTILES[level]:.0%} quantile"
        self.info = MetricInfo(
            name=f"{of.name}_{level}",
            label=f"{words} of the {of.info.label}",
            tails=Tails.BOUNDED,
            standard=of.info.standard,
            best=of.info.best,
            accompanies=of.name,
        )

    def applies(self, subject: Subject) -> bool:
        return super().applies(subject) and self.of.applies(subject)

    def observers(self, subject: Subject) -> list[Observer]:
        return [FirstValuesObserver(self.of, subject), *self.of.observers(subject)]

    def estimate(self, totals: Totals) -> Estimate:
        observer = FirstValuesObserver(self.of, totals.subject)
        values, errors = totals.memo.get(observer.name, observer.total(totals.tally).table)
        gaps, mcse = self.of.gaps(totals), errors[self._row]
        # A count that never varied is no more certain than its mean.
        if (mcse == 0).any() and (of_mean := self.of.estimate(totals).mcse) is not None:
            mcse = np.where(mcse == 0, of_mean, mcse)
        return Estimate(value=values[self._row], mcse=mcse, gaps=gaps and Gaps(count=gaps.count))

    def point_errors(self, totals: Totals, role: str = "") -> Array | None:
        return self.of.point_errors(totals)  # taken to be that of the mean

    def rescaling(self, problem: Problem) -> Rescaling:
        return self.of.rescaling(problem)
