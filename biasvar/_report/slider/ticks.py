"""Round values for the axes of the slider's curves."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from biasvar._schema import Array
from biasvar._typeset.powers import scientific
from biasvar.plots._ticks import ROUND_STEPS, log_locator, ticks_between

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
