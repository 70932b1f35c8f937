"""Draws a figure's panels, on a figure of our own or on the user's axes.

Every figure ends by passing a list of `Panel`s to `draw_panels`. That draws each of them, gives them the style in force
(`_styles.py`), and leaves the labels and the legend to `_layout.py` or to `_user_axes.py`.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text

from biasvar._errors import BiasvarWarning, InputError
from biasvar._results.at import listed
from biasvar._schema import Array
from biasvar._text.names import PARTS
from biasvar.plots import _user_axes as user_axes
from biasvar.plots._layout import PanelGrid
from biasvar.plots._legend import LegendEntries, contents
from biasvar.plots._styles import RC_LOCK, house_style, on_slide, paper_defaults, restyle
from biasvar.plots._subset import Names, Subset, require_one_of
from biasvar.plots._text import MISSING_GLYPH, plain, typeset, written

Target = Axes | Sequence[Axes] | Array | Figure | None  # where a figure is to be drawn
Drawn = Axes | Array  # what a figure returns: its one Axes, or a flat array of them

_SOURCES = {"theory", "simulation"}
_CAPTIONS: WeakKeyDictionary[Axes, str] = WeakKeyDictionary()  # for each panel, that of its figure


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
    first = user_axes.given_axes(drawn)[0]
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
    legend = LegendEntries(notes=list(chosen.notes), caveats=list(chosen.caveats))
    with RC_LOCK, np.errstate(all="ignore"):
        if target is None or isinstance(target, Figure):
            figure = _pyplot_figure() if target is None else target
            with house_style():
                grid = PanelGrid(figure, [panel.height for panel in panels], columns, height, inches, exact)
                axes, title = grid.axes, written(chosen.result.attrs["title"])
                shared = [tag for tag in panels[0].tags if all(tag in panel.tags for panel in panels)]
                _draw(axes, panels, legend, shared)
                unsaid = [tag for tag in shared if tag.casefold() not in title.casefold().split()]
                grid.finish(legend, title, ", ".join(dict.fromkeys(unsaid + legend.caveats)), least_height)
                drawn_legend = figure.legends[-1] if figure.legends else None
        else:
            axes = user_axes.given_axes(target)[: len(panels)]
            if len(axes) < len(panels):
                legend.notes.append(f"The axes given hold {len(axes)} of {len(panels)} panels.")
            _draw_on_user_axes(axes, panels, legend)
            drawn_legend = axes[-1].get_legend()
        if show is not None:
            _keep_parts(listed(show), legend, drawn_legend)
        if any(MISSING_GLYPH in text.get_text() for text in axes[0].figure.findobj(Text)):
            message = (
                "no installed font has all the characters of the title and labels, so boxes stand for some"
            )
            warnings.warn(message, BiasvarWarning, stacklevel=3)
    _CAPTIONS.update(dict.fromkeys(axes, " ".join(map(plain, dict.fromkeys(legend.notes)))))
    return axes[0] if len(axes) == 1 else np.array(axes, dtype=object)


def _keep_parts(wanted: list[str], entries: LegendEntries, legend: Legend | None) -> None:
    """Take the other parts out of a finished figure. Nothing moves, so that a series of slides can build it up.

    Theory and simulation cut across the other parts. Of either group, all stay unless one is named.
    """
    present = {
        part for artist, parts in entries.parts.items() if not isinstance(artist, str) for part in parts
    }
    for part in wanted or [""]:
        require_one_of("part", part, (name for name in PARTS if name in present))
    groups = (_SOURCES, set(PARTS) - _SOURCES)
    unwanted = {part for group in groups if group.intersection(wanted) for part in group.difference(wanted)}
    for item, parts in entries.parts.items():
        if not parts & unwanted:
            continue
        if not isinstance(item, str):
            item.remove()
        elif legend and item in (labels := list(entries.series | entries.marks)):
            at = labels.index(item)
            for artist in filter(None, (legend.get_texts()[at], legend.legend_handles[at])):
                artist.set_visible(False)


def _pyplot_figure() -> Figure:
    import matplotlib.pyplot as plt  # only here, since files need no window

    with house_style():
        return plt.figure()


def _draw_on_user_axes(axes: list[Axes], panels: list[Panel], legend: LegendEntries) -> None:
    """Draw and finish the panels. An axis keeps the user's label where the panel gives it none."""
    own_labels = {axis.label: axis.label.get_text() for ax in axes for axis in (ax.xaxis, ax.yaxis)}
    _draw(axes, panels, legend, shared=[])
    user_axes.finish(axes, legend)
    for label, words in own_labels.items():
        if not label.get_text():
            label.set_text(words)


def _draw(axes: list[Axes], panels: list[Panel], legend: LegendEntries, shared: list[str]) -> None:
    """Draw each panel under its tags, less the `shared` ones. Only the new artists are restyled, never a user's."""
    earlier = {artist for ax in axes for artist in contents(ax)}
    with paper_defaults():
        for ax, panel in zip(axes, panels, strict=False):
            for text in (ax.title, ax.xaxis.label, ax.yaxis.label):
                text.set_text("")
            panel.draw(ax, legend)
            tags = ", ".join(tag for tag in panel.tags if tag not in shared)
            ax.title.set_text("\n".join(filter(None, [tags, ax.get_title()])))
    drawn = {artist for ax in axes for artist in contents(ax)} - earlier
    restyle(drawn.union(legend.handles()), axes[0].get_facecolor())
    for artist in drawn:
        if isinstance(artist, Text):
            typeset(artist)
