"""Statistics that a reader works out from what a result stores: medians, and ratios to the baseline's loss."""

import json
from dataclasses import asdict, replace

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from biasvar._errors import InputError
from biasvar._results import catalogue
from biasvar._results.estimates import Estimates
from biasvar._results.parts import by_cell_and_point, estimators
from biasvar._results.quantiles import QUANTILE_REPLICATES, quantile_table
from biasvar._results.variables import QUANTILES, MetricInfo
from biasvar._schema import Array

# Past this ratio of two losses' standard errors, rounding leaves no trace of their covariance in their difference's.
LOPSIDED = 1e12


def has_medians(data: xr.Dataset, metric: str) -> bool:
    """Return whether an estimator's group holds what a metric's medians take."""
    return f"{metric}_median" in data or f"sample_{metric}" in data


def medians(means: Estimates) -> Estimates:
    """Return a metric with its medians in place of its means.

    They are taken over the stored replicates, unless the run kept medians of its own that rest on at least as many.
    """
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


def derivable(result: xr.DataTree) -> dict[str, MetricInfo]:
    """Return the ratios that the result lacks, of the losses whose paired differences it has."""
    ratios = (
        loss.ratio(difference.note)
        for loss in catalogue.losses(result).values()
        if (difference := catalogue.difference(result, loss.name))
    )
    return {info.name: info for info in ratios if info.name not in catalogue.metrics(result)}


def with_ratios(result: xr.DataTree, names: list[str]) -> xr.DataTree:
    """Return the result, as if its study had asked for those of these metrics that are derivable ratios."""
    for ratio in (info for name, info in derivable(result).items() if name in names):
        result = result.copy()
        for name in estimators(result):
            result[f"estimators/{name}"].update(derived(result, ratio, name))
        result.attrs["metrics"] = json.dumps([*json.loads(result.attrs["metrics"]), asdict(ratio)])
    return result


def ratio_variance(r: ArrayLike, own: ArrayLike, baseline: ArrayLike, paired: ArrayLike) -> Array:
    """Return var(a − r·b) from the variances of a, b and a − b. Over b̄², it is the variance of r = ā/b̄."""
    r = np.asarray(r)
    return (1 - r) * own - r * (1 - r) * baseline + r * paired


def derived(result: xr.DataTree, ratio: MetricInfo, name: str) -> dict[str, xr.Variable]:
    """Return one estimator's r = ā/b̄, with its MCSE and exact value, if it has a difference from the baseline."""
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
        variance = ratio_variance(r, own.mcse**2, baseline.mcse**2, gap.mcse**2)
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
