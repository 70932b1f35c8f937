"""All that a summary says of a result. The terminal, the notebook and the page only lay it out."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from biasvar._report.summary import remarks
from biasvar._report.summary.contests import Contest, has_choice
from biasvar._report.summary.verdict import Verdict
from biasvar._report.summary.wording import listed, on_an_edge, with_aside
from biasvar._results import catalogue
from biasvar._results import parts as intervals
from biasvar._results.check_rows import FAILED_CHECK
from biasvar._results.coverage import CoverageFinding, coverage_findings
from biasvar._results.estimates import Estimates
from biasvar._results.labels import Label, Labels
from biasvar._results.parts import cells, config, estimators, replicate_counts, setting, swept
from biasvar._results.ranking import (
    CONSTANT_MEANING,
    MAX_FAILED,
    NOT_COMPARABLE,
    best_points,
    is_ranked,
    path_judge,
    rankings,
)
from biasvar._results.variables import MetricInfo
from biasvar._text.numbers import Rounded

# A line for each metric that the study adds.


SHOWN_ESTIMATORS = 6


def _shown(result: xr.DataTree) -> list[MetricInfo]:
    """Return the metrics that the study adds, less those of intervals, which have findings of their own."""
    return [info for info in catalogue.added(result) if info.name not in intervals.METRICS]


def further_heading(result: xr.DataTree) -> str:
    if any(data.attrs["path_dimension"] for data in estimators(result).values()):
        judge = path_judge(result, *_shown(result))
        return f"Further metrics, with each path at its {judge.best} {Labels(result).metric(judge.name)}"
    return "Further metrics"


def further_lines(result: xr.DataTree, labels: Labels) -> list[Label]:
    """Return a line for each metric, with each path at one point in all of them."""
    judge = path_judge(result, *_shown(result))
    return [_line(result, labels, info, judge) for info in _shown(result)]


def _line(result: xr.DataTree, labels: Labels, info: MetricInfo, judge: MetricInfo) -> Label:
    """Each estimator's value, or its range over the cells and the coefficients."""
    found = {name: data for name, data in estimators(result).items() if info.name in data.data_vars}
    lead, names, marks = labels.metric(info.name), list(found), {}
    if is_ranked(info) and not swept(result) and len(found) > 1:
        (ranking,) = rankings(result, info.name, judge=judge)
        lead += f", {info.best} first"
        names = list(dict.fromkeys([*(each.name for each in ranking.placings), *names]))
        for each in ranking.placings:
            flags = {
                "tied with the first": each.tied and each is not ranking.placings[0],
                FAILED_CHECK: each.failed_check,
                NOT_COMPARABLE: not each.comparable,
            }
            marks[each.name] = ", ".join(words for words, holds in flags.items() if holds)
    elif info.dims:
        lead += ", by coefficient"
    entries = [
        with_aside(_values(labels, name, found[name], info, judge), Label.of(marks.get(name, "")))
        for name in names[:SHOWN_ESTIMATORS]
    ]
    if len(names) > SHOWN_ESTIMATORS:
        entries.append(Label.of(f"and {len(names) - SHOWN_ESTIMATORS:,} more"))
    return lead + ": " + Label.join(entries, "; ")


def _values(labels: Labels, name: str, data: xr.Dataset, info: MetricInfo, judge: MetricInfo) -> Label:
    found, points = Estimates.of(data, info), best_points(Estimates.of(data, judge))
    at, label = (np.arange(len(points)), points), labels.estimator(name)
    present, notes, estimates = found.present[at], found.note[at], found.estimate[at]
    if len(points) == 1:
        label = with_aside(label, labels.place(*found.path_value(0, points[0])))
    sound = (notes == "") & ~np.isnan(estimates)
    words = sorted(set(notes[present]) - {""})
    if sound.sum() == 1:
        words.insert(0, str(Rounded.of(estimates[sound].item(), found.mcse[at][sound].item())))
    elif sound.any():
        ends = (f"{end:.3g}" for end in (estimates[sound].min(), estimates[sound].max()))
        words.insert(0, " to ".join(dict.fromkeys(ends)))
    failures = " (some failed)" if (found.failed[at][present] > 0).any() else ""
    return label + (f" {', or '.join(words)}{failures}" if words else " has no value")


@dataclass(frozen=True, kw_only=True)
class Answer:
    title: str
    size: str  # the replicates, the cells, and whether they hold for one drawn design
    is_sweep: bool
    verdict: Verdict
    findings: list[Label]  # a sentence for each loss, and one for the intervals
    warnings: list[Label]
    contests: list[Contest]  # for each loss that has a value, prediction error first
    remarks: list[tuple[Label, list[Label]]]  # by estimator
    precision: Label
    coverage: list[CoverageFinding]
    further_heading: str
    further: list[Label]

    @classmethod
    def of(cls, result: xr.DataTree) -> "Answer":
        labels, counts, is_sweep = Labels(result), replicate_counts(result), bool(swept(result))
        size = f"{counts.min():,}" + (f" to {counts.max():,}" if np.ptp(counts) else "") + " replicates"
        losses = sorted(catalogue.losses(result), key=lambda name: name != catalogue.main_loss(result))
        contests = [contest for loss in losses if (contest := Contest(result, labels, loss)).placings]
        coverage = coverage_findings(result, labels)
        return cls(
            title=result.attrs["title"],
            size=size
            + (f" in each of {len(counts):,} cells" if len(counts) > 1 else "")
            + _on_designs(result),
            is_sweep=is_sweep,
            verdict=Verdict.of(result, labels),
            findings=[
                *(each.finding for each in contests),
                *_on_comparisons(contests, labels),
                *_on_paths(contests, labels),
                *_on_intervals(coverage),
            ],
            warnings=remarks.warnings(result, labels),
            contests=contests,
            remarks=remarks.remarks(result, labels),
            precision=remarks.precision(result, labels),
            coverage=coverage,
            further_heading=further_heading(result),
            further=further_lines(result, labels),
        )


def _on_designs(result: xr.DataTree) -> str:
    """Return the end of the first line. Another draw of a fixed design may have another winner."""
    stored = config(result)
    drawn = [
        setting(stored, cell, "design.kind") in ("gaussian", "uniform", "function")
        and setting(stored, cell, "design.sampling") != "random"
        for cell in cells(result)
    ]
    if not any(drawn):
        return ""
    which = "" if len(drawn) == 1 else ", each" if all(drawn) else f", {sum(drawn):,} of them"
    return f"{which} on one drawn design"


def _on_comparisons(contests: list[Contest], labels: Labels) -> list[Label]:
    """Return a sentence on those that the rankings leave out, and one on a constant that they do."""
    placings = [each for contest in contests if contest.has_rivals for each in contest.placings]
    sentences = []
    if names := dict.fromkeys(each.name for each in placings if not each.comparable):
        lead = f"Where over {MAX_FAILED:.0%} of the fits failed, " + listed(
            list(map(labels.estimator, names))
        )
        sentences.append(lead + " cannot be compared with the others.")
    if any(each.with_constant for each in placings):
        sentences.append(Label.of(f"In the coefficients, {CONSTANT_MEANING}."))
    return sentences


def _on_paths(contests: list[Contest], labels: Labels) -> list[Label]:
    """Return what to bear in mind of a path's best value: it flatters, and a short grid may have missed it."""
    placings = [each for contest in contests if contest.has_rivals for each in contest.placings]
    sentences = []
    if parameters := dict.fromkeys(each.path_value[0] for each in placings if has_choice(each)):
        named = listed(list(map(labels.path, parameters)))
        sentences.append(
            "This is with the best " + named + ", which only someone who knows the truth could choose."
        )
    if names := dict.fromkeys(name for contest in contests for name in contest.on_an_edge):
        sentences.append(on_an_edge(list(map(labels.estimator, names))))
    return sentences


def _on_intervals(coverage: list[CoverageFinding]) -> list[Label]:
    scored = [each for each in coverage if each.is_scored]
    if short := [each.estimator for each in scored if each.falls_short]:
        return [
            "The intervals of " + listed(short) + " cover less often than they should, in at least one case."
        ]
    return [Label.of("No interval was found to cover less often than it should.")] if scored else []
