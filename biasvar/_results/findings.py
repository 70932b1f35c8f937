"""The verdict of a run as a whole, for the summary, the exit status and test failures."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import xarray as xr

from biasvar._results import catalogue
from biasvar._results.check_rows import CheckRows, ConfigNames
from biasvar._results.parts import by_cell_and_point, estimators, group, whole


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
