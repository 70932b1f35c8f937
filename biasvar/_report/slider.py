"""The slider's views: for each stop along a path, a picture of the fits and a place on the trade-off curve.

Everything is drawn here, so the page's script only chooses which stop is shown.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.ticker import MaxNLocator

from biasvar._report.tables.entries import Numbers
from biasvar._results import catalogue
from biasvar._results.estimates import Estimates
from biasvar._results.labels import Label, Labels
from biasvar._results.parts import by_cell_and_point, cells, estimators, group, path_columns, swept
from biasvar._results.ranking import best_points, costs
from biasvar._schema import Array
from biasvar._text.numbers import scientific
from biasvar.plots._ticks import ROUND_STEPS, log_locator, ticks_between

# Round values for the axes of the slider's curves.


MOST = 6  # on one axis


def written(value: float) -> str:
    """Such as 0.002, 5000, 10⁻⁶ or 2×10⁷."""
    if value == 0 or not math.isfinite(value) or 1e-3 <= abs(value) < 1e5:
        return f"{value + 0:.10g}".replace("-", "−").replace("inf", "∞")
    return scientific(value, 10)


def linear(low: float, high: float, *, whole: bool = False) -> list[float]:
    """Return round values from `low` to `high` at even steps."""
    return ticks_between(MaxNLocator(MOST - 1, steps=ROUND_STEPS, integer=whole), low, high)


def logarithmic(low: float, high: float) -> list[float]:
    """Return round values from 10^low to 10^high, as a figure's logarithmic axis would have them."""
    least, greatest = (10.0 ** float(np.clip(power, -307, 307)) for power in (low, high))
    return ticks_between(log_locator(least, greatest, MOST), least, greatest)


def along_stops(values: Sequence[Any]) -> list[tuple[float, str]]:
    """For words or ascending numbers that are drawn evenly spaced: each tick's place among them, and its text."""
    if isinstance(values[0], str):
        return [(place, word if len(word) <= 12 else f"{word[:11]}…") for place, word in enumerate(values)]
    return [(place, written(value)) for place, value in _round_values(np.array(values, dtype=float))]


def _round_values(values: Array) -> list[tuple[float, float]]:
    places = np.arange(len(values), dtype=float)
    if len(values) <= MOST and all(float(f"{value:.2g}") == value for value in values):
        return list(zip(places.tolist(), values.tolist(), strict=True))
    finite = np.isfinite(values)
    positive = finite & (values > 0)
    if positive.sum() > 1 and _unevenness(logs := np.log10(values[positive])) < _unevenness(values[positive]):
        ticks = logarithmic(logs[0], logs[-1])
        if len(ticks) > 2:
            found = list(zip(np.interp(np.log10(ticks), logs, places[positive]).tolist(), ticks, strict=True))
            return [(0.0, 0.0), *found] if values[0] == 0 else found
    if finite.sum() < 2:
        return list(zip(places.tolist(), values.tolist(), strict=True))
    known = values[finite]
    ticks = linear(known[0], known[-1], whole=bool(np.all(known == known.round())))
    return list(zip(np.interp(ticks, known, places[finite]).tolist(), ticks, strict=True))


def _unevenness(values: Array) -> float:
    """The share of their range that the widest step takes."""
    return float(np.diff(values).max() / (np.ptp(values) or 1))


# The slider's three pictures, as SVG paths in a square of SIDE units.


SIDE = 1000
CHARACTER_WIDTH = 28  # of a tick's text
CURVES = 15
DARTS = 200
DATA_POINTS = 200
DECADES_BELOW, DECADES_ABOVE = 1.5, 5  # the least error

Paths = dict[str, str]  # by CSS class
Ticks = list[tuple[float, str]]


@dataclass(frozen=True, kw_only=True)
class Picture:
    title: str | Label
    x_label: str | Label
    y_label: str
    x_ticks: Ticks
    y_ticks: Ticks
    fixed: Paths
    frames: list[Paths]
    legend: dict[str, str]  # by CSS class
    look_for: str  # what it shows, in a sentence


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Array, margin: float) -> "_Axis":
        low, high = float(values.min()), float(values.max())
        padding = margin * ((high - low) or abs(high) or 1)
        return cls(low - padding, high + padding)

    def position(self, values: Array | float) -> Array:
        return SIDE * (np.asarray(values) - self.low) / (self.high - self.low)

    def ticks(self) -> Ticks:
        values = linear(self.low, self.high)
        return _apart([(round(float(self.position(value))), written(value)) for value in values])


def _apart(marks: Ticks) -> Ticks:
    """Without those whose text would run into the one before."""
    kept = marks[:1]
    for at, text in marks[1:]:
        if at - kept[-1][0] >= CHARACTER_WIDTH * (1 + (len(text) + len(kept[-1][1])) / 2):
            kept.append((at, text))
    return kept


def _points(x: Array, y: Array) -> list[str]:
    """Empty where a point does not exist. Far points are drawn in, but not so far as to bend a visible line."""
    exists = ~np.isnan(x + y)
    across, down = np.nan_to_num(np.clip([x, SIDE - y], -50 * SIDE, 50 * SIDE)).round().astype(int).tolist()
    return [f"{i} {j}" if drawn else "" for i, j, drawn in zip(across, down, exists, strict=True)]


def _line(x: Array, y: Array) -> str:
    points = _points(x, y)
    return "".join(
        f"{' ' if before else 'M'}{point}"
        for before, point in zip(["", *points], points, strict=False)
        if point
    )


def _dots(x: Array, y: Array) -> str:
    return "".join(f"M{point}h0" for point in _points(np.atleast_1d(x), np.atleast_1d(y)) if point)


def _mean(stop: xr.Dataset, samples: Array) -> Array:
    """Of the stored fits that did not fail; NaN where an average cannot be trusted."""
    finite = samples[np.isfinite(samples).all(axis=1)]
    return (
        np.full(samples.shape[1], np.nan)
        if stop["unreliable"].item() or not len(finite)
        else finite.mean(axis=0)
    )


def _curves(stop: xr.Dataset) -> Array:
    if "sample_curve" in stop:
        return stop["sample_curve"].values
    phi = stop["curve_phi"].values
    present = ~np.isnan(phi[0])  # a sweep pads the cells that have fewer features
    return (
        stop["sample_intercept"].values[:, None]
        + stop["sample_estimate"].values[:, present] @ phi[:, present].T
    )


def fitted_curves(stops: list[xr.Dataset]) -> Picture | None:
    """None unless every stop has one input and stored fits."""
    if not ("sample_curve" in stops[0] or "sample_intercept" in stops[0]) or not all(
        "curve_x" in stop and stop["curve_x"].notnull().all() for stop in stops
    ):
        return None
    heights = np.concatenate([stop[name].values for stop in stops for name in ("curve_truth", "sample_y")])
    across = _Axis.around(np.array([stop["curve_x"].values for stop in stops]), 0.03)
    up = _Axis.around(heights[np.isfinite(heights)], 0.25)
    frames = []
    for stop in stops:
        x, curves = across.position(stop["curve_x"].values), _curves(stop)
        step = -(-stop.sizes["row"] // DATA_POINTS)
        data = across.position(stop["sample_x"].values[::step]), up.position(stop["sample_y"].values[::step])
        frames.append(
            {
                "fits": "".join(_line(x, up.position(curve)) for curve in curves[:CURVES]),
                "data": _dots(*data),
                "mean": _line(x, up.position(_mean(stop, curves))),
                "truth": _line(x, up.position(stop["curve_truth"].values)),
            }
        )
    legend = {"truth": "truth", "data": "one data set", "fits": "fits", "mean": "mean fit"}
    return Picture(
        title="Fitted curves",
        x_label="x",
        y_label="y",
        x_ticks=across.ticks(),
        y_ticks=up.ticks(),
        fixed={},
        frames=frames,
        legend=legend,
        look_for="The spread of the fits is the variance, and the gap between their mean and the truth is the bias.",
    )


def dartboard(stops: list[xr.Dataset]) -> Picture | None:
    """The errors in the two coefficients that miss the most. None without two that every stop has."""
    if "sample_estimate" not in stops[0] or "theta0" not in stops[0]:
        return None
    truths = np.array([stop["theta0"].values for stop in stops])
    (shared,) = np.nonzero(np.isfinite(truths).all(axis=0))
    if len(shared) < 2:
        return None
    errors = [(stop["sample_estimate"].values - stop["theta0"].values)[:, shared] for stop in stops]
    reach = np.array([np.quantile(np.nan_to_num(np.abs(each[:DARTS])), 0.98, axis=0) for each in errors])
    # A diverging stop may leave the board; shrinking all the way to zero may not.
    roomy = 2 * np.max([np.median(reach, axis=0), reach[0], np.abs(truths[0, shared])], axis=0)
    # Chosen where the error is least. At the end of a path they would be the largest coefficients, on any design.
    pair = np.sort(np.argsort(-reach[np.hypot.reduce(reach, axis=1).argmin()], kind="stable")[:2])
    reach = np.minimum(reach.max(axis=0), roomy)
    radius = 1.15 * float(np.clip(reach[pair].max(), 1e-300, 1e300))
    axis = _Axis(-radius, radius)
    frames = [
        {
            "darts": _dots(*axis.position(each[:DARTS, pair].T)),
            "centre": _dots(*axis.position(_mean(stop, each[:, pair]))),
        }
        for stop, each in zip(stops, errors, strict=True)
    ]
    middle = SIDE // 2
    rings = "".join(
        f"M{middle - r} {middle}a{r} {r} 0 1 0 {2 * r} 0a{r} {r} 0 1 0 {-2 * r} 0" for r in (160, 320, 480)
    )
    fixed = {"rings": f"{rings}M0 {middle}H{SIDE}M{middle} 0V{SIDE}"}
    x_label, y_label = (f"estimate − truth, {name}" for name in stops[0]["feature"].values[shared[pair]])
    legend = {"darts": "estimates", "centre": "their mean"}
    return Picture(
        title="Estimates around the truth",
        x_label=x_label,
        y_label=y_label,
        x_ticks=axis.ticks(),
        y_ticks=axis.ticks(),
        fixed=fixed,
        frames=frames,
        legend=legend,
        look_for="The size of the cloud is the variance, and the distance of its mean from the centre is the bias.",
    )


def tradeoff(bias2: Array, variance: Array, x_label: Label, stops: list[Any], title: Label) -> Picture:
    """On a logarithmic scale, with the stops evenly spaced, as they are on the slider."""
    heights = {
        name: np.log10(np.where(values > 0, values, np.nan))
        for name, values in {"bias2": bias2, "variance": variance, "total": bias2 + variance}.items()
    }
    totals = heights["total"][np.isfinite(heights["total"])]
    least, most = (totals.min(), totals.max()) if len(totals) else (0.0, 0.0)
    up = _Axis(least - DECADES_BELOW, min(most, least + DECADES_ABOVE) + 0.2)
    x = np.linspace(0.04, 0.96, len(stops)) * SIDE
    marked = np.minimum(up.position(heights["total"]), SIDE)
    frames = [
        {"rule": f"M{at:.0f} 0V{SIDE}", "marker": _dots(at, height)}
        for at, height in zip(x, marked, strict=True)
    ]
    x_ticks = _apart(
        [(round(float(np.interp(place, range(len(x)), x))), text) for place, text in along_stops(stops)]
    )
    y_ticks: Ticks = [
        (round(float(up.position(np.log10(value)))), written(value)) for value in logarithmic(up.low, up.high)
    ]
    fixed = {name: _line(x, up.position(values)) for name, values in heights.items()}
    legend = {"bias2": "bias²", "variance": "variance", "total": "their sum"}
    return Picture(
        title=title,
        x_label=x_label,
        y_label="",
        x_ticks=x_ticks,
        y_ticks=y_ticks,
        fixed=fixed,
        frames=frames,
        legend=legend,
        look_for="Move the slider to see how each changes, and look for where their sum is least.",
    )


MAX_STOPS = 101
MAX_VIEWS = 24
MAX_CHARACTERS = 2_000_000  # of drawing, after which no view is added

_PROBLEM = ("curve_x", "curve_truth", "sample_x", "sample_y")
_SAMPLES = ("sample_estimate", "sample_intercept", "sample_curve", "feature", "curve_phi", "theta0")


@dataclass(frozen=True)
class Slider:
    name: Label
    family: str  # shared by the views of one estimator along one parameter, whose sliders keep their place
    values: list[Any]  # at each stop
    stops: list[Label]
    readouts: list[Label]
    start: int
    panels: tuple[Picture, Picture]


@dataclass(frozen=True, kw_only=True)
class _Route:
    """The stops of one view. Numbers ascend, and words keep the config's order."""

    estimator: str
    cell: dict[str, Any]  # the levels that are held
    parameter: str  # of the path, or the swept key that stands in for one
    along_path: bool
    places: list[tuple[int, int]]  # the cell and the point of the path
    values: list[Any]


def views(result: xr.DataTree) -> tuple[list[Slider], int]:
    """As many as suit one page, ridge first, and the number of further ones that were not tried."""
    found = sorted(estimators(result).items(), key=lambda each: each[1].attrs["kind"] != "ridge")
    paths = [list(_along_paths(result, name, data)) for name, data in found]
    # A sweep serves as the path where there is none, as for the degree of a polynomial.
    by_estimator = [
        own or list(_along_sweep(result, name, own_keys_only=any(paths)))
        for (name, _), own in zip(found, paths, strict=True)
    ]
    routes = [route for turn in itertools.zip_longest(*by_estimator) for route in turn if route]
    labels, numbers = Labels(result), functools.cache(lambda name: Numbers(result, name))
    drawn: list[Slider] = []
    size = 0
    for tried, route in enumerate(routes):
        if tried == MAX_VIEWS or size > MAX_CHARACTERS:
            return drawn, len(routes) - tried
        with np.errstate(all="ignore"):  # a diverging fit overflows, and is then not drawn
            view = _view(result, labels, numbers(route.estimator), route)
        if view:
            drawn.append(view)
            size += sum(len(path) for frame in view.panels[0].frames for path in frame.values())
    return drawn, 0


def _thinned(values: np.ndarray) -> list[int]:
    return values[np.unique(np.linspace(0, len(values) - 1, MAX_STOPS).round().astype(int))].tolist()


def _estimator_of(key: str) -> str:
    """The name of the estimator whose setting a swept key is; empty if it is the whole study's."""
    match key.split("."):
        case ["estimators", name, *_]:
            return name
    return ""


def _own_levels(result: xr.DataTree, name: str, cell: dict[str, Any]) -> dict[str, Any] | None:
    """The levels that concern this estimator. None if an earlier cell differs only in other estimators' settings."""
    foreign = [key for key in cell if _estimator_of(key) not in ("", name)]
    if foreign and any(cell[key] != levels[0] for key, levels in swept(result).items() if key in foreign):
        return None
    return {key: level for key, level in cell.items() if key not in foreign}


def _along_paths(result: xr.DataTree, name: str, data: xr.Dataset) -> Iterator[_Route]:
    (parameters, values), used = path_columns(data), by_cell_and_point(data, "used")
    for index, cell in enumerate(cells(result)):
        own, points = _own_levels(result, name, cell), np.flatnonzero(np.isfinite(used[index]))
        if own is not None and len(points) > 1:
            if not isinstance(values[index, 0], str):
                points = points[np.argsort(values[index, points], kind="stable")]
            ascending = _thinned(points)
            yield _Route(
                estimator=name,
                cell=own,
                parameter=str(parameters[index, 0]),
                along_path=True,
                places=[(index, point) for point in ascending],
                values=values[index, ascending].tolist(),
            )


def _along_sweep(result: xr.DataTree, name: str, own_keys_only: bool) -> Iterator[_Route]:
    levels, every = swept(result), list(cells(result))
    numeric = [key for key, values in levels.items() if len(values) > 1 and not isinstance(values[0], str)]
    if own_keys_only:
        numeric = [key for key in numeric if _estimator_of(key) == name]
    if not numeric:
        return
    key = max(numeric, key=lambda each: len(levels[each]))
    grid = np.arange(len(every)).reshape([len(values) for values in levels.values()])
    for line in np.moveaxis(grid, list(levels).index(key), -1).reshape(-1, len(levels[key])):
        ascending = _thinned(line[np.argsort(levels[key], kind="stable")])
        yield _Route(
            estimator=name,
            cell={other: level for other, level in every[line[0]].items() if other != key},
            parameter=key,
            along_path=False,
            places=[(index, 0) for index in ascending],
            values=[every[index][key] for index in ascending],
        )


def _stop_data(result: xr.DataTree, numbers: Numbers, route: _Route) -> list[xr.Dataset]:
    """The problem and the stored fits at each stop, over the coefficients that the estimator has."""
    data, problem, levels = numbers.data, group(result, "problem"), swept(result)
    dimension = data.attrs["path_dimension"]
    fits = data[[name for name in _SAMPLES if name in data]]
    both = fits.merge(problem[[name for name in _PROBLEM if name in problem]], join="left", compat="override")
    notes, stops = numbers.of(catalogue.main_loss(result)).note, []
    for cell, point in route.places:
        position = np.unravel_index(cell, [len(values) for values in levels.values()]) if levels else ()
        where = dict(zip(levels, position, strict=True)) | ({dimension: point} if dimension else {})
        stops.append(both.isel(where, missing_dims="ignore").assign(unreliable=bool(notes[cell, point])))
    return stops


def _start(loss: Estimates, route: _Route) -> int:
    """Return the stop at the least loss. A long path is thinned, and may have no stop at its best point."""
    if route.along_path:
        cell = route.places[0][0]
        if (best := (cell, best_points(loss)[cell])) in route.places:
            return route.places.index(best)
    along = tuple(np.transpose(route.places))
    arrays = (loss.estimate, loss.exact, loss.used, loss.failed)
    return int(costs(loss.info, *(each[along] for each in arrays)).argmin())


def _view(result: xr.DataTree, labels: Labels, numbers: Numbers, route: _Route) -> Slider | None:
    stops = _stop_data(result, numbers, route)
    picture, loss = fitted_curves(stops), catalogue.main_loss(result)
    if picture is None and "mse" in numbers.data:
        picture, loss = dartboard(stops), "mse"
    if picture is None:
        return None
    info, along = catalogue.metrics(result)[loss], tuple(np.transpose(route.places))
    parts = [numbers.of(part) for part in info.parts]
    bias2, variance = (part.exact[along] for part in parts)
    source = "exact"
    if np.isnan([bias2, variance]).any():
        bias2, variance = (np.where(part.note == "", part.estimate, np.nan)[along] for part in parts)
        source = "simulated"
    error, key = labels.metric(loss), route.parameter
    readouts = [
        f"bias² {numbers.part(info.parts[0], at).text}, variance {numbers.part(info.parts[1], at).text}, "
        + error
        + f" {numbers.headline(info, at).text}"
        for at in route.places
    ]
    title = error.capitalised() + (" less the noise" if info.includes_noise else "") + f", {source}"
    axis = labels.path_axis(key) if route.along_path else labels.key_axis(key)
    return Slider(
        name=Label.join([labels.estimator(route.estimator), labels.cell(route.cell)]),
        family=f"{route.estimator} {key}",
        values=route.values,
        stops=[
            labels.place(key, each) if route.along_path else labels.cell({key: each}) for each in route.values
        ],
        readouts=readouts,
        start=_start(numbers.of(loss), route),
        panels=(picture, tradeoff(bias2, variance, axis, route.values, title)),
    )
