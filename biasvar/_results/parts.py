"""Read a result's parts: its config, cells, estimators, paths and intervals.

Every output starts with `whole`, and then reads variables through `by_cell_and_point`, which gives a sweep of any
number of keys and a path of any kind the same two axes.
"""

import hashlib
import itertools
import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from biasvar._errors import InputError
from biasvar._plain_config import cell_config, value_at
from biasvar._results import catalogue
from biasvar._results.catalogue import VS_OLS
from biasvar._results.migration import migrated
from biasvar._schema import Array

OUTSIDE_KINDS = ("sklearn", "function")  # the estimators that run a user's code

Levels = dict[str, Any]  # a level of each swept key


def layout(result: xr.DataTree) -> str:
    """Return a digest of the sweep's levels and the paths, which `/checks` refers to by position."""
    nodes = [result, *result["estimators"].children.values()]
    labels = {node.path: {str(dim): index.tolist() for dim, index in node.indexes.items()} for node in nodes}
    return hashlib.sha256(json.dumps(labels, sort_keys=True).encode()).hexdigest()[:20]


def whole(result: object) -> xr.DataTree:
    """Return a result in the form that readers expect, without refuted theory. Anything else is refused."""
    if not isinstance(result, xr.DataTree) or "layout" not in result.attrs:
        raise InputError(
            f"expected a biasvar result, got {type(result).__name__}. Give what biasvar.run or biasvar.load returns."
        )
    if "estimators" not in result or layout(result) != result.attrs["layout"]:
        raise InputError(
            "this result was cut or reordered after its run, so its checks no longer line up with it. Give the "
            "whole result; then filter the table, or choose what a figure shows with at= and estimators=."
        )
    return _without_refuted_theory(migrated(result))


def _without_refuted_theory(result: xr.DataTree) -> xr.DataTree:
    """Return the result with NaN for all that theory says of the estimators that failed a check.

    Every output reads a result through `whole`, so none can pick a point by such values or show them as exact.
    A claim that is wrong in one cell is trusted in none. The caller's tree and result.nc keep the values.
    """
    checks = group(result, "checks")
    refuted = set(checks["estimator"].values[checks["verdict"].values == "fail"])
    if not refuted or "theory_withheld" in result.attrs:
        return result
    result, metrics = result.copy(), catalogue.metrics(result)
    result.attrs["theory_withheld"] = 1
    # A difference from the baseline, or a ratio to it, rests on the baseline's theory too.
    paired = [name for name, info in metrics.items() if info.compares and not name.endswith(catalogue.VS_OLS)]
    of_baseline = paired if result.attrs["baseline"] in refuted else []
    for name, data in estimators(result).items():
        withheld = {}
        for variable in map(str, data.data_vars.keys() - metrics.keys()):
            stem, _, ending = variable.rpartition("_")
            if ending in ("exact", "conditional", "limit") and (name in refuted or stem in of_baseline):
                withheld[variable] = xr.full_like(data.variables[variable], np.nan, float)
        result[f"estimators/{name}"].update(withheld)
    return result


def config(result: xr.DataTree) -> dict[str, Any]:
    """Return the config that a result was run from, as plain data."""
    return dict(json.loads(result.attrs["config"]))


def swept(result: xr.DataTree) -> dict[str, list[Any]]:
    """Return each swept key's levels, in the config's order. Scenarios count as the first."""
    stored = config(result)
    keys = ["scenario"] if stored.get("scenarios") else []
    return {key: result.coords[key].values.tolist() for key in (*keys, *stored.get("sweep", {}))}


def cells(result: xr.DataTree) -> Iterator[Levels]:
    """Return the cells in the order that `/checks` numbers them. Without a sweep there is one, which is empty."""
    levels = swept(result)
    return (dict(zip(levels, chosen, strict=True)) for chosen in itertools.product(*levels.values()))


def cell_count(result: xr.DataTree) -> int:
    return math.prod(map(len, swept(result).values()))


def setting(stored: dict[str, Any], cell: Levels, key: str) -> Any:
    """Return the value that a stored config gives a dotted key in one cell, or None if it gives none."""
    return value_at(cell_config(stored, cell), key)


def group(result: xr.DataTree, path: str) -> xr.Dataset:
    """Return one group of a result, such as "checks", as a dataset."""
    node = result[path]
    assert isinstance(node, xr.DataTree)
    return node.to_dataset()


def estimators(result: xr.DataTree) -> dict[str, xr.Dataset]:
    """Return each estimator's group, in the config's order."""
    return {name: group(result, f"estimators/{name}") for name in config(result)["estimators"]}


def by_cell_and_point(data: xr.Dataset, name: str, *further: str) -> Array:
    """Return a variable as (cells, path values, further dimensions). Without a path there is one path value."""
    points = data.sizes.get(data.attrs["path_dimension"], 1)
    sizes = {key: data.sizes[key] for key in (*data.variables["used"].dims, *further)}
    shape = data.variables["used"].size // points, points, *(sizes[key] for key in further)
    return data.variables[name].set_dims(sizes).values.reshape(shape)


def or_missing(data: xr.Dataset, name: str, *further: str, missing: Any = np.nan) -> Array:
    """Return a variable as `by_cell_and_point` does, or `missing` everywhere if the estimator lacks it."""
    if name in data:
        return by_cell_and_point(data, name, *further)
    return np.full(by_cell_and_point(data, "used", *further).shape, missing)


def of_coefficients(result: xr.DataTree, data: xr.Dataset, name: str) -> Array:
    """Return the `feature` or the `theta0` of an estimator's coefficients, as (cells, path values, coefficients).

    A sweep pads the cells that have fewer coefficients, with "" and NaN.
    """
    return by_cell_and_point(with_features(data, group(result, "problem")), name, "coef")


def with_features(data: xr.Dataset, problem: xr.Dataset) -> xr.Dataset:
    """Return an estimator's group with the `feature`, `curve_phi` and `theta0` of its coefficients.

    They are its own or the study's. `own_features` says which, cell by cell, since a sweep may change that.
    """
    if "coef" not in data.dims:
        return data
    own = (data["feature"] != "").any("coef") if "feature" in data else xr.DataArray(False)
    found = {"own_features": own}
    for name, padding in (("feature", ""), ("curve_phi", np.nan), ("theta0", np.nan)):
        if name in problem:
            shared = problem[name].reindex(coef=data["coef"], fill_value=padding)
            found[name] = data[name].where(own, shared) if name in data else shared.where(~own, padding)
    return data.assign(found)


def replicate_counts(result: xr.DataTree) -> Array:
    """Return the number of replicates in each cell."""
    first = next(iter(estimators(result).values()))
    counts = [
        by_cell_and_point(first, name)[:, 0] for name in ("used", "failed", "separated") if name in first
    ]
    return np.nansum(counts, axis=0).astype(int)


def path_columns(data: xr.Dataset) -> tuple[Array, Array]:
    """Return the path's parameter and value, as (cells, path values); '' and NaN without a path."""
    dimension = data.attrs["path_dimension"]
    if dimension == "point":
        return by_cell_and_point(data, "parameter"), by_cell_and_point(data, "value")
    shape = by_cell_and_point(data, "used").shape
    values = by_cell_and_point(data, dimension) if dimension else np.full(shape, np.nan)
    return np.full(shape, dimension, dtype=object), values


def other_ols(result: xr.DataTree, name: str) -> str:
    """Return words for the least squares that a ridge's gain is measured from, if the config lists only others.

    It has the ridge estimator's own intercept and features, whatever the listed ones have.
    """
    own, specs = group(result, f"estimators/{name}"), config(result)["estimators"]
    listed = {
        other: node.to_dataset()
        for other, node in result["estimators"].children.items()
        if node.attrs["kind"] == "ols"
    }
    loss = catalogue.main_loss(result)
    if loss + VS_OLS not in own or not listed or any(_is_rival(each, own, loss) for each in listed.values()):
        return ""
    traits = []
    if any(listed[each].attrs["intercept"] != own.attrs["intercept"] for each in listed):
        traits.append("with a free intercept" if own.attrs["intercept"] else "without a free intercept")
    if any(specs[each].get("features") != specs[name].get("features") for each in listed) or not traits:
        traits.append("on the same features")
    return f"OLS {' and '.join(traits)}, not the listed one"


def _is_rival(listed: xr.Dataset, own: xr.Dataset, metric: str) -> bool:
    """Return whether the gain is over this OLS. It goes by their errors, since a sweep can change settings."""
    loss, gap = (by_cell_and_point(own, name) for name in (metric, metric + VS_OLS))
    with np.errstate(invalid="ignore"):
        differs = np.abs(loss - gap - by_cell_and_point(listed, metric)) > 1e-6 * (np.abs(loss) + np.abs(gap))
    return not (differs & (by_cell_and_point(own, "failed") == 0)).any()
