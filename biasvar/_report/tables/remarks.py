"""The notes under a table. Each is there only if the table has what it explains."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from biasvar._report.summary.wording import on_an_edge
from biasvar._report.tables.entries import TIE_MARK, TableEntry, Words
from biasvar._report.tables.quantities import Values, replicates_behind
from biasvar._results import estimates as rounding_gaps
from biasvar._results import parts as intervals
from biasvar._results.catalogue import VS_OLS, main_loss
from biasvar._results.check_rows import FAILED_CHECK
from biasvar._results.labels import Label
from biasvar._results.parts import other_ols
from biasvar._results.ranking import (
    CONSTANT_MEANING,
    MAX_FAILED,
    NOT_COMPARABLE,
    TIE_LEVEL,
    WITH_CONSTANT,
    WORSE_BY,
    best_on_an_edge,
    is_ranked,
)


def remarks(
    shown: Sequence[Values], names: Sequence[str], entries: Collection[TableEntry], whole_paths: bool
) -> list[Words]:
    found = [
        *(sentence for values in shown for sentence in _meanings(values)),
        *_medians(shown),
        *([] if whole_paths else _points(shown)),
        *_marks(shown, entries),
        *_caveats(entries),
        *_estimators(shown, names),
    ]
    return list(dict.fromkeys(found))


def _name(values: Values) -> Label:
    return values.source.labels.metric(values.info.name)


def _meanings(values: Values) -> Iterator[Words]:
    info, source = values.info, values.source
    if info.definition and values.quantity.statistic != "median":  # a definition is that of a mean
        yield Label.of("The ", _name(values), f" is {info.definition}.")
    if info.name in intervals.METRICS and any(each.naive.any() for each in values.intervals.values()):
        yield f"A {intervals.NAIVE} interval {intervals.NAIVE_MEANING}."
    if info.compares and info.name.endswith(VS_OLS):
        for name in values.numbers:
            if rival := other_ols(source.result, name):
                yield Label.of("For ", source.labels.estimator(name), f", the difference is from {rival}.")
    elif info.compares:
        baseline = source.labels.estimator(source.result.attrs["baseline"])
        yield Label.of("The baseline is ", baseline, ", on the same data sets.")


def _medians(shown: Sequence[Values]) -> Iterator[Words]:
    counts = {
        count
        for values in shown
        if values.quantity.statistic == "median"
        for numbers in values.numbers.values()
        for count in replicates_behind(numbers.data, values.info)
    }
    if counts:
        sizes = " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
        yield f"Medians are of the first {sizes} replicates."


def _points(shown: Sequence[Values]) -> Iterator[Words]:
    source, judge = shown[0].source, shown[0].judge
    judges = {name: each for values in shown for name, each in values.judges.items()}
    if any((np.isfinite(each.used).sum(axis=1) > 1).any() for each in judges.values()):
        median = "median " if judge.statistic == "median" else ""
        yield Label.of(
            f"Each path stands at its {judge.info.best} {median}", source.labels.metric(judge.name), "."
        )
        yield "Only someone who knows the truth could choose that point."
    if names := [name for name, each in judges.items() if best_on_an_edge(source.result, name, each)]:
        yield on_an_edge(list(map(source.labels.estimator, names)))


def _marks(shown: Sequence[Values], entries: Collection[TableEntry]) -> Iterator[Words]:
    if any(entry.mark for entry in entries):
        senses = {
            values.info.best for values in shown if is_ranked(values.info) and not values.quantity.beside
        }
        best = senses.pop() if len(senses) == 1 else "best"
        yield f"Among the estimators, the {best} value is bold."
    if any(entry.mark == "tied" for entry in entries):
        yield f"{TIE_MARK} marks one that cannot be told from it at the {TIE_LEVEL:.0%} level."
    if _says(entries, NOT_COMPARABLE):
        yield f"An estimator is “{NOT_COMPARABLE}” where over {MAX_FAILED:.0%} of its fits failed or have no value."
    if _says(entries, WITH_CONSTANT):
        yield f"Where a value “{WITH_CONSTANT}”, {CONSTANT_MEANING}."
    if _says(entries, WORSE_BY):
        yield f"Where a worse value prints like it, “{WORSE_BY}” gives their difference on the same data sets."


def _caveats(entries: Collection[TableEntry]) -> Iterator[Words]:
    if any(entry.unreliable for entry in entries):
        yield "With heavy tails or an infinite mean, the simulated average is unreliable and is not shown."
    if _says(entries, rounding_gaps.NOTE):
        yield f"Where an estimate is marked “{rounding_gaps.NOTE}”, {rounding_gaps.MEANING}."


def _says(entries: Collection[TableEntry], words: str) -> bool:
    return any(aside.words == words for entry in entries for aside in entry.asides)


def _estimators(shown: Sequence[Values], names: Sequence[str]) -> Iterator[Words]:
    """Those that failed a check, and those that the table lacks."""
    source, listed = shown[0].source, {name for values in shown for name in values.numbers}
    if listed & {name for name, _ in source.failed}:
        yield f"An estimator that “{FAILED_CHECK}” disagrees there with the theory that it is held to."
    lacking = [name for name in names if name not in listed]
    unfitted = [
        name for name in lacking if not (source.numbers[name].of(main_loss(source.result)).used > 0).any()
    ]
    if unfitted:
        yield Label.of("Every fit of ", Label.join(map(source.labels.estimator, unfitted)), " failed.")
    if others := [source.labels.estimator(name) for name in lacking if name not in unfitted]:
        yield Label.of("There is no such value for ", Label.join(others), ".")
