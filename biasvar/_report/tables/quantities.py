"""What a table shows of a metric: each estimator's entries, the points of the paths, and the best of each cell."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import xarray as xr

from biasvar._metrics.quantiles import QUANTILE_REPLICATES, FirstValues
from biasvar._report.tables.entries import ABSENT, Aside, Numbers, Position, TableEntry
from biasvar._results import catalogue, parts
from biasvar._results import parts as intervals
from biasvar._results.check_rows import FAILED_CHECK, failed_checks
from biasvar._results.estimates import Estimates, stored_values
from biasvar._results.labels import Label, Labels
from biasvar._results.parts import Intervals, by_cell_and_point
from biasvar._results.ranking import (
    NOT_COMPARABLE,
    WITH_CONSTANT,
    WORSE_BY,
    Ranking,
    best_points,
    is_ranked,
    path_judge,
    rank,
)
from biasvar._results.variables import INFINITE_MEAN, QUANTILES, MetricInfo
from biasvar._schema import Array
from biasvar._text.numbers import Rounded

# The medians of a metric: those that the run kept, or else those of the stored replicates.


def has_medians(data: xr.Dataset, metric: str) -> bool:
    return f"{metric}_median" in data or f"sample_{metric}" in data


def medians(data: xr.Dataset, info: MetricInfo) -> Estimates:
    """Return a metric with its medians in place of its means."""
    means, values = Estimates.of(data, info), _first_values(data, info.name)
    nothing = np.full(means.estimate.shape, np.nan)
    estimate, mcse = _of_values(values) if values.size else (nothing, nothing)
    kept = _kept(data, info.name)
    if kept.any():
        estimate = np.where(kept, by_cell_and_point(data, f"{info.name}_median"), estimate)
        mcse = np.where(kept, by_cell_and_point(data, f"{info.name}_median_mcse"), mcse)
    return replace(
        means,
        estimate=estimate,
        mcse=mcse,
        exact=nothing,
        note=np.full(kept.shape, ""),
        samples=values,
        diff_mcse=nothing,
        median_of=_replicates(data, info),
    )


def replicates_behind(data: xr.Dataset, info: MetricInfo) -> set[int]:
    """The sizes of the samples behind those medians that are not of all the replicates."""
    counts = _replicates(data, info)
    return set(counts[(counts > 0) & (counts < Estimates.of(data, info).used)].astype(int).tolist())


def _replicates(data: xr.Dataset, info: MetricInfo) -> Array:
    values = _first_values(data, info.name)
    # A sweep pads the cells that store fewer.
    stored = np.where(np.isnan(values), 0, np.arange(values.shape[-1]) + 1).max(axis=-1, initial=0)
    counts = np.where(_kept(data, info.name), QUANTILE_REPLICATES, stored)
    return np.fmin(counts, Estimates.of(data, info).used)


def _first_values(data: xr.Dataset, metric: str) -> Array:
    """No more than a run takes its own medians from, so that all in a table are of the same data sets."""
    return stored_values(data, metric)[..., :QUANTILE_REPLICATES]


def _kept(data: xr.Dataset, metric: str) -> Array:
    if f"{metric}_median" in data:
        return ~np.isnan(by_cell_and_point(data, f"{metric}_median"))
    return np.zeros(by_cell_and_point(data, "used").shape, dtype=bool)


def _of_values(values: Array) -> Array:
    """The medians and their standard errors, along the last axis."""
    with np.errstate(invalid="ignore"):
        table = FirstValues(values.reshape(-1, values.shape[-1])).table()
    return table[:, list(QUANTILES).index("median")].reshape(2, *values.shape[:-1])


# The kinds of detail, each by the head of the column that it may get.
POINT, INTERVAL, RATE, CHECKS = "At", "Interval", "Rate", "Checks"

Statistic = Literal["mean", "median", "exact"]


@dataclass(frozen=True, kw_only=True)
class Quantity:
    """One level of a table's key `metric`."""

    name: str
    label: Label
    info: MetricInfo
    statistic: Statistic = "mean"
    # The quantity that it explains, as a loss's variance does. It stands at that one's points, and is not ranked.
    beside: "Quantity | None" = None


class Source:
    """A result, with what all its tables read from it."""

    def __init__(self, result: xr.DataTree, decimals: int | None = None) -> None:
        self.result, self.labels = result, Labels(result)
        self.numbers = {name: Numbers(result, name, decimals) for name in parts.estimators(result)}
        self.cells = list(parts.cells(result))
        self.failed = failed_checks(result)

    def quantity(self, info: MetricInfo) -> Quantity:
        """The mean of a metric, under its own name."""
        given = self.labels.given(info.name)
        return Quantity(name=info.name, label=given or self.labels.metric(info.name).capitalised(), info=info)


class Values:
    """One quantity, for those of the named estimators that have it. A path stands at its best `judge`."""

    def __init__(self, source: Source, quantity: Quantity, names: Iterable[str], judge: Quantity) -> None:
        self.source, self.quantity, self.info = source, quantity, quantity.info
        self.numbers = {name: source.numbers[name] for name in names if self._has(source.numbers[name].data)}
        self.judge = judge
        self.found = {name: _read(each, quantity) for name, each in self.numbers.items()}
        self.judges = {name: _read(each, judge) for name, each in self.numbers.items()}
        self.points = {name: best_points(each) for name, each in self.judges.items()}

    def positions(self, name: str, whole_path: bool) -> list[Position]:
        """Where the estimator has a value or a failure to show."""
        present = self.found[name].present
        if self.info.dims:
            present = present & (self.features[name] != "")  # a sweep pads the cells that have fewer
        if not whole_path:
            chosen = np.zeros_like(present)
            chosen[np.arange(len(present)), self.points[name]] = True
            present = present & chosen
        return [tuple(at) for at in np.argwhere(present).tolist()]

    @functools.cached_property
    def features(self) -> dict[str, Array]:
        return {
            name: parts.by_cell_and_point(each.data, "feature", "coef") for name, each in self.numbers.items()
        }

    def entry(self, name: str, at: Position) -> TableEntry:
        """Without its mark."""
        numbers, found = self.numbers[name], self.found[name]
        if self.quantity.statistic == "exact":
            return numbers.exact(self.info.name, at)
        if self.info.compares and self.info.accompanies and self._is_baseline(name):
            return TableEntry(words="baseline", value=0.0)
        if self.quantity.beside:
            entry = numbers.plain(found, at) if self._is_median else numbers.estimate(self.info.name, at)
            # A loss says itself why its parts have no value. A difference may have a reason of its own.
            return ABSENT if entry.unreliable and not self.info.compares else entry
        if self._is_median:
            entry = numbers.with_failures(numbers.plain(found, at), found, at)
        else:
            entry = numbers.headline(self.info, at)
        return replace(entry, failed=True) if (name, at[0]) in self.source.failed else entry

    def marked_entry(self, name: str, at: Position) -> TableEntry:
        """Return the entry with what its cell's ranking says of it."""
        entry, ranking = self.entry(name, at), self._rankings[at[0]]
        if (own := ranking.of(name)) is None or len(ranking.placings) < 2:
            return entry
        if own.with_constant:
            entry = entry.saying(Aside(WITH_CONSTANT))
        if not own.comparable:
            return entry.saying(Aside(NOT_COMPARABLE))
        if len(ranking.compared) < 2 or own.note == INFINITE_MEAN:
            return entry
        if own.tied:
            return replace(entry, mark="best" if own is ranking.best else "tied")
        best = self.entry(ranking.placings[0].name, ranking.placings[0].at)
        if entry.number and best.number and entry.number.looks_like(best.number):
            return entry.saying(Aside(WORSE_BY, Rounded.of(own.gap, own.gap_mcse)))
        return entry

    def details(self, name: str, at: Position) -> dict[str, Label]:
        """What else a reader must know of an entry, by kind. A kind that says nothing here is empty."""
        if self.quantity.beside:
            return {}
        point = self.source.labels.place(*self.found[name].path_value(*at[:2]))
        found = {POINT: point if self.found[name].used[at] > 0 else Label()}
        if self.info.name in intervals.METRICS:
            found[INTERVAL] = Label.of(self.intervals[name].name(at[0]))
        if self.info.name == intervals.REJECTION:
            found[RATE] = Label.of(str(self._rates[name][at]))
        return found | {CHECKS: Label.of(FAILED_CHECK if (name, at[0]) in self.source.failed else "")}

    @functools.cached_property
    def intervals(self) -> dict[str, Intervals]:
        return {name: Intervals.of(each.data) for name, each in self.numbers.items()}

    @functools.cached_property
    def _rates(self) -> dict[str, Array]:
        return {
            name: intervals.rate_names(self.source.result, each.data) for name, each in self.numbers.items()
        }

    @functools.cached_property
    def _rankings(self) -> list[Ranking]:
        if self.quantity.beside or self.quantity.statistic == "exact" or not is_ranked(self.info):
            return [Ranking([]) for _ in self.source.cells]
        return rank(self.source.result, self.found, self.judges)

    @property
    def _is_median(self) -> bool:
        return self.quantity.statistic == "median"

    def _is_baseline(self, name: str) -> bool:
        difference = catalogue.difference(self.source.result, self.info.compares)
        return self.info == difference and name == self.source.result.attrs["baseline"]

    def _has(self, data: xr.Dataset) -> bool:
        return has_medians(data, self.info.name) if self._is_median else self.info.name in data.data_vars


def judge_of(source: Source, quantities: Sequence[Quantity]) -> Quantity:
    """Return that at whose best value a path stands, for all these quantities."""
    shown = [each.beside or each for each in quantities]
    judge = path_judge(source.result, *(each.info for each in shown))
    by_median = {each.statistic for each in shown if each.info == judge} == {"median"}
    return replace(source.quantity(judge), statistic="median" if by_median else "mean")


def _read(numbers: Numbers, quantity: Quantity) -> Estimates:
    if quantity.statistic == "median":
        return medians(numbers.data, quantity.info)
    return numbers.of(quantity.info.name)
