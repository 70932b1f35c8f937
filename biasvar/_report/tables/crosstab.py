"""Lays metrics out by keys, some of which make the rows and the others the columns.

The keys are the swept ones, `estimator`, `metric`, `coef` and `path`. Nothing is ever averaged over.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from biasvar._report.tables.entries import SEPARATION, Position, TableMetric, marked, notes
from biasvar._results import intervals, parts
from biasvar._results.at import COEF, Selection, crossed_parameters, path_coordinates
from biasvar._results.document import NO_ENTRY, Content, Head, TableEntry, TextTable
from biasvar._results.labels import Labels
from biasvar._results.ranking import Ranking, best_points, path_judge, rank
from biasvar._results.verdicts import FAILED_CHECK, failed_checks
from biasvar._schema import Array
from biasvar._text.label import Label, Words
from biasvar._text.numbers import numerals

ESTIMATOR, METRIC, PATH = "estimator", "metric", "path"
# The kinds of detail that an entry can have, each by the heading of the column that it may get.
POINT, INTERVAL, RATE, CHECKS = "At", "Interval", "Rate", "Checks"
_HEADS = {ESTIMATOR: "Estimator", COEF: "Coefficient", METRIC: "", PATH: POINT, "scenario": "Scenario"}

Levels = tuple[Any, ...]  # of a row's keys, or of a column's
Spot = tuple[Levels, Levels]  # a row and a column


class Point(NamedTuple):
    """A level of the key `path`."""

    parameter: str
    value: Any


NO_PATH = Point("", "")


class Place(NamedTuple):
    """Where in the result an entry comes from."""

    metric: TableMetric
    estimator: str
    at: Position


def crossed_keys(result: xr.DataTree) -> list[str]:
    """Return the parameters that any estimator crosses with others. Each can make rows or columns."""
    return list(
        dict.fromkeys(key for data in parts.estimators(result).values() for key in crossed_parameters(data))
    )


def judge_of(metrics: Sequence[TableMetric]) -> TableMetric:
    """Return the metric at whose best value a path stands, in a table of all these."""
    leading = [each for each in metrics if not each.explains]
    info = path_judge(leading[0].result, *(each.info for each in leading))
    by_median = {each.statistic for each in leading if each.info == info} == {"median"}
    return TableMetric(leading[0].result, info, info.name, Label(), "median" if by_median else "mean")


def _separation_by_coefficient(
    located: list[tuple[dict[str, Any], Place]],
) -> list[tuple[dict[str, Any], Place]]:
    """Return the values with the share of separation beside each coefficient, since it holds for every one."""
    coefs: dict[tuple[str, int], dict[str, None]] = {}
    for levels, place in located:
        if levels[COEF]:
            coefs.setdefault((place.estimator, place.at[0]), {})[levels[COEF]] = None
    return [
        (levels | {COEF: coef}, place)
        for levels, place in located
        for coef in (
            coefs.get((place.estimator, place.at[0]), [""])
            if levels[METRIC] == SEPARATION
            else [levels[COEF]]
        )
    ]


class Crosstab:
    """Metrics in rows and columns. Every key that tells two values apart must be among the keys of one side.

    Without the key `path`, a path stands at its best value of `judge`, unless the selection names a point.
    """

    def __init__(
        self,
        metrics: Sequence[TableMetric],
        *,
        rows: Sequence[str],
        columns: Sequence[str],
        selection: Selection,
        judge: TableMetric | None = None,
        digits: int | None = None,
    ) -> None:
        self._result, self._metrics = metrics[0].result, {each.name: each for each in metrics}
        self._row_keys, self._column_keys, self._whole_paths = rows, columns, PATH in (*rows, *columns)
        self._crossed = [key for key in (*rows, *columns) if key in crossed_keys(self._result)]
        self._selection, self._judge, self._digits = selection, judge or judge_of(metrics), digits
        self._labels, self._failed_checks = Labels(self._result), failed_checks(self._result)
        self._rankings = functools.cache(self._rank)
        self._rate_names = functools.cache(
            lambda name: intervals.rate_names(self._result, self._judge.found[name].data)
        )
        self._intervals = functools.cache(lambda name: intervals.Intervals.of(self._judge.found[name].data))

        located = list(self._located())
        if self._whole_paths:
            located = self._sharing_points(located)
        if (METRIC in rows and COEF in columns) or (METRIC in columns and COEF in rows):
            located = _separation_by_coefficient(located)
        self._places = {
            (tuple(levels[key] for key in rows), tuple(levels[key] for key in columns)): place
            for levels, place in located
        }
        self.coefs = list(dict.fromkeys(levels[COEF] for levels, _ in located))
        # Cells and estimators may have different grids, so numbers ascend. Words keep their order.
        points = sorted(
            dict.fromkeys(levels[PATH] for levels, _ in located),
            key=lambda point: (point.parameter, 0 if isinstance(point.value, str) else point.value),
        )
        parameters = {point.parameter for point in points} - {""}
        self._only_parameter = parameters.pop() if len(parameters) == 1 else ""
        self._numerals = numerals(list({point.value for point in points if point.parameter}))
        order = selection.levels | {
            ESTIMATOR: selection.names,
            METRIC: list(self._metrics),
            COEF: ["", *selection.coefs] if selection.coefs else self.coefs,
            PATH: points,
        }
        for key in self._crossed:
            found = dict.fromkeys(levels[key] for levels, _ in located)
            order[key] = sorted(found, key=lambda level: math.inf if isinstance(level, str) else level)
        self._order = {key: {level: rank for rank, level in enumerate(each)} for key, each in order.items()}
        self.rows = self._sorted(rows, {row for row, _ in self._places})
        self.columns = self._sorted(columns, {column for _, column in self._places})

    def table(self, title: Words, *, max_rows: int | None = None, mcse: bool = True) -> TextTable:
        """Return the finished table, with its marks and notes."""
        rows = self.rows[:max_rows]
        spots = [(row, column) for row in rows for column in self.columns if (row, column) in self._places]
        entries = {spot: self._entry(self._places[spot]) for spot in spots}
        if not mcse:
            entries = {spot: entry.without_errors() for spot, entry in entries.items()}
        details = _Details(
            {spot: self._details(self._places[spot]) for spot in spots if entries[spot] != NO_ENTRY}
        )
        labels: list[Words] = [*map(self._key_label, self._row_keys), *details.by_row]
        heads = [self._head(column, details.of_column(column)) for column in self.columns]
        body: list[list[Content]] = [
            [
                *map(self._stub, self._row_keys, row),
                *(said.get(row, "") for said in details.by_row.values()),
                *(
                    details.added_to(entries.get((row, column), NO_ENTRY), (row, column))
                    for column in self.columns
                ),
            ]
            for row in rows
        ]
        metrics, names = list(self._metrics.values()), self._selection.names
        at_their_best = [
            name for name in names if self._stands_at_best(name) and any(m.has(name) for m in metrics)
        ]
        note = notes(self._labels, metrics, names, entries.values(), self._judge, at_their_best)
        return TextTable(
            title=title, note=note, header=[*labels, *heads], rows=body, label_columns=len(labels)
        )

    def entries(self) -> list[list[TableEntry]]:
        """Return the entries by row and column."""
        places = ([self._places.get((row, column)) for column in self.columns] for row in self.rows)
        return [[self._entry(place) if place else NO_ENTRY for place in row] for row in places]

    def indexes(self) -> tuple[pd.Index, pd.Index]:
        """Return a DataFrame's index and columns, in which everything goes by its name and not its label."""
        return self._index(self._row_keys, self.rows), self._index(self._column_keys, self.columns)

    # Which values are shown, and where

    def _located(self) -> Iterator[tuple[dict[str, Any], Place]]:
        """Yield each value or failure that is to be shown, with its level of every key."""
        cells, coefs = self._selection.cells, self._selection.coefs
        for metric in self._metrics.values():
            for name in filter(metric.has, self._selection.names):
                found, points = metric.found[name], self._shown_points(name)
                if metric.info.dims:
                    features = parts.of_coefficients(self._result, found.data, "feature")
                    points = points[..., None] & (np.isin(features, coefs) if coefs else features != "")
                (parameters, values), own = found.path, self._crossed_values(name)
                for at in map(tuple, np.argwhere(found.present & points).tolist()):
                    if at[0] not in cells:
                        continue
                    parameter = str(parameters[at[:2]]) if self._whole_paths else ""
                    levels = {
                        ESTIMATOR: name,
                        METRIC: metric.name,
                        COEF: str(features[at]) if metric.info.dims else "",
                        PATH: Point(parameter, values.item(at[:2])) if parameter else NO_PATH,
                    }
                    levels |= {key: own[key].item(at[:2]) if key in own else "none" for key in self._crossed}
                    yield cells[at[0]] | levels, Place(metric, name, at)

    def _shown_points(self, name: str) -> Array:
        """Return which points of an estimator's path are shown, as (cells, path values).

        Without the key `path`, that is the best that the selection leaves for each setting of the crossed keys.
        """
        judge = self._judge.found[name]
        left = self._selection.points.get(name, np.ones(judge.estimate.shape, dtype=bool))
        if self._whole_paths:
            return left
        own, shown = self._crossed_values(name).values(), np.zeros_like(left)
        for setting in itertools.product(*(set(values[left].tolist()) for values in own)):
            among = np.all(
                [left, *(values == each for values, each in zip(own, setting, strict=True))], axis=0
            )
            if among.sum(axis=1).max() > 1:
                best = best_points(replace(judge, estimate=np.where(among, judge.estimate, np.nan)))
                among &= np.arange(left.shape[1]) == np.array(best)[:, None]
            shown |= among
        return shown

    def _crossed_values(self, name: str) -> dict[str, Array]:
        """Return the values (cells, path values) of each of the table's crossed keys that this estimator has."""
        data = self._judge.found[name].data
        return {
            key: parts.by_cell_and_point(data, key) for key in self._crossed if key in path_coordinates(data)
        }

    def _stands_at_best(self, name: str) -> bool:
        """Return whether some parameter of the estimator's path is neither a key of the table nor selected."""
        given = {*self._crossed_values(name), *self._selection.held}
        if crossed := crossed_parameters(self._judge.found[name].data):
            return not self._whole_paths and not given >= set(crossed)
        return not (self._whole_paths or name in self._selection.points or self._crossed_values(name))

    def _sharing_points(
        self, located: list[tuple[dict[str, Any], Place]]
    ) -> list[tuple[dict[str, Any], Place]]:
        """Return the values with one level of `path` for all parameters that have one label, such as k for α and d.

        Where the estimators stand side by side, one without a path is repeated at each point of its cell.
        """
        first_with_label: dict[Label, str] = {}
        points_of_cell: dict[int, dict[Point, None]] = {}
        for levels, place in located:
            if parameter := levels[PATH].parameter:
                shared = first_with_label.setdefault(self._labels.path(parameter), parameter)
                levels[PATH] = levels[PATH]._replace(parameter=shared)
                points_of_cell.setdefault(place.at[0], {})[levels[PATH]] = None
        if (PATH in self._row_keys) == (ESTIMATOR in self._row_keys):
            return located
        return [
            (levels | {PATH: point}, place)
            for levels, place in located
            for point in (
                points_of_cell.get(place.at[0], [NO_PATH]) if levels[PATH] == NO_PATH else [levels[PATH]]
            )
        ]

    def _sorted(self, keys: Sequence[str], found: set[Levels]) -> list[Levels]:
        return sorted(found, key=lambda levels: [self._order[key][levels[i]] for i, key in enumerate(keys)])

    # The entries

    def _entry(self, place: Place) -> TableEntry:
        """Return the entry for one value, with its marks."""
        metric, name, at = place
        entry = metric.entry(name, at, self._digits, separated=SEPARATION not in self._metrics)
        if (name, at[0]) in self._failed_checks and not metric.explains and metric.statistic != "exact":
            entry = replace(entry, failed=True)
        # A ranking is of one point of each path, so it says nothing of a whole path.
        if metric.is_ranked and not (self._whole_paths or self._crossed):
            entry = marked(entry, name, self._rankings(metric)[at[0]], self._digits)
        return entry

    def _rank(self, metric: TableMetric) -> dict[int, Ranking]:
        """Return the ranking in each cell that is shown, among the estimators that are shown."""
        selection = self._selection
        found, judges = (
            {
                name: selection.restricted(name, each.found[name])
                for name in filter(metric.has, selection.names)
            }
            for each in (metric, self._judge)
        )
        return dict(zip(selection.cells, rank(self._result, found, judges, selection.cells), strict=True))

    def _details(self, place: Place) -> dict[str, Label]:
        """Return what else a reader must know of an entry, by kind. A kind with nothing to say here is empty."""
        metric, name, at = place
        if metric.explains:
            return {}
        found = metric.found[name]
        details = {CHECKS: Label.of(FAILED_CHECK if (name, at[0]) in self._failed_checks else "")}
        if not (self._whole_paths or self._crossed) or self._stands_at_best(name):
            details[POINT] = self._labels.place(*found.path_value(*at[:2])) if found.used[at] > 0 else Label()
        if metric.info.name in intervals.METRICS:
            details[INTERVAL] = Label.of(self._intervals(name).name(at[0]))
        if metric.info.name == intervals.REJECTION:
            details[RATE] = Label.of(str(self._rate_names(name)[at]))
        return details

    # The labels of rows and columns

    def _key_label(self, key: str) -> Label:
        """Return the head of the column in which a key's levels label the rows."""
        if key == PATH and self._only_parameter:
            return self._labels.path(self._only_parameter)
        return self._labels.given(key) or (Label.of(_HEADS[key]) if key in _HEADS else self._labels.key(key))

    def _level_label(self, key: str, level: Any, *, named: bool) -> Label:
        """Return the label of one level. If `named`, a bare number comes with its key, as in σ = 3."""
        if key == ESTIMATOR:
            return self._labels.estimator(level)
        if key == METRIC:
            return self._metrics[level].label
        if key == COEF:
            return Label.of(level)
        if key != PATH:
            return self._labels.cell({key: level}) if named else self._labels.level(key, level)
        if level == NO_PATH:
            return Label.of("no path")
        value = self._numerals.get(level.value, level.value)
        if named or not self._only_parameter:
            return Label.of(self._labels.path(level.parameter), " = ", value)
        return Label.of(value)

    def _stub(self, key: str, level: Any) -> TableEntry:
        """Return a row's label for one key. A number keeps its value, which CSV writes unrounded."""
        number = level.value if key == PATH and self._only_parameter else level
        value = number if isinstance(number, int | float) else math.nan
        return TableEntry(self._level_label(key, level, named=False), value=value)

    def _head(self, column: Levels, detail: Label) -> Head:
        """Return a column's head: the level of its last key, under those of the others."""
        levels = zip(self._column_keys, column, strict=True)
        labels = [self._level_label(key, level, named=True) for key, level in levels] or [
            Label.of("Estimate")
        ]
        return Head(labels[-1], tuple(labels[:-1]), detail)

    def _index(self, keys: Sequence[str], found: list[Levels]) -> pd.Index:
        """Return the levels of the rows or of the columns as a pandas index."""

        def plain(level: Any) -> Any:
            if not isinstance(level, Point):
                return level
            if level == NO_PATH:
                return math.nan
            return level.value if self._only_parameter else f"{level.parameter} = {level.value}"

        if not keys:
            return pd.Index(["estimate"])
        index = pd.MultiIndex.from_tuples([tuple(map(plain, levels)) for levels in found], names=keys)
        return index if len(keys) > 1 else index.get_level_values(0)


class _Details:
    """Says each detail once: above a column or beside a row if it holds for all of that, and else in the entry."""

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

    def of_column(self, column: Levels) -> Label:
        """Return what holds for a whole column."""
        return Label.join(said.get(column, "") for said in self._by_column)

    def added_to(self, entry: TableEntry, spot: Spot) -> TableEntry:
        """Return an entry with the details that neither its row nor its column gives."""
        for said in self._by_entry:
            if said.get(spot):
                entry = entry.saying(said[spot])
        return entry


def _shared(said: dict[Spot, Label], side: int) -> dict[Levels, Label]:
    """Return what each row (side 0) or column (side 1) says, if all its entries say the same."""
    distinct: dict[Levels, set[Label]] = {}
    for spot, words in said.items():
        distinct.setdefault(spot[side], set()).add(words)
    return {levels: words.pop() for levels, words in distinct.items() if len(words) == 1}
