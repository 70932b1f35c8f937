"""Gives an axis its scale and limits, from the values that it has to hold, and its ticks.

An axis shows either names, such as those of the estimators, or numbers. matplotlib's locators find the numbers' ticks
each time that the figure is drawn, so they suit whatever size the panel has then.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from biasvar._schema import Array
from biasvar._text.escaping import for_latex
from biasvar._text.numbers import scientific
from biasvar.plots._styles import small
from biasvar.plots._text import typeset, width

_ROUND_STEPS = [1, 2, 5, 10]
_MOST_TICKS = 7


def finite(*arrays: Any) -> Array:
    """Return the finite values of all these arrays as one flat array."""
    values = np.concatenate([np.ravel(each) for each in arrays]).astype(float)
    return values[np.isfinite(values)]


def positive(values: Array) -> Array:
    """Return the values that a logarithmic axis can show, or just 1 if there are none."""
    return values[values > 0] if (values > 0).any() else np.ones(1)


def is_text(values: Array) -> bool:
    return values.dtype.kind in "OUb"


# Scales and limits


def horizontal(ax: Axes, values: Array, label: str) -> Array:
    """Set up the x axis for a path or a swept key, and return each value's place, which is NaN if it has none.

    Words stand at 0, 1, 2 and so on. Numbers get a logarithmic axis if they are spread more evenly on one.
    """
    ax.set_xlabel(label)
    if is_text(values):
        named(ax.xaxis, [str(value) for value in values])
        ax.set_xlim(-0.5, len(values) - 0.5)
        return np.arange(len(values), dtype=float)
    x = np.where(np.isfinite(values), values, np.nan)
    distinct = np.unique(finite(x))
    above_0 = distinct[distinct > 0]
    if len(above_0) > 1 and distinct[0] >= 0 and _evener_in_logs(above_0):
        logarithmic(ax.xaxis, 10.0 ** math.floor(math.log10(above_0[0]) + 1e-9) if distinct[0] == 0 else 0)
    elif np.all(distinct == distinct.round()):
        whole_numbers(ax.xaxis)
    if len(distinct) > 1:
        set_limits(ax.xaxis, distinct[[0, -1]], 0.035)
    return x


def shared_horizontal(ax: Axes, each: list[Array], label: str) -> tuple[list[Array], bool]:
    """Set up one x axis for several series, and return each one's places, and whether lines may join them.

    On an axis of words nothing is joined, and the series stand side by side.
    """
    distinct = list(dict.fromkeys(np.concatenate(each).tolist()))
    x = horizontal(ax, np.array(distinct), label)
    if not is_text(np.array(distinct)):
        return [np.where(np.isfinite(values), values, np.nan) for values in each], True
    place, shifts = dict(zip(distinct, x, strict=True)), side_by_side(len(each))
    return [
        np.array([place[word] for word in own.tolist()]) + by for own, by in zip(each, shifts, strict=True)
    ], False


def side_by_side(count: int, room: float = 0.7) -> Array:
    """Return shifts that keep that many marks at one name on the axis apart, within a width of `room`."""
    return room * ((np.arange(count) + 0.5) / count - 0.5)


def _evener_in_logs(values: Array) -> bool:
    """Return whether sorted positive values span a wide range, and have smaller gaps as logarithms."""

    def widest_gap(places: Array) -> float:
        return float(np.diff(places).max() / np.ptp(places))

    return bool(values[-1] >= 20 * values[0] and widest_gap(np.log(values)) <= widest_gap(values))


def whole_numbers(axis: Axis) -> None:
    """Keep the ticks of a linear axis at whole numbers."""
    axis.set_major_locator(ticker.MaxNLocator(integer=True))


def logarithmic(axis: Axis, linear_within: float = 0.0, decades: float = 1.0) -> None:
    """Make the axis logarithmic, except within ±`linear_within`. Each half of that part is `decades` long."""
    set_scale: Any = axis.axes.set_xscale if axis is axis.axes.xaxis else axis.axes.set_yscale
    if linear_within:
        set_scale("symlog", linthresh=linear_within, linscale=decades)
    else:
        set_scale("log")
    axis.set_minor_locator(ticker.NullLocator())


def log_limits(ax: Axes, low: float, high: float) -> None:
    """Make the y axis logarithmic, with limits a little past `low` and `high`."""
    logarithmic(ax.yaxis)
    margin = max((high / low) ** 0.05, 1.05)
    ax.set_ylim(low / margin, high * margin)


def signed(axis: Axis, values: Array, focus: float, note: Callable[[str], None]) -> None:
    """Give the axis a scale and limits that hold 0 and the values.

    It is partly logarithmic if the values reach far past `focus`, the size that must stay readable, and `note` is then
    given a sentence for the caption. A `focus` of 0 keeps it linear.
    """
    if focus > 0 and (size := np.abs(values).max(initial=0)) > 12 * focus:
        logarithmic(axis, focus, max(math.log10(size / focus) / 2.5, 1))
        note("An axis that has 0 and spans decades is linear near 0 and logarithmic beyond.")
    ends = np.array([values.min(initial=0), values.max(initial=0)])
    set_limits(axis, ends if ends.any() else np.array([-1.0, 1.0]), 0.07)


def set_limits(axis: Axis, ends: Array, margin: float) -> None:
    """Set the limits past the two ends by `margin` times their distance, measured on the axis's own scale."""
    scale = axis.get_transform()
    places = scale.transform(ends)
    limits = scale.inverted().transform(places + margin * np.ptp(places) * np.array([-1, 1]))
    (axis.axes.set_xlim if axis is axis.axes.xaxis else axis.axes.set_ylim)(*limits)


# Ticks that are names


class TickNames(ticker.FixedFormatter):
    """The formatter of an axis that has names at 0, 1, 2 and so on.

    It keeps the names in full, and shows nothing until `_layout.py` has fitted them to the panel.
    """

    def __init__(self, full: Sequence[str], inches: float) -> None:
        super().__init__([])
        self.full, self.inches = full, inches

    def show(self, names: list[str], **style: Any) -> None:
        """Label the ticks with these forms of the names, in this style of text."""
        axis: Any = self.axis
        ticks = axis.get_major_ticks(len(names))
        for tick, name in zip(ticks, names, strict=True):
            for label in (tick.label1, tick.label2):
                label.set_text(name)
                typeset(label)
            tick.label1.set(**style)
        self.seq = [tick.label1.get_text() for tick in ticks]


def named(axis: Axis, labels: Sequence[str], inches: float = 1.6) -> None:
    """Put these names at 0, 1, 2 and so on. Up a y axis, they wrap at a width of `inches`."""
    axis.set_major_locator(ticker.FixedLocator(range(len(labels))))
    axis.set_major_formatter(TickNames(labels, inches))


def names_of(axis: Axis) -> TickNames | None:
    """Return the names on an axis, or None if it shows numbers."""
    formatter = axis.get_major_formatter()
    return formatter if isinstance(formatter, TickNames) else None


# Ticks that are numbers


def use_round_ticks(axis: Axis) -> None:
    """Give a numeric axis round ticks with short labels. An axis whose ticks were fixed keeps them."""
    usual = axis.get_major_locator()
    if isinstance(usual, ticker.MaxNLocator | ticker.LogLocator | ticker.SymmetricalLogLocator):
        # matplotlib judges the room for ticks by this size, and would otherwise read the rcParams of the moment.
        axis.set_tick_params(labelsize=axis.get_tick_params().get("labelsize", small(axis)))
        axis.set_major_locator(_RoundTicks(usual, small(axis)))
        axis.set_major_formatter(_ShortNumbers())


class _RoundTicks(ticker.Locator):
    """Asks matplotlib's locators for the most ticks whose labels, of `size` points, stay apart.

    By themselves they take every label to be three ems wide, and leave a short logarithmic axis almost bare.
    """

    axis: Any

    def __init__(self, usual: ticker.Locator, size: float) -> None:
        self._usual, self._size = usual, size

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return self._usual.nonsingular(v0, v1)

    def __call__(self) -> list[float]:
        is_x = self.axis is self.axis.axes.xaxis
        # Where a figure has shortened the spine, the ticks end with it.
        bounds = self.axis.axes.spines["bottom" if is_x else "left"].get_bounds()
        low, high = sorted(bounds or self.axis.get_view_interval())
        for most in range(int(np.clip(self.axis.get_tick_space() + 1, 3, _MOST_TICKS)), 1, -1):
            ticks = self._at_most(most, low, high)
            if not is_x or self._stay_apart(ticks):
                return ticks
        return ticks[::2]  # a locator may give three ticks where two were asked for

    def _at_most(self, most: int, low: float, high: float) -> list[float]:
        if isinstance(self._usual, ticker.MaxNLocator):
            self._usual.set_params(nbins=most, steps=_ROUND_STEPS)
            return _between(self._usual, low, high)
        if isinstance(self._usual, ticker.LogLocator):
            return _log_ticks(low, high, most)
        return _signed_powers(low, high, self.axis.get_transform().linthresh, most)

    def _stay_apart(self, ticks: list[float]) -> bool:
        """Return whether the labels of these ticks on an x axis are at least half an em apart."""
        ax = self.axis.axes
        places = ax.get_xaxis_transform().transform(np.outer(ticks, [1, 0]))[:, 0] / ax.figure.dpi
        widths = np.array([width(label, self._size) for label in _tick_labels(ticks)]) + self._size / 144
        return bool(np.all(np.abs(np.diff(places)) >= (widths[1:] + widths[:-1]) / 2))


def _between(locator: ticker.Locator, low: float, high: float) -> list[float]:
    """Return the locator's ticks from `low` to `high`, without those that it adds beyond the ends."""
    with np.errstate(over="ignore"):
        ticks = locator.tick_values(low, high)
    return [float(tick) for tick in ticks if low - 1e-9 * abs(low) <= tick <= high + 1e-9 * abs(high)]


def _log_ticks(low: float, high: float, most: int) -> list[float]:
    """Return at most `most` ticks for a logarithmic axis.

    A long axis gets powers of ten, a shorter one also their multiples by 3 or by 2 and 5, and one within a decade
    gets even steps.
    """
    decades = math.log10(high) - math.log10(low)
    for multiples in ((1, 2, 5), (1, 3)) if decades < 3 else ():
        ticks = _between(ticker.LogLocator(subs=multiples, numticks=_MOST_TICKS), low, high)
        if decades < 1 and not 3 <= len(ticks) <= most:
            return _between(ticker.MaxNLocator(min(most - 1, 4), steps=_ROUND_STEPS), low, high)
        if len(ticks) <= most:
            return ticks
    return _between(ticker.LogLocator(numticks=most), low, high)


def _signed_powers(low: float, high: float, linear_within: float, most: int) -> list[float]:
    """Return 0 and powers of ten on both sides of it, for a scale that is linear near 0 and logarithmic beyond.

    matplotlib's own locator for this scale also puts a tick inside the linear part, where its label covers the 0.
    """
    nearest = 0.6 * linear_within
    two_sided = low < -linear_within and high > linear_within
    powers = ticker.LogLocator(numticks=max(most // 2 if two_sided else most - 2, 2))
    ticks = [0.0]
    for sign, end in ((-1, -low), (1, high)):
        if end > nearest:
            found = _between(powers, nearest, end)
            if len(found) < 2 and sign > 0:  # 0 and one power alone would read as a linear axis
                start = 4 * found[0] if found else nearest
                found += _between(ticker.LogLocator(subs=(2, 5)), start, end)[-1:]
            ticks += [sign * tick for tick in found]
    return sorted(ticks)


class _ShortNumbers(ticker.Formatter):
    """Writes ticks as the rest of the figure would. matplotlib's own powers are formulas, which are slow to parse."""

    def __init__(self) -> None:
        self._usetex = rcParams["text.usetex"]

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}"

    def format_ticks(self, values: list[float]) -> list[str]:
        return [for_latex(label) if self._usetex else label for label in _tick_labels(values)]


def _tick_labels(values: Sequence[float]) -> list[str]:
    """Return plain decimals for these ticks where those are short, and powers of ten otherwise."""
    ticks, gaps = np.array(values, dtype=float), np.abs(np.diff(values))
    noise = (
        1e-6 * gaps[0] if len(gaps) > 1 and np.ptp(gaps) < 1e-3 * gaps[0] else 0
    )  # only even steps have any
    ticks[np.abs(ticks) <= noise] = 0
    sizes = positive(np.abs(ticks))
    if sizes.min() < 2e-4 or sizes.max() > min(9e5, 2e3 * sizes.min()):
        return [scientific(tick, 9) if tick else "0" for tick in ticks]
    form = ".9g"
    if noise:  # even steps all get the same number of decimals
        form = f".{next((n for n in range(16) if np.abs(ticks.round(n) - ticks).max() <= noise), 16)}f"
    return [format(tick, form).replace("-", "−") for tick in ticks]
