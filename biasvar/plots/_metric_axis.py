"""The axis of any metric: its scale, its limits, and the value that it is judged against."""

from typing import Any, Literal

import numpy as np
from matplotlib.axis import Axis

from biasvar._reading.intervals import COVERAGE, DEBIASED
from biasvar._schema import Array
from biasvar._variables import MetricInfo
from biasvar.plots import _scales as scales
from biasvar.plots._legend import LegendEntries
from biasvar.plots._series import Series, note_failures
from biasvar.plots._styles import GREY, NOMINAL
from biasvar.plots._view import View

Scale = Literal["log", "linear"] | None
WIDE_RANGE, _WIDE_RATIOS = 50, 8  # from the least to the greatest, beyond which the scale is logarithmic
_FARTHEST = 1e6


def is_difference(info: MetricInfo) -> bool:
    return bool(info.compares and info.accompanies)


def is_ratio(info: MetricInfo) -> bool:
    return bool(info.compares and not info.accompanies)


def spans_widely(info: MetricInfo, values: Array) -> bool:
    factor = _WIDE_RATIOS if is_ratio(info) else WIDE_RANGE
    return bool(len(values) and 0 < factor * values.min() < values.max())


def set_up(
    axis: Axis,
    legend: LegendEntries,
    info: MetricInfo,
    views: list[View],
    series: Series,
    scale: Scale = None,
) -> None:
    """So that it holds the estimates of `series`, their intervals and the exact values. `views` are those drawn."""
    nominal = np.empty(0)
    if info.name in (COVERAGE, DEBIASED):
        nominal = np.unique(scales.finite(*(view["interval_level"] for view in views)))
    guides = np.ones(1) if is_ratio(info) else nominal
    values, reach = scales.finite(series.values, guides), scales.finite(series.reach, guides)
    if (scale == "log" and (values > 0).any()) or (scale is None and spans_widely(info, values)):
        scales.logarithmic(axis)
        scales.set_limits(axis, _log_ends(values[values > 0], reach) * [1 / 1.02, 1.02], 0.05)
    elif not len(values) or is_difference(info) or reach.min() <= 0 <= reach.max():
        scales.signed(axis, reach, focus=0)
        guide(axis, 0)
    else:
        scales.linear(axis)
        size = np.abs(reach).max()
        spare = 0.01 * size if np.ptp(reach) < 1e-9 * size else 0
        scales.set_limits(axis, np.array([reach.min() - spare, reach.max() + spare]), 0.08)
    if is_ratio(info):
        guide(axis, 1)
    for level in nominal:
        legend.add(guide(axis, level, label="nominal level", **NOMINAL))
    axis.set_label_text(info.label)
    _note_gaps(legend, info, views)


def _log_ends(values: Array, reach: Array) -> Array:
    """If they span too many decades, as a divergent fit's do, only the values around the median are kept."""
    if values.max() / _FARTHEST**2 > values.min():
        middle = np.quantile(values, 0.5, method="lower")
        values = values[(values >= middle / _FARTHEST) & (values <= middle * _FARTHEST)]
        reach = np.append(reach[reach <= middle * _FARTHEST], middle)
    return np.array([values.min(), reach.max()])


def guide(axis: Axis, value: float, **style: Any) -> Any:
    """A line across the panel at that value of the axis."""
    line = axis.axes.axvline if axis is axis.axes.xaxis else axis.axes.axhline
    return line(value, **{"color": GREY, "lw": 0.6, "zorder": 1, **style})


def _note_gaps(legend: LegendEntries, info: MetricInfo, views: list[View]) -> None:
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
