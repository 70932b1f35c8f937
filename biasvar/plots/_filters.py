"""The figure `filters`, which shows how much of each singular direction an estimator keeps, and the variance there."""

from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from biasvar._results.at import At
from biasvar._results.parts import OUTSIDE_KINDS
from biasvar._schema import Array
from biasvar._text.numbers import short_number
from biasvar.plots import _scales as scales
from biasvar.plots._descent import compares_step_sizes
from biasvar.plots._marks import draw_estimates, draw_guide
from biasvar.plots._panels import Drawn, LegendEntries, Panel, Target, draw_panels, room
from biasvar.plots._picks import Pick, holding, in_cell
from biasvar.plots._styles import LOOKS, PALE
from biasvar.plots._subset import Names, Subset, stores

_NEED = (
    "filters needs a fixed design, and ridge, pcr, gradient_descent or gradient_flow among the estimators."
)


def filters(result: xr.DataTree, ax: Target = None, *, estimators: Names = None, at: At = None) -> Drawn:
    """Draw the filter factors against the singular values, and below them the variance along each direction.

    Each path is shown where it keeps about ¼, ½ and ¾ of the degrees of freedom, unless `at` lists values. Of more
    than three estimators, or on a slide more than one, only the factors are drawn.
    """
    chosen = Subset(result, estimators, at)
    most = room(ax, 3, 1)
    names = chosen.at_most(chosen.having(lambda data: _filtering(data, chosen.named), _NEED))
    picks = holding(chosen, "filter_factors", names, most)
    stops = [_stops(pick) for pick in picks]
    exact = scales.finite(*(pick["direction_variance_exact"] for each in stops for pick in each))
    undamped = scales.finite(*(_undamped(each[0]) for each in stops))
    variances = scales.positive(np.append(exact, undamped))
    floor = max(variances.min(), undamped[undamped > 0].min(initial=variances.max()) / 1e3)
    draws: list[Callable[..., None]] = [
        _draw_factors,
        partial(_draw_variances, (floor, variances.max())),
    ]
    if len(picks) > most:
        draws = draws[:1]
    panels = [
        Panel(pick.tags(), partial(draw, each))
        for draw in draws
        for pick, each in zip(picks, stops, strict=True)
    ]
    return draw_panels(
        chosen, panels, ax, columns=2 if len(picks) < 3 else 3, height=2.2 if len(picks) > 1 else None
    )


def suits(chosen: Subset) -> bool:
    """Return whether the study is about filters: it has one other than ridge, or counts degrees of freedom."""
    if compares_step_sizes(chosen):
        return False
    filtering = (chosen.everyone[name] for name in chosen.having(lambda data: _filtering(data, False)))
    return any(data.attrs["kind"] not in ("ridge", *OUTSIDE_KINDS) or "df" in data.dims for data in filtering)


def _filtering(data: xr.Dataset, named: bool) -> bool:
    """Return whether to draw an estimator. OLS keeps everything, so it is only a reference unless it was `named`."""
    return stores(data, "filter_factors") and (named or data.attrs["kind"] != "ols")


def _stops(pick: Pick) -> list[Pick]:
    """Return the points of the path that were asked for, or those with about ¼, ½ and ¾ of the degrees of freedom."""
    if not pick.along:
        return [pick]
    steps = pick.asked() or pick.steps
    if len(steps) > 3 and not pick.asked():
        df, rank = np.nansum(pick["filter_factors"], axis=1), np.sum(pick["singular_values"][0] > 0)
        steps = list(dict.fromkeys(int(np.argmin(np.abs(df - share * rank))) for share in (0.25, 0.5, 0.75)))
    return [pick.at(step) for step in pick.chosen.first(steps, len(LOOKS), "values of the path")]


def _singular_axis(ax: Axes, pick: Pick) -> tuple[Array, Array]:
    """Set up the x axis, and return the positive singular values and their positions."""
    s = pick["singular_values"]
    seen = np.flatnonzero(s > 0)
    scales.horizontal(ax, s[seen], "singular value sᵢ")
    if len(seen) > 1 and s[seen].max() > 5 * s[seen].min():
        scales.logarithmic(ax.xaxis)
        scales.set_limits(ax.xaxis, np.array([s[seen].min(), s[seen].max()]), 0.04)
    return s[seen], seen


def _draw_factors(stops: list[Pick], ax: Axes, legend: LegendEntries) -> None:
    s, seen = _singular_axis(ax, stops[0])
    entries: dict[str, Artist] = {}
    for pick, look in zip(stops, LOOKS, strict=False):
        label = ", ".join(pick.path_tags()) or pick.label
        style = {
            "color": look.color,
            "ls": look.dashes,
            "marker": look.marker,
            "ms": 3 if len(s) < 30 else 1.5,
        }
        (entries[short_number(pick.path_values.item()) if pick.path else label],) = ax.plot(
            s, pick["filter_factors"][seen], label=label, **style
        )
    for level in (0, 1):
        draw_guide(ax.yaxis, level, color=PALE, lw=0.5)
    ax.set_ylabel("filter factor fᵢ")
    lead = f"{stops[0].symbol(stops[0].parameter)}:" if stops[0].path else ""
    legend.above[ax] = {lead: Line2D([], [], ls="")} | entries


def _draw_variances(limits: tuple[float, float], stops: list[Pick], ax: Axes, legend: LegendEntries) -> None:
    s, seen = _singular_axis(ax, stops[0])
    scales.log_limits(ax, *limits)
    if np.isfinite(undamped := _undamped(stops[0])[seen]).any():
        legend.add(*ax.plot(s, undamped, color=PALE, lw=2.5, zorder=1, label="OLS"))
    for pick, look in zip(stops, LOOKS, strict=False):
        found, label = pick.estimates_over("direction_variance", "direction"), ", ".join(pick.path_tags())
        # The legend above the filter factors names these.
        draw_estimates(ax, legend, s, found.at(seen), look, label or pick.label, named=False)
    ax.set_ylabel("variance along direction i")


def _undamped(pick: Pick) -> Array:
    """Return the variances of an OLS estimator on the same directions, or NaN if the result has none."""
    for name, data in pick.chosen.everyone.items():
        if data.attrs["kind"] == "ols" and "direction_variance_exact" in data:
            ols = in_cell(pick.chosen, name, pick.cell)
            if np.array_equal(ols["singular_values"], pick["singular_values"], equal_nan=True):
                return ols["direction_variance_exact"]
    return pick["singular_values"] * np.nan
