"""Quantiles of a mean's values, such as the median loss, for where the mean itself may be unreliable.

Quantiles cannot be merged across batches, so they come from the first replicates alone.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._metrics.accumulators import Accumulator
from biasvar._metrics.base import Estimate, Gaps, Mean, Metric, Rescaling, Totals
from biasvar._metrics.subject import Has, Observer, ScoredFits, Subject
from biasvar._results.variables import QUANTILES, MetricInfo, Tails
from biasvar._schema import Array

QUANTILE_REPLICATES = 1000


@dataclass(frozen=True)
class FirstValues(Accumulator):
    """Holds the first replicates' values until all are in, and then their quantiles alone."""

    values: Array  # (path, replicates) with NaN for failed fits, or the finished table

    @classmethod
    def of(cls, values: Array) -> "FirstValues":
        pending = cls(values)
        return cls(pending.table()) if values.shape[-1] >= QUANTILE_REPLICATES else pending

    def merge(self, later: "FirstValues") -> "FirstValues":
        return FirstValues.of(np.concatenate([self.values, later.values], axis=-1))

    def table(self) -> Array:
        """Return the quantiles and their standard errors, as (2, quantiles, path).

        The error of the quantile at level q is √(q(1 − q)/R) times the slope of the nearby order statistics. It is NaN
        unless five values lie beyond the quantile.
        """
        if self.values.ndim == 3:
            return self.values
        ordered = np.sort(self.values, axis=-1)
        count = np.isfinite(ordered).sum(axis=-1)
        levels = np.array(list(QUANTILES.values()))[:, None]
        error = np.sqrt(levels * (1 - levels) / np.maximum(count, 1))

        def at(level: Array) -> Array:
            position = level * np.maximum(count - 1, 0)
            low, high = (ordered[np.arange(len(count)), f(position).astype(int)] for f in (np.floor, np.ceil))
            return low + (position % 1) * (high - low)

        below, above = np.maximum(levels - 2 * error, 0), np.minimum(levels + 2 * error, 1)
        slope = (at(above) - at(below)) / (above - below)
        mcse = np.maximum(slope * error, _error_among_ties(ordered, at(levels), levels, error))
        enough = count * np.minimum(levels, 1 - levels) >= 5
        return np.stack([at(levels), np.where(enough, mcse, np.nan)])


def _error_among_ties(ordered: Array, quantiles: Array, levels: Array, error: Array) -> Array:
    """Return a standard error for a quantile of counts, whose nearby order statistics may all be equal.

    If the sample's share below the next value is z standard errors from the level, that value is put z standard
    errors from the quantile, and at least 2.
    """
    quantiles, count = quantiles[..., None], np.maximum(np.isfinite(ordered).sum(axis=-1), 1)
    found = np.zeros(error.shape)
    for beyond, level in ((ordered < quantiles, levels), (ordered > quantiles, 1 - levels)):
        step = np.where(beyond, np.abs(ordered - quantiles), np.inf).min(axis=-1, initial=np.inf)
        z = np.maximum((level - beyond.sum(axis=-1) / count) / error, 2)
        found = np.maximum(found, np.where(np.isfinite(step), step, 0) / z)
    return found


class _FirstValuesObserver(Observer[FirstValues]):
    """Gathers a mean's values in the first replicates."""

    limit = QUANTILE_REPLICATES

    def __init__(self, mean: Mean) -> None:
        self._mean, self.name = mean, f"quantiles of {mean.name}"

    def observe(self, scored: ScoredFits) -> Accumulator:
        return FirstValues.of(self._mean.measure(scored)[:, : scored.before(self.limit)])


class Quantile(Metric):
    """A quantile of a mean's values. It is named `<metric>_<level>`, for a level in `QUANTILES`."""

    has_exact = False

    def __init__(self, of: Mean, level: str, needs: Has = Has.NOTHING) -> None:
        self.of, self.needs = of, of.needs | needs
        self._row, self._observer = list(QUANTILES).index(level), _FirstValuesObserver(of)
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
        return [self._observer, *self.of.observers(subject)]

    def estimate(self, totals: Totals) -> Estimate:
        values, errors = totals.memo.get(self._observer.name, self._observer.total(totals.tally).table)
        gaps, mcse = self.of.gaps(totals), errors[self._row]
        # A count that never varied is no more certain than its mean.
        if (mcse == 0).any() and (of_mean := self.of.estimate(totals).mcse) is not None:
            mcse = np.where(mcse == 0, of_mean, mcse)
        return Estimate(value=values[self._row], mcse=mcse, gaps=gaps and Gaps(count=gaps.count))

    def rescaling(self, subject: Subject) -> Rescaling:
        return self.of.rescaling(subject)
