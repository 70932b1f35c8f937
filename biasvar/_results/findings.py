"""A result's main findings in words, for the terminal, the report and test failures."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import xarray as xr

from biasvar._results import catalogue
from biasvar._results.check_rows import CheckRows, ConfigNames
from biasvar._results.estimates import Estimates
from biasvar._results.labels import Label, Labels
from biasvar._results.parts import by_cell_and_point, estimators, group, other_ols, whole
from biasvar._results.ranking import best_on_an_edge, best_points
from biasvar._results.variables import MetricInfo
from biasvar._text.numbers import Rounded

# A difference below this share of its terms has few digits left.
CANCELLED = 1e-10


@dataclass(frozen=True)
class RunVerdict:
    """The run's verdict as a whole."""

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
            unfitted=tuple(name for name, data in estimators(result).items() if (data["used"] == 0).any()),
        )

    @property
    def verdict(self) -> str:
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
        if self.verdict == "no theory":
            return self.tally
        return f"{self.tally}; correct code fails a whole run with probability at most {self.false_alarm:g}"

    @property
    def sensitivity(self) -> str:
        return (
            f"With 95% power, each check could have seen {', or '.join(self.visible)}."
            if self.visible
            else ""
        )


def lacks_an_estimator(result: xr.DataTree) -> bool:
    """Return whether some estimator has no fit at all in some cell, at any point of its path."""
    used = (by_cell_and_point(data, "used") for data in estimators(result).values())
    return any((np.nansum(each, axis=1) == 0).any() for each in used)


def check_lines(result: xr.DataTree, verdict: str, limit: int) -> list[str]:
    """The most striking checks with this verdict, under the config's own names."""
    rows = CheckRows(result, group(result, "checks")["verdict"].values == verdict, ConfigNames(result))
    return list(map(str, rows.most_striking(limit)))


def ridge_lines(result: xr.DataTree, labels: Labels, name: str) -> list[Label]:
    """The bound, the threshold, and the best penalty's gain over OLS. For a result without a sweep."""
    data, checks = group(result, f"estimators/{name}"), group(result, "checks")
    if "lambda_bound" not in data:
        return []
    rows = (checks["estimator"].values == name) & (checks["check"].values == "bound")
    details, tested = checks["detail"].values[rows], checks["verdict"].values[rows] != "no theory"
    bound, threshold = float(data["lambda_bound"]), float(data["lambda_threshold"])
    sigma = float(group(result, "problem")["sigma"])
    limits = f"bound λ = 2/‖θ₀‖² = {bound:.4g} (α = {bound * sigma**2:.4g})" + (
        "" if np.isnan(threshold) else f", exact threshold λ = {threshold:.4g}"
    )
    better = int(data["measurably_better"].sum())
    lines = [] if np.isnan(bound) else [limits]
    lines.append(
        f"measurably better than OLS at {better} of {tested.sum()} penalties up to the bound"
        if tested.any()
        else details[0]
    )
    dimension, found = data.attrs["path_dimension"], list(map(Label.of, lines))
    for loss, info in catalogue.losses(result).items():
        if f"{loss}_vs_ols" in data and data[loss].notnull().any():
            judge = Estimates.of(data, info)
            best = data.isel({dimension: best_points(judge)[0]}) if dimension else data
            lead = "best on the grid, at its edge, " if best_on_an_edge(result, name, judge) else "best "
            place = lead + _place(best, dimension, labels) + " for " if data[loss].size > 1 else ""
            gain = _gain(best, catalogue.metrics(result)[f"{loss}_vs_ols"])
            found.append(Label.of(place, labels.metric(loss), ": ", gain))
    if rival := other_ols(result, name):
        found.append(Label.of(f"each gain is over {rival}"))
    return found


def _place(point: xr.Dataset, dimension: str, labels: Labels) -> Label:
    keys = [key for key in (dimension, "lam", "alpha") if key in point.coords and point[key].notnull()]
    return Label.join(labels.place(key, point[key].item()) for key in dict.fromkeys(keys))


def _gain(best: xr.Dataset, gap: MetricInfo) -> str:
    loss = gap.compares
    excess, mcse, exact = (float(best[gap.name + end]) for end in ("", "_mcse", "_exact"))
    gain, exact_gain = 0 - excess, 0 - exact  # negation would print a zero as -0
    if note := best[gap.note].item():
        return f"{float(best[loss]):.4g}; the gain over OLS has no reliable value ({note})"
    asides = []
    # OLS's error is recovered by subtraction, which leaves only rounding where ridge's is vastly larger.
    if (of_ols := float(best[loss]) + gain) > CANCELLED * abs(gain):
        share = gain / of_ols
        asides.append(f"{share:.1%}" if abs(share) >= 0.001 or not share else f"{100 * share:.2g}%")
    if not np.isnan(exact):
        asides.append(f"exact {exact_gain:.4g}")
    return f"gain over OLS {Rounded.of(gain, mcse)}" + (f" ({', '.join(asides)})" if asides else "")
