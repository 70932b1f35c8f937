"""The statistics of the checks: tail probabilities, and how large a discrepancy each kind of test sees.

A run divides its false-alarm budget among thousands of rows, so each is tested far out in its tail. A normal
approximation is useless there. These are exact laws, saddlepoint approximations to them, or bounds.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from biasvar._schema import Array

MAX_STEPS = 60
TOLERANCE = 1e-5  # of the slope at the saddlepoint. The score is stationary there, so it errs far less.


def _saddlepoint(
    value: Array,
    derivatives: Callable[[Array], tuple[Array, Array]],
    cumulant: Callable[[Array], Array],
    poles: tuple[Array, Array],
) -> Array:
    """Return the normal score of a centred statistic's upper tail, by Barndorff-Nielsen's r*.

    `cumulant` is the cumulant generating function K, and `derivatives` gives K′ and K″. All are in units of the
    statistic's standard deviation. `poles` enclose the domain of K.
    """
    t, curvature = _where_slope_is(value, derivatives, poles)
    w = np.sign(t) * np.sqrt(np.maximum(2 * (t * value - cumulant(t)), 0))
    corrected = w + np.log(t * np.sqrt(curvature) / w) / w
    # The correction is 0/0 at the mean, where the tail is about a half and nothing hangs on it.
    return np.where(np.abs(value) < 0.01, value, np.where(np.isfinite(corrected), corrected, w))


def _where_slope_is(
    value: Array, derivatives: Callable[[Array], tuple[Array, Array]], poles: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Return the t with K′(t) = value, and K″ there, by Newton's steps within a bisection's bracket."""
    # Working on asinh t keeps relative precision from the mean to the far tail.
    low, high = (np.arcsinh(np.clip(pole * (1 - 1e-12), -1e12, 1e12)) for pole in poles)
    place, settled = np.clip(np.arcsinh(value), low / 2, high / 2), np.zeros(len(value), dtype=bool)
    for _ in range(MAX_STEPS):
        t = np.sinh(place)
        slope, curvature = derivatives(t)
        below = slope < value
        low, high = np.where(below, place, low), np.where(below, high, place)
        near = np.abs(slope - value) <= TOLERANCE * np.maximum(np.abs(value), 1)
        settled |= near | ~(high - low > 1e-14) | np.isnan(slope)
        if settled.all():
            break
        newton = np.arcsinh(t + (value - slope) / curvature)
        following = np.where((low < newton) & (newton < high), newton, (low + high) / 2)
        place = np.where(settled, place, following)
    return t, curvature


def quadratic_mean_score(excess: Array, weights: Array, linear: Array, count: Array) -> Array:
    """Return the normal score of `excess`, as a mean of `count` draws of Σ weightᵢ(zᵢ² − 1) + linearᵢzᵢ."""
    sd = np.sqrt((2 * np.vecdot(weights, weights) + np.vecdot(linear, linear)) * count)[:, None]
    a, b2 = weights / sd, (linear / sd) ** 2
    twice_a2 = 2 * a**2

    def derivatives(t: Array) -> tuple[Array, Array]:
        at = a * t[:, None]
        inverse = 1 / (1 - 2 * at)
        pull = b2 * inverse
        slope = t * np.vecdot(inverse, twice_a2 + pull * (1 - at))
        return count * slope, count * np.vecdot(inverse * inverse, twice_a2 + pull)

    def cumulant(t: Array) -> Array:
        at = a * t[:, None]
        return count * np.sum(-np.log1p(-2 * at) / 2 - at + b2 * t[:, None] ** 2 / (2 - 4 * at), axis=-1)

    poles = 0.5 / np.minimum(a.min(axis=-1), -1e-300), 0.5 / np.maximum(a.max(axis=-1), 1e-300)
    return _saddlepoint(excess * count / sd[:, 0], derivatives, cumulant, poles)


def standardised_sum_tail(total: Array, count: Array) -> Array:
    """Return a bound on P(sum ≥ total) for `count` standardised quadratic forms in normals, of any weights.

    None has a heavier tail than χ²₁, so each is sub-gamma with variance 1 and scale √2 (Laurent and Massart).
    """
    u = np.sqrt(2) * np.maximum(total, 0) / count
    return np.exp(-count / 2 * u**2 / (1 + u + np.sqrt(1 + 2 * u)))


def sphericity_tail(statistic: Array, k: int, dof: float) -> Array:
    """Return P(−log W ≥ statistic) for Mauchly's W = det S/(tr S/k)ᵏ of a k × k Wishart(dof, I) matrix S."""
    # From here on, Bartlett's χ² is within a few per cent of the true tail, even at 1e-12.
    if dof > max(300, 20 * k**1.5):
        bartlett = dof - (2 * k * k + k + 2) / (6 * k)
        return special.chdtrc(k * (k + 1) / 2 - 1, bartlett * statistic)
    # E[W^h] is a ratio of gamma functions, which gives the cumulants of −log W.
    halves, whole = (dof - np.arange(k)) / 2, k * dof / 2
    mean = k * special.digamma(whole) - special.digamma(halves).sum() - k * np.log(k)
    sd = np.sqrt(_trigamma(halves).sum() - k * k * _trigamma(np.array(whole)))

    def derivatives(t: Array) -> tuple[Array, Array]:
        each, total = halves - (t / sd)[:, None], whole - k * t / sd
        slope = k * special.digamma(total) - special.digamma(each).sum(axis=-1) - k * np.log(k) - mean
        return slope / sd, (_trigamma(each).sum(axis=-1) - k * k * _trigamma(total)) / sd**2

    def cumulant(t: Array) -> Array:
        h = t / sd
        parts = (special.gammaln(halves - h[:, None]) - special.gammaln(halves)).sum(axis=-1)
        return parts - special.gammaln(whole - k * h) + special.gammaln(whole) - h * (k * np.log(k) + mean)

    poles = np.full(len(statistic), -1e3), np.full(len(statistic), halves[-1] * sd)
    return special.ndtr(-_saddlepoint((statistic - mean) / sd, derivatives, cumulant, poles))


def _trigamma(values: Array) -> Array:
    return np.asarray(special.zeta(2, values))


def size_p_value(squares: Array, dof: Array, give: Array) -> Array:
    """Return the two-sided p-value of a χ², whose root may be off by `give` from rounding."""
    too_large = special.chdtrc(dof, np.maximum(np.sqrt(squares) - give, 0) ** 2)
    return 2 * np.minimum(too_large, special.chdtr(dof, (np.sqrt(squares) + give) ** 2))


def binomial_p_value(hits: Array, count: Array, chance: Array, margin: Array | float) -> Array:
    """Return the exact two-sided p-value, for the most favourable chance within the margin."""
    low, high = np.clip(chance - margin, 0, 1), np.clip(chance + margin, 0, 1)
    so_many = np.where(hits > 0, special.betainc(hits, count - hits + 1, high), 1)
    so_few = np.where(hits < count, special.betainc(count - hits, hits + 1, 1 - low), 1)
    return np.minimum(2 * np.minimum(so_many, so_few), 1)


def bernstein_tail(total: Array, variance: Array, scale: Array | float) -> Array:
    """Return a bound on P(|sum| ≥ |total|), for a sum of independent terms with mean 0 and this variance in all.

    The terms must meet Bernstein's condition E|X|ᵏ ≤ k!·scaleᵏ⁻²·Var X/2, as those within ±3·scale do.
    The bound may reach 2, so that it still tells which of several ordinary sums is the least likely.
    """
    size = np.abs(total)
    surprise = size**2 / (variance + scale * size + np.sqrt(variance**2 + 2 * variance * scale * size))
    return 2 * np.exp(-np.where(size == 0, 0, surprise))


# Power. A check passes only if it could have seen a fault of the size that the config asks for. What it sees depends
# on the number of replicates and on the test's level, and never on the data.


POWER = 0.95
# The power of Bernstein's inequality is stated for values whose scale is at most this many standard deviations.
# That leaves out a value which is the same in over 99% of replicates.
STATED_SCALE = 3.0


@dataclass(frozen=True, kw_only=True)
class Sensitivity:
    """How a check works out and states the smallest discrepancy that it would see."""

    phrase: str  # with a place for the size
    smallest: Callable[[Array, Array, Array], Array]  # from the replicates, the directions and the level
    per_slack: int = 2  # what one standard deviation of rounding adds to that


def _mean_shift(count: Array, dof: Array, level: Array) -> Array:
    """Return the length of a shift, in standard deviations, that the χ² test sees in any direction."""
    return np.sqrt(special.chndtrinc(special.chdtri(dof, level), dof, 1 - POWER) / count)


def _variance_share(count: Array, dof: Array, level: Array) -> Array:
    """Return the share by which the variance may be too large, or too small, before the trace test sees it."""
    total, side = dof * np.maximum(count - 1, 1), level / 2
    larger = special.chdtri(total, side) / special.chdtri(total, POWER) - 1
    smaller = 1 - 2 * special.gammaincinv(total / 2, side) / special.chdtri(total, 1 - POWER)
    return np.maximum(larger, smaller)


def _loss_shift(count: Array, dof: Array, level: Array) -> Array:
    """Return the visible shift of a mean loss, in standard deviations, by bounds for any quadratic form."""
    surprise = np.log(2 / level)
    normal_part = (np.sqrt(2 * surprise) + np.sqrt(-2 * np.log(1 - POWER))) / np.sqrt(count)
    return normal_part + np.sqrt(2) * surprise / count


def _bounded_shift(count: Array, dof: Array, level: Array) -> Array:
    """Return the shift of a mean, in standard deviations, that Bernstein's inequality sees."""
    surprises = np.array([np.log(2 / level), np.full_like(level, -np.log(1 - POWER))]) / count
    return (np.sqrt(2 * surprises) + STATED_SCALE * surprises).sum(axis=0)


def _rate_shift(count: Array, dof: Array, level: Array) -> Array:
    """Return the fall in a rate of 95%, in standard deviations of one replicate, that the binomial test sees."""
    usual = 0.05
    # Bisection for the fewest misses that fail the test. P(misses ≥ k) is an incomplete beta function.
    passing, failing = np.zeros_like(count), count + 1
    while np.any(failing - passing > 1):
        middle = np.ceil((passing + failing) / 2)
        fails = ~(special.betainc(middle, count - middle + 1, usual) >= level / 2) | (middle == failing)
        passing, failing = np.where(fails, passing, middle), np.where(fails, middle, failing)
    seen = np.where(failing <= count, special.betaincinv(failing, count - failing + 1, POWER), np.inf)
    return (seen - usual) / np.sqrt(usual * (1 - usual))


MEAN_SHIFT = Sensitivity(phrase="a mean off by {:.2g} sd", smallest=_mean_shift)
# A variance moves twice as far as its standard deviation.
VARIANCE_SHARE = Sensitivity(phrase="a variance off by {:.1%}", smallest=_variance_share, per_slack=4)
LOSS_SHIFT = Sensitivity(phrase="a loss off by {:.2g} sd", smallest=_loss_shift)
RATE_SHIFT = Sensitivity(phrase="a rate of 95% too low by {:.2g} sd", smallest=_rate_shift)
BOUNDED_SHIFT = Sensitivity(phrase="a mean off by {:.2g} sd", smallest=_bounded_shift)
