"""Draws a figure's panels, on a figure of our own or on the user's axes.

Every figure ends by passing a list of `Panel`s to `draw_panels`. While that draws them, each adds what it has to
explain to one `LegendEntries`. The panels then get the style in force (`_styles.py`), their labels and one legend
(`_layout.py`), and the notes become the figure's caption.
"""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Text

from biasvar._errors import BiasvarWarning, InputError
from biasvar._results.at import listed
from biasvar._schema import Array
from biasvar._text.names import PARTS
from biasvar.plots._layout import PanelGrid, finish_axes
from biasvar.plots._scales import use_round_ticks
from biasvar.plots._styles import GREY, RC_LOCK, house_style, on_slide, paper_defaults, restyle
from biasvar.plots._subset import Names, Subset, require_one_of
from biasvar.plots._text import MISSING_GLYPH, plain, typeset, written

Target = Axes | Sequence[Axes] | Array | Figure | None  # where a figure is to be drawn
Drawn = Axes | Array  # what a figure returns: its one Axes, or a flat array of them

_SOURCES = {"theory", "simulation"}
_CAPTIONS: WeakKeyDictionary[Axes, str] = WeakKeyDictionary()  # for each panel, that of its figure


class LegendEntries:
    """What a figure has to explain, and which of its parts `show` hides.

    A hidden part is drawn and laid out like any other, and taken out at the end. So nothing moves, and a series of
    slides can build a figure up. Theory and simulation cut across the other parts. Of either group, all stay unless
    `show` names one.

    Attributes:
        series: the legend's entries for what the colours stand for, such as the estimators. These come first.
        marks: its entries for what the kinds of line and marker stand for, such as theory and simulation.
        above: entries that only one panel has, for a small legend above that panel.
        notes: sentences for the caption. One that is repeated is said once.
        caveats: a few words for the heading, where the figure would mislead without them.
    """

    def __init__(self, chosen: Subset, show: Names) -> None:
        self.series: dict[str, Artist] = {}
        self.marks: dict[str, Artist] = {}
        self.above: dict[Axes, dict[str, Artist]] = {}
        self.notes, self.caveats = list(chosen.notes), list(chosen.caveats)
        self._wanted = [] if show is None else listed(show) or [""]
        groups = [group for group in (_SOURCES, set(PARTS) - _SOURCES) if group.intersection(self._wanted)]
        self._unwanted = set().union(*groups).difference(self._wanted)
        self._hiding = False  # whether a part that is being drawn is unwanted
        self._parts: set[str] = set()  # those that have drawn something
        self._hidden_artists: set[Artist] = set()
        self._shown_labels: set[str] = set()

    def name(self, label: str, sample: Artist) -> None:
        """Say what a colour stands for."""
        self._enter(self.series, label, sample)

    def mark(self, label: str, **style: Any) -> None:
        """Explain a kind of line or marker by a sample in this style, which is grey unless it gives a colour."""
        self._enter(self.marks, label, Line2D([], [], **{"color": GREY, **style}))

    def add(self, *drawn: Artist, label: str = "") -> None:
        """Explain marks by the artists that were drawn for them, by default under their own labels."""
        for artist in drawn:
            self._enter(self.marks, label or str(artist.get_label()), artist)

    def _enter(self, group: dict[str, Artist], label: str, sample: Artist) -> None:
        group.setdefault(label, sample)
        if not self._hiding:
            self._shown_labels.add(label)

    def note(self, sentence: str) -> None:
        """Add a sentence to the caption, unless it is about a hidden part."""
        if not self._hiding:
            self.notes.append(sentence)

    @contextlib.contextmanager
    def part(self, ax: Axes, name: str) -> Iterator[None]:
        """Count all that is drawn and explained in this block as the part `name`, such as `bias2`. Blocks may nest."""
        earlier, was_hiding = _contents(ax), self._hiding
        self._hiding |= name in self._unwanted
        yield
        if drawn := _contents(ax) - earlier:
            self._parts.add(name)
        if self._hiding:
            self._hidden_artists |= drawn
        self._hiding = was_hiding

    def hide_parts(self, legend: Legend | None) -> None:
        """Take the hidden parts out of the finished figure and its legend. A part that it lacks is refused."""
        for part in self._wanted:
            require_one_of("part", part, (name for name in PARTS if name in self._parts))
        for artist in self._hidden_artists:
            artist.remove()
        if legend:
            rows = zip(self.series | self.marks, legend.get_texts(), legend.legend_handles, strict=True)
            for label, *artists in rows:
                for shown in filter(None, artists):
                    shown.set_visible(label in self._shown_labels)


@dataclass(frozen=True)
class Panel:
    """One panel of a figure, before it has any axes.

    Attributes:
        tags: the phrases of its title, such as "ridge" and "σ = 1". Those that all panels share move to the heading.
        draw: draws it on the given axes, and adds its entries to the legend. A title that it sets goes under the tags.
        height: for a panel that has a row to itself below the others, that row's height in inches.
    """

    tags: list[str]
    draw: Callable[[Axes, LegendEntries], None]
    height: float | None = None


def room(target: Target, paper: int, slide: int) -> int:
    """Return how many panels or rows to draw at most: `slide` on a slide that we lay out, and `paper` otherwise.

    It limits the cells of a sweep, and never the estimators, since any of those may be what the study is about.
    """
    return slide if on_slide() and (target is None or isinstance(target, Figure)) else paper


def caption(drawn: Drawn) -> str:
    """Return what a reader should be told beside a figure, given the Axes or the array that the figure returned.

    That is what the figure leaves out, and what its rarer marks mean. It may be empty.
    """
    first = _given_axes(drawn)[0]
    if first not in _CAPTIONS:
        raise InputError("no figure of biasvar was drawn on these axes. Give what a figure returned.")
    return _CAPTIONS[first]


def draw_panels(
    chosen: Subset,
    panels: list[Panel],
    target: Target,
    *,
    columns: int | None = None,
    height: float | None = None,
    inches: float | None = None,
    least_height: float = 0.7,
    exact: bool = False,
    show: Names = None,
) -> Drawn:
    """Draw the panels on the target, keep their caption, and return their axes.

    `show` names the parts to keep. The other options shape a figure of our own, and are in inches on paper: `height` is
    that of a row of panels, and `least_height` the least height of a panel's frame. See `PanelGrid` for the rest.
    """
    chosen.require_followed()
    legend = LegendEntries(chosen, show)
    with RC_LOCK, np.errstate(all="ignore"):
        if target is None or isinstance(target, Figure):
            with house_style():
                figure = _pyplot_figure() if target is None else target
                grid = PanelGrid(figure, [panel.height for panel in panels], columns, height, inches, exact)
                axes, title = grid.axes, written(chosen.result.attrs["title"])
                shared = [tag for tag in panels[0].tags if all(tag in panel.tags for panel in panels)]
                _draw(axes, panels, legend, shared)
                unsaid = [tag for tag in shared if tag.casefold() not in title.casefold().split()]
                subtitle = ", ".join(dict.fromkeys(unsaid + legend.caveats))
                drawn = grid.finish(legend.series | legend.marks, legend.above, title, subtitle, least_height)
        else:
            axes = _given_axes(target)[: len(panels)]
            drawn = _draw_on_user_axes(axes, panels, legend)
        legend.hide_parts(drawn)
        if any(MISSING_GLYPH in text.get_text() for text in axes[0].figure.findobj(Text)):
            message = (
                "no installed font has all the characters of the title and labels, so boxes stand for some"
            )
            warnings.warn(message, BiasvarWarning, stacklevel=3)
    _CAPTIONS.update(dict.fromkeys(axes, " ".join(map(plain, dict.fromkeys(legend.notes)))))
    return axes[0] if len(axes) == 1 else np.array(axes, dtype=object)


def _pyplot_figure() -> Figure:
    import matplotlib.pyplot as plt  # only here, since files need no window

    return plt.figure()


def _given_axes(target: Any) -> list[Axes]:
    """Return the user's one or several axes as a flat list."""
    axes: list[Axes] = np.ravel(np.array(target, dtype=object)).tolist()
    if not axes or not all(isinstance(ax, Axes) for ax in axes):
        raise InputError("ax is not a matplotlib Axes. Give one, several, an empty Figure, or nothing.")
    return axes


def _draw_on_user_axes(axes: list[Axes], panels: list[Panel], legend: LegendEntries) -> Legend | None:
    """Draw the first panels, and return their legend. An axis keeps the user's label where the panel gives it none."""
    if len(axes) < len(panels):
        legend.note(f"The axes given hold {len(axes)} of {len(panels)} panels.")
    labels = [axis.label for ax in axes for axis in (ax.xaxis, ax.yaxis)]
    earlier = [(label.get_text(), label.get_usetex()) for label in labels]
    _draw(axes, panels, legend, shared=[])
    drawn = finish_axes(axes, legend.series | legend.marks, legend.above)
    for label, (words, usetex) in zip(labels, earlier, strict=True):
        if not label.get_text():
            label.set(text=words, usetex=usetex)
    return drawn


def _draw(axes: list[Axes], panels: list[Panel], legend: LegendEntries, shared: list[str]) -> None:
    """Draw each panel under its tags, less the `shared` ones. Only the new artists are restyled, never a user's."""
    earlier = _contents(*axes)
    with paper_defaults():
        for ax, panel in zip(axes, panels, strict=False):
            for text in (ax.title, ax.xaxis.label, ax.yaxis.label):
                text.set(text="", usetex=False)  # LaTeX could not measure it until it is typeset
            panel.draw(ax, legend)
            tags = ", ".join(tag for tag in panel.tags if tag not in shared)
            ax.title.set_text("\n".join(filter(None, [tags, ax.get_title()])))
    for ax in axes:
        use_round_ticks(ax.xaxis)
        use_round_ticks(ax.yaxis)
    drawn = _contents(*axes) - earlier
    samples = (
        each for group in (legend.series, legend.marks, *legend.above.values()) for each in group.values()
    )
    restyle(drawn.union(samples), axes[0].get_facecolor())
    for artist in drawn:
        if isinstance(artist, Text):
            typeset(artist)


def _contents(*axes: Axes) -> set[Artist]:
    """Return what has been drawn inside these panels."""
    return {artist for ax in axes for artist in (*ax.lines, *ax.collections, *ax.patches, *ax.texts)}
