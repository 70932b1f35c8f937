"""The figure `coefficients`, which shows each coefficient along a path, with its spread over the replicates."""

import re
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.markers import CARETLEFTBASE, CARETRIGHTBASE
from matplotlib.patches import Patch

from biasvar._errors import InputError
from biasvar._results.at import At, path_coordinates
from biasvar._schema import Array
from biasvar._text.numbers import superscript
from biasvar.plots import _scales as scales
from biasvar.plots._descent import compares_step_sizes
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels, room
from biasvar.plots._series import Series, note_failures
from biasvar.plots._styles import BLACK, GREY, LOOKS
from biasvar.plots._subset import Names, Subset, has_path, require_one_of
from biasvar.plots._text import coefficient, written
from biasvar.plots._view import View

_NEED = (
    "coefficients needs an estimator that has coefficients and a path, such as ridge with several penalties."
)


def coefficients(
    result: xr.DataTree,
    ax: Target = None,
    *,
    along: str | None = None,
    coefs: list[int] | None = None,
    norm: bool = True,
    estimators: Names = None,
    at: At = None,
) -> Drawn:
    """Draw each coefficient's mean along the path, in a band of ±1 standard deviation over the replicates.

    Args:
        along: another unit of the path, such as `df`.
        coefs: up to 8 values of the result's `coef`, counted from 0; by default the largest.
        norm: whether to add √E‖θ̂‖², which a penalty always shrinks, though single coefficients may grow.
    """
    chosen, along = Subset(result, estimators, at), "lam" if along == "lambda" else along
    most = room(ax, 6, 2)
    names = chosen.at_most(chosen.having(_has_paths, _NEED))
    if along is not None:
        require_one_of(
            "unit of a path", along, (u for name in names for u in path_coordinates(chosen.everyone[name]))
        )
    cells = chosen.cells(most // len(names))
    views = [view for cell in cells for name in names for view in chosen.runs(name, cell, along)]
    views = [view for view in views if view.parameter] or views  # a sweep may take a path away
    known = sorted({int(coef) for view in views for coef in view.coefs})
    if coefs is None:
        coefs = sorted(chosen.first(_by_size(views[0], known), len(LOOKS), "coefficients, the largest"))
    elif not 0 < len(coefs) <= len(LOOKS) or not set(coefs) <= set(known):
        raise InputError(f"coefs is {coefs}. Give 1 to {len(LOOKS)} numbers from {known[0]} to {known[-1]}.")
    return draw_panels(
        chosen, [Panel(view.tags(), partial(_draw, view, along, coefs, norm)) for view in views], ax
    )


def suits(chosen: Subset) -> bool:
    """Return whether an estimator has a path of three or more values, and a true θ₀ to compare it with."""
    paths = chosen.having(lambda data: has_path(data, 3) and "bias" in data)
    return bool(paths) and not compares_step_sizes(chosen)


def _has_paths(data: xr.Dataset) -> bool:
    return has_path(data) and ("bias" in data or ("sample_estimate" in data and data.sizes["sample"] > 1))


def _by_size(view: View, known: list[int]) -> list[int]:
    """Return the coefficients, with the one that is largest anywhere on the path first."""
    size = dict(zip(view.coefs.tolist(), np.nan_to_num(np.abs(_paths(view)[0])).max(axis=0), strict=True))
    return sorted(known, key=lambda coef: -size.get(coef, 0))


def _paths(view: View) -> tuple[Array, Array, Array, str]:
    """Return the band's centre, lower edge and upper edge, each as (path, coef), and words that say what they are."""
    if (view.notes() != "").any() and "sample_estimate" in view.data:
        samples = view["sample_estimate"]
        padding = np.isnan(samples).all(axis=1)  # of which nanquantile would warn
        quartiles = np.nanquantile(
            np.where(np.expand_dims(padding, 1), 0, samples), [0.5, 0.25, 0.75], axis=1
        )
        centre, low, high = np.where(padding, np.nan, quartiles)
        return centre, low, high, "median and quartiles"
    if view.has("bias"):
        centre, spread = view["theta0"] + view["bias"], np.sqrt(view["coef_variance"])
    else:
        samples = view["sample_estimate"] if "sample_estimate" in view.data else view["bias"][:, None]
        known = np.ma.masked_invalid(samples)
        centre, spread = known.mean(axis=1).filled(np.nan), known.std(axis=1, ddof=1).filled(np.nan)
    return centre, centre - spread, centre + spread, "mean ± 1 sd over replicates"


def _draw(
    view: View, along: str | None, coefs: list[int], norm: bool, ax: Axes, legend: LegendEntries
) -> None:
    _, values, label = view.axis(along)
    x = scales.horizontal(ax, values, label)
    order, (centre, low, high, meaning), cell = np.argsort(x), _paths(view), view.at(0)
    # θ₀ belongs to the study's features, and says nothing of an estimator's own.
    theta0 = np.array(np.nan) if cell["own_features"] else cell.fact("theta0")
    # The truth is marked at the end of the path that shrinks least.
    lengths = scales.finite(view["norm2"][order])
    side, caret = (1, CARETLEFTBASE) if len(lengths) and lengths[-1] > lengths[0] else (0, CARETRIGHTBASE)
    for coef, look in zip(coefs, LOOKS, strict=False):
        if coef not in view.coefs or np.isnan(centre[:, (column := view.coefs.tolist().index(coef))]).all():
            continue
        name = coefficient_name(coef, str(cell["feature"][column]))
        ax.fill_between(
            x[order],
            low[order, column],
            high[order, column],
            color=look.color,
            alpha=0.4 / (len(coefs) + 1) ** 0.7,
            lw=0,
        )
        (legend.series[name],) = ax.plot(
            x[order], centre[order, column], color=look.color, ls=look.dashes, label=name
        )
        if np.isfinite(theta0).any():
            place: dict[str, Any] = {
                "transform": ax.get_yaxis_transform(),
                "clip_on": False,
                "label": f"true {name}",
            }
            ax.plot(side, theta0[coef], marker=caret, color=look.color, ms=6, mew=0, **place)
            legend.mark("true value", ls="", marker=CARETRIGHTBASE, ms=6, mew=0)
    legend.marks[meaning] = Patch(color=GREY, alpha=0.25, lw=0)
    if norm:
        squared = Series.of(view, "norm2")
        length = np.sqrt(np.where(squared.heavy, squared.exact, squared.best_known))
        if np.isfinite(length).any():
            legend.add(ax.plot(x[order], length[order], color=BLACK, lw=1.6, label="norm √E‖θ̂‖²")[0])
    ax.axhline(0, color=GREY, lw=0.5, zorder=1)
    truth = scales.finite(np.abs(theta0), 0).max()
    if scales.signed(ax.yaxis, scales.finite(ax.dataLim.intervaly), truth):
        legend.notes.append(scales.SIGNED_NOTE)
    ax.set_ylabel("estimate θ̂")
    note_failures(legend, view)


def coefficient_name(coef: int, feature: str) -> str:
    """Return a coefficient's symbol, with its feature unless that is the plain input: "θ₁" or "θ₃ (x²)"."""
    if feature == f"x{coef + 1}":
        return coefficient(coef)
    raised = re.sub(r"\^(\d+)", lambda power: superscript(power[1]), feature)
    return f"{coefficient(coef)} ({written(raised)})"
