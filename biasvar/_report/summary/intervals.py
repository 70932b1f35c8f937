"""Whether intervals keep their nominal level. It is a finding about a method, and decides no verdict."""

import math

import numpy as np
import xarray as xr

from biasvar._results import catalogue
from biasvar._results.document import Content, Passage, TextTable
from biasvar._results.estimates import Estimates
from biasvar._results.intervals import (
    COVERAGE,
    NAIVE_MEANING,
    Intervals,
    has_intervals,
    rate_names,
    under_covers,
)
from biasvar._results.labels import Labels
from biasvar._results.parts import by_cell_and_point, cells, estimators, group, of_coefficients
from biasvar._schema import Array
from biasvar._text.label import Label, Words, short_list
from biasvar._text.numbers import Rounded, first_few

NAMED = 5  # coefficients in one sentence

Position = tuple[int, ...]  # the cell, the point of the path and the coefficient


def on_intervals(result: xr.DataTree, labels: Labels) -> list[Passage]:
    """Return the finding and a table with a row for each estimator. A study without intervals has neither."""
    scored, notes = [], []
    for name, data in estimators(result).items():
        if not has_intervals(data):
            continue
        if COVERAGE not in data or not data.sizes["coef"]:
            needs = "a true θ₀ in its features, and coefficients to report"
            notes.append(labels.estimator(name) + f": its intervals are not scored, which takes {needs}.")
            continue
        coverage = _Coverage(result, labels, name)
        notes += coverage.missing()
        if coverage.scored.any():
            scored.append(coverage)
    if not scored:
        return [Passage(paragraphs=notes)] if notes else []
    finding: Words = "No interval was found to cover less often than it should."
    if short := [each.label for each in scored if each.short.any()]:
        who = Label.of("every estimator") if len(short) == len(scored) > 1 else short_list(short)
        finding = "The intervals of " + who + " cover less often than they should, in at least one case."
    key: list[Words] = ["A case is one coefficient in one setting."]
    if has_sizes := any(each.sizes.any() for each in scored):
        key.append("Size is how often the test of a coefficient that is 0 rejects.")
    if any(each.intervals.naive.any() for each in scored):
        key.append(f"A naive interval {NAIVE_MEANING}.")
    table = TextTable(
        header=["", "interval", "under-covers in", *["largest size"] * has_sizes, "lowest coverage", ""],
        rows=[each.row(has_sizes) for each in scored],
        label_columns=2,
        note=Label.join([*key, *notes], " "),
    )
    return [Passage(paragraphs=[finding], tables=[table], role="findings")]


class _Coverage:
    """The coverage of one estimator's intervals. Arrays are (cells, path values, coefficients)."""

    def __init__(self, result: xr.DataTree, labels: Labels, name: str) -> None:
        data = group(result, f"estimators/{name}")
        self.label, self.intervals = labels.estimator(name), Intervals.of(data)
        self._labels, self._cells = labels, list(cells(result))
        self._found = found = Estimates.of(data, catalogue.metrics(result)[COVERAGE])
        self._features = of_coefficients(result, data, "feature")
        self._level = np.broadcast_to(self.intervals.level[:, None, None], found.estimate.shape)
        self.scored = ~np.isnan(found.estimate)
        self.sizes = self.scored & (rate_names(result, data) == "size")
        self._is_exact = self.scored & ~np.isnan(found.exact)
        self._coverage = np.where(self._is_exact, found.exact, found.estimate)
        self.short = under_covers(found)

    def row(self, with_size: bool) -> list[Content]:
        """Return its row of the table, which ends with the place of its lowest coverage if that falls short."""
        used_in = np.flatnonzero(~np.isnan(self.intervals.level)).tolist()
        kinds = " or ".join(dict.fromkeys(self.intervals.name(cell) for cell in used_in))
        row: list[Content] = [self.label, kinds, f"{self.short.sum():,} of {self.scored.sum():,} cases"]
        if with_size:
            row.append(self._percent(self._worst(self.sizes), misses=True) if self.sizes.any() else "")
        at = self._worst(self.short if self.short.any() else self.scored)
        point = self._labels.place(*self._found.path_value(*at[:2]))
        place = Label.join([f"for {self._features[at]}", self._labels.cell(self._cells[at[0]]), point])
        return [*row, self._percent(at), place if self.short.any() else ""]

    def missing(self) -> list[Label]:
        """Return a sentence on the fits that have no interval, if there are any."""
        lacking = np.nan_to_num(by_cell_and_point(self._found.data, f"{COVERAGE}_failed", "coef"))
        if not lacking.any():
            return []
        names = first_few(list(dict.fromkeys(self._features[lacking > 0].tolist())), NAMED)
        count = f"Up to {lacking.max():,.0f} fits of "
        return [count + self.label + f" have no interval for {names}; they are not counted as misses."]

    def _worst(self, among: Array) -> Position:
        gaps = np.where(among, self._coverage - self._level, np.inf)
        return tuple(map(int, np.unravel_index(gaps.argmin(), gaps.shape)))

    def _percent(self, at: Position, misses: bool = False) -> str:
        """Return a coverage, or its complement. An exact one has the digits that tell it from a level near 1."""
        share = 1 - self._coverage[at] if misses else self._coverage[at]
        if self._is_exact[at]:
            return f"{share:z.{max(math.ceil(-math.log10(1 - self._level[at]) - 1.001), 1)}%} (exact)"
        return f"{Rounded.of(100 * share, 100 * self._found.mcse[at])}%"
