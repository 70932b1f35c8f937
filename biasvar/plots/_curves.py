"""The figure `curves`, which shows any metric against a swept key.

It has a line for each estimator, and a panel for each level of the other keys.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._results.at import At, listed
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._flexibility import beside_paths
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels, room
from biasvar.plots._series import Scale, Series, draw_series, mark_infinite, set_metric_axis, spans_widely
from biasvar.plots._subset import Coefs, Names, Subset, require_one_of
from biasvar.plots._sweeps import (
    Line,
    can_be_told_apart,
    default_metric,
    feature_tags,
    features,
    lines,
    require_sweep,
)
from biasvar.plots._text import written
from biasvar.plots._view import level_values

_LEAST_SHARE = 0.2  # of a common y axis that each panel must fill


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
    require_sweep(chosen, "curves", along)
    if scale is not None:
        require_one_of("scale", scale, ("log", "linear"))
    if not (key := along or chosen.longest_key()):
        raise InputError(
            "curves needs a swept key with two or more levels that is not in at. Leave one out of at."
        )
    info, most = chosen.any_metric(metric or default_metric(chosen)), room(ax, 12, 3)
    per_slice = (len(listed(coefs)) or 1) if coefs is not None else 3 if info.dims else 1
    kept = chosen.thinned(max(most // per_slice, 1), without=key)
    slices, count = chosen.grid(kept), len(chosen.levels[key])
    whole = lines(chosen, info, [cell | {key: level} for cell in slices for level in range(count)])
    shown = features(chosen, info, whole, coefs, max(most // len(slices), 1))
    parts = [[line.part(number * count, count) for line in whole] for number in range(len(slices))]
    contents = [
        _Content(
            tags=[*chosen.view(part[0].views[0].name, cell).cell_tags(), *feature_tags(feature)],
            lines=part,
            series=[line.series(info.name, feature) for line in part],
        )
        for cell, part in zip(slices, parts, strict=True)
        for feature in shown
    ]
    everything = [Series.stacked(content.series) for content in contents]
    scale = scale or _common_scale(info, everything)
    levels = level_values(chosen.labels, key, np.array(chosen.levels[key]))
    draw = partial(
        _draw, levels, written(chosen.labels.key_axis(key)), info, scale, _common_range(everything)
    )
    # A row for each level of the slower keys, where the fastest one fills a row.
    fastest = next((size for size in (len(shown), *map(len, reversed(kept.values()))) if size > 1), 1)
    return draw_panels(
        chosen,
        [Panel(content.tags, partial(draw, content)) for content in contents],
        ax,
        columns=fastest if fastest <= 4 else None,
        inches=5.0 if len(contents) == 1 and len(whole) > 4 else None,
    )


def suits(chosen: Subset) -> bool:
    """Return whether three or more estimators differ over a sweep of one or two keys.

    With fewer estimators `comparison` says the same, and with more keys `nested_loop` says it in less room.
    """
    if beside_paths(
        chosen, chosen.names, chosen.main_loss
    ):  # the key is one estimator's path; the rest are level
        return False
    longest = max(map(len, chosen.levels.values()), default=0)
    return len(chosen.names) > 2 and len(chosen.levels) <= 2 and longest > 2 and can_be_told_apart(chosen)


@dataclass(frozen=True)
class _Content:
    """What one panel shows: the phrases of its title, its lines, and each line's values."""

    tags: list[str]
    lines: list[Line]
    series: list[Series]


def _common_scale(info: MetricInfo, each: list[Series]) -> Scale:
    """Return one scale for all panels, since a reader compares their shapes. It is logarithmic if one needs that."""
    wide = any(spans_widely(info, series.values) for series in each)
    return "log" if wide and (Series.stacked(each).values > 0).all() else "linear"


def _common_range(each: list[Series]) -> Series | None:
    """Return all panels' values for a common y axis, or None if such an axis would flatten some of them."""
    everything = Series.stacked(each)
    spans = [np.ptp(series.reach) for series in each if len(series.reach)]
    return everything if spans and min(spans) >= _LEAST_SHARE * np.ptp(everything.reach) else None


def _draw(
    levels: Array,
    label: str,
    info: MetricInfo,
    scale: Scale,
    common: Series | None,
    content: _Content,
    ax: Axes,
    legend: LegendEntries,
) -> None:
    x, joined = scales.horizontal(ax, levels, label), not scales.is_text(levels)
    views = [view for line in content.lines for view in line.views]
    set_metric_axis(ax.yaxis, legend, info, views, common or Series.stacked(content.series), scale)
    shifts = scales.side_by_side(len(content.lines), room=0 if joined else 0.7)
    for line, series, shift in zip(content.lines, content.series, shifts, strict=True):
        bounded = mark_infinite(ax, legend, x + shift, series, line.look, line.label)
        draw_series(ax, legend, x + shift, bounded, line.look, line.label, joined)
