"""Chooses the scale and the limits of an axis from the values that it has to hold.

Ticks follow later, once the panel's size is known (`_ticks.py`).
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator

from biasvar._schema import Array
from biasvar.plots._ticks import TickNames

SIGNED_NOTE = "An axis that has 0 and spans decades is linear near 0 and logarithmic beyond."


def linear(axis: Axis, whole: bool = False) -> None:
    """Give the axis evenly spaced ticks, at whole numbers only if `whole`."""
    axis.set_major_locator(MaxNLocator(integer=whole))


def logarithmic(axis: Axis, linear_within: float = 0.0, decades: float = 1.0) -> None:
    """Make the axis logarithmic, except within ±`linear_within`. Each half of that part is `decades` long."""
    set_scale: Any = axis.axes.set_xscale if axis is axis.axes.xaxis else axis.axes.set_yscale
    if linear_within:
        set_scale("symlog", linthresh=linear_within, linscale=decades)
    else:
        set_scale("log")
    axis.set_minor_locator(NullLocator())


def named(axis: Axis, labels: Sequence[str], inches: float = 1.6) -> None:
    """Put these names at 0, 1, 2 and so on. Up a y axis, they wrap at a width of `inches`."""
    axis.set_major_locator(FixedLocator(range(len(labels))))
    axis.set_major_formatter(TickNames(labels, inches))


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
    distinct = np.unique(x[np.isfinite(x)])
    positive = distinct[distinct > 0]
    if len(positive) > 1 and distinct[0] >= 0 and _evener_in_logs(positive):
        logarithmic(ax.xaxis, 10.0 ** math.floor(math.log10(positive[0]) + 1e-9) if distinct[0] == 0 else 0)
    else:
        linear(ax.xaxis, whole=bool(np.all(distinct == distinct.round())))
    if len(distinct) > 1:
        set_limits(ax.xaxis, distinct[[0, -1]], 0.035)
    return x


def side_by_side(count: int, room: float = 0.7) -> Array:
    """Return shifts that keep that many marks at one name on the axis apart, within a width of `room`."""
    return room * ((np.arange(count) + 0.5) / count - 0.5)


def is_text(values: Array) -> bool:
    return values.dtype.kind in "OUb"


def _evener_in_logs(values: Array) -> bool:
    """Return whether sorted positive values span a wide range, and have smaller gaps as logarithms."""

    def widest_gap(places: Array) -> float:
        return float(np.diff(places).max() / np.ptp(places))

    return bool(values[-1] >= 20 * values[0] and widest_gap(np.log(values)) <= widest_gap(values))


def finite(*arrays: Any) -> Array:
    """Return the finite values of all these arrays as one flat array."""
    values = np.concatenate([np.ravel(each) for each in arrays]).astype(float)
    return values[np.isfinite(values)]


def log_limits(ax: Axes, low: float, high: float) -> None:
    """Make the y axis logarithmic, with limits a little past `low` and `high`."""
    logarithmic(ax.yaxis)
    margin = max((high / low) ** 0.05, 1.05)
    ax.set_ylim(low / margin, high * margin)


def signed(axis: Axis, values: Array, focus: float) -> bool:
    """Give the axis a scale that holds 0 and the values, and return whether it is partly logarithmic.

    It is so if the values reach far past `focus`, the size that must stay readable. A `focus` of 0 keeps it linear.
    """
    if bent := bool(focus > 0 and np.abs(values).max(initial=0) > 12 * focus):
        logarithmic(axis, focus, max(math.log10(np.abs(values).max() / focus) / 2.5, 1))
    else:
        linear(axis)
    ends = np.array([values.min(initial=0), values.max(initial=0)])
    set_limits(axis, ends if ends.any() else np.array([-1.0, 1.0]), 0.07)
    return bent


def set_limits(axis: Axis, ends: Array, margin: float) -> None:
    """Set the limits past the two ends by `margin` times their distance, measured on the axis's own scale."""
    scale = axis.get_transform()
    places = scale.transform(ends)
    limits = scale.inverted().transform(places + margin * np.ptp(places) * np.array([-1, 1]))
    (axis.axes.set_xlim if axis is axis.axes.xaxis else axis.axes.set_ylim)(*limits)
