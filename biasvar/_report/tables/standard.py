"""Decides which tables a report has, which of them the page folds, and which a paper would print."""

from collections import Counter
from dataclasses import replace

import numpy as np
import xarray as xr

from biasvar._report.tables.chosen import layout, mean_of
from biasvar._report.tables.crosstab import ESTIMATOR, METRIC, PATH, Crosstab, judge_of
from biasvar._report.tables.entries import TableMetric
from biasvar._results import catalogue, intervals, parts
from biasvar._results.at import COEF, Selection
from biasvar._results.document import TableEntry, TextTable
from biasvar._results.labels import Labels
from biasvar._results.verdicts import VERDICTS
from biasvar._text.label import Label

MAX_ROWS = 200  # of a table along a path, over the coefficients or in detail
MAX_UNFOLDED_ROWS = 40
_MINOR_OF_INTERVALS = set(intervals.METRICS) - {intervals.COVERAGE, intervals.REJECTION}


def tables(result: xr.DataTree) -> list[TextTable]:
    """Return a table for each loss and each further metric, then their details, each short path, and the verdicts."""
    infos = sorted(
        catalogue.losses(result).values(), key=lambda info: info.name != catalogue.main_loss(result)
    )
    # A data function may give no truth, which leaves only the training error.
    losses = [
        mean_of(result, info) for info in infos or [catalogue.metrics(result)[catalogue.main_loss(result)]]
    ]
    further = [mean_of(result, info) for info in catalogue.further(result)]
    added = [metric for metric in further if not metric.info.standard]
    # Metrics such as true and false positives are read side by side, so all their tables stand at one point.
    shared_judge = judge_of(added) if added else losses[0]
    found = [table for loss in losses for table in _of_metric(loss, loss)]
    found += [table for metric in further for table in _of_metric(metric, shared_judge)]
    along_paths = [*losses, *(metric for metric in added if not metric.info.dims)]
    found += [table for name in parts.estimators(result) if (table := _of_path(name, along_paths))]
    found = [table for table in found if table.rows]
    return [*sorted(found, key=lambda table: table.supplement), _verdicts(result)]


def _of_metric(metric: TableMetric, judge: TableMetric) -> list[TextTable]:
    """Return a metric's tables. If it takes several rows, what explains it goes into a second one."""
    info, everything = metric.info, Selection(metric.result)
    title = metric.label + (", by coefficient" if info.dims else "")
    keys, explained = [*everything.levels, *([COEF] if info.dims else [])], _explained(metric)
    detailed = Crosstab(
        explained, rows=[*keys, METRIC], columns=[ESTIMATOR], selection=everything, judge=judge
    )
    if not keys:
        return [detailed.table(title)]

    def cut_short(crosstab: Crosstab, title: Label) -> TextTable:
        table = crosstab.table(title, max_rows=MAX_ROWS)
        if len(crosstab.rows) <= MAX_ROWS:
            return table
        file = "coefficients.csv" if info.dims else "summary.csv"
        note = f"These are the first {MAX_ROWS} of {len(crosstab.rows):,} rows; {file} has them all."
        return replace(table, note=Label.join([table.note, note], " "))

    rows, columns = layout([metric])
    alone = Crosstab([metric], rows=rows, columns=columns, selection=everything, judge=judge)
    table = cut_short(alone, title) if info.dims else alone.table(title)
    is_minor = bool(info.dims) and (info.standard or info.name in _MINOR_OF_INTERVALS)
    found = [replace(table, folded=is_minor or len(table.rows) > MAX_UNFOLDED_ROWS, supplement=is_minor)]
    if len(explained) > 1:
        found.append(replace(cut_short(detailed, title + ", in detail"), folded=True, supplement=True))
    return found


def _explained(metric: TableMetric) -> list[TableMetric]:
    """Return a metric among its parts, its median, its exact value and its difference, as far as it has them."""
    result, info = metric.result, metric.info
    known, having = catalogue.metrics(result), list(filter(metric.has, metric.found))

    def beside(word: str) -> TableMetric:
        return replace(metric, name=word, label=Label.of(word), explains=True)

    found = [
        replace(beside("Variance" if index else info.bias_word.capitalize()), info=known[part])
        for index, part in enumerate(info.parts)
    ]
    found.append(replace(metric, name="main", label=Label.of("Error" if info.parts else "Estimate")))
    # A loss shows its median only in place of an unreliable average.
    if not info.parts and catalogue.median(result, info.name):
        found.append(replace(beside("Median"), statistic="median"))
    if any(not np.isnan(metric.found[name].exact).all() for name in having):
        found.append(replace(beside("Exact"), statistic="exact"))
    if len(having) > 1 and (difference := catalogue.difference(result, info.name)):
        found.append(replace(beside("Difference"), info=difference))
    return found


def _of_path(name: str, metrics: list[TableMetric]) -> TextTable | None:
    """Return the metrics along an estimator's path, if it has one that is short enough to print."""
    result, points = metrics[0].result, np.isfinite(metrics[0].found[name].used)
    if not len(points) < points.sum() <= MAX_ROWS:
        return None
    shown = []
    for metric in (each for each in metrics if each.has(name)):
        shown.append(metric)
        if not np.isnan(metric.found[name].exact).all():
            exact = replace(metric, name=f"{metric.name} exact", label=Label.of("Exact"))
            shown.append(replace(exact, statistic="exact", explains=True))
    if not shown:
        return None
    keys = list(parts.swept(result))
    crosstab = Crosstab(shown, rows=[*keys, PATH], columns=[METRIC], selection=Selection(result, [name]))
    table = crosstab.table("The path of " + Labels(result).estimator(name))
    return replace(table, folded=True, supplement=bool(keys))


def _verdicts(result: xr.DataTree) -> TextTable:
    """Return each estimator's count of checks with each verdict."""
    checks, names, labels = parts.group(result, "checks"), parts.estimators(result), Labels(result)
    counts = Counter(zip(checks["estimator"].values, checks["verdict"].values, strict=True))

    def entry(name: str, verdict: str) -> TableEntry:
        count = counts[name, verdict]
        return TableEntry(f"{count:,}", failed=verdict == "fail" and count > 0)

    return TextTable(
        title="Checks against theory",
        note="The number of checks with each verdict.",
        header=["Estimator", *map(str.capitalize, VERDICTS)],
        rows=[[labels.estimator(name), *(entry(name, verdict) for verdict in VERDICTS)] for name in names],
    )
