"""Tail probabilities of the checks' statistics. Far tails matter here, so no normal approximation is used."""

from collections.abc import Callable

import numpy as np
from scipy import special

from biasvar._schema import Array

BISECTIONS = 18


def _saddlepoint(
    value: Array,
    slope: Callable[[Array], Array],
    curve: Callable[[Array], tuple[Array, Array]],
    poles: tuple[Array, Array],
) -> Array:
    """The normal score of a centred statistic's upper tail, by Barndorff-Nielsen's r*.

    `slope` is K′ of the cumulant generating function K, and `curve` gives K and K″. All are in units of the
    statistic's standard deviation. `poles` enclose the domain of K.
    """
    # Bisection on asinh keeps relative precision from the mean to the far tail.
    low, high = (np.arcsinh(np.clip(pole * (1 - 1e-12), -1e12, 1e12)) for pole in poles)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        below = slope(np.sinh(middle)) < value
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    # Within so narrow a bracket the slope is as good as straight.
    low, high = np.sinh(low), np.sinh(high)
    start = slope(low)
    t = low + (high - low) * np.clip((value - start) / np.maximum(slope(high) - start, 1e-300), 0, 1)
    cumulant, curvature = curve(t)
    w = np.sign(t) * np.sqrt(np.maximum(2 * (t * value - cumulant), 0))
    corrected = w + np.log(t * np.sqrt(curvature) / w) / w
    # The correction is 0/0 at the mean, where the tail is about a half and nothing hangs on it.
    return np.where(np.abs(value) < 0.01, value, np.where(np.isfinite(corrected), corrected, w))


def quadratic_mean_score(excess: Array, weights: Array, linear: Array, count: Array) -> Array:
    """The normal score of a mean of `count` draws of Σ weightᵢ(zᵢ² − 1) + linearᵢzᵢ, which came out as `excess`."""
    sd = np.sqrt((2 * np.vecdot(weights, weights) + np.vecdot(linear, linear)) * count)[:, None]
    a, b2 = weights / sd, (linear / sd) ** 2
    twice_a2 = 2 * a**2

    def slope(t: Array) -> Array:
        at = a * t[:, None]
        inverse = 1 / (1 - 2 * at)
        return count * t * np.vecdot(inverse, twice_a2 + b2 * (1 - at) * inverse)

    def curve(t: Array) -> tuple[Array, Array]:
        t = t[:, None]
        room = 1 - 2 * a * t
        cumulant = np.sum(-np.log1p(-2 * a * t) / 2 - a * t + b2 * t**2 / (2 * room), axis=-1)
        return count * cumulant, count * np.sum(2 * a**2 / room**2 + b2 / room**3, axis=-1)

    poles = 0.5 / np.minimum(a.min(axis=-1), -1e-300), 0.5 / np.maximum(a.max(axis=-1), 1e-300)
    return _saddlepoint(excess * count / sd[:, 0], slope, curve, poles)


def standardised_sum_tail(total: Array, count: Array) -> Array:
    """A bound on P(sum ≥ total) for `count` standardised quadratic forms in normals, whatever their weights.

    None has a heavier tail than χ²₁, so each is sub-gamma with variance 1 and scale √2 (Laurent and Massart).
    """
    u = np.sqrt(2) * np.maximum(total, 0) / count
    return np.exp(-count / 2 * u**2 / (1 + u + np.sqrt(1 + 2 * u)))


def sphericity_tail(statistic: Array, k: int, dof: float) -> Array:
    """P(−log W ≥ statistic) for Mauchly's W of a k × k Wishart(dof, I) matrix."""
    if dof > 200 * k:
        bartlett = dof - (2 * k * k + k + 2) / (6 * k)
        return special.chdtrc(k * (k + 1) / 2 - 1, bartlett * statistic)
    # E[W^h] is a ratio of gamma functions, which gives the cumulants of −log W.
    halves, whole = (dof - np.arange(k)) / 2, k * dof / 2
    mean = k * special.digamma(whole) - special.digamma(halves).sum() - k * np.log(k)
    sd = np.sqrt(special.polygamma(1, halves).sum() - k * k * special.polygamma(1, whole))

    def slope(t: Array) -> Array:
        h = t / sd
        raw = k * special.digamma(whole - k * h) - special.digamma(halves - h[:, None]).sum(axis=-1)
        return (raw - k * np.log(k) - mean) / sd

    def curve(t: Array) -> tuple[Array, Array]:
        h = t / sd
        parts = (special.gammaln(halves - h[:, None]) - special.gammaln(halves)).sum(axis=-1)
        cumulant = (
            parts - special.gammaln(whole - k * h) + special.gammaln(whole) - h * (k * np.log(k) + mean)
        )
        curvature = special.polygamma(1, halves - h[:, None]).sum(axis=-1) - k * k * special.polygamma(
            1, whole - k * h
        )
        return cumulant, curvature / sd**2

    poles = np.full(len(statistic), -1e3), np.full(len(statistic), halves[-1] * sd)
    return special.ndtr(-_saddlepoint((statistic - mean) / sd, slope, curve, poles))
