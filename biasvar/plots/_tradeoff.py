"""The figure `tradeoff`, which shows bias², variance and error along a path or a swept key.

Usually each estimator has a panel. Along the degrees of freedom, unlike methods share one (`_flexibility.py`).
Single fits get stacked bars.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from biasvar._errors import InputError
from biasvar._results import catalogue
from biasvar._results.at import At, listed
from biasvar._results.catalogue import VS_OLS
from biasvar._results.estimates import Estimates
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar._text.numbers import short_number
from biasvar.plots import _scales as scales
from biasvar.plots._dominance import draw_landmarks
from biasvar.plots._flexibility import TRACE, beside_paths, on_common_axis
from biasvar.plots._marks import (
    Scale,
    draw_bars,
    draw_estimates,
    draw_guide,
    interval,
    note_failures,
    theory_of,
    values_of,
    visible,
)
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import UNRELIABLE, Pick, along_key, along_path, in_cell, single_fits
from biasvar.plots._styles import (
    BIAS,
    BLACK,
    ERROR,
    GREEN,
    LOOKS,
    ORANGE,
    PAGE,
    SKY,
    VARIANCE,
    on_slide,
)
from biasvar.plots._subset import Names, Subset, has_path, require_one_of
from biasvar.plots._text import written

_RANGE = 1000  # from the least error to the top of the axis, at most
_METHODS_RANGE = 100  # the same where methods are compared
_BARS_RANGE = 10  # from the median error to the end of the axis of bars, at most
_MOST_NOISE = 0.6  # the share of an axis of bars that the noise may take
_THIN = {"bias2": (0, (4, 1.5)), "variance": (0, (1, 1.2))}
_NOISE: dict[str, Any] = {"color": BLACK, "alpha": 0.08, "lw": 0, "zorder": 0}
_LOOKS = {"error": ERROR, "bias2": BIAS, "variance": VARIANCE, "train": LOOKS[3]._replace(color=ORANGE)}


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
        along: a swept key, or a unit of the path such as `df`. By default the path, else the longest sweep, unless
            several estimators would have only a few levels each: those get bars in each cell.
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
    by_trace = (
        beside_paths(chosen, scored, loss.name) if along is None else along == "df" and "df" not in chosen.at
    )
    if by_trace and not train and (groups := on_common_axis(chosen, scored, loss.name, room(ax, 9, 2))):
        panels = [Panel(picks[0].cell_tags(), partial(_draw_methods, picks, loss, scale)) for picks in groups]
        return draw_panels(
            chosen, panels, ax, inches=PAGE, height=3.4 if len(panels) == 1 else None, show=show
        )

    along = chosen.checked_axis(along, scored)
    needs_curves = bool(train or scale == "log")
    series, single = _picks(chosen, scored, along, loss.name, room(ax, 9, 3), needs_curves)
    if needs_curves and not series:
        raise InputError("stacked bars have no training error and no log scale. Leave train and scale out.")
    losses = [loss]
    if metric is None and len(series) + len(single) == 1 and room(ax, paper=2, slide=1) > 1:
        others = (name for name in catalogue.leading_losses(chosen.result) if name != loss.name)
        losses += [
            chosen.metrics[name] for name in others if all(pick.has(name) for pick in series or single[0])
        ]
    train = not {"theta0", "theta_inputs"} & set(chosen.problem) if train is None else train
    panels = _curve_panels(series, losses, along, scale, train)
    panels += _bar_panels(single, losses, own_rows=len(series) > 1 and not on_slide())
    crowded = len(panels) == 1 and (not series or len(series[0].steps) > 60)
    height = None if series or len(single) == 1 else 0.9 + 0.17 * len(single[0])
    # With two estimators, two columns make each row a cell.
    columns = 2 if len({pick.name for pick in series}) == 2 and not single else None
    return draw_panels(
        chosen, panels, ax, columns=columns, inches=5.5 if crowded else None, height=height, show=show
    )


def suits(chosen: Subset) -> bool:
    """Return whether the study has an error to split, as all do unless a data function gives no truth."""
    return chosen.main_loss in catalogue.losses(chosen.result)


# What to draw


def _picks(
    chosen: Subset, scored: list[str], along: str | None, loss: str, most: int, needs_curves: bool
) -> tuple[list[Pick], list[list[Pick]]]:
    """Return the series that get a panel of curves each, and the groups of single fits that get a panel of bars."""
    paths = chosen.free_paths(scored, along)
    if paths and along is None and not any(has_path(chosen.everyone[name], 3) for name in paths):
        # Two values make no curve, so each gets a bar.
        names = chosen.at_most(scored, 10)
        cells = ([in_cell(chosen, name, cell) for name in names] for cell in chosen.cells(most))
        return [], [
            [pick.at(step) for pick in picks for step in pick.asked() or pick.steps] for picks in cells
        ]
    if paths:
        names = chosen.at_most(paths)
        # One single fit is a line across each path. More need the bars, for which a slide has room beside one path.
        with_bars = len(scored) > len(paths) + 1 and along is None and (len(names) == 1 or not on_slide())
        cells_shown = chosen.cells(most // (len(names) + with_bars))
        picks = [
            pick for cell in cells_shown for name in names for pick in along_path(chosen, name, cell, along)
        ]
        single = [[pick.at(0)] for pick in picks if not pick.parameter]  # a sweep may take a path away
        single += [_single_fits(chosen, scored, cell, loss) for cell in cells_shown if with_bars]
        return [pick for pick in picks if pick.parameter], single
    if key := chosen.axis_key(along):
        # A few levels make no curve, and a panel for each estimator would keep apart those that are to be compared.
        makes_curves = chosen.is_numeric(key) and len(chosen.levels[key]) > 3
        if makes_curves or needs_curves or along == key or len(scored) == 1:
            names = chosen.at_most(scored, 12)
            cells_shown = chosen.cells(most // len(names), without=key)
            return [along_key(chosen, name, cell, key, loss) for cell in cells_shown for name in names], []
        most = 2 * most // 3  # the estimators' names need room too
    return [], [_single_fits(chosen, scored, cell, loss) for cell in chosen.cells(most)]


def _single_fits(chosen: Subset, names: list[str], cell: int, loss: str) -> list[Pick]:
    """Return the fits that get a bar each. A path gives its values in `at`, or else its best."""
    if chosen.free_paths(names):
        chosen.note_best_point(loss)
    return [pick for name in chosen.at_most(names, 20) for pick in single_fits(chosen, name, cell, loss)]


def _parts(pick: Pick, loss: MetricInfo, train: bool = False) -> dict[str, tuple[str, Estimates]]:
    """Return the label and the estimates of the error, its bias² and its variance, by part of the figure.

    `train` adds the training error, if that measures the same loss.
    """
    bias2, variance = loss.parts
    metrics = {"bias2": (bias2, loss.bias_word), "variance": (variance, "variance")}
    if train and loss.name == catalogue.fitted_loss(pick.chosen.result):
        metrics["train"] = ("train_error", "training error")
    return {"error": ("error", pick.estimates(loss.name))} | {
        part: (written(pick.chosen.labels.given(metric) or words), pick.estimates(metric))
        for part, (metric, words) in metrics.items()
    }


def _noise(pick: Pick, loss: MetricInfo) -> tuple[str, Array]:
    """Return the label and the values of the part of the loss that no estimator removes."""
    own = f"{loss.name}_irreducible"
    values = pick.fact(own if own in pick.chosen.problem else "noise_variance")
    label = "noise σ²" if catalogue.fitted_loss(pick.chosen.result) == "pred_error" else "irreducible error"
    return label, values if loss.includes_noise else np.zeros_like(values)


def _medians(pick: Pick, loss: MetricInfo) -> Array:
    """Return the median error where its mean is unreliable or infinite, and NaN elsewhere."""
    return np.where(pick.estimates(loss.name).note != "", pick[f"{loss.name}_median"], np.nan)


# The y axis of curves


class _Span(NamedTuple):
    """What a y axis must hold."""

    floor: float  # where it starts if it is logarithmic
    least: float  # of the error
    greatest: float
    top: float

    def needs_log(self, loss: MetricInfo) -> bool:
        """Return whether a linear axis would flatten the curves. Most of a log loss is irreducible, and always does."""
        return self.greatest > 6 * self.least or loss.name == "log_loss"


def _span(pick: Pick, loss: MetricInfo) -> _Span:
    """Return the span of the error and its two parts. The baseline counts only if it is near them."""
    error, *parts = (found for _, found in _parts(pick, loss).values())
    errors = scales.finite(values_of(error), _medians(pick, loss))
    reference = _reference(pick, loss.name)
    if reference and len(errors) and errors.min() / 3 < reference[1] < 3 * errors.max():
        errors = np.append(errors, reference[1])
    everything = scales.positive(scales.finite(errors, values_of(*parts)))
    errors = errors[errors > 0] if (errors > 0).any() else everything
    least, excess = errors.min(), scales.finite(error.best_known - _noise(pick, loss)[1])
    # Deep enough to show bias² and variance cross, and no deeper: they fall without end.
    floor = max(excess[excess > 0].min(initial=least) / 10, least * 1e-4, everything.min() / 1.5)
    top = scales.finite(everything, interval(error)[1]).max()
    return _Span(floor, least, errors.max(), min(top, least * _RANGE))


def _union(spans: list[_Span]) -> _Span:
    floors, leasts, greatests, tops = zip(*spans, strict=True)
    return _Span(min(floors), min(leasts), max(greatests), max(tops))


def _set_y_axis(ax: Axes, loss: MetricInfo, scale: Scale, span: _Span) -> None:
    if scale == "log" or (scale is None and span.needs_log(loss)):
        scales.log_limits(ax, span.floor, span.top)
    else:
        ax.set_ylim(-0.04 * span.top, 1.06 * span.top)
    ax.set_ylabel(f"{loss.label} E{loss.formula}" if loss.formula else loss.label)


# Curves


def _curve_panels(
    series: list[Pick], losses: list[MetricInfo], along: str | None, scale: Scale, train: bool
) -> list[Panel]:
    """Return a panel for each series and loss. Those of one loss share a y axis if their errors are of one size."""
    shown = [(pick, loss) for pick in series for loss in losses]
    spans = [_span(pick, loss) for pick, loss in shown]
    if series and len(losses) == 1:
        one_cell = len({tuple(pick.cell_tags()) for pick in series}) == 1
        if _union(spans).greatest < (100 if one_cell else 4) * min(span.greatest for span in spans):
            spans = [_union(spans)] * len(spans)
        if scale is None and any(span.needs_log(losses[0]) for span in spans):
            scale = "log"  # the panels are compared by their shapes, so all are logarithmic or none
    return [
        Panel(pick.tags(), partial(_draw_curves, pick, loss, along, scale, span, train, len(series) == 1))
        for (pick, loss), span in zip(shown, spans, strict=True)
    ]


def _draw_curves(
    pick: Pick,
    loss: MetricInfo,
    along: str | None,
    scale: Scale,
    span: _Span,
    train: bool,
    alone: bool,
    ax: Axes,
    legend: LegendEntries,
) -> None:
    """Draw one series. `alone` says that the figure shows no other cell or estimator."""
    parts, (unit, values, words) = _parts(pick, loss, train), pick.axis(along)
    places, joined = scales.shared_horizontal(ax, [values] * len(parts), words)
    _set_y_axis(ax, loss, scale, span)
    for x, (part, (label, found)) in zip(places, parts.items(), strict=True):
        if part in ("bias2", "variance") and np.isnan([found.estimate, found.exact]).all():
            continue  # the error cannot be split
        with legend.part(ax, part):
            draw_estimates(ax, legend, x, found, _LOOKS[part], label, joined=joined)
    with legend.part(ax, "error"):
        if (rows := np.isfinite(medians := _medians(pick, loss))).any():
            with legend.part(ax, "simulation"):
                legend.add(
                    *ax.plot(places[0][rows], medians[rows], "+", color=GREEN, ms=4, label="median error")
                )
        if pick.along == pick.path:
            best = pick.best_step(loss.name)
            _draw_minimum(ax, legend, places[0][best], parts["error"][1].at(best))
    _draw_noise(ax, legend, places[0] if joined else np.arange(len(values)), *_noise(pick, loss), joined)
    if reference := _reference(pick, loss.name):
        with legend.part(ax, "baseline"):
            _draw_reference(ax, legend, *reference)
    if pick.along == pick.path:
        draw_landmarks(ax, legend, pick, unit, alone)
    note_failures(legend, pick)


def _draw_methods(picks: list[Pick], loss: MetricInfo, scale: Scale, ax: Axes, legend: LegendEntries) -> None:
    """Draw each method over tr S, in a colour and a marker of its own. Its bias² and variance are thin lines."""
    traces = [np.atleast_1d(pick[TRACE]) for pick in picks]
    # Rounded, or the axis would not see that a projection's trace is a whole number.
    scales.horizontal(ax, np.concatenate(traces).round(9), "effective degrees of freedom, tr S")
    span = _union([_span(pick, loss) for pick in picks])
    # One method's worst fits must not flatten the region where the methods compete.
    _set_y_axis(ax, loss, scale, span._replace(top=min(span.top, _METHODS_RANGE * span.least)))
    for pick, x, look in zip(
        picks, traces, picks[0].chosen.looks([pick.name for pick in picks]), strict=True
    ):
        parts, order, label = _parts(pick, loss), np.argsort(x), pick.label if pick.along else pick.title
        # Outside any part, since its colour serves them all.
        legend.name(
            label, Line2D([], [], color=look.color, ls="-" if pick.along else "", marker=look.marker, ms=3.2)
        )
        with legend.part(ax, "error"):
            solid = look._replace(dashes="-")
            draw_estimates(ax, legend, x, parts["error"][1], solid, label, joined=bool(pick.along))
            legend.note("The heavier marks of each colour are the error.")
        # A small marker on a few points tells the methods apart without colour.
        style: dict[str, Any] = {
            "color": look.color,
            "marker": look.marker,
            "ms": 2,
            "mew": 0,
            "markevery": 4,
        }
        for part, dashes in _THIN.items() if pick.along else ():
            words, found = parts[part]
            with legend.part(ax, "theory"), legend.part(ax, part):
                y = visible(ax, theory_of(found))
                ax.plot(x[order], y[order], ls=dashes, lw=0.8, label=f"{label}, {words}", **style)
                legend.mark(words, ls=dashes, lw=0.8)
                legend.note("Thin lines are from theory.")
        note_failures(legend, pick)
    _draw_noise(ax, legend, traces[0][:1], *_noise(picks[0].at(0), loss), joined=True)


def _reference(pick: Pick, loss: str) -> tuple[str, float, bool] | None:
    """Return the label of a path's baseline, its error, and whether that average is unreliable.

    If only one estimator has no path, that is taken. Without either, ridge has OLS.
    """
    if not pick.along or pick.along != pick.path:
        return None
    chosen = pick.chosen
    single = [name for name in chosen.names if not has_path(chosen.everyone[name])]
    baseline = single[0] if len(single) == 1 else chosen.result.attrs["baseline"]
    if baseline and baseline != pick.name and loss in chosen.everyone[baseline]:
        error = in_cell(chosen, baseline, pick.cell[0]).at(0).estimates(loss)
        return chosen.label(baseline), float(error.best_known), bool(error.heavy & np.isnan(error.exact))
    if pick.has(loss + VS_OLS):
        own, gap = (pick.at(-1).estimates(metric) for metric in (loss, loss + VS_OLS))
        if np.isfinite(exact := own.exact - gap.exact):
            return "OLS", float(exact), False
        return "OLS", np.inf if gap.infinite else float(own.estimate - gap.estimate), bool(gap.heavy)
    return None


def _draw_reference(ax: Axes, legend: LegendEntries, label: str, error: float, unreliable: bool) -> None:
    """Draw the baseline's error as a level line, or say in the caption why there is none."""
    bottom, top = ax.get_ylim()
    if np.isinf(error):
        legend.note(f"Where no line marks {label}, its mean error is infinite.")
    elif bottom <= error <= top:
        words = f"error of {label} ({UNRELIABLE})" if unreliable else f"error of {label}"
        legend.add(draw_guide(ax.yaxis, error, lw=0.8, ls=(0, (9, 3)), label=words))
    elif not np.isnan(error):
        legend.note(f"Where no line marks {label}, its error is off the axis.")


def _draw_noise(ax: Axes, legend: LegendEntries, x: Array, label: str, noise: Array, joined: bool) -> None:
    """Shade the part of the prediction error that no estimator removes, as a floor."""
    bottom, order = ax.get_ylim()[0] if ax.get_yscale() == "log" else 0, np.argsort(x)
    if not noise.max() > bottom:
        return
    with legend.part(ax, "noise"):
        if np.ptp(noise) == 0:
            legend.add(ax.axhspan(bottom, noise.max(), label=label, **_NOISE))
        elif joined:
            legend.add(
                ax.fill_between(x[order], bottom, np.maximum(noise[order], bottom), label=label, **_NOISE)
            )
        else:
            legend.add(ax.bar(x, np.maximum(noise, bottom), 1, label=label, **_NOISE)[0], label=label)


def _draw_minimum(ax: Axes, legend: LegendEntries, x: float, error: Estimates) -> None:
    """Circle one fit's error, unless that is unknown or unreliable."""
    if np.isfinite(error.best_known) and not (error.heavy and np.isnan(error.exact)):
        ax.plot(
            x, error.best_known, "o", ms=8, mfc="none", mec=BLACK, mew=0.8, color=BLACK, label="least error"
        )
        legend.note("A ring marks the least error on the grid.")


# Stacked bars


def _bar_panels(groups: list[list[Pick]], losses: list[MetricInfo], own_rows: bool) -> list[Panel]:
    """Return a panel for each group of fits and each loss. Those of one loss share an x axis if that suits them all."""
    shown = [(picks, loss) for picks in groups for loss in losses]
    limits = [_limits_of_bars(picks, loss) for picks, loss in shown]
    if groups and len(losses) == 1:
        starts, ends = np.transpose(limits)
        if ends.max() - starts.min() < 4 * (ends - starts).min():
            limits = [(starts.min(), ends.max())] * len(limits)
    return [
        Panel(
            picks[0].cell_tags(),
            partial(_draw_bars, picks, loss, *own),
            0.7 + 0.2 * len(picks) if own_rows else None,
        )
        for (picks, loss), own in zip(shown, limits, strict=True)
    ]


def _limits_of_bars(picks: list[Pick], loss: MetricInfo) -> tuple[float, float]:
    """Return where an axis of bars starts and ends.

    It ends past every error but one that dwarfs the others. It starts at 0, unless the noise, which is the same in all
    bars, would leave bias² and variance too little room.
    """
    errors = [pick.estimates(loss.name) for pick in picks]
    sizes = scales.finite(values_of(*errors), *(interval(error)[1] for error in errors))
    if not sizes.any():
        return 0.0, 1.0
    end, noise = float(min(sizes.max(), _BARS_RANGE * np.median(sizes))), float(_noise(picks[0], loss)[1])
    start = min(noise - (end - noise) / 5, sizes.min()) if _MOST_NOISE * end < noise < end else 0.0
    return start, end + 0.05 * (end - start)


def _draw_bars(
    picks: list[Pick], loss: MetricInfo, start: float, end: float, ax: Axes, legend: LegendEntries
) -> None:
    """Draw a bar for each fit, which stacks the noise, bias² and the variance. The error is marked at its end."""
    rows, each = np.arange(len(picks)), [_parts(pick, loss) for pick in picks]
    labels = {part: label for part, (label, _) in each[0].items()}
    values = {part: np.array([parts[part][1].estimate for parts in each]) for part in labels}
    errors, (noise_label, noise) = [parts["error"][1] for parts in each], _noise(picks[0], loss)
    left = np.where(np.isfinite(values["error"]), np.nan_to_num(noise, posinf=np.inf), 0)
    if left.any():
        with legend.part(ax, "noise"):
            legend.add(ax.barh(rows, left, 0.65, label=noise_label, **_NOISE)[0], label=noise_label)

    def stack(kept: Array, widths: Array, color: str, label: str) -> None:
        widths = np.nan_to_num(widths).clip(0, end)  # an estimate of a bias² of 0 may be a little negative
        legend.name(
            label, ax.barh(rows[kept], widths[kept], 0.65, left[kept], color=color, lw=0, label=label)[0]
        )
        left[kept] += widths[kept]

    for part in ("bias2", "variance"):
        if not np.isnan(values[part]).all():
            with legend.part(ax, part):
                stack(rows, values[part], _LOOKS[part].color, labels[part])
    with legend.part(ax, "error"):
        # Under a prior, the simulation gives only the sum of the two.
        if (unsplit := np.isnan(values["variance"]) & np.isfinite(values["error"] + noise)).any():
            stack(unsplit, values["error"] - left, SKY, f"{labels['bias2']} + {labels['variance']}")
        _mark_errors(ax, legend, errors)
    if start:
        legend.note("An axis of bars may start above 0, inside the noise that all its bars share.")
    scales.named(ax.yaxis, [_bar_name(pick, loss, end) for pick in picks], 2.2)
    ax.set(xlim=(start, end), ylim=(len(rows) - 0.4, -0.6), xlabel=loss.label)
    for pick in picks:
        note_failures(legend, pick)


def _mark_errors(ax: Axes, legend: LegendEntries, errors: list[Estimates]) -> None:
    """Mark each row's simulated error with its interval, and its exact error."""
    rows = np.arange(len(errors))
    with legend.part(ax, "simulation"):
        low, high = np.transpose([interval(error) for error in errors])
        draw_bars(ax, np.stack([low, rows, high, rows], axis=1), color=BLACK, lw=0.9, zorder=3)
        estimates = [error.estimate for error in errors]
        legend.name("error", *ax.plot(estimates, rows, "o", color=BLACK, mew=0, label="error, simulated"))
        legend.note("Each row is simulated, and its point is the error with a 95% interval.")
    if np.isfinite(exact := np.array([error.exact for error in errors])).any():
        with legend.part(ax, "theory"):
            legend.add(*ax.plot(exact, rows, "|", color=BLACK, ms=10, label="error, exact"), label="theory")


def _bar_name(pick: Pick, loss: MetricInfo, end: float) -> str:
    """Return a bar's name, with a remark if the bar would mislead or runs past the `end` of the axis."""
    error = float(pick.estimates(loss.name).estimate)
    remarks = [pick.tails(loss.name) or (f"error {short_number(error)}" if error > end else "")]
    # Leaving out the separated data sets shortens a bar, so it must not pass for a like comparison.
    if pick["separated"] > 0:
        remarks.append(f"no estimate in {short_number(100 * float(pick['separation']))}%")
    remark = ", ".join(filter(None, remarks))
    return f"{pick.title} ({remark})" if remark else pick.title
