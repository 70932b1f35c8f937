"""`biasvar.table`: one table, of the metrics and in the layout that a user chooses."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import overload

import pandas as pd
import xarray as xr

from biasvar._errors import BiasvarWarning, InputError
from biasvar._names import STATISTICS, TABLE_FORMATS
from biasvar._report.tables.crosstab import COEF, ESTIMATOR, METRIC, PATH, Crosstab
from biasvar._report.tables.latex import to_latex
from biasvar._report.tables.plain import one_to_markdown, to_csv
from biasvar._report.tables.quantities import Quantity, Source, has_medians
from biasvar._results import catalogue, parts
from biasvar._results.estimates import with_ratios
from biasvar._results.labels import Label
from biasvar._schema import suggestion

MAX_DIGITS = 15

Names = str | Sequence[str]


@overload
def table(
    result: xr.DataTree,
    metric: Names,
    *,
    rows: Names | None = None,
    columns: Names | None = None,
    statistic: str = "mean",
    digits: int | None = None,
    format: None = None,
) -> pd.DataFrame: ...
@overload
def table(
    result: xr.DataTree,
    metric: Names,
    *,
    rows: Names | None = None,
    columns: Names | None = None,
    statistic: str = "mean",
    digits: int | None = None,
    format: str,
) -> str: ...
def table(
    result: xr.DataTree,
    metric: Names,
    *,
    rows: Names | None = None,
    columns: Names | None = None,
    statistic: str = "mean",
    digits: int | None = None,
    format: str | None = None,
) -> pd.DataFrame | str:
    """One table of a result, with standard errors in brackets, and the best estimator and its ties marked.

    Args:
        result: what `run` or `load` returned.
        metric: a metric's name, or several. `M_exact` is the exact value of `M`.
        rows: swept keys, `scenario`, `estimator`, `coef`, `metric` or `path`. By default, the cells.
        columns: likewise. By default, the estimators. Keys that neither names go to the side that was not given,
            or else to the rows. Without `path`, a path stands at one point, which the table names.
        statistic: `mean` or `median`, over the replicates.
        digits: decimal places. By default a number ends at the second digit of its standard error.
        format: `markdown`, `latex` or `csv`, for text. Without it the estimates come as a DataFrame, in which
            everything goes by its name and not its label, and an unreliable average is NaN.
    """
    result = parts.whole(result)
    _require_options(statistic, digits, format)
    names = _listed("metric", metric)
    source = Source(with_ratios(result, names), digits)
    quantities = [_quantity(source, name, statistic) for name in names]
    if not quantities:
        raise InputError("metric names nothing. Give a metric, such as pred_error.")
    row_keys, column_keys = layout(result, quantities, rows, columns)
    crosstab = Crosstab(source, quantities, rows=row_keys, columns=column_keys)
    if not crosstab.rows:
        raise InputError(f"no estimator has a value of {', '.join(each.name for each in quantities)}.")
    if format is None:
        return _frame(crosstab, digits)
    found = crosstab.table(Label.join((each.label for each in quantities), "; "))
    if format == "csv":
        return to_csv(found, digits)
    return to_latex([found]) if format == "latex" else one_to_markdown(found)


def layout(
    result: xr.DataTree,
    quantities: Sequence[Quantity],
    rows: Names | None = None,
    columns: Names | None = None,
) -> tuple[list[str], list[str]]:
    """The keys of the rows and of the columns, with those that the user left out added."""
    cell_keys, over_coef = list(parts.swept(result)), [bool(each.info.dims) for each in quantities]
    down, across = (
        [] if keys is None else _listed(side, keys) for side, keys in (("rows", rows), ("columns", columns))
    )
    _require_keys(result, [*down, *across], any(over_coef))
    metric, coef = [METRIC] if len(quantities) > 1 else [], [COEF] if any(over_coef) else []
    if rows is None and columns is None:
        # Metrics stand side by side only if they have the same rows.
        side_by_side = all(over_coef) or (bool(cell_keys) and not coef)
        down = [*cell_keys, *([] if side_by_side else metric), *coef]
        across = [*(metric if side_by_side else []), ESTIMATOR]
    else:
        rest = [key for key in (*cell_keys, *metric, *coef, ESTIMATOR) if key not in (*down, *across)]
        (across if columns is None else down).extend(rest)
    if METRIC not in (*down, *across) and not (down and across):
        (across if down else down).append(METRIC)
    return down, across


def _listed(argument: str, names: Names) -> list[str]:
    listed = list(names) if isinstance(names, list | tuple) else [names]
    if not all(isinstance(name, str) for name in listed):
        raise InputError(f"{argument} is {names!r}. Give a name, or a list of names.")
    return list(dict.fromkeys(map(str, listed)))


def _require_options(statistic: str, digits: int | None, format: str | None) -> None:
    if statistic not in STATISTICS:
        raise InputError(f"there is no statistic {statistic!r}. {suggestion(statistic, STATISTICS)}")
    if format is not None and format not in TABLE_FORMATS:
        raise InputError(f"there is no format {format!r}. {suggestion(format, TABLE_FORMATS)}")
    is_whole = isinstance(digits, Integral) and not isinstance(digits, bool)
    if digits is not None and not (is_whole and 0 <= digits <= MAX_DIGITS):
        raise InputError(f"digits is {digits!r}. Give a number of decimal places from 0 to {MAX_DIGITS}.")


def _require_keys(result: xr.DataTree, keys: list[str], over_coef: bool) -> None:
    known = [*parts.swept(result), ESTIMATOR, METRIC, COEF, PATH]
    for key in keys:
        if key not in known:
            meant = next((whole for whole in known if key in whole.split(".")), key)
            raise InputError(
                f"this result has no key '{key}' for rows or columns. {suggestion(meant, known)}"
            )
        if keys.count(key) > 1:
            raise InputError(f"{key} is among both the rows and the columns. Name it once.")
    if COEF in keys and not over_coef:
        raise InputError("coef needs a metric with a value for each coefficient, such as bias or coverage.")
    if PATH in keys and not any(data.attrs["path_dimension"] for data in parts.estimators(result).values()):
        raise InputError("no estimator of this result has a path. Leave out the key path.")


def _quantity(source: Source, name: str, statistic: str) -> Quantity:
    known = {key: info for key, info in catalogue.metrics(source.result).items() if len(info.dims) < 2}
    stem, _, ending = name.rpartition("_")
    is_derived = stem in known and (name not in known or known[name].accompanies == stem)
    if is_derived and ending == "exact" and statistic == "mean":
        return replace(_derived(source, stem, name, "Exact "), statistic="exact")
    if is_derived and ending == "median":
        return _median(source, stem, name)
    if is_derived and ending == "exact":
        raise InputError(f"{name} is an exact mean, and has no median. Leave out the statistic.")
    if name in known:
        return _median(source, name, name) if statistic == "median" else source.quantity(known[name])
    if name in catalogue.metrics(source.result):
        raise InputError(f"{name} is a matrix, which a table cannot hold. Read it from the result itself.")
    raise InputError(
        f"this result has no metric '{name}'. It has {', '.join(known)}. "
        "A run adds further ones under `metrics`, and those of intervals with an estimator's `interval`."
    )


def _derived(source: Source, metric: str, name: str, word: str) -> Quantity:
    label = source.labels.given(name) if name != metric else None
    info = catalogue.metrics(source.result)[metric]
    return Quantity(name=name, label=label or word + source.labels.metric(metric), info=info)


def _median(source: Source, metric: str, name: str) -> Quantity:
    possible = [
        each
        for each in catalogue.metrics(source.result)
        if any(has_medians(numbers.data, each) for numbers in source.numbers.values())
    ]
    if metric in possible:
        return replace(_derived(source, metric, name, "Median "), statistic="median")
    if catalogue.main_loss(source.result) not in possible or metric in catalogue.losses(source.result):
        fix = "Run it again with store.samples above 0."
    else:
        fix = f"Leave out the statistic, or choose from: {', '.join(possible)}."
    raise InputError(
        f"this result keeps no value of {metric} for single replicates, so it has no median. {fix}"
    )


def _frame(crosstab: Crosstab, digits: int | None) -> pd.DataFrame:
    entries, (rows, columns) = crosstab.entries(), crosstab.indexes()
    if count := sum(entry.unreliable for row in entries for entry in row):
        warnings.warn(
            f"{count:,} average(s) have heavy tails or an infinite mean, and are NaN in this table. "
            "Use statistic='median', or see biasvar.summary for them.",
            BiasvarWarning,
            stacklevel=3,
        )
    frame = pd.DataFrame([[entry.value for entry in row] for row in entries], rows, columns, dtype=float)
    return frame if digits is None else frame.round(digits)
