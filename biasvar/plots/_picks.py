"""Picks the fits that a panel shows: an estimator's whole path, one point of it, or one point in each of many cells.

A `Pick` holds no numbers, only an estimator's name and indices of cells and points. By those it reads a metric from
`Estimates`, as the summary and the tables do, and its best point is the ranking's. It also has the words for a panel's
title and axis. The functions after it make the picks that figures need, following `at`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from biasvar._errors import InputError
from biasvar._results.at import crossed_parameters, nearest_point
from biasvar._results.estimates import Estimates
from biasvar._results.parts import OUTSIDE_KINDS
from biasvar._results.ranking import costs
from biasvar._results.variables import HEAVY_TAILS, MetricInfo
from biasvar._schema import Array
from biasvar.plots._subset import Subset, spread
from biasvar.plots._text import as_written, equation, written

ROUNDING = 1e-12  # of a loss: a smaller difference comes from the order of the sums
# A result notes "heavy tails" also where a few large values of a bounded loss dominate, so a figure claims less.
UNRELIABLE = "unreliable mean"
_OF_FEATURES = ("feature", "curve_phi", "theta0", "own_features")


@dataclass(frozen=True, eq=False)
class Pick:
    """One estimator at a single fit, or at a series of fits, which are called its steps.

    `cell`, `point` and `coef` are numbers for a single fit. For a series they are arrays, and all that is read has the
    steps as its first axis.
    """

    chosen: Subset
    name: str
    cell: Any
    point: Any  # on the path
    coef: Any = None  # the position of one coefficient, if not all are wanted
    along: str = ""  # what the steps run along: the path's dimension, or a swept key
    crossed: str = ""  # of a path that crosses several parameters, the one that the steps run along
    held: tuple[str, ...] = ()  # the equations of the other crossed parameters
    idle: frozenset[str] = frozenset()  # swept keys that are known to change nothing here, and so get no tag
    wanted: str = ""  # the value of the path that `at` asked for, as an equation

    # Reading

    @property
    def data(self) -> xr.Dataset:
        """The estimator's whole group."""
        return self.chosen.everyone[self.name]

    def estimates(self, metric: str) -> Estimates:
        """Return a metric at these fits, with NaN in place of what its notes say cannot be trusted.

        A mean that does not exist has no estimate. One with heavy tails has no standard error.
        """
        return self._trusted(self.chosen.estimates(self.name, metric))

    def estimates_over(self, variable: str, dim: str) -> Estimates:
        """Return `estimates` of a variance that is no metric, and has a further dimension. Its notes are the loss's."""
        loss = self.chosen.metrics[self.chosen.main_loss]
        info = MetricInfo(name=variable, label=variable, dims=(dim,), note=loss.note)
        size = {**self.chosen.problem.sizes, **self.data.sizes}[
            dim
        ]  # an estimator without theory may lack it
        return self._trusted(Estimates.of(self.data.assign_coords({dim: np.arange(size)}), info))

    def _trusted(self, whole: Estimates) -> Estimates:
        """Return this pick's part of the estimates, less what cannot be trusted."""
        info, of_coef = whole.info, [self.coef] if whole.info.dims and self.coef is not None else []
        found = whole.at(self.cell, self.point, *of_coef)
        estimate, mcse, exact = found.estimate, found.mcse, found.exact
        if is_difference(info):
            same = np.abs(estimate) + mcse < ROUNDING * np.abs(np.nan_to_num(self[info.compares], posinf=0))
            estimate, mcse, exact = (np.where(same, 0 * each, each) for each in (estimate, mcse, exact))
        untrusted = found.infinite | found.heavy
        return replace(
            found,
            estimate=np.where(found.infinite, np.nan, estimate),
            mcse=np.where(untrusted, np.nan, mcse),
            exact=exact,
            conditional=np.where(untrusted, np.nan, found.conditional),
        )

    def tails(self, metric: str = "") -> str:
        """Return "unreliable mean", "infinite mean" or nothing, for a single fit. By default, of the main loss."""
        return str(self.estimates(metric or self.chosen.main_loss).note.item()).replace(
            HEAVY_TAILS, UNRELIABLE
        )

    def __getitem__(self, name: str) -> Array:
        """Return one of the estimator's variables as it is stored, or NaN if it lacks that."""
        return self._read(self._holder(name), name, np.nan)

    def text(self, name: str) -> Array:
        """Return one of the estimator's variables as text, which is empty if it lacks that."""
        return self._read(self._holder(name), name, "").astype(str)

    def fact(self, name: str) -> Array:
        """Return a variable of the problem, such as `sigma`, or NaN if the result lacks that."""
        return self._read(self.chosen.problem, name, np.nan)

    def has(self, name: str) -> bool:
        """Return whether the variable has any value at these fits."""
        return not np.isnan(self[name]).all()

    def _holder(self, name: str) -> xr.Dataset:
        return self.chosen.with_features(self.name) if name in _OF_FEATURES else self.data

    def _read(self, data: xr.Dataset, name: str, missing: Any) -> Array:
        """Index a variable by NumPy. A figure reads thousands of slices, and xarray takes ten times as long."""
        variable = data.variables[name] if name in data.variables else xr.Variable((), missing)
        where = self.chosen.positions_in(self.cell) | {self.path: self.point, "coef": self.coef}
        index = {dim: at for dim, at in where.items() if dim in variable.dims and at is not None}
        values = variable.transpose(*index, ...).values[(*index.values(), ...)]
        return values if index else np.broadcast_to(values, np.shape(self.point) + values.shape)

    @property
    def coefs(self) -> list[int]:
        """The coefficients' numbers among the features, one of which a free intercept may have replaced."""
        return list(self.data.variables["coef"].values.tolist())

    # Narrowing

    @property
    def steps(self) -> list[int]:
        return list(range(np.size(self.point)))

    def at(self, step: int) -> "Pick":
        """Return the single fit at this step."""
        if not np.ndim(self.point):
            return self
        return replace(self, cell=int(self.cell[step]), point=int(self.point[step]), along="")

    def only(self, steps: Any) -> "Pick":
        """Return the series of these steps alone."""
        return replace(self, cell=self.cell[steps], point=self.point[steps])

    def at_coef(self, coef: int) -> "Pick":
        """Return the pick of the one coefficient that has this number."""
        return replace(self, coef=self.coefs.index(coef))

    def costs(self, metric: str) -> Array:
        """Return what the ranking would choose among the steps by, least first. It is never NaN."""
        found = self.chosen.estimates(self.name, metric).at(self.cell, self.point)
        return costs(found.info, found.estimate, found.exact, found.used, found.failed)

    def best_step(self, metric: str) -> int:
        """Return the step at which the tables of this metric stand, or else the best of the steps."""
        if self.along == self.path:
            (steps,) = np.nonzero(self.point == self.chosen.best_points(self.name, metric)[self.cell[0]])
            if len(steps):
                return int(steps[0])
        return int(np.argmin(self.costs(self.chosen.judge(metric).name)))

    def best(self, metric: str) -> "Pick":
        """Return the single fit at `best_step`."""
        return self.at(self.best_step(metric)) if self.along else self

    def asked(self) -> list[int]:
        """Return the steps along the path that are nearest to the values in `at`, or none if it gives none."""
        wanted = self.chosen.wanted(self.name) if self.along == self.path else []
        return list(dict.fromkeys(step for values in wanted for step in self.nearest(values)))

    def nearest(self, values: dict[str, Any]) -> list[int]:
        """Return the steps at which each of these units is nearest to its value. A figure's titles say what that is."""
        matches = []
        for unit, value in values.items():
            if (step := nearest_point(value, self[unit], beyond_ends=True)) is None:
                raise InputError(
                    f"{unit} = {value} is not on this path. `biasvar table --rows path` shows its values."
                )
            matches.append(self[unit] == self[unit][step])
        return list(np.flatnonzero(np.all(matches, axis=0)).tolist())

    # The path and the axis

    @property
    def path(self) -> str:
        """The name of the path's dimension, which is empty without a path."""
        return str(self.data.attrs["path_dimension"])

    @property
    def parameter(self) -> str:
        """The name of the path's parameter. It is empty without a path, and where a sweep takes the path away."""
        if self.path != "point":
            return self.path
        return self.crossed or str(max(self["parameter"].flat, key=bool))

    @property
    def path_values(self) -> Array:
        return self[self.crossed or ("value" if self.path == "point" else self.path)]

    def axis(self, unit: str | None = None) -> tuple[str, Array, str]:
        """Return the unit, the values and the label of the steps. A path is given in `unit` if it has that one too."""
        if self.along != self.path:
            return self.along, *self.chosen.key_axis(self.along)
        if unit and unit != self.parameter and unit in self.data.coords and self.has(unit):
            return unit, self[unit], written(self.chosen.labels.path_axis(unit))
        return self.parameter, as_written(self.path_values), self.axis_label(self.parameter)

    def axis_label(self, parameter: str) -> str:
        """Return the label of a path's parameter. A user's code keeps its own name: its `alpha` need not be our α."""
        if self.data.attrs["kind"] in OUTSIDE_KINDS:
            return written(self.chosen.labels.given(parameter) or parameter)
        return written(self.chosen.labels.path_axis(parameter))

    def symbol(self, parameter: str) -> str:
        """Return the short form of a path's parameter, such as "λ"."""
        return written(self.chosen.labels.path(parameter))

    # Titles

    @property
    def label(self) -> str:
        return self.chosen.label(self.name)

    @property
    def title(self) -> str:
        """The estimator with the point of its path, such as "ridge, λ = 0.1"."""
        return ", ".join([self.label, *self.path_tags()])

    def tags(self) -> list[str]:
        """Return the phrases of a panel's title: the estimator, the cell, and the point of the path."""
        return [self.label, *self.cell_tags(beside_label=True), *self.path_tags()]

    def cell_tags(self, beside_label: bool = False) -> list[str]:
        """Return a phrase such as "σ = 1" for each swept key that has one level in all the steps.

        `beside_label` says that the estimator is named too, so that a setting of its own need not say whose it is.
        """
        labels, own, tags = self.chosen.labels, f"estimators.{self.name}.", []
        for key, positions in self.chosen.positions_in(self.cell).items():
            if key == self.along or key in self.idle or np.ptp(positions):
                continue
            level = self.chosen.levels[key][np.min(positions)]
            if beside_label and key.startswith(own) and not labels.given(key):
                sign = ": " if isinstance(level, str) else " = "
                tags.append(written(labels.key(key.removeprefix(own)) + sign + labels.level(key, level)))
            else:
                tags.append(written(labels.cell({key: level})))
        return [*tags, *self.held]

    def path_tags(self) -> list[str]:
        """Return a phrase such as "λ = 0.1" if the path stands at one point in each cell, and else none."""
        if not self.parameter or self.along == self.path:
            return []
        symbol, (first, *others) = self.symbol(self.parameter), set(self.path_values.ravel().tolist())
        if others:
            return [f"nearest to {self.wanted}" if self.wanted else f"best {symbol} in each cell"]
        if self.parameter.startswith("("):
            return [written(self.chosen.labels.place(self.parameter, first))]
        return [equation(symbol, first)]


def is_difference(info: MetricInfo) -> bool:
    """Return whether the metric is a paired difference from another estimator's loss."""
    return bool(info.compares and info.accompanies)


def is_ratio(info: MetricInfo) -> bool:
    """Return whether the metric is a loss over the baseline's."""
    return bool(info.compares and not info.accompanies)


def in_cell(chosen: Subset, name: str, cell: int) -> Pick:
    """Return an estimator in one cell: along its whole path if it has one, and else as a single fit."""
    data = chosen.everyone[name]
    if not (path := data.attrs["path_dimension"]):
        return Pick(chosen, name, cell, point=0)
    padded = Pick(chosen, name, np.full(data.sizes[path], cell), np.arange(data.sizes[path]), along=path)
    return padded.only(np.isfinite(padded["used"]))  # a sweep pads short paths


def single_fit(chosen: Subset, name: str, cell: int, metric: str, which: int | None = None) -> Pick:
    """Return an estimator in one cell at its path's value in `at` (number `which` of several), else at its best.

    Of crossed parameters, those that `at` leaves out stand at their best.
    """
    whole = in_cell(chosen, name, cell)
    if not (wanted := chosen.wanted(name)):
        return whole.best(metric)
    if which is None and len(wanted) > 1:
        raise InputError(f"this figure shows one value of {', '.join(wanted[0])} at a time. Give one in at.")
    values = wanted[which or 0]
    asked = ", ".join(equation(whole.symbol(unit), value) for unit, value in values.items())
    return replace(whole.only(whole.nearest(values)).best(metric), wanted=asked)


def single_fits(chosen: Subset, name: str, cell: int, metric: str) -> list[Pick]:
    """Return an estimator in one cell at each of its path's values in `at`, or else at its best."""
    whole = in_cell(chosen, name, cell)
    return [whole.at(step) for step in whole.asked()] or [whole.best(metric)]


def over_cells(chosen: Subset, name: str, cells: list[int], metric: str, which: int | None = None) -> Pick:
    """Return the series of an estimator's `single_fit` in each of these cells."""
    fits = [single_fit(chosen, name, cell, metric, which) for cell in cells]
    return replace(fits[0], cell=np.array(cells), point=np.array([fit.point for fit in fits]))


def along_key(chosen: Subset, name: str, cell: int, key: str, metric: str) -> Pick:
    """Return an estimator's `single_fit` at each level of a swept key. The other keys stand as in `cell`."""
    return replace(over_cells(chosen, name, chosen.along(cell, key), metric), along=key)


def along_path(chosen: Subset, name: str, cell: int, unit: str | None, most: int = 4) -> list[Pick]:
    """Return an estimator in one cell along its path, which usually makes one series.

    A path that crosses several parameters runs along one, which is `unit` if possible, once for each setting of the
    others. Unless `at` gives those, about `most` are kept, with the one that holds the best fit.
    """
    whole = in_cell(chosen, name, cell)
    if not (crossed := crossed_parameters(whole.data)):
        return [whole]
    if unit is None or unit not in crossed:
        free = [key for key in crossed if key not in chosen.at] or crossed
        unit = max(free, key=lambda key: (whole[key].dtype.kind not in "OU", len(set(whole[key]))))
    others, asked = [key for key in crossed if key != unit], whole.asked()
    series: dict[tuple[str, ...], list[int]] = {}
    for step in asked or whole.steps:
        held = tuple(equation(whole.symbol(key), whole[key].tolist()[step]) for key in others)
        series.setdefault(held, []).append(step)
    if len(series) > most and not asked:
        best, shown = whole.best_step(chosen.main_loss), spread(list(series), most - 1)
        chosen.notes.append(f"Showing some of {len(series)} settings of {', '.join(others)}, with the best.")
        series = {held: steps for held, steps in series.items() if held in shown or best in steps}
    return [replace(whole.only(steps), crossed=unit, held=held) for held, steps in series.items()]


def by_axis(chosen: Subset, names: list[str], cell: int, unit: str | None, metric: str) -> list[list[Pick]]:
    """Return one cell's estimators, grouped by the x axis that their paths need. A single fit is in every group."""
    groups: dict[tuple[str, ...], list[Pick]] = {}
    single, paths = [], chosen.free_paths(names, unit)
    for name in names:
        if name in paths and in_cell(chosen, name, cell).parameter:
            for pick in along_path(chosen, name, cell, unit):
                own_unit, _, label = pick.axis(unit)
                groups.setdefault((own_unit, label, *pick.held), []).append(pick)
        else:
            single.append(single_fit(chosen, name, cell, metric))
    return [group + single for group in groups.values()] or [single]


def holding(chosen: Subset, variable: str, names: list[str], most: int) -> list[Pick]:
    """Return about `most` estimators in cells where they have the variable, which only some cells of a sweep may."""
    picks = [in_cell(chosen, name, cell) for cell in chosen.cells(most // len(names)) for name in names]
    if found := [pick for pick in picks if pick.has(variable)]:
        return found
    every = (in_cell(chosen, name, cell) for cell in chosen.cells() for name in names)
    if first := next((pick for pick in every if pick.has(variable)), None):
        return [first]
    raise InputError(f"the cells in at have no {variable}. Choose others.")
