"""The figure `constraint`, which shows ridge with two coefficients as least squares inside a disc."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from biasvar._errors import InputError
from biasvar._schema import Array
from biasvar.plots._dartboard import ellipse, plane, true_point
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, room, show
from biasvar.plots._styles import BLACK, BLUE, GREY, PALE, VERMILION
from biasvar.plots._subset import At, Subset
from biasvar.plots._text import equation
from biasvar.plots._view import View

_NEED = "constraint needs exactly two coefficients, on columns that are not collinear. Set design.dim: 2."
# Of ‖θ̂‖² under OLS: a disc that plainly binds.
_DEFAULT_SHARE = 0.3


def constraint(result: xr.DataTree, ax: Target = None, *, t: float | None = None, at: At = None) -> Drawn:
    """Draw the contours of ‖y − Φθ‖² on the first data set, the disc θᵀθ ≤ t, and the ridge path from OLS to 0.

    By default `t` is one of a `constrained` estimator's limits, else 0.3 of OLS's ‖θ̂‖².
    """
    chosen = Subset(result, None, at)
    if t is not None and not 0 < t < np.inf:
        raise InputError(f"t is {t}. Give a positive limit on θᵀθ.")
    if not (views := _views(chosen, room(ax, 4, 2))):
        raise InputError(_NEED)
    panels = [Panel(view.cell_tags(), partial(_draw, view, t)) for view in views]
    return show(chosen, panels, ax, height=3.2)


def suits(chosen: Subset) -> bool:
    """Return whether the study has two coefficients, and a ridge or a constrained estimator."""
    return any(view.data.attrs["kind"] in ("constrained", "ridge") for view in _views(chosen, 4))


def _views(chosen: Subset, most: int) -> list[View]:
    """Return a view for each cell that can be drawn, of the estimator that says most about the disc."""
    if "sample_phi" not in chosen.problem:
        return []
    rank = {"constrained": 0, "ridge": 1}
    name = min(chosen.names, key=lambda name: rank.get(chosen.everyone[name].attrs["kind"], 2))
    views = [chosen.view(name, cell) for cell in chosen.cells(most)]
    return [view for view in views if np.all(view.fact("p") == 2) and _well_posed(_data_set(view)[0])]


def _data_set(view: View) -> tuple[Array, Array]:
    """Return the first replicate's Φ and y, which are centred if the estimator has an intercept."""
    phi, y = view.at(0).fact("sample_phi")[:, :2], view.at(0).fact("sample_y")
    phi, y = phi[np.isfinite(y)], y[np.isfinite(y)]
    return (phi - phi.mean(axis=0), y - y.mean()) if view.data.attrs["intercept"] else (phi, y)


def _well_posed(phi: Array) -> bool:
    return len(phi) > 1 and bool(np.linalg.cond(phi) < 1e6)


def _draw(view: View, t: float | None, ax: Axes, legend: LegendEntries) -> None:
    """Draw one cell. The constrained fit is ridge at the α where ‖θ̂(α)‖² = t, which is found by bisection."""
    phi, y = _data_set(view)
    u, s, wt = np.linalg.svd(phi, full_matrices=False)

    def ridge(alpha: Array | float) -> Array:
        return (s * (y @ u) / (s**2 + np.expand_dims(alpha, -1))) @ wt

    ols = ridge(0.0)
    t = t or _limit(view, float(ols @ ols))
    low, high = s[1] ** 2 * 1e-12, s[0] * np.linalg.norm(y) / np.sqrt(t)
    for _ in range(100):
        alpha = np.sqrt(low * high)
        low, high = (alpha, high) if np.sum(ridge(alpha) ** 2) > t else (low, alpha)
    binds = ols @ ols > t
    solution = ridge(alpha) if binds else ols

    disc = Circle((0, 0), np.sqrt(t), fc=(BLUE, 0.15), ec=BLUE, lw=0.9, label="disc θᵀθ ≤ t")
    legend.add(ax.add_patch(disc))
    shape = (wt.T / s**2) @ wt
    touching = np.sum((phi @ (solution - ols if binds else ols / 2)) ** 2)
    for radius in (0.33, 0.67, 1, 1.33, 1.67):
        style: dict[str, Any] = (
            {"color": GREY, "lw": 0.9} if radius == 1 and binds else {"color": PALE, "lw": 0.6}
        )
        legend.add(
            ax.plot(*ellipse(ols, shape * touching * radius**2).T, label="contours of ‖y − Φθ‖²", **style)[0]
        )
    path = ridge(np.concatenate([[0], np.geomspace(s[1] ** 2 / 1e3, s[0] ** 2 * 1e3, 150), [np.inf]]))
    legend.add(ax.plot(*path.T, color=VERMILION, ls=(0, (4, 1.5)), label="ridge path")[0])
    legend.add(ax.plot(*ols, "o", color=BLACK, ms=4, zorder=4, label="OLS")[0])
    legend.add(
        ax.plot(
            *solution, "D", color=VERMILION, mec=BLACK, mew=0.5, ms=4.5, zorder=5, label="constrained fit"
        )[0]
    )
    truth = np.resize(view.at(0).fact("theta0"), 2)
    landmarks = [path, np.sqrt(t) * np.array([[1, 1], [-1, -1]])]
    if np.isfinite(truth).all():
        landmarks.append(truth)
        true_point(ax, legend, truth)
    for line in (ax.axhline, ax.axvline):
        line(0, color=PALE, lw=0.5, zorder=0)
    around = np.linalg.norm(ols) / 2 * np.array([[1, 1], [-1, -1]])  # room for the contours
    corners = np.vstack([*landmarks, ols + around])
    plane(ax, (0, 1), (corners.min(axis=0) + corners.max(axis=0)) / 2, 0.55 * np.ptp(corners, axis=0).max())
    meaning = f"ridge at {equation(view.symbol('alpha'), alpha)}" if binds else "OLS is inside the disc"
    ax.set_title(f"{equation(view.symbol('t'), t)}: {meaning}")
    legend.notes.append("On the first replicate's data.")


def _limit(view: View, norm2: float) -> float:
    """Return a default t that plainly binds, given OLS's ‖θ̂‖². It is one of the estimator's own if that has any."""
    wanted = _DEFAULT_SHARE * norm2
    if view.data.attrs["kind"] == "constrained" and len(limits := view["t"][view["t"] > 0]):
        return float(limits[np.argmin(np.abs(np.log(limits / wanted)))])
    return float(f"{wanted:.2g}")
