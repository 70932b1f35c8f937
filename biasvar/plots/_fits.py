"""The figure `fits`, which shows many fitted curves round the truth, for a design with one input.

The functions at the end find and evaluate the stored fits, for `pointwise` too.
"""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from biasvar._errors import InputError
from biasvar._results.at import At
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._flexibility import stages
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels
from biasvar.plots._series import note_failures, note_tails
from biasvar.plots._styles import BLACK, BLUE, SKY, VERMILION
from biasvar.plots._subset import Names, Subset
from biasvar.plots._view import View


def fits(
    result: xr.DataTree,
    ax: Target = None,
    *,
    replicates: int | None = None,
    estimators: Names = None,
    at: At = None,
) -> Drawn:
    """Draw the truth, the first data set, the fits to the first `replicates` and the mean fit, for one input.

    A path or a sweep gives its stiffest, its best and its most flexible fit, unless `at` lists values. Under
    heavy tails the median stands for the mean.
    There are 25 fits by default; with 1, it is one data set and its fit alone.
    """
    chosen = Subset(result, estimators, at)
    views = curve_stages(chosen, "fits", ax)
    count = 25 if replicates is None else checked_replicates(replicates, views)
    heights = scales.finite(*(view.fact(name) for view in views for name in ("curve_truth", "sample_y")))
    margin = 0.3 * np.ptp(heights) or 1.0
    limits = heights.min() - margin, heights.max() + margin
    return draw_panels(
        chosen, [Panel(view.tags(), partial(_draw, view, count, limits)) for view in views], ax
    )


def suits(chosen: Subset) -> bool:
    """Return whether the design has one input, and fits are stored."""
    return has_curves(chosen)


def _draw(view: View, count: int, limits: tuple[float, float], ax: Axes, legend: LegendEntries) -> None:
    x, fitted = view.fact("curve_x"), fitted_curves(view)
    (truth,) = ax.plot(x, view.fact("curve_truth"), color=BLACK, ls=(0, (4, 2)), zorder=4, label="truth")
    data = view.fact("sample_x"), view.fact("sample_y")
    (points,) = ax.plot(
        *data, "o", color=BLACK, mfc="white", ms=3 if data[0].size < 80 else 1.5, zorder=5, label="data"
    )
    (first,) = ax.plot(x, fitted[0], color=BLUE, zorder=3, label="first fit")
    legend.series |= {"truth": truth, "one data set": points, "its fit": first}
    if count > 1 and len(sound := fitted[np.isfinite(fitted).all(axis=1)]):
        bundle = LineCollection(
            [np.column_stack([x, y]) for y in sound[:count]], color=SKY, lw=0.5, alpha=0.55
        )
        ax.add_collection(bundle).set_label("fits")
        centre, average = ("median", np.median) if note_tails(view) else ("mean", np.mean)
        dashes = (0, (1, 1)) if note_tails(view) else "-"
        (line,) = ax.plot(x, average(sound, axis=0), color=VERMILION, lw=1.8, ls=dashes, label=centre)
        legend.series |= {"other fits": bundle, f"{centre} fit": line}
        legend.notes.append(
            f"{len(sound[:count])} fits are drawn. The {centre} is of the first {len(fitted):,}."
        )
    ax.set(title=note_tails(view), xlabel="x", ylabel="y", ylim=limits)
    for axis in (ax.xaxis, ax.yaxis):
        scales.linear(axis)
    note_failures(legend, view)


def checked_replicates(replicates: int, views: list[View]) -> int:
    """Return how many data sets to draw, or refuse more than are stored."""
    stored = min(view.data.sizes["sample"] for view in views)
    if not 1 <= replicates <= stored:
        raise InputError(
            f"replicates is {replicates}. Ask for 1 to {stored:,}, which is how many are stored."
        )
    return replicates


def has_curves(chosen: Subset) -> bool:
    """Return whether the design has one input, and any estimator has stored fits."""
    return "curve_x" in chosen.problem and bool(chosen.having(_keeps_fits))


def curve_stages(chosen: Subset, figure: str, target: Target) -> list[View]:
    """Return the fits to show, from stiff to flexible, or refuse in the name of `figure` if none is a curve."""
    need = f"{figure} needs a design with one input, and stored replicates. Set design.dim: 1."
    if "curve_x" not in chosen.problem:
        raise InputError(need)
    _keep_levels_with_one_input(chosen)
    views = [view for view in stages(chosen, chosen.having(_keeps_fits, need), target) if _drawable(view)]
    if not views:
        raise InputError(f"{need} In a sweep, choose such a cell with at.")
    return views


def _keep_levels_with_one_input(chosen: Subset) -> None:
    """Drop the levels of the sweep that have several inputs. Any key may change that number."""
    drawable = chosen.problem["curve_x"].notnull().all("curve")
    for key in chosen.positions.keys() - chosen.at.keys():
        found = drawable.any([other for other in drawable.dims if other != key])
        chosen.positions[key] = [level for level in chosen.positions[key] if found[level]]


def _keeps_fits(data: xr.Dataset) -> bool:
    return data.sizes.get("sample", 0) > 0 and ("sample_curve" in data or "sample_intercept" in data)


def _drawable(view: View) -> bool:
    return bool(np.isfinite(view.fact("curve_x")).all())


def fitted_curves(view: View) -> Array:
    """Return the stored fits as (replicates, x). A fit that failed is NaN."""
    if view.has("sample_curve") or "sample_intercept" not in view.data:
        return view["sample_curve"]
    phi = view["curve_phi"]
    present = np.isfinite(phi).all(axis=0)  # a sweep pads the features of smaller models
    return view["sample_intercept"][:, None] + view["sample_estimate"][:, present] @ phi[:, present].T
