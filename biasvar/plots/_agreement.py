"""The figure `agreement`, which shows how far the simulation is from theory, check by check."""

import itertools
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from biasvar._errors import InputError
from biasvar._results import catalogue
from biasvar._results.at import At
from biasvar._results.parts import by_cell_and_point, group, path_columns
from biasvar._results.variables import CheckInfo
from biasvar._schema import Array
from biasvar._text.numbers import short_number
from biasvar.plots import _scales as scales
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels
from biasvar.plots._picks import in_cell
from biasvar.plots._styles import BLACK, GREY, LOOKS, SHADE
from biasvar.plots._subset import Names, Subset, has_path
from biasvar.plots._text import as_written

_MOST_MARKERS = 2000
Rows = dict[str, Array]  # the columns of the table of checks


def agreement(result: xr.DataTree, ax: Target = None, *, estimators: Names = None, at: At = None) -> Drawn:
    """Draw the gap between simulation and theory, inside the band that decides the verdicts.

    Each point is a check's p-value as a normal score, since a skewed loss makes (estimate − exact)/MCSE mislead.
    All cells of a sweep are drawn together.
    """
    chosen = Subset(result, estimators, at)
    rows, limits = _tested(chosen), group(result, "checks").attrs
    if not len(rows["z"]):
        raise InputError(
            "agreement needs a check against theory. Add an estimator that has one, such as ols or ridge."
        )
    failing = set(rows["estimator"][rows["verdict"] == "fail"])
    names = sorted(
        (name for name in chosen.names if name in rows["estimator"]), key=lambda name: name not in failing
    )
    key = chosen.longest_key()
    apart = [name for name in names if key or has_path(chosen.everyone[name])]
    together = [name for name in names if name not in apart]
    reach = 1.15 * max(limits["critical_z"], np.abs(rows["z"]).max())
    checks = [info for name, info in catalogue.checks(chosen.result).items() if name in rows["check"]]
    groups, panels = [[name] for name in chosen.first(apart, 8, "estimators, those that fail first")], []
    if together:
        groups.append(together)
    for members in groups:
        own = {column: values[np.isin(rows["estimator"], members)] for column, values in rows.items()}
        tags = [chosen.label(members[0])] if members is not together else []
        places, label = _places(chosen, members, own, key)
        panels.append(Panel(tags, partial(_draw, checks, own, places, label, limits["critical_z"], reach)))
    chosen.notes.append(
        "Each point is a check's p-value as a normal score; some, such as those of the mean, have no sign. "
        "A check whose p-value is only known to be at most 1 is not drawn."
    )
    chosen.notes.append(
        f"Correct code leaves the band with probability {short_number(limits['false_alarm'])} at most."
    )
    if key:
        chosen.notes.append(f"All {len(np.unique(rows['cell'])):,} checked cells are drawn.")
    return draw_panels(chosen, panels, ax)


def suits(chosen: Subset) -> bool:
    """Return whether any check has a p-value to draw."""
    return bool(len(_tested(chosen)["z"]))


def _tested(chosen: Subset) -> Rows:
    """Return the columns of the table of checks, for the chosen estimators and cells, where there is a normal score."""
    checks = group(chosen.result, "checks")
    rows = {name: checks[name].values for name in ("estimator", "check", "verdict", "cell", "point", "z")}
    # A p-value that allows for several tests, or for rounding, is a bound. One of 1 says nothing of the gap.
    kept = np.isfinite(rows["z"]) & (rows["z"] != 0) & np.isin(rows["estimator"], chosen.names)
    kept &= np.isin(rows["cell"], chosen.cells())
    return {name: values[kept] for name, values in rows.items()}


def _places(chosen: Subset, names: list[str], rows: Rows, key: str) -> tuple[Array, str]:
    """Return each row's value on the x axis, and that axis's label. It is the path, a swept key or the estimator."""
    if has_path(data := chosen.everyone[names[0]]):
        parameters, values = path_columns(data)
        one_unit = len(set(parameters[np.isfinite(by_cell_and_point(data, "used"))])) == 1
        if one_unit or not key:
            label = in_cell(chosen, names[0], rows["cell"][0]).axis()[2]
            return as_written(values)[rows["cell"], rows["point"]], label
    if key:
        levels, label = chosen.key_axis(key)
        return levels[chosen.positions_in(rows["cell"])[key]], label
    return np.array([chosen.label(name) for name in rows["estimator"]], dtype=object), ""


def _draw(
    checks: list[CheckInfo],
    rows: Rows,
    values: Array,
    label: str,
    critical: float,
    reach: float,
    ax: Axes,
    legend: LegendEntries,
) -> None:
    """Draw each row's normal score over its x value, with a marker for each check and the band ±`critical`."""
    (x,), _ = scales.shared_horizontal(ax, [values], label)
    z = rows["z"]
    shifts = scales.side_by_side(len(checks), room=0.6) if scales.is_text(values) else np.zeros(len(checks))
    for info, look, shift in zip(checks, itertools.cycle(LOOKS), shifts, strict=False):
        style: dict[str, Any] = {"ls": "", "marker": look.marker, "color": look.color, "ms": 2.8, "mew": 0.5}
        for hollow in (False, True):
            if (own := (rows["check"] == info.name) & ((rows["verdict"] == "inconclusive") == hollow)).any():
                points = _without_overlaps(np.column_stack([x[own] + shift, z[own]]))
                ax.plot(*points.T, mfc="none" if hollow else look.color, label=info.label, **style)
                legend.name(info.label, Line2D([], [], **style))
                if hollow:
                    legend.mark("inconclusive", ls="", marker="o", mfc="none")
        if (failed := (rows["check"] == info.name) & (rows["verdict"] == "fail")).any():
            points = _without_overlaps(np.column_stack([x[failed] + shift, z[failed]]))
            legend.add(*ax.plot(*points.T, "x", color=BLACK, ms=6, label="fail"))
    words = f"fails beyond ±{critical:.2f}"
    legend.add(ax.axhspan(-critical, critical, fc=SHADE, ec=GREY, lw=0.4, zorder=0, label=words))
    ax.axhline(0, color=GREY, lw=0.6, zorder=1)
    ax.set(ylim=(-reach, reach), ylabel="gap from theory\n(normal score)")


def _without_overlaps(points: Array) -> Array:
    """Return the points, thinned to one in each small square if there are so many that they hide each other."""
    if len(points) <= _MOST_MARKERS:
        return points
    column = np.unique(points[:, 0], return_inverse=True)[1]
    pixels = (column * 150 // (column.max() + 1)) * 1000 + np.round(points[:, 1] * 8)
    return points[np.unique(pixels, return_index=True)[1]]
