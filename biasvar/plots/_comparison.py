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
from biasvar._results.estimates import Estimates
from biasvar._results.ranking import NOT_COMPARABLE, TIE_LEVEL, Ranking, is_ranked, rankings
from biasvar._results.variables import INFINITE_MEAN, MetricInfo
from biasvar._results.verdicts import FAILED_CHECK
from biasvar.plots import _scales as scales
from biasvar.plots._curves import can_be_told_apart, errors_differ
from biasvar.plots._descent import compares_step_sizes
from biasvar.plots._flexibility import beside_paths
from biasvar.plots._marks import (
    draw_bars,
    draw_estimators,
    draw_guide,
    interval,
    note_failures,
    reach_of,
    set_metric_axis,
)
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import UNRELIABLE, Pick, along_key, in_cell, is_difference, is_ratio
from biasvar.plots._styles import BLACK, BLUE, GREY, LOOKS, PALE, SHADE, VERMILION, small, zoom
from biasvar.plots._subset import Names, Subset, has_path, require_one_of
from biasvar.plots._text import LINE, width, wrapped

_SHORT_LABEL = 30  # characters; longer ones leave a slide no room for a second panel
_UNRANKED: dict[str, Any] = {"marker": "o", "color": BLACK, "ms": 3.5}
_BEST, _TIED, _WORSE = "best", "tied with the best", "worse"
_PLACES: dict[str, dict[str, Any]] = {
    _BEST: {"marker": "D", "color": VERMILION, "ms": 4.5},
    _TIED: {"marker": "s", "color": BLUE, "ms": 4},
    _WORSE: {"marker": "o", "color": GREY, "ms": 3},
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
    elif (
        kind != "winners" and is_ranked(info) and _hold_traced_keys(chosen, names, _judge(chosen, info).name)
    ):
        kind = "intervals"
    elif key := chosen.longest_key():
        long = len(chosen.levels[key]) > 4 and chosen.is_numeric(key)
        # Where curves would lie on each other, rows give each cell an axis of its own.
        merged = metric == chosen.main_loss and errors_differ(chosen) and not can_be_told_apart(chosen)
        along = key if not merged and (len(names) == 2 or (long and len(names) <= len(LOOKS))) else None
    lead = "The intervals show" if kind == "both" else "Showing"
    panels = [] if kind == "winners" else _intervals(chosen, names, info, along, lead, ax)
    if kind == "winners" or (kind == "both" and any(len(kept) > 1 for kept in chosen.positions.values())):
        panels.append(_winners_panel(chosen, names, _judge(chosen, info), room(ax, 48, 36)))
    if chosen.at.keys() - chosen.levels.keys():  # as the ranking does
        raise InputError("comparison takes each path at its best value. Leave the path out of at.")
    if any(has_path(chosen.everyone[name]) for name in names):
        chosen.note_best_point(info.name)
    if is_ranked(info):
        chosen.notes.append(f"A tie is by a paired test at the {TIE_LEVEL:.0%} level.")
    height = None if along else 0.85 + 0.17 * len(names)
    inches = 5.0 if len(panels) == 1 and not along and kind != "winners" else None
    return draw_panels(chosen, panels, ax, columns=2, height=height, inches=inches)


def suits(chosen: Subset) -> bool:
    """Return whether there are several estimators or cells to compare, and their errors differ."""
    if compares_step_sizes(chosen):
        return False
    return (len(chosen.names) > 2 or bool(chosen.longest_key())) and errors_differ(chosen)


def _hold_traced_keys(chosen: Subset, names: list[str], metric: str) -> bool:
    """Keep only the best level of each swept key that serves an estimator as its path, if no other key is free.

    Return whether that was so. The estimator then stands at its best, as those with paths do.
    """
    traced = beside_paths(chosen, names, metric)
    free = {key for key, kept in chosen.positions.items() if len(kept) > 1}
    if not traced or free != set(traced.values()) or len(free) < len(traced):
        return False
    for name, key in traced.items():
        chosen.positions[key] = [along_key(chosen, name, chosen.cells()[0], key, metric).best_step(metric)]
        chosen.notes.append(f"The {chosen.key_label(key)} stands at its best level too.")
    return True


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
        shown, label = difference, [info.label, f"less that of {chosen.label(baseline)}"]
    elif baseline and not chosen.labels.given(info.name):
        label = [_judge(chosen, info).label, f"over that of {chosen.label(baseline)}"]
    judge = _judge(chosen, info)
    if along:
        others = chosen.at_most([name for name in names if name != baseline])
        cells = chosen.cells(room(ax, 4, 2), along, lead)
        groups = [[along_key(chosen, name, cell, along, judge.name) for name in others] for cell in cells]
        return [
            Panel(picks[0].cell_tags(), partial(_draw_curves, picks, shown, "\n".join(label)))
            for picks in groups
        ]
    panels = []
    wordy = any(len(chosen.label(name)) > _SHORT_LABEL for name in names)
    for cell in chosen.cells(room(ax, 6, 1 if wordy else 2), lead=lead):
        picks, ranked = [in_cell(chosen, name, cell).best(judge.name) for name in names], None
        if is_ranked(info):  # among all, since the best may be one for which there is no room
            (ranked,) = rankings(chosen.result, judge.name, names=chosen.names, cells=[cell])
        # No difference from an infinite mean is a number.
        meanless = baseline and chosen.estimates(baseline, judge.name).infinite[cell].any()
        axis = (judge, judge.label) if meanless else (shown, " ".join(label))
        panels.append(Panel(picks[0].cell_tags(), partial(_draw_rows, picks, ranked, *axis)))
    return panels


def _judge(chosen: Subset, info: MetricInfo) -> MetricInfo:
    """Return the metric by which to rank. Ratios to one baseline rank as their losses do, which have paired tests."""
    return chosen.metrics[info.compares] if is_ratio(info) else info


def _set_scale(axis: Axis, legend: LegendEntries, found: list[Estimates]) -> None:
    """Give the axis a scale and limits for these estimates. A few huge differences must not flatten the rest."""
    if not is_difference(found[0].info):
        set_metric_axis(axis, legend, found[0].info, [], found)
        return
    sizes = np.abs(scales.finite(*(each.estimate for each in found)))
    focus = 2 * float(np.median(sizes[sizes > 0])) if sizes.any() else 0
    scales.signed(axis, reach_of(*found), focus, legend.note)
    draw_guide(axis, 0)


def _draw_curves(picks: list[Pick], info: MetricInfo, label: str, ax: Axes, legend: LegendEntries) -> None:
    found, names = [pick.estimates(info.name) for pick in picks], [pick.name for pick in picks]
    _set_scale(ax.yaxis, legend, found)
    looks = dict(zip(names, picks[0].chosen.looks(names), strict=True))
    draw_estimators(ax, legend, info.name, picks, looks)
    for pick in picks:
        note_failures(legend, pick, info.name)
    if info.compares and any(each.infinite.any() for each in found):
        what = "A ratio has no value" if is_ratio(info) else "A difference has no mean"
        legend.note(f"{what} where either error's mean is infinite.")
    ax.set_ylabel(label)


def _draw_rows(
    picks: list[Pick], ranked: Ranking | None, info: MetricInfo, label: str, ax: Axes, legend: LegendEntries
) -> None:
    """Draw a row for each estimator with its estimate and interval, marked as best, tied or worse if `ranked`."""
    found = [pick.estimates(info.name) for pick in picks]
    _set_scale(ax.xaxis, legend, found)
    if ranked is not None:
        for words, style in _PLACES.items():
            if words != NOT_COMPARABLE or len(ranked.compared) < len(ranked.placings):
                legend.mark(words, ls="", **style)
    theory = []
    for row, (pick, each) in enumerate(zip(picks, found, strict=True)):
        note_failures(legend, pick, info.name)
        if np.isnan(each.estimate):
            words = INFINITE_MEAN if each.infinite else "no fit"
            ax.text(
                0.03, row, words, transform=ax.get_yaxis_transform(), va="center", size=small(), color=GREY
            )
            continue
        style = _UNRANKED if ranked is None else _PLACES[_place_of(pick.name, ranked)]
        if each.heavy:
            style = style | {"mfc": "white"}
            legend.mark(UNRELIABLE, ls="", marker="o", mfc="white", ms=4)
        low, high = interval(each)
        draw_bars(ax, np.array([low, row, high, row]), color=BLACK, lw=0.9, zorder=4)
        ax.plot(each.estimate, row, ls="", label=pick.label, **style)
        if np.isfinite([each.exact, each.estimate]).all() and each.mcse != 0:
            theory.append((each.exact, row))
    legend.mark("paired 95% interval" if info.compares else "95% interval", color=BLACK, lw=0.9)
    if theory:
        legend.add(*ax.plot(*np.array(theory).T, "|", color=BLACK, ms=8, mew=0.7, zorder=4, label="theory"))
    scales.named(
        ax.yaxis, [_marked(pick.title, pick.name, [ranked] if ranked else []) for pick in picks], 2.6
    )
    ax.set(ylim=(len(picks) - 0.4, -0.6), xlabel=label)
    ax.grid(axis="y", color=SHADE, lw=0.5)
    ax.set_axisbelow(True)


def _place_of(name: str, ranking: Ranking) -> str:
    """Return the key of `_PLACES` that says how an estimator fared in one cell."""
    placing = ranking.of(name)
    if placing and len(ranking.placings) > 1 and (not placing.comparable or len(ranking.compared) < 2):
        return NOT_COMPARABLE
    if placing is None or not placing.leads:
        return _WORSE
    return _BEST if placing is ranking.placings[0] else _TIED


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
    ranked = rankings(chosen.result, info.name, names=chosen.names, cells=chosen.grid(positions))
    places = np.array([[_place_of(name, cell) for cell in ranked] for name in names])
    for words, style in _PLACES.items():
        rows, columns = np.nonzero(places == words)
        if words == NOT_COMPARABLE and not len(rows):
            continue
        faint: dict[str, Any] = {"color": PALE, "ms": 1.5} if words == _WORSE else {}
        ax.plot(columns, rows, ls="", label=words, **style | faint)
        legend.mark(words, ls="", **style)
    for column in (at for at, cell in enumerate(ranked) if any(placing.note for placing in cell.placings)):
        words = "a mean is unreliable or infinite"
        legend.add(ax.axvspan(column - 0.5, column + 0.5, color=SHADE, lw=0, zorder=0, label=words))
    scales.named(ax.yaxis, [_marked(chosen.label(name), name, ranked) for name in names], 1.5)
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
