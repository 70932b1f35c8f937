"""Whether intervals keep their nominal level, in words. It is a finding about a method, and decides no verdict."""

import math
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import special

from biasvar._results import catalogue
from biasvar._results.estimates import Estimates
from biasvar._results.labels import Label, Labels
from biasvar._results.parts import (
    COVERAGE,
    NAIVE_MEANING,
    Intervals,
    by_cell_and_point,
    cells,
    estimators,
    group,
    has_intervals,
    path_columns,
    rate_names,
    with_features,
)
from biasvar._schema import Array
from biasvar._text.numbers import Rounded, first_few

HEADING = "Whether the intervals keep their level"
# An exact coverage falls short where misses are this many times as common as they should be.
EXCESS = 1.01
# At most this often is an estimator whose intervals all keep their level said, from counts alone, to under-cover.
FALSE_FINDING = 0.01
NAMED = 5  # coefficients in one sentence
_UNSCORED = "its intervals are not scored, which takes a true θ₀ in its features, and coefficients to report"

Position = tuple[int, ...]  # the cell, the point of the path and the coefficient


@dataclass(frozen=True, kw_only=True)
class CoverageFinding:
    estimator: Label
    lines: list[Label]  # the first says whether its intervals under-cover
    is_scored: bool = False
    falls_short: bool = False


def coverage_findings(result: xr.DataTree, labels: Labels) -> list[CoverageFinding]:
    """One for each estimator that has intervals."""
    return [
        _Findings(result, labels, name, data).finding()
        if COVERAGE in data and data.sizes["coef"]
        else CoverageFinding(estimator=labels.estimator(name), lines=[Label.of(_UNSCORED)])
        for name, data in estimators(result).items()
        if has_intervals(data)
    ]


def under_covers(coverage: Estimates) -> Array:
    """Return where intervals fall short of their level: by the exact coverage, or else by a binomial test."""
    level, count = Intervals.of(coverage.data).level[:, None, None], coverage.used
    scored = ~np.isnan(coverage.estimate)
    exact = scored & ~np.isnan(coverage.exact)
    hits = np.rint(coverage.estimate * count)
    so_few = special.betainc(np.maximum(count - hits, 1), hits + 1, 1 - level)
    by_count = (hits < count) & (so_few < FALSE_FINDING / max((scored & ~exact).sum(), 1))
    return np.where(exact, 1 - coverage.exact > EXCESS * (1 - level), by_count)


class _Findings:
    """Arrays are (cells, path values, coefficients)."""

    def __init__(self, result: xr.DataTree, labels: Labels, name: str, data: xr.Dataset) -> None:
        self._labels, self._name = labels, name
        self._data, self._cells, self._intervals = data, list(cells(result)), Intervals.of(data)
        self._found = found = Estimates.of(data, catalogue.metrics(result)[COVERAGE])
        self._features = by_cell_and_point(with_features(data, group(result, "problem")), "feature", "coef")
        self._is_size = rate_names(result, data) == "size"
        self._level = np.broadcast_to(self._intervals.level[:, None, None], found.estimate.shape)
        self._scored = ~np.isnan(found.estimate)
        self._exact = self._scored & ~np.isnan(found.exact)
        self._coverage = np.where(self._exact, found.exact, found.estimate)

    def finding(self) -> CoverageFinding:
        used_in = np.flatnonzero(~np.isnan(self._intervals.level)).tolist()
        names = " or ".join(dict.fromkeys(self._intervals.name(cell) for cell in used_in))
        lines = [f"the {names} interval " + self._verdict()]
        if (sizes := self._short & self._is_size).any():
            at = self._worst(sizes)
            lines.append(
                f"its test of a coefficient that is 0 has size up to {self._percent(1 - self._coverage[at], at)}, "
                f"in place of {self._percent(1 - self._level[at], at)}"
            )
        if self._intervals.naive.any():
            lines.append(f"the interval is naive: it {NAIVE_MEANING}")
        return CoverageFinding(
            estimator=self._labels.estimator(self._name),
            lines=[Label.of(line) for line in (*lines, *self._missing())],
            is_scored=bool(self._scored.any()),
            falls_short=bool(self._short.any()),
        )

    @property
    def _short(self) -> Array:
        return under_covers(self._found)

    def _verdict(self) -> str | Label:
        if not self._scored.any():
            return "exists for no coefficient"
        short, total = self._short, int(self._scored.sum())
        at = self._worst(short if short.any() else self._scored)
        if not short.any():
            lead = (
                "keeps its level" if self._exact[self._scored].all() else "shows no shortfall beyond chance"
            )
            return f"{lead}; {'the lowest' if total > 1 else 'its'} coverage is {self._value(at)}"
        shortfall = self._percent(self._level[at] - self._coverage[at], at).removesuffix("%")
        extent = f"in {short.sum():,} of {total:,} cases, by up to" if total > 1 else "by"
        return f"under-covers {extent} {shortfall} points: it covers {self._value(at)}, " + self._place(at)

    def _worst(self, among: Array) -> Position:
        gaps = np.where(among, self._coverage - self._level, np.inf)
        return tuple(map(int, np.unravel_index(gaps.argmin(), gaps.shape)))

    def _percent(self, share: float, at: Position) -> str:
        """To the digits that tell it from a level near 1."""
        return f"{share:.{max(math.ceil(-math.log10(1 - self._level[at]) - 1.001), 1)}%}"

    def _value(self, at: Position) -> str:
        if self._exact[at]:
            return f"{self._percent(self._coverage[at], at)} (exact)"
        return f"{Rounded.of(100 * self._coverage[at], 100 * self._found.mcse[at])}%"

    def _place(self, at: Position) -> Label:
        on_path = self._labels.place(*(column[at[:2]] for column in path_columns(self._data)))
        where = Label.join([self._labels.cell(self._cells[at[0]]), on_path])
        return Label.join([f"for the coefficient of {self._features[at]}", where], " at ")

    def _missing(self) -> list[str]:
        lacking = np.nan_to_num(by_cell_and_point(self._data, f"{COVERAGE}_failed", "coef"))
        if not lacking.any():
            return []
        names = list(dict.fromkeys(self._features[lacking > 0].tolist()))
        listed = first_few(names, NAMED)
        return [
            f"up to {lacking.max():,.0f} fits have no interval for {listed}; they are not counted as misses"
        ]
