"""The medians of a metric: those that the run kept, or else those of the stored replicates."""

from dataclasses import replace

import numpy as np
import xarray as xr

from biasvar._metrics.quantiles import QUANTILE_REPLICATES, FirstValues
from biasvar._reading.estimates import Estimates, stored_values
from biasvar._reading.parts import by_cell_and_point
from biasvar._schema import Array
from biasvar._variables import QUANTILES, MetricInfo


def has_medians(data: xr.Dataset, metric: str) -> bool:
    return f"{metric}_median" in data or f"sample_{metric}" in data


def medians(data: xr.Dataset, info: MetricInfo) -> Estimates:
    """Return a metric with its medians in place of its means."""
    means, values = Estimates.of(data, info), _first_values(data, info.name)
    nothing = np.full(means.estimate.shape, np.nan)
    estimate, mcse = _of_values(values) if values.size else (nothing, nothing)
    kept = _kept(data, info.name)
    if kept.any():
        estimate = np.where(kept, by_cell_and_point(data, f"{info.name}_median"), estimate)
        mcse = np.where(kept, by_cell_and_point(data, f"{info.name}_median_mcse"), mcse)
    return replace(
        means,
        estimate=estimate,
        mcse=mcse,
        exact=nothing,
        note=np.full(kept.shape, ""),
        samples=values,
        diff_mcse=nothing,
        median_of=_replicates(data, info),
    )


def replicates_behind(data: xr.Dataset, info: MetricInfo) -> set[int]:
    """The sizes of the samples behind those medians that are not of all the replicates."""
    counts = _replicates(data, info)
    return set(counts[(counts > 0) & (counts < Estimates.of(data, info).used)].astype(int).tolist())


def _replicates(data: xr.Dataset, info: MetricInfo) -> Array:
    values = _first_values(data, info.name)
    # A sweep pads the cells that store fewer.
    stored = np.where(np.isnan(values), 0, np.arange(values.shape[-1]) + 1).max(axis=-1, initial=0)
    counts = np.where(_kept(data, info.name), QUANTILE_REPLICATES, stored)
    return np.fmin(counts, Estimates.of(data, info).used)


def _first_values(data: xr.Dataset, metric: str) -> Array:
    """No more than a run takes its own medians from, so that all in a table are of the same data sets."""
    return stored_values(data, metric)[..., :QUANTILE_REPLICATES]


def _kept(data: xr.Dataset, metric: str) -> Array:
    if f"{metric}_median" in data:
        return ~np.isnan(by_cell_and_point(data, f"{metric}_median"))
    return np.zeros(by_cell_and_point(data, "used").shape, dtype=bool)


def _of_values(values: Array) -> Array:
    """The medians and their standard errors, along the last axis."""
    with np.errstate(invalid="ignore"):
        table = FirstValues(values.reshape(-1, values.shape[-1])).table()
    return table[:, list(QUANTILES).index("median")].reshape(2, *values.shape[:-1])
