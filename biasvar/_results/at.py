"""The arguments `at` and `estimators`, by which a table or a figure keeps a part of a result.

`at` names levels of swept keys, values of a path's parameter, or coefficients. A number need only be as exact as it
is printed, since a generated grid has values that nobody would type.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from biasvar._errors import InputError
from biasvar._results import parts
from biasvar._results.estimates import Estimates
from biasvar._schema import Array, suggestion

At = Mapping[str, Any] | None  # a swept key or a path's parameter: a value, or several
COEF = "coef"
PRINTED = 5e-3  # a generated grid's values are printed to three digits, so one this close is taken as meant


def wanted_values(at: At) -> dict[str, list[Any]]:
    """Return `at` with a list of values for each key, and λ under the name that a result gives it."""
    if not isinstance(at, Mapping | None):
        raise InputError(f"at is {at!r}. Give a mapping, such as {{'noise.sigma': 2}}.")
    wanted = {}
    for key, values in (at or {}).items():
        if not (given := listed(values)):
            raise InputError(f"at gives no value for {key}. Give one, or leave the key out.")
        wanted["lam" if key == "lambda" else key] = given
    return wanted


def listed(values: Any) -> list[Any]:
    """Return one value or several as a list."""
    return list(values) if np.ndim(values) else [values]


def level_position(key: str, value: Any, levels: list[Any]) -> int:
    """Return the position of the level that a value stands for, or refuse it."""
    for spelling in (value, str(value)):
        if spelling in levels:
            return levels.index(spelling)
    if isinstance(value, Real) and not isinstance(levels[0], str):
        nearest = min(levels, key=lambda level: abs(level - value))
        if math.isclose(nearest, value, rel_tol=PRINTED):
            return levels.index(nearest)
    raise InputError(f"{key} has no level {value!r}. Choose from: {', '.join(map(str, levels))}.")


def path_coordinates(data: xr.Dataset) -> list[str]:
    """Return the names under which a path's values are stored. Ridge has λ, α and df."""
    path, variables = data.attrs["path_dimension"], data.variables
    return [str(key) for key in data.coords if path in variables[key].dims and key not in ("point", "value")]


def crossed_parameters(data: xr.Dataset) -> list[str]:
    """Return the parameters of a path that crosses several, or none for any other path."""
    names = data.variables["parameter"].values.ravel() if "parameter" in data.coords else ()
    return next((name[1:-1].split(", ") for name in names if name.startswith("(")), [])


def nearest_points(value: Any, grid: Array, beyond_ends: bool) -> Array:
    """Return a mask of all the points that have the nearest value. A crossed path has each value several times."""
    point = nearest_point(value, grid, beyond_ends)
    return np.zeros(len(grid), dtype=bool) if point is None else grid == grid[point]


def nearest_point(value: Any, grid: Array, beyond_ends: bool) -> int | None:
    """Return the position of the path's value that is nearest to this one, by ratio if it is positive.

    A word must be on the grid, and a number within its ends unless `beyond_ends`. Otherwise there is no position.
    """
    if value in (values := grid.tolist()):
        return int(values.index(value))
    if not isinstance(value, Real) or grid.dtype.kind in "OU":
        return None
    number = float(value)
    slack = np.inf if beyond_ends else PRINTED * abs(number)
    if not ((grid <= number + slack).any() and (grid >= number - slack).any()):
        return None
    with np.errstate(all="ignore"):
        distance = np.abs(np.log(grid / number) if number > 0 else grid - number)
    return int(np.nan_to_num(distance, nan=np.inf).argmin())


class Selection:
    """The part of a result that a table shows. Anything that the result lacks is refused."""

    def __init__(
        self,
        result: xr.DataTree,
        estimators: Sequence[str] | None = None,
        at: At = None,
    ) -> None:
        everyone, swept = parts.estimators(result), parts.swept(result)
        self.names = list(everyone if estimators is None else estimators)
        if not self.names:
            raise InputError("estimators names nothing. Give one, or leave it out.")
        for name in self.names:
            if name not in everyone:
                raise InputError(f"there is no estimator {name!r}. {suggestion(name, list(everyone))}")
        wanted = wanted_values(at)
        # Each swept key's levels, in the order that they were asked for.
        self.levels = {
            key: [levels[level_position(key, value, levels)] for value in wanted.pop(key, levels)]
            for key, levels in swept.items()
        }
        self.cells = {
            index: cell
            for index, cell in enumerate(parts.cells(result))
            if all(level in self.levels[key] for key, level in cell.items())
        }
        self.coefs: list[Any] | None = wanted.pop(COEF, None)
        self.held = set(wanted)  # the parameters of paths that `at` names
        self.with_several = {key for key, values in wanted.items() if len(values) > 1}
        # For each estimator whose path `at` names: which points stay, as (cells, path values).
        self.points: dict[str, Array] = {}
        paths = {name: path_coordinates(everyone[name]) for name in self.names}
        for key, values in wanted.items():
            grids = {
                name: parts.by_cell_and_point(everyone[name], key)
                for name, units in paths.items()
                if key in units
            }
            if not grids:
                known = list(
                    dict.fromkeys([*swept, COEF, *(unit for units in paths.values() for unit in units)])
                )
                raise InputError(f"there is no swept key or path {key!r}. {suggestion(key, known)}")
            nearest = [self._nearest(key, value, grids) for value in values]
            for name in grids:
                points = np.any([each[name] for each in nearest], axis=0)
                # Crossed parameters must all match. A path's units are other names for the same points.
                join = np.logical_and if crossed_parameters(everyone[name]) else np.logical_or
                self.points[name] = join(self.points[name], points) if name in self.points else points

    def _nearest(self, key: str, value: Any, grids: dict[str, Array]) -> dict[str, Array]:
        """Return a mask (cells, path values) of each estimator's points that have this value."""
        nearest = {
            name: np.array([nearest_points(value, row, beyond_ends=False) for row in grid])
            for name, grid in grids.items()
        }
        if not any(points[list(self.cells)].any() for points in nearest.values()):
            raise InputError(f"{key} = {value} is on no estimator's path. `--rows path` shows their values.")
        return nearest

    def restricted(self, name: str, found: Estimates) -> Estimates:
        """Return a metric without its estimates at the points that are left out, so that no ranking picks one."""
        if name not in self.points:
            return found
        return replace(found, estimate=np.where(self.points[name], found.estimate, np.nan))
