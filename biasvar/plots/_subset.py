"""Chooses the estimators, cells and path values that a figure shows.

Every figure starts by making a `Subset` from its `estimators` and `at`. That checks them, thins what would not fit on a
page, keeps a note of what it left out, and hands out `View`s (`_view.py`).
"""

import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from biasvar._errors import InputError
from biasvar._results import catalogue, parts
from biasvar._results import derived as ratios
from biasvar._results.at import (
    At,
    crossed_parameters,
    level_position,
    listed,
    nearest_point,
    path_coordinates,
    wanted_values,
)
from biasvar._results.estimates import Estimates
from biasvar._results.labels import Labels
from biasvar._results.ranking import best_points, path_judge
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar.plots._styles import LOOKS, Look, looks_at
from biasvar.plots._text import equation, written
from biasvar.plots._view import View, Where

Names = str | Sequence[str] | None
Coefs = int | Sequence[int] | None


class Subset:
    """The part of a result that a figure's `estimators` and `at` leave."""

    def __init__(self, result: xr.DataTree, estimators: Names = None, at: At = None) -> None:
        result = parts.whole(result)
        self.result, self.problem = result, parts.group(result, "problem")
        self.labels, self.levels, self.everyone = (
            Labels(result),
            parts.swept(result),
            parts.estimators(result),
        )
        self.main_loss = catalogue.main_loss(result)
        self.metrics = {
            name: replace(info, label=written(self.labels.metric(name)))
            for name, info in catalogue.metrics(result).items()
        }
        self._with_features = {
            name: functools.cache(functools.partial(parts.with_features, data, self.problem))
            for name, data in self.everyone.items()
        }
        self._estimates = functools.cache(self._read_estimates)
        self._best_points = functools.cache(self._find_best_points)
        self.named = estimators is not None  # whether the user chose the estimators
        self.names = list(self.everyone) if estimators is None else listed(estimators)
        for name in self.names:
            require_one_of("estimator", name, self.everyone)
        self.at = wanted_values(at)
        self._units = {name: path_coordinates(data) for name, data in self.everyone.items()}
        paths = [unit for units in self._units.values() for unit in units]
        for key in self.at:
            require_one_of("swept key or path", key, [*self.levels, *paths])
        # For each swept key, the positions of the levels that `at` leaves.
        self.positions = {
            key: [level_position(key, level, levels) for level in self.at.get(key, levels)]
            for key, levels in self.levels.items()
        }
        self.notes: list[str] = []  # what was left out, for the caption
        self.caveats: list[str] = []  # for the heading
        self._unused = (
            self.at.keys() - self.levels.keys()
        )  # the paths' values that no figure has asked for yet

    def _read_estimates(self, name: str, metric: str) -> Estimates:
        """Return an estimator's metric. One that the result lacks has no notes, and all its values are NaN."""
        return Estimates.of(
            self.everyone[name], self.metrics.get(metric) or MetricInfo(name=metric, label=metric)
        )

    def _find_best_points(self, name: str, metric: str) -> Array:
        judge = path_judge(self.result, self.metrics[metric])
        return np.array(best_points(Estimates.of(self.everyone[name], judge)))

    def view(self, name: str, cell: Where) -> View:
        """Return an estimator in one cell, along its path if it has one."""
        data = self.everyone[name]
        return View(
            name=name,
            position=list(self.everyone).index(name),
            data=data,
            problem=self.problem,
            with_features=self._with_features[name],
            best_points=functools.partial(self._best_points, name),
            estimates=functools.partial(self._estimates, name),
            main_loss=self.main_loss,
            labels=self.labels,
            where={key: cell[key] for key in cell.keys() & self.levels},
            along=data.attrs["path_dimension"],
        )

    def having(self, test: Callable[[xr.Dataset], Any], need: str = "") -> list[str]:
        """Return the estimators whose data pass the test. If none does, `need` is raised, if it is given."""
        names = [name for name in self.names if test(self.everyone[name])]
        if need and not names:
            raise InputError(need)
        return names

    def at_most(self, names: list[Any], most: int = len(LOOKS)) -> list[Any]:
        """Return the estimators, or if there are too many to tell apart, `most` of them from the first to the last.

        The heading then says so. Estimators that the user named are never left out.
        """
        if len(names) <= most:
            return names
        if self.named:
            raise InputError(f"this figure has room for {most} estimators, not {len(names)}. Choose fewer.")
        self.caveats.append(f"{most} of {len(names):,} estimators")
        return spread(names, most)

    def require_followed(self) -> None:
        """Refuse a value of a path in `at` that the figure has not used."""
        if self._unused:
            raise InputError(
                f"this figure cannot hold {min(self._unused)} at a value: it shows a path whole or at its best value, "
                "or no estimator that has this one. Leave it out of at."
            )

    def looks(self, names: list[str], looks: Sequence[Look] = LOOKS) -> list[Look]:
        """Return these estimators' looks, which are the same in every figure."""
        return looks_at([list(self.everyone).index(name) for name in names], looks)

    def first(self, items: list[Any], most: int, what: str) -> list[Any]:
        """Return the first `most` items, and note how many of `what` there are if any are left out."""
        if len(items) > most:
            self.notes.append(f"Showing {most} of {len(items):,} {what}.")
        return items[:most]

    def thinned(self, most: int, without: str = "", lead: str = "Showing") -> dict[str, list[int]]:
        """Return evenly spread levels of each key but `without`, so that a grid of at most `most` cells remains.

        Levels in `at` all stay. If any others are left out, a note that starts with `lead` says so.
        """
        keys = [key for key in self.positions if key != without]
        counts = {key: len(self.positions[key]) for key in keys}
        total = math.prod(counts.values())
        while math.prod(counts.values()) > most:
            if not (free := [key for key in keys if counts[key] > 1 and key not in self.at]):
                break
            counts[max(free, key=lambda key: counts[key])] -= 1
        if (shown := math.prod(counts.values())) < total:
            self.notes.append(
                f"{lead} {shown:,} of {total:,} {'slices' if without else 'cells'} of the sweep."
            )
        return {key: spread(self.positions[key], counts[key]) for key in keys}

    def cells(self, most: int = sys.maxsize, without: str = "", lead: str = "Showing") -> list[Where]:
        """Return the cells of the grid that `thinned` leaves."""
        return self.grid(self.thinned(most, without, lead))

    @staticmethod
    def grid(kept: dict[str, list[int]]) -> list[Where]:
        """Return every combination of these positions, with the last key changing fastest."""
        return [dict(zip(kept, chosen, strict=True)) for chosen in itertools.product(*kept.values())]

    def cell_number(self, cell: Where) -> int:
        """Return a cell's number in the whole sweep, as the table of checks counts them."""
        sizes = [len(levels) for levels in self.levels.values()]
        return int(np.ravel_multi_index([cell[key] for key in self.levels], sizes)) if sizes else 0

    def holding(self, variable: str, names: list[str], most: int) -> list[View]:
        """Return about `most` views that have the variable, which only some cells of a sweep may."""
        views = [self.view(name, cell) for cell in self.cells(most // len(names)) for name in names]
        if found := [view for view in views if view.has(variable)]:
            return found
        every = (self.view(name, cell) for cell in self.cells() for name in names)
        if first := next((view for view in every if view.has(variable)), None):
            return [first]
        raise InputError(f"the cells in at have no {variable}. Choose others.")

    def longest_key(self) -> str:
        """Return the swept key that makes the best axis, preferring numbers to words, or "" if there is none."""
        keys = [key for key, kept in self.positions.items() if len(kept) > 1 and key not in self.at]
        return max(
            keys,
            key=lambda key: (not isinstance(self.levels[key][0], str), len(self.levels[key])),
            default="",
        )

    def asked(self, view: View) -> list[int]:
        """Return the positions on the view's path that are nearest to the values in `at`."""
        wanted = self.wanted(view.name) if view.along == view.path else []
        return list(dict.fromkeys(point for values in wanted for point in _matching(view, values)))

    def wanted(self, name: str) -> list[dict[str, Any]]:
        """Return the places on this estimator's path that `at` gives: each a value of one unit, or of crossed ones."""
        units = [unit for unit in self._units[name] if unit in self.at]
        units = units if crossed_parameters(self.everyone[name]) else units[:1]
        self._unused.difference_update(units)
        places = itertools.product(*(self.at[unit] for unit in units)) if units else ()
        return [dict(zip(units, place, strict=True)) for place in places]

    def point(self, name: str, cell: Where, metric: str, which: int | None = None) -> View:
        """Return an estimator in one cell at its path's value in `at` (number `which` of several), else at its best.

        Of crossed parameters, those that `at` leaves out stand at their best.
        """
        view = self.view(name, cell)
        if not (wanted := self.wanted(name)):
            return view.best(metric)
        if which is None and len(wanted) > 1:
            raise InputError(
                f"this figure shows one value of {', '.join(wanted[0])} at a time. Give one in at."
            )
        values = wanted[which or 0]
        points = _matching(view, values)
        best = self._along(view, next(iter(values)), points).best_step(metric) if len(points) > 1 else 0
        asked = ", ".join(equation(view.symbol(unit), value) for unit, value in values.items())
        return replace(view.at(points[best]), wanted=asked)

    def points(self, name: str, cell: Where, metric: str) -> list[View]:
        """Return an estimator in one cell at each of its path's values in `at`, or else at its best."""
        view = self.view(name, cell)
        return [view.at(point) for point in self.asked(view)] or [view.best(metric)]

    def runs(self, name: str, cell: Where, along: str | None, most: int = 4) -> list[View]:
        """Return an estimator in one cell along its path.

        A path that crosses several parameters runs along one, once for each setting of the others. Unless `at` gives
        those, about `most` are kept, with the one that holds the best fit.
        """
        view = self.view(name, cell)
        if not (crossed := crossed_parameters(view.data)):
            return [view]
        free = [key for key in crossed if key not in self.at] or crossed
        axis = (
            along
            if along in crossed
            else max(free, key=lambda key: (view[key].dtype.kind not in "OU", len(set(view[key]))))
        )
        others, asked = [key for key in crossed if key != axis], self.asked(view)
        lines: dict[tuple[str, ...], list[int]] = {}
        for point in asked or view.points.tolist():
            held = (equation(view.symbol(key), view[key].tolist()[point]) for key in others)
            lines.setdefault(tuple(held), []).append(point)
        if len(lines) > most and not asked:
            best, shown = view.best_step(self.main_loss), spread(list(lines), most - 1)
            self.notes.append(f"Showing some of {len(lines)} settings of {', '.join(others)}, with the best.")
            lines = {held: points for held, points in lines.items() if held in shown or best in points}
        return [replace(self._along(view, axis, points), held=held) for held, points in lines.items()]

    def _along(self, view: View, parameter: str, points: list[int]) -> View:
        """Return the view of some points of a crossed path, as a path of this one parameter."""
        data = view.data.isel(point=points)
        data = data.assign_coords(value=data[parameter], parameter=parameter)
        return replace(
            view,
            data=data,
            with_features=lambda: parts.with_features(data, self.problem),
            estimates=lambda metric: Estimates.of(data, view.info(metric)),
            best_points=lambda metric: np.array(
                best_points(Estimates.of(data, path_judge(self.result, view.info(metric))))
            ),
        )

    def note_best_point(self, info: MetricInfo) -> None:
        """Note that a path is shown at its best point, which is chosen by knowing the truth."""
        judge = self.metrics[path_judge(self.result, info).name]
        point = "best value" if judge.name == info.name else f"{judge.best} {judge.label}"
        self.notes.append(
            f"A path is shown at its {point}. That choice uses the truth, so tuning from data would do worse."
        )

    def across(self, name: str, cell: Where, key: str, metric: str) -> View:
        """Return an estimator along a swept key, with its path at one `point` in each cell."""
        view = self.view(name, cell)
        if not view.path:
            return replace(view, along=key)
        levels = range(len(self.levels[key]))
        fits = [self.point(name, cell | {key: level}, metric) for level in levels]
        points = np.array([fit.where[view.path] for fit in fits])
        return replace(fits[0], where=cell | {view.path: points}, along=key)

    def by_axis(
        self, names: list[str], paths: list[str], cell: Where, unit: str | None, metric: str
    ) -> list[list[View]]:
        """Group one cell's views by the x axis that those in `paths` need. A single fit is in every group."""
        groups, single = dict[tuple[str, ...], list[View]](), []
        for name in names:
            view = self.view(name, cell)
            if name in paths and view.parameter:  # a sweep may take a path away
                for run in self.runs(name, cell, unit):
                    groups.setdefault((*run.axis_name(unit), *run.held), []).append(run)
            else:
                single.append(self.point(name, cell, metric))
        return [group + single for group in groups.values()] or [single]

    def checked_axis(self, along: str | None, names: list[str]) -> str | None:
        """Return a figure's `along`, after checking that it is a swept key or a unit of these estimators' paths."""
        along = "lam" if along == "lambda" else along
        if along is not None:
            units = [unit for name in names for unit in self._units[name]]
            require_one_of("swept key or path", along, [*self.levels, *units])
            if along in self.at:
                raise InputError(f"{along} is both the axis and in at. Leave it out of one.")
        return along

    def free_paths(self, names: list[str], along: str | None) -> list[str]:
        """Return those of these estimators whose path can be the axis `along`, and is not held by `at`."""
        if along in self.levels:
            return []
        units = {name: self._units[name] for name in names if has_path(self.everyone[name])}
        return [name for name, own in units.items() if along in (None, *own) and not self._is_held(name)]

    def _is_held(self, name: str) -> bool:
        """Return whether `at` leaves no parameter of this estimator's path free."""
        crossed = crossed_parameters(self.everyone[name])
        return self.at.keys() >= set(crossed) if crossed else bool(self.at.keys() & self._units[name])

    def metric(self, metric: str, choices: Iterable[str], also: Iterable[str] = ()) -> MetricInfo:
        """Return a figure's metric, which must be among the `choices` that some estimator has, or in `also`."""
        held = [name for name in choices if any(name in self.everyone[each] for each in self.names)]
        if metric == "mse" and metric not in held:
            raise InputError(f"mse needs coefficients and a true θ₀. Use metric='{self.main_loss}'.")
        require_one_of("metric", metric, [*held, *also])
        return self.metrics[metric]

    def any_metric(self, metric: str, over_coef: bool = True) -> MetricInfo:
        """Return any metric that has one value or, if `over_coef`, one for each coefficient.

        A ratio to the baseline that the result does not store is worked out here.
        """
        ratios_on_offer = ratios.derivable(self.result)
        if (ratio := ratios_on_offer.get(metric)) and metric not in self.metrics:
            loss = self.metrics[ratio.compares]
            label = written(self.labels.given(metric) or "") or f"{loss.label} over the baseline's"
            self.metrics[metric] = replace(ratio, label=label)
            for name in self.names:
                self.everyone[name] = self.everyone[name].assign(ratios.derived(self.result, ratio, name))
        if metric not in self.metrics and metric.removesuffix("_ratio") in catalogue.losses(self.result):
            raise InputError(
                f"{metric} needs a baseline. Name an estimator without a path as baseline in the config."
            )
        shapes = ((), catalogue.OVER_COEF) if over_coef else ((),)
        drawable = [name for name, info in self.metrics.items() if info.dims in shapes]
        if metric in self.metrics and metric not in drawable:
            fix = (
                "Use the figure curves or metrics"
                if self.metrics[metric].dims == catalogue.OVER_COEF
                else "Choose another"
            )
            raise InputError(
                f"{metric} has a value for each coefficient, which this figure cannot show. {fix}."
            )
        return self.metric(metric, drawable, also=ratios_on_offer)

    def loss(self, metric: str | None) -> MetricInfo:
        """Return a figure's metric, which must be one of the result's losses, and is by default the main one."""
        return self.metric(metric or self.main_loss, catalogue.losses(self.result))

    def key_label(self, key: str) -> str:
        return written(self.labels.key(key))

    def level_label(self, key: str, position: int) -> str:
        return written(self.labels.level(key, self.levels[key][position]))


def has_path(data: xr.Dataset, least: int = 2) -> bool:
    """Return whether an estimator has a path of at least that many values."""
    return data.sizes.get(data.attrs["path_dimension"], 1) >= least


def stores(data: xr.Dataset, name: str) -> bool:
    """Return whether an estimator has any number of this name. One's metric may be named like another's path."""
    return name in data.data_vars and not np.isnan(data.variables[name].values).all()


def spread(items: Sequence[Any], count: int) -> list[Any]:
    """Return `count` evenly spaced items with both ends, or the middle one alone."""
    if count == 1:
        return [items[len(items) // 2]]
    return [
        items[at]
        for at in np.unique(np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int))
    ]


def require_one_of(what: str, given: Any, choices: Iterable[str]) -> None:
    """Refuse a value that is not among the choices, and list them."""
    if given not in (known := list(dict.fromkeys(choices))):
        fix = f"Choose from: {', '.join(known)}." if known else "This result has none."
        raise InputError(f"there is no {what} {given!r}. {fix}")


def _matching(view: View, values: dict[str, Any]) -> list[int]:
    """Return the positions on the view's path at which each of these units is nearest to its value."""
    matches = [view[unit] == view[unit][_nearest(unit, value, view[unit])] for unit, value in values.items()]
    return list(np.flatnonzero(np.all(matches, axis=0)).tolist())


def _nearest(key: str, value: Any, values: Array) -> int:
    """Return the position of the path's value that is nearest to this one. A figure's titles say which that is."""
    if (point := nearest_point(value, values, beyond_ends=True)) is None:
        raise InputError(
            f"{key} = {value} is not on this path. `biasvar table --rows path` shows its values."
        )
    return point
