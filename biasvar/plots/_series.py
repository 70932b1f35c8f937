"""A metric along an axis: theory as lines, simulation as points, and a mean that cannot be trusted as such."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.markers import CARETDOWN, CARETUP

from biasvar._reading.catalogue import MAIN_LOSS
from biasvar._schema import Array
from biasvar._variables import HEAVY_TAILS, INFINITE_MEAN, Tails
from biasvar.plots._legend import LegendEntries
from biasvar.plots._scales import finite
from biasvar.plots._styles import GREY, Look
from biasvar.plots._view import View

Z95 = 1.959964
HEAVY_LABEL = "heavy tails: unreliable mean"
ROUNDING = 1e-12  # of a loss: a smaller difference comes from the order of the sums
_CONDITIONAL: dict[str, Any] = {"lw": 3, "alpha": 0.25, "solid_capstyle": "butt"}
_JOINED = 0.5  # opacity
_LIMIT: dict[str, Any] = {"lw": 0.9, "ls": (0, (1, 1.5))}


@dataclass(frozen=True)
class Series:
    """NaN stands for what is unknown, and for an average whose mean does not exist."""

    estimate: Array
    half_width: Array  # of the 95% interval
    exact: Array
    conditional: Array
    limit: Array
    heavy: Array
    infinite: Array

    @classmethod
    def of(cls, view: View, metric: str) -> "Series":
        estimate, mcse, exact, conditional, limit, note = np.broadcast_arrays(
            *(view[metric + end] for end in ("", "_mcse", "_exact", "_conditional", "_limit")),
            view.notes(metric),
        )
        meanless, heavy = note == INFINITE_MEAN, note == HEAVY_TAILS
        infinite = meanless
        info = view.info(metric)
        if info.compares and info.accompanies:  # a difference from the baseline
            same = np.abs(estimate) + mcse < ROUNDING * np.abs(np.nan_to_num(view[info.compares], posinf=0))
            estimate, mcse, exact = (np.where(same, 0 * each, each) for each in (estimate, mcse, exact))
        if info.tails == Tails.ESTIMATES:  # the note is the losses', which need one moment more
            heavy, infinite = heavy & np.isnan(mcse), np.zeros_like(meanless)
        return cls(
            estimate=np.where(meanless, np.nan, estimate),
            half_width=np.where(meanless | heavy, np.nan, Z95 * mcse),
            exact=exact,
            conditional=np.where(meanless | heavy, np.nan, conditional),
            limit=limit,
            heavy=heavy,
            infinite=infinite,
        )

    @classmethod
    def joined(cls, views: list[View], metric: str) -> "Series":
        return cls.stacked([cls.of(view, metric) for view in views])

    @classmethod
    def stacked(cls, parts: list["Series"]) -> "Series":
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.hstack(values) for values in fields))

    @classmethod
    def unknown(cls) -> "Series":
        nothing, no = np.array(np.nan), np.array(False)
        return cls(nothing, nothing, nothing, nothing, nothing, heavy=no, infinite=no)

    def negated(self) -> "Series":
        return replace(
            self, estimate=-self.estimate, exact=-self.exact, conditional=-self.conditional, limit=-self.limit
        )

    @property
    def values(self) -> Array:
        return finite(self.estimate, self.exact)

    @property
    def reach(self) -> Array:
        """The values, and the ends of their intervals."""
        return finite(self.values, self.estimate - self.half_width, self.estimate + self.half_width)

    @property
    def best_known(self) -> Array:
        return np.where(np.isnan(self.exact), self.estimate, self.exact)


def draw_series(
    ax: Axes, legend: LegendEntries, x: Array, series: Series, look: Look, label: str, joined: bool = True
) -> None:
    """The y axis must have its scale and limits. Unless `joined`, x stands for names, and theory is a dash."""
    order = np.argsort(x)[: np.isfinite(x).sum()]
    series, x = Series(*(values[order] for values in vars(series).values())), x[order]
    count = np.isfinite(series.estimate).sum()
    size = 3.4 if count <= 30 else 2.8 if count <= 60 else 2.2
    if label not in legend.series:
        dashes = look.dashes if joined else ""
        legend.series[label] = Line2D([], [], color=look.color, ls=dashes, marker=look.marker, ms=3.2)
    for kind, values, style, words in (
        ("conditional", series.conditional, _CONDITIONAL, "theory averaged over designs"),
        ("limit", series.limit, _LIMIT, "limit of large n and p"),
        ("exact", series.exact, {"ls": look.dashes}, "theory"),
    ):
        if (known := np.isfinite(values)).any():
            if joined and known.sum() > 1:
                legend.mark(words, **style | ({"ls": "-"} if kind == "exact" else {}))
            else:
                style = {
                    "ls": "",
                    "marker": "x" if kind == "limit" else "_",
                    "ms": 5 if kind == "limit" else 10,
                }
                style |= {"mew": 3, "alpha": 0.25} if kind == "conditional" else {"mew": 0.9}
                legend.mark(words, **style)
            ax.plot(x, visible(ax, values), color=look.color, label=f"{label}, {kind}", **style)
    if (
        joined
        and count > 1
        and all(np.isfinite(theory).sum() < 2 for theory in (series.exact, series.conditional))
    ):
        placed = np.isfinite(series.estimate) | series.infinite
        y = visible(ax, series.estimate)
        ax.plot(
            x[placed], y[placed], color=look.color, ls=look.dashes, alpha=_JOINED, label=f"{label}, joined"
        )
        legend.mark("no theory: points joined", alpha=_JOINED)
    _draw_points(ax, legend, x, series, look, label, size)
    _draw_off_axis(ax, legend, x, series, look, label)


def visible(ax: Axes, values: Array) -> Array:
    return np.where(np.isfinite(values) & ((values > 0) | (ax.get_yscale() != "log")), values, np.nan)


def _draw_points(
    ax: Axes, legend: LegendEntries, x: Array, series: Series, look: Look, label: str, size: float
) -> None:
    y = visible(ax, series.estimate)
    style: dict[str, Any] = {"color": look.color, "marker": look.marker, "ls": "", "zorder": 3}
    if (sound := np.isfinite(y) & ~series.heavy).any():
        ax.plot(x[sound], y[sound], ms=size, mew=0, label=f"{label}, simulated", **style)
        legend.mark("simulation, 95% interval", ls="", marker="o", ms=3)
    if (heavy := np.isfinite(y) & series.heavy).any():
        ax.plot(x[heavy], y[heavy], ms=size + 0.6, mfc="white", label=f"{label}, heavy tails", **style)
        legend.mark(HEAVY_LABEL, ls="", marker="o", ms=3.6, mfc="white")
    if (known := np.isfinite(series.estimate + series.half_width)).any():
        ends = series.estimate[known] + np.outer([-1, 1], series.half_width[known])
        low, high = np.maximum(ends, ax.get_ylim()[0])
        bars = np.stack([x[known], low, x[known], high], axis=1)
        draw_bars(ax, bars, color=look.color, lw=0.7, label=f"{label}, interval")


def draw_bars(ax: Axes, ends: Array, **style: Any) -> None:
    """Each row is x and y of one end, then of the other. `vlines` would work out limits that are set already."""
    ax.add_collection(LineCollection(list(ends.reshape(-1, 2, 2)), **style), autolim=False)


def _draw_off_axis(ax: Axes, legend: LegendEntries, x: Array, series: Series, look: Look, label: str) -> None:
    """Arrowheads on the frame, unless the line of theory is seen to leave the axes there."""
    bottom, top = ax.get_ylim()
    theory = visible(ax, np.where(np.isnan(series.exact), series.conditional, series.exact))
    leaves = ((theory >= bottom) & (theory <= top)).any()
    reaches_in = series.estimate + series.half_width > bottom  # a bare interval would read as a value
    below = (series.estimate < bottom) & (reaches_in | ~(leaves & (theory < bottom)))
    above = (series.estimate > top) & ~(leaves & (theory > top))
    low_words = "below the axis, or not positive" if ax.get_yscale() == "log" else "below the axis"
    for rows, height, marker, words in (
        (below, 0, CARETDOWN, low_words),
        (above, 1, CARETUP, "above the axis"),
    ):
        if rows.any():
            style: dict[str, Any] = {"ls": "", "marker": marker, "ms": 4, "mew": 0}
            place: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "label": f"{label}, {words}"}
            ax.plot(x[rows], np.full(rows.sum(), height), color=look.color, **place, **style)
            legend.mark(words, **style)
    if series.infinite.any():
        _shade_infinite(ax, legend, x, series.infinite)


def _shade_infinite(ax: Axes, legend: LegendEntries, x: Array, rows: Array) -> None:
    """A hatched band over each run of sorted x where the mean does not exist, once for all series."""
    if any(patch.get_label() == INFINITE_MEAN for patch in ax.patches):
        return
    left, right = ax.get_xlim()
    edges = np.concatenate([[left], (x[1:] + x[:-1]) / 2, [right]])
    for start, stop in np.flatnonzero(np.diff(rows, prepend=False, append=False)).reshape(-1, 2):
        band = ax.axvspan(edges[start], edges[stop], fc="none", ec=GREY, alpha=0.45, lw=0, hatch="//////")
        band.set(label=INFINITE_MEAN, zorder=0.5)
        legend.add(band)
    ax.set_xlim(left, right)


def note_tails(view: View, metric: str = MAIN_LOSS) -> str:
    """`heavy tails`, `infinite mean` or nothing, for a single fit."""
    return str(view.notes(metric).item())


def note_failures(legend: LegendEntries, view: View, metric: str = MAIN_LOSS) -> None:
    failed = view["failed"] > 0
    none_left = failed & (view["used"] == 0)
    if none_left.any():
        legend.notes.append(f"Where {view.label} has no value, every fit failed.")
    if (failed & ~none_left).any():
        legend.notes.append("Some fits failed; means are over the rest.")
    if (view[f"{metric}_failed"] > 0).any():
        legend.notes.append(f"Some fits have no {view.info(metric).label}; its mean is over the rest.")
