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
from biasvar._results.at import At
from biasvar._schema import Array
from biasvar._text.numbers import superscript
from biasvar.plots import _scales as scales
from biasvar.plots._descent import compares_step_sizes
from biasvar.plots._marks import note_failures
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import Pick, along_path
from biasvar.plots._styles import BLACK, GREY, LOOKS
from biasvar.plots._subset import Names, Subset, has_path, require_one_of
from biasvar.plots._text import coefficient, written

_NEED = (
    "coefficients needs an estimator that has coefficients and a path, such as ridge with several penalties."
)
_QUARTILES = "median and quartiles"
_ALIKE = 0.2  # of a band's greatest width: two bands that are always this close cannot be told apart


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
        coefs: up to 8 values of the result's `coef`, counted from 0; by default the largest. If most of the
            curves would lie on each other, those that repeat another are then left out.
        norm: whether to add √E‖θ̂‖², which a penalty always shrinks, though single coefficients may grow.
    """
    chosen, along = Subset(result, estimators, at), "lam" if along == "lambda" else along
    most = room(ax, 6, 2)
    names = chosen.at_most(chosen.having(_has_paths, _NEED))
    if along is not None:
        require_one_of("unit of a path", along, chosen.units(names))
    cells = chosen.cells(most // len(names))
    picks = [pick for cell in cells for name in names for pick in along_path(chosen, name, cell, along)]
    picks = [pick for pick in picks if pick.parameter] or picks  # a sweep may take a path away
    known = sorted({coef for pick in picks for coef in pick.coefs})
    if coefs is None:
        coefs = sorted(
            chosen.first(_by_size(picks[0], _distinct(picks, known)), len(LOOKS), "coefficients, the largest")
        )
    elif not 0 < len(coefs) <= len(LOOKS) or not set(coefs) <= set(known):
        raise InputError(f"coefs is {coefs}. Give 1 to {len(LOOKS)} numbers from {known[0]} to {known[-1]}.")
    return draw_panels(
        chosen, [Panel(pick.tags(), partial(_draw, pick, along, coefs, norm)) for pick in picks], ax
    )


def suits(chosen: Subset) -> bool:
    """Return whether an estimator has a path of three or more values, and a true θ₀ to compare it with."""
    paths = chosen.having(lambda data: has_path(data, 3) and "bias" in data)
    return bool(paths) and not compares_step_sizes(chosen)


def _has_paths(data: xr.Dataset) -> bool:
    return has_path(data) and ("bias" in data or ("sample_estimate" in data and data.sizes["sample"] > 1))


def _distinct(picks: list[Pick], known: list[int]) -> list[int]:
    """Return the coefficients, less those that repeat an earlier one in every panel, if most of them do."""
    panels = [(pick.coefs, pick.at(0)["theta0"], np.array(_paths(pick)[:3])) for pick in picks]

    def repeats(coef: int, earlier: int) -> bool:
        for coefs, theta0, band in panels:
            if coef not in coefs or np.isnan(band[..., (own := coefs.index(coef))]).all():
                continue
            if earlier not in coefs:
                return False
            other, (_, low, high) = coefs.index(earlier), band[..., own]
            is_near = np.abs(band[..., own] - band[..., other]).max() < _ALIKE * (high - low).max()
            if not (is_near and theta0.ndim and theta0[own] == theta0[other]):
                return False
        return True

    distinct: list[int] = []
    for coef in known:
        if not any(repeats(coef, earlier) for earlier in distinct[: len(LOOKS)]):
            distinct.append(coef)
    if 2 * len(distinct) >= len(known):
        return known
    picks[0].chosen.notes.append(
        f"{len(known) - len(distinct):,} of {len(known):,} coefficients are left out, since each has the true "
        "value and nearly the curve of an earlier one."
    )
    return distinct


def _by_size(pick: Pick, known: list[int]) -> list[int]:
    """Return the coefficients, with the one that is largest anywhere on the path first."""
    size = dict(zip(pick.coefs, np.nan_to_num(np.abs(_paths(pick)[0])).max(axis=0), strict=True))
    return sorted(known, key=lambda coef: -size.get(coef, 0))


def _paths(pick: Pick) -> tuple[Array, Array, Array, str]:
    """Return the band's centre, lower edge and upper edge, each as (path, coef), and words that say what they are."""
    if (pick.estimates(pick.chosen.main_loss).note != "").any() and "sample_estimate" in pick.data:
        samples = pick["sample_estimate"]
        lacking = np.asarray(np.isnan(samples).all(axis=1, keepdims=True))  # of which nanquantile would warn
        quartiles = np.nanquantile(np.where(lacking, 0, samples), [0.5, 0.25, 0.75], axis=1)
        centre, low, high = np.where(lacking[:, 0], np.nan, quartiles)
        return centre, low, high, _QUARTILES
    if pick.has("bias"):
        centre, spread = pick["theta0"] + pick["bias"], np.sqrt(pick["coef_variance"])
    else:
        samples = pick["sample_estimate"] if "sample_estimate" in pick.data else pick["bias"][:, None]
        known = np.ma.masked_invalid(samples)
        centre, spread = known.mean(axis=1).filled(np.nan), known.std(axis=1, ddof=1).filled(np.nan)
    return centre, centre - spread, centre + spread, "mean ± 1 sd over replicates"


def _draw(
    pick: Pick, along: str | None, coefs: list[int], norm: bool, ax: Axes, legend: LegendEntries
) -> None:
    _, values, label = pick.axis(along)
    x = scales.horizontal(ax, values, label)
    pick, x = pick.only(np.argsort(x)), np.sort(x)
    (centre, low, high, meaning), cell = _paths(pick), pick.at(0)
    # θ₀ belongs to the study's features, and says nothing of an estimator's own.
    theta0 = np.array(np.nan) if cell["own_features"] else cell.fact("theta0")
    # The truth is marked at the end of the path that shrinks least.
    lengths = scales.finite(pick["norm2"])
    side, caret = (1, CARETLEFTBASE) if len(lengths) and lengths[-1] > lengths[0] else (0, CARETRIGHTBASE)
    on_frame: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "clip_on": False, "ms": 6, "mew": 0}
    opacity = 0.4 / (len(coefs) + 1) ** 0.7
    for coef, look in zip(coefs, LOOKS, strict=False):
        if coef not in pick.coefs or np.isnan(centre[:, (column := pick.coefs.index(coef))]).all():
            continue
        name = coefficient_name(coef, str(cell["feature"][column]))
        ax.fill_between(x, low[:, column], high[:, column], color=look.color, alpha=opacity, lw=0)
        legend.name(name, *ax.plot(x, centre[:, column], color=look.color, ls=look.dashes, label=name))
        if np.isfinite(theta0).any():
            ax.plot(side, theta0[coef], marker=caret, color=look.color, label=f"true {name}", **on_frame)
            legend.mark("true value", ls="", marker=CARETRIGHTBASE, ms=6, mew=0)
    if meaning == _QUARTILES:  # the legend serves all panels, and others may show means
        ax.set_title(meaning)
    else:
        legend.add(Patch(color=GREY, alpha=0.25, lw=0), label=meaning)
    if norm:
        squared = pick.estimates("norm2")
        length = np.sqrt(np.where(squared.heavy, squared.exact, squared.best_known))
        if np.isfinite(length).any():
            legend.add(*ax.plot(x, length, color=BLACK, lw=1.6, label="norm √E‖θ̂‖²"))
    ax.axhline(0, color=GREY, lw=0.5, zorder=1)
    scales.signed(
        ax.yaxis, scales.finite(ax.dataLim.intervaly), scales.finite(np.abs(theta0), 0).max(), legend.note
    )
    ax.set_ylabel("estimate θ̂")
    note_failures(legend, pick)


def coefficient_name(coef: int, feature: str) -> str:
    """Return a coefficient's symbol, with its feature unless that is the plain input: "θ₁" or "θ₃ (x²)"."""
    if feature == f"x{coef + 1}":
        return coefficient(coef)
    raised = re.sub(r"\^(\d+)", lambda power: superscript(power[1]), feature)
    return f"{coefficient(coef)} ({written(raised)})"
