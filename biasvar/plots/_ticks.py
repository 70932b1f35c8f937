"""Chooses which of matplotlib's locators and formatters an axis gets.

A figure sets only the scale and the limits of its axes (`_scales.py`). Once a panel's size is known, `fit_ticks` gives
each numeric axis as many round ticks as it has room for. The report's slider takes its ticks from the same locators.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams, ticker
from matplotlib.axis import Axis

from biasvar._text.escaping import for_latex
from biasvar._text.numbers import scientific
from biasvar.plots._styles import small
from biasvar.plots._text import typeset

ROUND_STEPS = [1, 2, 5, 10]
_MOST_TICKS = 7


class TickNames(ticker.FixedFormatter):
    """The formatter of an axis that has names at 0, 1, 2 and so on, such as those of the estimators.

    It keeps the names in full, and shows nothing until they have been fitted to the panel. Up a y axis they wrap at a
    width of `inches`.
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


def names_of(axis: Axis) -> TickNames | None:
    """Return the names on an axis, or None if it shows numbers."""
    formatter = axis.get_major_formatter()
    return formatter if isinstance(formatter, TickNames) else None


def fit_ticks(axis: Axis) -> None:
    """Give a numeric axis the most ticks whose labels stay apart. An axis without ticks is left without."""
    if not len(axis.get_majorticklocs()):
        return
    # matplotlib judges the room for ticks by this size, and would otherwise read it from the rcParams of the moment.
    axis.set_tick_params(labelsize=axis.get_tick_params().get("labelsize", small(axis)))
    room = int(np.clip(axis.get_tick_space() + 1, 3, _MOST_TICKS))
    for most in range(room, 1, -1):
        axis.set_major_locator(_locator(axis, most))
        axis.set_major_formatter(_formatter(axis))
        if axis is axis.axes.yaxis or not _labels_touch(axis):
            return
    # A locator may give three ticks where two were asked for.
    ticks = ticks_between(axis.get_major_locator(), *sorted(axis.get_view_interval()))
    axis.set_major_locator(ticker.FixedLocator(ticks[::2]))


def log_locator(low: float, high: float, most: int) -> ticker.Locator:
    """Return a locator for at most `most` ticks between two positive values on a logarithmic axis.

    A long axis gets powers of ten, a shorter one also their multiples by 3 or by 2 and 5, and one within a decade
    gets even steps.
    """
    decades = math.log10(high) - math.log10(low)
    if decades < 3:
        for multiples in ((1, 2, 5), (1, 3)):
            locator = ticker.LogLocator(subs=multiples, numticks=_MOST_TICKS)
            count = len(ticks_between(locator, low, high))
            if decades < 1 and not 3 <= count <= most:
                return ticker.MaxNLocator(min(most - 1, 4), steps=ROUND_STEPS)
            if count <= most:
                return locator
    return ticker.LogLocator(numticks=most)


def ticks_between(locator: ticker.Locator, low: float, high: float) -> list[float]:
    """Return the locator's ticks from `low` to `high`, without those that it adds beyond the ends."""
    with np.errstate(over="ignore"):
        ticks = locator.tick_values(low, high)
    return [float(tick) for tick in ticks if low - 1e-9 * abs(low) <= tick <= high + 1e-9 * abs(high)]


def _locator(axis: Axis, most: int) -> ticker.Locator:
    """Return the locator that suits the axis's scale. Where a figure has shortened the spine, the ticks end with it."""
    bounds = axis.axes.spines["bottom" if axis is axis.axes.xaxis else "left"].get_bounds()
    low, high = sorted(bounds or axis.get_view_interval())
    if axis.get_scale() == "symlog":
        scale: Any = axis.get_transform()
        return ticker.FixedLocator(_signed_powers(low, high, scale.linthresh, most))
    if axis.get_scale() == "log":
        locator = log_locator(low, high, most)
    else:
        # The locator is kept if it can be, since the figure may have asked it for whole numbers.
        current = axis.get_major_locator()
        locator = current if isinstance(current, ticker.MaxNLocator) else ticker.MaxNLocator()
        locator.set_params(nbins=most, steps=ROUND_STEPS)
    return ticker.FixedLocator(ticks_between(locator, low, high)) if bounds else locator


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
            found = ticks_between(powers, nearest, end)
            if not found and sign > 0:
                found = ticks_between(ticker.LogLocator(subs=(2, 5)), nearest, end)[-1:]
            ticks += [sign * tick for tick in found]
    return sorted(ticks)


def _formatter(axis: Axis) -> ticker.Formatter:
    """Return a formatter that writes plain decimals where those are short, and powers of ten otherwise."""
    locator = axis.get_major_locator()
    sizes = np.abs(ticks_between(locator, *sorted(axis.get_view_interval())))
    even = axis.get_scale() == "linear" or isinstance(locator, ticker.MaxNLocator)
    noise = 1e-9 * sizes.max(initial=0) if even else 0  # even steps may miss 0 by a rounding error
    sizes = sizes[sizes > noise]
    if not len(sizes) or (sizes.min() >= 2e-4 and sizes.max() <= min(9e5, 2e3 * sizes.min())):
        return ticker.ScalarFormatter(useOffset=False) if even else ticker.StrMethodFormatter("{x:g}")
    return ticker.FuncFormatter(functools.partial(_power_of_ten, noise, rcParams["text.usetex"]))


def _power_of_ten(noise: float, usetex: bool, value: float, position: int | None) -> str:
    """Write a tick as the rest of the figure would. matplotlib's own powers are formulas, which are slow to parse."""
    text = scientific(value, 9) if noise < abs(value) < math.inf else "0"
    return for_latex(text) if usetex else text


def _labels_touch(axis: Axis) -> bool:
    """Return whether two neighbouring labels of an x axis are less than half an em apart."""
    low, high = sorted(axis.get_view_interval())
    labels = [label for label in axis.get_majorticklabels() if low <= label.get_position()[0] <= high]
    quarter_em = small(axis) / 4 * axis.axes.figure.dpi / 72
    boxes = [label.get_window_extent().padded(quarter_em) for label in labels]
    return any(left.overlaps(right) for left, right in itertools.pairwise(boxes))
