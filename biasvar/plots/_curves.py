"""The figure `curves`, which shows any metric against a swept key.

It has a line for each estimator, and a panel for each level of the other keys. The functions at the end choose the
metric and the lines, for `nested_loop` too.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._results.at import At, listed
from biasvar._results.estimates import Estimates
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._flexibility import beside_paths
from biasvar.plots._marks import (
    WIDE_RANGE,
    Scale,
    draw_estimates,
    reach_of,
    set_metric_axis,
    spans_widely,
    values_of,
)
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import ROUNDING, Pick, over_cells
from biasvar.plots._styles import MANY_LOOKS
from biasvar.plots._subset import Coefs, Names, Subset, has_path, require_one_of, stores
from biasvar.plots._text import written

_LEAST_SHARE = 0.2  # of a common y axis that each panel must fill
_LEAST_SPREAD = 0.1  # of a log axis, that the lines of a typical cell must cover to be told apart


def curves(
    result: xr.DataTree,
    ax: Target = None,
    *,
    metric: str | None = None,
    along: str | None = None,
    coefs: Coefs = None,
    estimators: Names = None,
    at: At = None,
    scale: Scale = None,
) -> Drawn:
    """Draw a metric against a swept key: theory as lines, simulation as points with 95% intervals.

    A path gets a line for each of its values in `at`, and otherwise stands at its best in each cell.

    Args:
        metric: any of the result's. One over `coef` gets a panel for each coefficient.
            By default it is prediction error, over the baseline's if the cells differ far more than the estimators do.
        along: a swept key or `scenario`; by default the longest numeric one.
        coefs: values of the result's `coef`; by default the first.
        scale: `log` or `linear`; by default `log` where the metric spans a wide range.
    """
    chosen = Subset(result, estimators, at)
    require_sweep(chosen, "curves", along, scale)
    if not (key := along or chosen.longest_key()):
        raise InputError(
            "curves needs a swept key with two or more levels that is not in at. Leave one out of at."
        )
    info, most = chosen.any_metric(metric or default_metric(chosen)), room(ax, 12, 3)
    per_slice = (len(listed(coefs)) or 1) if coefs is not None else 3 if info.dims else 1
    kept = chosen.thinned(max(most // per_slice, 1), without=key)
    cells, count = chosen.grid(kept), len(chosen.levels[key])
    whole = lines(chosen, info, [each for cell in cells for each in chosen.along(cell, key)])
    shown = features(info, whole, coefs, max(most // len(cells), 1))
    # Each panel has its own stretch of every line.
    stretches = [slice(start, start + count) for start in range(0, count * len(cells), count)]
    contents = [
        ([replace(line.only(stretch), along=key) for line in whole], feature)
        for stretch in stretches
        for feature in shown
    ]
    found = [[of_feature(pick, info.name, feature) for pick in picks] for picks, feature in contents]
    scale, common = scale or _common_scale(info, found), _common_range(found)
    labels = [line.title for line in whole]
    panels = [
        Panel(
            [*picks[0].cell_tags(), *feature_tags(feature)],
            partial(_draw, picks, labels, own, common or own, scale),
        )
        for (picks, feature), own in zip(contents, found, strict=True)
    ]
    # A row for each level of the slower keys, where the fastest one fills a row.
    fastest = next((size for size in (len(shown), *map(len, reversed(kept.values()))) if size > 1), 1)
    inches = 5.0 if len(panels) == 1 and len(labels) > 4 else None
    return draw_panels(chosen, panels, ax, columns=fastest if fastest <= 4 else None, inches=inches)


def suits(chosen: Subset) -> bool:
    """Return whether three or more estimators differ over a sweep of one or two keys.

    With fewer estimators `comparison` says the same, and with more keys `nested_loop` says it in less room.
    """
    if beside_paths(chosen, chosen.names, chosen.main_loss):  # the key is one line's path; the rest are level
        return False
    longest = max(map(len, chosen.levels.values()), default=0)
    return len(chosen.names) > 2 and len(chosen.levels) <= 2 and longest > 2 and can_be_told_apart(chosen)


def _common_scale(info: MetricInfo, panels: list[list[Estimates]]) -> Scale:
    """Return one scale for all panels, since a reader compares their shapes. It is logarithmic if one needs that."""
    values = [values_of(*found) for found in panels]
    wide = any(spans_widely(info, each) for each in values)
    return "log" if wide and (np.concatenate(values) > 0).all() else "linear"


def _common_range(panels: list[list[Estimates]]) -> list[Estimates]:
    """Return all panels' estimates for a common y axis, or none if such an axis would flatten some panel."""
    everything = [each for found in panels for each in found]
    spans = [np.ptp(reach) for found in panels if len(reach := reach_of(*found))]
    return everything if spans and min(spans) >= _LEAST_SHARE * np.ptp(reach_of(*everything)) else []


def _draw(
    picks: list[Pick],
    labels: list[str],
    found: list[Estimates],
    in_view: list[Estimates],
    scale: Scale,
    ax: Axes,
    legend: LegendEntries,
) -> None:
    """Draw one panel's lines, on a y axis that holds the estimates `in_view`."""
    _, levels, words = picks[0].axis()
    places, joined = scales.shared_horizontal(ax, [levels] * len(picks), words)
    set_metric_axis(ax.yaxis, legend, found[0].info, picks, in_view, scale)
    looks = picks[0].chosen.looks([pick.name for pick in picks], MANY_LOOKS)
    for x, each, look, label in zip(places, found, looks, labels, strict=True):
        draw_estimates(ax, legend, x, each, look, label, joined=joined, stars=True)


def require_sweep(chosen: Subset, figure: str, along: str | None, scale: Scale) -> None:
    """Refuse a result without a sweep, an `along` that is not a free swept key, and an unknown scale."""
    keys = [key for key in chosen.levels if key not in chosen.at]
    if not chosen.levels:
        raise InputError(
            f"{figure} needs a sweep or scenarios. Along a path, or for one cell, use the figure metrics."
        )
    if along is not None and chosen.checked_axis(along, chosen.names) not in keys:
        raise InputError(
            f"{figure} needs a swept key as its axis, and {along} is a path. "
            f"Choose from: {', '.join(keys)}. Along a path, use the figure metrics."
        )
    if scale is not None:
        require_one_of("scale", scale, ("log", "linear"))


def _errors(chosen: Subset) -> Array:
    """Return each estimator's least simulated error in each cell, as (estimators, cells)."""
    found = (chosen.estimates(name, chosen.main_loss) for name in chosen.names)
    return np.array([np.fmin.reduce(each.estimate, axis=1) for each in found])


def errors_differ(chosen: Subset) -> bool:
    """Return whether the estimators' errors differ. They do not in a study of several intervals round one fit."""
    if chosen.main_loss == "train_error":  # a data function gave no truth, and this must not rank them
        return False
    first, *others = _errors(chosen)
    return not all(np.allclose(each, first, rtol=ROUNDING, atol=0, equal_nan=True) for each in others)


def _lines_merge(chosen: Subset, least_range: float = 1) -> bool:
    """Return whether the cells' errors differ so much more than the estimators' that their lines would merge.

    The greatest error must also be over `least_range` times the least.
    """
    errors = _errors(chosen)
    if len(errors) < 2 or not (np.isfinite(errors) & (errors > 0)).all():
        return False
    within_cells, overall = np.median(np.ptp(np.log(errors), axis=0)), np.ptp(np.log(errors))
    return bool(overall > math.log(least_range) and within_cells < _LEAST_SPREAD * overall)


def can_be_told_apart(chosen: Subset) -> bool:
    """Return whether the estimators' errors differ visibly, as they are or as ratios to a baseline's."""
    return errors_differ(chosen) and bool(chosen.result.attrs["baseline"] or not _lines_merge(chosen))


def default_metric(chosen: Subset) -> str:
    """Return the main loss, or its ratio to the baseline's if the lines would merge and the ratio is sound."""
    baseline, loss = chosen.result.attrs["baseline"], chosen.main_loss
    if not baseline or any((chosen.estimates(name, loss).failed > 0).any() for name in chosen.everyone):
        return loss
    is_sound = (chosen.estimates(baseline, loss).note == "").all()
    return f"{loss}_ratio" if is_sound and _lines_merge(chosen, WIDE_RANGE) else loss


def lines(chosen: Subset, info: MetricInfo, cells: list[int]) -> list[Pick]:
    """Return a series over these cells for each estimator that has the metric, or each value of its path in `at`."""
    names = [name for name in chosen.names if stores(chosen.everyone[name], info.name)]
    if not names:
        raise InputError(f"no fit has a value of {info.name}. Choose another metric.")
    if lacking := [chosen.label(name) for name in chosen.names if name not in names]:
        chosen.notes.append(f"There is no {info.label} for {', '.join(lacking)}.")
    if any(has_path(chosen.everyone[name]) and not chosen.wanted(name) for name in names):
        chosen.note_best_point(info.name)
    wanted = [(name, which) for name in names for which in range(len(chosen.wanted(name)) or 1)]
    return [
        over_cells(chosen, name, cells, info.name, which)
        for name, which in chosen.at_most(wanted, len(MANY_LOOKS))
    ]


def features(info: MetricInfo, picks: list[Pick], coefs: Coefs, most: int) -> list[str]:
    """Return the features whose coefficients to show, by default the first. A metric with one value gets [""]."""
    if not info.dims:
        if coefs is not None:
            raise InputError(f"{info.name} has one value for all coefficients. Leave coefs out.")
        return [""]
    named: dict[int, str] = {}
    for pick in picks:
        names = pick.text("feature")
        for step, column in np.argwhere((names != "") & ~np.isnan(pick[info.name])):
            named.setdefault(pick.coefs[column], str(names[step, column]))
    if not named:
        raise InputError(f"the cells shown have no {info.name}. Choose others with at.")
    if coefs is None:
        return picks[0].chosen.first([named[coef] for coef in sorted(named)], most, "coefficients")
    if not listed(coefs) or any(coef not in named for coef in listed(coefs)):
        raise InputError(f"coefs is {coefs!r}. Choose from: {', '.join(map(str, sorted(named)[:20]))}.")
    return [named[coef] for coef in listed(coefs)]


def of_feature(pick: Pick, metric: str, feature: str) -> Estimates:
    """Return a metric over the cells. One over `coef` is taken at the feature of that name, where a cell has it."""
    if not feature:
        return pick.estimates(metric)
    matches = pick.text("feature") == feature
    found, present = replace(pick, coef=matches.argmax(axis=1)).estimates(metric), matches.any(axis=1)
    values: dict[str, Any] = {
        kind: np.where(present, getattr(found, kind), np.nan)
        for kind in ("estimate", "exact", "conditional", "limit")
    }
    return replace(found, note=np.where(present, found.note, ""), **values)


def feature_tags(feature: str) -> list[str]:
    return [f"coefficient of {written(feature)}"] if feature else []
