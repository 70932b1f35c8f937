"""Tests of a mean loss against its exact value, from the loss's own law."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from biasvar._checks.tails import quadratic_mean_score, standardised_sum_tail
from biasvar._schema import Array


@dataclass(frozen=True)
class LossTest:
    """Arrays over the path. Each tail is that of the discrepancy least favourable to an alarm."""

    too_high: Array
    too_low: Array
    count: Array
    random: Array  # False where the loss is the same in every replicate
    slack: Array  # rounding, in standard deviations of the loss
    shift: Array  # the discrepancy, likewise


def exact_law(excess: Array, rounding: Array, weights: Array, linear: Array, count: Array) -> LossTest:
    """For a loss that is Σ weightᵢzᵢ² + linearᵢzᵢ plus a constant in every replicate: a weighted χ²."""
    sd = np.sqrt(2 * np.vecdot(weights, weights) + np.vecdot(linear, linear))
    beyond = np.sign(excess) * np.maximum(np.abs(excess) - rounding, 0)
    score = quadratic_mean_score(beyond, weights, linear, count)
    score = np.where(sd > 0, score, np.where(beyond == 0, 0, np.copysign(np.inf, beyond)))
    slack, shift = np.where(sd > 0, [rounding / sd, excess / sd], 0)
    return LossTest(special.ndtr(-score), special.ndtr(score), count, sd > 0, slack, shift)


def standardised_sums(excess: Array, rounding: Array, sd: Array, valid: Array) -> Array:
    """What `own_laws` needs, summed over the replicates of arrays (replicates, path)."""
    random = valid & (sd > 0)
    fixed = valid & ~random
    parts = [random, np.where(random, excess / sd, 0), np.where(random, rounding / sd, 0)]
    return np.array(
        [part.sum(axis=0) for part in (*parts, fixed & (excess > rounding), fixed & (excess < -rounding))]
    )


def own_laws(sums: Array) -> LossTest:
    """For a loss whose law differs by replicate. Each is standardised by its own, so heavy tails do no harm."""
    count, total, rounding, above, below = sums
    some = np.maximum(count, 1)
    too_high, too_low = (standardised_sum_tail(side - rounding, some) for side in (total, -total))
    return LossTest(
        too_high * (above == 0), too_low * (below == 0), count, count > 0, rounding / some, total / some
    )
