"""Finishes panels that were drawn on a user's axes: fits their labels, and hangs the legend below them.

The figure is the user's, so its size and its layout engine stay as they are. If it has an engine, that makes room for
what is added here. If it has none, the axes shrink to make room. All lengths are in inches.
"""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from biasvar._errors import InputError
from biasvar.plots import _labels as labels
from biasvar.plots._legend import LegendEntries, draw_legend
from biasvar.plots._ticks import names_of

_GAP = 0.06
_MOST_SHRINKING = 0.6  # the share of its width or height that an Axes may lose


def given_axes(target: Any) -> list[Axes]:
    """Return the user's one or several axes as a flat list."""
    axes: list[Axes] = np.ravel(np.array(target, dtype=object)).tolist()
    if not axes or not all(isinstance(ax, Axes) for ax in axes):
        raise InputError("ax is not a matplotlib Axes. Give one, several, an empty Figure, or nothing.")
    return axes


def finish(axes: list[Axes], legend: LegendEntries) -> None:
    """Fit the labels of these panels to their sizes, and add the legend below the last row."""
    last = axes[-1]
    has_engine = last.figure.figure.get_layout_engine() is not None
    width_for_names = {ax: _MOST_SHRINKING * labels.extent(ax).width for ax in axes}
    for ax in axes:
        labels.fit_y_names(ax, width_for_names[ax])
        if not has_engine:
            _make_room_for_names(ax)
        wide = labels.extent(ax).width - (_width_of_names(ax) if has_engine else 0)
        labels.fit_numbers(ax)
        labels.fit_x_names(ax, wide)
        labels.fit_axis_label(ax.xaxis, wide)
        labels.fit_title(ax, legend, wide)

    # An engine may move the axes apart, so the legend can rely only on the one that it hangs from.
    row = [last] if has_engine else [ax for ax in axes if math.isclose(ax.bbox.y0, last.bbox.y0, abs_tol=1)]
    depth = _hang_legend(row, legend, has_engine)
    if not has_engine:
        for ax in row:
            _shrink(ax, bottom=depth + _GAP - min(labels.extent(ax).y0, 0.4))
        for ax in axes:
            _shrink(ax, top=labels.outer_extent(ax).y1 - ax.figure.figure.get_figheight())

    for ax in axes:
        tall = labels.extent(ax).height
        if has_engine:  # which has yet to take the legend's room from the axes
            tall = max(tall - depth, (1 - _MOST_SHRINKING) * tall)
        labels.fit_y_names(ax, width_for_names[ax], tall)
        if not has_engine:
            _make_room_for_names(ax)
        labels.fit_numbers(ax)
        labels.fit_axis_label(ax.yaxis, tall)


def _hang_legend(row: list[Axes], legend: LegendEntries, has_engine: bool) -> float:
    """Hang the legend from the row's last axes, centred under the row, and return how far it reaches."""
    last = row[-1]
    frame = labels.extent(last)
    inches = max(frame.x1 - min(labels.extent(ax).x0 for ax in row), frame.width)
    centre = 1 - inches / frame.width / 2
    # It stands under the names of the y axis too. An engine will take the room for those from the frame.
    names = _width_of_names(row[0])
    inches += 0 if has_engine else names
    depth = max(labels.extent(ax).y0 - labels.outer_extent(ax).y0 for ax in row) + _GAP
    if drawn := draw_legend(last, legend.series | legend.marks, inches + 0.4, "upper center"):
        lowered = offset_copy(last.transAxes, last.figure.figure, x=-names / 2, y=-depth)
        drawn.set_bbox_to_anchor((centre, 0), lowered)
        depth += labels.extent(drawn).height + _GAP
    return depth


def _width_of_names(ax: Axes) -> float:
    """Return how far the names up the y axis reach to the left of the frame, which is 0 if it shows numbers."""
    if not names_of(ax.yaxis):
        return 0.0
    frame = labels.extent(ax)
    return frame.x0 - min((labels.extent(name).x0 for name in ax.get_yticklabels()), default=frame.x0)


def _make_room_for_names(ax: Axes) -> None:
    """Shrink the axes from the left until their names clear the figure's edge and any axes beside them."""
    if needed := _width_of_names(ax):
        frame = labels.extent(ax)
        others = map(labels.extent, ax.figure.figure.axes)
        edges = [box.x1 for box in others if box.x1 <= frame.x0 and box.y0 < frame.y1 and box.y1 > frame.y0]
        _shrink(ax, left=needed + _GAP - (frame.x0 - max(edges, default=0)))


def _shrink(ax: Axes, left: float = 0, bottom: float = 0, top: float = 0) -> None:
    """Move these sides of the frame inwards by those lengths. A negative length moves nothing."""
    frame = labels.extent(ax)
    shares = [left / frame.width, bottom / frame.height, top / frame.height]
    across, up, down = np.clip(shares, 0, _MOST_SHRINKING)
    x, y, wide, high = ax.get_position(original=True).bounds
    ax.set_position((x + across * wide, y + up * high, (1 - across) * wide, (1 - up) * (1 - down) * high))
    ax.set_in_layout(True)  # which set_position turns off
