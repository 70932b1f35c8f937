"""The figure `constraint`, which shows a penalty on two coefficients as least squares inside a region.

That is the disc θᵀθ ≤ t for ridge, and the diamond |θ₁| + |θ₂| ≤ t for the lasso.
"""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Patch, Polygon

from biasvar._errors import InputError
from biasvar._results.at import At
from biasvar._schema import Array
from biasvar._text.numbers import short_number
from biasvar.plots._dartboard import ellipse, plane, true_point
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import Pick, in_cell
from biasvar.plots._styles import BLACK, BLUE, GREY, PALE, VERMILION
from biasvar.plots._subset import Names, Subset
from biasvar.plots._text import equation

_NEED = (
    "constraint needs exactly two coefficients and squared error, "
    "on columns that are not collinear. Set design.dim: 2."
)
_NEED_PENALTY = "constraint needs the disc of ridge or the diamond of the lasso. Add one of those estimators."
_DISC_KINDS = ("constrained", "ridge", "tuned_ridge")  # that which says most about the disc comes first
_DEFAULT_SHARE = 0.55  # of the length of OLS's θ̂: a region that plainly binds
_CORNERS = np.array([[1.0, 0], [0, 1], [-1, 0], [0, -1]])


def constraint(
    result: xr.DataTree, ax: Target = None, *, t: float | None = None, estimators: Names = None, at: At = None
) -> Drawn:
    """Draw the contours of ‖y − Φθ‖² on the first data set, ridge's disc or the lasso's diamond, and the path to 0.

    `t` is the limit on θᵀθ or on |θ₁| + |θ₂|. By default it is one that binds, and a `constrained` estimator's own.
    """
    chosen = Subset(result, estimators, at)
    if t is not None and not 0 < t < np.inf:
        raise InputError(f"t is {t}. Give a positive limit.")
    if not _penalised(chosen):
        raise InputError(_NEED_PENALTY)
    if not (picks := _drawable(chosen, room(ax, 4, 2))):
        raise InputError(_NEED)
    return draw_panels(
        chosen, [Panel(pick.cell_tags(), partial(_draw, pick, t)) for pick in picks], ax, height=3.2
    )


def suits(chosen: Subset) -> bool:
    """Return whether the study has two coefficients, and ridge or the lasso."""
    return bool(_drawable(chosen, 4))


def _penalised(chosen: Subset) -> list[str]:
    """Return one estimator that has a disc and one that has a diamond, as far as there are any."""
    plain = chosen.having(lambda data: "standardized" not in data)  # a standardised region is stretched
    kinds = {chosen.everyone[name].attrs["kind"]: name for name in reversed(plain)}
    discs = [kinds[kind] for kind in _DISC_KINDS if kind in kinds]
    return discs[:1] + ([kinds["lasso"]] if "lasso" in kinds else [])


def _drawable(chosen: Subset, most: int) -> list[Pick]:
    """Return a pick for each region and each cell that can be drawn."""
    if "sample_phi" not in chosen.problem or not (names := _penalised(chosen)):
        return []
    picks = [in_cell(chosen, name, cell) for cell in chosen.cells(most // len(names)) for name in names]
    return [pick for pick in picks if is_drawable(pick)]


def first_data_set(pick: Pick) -> tuple[Array, Array]:
    """Return the first replicate's Φ and y, which are centred if the estimator has an intercept."""
    phi, y = pick.at(0).fact("sample_phi")[:, :2], pick.at(0).fact("sample_y")
    phi, y = phi[np.isfinite(y)], y[np.isfinite(y)]
    return (phi - phi.mean(axis=0), y - y.mean()) if pick.data.attrs["intercept"] else (phi, y)


def is_drawable(pick: Pick) -> bool:
    """Return whether the first data set has two columns, and its loss a single minimum."""
    if not np.all(pick.fact("p") == 2):
        return False
    phi, _ = first_data_set(pick)
    return len(phi) > 1 and bool(np.linalg.cond(phi) < 1e6)


def _in_disc(phi: Array, ols: Array, t: float) -> tuple[Array, float]:
    """Return the least squares fit with θᵀθ ≤ t, and the α at which ridge gives it, which is found by bisection."""
    if ols @ ols <= t:
        return ols, 0.0
    power, directions = np.linalg.eigh(phi.T @ phi)
    pull = power * (ols @ directions)
    low, high = power[0] * 1e-12, np.linalg.norm(pull) / np.sqrt(t)
    for _ in range(60):
        alpha = np.sqrt(low * high)
        low, high = (alpha, high) if np.sum((pull / (power + alpha)) ** 2) > t else (low, alpha)
    return directions @ (pull / (power + alpha)), alpha


def _in_diamond(phi: Array, ols: Array, t: float) -> Array:
    """Return the least squares fit with |θ₁| + |θ₂| ≤ t. Unless that is OLS, it is the best point of the four sides."""
    if np.abs(ols).sum() <= t:
        return ols
    gram, starts = phi.T @ phi, t * _CORNERS
    sides = np.roll(starts, -1, axis=0) - starts
    along = np.vecdot((ols - starts) @ gram, sides) / np.vecdot(sides @ gram, sides)
    points = starts + along.clip(0, 1)[:, None] * sides
    return np.array(points[np.vecdot((points - ols) @ gram, points - ols).argmin()])


def _draw(pick: Pick, t: float | None, ax: Axes, legend: LegendEntries) -> None:
    """Draw one region in one cell. The path is the constrained fit as the region shrinks to a point."""
    phi, y = first_data_set(pick)
    ols, shares = np.linalg.lstsq(phi, y)[0], np.linspace(1, 0, 100, endpoint=False)
    paint: dict[str, Any] = {"fc": (BLUE, 0.15), "ec": BLUE, "lw": 0.9, "label": "constraint"}
    region: Patch
    if pick.data.attrs["kind"] == "lasso":
        extent = t = t or float(f"{_DEFAULT_SHARE * np.abs(ols).sum():.2g}")
        solution, region = _in_diamond(phi, ols, t), Polygon(t * _CORNERS, **paint)
        fits = [_in_diamond(phi, ols, share * np.abs(ols).sum()) for share in shares]
        title = f"lasso: |θ₁| + |θ₂| ≤ {short_number(t)}"
    else:
        t = t or _limit(pick, float(ols @ ols))
        (solution, alpha), extent = _in_disc(phi, ols, t), np.sqrt(t)
        region = Circle((0, 0), extent, **paint)
        fits = [_in_disc(phi, ols, share**2 * (ols @ ols))[0] for share in shares]
        title = f"ridge, {equation(pick.symbol('alpha'), alpha)}: θᵀθ ≤ {short_number(t)}"
    legend.add(ax.add_patch(region))
    path, binds, shape = np.vstack([*fits, [0, 0]]), solution is not ols, np.linalg.inv(phi.T @ phi)
    touching = np.sum((phi @ (solution - ols if binds else ols / 2)) ** 2)
    for radius in (0.33, 0.67, 1, 1.33, 1.67):
        color, thickness = (GREY, 0.9) if radius == 1 and binds else (PALE, 0.6)
        contour = ellipse(ols, shape * touching * radius**2)
        legend.add(*ax.plot(*contour.T, color=color, lw=thickness, label="contours of ‖y − Φθ‖²"))
    legend.add(*ax.plot(*path.T, color=VERMILION, ls=(0, (4, 1.5)), label="path"))
    legend.add(*ax.plot(*ols, "o", color=BLACK, ms=4, zorder=4, label="OLS"))
    legend.add(
        *ax.plot(
            *solution, "D", color=VERMILION, mec=BLACK, mew=0.5, ms=4.5, zorder=5, label="constrained fit"
        )
    )
    truth = np.resize(pick.at(0).fact("theta0"), 2)
    landmarks = [path, extent * np.array([[1, 1], [-1, -1]])]
    if np.isfinite(truth).all():
        landmarks.append(truth)
        true_point(ax, legend, truth)
    for line in (ax.axhline, ax.axvline):
        line(0, color=PALE, lw=0.5, zorder=0)
    around = np.linalg.norm(ols) / 2 * np.array([[1, 1], [-1, -1]])  # room for the contours
    corners = np.vstack([*landmarks, ols + around])
    plane(ax, (0, 1), (corners.min(axis=0) + corners.max(axis=0)) / 2, 0.55 * np.ptp(corners, axis=0).max())
    ax.set_title(title)
    legend.note("On the first replicate's data.")


def _limit(pick: Pick, norm2: float) -> float:
    """Return a default t that plainly binds, given OLS's ‖θ̂‖². It is one of the estimator's own if that has any."""
    wanted = _DEFAULT_SHARE**2 * norm2
    if pick.data.attrs["kind"] == "constrained" and len(limits := pick["t"][pick["t"] > 0]):
        return float(limits[np.argmin(np.abs(np.log(limits / wanted)))])
    return float(f"{wanted:.2g}")
