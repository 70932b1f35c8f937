"""Fits a panel's title, axis labels and tick labels to the panel's size.

A layout engine makes room for text, but it does not wrap, slant or thin text that is too long. These functions do
that, for our own figures (`_layout.py`) and for a user's axes (`_user_axes.py`) alike. All lengths are in inches.
"""

import math
from typing import Any

from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.transforms import Bbox

from biasvar.plots._legend import LegendEntries, draw_legend
from biasvar.plots._styles import points, small, zoom
from biasvar.plots._text import LINE, typeset, width, wrapped, wrapped_list
from biasvar.plots._ticks import fit_ticks, names_of

_SLANT = 35  # degrees
_MOST_LINES = 4
_ROW_SPACING = 1.08  # times the height of a name


def extent(artist: Artist) -> Bbox:
    """Return the box round an artist, in inches from the figure's lower left corner. That of an Axes is its frame."""
    return _in_inches(artist.get_window_extent(), artist)


def outer_extent(ax: Axes) -> Bbox:
    """Return the box that a layout engine keeps clear for a panel and its labels, in inches.

    The lengths of the title and of the axis labels do not count, only their depths.
    """
    return _in_inches(ax.get_tightbbox(for_layout_only=True) or ax.bbox, ax)


def _in_inches(pixels: Bbox, artist: Any) -> Bbox:
    return Bbox(pixels.get_points() / artist.figure.dpi)


def fit_numbers(ax: Axes) -> None:
    """Give each numeric axis of the panel the ticks that suit its present size."""
    ax.apply_aspect()
    for axis in (ax.xaxis, ax.yaxis):
        if not names_of(axis):
            fit_ticks(axis)


def fit_y_names(ax: Axes, wide: float, tall: float = math.inf) -> float:
    """Wrap the names up the y axis, if it has any, into that room, and return the height that they need."""
    if not (names := names_of(ax.yaxis)):
        return 0.0
    size, rows = small(ax.yaxis), len(names.full) + 0.5
    lines = int(min(tall / rows / (size * LINE), _MOST_LINES))
    if not lines:  # even one line each is too much, so the type shrinks
        size, lines = tall / rows / LINE, 1
    shown = [wrapped(name, wide, size, lines) for name in names.full]
    names.show(shown, size=size)
    return rows * _ROW_SPACING * max(name.count("\n") + 1 for name in shown) * size * LINE


def fit_x_names(ax: Axes, wide: float) -> None:
    """Fit the names along the x axis, if it has any, to that width.

    They are level if every word fits, else slanted, else upright, and then only as many are shown as have room.
    """
    if not (names := names_of(ax.xaxis)):
        return
    slot, size = wide / len(names.full), small(ax.xaxis)
    level = [wrapped(name, 0.9 * slot, size, most_lines=99) for name in names.full]
    if all(
        each.split() == name.split() and each.count("\n") < 3 and width(each, size) <= slot
        for each, name in zip(level, names.full, strict=True)
    ):
        names.show(level, size=size, rotation=0, ha="center", va="top")
        return
    longest, line = 1.3 * zoom(), size * LINE
    if lines := min(int(slot * math.sin(math.radians(_SLANT)) / line), 2):
        shown = [wrapped(name, longest, size, lines) for name in names.full]
        names.show(shown, size=size, rotation=_SLANT, ha="right", va="top", rotation_mode="anchor")
        return
    stride = math.ceil(0.9 * line / slot)
    shown = ["" if at % stride else wrapped(name, longest, size, 1) for at, name in enumerate(names.full)]
    names.show(shown, size=size, rotation=90, ha="center", va="top")


def fit_title(ax: Axes, legend: LegendEntries, wide: float) -> None:
    """Wrap the title of a panel of that width, and put the panel's own legend, if it has one, under the title."""
    pad = rcParams["axes.titlepad"]
    if own := draw_legend(ax, legend.above.get(ax, {}), wide + 0.4 * zoom(), "lower right", handle_ems=1.6):
        own.set_bbox_to_anchor((1, 1))
        pad += 72 * extent(own).height
    size = points("axes.titlesize")
    title = "\n".join(wrapped_list(line, wide + 0.1 * zoom(), size) for line in ax.get_title().split("\n"))
    ax.title.set_text("")  # the rcParams may put the title at a side
    # A given y spares matplotlib a search for the title's place. A formula may reach far below its baseline.
    typeset(ax.set_title(title, y=1, pad=pad, va="bottom" if "$" in title else "baseline"))


def fit_axis_label(axis: Axis, length: float) -> None:
    """Wrap the label of an axis of that length. It may reach a little past the ends, and more so up the side."""
    label, spare = axis.label, 0.1 if axis is axis.axes.xaxis else 0.3
    if label.get_text():
        size = label.get_fontproperties().get_size_in_points()
        label.set_text(wrapped(label.get_text(), length + spare * zoom(), size, _MOST_LINES))
        typeset(label)
