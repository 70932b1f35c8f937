"""The one rule for numbers that reach outside code through `params`, `vary` and `sweep`.

Such code often reads an `int` as a count and a `float` as a share, while YAML makes 1e4 a float, and a generated
grid has nothing but floats. So the value decides, not the spelling:

- A whole number is an `int`. Only 0 and 1, which are shares too, stay as written.
- Among other values, 0 and 1 follow them: counts among counts, and shares among shares.
- A generated grid is rounded if the code reads the parameter as a count.
- A parameter that is annotated `float` gets floats.

Nothing here knows what the code is. Where its behaviour matters, the caller supplies an `Attempt`.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from biasvar._schema import Array

# Beyond this every float is whole, and none is meant as a count.
MAX_COUNT = 2**53
# A generated grid may have 9.999999999999998 for 10.
GRID_ROUNDING = 1e-13


@dataclass(frozen=True)
class AttemptResult:
    """What came of running the code once, on made-up data."""

    output: Array | None = None  # None if it raised
    refusal: str = ""  # set if it raised because of a parameter, whatever the data


@dataclass(frozen=True)
class Verbatim:
    """A value that is passed on as it is."""

    value: Any


# Runs the code with exactly this value for the parameter, and with the same data and seeds every time.
Attempt = Callable[[Any], AttemptResult]


def is_number(value: Any) -> bool:
    """Return whether a value is an int or a float. True and False are not."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_whole(number: float) -> bool:
    return isinstance(number, int) or (abs(number) <= MAX_COUNT and number.is_integer())


def alone(value: Any) -> Any:
    """Return a parameter's only value, as the code is to get it."""
    return int(value) if is_number(value) and _is_whole(value) and value not in (0, 1) else value


def as_declared(code: Callable[..., Any], name: str, value: Any) -> Any:
    """Return the value as a float, if that is how this class or function annotates the parameter."""
    if not is_number(value) or abs(value) > MAX_COUNT:
        return value
    try:
        parameter = inspect.signature(code).parameters.get(name)
    except ValueError:  # compiled code may have no signature
        return value
    return float(value) if parameter and parameter.annotation in (float, "float") else value


def listed(values: Sequence[Any], attempt: Attempt) -> list[Any]:
    """Return a parameter's values, as the code is to get them. One whose new form it refuses stays as written."""
    found = []
    for written, value in zip(values, _together(values), strict=True):
        changed = type(value) is not type(written)
        only_as_written = changed and attempt(value).refusal and not attempt(written).refusal
        found.append(written if only_as_written else value)
    return found


def generated(grid: Sequence[float], attempt: Attempt) -> list[Any]:
    """Return a generated grid's values, as the code is to get them. Rounding drops repeats."""
    values = [float(round(x)) if math.isclose(x, round(x), rel_tol=GRID_ROUNDING) else x for x in grid]
    if all(map(_is_whole, values)) or reads_counts(values, attempt):
        values = [round(value) for value in values]
    return listed(list(dict.fromkeys(values)), attempt)


def _together(values: Sequence[Any]) -> list[Any]:
    """Return the values with 0 and 1 following the others: ints among counts, and floats among shares."""
    others = [value for value in values if is_number(value) and value not in (0, 1)]
    if others and all(map(_is_whole, others)):
        return [int(value) if is_number(value) else value for value in values]
    if others and all(0 < value < 1 for value in others):
        return [float(value) if is_number(value) else value for value in values]
    return [alone(value) for value in values]


def reads_counts(grid: Sequence[float], attempt: Attempt) -> bool:
    """Return whether the code tells a whole number of this grid, say 5, from 5.0."""
    if not 1 < max(grid) <= MAX_COUNT:
        return False
    count = max(2, round(min(grid)))
    as_count, as_float = attempt(count), attempt(float(count))
    if as_count.refusal:
        # If the grid is refused as it stands too, another parameter may be at fault. Counts leave it the blame.
        return bool(as_float.refusal and attempt(min(grid)).refusal and attempt(max(grid)).refusal)
    if as_count.output is None:
        return bool(as_float.refusal)
    if as_float.output is None:
        return True
    # Code that draws from a generator of its own differs from one run to the next, whatever it is given.
    return not _same(as_count, as_float) and _same(as_count, attempt(count))


def _same(first: AttemptResult, second: AttemptResult) -> bool:
    if first.output is None or second.output is None:
        return False
    return np.allclose(first.output, second.output, rtol=1e-9, atol=0, equal_nan=True)
