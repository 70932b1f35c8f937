"""The page's slider: for each stop along a path, a picture of the fits and a place on the trade-off curve.

This module chooses the views and their stops, and `pictures` draws them. All is drawn in advance, so the page's
script only chooses which stop is shown.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import xarray as xr

from biasvar._report.slider.pictures import Picture, dartboard, fitted_curves, tradeoff
from biasvar._report.tables.entries import TableMetric
from biasvar._results import catalogue
from biasvar._results.estimates import Estimates
from biasvar._results.labels import Labels
from biasvar._results.parts import (
    by_cell_and_point,
    cells,
    estimators,
    group,
    path_columns,
    swept,
    with_features,
)
from biasvar._results.ranking import best_points, costs
from biasvar._text.label import Label
from biasvar._text.numbers import PLAIN_DIGITS

MAX_STOPS = 101
MAX_VIEWS = 24
MAX_CHARACTERS = 2_000_000  # of drawing, after which no view is added

_PROBLEM = ("curve_x", "curve_truth", "sample_x", "sample_y")
_SAMPLES = ("sample_estimate", "sample_intercept", "sample_curve", "feature", "curve_phi", "theta0")


@dataclass(frozen=True)
class Slider:
    """One view of the slider: an estimator along one parameter, in one cell."""

    name: Label
    family: str  # shared by the views of one estimator along one parameter, whose sliders keep their place
    values: list[Any]  # at each stop
    stops: list[Label]
    readouts: list[Label]
    start: int
    axis: Label  # what the stops are values of
    panels: tuple[Picture, ...]

    @property
    def spoken(self) -> list[str]:
        """Return what a screen reader says of each stop, in place of its index."""
        return [f"{stop}: {readout}" for stop, readout in zip(self.stops, self.readouts, strict=True)]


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
    """Return as many views as suit one page, ridge first, and the number of further ones that were not tried."""
    found = sorted(estimators(result).items(), key=lambda each: each[1].attrs["kind"] != "ridge")
    paths = [list(_along_paths(result, name, data)) for name, data in found]
    # A sweep serves as the path where there is none, as for the degree of a polynomial.
    by_estimator = [
        own or list(_along_sweep(result, name, own_keys_only=any(paths)))
        for (name, _), own in zip(found, paths, strict=True)
    ]
    routes = [route for turn in itertools.zip_longest(*by_estimator) for route in turn if route]
    labels = Labels(result)
    losses = {
        name: TableMetric(result, info, name, labels.metric(name))
        for name, info in catalogue.losses(result).items()
    }
    if catalogue.main_loss(result) not in losses:  # a data function gave no truth
        return [], 0
    drawn: list[Slider] = []
    size = 0
    for tried, route in enumerate(routes):
        if tried == MAX_VIEWS or size > MAX_CHARACTERS:
            return drawn, len(routes) - tried
        with np.errstate(all="ignore"):  # a diverging fit overflows, and is then not drawn
            view = _view(result, labels, losses, route)
        if view:
            drawn.append(view)
            size += sum(len(path) for frame in view.panels[0].frames for path in frame.values())
    return drawn, 0


def _thinned(values: np.ndarray) -> list[int]:
    """Return at most `MAX_STOPS` of the values, evenly spread and with both ends."""
    return values[np.unique(np.linspace(0, len(values) - 1, MAX_STOPS).round().astype(int))].tolist()


def _estimator_of(key: str) -> str:
    """Return the estimator whose setting a swept key is, or "" if it is the whole study's."""
    match key.split("."):
        case ["estimators", name, *_]:
            return name
    return ""


def _own_levels(result: xr.DataTree, name: str, cell: dict[str, Any]) -> dict[str, Any] | None:
    """Return the levels that concern an estimator, or None if an earlier cell differs only in others' settings."""
    foreign = [key for key in cell if _estimator_of(key) not in ("", name)]
    if foreign and any(cell[key] != levels[0] for key, levels in swept(result).items() if key in foreign):
        return None
    return {key: level for key, level in cell.items() if key not in foreign}


def _along_paths(result: xr.DataTree, name: str, data: xr.Dataset) -> Iterator[_Route]:
    """Yield a route along the estimator's path in each cell."""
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
    """Yield routes along the numeric swept key that has the most levels, one for each setting of the others."""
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


def _stop_data(result: xr.DataTree, loss: Estimates, route: _Route) -> list[xr.Dataset]:
    """Return the problem and the stored fits at each stop, over the coefficients that the estimator has."""
    problem, levels = group(result, "problem"), swept(result)
    data = with_features(loss.data, problem)
    dimension = data.attrs["path_dimension"]
    fits = data[[name for name in _SAMPLES if name in data]]
    both = fits.merge(problem[[name for name in _PROBLEM if name in problem]], join="left", compat="override")
    stops = []
    for cell, point in route.places:
        position = np.unravel_index(cell, [len(values) for values in levels.values()]) if levels else ()
        where = dict(zip(levels, position, strict=True)) | ({dimension: point} if dimension else {})
        stops.append(both.isel(where, missing_dims="ignore").assign(unreliable=bool(loss.note[cell, point])))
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


def _readout(loss: TableMetric, estimator: str, parts: list[Estimates], at: tuple[int, int]) -> Label:
    """Return the simulated loss at one stop as a sum that holds as printed: bias² + variance + noise = error."""
    entry = loss.entry(estimator, at, digits=None)
    said = [f"{each.words} {each.number or ''}".strip() for each in (entry, *entry.asides)]
    error = loss.label + " " + "; ".join(said).replace("-", "−")
    terms = {
        name: float(part.estimate[at])
        for name, part in zip((loss.info.bias_word, "variance"), parts, strict=True)
    }
    if entry.number is None or not np.isfinite(sum(terms.values())):
        return error
    larger = max(terms, key=lambda name: terms[name])
    if loss.info.includes_noise:
        terms["noise"] = entry.value - sum(terms.values())
    total = Decimal(entry.number.value)
    # A number without a standard error has dropped its last zeros.
    last_digit = total if entry.number.error else Decimal(1).scaleb(total.adjusted() + 1 - PLAIN_DIGITS)
    rounded = {name: Decimal(value).quantize(last_digit) for name, value in terms.items()}
    rounded[larger] += total - sum(
        rounded.values()
    )  # it takes up what rounding the terms one by one leaves over
    form = "e" if "e" in entry.number.value else "f"
    written = " + ".join(f"{name} {format(value, form) if value else 0}" for name, value in rounded.items())
    return written.replace("-", "−") + " = " + error


def _view(
    result: xr.DataTree, labels: Labels, losses: dict[str, TableMetric], route: _Route
) -> Slider | None:
    """Return the view along a route: of prediction error with fitted curves, or else of coefficient error."""
    name, key, loss = route.estimator, route.parameter, losses[catalogue.main_loss(result)]
    stops = _stop_data(result, loss.found[name], route)
    picture = fitted_curves(stops)
    if picture is None and "mse" in losses and losses["mse"].has(name):
        picture, loss = dartboard(stops), losses["mse"]
    if picture is None:
        return None
    known, along = catalogue.metrics(result), tuple(np.transpose(route.places))
    parts = [Estimates.of(loss.found[name].data, known[part]) for part in loss.info.parts]
    bias2, variance = (part.exact[along] for part in parts)
    source = "exact"
    if np.isnan([bias2, variance]).any():
        bias2, variance = (np.where(part.note == "", part.estimate, np.nan)[along] for part in parts)
        source = "simulated"
    title = loss.label.capitalised() + (" less the noise" if loss.info.includes_noise else "") + f", {source}"
    axis = labels.path_axis(key) if route.along_path else labels.key_axis(key)
    chart = tradeoff(bias2, variance, axis, route.values, title, loss.info.bias_word)
    return Slider(
        name=Label.join([labels.estimator(route.estimator), labels.cell(route.cell)]),
        family=f"{route.estimator} {key}",
        values=route.values,
        stops=[
            labels.place(key, each) if route.along_path else labels.cell({key: each}) for each in route.values
        ],
        readouts=[_readout(loss, name, parts, at) for at in route.places],
        start=_start(loss.found[name], route),
        axis=axis,
        panels=(picture,) if np.isnan(bias2 + variance).all() else (picture, chart),
    )
