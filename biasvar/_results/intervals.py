"""What a result says of an estimator's intervals: their kind and level, and where they cover too seldom.

The summary, the tables and the figures all ask here, so that they name and judge intervals alike.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import special

from biasvar._results.estimates import Estimates
from biasvar._results.parts import by_cell_and_point, of_coefficients
from biasvar._schema import Array

# An exact coverage falls short where misses are this many times as common as they should be.
EXCESS = 1.01
# At most this often is an estimator whose intervals all keep their level said, from counts alone, to under-cover.
FALSE_FINDING = 0.01


# The metrics of intervals, and the words that qualify them.
COVERAGE, DEBIASED, REJECTION = "coverage", "coverage_debiased", "rejection"
METRICS = (COVERAGE, DEBIASED, REJECTION, "width", "model_se", "empirical_se", "se_error")
NAIVE, NO_INTERVAL = "naive", "no interval"
NAIVE_MEANING = "treats a tuned or selected fit as if it had been fixed in advance"


@dataclass(frozen=True, kw_only=True)
class Intervals:
    """The settings of one estimator's intervals, by cell. The level is NaN in a cell where it has none."""

    kind: Array
    level: Array
    naive: Array

    @classmethod
    def of(cls, data: xr.Dataset) -> "Intervals":
        """Read the settings from an estimator's group."""
        kind, level, naive = (
            by_cell_and_point(data, f"interval_{name}")[:, 0] for name in ("kind", "level", "naive")
        )
        return cls(kind=kind, level=level, naive=naive == 1)

    def name(self, cell: int) -> str:
        """Return a name such as "95% hc3", or "95% naive classical"."""
        kind = "self-reported" if self.kind[cell] == "own" else str(self.kind[cell])
        words = [f"{100 * self.level[cell]:.10g}%", NAIVE if self.naive[cell] else "", kind]
        return " ".join(filter(None, words))


def has_intervals(data: xr.Dataset) -> bool:
    return "interval_kind" in data


def rate_names(result: xr.DataTree, data: xr.Dataset) -> Array:
    """Return what a rejection rate is, as (cells, path values, coefficients): size where θ₀ⱼ = 0, else power."""
    truth = of_coefficients(result, data, "theta0")
    return np.where(truth == 0, "size", "power")


def remarks(result: xr.DataTree, data: xr.Dataset, metric: str, used: Array) -> list[Array]:
    """Return what `coefficients.csv` notes beside this metric. Each array broadcasts against `used`."""
    if metric not in METRICS or not has_intervals(data):
        return []
    fitted = by_cell_and_point(data, "used")[..., None] > 0
    found = [
        np.where(Intervals.of(data).naive[:, None, None], NAIVE, ""),
        np.where(fitted & (used == 0), NO_INTERVAL, ""),
    ]
    return [rate_names(result, data), *found] if metric == REJECTION else found


def under_covers(coverage: Estimates) -> Array:
    """Return where intervals fall short of their level: by the exact coverage, or else by a binomial test."""
    level, count = Intervals.of(coverage.data).level[:, None, None], coverage.used
    scored = ~np.isnan(coverage.estimate)
    exact = scored & ~np.isnan(coverage.exact)
    hits = np.rint(coverage.estimate * count)
    so_few = special.betainc(np.maximum(count - hits, 1), hits + 1, 1 - level)
    by_count = (hits < count) & (so_few < FALSE_FINDING / max((scored & ~exact).sum(), 1))
    return np.where(exact, 1 - coverage.exact > EXCESS * (1 - level), by_count)
