"""Lays out a figure of our own: a heading, a grid of panels and the legend, from top to bottom.

matplotlib's constrained layout places the panels. This module decides what that engine leaves to its caller: the shape
of the grid, the size of the figure, and how much of it the heading and the legend take. Lengths are in inches, and the
constants are those on paper.
"""

import itertools
import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.transforms import offset_copy

from biasvar._errors import InputError
from biasvar.plots import _labels as labels
from biasvar.plots._legend import LegendEntries, draw_legend
from biasvar.plots._styles import COLUMN, PAGE, SLIDE, on_slide, points, zoom
from biasvar.plots._text import typeset, wrapped
from biasvar.plots._ticks import names_of

_MARGIN = 0.05  # above and below each panel and each block of text
_SIDE_MARGIN = 0.07  # left and right of each panel
_SLIDE_ZOOM = 1.7  # of a panel's least height: less than that of the type, so that two rows fit on a slide
_AMPLE_HEIGHT = 3.0  # more than the labels of any row of panels take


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
        if (
            type(figure.canvas) is FigureCanvasBase
        ):  # which would start a new renderer for each text that is measured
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

    def finish(self, legend: LegendEntries, title: str, subtitle: str, least_height: float) -> None:
        """Add the heading and the legend, and make the figure as tall as its content needs.

        No panel's frame gets less than `least_height` on paper, or less than the names up its y axis need.
        """
        self._drop_repeated_labels()
        least_height *= _SLIDE_ZOOM if on_slide() else 1
        least = np.array([max(least_height, *map(self._fit_y_names, row)) for row in self._rows])
        self._drop_repeated_names()
        engine = _Engine(h_pad=_MARGIN * zoom(), w_pad=_SIDE_MARGIN * zoom(), hspace=0, wspace=0)
        self._figure.set_layout_engine(engine)
        self._fit_to_widths(engine, legend)

        above, below = self._add_heading(title, subtitle), self._add_legend(legend)
        around = np.array([_height_of_labels(row) + 2 * _MARGIN * zoom() for row in self._rows])
        if on_slide():
            frames = least * max((SLIDE[1] - above - below - around.sum()) / least.sum(), 1)
        else:
            frames = np.maximum(self._heights - around, least)
        for row, frame in zip(self._rows, frames, strict=True):
            for ax in row:
                labels.fit_axis_label(ax.yaxis, frame)

        body = float(frames.sum() + around.sum())
        total = round(above + body + below, 4)
        self._figure.set_size_inches(self._width, total)
        self._grid.set_height_ratios(frames)
        engine.set(rect=(0, below / total, 1, body / total))
        engine.execute(self._figure)
        for ax in self.axes:
            labels.fit_numbers(ax)

    def _fit_to_widths(self, engine: ConstrainedLayoutEngine, legend: LegendEntries) -> None:
        """Find the panels' widths by a trial layout on a tall figure, and wrap what stands above and below them."""
        for ax in self.axes:
            labels.fit_numbers(ax)
        self._figure.set_figheight((sum(self._heights) + _AMPLE_HEIGHT * len(self._rows)) * zoom())
        engine.execute(self._figure)
        if named := [ax for ax in self.axes if names_of(ax.xaxis)]:
            for ax in named:
                labels.fit_x_names(ax, self._frame_width(ax))
            engine.execute(self._figure)  # slanted names take room on the left
        for ax in self.axes:
            labels.fit_axis_label(ax.xaxis, self._frame_width(ax))
            labels.fit_title(ax, legend, self._frame_width(ax))

    def _frame_width(self, ax: Axes) -> float:
        return round(ax.get_position(original=True).width * self._width, 4)

    def _fit_y_names(self, ax: Axes) -> float:
        """Wrap the names up a panel's y axis into at most half its width, and return the height that they need."""
        if not (names := names_of(ax.yaxis)):
            return 0.0
        whole_width = self._width / (self._columns if ax in self._in_grid else 1)
        return labels.fit_y_names(ax, min(names.inches * zoom(), whole_width / 2))

    def _add_heading(self, title: str, subtitle: str) -> float:
        """Write the title and the subtitle at the top of the figure, and return the height that they take."""
        used = margin = _MARGIN * zoom()
        for words, size in ((title, points("figure.titlesize")), (subtitle, points("font.size"))):
            if words:
                lines = wrapped(words, self._width - 2 * margin, size)
                lowered = offset_copy(self._figure.transFigure, self._figure, y=-used)
                text = self._figure.text(0.5, 1, lines, size=size, ha="center", va="top", transform=lowered)
                used += labels.extent(typeset(text)).height + margin
        return used

    def _add_legend(self, legend: LegendEntries) -> float:
        """Draw the legend at the foot of the figure, and return the height that it takes."""
        figure, margin = self._figure, _MARGIN * zoom()
        drawn = draw_legend(figure, legend.series | legend.marks, self._width - 2 * margin, "lower center")
        if drawn is None:
            return margin
        drawn.set_bbox_to_anchor((0.5, 0), offset_copy(figure.transFigure, figure, y=margin))
        return labels.extent(drawn).height + 2 * margin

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
    boxes = [(labels.outer_extent(ax), labels.extent(ax)) for ax in row]
    above = max(outer.y1 - frame.y1 for outer, frame in boxes)
    below = max(frame.y0 - outer.y0 for outer, frame in boxes)
    return round(above + below, 4)
