"""The stored replicates of a result as one tidy table, in the shape that R's rsimsum reads."""

from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from biasvar._errors import InputError
from biasvar._results import catalogue
from biasvar._results.frames import with_swept_keys
from biasvar._results.parts import (
    by_cell_and_point,
    config,
    estimators,
    group,
    path_columns,
    replicate_counts,
    whole,
    with_features,
)
from biasvar._schema import Array

# The columns of a coefficient's row, and the variables that hold them.
_OF_COEFFICIENT = {name: f"sample_{name}" for name in ("estimate", "se", "lower", "upper")}


def replicates(result: xr.DataTree, by: Literal["coef", "fit"] = "coef") -> pd.DataFrame:
    """Return the replicates that a result stores, with a row for each coefficient of each fit.

    The columns are the swept keys, then `replicate`, `estimator`, `parameter`, `value`, `coef`, `truth`, `estimate`,
    `se`, `lower` and `upper`. With `by="fit"` each fit has one row, with a column for each metric that is stored.
    A fit that failed keeps its row, with NaN. `store.samples` says how many replicates a run stores.
    """
    result = whole(result)
    if by not in ("coef", "fit"):
        raise InputError(f"by is {by!r}. Give 'coef' for a row per coefficient, or 'fit' for a row per fit.")
    wanted = _coefficient_columns if by == "coef" else _metric_columns
    frames = [
        _rows(result, name, data, columns)
        for name, data in estimators(result).items()
        if (columns := wanted(result, data))
    ]
    if not frames:
        other = "If its estimators have no coefficients, use by='fit' (--by fit). " if by == "coef" else ""
        raise InputError(
            f"this result stores no such replicates. {other}Runs store as many as store.samples says."
        )
    return with_swept_keys(result, pd.concat(frames).sort_values(["cell", "replicate"], kind="stable"))


def _coefficient_columns(result: xr.DataTree, data: xr.Dataset) -> dict[str, Array]:
    """Return an estimator's columns, each as (cells, path values, replicates, coefficients)."""
    if "sample_estimate" not in data:
        return {}
    data = with_features(data, group(result, "problem"))
    missing = xr.full_like(data["sample_estimate"], np.nan)
    truth = data.get("sample_theta0", missing).fillna(data.get("theta0", np.nan))
    filled = {name: data.get(name, missing) for name in _OF_COEFFICIENT.values()}
    data = data.assign(filled | {"sample_theta0": truth})
    variables = {"coef": "feature", "truth": "sample_theta0", **_OF_COEFFICIENT}
    return {column: by_cell_and_point(data, name, "sample", "coef") for column, name in variables.items()}


def _metric_columns(result: xr.DataTree, data: xr.Dataset) -> dict[str, Array]:
    """Return an estimator's columns, each as (cells, path values, replicates): its metrics, and what it chose."""
    names = [info.name for info in catalogue.metrics(result).values() if not info.dims]
    found = {
        name: by_cell_and_point(data, f"sample_{name}", "sample")
        for name in names
        if f"sample_{name}" in data
    }
    for parameter in np.unique(data["tuned_parameter"]) if "tuned_parameter" in data else ():
        if f"sample_{parameter}" in data:
            found[f"chosen_{parameter}"] = by_cell_and_point(data, f"sample_{parameter}", "sample")
    return found


def _rows(result: xr.DataTree, name: str, data: xr.Dataset, columns: dict[str, Array]) -> pd.DataFrame:
    """Return one estimator's rows, without those that only pad a cell with fewer values or replicates."""
    shape = next(iter(columns.values())).shape
    stored = replicate_counts(result)
    if "coef" in columns:
        stored = np.minimum(stored, config(result).get("store", {}).get("estimates", np.inf))
    present = np.isfinite(by_cell_and_point(data, "used"))[..., None] & (
        np.arange(shape[2]) < stored[:, None, None]
    )
    rows = np.nonzero(present[..., None] & (columns["coef"] != "") if "coef" in columns else present)
    (cell, point, replicate), (parameter, value) = rows[:3], path_columns(data)
    keys = {
        "cell": cell,
        "replicate": replicate,
        "estimator": name,
        "parameter": parameter[cell, point],
        "value": value[cell, point].astype(object),
    }
    return pd.DataFrame(keys | {column: values[rows] for column, values in columns.items()})
