"""Axes: which scale suits the values, and ticks that need no TeX."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

from biasvar._schema import Array
from biasvar.plots._style import SMALL
from biasvar.plots._text import number, plain, superscript, width, wrapped

_MOST_TICKS = 7


class _Decades(Locator):
    """Powers of ten, with 2 and 5 where there are few. Given `linear`, for a scale that is linear inside ±it."""

    def __init__(self, linear: float = 0.0) -> None:
        self.linear = linear

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        if not self.linear:
            return _decades(low, high, fine=True)
        negative, positive = (_decades(self.linear, end, fine=False) for end in (-low, high))
        if not positive and high > 0:
            step = 10.0 ** math.floor(math.log10(high))
            positive = [max(each * step for each in (1, 2, 5) if each * step <= high * (1 + 1e-9))]
        return [*(-tick for tick in reversed(negative)), 0.0, *positive]

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        if self.linear:
            return super().nonsingular(v0, v1)
        return (1.0, 10.0) if not 0 < v1 < np.inf else (v1 / 10, v1 * 10) if not 0 < v0 < v1 else (v0, v1)


def _decades(low: float, high: float, fine: bool) -> list[float]:
    if not 0 < low <= high:
        return []
    first, last = math.ceil(math.log10(low) - 1e-9), math.floor(math.log10(high) + 1e-9)
    if fine and high / low < 150:
        ticks = [each * 10.0**power for power in range(first - 1, last + 1) for each in (1, 2, 5)]
        inside = [tick for tick in ticks if low <= tick <= high]
        return inside if len(inside) > 2 else list(MaxNLocator(4).tick_values(low, high))
    stride = max(math.ceil((last - first + 1) / (_MOST_TICKS if fine else 5)), 1)
    return [10.0**power for power in range(first, last + 1) if power % stride == 0]


def _tick_formatter(axis: Axis, logarithmic: bool) -> FuncFormatter:
    def label(value: float, _: Any) -> str:
        low, high = sorted(axis.get_view_interval())
        if not logarithmic:
            return number(0.0 if abs(value) < 1e-9 * (high - low) else value, 9)
        # One notation along the whole axis.
        if value and (max(-low, high) > 9e3 or 0 < low < 2e-4):
            power = math.log10(abs(value))
            if abs(power - round(power)) < 1e-9 and not 0 < high < 150 * low:
                return f"{'−' * (value < 0)}10{superscript(round(power))}"
        return number(value, 6)

    return FuncFormatter(label)


def linear(axis: Axis, whole: bool = False, bins: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10], integer=whole))
    axis.set_major_formatter(_tick_formatter(axis, False))


def logarithmic(axis: Axis, linear_within: float = 0.0) -> None:
    set_scale: Any = axis.axes.set_xscale if axis is axis.axes.xaxis else axis.axes.set_yscale
    if linear_within:
        set_scale("symlog", linthresh=linear_within, linscale=1)
    else:
        set_scale("log")
    axis.set_major_locator(_Decades(linear_within))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(_tick_formatter(axis, True))


def named(axis: Axis, labels: Sequence[str], inches: float = 1.6) -> None:
    """Names at 0, 1, 2 and so on. Along x, they slant if they would touch."""
    shown = [wrapped(label, inches, SMALL, 2) for label in labels]
    axis.set_ticks(range(len(shown)), shown)
    room = axis.axes.bbox.width / axis.axes.figure.dpi / len(shown)
    slanted = axis is axis.axes.xaxis and max(width(label, SMALL) for label in shown) > 0.9 * room
    texts = [tick.label1 for tick in axis.get_major_ticks(len(shown))]
    for text, label in zip(texts, shown, strict=True):
        text.set_text(label)
        plain(text)
        if slanted:
            text.set(rotation=35, ha="right", rotation_mode="anchor")
    axis.set_major_formatter(
        FuncFormatter(lambda at, _, fixed=[t.get_text() for t in texts]: fixed[round(at)])
    )


def horizontal(ax: Axes, values: Array, label: str) -> Array:
    """Sets up the x axis for a path or a swept key, and gives each value's place, NaN if it has none."""
    ax.set_xlabel(label)
    if is_text(values):
        named(ax.xaxis, [str(value) for value in values])
        ax.set_xlim(-0.5, len(values) - 0.5)
        return np.arange(len(values), dtype=float)
    x = np.where(np.isfinite(values), values, np.nan)
    distinct = np.unique(x[np.isfinite(x)])
    positive = distinct[distinct > 0]
    if len(positive) > 1 and distinct[0] >= 0 and _evener_in_logs(positive):
        logarithmic(ax.xaxis, 10.0 ** math.floor(math.log10(positive[0]) + 1e-9) if distinct[0] == 0 else 0)
    else:
        linear(ax.xaxis, whole=bool(np.all(distinct == distinct.round())))
    if len(distinct) > 1:
        scale = ax.xaxis.get_transform()
        low, high = scale.transform(distinct[[0, -1]])
        margin = 0.035 * (high - low)
        ax.set_xlim(*scale.inverted().transform(np.array([low - margin, high + margin])))
    return x


def is_text(values: Array) -> bool:
    return values.dtype.kind in "OUb"


def _evener_in_logs(values: Array) -> bool:
    def widest_gap(places: Array) -> float:
        return float(np.diff(places).max() / np.ptp(places))

    return bool(values[-1] >= 20 * values[0] and widest_gap(np.log(values)) <= widest_gap(values))


def finite(*arrays: Any) -> Array:
    values = np.concatenate([np.ravel(each) for each in arrays]).astype(float)
    return values[np.isfinite(values)]


def log_limits(ax: Axes, low: float, high: float) -> None:
    logarithmic(ax.yaxis)
    margin = max((high / low) ** 0.05, 1.05)
    ax.set_ylim(low / margin, high * margin)


def signed(axis: Axis, values: Array, focus: float) -> bool:
    """Linear up to about `focus`, and logarithmic beyond if the values reach far past it. Says whether they do."""
    if focus > 0 and np.abs(values).max(initial=0) > 12 * focus:
        logarithmic(axis, 10.0 ** math.ceil(math.log10(focus) - 0.3))
        return True
    linear(axis, bins=5 if axis is axis.axes.yaxis else 4)
    return False
