"""Matches `at`, by which a table or a figure keeps some levels of a sweep and some values of a path."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from biasvar._errors import InputError
from biasvar._schema import Array

At = Mapping[str, Any] | None  # a swept key or a path's parameter: a value, or several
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
