"""How many intervals hold the mean estimate, counted in one pass although that mean is known only at the end.

This serves `coverage_debiased`. Each batch counts the intervals that hold each node of a grid round its own mean.
The grid reaches several standard errors of that mean either way, so it takes in the final one, and it narrows as
totals merge. Nodes are multiples of a power of two, so that a narrower grid refines the wider ones, and
interpolating again adds no error.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._metrics.accumulators import Accumulator, Moments, centre
from biasvar._schema import Array

SIDE = 32  # nodes on each side of the middle one
REACH = 8.0  # standard errors of the mean, at least
# The curve's slope is measured over this many standard deviations either way.
SLOPE_SPAN = 0.3


def is_constant(values: Moments) -> Array:
    """Return where the values vary by no more than the rounding of their mean."""
    return ~(np.sqrt(values.variance) > 64 * np.spacing(np.abs(values.mean)))


@dataclass(frozen=True, kw_only=True)
class _Grid:
    """Evenly spaced nodes for each path value and coefficient."""

    first: Array
    step: Array

    @classmethod
    def about(cls, estimates: Moments, width: Moments) -> "_Grid":
        """Return a grid that reaches at least REACH standard errors either side of the mean estimate."""
        # The width stands in for a spread that a few replicates, or mostly zeros, understate.
        scale = np.fmax(np.sqrt(estimates.variance), width.mean / 8)
        wanted = REACH * scale / np.sqrt(np.maximum(estimates.count, 1)) / SIDE
        wanted = np.fmax(wanted, np.spacing(np.abs(estimates.mean)) + 1e-300)
        step = np.exp2(np.ceil(np.log2(wanted)))
        return cls(first=(np.rint(estimates.mean / step) - SIDE) * step, step=step)

    @property
    def nodes(self) -> Array:
        return self.first[..., None] + self.step[..., None] * np.arange(2 * SIDE + 1)

    def place(self, values: Array) -> Array:
        """Return the values in steps from the first node."""
        return (values - self.first[..., None]) / self.step[..., None]

    def count_below(self, values: Array) -> Array:
        """Return how many of the values (…, replicates) lie below each node. NaN lies below none."""
        places = self.place(values).reshape(-1, values.shape[-1])
        before = places < 0
        inside = np.flatnonzero((places < 2 * SIDE) & ~before)
        bins = inside // places.shape[1] * (2 * SIDE + 1) + places.ravel()[inside].astype(np.intp) + 1
        counts = np.bincount(bins, minlength=len(places) * (2 * SIDE + 1)).reshape(len(places), -1)
        counts[:, 0] = np.count_nonzero(before, axis=-1)
        return counts.cumsum(axis=-1).reshape(*values.shape[:-1], -1)


@dataclass(frozen=True, kw_only=True)
class CoverageCurve(Accumulator):
    """The number of intervals that hold each value near the mean estimate. Arrays are (path, p)."""

    estimates: Moments
    width: Moments  # of those that are finite
    holding: Array  # (path, p, nodes): how many intervals hold each node, of those that have a width
    points: Array  # how many intervals are a single point
    # For the standard error: the curve's slope at the mean, and Σ (θ̂ − its mean) over the intervals that hold it.
    slope: Array
    held_deviations: Array

    @classmethod
    def of(cls, theta: Array, lower: Array, upper: Array, valid: Array | None) -> "CoverageCurve":
        """Return the curve of one batch, whose limits are NaN where they are not `valid`."""
        count, mean, deviations = centre(theta, valid)
        estimates = Moments(count=count, mean=mean, squares=np.vecdot(deviations, deviations))
        width = Moments.of_finite(upper - lower)
        grid = _Grid.about(estimates, width)

        def holds(values: Array) -> Array:
            return (lower < values[..., None]) & (values[..., None] <= upper)

        span = SLOPE_SPAN * np.sqrt(np.where(estimates.variance > 0, estimates.variance, np.inf))
        rise = np.count_nonzero(holds(mean + span), axis=-1) - np.count_nonzero(holds(mean - span), axis=-1)
        return cls(
            estimates=estimates,
            width=width,
            holding=(grid.count_below(lower) - grid.count_below(upper)).astype(float),
            points=np.count_nonzero(lower == upper, axis=-1),
            slope=rise / (2 * span),
            held_deviations=np.vecdot(deviations, holds(mean).astype(float)),
        )

    def merge(self, later: "CoverageCurve") -> "CoverageCurve":
        estimates, width = self.estimates.merge(later.estimates), self.width.merge(later.width)
        nodes = _Grid.about(estimates, width).nodes
        return CoverageCurve(
            estimates=estimates,
            width=width,
            holding=self._at(nodes) + later._at(nodes),
            points=self.points + later.points,
            slope=self.slope + later.slope,
            held_deviations=self.held_deviations + later.held_deviations,
        )

    def _at(self, values: Array) -> Array:
        """Return the counts at these values (path, p, any), by straight lines between the nodes."""
        places = np.clip(np.nan_to_num(_Grid.about(self.estimates, self.width).place(values)), 0, 2 * SIDE)
        left = np.minimum(places.astype(np.intp), 2 * SIDE - 1)
        low, high = (np.take_along_axis(self.holding, index, axis=-1) for index in (left, left + 1))
        return low + (places - left) * (high - low)

    @property
    def holding_the_mean(self) -> Array:
        """How many intervals hold the mean estimate. A single point does only if the estimates do not vary."""
        points = np.where(is_constant(self.estimates), self.points, 0)
        return self._at(self.estimates.mean[..., None])[..., 0] + points

    @property
    def added_variance(self) -> Array:
        """What the mean's own error adds to each replicate's variance, by the delta method. It may be negative."""
        slope = self.slope / self.estimates.count
        return slope * (2 * self.held_deviations / self.estimates.count + slope * self.estimates.variance)

    @property
    def swing(self) -> Array:
        """Half of the most that the count changes while the mean moves by up to two of its standard errors.

        Very narrow intervals put spikes into the curve, which its slope does not show.
        """
        mean, reach = self.estimates.mean[..., None], 2 * np.nan_to_num(self.estimates.mcse)[..., None]
        near = np.clip(_Grid.about(self.estimates, self.width).nodes, mean - reach, mean + reach)
        return np.abs(self._at(near) - self._at(mean)).max(axis=-1) / 2
