"""The estimators, cells, path values and coefficients that a table keeps: its `estimators` and `at`."""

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

COEF = "coef"
PRINTED = 1e-3  # a generated grid's values are printed rounded, so one this close is taken as meant


class Selection:
    """The part of a result that a table shows. Anything that the result lacks is refused."""

    def __init__(
        self,
        result: xr.DataTree,
        estimators: Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
    ) -> None:
        everyone, swept = parts.estimators(result), parts.swept(result)
        self.names = list(everyone if estimators is None else estimators)
        if not self.names:
            raise InputError("estimators names nothing. Give one, or leave it out.")
        for name in self.names:
            if name not in everyone:
                raise InputError(f"there is no estimator {name!r}. {suggestion(name, list(everyone))}")
        wanted = _wanted_values(at)
        # Each swept key's levels, in the order that they were asked for.
        self.levels = {
            key: [_level(key, value, levels) for value in wanted.pop(key, levels)]
            for key, levels in swept.items()
        }
        self.cells = {
            index: cell
            for index, cell in enumerate(parts.cells(result))
            if all(level in self.levels[key] for key, level in cell.items())
        }
        self.coefs: list[Any] | None = wanted.pop(COEF, None)
        self.has_path_values = any(len(values) > 1 for values in wanted.values())
        # For each estimator whose path `at` names: which points stay, as (cells, path values).
        self.points: dict[str, Array] = {}
        paths = {name: _path_values(everyone[name]) for name in self.names}
        for key, values in wanted.items():
            grids = {name: units[key] for name, units in paths.items() if key in units}
            if not grids:
                known = list(
                    dict.fromkeys([*swept, COEF, *(unit for units in paths.values() for unit in units)])
                )
                raise InputError(f"there is no swept key or path {key!r}. {suggestion(key, known)}")
            for value in values:
                self._keep_nearest(key, value, grids)

    def _keep_nearest(self, key: str, value: Any, grids: dict[str, Array]) -> None:
        nearest = {name: np.array([_nearest(value, row) for row in grid]) for name, grid in grids.items()}
        if not any(points[list(self.cells)].any() for points in nearest.values()):
            raise InputError(f"{key} = {value} is on no estimator's path. `--rows path` shows their values.")
        for name, points in nearest.items():
            self.points[name] = self.points.get(name, False) | points

    def restricted(self, name: str, found: Estimates) -> Estimates:
        """Return a metric without its estimates at the points that are left out, so that no ranking picks one."""
        if name not in self.points:
            return found
        return replace(found, estimate=np.where(self.points[name], found.estimate, np.nan))


def _wanted_values(at: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    """Return `at` with a list of values for each key, and λ under the name that a result gives it."""
    if not isinstance(at, Mapping | None):
        raise InputError(f"at is {at!r}. Give a mapping, such as {{'noise.sigma': 2}}.")
    wanted = {}
    for key, values in (at or {}).items():
        listed = list(values) if np.ndim(values) else [values]
        if not listed:
            raise InputError(f"at gives no value for {key}. Give one, or leave the key out.")
        wanted["lam" if key == "lambda" else key] = listed
    return wanted


def _level(key: str, value: Any, levels: list[Any]) -> Any:
    """Return the level of a swept key that a value stands for."""
    if value in levels:
        return levels[levels.index(value)]
    if str(value) in levels:
        return str(value)
    if isinstance(value, Real) and not isinstance(levels[0], str):
        nearest = min(levels, key=lambda level: abs(level - value))
        if math.isclose(nearest, value, rel_tol=5 * PRINTED):  # levels may be printed to three digits
            return nearest
    raise InputError(f"{key} has no level {value!r}. Choose from: {', '.join(map(str, levels))}.")


def _path_values(data: xr.Dataset) -> dict[str, Array]:
    """Return a path's values as (cells, path values), in each unit that it has. Ridge has λ, α and df."""
    dimension = data.attrs["path_dimension"]
    units = [str(key) for key in data.coords if dimension in data[key].dims]
    return {
        unit: parts.by_cell_and_point(data, unit)
        for unit in units
        if unit not in ("point", "parameter", "value")
    }


def _nearest(value: Any, grid: Array) -> Array:
    """Return a mask of the grid's point that is nearest to a value, by ratio. It is empty beyond the grid's ends."""
    if not isinstance(value, Real) or grid.dtype.kind in "OU" or value in grid:
        return np.array([each == value for each in grid.tolist()])
    number, mask = float(value), np.zeros(len(grid), dtype=bool)
    slack = PRINTED * abs(number)
    if (grid <= number + slack).any() and (grid >= number - slack).any():
        with np.errstate(all="ignore"):
            distance = np.abs(np.log(grid / number) if number > 0 else grid - number)
        mask[np.nan_to_num(distance, nan=np.inf).argmin()] = True
    return mask
