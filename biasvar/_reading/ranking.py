"""Estimators in order of their error, with those that cannot be told from the best marked."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np
import xarray as xr

from biasvar._reading.parts import by_cell_and_point, estimators, path_columns

TIE_LEVEL = 0.05
# With fewer stored replicates, their correlation is too rough to use, and the comparison is unpaired.
MIN_PAIRED = 30


@dataclass(frozen=True)
class Standing:
    """An estimator at the best value of its path."""

    name: str
    point: int
    parameter: str
    value: Any
    estimate: float
    mcse: float
    exact: float
    note: str
    failed: int
    tied: bool = False  # the best itself, or not measurably worse than it

    @property
    def level(self) -> float:
        """The error that it is ranked by: theory's, where the average is unreliable."""
        return self.exact if self.note and not np.isnan(self.exact) else self.estimate


# With the stored replicates' losses, and the MCSE of the difference from the baseline.
Entry = tuple[Standing, Any, float]


def rankings(result: xr.DataTree, metric: str = "pred_error") -> list[list[Standing]]:
    """For each cell, the estimators that have `metric` (`mse` or `pred_error`), best first.

    A path stands at its best value by theory where that is known, else by simulation. Ties are paired tests
    against the best, at 5% over all of them. Under heavy tails the exact mean stands in where it is known.
    Estimators with failed fits come after the others, and an infinite mean comes last.
    """
    found: dict[int, list[Entry]] = {}
    for name, data in estimators(result).items():
        if metric not in data:
            continue
        keys = (metric, f"{metric}_mcse", f"{metric}_exact", "note", "failed")
        estimate, mcse, exact, note, failed = (by_cell_and_point(data, key) for key in keys)
        paired = (
            by_cell_and_point(data, f"{metric}_diff_mcse") if f"{metric}_diff_mcse" in data else mcse * np.nan
        )
        parameter, value = path_columns(data)
        samples = np.empty((len(estimate), 0, estimate.shape[1]))
        if f"sample_{metric}" in data:
            samples = data[f"sample_{metric}"].values.reshape(len(estimate), -1, estimate.shape[1])
        for cell, estimates in enumerate(estimate):
            known = ~np.isnan(estimates)
            found.setdefault(cell, [])
            if known.any():
                guide = estimates if np.isnan(exact[cell, known]).any() else exact[cell]
                guide = np.where(np.isinf(exact[cell]), 1e300, guide)
                at = cell, int(np.flatnonzero(known)[np.argmin(guide[known])])
                numbers = float(estimate[at]), float(mcse[at]), float(exact[at])
                standing = Standing(
                    name, at[1], str(parameter[at]), value[at], *numbers, str(note[at]), int(failed[at])
                )
                found[cell].append((standing, samples[cell, :, at[1]], float(paired[at])))
    return [_ranked(entries, result.attrs["baseline"]) for entries in found.values()]


def _ranked(entries: list[Entry], baseline: str) -> list[Standing]:
    # An average over the fits that happened to succeed cannot lead.
    entries.sort(key=lambda entry: (np.isinf(entry[0].exact), entry[0].failed > 0, entry[0].level))
    critical = NormalDist().inv_cdf(1 - TIE_LEVEL / (2 * max(len(entries) - 1, 1)))
    return [replace(entry[0], tied=not _beaten(entry, entries[0], baseline, critical)) for entry in entries]


def _beaten(entry: Entry, leader: Entry, baseline: str, critical: float) -> bool:
    (standing, losses, paired), (best, best_losses, best_paired) = entry, leader
    gap, both = standing.level - best.level, (standing, best)
    if any(each.note and np.isnan(each.exact) for each in both):
        return gap == np.inf or _loses_robustly(losses, best_losses, critical)
    if any(each.note for each in both):
        known = not np.isnan(standing.exact - best.exact)
        gap = standing.exact - best.exact if known else gap
        error = 0 if known else sum(each.mcse for each in both if not each.note)
    elif baseline in (best.name, standing.name) and not (np.isnan(paired + best_paired) or standing.failed):
        error = paired + best_paired  # the baseline's own is 0
    else:
        unshared = 1 if standing.failed else 1 - _correlation(losses, best_losses)
        error = np.sqrt((standing.mcse - best.mcse) ** 2 + 2 * unshared * standing.mcse * best.mcse)
    return gap > critical * error + 1e-12 * abs(best.estimate)


def _correlation(first: Any, second: Any) -> float:
    both = np.isfinite(first) & np.isfinite(second)
    if both.sum() < MIN_PAIRED or np.ptp(first[both]) == 0 or np.ptp(second[both]) == 0:
        return 0.0
    return min(float(np.corrcoef(first[both], second[both])[0, 1]), 1.0)


def _loses_robustly(losses: Any, best: Any, critical: float) -> bool:
    """By the sign test and by a self-normalised mean of the stored replicates, neither of which needs a variance."""
    gaps = np.nan_to_num(losses - best) if len(losses) == len(best) else np.zeros(0)
    return all(each.sum() > critical * np.linalg.norm(each) for each in (gaps, np.sign(gaps)))
