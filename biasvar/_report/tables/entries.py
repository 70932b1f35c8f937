"""What a table is made of, and an estimator's numbers as its entries."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

from biasvar._results import catalogue
from biasvar._results import estimates as rounding_gaps
from biasvar._results.estimates import Estimates
from biasvar._results.labels import Label
from biasvar._results.parts import group, with_features
from biasvar._results.variables import INFINITE_MEAN, MetricInfo
from biasvar._schema import Array
from biasvar._text.numbers import Rounded, counted

TIE_MARK = "†"
ERRORS_NOTE = "Monte Carlo standard errors are in brackets."

Words = str | Label
Mark = Literal["", "best", "tied"]
Position = tuple[int, ...]  # the cell, the point of the path, and for a metric over `coef` the coefficient


def numeral(number: Rounded | None) -> str:
    """Such as 2.4598 (0.0012)."""
    if number is None:
        return ""
    return (f"{number.value} ({number.error})" if number.error else number.value).replace("-", "−")


class Aside(NamedTuple):
    """What an entry says besides its value, such as the point of a path or a count of failures."""

    words: Words
    number: Rounded | None = None

    @property
    def label(self) -> Label:
        return Label.join([self.words, numeral(self.number)], " ")


@dataclass(frozen=True, kw_only=True)
class TableEntry:
    """Words or a number, with what must be said of it."""

    words: Words = ""
    number: Rounded | None = None
    asides: tuple[Aside, ...] = ()
    mark: Mark = ""
    failed: bool = False  # the estimator failed a check here, or some of its fits failed
    unreliable: bool = False  # the words say why no average is shown
    # Not rounded, for those who compute with the table.
    value: float = math.nan
    mcse: float = math.nan

    @property
    def label(self) -> Label:
        """Without the mark and the asides."""
        return Label.join([self.words, numeral(self.number)], " ")

    @property
    def text(self) -> str:
        """For a sentence, where an error is written with ±."""
        said = [Aside(self.words, self.number), *self.asides]
        return "; ".join(f"{words} {str(number or '').replace('-', '−')}".strip() for words, number in said)

    def saying(self, *asides: Aside) -> "TableEntry":
        return replace(self, asides=(*self.asides, *asides))


ABSENT = TableEntry(words="—")


@dataclass(frozen=True)
class TableRow:
    entries: list[TableEntry]  # one for each of the table's labels, then one for each of its quantities


@dataclass(frozen=True, kw_only=True)
class ReportTable:
    """All that the writers of Markdown, LaTeX, HTML and CSV need."""

    title: Words
    remarks: Sequence[Words]  # sentences
    labels: Sequence[Words]  # the heads of the columns that say what a row is
    quantities: Sequence[Words]  # the heads of the columns of numbers, which follow them
    rows: list[TableRow]
    groups: Sequence[tuple[Label, ...]] = ()  # for each quantity, the heads above it, outermost first
    details: Sequence[Label] = ()  # for each quantity, what holds for its whole column
    has_errors: bool = True  # whether its numbers come with standard errors
    folded: bool = False  # whether the page hides it at first
    supplement: bool = False  # whether it is more than a paper would print

    @property
    def note(self) -> Label:
        return Label.join([ERRORS_NOTE if self.has_errors else "", *self.remarks], " ")

    @property
    def heads(self) -> list["Head"]:
        """Of each quantity."""
        parts = itertools.zip_longest(self.groups, self.quantities, self.details)
        return [Head(above or (), Label.of(name), detail or Label()) for above, name, detail in parts]


class Head(NamedTuple):
    groups: tuple[Label, ...]
    name: Label
    detail: Label

    @property
    def whole(self) -> Label:
        """For a format that has only one row of heads."""
        return Label.join([*self.groups, self.name])


def spans(heads: Sequence[Head]) -> list[list[tuple[Label, int]]]:
    """For each row of heads above the columns' own: its labels, with the number of columns under each."""
    depths = range(1, len(heads[0].groups) + 1) if heads else ()
    runs = (itertools.groupby(head.groups[:depth] for head in heads) for depth in depths)
    return [[(groups[-1], len(list(run))) for groups, run in row] for row in runs]


class Numbers:
    """One estimator's values, as entries that never pass off an average as converged."""

    def __init__(self, result: xr.DataTree, name: str, decimals: int | None = None) -> None:
        self.data = with_features(group(result, f"estimators/{name}"), group(result, "problem"))
        self._result, self._metrics, self._decimals = result, catalogue.metrics(result), decimals
        self._rounding = rounding_gaps.RoundingGaps(result, name)
        self._estimates: dict[str, Estimates] = {}
        self._rounding_gaps: dict[str, Array] = {}

    def of(self, metric: str) -> Estimates:
        if metric not in self._estimates:
            found = self._estimates[metric] = Estimates.of(self.data, self._metrics[metric])
            self._rounding_gaps[metric] = self._rounding.of(found)
        return self._estimates[metric]

    def plain(self, found: Estimates, at: Position) -> TableEntry:
        """The estimate, or the reason why there is none to trust."""
        value, mcse = float(found.estimate[at]), float(found.mcse[at])
        if found.note[at]:
            return TableEntry(words=found.note[at], unreliable=True)
        if not np.isfinite(value):
            return ABSENT if np.isnan(value) else TableEntry(words="overflow")
        return TableEntry(number=Rounded.of(value, mcse, self._decimals), value=value, mcse=mcse)

    def estimate(self, metric: str, at: Position) -> TableEntry:
        entry = self.plain(self.of(metric), at)
        return entry.saying(Aside(rounding_gaps.NOTE)) if self._rounding_gaps[metric][at] else entry

    def part(self, metric: str, at: Position) -> TableEntry:
        """A loss's bias² or variance. The loss beside it says why there is none."""
        entry = self.estimate(metric, at)
        return ABSENT if entry.unreliable else entry

    def headline(self, info: MetricInfo, at: Position, *, with_median: bool = True) -> TableEntry:
        """The estimate, with its count of failures, and the median beside the word for an unreliable average."""
        entry, median = self.estimate(info.name, at), catalogue.median(self._result, info.name)
        if entry.unreliable and with_median and median and (number := self.estimate(median.name, at).number):
            entry = entry.saying(Aside("median", number))
        return self.with_failures(entry, self.of(info.name), at)

    def with_failures(self, entry: TableEntry, found: Estimates, at: Position) -> TableEntry:
        fits_failed = self.of(catalogue.main_loss(self._result)).failed[at[:2]]
        if found.used[at] == 0:
            words = "every fit failed" if found.failed[at] == fits_failed else "no fit has one"
            return TableEntry(words=words, failed=bool(fits_failed))
        counts = {"failed": fits_failed, "without a value": found.failed[at] - fits_failed}
        asides = [
            Aside(f"{counted(int(count), 'fit')} {what}") for what, count in counts.items() if count > 0
        ]
        return replace(entry.saying(*asides), failed=bool(fits_failed))

    def exact(self, metric: str, at: Position) -> TableEntry:
        """To the digits of its estimate."""
        found = self.of(metric)
        value, note = float(found.exact[at]), found.note[at]
        if np.isnan(value):
            return ABSENT
        if np.isinf(value):
            infinity = "∞" if value > 0 else "−∞"
            return (
                TableEntry(words=infinity, value=value)
                if note == INFINITE_MEAN
                else TableEntry(words="overflow")
            )
        rounded = Rounded.of(value, np.nan if note else found.mcse[at], self._decimals)
        return TableEntry(number=Rounded(rounded.value), value=value)
