"""One metric of one estimator, in every cell and at every point of its path.

The summary, the tables, the slider and the ranking all read a metric through `Estimates`.
"""

import functools
import json
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from biasvar._errors import InputError
from biasvar._results import catalogue
from biasvar._results.parts import by_cell_and_point, estimators, group, path_columns
from biasvar._results.variables import MetricInfo, own_notes
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimates:
    """Arrays are (cells, path values), then the metric's own dimensions. NaN stands for what the result lacks."""

    data: xr.Dataset  # the estimator's group
    info: MetricInfo
    estimate: Array
    mcse: Array
    exact: Array
    used: Array  # the replicates that have a value; NaN where a sweep pads a short path
    failed: Array  # those whose fit failed, or has no value of this metric
    note: Array
    samples: Array  # the values of the stored replicates along a last axis, which may be empty
    # The mean difference from the baseline, on the replicates where both fits succeeded.
    diff: Array
    diff_mcse: Array
    median_of: Array | None = None  # if the estimates are medians: of how many replicates

    @classmethod
    def of(cls, data: xr.Dataset, info: MetricInfo) -> "Estimates":
        """Read a metric from an estimator's group."""
        used = by_cell_and_point(data, "used", *info.dims)

        def read(name: str, missing: Any) -> Array:
            if name not in data:
                return np.full(used.shape, missing)
            return by_cell_and_point(data, name, *info.dims)

        mcse, valueless = read(f"{info.name}_mcse", np.nan), np.nan_to_num(read(f"{info.name}_failed", 0))
        return cls(
            data=data,
            info=info,
            estimate=read(info.name, np.nan),
            mcse=mcse,
            exact=read(f"{info.name}_exact", np.nan),
            used=used - valueless,
            failed=read("failed", 0) + valueless,
            # Loaded text has a fixed width, which would cut a longer note short.
            note=own_notes(info, read(info.note, ""), mcse).astype(object),
            samples=stored_values(data, info.name, *info.dims),
            diff=read(f"{info.name}_diff", np.nan),
            diff_mcse=read(f"{info.name}_diff_mcse", np.nan),
        )

    @property
    def present(self) -> Array:
        """Return where there is a value or a failure to report. A sweep may lack the metric in some cells."""
        return np.isfinite(self.used) & (~np.isnan(self.estimate) | (self.failed > 0))

    def path_value(self, cell: int, point: int) -> tuple[str, Any]:
        """Return the path's parameter and its value at one point. Without a path the parameter is empty."""
        parameters, values = self.path
        return str(parameters[cell, point]), values[cell, point]

    @functools.cached_property
    def path(self) -> tuple[Array, Array]:
        """Return the path's parameter and value at every point."""
        return path_columns(self.data)

    def as_part_of(self, loss: MetricInfo) -> "Estimates":
        """Return a loss's bias² or variance with each stored replicate's term in it, by which two can be paired.

        For the errors e of neighbouring fits, the terms are ‖eᵢ − eᵢ₋₁‖²/2 for the variance, and eᵢᵀeᵢ₋₁ for bias².
        """
        spread = stored_values(self.data, f"{loss.name}_spread")
        if self.info.name == loss.parts[1] or not spread.size:
            return replace(self, samples=spread)
        losses = stored_values(self.data, loss.name)
        return replace(self, samples=(losses + np.roll(losses, 1, axis=-1)) / 2 - spread)

    def without_coefficients(self, left_out: Array, theta0: Array, loss: MetricInfo) -> "Estimates":
        """Return the coefficient error, its bias² or its variance, less the terms of some coefficients.

        `left_out` and `theta0` are (cells, coefficients), and `loss` describes the coefficient error.
        """

        def total(terms: Array) -> Array:
            mask = left_out.reshape(len(left_out), *[1] * (terms.ndim - 2), -1)
            return np.where(mask, terms, 0).sum(axis=-1)

        def read(name: str) -> Array:
            return by_cell_and_point(self.data, name, "coef")

        def share(bias2: Array, variance: Array) -> Array:
            return dict(zip(loss.parts, (bias2, variance), strict=True)).get(self.info.name, bias2 + variance)

        variance = total(read("coef_variance"))
        estimate = self.estimate - share(total(read("bias") ** 2) - variance / self.used, variance)
        exact = self.exact - share(total(read("bias_exact") ** 2), total(read("coef_variance_exact")))
        samples, mcse = self.samples[..., :0], self.mcse
        if self.info.name == loss.name and self.samples.size and "sample_estimate" in self.data:
            fits = by_cell_and_point(self.data, "sample_estimate", "sample", "coef")
            samples = self.samples - total((fits - theta0[:, None, None]) ** 2)[..., : self.samples.shape[-1]]
            kept, whole = np.ma.masked_invalid(samples), np.ma.masked_invalid(self.samples)
            mcse = mcse * np.ma.filled(kept.std(axis=-1) / whole.std(axis=-1), 1)
            if self.median_of is not None:
                estimate = np.ma.median(kept, axis=-1).filled(np.nan)
        return replace(
            self,
            estimate=estimate,
            mcse=mcse,
            exact=np.where(np.isinf(self.exact), self.exact, exact),
            samples=samples,
            diff_mcse=np.where(left_out.any(axis=1, keepdims=True), np.nan, self.diff_mcse),
        )


def stored_values(data: xr.Dataset, name: str, *dims: str) -> Array:
    """Return a quantity's value in each stored replicate, as (cells, path values, *dims, replicates)."""
    if f"sample_{name}" in data:
        return by_cell_and_point(data, f"sample_{name}", *dims, "sample")
    return np.empty((*by_cell_and_point(data, "used", *dims).shape, 0))


# A loss over the baseline's, for a result whose study did not ask for that metric.


# Past this ratio of two losses' standard errors, rounding leaves no trace of their covariance in their difference's.
LOPSIDED = 1e12


def derivable(result: xr.DataTree) -> dict[str, MetricInfo]:
    """The ratios that the result lacks, of the losses whose paired differences it has."""
    held, found = catalogue.metrics(result), {}
    for loss in catalogue.losses(result).values():
        if (name := f"{loss.name}_ratio") not in held and (
            difference := catalogue.difference(result, loss.name)
        ):
            found[name] = MetricInfo(
                name=name,
                label=f"{loss.label} over the baseline's",
                tails=loss.tails,
                note=difference.note,
                best=loss.best,
                compares=loss.name,
            )
    return found


def with_ratios(result: xr.DataTree, names: list[str]) -> xr.DataTree:
    """The result, as if its study had asked for those of these metrics that are derivable ratios."""
    for ratio in (info for name, info in derivable(result).items() if name in names):
        result = result.copy()
        for name in estimators(result):
            result[f"estimators/{name}"].update(derived(result, ratio, name))
        result.attrs["metrics"] = json.dumps([*json.loads(result.attrs["metrics"]), asdict(ratio)])
    return result


def derived(result: xr.DataTree, ratio: MetricInfo, name: str) -> dict[str, xr.Variable]:
    """One estimator's r = ā/b̄, with its MCSE and exact value; nothing if it has no difference from the baseline.

    The MCSE is sd(a − r·b)/(b̄√R), and var(a − r·b) = (1 − r)·var a − r(1 − r)·var b + r·var(a − b).
    """
    everyone, loss = estimators(result), catalogue.metrics(result)[ratio.compares]
    data, difference = everyone[name], catalogue.difference(result, loss.name)
    if difference is None or difference.name not in data:
        return {}
    own, gap = Estimates.of(data, loss), Estimates.of(data, difference)
    baseline = Estimates.of(everyone[result.attrs["baseline"]], loss)
    if (own.failed > 0).any() or (baseline.failed > 0).any():  # then the three are over different replicates
        raise InputError(
            f"{ratio.name} of {name} cannot be worked out from this result, since some fits failed. "
            f"Add {ratio.name} to the config's metrics, and run it again."
        )
    with np.errstate(all="ignore"):
        r = own.estimate / baseline.estimate
        variance = (1 - r) * own.mcse**2 - r * (1 - r) * baseline.mcse**2 + r * gap.mcse**2
        lost = (own.mcse > LOPSIDED * baseline.mcse) | (baseline.mcse > LOPSIDED * own.mcse)
        # Losses on the same data sets tend to rise together, so to take them as independent errs on the safe side.
        variance = np.where(lost, own.mcse**2 + (r * baseline.mcse) ** 2, variance)
        arrays = {
            "": r,
            "_mcse": np.sqrt(np.maximum(variance, 0)) / baseline.estimate,
            "_exact": own.exact / baseline.exact,
        }
    used = data.variables["used"]
    return {
        ratio.name + end: xr.Variable(used.dims, values.reshape(used.shape)) for end, values in arrays.items()
    }


# Estimates that rounding, and not chance or a fault, puts many standard errors from their exact values.
#
# A standard error knows nothing of rounding, and can be far smaller than it. Rounding is blamed only where the
# gap is no larger than double precision could make it, and no check of the estimator failed in that cell.


NOTE = "rounding"
MEANING = "the gap from the exact value is within rounding error, which the standard error leaves out"
# A gap is "many standard errors" where chance would reach it this rarely: about 5 of them in a long run.
CHANCE = 1e-6
UNIT = 64 * np.finfo(float).eps


class RoundingGaps:
    """Of one estimator. Arrays are (cells, path values)."""

    def __init__(self, result: xr.DataTree, name: str) -> None:
        self._data, self._problem = group(result, f"estimators/{name}"), group(result, "problem")
        self._checks, self._name, self._baseline = group(result, "checks"), name, result.attrs["baseline"]
        self._used = by_cell_and_point(self._data, "used")
        self._many = -special.stdtrit(self._used - 1, CHANCE / 2)
        with np.errstate(all="ignore"):
            self._errors = self._rounding_errors()

    def of(self, found: Estimates) -> Array:
        """Where a metric of this estimator has such a gap. Only for a squared length is the rounding known."""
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
                size = size + 2 * self._values(f"{info.compares}_exact")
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
        """How far rounding may move a fit's coefficients, and its predictions."""
        n, p, sigma = (self._fact(name) for name in ("n", "p", "sigma"))
        singular = self._fact("singular_values")
        # A random design stores no singular values. Its inputs count as of unit size, and its variance
        # tells how weak its weakest direction is.
        largest = np.fmax.reduce(singular, axis=1, keepdims=True)
        largest = np.where(largest > 0, largest, np.sqrt(n * p))
        smallest = np.where(singular > 0, singular, largest).min(axis=1, keepdims=True)
        smallest = np.fmin(smallest, sigma / np.sqrt(self._values("variance_exact")))
        # A poor condition number is no excuse where the checks could resolve everything in spite of it.
        condition = np.where(self._has_verdict("inconclusive", [self._name]), largest / smallest, 1)
        truth = np.nansum(self._fact("theta0") ** 2, axis=1, keepdims=True)
        row_length = largest / np.sqrt(n)
        signal = row_length * np.sqrt(np.fmax(truth, self._values("norm2_exact")))
        error = UNIT * condition * (signal + np.abs(self._fact("intercept")))
        return {"coefficients": error / row_length, "predictions": error}

    def _values(self, name: str) -> Array:
        if name not in self._data:
            return np.full(self._used.shape, np.nan)
        return by_cell_and_point(self._data, name)

    def _fact(self, name: str) -> Array:
        """A variable of the problem, with a row for each cell."""
        if name not in self._problem:
            return np.full((len(self._used), 1), np.nan)
        return self._problem[name].values.reshape(len(self._used), -1)

    def _has_verdict(self, verdict: str, names: list[str]) -> Array:
        checks, found = self._checks, np.zeros(self._used.shape, dtype=bool)
        rows = (checks["verdict"].values == verdict) & np.isin(checks["estimator"].values, names)
        found[checks["cell"].values[rows], checks["point"].values[rows]] = True
        return found
