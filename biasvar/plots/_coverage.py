"""The figure `coverage`, which shows how often intervals cover, beside their nominal level.

The functions at the end choose and name the coefficients, for `zipper` too.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from biasvar._errors import InputError
from biasvar._results.parts import COVERAGE, DEBIASED, NAIVE, NAIVE_MEANING, REJECTION
from biasvar._schema import Array
from biasvar.plots import _scales as scales
from biasvar.plots._legend import LegendEntries
from biasvar.plots._panels import Drawn, Panel, Target, room, show
from biasvar.plots._series import Series, draw_series, note_failures
from biasvar.plots._styles import LOOKS, NOMINAL, Look
from biasvar.plots._subset import At, Coefs, Names, Subset, listed, stores
from biasvar.plots._text import written
from biasvar.plots._view import View

_NEED = "coverage needs an estimator with an interval, and a true θ₀. Add interval: classical to one."
_MOST_COEFFICIENTS = 6


def coverage(
    result: xr.DataTree,
    ax: Target = None,
    *,
    metric: str = COVERAGE,
    along: str | None = None,
    coefs: Coefs = None,
    estimators: Names = None,
    at: At = None,
) -> Drawn:
    """Draw a panel for each coefficient: exact coverage as lines, the simulation as points, and the nominal level.

    Args:
        metric: `coverage`, `coverage_debiased`, or `rejection` for the tests' size and power.
        along: a swept key, or a unit of the path. By default the path, else the longest sweep, else the
            estimators stand side by side.
        coefs: values of the result's `coef`. By default the least covered.
    """
    chosen = Subset(result, estimators, at)
    names = chosen.having(has_coverage, _NEED, most=len(LOOKS))
    chosen.metric(metric, (COVERAGE, DEBIASED, REJECTION))
    along = chosen.checked_axis(along, names)
    paths = chosen.free_paths(names, along)
    key = "" if paths else along if along in chosen.levels else chosen.longest_key()
    if any(chosen.everyone[name].attrs["path_dimension"] for name in names if name not in paths):
        chosen.notes.append("A path with no value asked for stands at its least prediction error.")
    most = room(ax, 9, 3)
    groups = [
        views
        for cell in chosen.cells(most // 3, key)
        for views in _by_axis([_view(chosen, name, cell, key, name in paths) for name in names], along)
    ]
    shown = chosen_coefs(chosen, names, coefs, min(max(most // len(groups), 1), _MOST_COEFFICIENTS))
    looks = dict(zip(names, chosen.looks(names), strict=True))
    panels = [
        Panel(
            [*views[0].cell_tags(), coef_tag(views[0])],
            partial(_Rates(metric, along, coef, looks).draw, views),
        )
        for group in groups
        for coef in shown
        if (views := of_coef(group, coef))
    ]
    columns = len(shown) if len(groups) > 1 and len(shown) in (2, 3) else None
    return show(chosen, panels or [NOTHING], ax, columns=columns)


def suits(chosen: Subset) -> bool:
    """Return whether any estimator has intervals whose coverage is known."""
    return bool(chosen.having(has_coverage))


def _view(chosen: Subset, name: str, cell: dict[str, int], key: str, along_path: bool) -> View:
    """Return an estimator's view along the swept key, else along its path, else at a single point."""
    if key:
        return chosen.across(name, cell, key, chosen.main_loss)
    view = chosen.view(name, cell)
    return view if along_path and view.parameter else chosen.point(name, cell, chosen.main_loss)


def _by_axis(views: list[View], unit: str | None) -> list[list[View]]:
    """Group the views that can share an x axis. An estimator that stands at a single point is in every group."""
    single, by_label = [view for view in views if not view.along], dict[tuple[str, str], list[View]]()
    for view in views:
        if view.along:
            by_label.setdefault(view.axis_name(unit), []).append(view)
    return [group + single for group in by_label.values()] or [single]


@dataclass(frozen=True)
class _Rates:
    """Draws the panels of one rate, such as coverage or rejection, for one coefficient."""

    metric: str
    unit: str | None
    coef: int
    looks: dict[str, Look]

    def draw(self, views: list[View], ax: Axes, legend: LegendEntries) -> None:
        """Draw the views as curves, or side by side if none of them runs along anything."""
        self._frame(views, ax, legend)
        if curves := [view for view in views if view.along]:
            self._draw_along(curves, [view for view in views if not view.along], ax, legend)
            return
        names = np.array([labelled(view, view.title) for view in views], dtype=object)
        named = dict(legend.series)
        for place, view in zip(scales.horizontal(ax, names, ""), views, strict=True):
            series = Series.joined([view], self.metric)
            draw_series(
                ax, legend, np.array([place]), series, self.looks[view.name], view.label, joined=False
            )
            self._draw_nominal(view, np.array([place]), 0.5, ax, legend)
        legend.series = named  # the axis names these

    def _draw_along(self, curves: list[View], single: list[View], ax: Axes, legend: LegendEntries) -> None:
        """Draw the `curves` along their common axis, and each of the `single` views level across it."""
        own_values = [view.axis(self.unit)[1] for view in curves]
        values = np.array(list(dict.fromkeys(np.concatenate(own_values).tolist())))
        x, joined = scales.horizontal(ax, values, curves[0].axis(self.unit)[2]), not scales.is_text(values)
        for view, own, shift in zip(curves, own_values, scales.side_by_side(len(curves)), strict=True):
            places = (
                own.astype(float) if joined else np.array([values.tolist().index(v) for v in own.tolist()])
            )
            series, look = Series.of(view, self.metric), self.looks[view.name]
            draw_series(
                ax,
                legend,
                places if joined else places + shift,
                series,
                look,
                labelled(view, view.label),
                joined,
            )
            self._draw_nominal(view, places, 0 if joined else 0.5, ax, legend)
        ends = np.array([np.nanmin(x), np.nanmax(x)])
        for view in single:
            series = Series.joined([view, view], self.metric)
            draw_series(ax, legend, ends, series, self.looks[view.name], labelled(view, view.title))
            self._draw_nominal(view, ends, 0, ax, legend)
            legend.notes.append("An estimator with a single value is drawn level across a path.")

    def _nominal(self, view: View) -> Array:
        """Return the rate that the interval promises. That is NaN for a test's power."""
        if self.metric != REJECTION:
            return view["interval_level"]
        return np.where(truth_of(view, self.coef) == 0, 1 - view["interval_level"], np.nan)

    def _draw_nominal(self, view: View, x: Array, reach: float, ax: Axes, legend: LegendEntries) -> None:
        """Draw the nominal rate to `reach` on both sides of each x, unless the panel has that line already."""
        order = np.argsort(x)
        nominal = np.broadcast_to(self._nominal(view), x.shape)[order]
        if np.isnan(nominal).all():
            return
        x, nominal = np.add.outer(x[order], [-reach, reach]).ravel(), np.repeat(nominal, 2)
        drawn = (line.get_xydata() for line in ax.lines if line.get_label() == "nominal level")
        if not any(np.array_equal(points, np.column_stack([x, nominal]), equal_nan=True) for points in drawn):
            # Above the lines of theory, one of which often lies on it.
            ax.plot(x, nominal, label="nominal level", zorder=2.5, scalex=False, **NOMINAL)
        legend.mark("nominal level", **NOMINAL)

    def _frame(self, views: list[View], ax: Axes, legend: LegendEntries) -> None:
        """Set the limits and the label of the y axis, and add the views' notes."""
        reach = scales.finite(Series.joined(views, self.metric).reach, *map(self._nominal, views)).clip(0, 1)
        low, high = (reach.min(), reach.max()) if len(reach) else (0, 1)
        margin = 0.06 * max(high - low, 0.1)
        scales.linear(ax.yaxis)
        ax.set_ylim(low - margin, high + margin)
        ax.spines["left"].set_bounds(
            max(low - margin, 0), min(high + margin, 1)
        )  # no ticks beyond a share's range
        label = views[0].info(self.metric).label
        if self.metric == REJECTION:
            null = scales.finite(*(truth_of(view, self.coef) for view in views)) == 0
            label = "size" if null.all() else "size or power" if null.any() else "power"
        ax.set_ylabel(label)
        for view in views:
            note_failures(legend, view, self.metric)
            if (view["interval_naive"] == 1).any():
                legend.notes.append(f"A naive interval {NAIVE_MEANING}.")


def _draw_nothing(ax: Axes, legend: LegendEntries) -> None:
    ax.set_axis_off()
    legend.notes.append("The cells shown have no intervals. Choose others with at.")


NOTHING = Panel([], _draw_nothing)


def has_coverage(data: xr.Dataset) -> bool:
    return stores(data, COVERAGE)


def chosen_coefs(chosen: Subset, names: list[str], coefs: Coefs, most: int) -> list[int]:
    """Return the values of `coef` that were asked for, or else those whose intervals fall furthest short."""
    shortfalls = []
    for name in names:
        data = chosen.everyone[name].isel(chosen.positions)
        gaps = (data["interval_level"] - data[COVERAGE]).fillna(-np.inf)
        shortfalls.append(gaps.max([dim for dim in gaps.dims if dim != "coef"]).to_series())
    worst: dict[int, float] = {}
    for each in shortfalls:
        for coef, gap in each[each > -np.inf].items():
            worst[coef] = max(gap, worst.get(coef, -np.inf))
    if not worst:
        raise InputError("the cells in at have no intervals. Choose others.")
    if coefs is not None:
        if not listed(coefs) or any(coef not in worst for coef in listed(coefs)):
            have = ", ".join(map(str, sorted(worst)[:20]))
            raise InputError(f"coefs is {coefs!r}. Choose among those that have an interval: {have}.")
        return [int(coef) for coef in listed(coefs)]
    if len(worst) > most:
        chosen.notes.append(f"Showing {most} of {len(worst):,} coefficients: the least covered.")
    return sorted(sorted(worst, key=lambda coef: -worst[coef])[:most])


def of_coef(views: list[View], coef: int) -> list[View]:
    """Return the views at this coefficient, less those that have no interval for it."""
    found = [view.at_coef(view.coefs.tolist().index(coef)) for view in views if coef in view.coefs]
    return [view for view in found if view.has(COVERAGE)]


def truth_of(view: View, coef: int) -> Array:
    """Return a coefficient's true value. A free intercept may have replaced one, so its number is not its position."""
    return view.at_coef(view.coefs.tolist().index(coef))["theta0"]


def coef_tag(view: View) -> str:
    return f"coefficient of {written(next(str(name) for name in view.text('feature').flat if name))}"


def labelled(view: View, text: str) -> str:
    """Return the text, with a word of warning if the view's interval is naive."""
    return f"{text} ({NAIVE})" if (view["interval_naive"] == 1).any() else text
