"""The figure `optimism`, which sets the training error and estimates of the error against the true one."""

from functools import partial

import xarray as xr
from matplotlib.axes import Axes

from biasvar._results import catalogue
from biasvar._results.at import At
from biasvar._results.variables import MetricInfo
from biasvar.plots import _scales as scales
from biasvar.plots._marks import draw_estimates, set_metric_axis
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import Pick, along_path
from biasvar.plots._styles import ERROR, LOOKS, Look
from biasvar.plots._subset import Names, Subset, has_path, stores

_NEED = "optimism needs a path whose fits estimate their own error. Give one tune: {by: kfold, rule: none}."
_TRAINING = LOOKS[6]


def optimism(
    result: xr.DataTree,
    ax: Target = None,
    *,
    along: str | None = None,
    estimators: Names = None,
    at: At = None,
) -> Drawn:
    """Draw the true error along a path, with the training error and each estimator's own estimate of it.

    Estimators that make the same fits, and only score them differently, share a panel.

    Args:
        along: a unit of the path, such as `df`. By default its own parameter.
    """
    chosen = Subset(result, estimators, at)
    names = chosen.at_most(chosen.having(_scores_its_path, _NEED))
    along, loss = chosen.checked_axis(along, names), chosen.loss(catalogue.fitted_loss(result))
    looks, panels = dict(zip(names, chosen.looks(names), strict=True)), []
    for cell in chosen.cells(room(ax, 6, 2)):
        alike: dict[str, list[Pick]] = {}
        for pick in (pick for name in names for pick in along_path(chosen, name, cell, along)):
            alike.setdefault(" ".join(f"{each:.8g}" for each in pick["train_error"]), []).append(pick)
        panels += [
            Panel(picks[0].cell_tags(), partial(_draw, loss, along, looks, picks)) for picks in alike.values()
        ]
    return draw_panels(chosen, panels, ax, inches=5.5 if len(panels) == 1 else None)


def suits(chosen: Subset) -> bool:
    """Return whether any estimator estimates its error at each point of a path."""
    return catalogue.fitted_loss(chosen.result) in chosen.metrics and bool(chosen.having(_scores_its_path))


def _scores_its_path(data: xr.Dataset) -> bool:
    return has_path(data) and stores(data, "cv_error")


def _draw(
    loss: MetricInfo,
    along: str | None,
    looks: dict[str, Look],
    picks: list[Pick],
    ax: Axes,
    legend: LegendEntries,
) -> None:
    first = picks[0]
    curves = [
        (f"true {loss.label}", ERROR, first.estimates(loss.name)),
        ("training error", _TRAINING, first.estimates("train_error")),
        *((pick.label, looks[pick.name], pick.estimates("cv_error")) for pick in picks),
    ]
    _, values, label = first.axis(along)
    x = scales.horizontal(ax, values, label)
    set_metric_axis(ax.yaxis, legend, loss, picks, [found for *_, found in curves])
    ax.set_ylabel("error")
    for name, look, found in curves:
        draw_estimates(ax, legend, x, found, look, name, joined=not scales.is_text(values))
