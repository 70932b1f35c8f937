"""The law of t² against S, for a normal t and a sum S of squared normals that t may depend on.

This is the chance that an interval covers. P(t² ≤ cS) comes from the moment generating function M(s) of t² − cS,
by Imhof's inversion. His path, the imaginary axis, is turned here to a ray on which M decays without oscillating.
Along it the trapezoid rule in log|s| converges geometrically, so halving the nodes measures the error.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._schema import Array

# Each ray's angle, and its step in log|s|. M decays to the right where cS dominates, and to the left where t² does.
RAYS = ((3 * np.pi / 8, 0.06), (5 * np.pi / 8, 0.06), (7 * np.pi / 16, 0.015), (9 * np.pi / 16, 0.015))
TOLERANCE = 1e-8
NUMBERS_AT_ONCE = 2**16
# A normal variable is never this many times its root mean square: the chance is below 1e-22.
NEVER = 10.0


@dataclass(frozen=True, kw_only=True)
class SumOfSquares:
    """The sum S = Σ (shiftₖ + sdₖ·zₖ)² for z ~ N(0, I). A term may stand for `count` of them, with one shift."""

    sd: Array
    shift: Array
    count: Array

    @property
    def mean(self) -> float:
        return float(self.count @ self.sd**2 + self.shift @ self.shift)

    def log_laplace(self, r: Array) -> Array:
        """Return log E exp(−rS) = −Σ [countₖ·log(1 + 2r·sdₖ²)/2 + r·shiftₖ²/(1 + 2r·sdₖ²)]."""
        growth = 2 * np.outer(r, self.sd**2)
        # log(1 + growth) in real arithmetic, which is several times faster.
        x, y = growth.real.copy(), growth.imag.copy()
        logs = np.log1p(x * (2 + x) + y * y) @ self.count / 2 + 1j * (np.arctan2(y, 1 + x) @ self.count)
        if not self.shift.any():
            return -logs / 2
        return -logs / 2 - r * (1 / (1 + growth) @ self.shift**2)

    def mean_root(self) -> float:
        """Return E√S = ∫ (1 − E exp(−rS))·r^(−3/2) dr/(2√π), which gives an interval's mean width."""
        if self.mean == 0:
            return 0.0
        step = 0.4
        r = np.exp(np.arange(-60, 60, step)) / self.mean
        return float(step * -np.expm1(self.log_laplace(r).real) @ r**-0.5 / (2 * np.sqrt(np.pi)))


def chance_within(squares: SumOfSquares, factor: Array, mean: Array, loadings: Array | None) -> Array:
    """Return P(t² ≤ factor·S) for several t, or NaN where the integral does not settle.

    Each t has variance 1, and the covariances `loadings` (cases, terms) with the z of `squares`, if any.
    """
    found = np.full(len(mean), np.nan)
    if not squares.sd.any():
        return found
    reach = np.sqrt(factor * squares.mean)
    found[(np.abs(mean) > NEVER * (1 + reach)) | (factor == 0)] = 0
    for angle, step in RAYS:
        if len(left := np.flatnonzero(np.isnan(found) & np.isfinite(reach + mean))):
            with np.errstate(all="ignore"):  # on the wrong ray M overflows, and the result is discarded
                found[left] = _along_ray(
                    squares,
                    factor[left],
                    mean[left],
                    None if loadings is None else loadings[left],
                    angle,
                    step,
                )
    return found


def _along_ray(
    squares: SumOfSquares, factor: Array, mean: Array, loadings: Array | None, angle: float, step: float
) -> Array:
    """Return the chance from the integral of Im M along one ray, or NaN where it does not settle."""
    # The nodes are in r = factor·s, so that all cases share the work on S.
    nearest = 0.01 * TOLERANCE * np.min(factor / (1 + mean**2 + factor * squares.mean))
    nodes = np.exp(np.arange(np.log(nearest), np.log(_vanishing_point(squares)), step) + 1j * angle)
    width = 2 * max(NUMBERS_AT_ONCE // (2 * max(len(mean), len(squares.sd))), 8)
    sums = np.zeros((2, len(mean)))  # of the even and the odd nodes
    for first in range(0, len(nodes), width):
        values = _generating_function(squares, factor, mean, loadings, nodes[first : first + width])
        sums += values.imag[:, ::2].sum(axis=1), values.imag[:, 1::2].sum(axis=1)
    outside = (angle + step * sums.sum(axis=0)) / np.pi
    settled = (step * np.abs(sums[0] - sums[1]) < TOLERANCE) & (np.abs(values[:, -1]) < 0.01 * TOLERANCE)
    return np.where(settled, np.clip(1 - outside, 0, 1), np.nan)


def _vanishing_point(squares: SumOfSquares) -> float:
    """Return an r past which E exp(−rS) is negligible on every ray."""
    r = np.exp(np.arange(0, 80.0)) / (squares.count @ squares.sd**2)
    size = -np.log1p((2 * np.outer(r, squares.sd**2)) ** 2) @ squares.count / 4
    return float(3 * r[np.argmax(size < np.log(1e-14))])


def _generating_function(
    squares: SumOfSquares, factor: Array, mean: Array, loadings: Array | None, r: Array
) -> Array:
    """Return M at s = r/factor, as (cases, nodes). Under the weight exp(−rS), t is still normal."""
    s, centre, variance = r / factor[:, None], mean[:, None], np.ones(1)
    if loadings is not None:
        damping = 1 / (1 + 2 * np.outer(squares.sd**2, r))
        apart = np.maximum(1 - np.vecdot(loadings, loadings), 0)
        variance = apart[:, None] + loadings**2 @ damping
        if squares.shift.any():
            centre = centre - 2 * r * (loadings * squares.sd * squares.shift @ damping)
    room = 1 - 2 * s * variance
    return np.exp(squares.log_laplace(r) + s * centre**2 / room) / np.sqrt(room)
