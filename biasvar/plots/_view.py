"""Gives a figure one estimator's part of a result as plain arrays, with the words for its titles and axes.

A `Subset` (`_subset.py`) makes the views. A view stands in one cell of the sweep, and runs along at most one dimension,
which is the estimator's path or a swept key. `view["bias2"]` then has a value for each step along it. A metric
is read as everywhere else, through `Estimates`, from which a view only picks its own values.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from biasvar._results import parts
from biasvar._results.estimates import Estimates
from biasvar._results.labels import Labels
from biasvar._results.ranking import costs
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar.plots._text import equation, written

Where = dict[str, Any]  # a position along each dimension, or an array with one for each step of `along`

_OF_FEATURES = ("feature", "curve_phi", "theta0", "own_features")


@dataclass(frozen=True)
class View:
    """One estimator at the positions `where`. Its arrays have the dimension `along` first, if there is one."""

    name: str
    position: int  # among the config's estimators
    data: xr.Dataset
    problem: xr.Dataset
    with_features: Callable[[], xr.Dataset]  # `data` with its coefficients' features, which few figures need
    estimates: Callable[[str], Estimates]  # for a metric: its values in every cell and at every point
    best_points: Callable[[str], Array]  # for a metric: where the path stands in each cell
    main_loss: str
    labels: Labels
    where: Where
    along: str = ""
    idle: frozenset[str] = frozenset()  # swept keys that are known to change nothing here, and so get no tag
    wanted: str = ""  # the value of the path that was asked for, as an equation
    held: tuple[str, ...] = ()  # the equations of crossed parameters that stay fixed along it

    def __getitem__(self, name: str) -> Array:
        """Return one of the estimator's variables, or NaN if it lacks that."""
        return self._read(self._holder(name), name, np.nan)

    def fact(self, name: str) -> Array:
        """Return a variable of the problem, such as `sigma`, or NaN if the result lacks that."""
        return self._read(self.problem, name, np.nan)

    def text(self, name: str) -> Array:
        """Return one of the estimator's variables as text, which is empty if it lacks that."""
        return self._read(self._holder(name), name, "").astype(str)

    def _holder(self, name: str) -> xr.Dataset:
        return self.with_features() if name in _OF_FEATURES else self.data

    def info(self, metric: str) -> MetricInfo:
        return self.estimates(metric).info

    def notes(self, metric: str = "") -> Array:
        """Return why the metric's average cannot be trusted, or "" where it can. By default, of the main loss."""
        found = self.estimates(metric or self.main_loss)
        return self.pick(found.note, found.info)

    def pick(self, values: Array, info: MetricInfo) -> Array:
        """Return this view's part of one of the arrays of a metric's `Estimates`."""
        used = self.data.variables["used"]
        return self._index(values.reshape(used.shape + values.shape[2:]), (*used.dims, *info.dims))

    def _read(self, data: xr.Dataset, name: str, missing: Any) -> Array:
        variable = data.variables.get(name)
        return (
            self._index(np.array(missing), ())
            if variable is None
            else self._index(variable.values, variable.dims)
        )

    def _index(self, values: Array, dims: tuple[Hashable, ...]) -> Array:
        """Return an array with these dimensions at this view's positions.

        It indexes by NumPy, since a figure reads thousands of slices and xarray takes ten times as long over each.
        """
        where = self.where | ({self.along: np.arange(self.data.sizes[self.along])} if self.along else {})
        index = tuple(where[str(dim)] for dim in dims if dim in where)
        fixed_first = sorted(range(len(dims)), key=lambda at: dims[at] not in where)
        values = values.transpose(fixed_first)[(*index, ...)]
        if self.along and not any(isinstance(each, np.ndarray) for each in index):
            return np.broadcast_to(values, (len(where[self.along]), *values.shape))
        return values

    def has(self, name: str) -> bool:
        """Return whether the variable has any value here."""
        return not np.isnan(self[name]).all()

    @property
    def label(self) -> str:
        label = written(self.labels.estimator(self.name))
        return "OLS" if label == self.data.attrs["kind"] == "ols" else label

    @property
    def path(self) -> str:
        """The name of the path's dimension, which is empty without a path."""
        return str(self.data.attrs["path_dimension"])

    @property
    def parameter(self) -> str:
        """The name of the path's parameter. Where cells have different paths, the dimension is only a position."""
        return str(self["parameter"].flat[0]) if self.path == "point" else self.path

    @property
    def path_values(self) -> Array:
        return self["value" if self.path == "point" else self.path]

    @property
    def points(self) -> Array:
        """The positions on the path that exist, since a sweep pads short paths."""
        return np.flatnonzero(np.isfinite(self["used"]))

    @property
    def coefs(self) -> Array:
        """The coefficients' positions among the features, one of which a free intercept may have replaced."""
        return self.data.variables["coef"].values

    def at_coef(self, position: int) -> "View":
        return replace(self, where=self.where | {"coef": position})

    def at(self, point: int) -> "View":
        """Return the view of the single fit at this step of `along`."""
        if not self.along:
            return self
        where = {dim: int(at[point]) if isinstance(at, np.ndarray) else at for dim, at in self.where.items()}
        return replace(self, where=where | {self.along: int(point)}, along="")

    def guide(self, metric: str) -> Array:
        """Return what to choose among the steps of `along` by, least first. It is never NaN."""
        lacking = self["failed"] + np.nan_to_num(self["separated"])
        return costs(self.info(metric), self[metric], self[f"{metric}_exact"], self["used"], lacking)

    def best_step(self, metric: str) -> int:
        """Return the step of `along` at which the tables of this metric stand, or the best level of a swept key."""
        if self.along != self.path:
            return int(np.argmin(self.guide(metric)))
        keys = [str(dim) for dim in self.data.variables["used"].dims if dim != self.path]
        points = self.best_points(metric).reshape([self.data.sizes[key] for key in keys])
        return int(points[tuple(self.where[key] for key in keys)])

    def best(self, metric: str) -> "View":
        return self.at(self.best_step(metric)) if self.along else self

    def axis(self, unit: str | None = None) -> tuple[str, Array, str]:
        """Return the unit, the values and the label of `along`. A path is given in `unit` if it has that one too."""
        if self.along != self.path:
            return (
                self.along,
                level_values(self.labels, self.along, self[self.along]),
                written(self.labels.key_axis(self.along)),
            )
        if unit and unit != self.parameter and unit in self.data.coords and self.has(unit):
            return unit, self[unit], written(self.labels.path_axis(unit))
        return self.parameter, as_written(self.path_values), self.words(self.parameter)

    def axis_name(self, unit: str | None) -> tuple[str, str]:
        """Return the unit and the label of the axis. Views that agree in both can share a panel."""
        own_unit, _, label = self.axis(unit)
        return own_unit, label

    def words(self, parameter: str) -> str:
        """Return the axis label of a path's parameter.

        That of a user's code keeps its name, since its `alpha` need not be our α.
        """
        if self.data.attrs["kind"] in parts.OUTSIDE_KINDS:
            return written(self.labels.given(parameter) or parameter)
        return written(self.labels.path_axis(parameter))

    def symbol(self, parameter: str) -> str:
        """Return the short form of a path's parameter, such as "λ"."""
        return written(self.labels.path(parameter))

    def cell_tags(self, beside_label: bool = False) -> list[str]:
        """Return a phrase such as "σ = 1" for each swept key at which the view stands.

        `beside_label` says that the estimator is named too, so that a setting of its own need not say whose it is.
        """
        variables, own, tags = self.data.variables, f"estimators.{self.name}.", []
        for key in map(str, variables["used"].dims):
            if key not in self.where or key == self.path or key in self.idle:
                continue
            level = variables[key].values.tolist()[self.where[key]]
            if beside_label and key.startswith(own) and not self.labels.given(key):
                short = self.labels.key(key.removeprefix(own))
                tags.append(
                    written(
                        short + (": " if isinstance(level, str) else " = ") + self.labels.level(key, level)
                    )
                )
            else:
                tags.append(written(self.labels.cell({key: level})))
        return [*tags, *self.held]

    def path_tags(self) -> list[str]:
        """Return a phrase such as "λ = 0.1" if the view stands at a point of a path, and else none."""
        if self.path not in self.where or not self.parameter:
            return []
        first, *others = set(self.path_values.ravel().tolist())
        if others:
            return [self.varying_tag()]
        if self.parameter.startswith("("):
            return [written(self.labels.place(self.parameter, first))]
        return [equation(self.symbol(self.parameter), first)]

    def varying_tag(self) -> str:
        """Return the phrase for a path that stands at different values in different cells."""
        symbol = self.symbol(self.parameter)
        return f"nearest to {self.wanted}" if self.wanted else f"best {symbol} in each cell"

    @property
    def title(self) -> str:
        return ", ".join([self.label, *self.path_tags()])

    def tags(self) -> list[str]:
        """Return the phrases of a panel's title: the estimator, the cell, and the point of the path."""
        return [self.label, *self.cell_tags(beside_label=True), *self.path_tags()]


def as_written(values: Array) -> Array:
    """Return values for an axis: numbers as they are, and words ready to be shown."""
    if values.dtype.kind not in "OU":
        return values
    return np.array([written(str(value)) for value in values.flat], dtype=object).reshape(values.shape)


def level_values(labels: Labels, key: str, levels: Array) -> Array:
    """Return a swept key's levels for an axis: numbers as they are, and names by their labels."""
    if levels.dtype.kind not in "OU":
        return levels
    return np.array([written(labels.level(key, level)) for level in levels.tolist()], dtype=object)
