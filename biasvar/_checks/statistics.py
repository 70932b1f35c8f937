"""Exact tests that standardised estimates are independent standard normals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from biasvar._checks.base import Evidence
from biasvar._metrics.accumulators import Accumulator
from biasvar._schema import Array

# Tail probabilities of the checks' statistics. Far tails matter here, so no normal approximation is used.


MAX_STEPS = 60
TOLERANCE = 1e-5  # of the slope at the saddlepoint. The score is stationary there, so it errs far less.


def _saddlepoint(
    value: Array,
    derivatives: Callable[[Array], tuple[Array, Array]],
    cumulant: Callable[[Array], Array],
    poles: tuple[Array, Array],
) -> Array:
    """The normal score of a centred statistic's upper tail, by Barndorff-Nielsen's r*.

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
    """The t with K′(t) = value, and K″ there: by Newton's steps, or by bisection where they leave the bracket."""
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
    """The normal score of a mean of `count` draws of Σ weightᵢ(zᵢ² − 1) + linearᵢzᵢ, which came out as `excess`."""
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
    """A bound on P(sum ≥ total) for `count` standardised quadratic forms in normals, whatever their weights.

    None has a heavier tail than χ²₁, so each is sub-gamma with variance 1 and scale √2 (Laurent and Massart).
    """
    u = np.sqrt(2) * np.maximum(total, 0) / count
    return np.exp(-count / 2 * u**2 / (1 + u + np.sqrt(1 + 2 * u)))


def sphericity_tail(statistic: Array, k: int, dof: float) -> Array:
    """P(−log W ≥ statistic) for Mauchly's W of a k × k Wishart(dof, I) matrix."""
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


STRAY = (
    "the estimates differ from theory in a direction without variance, by {:.3g} times the rounding tolerance"
)


@dataclass(frozen=True, kw_only=True)
class Pivots(Accumulator):
    """Sums over standardised estimates."""

    count: Array  # (path, r): replicates in which each direction is resolved
    sums: Array  # (path, r)
    products: Array  # (path, r, r)
    slack: Array  # (path, r): the rounding allowed for
    stray: Array  # (path,): the largest deviation outside the resolved directions, over its tolerance
    # On random designs: the sums in the coefficients' coordinates (path, p + 1), and their covariance.
    turned: Array | None = None
    turned_covariance: Array | None = None

    def merge(self, later: "Pivots") -> "Pivots":
        return Pivots(
            count=self.count + later.count,
            sums=self.sums + later.sums,
            products=self.products + later.products,
            slack=np.maximum(self.slack, later.slack),
            stray=np.maximum(self.stray, later.stray),
            turned=_sum(self.turned, later.turned),
            turned_covariance=_sum(self.turned_covariance, later.turned_covariance),
        )

    def variances(self) -> Array:
        squares = np.diagonal(self.products, axis1=1, axis2=2) - self.sums**2 / self.count
        return squares / (self.count - 1)


def _sum(first: Array | None, second: Array | None) -> Array | None:
    return None if first is None or second is None else first + second


class _Live:
    """The directions that two or more replicates resolve. The others are zero throughout."""

    def __init__(self, pivots: Pivots) -> None:
        self.mask = pivots.count >= 2
        self.count, self.slack = np.where(self.mask, pivots.count, 0), np.where(self.mask, pivots.slack, 0)
        self.mean = np.where(self.mask, pivots.sums / self.count, 0)
        self.directions, self.replicates = self.mask.sum(axis=-1), self.count.max(axis=-1)
        self.total_slack = np.linalg.norm(self.slack, axis=-1)
        self.give = np.sqrt(np.vecdot(self.count, self.slack**2))  # what rounding may add to the root of a χ²


def _unless_certain(rows: list[Evidence], pivots: Pivots, live: _Live) -> list[Evidence]:
    """The rows, but for where it is no matter of chance: an estimate strays, or no direction varies."""
    for k in np.flatnonzero(~(pivots.stray <= 1) | (live.directions == 0)).tolist():
        if pivots.stray[k] <= 1:
            finding, p_value = "no resolved variance, as theory says", 1.0
        else:
            finding, p_value = STRAY.format(pivots.stray[k]), 0.0
        rows[k] = Evidence(point=rows[k].point, check=rows[k].check, finding=finding, p_value=p_value)
    return rows


def mean_evidence(pivots: Pivots, check: str, first: int = 0) -> list[Evidence]:
    """Test the mean, for path values from `first` on. R·‖mean‖² is χ²."""
    live = _Live(pivots)
    squares = np.sum(live.count * np.maximum(np.abs(live.mean) - live.slack, 0) ** 2, axis=-1)
    tests = [special.chdtrc(live.directions, squares)]
    dof, offsets = live.directions, np.linalg.norm(live.mean, axis=-1)
    if pivots.turned is not None and pivots.turned_covariance is not None:
        length, rank = _whitened_length(pivots.turned, pivots.turned_covariance)
        tests.append(special.chdtrc(rank, np.maximum(length - live.give, 0) ** 2))
        dof, offsets = np.maximum(dof, rank), np.fmax(offsets, length / np.sqrt(live.replicates))
    p_values = np.fmin(len(tests) * np.fmin.reduce(tests), 1)
    rows = Evidence.along_path(
        check,
        range(first, first + len(dof)),
        finding=[f"the mean is {offset:.2g} standard deviations from theory" for offset in offsets.tolist()],
        p_value=p_values,
        replicates=live.replicates,
        dof=dof,
        slack=live.total_slack,
        parts=len(tests),
    )
    return _unless_certain(rows, pivots, live)


def covariance_evidence(pivots: Pivots, check: str, first: int = 0) -> list[Evidence]:
    """Test the scatter matrix, which is Wishart: its trace, its diagonal and its shape."""
    live = _Live(pivots)
    scatter = pivots.products - pivots.sums[:, :, None] * live.mean[:, None, :]
    diagonal = np.where(live.mask, np.maximum(np.diagonal(scatter, axis1=1, axis2=2), 0), 0)
    trace, trace_dof = diagonal.sum(axis=-1), live.count.sum(axis=-1) - live.directions
    size_p, ratios = size_p_value(trace, trace_dof, live.give), trace / trace_dof
    # One direction may carry most of the variance, and be lost among the others in the trace.
    each_p = np.where(live.mask, size_p_value(diagonal, live.count - 1, np.sqrt(live.count) * live.slack), 1)
    complete = live.mask & (live.count == live.replicates[:, None])
    sphericity_p = _shape(scatter, complete, live.replicates, live.total_slack)
    shape_p = np.minimum(2 * np.fmin(sphericity_p, live.directions * each_p.min(axis=-1)), 1)
    p_values = np.fmin(np.where(live.directions > 1, 2 * np.fmin(size_p, shape_p), size_p), 1)
    directions = live.directions.tolist()
    shapes = [
        f", and its shape has p = {p_value:.2g}" if count > 1 else ""
        for p_value, count in zip(shape_p.tolist(), directions, strict=True)
    ]
    rows = Evidence.along_path(
        check,
        range(first, first + len(trace)),
        finding=[
            f"the variance is {ratio:.4g} times theory's{shape}"
            for ratio, shape in zip(ratios.tolist(), shapes, strict=True)
        ],
        p_value=p_values,
        sign=np.sign(ratios - 1),
        replicates=live.replicates,
        dof=live.count.sum(axis=-1) / live.replicates,
        slack=live.total_slack / np.sqrt(live.directions),
        caveat=[
            f"the shape of {count} directions needs more than {count} replicates"
            if replicates <= count
            else ""
            for count, replicates in zip(directions, live.replicates.tolist(), strict=True)
        ],
        parts=2,
        caveat_until=live.directions + 1,
    )
    return _unless_certain(rows, pivots, live)


def size_p_value(squares: Array, dof: Array, give: Array) -> Array:
    """Return the two-sided p-value of a χ², whose root may be off by `give` from rounding."""
    too_large = special.chdtrc(dof, np.maximum(np.sqrt(squares) - give, 0) ** 2)
    return 2 * np.minimum(too_large, special.chdtr(dof, (np.sqrt(squares) + give) ** 2))


def _whitened_length(sums: Array, covariance: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(covariance)
    seen = values > 1e-6 * values[:, -1:]
    squares = np.where(seen, (sums[:, None] @ vectors)[:, 0] ** 2 / np.where(seen, values, 1), 0)
    return np.sqrt(squares.sum(axis=-1)), seen.sum(axis=-1)


def _shape(scatter: Array, complete: Array, replicates: Array, slack: Array) -> Array:
    """Mauchly's test on the directions that every replicate resolves; NaN where there is no shape to test."""
    p_values = np.full(len(scatter), np.nan)
    groups: dict[tuple[bytes, float], list[int]] = {}
    for point, directions in enumerate(complete):
        groups.setdefault((directions.tobytes(), replicates[point]), []).append(point)
    for (_, count), points in groups.items():
        (directions,) = np.nonzero(complete[points[0]])
        if 2 <= (k := len(directions)) < count:
            matrices = scatter[np.ix_(np.array(points), directions, directions)]
            matrices /= np.trace(matrices, axis1=1, axis2=2)[:, None, None] / k
            sign, log_determinant = np.linalg.slogdet(matrices)
            distance = np.sqrt(np.where(sign > 0, np.maximum(-log_determinant, 0), 1e6))
            p_values[points] = sphericity_tail(np.maximum(distance - 2 * slack[points], 0) ** 2, k, count - 1)
    return p_values
