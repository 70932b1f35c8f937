"""The figure `training`, which shows the training error against the test error, with each data set's own curves."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from biasvar._errors import InputError
from biasvar._results import catalogue
from biasvar._results.at import At
from biasvar.plots import _scales as scales
from biasvar.plots._fits import checked_replicates
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels, room
from biasvar.plots._series import Series, draw_series, mark_infinite, note_failures
from biasvar.plots._styles import LOOKS
from biasvar.plots._subset import Names, Subset
from biasvar.plots._view import View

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
    if not (views := _views(chosen, along, room(ax, 6, 2))):
        raise InputError(_NEED)
    count = 25
    if replicates is not None:
        if not all(map(_has_own_curves, views)):
            raise InputError(
                "a data set has its own curves only along a path, the features or an estimator's setting, "
                "and if its errors are stored. Leave replicates out."
            )
        count = checked_replicates(replicates, views)
    loss = catalogue.fitted_loss(result)
    loss = loss if loss in chosen.metrics else chosen.main_loss
    tests = scales.finite(*(Series.of(view, loss).values for view in views))
    tests = tests[tests > 0] if (tests > 0).any() else np.ones(1)
    span = tests.min(), min(tests.max(), _RANGE * tests.min())
    return draw_panels(
        chosen, [Panel(view.tags(), partial(_draw, view, loss, along, count, span)) for view in views], ax
    )


def suits(chosen: Subset) -> bool:
    """Return whether one or two estimators fit a curve, with a sweep of the degree or of the sample size alone."""
    if "curve_x" not in chosen.problem or len(chosen.names) > 2:
        return False
    return list(chosen.levels) in (["features.degree"], ["design.n"]) and bool(_views(chosen, None, 6))


def _views(chosen: Subset, along: str | None, most: int) -> list[View]:
    """Return a view along the axis for each estimator and each cell of the other keys."""
    names = chosen.having(lambda data: "train_error" in data)
    if paths := chosen.at_most(chosen.free_paths(names, along)):
        cells = chosen.cells(most // len(paths))
        views = [view for cell in cells for name in paths for view in chosen.runs(name, cell, along)]
        return [view for view in views if view.parameter]  # a sweep may take a path away
    key = along if along in chosen.levels else chosen.longest_key()
    if not names or not key or isinstance(chosen.levels[key][0], str):
        return []
    names = chosen.at_most(names)
    cells = chosen.cells(most // len(names), without=key)
    return [chosen.across(name, cell, key, chosen.main_loss) for cell in cells for name in names]


def _has_own_curves(view: View) -> bool:
    """Return whether a replicate is one data set all along the axis, and its errors are stored."""
    # Features change the data where the true θ₀ multiplies them.
    changes_model = ("estimators.",) if "theta0" in view.problem else ("estimators.", "features.")
    return (view.along == view.path or view.along.startswith(changes_model)) and view.has(
        "sample_train_error"
    )


def _draw(
    view: View,
    loss: str,
    along: str | None,
    count: int,
    span: tuple[float, float],
    ax: Axes,
    legend: LegendEntries,
) -> None:
    _, values, label = view.axis(along)
    x, (least, greatest) = scales.horizontal(ax, values, label), span
    if greatest > _WIDE * least:
        scales.log_limits(ax, least / _WIDE, greatest)
    else:
        scales.linear(ax.yaxis)
        ax.set_ylim(0, 1.25 * greatest)
    order = np.argsort(x)
    for metric, words, look in (
        (loss, "test error", LOOKS[1]),
        ("train_error", "training error", LOOKS[0]),
    ):
        series = mark_infinite(ax, legend, x, Series.of(view, metric), look, words)
        draw_series(ax, legend, x, series, look, words)
        if _has_own_curves(view):
            curves = [np.column_stack([x, own])[order] for own in view[f"sample_{metric}"].T[:count]]
            bundle = LineCollection(
                curves, color=look.color, lw=0.4, alpha=0.3, zorder=1, label=f"{words}, own"
            )
            ax.add_collection(bundle, autolim=False)
            legend.mark("one data set", lw=0.4, alpha=0.6)
    ax.set_ylabel(view.info(loss).label)
    note_failures(legend, view)
