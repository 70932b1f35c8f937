"""The figure `nested_loop`, which shows a whole factorial study in one panel, after Rücker and Schwarzer."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._results.at import At
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels, room
from biasvar.plots._series import (
    UNRELIABLE,
    Scale,
    Series,
    mark_infinite,
    mark_off_axis,
    set_metric_axis,
    visible,
)
from biasvar.plots._styles import GREY, PAGE, SHADE, small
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
from biasvar.plots._text import wrapped

_MOST_CELLS = 1000
_DATA_INCHES, _LOOP_INCHES = 2.6, 0.3
_MOST_FOR_LOOPS = 0.5  # of the panel's height


def nested_loop(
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
    """Draw every cell in turn, with a line of steps for each estimator. Grey steps below show each key's level.

    Bands are 95% intervals, and crosses exact values. A path gets a line for each of its values in `at`, and
    otherwise stands at its best in each cell.

    Args:
        metric: any of the result's.
            By default it is prediction error, over the baseline's if the cells differ far more than the estimators do.
        along: the swept key that changes fastest; by default the config's last.
        coefs: for a metric over `coef`, values of the result's `coef`, each with a panel; by default the first.
        scale: `log` or `linear`; by default `log` where the metric spans a wide range.
    """
    chosen = Subset(result, estimators, at)
    require_sweep(chosen, "nested_loop", along)
    if scale is not None:
        require_one_of("scale", scale, ("log", "linear"))
    info = chosen.any_metric(metric or default_metric(chosen))
    kept = chosen.thinned(room(ax, _MOST_CELLS, _MOST_CELLS // 4))
    kept = dict(sorted(kept.items(), key=lambda item: item[0] == along))
    loops = [
        _SweptKey(chosen.key_label(key), [chosen.level_label(key, at) for at in positions])
        for key, positions in kept.items()
        if len(positions) > 1
    ]
    if not loops:
        raise InputError(
            "nested_loop needs two or more cells. Sweep a key over more levels, or leave it out of at."
        )
    drawn = lines(chosen, info, chosen.grid(kept))
    fixed = {key: positions[0] for key, positions in kept.items() if len(positions) == 1}
    tags = chosen.view(chosen.names[0], fixed).cell_tags()
    panels = [
        Panel([*tags, *feature_tags(feature)], partial(_draw, loops, drawn, info, feature, scale))
        for feature in features(chosen, info, drawn, coefs, 1)
    ]
    least = 0.7 * _LOOP_INCHES * max(len(loops), 2) / _MOST_FOR_LOOPS
    return draw_panels(
        chosen,
        panels,
        ax,
        columns=1,
        height=_DATA_INCHES + _LOOP_INCHES * len(loops),
        inches=PAGE,
        least_height=least,
    )


def suits(chosen: Subset) -> bool:
    """Return whether two or more keys are swept, and the estimators' errors differ."""
    return sum(len(levels) > 1 for levels in chosen.levels.values()) > 1 and can_be_told_apart(chosen)


@dataclass(frozen=True)
class _SweptKey:
    """The label of a swept key, and the labels of its levels."""

    key: str
    levels: list[str]


def _draw(
    loops: list[_SweptKey],
    drawn: list[Line],
    info: MetricInfo,
    feature: str,
    scale: Scale,
    ax: Axes,
    legend: LegendEntries,
) -> None:
    series = [line.series(info.name, feature) for line in drawn]
    views = [view for line in drawn for view in line.views]
    set_metric_axis(ax.yaxis, legend, info, views, Series.stacked(series), scale)
    count = len(drawn[0].views)
    edges = np.arange(count + 1) + 0.5
    scales.linear(ax.xaxis, whole=True)
    ax.set(xlim=edges[[0, -1]], xticks=[], xlabel=f"{count:,} cells")
    floor = _make_room_below(ax, len(loops))
    shifts = scales.side_by_side(len(drawn), room=0.6)
    for line, each, shift in zip(drawn, series, shifts, strict=True):
        bounded = mark_infinite(ax, legend, edges[:-1] + 0.5 + shift, each, line.look, line.label)
        _draw_steps(ax, legend, edges, bounded, line, floor)
    _draw_loops(ax, edges, loops)


def _share_of_loops(ax: Axes, count: int) -> float:
    """Return the share of the panel's height that goes to the steps of that many swept keys."""
    needed = count * _LOOP_INCHES * small() / 7
    return min(needed / (ax.bbox.height / ax.figure.dpi), _MOST_FOR_LOOPS)


def _make_room_below(ax: Axes, loops: int) -> float:
    """Lengthen the y axis downwards, without ticks there, and return the lowest value left to the data."""
    floor, top = ax.get_ylim()
    scale, share = ax.yaxis.get_transform(), _share_of_loops(ax, loops)
    low, high = scale.transform([floor, top])
    ax.set_ylim(scale.inverted().transform([high - (high - low) / (1 - share)])[0], top)
    ax.spines["left"].set_bounds(floor, top)
    ax.spines["bottom"].set_visible(False)
    return floor


def _draw_steps(
    ax: Axes, legend: LegendEntries, edges: Array, series: Series, line: Line, floor: float
) -> None:
    """Draw one estimator as steps between the cells' `edges`, with arrowheads for values off the axis."""
    look, label, middles = line.look, line.label, edges[:-1] + 0.5
    x, top = np.repeat(edges, 2)[1:-1], ax.get_ylim()[1]

    def inside(values: Array) -> Array:
        return np.where((values >= floor) & (values <= top), visible(ax, values), np.nan)

    estimate = inside(series.estimate)
    (legend.series[label],) = ax.plot(
        x, np.repeat(estimate, 2), color=look.color, ls=look.dashes, lw=0.9, label=f"{label}, simulated"
    )
    if np.isfinite(estimate + series.half_width).any():
        low, high = np.repeat(np.maximum(estimate + np.outer([-1, 1], series.half_width), floor), 2, axis=1)
        ax.fill_between(x, low, high, color=look.color, alpha=0.2, lw=0, label=f"{label}, interval")
        legend.mark("95% interval", lw=5, alpha=0.25, solid_capstyle="butt")
    size = 3.5 if len(middles) <= 60 else 2
    marks: list[tuple[Array, str, str, dict[str, Any]]] = [
        (inside(series.exact), "exact", "exact value", {"marker": "x", "mew": 0.6}),
        (
            np.where(series.heavy, estimate, np.nan),
            "heavy tails",
            UNRELIABLE,
            {"marker": "o", "mfc": "white"},
        ),
    ]
    for values, kind, words, style in marks:
        if np.isfinite(values).any():
            ax.plot(middles, values, color=look.color, ls="", ms=size, label=f"{label}, {kind}", **style)
            legend.mark(words, ls="", ms=3.5, **style)
    share = float(ax.transAxes.inverted().transform(ax.transData.transform((1, floor)))[1])
    mark_off_axis(ax, legend, middles[series.estimate < floor], share, look, label)
    mark_off_axis(ax, legend, middles[series.estimate > top], 1, look, label)


def _draw_loops(ax: Axes, edges: Array, loops: list[_SweptKey]) -> None:
    """Draw each swept key's name and levels over steps that rise through them. The slowest key is on top."""
    share, cells = _share_of_loops(ax, len(loops)), np.arange(len(edges) - 1)
    band, inches = share / len(loops), 0.95 * ax.bbox.width / ax.figure.dpi
    for number, loop in enumerate(loops):
        span = math.prod(len(faster.levels) for faster in loops[number + 1 :])
        bottom = share - (number + 1) * band
        rise = (cells // span % len(loop.levels)) / (len(loop.levels) - 1)
        ax.plot(
            np.repeat(edges, 2)[1:-1],
            np.repeat(bottom + band * (0.04 + 0.34 * rise), 2),
            color=GREY,
            lw=0.7,
            transform=ax.get_xaxis_transform(),
            label=loop.key,
        )
        words = wrapped(f"{loop.key}: {', '.join(loop.levels)}", inches, small(), 1)
        ax.text(0.003, bottom + 0.44 * band, words, transform=ax.transAxes, size=small(), va="bottom")
    if len(loops) > 1 and len(dividers := edges[:: len(loops[-1].levels)][1:-1]) <= 60:
        ax.vlines(dividers, share, 1, transform=ax.get_xaxis_transform(), color=SHADE, lw=0.6, zorder=0)
