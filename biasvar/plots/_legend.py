"""Collects what a figure has to explain, and draws it as a legend.

While a figure's panels are drawn, each adds to one `LegendEntries`. The figure then gets one legend for all its
panels. The notes are never drawn: they become the figure's caption.
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from biasvar.plots._styles import GREY, points
from biasvar.plots._text import typeset, width, wrapped


@dataclass
class LegendEntries:
    """The entries of a figure's legend, each an artist under its label, and the figure's notes.

    Attributes:
        series: what the colours stand for, such as the estimators. These come first.
        marks: what the kinds of line and marker stand for, such as theory and simulation.
        notes: sentences for the caption. One that is repeated is said once.
        caveats: a few words for the heading, where the figure would mislead without them.
        above: series that only one panel has, for a small legend above that panel.
        parts: for an artist or an entry's label, the parts of the figure that it belongs to. See `part`.
    """

    series: dict[str, Any] = field(default_factory=dict)
    marks: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    above: dict[Axes, dict[str, Any]] = field(default_factory=dict)
    parts: dict[Artist | str, set[str]] = field(default_factory=dict)

    def mark(self, label: str, **style: Any) -> None:
        """Explain a kind of line or marker by a sample in this style, which is grey unless it gives a colour."""
        if label not in self.marks:
            self.marks[label] = Line2D([], [], **{"color": GREY, **style})

    def add(self, artist: Artist) -> None:
        """Explain an artist that has been drawn, by its own label."""
        self.marks.setdefault(str(artist.get_label()), artist)

    @contextlib.contextmanager
    def part(self, ax: Axes, name: str) -> Iterator[None]:
        """Record what is drawn in this block as the part `name`, such as `bias2`, by which `show` chooses.

        Blocks may nest. An artist belongs to all those around it, and a legend's entry only to the innermost.
        """
        artists, labels = set(contents(ax)), set(self.series | self.marks)
        yield
        for artist in set(contents(ax)) - artists:
            self.parts.setdefault(artist, set()).add(name)
        for label in set(self.series | self.marks) - labels:
            self.parts.setdefault(label, {name})

    def handles(self) -> list[Artist]:
        """Return the artists of all entries."""
        parts = (self.series, self.marks, *self.above.values())
        return [handle for part in parts for handle in part.values()]


def contents(ax: Axes) -> list[Artist]:
    """Return what has been drawn inside a panel."""
    return [*ax.lines, *ax.collections, *ax.patches, *ax.texts]


def draw_legend(
    owner: Figure | Axes, entries: dict[str, Any], inches: float, place: Any, handle_ems: float = 2.4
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
