"""The notes under a table. Each is there only if the table has what it explains."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from biasvar._report.summary.wording import on_an_edge
from biasvar._report.tables.entries import WITHOUT_CONSTANT, TableMetric
from biasvar._report.tables.model import SIGNS, TableEntry, Words
from biasvar._results import catalogue, parts, ranking, rounding
from biasvar._results.check_rows import FAILED_CHECK, failed_checks
from biasvar._results.labels import Label, Labels

# What the words of an aside mean.
_ASIDES = {
    ranking.NOT_COMPARABLE: (
        f"An estimator is “{{}}” where over {ranking.MAX_FAILED:.0%} of its fits failed or have no value."
    ),
    WITHOUT_CONSTANT: f"Where a value is given “{{}}”, {ranking.CONSTANT_MEANING}.",
    ranking.WITH_CONSTANT: "Where a value “{}”, it is not ranked, since only some estimators fit a free intercept.",
    ranking.WORSE_BY: "Where a worse value prints like the best, “{}” gives their difference on the same data sets.",
    rounding.NOTE: f"Where an estimate is marked “{{}}”, {rounding.MEANING}.",
}


def notes(
    labels: Labels,
    metrics: Sequence[TableMetric],
    names: Sequence[str],
    entries: Collection[TableEntry],
    judge: TableMetric,
    at_their_best: Sequence[str],
) -> list[Words]:
    """Return the notes for a table of these metrics and estimators, of which some stand at their best `judge`."""
    has_errors = any(entry.number and entry.number.error for entry in entries)
    sentences = [
        *(["Monte Carlo standard errors are in brackets."] if has_errors else []),
        *(sentence for metric in metrics for sentence in _meanings(labels, metric, names)),
        *_medians(metrics, names),
        *_best_points(labels, judge, at_their_best),
        *_marks(metrics, entries),
        *_estimators(labels, metrics, names),
    ]
    return list(dict.fromkeys(sentences))


def _meanings(labels: Labels, metric: TableMetric, names: Sequence[str]) -> Iterator[Words]:
    """Yield what a metric is, and what it is compared with."""
    info, result, having = metric.info, metric.result, list(filter(metric.has, names))
    if info.definition and metric.statistic != "median":  # a definition is that of a mean
        yield Label.of("The ", labels.metric(info.name), f" is {info.definition}.")
    if info.name in parts.METRICS and any(
        parts.Intervals.of(metric.found[name].data).naive.any() for name in having
    ):
        yield f"A {parts.NAIVE} interval {parts.NAIVE_MEANING}."
    if info.compares and info.name.endswith(catalogue.VS_OLS):
        for name in having:
            if rival := parts.other_ols(result, name):
                yield Label.of("For ", labels.estimator(name), f", the difference is from {rival}.")
    elif info.compares:
        yield Label.of(
            "The baseline is ", labels.estimator(result.attrs["baseline"]), ", on the same data sets."
        )


def _medians(metrics: Sequence[TableMetric], names: Sequence[str]) -> Iterator[Words]:
    """Yield how many replicates the medians are of, unless they are of all."""
    counts: list[int] = []
    for found in (metric.found[name] for metric in metrics for name in filter(metric.has, names)):
        if (count := found.median_of) is not None:
            counts += count[(count > 0) & (count < found.used)].astype(int).tolist()
    if counts:
        sizes = " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
        yield f"Medians are of the first {sizes} replicates."


def _best_points(labels: Labels, judge: TableMetric, names: Sequence[str]) -> Iterator[Words]:
    """Yield how the points of these estimators' paths were chosen."""
    if any((np.isfinite(judge.found[name].used).sum(axis=1) > 1).any() for name in names):
        median = "median " if judge.statistic == "median" else ""
        yield Label.of(
            f"Each path stands at its {judge.info.best} {median}", labels.metric(judge.info.name), "."
        )
        yield "Only someone who knows the truth could choose that point."
    if at_edge := [name for name in names if ranking.best_on_an_edge(judge.result, name, judge.found[name])]:
        yield on_an_edge(list(map(labels.estimator, at_edge)))


def _marks(metrics: Sequence[TableMetric], entries: Collection[TableEntry]) -> Iterator[Words]:
    """Yield the meaning of each mark and each aside that the entries have."""
    asides = [aside for entry in entries for aside in entry.asides]
    marks, words = {each.mark for each in (*entries, *asides)}, {aside.words for aside in asides}
    senses = {metric.info.best for metric in metrics if metric.is_ranked}
    best = senses.pop() if len(senses) == 1 else "best"
    if "best" in marks:
        yield f"Among the estimators, the {best} value is bold."
    if "tied" in marks:
        yield f"{SIGNS['tied']} marks one that cannot be told from the {best} at the {ranking.TIE_LEVEL:.0%} level."
    if "under-covers" in marks:
        yield (
            f"{SIGNS['under-covers']} marks an interval that covers less often than its level says, "
            "by exact theory or beyond chance."
        )
    yield from (meaning.format(aside) for aside, meaning in _ASIDES.items() if aside in words)
    if any(entry.unreliable for entry in entries):
        yield "With heavy tails or an infinite mean, the simulated average is unreliable and is not shown."


def _estimators(labels: Labels, metrics: Sequence[TableMetric], names: Sequence[str]) -> Iterator[Words]:
    """Yield notes on the estimators that failed a check, and on those that the table lacks."""
    result = metrics[0].result
    lacking = [name for name in names if not any(metric.has(name) for metric in metrics)]
    if any(name in names and name not in lacking for name, _ in failed_checks(result)):
        yield f"An estimator that “{FAILED_CHECK}” disagrees there with the theory that it is held to."
    groups = {name: parts.group(result, f"estimators/{name}") for name in lacking}
    unfitted = [name for name, data in groups.items() if data["used"].max() == 0 < data["failed"].max()]
    if unfitted:
        yield Label.of("Every fit of ", Label.join(map(labels.estimator, unfitted)), " failed.")
    if others := [labels.estimator(name) for name in lacking if name not in unfitted]:
        yield Label.of("There is no such value for ", Label.join(others), ".")
