"""Single checks in words: whose, where, which, and by how much."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from biasvar._results.labels import Label, Labels
from biasvar._results.parts import cell_name, cells, estimators, group, path_columns
from biasvar._schema import Array

FAILED_CHECK = "failed a check"


def failed_checks(result: xr.DataTree) -> set[tuple[str, int]]:
    """Return each estimator that failed a check, with the cell in which it did."""
    checks = group(result, "checks")
    failed = checks["verdict"].values == "fail"
    return set(zip(checks["estimator"].values[failed], checks["cell"].values[failed], strict=True))


class ConfigNames(Labels):
    """Estimators and swept keys as the config spells them, for someone who has to find them there."""

    def estimator(self, name: str) -> Label:
        return Label.of(str(name))

    def cell(self, coords: Mapping[str, Any]) -> Label:
        return Label.of(cell_name(coords))


class CheckRows:
    """Some of a result's checks, chosen by a mask over its rows."""

    def __init__(self, result: xr.DataTree, chosen: Array, labels: Labels) -> None:
        checks, columns = (
            group(result, "checks"),
            ("estimator", "cell", "point", "check", "p_value", "detail"),
        )
        self._rows = pd.DataFrame({name: checks[name].values[chosen] for name in columns})
        self._labels, self._cells = labels, list(cells(result))
        self._paths = {name: path_columns(data) for name, data in estimators(result).items()}

    def __len__(self) -> int:
        return len(self._rows)

    def most_striking(self, limit: int) -> list[Label]:
        """Return the most striking one of each estimator and check first, and then a count of those left out."""
        rows = self._rows.sort_values("p_value", kind="stable")
        rows = rows.iloc[
            np.argsort(rows.groupby(["estimator", "check"]).cumcount().to_numpy(), kind="stable")
        ]
        lines = [
            Label.join([Label.join([self._labels.estimator(name), place], " at "), finding])
            for name, place, finding in self._described(rows.head(limit))
        ]
        return lines + ([Label.of(f"… and {len(rows) - limit:,} more")] if len(rows) > limit else [])

    def by_estimator(self, limit: int) -> list[tuple[Label, int, list[Label]]]:
        """Return each estimator's label, its number of checks, and the first `limit` of them in the run's order."""
        return [
            (
                self._labels.estimator(str(name)),
                len(rows),
                [Label.join([place, finding]) for _, place, finding in self._described(rows.head(limit))],
            )
            for name, rows in self._rows.groupby("estimator", sort=False)
        ]

    def _described(self, rows: pd.DataFrame) -> list[tuple[str, Label, str]]:
        described = []
        for name, cell, point, check, _, detail in rows.itertuples(index=False):
            on_path = self._labels.place(*(column[cell, point] for column in self._paths[name]))
            place = Label.join([self._labels.cell(self._cells[cell]), on_path])
            described.append((name, place, f"{check}: {detail}"))
        return described
