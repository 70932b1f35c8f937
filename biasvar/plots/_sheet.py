"""Panels laid out on a figure, with the legend and the notes outside the data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedFormatter
from matplotlib.transforms import Transform, offset_copy

from biasvar._errors import InputError
from biasvar._schema import Array
from biasvar.plots._style import COLUMN, FONT, GREY, PAGE, SMALL, house_style
from biasvar.plots._text import plain, width, wrapped
from biasvar.plots._views import Selection

Target = Axes | Sequence[Axes] | Array | Figure | None
Drawn = Axes | Array

_LINE = 1.25 / 72  # inches for a line of text, per point of its size
_MARGIN = 0.05


@dataclass
class Key:
    """What a figure has to explain: its series, then its other marks, then notes in words."""

    series: dict[str, Any] = field(default_factory=dict)
    marks: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def mark(self, label: str, **style: Any) -> None:
        style.setdefault("color", GREY)
        self.marks.setdefault(label, Line2D([], [], **style))

    def paragraph(self, inches: float) -> str:
        return wrapped(" ".join(dict.fromkeys(self.notes)), inches, SMALL, 12)

    def add(self, artist: Artist) -> None:
        self.marks.setdefault(str(artist.get_label()), artist)


@dataclass(frozen=True)
class Panel:
    tags: list[str]  # those that all panels share move to the heading
    draw: Callable[[Axes, Key], None]
    height: float | None = None  # in inches, for a panel that has a row to itself


def show(
    chosen: Selection,
    panels: list[Panel],
    target: Target,
    *,
    columns: int | None = None,
    height: float | None = None,
    inches: float | None = None,
) -> Drawn:
    """`height` is a row's and `inches` the figure's width: by default a column for one panel, else a page."""
    if target is None:
        import matplotlib.pyplot as plt  # only here, since files need no window

        target = plt.figure()
    key = Key(notes=list(chosen.notes))
    with np.errstate(all="ignore"):
        if isinstance(target, Figure):
            with house_style():
                axes = _on_figure(target, panels, key, chosen.result.attrs["title"], columns, height, inches)
        else:
            axes = _on_axes(np.ravel(np.array(target, dtype=object)).tolist(), panels, key)
    return axes[0] if len(axes) == 1 else np.array(axes, dtype=object)


def _on_figure(
    figure: Figure,
    panels: list[Panel],
    key: Key,
    title: str,
    columns: int | None,
    height: float | None,
    inches: float | None,
) -> list[Axes]:
    if figure.axes:
        raise InputError("the figure already has axes. Give an empty figure, or the axes to draw on.")
    gridded = sum(panel.height is None for panel in panels)
    columns = max(min(columns or (2 if gridded == 4 else 3), gridded), 1)
    inches = inches or (COLUMN if columns == 1 and gridded == len(panels) else PAGE)
    rows = math.ceil(gridded / columns)
    heights = [height or (2.5 if columns < 3 and rows < 3 else 2.0)] * rows
    heights += [panel.height for panel in panels if panel.height]
    figure.set_size_inches(inches, sum(heights))
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
    places = [grid[divmod(at, columns)] for at in range(gridded)]
    places += [grid[row, :] for row in range(rows, len(heights))]
    shared = [tag for tag in panels[0].tags if all(tag in panel.tags for panel in panels)]
    axes = [figure.add_subplot(place) for place in places]
    for ax, panel in zip(axes, panels, strict=True):
        # Ticks are made when the figure is drawn, which may be outside the house style.
        ax.tick_params(labelsize=SMALL, labelfontfamily=FONT, length=2.5, width=0.6, pad=2)
        room = inches / (1 if panel.height else columns) - 0.45
        _fill(ax, panel, key, [tag for tag in panel.tags if tag not in shared], room)
    _drop_repeated_labels(axes[:gridded], columns)

    text_width = inches - 2 * _MARGIN
    shared = [tag for tag in shared if tag.casefold() not in title.casefold().split()]  # the title says it
    heading = [
        (wrapped(text, text_width, size), size) for text, size in ((title, 9), (", ".join(shared), 8)) if text
    ]
    notes = key.paragraph(text_width)
    legend = _legend(figure, key.series | key.marks, text_width, "lower center")
    below_legend = _MARGIN + _text_height(notes, SMALL)
    below = below_legend + (_height(legend) + _MARGIN if legend else 0)
    above = _MARGIN + sum(_text_height(*line) for line in heading)
    total = below + sum(heights) + above
    figure.set_size_inches(inches, total)
    top = total - _MARGIN
    for text, size in heading:
        plain(figure.text(0.5, top / total, text, size=size, ha="center", va="top"))
        top -= _text_height(text, size)
    if notes:
        plain(figure.text(0.5, _MARGIN / total, notes, size=SMALL, color="#333333", ha="center", va="bottom"))
    if legend:
        legend.set_bbox_to_anchor((0.5, below_legend / total))
    figure.set_layout_engine(
        ConstrainedLayoutEngine(rect=(0, below / total, 1, sum(heights) / total), h_pad=0.06, w_pad=0.05)
    )
    return axes


def _on_axes(axes: list[Axes], panels: list[Panel], key: Key) -> list[Axes]:
    if not axes or not all(isinstance(ax, Axes) for ax in axes):
        raise InputError("ax is not a matplotlib Axes. Give one, several, an empty Figure, or nothing.")
    axes = axes[: len(panels)]
    for ax, panel in zip(axes, panels, strict=False):
        _fill(ax, panel, key, panel.tags, _inches(ax)[0])
    last = axes[-1]
    figure, (across, tall) = last.figure.figure, _inches(last)
    # A layout engine makes room for what hangs from one axes. Without one, the bottom row shrinks here.
    managed = figure.get_layout_engine() is not None
    row = [last] if managed else [ax for ax in axes if math.isclose(ax.bbox.y0, last.bbox.y0, abs_tol=1)]
    inches = max((last.bbox.x1 - min(ax.bbox.x0 for ax in row)) / figure.dpi, across)
    centre = 1 - inches / across / 2
    drop = _LINE * (2 * rcParams["font.size"] + 10)  # past the ticks and the axis label

    def lowered(by: float) -> Transform:
        return offset_copy(last.transAxes, figure, y=-by)

    if legend := _legend(last, key.series | key.marks, inches + 0.4, "upper center"):
        legend.set_bbox_to_anchor((centre, 0), lowered(drop))
        drop += _height(legend)
    if notes := key.paragraph(inches):
        plain(last.text(centre, 0, notes, size=SMALL, ha="center", va="top", transform=lowered(drop)))
        drop += _text_height(notes, SMALL)
    share = min(max(drop - 0.4, 0) / tall, 0.5)
    for ax in [] if managed else row:
        left, bottom, wide, high = ax.get_position(original=True).bounds
        ax.set_position((left, bottom + share * high, wide, (1 - share) * high))
        ax.set_in_layout(True)
    return axes


def _fill(ax: Axes, panel: Panel, key: Key, tags: list[str], room: float) -> None:
    """A panel may set a title of its own, which goes under its tags."""
    ax.set_title("")
    panel.draw(ax, key)
    size = _points(rcParams["axes.titlesize"])
    if isinstance(names := ax.yaxis.get_major_formatter(), FixedFormatter) and names.seq:
        room = max(room - max(width(name, SMALL) for name in names.seq) + 0.2, 1.2)
    title = "\n".join(wrapped(line, room, size) for line in (", ".join(tags), ax.get_title()) if line)
    own_legend = ax.get_legend()
    # A fixed y spares matplotlib a search for the title's place in every pass.
    ax.set_title(title, y=1, pad=4 + (72 * _height(own_legend) if own_legend else 0))
    for text in (ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts):
        plain(text)


def legend_above(ax: Axes, lead: str, entries: dict[str, Any]) -> None:
    """For series that only this panel has, in a row that starts with `lead`."""
    if legend := _legend(
        ax, {lead: Line2D([], [], ls="")} | entries, _inches(ax)[0] + 0.6, "lower right", 1.6
    ):
        legend.set_bbox_to_anchor((1, 1))


def _legend(
    owner: Figure | Axes, entries: dict[str, Any], inches: float, place: Any, handle_ems: float = 2.4
) -> Legend | None:
    """In as few rows as fit the width."""
    if not entries:
        return None
    size = min(_points(rcParams["legend.fontsize"]), 9)
    handle = (1.5 * handle_ems + 0.5) * size / 72
    labels = [wrapped(label, inches - handle, size, 2) for label in entries]
    widths = np.array([width(label, size) + handle for label in labels])
    for rows in range(1, len(labels) + 1):
        columns = math.ceil(len(labels) / rows)
        if sum(part.max() for part in np.array_split(widths, columns)) <= inches:
            break
    if isinstance(owner, Axes) and (earlier := owner.get_legend()):
        owner.add_artist(earlier).set_clip_on(False)
    spacing = {
        "handlelength": handle_ems,
        "handletextpad": 0.5,
        "columnspacing": handle_ems / 2,
        "labelspacing": 0.35,
    }
    # Labels are set afterwards, since matplotlib drops those that start with an underscore.
    legend = owner.legend(
        list(entries.values()),
        ["-"] * len(labels),
        loc=place,
        ncols=columns,
        fontsize=size,
        frameon=False,
        borderaxespad=0,
        borderpad=0.2,
        **spacing,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
        plain(text)
    return legend


def _drop_repeated_labels(axes: list[Axes], columns: int) -> None:
    labels = [(ax.get_xlabel(), ax.get_ylabel()) for ax in axes]
    for at, ax in enumerate(axes):
        if at % columns and labels[at][1] == labels[at - 1][1]:
            ax.set_ylabel("")
        if at + columns < len(axes) and len({label for label, _ in labels[at % columns :: columns]}) == 1:
            ax.set_xlabel("")


def _points(size: float | str) -> float:
    return FontProperties(size=size).get_size_in_points()


def _inches(ax: Axes) -> tuple[float, float]:
    return ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi


def _height(legend: Legend) -> float:
    return float(legend.get_window_extent().height / legend.figure.dpi)


def _text_height(text: str, size: float) -> float:
    return (text.count("\n") + 1) * size * _LINE + 0.03 if text else 0.0
