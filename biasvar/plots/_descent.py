"""The figure `descent`, which shows how far gradient descent is from the solution that it should reach."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._results.at import At
from biasvar._text.numbers import short_number
from biasvar.plots import _scales as scales
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels, room
from biasvar.plots._series import Series, draw_series, note_failures
from biasvar.plots._styles import looks_at
from biasvar.plots._subset import Names, Subset, has_path
from biasvar.plots._view import View

_NEED = "descent needs a gradient_descent estimator with two or more values of steps."
# Around the first distance: beyond it lie only overflow and rounding error.
_DEPTH, _HEIGHT = 1e-10, 1e8


def descent(result: xr.DataTree, ax: Target = None, *, estimators: Names = None, at: At = None) -> Drawn:
    """Draw each gradient descent's mean squared distance from ridge at the same penalty, step by step.

    Ridge is OLS where the penalty is 0. The legend gives each step size γ as a share of the safe threshold.
    """
    chosen = Subset(result, estimators, at)
    names = chosen.at_most(chosen.having(_iterates, _NEED))
    groups = [[chosen.view(name, cell) for name in names] for cell in chosen.cells(room(ax, 6, 2))]
    shared = all(list(map(_share, views)) == list(map(_share, groups[0])) for views in groups)
    panels = [Panel(views[0].cell_tags(), partial(_draw, views, shared)) for views in groups]
    return draw_panels(chosen, panels, ax)


def suits(chosen: Subset) -> bool:
    """Return whether a gradient descent has two or more values of `steps`."""
    return bool(chosen.having(_iterates))


def compares_step_sizes(chosen: Subset) -> bool:
    """Return whether several descents run side by side. They reach one fit or none, so nothing is to rank."""
    return len(chosen.having(_iterates)) > 1


def _iterates(data: xr.Dataset) -> bool:
    return has_path(data) and "ridge_distance2" in data


def _share(view: View) -> str:
    """Return the step size over the safe threshold, as text.

    It is empty for a random design, which has no single one.
    """
    share = float(view.at(0)["step_size"] / view.at(0)["safe_step_size"])
    return "" if np.isnan(share) else short_number(share, 4)


def _label(view: View) -> str:
    return view.label if _share(view) in view.label else f"{view.label}, γ/γₘₐₓ = {_share(view)}"


def _draw(views: list[View], shared: bool, ax: Axes, legend: LegendEntries) -> None:
    """Draw one cell. The step sizes go into the legend if all panels have the same (`shared`), else into the title."""
    scales.horizontal(ax, np.concatenate([view.path_values for view in views]), views[0].words("steps"))
    series = [Series.of(view, "ridge_distance2") for view in views]
    values = scales.finite(*(each.values for each in series))
    values = values[values > 0] if (values > 0).any() else np.ones(1)
    firsts = [
        each.best_known[np.nanargmin(view.path_values)] for view, each in zip(views, series, strict=True)
    ]
    start = scales.finite(firsts, values.min()).max()
    scales.log_limits(ax, max(values.min(), start * _DEPTH), min(values.max(), start * _HEIGHT))
    for view, each, look in zip(views, series, looks_at([view.position for view in views]), strict=True):
        draw_series(
            ax, legend, view.path_values.astype(float), each, look, _label(view) if shared else view.label
        )
        note_failures(legend, view)
    if any(_share(view) not in view.label for view in views):
        legend.notes.append("The safe threshold is γₘₐₓ = 2/(λ + s²ₘₐₓ/σ²).")
    if not shared:
        ax.set_title(f"γ/γₘₐₓ = {', '.join(_share(view) or 'varies' for view in views)}")
    ax.set_ylabel("distance from ridge E‖θₜ − θ̂(λ)‖²")
