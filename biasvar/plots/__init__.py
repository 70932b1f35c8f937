"""One function for each figure, drawn from a result alone.

Each takes the result and, optionally, where to draw: an Axes, several, or an empty Figure. With fewer axes than panels,
the first panels are drawn. Each returns its Axes, or a flat array of them. `estimators` picks estimators by name, and
`at` maps swept keys and path parameters to a value or a list. A figure that does not suit the result raises
`biasvar.InputError`, which says what it needs. `with style("slides"):` makes them for a projector. A figure has
no footnotes: `caption(ax)` returns what a reader should be told beside it.
"""

# Each figure has a file of its name. Its function picks what to show from a `Subset` of the result (`_subset.py`),
# makes a list of `Panel`s, and passes them to `draw_panels` (`_panels.py`). Its `suits` says whether to draw it by
# default.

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
