"""Forward stepwise regression, by Gram-Schmidt with the pivot that lowers the RSS most."""

import math
from typing import NamedTuple

import numpy as np

from biasvar._estimators.sparse.compiled.jit import NOWHERE, entry, inner
from biasvar._schema import Array

# Gains that differ by less than this share are tied, and the first column wins. At the last step that the rows
# allow, every column gives a perfect fit, and rounding must not be what chooses.
TIE = 1e-9


class Work(NamedTuple):
    """Scratch space for one fit."""

    rest: Array  # (p, n): each column, less its projection on the chosen ones
    weights: Array  # (p, steps): that projection, in terms of the chosen columns
    is_open: Array  # (p,): neither chosen nor in the span of those that are
    chosen: Array  # (steps,)
    values: Array  # their coefficients
    variances: Array
    residual: Array  # (n,)


def empty_work(n: int, p: int, steps: int) -> Work:
    return Work(
        rest=np.empty((p, n)),
        weights=np.empty((p, steps + 1)),
        is_open=np.empty(p, bool),
        chosen=np.empty(steps, np.int64),
        values=np.empty(steps),
        variances=np.empty(steps),
        residual=np.empty(n),
    )


@inner
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inner
def _subtract(target: Array, factor: float, source: Array, count: int) -> None:
    for i in range(count):
        target[i] -= factor * source[i]


@inner
def _best_column(work: Work, floors: Array) -> int:
    """Return the column that lowers the RSS most, or −1 if all are in the span of the chosen ones."""
    best, largest = NOWHERE, -1.0
    for j in range(len(floors)):
        if not work.is_open[j]:
            continue
        length = math.sqrt(_dot(work.rest[j], work.rest[j]))
        if length <= floors[j]:
            work.is_open[j] = False
            continue
        gain = abs(_dot(work.rest[j], work.residual)) / length
        if gain > largest * (1 + TIE):
            best, largest = j, gain
    return best


@inner
def _choose(work: Work, column: int, step: int) -> None:
    """Add the column to the fit, and take its direction out of the residual and of the open columns."""
    direction, weights = work.rest[column], work.weights[column]
    work.chosen[step], work.is_open[column] = column, False
    work.values[step] = work.variances[step] = 0.0
    weights[step] = -1.0  # so that direction = −(chosen columns)·weights
    squared = _dot(direction, direction)
    slope = _dot(direction, work.residual) / squared
    _subtract(work.residual, slope, direction, len(direction))
    _subtract(work.values, slope, weights, step + 1)
    for i in range(step + 1):
        work.variances[i] += weights[i] ** 2 / squared
    for j in range(len(work.is_open)):
        if work.is_open[j]:
            slope = _dot(direction, work.rest[j]) / squared
            _subtract(work.rest[j], slope, direction, len(direction))
            work.weights[j, step] = 0.0
            _subtract(work.weights[j], slope, weights, step + 1)


@inner
def _start(work: Work, columns: Array, y: Array) -> None:
    for i in range(len(y)):
        work.residual[i] = y[i]
    for j in range(len(columns)):
        work.is_open[j] = True
        for i in range(len(y)):
            work.rest[j, i] = columns[j, i]


@entry
def fill_steps(
    columns: Array,
    floors: Array,
    y: Array,
    steps: Array,
    order: Array,
    work: Work,
    theta: Array,
    rss: Array,
    unit_variance: Array,
) -> None:
    """Fit a batch, with columns (designs, p, n) and y (designs, responses, n), at these numbers of steps.

    `order` sorts the steps. The last three arrays lead with (designs, responses, path), and start as zeros.
    `unit_variance` is empty if it is not wanted.
    """
    for design in range(len(columns)):
        for response in range(y.shape[1]):
            _start(work, columns[design], y[design, response])
            taken = 0
            for point in order:
                while taken < steps[point]:
                    column = _best_column(work, floors[design])
                    if column < 0:
                        break
                    _choose(work, column, taken)
                    taken += 1
                rss[design, response, point] = _dot(work.residual, work.residual)
                for i in range(taken):
                    theta[design, response, point, work.chosen[i]] = work.values[i]
                    if unit_variance.size:
                        unit_variance[design, response, point, work.chosen[i]] = work.variances[i]
