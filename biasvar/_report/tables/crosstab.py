"""Lays quantities out by keys: some make the rows, and the others the columns."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from biasvar._report.tables.entries import ABSENT, Aside, Position, ReportTable, TableEntry, TableRow, Words
from biasvar._report.tables.quantities import (
    CHECKS,
    INTERVAL,
    POINT,
    RATE,
    Quantity,
    Source,
    Values,
    judge_of,
)
from biasvar._report.tables.remarks import remarks
from biasvar._results.labels import Label, numerals
from biasvar._results.parts import path_columns, swept

ESTIMATOR, COEF, METRIC, PATH = "estimator", "coef", "metric", "path"
_HEADS = {ESTIMATOR: "Estimator", COEF: "Coefficient", METRIC: "", PATH: POINT, "scenario": "Scenario"}

Levels = tuple[Any, ...]  # of a row's keys, or of a column's
Spot = tuple[Levels, Levels]  # a row and a column


class Point(NamedTuple):
    """A level of the key `path`. An estimator without a path has no parameter."""

    parameter: str
    value: Any


class Place(NamedTuple):
    values: Values
    estimator: str
    at: Position


class Crosstab:
    """Every key that tells two values apart must be among `rows` and `columns`. Nothing is averaged over."""

    def __init__(
        self,
        source: Source,
        quantities: Sequence[Quantity],
        *,
        rows: Sequence[str],
        columns: Sequence[str],
        names: Sequence[str] | None = None,
        judge: Quantity | None = None,
    ) -> None:
        self._source, self._row_keys, self._column_keys = source, rows, columns
        self._names, self._whole_paths = list(names or source.numbers), PATH in (*rows, *columns)
        judge = judge or judge_of(source, quantities)
        self._values = {each.name: Values(source, each, self._names, judge) for each in quantities}
        located = list(self._located())
        self._places = {
            (tuple(levels[key] for key in rows), tuple(levels[key] for key in columns)): place
            for levels, place in located
        }
        order = swept(source.result) | {
            ESTIMATOR: self._names,
            METRIC: list(self._values),
            COEF: list(dict.fromkeys(levels[COEF] for levels, _ in located)),
            PATH: _along_paths([levels[PATH] for levels, _ in located]),
        }
        self._order = {key: {level: rank for rank, level in enumerate(each)} for key, each in order.items()}
        self._numerals = numerals(list({point.value for point in order[PATH] if point.parameter}))
        self.rows = self._sorted(rows, {row for row, _ in self._places})
        self.columns = self._sorted(columns, {column for _, column in self._places})

    def table(self, title: Words, max_rows: int | None = None) -> ReportTable:
        rows = self.rows[:max_rows]
        places = {
            (row, column): place
            for row in rows
            for column in self.columns
            if (place := self._places.get((row, column)))
        }
        entries = {spot: self._entry(place) for spot, place in places.items()}
        details = _Details(
            {spot: self._details(place) for spot, place in places.items() if entries[spot] != ABSENT}
        )
        heads = [self._head(column) for column in self.columns]
        shown = {spot: entry.saying(*details.of_entry(spot)) for spot, entry in entries.items()}
        return ReportTable(
            title=title,
            remarks=remarks(list(self._values.values()), self._names, entries.values(), self._whole_paths),
            labels=[*map(self._key_label, self._row_keys), *details.by_row],
            quantities=[head[-1] for head in heads],
            groups=[head[:-1] for head in heads],
            details=[details.of_column(column) for column in self.columns],
            rows=[
                TableRow(
                    [
                        *map(self._stub, self._row_keys, row),
                        *(TableEntry(words=words) for words in details.of_row(row)),
                        *(shown.get((row, column), ABSENT) for column in self.columns),
                    ]
                )
                for row in rows
            ],
            has_errors=any(entry.number and entry.number.error for entry in entries.values()),
        )

    def entries(self) -> list[list[TableEntry]]:
        """By row and column."""
        places = ([self._places.get((row, column)) for column in self.columns] for row in self.rows)
        return [[self._entry(place) if place else ABSENT for place in row] for row in places]

    def indexes(self) -> tuple[pd.Index, pd.Index]:
        """Of the rows and of the columns, by name and not by label."""
        return self._index(self._row_keys, self.rows), self._index(self._column_keys, self.columns)

    def _located(self) -> Iterator[tuple[dict[str, Any], Place]]:
        """Each value that is to be shown, with its level of every key."""
        for metric, values in self._values.items():
            for name, numbers in values.numbers.items():
                parameters, path = path_columns(numbers.data)
                for at in values.positions(name, self._whole_paths):
                    parameter = str(parameters[at[:2]]) if self._whole_paths else ""
                    levels = {
                        ESTIMATOR: name,
                        METRIC: metric,
                        COEF: str(values.features[name][at]) if values.info.dims else "",
                        PATH: Point(parameter, path.item(at[:2]) if parameter else ""),
                    }
                    yield self._source.cells[at[0]] | levels, Place(values, name, at)

    def _sorted(self, keys: Sequence[str], found: set[Levels]) -> list[Levels]:
        return sorted(found, key=lambda levels: [self._order[key][levels[i]] for i, key in enumerate(keys)])

    def _entry(self, place: Place) -> TableEntry:
        # A ranking is of one point of each path, so it says nothing of the others.
        entry = place.values.entry if self._whole_paths else place.values.marked_entry
        return entry(place.estimator, place.at)

    def _details(self, place: Place) -> dict[str, Label]:
        found = place.values.details(place.estimator, place.at)
        return {kind: words for kind, words in found.items() if not (kind == POINT and self._whole_paths)}

    def _key_label(self, key: str) -> Label:
        labels = self._source.labels
        if key == PATH and (parameter := self._only_parameter()):
            return labels.path(parameter)
        return labels.given(key) or (Label.of(_HEADS[key]) if key in _HEADS else labels.key(key))

    def _only_parameter(self) -> str:
        parameters = {point.parameter for point in self._order[PATH]} - {""}
        return parameters.pop() if len(parameters) == 1 else ""

    def _level_label(self, key: str, level: Any, *, named: bool) -> Label:
        """If `named`, a bare number comes with its key, as in σ = 3."""
        labels = self._source.labels
        if key == ESTIMATOR:
            return labels.estimator(level)
        if key == METRIC:
            return self._values[level].quantity.label
        if key == COEF:
            return Label.of(level)
        if key != PATH:
            return labels.cell({key: level}) if named else labels.level(key, level)
        if not level.parameter:
            return Label.of("no path")
        value = self._numerals.get(level.value, level.value)
        if named or not self._only_parameter():
            return Label.of(labels.path(level.parameter), " = ", value)
        return Label.of(value)

    def _stub(self, key: str, level: Any) -> TableEntry:
        number = level.value if key == PATH and self._only_parameter() else level
        value = number if isinstance(number, int | float) else math.nan
        return TableEntry(words=self._level_label(key, level, named=False), value=value)

    def _head(self, column: Levels) -> tuple[Label, ...]:
        levels = zip(self._column_keys, column, strict=True)
        return tuple(self._level_label(key, level, named=True) for key, level in levels) or (
            Label.of("Estimate"),
        )

    def _index(self, keys: Sequence[str], found: list[Levels]) -> pd.Index:
        def plain(level: Any) -> Any:
            if not isinstance(level, Point):
                return level
            if not level.parameter:
                return math.nan
            return level.value if self._only_parameter() else f"{level.parameter} = {level.value}"

        if not keys:
            return pd.Index(["estimate"])
        index = pd.MultiIndex.from_tuples([tuple(map(plain, levels)) for levels in found], names=keys)
        return index if len(keys) > 1 else index.get_level_values(0)


def _along_paths(points: list[Point]) -> list[Point]:
    """By parameter, with numbers in ascending order, since cells and estimators may have different grids."""
    distinct = list(dict.fromkeys(points))
    return sorted(
        distinct, key=lambda each: (each.parameter, 0 if isinstance(each.value, str) else each.value)
    )


class _Details:
    """Says each detail once: in the head of a column or beside a row if it holds for all of that, else in the entry."""

    def __init__(self, by_spot: dict[Spot, dict[str, Label]]) -> None:
        self.by_row: dict[str, dict[Levels, Label]] = {}
        self._by_column: list[dict[Levels, Label]] = []
        self._by_entry: list[dict[Spot, Label]] = []
        for kind in (POINT, INTERVAL, RATE, CHECKS):
            said = {spot: details[kind] for spot, details in by_spot.items() if kind in details}
            by_row, by_column = (_shared(said, side) for side in (0, 1))
            left = {spot: words for spot, words in said.items() if spot[1] not in by_column}
            if left and all(row in by_row for row, _ in said):
                self.by_row[kind] = by_row
            else:
                self._by_column.append(by_column)
                self._by_entry.append(left)

    def of_row(self, row: Levels) -> list[Label]:
        return [said.get(row, Label()) for said in self.by_row.values()]

    def of_column(self, column: Levels) -> Label:
        return Label.join(said.get(column, "") for said in self._by_column)

    def of_entry(self, spot: Spot) -> list[Aside]:
        return [Aside(said[spot]) for said in self._by_entry if said.get(spot)]


def _shared(said: dict[Spot, Label], side: int) -> dict[Levels, Label]:
    """For the rows (side 0) or the columns (side 1) whose entries all say the same: what they say."""
    distinct: dict[Levels, set[Label]] = {}
    for spot, words in said.items():
        distinct.setdefault(spot[side], set()).add(words)
    return {levels: words.pop() for levels, words in distinct.items() if len(words) == 1}
