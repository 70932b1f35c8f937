"""The figure `fits`, which shows many fitted curves round the truth, for a design with one input.

The functions at the end find and evaluate the stored fits, for `pointwise` too.
"""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._results.at import At
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._flexibility import stages
from biasvar.plots._marks import draw_bundle, note_failures
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels
from biasvar.plots._picks import Pick
from biasvar.plots._styles import BLACK, BLUE, SKY, VERMILION
from biasvar.plots._subset import Names, Subset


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
    picks = curve_stages(chosen, "fits", ax)
    count = 25 if replicates is None else checked_replicates(replicates, picks)
    heights = scales.finite(*(pick.fact(name) for pick in picks for name in ("curve_truth", "sample_y")))
    margin = 0.3 * np.ptp(heights) or 1.0
    limits = heights.min() - margin, heights.max() + margin
    return draw_panels(
        chosen, [Panel(pick.tags(), partial(_draw, pick, count, limits)) for pick in picks], ax
    )


def suits(chosen: Subset) -> bool:
    """Return whether the design has one input, and fits are stored."""
    return has_curves(chosen)


def _draw(pick: Pick, count: int, limits: tuple[float, float], ax: Axes, legend: LegendEntries) -> None:
    x, fitted = pick.fact("curve_x"), fitted_curves(pick)
    (truth,) = ax.plot(x, pick.fact("curve_truth"), color=BLACK, ls=(0, (4, 2)), zorder=4, label="truth")
    data = pick.fact("sample_x"), pick.fact("sample_y")
    (points,) = ax.plot(
        *data, "o", color=BLACK, mfc="white", ms=3 if data[0].size < 80 else 1.5, zorder=5, label="data"
    )
    (first,) = ax.plot(x, fitted[0], color=BLUE, zorder=3, label="first fit")
    for label, line in (("truth", truth), ("one data set", points), ("its fit", first)):
        legend.name(label, line)
    if count > 1 and len(sound := fitted[np.isfinite(fitted).all(axis=1)]):
        bundle = draw_bundle(ax, x, sound[:count], color=SKY, lw=0.5, alpha=0.55, label="fits")
        legend.name("other fits", bundle)
        centre, average = ("median", np.median) if pick.tails() else ("mean", np.mean)
        dashes = (0, (1, 1)) if pick.tails() else "-"
        (line,) = ax.plot(x, average(sound, axis=0), color=VERMILION, lw=1.8, ls=dashes, label=centre)
        legend.name(f"{centre} fit", line)
        legend.note(f"{len(sound[:count])} fits are drawn. The {centre} is of the first {len(fitted):,}.")
    ax.set(title=pick.tails(), xlabel="x", ylabel="y", ylim=limits)
    note_failures(legend, pick)


def checked_replicates(replicates: int, picks: list[Pick]) -> int:
    """Return how many data sets to draw, or refuse more than are stored."""
    stored = min(pick.data.sizes["sample"] for pick in picks)
    if not 1 <= replicates <= stored:
        raise InputError(
            f"replicates is {replicates}. Ask for 1 to {stored:,}, which is how many are stored."
        )
    return replicates


def has_curves(chosen: Subset) -> bool:
    """Return whether the design has one input, and any estimator has stored fits."""
    return "curve_x" in chosen.problem and bool(chosen.having(_keeps_fits))


def curve_stages(chosen: Subset, figure: str, target: Target) -> list[Pick]:
    """Return the fits to show, from stiff to flexible, or refuse in the name of `figure` if none is a curve."""
    need = f"{figure} needs a design with one input, and stored replicates. Set design.dim: 1."
    if "curve_x" not in chosen.problem:
        raise InputError(need)
    _keep_levels_with_one_input(chosen)
    picks = stages(chosen, chosen.having(_keeps_fits, need), target)
    picks = [pick for pick in picks if np.isfinite(pick.fact("curve_x")).all()]
    if not picks:
        raise InputError(f"{need} In a sweep, choose such a cell with at.")
    return picks


def _keep_levels_with_one_input(chosen: Subset) -> None:
    """Drop the levels of the sweep that have several inputs. Any key may change that number."""
    drawable = chosen.problem["curve_x"].notnull().all("curve")
    for key in chosen.positions.keys() - chosen.at.keys():
        found = drawable.any([other for other in drawable.dims if other != key])
        chosen.positions[key] = [level for level in chosen.positions[key] if found[level]]


def _keeps_fits(data: xr.Dataset) -> bool:
    return data.sizes.get("sample", 0) > 0 and ("sample_curve" in data or "sample_intercept" in data)


def fitted_curves(pick: Pick) -> Array:
    """Return the stored fits as (replicates, x). A fit that failed is NaN."""
    if pick.has("sample_curve") or "sample_intercept" not in pick.data:
        return pick["sample_curve"]
    phi = pick["curve_phi"]
    present = np.isfinite(phi).all(axis=0)  # a sweep pads the features of smaller models
    return pick["sample_intercept"][:, None] + pick["sample_estimate"][:, present] @ phi[:, present].T
