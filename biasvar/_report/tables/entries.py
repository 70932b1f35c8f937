"""Turns a metric's `Estimates` into a table's entries, and a cell's `Ranking` into their marks.

No entry passes off an average as converged: where it is unreliable, words stand in its place.
"""

import functools
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import xarray as xr

from biasvar._report.tables.medians import has_medians, medians
from biasvar._report.tables.model import ABSENT, Mark, TableEntry
from biasvar._results import catalogue, parts, rounding
from biasvar._results.coverage import under_covers
from biasvar._results.estimates import Estimates
from biasvar._results.labels import Label
from biasvar._results.ranking import (
    ALIKE,
    NO_ESTIMATE,
    NOT_COMPARABLE,
    WITH_CONSTANT,
    WORSE_BY,
    Placing,
    Ranking,
    cost_sign,
    is_ranked,
)
from biasvar._results.rounding import RoundingGaps
from biasvar._results.variables import INFINITE_MEAN, MetricInfo
from biasvar._schema import Array
from biasvar._text.numbers import Rounded, counted

WITHOUT_CONSTANT = "without the constant"

Position = tuple[int, ...]  # the cell, the point of the path, and for a metric over `coef` the coefficient


@dataclass(frozen=True, eq=False)
class TableMetric:
    """One level of a table's key `metric`: the mean, the median or the exact value of a metric of a result."""

    result: xr.DataTree
    info: MetricInfo
    name: str
    label: Label
    statistic: Literal["mean", "median", "exact"] = "mean"
    # Whether it only explains another, as a loss's variance does. The other then has the marks and the caveats.
    explains: bool = False

    @functools.cached_property
    def found(self) -> dict[str, Estimates]:
        """Return the values of each estimator that could have this metric. They are NaN for one that lacks it."""
        means = {
            name: Estimates.of(data, self.info)
            for name, data in parts.estimators(self.result).items()
            if set(self.info.dims) <= set(data.dims)
        }
        return {name: medians(each) for name, each in means.items()} if self.statistic == "median" else means

    def has(self, estimator: str) -> bool:
        """Return whether an estimator has this statistic of the metric."""
        if estimator not in self.found:
            return False
        data = self.found[estimator].data
        return (
            has_medians(data, self.info.name)
            if self.statistic == "median"
            else self.info.name in data.data_vars
        )

    @property
    def is_ranked(self) -> bool:
        """Return whether a table marks its best value."""
        return is_ranked(self.info) and not self.explains and self.statistic != "exact"

    def entry(self, estimator: str, at: Position, digits: int | None) -> TableEntry:
        """Return one value with its caveats, but without what a ranking says of it."""
        found = self.found[estimator]
        if self.statistic == "exact":
            return _exact(found, at, digits)
        is_difference = self.info.compares and self.info == catalogue.difference(
            self.result, self.info.compares
        )
        if is_difference and estimator == self.result.attrs["baseline"]:
            return TableEntry("baseline", value=0.0)
        entry = _estimate(found, at, digits)
        if self.statistic == "mean" and self._rounding_gaps[estimator][at]:
            entry = entry.saying(rounding.NOTE)
        if self.explains:
            # A loss says itself why its parts have no value. A difference may have a reason of its own.
            return ABSENT if entry.unreliable and not self.info.compares else entry
        if entry.unreliable and self._medians and self._medians.has(estimator):
            median = _estimate(self._medians.found[estimator], at, digits).number
            entry = entry.saying("median", median) if median else entry
        if estimator in self._under_coverage and self._under_coverage[estimator][at]:
            entry = replace(entry, mark="under-covers")
        return _with_failures(entry, found, at, self._failed_fits[estimator][at[:2]])

    @functools.cached_property
    def _medians(self) -> "TableMetric | None":
        """Return the medians that the run kept, which stand beside the words for an unreliable mean."""
        info = catalogue.median(self.result, self.info.name)
        return replace(self, info=info) if info else None

    @functools.cached_property
    def _rounding_gaps(self) -> dict[str, Array]:
        return {name: RoundingGaps(self.result, name).of(each) for name, each in self.found.items()}

    @functools.cached_property
    def _under_coverage(self) -> dict[str, Array]:
        if self.info.name != parts.COVERAGE:
            return {}
        return {name: under_covers(each) for name, each in self.found.items() if self.has(name)}

    @functools.cached_property
    def _failed_fits(self) -> dict[str, Array]:
        loss = catalogue.metrics(self.result)[catalogue.main_loss(self.result)]
        losses = {name: Estimates.of(each.data, loss) for name, each in self.found.items()}
        return {name: each.failed - each.separated for name, each in losses.items()}


def _estimate(found: Estimates, at: Position, digits: int | None) -> TableEntry:
    """Return the estimate, or the reason why there is none to trust."""
    value, mcse = float(found.estimate[at]), float(found.mcse[at])
    if found.note[at]:
        return TableEntry(found.note[at], unreliable=True)
    if not np.isfinite(value):
        return ABSENT if np.isnan(value) else TableEntry("overflow")
    return TableEntry(number=Rounded.of(value, mcse, digits), value=value, mcse=mcse)


def _exact(found: Estimates, at: Position, digits: int | None) -> TableEntry:
    """Return the exact value, to the digits of its estimate."""
    value, note = float(found.exact[at]), found.note[at]
    if np.isnan(value):
        return ABSENT
    if np.isinf(value):
        return (
            TableEntry("∞" if value > 0 else "−∞", value=value)
            if note == INFINITE_MEAN
            else TableEntry("overflow")
        )
    rounded = Rounded.of(value, np.nan if note else found.mcse[at], digits)
    return TableEntry(number=Rounded(rounded.value), value=value)


def _with_failures(entry: TableEntry, found: Estimates, at: Position, failed_fits: float) -> TableEntry:
    """Return the entry with counts of the fits that its average leaves out."""
    separated = found.separated[at]
    if found.used[at] == 0 and separated:
        return TableEntry("no estimate exists")
    if found.used[at] == 0:
        words = "every fit failed" if found.failed[at] == failed_fits else "no fit has one"
        return TableEntry(words, failed=bool(failed_fits))
    for what, count in (
        ("failed", failed_fits),
        ("without a value", found.failed[at] - failed_fits - separated),
    ):
        if count > 0:
            entry = entry.saying(f"{counted(int(count), 'fit')} {what}")
    if separated:
        entry = entry.saying(f"{counted(int(separated), 'data set')} {NO_ESTIMATE}")
    return replace(entry, failed=bool(failed_fits))


def marked(entry: TableEntry, estimator: str, ranking: Ranking, digits: int | None) -> TableEntry:
    """Return an estimator's entry with what its cell's ranking says of it.

    A mark always stands on the number that was ranked. Where the ranking leaves out the constant's coefficient,
    that number is given beside the whole value.
    """
    own = ranking.of(estimator)
    if own is None or len(ranking.placings) < 2:
        return entry
    if not own.comparable:
        return entry.saying(NOT_COMPARABLE)
    if own.found.info.compares and any(each.with_constant for each in ranking.compared):
        return entry.saying(WITH_CONSTANT)  # the result has no ratio or difference without it, to mark
    mark, number = _mark(own, ranking), _ranked_number(own, digits)
    is_aside = own.with_constant and number
    entry = entry.saying(WITHOUT_CONSTANT, number, mark) if is_aside else replace(entry, mark=mark)
    least = _ranked_number(ranking.placings[0], digits)
    if not own.tied and number and least and number.looks_like(least):
        entry = entry.saying(WORSE_BY, Rounded.of(own.gap, own.gap_mcse))
    return entry


def _ranked_values(placing: Placing) -> Estimates:
    return placing.tested if placing.with_constant else placing.found


def _ranked_number(placing: Placing, digits: int | None) -> Rounded | None:
    """Return the number that was ranked, without a standard error if only that of the whole value is known."""
    entry = _estimate(_ranked_values(placing), placing.at, digits)
    return (entry.without_errors() if placing.with_constant and entry.mcse == placing.mcse else entry).number


def _mark(own: Placing, ranking: Ranking) -> Mark:
    """Return "best" only for a number that no rival's betters.

    The ranking may prefer another, when it goes by theory or by the replicates that two estimators share.
    """
    if len(ranking.compared) < 2 or not own.leads:
        return ""
    if own is not ranking.best:
        return "tied"
    sign = cost_sign(own.found.info)
    first, *rivals = (
        sign * _ranked_values(each).estimate[each.at] for each in ranking.compared if not each.note
    )
    return "tied" if any(rival < first - ALIKE * abs(first) for rival in rivals) else "best"
