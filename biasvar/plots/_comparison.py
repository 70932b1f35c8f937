"""Estimators against the baseline, on the same draws."""

from functools import partial
from typing import Any, Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._reading.findings import LOSS_NAMES
from biasvar._reading.ranking import Standing
from biasvar.plots import _scales as scales
from biasvar.plots._series import HEAVY_LABEL, Series, draw_series, note_failures
from biasvar.plots._sheet import Drawn, Key, Panel, Target, show
from biasvar.plots._style import BLACK, GREY, LOOKS, SHADE, SMALL
from biasvar.plots._text import wrapped
from biasvar.plots._views import INFINITE_MEAN, At, Names, Selection, View, has_path, require_one_of
from biasvar.plots._winners import PLACES, place_of, standings, winners_panel

_MOST_ROWS = 24


def comparison(
    result: xr.DataTree,
    ax: Target = None,
    *,
    metric: str = "pred_error",
    kind: Literal["intervals", "winners", "both"] = "both",
    along: str | None = None,
    estimators: Names = None,
    at: At = None,
) -> Drawn:
    """Each estimator's error less the baseline's, with paired 95% intervals, and over a sweep a map of winners.

    A path stands at its best value. Without a baseline, the errors themselves are drawn. `along` names a swept
    key to draw curves against; by default one with five or more numeric levels, or any for two estimators.
    """
    chosen = Selection(result, estimators, at)
    loss = chosen.metric(metric)
    require_one_of("kind", kind, ("intervals", "winners", "both"))
    if paths := chosen.at.keys() - chosen.levels.keys():
        raise InputError(f"comparison takes each path at its best value. Leave {min(paths)} out of at.")
    names = chosen.having(lambda data: loss in data, most=_MOST_ROWS)
    if len(names) < 2:
        raise InputError(f"comparison needs two or more estimators that have {loss}. Add one.")
    if along is not None:
        require_one_of("swept key", along, (key for key in chosen.levels if key not in chosen.at))
    elif key := chosen.longest_key():
        long = len(chosen.levels[key]) > 4 and not isinstance(chosen.levels[key][0], str)
        along = key if len(names) == 2 or (long and len(names) <= len(LOOKS)) else None
    baseline = result.attrs["baseline"]
    baseline = baseline if baseline and loss in chosen.everyone[baseline] else ""
    panels = [] if kind == "winners" else _intervals(chosen, names, loss, baseline, along)
    if panels and kind == "both" and chosen.notes and chosen.notes[-1].endswith("sweep."):
        chosen.notes[-1] = chosen.notes[-1].replace("Showing", "The intervals show")
    if kind == "winners" or (kind == "both" and any(len(kept) > 1 for kept in chosen.positions.values())):
        panels.append(winners_panel(chosen, names, loss))
    if any(has_path(chosen.everyone[name]) for name in names):
        chosen.notes.append("A path stands at its best value, which no real analysis can know.")
    height = None if along else 0.85 + 0.17 * len(names)
    return show(
        chosen,
        panels,
        ax,
        columns=2,
        height=height,
        inches=5.0 if len(panels) == 1 and not along and kind != "winners" else None,
    )


def suits(chosen: Selection) -> bool:
    return len(chosen.names) > 2 or (len(chosen.names) == 2 and bool(chosen.longest_key()))


def _intervals(
    chosen: Selection, names: list[str], loss: str, baseline: str, along: str | None
) -> list[Panel]:
    shown, label = loss, LOSS_NAMES[loss]
    if baseline:
        shown, label = f"{loss}_diff", f"{label} less that of {chosen.view(baseline, {}).label}"
    if along:
        others = chosen.first(
            [name for name in names if name != baseline], len(LOOKS), "estimators as curves"
        )
        groups = [
            [chosen.across(name, cell, along, loss) for name in others] for cell in chosen.cells(4, along)
        ]
        return [Panel(views[0].cell_tags(), partial(_draw_curves, views, shown, label)) for views in groups]
    panels = []
    for cell in chosen.cells(6):
        (ranked,) = standings(chosen, names, loss, {key: [position] for key, position in cell.items()})
        points = {standing.name: standing.point for standing in ranked}
        views = [chosen.view(name, cell).at(points.get(name, 0)) for name in names]
        # No difference from an infinite mean is a number.
        meanless = baseline and (chosen.view(baseline, cell)["note"] == INFINITE_MEAN).any()
        axis = (loss, LOSS_NAMES[loss]) if meanless else (shown, label)
        panels.append(Panel(views[0].cell_tags(), partial(_draw_rows, views, ranked, *axis)))
    return panels


def _set_scale(ax: Axes, axis: Any, key: Key, series: Series, paired: bool) -> None:
    values = scales.finite(
        series.values, series.estimate - series.half_width, series.estimate + series.half_width
    )
    sizes = np.abs(scales.finite(series.estimate))
    if scales.signed(axis, values, 2 * float(np.median(sizes[sizes > 0])) if sizes.any() else 0):
        key.notes.append(scales.SIGNED_NOTE)
    if paired:
        (ax.axvline if axis is ax.xaxis else ax.axhline)(0, color=GREY, lw=0.6, zorder=1)


def _draw_curves(views: list[View], metric: str, label: str, ax: Axes, key: Key) -> None:
    _, levels, name = views[0].axis()
    x, joined = scales.horizontal(ax, levels, name), not scales.is_text(levels)
    _set_scale(ax, ax.yaxis, key, Series.joined(views, metric), metric.endswith("_diff"))
    for place, (view, look) in enumerate(zip(views, LOOKS, strict=False)):
        shift = 0 if joined else 0.7 * ((place + 0.5) / len(views) - 0.5)
        draw_series(ax, key, x + shift, Series.of(view, metric), look, view.title, joined)
        note_failures(key, view)
    if metric.endswith("_diff") and Series.joined(views, metric).infinite.any():
        key.notes.append("A difference has no mean where either error's mean is infinite.")
    ax.set_ylabel(label.replace(" less", "\nless"))


def _draw_rows(
    views: list[View], ranked: list[Standing], metric: str, label: str, ax: Axes, key: Key
) -> None:
    series = Series.joined(views, metric)
    _set_scale(ax, ax.xaxis, key, series, metric.endswith("_diff"))
    for words, style in PLACES.items():
        key.mark(words, ls="", **style)
    for row, view in enumerate(views):
        estimate, half_width = series.estimate[row], series.half_width[row]
        note_failures(key, view)
        if np.isnan(estimate):
            words = INFINITE_MEAN if series.infinite[row] else "no fit"
            ax.text(0.03, row, words, transform=ax.get_yaxis_transform(), va="center", size=SMALL, color=GREY)
            continue
        style = PLACES[place_of(view.name, ranked)] | ({"mfc": "white"} if series.heavy[row] else {})
        ax.hlines(row, estimate - half_width, estimate + half_width, color=BLACK, lw=0.9, zorder=4)
        ax.plot(estimate, row, ls="", label=view.label, **style)
        if series.heavy[row]:
            key.mark(HEAVY_LABEL, ls="", marker="o", mfc="white", ms=4)
    key.mark("paired 95% interval" if metric.endswith("_diff") else "95% interval", color=BLACK, lw=0.9)
    scales.named(ax.yaxis, [view.title for view in views])
    ax.set(ylim=(len(views) - 0.4, -0.6), xlabel=wrapped(label, 2.2, 8))
    ax.grid(axis="y", color=SHADE, lw=0.5)
    ax.set_axisbelow(True)
