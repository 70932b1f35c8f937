"""One look for every figure. Series differ in dashes and markers too, so colour is never needed."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import matplotlib.style

# Okabe and Ito's palette, without its yellow.
BLACK, BLUE, VERMILION, GREEN = "#000000", "#0072B2", "#D55E00", "#009E73"
PURPLE, ORANGE, SKY = "#CC79A7", "#E69F00", "#56B4E9"
GREY, PALE, SHADE = "#666666", "#BBBBBB", "#EEEEEE"

COLUMN, PAGE = 3.5, 7.0  # a journal's widths, in inches
FONT = "DejaVu Sans"  # comes with matplotlib, and has the mathematical signs
SMALL = 7.0


class Look(NamedTuple):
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
ERROR, BIAS, VARIANCE = Look(BLACK, "-", "o"), LOOKS[1], LOOKS[2]._replace(color=BLUE)

_SETTINGS: dict[Any, Any] = {
    "font.family": FONT,
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titlepad": 4,
    "axes.labelpad": 3,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.fontsize": SMALL,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "lines.markeredgewidth": 0.7,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.hashsalt": "biasvar",
}


def house_style() -> AbstractContextManager[None]:
    """Whatever the user's own settings are; they come back afterwards."""
    return matplotlib.style.context(["default", _SETTINGS])
