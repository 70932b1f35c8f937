"""The figure `calibration`, which shows the true mean response against what each stored fit predicts."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from biasvar._results.at import At
from biasvar.plots import _scales as scales
from biasvar.plots._flexibility import stages
from biasvar.plots._marks import note_failures
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels
from biasvar.plots._picks import Pick
from biasvar.plots._styles import BLACK, SKY, VERMILION
from biasvar.plots._subset import Names, Subset, stores

_NEED = "calibration needs binomial or Poisson responses. Set family, and keep store.samples above 0."


def calibration(result: xr.DataTree, ax: Target = None, *, estimators: Names = None, at: At = None) -> Drawn:
    """Draw the calibration curves of the first 25 fits: the true mean response against the predicted one.

    A curve that is flatter than the diagonal belongs to a fit whose predictions are too extreme. A path or a sweep
    gives its stiffest, its best and its most flexible fit, unless `at` lists values.
    """
    chosen = Subset(result, estimators, at)
    picks = stages(chosen, chosen.having(_keeps_curves, _NEED), ax)
    # One wild fit to counts must not squeeze the rest.
    ends = scales.finite(
        *(pick[name][:, -1] for pick in picks for name in ("calibration_predicted", "calibration_true")), 0
    )
    top = 1.05 * np.quantile(ends, 0.95) or 1.0
    chosen.notes.append(
        "A curve joins 20 equal groups of test inputs, ordered by the fit's prediction. "
        "Where it is flatter than the diagonal, the predictions are too extreme."
    )
    return draw_panels(chosen, [Panel(pick.tags(), partial(_draw, pick, top)) for pick in picks], ax)


def suits(chosen: Subset) -> bool:
    """Return whether any estimator has stored calibration curves."""
    return bool(chosen.having(_keeps_curves))


def _keeps_curves(data: xr.Dataset) -> bool:
    return stores(data, "calibration_true")


def _draw(pick: Pick, top: float, ax: Axes, legend: LegendEntries) -> None:
    curves = np.stack([pick["calibration_predicted"], pick["calibration_true"]], axis=-1)
    curves = curves[np.isfinite(curves).all(axis=(1, 2))]
    (diagonal,) = ax.plot([0, top], [0, top], color=BLACK, ls=(0, (4, 2)), zorder=4, label="calibrated")
    legend.name("perfect calibration", diagonal)
    if len(curves):
        bundle = LineCollection(list(curves), color=SKY, lw=0.6, alpha=0.7, label="fits")
        ax.add_collection(bundle)
        # The markers show a fit that predicts the same everywhere, whose curve is a point.
        (median,) = ax.plot(
            *np.median(curves, axis=0).T, "o-", color=VERMILION, lw=1.5, ms=2.5, label="median"
        )
        legend.name("single fits", bundle)
        legend.name("their median", median)
    limits = (-0.02 * top, top)
    ax.set(xlabel="predicted mean", ylabel="true mean", xlim=limits, ylim=limits)
    note_failures(legend, pick)
