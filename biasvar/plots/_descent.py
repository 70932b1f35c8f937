"""The figure `descent`, which shows how far gradient descent is from the solution that it should reach."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._results.at import At
from biasvar._text.numbers import short_number
from biasvar.plots import _scales as scales
from biasvar.plots._marks import draw_estimates, note_failures, values_of
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import Pick, in_cell
from biasvar.plots._subset import Names, Subset, has_path

_NEED = "descent needs a gradient_descent estimator with two or more values of steps."
# Around the first distance: beyond it lie only overflow and rounding error.
_DEPTH, _HEIGHT = 1e-10, 1e8


def descent(result: xr.DataTree, ax: Target = None, *, estimators: Names = None, at: At = None) -> Drawn:
    """Draw each gradient descent's mean squared distance from ridge at the same penalty, step by step.

    Ridge is OLS where the penalty is 0. The legend gives each step size γ as a share of the safe threshold.
    """
    chosen = Subset(result, estimators, at)
    names = chosen.at_most(chosen.having(_iterates, _NEED))
    groups = [[in_cell(chosen, name, cell) for name in names] for cell in chosen.cells(room(ax, 6, 2))]
    shared = all(list(map(_share, picks)) == list(map(_share, groups[0])) for picks in groups)
    panels = [Panel(picks[0].cell_tags(), partial(_draw, picks, shared)) for picks in groups]
    return draw_panels(chosen, panels, ax)


def suits(chosen: Subset) -> bool:
    """Return whether a gradient descent has two or more values of `steps`."""
    return bool(chosen.having(_iterates))


def compares_step_sizes(chosen: Subset) -> bool:
    """Return whether several descents run side by side. They reach one fit or none, so nothing is to rank."""
    return len(chosen.having(_iterates)) > 1


def _iterates(data: xr.Dataset) -> bool:
    return has_path(data) and "ridge_distance2" in data


def _share(pick: Pick) -> str:
    """Return the step size over the safe threshold, as text.

    It is empty for a random design, which has no single one.
    """
    share = float(pick.at(0)["step_size"] / pick.at(0)["safe_step_size"])
    return "" if np.isnan(share) else short_number(share, 4)


def _label(pick: Pick) -> str:
    return pick.label if _share(pick) in pick.label else f"{pick.label}, γ/γₘₐₓ = {_share(pick)}"


def _draw(picks: list[Pick], shared: bool, ax: Axes, legend: LegendEntries) -> None:
    """Draw one cell. The step sizes go into the legend if all panels have the same (`shared`), else into the title."""
    scales.horizontal(ax, np.concatenate([pick.path_values for pick in picks]), picks[0].axis_label("steps"))
    found = [pick.estimates("ridge_distance2") for pick in picks]
    values = scales.positive(values_of(*found))
    firsts = [
        each.best_known[np.nanargmin(pick.path_values)] for pick, each in zip(picks, found, strict=True)
    ]
    start = scales.finite(firsts, values.min()).max()
    scales.log_limits(ax, max(values.min(), start * _DEPTH), min(values.max(), start * _HEIGHT))
    looks = picks[0].chosen.looks([pick.name for pick in picks])
    for pick, each, look in zip(picks, found, looks, strict=True):
        draw_estimates(
            ax, legend, pick.path_values.astype(float), each, look, _label(pick) if shared else pick.label
        )
        note_failures(legend, pick)
    if any(_share(pick) not in pick.label for pick in picks):
        legend.note("The safe threshold is γₘₐₓ = 2/(λ + s²ₘₐₓ/σ²).")
    if not shared:
        ax.set_title(f"γ/γₘₐₓ = {', '.join(_share(pick) or 'varies' for pick in picks)}")
    ax.set_ylabel("distance from ridge E‖θₜ − θ̂(λ)‖²")
