"""The figure `tradeoff`, which shows bias², variance and error along a path or a swept key.

Usually each estimator has a panel. Along the degrees of freedom, unlike methods share one (`_flexibility.py`).
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._results import catalogue
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._dominance import draw_landmarks
from biasvar.plots._flexibility import TRACE, beside_paths, on_common_axis
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, room, show
from biasvar.plots._series import Scale, Series, draw_series, note_failures
from biasvar.plots._styles import BIAS, BLACK, ERROR, GREEN, GREY, LOOKS, ORANGE, PAGE, VARIANCE, looks_at
from biasvar.plots._subset import At, Names, Subset, require_one_of
from biasvar.plots._text import written
from biasvar.plots._view import View

_METHODS_RANGE = 100  # from the least error to the top of the axis, where methods are compared
_PARTS = {"bias²": (0, (4, 1.5)), "variance": (0, (1, 1.2))}
_LOOKS = {
    "error": ERROR,
    "bias²": BIAS,
    "variance": VARIANCE,
    "training error": LOOKS[3]._replace(color=ORANGE),
}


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
    """Draw bias², variance and error: theory as lines, simulation as points with 95% intervals.

    Args:
        metric: `pred_error` or `mse`. By default the first, and both if there is only one curve of each.
        along: a swept key, or a unit of the path such as `df`. By default the path, else the longest sweep.
            Along a swept key, an estimator with a path stands at the value in `at`, else at its best.
            `df` also puts unlike methods in one panel, each over the trace of its smoother matrix. That is the
            default where paths stand beside an estimator whose features are swept.
        scale: `log` or `linear`; by default `log` where the error spans a wide range.
        train: whether to add the training error; by default where the truth is outside the model.
    """
    chosen = Subset(result, estimators, at)
    if scale is not None:
        require_one_of("scale", scale, ("log", "linear"))
    loss = chosen.loss(metric or chosen.main_loss)
    scored = [name for name in chosen.names if loss.name in chosen.everyone[name]]
    compare = (
        bool(beside_paths(chosen, scored, loss.name))
        if along is None
        else along == "df" and "df" not in chosen.at
    )
    if compare and (drawn := _compared(chosen, scored, loss, scale, ax)) is not None:
        return drawn
    along = chosen.checked_axis(along, scored)
    groups, losses = _groups(chosen, scored, along, loss.name, room(ax, 9, 3)), [loss]
    if metric is None and len(groups) == 1:
        others = (chosen.metrics[name] for name in catalogue.losses(chosen.result) if name != loss.name)
        losses += [info for info in others if all(view.has(info.name) for view in groups[0])]
    train = not {"theta0", "theta_inputs"} & set(chosen.problem) if train is None else train
    curves = [_Curves.of(chosen, views, each, train) for views in groups for each in losses]
    spans = np.array([each.span() for each in curves])
    one_cell = len({tuple(views[0].cell_tags()) for views in groups}) == 1
    one_scale_suits = spans[:, 2].max() < (100 if one_cell else 4) * spans[:, 2].min()
    if len(losses) == 1 and one_scale_suits:
        spans[:] = [*spans[:, :2].min(axis=0), *spans[:, 2:].max(axis=0)]
    panels = [
        Panel(
            each.views[0].tags() if each.views[0].along else each.views[0].cell_tags(),
            partial(_draw, each, along, scale, span, len(groups) == 1),
        )
        for each, span in zip(curves, spans, strict=True)
    ]
    crowded = len(groups[0]) > 5 or len(curves[0].noise) > 60
    return show(
        chosen,
        panels,
        ax,
        inches=PAGE if crowded else None,
        columns=1 if len(groups[0]) > 5 else None,
        height=3.0 if crowded and len(panels) == 1 else None,
    )


def suits(chosen: Subset) -> bool:
    """Return True, since every study has an error to split."""
    return True


def _groups(chosen: Subset, scored: list[str], along: str | None, loss: str, most: int) -> list[list[View]]:
    """Return the views of each panel: one along a path or a swept key, or several estimators side by side."""
    if paths := chosen.free_paths(scored, along):
        names = chosen.first(paths, most, "estimators")
        cells = chosen.cells(most // len(names))
        views = (chosen.view(name, cell) for cell in cells for name in names)
        return [[view if view.parameter else view.at(0)] for view in views]  # a sweep may take a path away
    if key := along if along in chosen.levels else chosen.longest_key():
        names = chosen.first(scored, most, "estimators")
        cells = chosen.cells(most // len(names), without=key)
        return [[chosen.across(name, cell, key, loss)] for cell in cells for name in names]
    names = chosen.first(scored, 20, "estimators")
    return [[chosen.point(name, cell, loss) for name in names] for cell in chosen.cells(most)]


@dataclass(frozen=True)
class _Curves:
    """What one panel shows of a loss: the error, its parts, and what they are compared with."""

    views: list[View]
    loss: MetricInfo
    series: dict[str, Series]
    labels: dict[str, str]  # of the series
    medians: Array  # where the mean error is unreliable or infinite
    noise: Array
    reference: tuple[str, float, bool] | None  # see `_reference`

    @classmethod
    def of(cls, chosen: Subset, views: list[View], loss: MetricInfo, train: bool) -> "_Curves":
        """Read the curves from these views. `train` adds the training error, if the loss includes the noise."""
        first, metrics = views[0], [loss.name, *loss.parts]
        noise = np.hstack([view.fact("noise_variance") for view in views])
        if train and loss.includes_noise:  # so that it is on the scale of the training error
            metrics.append("train_error")
        series = {name: Series.joined(views, metric) for name, metric in zip(_LOOKS, metrics, strict=False)}
        medians = np.hstack([view[f"{loss.name}_median"] for view in views])
        return cls(
            views=views,
            loss=loss,
            series=series,
            labels={
                name: written(name if name == "error" else chosen.labels.given(metric) or name)
                for name, metric in zip(series, metrics, strict=True)
            },
            medians=np.where(series["error"].heavy | series["error"].infinite, medians, np.nan),
            noise=noise if loss.includes_noise else np.zeros_like(noise),
            reference=_reference(chosen, first, loss.name)
            if first.along and first.along == first.path
            else None,
        )

    def span(self) -> tuple[float, float, float, float]:
        """Return the floor of a logarithmic axis, the least and the greatest error, and the top of the axis."""
        error = self.series["error"]
        errors = scales.finite(error.values, self.medians, self.reference[1] if self.reference else np.nan)
        everything = scales.finite(errors, *(each.values for each in self.series.values()))
        everything = everything[everything > 0] if (everything > 0).any() else np.ones(1)
        errors = errors[errors > 0] if (errors > 0).any() else everything
        least, excess = errors.min(), scales.finite(error.best_known - self.noise)
        # Deep enough to show bias² and variance cross, and no deeper: they fall without end.
        floor = max(excess[excess > 0].min(initial=least) / 10, least * 1e-4, everything.min() / 1.5)
        top = scales.finite(everything, error.estimate + error.half_width).max()
        return floor, least, errors.max(), min(top, least * 1e12)


def _draw(
    curves: _Curves,
    along: str | None,
    scale: Scale,
    span: Array,
    alone: bool,
    ax: Axes,
    legend: LegendEntries,
) -> None:
    """Draw one panel, with a y axis that holds `span`.

    `alone` says that the figure shows no other cell or estimator.
    """
    view, error = curves.views[0], curves.series["error"]
    if view.along:
        unit, values, label = view.axis(along)
    else:
        unit, values, label = "", np.array([each.title for each in curves.views], dtype=object), ""
    x, joined = scales.horizontal(ax, values, label), not scales.is_text(values)
    loss = curves.loss
    _vertical(ax, loss, scale, span)

    count = len(curves.series)
    shifts = np.zeros(count) if joined else scales.side_by_side(count, room=0.2 * count)
    for shift, (name, series) in zip(shifts, curves.series.items(), strict=True):
        draw_series(ax, legend, x + shift, series, _LOOKS[name], curves.labels[name], joined)
    if (rows := np.isfinite(curves.medians)).any():
        legend.add(
            ax.plot(x[rows] + shifts[0], curves.medians[rows], "+", color=GREEN, ms=4, label="median error")[
                0
            ]
        )
    _draw_noise(ax, legend, x, curves.noise, joined)
    if curves.reference:
        _draw_reference(ax, legend, *curves.reference)
    if view.along and view.along == view.path:
        draw_landmarks(ax, legend, view, unit, alone)
        _draw_minimum(ax, legend, x + shifts[0], error, view.best_step(loss.name))
    for each in curves.views:
        note_failures(legend, each)


def _vertical(ax: Axes, loss: MetricInfo, scale: Scale, span: Array) -> None:
    """Set the y axis's scale, limits and label, from a result of `_Curves.span`."""
    floor, least, greatest, top = span
    if scale == "log" or (scale is None and greatest > 6 * least):
        scales.log_limits(ax, floor, top)
    else:
        scales.linear(ax.yaxis)
        ax.set_ylim(-0.04 * top, 1.06 * top)
    ax.set_ylabel(f"{loss.label} E{loss.formula}" if loss.formula else loss.label)


def _compared(chosen: Subset, scored: list[str], loss: MetricInfo, scale: Scale, ax: Target) -> Drawn | None:
    """Draw unlike methods over their degrees of freedom, or return None if the result has no such methods."""
    if not (groups := on_common_axis(chosen, scored, loss.name, room(ax, 9, 2), len(LOOKS))):
        return None
    panels = [
        Panel(
            group[0].cell_tags(),
            partial(_draw_methods, [_Curves.of(chosen, [view], loss, False) for view in group], scale),
        )
        for group in groups
    ]
    return show(chosen, panels, ax, inches=PAGE, height=3.4 if len(panels) == 1 else None)


def _draw_methods(methods: list[_Curves], scale: Scale, ax: Axes, legend: LegendEntries) -> None:
    """Draw each method in a colour and a marker of its own. Its bias² and variance are thin lines."""
    traces = [np.atleast_1d(each.views[0][TRACE]) for each in methods]
    # Rounded, or the axis would not see that a projection's trace is a whole number.
    scales.horizontal(ax, np.concatenate(traces).round(9), "effective degrees of freedom, tr S")
    spans = np.array([each.span() for each in methods])
    least = spans[:, 1].min()
    # One method's worst fits must not flatten the region where the methods compete.
    top = min(spans[:, 3].max(), _METHODS_RANGE * least)
    _vertical(ax, methods[0].loss, scale, np.array([spans[:, 0].min(), least, spans[:, 2].max(), top]))
    looks = looks_at([each.views[0].position for each in methods])
    for each, x, look in zip(methods, traces, looks, strict=True):
        view, order = each.views[0], np.argsort(x)
        label = view.label if view.along else view.title
        draw_series(
            ax, legend, x, each.series["error"], look._replace(dashes="-"), label, joined=bool(view.along)
        )
        for part, dashes in _PARTS.items():
            series = each.series[part]
            values = np.where(np.isnan(series.exact), series.conditional, series.exact)[order]
            # A small marker on a few points tells the methods apart without colour.
            marks: dict[str, Any] = {"marker": look.marker, "ms": 2, "mew": 0, "markevery": 4}
            if view.along:
                shown = np.where(values > 0, values, np.nan)
                ax.plot(
                    x[order], shown, color=look.color, ls=dashes, lw=0.8, label=f"{label}, {part}", **marks
                )
                legend.mark(each.labels[part], ls=dashes, lw=0.8)
        note_failures(legend, view)
    _draw_noise(ax, legend, traces[0][:1], methods[0].noise[:1], joined=True)
    legend.notes.append("Solid lines and points are the error. Bias² and variance are from theory.")


def _reference(chosen: Subset, view: View, loss: str) -> tuple[str, float, bool] | None:
    """Return the baseline's label, its error, and whether that average is unreliable. For ridge, OLS stands in."""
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


def _draw_reference(ax: Axes, legend: LegendEntries, label: str, error: float, unreliable: bool) -> None:
    if np.isinf(error):
        legend.notes.append(f"Where no line marks {label}, its mean error is infinite.")
    elif not np.isnan(error):
        words = f"error of {label} (heavy tails: unreliable)" if unreliable else f"error of {label}"
        legend.add(
            ax.axhline(
                error, color=GREY, lw=0.8, ls=(0, (2, 2) if unreliable else (9, 3)), zorder=1, label=words
            )
        )


def _draw_noise(ax: Axes, legend: LegendEntries, x: Array, noise: Array, joined: bool) -> None:
    """Shade the part of the prediction error that no estimator removes, as a floor."""
    style: dict[str, Any] = {
        "color": BLACK,
        "alpha": 0.05,
        "lw": 0,
        "zorder": 0,
        "label": "irreducible noise σ²",
    }
    bottom, order = ax.get_ylim()[0] if ax.get_yscale() == "log" else 0, np.argsort(x)
    if np.ptp(noise) == 0 and noise[0] > bottom:
        legend.add(ax.axhspan(bottom, noise[0], **style))
    elif noise.max() > bottom:
        top = np.maximum(noise[order], bottom)
        legend.add(
            ax.fill_between(x[order], bottom, top, **style) if joined else ax.bar(x, top, 1, **style)[0]
        )


def _draw_minimum(ax: Axes, legend: LegendEntries, x: Array, error: Series, best: int) -> None:
    """Circle the error at the step `best`, unless that error is unknown or unreliable."""
    if np.isfinite(error.best_known[best]) and not (error.heavy[best] and np.isnan(error.exact[best])):
        style: dict[str, Any] = {"ls": "", "marker": "o", "ms": 8, "mfc": "none", "mec": BLACK, "mew": 0.8}
        legend.add(ax.plot(x[best], error.best_known[best], label="least error", **style)[0])
