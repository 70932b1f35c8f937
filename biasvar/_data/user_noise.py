"""Measuring a user's noise at the test points, so that predictions are scored against responses drawn from it.

With errors ε of mean m(x), the prediction error is E(ŷ − f − m)² + E(ε − m)². So m joins the truth f at the test
points, and the rest is the noise variance. Both are estimated from independent groups of calls, whose spread gives
their errors. The errors of one call may depend on each other.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from biasvar._data.layout import Layout, Sites
from biasvar._data.populations import GROUPS
from biasvar._data.spec import ProblemSpec
from biasvar._data.streams import generator, global_generators_kept
from biasvar._data.user_functions import NoiseCalls
from biasvar._errors import SettingError
from biasvar._schema import Array

# The function is called until either is reached, and further if a group would otherwise miss some test points.
MOST_CALLS, MOST_ERRORS = 2048, 2**19
# How often noise of mean 0 is taken to have a mean. That costs some precision, and biases nothing.
FALSE_MEAN = 1e-3
# A stated variance is refused beyond this many standard errors, plus a share that allows for its rounding.
STANDARD_ERRORS, TOLERANCE = 6.0, 0.02
# Under heavy tails, errors too rare to have been drawn may add this many times what the largest one did.
UNSEEN = 30


@dataclass(frozen=True, kw_only=True)
class MeasuredNoise:
    """A user's errors at the test points, before σ multiplies them. Errors have an entry for each group of calls."""

    variance: float  # about their overall mean: the stated one, if there is one
    floor: float  # their variance given x, which no prediction can remove
    floor_errors: Array | None = None  # from the test points, then from the calls
    mean: Array | None = None  # (points,); None where the draws show none
    mean_errors: Array | None = None  # (GROUPS, points)


def measure_noise(spec: ProblemSpec, layout: Layout, draws: NoiseCalls) -> MeasuredNoise:
    """Return what calls at the test points show of the errors, and refuse a stated variance that they contradict."""
    stated, test = spec.noise.variance, layout.test
    if stated == math.inf:
        return MeasuredNoise(variance=math.inf, floor=math.inf)
    counts, sums, squares, largest_square = _totals(spec, layout, draws)

    # The mean m(x) at each test point, and each group's mean square.
    visits = np.maximum(counts.sum(axis=0), 1)
    mean = sums.sum(axis=0) / visits
    mean_errors = (sums - counts * mean) / visits * math.sqrt(GROUPS / (GROUPS - 1))
    has_mean = _has_mean(test, sums)
    mean_squares = squares.sum(axis=1) / counts[0].sum()

    # The variance about the overall mean. Its error comes from the choice of test points, and from the calls.
    offset = (test.weights @ mean) ** 2 if has_mean else 0.0
    variance = float(mean_squares.mean() - offset)
    of_calls = (mean_squares - mean_squares.mean()) / math.sqrt(GROUPS * (GROUPS - 1))
    errors = np.r_[_error_of_points(test, counts, squares), of_calls]
    error = float(np.linalg.norm(errors))

    if stated:
        allowed = STANDARD_ERRORS * error + TOLERANCE * variance
        # Wild errors have a wild standard error too. But by Markov's inequality, a group's mean square is below twice
        # its expectation at least half of the time.
        least = max(variance - allowed, mean_squares.min() / 2 - offset)
        most = variance + allowed + UNSEEN * largest_square / counts.sum()
        if not least <= stated <= most:
            raise SettingError(
                "noise.variance",
                f"is {stated:g}, but {draws.function.name}'s errors have variance {variance:.3g} ± {error:.2g} at the "
                "test inputs. Correct it, or remove it to have it measured.",
            )
        if not has_mean:
            return MeasuredNoise(variance=stated, floor=stated)
    # Most functions are written to have variance 1, and then σ from `snr` should not move with the draws.
    nominal = stated or (1.0 if abs(variance - 1) <= STANDARD_ERRORS * error <= 0.1 else variance)
    if not has_mean:
        return MeasuredNoise(variance=nominal, floor=variance, floor_errors=errors)

    # E(ε − m)² = Eε² − m², where the square of the estimated m is too large by that estimate's variance.
    floor = mean_squares.mean() - test.weights @ (mean**2 - (mean_errors**2).sum(axis=0))
    of_points = _error_of_points(test, counts, squares - 2 * sums * mean + counts * mean**2)
    return MeasuredNoise(
        variance=nominal,
        floor=max(float(floor), 0),
        floor_errors=np.r_[of_points, of_calls - 2 * mean_errors @ (test.weights * mean)],
        mean=mean,
        mean_errors=mean_errors,
    )


def _totals(spec: ProblemSpec, layout: Layout, draws: NoiseCalls) -> tuple[Array, Array, Array, float]:
    """Call the function many times, in independent groups, and return the totals of its errors.

    Those are their counts, sums and sums of squares, each as (GROUPS, test points), and the largest square of all.
    Each call gets n test points, picked by their weights, so that it sees what could have been a design.
    """
    test, n = layout.test, spec.design.shape[0]
    size = len(test.weights)
    calls = math.ceil(max(min(MOST_CALLS * n, MOST_ERRORS) / GROUPS, size / 2) / n)
    (counts, sums, squares), largest = np.empty((3, GROUPS, size)), 0.0
    with global_generators_kept():
        for group in range(GROUPS):
            source = generator(spec.fixed_seed, "test noise", group)
            if test is layout.train and not spec.design.is_random:
                picked = np.tile(np.arange(n), calls)
            else:
                levels = (source.permutation(calls * n) + source.random()) / (calls * n)
                picked = np.searchsorted(np.cumsum(test.weights)[:-1], levels)
            errors = np.concatenate([draws.draw(source, test.inputs[rows]) for rows in picked.reshape(-1, n)])
            for totals, power in ((counts, 0), (sums, 1), (squares, 2)):
                totals[group] = np.bincount(picked, errors**power, size)
            largest = max(largest, float(np.max(errors**2)))
    return counts, sums, squares, largest


def _has_mean(test: Sites, sums: Array) -> bool:
    """Return whether the errors follow a constant or an input, or agree between groups at the same points."""
    along = sums @ np.column_stack([np.ones(len(test.inputs)), test.inputs - test.weights @ test.inputs])
    critical = -special.stdtrit(GROUPS - 1, FALSE_MEAN / 4 / along.shape[1])
    # Errors that are centred in each call have sums that are only rounding.
    spread = along.std(axis=0, ddof=1) / math.sqrt(GROUPS) + 1e-12 * np.abs(sums).sum()
    products = (sums @ sums.T)[np.triu_indices(GROUPS, 1)]
    return bool(
        (np.abs(along.mean(axis=0)) > critical * spread).any() or products.sum() > 5 * math.hypot(*products)
    )


def _error_of_points(test: Sites, counts: Array, squares: Array) -> Array:
    """Return the error that the test points leave in a variance which depends on x.

    Its size comes from the product of two halves of the calls, whose own chance errors cancel in it.
    """
    if test.contrasts is None:
        return np.zeros(GROUPS)
    centred = squares - counts * squares.sum() / counts.sum()
    first, second = (
        test.contrasts @ (centred[half::2].sum(axis=0) / np.maximum(counts[half::2].sum(axis=0), 1))
        for half in range(2)
    )
    both = first + second
    return both * math.sqrt(max(first @ second, 0) / (both @ both or 1))
