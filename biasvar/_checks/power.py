"""How large a discrepancy each kind of test sees with 95% power.

A check passes only if it could have seen a fault of the size that the config asks for. That size depends on the
number of replicates and on the test's level, and never on the data.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from biasvar._schema import Array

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
