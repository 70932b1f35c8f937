"""The colours of every figure, the styles for paper and for slides, and how a figure follows a user's own style.

A figure's code gives line widths, marker sizes and colours as they are on paper. `restyle` then turns them into those
of the rcParams in force, so no figure needs to know where it is drawn. Series differ in dashes and markers too, so
colour is never needed to tell them apart.
"""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib import rc_context, rcParams, rcParamsDefault
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.collections import Collection
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text

from biasvar._errors import InputError
from biasvar._text.names import STYLES

# Okabe and Ito's palette, without its yellow.
BLACK, BLUE, VERMILION, GREEN = "#000000", "#0072B2", "#D55E00", "#009E73"
PURPLE, ORANGE, SKY = "#CC79A7", "#E69F00", "#56B4E9"
GREY, PALE, SHADE = "#666666", "#BBBBBB", "#EEEEEE"

COLUMN, PAGE = 3.5, 7.0  # a journal's widths, in inches
SLIDE = (40 / 3, 7.5)  # 16:9, as presentation programs make it
FONT = "DejaVu Sans"  # comes with matplotlib, and has the mathematical signs


class Look(NamedTuple):
    """The colour, the dashes and the marker by which a series is recognised."""

    color: str
    dashes: Any
    marker: str


LOOKS = (
    Look(BLUE, "-", "o"),
    Look(VERMILION, (0, (4, 1.5)), "s"),
    Look(GREEN, (0, (5, 1.2, 1, 1.2)), "^"),
    Look(PURPLE, (0, (2, 1)), "D"),
    Look(ORANGE, (0, (8, 1.5)), "P"),
    Look(SKY, (0, (4, 1, 1, 1, 1, 1)), "X"),
    Look(GREY, (0, (2, 2.5)), "p"),
    Look("#882255", (0, (7, 1, 3, 1)), "h"),
)
# For the figures whose point is to show every estimator.
MANY_LOOKS = (
    *LOOKS,
    Look("#999933", (0, (3, 1, 3, 2.5)), "v"),
    Look("#332288", (0, (1, 1)), "<"),
    Look("#8C510A", (0, (6, 3)), ">"),
    Look(BLACK, (0, (3, 1, 1, 1)), "d"),
)
ERROR, BIAS, VARIANCE = Look(BLACK, "-", "o"), LOOKS[1], LOOKS[2]._replace(color=BLUE)
# The line at an interval's nominal level.
NOMINAL: dict[str, Any] = {"color": BLACK, "lw": 0.6, "ls": (0, (1, 2))}


def _ticks(**settings: float) -> dict[str, float]:
    """Return these rcParams for the ticks of both axes: `major_size` gives `xtick.major.size` and its twin."""
    return {
        f"{axis}tick.{name.replace('_', '.')}": value for axis in "xy" for name, value in settings.items()
    }


PAPER: dict[Any, Any] = {
    "font.family": FONT,
    "font.size": 8,
    "figure.titlesize": 9,
    "axes.titlesize": 8,
    "axes.titlepad": 4,
    "axes.labelpad": 3,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    **_ticks(labelsize=7, major_size=2.5, major_width=0.6, major_pad=2),
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "lines.markeredgewidth": 0.7,
    "text.hinting": "no_hinting",  # quicker, and text is then as wide at every resolution
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.hashsalt": "biasvar",
}
_SLIDES: dict[Any, Any] = PAPER | {
    "font.size": 20,
    "figure.figsize": SLIDE,
    "figure.titlesize": 26,
    "axes.titlesize": 19,
    "axes.titlepad": 8,
    "axes.labelpad": 6,
    "axes.linewidth": 1.5,
    **_ticks(labelsize=18, major_size=6, major_width=1.5, major_pad=4),
    "legend.fontsize": 18,
    "lines.linewidth": 3,
    "lines.markersize": 8,
    "lines.markeredgewidth": 1.9,
    "savefig.dpi": 144,  # 1920 by 1080 pixels
}
_SETTINGS = {"paper": PAPER, "slides": _SLIDES}
_CHOSEN_STYLE: ContextVar[str | None] = ContextVar("style", default=None)

# All threads share one set of rcParams, so whoever changes them or draws by them holds this lock.
RC_LOCK = threading.RLock()
# What puts the rcParams back, for each `style` block that is open in any thread.
_OPEN_STYLES: list[contextlib.ExitStack] = []


def style(name: str) -> contextlib.AbstractContextManager[None]:
    """Make figures for `paper` or for `slides` inside this `with` block.

    It sets matplotlib's rcParams, so your own plots match, and puts yours back afterwards.
    """
    if name not in STYLES:
        raise InputError(f"there is no style {name!r}. Choose from: {', '.join(STYLES)}.")
    return _styled(name)


@contextlib.contextmanager
def _styled(name: str) -> Iterator[None]:
    # The lock is not held inside the block, where a user may wait for threads that draw.
    with RC_LOCK:
        undo = contextlib.ExitStack()
        undo.enter_context(matplotlib.style.context(["default", _SETTINGS[name]]))
        _OPEN_STYLES.append(undo)
    token = _CHOSEN_STYLE.set(name)
    try:
        yield
    finally:
        _CHOSEN_STYLE.reset(token)
        # Blocks in different threads may end in any order. Undoing the newest change ends at the user's own rcParams.
        with RC_LOCK:
            _OPEN_STYLES.pop().close()


def house_style() -> contextlib.AbstractContextManager[None]:
    """Return the context for a figure that we lay out ourselves: the style that was chosen, or else that for paper."""
    return contextlib.nullcontext() if _CHOSEN_STYLE.get() else style("paper")


def on_slide() -> bool:
    return _CHOSEN_STYLE.get() == "slides"


def points(setting: Any) -> float:
    """Return one of the rcParams' font sizes in points. It may be stored as a word, such as "large"."""
    return FontProperties(size=rcParams[setting]).get_size_in_points()


def small(axis: Axis | None = None) -> float:
    """Return the size in points of an axis's tick labels. That of the x axis is also used for words inside a panel."""
    return points("ytick.labelsize" if axis and axis is axis.axes.yaxis else "xtick.labelsize")


def zoom() -> float:
    """Return how many times larger the type is than on paper."""
    return float(rcParams["font.size"] / PAPER["font.size"])


# What a figure's code takes for granted. A user's style without edges on its markers would hide open points.
_PAPER_DEFAULTS: dict[Any, Any] = {
    **{name: value for name, value in rcParamsDefault.items() if name.startswith(("lines.", "patch."))},
    **{name: value for name, value in PAPER.items() if name.startswith("lines.")},
    "markers.fillstyle": "full",
    "text.color": BLACK,
    "axes.titlelocation": "center",
}
_HUES = [to_rgb(look.color) for look in MANY_LOOKS if look.color not in (BLACK, GREY)]


def paper_defaults() -> contextlib.AbstractContextManager[None]:
    """Return the context in which panels are drawn: new lines and markers are as on paper, ready for `restyle`."""
    return rc_context(_PAPER_DEFAULTS)


def restyle(artists: Iterable[Artist], background: Any) -> None:
    """Turn the widths, sizes and colours of artists that were drawn for paper into those of the rcParams in force.

    Lines follow `lines.linewidth` and markers `lines.markersize`, each in proportion to what it has on paper. Black and
    the greys become mixtures of the colours of the text and of the `background`. A colour cycle that is not
    matplotlib's default takes the place of our colours, as far as it reaches.
    """
    line_factor = rcParams["lines.linewidth"] / PAPER["lines.linewidth"]
    marker_factor = rcParams["lines.markersize"] / PAPER["lines.markersize"]
    palette = _Palette(background)
    for artist in artists:
        if (line_factor, marker_factor) != (1, 1):
            _resize(artist, line_factor, marker_factor)
        if palette.differs_from_paper:
            palette.recolour(artist)


def _resize(artist: Any, line_factor: float, marker_factor: float) -> None:
    if isinstance(artist, Line2D | Patch | Collection):
        widths: Any = line_factor * np.asarray(artist.get_linewidth())
        artist.set_linewidth(widths)
    if isinstance(artist, Line2D):
        artist.set_markersize(marker_factor * artist.get_markersize())
        # A thick edge would fill a small open marker.
        artist.set_markeredgewidth(min(line_factor, marker_factor) * artist.get_markeredgewidth())


class _Palette:
    """The colours that stand for ours under the rcParams in force, on a given background."""

    def __init__(self, background: Any) -> None:
        self._ink = np.array(to_rgb(rcParams["text.color"]))
        transparent = to_rgba(background)[3] == 0
        self._ground = 1 - self._ink.round() if transparent else np.array(to_rgb(background))
        cycle, default = (
            [to_rgb(colour) for colour in settings["axes.prop_cycle"].by_key().get("color", [])]
            for settings in (rcParams, rcParamsDefault)
        )
        self._hues = {} if cycle == default else dict(zip(_HUES, cycle, strict=False))
        self.differs_from_paper = bool(self._hues or self._ink.any() or (self._ground != 1).any())

    def _colour(self, on_paper: Any) -> Any:
        red, green, blue, alpha = to_rgba(on_paper)
        if alpha == 0:
            return "none"
        if red == green == blue:
            return (*(red * self._ground + (1 - red) * self._ink).clip(0, 1).tolist(), alpha)
        return (*self._hues.get((red, green, blue), (red, green, blue)), alpha)

    def recolour(self, artist: Artist) -> None:
        """Replace every colour of an artist that was drawn for paper."""
        if isinstance(artist, Line2D):
            artist.set(
                color=self._colour(artist.get_color()),
                markerfacecolor=self._colour(artist.get_markerfacecolor()),
                markeredgecolor=self._colour(artist.get_markeredgecolor()),
            )
        elif isinstance(artist, Patch):
            artist.set(
                facecolor=self._colour(artist.get_facecolor()), edgecolor=self._colour(artist.get_edgecolor())
            )
        elif isinstance(artist, Collection):
            faces, edges = (
                list(map(self._colour, each)) for each in (artist.get_facecolor(), artist.get_edgecolor())
            )
            artist.set(facecolor=faces or "none", edgecolor=edges or "none")
        elif isinstance(artist, Text):
            artist.set_color(self._colour(artist.get_color()))
