"""The few numbers of a smoother's fit that the checks standardise, and the matrix that does it.

These readings are its predictions at some test points, and then any coefficients. Standardising all predictions
would take a decomposition for each design and path value, and would spread the tests' power over hundreds of
directions. Each reading is standardised by its law given the earlier ones, so that together they are N(0, I). One
that the earlier ones determine is held to a tolerance for rounding.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._claims.facts import Facts
from biasvar._schema import Array
from biasvar.theory._law import RESOLVED, STRAY_MARGIN, UNIT, path_slices
from biasvar.theory._noise import NoiseRoot
from biasvar.theory._smoother_maps import Map
from biasvar.theory._weights import Weights

# How many test points are read: where all replicates share one law, and where each has its own.
POINTS_UNDER_ONE_LAW, POINTS_OTHERWISE = 32, 16
GOLDEN_RATIO = (1 + 5**0.5) / 2
# A reading is hidden harmlessly if the earlier ones explain all but this share of its variance.
NEGLIGIBLE_SHARE = 1e-4


def chosen_test_points(facts: Facts) -> Array:
    """Return the indices of some test points: two near the ends of the first input, the rest spread by weight."""
    count, test = POINTS_UNDER_ONE_LAW if facts.one_law else POINTS_OTHERWISE, facts.test
    # Steps of the golden ratio fill an interval evenly however few they are, and never fall in with a grid.
    levels = np.r_[0.005, 0.995, (0.5 + GOLDEN_RATIO * np.arange(8 * count)) % 1]
    order = np.argsort(test.inputs[:, 0], kind="stable")
    found = order[np.searchsorted(np.cumsum(test.weights[order]), levels)]
    return np.array(list(dict.fromkeys(found.tolist()))[:count])


@dataclass(frozen=True, kw_only=True)
class Readings:
    """Each reading's innovation is its deviation from the mean, less what the earlier resolved ones predict of it.

    Arrays are (designs, responses, path, readings) unless they say otherwise.
    """

    mean: Array  # (designs, path, readings)
    innovating: Array  # (…, readings, readings): from the deviations to the innovations
    sd: Array  # of the innovations
    resolved: Array
    slack: Array
    allowed: Array  # how large an unresolved innovation may be
    unresolved: Array  # (designs, responses, path): whether a hidden one has variance that matters
    typical_length: Array  # (designs, path): of the weights of a prediction


def reading_maps(weights: Weights, chosen: Array) -> list[Map]:
    """Return the maps from y to the predictions at the chosen test points, and to any coefficients."""
    return [weights.at_test(chosen), *([weights.coefficients] if weights.coefficients else [])]


def readings_of(weights: Weights, chosen: Array, noise: NoiseRoot) -> Readings:
    """Return the law of a smoother's readings, with a bound on the rounding of each."""
    maps = reading_maps(weights, chosen)
    mean = np.concatenate([each.apply(weights.given.mean) for each in maps], axis=-1)
    designs, size, count = mean.shape
    lengths, covariances = np.empty(mean.shape), []
    for part in path_slices(size, designs * count * noise.n):
        points = range(part.start, part.stop)
        rows = np.stack([np.concatenate([each.matrix(k) for each in maps], axis=1) for k in points], axis=1)
        lengths[:, part] = np.sqrt(np.vecdot(rows, rows))
        covariances.append(noise.covariances(rows))
    # A value whose own weights happen to be tiny is still computed from the same large numbers as its like.
    kinds = np.split(lengths, [len(chosen)] if weights.coefficients else [], axis=-1)
    reach = np.concatenate([each + each.mean(axis=-1, keepdims=True) for each in kinds], axis=-1)
    error = UNIT * (weights.blur[..., None] * reach + 4 * np.abs(mean))
    error[..., : len(chosen)] += UNIT * weights.y_length[..., None]
    covariance = np.concatenate(covariances, axis=2)
    return _innovations(mean, covariance, error[:, None], typical_length=kinds[0].mean(axis=-1))


def _innovations(mean: Array, covariance: Array, error: Array, typical_length: Array) -> Readings:
    """Decorrelate the readings in their order by Gram-Schmidt, and pass over those that rounding hides.

    The order is the same on every design, so a fault adds up over the designs rather than cancel.
    """
    own_sd = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    count = own_sd.shape[-1]
    innovating = np.broadcast_to(np.eye(count), covariance.shape).copy()
    variance, precision, slack, allowed = np.zeros((4, *own_sd.shape))
    for j in range(count):
        earlier, row = innovating[..., :j, :j], innovating[..., j, : j + 1]
        slopes = precision[..., :j] * (earlier @ covariance[..., :j, j, None])[..., 0]
        row[..., :j] = -(slopes[..., None, :] @ earlier)[..., 0, :]
        found = np.maximum(np.vecdot(row, (covariance[..., : j + 1, : j + 1] @ row[..., None])[..., 0]), 0)
        shift = np.vecdot(np.abs(row), error[..., : j + 1])
        cancelled = 4 * UNIT * np.vecdot(np.abs(row), own_sd[..., : j + 1]) ** 2  # theory's error in `found`
        variance[..., j], slack[..., j] = found, shift / np.sqrt(found) + cancelled / found
        precision[..., j] = np.where(slack[..., j] <= RESOLVED, 1 / found, 0)
        allowed[..., j] = STRAY_MARGIN * shift + 10 * np.sqrt(found + cancelled) + 1e-300
    resolved = slack <= RESOLVED
    return Readings(
        mean=mean,
        innovating=innovating,
        sd=np.sqrt(variance),
        resolved=resolved,
        slack=np.where(resolved, slack, 0),
        allowed=allowed,
        unresolved=(~resolved & (variance > NEGLIGIBLE_SHARE * own_sd**2)).any(axis=-1),
        typical_length=typical_length,
    )
