"""Bias², variance and error along a path or a swept key."""

from functools import partial
from typing import Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._landmarks import draw_landmarks, path_axis
from biasvar.plots._series import Series, draw_series, note_failures
from biasvar.plots._sheet import Drawn, Key, Panel, Target, show
from biasvar.plots._style import BIAS, BLACK, ERROR, GREY, LOOKS, ORANGE, VARIANCE, Look
from biasvar.plots._text import LOSS_LABELS, axis_label
from biasvar.plots._views import At, Names, Selection, View, has_path, path_coordinates, require_one_of

Scale = Literal["log", "linear"] | None
_MOST_PANELS = 9


def tradeoff(
    result: xr.DataTree,
    ax: Target = None,
    *,
    metric: str | None = None,
    along: str | None = None,
    estimators: Names = None,
    at: At = None,
    scale: Scale = None,
    train: bool | None = None,
) -> Drawn:
    """Bias², variance and error: theory as lines, simulation as points with 95% intervals.

    Args:
        metric: `pred_error` or `mse`. By default the first, and both if there is only one curve of each.
        along: a swept key, or a unit of the path such as `df`. By default the path, else the longest sweep.
            Along a swept key, an estimator with a path stands at the value in `at`, else at its best.
        scale: `log` or `linear`; by default `log` where the error spans a wide range.
        train: whether to add the training error; by default where the truth is outside the model.
    """
    chosen, along = Selection(result, estimators, at), "lam" if along == "lambda" else along
    if scale is not None:
        require_one_of("scale", scale, ("log", "linear"))
    loss = chosen.metric(metric or "pred_error")
    groups = _groups(chosen, along, loss)
    both = metric is None and len(groups) == 1 and all(view.has("mse") for view in groups[0])
    train = "theta0" not in chosen.problem if train is None else train
    alone = len(groups) == 1
    panels = [
        Panel(
            views[0].tags() if views[0].along else views[0].cell_tags(),
            partial(_draw, chosen, views, each, along, scale, train and each == "pred_error", alone),
        )
        for views in groups
        for each in ([loss, "mse"] if both else [loss])
    ]
    return show(chosen, panels, ax, wide=len(groups[0]) > 5)


def suits(chosen: Selection) -> bool:
    return True


def _groups(chosen: Selection, along: str | None, loss: str) -> list[list[View]]:
    """For each panel, one view along something, or several estimators side by side."""
    scored = [name for name in chosen.names if loss in chosen.everyone[name]]
    units = {name: path_coordinates(chosen.everyone[name]) for name in scored}
    if along is not None:
        require_one_of(
            "swept key or path", along, [*chosen.levels, *(u for each in units.values() for u in each)]
        )
        if along in chosen.at:
            raise InputError(f"{along} is both the axis and in at. Leave it out of one.")
    free = [name for name in scored if has_path(chosen.everyone[name]) and not chosen.at.keys() & units[name]]
    if along not in chosen.levels and (paths := [name for name in free if along in (None, *units[name])]):
        names = chosen.first(paths, _MOST_PANELS, "estimators")
        cells = chosen.cells(_MOST_PANELS // len(names))
        return [[chosen.view(name, cell)] for cell in cells for name in names]
    if key := along if along in chosen.levels else chosen.longest_key():
        names = chosen.first(scored, _MOST_PANELS, "estimators")
        cells = chosen.cells(_MOST_PANELS // len(names), without=key)
        return [[chosen.across(name, cell, key, loss)] for cell in cells for name in names]
    names = chosen.first(scored, 20, "estimators")
    return [[chosen.point(name, cell, loss) for name in names] for cell in chosen.cells(_MOST_PANELS)]


def _draw(
    chosen: Selection,
    views: list[View],
    loss: str,
    along: str | None,
    scale: Scale,
    train: bool,
    alone: bool,
    ax: Axes,
    key: Key,
) -> None:
    view, prefix = views[0], "pred_" if loss == "pred_error" else ""
    on_path = bool(view.along) and view.along == view.path
    if on_path:
        unit, values, label = path_axis(view, along)
    elif view.along:
        unit, values, label = view.along, view[view.along], axis_label(view.along)
    else:
        unit, label = "", ""
        values = np.array([", ".join([each.label, *each.path_tags()]) for each in views], dtype=object)
    x, joined = scales.horizontal(ax, values, label), not scales.is_text(values)
    parts = [
        ("error", loss, ERROR),
        ("bias²", f"{prefix}bias2", BIAS),
        ("variance", f"{prefix}variance", VARIANCE),
    ]
    parts += [("training error", "train_error", LOOKS[3]._replace(color=ORANGE))] * train
    series = {name: _side_by_side(views, metric) for name, metric, _ in parts}
    noise = np.hstack([each.fact("noise_variance") for each in views]) if prefix else np.zeros(len(x))
    reference = _reference(chosen, view, loss) if on_path else None
    _set_height(ax, series, noise, reference[1] if reference else np.nan, scale)
    ax.set_ylabel(LOSS_LABELS[loss])

    for place, (name, _, look) in enumerate(parts):
        shift = 0 if joined else 0.2 * (place - (len(parts) - 1) / 2)
        draw_series(ax, key, x + shift, series[name], look, name, joined)
    if (series["error"].heavy | series["error"].infinite).any():
        median = np.hstack([each[f"{loss}_median"] for each in views])
        _draw_medians(ax, key, x if joined else x - 0.1 * (len(parts) - 1), median, series["error"])
    if prefix:
        _draw_noise(ax, key, x, noise, joined)
    if reference:
        _draw_reference(ax, key, *reference)
    if on_path:
        draw_landmarks(ax, key, view, unit, alone)
        _draw_minimum(ax, key, x, series["error"], view.guide(loss))
    for each in views:
        note_failures(key, each)


def _side_by_side(views: list[View], metric: str) -> Series:
    fields = zip(*(vars(Series.of(view, metric)).values() for view in views), strict=True)
    return Series(*(np.hstack(values) for values in fields))


def _set_height(ax: Axes, series: dict[str, Series], noise: Array, reference: float, scale: Scale) -> None:
    error = scales.finite(series["error"].values, reference)
    everything = scales.finite(error, *(each.values for each in series.values()))
    positive = error[error > 0] if (error > 0).any() else everything[everything > 0]
    if not len(positive):
        scales.linear(ax.yaxis)
        ax.set_ylim(-0.05, 1)
        return
    least = positive.min()
    top = min(
        max(everything.max(), *scales.finite(series["error"].estimate + series["error"].half_width, 0)),
        least * 1e12,
    )
    if scale == "log" or (scale is None and positive.max() > 6 * least):
        # Deep enough to show bias² and variance cross, and no deeper: they fall without end.
        excess = scales.finite(series["error"].best_known - noise)
        floor = max(excess[excess > 0].min(initial=least) / 10, least * 1e-4)
        scales.log_limits(ax, max(floor, everything[everything > 0].min() / 1.5), top)
    else:
        scales.linear(ax.yaxis)
        ax.set_ylim(-0.04 * top, 1.06 * top)


def _reference(chosen: Selection, view: View, loss: str) -> tuple[str, float, bool] | None:
    """The baseline's label, its error, and whether that is an unreliable average. For ridge, OLS stands in."""
    baseline = chosen.result.attrs["baseline"]
    if baseline and baseline != view.name and loss in chosen.everyone[baseline]:
        other = chosen.view(baseline, view.where).at(0)
        error = Series.of(other, loss)
        return other.label, float(error.best_known), bool(error.heavy & np.isnan(error.exact))
    if view.has(f"{loss}_vs_ols"):
        own, gap = (Series.of(view.at(view.points[-1]), metric) for metric in (loss, f"{loss}_vs_ols"))
        if np.isfinite(exact := own.exact - gap.exact):
            return "OLS", float(exact), False
        return "OLS", np.inf if gap.infinite else float(own.estimate - gap.estimate), bool(gap.heavy)
    return None


def _draw_reference(ax: Axes, key: Key, label: str, error: float, unreliable: bool) -> None:
    if np.isinf(error):
        key.notes.append(f"Where no line marks {label}, its mean error is infinite.")
    elif not np.isnan(error):
        words = f"error of {label}" + " (heavy tails: unreliable)" * unreliable
        key.add(
            ax.axhline(
                error, color=GREY, lw=0.8, ls=(0, (2, 1)) if unreliable else "-", zorder=1, label=words
            )
        )


def _draw_noise(ax: Axes, key: Key, x: Array, noise: Array, joined: bool) -> None:
    """The part of the prediction error that no estimator removes, as a floor."""
    style = {
        "color": "#000000",
        "alpha": 0.07,
        "lw": 0,
        "zorder": 0,
        "label": "noise σ², part of the prediction error",
    }
    bottom, order = ax.get_ylim()[0] if ax.get_yscale() == "log" else 0, np.argsort(x)
    if np.ptp(noise) == 0 and noise[0] > bottom:
        key.add(ax.axhspan(bottom, noise[0], **style))
    elif noise.max() > bottom:
        top = np.maximum(noise[order], bottom)
        key.add(ax.fill_between(x[order], bottom, top, **style) if joined else ax.bar(x, top, 1, **style)[0])


def _draw_medians(ax: Axes, key: Key, x: Array, median: Array, error: Series) -> None:
    if (rows := (error.heavy | error.infinite) & np.isfinite(median)).any():
        look = Look(BLACK, "", "+")
        key.add(
            ax.plot(
                x[rows], median[rows], ls="", marker=look.marker, color=look.color, ms=4, label="median error"
            )[0]
        )


def _draw_minimum(ax: Axes, key: Key, x: Array, error: Series, guide: Array) -> None:
    best = int(np.argmin(guide))
    if np.isfinite(error.best_known[best]) and not (error.heavy[best] and np.isnan(error.exact[best])):
        style = {"ls": "", "marker": "o", "ms": 8, "mfc": "none", "mec": BLACK, "mew": 0.8}
        key.add(ax.plot(x[best], error.best_known[best], label="least error", **style)[0])
