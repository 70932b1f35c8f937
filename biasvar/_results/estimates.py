"""One metric of one estimator, in every cell and at every point of its path.

The summary, the tables, the figures, the slider and the ranking all read a metric through `Estimates`.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from biasvar._results.parts import by_cell_and_point, or_missing, path_columns
from biasvar._results.variables import HEAVY_TAILS, INFINITE_MEAN, MetricInfo, own_notes
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimates:
    """Arrays are (cells, path values), then the metric's own dimensions. NaN stands for what the result lacks."""

    data: xr.Dataset  # the estimator's group
    info: MetricInfo
    estimate: Array
    mcse: Array
    exact: Array
    # On a random design: theory given each drawn design, averaged over them, and the standard error of that average.
    conditional: Array
    conditional_mcse: Array
    limit: Array  # theory for large n and p
    used: Array  # the replicates that have a value; NaN where a sweep pads a short path
    failed: Array  # all the others, whose fit failed, does not exist, or has no value of this metric
    separated: Array  # those of them on which the estimate does not exist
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

        def read(name: str, missing: Any = np.nan) -> Array:
            return or_missing(data, name, *info.dims, missing=missing)

        mcse, valueless = read(f"{info.name}_mcse"), np.nan_to_num(read(f"{info.name}_failed", 0))
        separated = np.nan_to_num(read("separated", 0))
        if info.name == "separation":  # which is a share of all replicates
            used, separated = used + separated, 0 * separated
        return cls(
            data=data,
            info=info,
            estimate=read(info.name),
            mcse=mcse,
            exact=read(f"{info.name}_exact"),
            conditional=read(f"{info.name}_conditional"),
            conditional_mcse=read(f"{info.name}_conditional_mcse"),
            limit=read(f"{info.name}_limit"),
            used=used - valueless,
            failed=read("failed", 0) + separated + valueless,
            separated=separated,
            # Loaded text has a fixed width, which would cut a longer note short.
            note=own_notes(info, read(info.note, ""), mcse).astype(object),
            samples=_stored_values(data, info.name, *info.dims),
            diff=read(f"{info.name}_diff"),
            diff_mcse=read(f"{info.name}_diff_mcse"),
        )

    @property
    def present(self) -> Array:
        """Return where there is a value or a failure to report. A sweep may lack the metric in some cells."""
        return np.isfinite(self.used) & (~np.isnan(self.estimate) | (self.failed > 0))

    @property
    def heavy(self) -> Array:
        """Return where the tails are so heavy that the estimate is unreliable."""
        return np.asarray(self.note == HEAVY_TAILS)

    @property
    def infinite(self) -> Array:
        """Return where the mean does not exist."""
        return np.asarray(self.note == INFINITE_MEAN)

    @property
    def best_known(self) -> Array:
        """Return the exact value where there is one, and the estimate elsewhere."""
        return np.where(np.isnan(self.exact), self.estimate, self.exact)

    def at(self, *index: Any) -> "Estimates":
        """Return the values at some cells and points, with each array indexed as by NumPy. `data` stays whole."""
        arrays = {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        indexed: dict[str, Any] = {name: each[(*index, ...)] for name, each in arrays.items()}
        return replace(self, **indexed)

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
        spread = _stored_values(self.data, f"{loss.name}_spread")
        if self.info.name == loss.parts[1] or not spread.size:
            return replace(self, samples=spread)
        losses = _stored_values(self.data, loss.name)
        return replace(self, samples=(losses + np.roll(losses, 1, axis=-1)) / 2 - spread)

    def without_coefficients(self, left_out: Array, theta0: Array, loss: MetricInfo) -> "Estimates":
        """Return the coefficient error, its bias² or its variance, less the terms of some coefficients.

        `left_out` and `theta0` are (cells, coefficients), and `loss` describes the coefficient error.
        """

        def total(terms: Array) -> Array:
            mask = left_out.reshape(len(left_out), *[1] * (terms.ndim - 2), -1)
            return np.where(mask, terms, 0).sum(axis=-1)

        def share(suffix: str, count: Array | float) -> Array:
            """Return the terms' total, whether simulated from `count` fits or exact."""
            bias, variance, rmse = (
                or_missing(self.data, name + suffix, "coef") for name in ("bias", "coef_variance", "rmse")
            )
            parts = total(bias**2) - total(variance) / count, total(variance)
            # Where θ₀ varies between replicates, the error has no parts.
            whole = np.where(np.isnan(sum(parts)), total(rmse**2), sum(parts))
            return dict(zip(loss.parts, parts, strict=True)).get(self.info.name, whole)

        estimate, exact = self.estimate - share("", self.used), self.exact - share("_exact", np.inf)
        samples, mcse = self.samples[..., :0], self.mcse
        if self.info.name == loss.name and self.samples.size and "sample_estimate" in self.data:
            fits = by_cell_and_point(self.data, "sample_estimate", "sample", "coef")
            truths = theta0[:, None, None]
            if "sample_theta0" in self.data:
                own = by_cell_and_point(self.data, "sample_theta0", "sample", "coef")
                truths = np.where(np.isnan(own), truths, own)
            samples = self.samples - total((fits - truths) ** 2)[..., : self.samples.shape[-1]]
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


def coefficient_errors(data: xr.Dataset) -> Array:
    """Return about the mean squared error of each coefficient, as (cells, path values, coefficients)."""
    bias, variance, rmse = (or_missing(data, name, "coef") for name in ("bias", "coef_variance", "rmse"))
    return np.fmax(bias**2 + variance, rmse**2)


def _stored_values(data: xr.Dataset, name: str, *dims: str) -> Array:
    """Return a quantity's value in each stored replicate, as (cells, path values, *dims, replicates)."""
    if f"sample_{name}" in data:
        return by_cell_and_point(data, f"sample_{name}", *dims, "sample")
    return np.empty((*by_cell_and_point(data, "used", *dims).shape, 0))
