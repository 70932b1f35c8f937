"""The metrics and the checks that a result holds, as the result itself describes them.

Readers ask here, and have no list of their own. So a new metric or check reaches every table and figure by itself.
"""

import functools
import json

import xarray as xr

from biasvar._results.variables import CheckInfo, MetricInfo, Tails

OVER_COEF = ("coef",)
VS_OLS = "_vs_ols"  # ends the name of a difference from least squares


def main_loss(result: xr.DataTree) -> str:
    """Return the name of the loss that every estimator has, such as `pred_error`.

    A path stands at its least value of this, unless a metric ranks the path itself.
    """
    return str(result.attrs["main_loss"])


def fitted_loss(result: xr.DataTree) -> str:
    """Return the loss that the training error and cross-validation measure: `log_loss`, or else `pred_error`."""
    return "log_loss" if "log_loss" in metrics(result) else "pred_error"


def metrics(result: xr.DataTree) -> dict[str, MetricInfo]:
    """Return the metrics that any estimator has, by name, in the order of the tables."""
    return {info.name: info for info in _parsed(result.attrs["metrics"])}


@functools.lru_cache(maxsize=8)
def _parsed(stored: str) -> list[MetricInfo]:
    """Return the descriptions that a result stores as JSON. Readers ask for them many times over."""
    found = []
    for fields in json.loads(stored):
        typed = {
            "dims": tuple(fields["dims"]),
            "parts": tuple(fields["parts"]),
            "tails": Tails(fields["tails"]),
        }
        found.append(MetricInfo(**fields | typed))
    return found


def losses(result: xr.DataTree) -> dict[str, MetricInfo]:
    """Return the metrics that split into bias² and variance. Summaries rank the estimators by these."""
    return {name: info for name, info in metrics(result).items() if info.parts}


def leading_losses(result: xr.DataTree) -> list[str]:
    """Return the losses to show by default, the main one first. A log loss that is not the main one is infinite."""
    main = main_loss(result)
    shown = (name for name in losses(result) if name == main or name != "log_loss")
    return sorted(shown, key=lambda name: name != main)


def tabulated(result: xr.DataTree, dims: tuple[str, ...]) -> list[MetricInfo]:
    """Return the metrics of the flat table that has these further dimensions."""
    return [info for info in metrics(result).values() if info.in_tables and info.dims == dims]


def further(result: xr.DataTree) -> list[MetricInfo]:
    """Return the metrics that the general figure and tables show: those a study adds, then the rest over `coef`."""
    # A loss that a study adds has the tables and figures of a loss.
    candidates = [info for dims in ((), OVER_COEF) for info in tabulated(result, dims) if not info.parts]
    found = [info for info in candidates if not info.accompanies and (info.dims or not info.standard)]
    return sorted(found, key=lambda info: info.standard)


def added(result: xr.DataTree) -> list[MetricInfo]:
    """Return the further metrics that not every run has."""
    return [info for info in further(result) if not info.standard]


def difference(result: xr.DataTree, metric: str) -> MetricInfo | None:
    """Return the metric's paired difference from the baseline, if the result has it."""
    return metrics(result).get(f"{metric}_diff")


def median(result: xr.DataTree, metric: str) -> MetricInfo | None:
    """Return the median that the run kept of a metric, if it kept one."""
    return metrics(result).get(f"{metric}_median")


def checks(result: xr.DataTree) -> dict[str, CheckInfo]:
    """Return the kinds of check that the run could make, by name."""
    return {fields["name"]: CheckInfo(**fields) for fields in json.loads(result.attrs["checks"])}
