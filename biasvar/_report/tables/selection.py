"""The estimators, cells, path values and coefficients that a table keeps: its `estimators` and `at`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from biasvar._errors import InputError
from biasvar._results import parts
from biasvar._results.at import (
    At,
    crossed_parameters,
    level_position,
    nearest_points,
    path_coordinates,
    wanted_values,
)
from biasvar._results.estimates import Estimates
from biasvar._schema import Array, suggestion

COEF = "coef"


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
