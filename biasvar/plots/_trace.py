"""The figure `trace`, which shows one data set's coefficients along a path: a simulated one, or an assessment's own."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._results.at import At
from biasvar._results.document import GROUP
from biasvar._results.parts import group
from biasvar._schema import Array
from biasvar._text.numbers import short_number
from biasvar.plots import _scales as scales
from biasvar.plots._coefficients import coefficient_name
from biasvar.plots._fits import checked_replicates
from biasvar.plots._marks import draw_bundle
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import Pick, holding
from biasvar.plots._styles import BLACK, LOOKS, PAGE, PALE
from biasvar.plots._subset import Names, Subset, has_path, stores
from biasvar.plots._text import written

_NEED = "trace needs an estimator with a path and stored estimates, or a result of `biasvar assess`."
_MOST_UNNAMED = 200


def trace(
    result: xr.DataTree,
    ax: Target = None,
    *,
    replicates: int | None = None,
    estimators: Names = None,
    at: At = None,
) -> Drawn:
    """Draw the first data set's coefficients along each path, and in pale lines those of up to `replicates` data sets.

    An assessment shows ridge on its real response, per standard deviation of each input, unless an option is given.
    The largest coefficients are named.
    """
    chosen = Subset(result, estimators, at)
    if suits(chosen) and replicates is None and estimators is None and at is None:
        label = written(chosen.labels.path_axis("alpha"))
        panel = Panel([], partial(_draw_real, group(result, GROUP), label))
        return draw_panels(chosen, [panel], ax, height=3.0, inches=PAGE)
    names = chosen.at_most(
        chosen.having(lambda data: has_path(data) and stores(data, "sample_estimate"), _NEED)
    )
    picks = holding(chosen, "sample_estimate", names, room(ax, 6, 2))
    count = 1 if replicates is None else checked_replicates(replicates, picks)
    chosen.caveats.append("one simulated data set" if count == 1 else f"{count} simulated data sets")
    return draw_panels(
        chosen, [Panel(pick.tags(), partial(_draw_simulated, pick, count)) for pick in picks], ax
    )


def suits(chosen: Subset) -> bool:
    """Return whether the result is that of an assessment."""
    return GROUP in chosen.result.children


def _draw_real(found: xr.Dataset, label: str, ax: Axes, legend: LegendEntries) -> None:
    alpha, paths = float(found["chosen_alpha"]), found["trace"].values.T
    x = scales.horizontal(ax, found["alpha"].values, label)
    at_choice = np.abs(found["trace"].sel(alpha=alpha, method="nearest").values)
    names = [written(str(name)) for name in found["input"].values]
    # Least squares' coefficients may dwarf those at the chosen α, which must stay readable.
    _draw_paths(ax, legend, x, paths[None], names, max(at_choice.max(), 0.01 * np.abs(paths).max()))
    style: dict[str, Any] = {"color": BLACK, "linestyle": ":", "linewidth": 1}
    ax.axvline(alpha, **style)
    legend.mark(f"chosen α = {short_number(alpha)}", **style)
    ax.set_ylabel("coefficient, per standard deviation")
    legend.note(
        "Ridge on your real response. The left end has in effect no penalty, and the chosen α "
        f"leaves {short_number(float(found['effective_df']))} effective degrees of freedom."
    )


def _draw_simulated(pick: Pick, count: int, ax: Axes, legend: LegendEntries) -> None:
    _, values, label = pick.axis()
    x, features = scales.horizontal(ax, values, label), pick.at(0).text("feature")
    order, present = np.argsort(x), features != ""  # a sweep pads the features of smaller models
    paths = pick["sample_estimate"][order, :count].transpose(1, 2, 0)[:, present]
    names = [
        coefficient_name(coef, str(name)) for coef, name in zip(pick.coefs, features, strict=True) if name
    ]
    at_best = pick.best(pick.chosen.main_loss)["sample_estimate"][:count]
    _draw_paths(ax, legend, x[order], paths, names, scales.finite(np.abs(at_best), 0).max())
    ax.set_ylabel("estimate θ̂")


def _draw_paths(
    ax: Axes, legend: LegendEntries, x: Array, paths: Array, names: list[str], focus: float
) -> None:
    """Draw paths of the shape (data sets, coefficients, x). Coefficients of the size `focus` stay readable."""
    order = np.argsort(-np.abs(np.nan_to_num(paths[0])).max(axis=1), kind="stable")
    named, others = order[: len(LOOKS)], order[len(LOOKS) :][:_MOST_UNNAMED]
    scales.signed(ax.yaxis, scales.finite(paths), focus, legend.note)
    ax.axhline(0, color=BLACK, linewidth=0.4)
    if len(others):
        draw_bundle(ax, x, paths[0, others], color=PALE, lw=0.7)
        rest = len(order) - len(named)
        legend.mark(f"{len(others)} of {rest:,} others" if len(others) < rest else "the others", color=PALE)
    # In their own order where all are named, so that each keeps its colour from panel to panel.
    for column, look in zip(named if len(others) else np.sort(named), LOOKS, strict=False):
        name = names[column]
        legend.name(name, *ax.plot(x, paths[0, column], color=look.color, ls=look.dashes, label=name))
        if len(paths) > 1:
            draw_bundle(ax, x, paths[1:, column], color=look.color, lw=0.4, alpha=0.35, label=name)
            legend.mark("other data sets", lw=0.4)
