"""A table's entries, which come from a metric's `Estimates`, their marks, and the notes that explain both.

No entry passes off an average as converged: where it is unreliable, words stand in its place, and a median
or a rough figure beside them.
"""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import xarray as xr

from biasvar._results import catalogue, intervals, parts, ranking, rounding
from biasvar._results.derived import has_medians, medians
from biasvar._results.document import NO_ENTRY, SIGNS, Mark, TableEntry
from biasvar._results.estimates import Estimates
from biasvar._results.intervals import under_covers
from biasvar._results.labels import Labels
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
from biasvar._results.verdicts import FAILED_CHECK, failed_checks
from biasvar._schema import Array
from biasvar._text.label import Label, Words
from biasvar._text.numbers import Rounded, counted, number, span

WITHOUT_CONSTANT, ROUGHLY = "without the constant", "this run"
SEPARATION = "separation"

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

    def entry(self, estimator: str, at: Position, digits: int | None, separated: bool = True) -> TableEntry:
        """Return one value with its caveats, but without what a ranking says of it.

        `separated` is whether to count the data sets that have no estimate.
        """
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
            return NO_ENTRY if entry.unreliable and not self.info.compares else entry
        if entry.unreliable and self._medians and self._medians.has(estimator):
            median = _estimate(self._medians.found[estimator], at, digits).number
            entry = entry.saying("median", median) if median else entry
        elif entry.unreliable and found.heavy[at] and np.isfinite(found.estimate[at]):
            entry = entry.saying(ROUGHLY, Rounded(number(found.estimate[at], 2)))
        if estimator in self._under_coverage and self._under_coverage[estimator][at]:
            entry = replace(entry, mark="under-covers")
        entry = _with_failures(entry, found, at, self._failed_fits[estimator][at[:2]])
        if separated and found.used[at] and found.separated[at]:
            entry = entry.saying(f"{counted(int(found.separated[at]), 'data set')} {NO_ESTIMATE}")
        return entry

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
        """Return where each estimator's intervals fall short, if this metric is their coverage."""
        if self.info.name != intervals.COVERAGE:
            return {}
        return {name: under_covers(each) for name, each in self.found.items() if self.has(name)}

    @functools.cached_property
    def _failed_fits(self) -> dict[str, Array]:
        """Return each estimator's count of fits that failed, as against those that only lack this metric."""
        loss = catalogue.metrics(self.result)[catalogue.main_loss(self.result)]
        losses = {name: Estimates.of(each.data, loss) for name, each in self.found.items()}
        return {name: each.failed - each.separated for name, each in losses.items()}


def _estimate(found: Estimates, at: Position, digits: int | None) -> TableEntry:
    """Return the estimate, or the reason why there is none to trust."""
    value, mcse = float(found.estimate[at]), float(found.mcse[at])
    if found.note[at]:
        return TableEntry(found.note[at], unreliable=True)
    if not np.isfinite(value):
        return NO_ENTRY if np.isnan(value) else TableEntry("overflow")
    return TableEntry(number=Rounded.of(value, mcse, digits), value=value, mcse=mcse)


def _exact(found: Estimates, at: Position, digits: int | None) -> TableEntry:
    """Return the exact value, to the digits of its estimate."""
    value, note = float(found.exact[at]), found.note[at]
    if np.isnan(value):
        return NO_ENTRY
    if np.isinf(value):
        return (
            TableEntry("∞" if value > 0 else "−∞", value=value)
            if note == INFINITE_MEAN
            else TableEntry("overflow")
        )
    rounded = Rounded.of(value, np.nan if note else found.mcse[at], digits)
    return TableEntry(number=Rounded(rounded.value), value=value)


def _with_failures(entry: TableEntry, found: Estimates, at: Position, failed_fits: float) -> TableEntry:
    """Return the entry with counts of the fits that failed or have no value."""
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
    mark, ranked = _mark(own, ranking), _ranked_number(own, digits)
    is_aside = own.with_constant and ranked
    entry = entry.saying(WITHOUT_CONSTANT, ranked, mark) if is_aside else replace(entry, mark=mark)
    least = _ranked_number(ranking.placings[0], digits)
    if not own.tied and ranked and least and ranked.looks_like(least):
        entry = entry.saying(WORSE_BY, Rounded.of(own.gap, own.gap_mcse))
    return entry


def _ranked_values(placing: Placing) -> Estimates:
    """Return the values that a mark stands on: without the constant, where the ranking leaves it out."""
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


# The notes under a table. Each is there only if the table has what it explains.

# What the words of an aside mean.
_ASIDES = {
    ranking.NOT_COMPARABLE: (
        f"An estimator is “{{}}” where over {ranking.MAX_FAILED:.0%} of its fits failed or have no value."
    ),
    WITHOUT_CONSTANT: f"Where a value is given “{{}}”, {ranking.CONSTANT_MEANING}.",
    ranking.WITH_CONSTANT: "Where a value “{}”, it is not ranked, since only some estimators fit a free intercept.",
    ranking.WORSE_BY: "Where a worse value prints like the best, “{}” gives their difference on the same data sets.",
    ROUGHLY: "After “{}” comes an average that has no standard error, and may be far from the true one.",
    rounding.NOTE: f"Where an estimate is marked “{{}}”, {rounding.MEANING}.",
}


def notes(
    labels: Labels,
    metrics: Sequence[TableMetric],
    names: Sequence[str],
    entries: Collection[TableEntry],
    judge: TableMetric,
    at_their_best: Sequence[str],
) -> Label:
    """Return the notes for a table of these metrics and estimators, of which some stand at their best `judge`."""
    has_errors = any(entry.number and entry.number.error for entry in entries)
    sentences = [
        *(["Monte Carlo standard errors are in brackets."] if has_errors else []),
        *(sentence for metric in metrics for sentence in _meanings(labels, metric, names)),
        *_medians(metrics, names),
        *_best_points(labels, judge, at_their_best),
        *_marks(metrics, entries),
        *_estimators(labels, metrics, names),
    ]
    return Label.join(dict.fromkeys(sentences), " ")


def _meanings(labels: Labels, metric: TableMetric, names: Sequence[str]) -> Iterator[Words]:
    """Yield what a metric is, and what it is compared with."""
    info, result, having = metric.info, metric.result, list(filter(metric.has, names))
    if info.definition and metric.statistic != "median":  # a definition is that of a mean
        yield Label.of("The ", labels.metric(info.name), f" is {info.definition}.")
    if info.name == SEPARATION:
        yield "An estimator's other metrics leave those data sets out."
    if info.name in intervals.METRICS and any(
        intervals.Intervals.of(metric.found[name].data).naive.any() for name in having
    ):
        yield f"A {intervals.NAIVE} interval {intervals.NAIVE_MEANING}."
    if info.compares and info.name.endswith(catalogue.VS_OLS):
        for name in having:
            if rival := parts.other_ols(result, name):
                yield Label.of("For ", labels.estimator(name), f", the difference is from {rival}.")
    elif info.compares:
        yield Label.of(
            "The baseline is ", labels.estimator(result.attrs["baseline"]), ", on the same data sets."
        )


def _medians(metrics: Sequence[TableMetric], names: Sequence[str]) -> Iterator[Words]:
    """Yield how many replicates the medians are of, unless they are of all."""
    counts: list[int] = []
    for found in (metric.found[name] for metric in metrics for name in filter(metric.has, names)):
        if (count := found.median_of) is not None:
            counts += count[(count > 0) & (count < found.used)].astype(int).tolist()
    if counts:
        yield f"Medians are of the first {span(counts)} replicates."


def _best_points(labels: Labels, judge: TableMetric, names: Sequence[str]) -> Iterator[Words]:
    """Yield how the points of these estimators' paths were chosen."""
    if any((np.isfinite(judge.found[name].used).sum(axis=1) > 1).any() for name in names):
        median = "median " if judge.statistic == "median" else ""
        yield Label.of(
            f"Each path stands at its {judge.info.best} {median}", labels.metric(judge.info.name), "."
        )
        yield "Only someone who knows the truth could choose that point."
    yield from ranking.on_edges(judge.result, ((name, judge.found[name]) for name in names))


def _marks(metrics: Sequence[TableMetric], entries: Collection[TableEntry]) -> Iterator[Words]:
    """Yield the meaning of each mark and each aside that the entries have."""
    asides = [aside for entry in entries for aside in entry.asides]
    marks, words = {each.mark for each in (*entries, *asides)}, {aside.words for aside in asides}
    senses = {metric.info.best for metric in metrics if metric.is_ranked}
    best = senses.pop() if len(senses) == 1 else "best"
    if "best" in marks:
        yield f"Among the estimators, the {best} value is bold."
    if "tied" in marks:
        yield f"{SIGNS['tied']} marks one that cannot be told from the {best} at the {ranking.TIE_LEVEL:.0%} level."
    if "under-covers" in marks:
        yield (
            f"{SIGNS['under-covers']} marks an interval that covers less often than its level says, "
            "by exact theory or beyond chance."
        )
    if any(entry.unreliable for entry in entries):
        yield "With heavy tails or an infinite mean, the simulated average is unreliable."
    yield from (meaning.format(aside) for aside, meaning in _ASIDES.items() if aside in words)


def _estimators(labels: Labels, metrics: Sequence[TableMetric], names: Sequence[str]) -> Iterator[Words]:
    """Yield notes on the estimators that failed a check, and on those that the table lacks."""
    result = metrics[0].result
    lacking = [name for name in names if not any(metric.has(name) for metric in metrics)]
    if any(name in names and name not in lacking for name, _ in failed_checks(result)):
        yield f"An estimator that “{FAILED_CHECK}” disagrees there with the theory that it is held to."
    groups = {name: parts.group(result, f"estimators/{name}") for name in lacking}
    unfitted = [name for name, data in groups.items() if data["used"].max() == 0 < data["failed"].max()]
    if unfitted:
        yield Label.of("Every fit of ", Label.join(map(labels.estimator, unfitted)), " failed.")
    if others := [labels.estimator(name) for name in lacking if name not in unfitted]:
        yield Label.of("There is no such value for ", Label.join(others), ".")
