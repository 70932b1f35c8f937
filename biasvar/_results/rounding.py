"""Find the estimates that rounding, and not chance or a fault, puts many standard errors from their exact values.

A standard error knows nothing of rounding, and can be far smaller than it. Rounding is blamed only where the
gap is no larger than double precision could make it, and no check of the estimator failed in that cell.
"""

import numpy as np
import xarray as xr
from scipy import special

from biasvar._results.estimates import Estimates
from biasvar._results.parts import by_cell_and_point, group, or_missing
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array

NOTE = "rounding"
MEANING = "the gap from the exact value is within rounding error, which the standard error leaves out"
# A gap is "many standard errors" where chance would reach it this rarely: about 5 of them in a long run.
CHANCE = 1e-6
UNIT = 64 * np.finfo(float).eps


class RoundingGaps:
    """How far rounding may have moved one estimator's estimates. Arrays are (cells, path values)."""

    def __init__(self, result: xr.DataTree, name: str) -> None:
        self._data, self._problem = group(result, f"estimators/{name}"), group(result, "problem")
        self._checks, self._name, self._baseline = group(result, "checks"), name, result.attrs["baseline"]
        self._used = by_cell_and_point(self._data, "used")
        self._many = -special.stdtrit(self._used - 1, CHANCE / 2)
        with np.errstate(all="ignore"):
            self._errors = self._rounding_errors()

    def of(self, found: Estimates) -> Array:
        """Return where a metric of this estimator has such a gap. Only for a squared length is the rounding known."""
        info = found.info
        if not info.square_of or info.dims:
            return np.zeros(found.estimate.shape, dtype=bool)
        involved = [self._name, self._baseline] if info.compares else [self._name]
        contradicted = self._has_verdict("fail", involved).any(axis=1, keepdims=True)
        error = self._errors[info.square_of]
        with np.errstate(all="ignore"):
            # It is a squared length, or a difference of two, whose vector is off by `error` at most.
            size = np.abs(found.exact)
            if info.compares:
                size = size + 2 * or_missing(self._data, f"{info.compares}_exact")
            allowed = error * (2 * np.sqrt(size) + error) + UNIT * size
            gap = np.abs(found.estimate - found.exact)
            far, explained = gap > self._many * found.mcse, np.isfinite(allowed) & (gap <= allowed)
        # Heavy tails and failed fits spoil the standard error in their own ways.
        return far & explained & (found.note == "") & (found.failed == 0) & ~contradicted

    def floor(self, loss: MetricInfo) -> Array:
        """Return, by cell, the loss that the last bits of θ₀ give even an exact fit. It is 0 without a θ₀."""
        length2 = np.nansum(self._fact("theta0") ** 2, axis=1)
        if loss.square_of == "coefficients":
            return UNIT**2 * length2
        # The weakest direction gives the least signal that a θ₀ of this length can make.
        weakest = np.fmin.reduce(self._fact("singular_values") ** 2 / self._fact("n"), axis=1)
        return UNIT**2 * length2 * np.nan_to_num(weakest, nan=1) * bool(loss.square_of)

    def _rounding_errors(self) -> dict[str, Array]:
        """Return how far rounding may move a fit's coefficients, and its predictions."""
        n, p, sigma = (self._fact(name) for name in ("n", "p", "sigma"))
        singular = self._fact("singular_values")
        # A random design stores no singular values. Its inputs count as of unit size, and its variance
        # tells how weak its weakest direction is.
        largest = np.fmax.reduce(singular, axis=1, keepdims=True)
        largest = np.where(largest > 0, largest, np.sqrt(n * p))
        smallest = np.where(singular > 0, singular, largest).min(axis=1, keepdims=True)
        smallest = np.fmin(smallest, sigma / np.sqrt(or_missing(self._data, "variance_exact")))
        # A poor condition number is no excuse where the checks could resolve everything in spite of it.
        condition = np.where(self._has_verdict("inconclusive", [self._name]), largest / smallest, 1)
        truth = np.nansum(self._fact("theta0") ** 2, axis=1, keepdims=True)
        row_length = largest / np.sqrt(n)
        signal = row_length * np.sqrt(np.fmax(truth, or_missing(self._data, "norm2_exact")))
        error = UNIT * condition * (signal + np.abs(self._fact("intercept")))
        return {"coefficients": error / row_length, "predictions": error}

    def _fact(self, name: str) -> Array:
        """Return a variable of the problem, with a row for each cell."""
        if name not in self._problem:
            return np.full((len(self._used), 1), np.nan)
        return self._problem[name].values.reshape(len(self._used), -1)

    def _has_verdict(self, verdict: str, names: list[str]) -> Array:
        """Return where any check of these estimators had this verdict."""
        checks, found = self._checks, np.zeros(self._used.shape, dtype=bool)
        rows = (checks["verdict"].values == verdict) & np.isin(checks["estimator"].values, names)
        found[checks["cell"].values[rows], checks["point"].values[rows]] = True
        return found
