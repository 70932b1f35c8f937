"""The figure `filters`, which shows how much of each singular direction an estimator keeps, and the variance there."""

from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from biasvar._results.at import At
from biasvar._results.parts import OUTSIDE_KINDS
from biasvar._schema import Array
from biasvar._text.numbers import short_number
from biasvar.plots import _scales as scales
from biasvar.plots._descent import compares_step_sizes
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, draw_panels, room
from biasvar.plots._series import Series, draw_series, note_tails
from biasvar.plots._styles import LOOKS, PALE
from biasvar.plots._subset import Names, Subset, stores
from biasvar.plots._view import View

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
    views = chosen.holding("filter_factors", names, most)
    stops = [_stops(chosen, view) for view in views]
    exact = scales.finite(*(view["direction_variance_exact"] for each in stops for view in each))
    undamped = scales.finite(*(_undamped(chosen, each[0]) for each in stops))
    variances = np.append(exact, undamped)
    variances = variances[variances > 0] if (variances > 0).any() else np.ones(1)
    floor = max(variances.min(), undamped[undamped > 0].min(initial=variances.max()) / 1e3)
    draws: list[Callable[..., None]] = [
        _draw_factors,
        partial(_draw_variances, chosen, (floor, variances.max())),
    ]
    if len(views) > most:
        draws = draws[:1]
    panels = [
        Panel(view.tags(), partial(draw, each))
        for draw in draws
        for view, each in zip(views, stops, strict=True)
    ]
    return draw_panels(
        chosen, panels, ax, columns=2 if len(views) < 3 else 3, height=2.2 if len(views) > 1 else None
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


def _stops(chosen: Subset, view: View) -> list[View]:
    """Return the points of the path that were asked for, or those with about ¼, ½ and ¾ of the degrees of freedom."""
    if not view.along:
        return [view]
    points = chosen.asked(view) or view.points.tolist()
    if len(points) > 3 and not chosen.asked(view):
        df, rank = np.nansum(view["filter_factors"][points], axis=1), np.sum(view["singular_values"][0] > 0)
        nearest = (np.argmin(np.abs(df - share * rank)) for share in (0.25, 0.5, 0.75))
        points = list(dict.fromkeys(points[at] for at in nearest))
    return [view.at(point) for point in chosen.first(points, len(LOOKS), "values of the path")]


def _singular_axis(ax: Axes, view: View) -> tuple[Array, Array]:
    """Set up the x axis, and return the positive singular values and their positions."""
    s = view["singular_values"]
    seen = np.flatnonzero(s > 0)
    scales.horizontal(ax, s[seen], "singular value sᵢ")
    if len(seen) > 1 and s[seen].max() > 5 * s[seen].min():
        scales.logarithmic(ax.xaxis)
        ax.set_xlim(
            s[seen].min() / (margin := (s[seen].max() / s[seen].min()) ** 0.04), s[seen].max() * margin
        )
    return s[seen], seen


def _draw_factors(stops: list[View], ax: Axes, legend: LegendEntries) -> None:
    s, seen = _singular_axis(ax, stops[0])
    entries: dict[str, Line2D] = {}
    for view, look in zip(stops, LOOKS, strict=False):
        label = ", ".join(view.path_tags()) or view.label
        style = {
            "color": look.color,
            "ls": look.dashes,
            "marker": look.marker,
            "ms": 3 if len(s) < 30 else 1.5,
        }
        (entries[short_number(view.path_values.item()) if view.path else label],) = ax.plot(
            s, view["filter_factors"][seen], label=label, **style
        )
    for level in (0, 1):
        ax.axhline(level, color=PALE, lw=0.5, zorder=1)
    scales.linear(ax.yaxis)
    ax.set_ylabel("filter factor fᵢ")
    lead = f"{stops[0].symbol(stops[0].parameter)}:" if stops[0].path else ""
    legend.above[ax] = {lead: Line2D([], [], ls="")} | entries


def _draw_variances(
    chosen: Subset, limits: tuple[float, float], stops: list[View], ax: Axes, legend: LegendEntries
) -> None:
    s, seen = _singular_axis(ax, stops[0])
    series, undamped = [_variances(view, seen) for view in stops], _undamped(chosen, stops[0])[seen]
    scales.log_limits(ax, *limits)
    if np.isfinite(undamped).any():
        legend.add(ax.plot(s, undamped, color=PALE, lw=2.5, zorder=1, label="OLS")[0])
    named = dict(legend.series)
    for view, each, look in zip(stops, series, LOOKS, strict=False):
        draw_series(ax, legend, s, each, look, ", ".join(view.path_tags()) or view.label)
    legend.series = named  # the legend above the filter factors names these
    ax.set_ylabel("variance along direction i")


def _variances(view: View, seen: Array) -> Series:
    """Return the variances along the singular directions at the positions `seen`."""
    exact = view["direction_variance_exact"]
    estimate, mcse = (
        np.broadcast_to(view[f"direction_variance{end}"], exact.shape)[seen] for end in ("", "_mcse")
    )
    return Series.given(estimate, mcse, exact[seen], note_tails(view))


def _undamped(chosen: Subset, view: View) -> Array:
    """Return the variances of an OLS estimator on the same directions, or NaN if the result has none."""
    for name, data in chosen.everyone.items():
        if data.attrs["kind"] == "ols" and "direction_variance_exact" in data:
            ols = chosen.view(name, view.where)
            if np.array_equal(ols["singular_values"], view["singular_values"], equal_nan=True):
                return ols["direction_variance_exact"]
    return view["singular_values"] * np.nan
