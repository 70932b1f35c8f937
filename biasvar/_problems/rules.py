"""Weighted points that stand for a population, with the means to tell how far off their averages are.

The error is told by *contrasts*: a matrix C with a column for each point, such that ‖C·f‖² estimates the squared
error of the average weights·f. Since C·f is linear in f, the errors of sums and of paired differences follow from
those of their parts. Each row belongs to one independent group of points, like a survey's replicate weights.
"""

import math
from dataclasses import dataclass

import numpy as np

from biasvar._schema import Array
from biasvar._streams import generator

GROUPS = 32
# Differences of this order vanish to rounding wherever a rule for one input resolves the function.
DIFFERENCE_ORDER = 16


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Points, and weights that sum to 1."""

    inputs: Array
    weights: Array
    contrasts: Array | None = (
        None  # (GROUPS, points); None where the points are themselves what is asked about
    )
    exact_if_linear: bool = False  # whether the loss of a linear fit is averaged without error

    @classmethod
    def given(cls, inputs: Array) -> "Rule":
        """Return the plain average over inputs that stand for nothing else."""
        return cls(inputs=inputs, weights=np.full(len(inputs), 1 / len(inputs)))

    @classmethod
    def sampled(cls, inputs: Array, units: Array, weights: Array | None = None) -> "Rule":
        """Return the average over random points, which are independent unless they have the same unit number."""
        weights = np.full(len(inputs), 1 / len(inputs)) if weights is None else weights / weights.sum()
        return cls(inputs=inputs, weights=weights, contrasts=group_contrasts(units, weights))


def group_contrasts(units: Array, weights: Array) -> Array:
    """Return contrasts that compare each group's average with that of all points. Units are dealt out in turn."""
    members = units % GROUPS == np.arange(GROUPS)[:, None]
    count = members.any(axis=1).sum()
    return (members - (members @ weights)[:, None]) * (weights * math.sqrt(count / max(count - 1, 1)))


def without_error_in(exact: Array, contrasts: Array) -> Array:
    """Return contrasts that see only a function's residual from the columns which the rule averages exactly."""
    basis = np.linalg.qr(exact)[0]
    return (contrasts - contrasts @ basis @ basis.T) / math.sqrt(1 - exact.shape[1] / len(exact))


def roughness_contrasts(weights: Array) -> Array:
    """Return contrasts for a quadrature rule in one input, whose error comes from jumps between its points.

    A jump J between points of weight w adds (wJ)²/12 to the squared error, if it may lie anywhere between them. It
    adds (wJ)²·C(2k − 2, k − 1) to the sum of the squared differences of order k. Random signs pool those in groups.
    """
    k = DIFFERENCE_ORDER
    count = len(weights) - k
    signs = generator(0, "signs").choice([-1.0, 1.0], count)
    pooled = signs * (np.arange(count) % GROUPS == np.arange(GROUPS)[:, None])
    differences = np.diff(np.pad(pooled, ((0, 0), (k, k))), k)
    return differences * weights / math.sqrt(12 * math.comb(2 * k - 2, k - 1))
