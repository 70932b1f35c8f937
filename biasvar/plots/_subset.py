"""Chooses the estimators, cells and metrics that a figure shows.

Every figure starts by making a `Subset` from its `estimators` and `at`. That checks them, thins what would not fit on a
page, and keeps a note of what it left out. The figure then picks fits from it (`_picks.py`). Cells have the numbers
that `Estimates`, the ranking and the table of checks give them.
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
from biasvar._results import catalogue, derived, parts
from biasvar._results.at import (
    At,
    crossed_parameters,
    level_position,
    listed,
    path_coordinates,
    wanted_values,
)
from biasvar._results.estimates import Estimates
from biasvar._results.labels import Labels
from biasvar._results.ranking import best_points, path_judge
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar.plots._styles import LOOKS, Look
from biasvar.plots._text import written

Names = str | Sequence[str] | None
Coefs = int | Sequence[int] | None


class Subset:
    """The part of a result that a figure's `estimators` and `at` leave.

    Attributes:
        everyone: the group of each estimator in the result, whether chosen or not.
        names: the chosen estimators.
        named: whether the user chose them.
        levels: the levels of each swept key.
        positions: for each swept key, the positions of the levels that `at` leaves.
        notes: sentences for the caption, such as what was left out.
        caveats: a few words for the heading, where the figure would mislead without them.
    """

    def __init__(self, result: xr.DataTree, estimators: Names = None, at: At = None) -> None:
        self.result = result = parts.whole(result)
        self.problem = parts.group(result, "problem")
        self.everyone = parts.estimators(result)
        self.levels = parts.swept(result)
        self.labels = Labels(result)
        self.main_loss = catalogue.main_loss(result)
        self.metrics = {
            name: replace(info, label=written(self.labels.metric(name)))
            for name, info in catalogue.metrics(result).items()
        }
        self.named = estimators is not None
        self.names = list(self.everyone) if estimators is None else listed(estimators)
        for name in self.names:
            require_one_of("estimator", name, self.everyone)
        self.at = wanted_values(at)
        for key in self.at:
            require_one_of("swept key or path", key, [*self.levels, *self.units(self.everyone)])
        self.positions = {
            key: [level_position(key, level, levels) for level in self.at.get(key, levels)]
            for key, levels in self.levels.items()
        }
        self.notes: list[str] = []
        self.caveats: list[str] = []
        self._unfollowed = self.at.keys() - self.levels.keys()
        # A figure reads these many times over.
        self.estimates = functools.cache(self._estimates)
        self.best_points = functools.cache(self._best_points)
        self.with_features = functools.cache(self._with_features)

    # Estimators

    def _with_features(self, name: str) -> xr.Dataset:
        return parts.with_features(self.everyone[name], self.problem)

    def label(self, name: str) -> str:
        label = written(self.labels.estimator(name))
        return "OLS" if label == self.everyone[name].attrs["kind"] == "ols" else label

    def looks(self, names: list[str], looks: Sequence[Look] = LOOKS) -> list[Look]:
        """Return these estimators' looks. They go by the config's order, so that each has one look in all figures.

        If a name is repeated, or comes too late to have a look, the estimators take the looks in turn.
        """
        places = [list(self.everyone).index(name) for name in names]
        if len(set(places)) == len(places) and max(places, default=0) < len(looks):
            return [looks[place] for place in places]
        return list(looks[: len(places)])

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

    def first(self, items: list[Any], most: int, what: str) -> list[Any]:
        """Return the first `most` items, and note how many of `what` there are if any are left out."""
        if len(items) > most:
            self.notes.append(f"Showing {most} of {len(items):,} {what}.")
        return items[:most]

    # Cells

    def thinned(self, most: int, without: str = "", lead: str = "Showing") -> dict[str, list[int]]:
        """Return evenly spread levels of each key but `without`, so that a grid of at most `most` cells remains.

        Levels in `at` all stay. If any others are left out, a note that starts with `lead` says so.
        """
        counts = {key: len(kept) for key, kept in self.positions.items() if key != without}
        total = math.prod(counts.values())
        while math.prod(counts.values()) > most:
            if not (free := [key for key in counts if counts[key] > 1 and key not in self.at]):
                break
            counts[max(free, key=lambda key: counts[key])] -= 1
        if (shown := math.prod(counts.values())) < total:
            what = "slices" if without else "cells"
            self.notes.append(f"{lead} {shown:,} of {total:,} {what} of the sweep.")
        return {key: spread(self.positions[key], count) for key, count in counts.items()}

    def cells(self, most: int = sys.maxsize, without: str = "", lead: str = "Showing") -> list[int]:
        """Return the cells of the grid that `thinned` leaves. The key `without` stands at its first level."""
        return self.grid(self.thinned(most, without, lead))

    def grid(self, kept: dict[str, list[int]]) -> list[int]:
        """Return the cell at every combination of these positions, with the last key changing fastest."""
        return [
            self.cell_at(dict(zip(kept, each, strict=True))) for each in itertools.product(*kept.values())
        ]

    def cell_at(self, positions: dict[str, int]) -> int:
        """Return the cell at these positions of the swept keys. One that is not given stands at its first level."""
        cell = 0
        for key, levels in self.levels.items():
            cell = cell * len(levels) + positions.get(key, 0)
        return cell

    def positions_in(self, cell: Any) -> dict[str, Any]:
        """Return the position of each swept key's level in a cell, or in each of an array of cells."""
        sizes = [len(levels) for levels in self.levels.values()]
        return dict(zip(self.levels, np.unravel_index(cell, sizes), strict=True)) if sizes else {}

    def along(self, cell: int, key: str) -> list[int]:
        """Return the cell at each level of a swept key, with the other keys as in this cell."""
        return [self.cell_at(self.positions_in(cell) | {key: at}) for at in range(len(self.levels[key]))]

    def is_numeric(self, key: str) -> bool:
        """Return whether the levels of a swept key are numbers."""
        return not isinstance(self.levels[key][0], str)

    def longest_key(self) -> str:
        """Return the swept key that makes the best axis, preferring numbers to words, or "" if there is none."""
        keys = [key for key, kept in self.positions.items() if len(kept) > 1 and key not in self.at]
        return max(keys, key=lambda key: (self.is_numeric(key), len(self.levels[key])), default="")

    def axis_key(self, along: str | None) -> str:
        """Return the swept key for the x axis: `along` if that is one, and else the longest."""
        return along if along is not None and along in self.levels else self.longest_key()

    def key_axis(self, key: str) -> tuple[Array, str]:
        """Return a swept key's levels as the values of an axis, and the label of that axis."""
        values = np.array(self.levels[key])
        if not self.is_numeric(key):
            values = np.array([self.level_label(key, at) for at in range(len(values))], dtype=object)
        return values, written(self.labels.key_axis(key))

    def key_label(self, key: str) -> str:
        return written(self.labels.key(key))

    def level_label(self, key: str, position: int) -> str:
        return written(self.labels.level(key, self.levels[key][position]))

    # Paths

    def units(self, names: Iterable[str]) -> list[str]:
        """Return the units in which these estimators' paths are stored, such as `lam`, `alpha` and `df`."""
        return [unit for name in names for unit in path_coordinates(self.everyone[name])]

    def checked_axis(self, along: str | None, names: list[str]) -> str | None:
        """Return a figure's `along`, after checking that it is a swept key or a unit of these estimators' paths."""
        along = "lam" if along == "lambda" else along
        if along is not None:
            require_one_of("swept key or path", along, [*self.levels, *self.units(names)])
            if along in self.at:
                raise InputError(f"{along} is both the axis and in at. Leave it out of one.")
        return along

    def free_paths(self, names: list[str], along: str | None = None) -> list[str]:
        """Return those of these estimators whose path can be the axis `along`, and is not held by `at`."""

        def is_free(name: str) -> bool:
            units, crossed = self.units([name]), crossed_parameters(self.everyone[name])
            held = self.at.keys() >= set(crossed) if crossed else self.at.keys() & units
            return has_path(self.everyone[name]) and along in (None, *units) and not held

        return [] if along in self.levels else list(filter(is_free, names))

    def wanted(self, name: str) -> list[dict[str, Any]]:
        """Return the places on this estimator's path that `at` gives: each a value of one unit, or of crossed ones."""
        units = [unit for unit in self.units([name]) if unit in self.at]
        units = units if crossed_parameters(self.everyone[name]) else units[:1]
        self._unfollowed.difference_update(units)
        places = itertools.product(*(self.at[unit] for unit in units)) if units else ()
        return [dict(zip(units, place, strict=True)) for place in places]

    def require_followed(self) -> None:
        """Refuse a value of a path in `at` for which the figure never asked `wanted`."""
        if self._unfollowed:
            raise InputError(
                f"this figure cannot hold {min(self._unfollowed)} at a value: it shows a path whole or at its best "
                "value, or no estimator that has this one. Leave it out of at."
            )

    def judge(self, metric: str) -> MetricInfo:
        """Return the metric at whose best value a path stands when this one is shown."""
        return self.metrics[path_judge(self.result, self.metrics[metric]).name]

    def _best_points(self, name: str, metric: str) -> list[int]:
        """Return the point of the path in each cell at which the tables of this metric stand."""
        return best_points(self.estimates(name, self.judge(metric).name))

    def note_best_point(self, metric: str) -> None:
        """Note that a path is shown at its best point, which is chosen by knowing the truth."""
        judge = self.judge(metric)
        point = "best value" if judge.name == metric else f"{judge.best} {judge.label}"
        self.notes.append(
            f"A path is shown at its {point}. That choice uses the truth, so tuning from data usually does worse."
        )

    # Metrics

    def _estimates(self, name: str, metric: str) -> Estimates:
        """Return an estimator's metric in every cell and at every point. One that the result lacks is all NaN."""
        info = self.metrics.get(metric) or MetricInfo(name=metric, label=metric)
        return Estimates.of(self.everyone[name], info)

    def metric(self, metric: str, choices: Iterable[str], also: Iterable[str] = ()) -> MetricInfo:
        """Return a figure's metric, which must be among the `choices` that some estimator has, or in `also`."""
        held = [name for name in choices if any(name in self.everyone[each] for each in self.names)]
        if metric == "mse" and metric not in held:
            raise InputError(f"mse needs coefficients and a true θ₀. Use metric='{self.main_loss}'.")
        require_one_of("metric", metric, [*held, *also])
        return self.metrics[metric]

    def loss(self, metric: str | None) -> MetricInfo:
        """Return a figure's metric, which must be one of the result's losses, and is by default the main one."""
        return self.metric(metric or self.main_loss, catalogue.losses(self.result))

    def any_metric(self, metric: str, over_coef: bool = True) -> MetricInfo:
        """Return any metric that has one value or, if `over_coef`, one for each coefficient.

        A ratio to the baseline that the result does not store is worked out here.
        """
        ratios = derived.derivable(self.result)
        if (ratio := ratios.get(metric)) and metric not in self.metrics:
            loss = self.metrics[ratio.compares]
            label = written(self.labels.given(metric) or "") or f"{loss.label} over the baseline's"
            self.metrics[metric] = replace(ratio, label=label)
            for name in self.names:
                self.everyone[name] = self.everyone[name].assign(derived.derived(self.result, ratio, name))
        if metric not in self.metrics and metric.removesuffix("_ratio") in catalogue.losses(self.result):
            raise InputError(
                f"{metric} needs a baseline. Name an estimator without a path as baseline in the config."
            )
        shapes = ((), catalogue.OVER_COEF) if over_coef else ((),)
        drawable = [name for name, info in self.metrics.items() if info.dims in shapes]
        if metric in self.metrics and metric not in drawable:
            others_can = self.metrics[metric].dims == catalogue.OVER_COEF
            fix = "Use the figure curves or metrics" if others_can else "Choose another"
            raise InputError(
                f"{metric} has a value for each coefficient, which this figure cannot show. {fix}."
            )
        return self.metric(metric, drawable, also=ratios)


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
    places = np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)
    return [items[place] for place in np.unique(places)]


def require_one_of(what: str, given: Any, choices: Iterable[str]) -> None:
    """Refuse a value that is not among the choices, and list them."""
    if given not in (known := list(dict.fromkeys(choices))):
        fix = f"Choose from: {', '.join(known)}." if known else "This result has none."
        raise InputError(f"there is no {what} {given!r}. {fix}")
