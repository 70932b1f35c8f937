"""The tables of a report."""

from dataclasses import replace

import numpy as np
import xarray as xr

from biasvar._report.tables.chosen import layout
from biasvar._report.tables.crosstab import COEF, ESTIMATOR, METRIC, PATH, Crosstab
from biasvar._report.tables.entries import ReportTable, TableEntry, TableRow
from biasvar._report.tables.quantities import Quantity, Source, judge_of
from biasvar._results import catalogue
from biasvar._results import parts as intervals
from biasvar._results.labels import Label
from biasvar._results.parts import by_cell_and_point, group, swept
from biasvar._results.variables import MetricInfo

MAX_ROWS = 200  # of a table along a path, over the coefficients or in detail
MAX_UNFOLDED_ROWS = 40
_MINOR_OF_INTERVALS = set(intervals.METRICS) - {intervals.COVERAGE, intervals.REJECTION}
_VERDICTS = ("fail", "inconclusive", "pass", "no theory")


def tables(result: xr.DataTree) -> list[ReportTable]:
    """One for each loss and each further metric, then their details, each short path, and the verdicts."""
    source = Source(result)
    losses = sorted(
        catalogue.losses(result).values(), key=lambda info: info.name != catalogue.main_loss(result)
    )
    # Metrics such as true and false positives are read side by side, so all their tables stand at one point.
    added = judge_of(source, [source.quantity(info) for info in catalogue.added(result)])
    compared = [table for info in losses for table in _of_metric(source, info, source.quantity(info))]
    compared += [table for info in catalogue.further(result) for table in _of_metric(source, info, added)]
    along = [*losses, *(info for info in catalogue.added(result) if not info.dims)]
    paths = [_path(source, name, along) for name in source.numbers]
    found = [table for table in (*compared, *paths) if table and table.rows]
    return [*sorted(found, key=lambda table: table.supplement), _verdicts(source)]


def _of_metric(source: Source, info: MetricInfo, judge: Quantity) -> list[ReportTable]:
    """With several rows, the metric has a table to itself, and what explains it goes into a second one."""
    main, cell_keys = source.quantity(info), list(swept(source.result))
    title = main.label + (", by coefficient" if info.dims else "")
    explained = _explained(source, main)
    keys = [*cell_keys, *([COEF] if info.dims else [])]
    detailed = Crosstab(source, explained, rows=[*keys, METRIC], columns=[ESTIMATOR], judge=judge)
    if not keys:
        return [detailed.table(title)]
    rows, columns = layout(source.result, [main])
    alone = Crosstab(source, [main], rows=rows, columns=columns, judge=judge)
    table = _cut(alone, title, info) if info.dims else alone.table(title)
    is_minor = bool(info.dims) and (info.standard or info.name in _MINOR_OF_INTERVALS)
    found = [replace(table, folded=is_minor or len(table.rows) > MAX_UNFOLDED_ROWS, supplement=is_minor)]
    if len(explained) > 1:
        found.append(replace(_cut(detailed, title + ", in detail", info), folded=True, supplement=True))
    return found


def _cut(crosstab: Crosstab, title: Label, info: MetricInfo) -> ReportTable:
    table = crosstab.table(title, MAX_ROWS)
    if len(crosstab.rows) <= MAX_ROWS:
        return table
    file = "coefficients.csv" if info.dims else "summary.csv"
    remark = f"These are the first {MAX_ROWS} of {len(crosstab.rows):,} rows; {file} has them all."
    return replace(table, remarks=[*table.remarks, remark])


def _explained(source: Source, main: Quantity) -> list[Quantity]:
    """A metric among its parts, its median, its exact value and its difference, as far as the result has them."""
    info, known = main.info, catalogue.metrics(source.result)
    having = [numbers for numbers in source.numbers.values() if info.name in numbers.data.data_vars]

    def beside(word: str, shown: MetricInfo) -> Quantity:
        return Quantity(name=word, label=Label.of(word), info=shown, beside=main)

    found = [beside(word, known[part]) for word, part in zip(("Bias²", "Variance"), info.parts, strict=False)]
    found.append(replace(main, name="main", label=Label.of("Error" if info.parts else "Estimate")))
    # A loss shows its median only in place of an unreliable average.
    if not info.parts and catalogue.median(source.result, info.name):
        found.append(replace(beside("Median", info), statistic="median"))
    if any(not np.isnan(numbers.of(info.name).exact).all() for numbers in having):
        found.append(replace(beside("Exact", info), statistic="exact"))
    if len(having) > 1 and (difference := catalogue.difference(source.result, info.name)):
        found.append(beside("Difference", difference))
    return found


def _path(source: Source, name: str, metrics: list[MetricInfo]) -> ReportTable | None:
    """None unless the estimator has a path that is short enough to print."""
    numbers, quantities = source.numbers[name], []
    if not len(source.cells) < np.isfinite(by_cell_and_point(numbers.data, "used")).sum() <= MAX_ROWS:
        return None
    for info in (info for info in metrics if info.name in numbers.data.data_vars):
        quantities.append(main := source.quantity(info))
        if not np.isnan(numbers.of(info.name).exact).all():
            exact = Quantity(name=f"{info.name} exact", label=Label.of("Exact"), info=info, beside=main)
            quantities.append(replace(exact, statistic="exact"))
    cell_keys = list(swept(source.result))
    crosstab = Crosstab(source, quantities, rows=[*cell_keys, PATH], columns=[METRIC], names=[name])
    table = crosstab.table("The path of " + source.labels.estimator(name))
    return replace(table, folded=True, supplement=bool(cell_keys))


def _verdicts(source: Source) -> ReportTable:
    checks, rows = group(source.result, "checks"), []
    for name in source.numbers:
        own = checks["verdict"].values[checks["estimator"].values == name]
        counts = [
            TableEntry(words=f"{np.sum(own == verdict):,}", failed=verdict == "fail" and verdict in own)
            for verdict in _VERDICTS
        ]
        rows.append(TableRow([TableEntry(words=source.labels.estimator(name)), *counts]))
    return ReportTable(
        title="Checks against theory",
        remarks=["The number of checks with each verdict."],
        labels=["Estimator"],
        quantities=[verdict.capitalize() for verdict in _VERDICTS],
        rows=rows,
        has_errors=False,
    )
