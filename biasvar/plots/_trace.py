"""The figure `trace`, the ridge trace of an assessment, which shows the fit to the real response as α grows."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from biasvar._errors import InputError
from biasvar._results.document import GROUP
from biasvar._results.parts import group
from biasvar._text.numbers import short_number
from biasvar.plots import _scales as scales
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels
from biasvar.plots._styles import BLACK, LOOKS, PAGE, PALE
from biasvar.plots._subset import Subset
from biasvar.plots._text import written

_NEED = (
    "trace needs the fit to a real response. Give a result of `biasvar assess`, from release 1.1 or later."
)
_MOST_UNNAMED = 200


def trace(result: xr.DataTree, ax: Target = None) -> Drawn:
    """Draw each input's ridge coefficient on the real response against α, per standard deviation of the input.

    The largest are named, and the chosen α is marked.
    """
    chosen = Subset(result)
    if not suits(chosen):
        raise InputError(_NEED)
    label = written(chosen.labels.path_axis("alpha"))
    return draw_panels(
        chosen, [Panel([], partial(_draw, group(result, GROUP), label))], ax, height=3.0, inches=PAGE
    )


def suits(chosen: Subset) -> bool:
    """Return whether the result is that of an assessment."""
    return GROUP in chosen.result.children


def _draw(found: xr.Dataset, label: str, ax: Axes, legend: LegendEntries) -> None:
    alpha, paths = float(found["chosen_alpha"]), found["trace"].values.T
    x = scales.horizontal(ax, found["alpha"].values, label)
    at_choice = np.abs(found["trace"].sel(alpha=alpha, method="nearest").values)
    order = np.argsort(-np.abs(paths).max(axis=1), kind="stable")
    named, others = order[: len(LOOKS)], order[len(LOOKS) :][:_MOST_UNNAMED]
    # Least squares' coefficients may dwarf those at the chosen α, which must stay readable.
    if scales.signed(ax.yaxis, paths, max(at_choice.max(), 0.01 * np.abs(paths).max())):
        legend.notes.append(scales.SIGNED_NOTE)
    ax.axhline(0, color=BLACK, linewidth=0.4)
    if len(others):
        lines = [np.column_stack([x, paths[column]]) for column in others]
        ax.add_collection(LineCollection(lines, color=PALE, linewidth=0.7), autolim=False)
        rest = len(order) - len(named)
        legend.mark(f"{len(others)} of {rest:,} others" if len(others) < rest else "the others", color=PALE)
    for column, look in zip(named, LOOKS, strict=False):
        (line,) = ax.plot(x, paths[column], color=look.color, linestyle=look.dashes)
        legend.series[written(str(found["input"].values[column]))] = line
    style: dict[str, Any] = {"color": BLACK, "linestyle": ":", "linewidth": 1}
    ax.axvline(alpha, **style)
    legend.mark(f"chosen α = {short_number(alpha)}", **style)
    ax.set_ylabel("coefficient, per standard deviation")
    legend.notes.append(
        "Ridge on your real response. The left end is in effect least squares, and the chosen α "
        f"leaves {short_number(float(found['effective_df']))} effective degrees of freedom."
    )
