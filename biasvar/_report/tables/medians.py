"""The medians of a metric, for a table that shows them in place of its means.

They are taken over the stored replicates, unless the run kept medians of its own that rest on at least as many.
"""

from dataclasses import replace

import numpy as np
import xarray as xr

from biasvar._results.estimates import Estimates
from biasvar._results.parts import by_cell_and_point
from biasvar._results.quantiles import QUANTILE_REPLICATES, quantile_table
from biasvar._results.variables import QUANTILES


def has_medians(data: xr.Dataset, metric: str) -> bool:
    """Return whether an estimator's group holds what a metric's medians take."""
    return f"{metric}_median" in data or f"sample_{metric}" in data


def medians(means: Estimates) -> Estimates:
    """Return a metric with its medians in place of its means."""
    values, shape, name = means.samples, means.estimate.shape, f"{means.info.name}_median"
    estimate = mcse = nothing = np.full(shape, np.nan)
    # Count up to the last value, since a sweep pads the cells that store fewer replicates.
    count = np.where(np.isnan(values), 0, np.arange(values.shape[-1]) + 1).max(axis=-1, initial=0)
    if values.size:
        with np.errstate(invalid="ignore"):
            quantiles = quantile_table(values.reshape(-1, values.shape[-1]))
        estimate, mcse = quantiles[:, list(QUANTILES).index("median")].reshape(2, *shape)
    if name in means.data:
        kept = by_cell_and_point(means.data, name)
        is_better = ~np.isnan(kept) & (count <= QUANTILE_REPLICATES)
        estimate = np.where(is_better, kept, estimate)
        mcse = np.where(is_better, by_cell_and_point(means.data, f"{name}_mcse"), mcse)
        count = np.where(is_better, QUANTILE_REPLICATES, count)
    return replace(
        means,
        estimate=estimate,
        mcse=mcse,
        exact=nothing,
        note=np.full(shape, ""),
        diff_mcse=nothing,
        median_of=np.fmin(count, means.used),
    )
