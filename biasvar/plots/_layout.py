"""Fits a figure's words round its panels, on a figure of our own (`PanelGrid`) or on a user's axes (`finish_axes`).

matplotlib's constrained layout places the panels, and makes room for their text. It does not choose the shape of a grid
or the size of a figure, and it does not wrap or slant text that is too long. This module does that. Lengths are in
inches, and the constants are those on paper.
"""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox, offset_copy

from biasvar._errors import InputError
from biasvar.plots._scales import names_of
from biasvar.plots._styles import COLUMN, PAGE, SLIDE, on_slide, points, small, zoom
from biasvar.plots._text import LINE, typeset, width, wrapped

Entries = Mapping[str, Artist]  # of a legend: a sample under each label

_MARGIN = 0.05  # above and below each panel and each block of text
_SIDE_MARGIN = 0.07  # left and right of each panel
_SLIDE_ZOOM = 1.7  # of a panel's least height: less than that of the type, so that two rows fit on a slide
_AMPLE_HEIGHT = 3.0  # more than the labels of any row of panels take
_MOST_SHRINKING = 0.6  # the share of its width or height that a user's Axes may lose
_SLANT = 35  # degrees
_MOST_LINES = 4  # of a title or a label


# A figure of our own


class _Engine(ConstrainedLayoutEngine):
    """The constrained layout, in which a square panel is measured as if it filled its place in the grid.

    Otherwise the engine counts the space round the square as room for labels, then enlarges the square, and the labels
    of neighbouring panels touch.
    """

    def execute(self, fig: Figure) -> None:
        aspects = {ax: ax.get_aspect() for ax in fig.axes}
        for ax in aspects:
            ax.set_aspect("auto")
        super().execute(fig)
        for ax, aspect in aspects.items():
            ax.set_aspect(aspect)


class PanelGrid:
    """The axes of a figure of our own. Once they have been drawn on, `finish` adds the text and sizes the figure.

    Args:
        figure: an empty figure.
        own_heights: for each panel, None if it goes into the grid, or else the height of a row that it has to itself.
        columns: the number of the grid's columns; by default up to three.
        row_height: the height of each of the grid's rows, with its labels.
        inches: the figure's width; by default a journal's column for one panel, and its page for several. A slide has
            a size of its own, and grows only if its panels would be unreadable.
        exact: whether a slide keeps that number of columns too.
    """

    def __init__(
        self,
        figure: Figure,
        own_heights: list[float | None],
        columns: int | None,
        row_height: float | None,
        inches: float | None,
        exact: bool,
    ) -> None:
        if figure.axes:
            raise InputError("the figure already has axes. Give an empty figure, or the axes to draw on.")
        if type(figure.canvas) is FigureCanvasBase:  # which starts a new renderer to measure each text
            FigureCanvasAgg(figure)
        count = own_heights.count(None)
        columns = columns if exact and columns else _column_count(count, columns)
        rows = math.ceil(count / columns)
        usual_width = COLUMN if columns == 1 and count == len(own_heights) else PAGE
        usual_height = 2.5 if columns < 3 and rows < 3 else 2.0
        self._figure, self._columns = figure, columns
        self._width = SLIDE[0] if on_slide() else inches or usual_width
        self._heights = [row_height or usual_height] * rows + [height for height in own_heights if height]
        figure.set_size_inches(self._width, sum(self._heights))

        self._grid = figure.add_gridspec(len(self._heights), columns)
        self._in_grid = [figure.add_subplot(self._grid[divmod(at, columns)]) for at in range(count)]
        alone = [figure.add_subplot(self._grid[row, :]) for row in range(rows, len(self._heights))]
        self._rows = [self._in_grid[start : start + columns] for start in range(0, count, columns)]
        self._rows += [[ax] for ax in alone]
        self.axes = self._in_grid + alone

    def finish(
        self, entries: Entries, above: Mapping[Axes, Entries], title: str, subtitle: str, least_height: float
    ) -> Legend | None:
        """Add the heading and the legend, make the figure as tall as its content needs, and return the legend.

        `above` holds the entries of small legends above single panels. No panel's frame gets less than `least_height`
        on paper, or less than the names up its y axis need.
        """
        self._drop_repeated_labels()
        least_height *= _SLIDE_ZOOM if on_slide() else 1
        least = np.array([max(least_height, *map(self._fit_y_names, row)) for row in self._rows])
        self._drop_repeated_names()
        engine = _Engine(h_pad=_MARGIN * zoom(), w_pad=_SIDE_MARGIN * zoom(), hspace=0, wspace=0)
        self._figure.set_layout_engine(engine)
        self._fit_to_widths(engine, above)

        heading, (legend, foot) = self._add_heading(title, subtitle), self._add_legend(entries)
        around = np.array([_height_of_labels(row) + 2 * _MARGIN * zoom() for row in self._rows])
        if on_slide():
            frames = least * max((SLIDE[1] - heading - foot - around.sum()) / least.sum(), 1)
        else:
            frames = np.maximum(self._heights - around, least)
            # Panels with the same limits must have the same scale, whichever rows bear titles and labels.
            in_grid = slice(math.ceil(len(self._in_grid) / self._columns))
            frames[in_grid] = frames[in_grid].max(initial=0)
        for row, frame in zip(self._rows, frames, strict=True):
            for ax in row:
                _fit_axis_label(ax.yaxis, frame)

        body = float(frames.sum() + around.sum())
        total = round(heading + body + foot, 4)
        self._figure.set_size_inches(self._width, total)
        self._grid.set_height_ratios(frames)
        engine.set(rect=(0, foot / total, 1, body / total))
        engine.execute(self._figure)
        return legend

    def _fit_to_widths(self, engine: ConstrainedLayoutEngine, above: Mapping[Axes, Entries]) -> None:
        """Find the panels' widths by a trial layout on a tall figure, and wrap what stands above and below them."""
        self._figure.set_figheight((sum(self._heights) + _AMPLE_HEIGHT * len(self._rows)) * zoom())
        engine.execute(self._figure)
        if named := [ax for ax in self.axes if names_of(ax.xaxis)]:
            for ax in named:
                _fit_x_names(ax, self._frame_width(ax))
            engine.execute(self._figure)  # slanted names take room on the left
        for ax in self.axes:
            _fit_axis_label(ax.xaxis, self._frame_width(ax))
            _fit_title(ax, above.get(ax, {}), self._frame_width(ax))

    def _frame_width(self, ax: Axes) -> float:
        return round(ax.get_position(original=True).width * self._width, 4)

    def _fit_y_names(self, ax: Axes) -> float:
        """Wrap the names up a panel's y axis into at most half its width, and return the height that they need."""
        if not (names := names_of(ax.yaxis)):
            return 0.0
        whole_width = self._width / (self._columns if ax in self._in_grid else 1)
        return _fit_y_names(ax, min(names.inches * zoom(), whole_width / 2))

    def _add_heading(self, title: str, subtitle: str) -> float:
        """Write the title and the subtitle at the top of the figure, and return the height that they take."""
        used = margin = _MARGIN * zoom()
        for words, size in ((title, points("figure.titlesize")), (subtitle, points("font.size"))):
            if words:
                lines = wrapped(words, self._width - 2 * margin, size)
                lowered = offset_copy(self._figure.transFigure, self._figure, y=-used)
                text = self._figure.text(0.5, 1, lines, size=size, ha="center", va="top", transform=lowered)
                used += _extent(typeset(text)).height + margin
        return used

    def _add_legend(self, entries: Entries) -> tuple[Legend | None, float]:
        """Draw the legend at the foot of the figure, and return it with the height that it takes."""
        figure, margin = self._figure, _MARGIN * zoom()
        if not (legend := _draw_legend(figure, entries, self._width - 2 * margin, "lower center")):
            return None, margin
        legend.set_bbox_to_anchor((0.5, 0), offset_copy(figure.transFigure, figure, y=margin))
        return legend, _extent(legend).height + 2 * margin

    def _drop_repeated_labels(self) -> None:
        """Keep a y label only where it differs from that on its left, and a column's one x label only at its foot."""
        axes, columns = self._in_grid, self._columns
        x_labels, y_labels = [ax.get_xlabel() for ax in axes], [ax.get_ylabel() for ax in axes]
        for at, ax in enumerate(axes):
            if at % columns and y_labels[at] == y_labels[at - 1]:
                ax.set_ylabel("")
            if at + columns < len(axes) and len(set(x_labels[at % columns :: columns])) == 1:
                ax.set_xlabel("")

    def _drop_repeated_names(self) -> None:
        """If the panels of each row all have the same names up their y axes, show those only in the first."""
        rows = [[names_of(ax.yaxis) for ax in row] for row in self._rows]
        pairs = [pair for row in rows for pair in itertools.pairwise(row)]
        repeats = [names for before, names in pairs if before and names and names.full == before.full]
        if len(repeats) == len(pairs):
            for names in repeats:
                names.show([""] * len(names.full))


def _column_count(panels: int, wanted: int | None) -> int:
    """Return the number of columns for that many panels. A slide is wide, so it takes up to four in a row."""
    if on_slide() and panels and wanted != 1:
        return math.ceil(panels / math.ceil(panels / 4))
    return max(min(wanted or (2 if panels == 4 else 3), panels), 1)


def _height_of_labels(row: list[Axes]) -> float:
    """Return the height that a row of panels needs above and below its frames together."""
    boxes = [(_outer_extent(ax), _extent(ax)) for ax in row]
    above = max(outer.y1 - frame.y1 for outer, frame in boxes)
    below = max(frame.y0 - outer.y0 for outer, frame in boxes)
    return round(above + below, 4)


# A user's axes


def finish_axes(axes: list[Axes], entries: Entries, above: Mapping[Axes, Entries]) -> Legend | None:
    """Fit the labels of a user's axes to their sizes, hang the legend below the last row, and return the legend.

    The figure keeps its size. If it has a layout engine, that makes room for what is added, and else the axes shrink.
    """
    last, figure = axes[-1], axes[-1].figure.figure
    engine = figure.get_layout_engine()
    widths = {ax: _MOST_SHRINKING * _extent(ax).width for ax in axes}

    def fit_names(ax: Axes) -> None:
        _fit_y_names(ax, widths[ax], _extent(ax).height)
        if not engine:
            _make_room_for_names(ax)

    for ax in axes:
        fit_names(ax)
    if engine:
        engine.execute(figure)
    for ax in axes:
        _fit_x_names(ax, _extent(ax).width)
        _fit_axis_label(ax.xaxis, _extent(ax).width)
        _fit_title(ax, above.get(ax, {}), _extent(ax).width)
    # An engine may move the axes apart, so the legend can rely only on the one that it hangs from.
    row = [last] if engine else [ax for ax in axes if math.isclose(ax.bbox.y0, last.bbox.y0, abs_tol=1)]
    legend, depth = _hang_legend(row, entries)
    if engine:
        engine.execute(figure)
    else:
        for ax in row:
            _shrink(ax, bottom=depth + _MARGIN - min(_extent(ax).y0, 0.4))
        for ax in axes:
            _shrink(ax, top=_outer_extent(ax).y1 - figure.get_figheight())
    for ax in axes:
        fit_names(ax)
        _fit_axis_label(ax.yaxis, _extent(ax).height)
    return legend


def _hang_legend(row: list[Axes], entries: Entries) -> tuple[Legend | None, float]:
    """Hang the legend from the row's last axes, centred under the row, and return it with how far down it reaches."""
    last, frame = row[-1], _extent(row[-1])
    inches = max(frame.x1 - min(_extent(ax).x0 for ax in row), frame.width)
    names = _width_of_names(row[0])  # it stands under those too
    depth = max(_extent(ax).y0 - _outer_extent(ax).y0 for ax in row) + _MARGIN
    if legend := _draw_legend(last, entries, inches + names + 0.4, "upper center"):
        lowered = offset_copy(last.transAxes, last.figure.figure, x=-names / 2, y=-depth)
        legend.set_bbox_to_anchor((1 - inches / frame.width / 2, 0), lowered)
        depth += _extent(legend).height + _MARGIN
    return legend, depth


def _width_of_names(ax: Axes) -> float:
    """Return how far the names up the y axis reach to the left of the frame, which is 0 if it shows numbers."""
    if not names_of(ax.yaxis):
        return 0.0
    frame = _extent(ax)
    return frame.x0 - min((_extent(name).x0 for name in ax.get_yticklabels()), default=frame.x0)


def _make_room_for_names(ax: Axes) -> None:
    """Shrink the axes from the left until their names clear the figure's edge and any axes beside them."""
    if needed := _width_of_names(ax):
        frame = _extent(ax)
        others = map(_extent, ax.figure.figure.axes)
        edges = [box.x1 for box in others if box.x1 <= frame.x0 and box.y0 < frame.y1 and box.y1 > frame.y0]
        _shrink(ax, left=needed + _MARGIN - (frame.x0 - max(edges, default=0)))


def _shrink(ax: Axes, left: float = 0, bottom: float = 0, top: float = 0) -> None:
    """Move these sides of the frame inwards by those lengths. A negative length moves nothing."""
    frame = _extent(ax)
    shares = [left / frame.width, bottom / frame.height, top / frame.height]
    across, up, down = np.clip(shares, 0, _MOST_SHRINKING)
    x, y, wide, high = ax.get_position(original=True).bounds
    ax.set_position((x + across * wide, y + up * high, (1 - across) * wide, (1 - up) * (1 - down) * high))
    ax.set_in_layout(True)  # which set_position turns off


# Text that must fit a panel


def _fit_y_names(ax: Axes, wide: float, tall: float = math.inf) -> float:
    """Wrap the names up the y axis, if it has any, into that room, and return the height that they need."""
    if not (names := names_of(ax.yaxis)):
        return 0.0
    size, rows = small(ax.yaxis), len(names.full) + 0.5
    lines = int(min(tall / rows / (size * LINE), _MOST_LINES))
    if not lines:  # even one line each is too much, so the type shrinks
        size, lines = tall / rows / LINE, 1
    shown = [wrapped(name, wide, size, lines) for name in names.full]
    names.show(shown, size=size)
    return 1.08 * rows * max(name.count("\n") + 1 for name in shown) * size * LINE


def _fit_x_names(ax: Axes, wide: float) -> None:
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


def _fit_title(ax: Axes, own: Entries, wide: float) -> None:
    """Wrap the title of a panel of that width, and put a legend of its `own` entries, if any, under the title."""
    pad = rcParams["axes.titlepad"]
    if legend := _draw_legend(ax, own, wide + 0.4 * zoom(), "lower right", handle_ems=1.6):
        legend.set_bbox_to_anchor((1, 1))
        pad += 72 * _extent(legend).height
    size = points("axes.titlesize")
    title = "\n".join(
        wrapped(line, wide + 0.1 * zoom(), size, _MOST_LINES) for line in ax.get_title().split("\n")
    )
    ax.title.set_text("")  # the rcParams may put the title at a side
    # A given y spares matplotlib a search for the title's place. A formula may reach far below its baseline.
    typeset(ax.set_title(title, y=1, pad=pad, va="bottom" if "$" in title else "baseline"))


def _fit_axis_label(axis: Axis, length: float) -> None:
    """Wrap the label of an axis of that length. It may reach a little past the ends, and more so up the side."""
    label, spare = axis.label, 0.1 if axis is axis.axes.xaxis else 0.3
    if label.get_text():
        size = label.get_fontproperties().get_size_in_points()
        label.set_text(wrapped(label.get_text(), length + spare * zoom(), size, _MOST_LINES))
        typeset(label)


def _draw_legend(
    owner: Figure | Axes, entries: Entries, inches: float, place: Any, handle_ems: float = 2.4
) -> Legend | None:
    """Add a legend in as few lines as fit that width, and return it. Without entries there is none."""
    if not entries:
        return None
    size = points("legend.fontsize")
    labels, columns = _in_columns(list(entries), inches, size, handle=(1.5 * handle_ems + 0.5) * size / 72)
    if isinstance(owner, Axes) and (earlier := owner.get_legend()):
        owner.add_artist(earlier).set_clip_on(False)  # or the new legend would replace it
    # The labels are set afterwards, since matplotlib drops those that start with an underscore.
    legend = owner.legend(
        list(entries.values()),
        ["-"] * len(labels),
        loc=place,
        ncols=columns,
        borderaxespad=0,
        borderpad=0.2,
        handlelength=handle_ems,
        handletextpad=0.5,
        columnspacing=handle_ems / 2,
        labelspacing=0.35,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
        typeset(text)
    return legend


def _in_columns(labels: list[str], inches: float, size: float, handle: float) -> tuple[list[str], int]:
    """Return the wrapped labels and the number of columns that make the lowest legend of that width.

    Labels are wrapped to the whole width, or to half of it if a second column then saves lines. `handle` is the width
    of the sample beside each label.
    """
    options: list[tuple[int, list[str], int]] = []
    for share in (1, 2):
        shown = [wrapped(label, inches / share - handle, size, most_lines=4) for label in labels]
        if share > 1 and (shown == options[0][1] or any(label.count("\n") > 2 for label in shown)):
            break
        widths = np.array([width(label, size) + handle for label in shown])
        for rows in range(1, len(shown) + 1):
            columns = math.ceil(len(shown) / rows)
            if sum(column.max() for column in np.array_split(widths, columns)) <= inches:
                break
        lines = np.array([label.count("\n") + 1 for label in shown])
        options.append((max(column.sum() for column in np.array_split(lines, columns)), shown, columns))
    return min(options, key=lambda option: option[0])[1:]


# Measuring


def _extent(artist: Any) -> Bbox:
    """Return the box round an artist, in inches from the figure's lower left corner. That of an Axes is its frame."""
    return Bbox(artist.get_window_extent().get_points() / artist.figure.dpi)


def _outer_extent(ax: Axes) -> Bbox:
    """Return the box that a layout engine keeps clear for a panel and its labels, in inches.

    The lengths of the title and of the axis labels do not count, only their depths.
    """
    return Bbox((ax.get_tightbbox(for_layout_only=True) or ax.bbox).get_points() / ax.figure.dpi)
