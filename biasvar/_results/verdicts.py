"""What a result's checks found: the verdict of the run as a whole, and single checks in words.

The summary, the page, the exit status, `assess` and the failures of `biasvar.testing` all ask here.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from biasvar._results import catalogue
from biasvar._results.labels import Labels
from biasvar._results.parts import by_cell_and_point, cells, estimators, group, path_columns, whole
from biasvar._schema import Array
from biasvar._text.label import Label

VERDICTS = ("fail", "inconclusive", "pass", "no theory")  # from the worst
FAILED_CHECK = "failed a check"


@dataclass(frozen=True)
class RunVerdict:
    """The counts of a run's checks by their verdicts, with their false-alarm rate and their power."""

    counts: Counter[str]
    false_alarm: float
    visible: tuple[str, ...]  # for each kind of check, the largest discrepancy that one could have missed
    unfitted: tuple[str, ...]  # the estimators of which every fit failed, in some cell and at some path value

    @classmethod
    def of(cls, result: xr.DataTree) -> "RunVerdict":
        """Count the checks of a result."""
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
            unfitted=tuple(name for name, data in estimators(result).items() if unfitted_points(data).any()),
        )

    @property
    def verdict(self) -> str:
        """The worst verdict of any check. A run with missing results is never a pass."""
        worst = next((word for word in VERDICTS if self.counts[word]), "no theory")
        return "inconclusive" if worst == "pass" and self.unfitted else worst

    @property
    def tally(self) -> str:
        """How many checks had each verdict."""
        lacking = f", with results missing for {', '.join(self.unfitted)}" if self.unfitted else ""
        if self.verdict == "no theory":
            return f"nothing could be checked against theory{lacking}"
        return ", ".join(f"{self.counts[word]:,} {word}" for word in VERDICTS if self.counts[word]) + lacking

    @property
    def headline(self) -> str:
        """The tally, with the false-alarm rate."""
        if self.verdict == "no theory":
            return self.tally
        return f"{self.tally}; correct code fails a whole run with probability at most {self.false_alarm:g}"


def unfitted_points(data: xr.Dataset) -> Array:
    """Return where every fit of an estimator failed, as (cells, path values)."""
    return (by_cell_and_point(data, "used") == 0) & (by_cell_and_point(data, "failed") > 0)


def lacks_an_estimator(result: xr.DataTree) -> bool:
    """Return whether every fit of some estimator failed in some cell, at every point of its path."""
    return any(
        (unfitted_points(data).any(axis=1) & ~(by_cell_and_point(data, "used") > 0).any(axis=1)).any()
        for data in estimators(result).values()
    )


def failed_checks(result: xr.DataTree) -> set[tuple[str, int]]:
    """Return each estimator that failed a check, with the cell in which it did."""
    checks = group(result, "checks")
    failed = checks["verdict"].values == "fail"
    return set(zip(checks["estimator"].values[failed], checks["cell"].values[failed], strict=True))


def check_rows(result: xr.DataTree, chosen: Array) -> pd.DataFrame:
    """Return the checks that a mask chooses, in the run's order."""
    checks, columns = group(result, "checks"), ("estimator", "cell", "point", "check", "p_value", "detail")
    return pd.DataFrame({name: checks[name].values[chosen] for name in columns})


def described(result: xr.DataTree, rows: pd.DataFrame, labels: Labels, *, named: bool) -> list[Label]:
    """Return a line for each check: its estimator if `named`, its cell and point, and what it found."""
    levels = list(cells(result))
    paths = {name: path_columns(group(result, f"estimators/{name}")) for name in set(rows["estimator"])}
    lines = []
    for name, cell, point, check, _, detail in rows.itertuples(index=False):
        on_path = labels.place(*(column[cell, point] for column in paths[name]))
        place = Label.join([labels.cell(levels[cell]), on_path])
        subject = Label.join([labels.estimator(name) if named else "", place], " at ")
        lines.append(Label.join([subject, f"{check}: {detail}"]))
    return lines


def most_striking(result: xr.DataTree, rows: pd.DataFrame, labels: Labels, limit: int) -> list[Label]:
    """Return lines for the checks with the least p-values, and then a count of those left out.

    Each estimator's worst result in each kind of check comes before any second worst.
    """
    rows = rows.sort_values("p_value", kind="stable")
    rows = rows.iloc[np.argsort(rows.groupby(["estimator", "check"]).cumcount().to_numpy(), kind="stable")]
    lines = described(result, rows.head(limit), labels, named=True)
    return lines + ([Label.of(f"… and {len(rows) - limit:,} more")] if len(rows) > limit else [])


def check_lines(result: xr.DataTree, verdict: str, limit: int) -> list[str]:
    """Return the most striking checks with this verdict, under the config's own names."""
    rows = check_rows(result, group(result, "checks")["verdict"].values == verdict)
    return list(map(str, most_striking(result, rows, _ConfigNames(result), limit)))


class _ConfigNames(Labels):
    """Estimators and swept keys as the config spells them, for someone who has to find them there."""

    def estimator(self, name: str) -> Label:
        return Label.of(str(name))

    def cell(self, coords: Mapping[str, Any]) -> Label:
        return Label.join(
            f"{key} = {level if isinstance(level, str) else format(level, '.6g')}"
            for key, level in coords.items()
        )
