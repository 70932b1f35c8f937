"""The figure `comparison`, which shows the estimators against the baseline on the same draws.

It has panels of intervals, as rows or as curves along a swept key, and below them a map of which estimators are best in
each cell of a sweep.
"""

import math
from functools import partial
from typing import Any, Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.transforms import offset_copy

from biasvar._errors import InputError
from biasvar._results import catalogue
from biasvar._results.at import At
from biasvar._results.ranking import NOT_COMPARABLE, TIE_LEVEL, Ranking, is_ranked, rankings
from biasvar._results.variables import INFINITE_MEAN, MetricInfo
from biasvar._results.verdicts import FAILED_CHECK
from biasvar.plots import _scales as scales
from biasvar.plots._descent import compares_step_sizes
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels, room
from biasvar.plots._series import (
    UNRELIABLE,
    Series,
    draw_bars,
    draw_estimators,
    draw_guide,
    is_difference,
    is_ratio,
    note_failures,
    set_metric_axis,
)
from biasvar.plots._styles import BLACK, BLUE, GREY, LOOKS, PALE, SHADE, VERMILION, looks_at, small, zoom
from biasvar.plots._subset import Names, Subset, has_path, require_one_of
from biasvar.plots._sweeps import can_be_told_apart
from biasvar.plots._text import LINE, width, wrapped
from biasvar.plots._view import View

_SHORT_LABEL = 30  # characters; longer ones leave a slide no room for a second panel
_UNRANKED: dict[str, Any] = {"marker": "o", "color": BLACK, "ms": 3.5}
BEST, TIED, WORSE = "best", "tied with the best", "worse"
PLACES: dict[str, dict[str, Any]] = {
    BEST: {"marker": "D", "color": VERMILION, "ms": 4.5},
    TIED: {"marker": "s", "color": BLUE, "ms": 4},
    WORSE: {"marker": "o", "color": GREY, "ms": 3},
    NOT_COMPARABLE: {"marker": "x", "color": GREY, "ms": 3.5},
}


def comparison(
    result: xr.DataTree,
    ax: Target = None,
    *,
    metric: str | None = None,
    kind: Literal["intervals", "winners", "both"] = "both",
    along: str | None = None,
    estimators: Names = None,
    at: At = None,
) -> Drawn:
    """Draw each estimator's error less the baseline's, with paired 95% intervals, and over a sweep a map of winners.

    With `pred_error_ratio` or `mse_ratio` as the `metric`, the error is over the baseline's instead. Without a
    baseline, or for a metric without a paired difference, the values themselves are drawn. Only a metric that has a
    best has winners, and a path stands at that best. `along` names a swept key to draw curves against; by default
    one with five or more numeric levels, or any for two estimators.
    """
    chosen = Subset(result, estimators, at)
    metric = metric or chosen.main_loss
    info = chosen.any_metric(metric, over_coef=False)
    require_one_of("kind", kind, ("intervals", "winners", "both"))
    if not is_ranked(info):
        if kind == "winners":
            raise InputError(
                f"comparison needs a metric that has a best for a map, and {metric} has none. Use kind='intervals'."
            )
        kind = "intervals"
    if kind == "both" and not room(ax, paper=1, slide=0):
        kind = "intervals"
    names = chosen.at_most(chosen.having(lambda data: metric in data.data_vars), 24)
    if len(names) < 2:
        raise InputError(f"comparison needs two or more estimators that have {metric}. Add one.")
    if along is not None:
        require_one_of("swept key", along, (key for key in chosen.levels if key not in chosen.at))
    elif key := chosen.longest_key():
        long = len(chosen.levels[key]) > 4 and not isinstance(chosen.levels[key][0], str)
        along = key if len(names) == 2 or (long and len(names) <= len(LOOKS)) else None
    lead = "The intervals show" if kind == "both" else "Showing"
    panels = [] if kind == "winners" else _intervals(chosen, names, info, along, lead, ax)
    if kind == "winners" or (kind == "both" and any(len(kept) > 1 for kept in chosen.positions.values())):
        panels.append(_winners_panel(chosen, names, _judge(chosen, info), room(ax, 48, 36)))
    if chosen.at.keys() - chosen.levels.keys():  # as the ranking does
        raise InputError("comparison takes each path at its best value. Leave the path out of at.")
    if any(has_path(chosen.everyone[name]) for name in names):
        chosen.note_best_point(info)
    if is_ranked(info):
        chosen.notes.append(f"A tie is by a paired test at the {TIE_LEVEL:.0%} level.")
    height = None if along else 0.85 + 0.17 * len(names)
    return draw_panels(
        chosen,
        panels,
        ax,
        columns=2,
        height=height,
        inches=5.0 if len(panels) == 1 and not along and kind != "winners" else None,
    )


def suits(chosen: Subset) -> bool:
    """Return whether there are several estimators or cells to compare, and their errors can be told apart."""
    if compares_step_sizes(chosen):
        return False
    return (len(chosen.names) > 2 or bool(chosen.longest_key())) and can_be_told_apart(chosen)


def _intervals(
    chosen: Subset, names: list[str], info: MetricInfo, along: str | None, lead: str, ax: Target
) -> list[Panel]:
    """Return the panels of intervals: curves if `along` names a swept key, and else a row for each estimator.

    `lead` starts the note that says how many cells are shown.
    """
    difference = catalogue.difference(chosen.result, info.name)
    baseline = chosen.result.attrs["baseline"] if difference or is_ratio(info) else ""
    shown, label = info, [info.label]
    if difference:
        shown, label = difference, [info.label, f"less that of {chosen.view(baseline, {}).label}"]
    elif baseline and not chosen.labels.given(info.name):
        label = [_judge(chosen, info).label, f"over that of {chosen.view(baseline, {}).label}"]
    judge = _judge(chosen, info)
    if along:
        others = chosen.at_most([name for name in names if name != baseline])
        cells = chosen.cells(room(ax, 4, 2), along, lead)
        groups = [[chosen.across(name, cell, along, judge.name) for name in others] for cell in cells]
        return [
            Panel(views[0].cell_tags(), partial(_draw_curves, views, shown, "\n".join(label)))
            for views in groups
        ]
    panels = []
    wordy = any(len(chosen.view(name, {}).label) > _SHORT_LABEL for name in names)
    for cell in chosen.cells(room(ax, 6, 1 if wordy else 2), lead=lead):
        views, ranked = [chosen.view(name, cell).best(judge.name) for name in names], None
        if is_ranked(info):  # among all, since the best may be one for which there is no room
            (ranked,) = rankings(
                chosen.result, judge.name, names=chosen.names, cells=[chosen.cell_number(cell)]
            )
        # No difference from an infinite mean is a number.
        meanless = baseline and (chosen.view(baseline, cell).notes(judge.name) == INFINITE_MEAN).any()
        axis = (judge, judge.label) if meanless else (shown, " ".join(label))
        panels.append(Panel(views[0].cell_tags(), partial(_draw_rows, views, ranked, *axis)))
    return panels


def _judge(chosen: Subset, info: MetricInfo) -> MetricInfo:
    """Return the metric by which to rank. Ratios to one baseline rank as their losses do, which have paired tests."""
    return chosen.metrics[info.compares] if is_ratio(info) else info


def _set_scale(axis: Axis, legend: LegendEntries, info: MetricInfo, series: Series) -> None:
    """Give the axis a scale and limits for these values. A few huge differences must not flatten the rest."""
    if not is_difference(info):
        set_metric_axis(axis, legend, info, [], series)
        return
    sizes = np.abs(scales.finite(series.estimate))
    if scales.signed(axis, series.reach, 2 * float(np.median(sizes[sizes > 0])) if sizes.any() else 0):
        legend.notes.append(scales.SIGNED_NOTE)
    draw_guide(axis, 0)


def _draw_curves(views: list[View], info: MetricInfo, label: str, ax: Axes, legend: LegendEntries) -> None:
    everything = Series.joined(views, info.name)
    _set_scale(ax.yaxis, legend, info, everything)
    looks = dict(zip([view.name for view in views], looks_at([view.position for view in views]), strict=True))
    draw_estimators(ax, legend, info.name, views, looks)
    for view in views:
        note_failures(legend, view, info.name)
    if info.compares and everything.infinite.any():
        what = "A ratio has no value" if is_ratio(info) else "A difference has no mean"
        legend.notes.append(f"{what} where either error's mean is infinite.")
    ax.set_ylabel(label)


def _draw_rows(
    views: list[View],
    ranked: Ranking | None,
    info: MetricInfo,
    label: str,
    ax: Axes,
    legend: LegendEntries,
) -> None:
    """Draw a row for each estimator with its estimate and interval, marked as best, tied or worse if `ranked`."""
    series = Series.joined(views, info.name)
    _set_scale(ax.xaxis, legend, info, series)
    if ranked is not None:
        for words, style in PLACES.items():
            if words != NOT_COMPARABLE or len(ranked.compared) < len(ranked.placings):
                legend.mark(words, ls="", **style)
    for row, view in enumerate(views):
        estimate, half_width = series.estimate[row], series.half_width[row]
        note_failures(legend, view, info.name)
        if np.isnan(estimate):
            words = INFINITE_MEAN if series.infinite[row] else "no fit"
            ax.text(
                0.03, row, words, transform=ax.get_yaxis_transform(), va="center", size=small(), color=GREY
            )
            continue
        style = _UNRANKED if ranked is None else PLACES[_place_of(view.name, ranked)]
        if series.heavy[row]:
            style = style | {"mfc": "white"}
            legend.mark(UNRELIABLE, ls="", marker="o", mfc="white", ms=4)
        draw_bars(
            ax,
            np.array([estimate - half_width, row, estimate + half_width, row]),
            color=BLACK,
            lw=0.9,
            zorder=4,
        )
        ax.plot(estimate, row, ls="", label=view.label, **style)
    legend.mark("paired 95% interval" if info.compares else "95% interval", color=BLACK, lw=0.9)
    if (known := np.isfinite(series.exact) & np.isfinite(series.estimate) & (series.half_width != 0)).any():
        exact: dict[str, Any] = {"ls": "", "marker": "|", "color": BLACK, "ms": 8, "mew": 0.7, "zorder": 4}
        legend.add(ax.plot(series.exact[known], np.flatnonzero(known), label="theory", **exact)[0])
    scales.named(
        ax.yaxis, [_marked(view.title, view.name, [ranked] if ranked else []) for view in views], inches=2.6
    )
    ax.set(ylim=(len(views) - 0.4, -0.6), xlabel=label)
    ax.grid(axis="y", color=SHADE, lw=0.5)
    ax.set_axisbelow(True)


def _place_of(name: str, ranking: Ranking) -> str:
    placing = ranking.of(name)
    if placing and len(ranking.placings) > 1 and (not placing.comparable or len(ranking.compared) < 2):
        return NOT_COMPARABLE
    if placing is None or not placing.leads:
        return WORSE
    return BEST if placing is ranking.placings[0] else TIED


def _marked(label: str, name: str, ranked: list[Ranking]) -> str:
    """Return an estimator's label, which says so if it failed a check in one of these cells."""
    failed = any(placing.failed_check for each in ranked if (placing := each.of(name)))
    return f"{label} ({FAILED_CHECK})" if failed else label


def _winners_panel(chosen: Subset, names: list[str], info: MetricInfo, most: int) -> Panel:
    """Return the map of winners for at most `most` cells, as a panel that has a row to itself."""
    positions = chosen.thinned(most, lead="The map shows")
    height = 0.45 + 0.16 * len(names) + 0.2 * len(positions)
    return Panel([], partial(_draw_winners, chosen, names, info, positions), height)


def _draw_winners(
    chosen: Subset,
    names: list[str],
    info: MetricInfo,
    positions: dict[str, list[int]],
    ax: Axes,
    legend: LegendEntries,
) -> None:
    """Draw the map, with a row for each estimator and a column for each cell."""
    cells = chosen.grid(positions)
    ranked = rankings(chosen.result, info.name, names=chosen.names, cells=map(chosen.cell_number, cells))
    places = np.array([[_place_of(name, cell) for cell in ranked] for name in names])
    for words, style in PLACES.items():
        rows, columns = np.nonzero(places == words)
        if words == NOT_COMPARABLE and not len(rows):
            continue
        faint: dict[str, Any] = {"color": PALE, "ms": 1.5} if words == WORSE else {}
        ax.plot(columns, rows, ls="", label=words, **style | faint)
        legend.mark(words, ls="", **style)
    for column in (at for at, cell in enumerate(ranked) if any(placing.note for placing in cell.placings)):
        words = "a mean is unreliable or infinite"
        legend.add(ax.axvspan(column - 0.5, column + 0.5, color=SHADE, lw=0, zorder=0, label=words))
    scales.named(ax.yaxis, [_marked(chosen.view(name, {}).label, name, ranked) for name in names], 1.5)
    ax.set(xlim=(-0.5, len(ranked) - 0.5), ylim=(len(names) - 0.4, -0.6), xticks=[])
    ax.set_title(f"{info.best} {info.label} in each cell")
    _label_cells(ax, chosen, positions)


def _label_cells(ax: Axes, chosen: Subset, positions: dict[str, list[int]]) -> None:
    """Write a row of levels below the map for each swept key. The key that changes fastest is nearest."""
    cells, drop, span = math.prod(map(len, positions.values())), 0.05 * zoom(), 1
    size, figure = small(), ax.figure.figure
    inches = 0.9 * ax.bbox.width / figure.dpi  # the estimators' names will take some
    for key, kept in reversed(positions.items()):
        slot = inches * span / cells
        labels = [
            wrapped(chosen.level_label(key, at), max(0.92 * slot, 0.8 * zoom()), size, 1) for at in kept
        ]
        widest = max(width(label, size) for label in labels)
        upright = widest > 0.92 * slot
        stride = math.ceil(0.8 * size * LINE / slot) if upright else 1
        below = offset_copy(ax.get_xaxis_transform(), figure, y=-drop)
        style: dict[str, Any] = {"size": size, "ha": "center", "va": "top", "rotation": 90 if upright else 0}
        for block, start in enumerate(range(0, cells, span)):
            if block % stride == 0:
                ax.text(start + (span - 1) / 2, 0, labels[block % len(kept)], transform=below, **style)
            if start and span > 1:
                ax.axvline(start - 0.5, color=PALE, lw=0.4 if block % len(kept) else 0.9, zorder=0.5)
        corner = offset_copy(ax.transAxes, figure, x=-0.06 * zoom(), y=-drop)
        name = wrapped(chosen.key_label(key), 1.3 * zoom(), size, 1)
        ax.text(0, 0, name, transform=corner, size=size, ha="right", va="top")
        drop, span = drop + (widest if upright else size / 72) + 0.05 * zoom(), span * len(kept)
