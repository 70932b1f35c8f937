"""The figure `tradeoff`, which shows bias², variance and error along a path or a swept key.

Usually each estimator has a panel. Along the degrees of freedom, unlike methods share one (`_flexibility.py`).
Estimators without a path get stacked bars.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._results import catalogue
from biasvar._results.at import At, listed
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar._text.numbers import short_number
from biasvar.plots import _scales as scales
from biasvar.plots._dominance import draw_landmarks
from biasvar.plots._flexibility import TRACE, beside_paths, on_common_axis
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels, room
from biasvar.plots._series import (
    UNRELIABLE,
    Scale,
    Series,
    draw_bars,
    draw_series,
    note_failures,
    note_tails,
    visible,
)
from biasvar.plots._styles import (
    BIAS,
    BLACK,
    ERROR,
    GREEN,
    GREY,
    LOOKS,
    ORANGE,
    PAGE,
    SKY,
    VARIANCE,
    looks_at,
    on_slide,
    small,
    zoom,
)
from biasvar.plots._subset import Names, Subset, has_path, require_one_of
from biasvar.plots._text import wrapped, written
from biasvar.plots._view import View, Where

_RANGE = 1000  # from the least error to the top of the axis, at most
_METHODS_RANGE = 100  # the same where methods are compared
_BARS_RANGE = 10  # from the median error to the end of the axis of bars, at most
_THIN = {"bias2": (0, (4, 1.5)), "variance": (0, (1, 1.2))}
_NOISE: dict[str, Any] = {"color": BLACK, "alpha": 0.08, "lw": 0, "zorder": 0}
# The parts of the figure that are curves, each with its usual label and its look.
_CURVES = {
    "error": ("error", ERROR),
    "bias2": ("bias²", BIAS),
    "variance": ("variance", VARIANCE),
    "train": ("training error", LOOKS[3]._replace(color=ORANGE)),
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
    show: Names = None,
) -> Drawn:
    """Draw bias², variance and error: theory as lines, simulation as points with 95% intervals.

    Args:
        metric: one of the result's losses, such as `mse`. By default the main one, and on paper all of them if there
            is only one curve of each.
        along: a swept key, or a unit of the path such as `df`. By default the path, else the longest sweep.
            Along a swept key, an estimator with a path stands at the value in `at`, else at its best.
            `df` also puts unlike methods in one panel, each over the trace of its smoother matrix. That is the
            default where paths stand beside an estimator whose features are swept.
        scale: `log` or `linear`; by default `log` where the error spans a wide range.
        train: whether to add the training error; by default where the truth is outside the model.
        show: the parts to draw, such as `bias2` or `theory`. The axes stay as they are with all.
    """
    chosen = Subset(result, estimators, at)
    if scale is not None:
        require_one_of("scale", scale, ("log", "linear"))
    loss = chosen.loss(metric)
    if train and loss.name != catalogue.fitted_loss(result):
        raise InputError(f"the training error is not on the scale of {loss.name}. Leave train or metric out.")
    scored = [name for name in chosen.names if loss.name in chosen.everyone[name]]
    if show is not None and train is None and "train" in listed(show):
        train = True
    compare = (
        bool(beside_paths(chosen, scored, loss.name))
        if along is None
        else along == "df" and "df" not in chosen.at
    )
    if compare and not train and (groups := on_common_axis(chosen, scored, loss.name, room(ax, 9, 2))):
        methods = [[_Curves.of(chosen, [view], loss, False) for view in group] for group in groups]
        panels = [
            Panel(each[0].views[0].cell_tags(), partial(_draw_methods, each, scale)) for each in methods
        ]
        return draw_panels(
            chosen, panels, ax, inches=PAGE, height=3.4 if len(panels) == 1 else None, show=show
        )
    along = chosen.checked_axis(along, scored)
    groups, losses = _groups(chosen, scored, along, loss.name, room(ax, 9, 3)), [loss]
    if metric is None and len(groups) == 1 and room(ax, paper=2, slide=1) > 1:
        others = (
            chosen.metrics[name] for name in catalogue.leading_losses(chosen.result) if name != loss.name
        )
        losses += [info for info in others if all(view.has(info.name) for view in groups[0])]
    runs = [views for views in groups if views[0].along]
    if not runs and (train or scale == "log"):
        raise InputError("stacked bars have no training error and no log scale. Leave train and scale out.")
    train = not {"theta0", "theta_inputs"} & set(chosen.problem) if train is None else train
    curves = [_Curves.of(chosen, views, each, train) for views in runs for each in losses]
    spans = np.array([each.span() for each in curves]).reshape(-1, 4)
    one_cell = len({tuple(views[0].cell_tags()) for views in runs}) == 1
    if runs and len(losses) == 1 and spans[:, 2].max() < (100 if one_cell else 4) * spans[:, 2].min():
        spans[:] = [*spans[:, :2].min(axis=0), *spans[:, 2:].max(axis=0)]  # one scale for all panels
    if scale is None and len(losses) == 1 and any(_needs_log(loss, span) for span in spans):
        scale = "log"  # panels of one loss are compared by their shapes, so all are logarithmic or none
    panels = [
        Panel(each.views[0].tags(), partial(_draw, each, along, scale, span, len(runs) == 1))
        for each, span in zip(curves, spans, strict=True)
    ]
    own_row = len(runs) > 1 and not on_slide()
    bars = [
        _Curves.of(chosen, views, each, False) for views in groups for each in losses if not views[0].along
    ]
    ends = np.array([_end_of_bars(each.series["error"]) for each in bars])
    if bars and len(losses) == 1 and ends.max() < 4 * ends.min():
        ends[:] = ends.max()
    panels += [
        Panel(
            each.views[0].cell_tags(),
            partial(_draw_bars, each, end),
            0.7 + 0.2 * len(each.views) if own_row else None,
        )
        for each, end in zip(bars, ends, strict=True)
    ]
    crowded = len(panels) == 1 and (not runs or len(curves[0].noise) > 60)
    return draw_panels(chosen, panels, ax, inches=5.5 if crowded else None, show=show)


def suits(chosen: Subset) -> bool:
    """Return whether the study has an error to split, as all do unless a data function gives no truth."""
    return chosen.main_loss in catalogue.losses(chosen.result)


def _groups(chosen: Subset, scored: list[str], along: str | None, loss: str, most: int) -> list[list[View]]:
    """Return the views of each panel: one along a path or a swept key, or several estimators side by side."""
    paths = chosen.free_paths(scored, along)
    if paths and along is None and not any(has_path(chosen.everyone[name], 3) for name in paths):
        # Two values make no curve, so each gets a bar.
        views_by_cell = (
            [chosen.view(name, cell) for name in chosen.at_most(scored, 10)] for cell in chosen.cells(most)
        )
        return [
            [view.at(point) for view in views for point in chosen.asked(view) or view.points]
            for views in views_by_cell
        ]
    if paths:
        names, groups = chosen.at_most(paths), []
        # One single fit is a line across each path. More need the bars, for which a slide has room beside one path.
        single = [name for name in scored if name not in paths]
        with_bars = len(single) > 1 and along is None and (len(names) == 1 or not on_slide())
        for cell in chosen.cells(most // (len(names) + with_bars)):
            views = (view for name in names for view in chosen.runs(name, cell, along))
            groups += [
                [view if view.parameter else view.at(0)] for view in views
            ]  # a sweep may take a path away
            groups += [_single_fits(chosen, scored, cell, loss)] if with_bars else []
        return groups
    if key := along if along in chosen.levels else chosen.longest_key():
        names = chosen.at_most(scored, 12)
        cells = chosen.cells(most // len(names), without=key)
        return [[chosen.across(name, cell, key, loss)] for cell in cells for name in names]
    return [_single_fits(chosen, scored, cell, loss) for cell in chosen.cells(most)]


def _single_fits(chosen: Subset, names: list[str], cell: Where, loss: str) -> list[View]:
    """Return the fits that get a bar each. A path gives its values in `at`, or else its best."""
    if chosen.free_paths(names, None):
        chosen.note_best_point(chosen.metrics[loss])
    return [view for name in chosen.at_most(names, 20) for view in chosen.points(name, cell, loss)]


@dataclass(frozen=True)
class _Curves:
    """What one panel shows of a loss: the error, its parts, and what they are compared with."""

    views: list[View]
    loss: MetricInfo
    series: dict[str, Series]  # by part of the figure
    labels: dict[str, str]  # of the series
    medians: Array  # where the mean error is unreliable or infinite
    noise: Array
    noise_label: str
    reference: tuple[str, float, bool] | None  # see `_reference`

    @classmethod
    def of(cls, chosen: Subset, views: list[View], loss: MetricInfo, train: bool) -> "_Curves":
        """Read the curves from these views. `train` adds the training error, if that measures the same loss."""
        first, metrics = views[0], [loss.name, *loss.parts]
        floor = (
            f"{loss.name}_irreducible" if f"{loss.name}_irreducible" in chosen.problem else "noise_variance"
        )
        noise, fitted = np.hstack([view.fact(floor) for view in views]), catalogue.fitted_loss(chosen.result)
        words = {name: word for name, (word, _) in _CURVES.items()} | {"bias2": loss.bias_word}
        if train and loss.name == fitted:
            metrics.append("train_error")
        series = {name: Series.joined(views, metric) for name, metric in zip(_CURVES, metrics, strict=False)}
        medians = np.hstack([view[f"{loss.name}_median"] for view in views])
        return cls(
            views=views,
            loss=loss,
            series=series,
            labels={
                name: written((name != "error" and chosen.labels.given(metric)) or words[name])
                for name, metric in zip(series, metrics, strict=True)
            },
            medians=np.where(series["error"].heavy | series["error"].infinite, medians, np.nan),
            noise=noise if loss.includes_noise else np.zeros_like(noise),
            noise_label="noise σ²" if fitted == "pred_error" else "irreducible error",
            reference=_reference(chosen, first, loss.name)
            if first.along and first.along == first.path
            else None,
        )

    def span(self) -> tuple[float, float, float, float]:
        """Return the floor of a logarithmic axis, the least and the greatest error, and the top of the axis.

        They follow the error and its two parts. The baseline counts only if it is near them.
        """
        error = self.series["error"]
        errors = scales.finite(error.values, self.medians)
        if self.reference and len(errors) and errors.min() / 3 < self.reference[1] < 3 * errors.max():
            errors = np.append(errors, self.reference[1])
        everything = scales.finite(errors, self.series["bias2"].values, self.series["variance"].values)
        everything = everything[everything > 0] if (everything > 0).any() else np.ones(1)
        errors = errors[errors > 0] if (errors > 0).any() else everything
        least, excess = errors.min(), scales.finite(error.best_known - self.noise)
        # Deep enough to show bias² and variance cross, and no deeper: they fall without end.
        floor = max(excess[excess > 0].min(initial=least) / 10, least * 1e-4, everything.min() / 1.5)
        top = scales.finite(everything, error.estimate + error.half_width).max()
        return floor, least, errors.max(), min(top, least * _RANGE)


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
    unit, values, label = view.axis(along)
    x, joined = scales.horizontal(ax, values, label), not scales.is_text(values)
    _vertical(ax, curves.loss, scale, span)
    shifts = scales.side_by_side(len(curves.series), room=0 if joined else 0.7)
    for shift, (name, series) in zip(shifts, curves.series.items(), strict=True):
        if name in ("bias2", "variance") and np.isnan([series.estimate, series.exact]).all():
            continue  # the error cannot be split
        with legend.part(ax, name):
            draw_series(ax, legend, x + shift, series, _CURVES[name][1], curves.labels[name], joined)
    with legend.part(ax, "error"):
        if np.isfinite(curves.medians).any():
            rows = np.isfinite(curves.medians)
            with legend.part(ax, "simulation"):
                style: dict[str, Any] = {"color": GREEN, "ms": 4, "label": "median error"}
                legend.add(ax.plot(x[rows] + shifts[0], curves.medians[rows], "+", **style)[0])
        if view.along == view.path:
            _draw_minimum(ax, legend, x + shifts[0], error, view.best_step(curves.loss.name))
    _draw_noise(ax, legend, x, curves.noise, curves.noise_label, joined)
    if curves.reference:
        _draw_reference(ax, legend, *curves.reference)
    if view.along == view.path:
        draw_landmarks(ax, legend, view, unit, alone)
    note_failures(legend, view)


def _end_of_bars(error: Series) -> float:
    """Return where an axis of bars ends, which is past every error but one that dwarfs the others."""
    sizes = scales.finite(error.values, error.estimate + error.half_width)
    return float(1.05 * min(sizes.max(), _BARS_RANGE * np.median(sizes))) if sizes.any() else 1.0


def _draw_bars(curves: _Curves, end: float, ax: Axes, legend: LegendEntries) -> None:
    """Draw a bar for each fit, which stacks the noise, bias² and the variance. The error is marked at its end."""
    error, rows = curves.series["error"], np.arange(len(curves.views))
    left = np.where(np.isfinite(error.estimate), np.nan_to_num(curves.noise, posinf=np.inf), 0)
    if left.any():
        with legend.part(ax, "noise"):
            legend.marks[curves.noise_label] = ax.barh(rows, left, 0.65, label=curves.noise_label, **_NOISE)[
                0
            ]
    for name in ("bias2", "variance"):
        if np.isnan(curves.series[name].estimate).all():
            continue
        # An estimate of a bias² of 0 may be a little negative.
        widths, label = np.nan_to_num(curves.series[name].estimate).clip(0, end), curves.labels[name]
        with legend.part(ax, name):
            bars = ax.barh(rows, widths, 0.65, left=left, color=_CURVES[name][1].color, lw=0, label=label)
            legend.series.setdefault(label, bars[0])
        left = left + widths
    with legend.part(ax, "error"):
        # Under a prior, the simulation gives only the sum of the two.
        unsplit = np.isnan(curves.series["variance"].estimate) & np.isfinite(error.estimate + curves.noise)
        if unsplit.any():
            label = f"{curves.labels['bias2']} + {curves.labels['variance']}"
            widths = (error.estimate - left)[unsplit].clip(0, end)
            bars = ax.barh(rows[unsplit], widths, 0.65, left=left[unsplit], color=SKY, lw=0, label=label)
            legend.series.setdefault(label, bars[0])
        with legend.part(ax, "simulation"):
            low, high = error.estimate - error.half_width, error.estimate + error.half_width
            draw_bars(ax, np.stack([low, rows, high, rows], axis=1), color=BLACK, lw=0.9, zorder=3)
            (points,) = ax.plot(error.estimate, rows, "o", color=BLACK, mew=0, label="error, simulated")
            legend.series.setdefault("error", points)
        if np.isfinite(error.exact).any():
            with legend.part(ax, "theory"):
                (marks,) = ax.plot(error.exact, rows, "|", color=BLACK, ms=10, label="error, exact")
                legend.marks.setdefault("theory", marks)
    names = []
    for view, estimate in zip(curves.views, error.estimate, strict=True):
        remarks = [
            note_tails(view, curves.loss.name)
            or (f"error {short_number(estimate)}" if estimate > end else "")
        ]
        # Leaving out the separated data sets shortens a bar, so it must not pass for a like comparison.
        if view["separated"] > 0:
            remarks.append(f"no estimate in {short_number(100 * float(view['separation']))}%")
        remark = ", ".join(filter(None, remarks))
        names.append(f"{view.title} ({remark})" if remark else view.title)
        note_failures(legend, view)
    scales.named(ax.yaxis, names, 2.2)
    scales.linear(ax.xaxis)
    ax.set(xlim=(0, end), ylim=(len(rows) - 0.4, -0.6), xlabel=curves.loss.label)
    legend.notes.append("Each row is simulated, and its point is the error with a 95% interval.")


def _needs_log(loss: MetricInfo, span: Array) -> bool:
    """Return whether a linear axis would flatten the curves. `span` is a result of `_Curves.span`."""
    _, least, greatest, _ = span
    # Most of a log loss is irreducible, and dwarfs its bias and variance.
    return bool(greatest > 6 * least or loss.name == "log_loss")


def _vertical(ax: Axes, loss: MetricInfo, scale: Scale, span: Array) -> None:
    """Set the y axis's scale, limits and label, from a result of `_Curves.span`."""
    floor, _, _, top = span
    if scale == "log" or (scale is None and _needs_log(loss, span)):
        scales.log_limits(ax, floor, top)
    else:
        scales.linear(ax.yaxis)
        ax.set_ylim(-0.04 * top, 1.06 * top)
    ax.set_ylabel(f"{loss.label} E{loss.formula}" if loss.formula else loss.label)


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
        with legend.part(ax, "error"):
            solid = look._replace(dashes="-")
            draw_series(ax, legend, x, each.series["error"], solid, label, joined=bool(view.along))
        legend.parts.pop(label, None)  # its colour serves the other parts too
        for part, dashes in _THIN.items() if view.along else ():
            series = each.series[part]
            values = np.where(np.isnan(series.exact), series.conditional, series.exact)[order]
            # A small marker on a few points tells the methods apart without colour.
            style: dict[str, Any] = {
                "color": look.color,
                "marker": look.marker,
                "ms": 2,
                "mew": 0,
                "markevery": 4,
            }
            with legend.part(ax, "theory"), legend.part(ax, part):
                words = each.labels[part]
                ax.plot(x[order], visible(ax, values), ls=dashes, lw=0.8, label=f"{label}, {words}", **style)
                legend.mark(words, ls=dashes, lw=0.8)
        note_failures(legend, view)
    _draw_noise(ax, legend, traces[0][:1], methods[0].noise[:1], methods[0].noise_label, joined=True)
    legend.notes.append("Solid lines and points are the error. Bias² and variance are from theory.")


def _reference(chosen: Subset, view: View, loss: str) -> tuple[str, float, bool] | None:
    """Return the baseline's label, its error, and whether that average is unreliable.

    If only one estimator has no path, that is taken. Without either, ridge has OLS.
    """
    single = [name for name in chosen.names if not has_path(chosen.everyone[name])]
    baseline = single[0] if len(single) == 1 else chosen.result.attrs["baseline"]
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
    """Draw the baseline's error as a level line that bears its name, or say in the caption why there is none."""
    bottom, top = ax.get_ylim()
    if np.isinf(error):
        legend.notes.append(f"Where no line marks {label}, its mean error is infinite.")
    elif bottom <= error <= top:
        with legend.part(ax, "baseline"):
            ax.axhline(error, color=GREY, lw=0.8, ls=(0, (9, 3)), zorder=1, label=f"error of {label}")
            words = wrapped(f"{label} ({UNRELIABLE})" if unreliable else label, 1.3 * zoom(), small(), 1)
            place: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "ha": "right", "va": "bottom"}
            ax.text(1, error, words, color=GREY, size=small(), **place)
    elif not np.isnan(error):
        legend.notes.append(f"Where no line marks {label}, its error is off the axis.")


def _draw_noise(ax: Axes, legend: LegendEntries, x: Array, noise: Array, label: str, joined: bool) -> None:
    """Shade the part of the prediction error that no estimator removes, as a floor."""
    bottom, order = ax.get_ylim()[0] if ax.get_yscale() == "log" else 0, np.argsort(x)
    style: dict[str, Any] = _NOISE | {"label": label}
    with legend.part(ax, "noise"):
        if np.ptp(noise) == 0 and noise[0] > bottom:
            legend.add(ax.axhspan(bottom, noise[0], **style))
        elif noise.max() > bottom:
            top = np.maximum(noise[order], bottom)
            floor = (
                ax.fill_between(x[order], bottom, top, **style) if joined else ax.bar(x, top, 1, **style)[0]
            )
            legend.marks[label] = floor


def _draw_minimum(ax: Axes, legend: LegendEntries, x: Array, error: Series, best: int) -> None:
    """Circle the error at the step `best`, unless that error is unknown or unreliable."""
    if np.isfinite(error.best_known[best]) and not (error.heavy[best] and np.isnan(error.exact[best])):
        style: dict[str, Any] = {"ls": "", "marker": "o", "ms": 8, "mfc": "none", "mec": BLACK, "mew": 0.8}
        ax.plot(x[best], error.best_known[best], label="least error", **style)
        legend.notes.append("A ring marks the least error on the grid.")
