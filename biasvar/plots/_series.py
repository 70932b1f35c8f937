"""Draws a metric along an axis, as most figures do.

Theory is a line, or a dash at each of a few values, and the simulation is points with 95% intervals. A mean that cannot
be trusted is an open point, and one that does not exist is a hatched band. `set_metric_axis` prepares the axis, and
`draw_series` draws on it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.markers import CARETDOWN, CARETUP

from biasvar._errors import InputError
from biasvar._results.intervals import COVERAGE, DEBIASED, NAIVE, REJECTION
from biasvar._results.variables import HEAVY_TAILS, INFINITE_MEAN, MetricInfo, Tails
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._legend import LegendEntries
from biasvar.plots._styles import GREY, NOMINAL, Look
from biasvar.plots._view import View

INTERVAL_RATES = (COVERAGE, DEBIASED, REJECTION)
Z95 = 1.959964
# A result notes "heavy tails" also where a few large values of a bounded loss dominate, so a figure claims less.
UNRELIABLE = "unreliable mean"
ROUNDING = 1e-12  # of a loss: a smaller difference comes from the order of the sums
# For each kind of theory: its entry in the legend, its style as a line, and its style as a mark.
_THEORY: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "conditional": ("theory over the drawn inputs", {"alpha": 0.6}, {"marker": "_", "ms": 10, "alpha": 0.6}),
    "limit": ("limit of large n and p", {"lw": 0.9, "ls": (0, (1, 1.5))}, {"marker": "x", "ms": 5}),
    "exact": ("theory", {}, {"marker": "_", "ms": 10, "mew": 0.9}),
}
_DENSE = 10  # places on an axis
_JOINED = 0.35  # opacity
Scale = Literal["log", "linear"] | None
WIDE_RANGE, _WIDE_RATIOS = 50, 8  # from the least to the greatest, beyond which the scale is logarithmic
_FARTHEST = 1e6


@dataclass(frozen=True)
class Series:
    """What is drawn of one metric's `Estimates` at each place of an axis.

    NaN stands for what is unknown, and for a mean that does not exist.
    """

    estimate: Array
    half_width: Array  # of the 95% interval
    exact: Array
    conditional: Array  # theory for each drawn design, averaged over the designs
    conditional_half_width: Array  # of its 95% interval, since only so many designs were drawn
    limit: Array  # theory for large n and p
    heavy: Array  # where tails are so heavy that the estimate is unreliable
    infinite: Array  # where the mean does not exist

    @classmethod
    def of(cls, view: View, metric: str) -> "Series":
        """Read a metric from a view, and blank what its notes say cannot be trusted."""
        found = view.estimates(metric)
        info, theory = found.info, (found.exact, found.conditional, found.conditional_mcse, found.limit)
        estimate, mcse, note, exact, conditional, conditional_mcse, limit = (
            view.pick(values, info) for values in (found.estimate, found.mcse, found.note, *theory)
        )
        meanless, heavy = np.asarray(note == INFINITE_MEAN), np.asarray(note == HEAVY_TAILS)
        infinite = meanless
        if is_difference(info):
            same = np.abs(estimate) + mcse < ROUNDING * np.abs(np.nan_to_num(view[info.compares], posinf=0))
            estimate, mcse, exact = (np.where(same, 0 * each, each) for each in (estimate, mcse, exact))
        if info.tails == Tails.ESTIMATES:  # the note is the losses', which need one moment more
            heavy, infinite = heavy & np.isnan(mcse), np.zeros_like(meanless)
        return cls(
            estimate=np.where(meanless, np.nan, estimate),
            half_width=np.where(meanless | heavy, np.nan, Z95 * mcse),
            exact=exact,
            conditional=np.where(meanless | heavy, np.nan, conditional),
            conditional_half_width=Z95 * conditional_mcse,
            limit=limit,
            heavy=heavy,
            infinite=infinite,
        )

    @classmethod
    def joined(cls, views: list[View], metric: str) -> "Series":
        """Return the series of these views, one after another."""
        return cls.stacked([cls.of(view, metric) for view in views])

    @classmethod
    def stacked(cls, parts: list["Series"]) -> "Series":
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.hstack(values) for values in fields))

    @classmethod
    def given(cls, estimate: Array, mcse: Array, exact: Array, note: str = "") -> "Series":
        """Return a series of values that are no metric of the result, and that share one `note_tails`."""
        unknown = np.full(np.shape(estimate), np.nan)
        heavy, infinite = (np.full(unknown.shape, note == each) for each in (UNRELIABLE, INFINITE_MEAN))
        shown, half_width = np.where(infinite, np.nan, estimate), unknown if note else Z95 * mcse
        return cls(shown, half_width, exact, unknown, unknown, unknown, heavy, infinite)

    def negated(self) -> "Series":
        return replace(
            self, estimate=-self.estimate, exact=-self.exact, conditional=-self.conditional, limit=-self.limit
        )

    @property
    def values(self) -> Array:
        """The finite estimates and exact values."""
        return scales.finite(self.estimate, self.exact)

    @property
    def reach(self) -> Array:
        """The finite values, and the ends of their intervals."""
        return scales.finite(self.values, self.estimate - self.half_width, self.estimate + self.half_width)

    @property
    def best_known(self) -> Array:
        """The exact value where there is one, and the estimate elsewhere."""
        return np.where(np.isnan(self.exact), self.estimate, self.exact)


def draw_series(
    ax: Axes, legend: LegendEntries, x: Array, series: Series, look: Look, label: str, joined: bool = True
) -> None:
    """Draw a series over x, and explain it in the legend. The y axis must have its scale and limits already.

    Unless `joined`, x stands for names, and nothing joins them.
    """
    order = np.argsort(x)[: np.isfinite(x).sum()]
    series, x = Series(*(values[order] for values in vars(series).values())), x[order]
    count = np.isfinite(series.estimate).sum()
    is_level = len(x) == 2 and series.estimate[0] == series.estimate[1]  # a single fit across a path
    if label not in legend.series:
        dashes = look.dashes if joined else ""
        legend.series[label] = Line2D([], [], color=look.color, ls=dashes, marker=look.marker, ms=3.2)
    with legend.part(ax, "theory"):
        has_line = _draw_theory(ax, legend, x, series, look, label, joined and (is_level or is_dense(x)))
    with legend.part(ax, "simulation"):
        if joined and (is_level or count > 2) and not has_line:
            placed, y = np.isfinite(series.estimate) | series.infinite, visible(ax, series.estimate)
            style: dict[str, Any] = {"color": look.color, "ls": look.dashes, "alpha": _JOINED}
            ax.plot(x[placed], y[placed], label=f"{label}, joined", **style)
            legend.notes.append("A pale line only joins simulated points.")
        _draw_points(
            ax, legend, x, series, look, label, size=3.4 if count <= 30 else 2.8 if count <= 60 else 2.2
        )
        _draw_off_axis(ax, legend, x, series, look, label)


def is_dense(x: Array) -> bool:
    """Return whether a line through theory's values at these sorted places can stand for theory between them.

    That takes many places, or whole numbers that leave none out.
    """
    return len(x) >= _DENSE or (len(x) > 2 and bool(np.all(np.diff(x) == 1) and x[0] % 1 == 0))


def _draw_theory(
    ax: Axes, legend: LegendEntries, x: Array, series: Series, look: Look, label: str, dense: bool
) -> bool:
    """Draw each kind of theory as a line if x is `dense`, else as marks. Return whether the points have a line."""
    has_line = False
    for kind, (words, line, mark) in _THEORY.items():
        values = getattr(series, kind)
        if not (known := np.isfinite(values)).any():
            continue
        as_line = dense and known.sum() > 1
        style = {"ls": look.dashes, **line} if as_line else {"ls": "", **mark}
        ax.plot(x, visible(ax, values), color=look.color, label=f"{label}, {kind}", **style)
        legend.mark(words, **(line if as_line else style))
        has_line |= as_line and kind != "limit"
        if kind == "conditional":
            low, high = np.maximum(
                values + np.outer([-1, 1], series.conditional_half_width), ax.get_ylim()[0]
            )
            band: dict[str, Any] = {
                "color": look.color,
                "alpha": 0.2,
                "label": f"{label}, conditional interval",
            }
            if as_line:
                ax.fill_between(x, low, high, lw=0, **band)
            else:
                draw_bars(ax, np.stack([x, low, x, high], axis=1)[known], lw=5, **band)
            legend.notes.append(
                "Theory over the drawn inputs is an average too, and is shaded by its 95% interval."
            )
    return has_line


def visible(ax: Axes, values: Array) -> Array:
    """Return the values, with NaN for those that the y axis cannot show."""
    return np.where(np.isfinite(values) & ((values > 0) | (ax.get_yscale() != "log")), values, np.nan)


def _draw_points(
    ax: Axes, legend: LegendEntries, x: Array, series: Series, look: Look, label: str, size: float
) -> None:
    """Draw the estimates with their intervals. Those with heavy tails are open, and have none."""
    y = visible(ax, series.estimate)
    style: dict[str, Any] = {"color": look.color, "marker": look.marker, "ls": "", "zorder": 3}
    if (sound := np.isfinite(y) & ~series.heavy).any():
        ax.plot(x[sound], y[sound], ms=size, mew=0, label=f"{label}, simulated", **style)
        legend.notes.append("Points are simulated, with 95% intervals.")
        if np.isfinite(series.exact).any() or np.isfinite(series.conditional).any():
            legend.mark("simulation", ls="", marker="o", ms=3)
    if (heavy := np.isfinite(y) & series.heavy).any():
        ax.plot(x[heavy], y[heavy], ms=size + 0.6, mfc="white", label=f"{label}, heavy tails", **style)
        legend.mark(UNRELIABLE, ls="", marker="o", ms=3.6, mfc="white")
        legend.notes.append(
            "Where rare large values dominate a simulated mean, it is unreliable and gets no interval."
        )
    if (known := np.isfinite(series.estimate + series.half_width)).any():
        ends = series.estimate[known] + np.outer([-1, 1], series.half_width[known])
        low, high = np.maximum(ends, ax.get_ylim()[0])
        bars = np.stack([x[known], low, x[known], high], axis=1)
        draw_bars(ax, bars, color=look.color, lw=0.7, label=f"{label}, interval")


def draw_bars(ax: Axes, ends: Array, **style: Any) -> None:
    """Draw a straight line for each row (x₁, y₁, x₂, y₂), and leave the panel's limits as they are."""
    ax.add_collection(LineCollection(list(ends.reshape(-1, 2, 2)), **style), autolim=False)


def _draw_off_axis(ax: Axes, legend: LegendEntries, x: Array, series: Series, look: Look, label: str) -> None:
    """Mark estimates beyond the limits by arrowheads on the frame, unless theory is seen to leave the panel there."""
    bottom, top = ax.get_ylim()
    theory = visible(ax, np.where(np.isnan(series.exact), series.conditional, series.exact))
    leaves = ((theory >= bottom) & (theory <= top)).any()
    reaches_in = series.estimate + series.half_width > bottom  # a bare interval would read as a value
    below = (series.estimate < bottom) & (reaches_in | ~(leaves & (theory < bottom)))
    above = (series.estimate > top) & ~(leaves & (theory > top))
    mark_off_axis(ax, legend, x[below], 0, look, label)
    mark_off_axis(ax, legend, x[above], 1, look, label)
    if series.infinite.any():
        _shade_infinite(ax, legend, x, series.infinite)


def mark_off_axis(ax: Axes, legend: LegendEntries, x: Array, height: float, look: Look, label: str) -> None:
    """Draw arrowheads at that share of the panel's height. At its top they point up, and elsewhere down."""
    if len(x):
        below = "below the axis, or not positive" if ax.get_yscale() == "log" else "below the axis"
        marker, words = (CARETUP, "above the axis") if height == 1 else (CARETDOWN, below)
        style: dict[str, Any] = {"ls": "", "marker": marker, "ms": 4, "mew": 0, "color": look.color}
        ax.plot(
            x, np.full(len(x), height), transform=ax.get_xaxis_transform(), label=f"{label}, {words}", **style
        )
        legend.notes.append(f"An arrowhead marks a value {words}.")


def _shade_infinite(ax: Axes, legend: LegendEntries, x: Array, rows: Array) -> None:
    """Hatch each run of sorted x where the mean does not exist, once for all the panel's series."""
    if any(patch.get_label() == INFINITE_MEAN for patch in ax.patches):
        return
    left, right = ax.get_xlim()
    edges = np.concatenate([[left], (x[1:] + x[:-1]) / 2, [right]])
    for start, stop in np.flatnonzero(np.diff(rows, prepend=False, append=False)).reshape(-1, 2):
        band = ax.axvspan(edges[start], edges[stop], fc="none", ec=GREY, alpha=0.45, lw=0, hatch="//////")
        band.set(label=INFINITE_MEAN, zorder=0.5)
        legend.add(band)
    ax.set_xlim(left, right)


def mark_infinite(
    ax: Axes, legend: LegendEntries, x: Array, series: Series, look: Look, label: str
) -> Series:
    """Mark infinite means by stars on the frame, and return the rest of the series.

    This is for a panel of several estimators, where the usual hatching would cover the others too.
    """
    if (rows := series.infinite | np.isinf(series.estimate)).any():
        star: dict[str, Any] = {"ls": "", "marker": "*", "ms": 6, "mew": 0}
        place: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.plot(
            x[rows], np.ones(rows.sum()), color=look.color, label=f"{label}, {INFINITE_MEAN}", **star, **place
        )
        legend.mark(INFINITE_MEAN, **star)
    return replace(series, estimate=np.where(rows, np.nan, series.estimate), infinite=np.zeros_like(rows))


def draw_estimators(
    ax: Axes,
    legend: LegendEntries,
    metric: str,
    views: list[View],
    looks: Mapping[str, Look],
    unit: str | None = None,
) -> None:
    """Set up the x axis, and draw one metric of several estimators. The y axis must be ready.

    Views that run along something share the axis, in `unit` if they have it, and a single fit is level across it. If
    all are single fits, they stand side by side.
    """
    runs = [view for view in views if view.along]
    own_values = [view.axis(unit)[1] for view in runs] or [
        np.array([view.title], dtype=object) for view in views
    ]
    if metric in INTERVAL_RATES and not runs:
        own_values = [np.array([labelled(view, view.title)], dtype=object) for view in views]
    values = np.array(list(dict.fromkeys(np.concatenate(own_values).tolist())))
    x, joined = (
        scales.horizontal(ax, values, runs[0].axis(unit)[2] if runs else ""),
        not scales.is_text(values),
    )
    named = dict(legend.series)

    def draw(view: View, places: Array, series: Series, label: str, joined: bool) -> None:
        look, label = looks[view.name], labelled(view, label) if metric in INTERVAL_RATES else label
        draw_series(
            ax, legend, places, mark_infinite(ax, legend, places, series, look, label), look, label, joined
        )

    shifts = scales.side_by_side(len(own_values), room=0.7 if runs else 0)
    for view, own, shift in zip(runs or views, own_values, shifts, strict=True):
        places = (
            own.astype(float) if joined else shift + np.array([*map(values.tolist().index, own.tolist())])
        )
        draw(view, places, Series.joined([view], metric), view.title if runs else view.label, joined)
    if not runs:
        legend.series = named  # the axis names these
    for view in views if runs else ():
        if not view.along:
            ends = np.array([np.nanmin(x), np.nanmax(x)])
            draw(view, ends, Series.joined([view, view], metric), view.title, joined=True)
            legend.notes.append("An estimator with a single value is drawn level across a path.")


def labelled(view: View, text: str) -> str:
    """Return the text, with a word of warning if the view's interval is naive."""
    return f"{text} ({NAIVE})" if (view["interval_naive"] == 1).any() else text


def note_tails(view: View, metric: str = "") -> str:
    """Return "unreliable mean", "infinite mean" or nothing, for a view of a single fit."""
    return str(view.notes(metric).item()).replace(HEAVY_TAILS, UNRELIABLE)


def note_failures(legend: LegendEntries, view: View, metric: str = "") -> None:
    """Add a note if fits failed, or lack the metric, anywhere in the view."""
    metric, failed = metric or view.main_loss, view["failed"] > 0
    none_left = failed & (view["used"] == 0)
    if none_left.any():
        legend.caveats.append("some fits failed")
        legend.notes.append(f"Where {view.label} has no value, every fit failed.")
    if (failed & ~none_left).any():
        legend.caveats.append("some fits failed")
        legend.notes.append("Some fits failed; means are over the rest.")
    if (view["separated"] > 0).any() and metric != "separation":
        legend.caveats.append("some estimates do not exist")
        legend.notes.append(
            f"For {view.label}, some data sets have no estimate (separation); means are over the rest."
        )
    if (view[f"{metric}_failed"] > 0).any():
        legend.notes.append(f"Some fits have no {view.info(metric).label}; its mean is over the rest.")


def is_difference(info: MetricInfo) -> bool:
    """Return whether the metric is a paired difference from another estimator's loss."""
    return bool(info.compares and info.accompanies)


def is_ratio(info: MetricInfo) -> bool:
    """Return whether the metric is a loss over the baseline's."""
    return bool(info.compares and not info.accompanies)


def spans_widely(info: MetricInfo, values: Array) -> bool:
    """Return whether the values are positive, and so far apart that they need a logarithmic axis."""
    factor = _WIDE_RATIOS if is_ratio(info) else WIDE_RANGE
    return bool(len(values) and 0 < factor * values.min() < values.max())


def set_metric_axis(
    axis: Axis,
    legend: LegendEntries,
    info: MetricInfo,
    views: list[View],
    series: Series,
    scale: Scale = None,
) -> None:
    """Give the axis a scale, limits and a label for the series, and mark the value that it is judged against.

    That is 0 for a difference, 1 for a ratio and the nominal level for coverage. `views` are those that will be drawn.
    """
    nominal = np.empty(0)
    if info.name in (COVERAGE, DEBIASED):
        nominal = np.unique(scales.finite(*(view["interval_level"] for view in views)))
    guides = np.ones(1) if is_ratio(info) else nominal
    values, reach = scales.finite(series.values, guides), scales.finite(series.reach, guides)
    if scale == "log" and len(values) and not (values > 0).any():
        raise InputError(f"no value of {info.name} is positive, so the scale cannot be log. Leave scale out.")
    if (scale == "log" and len(values)) or (scale is None and spans_widely(info, values)):
        scales.logarithmic(axis)
        scales.set_limits(axis, _log_ends(values[values > 0], reach) * [1 / 1.02, 1.02], 0.05)
    elif not len(values) or is_difference(info) or reach.min() <= 0 <= reach.max():
        scales.signed(axis, reach, focus=0)
        draw_guide(axis, 0)
    else:
        scales.linear(axis)
        size = np.abs(reach).max()
        spare = 0.01 * size if np.ptp(reach) < 1e-9 * size else 0
        scales.set_limits(axis, np.array([reach.min() - spare, reach.max() + spare]), 0.08)
    if is_ratio(info):
        draw_guide(axis, 1)
    for level in nominal:
        legend.add(draw_guide(axis, level, label="nominal level", **NOMINAL))
    axis.set_label_text(info.label)
    _note_gaps(legend, info, views)


def _log_ends(values: Array, reach: Array) -> Array:
    """Return the ends of a logarithmic axis. Of a divergent fit's many decades, only those round the median stay."""
    if values.max() / _FARTHEST**2 > values.min():
        middle = np.quantile(values, 0.5, method="lower")
        values = values[(values >= middle / _FARTHEST) & (values <= middle * _FARTHEST)]
        reach = np.append(reach[reach <= middle * _FARTHEST], middle)
    return np.array([values.min(), reach.max()])


def draw_guide(axis: Axis, value: float, **style: Any) -> Any:
    """Draw a line across the panel at that value of the axis, and return it."""
    line = axis.axes.axvline if axis is axis.axes.xaxis else axis.axes.axhline
    return line(value, **{"color": GREY, "lw": 0.6, "zorder": 1, **style})


def _note_gaps(legend: LegendEntries, info: MetricInfo, views: list[View]) -> None:
    """Add notes on failed fits, and on estimates that have no standard error."""
    lacking = []
    for view in views:
        note_failures(legend, view, info.name)
        if np.isnan(view[f"{info.name}_mcse"]).any():
            own = Series.of(view, info.name)
            if (np.isfinite(own.estimate) & np.isnan(own.half_width) & ~own.heavy).any():
                lacking.append(view.label)
    if lacking:  # a point without a bar would otherwise read as precise
        legend.notes.append(
            f"The {info.label} has no standard error for {', '.join(dict.fromkeys(lacking))}."
        )
