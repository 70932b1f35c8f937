"""A line for each metric that the study adds."""

import numpy as np
import xarray as xr

from biasvar._overview.wording import with_aside
from biasvar._reading import catalogue, intervals
from biasvar._reading.check_rows import FAILED_CHECK
from biasvar._reading.estimates import Estimates
from biasvar._reading.labels import Label, Labels
from biasvar._reading.numbers import Rounded
from biasvar._reading.parts import estimators, swept
from biasvar._reading.ranking import NOT_COMPARABLE, best_points, is_ranked, path_judge, rankings
from biasvar._variables import MetricInfo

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
