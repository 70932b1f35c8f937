"""The figure `iterates`, which shows the steps of gradient descent on the contours of its loss."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._results import parts
from biasvar._results.at import At
from biasvar._schema import Array
from biasvar.plots._constraint import first_data_set, is_drawable
from biasvar.plots._dartboard import ellipse, plane
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import Pick, in_cell
from biasvar.plots._styles import BLACK, PALE
from biasvar.plots._subset import Names, Subset, has_path

_NEED = (
    "iterates needs a gradient_descent estimator with several values of steps, its stored estimates, "
    "and exactly two coefficients on columns that are not collinear. Set design.dim: 2."
)
# A divergent descent leaves the panel at this many times the first iterate's distance from the minimum.
_MOST_GROWTH = 3


def iterates(result: xr.DataTree, ax: Target = None, *, estimators: Names = None, at: At = None) -> Drawn:
    """Draw each gradient descent's iterates on the first data set, over the contours of ‖y − Φθ‖² + α‖θ‖².

    Only the numbers of `steps` in the config are stored, so list 0, 1, 2, … to see every step.
    """
    chosen = Subset(result, estimators, at)
    if not (picks := _drawable(chosen, room(ax, 6, 2))):
        raise InputError(_NEED)
    panels = [Panel(pick.tags(), partial(_draw, pick)) for pick in picks]
    return draw_panels(chosen, panels, ax, height=3.2)


def suits(chosen: Subset) -> bool:
    """Return whether the study follows gradient descent on two coefficients."""
    return bool(_drawable(chosen, 6))


def _descends(data: xr.Dataset) -> bool:
    return data.attrs["kind"] == "gradient_descent" and has_path(data) and "sample_estimate" in data


def _drawable(chosen: Subset, most: int) -> list[Pick]:
    """Return a pick for each descent and each cell that can be drawn."""
    if "sample_phi" not in chosen.problem or not (names := chosen.at_most(chosen.having(_descends))):
        return []
    picks = (in_cell(chosen, name, cell) for cell in chosen.cells(most // len(names)) for name in names)
    return [
        pick
        for pick in picks
        if is_drawable(pick) and not pick.at(0)["own_features"] and pick.has("sample_estimate")
    ]


def _penalty(pick: Pick) -> float:
    """Return the α of the loss that the estimator descends in its cell."""
    chosen = pick.chosen
    cell = {key: chosen.levels[key][at] for key, at in chosen.positions_in(pick.cell[0]).items()}
    given = partial(parts.setting, parts.config(chosen.result), cell)
    if lam := given(f"estimators.{pick.name}.lambda"):
        return float(lam * pick.at(0).fact("sigma") ** 2)
    return float(given(f"estimators.{pick.name}.alpha") or 0)


def _draw(pick: Pick, ax: Axes, legend: LegendEntries) -> None:
    phi, y = first_data_set(pick)
    curvature = phi.T @ phi + _penalty(pick) * np.eye(2)
    minimum = np.linalg.solve(curvature, phi.T @ y)
    pick = pick.only(np.argsort(pick.path_values))
    path, (look,) = pick["sample_estimate"][:, 0, :2], pick.chosen.looks([pick.name])
    distances = np.linalg.norm(path - minimum, axis=1)
    corners = np.vstack([minimum, path[distances <= _MOST_GROWTH * distances[0]]])
    centre = (corners.min(axis=0) + corners.max(axis=0)) / 2
    reach = 0.65 * np.ptp(corners, axis=0).max() or 1.0
    _draw_contours(ax, legend, minimum, curvature, reach)
    ax.plot(*path.T, "o-", color=look.color, ms=2.5, lw=0.9, mew=0, label="iterates")
    legend.add(*ax.plot(*path[0], "s", color=BLACK, mfc="white", ms=4, label=f"step {pick.path_values[0]:g}"))
    legend.add(*ax.plot(*minimum, "+", color=BLACK, ms=9, mew=1, zorder=4, label="minimum"))
    plane(ax, (0, 1), centre, reach)
    legend.note("On the first replicate's data.")
    if (np.diff(pick.path_values) > 1).any():
        legend.note("A line skips the steps that are not stored.")


def _draw_contours(ax: Axes, legend: LegendEntries, minimum: Array, curvature: Array, reach: float) -> None:
    """Draw evenly spaced ellipses, the widest of which is 2·`reach` from the minimum along its short axis."""
    shape = np.linalg.inv(curvature) * np.linalg.eigvalsh(curvature)[-1]
    for radius in np.linspace(0, 2 * reach, 13)[1:]:
        outline = ellipse(minimum, shape * radius**2)
        legend.add(*ax.plot(*outline.T, color=PALE, lw=0.6, label="contours of the loss"))
