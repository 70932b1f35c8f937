"""Draws a metric's `Estimates` along an axis, as most figures do.

Theory is a line, or a dash at each of a few values, and the simulation is points with 95% intervals. A mean that cannot
be trusted is an open point, and one that does not exist is a hatched band or a star. `set_metric_axis` prepares the
axis, and `draw_estimates` draws on it. An artist's label, such as "ridge, exact", lets a user find it afterwards.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.markers import CARETDOWN, CARETUP

from biasvar._errors import InputError
from biasvar._results.estimates import Estimates
from biasvar._results.intervals import COVERAGE, DEBIASED, NAIVE, REJECTION
from biasvar._results.variables import INFINITE_MEAN, MetricInfo
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._panels import LegendEntries
from biasvar.plots._picks import UNRELIABLE, Pick, is_difference, is_ratio
from biasvar.plots._styles import GREY, NOMINAL, Look

Scale = Literal["log", "linear"] | None
INTERVAL_RATES = (COVERAGE, DEBIASED, REJECTION)
WIDE_RANGE = 50  # from the least value to the greatest, beyond which the scale is logarithmic
_WIDE_RATIOS = 8  # the same for ratios to the baseline
_FARTHEST = 1e6  # from the median, that a logarithmic axis follows a divergent fit
_Z95 = 1.959964
# For each kind of theory: its entry in the legend, its style as a line, and its style as a mark.
_THEORY: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "conditional": ("theory over the drawn inputs", {"alpha": 0.6}, {"marker": "_", "ms": 10, "alpha": 0.6}),
    "limit": ("limit of large n and p", {"lw": 0.9, "ls": (0, (1, 1.5))}, {"marker": "x", "ms": 5}),
    "exact": ("theory", {}, {"marker": "_", "ms": 10, "mew": 0.9}),
}


# The axis


def interval(found: Estimates) -> Array:
    """Return the lower and the upper ends of the 95% intervals, along a new first axis."""
    return found.estimate + np.multiply.outer([-_Z95, _Z95], found.mcse)


def values_of(*found: Estimates) -> Array:
    """Return the finite estimates and exact values of all these."""
    return scales.finite(*(values for each in found for values in (each.estimate, each.exact)))


def reach_of(*found: Estimates) -> Array:
    """Return `values_of` these, and the finite ends of their intervals."""
    return scales.finite(values_of(*found), *map(interval, found))


def spans_widely(info: MetricInfo, values: Array) -> bool:
    """Return whether the values are positive, and so far apart that they need a logarithmic axis."""
    factor = _WIDE_RATIOS if is_ratio(info) else WIDE_RANGE
    return bool(len(values) and 0 < factor * values.min() < values.max())


def set_metric_axis(
    axis: Axis,
    legend: LegendEntries,
    info: MetricInfo,
    picks: list[Pick],
    found: list[Estimates],
    scale: Scale = None,
) -> None:
    """Give the axis a scale, limits and a label that suit `found`, and mark the value that it is judged against.

    That is 0 for a difference, 1 for a ratio and the nominal level for coverage. The caption is told what the `picks`
    that will be drawn lack.
    """
    nominal = np.empty(0)
    if info.name in (COVERAGE, DEBIASED):
        nominal = np.unique(scales.finite(*(pick["interval_level"] for pick in picks)))
    guides = np.ones(1) if is_ratio(info) else nominal
    values, reach = scales.finite(values_of(*found), guides), scales.finite(reach_of(*found), guides)
    if scale == "log" and len(values) and not (values > 0).any():
        raise InputError(f"no value of {info.name} is positive, so the scale cannot be log. Leave scale out.")
    if (scale == "log" and len(values)) or (scale is None and spans_widely(info, values)):
        scales.logarithmic(axis)
        scales.set_limits(axis, _log_ends(values[values > 0], reach) * [1 / 1.02, 1.02], 0.05)
    elif not len(values) or is_difference(info) or reach.min() <= 0 <= reach.max():
        scales.signed(axis, reach, 0, legend.note)
        draw_guide(axis, 0)
    else:
        size = np.abs(reach).max()
        spare = 0.01 * size if np.ptp(reach) < 1e-9 * size else 0
        scales.set_limits(axis, np.array([reach.min() - spare, reach.max() + spare]), 0.08)
    if is_ratio(info):
        draw_guide(axis, 1)
    for level in nominal:
        legend.add(draw_guide(axis, level, label="nominal level", **NOMINAL))
    axis.set_label_text(info.label)
    _note_gaps(legend, info, picks)


def _log_ends(values: Array, reach: Array) -> Array:
    """Return the ends of a logarithmic axis. Of a divergent fit's many decades, only those round the median stay."""
    if values.max() / _FARTHEST**2 > values.min():
        middle = np.quantile(values, 0.5, method="lower")
        values = values[(values >= middle / _FARTHEST) & (values <= middle * _FARTHEST)]
        reach = np.append(reach[reach <= middle * _FARTHEST], middle)
    return np.array([values.min(), reach.max()])


def draw_guide(axis: Axis, value: float, **style: Any) -> Line2D:
    """Draw a line across the panel at that value of the axis, and return it."""
    line = axis.axes.axvline if axis is axis.axes.xaxis else axis.axes.axhline
    return line(value, **{"color": GREY, "lw": 0.6, "zorder": 1, **style})


def visible(ax: Axes, values: Array) -> Array:
    """Return the values, with NaN for those that the y axis cannot show."""
    return np.where(np.isfinite(values) & ((values > 0) | (ax.get_yscale() != "log")), values, np.nan)


# Theory and simulation


def draw_estimates(
    ax: Axes,
    legend: LegendEntries,
    x: Array,
    found: Estimates,
    look: Look,
    label: str,
    *,
    joined: bool = True,
    named: bool = True,
    stars: bool = False,
) -> None:
    """Draw estimates and their theory over x. The y axis must have its scale and limits already.

    Args:
        found: one value for each x, or that of a single fit, which is then drawn at every x.
        joined: whether lines may join the values. They must not if x stands for names.
        named: whether the legend gets an entry with the label.
        stars: whether stars mark infinite means, since hatching would cover the panel's other estimators too.
    """
    if not found.estimate.ndim:
        found = found.at(np.newaxis).at([0] * len(x))
    if stars:
        found = mark_infinite(ax, legend, x, found, look, label)
    order = np.argsort(x)[: np.isfinite(x).sum()]
    found, x = found.at(order), x[order]
    if named:
        sample = Line2D(
            [], [], color=look.color, ls=look.dashes if joined else "", marker=look.marker, ms=3.2
        )
        legend.name(label, sample)
    count = np.isfinite(found.estimate).sum()
    is_level = len(x) == 2 and found.estimate[0] == found.estimate[1]
    with legend.part(ax, "theory"):
        has_line = _draw_theory(ax, legend, x, found, look, label, joined and (is_level or is_dense(x)))
    with legend.part(ax, "simulation"):
        if joined and (is_level or count > 2) and not has_line:
            placed, y = np.isfinite(found.estimate) | found.infinite, visible(ax, found.estimate)
            ax.plot(
                x[placed], y[placed], color=look.color, ls=look.dashes, alpha=0.35, label=f"{label}, joined"
            )
            legend.note("A pale line only joins simulated points.")
        size = 3.4 if count <= 30 else 2.8 if count <= 60 else 2.2
        _draw_points(ax, legend, x, found, look, label, size)
        _draw_off_axis(ax, legend, x, found, look, label)
        _shade_infinite(ax, legend, x, found.infinite)


def is_dense(x: Array) -> bool:
    """Return whether a line through theory's values at these sorted places can stand for theory between them.

    That takes ten places, or whole numbers that leave none out.
    """
    return len(x) >= 10 or (len(x) > 2 and bool(np.all(np.diff(x) == 1) and x[0] % 1 == 0))


def theory_of(found: Estimates) -> Array:
    """Return the exact values, and where there are none, theory's average over the drawn designs."""
    return np.where(np.isnan(found.exact), found.conditional, found.exact)


def _draw_theory(
    ax: Axes, legend: LegendEntries, x: Array, found: Estimates, look: Look, label: str, dense: bool
) -> bool:
    """Draw each kind of theory as a line if x is `dense`, else as marks. Return whether the points have a line."""
    has_line = False
    for kind, (words, line, mark) in _THEORY.items():
        values = getattr(found, kind)
        if not (known := np.isfinite(values)).any():
            continue
        as_line = dense and known.sum() > 1
        style = {"ls": look.dashes, **line} if as_line else {"ls": "", **mark}
        ax.plot(x, visible(ax, values), color=look.color, label=f"{label}, {kind}", **style)
        legend.mark(words, **(line if as_line else style))
        has_line |= as_line and kind != "limit"
        if kind == "conditional":
            low, high = np.maximum(values + np.outer([-_Z95, _Z95], found.conditional_mcse), ax.get_ylim()[0])
            band: dict[str, Any] = {
                "color": look.color,
                "alpha": 0.2,
                "label": f"{label}, conditional interval",
            }
            if as_line:
                ax.fill_between(x, low, high, lw=0, **band)
            else:
                draw_bars(ax, np.stack([x, low, x, high], axis=1)[known], lw=5, **band)
            legend.note("Theory over the drawn inputs is an average too, and is shaded by its 95% interval.")
    return has_line


def _draw_points(
    ax: Axes, legend: LegendEntries, x: Array, found: Estimates, look: Look, label: str, size: float
) -> None:
    """Draw the estimates with their intervals. Those with heavy tails are open, and have none."""
    y = visible(ax, found.estimate)
    style: dict[str, Any] = {"color": look.color, "marker": look.marker, "ls": "", "zorder": 3}
    if (sound := np.isfinite(y) & ~found.heavy).any():
        ax.plot(x[sound], y[sound], ms=size, mew=0, label=f"{label}, simulated", **style)
        legend.note("Points are simulated, with 95% intervals.")
        if np.isfinite(theory_of(found)).any():
            legend.mark("simulation", ls="", marker="o", ms=3)
    if (heavy := np.isfinite(y) & found.heavy).any():
        ax.plot(x[heavy], y[heavy], ms=size + 0.6, mfc="white", label=f"{label}, heavy tails", **style)
        legend.mark(UNRELIABLE, ls="", marker="o", ms=3.6, mfc="white")
        legend.note(
            "Where rare large values dominate a simulated mean, it is unreliable and gets no interval."
        )
    if (known := np.isfinite(found.estimate + found.mcse)).any():
        low, high = np.maximum(interval(found), ax.get_ylim()[0])
        bars = np.stack([x, low, x, high], axis=1)[known]
        draw_bars(ax, bars, color=look.color, lw=0.7, label=f"{label}, interval")


def draw_bars(ax: Axes, ends: Array, **style: Any) -> None:
    """Draw a straight line for each row (x₁, y₁, x₂, y₂), and leave the panel's limits as they are."""
    ax.add_collection(LineCollection(list(ends.reshape(-1, 2, 2)), **style), autolim=False)


def draw_bundle(ax: Axes, x: Array, rows: Array, autolim: bool = False, **style: Any) -> LineCollection:
    """Draw each row as a curve over x, and return them as one artist. The limits follow them only if `autolim`."""
    bundle = LineCollection([np.column_stack([x, y]) for y in rows], **style)
    ax.add_collection(bundle, autolim=autolim)
    return bundle


def draw_estimators(
    ax: Axes,
    legend: LegendEntries,
    metric: str,
    picks: list[Pick],
    looks: Mapping[str, Look],
    unit: str | None = None,
) -> None:
    """Set up the x axis, and draw one metric of several estimators. The y axis must be ready.

    Series share the axis, in `unit` if they have it, and a single fit is level across it. If all are single fits, they
    stand side by side.
    """
    titles = {pick: labelled(pick, pick.title) if metric in INTERVAL_RATES else pick.title for pick in picks}

    def draw(pick: Pick, x: Array, label: str, **options: bool) -> None:
        draw_estimates(ax, legend, x, pick.estimates(metric), looks[pick.name], label, **options)

    if not (series := [pick for pick in picks if pick.along]):
        scales.horizontal(ax, np.array(list(titles.values()), dtype=object), "")
        for place, pick in enumerate(picks):
            draw(pick, np.array([place]), pick.label, joined=False, named=False, stars=True)
        return
    places, joined = scales.shared_horizontal(
        ax, [pick.axis(unit)[1] for pick in series], series[0].axis(unit)[2]
    )
    for pick, x in zip(series, places, strict=True):
        draw(pick, x, titles[pick], joined=joined, stars=len(picks) > 1)
    ends = np.quantile(scales.finite(*places), [0, 1])
    for pick in picks:
        if not pick.along:
            draw(pick, ends, titles[pick], stars=True)
            legend.note("An estimator with a single value is drawn level across a path.")


def labelled(pick: Pick, text: str) -> str:
    """Return the text, with a word of warning if the estimator's interval is naive."""
    return f"{text} ({NAIVE})" if (pick["interval_naive"] == 1).any() else text


# What has no place on the axis


def _draw_off_axis(
    ax: Axes, legend: LegendEntries, x: Array, found: Estimates, look: Look, label: str
) -> None:
    """Mark estimates beyond the limits by arrowheads on the frame, unless theory is seen to leave the panel there."""
    (bottom, top), theory = ax.get_ylim(), visible(ax, theory_of(found))
    leaves = ((theory >= bottom) & (theory <= top)).any()
    reaches_in = interval(found)[1] > bottom  # a bare interval would read as a value
    below = (found.estimate < bottom) & (reaches_in | ~(leaves & (theory < bottom)))
    above = (found.estimate > top) & ~(leaves & (theory > top))
    mark_off_axis(ax, legend, x[below], 0, look, label)
    mark_off_axis(ax, legend, x[above], 1, look, label)


def mark_off_axis(ax: Axes, legend: LegendEntries, x: Array, height: float, look: Look, label: str) -> None:
    """Draw arrowheads at that share of the panel's height. At its top they point up, and elsewhere down."""
    if len(x):
        below = "below the axis, or not positive" if ax.get_yscale() == "log" else "below the axis"
        marker, words = (CARETUP, "above the axis") if height == 1 else (CARETDOWN, below)
        style: dict[str, Any] = {"ls": "", "marker": marker, "ms": 4, "mew": 0, "color": look.color}
        ax.plot(
            x, np.full(len(x), height), transform=ax.get_xaxis_transform(), label=f"{label}, {words}", **style
        )
        legend.note(f"An arrowhead marks a value {words}.")


def _shade_infinite(ax: Axes, legend: LegendEntries, x: Array, infinite: Array) -> None:
    """Hatch each run of sorted x where the mean does not exist, once for all the panel's curves."""
    if not infinite.any() or any(patch.get_label() == INFINITE_MEAN for patch in ax.patches):
        return
    left, right = ax.get_xlim()
    edges = np.concatenate([[left], (x[1:] + x[:-1]) / 2, [right]])
    for start, stop in np.flatnonzero(np.diff(infinite, prepend=False, append=False)).reshape(-1, 2):
        band = ax.axvspan(edges[start], edges[stop], fc="none", ec=GREY, alpha=0.45, lw=0, hatch="//////")
        band.set(label=INFINITE_MEAN, zorder=0.5)
        legend.add(band)
    ax.set_xlim(left, right)


def mark_infinite(
    ax: Axes, legend: LegendEntries, x: Array, found: Estimates, look: Look, label: str
) -> Estimates:
    """Mark infinite means by stars on the frame, and return the estimates without them."""
    if (rows := found.infinite | np.isinf(found.estimate)).any():
        star: dict[str, Any] = {"ls": "", "marker": "*", "ms": 6, "mew": 0}
        place: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.plot(
            x[rows], np.ones(rows.sum()), color=look.color, label=f"{label}, {INFINITE_MEAN}", **star, **place
        )
        legend.mark(INFINITE_MEAN, **star)
    return replace(
        found, estimate=np.where(rows, np.nan, found.estimate), note=np.where(rows, "", found.note)
    )


def note_failures(legend: LegendEntries, pick: Pick, metric: str = "") -> None:
    """Add a note if fits failed, or lack the metric, anywhere in the pick."""
    metric, failed = metric or pick.chosen.main_loss, pick["failed"] > 0
    none_left = failed & (pick["used"] == 0)
    if failed.any():
        legend.caveats.append("some fits failed")
    if none_left.any():
        legend.note(f"Where {pick.label} has no value, every fit failed.")
    if (failed & ~none_left).any():
        legend.note("Some fits failed; means are over the rest.")
    if (pick["separated"] > 0).any() and metric != "separation":
        legend.caveats.append("some estimates do not exist")
        legend.note(
            f"For {pick.label}, some data sets have no estimate (separation); means are over the rest."
        )
    if (pick[f"{metric}_failed"] > 0).any():
        legend.note(f"Some fits have no {pick.chosen.metrics[metric].label}; its mean is over the rest.")


def _note_gaps(legend: LegendEntries, info: MetricInfo, picks: list[Pick]) -> None:
    """Add notes on failed fits, and on estimates that have no standard error."""
    lacking = []
    for pick in picks:
        note_failures(legend, pick, info.name)
        found = pick.estimates(info.name)
        if (np.isfinite(found.estimate) & np.isnan(found.mcse) & ~found.heavy).any():
            lacking.append(pick.label)
    if lacking:  # a point without a bar would otherwise read as precise
        legend.note(f"The {info.label} has no standard error for {', '.join(dict.fromkeys(lacking))}.")
