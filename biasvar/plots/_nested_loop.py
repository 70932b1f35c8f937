"""The figure `nested_loop`, which shows a whole factorial study in one panel, after Rücker and Schwarzer."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._results.at import At
from biasvar._results.estimates import Estimates
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._curves import (
    can_be_told_apart,
    default_metric,
    feature_tags,
    features,
    lines,
    of_feature,
    require_sweep,
)
from biasvar.plots._marks import Scale, interval, mark_infinite, mark_off_axis, set_metric_axis, visible
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import UNRELIABLE, Pick
from biasvar.plots._styles import GREY, MANY_LOOKS, PAGE, SHADE, Look, small
from biasvar.plots._subset import Coefs, Names, Subset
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
    require_sweep(chosen, "nested_loop", along, scale)
    info = chosen.any_metric(metric or default_metric(chosen))
    kept = chosen.thinned(room(ax, _MOST_CELLS, _MOST_CELLS // 4))
    kept = dict(sorted(kept.items(), key=lambda item: item[0] == along))
    loops = {key: positions for key, positions in kept.items() if len(positions) > 1}
    if not loops:
        raise InputError(
            "nested_loop needs two or more cells. Sweep a key over more levels, or leave it out of at."
        )
    drawn = lines(chosen, info, chosen.grid(kept))
    panels = [
        Panel(
            [*drawn[0].cell_tags(), *feature_tags(feature)],
            partial(_draw, loops, drawn, info, feature, scale),
        )
        for feature in features(info, drawn, coefs, 1)
    ]
    least = 0.7 * _LOOP_INCHES * max(len(loops), 2) / _MOST_FOR_LOOPS
    height = _DATA_INCHES + _LOOP_INCHES * len(loops)
    return draw_panels(chosen, panels, ax, columns=1, height=height, inches=PAGE, least_height=least)


def suits(chosen: Subset) -> bool:
    """Return whether two or more keys are swept, and the estimators' errors differ."""
    return sum(len(levels) > 1 for levels in chosen.levels.values()) > 1 and can_be_told_apart(chosen)


def _draw(
    loops: dict[str, list[int]],
    drawn: list[Pick],
    info: MetricInfo,
    feature: str,
    scale: Scale,
    ax: Axes,
    legend: LegendEntries,
) -> None:
    """Draw the estimators' steps. `loops` has the positions of each swept key that changes, the slowest first."""
    chosen, count = drawn[0].chosen, len(drawn[0].steps)
    found = [of_feature(pick, info.name, feature) for pick in drawn]
    set_metric_axis(ax.yaxis, legend, info, drawn, found, scale)
    edges = np.arange(count + 1) + 0.5
    ax.set(xlim=edges[[0, -1]], xticks=[], xlabel=f"{count:,} cells")
    floor = _make_room_below(ax, len(loops))
    looks, shifts = (
        chosen.looks([pick.name for pick in drawn], MANY_LOOKS),
        scales.side_by_side(len(drawn), 0.6),
    )
    for pick, each, look, shift in zip(drawn, found, looks, shifts, strict=True):
        bounded = mark_infinite(ax, legend, edges[:-1] + 0.5 + shift, each, look, pick.title)
        _draw_steps(ax, legend, edges, bounded, look, pick.title, floor)
    _draw_loops(ax, chosen, edges, loops)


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
    ax: Axes, legend: LegendEntries, edges: Array, found: Estimates, look: Look, label: str, floor: float
) -> None:
    """Draw one estimator as steps between the cells' `edges`, with arrowheads for values off the axis."""
    middles = edges[:-1] + 0.5
    x, top = np.repeat(edges, 2)[1:-1], ax.get_ylim()[1]

    def inside(values: Array) -> Array:
        return np.where((values >= floor) & (values <= top), visible(ax, values), np.nan)

    estimate = inside(found.estimate)
    (steps,) = ax.plot(
        x, np.repeat(estimate, 2), color=look.color, ls=look.dashes, lw=0.9, label=f"{label}, simulated"
    )
    legend.name(label, steps)
    if np.isfinite(estimate + found.mcse).any():
        low, high = np.repeat(np.maximum(interval(replace(found, estimate=estimate)), floor), 2, axis=1)
        ax.fill_between(x, low, high, color=look.color, alpha=0.2, lw=0, label=f"{label}, interval")
        legend.mark("95% interval", lw=5, alpha=0.25, solid_capstyle="butt")
    size = 3.5 if len(middles) <= 60 else 2
    heavy = np.where(found.heavy, estimate, np.nan)
    marks: list[tuple[Array, str, str, dict[str, Any]]] = [
        (inside(found.exact), "exact", "exact value", {"marker": "x", "mew": 0.6}),
        (heavy, "heavy tails", UNRELIABLE, {"marker": "o", "mfc": "white"}),
    ]
    for values, kind, words, style in marks:
        if np.isfinite(values).any():
            ax.plot(middles, values, color=look.color, ls="", ms=size, label=f"{label}, {kind}", **style)
            legend.mark(words, ls="", ms=3.5, **style)
    share = float(ax.transAxes.inverted().transform(ax.transData.transform((1, floor)))[1])
    mark_off_axis(ax, legend, middles[found.estimate < floor], share, look, label)
    mark_off_axis(ax, legend, middles[found.estimate > top], 1, look, label)


def _draw_loops(ax: Axes, chosen: Subset, edges: Array, loops: dict[str, list[int]]) -> None:
    """Draw each swept key's name and levels over steps that rise through them. The slowest key is on top."""
    share, cells = _share_of_loops(ax, len(loops)), np.arange(len(edges) - 1)
    band, inches = share / len(loops), 0.95 * ax.bbox.width / ax.figure.dpi
    x, span = np.repeat(edges, 2)[1:-1], len(cells)
    for number, (key, positions) in enumerate(loops.items(), start=1):
        span //= len(positions)  # the cells for which the key stays at one level
        bottom, name = share - number * band, chosen.key_label(key)
        rise = (cells // span % len(positions)) / (len(positions) - 1)
        y = np.repeat(bottom + band * (0.04 + 0.34 * rise), 2)
        ax.plot(x, y, color=GREY, lw=0.7, transform=ax.get_xaxis_transform(), label=name)
        levels = ", ".join(chosen.level_label(key, at) for at in positions)
        words = wrapped(f"{name}: {levels}", inches, small(), 1)
        ax.text(0.003, bottom + 0.44 * band, words, transform=ax.transAxes, size=small(), va="bottom")
    if len(loops) > 1 and len(dividers := edges[:: len([*loops.values()][-1])][1:-1]) <= 60:
        ax.vlines(dividers, share, 1, transform=ax.get_xaxis_transform(), color=SHADE, lw=0.6, zorder=0)
