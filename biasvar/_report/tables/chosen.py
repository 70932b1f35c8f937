"""`biasvar.table`: one table, of the metrics and in the layout that a user chooses."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any, overload

import pandas as pd
import xarray as xr

from biasvar._errors import BiasvarWarning, InputError
from biasvar._report.latex import to_latex
from biasvar._report.plain import one_to_markdown, to_csv
from biasvar._report.tables.crosstab import ESTIMATOR, METRIC, PATH, Crosstab, crossed_keys
from biasvar._report.tables.entries import TableMetric
from biasvar._results import catalogue, parts
from biasvar._results.at import COEF, Selection
from biasvar._results.derived import has_medians, with_ratios
from biasvar._results.labels import Labels
from biasvar._results.variables import MetricInfo
from biasvar._schema import suggestion
from biasvar._text.label import Label
from biasvar._text.names import STATISTICS, TABLE_FORMATS

MAX_DIGITS = 15

Names = str | Sequence[str]


@overload
def table(
    result: xr.DataTree,
    metric: Names,
    *,
    rows: Names | None = None,
    columns: Names | None = None,
    estimators: Names | None = None,
    at: Mapping[str, Any] | None = None,
    statistic: str = "mean",
    mcse: bool = True,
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
    estimators: Names | None = None,
    at: Mapping[str, Any] | None = None,
    statistic: str = "mean",
    mcse: bool = True,
    digits: int | None = None,
    format: str,
) -> str: ...
def table(
    result: xr.DataTree,
    metric: Names,
    *,
    rows: Names | None = None,
    columns: Names | None = None,
    estimators: Names | None = None,
    at: Mapping[str, Any] | None = None,
    statistic: str = "mean",
    mcse: bool = True,
    digits: int | None = None,
    format: str | None = None,
) -> pd.DataFrame | str:
    """Return one table of a result, with standard errors in brackets, and the best estimator and its ties marked.

    Args:
        result: what `run` or `load` returned.
        metric: a metric's name, or several. `M_exact` is the exact value of `M`.
        rows: swept keys, `scenario`, `estimator`, `coef`, `metric`, `path`, or a parameter that `vary` crosses with
            others. By default, the cells.
        columns: the same keys. By default, the estimators. If you give only `rows`, the other keys become columns.
            Otherwise they are added to the rows. Without `path`, a path stands at one point, which the table names.
        estimators: those to keep, in this order. The best is then the best of these.
        at: what to keep of a swept key, of a path's parameter or of `coef`, such as `{"noise.sigma": [1, 2]}`.
        statistic: `mean` or `median`, over the replicates.
        mcse: whether to show the standard errors.
        digits: decimal places. By default a number ends at the second digit of its standard error.
        format: `markdown`, `latex` or `csv`, for text. Without it the estimates come as a DataFrame, in which
            everything goes by its name and not its label, and an unreliable average is NaN.
    """
    result = parts.whole(result)
    _require_options(statistic, digits, format)
    names = _listed("metric", metric)
    if not names:
        raise InputError("metric names nothing. Give a metric, such as pred_error.")
    result = with_ratios(result, names)
    metrics = [_metric(result, name, statistic) for name in names]
    selection = Selection(result, None if estimators is None else _listed("estimators", estimators), at)
    row_keys, column_keys = layout(metrics, rows, columns, several=selection.with_several)
    if selection.coefs:
        _require_keys(result, [COEF], over_coef=any(each.info.dims for each in metrics))
    crosstab = Crosstab(metrics, rows=row_keys, columns=column_keys, selection=selection, digits=digits)
    for coef in selection.coefs or ():
        if coef not in crosstab.coefs:
            raise InputError(
                f"there is no coefficient {coef!r}. Give its name as the table without `at` shows it."
            )
    if not crosstab.rows:
        raise InputError(f"no estimator has a value of {', '.join(names)}.")
    if format is None:
        return _frame(crosstab, digits)
    found = crosstab.table(Label.join((each.label for each in metrics), "; "), mcse=mcse)
    if format == "csv":
        return to_csv(found, digits, mcse)
    return to_latex([found]) if format == "latex" else one_to_markdown(found)


def layout(
    metrics: Sequence[TableMetric],
    rows: Names | None = None,
    columns: Names | None = None,
    several: Collection[str] = (),
) -> tuple[list[str], list[str]]:
    """Return the keys of the rows and of the columns, with those that the user left out added.

    `several` are the parameters of paths of which `at` gives several values.
    """
    result, over_coef = metrics[0].result, [bool(each.info.dims) for each in metrics]
    down = [] if rows is None else _listed("rows", rows)
    across = [] if columns is None else _listed("columns", columns)
    _require_keys(result, [*down, *across], any(over_coef))
    crossed = [key for key in crossed_keys(result) if key in several and PATH not in (*down, *across)]
    cell_keys = [*parts.swept(result), *crossed, *([PATH] if set(several) - set(crossed) else [])]
    metric, coef = [METRIC] if len(metrics) > 1 else [], [COEF] if any(over_coef) else []
    if rows is None and columns is None:
        # Metrics stand side by side only if they have the same rows.
        side_by_side = all(over_coef) or (bool(cell_keys) and not coef)
        down = [*cell_keys, *([] if side_by_side else metric), *coef]
        across = [*(metric if side_by_side else []), ESTIMATOR]
    else:
        rest = [key for key in (*cell_keys, *metric, *coef, ESTIMATOR) if key not in (*down, *across)]
        (across if columns is None else down).extend(rest)
    if METRIC not in (*down, *across) and not (down and across):  # an empty side is labelled with the metric
        (across if down else down).append(METRIC)
    return down, across


def _listed(argument: str, names: Names) -> list[str]:
    """Return one name or several as a list without repeats."""
    listed = list(names) if isinstance(names, list | tuple) else [names]
    if not all(isinstance(name, str) for name in listed):
        raise InputError(f"{argument} is {names!r}. Give a name, or a list of names.")
    return list(dict.fromkeys(map(str, listed)))


def _require_options(statistic: str, digits: int | None, format: str | None) -> None:
    """Refuse a statistic, a number of digits or a format that a table cannot have."""
    if statistic not in STATISTICS:
        raise InputError(f"there is no statistic {statistic!r}. {suggestion(statistic, STATISTICS)}")
    if format is not None and format not in TABLE_FORMATS:
        raise InputError(f"there is no format {format!r}. {suggestion(format, TABLE_FORMATS)}")
    is_whole = isinstance(digits, Integral) and not isinstance(digits, bool)
    if digits is not None and not (is_whole and 0 <= digits <= MAX_DIGITS):
        raise InputError(f"digits is {digits!r}. Give a number of decimal places from 0 to {MAX_DIGITS}.")


def _require_keys(result: xr.DataTree, keys: list[str], over_coef: bool) -> None:
    """Refuse keys that cannot make the rows or the columns of this table."""
    known = [*parts.swept(result), ESTIMATOR, METRIC, COEF, PATH, *crossed_keys(result)]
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


def mean_of(result: xr.DataTree, info: MetricInfo) -> TableMetric:
    """Return the mean of a metric, under its own name."""
    labels = Labels(result)
    return TableMetric(
        result, info, info.name, labels.given(info.name) or labels.metric(info.name).capitalised()
    )


def _metric(result: xr.DataTree, name: str, statistic: str) -> TableMetric:
    """Return what a name stands for: a metric of the result, or `M_exact` or `M_median` for one."""
    known = {key: info for key, info in catalogue.metrics(result).items() if len(info.dims) < 2}
    labels, (stem, _, ending) = Labels(result), name.rpartition("_")
    is_derived = stem in known and (name not in known or known[name].accompanies == stem)
    if is_derived and ending == "exact":
        if statistic != "mean":
            raise InputError(f"{name} is an exact mean, and has no median. Leave out the statistic.")
        return TableMetric(
            result, known[stem], name, labels.given(name) or "Exact " + labels.metric(stem), "exact"
        )
    if is_derived and ending == "median":
        _require_medians(result, stem)
        return TableMetric(
            result, known[stem], name, labels.given(name) or "Median " + labels.metric(stem), "median"
        )
    if name in known and statistic == "median":
        _require_medians(result, name)
        return TableMetric(result, known[name], name, "Median " + labels.metric(name), "median")
    if name in known:
        return mean_of(result, known[name])
    if name in catalogue.metrics(result):
        raise InputError(f"{name} is a matrix, which a table cannot hold. Read it from the result itself.")
    raise InputError(
        f"this result has no metric '{name}'. It has {', '.join(known)}. "
        "A run adds further ones under `metrics`, and those of intervals with an estimator's `interval`."
    )


def _require_medians(result: xr.DataTree, metric: str) -> None:
    """Refuse a metric of which the result stores too little for a median, and say what would help."""
    groups = parts.estimators(result).values()
    possible = [each for each in catalogue.metrics(result) if any(has_medians(data, each) for data in groups)]
    if metric in possible:
        return
    if catalogue.main_loss(result) not in possible or metric in catalogue.losses(result):
        fix = "Run it again with store.samples above 0."
    else:
        fix = f"Leave out the statistic, or choose from: {', '.join(possible)}."
    raise InputError(
        f"this result keeps no value of {metric} for single replicates, so it has no median. {fix}"
    )


def _frame(crosstab: Crosstab, digits: int | None) -> pd.DataFrame:
    """Return the estimates alone, and warn if any average is left out as unreliable."""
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
