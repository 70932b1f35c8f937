"""The verdict of a run as a whole, for the summary, the exit status and test failures."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from biasvar._results import catalogue
from biasvar._results.labels import Labels
from biasvar._results.parts import by_cell_and_point, cell_name, cells, estimators, group, path_columns, whole
from biasvar._schema import Array
from biasvar._text.label import Label

# Single checks in words: whose, where, which, and by how much.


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


@dataclass(frozen=True)
class RunVerdict:
    """The counts of a run's checks by their verdicts, with their false-alarm rate and their power."""

    counts: Counter[str]
    false_alarm: float
    visible: tuple[str, ...]  # for each kind of check, the largest discrepancy that one could have missed
    unfitted: tuple[str, ...]  # the estimators of which every fit failed, in some cell and at some path value

    @classmethod
    def of(cls, result: xr.DataTree) -> "RunVerdict":
        checks = group(result, "checks")
        names, resolution = checks["check"].values, checks["resolution"].values
        visible = tuple(
            info.sensitivity.format(resolution[rows].max())
            for name, info in catalogue.checks(whole(result)).items()
            if info.sensitivity and (rows := (names == name) & (resolution > 0)).any()
        )
        return cls(
            counts=Counter(checks["verdict"].values.tolist()),
            false_alarm=float(checks.attrs["false_alarm"]),
            visible=visible,
            unfitted=tuple(
                name
                for name, data in estimators(result).items()
                if ((data["used"] == 0) & (data["failed"] > 0)).any()
            ),
        )

    @property
    def verdict(self) -> str:
        """The worst verdict of any check. A run with missing results is never a pass."""
        worst = next((word for word in ("fail", "inconclusive", "pass") if self.counts[word]), "no theory")
        return "inconclusive" if worst == "pass" and self.unfitted else worst

    @property
    def tally(self) -> str:
        """How many checks had each verdict."""
        lacking = f", with results missing for {', '.join(self.unfitted)}" if self.unfitted else ""
        if self.verdict == "no theory":
            return f"nothing could be checked against theory{lacking}"
        counts = ", ".join(
            f"{self.counts[word]:,} {word}"
            for word in ("fail", "inconclusive", "pass", "no theory")
            if self.counts[word]
        )
        return counts + lacking

    @property
    def headline(self) -> str:
        """The tally, with the false-alarm rate."""
        if self.verdict == "no theory":
            return self.tally
        return f"{self.tally}; correct code fails a whole run with probability at most {self.false_alarm:g}"

    @property
    def sensitivity(self) -> str:
        """A sentence on what the checks could have seen, which is empty if none says."""
        return (
            f"With 95% power, each check could have seen {', or '.join(self.visible)}."
            if self.visible
            else ""
        )


def lacks_an_estimator(result: xr.DataTree) -> bool:
    """Return whether every fit of some estimator failed in some cell, at every point of its path."""
    totals = (
        [np.nansum(by_cell_and_point(data, name), axis=1) for name in ("used", "failed")]
        for data in estimators(result).values()
    )
    return any(((used == 0) & (failed > 0)).any() for used, failed in totals)


def check_lines(result: xr.DataTree, verdict: str, limit: int) -> list[str]:
    """Return the most striking checks with this verdict, under the config's own names."""
    rows = CheckRows(result, group(result, "checks")["verdict"].values == verdict, ConfigNames(result))
    return list(map(str, rows.most_striking(limit)))
