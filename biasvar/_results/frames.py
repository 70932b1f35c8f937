"""A result as flat tables: `summary.csv`, `coefficients.csv`, `checks.csv`, and the stored replicates.

Each is a DataFrame that starts with a column for each swept key. The replicates have the shape that R's rsimsum reads.
"""

from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from biasvar._errors import InputError
from biasvar._results import catalogue, rounding
from biasvar._results.estimates import Estimates
from biasvar._results.intervals import remarks
from biasvar._results.parts import (
    by_cell_and_point,
    config,
    estimators,
    group,
    of_coefficients,
    path_columns,
    replicate_counts,
    swept,
    whole,
    with_features,
)
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def summary(result: xr.DataTree, by: Literal["coef"] | None = None) -> pd.DataFrame:
    """Return the rows of `summary.csv`: one for each cell, estimator, path value and metric.

    With `by="coef"`, those of `coefficients.csv`, which has the metrics that each coefficient has a value of.
    """
    result = whole(result)
    if by not in (None, "coef"):
        raise InputError(f"by is {by!r}. Give 'coef' for a row per coefficient, or leave it out.")
    metrics = catalogue.tabulated(result, catalogue.OVER_COEF if by else ())
    if not metrics:
        raise InputError(
            "this result has no metric of single coefficients. Their bias and variance need a true θ₀ "
            "(truth.theta), and an estimator that has coefficients of the same features."
        )
    frames = [
        _rows(result, name, data, own)
        for name, data in estimators(result).items()
        if (own := [info for info in metrics if info.name in data.data_vars])
    ]
    return _with_swept_keys(result, pd.concat(frames).sort_values("cell", kind="stable"))


def _rows(result: xr.DataTree, name: str, data: xr.Dataset, metrics: list[MetricInfo]) -> pd.DataFrame:
    """Return one estimator's rows, for metrics that all have the same dimensions."""
    found, gaps = [Estimates.of(data, info) for info in metrics], rounding.RoundingGaps(result, name)
    # Under a prior, bias² and variance have exact values but no estimates.
    parts = {part for loss in catalogue.losses(result).values() for part in loss.parts}
    present = np.stack(
        [each.present | (np.isfinite(each.exact) & (each.info.name in parts)) for each in found], axis=-1
    )
    if metrics[0].dims:
        features = of_coefficients(result, data, "feature")
        present &= (features != "")[..., None]  # a sweep pads the cells that have fewer
    rows = np.nonzero(present)
    cell, point, metric = rows[0], rows[1], rows[-1]
    columns = {"cell": cell} | _fit_columns(name, data, cell, point)
    if metrics[0].dims:
        columns["coef"] = features.astype(object)[rows[:-1]]
    columns["metric"] = np.array([info.name for info in metrics], dtype=object)[metric]
    by_metric = {
        "estimate": [each.estimate for each in found],
        "mcse": [each.mcse for each in found],
        "exact": [each.exact for each in found],
        "replicates": [each.used for each in found],
        "failed": [_failed(result, each) for each in found],
        "note": [_notes(result, data, each, gaps) for each in found],
    }
    columns |= {key: np.stack(arrays, axis=-1)[rows] for key, arrays in by_metric.items()}
    return pd.DataFrame(columns).astype({"replicates": np.int64, "failed": np.int64})


def _fit_columns(name: str, data: xr.Dataset, cell: Array, point: Array) -> dict[str, Any]:
    """Return the columns that say which fit a row is of: the estimator, and the parameter and value of its path."""
    parameter, value = path_columns(data)
    return {
        "estimator": name,
        "parameter": parameter[cell, point],
        "value": value[cell, point].astype(object),
    }


def _failed(result: xr.DataTree, found: Estimates) -> Array:
    """Return how many replicates lack a value, other than for want of its own estimate or the baseline's."""
    failed = found.failed - found.separated
    baseline = estimators(result).get(result.attrs["baseline"])
    unpaired = f"{found.info.name}_failed"
    if (
        not found.info.compares
        or baseline is None
        or "separated" not in baseline
        or unpaired not in found.data
    ):
        return failed
    excused = np.fmin(
        by_cell_and_point(found.data, unpaired, *found.info.dims).T,
        by_cell_and_point(baseline, "separated")[:, 0],
    )
    return failed - np.nan_to_num(excused.T)


def _notes(result: xr.DataTree, data: xr.Dataset, found: Estimates, gaps: rounding.RoundingGaps) -> Array:
    """Return each row's notes: on its tails or its rounding, and then any on its interval."""
    notes = np.where(gaps.of(found), rounding.NOTE, found.note)
    for further in remarks(result, data, found.info.name, found.used):
        notes = (
            notes
            + np.where((notes != "") & (further != ""), "; ", "").astype(object)
            + further.astype(object)
        )
    return notes


def verdicts(result: xr.DataTree) -> pd.DataFrame:
    """Return the rows of `checks.csv`: one for each cell, estimator, path value and check."""
    result = whole(result)
    checks = group(result, "checks")
    cell, point, names = (checks[key].values for key in ("cell", "point", "estimator"))
    parameter, value = np.empty((2, len(cell)), dtype=object)
    for name, data in estimators(result).items():
        rows = names == name
        parameter[rows], value[rows] = (column[cell[rows], point[rows]] for column in path_columns(data))
    columns = {"cell": cell, "estimator": names, "parameter": parameter, "value": value}
    columns |= {key: checks[key].values for key in ("check", "p_value", "verdict", "detail")}
    return _with_swept_keys(result, pd.DataFrame(columns))


def _with_swept_keys(result: xr.DataTree, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with its `cell` column replaced by a leading column for each swept key."""
    cell, levels = frame.pop("cell").to_numpy(), swept(result)
    positions = np.unravel_index(cell, [len(each) for each in levels.values()]) if levels else ()
    for column, (key, position) in enumerate(zip(levels, positions, strict=True)):
        # A swept `replicates` shares its name with a column, so readers of ours take swept keys by position.
        frame.insert(column, key, np.array(levels[key])[position], allow_duplicates=True)
    return frame.reset_index(drop=True).infer_objects()


def to_csv(frame: pd.DataFrame) -> bytes:
    """Return the frame as CSV in UTF-8. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    guarded = frame.rename(columns=_as_text)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            values = [_as_text(value) for value in frame.iloc[:, position].tolist()]
            guarded.isetitem(position, pd.Series(values, index=frame.index, dtype=object))
    # A carriage return is quoted only if it is part of the line ending. Unquoted, it would start a new row.
    text = guarded.to_csv(index=False, lineterminator="\r\n")
    return text.replace("\r\n", "\n").encode(errors="backslashreplace")


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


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
        _replicate_rows(result, name, data, columns)
        for name, data in estimators(result).items()
        if (columns := wanted(result, data))
    ]
    if not frames:
        other = "If its estimators have no coefficients, use by='fit' (--by fit). " if by == "coef" else ""
        raise InputError(
            f"this result stores no such replicates. {other}Runs store as many as store.samples says."
        )
    return _with_swept_keys(result, pd.concat(frames).sort_values(["cell", "replicate"], kind="stable"))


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


def _replicate_rows(
    result: xr.DataTree, name: str, data: xr.Dataset, columns: dict[str, Array]
) -> pd.DataFrame:
    """Return one estimator's rows, without those that only pad a cell with fewer values or replicates."""
    shape = next(iter(columns.values())).shape
    stored = replicate_counts(result)
    if "coef" in columns:
        stored = np.minimum(stored, config(result).get("store", {}).get("estimates", np.inf))
    present = np.isfinite(by_cell_and_point(data, "used"))[..., None] & (
        np.arange(shape[2]) < stored[:, None, None]
    )
    rows = np.nonzero(present[..., None] & (columns["coef"] != "") if "coef" in columns else present)
    cell, point, replicate = rows[:3]
    keys = {"cell": cell, "replicate": replicate} | _fit_columns(name, data, cell, point)
    return pd.DataFrame(keys | {column: values[rows] for column, values in columns.items()})
