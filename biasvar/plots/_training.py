"""The figure `training`, which shows the training error against the test error, with each data set's own curves."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._results import catalogue
from biasvar._results.at import At
from biasvar.plots import _scales as scales
from biasvar.plots._fits import checked_replicates
from biasvar.plots._marks import draw_bundle, draw_estimates, note_failures, values_of
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import Pick, along_key, along_path
from biasvar.plots._styles import LOOKS
from biasvar.plots._subset import Names, Subset

_NEED = "training needs a training error along a path or a swept number, such as features.degree or design.n."
_RANGE = 100  # from the least test error to the top of the axis, at most
_WIDE = 20  # test errors that span more get a logarithmic axis, whose floor is this far below them


def training(
    result: xr.DataTree,
    ax: Target = None,
    *,
    along: str | None = None,
    replicates: int | None = None,
    estimators: Names = None,
    at: At = None,
) -> Drawn:
    """Draw the mean training error and test error along a path or a swept key. Along n, these are learning curves.

    Where only the model changes along the axis, pale lines show the first `replicates` data sets' own errors; 25 by
    default. `along` is a swept key or a unit of the path; by default the path, else the longest sweep.
    """
    chosen = Subset(result, estimators, at)
    along = chosen.checked_axis(along, chosen.names)
    if not (picks := _drawable(chosen, along, room(ax, 6, 2))):
        raise InputError(_NEED)
    count = 25
    if replicates is not None:
        if not all(map(_has_own_curves, picks)):
            raise InputError(
                "a data set has its own curves only along a path, the features or an estimator's setting, "
                "and if its errors are stored. Leave replicates out."
            )
        count = checked_replicates(replicates, picks)
    loss = catalogue.fitted_loss(result)
    loss = loss if loss in chosen.metrics else chosen.main_loss
    tests = scales.positive(values_of(*(pick.estimates(loss) for pick in picks)))
    span = tests.min(), min(tests.max(), _RANGE * tests.min())
    return draw_panels(
        chosen, [Panel(pick.tags(), partial(_draw, pick, loss, along, count, span)) for pick in picks], ax
    )


def suits(chosen: Subset) -> bool:
    """Return whether one or two estimators fit a curve, with a sweep of the degree or of the sample size alone."""
    if "curve_x" not in chosen.problem or len(chosen.names) > 2:
        return False
    return list(chosen.levels) in (["features.degree"], ["design.n"]) and bool(_drawable(chosen, None, 6))


def _drawable(chosen: Subset, along: str | None, most: int) -> list[Pick]:
    """Return a pick along the axis for each estimator and each cell of the other keys."""
    names = chosen.having(lambda data: "train_error" in data)
    if paths := chosen.at_most(chosen.free_paths(names, along)):
        cells = chosen.cells(most // len(paths))
        picks = [pick for cell in cells for name in paths for pick in along_path(chosen, name, cell, along)]
        return [pick for pick in picks if pick.parameter]  # a sweep may take a path away
    key = chosen.axis_key(along)
    if not names or not key or not chosen.is_numeric(key):
        return []
    names = chosen.at_most(names)
    cells = chosen.cells(most // len(names), without=key)
    return [along_key(chosen, name, cell, key, chosen.main_loss) for cell in cells for name in names]


def _has_own_curves(pick: Pick) -> bool:
    """Return whether a replicate is one data set all along the axis, and its errors are stored."""
    # Features change the data where the true θ₀ multiplies them.
    changes_model = ("estimators.",) if "theta0" in pick.chosen.problem else ("estimators.", "features.")
    same_data = pick.along == pick.path or pick.along.startswith(changes_model)
    return same_data and pick.has("sample_train_error")


def _draw(
    pick: Pick,
    loss: str,
    along: str | None,
    count: int,
    span: tuple[float, float],
    ax: Axes,
    legend: LegendEntries,
) -> None:
    _, values, label = pick.axis(along)
    x, (least, greatest) = scales.horizontal(ax, values, label), span
    if greatest > _WIDE * least:
        scales.log_limits(ax, least / _WIDE, greatest)
    else:
        ax.set_ylim(0, 1.25 * greatest)
    order = np.argsort(x)
    for metric, words, look in ((loss, "test error", LOOKS[1]), ("train_error", "training error", LOOKS[0])):
        draw_estimates(ax, legend, x, pick.estimates(metric), look, words, stars=True)
        if _has_own_curves(pick):
            own = pick[f"sample_{metric}"][order, :count].T
            draw_bundle(
                ax, x[order], own, color=look.color, lw=0.4, alpha=0.3, zorder=1, label=f"{words}, own"
            )
            legend.mark("one data set", lw=0.4, alpha=0.6)
    ax.set_ylabel(pick.chosen.metrics[loss].label)
    note_failures(legend, pick)
