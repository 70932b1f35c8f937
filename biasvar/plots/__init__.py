"""One function for each figure, drawn from a result alone.

Each takes the result and, optionally, where to draw: an Axes, several, or an empty Figure. With fewer axes than panels,
the first panels are drawn. Each returns its Axes, or a flat array of them. `estimators` picks estimators by name, and
`at` maps swept keys and path parameters to a value or a list. A figure that does not suit the result raises
`biasvar.InputError`, which says what it needs. `with style("slides"):` makes them for a projector. A figure has
no footnotes: `caption(ax)` returns what a reader should be told beside it.
"""

# Each figure has a file of its name, whose `suits` says whether to draw it by default. Its function takes three steps:
#
# 1. It narrows the result to a `Subset` (`_subset.py`), and picks each panel's fits (`_picks.py`, `_flexibility.py`).
# 2. It makes a `Panel` for each, whose function sets up the axes (`_scales.py`) and draws `Estimates` (`_marks.py`).
# 3. It passes them to `draw_panels` (`_panels.py`), which does the rest with `_layout.py`, `_styles.py` and `_text.py`.
#
# `_saving.py` turns figures into files, for the command line and the report.

from biasvar.plots._agreement import agreement
from biasvar.plots._calibration import calibration
from biasvar.plots._coefficients import coefficients
from biasvar.plots._comparison import comparison
from biasvar.plots._conditioning import conditioning
from biasvar.plots._constraint import constraint
from biasvar.plots._coverage import coverage
from biasvar.plots._curves import curves
from biasvar.plots._dartboard import dartboard
from biasvar.plots._descent import descent
from biasvar.plots._dominance import dominance
from biasvar.plots._filters import filters
from biasvar.plots._fits import fits
from biasvar.plots._iterates import iterates
from biasvar.plots._losses import losses
from biasvar.plots._metrics import metrics
from biasvar.plots._nested_loop import nested_loop
from biasvar.plots._optimism import optimism
from biasvar.plots._panels import caption
from biasvar.plots._pointwise import pointwise
from biasvar.plots._selection import selection
from biasvar.plots._styles import style
from biasvar.plots._trace import trace
from biasvar.plots._tradeoff import tradeoff
from biasvar.plots._training import training
from biasvar.plots._zipper import zipper

__all__ = [
    "agreement",
    "calibration",
    "caption",
    "coefficients",
    "comparison",
    "conditioning",
    "constraint",
    "coverage",
    "curves",
    "dartboard",
    "descent",
    "dominance",
    "filters",
    "fits",
    "iterates",
    "losses",
    "metrics",
    "nested_loop",
    "optimism",
    "pointwise",
    "selection",
    "style",
    "trace",
    "tradeoff",
    "training",
    "zipper",
]
