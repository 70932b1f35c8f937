"""The slider's three pictures: fitted curves, a dartboard of estimates, and the trade-off of bias² and variance.

Each is a set of SVG paths in a square of `SIDE` units, with one frame for each stop of the slider. The macro `draw`
in `templates/parts.html` puts them on the page, and `templates/slider.css` styles them by their classes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.ticker import MaxNLocator

from biasvar._schema import Array
from biasvar._text.label import Label
from biasvar._text.numbers import short_number

SIDE = 1000
CHARACTER_WIDTH = 28  # of a tick's text
TICK_DIGITS = 10  # which is all that a round value has
MOST_TICKS = 6  # on one axis
CURVES, DARTS, DATA_POINTS = 15, 200, 200  # the most that a frame has
DECADES_BELOW, DECADES_ABOVE = 1.5, 5  # how far the trade-off's axis reaches from the least error

Paths = dict[str, str]  # by CSS class
Ticks = list[tuple[float, str]]  # each tick's position and text


@dataclass(frozen=True, kw_only=True)
class Picture:
    """One panel of a slider's view."""

    title: str | Label
    x_label: str | Label
    y_label: str
    x_ticks: Ticks
    y_ticks: Ticks
    fixed: Paths  # what stays as the slider moves
    frames: list[Paths]
    legend: dict[str, str]  # by CSS class
    look_for: str  # what it shows, in a sentence


# Axes and ticks


def _linear_ticks(low: float, high: float, *, whole: bool = False) -> list[float]:
    """Return round values from `low` to `high` at even steps."""
    values = MaxNLocator(MOST_TICKS, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high)
    slack = 1e-9 * (high - low)
    return [float(value) for value in values if low - slack <= value <= high + slack]


def _log_ticks(low: float, high: float) -> list[float]:
    """Return round values from 10^low to 10^high: powers of ten, and over few decades their doubles and halves."""
    low, high = max(low, -307), min(high, 307)
    if high - low > 2.5:
        return [10.0**power for power in _linear_ticks(low, high, whole=True)]
    values = (
        factor * 10.0**power for power in range(math.floor(low), math.ceil(high) + 1) for factor in (1, 2, 5)
    )
    return [value for value in values if low - 1e-9 <= math.log10(value) <= high + 1e-9]


def _stop_ticks(values: Sequence[Any]) -> Ticks:
    """Return ticks for words or ascending numbers that are drawn evenly spaced, with places counted in stops."""
    if isinstance(values[0], str):
        return [(place, word if len(word) <= 12 else f"{word[:11]}…") for place, word in enumerate(values)]
    return [
        (place, short_number(value, TICK_DIGITS))
        for place, value in _round_values(np.array(values, dtype=float))
    ]


def _round_values(values: Array) -> list[tuple[float, float]]:
    """Return round values with their places among the stops, on whichever scale spaces the stops more evenly."""
    places = np.arange(len(values), dtype=float)
    if len(values) <= MOST_TICKS and all(float(f"{value:.2g}") == value for value in values):
        return list(zip(places.tolist(), values.tolist(), strict=True))
    finite = np.isfinite(values)
    positive = finite & (values > 0)
    if positive.sum() > 1 and _unevenness(logs := np.log10(values[positive])) < _unevenness(values[positive]):
        ticks = _log_ticks(logs[0], logs[-1])
        if len(ticks) > 2:
            found = list(zip(np.interp(np.log10(ticks), logs, places[positive]).tolist(), ticks, strict=True))
            return [(0.0, 0.0), *found] if values[0] == 0 else found
    if finite.sum() < 2:
        return list(zip(places.tolist(), values.tolist(), strict=True))
    known = values[finite]
    ticks = _linear_ticks(known[0], known[-1], whole=bool(np.all(known == known.round())))
    return list(zip(np.interp(ticks, known, places[finite]).tolist(), ticks, strict=True))


def _unevenness(values: Array) -> float:
    """Return the share of their range that the widest step takes."""
    return float(np.diff(values).max() / (np.ptp(values) or 1))


@dataclass(frozen=True)
class _Axis:
    """Maps the values from `low` to `high` onto a side of the square."""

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
        values = _linear_ticks(self.low, self.high)
        return _apart(
            [(round(float(self.position(value))), short_number(value, TICK_DIGITS)) for value in values]
        )


def _apart(marks: Ticks) -> Ticks:
    """Return the ticks without those whose text would run into the one before."""
    kept = marks[:1]
    for at, text in marks[1:]:
        if at - kept[-1][0] >= CHARACTER_WIDTH * (1 + (len(text) + len(kept[-1][1])) / 2):
            kept.append((at, text))
    return kept


# SVG paths


def _points(x: Array, y: Array) -> list[str]:
    """Return each point's coordinates, or "" for NaN. Far points are drawn in, but not so as to bend a visible line."""
    exists = ~np.isnan(x + y)
    across, down = np.nan_to_num(np.clip([x, SIDE - y], -50 * SIDE, 50 * SIDE)).round().astype(int).tolist()
    return [f"{i} {j}" if drawn else "" for i, j, drawn in zip(across, down, exists, strict=True)]


def _line(x: Array, y: Array) -> str:
    """Return a line through the points, with a gap wherever one is missing."""
    points = _points(x, y)
    return "".join(
        f"{' ' if before else 'M'}{point}"
        for before, point in zip(["", *points], points, strict=False)
        if point
    )


def _dots(x: Array, y: Array) -> str:
    return "".join(f"M{point}h0" for point in _points(np.atleast_1d(x), np.atleast_1d(y)) if point)


# The pictures. A stop holds the problem and the stored fits at one position of the slider.


def _mean(stop: xr.Dataset, samples: Array) -> Array:
    """Return the mean of the stored fits that did not fail, or NaN where an average cannot be trusted."""
    finite = samples[np.isfinite(samples).all(axis=1)]
    return (
        np.full(samples.shape[1], np.nan)
        if stop["unreliable"].item() or not len(finite)
        else finite.mean(axis=0)
    )


def _curves(stop: xr.Dataset) -> Array:
    """Return the stored fits along x, as (replicates, points)."""
    if "sample_curve" in stop:
        return stop["sample_curve"].values
    phi = stop["curve_phi"].values
    present = ~np.isnan(phi[0])  # a sweep pads the cells that have fewer features
    return (
        stop["sample_intercept"].values[:, None]
        + stop["sample_estimate"].values[:, present] @ phi[:, present].T
    )


def fitted_curves(stops: list[xr.Dataset]) -> Picture | None:
    """Return the fitted curves around the truth, or None unless every stop has one input and stored fits."""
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
    """Return the errors in the two coefficients that miss the most, or None unless the stops share two."""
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


def tradeoff(
    bias2: Array, variance: Array, x_label: Label, stops: list[Any], title: Label, bias_word: str
) -> Picture:
    """Return bias², variance and their sum on a logarithmic scale, with the stops spaced as on the slider."""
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
        [(round(float(np.interp(place, range(len(x)), x))), text) for place, text in _stop_ticks(stops)]
    )
    y_ticks: Ticks = [
        (round(float(up.position(np.log10(value)))), short_number(value, TICK_DIGITS))
        for value in _log_ticks(up.low, up.high)
    ]
    fixed = {name: _line(x, up.position(values)) for name, values in heights.items()}
    legend = {"bias2": bias_word, "variance": "variance", "total": "their sum"}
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
