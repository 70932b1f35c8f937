"""What each check found at one path value, before the run's false-alarm budget turns it into a verdict."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from biasvar._checks.tails import sphericity_tail
from biasvar._schema import Array

Standing = Literal["tested", "doubtful", "no theory"]

STRAY = (
    "the estimates differ from theory in a direction without variance, by {:.3g} times the rounding tolerance"
)


class Evidence(NamedTuple):
    point: int
    check: str
    finding: str
    p_value: float = np.nan  # NaN where no test was possible
    sign: float = 1.0  # of simulation less theory
    replicates: float = 0.0  # behind the test
    dof: float = 0.0  # the number of directions tested; 0 where nothing is random
    slack: float = 0.0  # the rounding allowed for, in standard deviations
    standing: Standing = "tested"
    caveat: str = ""  # a reason why the check cannot pass, though it may fail
    parts: int = 1  # the tests that share the check's level


@dataclass(frozen=True)
class Pivots:
    """Sums over standardised estimates, which are independent standard normals if theory holds."""

    count: Array  # (path, r): replicates in which each direction is resolved
    sums: Array  # (path, r)
    products: Array  # (path, r, r)
    slack: Array  # (path, r): the rounding allowed for
    stray: Array  # (path,): the largest deviation outside the resolved directions, over its tolerance
    # On random designs: the sums in the coefficients' coordinates (path, p + 1), and their covariance.
    turned: Array | None = None
    turned_covariance: Array | None = None


def mean_and_covariance(pivots: Pivots) -> list[tuple[Evidence, Evidence]]:
    """R·‖mean‖² is χ², and the scatter matrix is Wishart: its trace, diagonal and shape are tested apart."""
    live = pivots.count >= 2
    count, slack = np.where(live, pivots.count, 0), np.where(live, pivots.slack, 0)
    dof, mean = live.sum(axis=-1), np.where(live, pivots.sums / count, 0)
    give = np.sqrt(np.vecdot(count, slack**2))
    bias_p = [special.chdtrc(dof, np.sum(count * np.maximum(np.abs(mean) - slack, 0) ** 2, axis=-1))]
    bias_dof, offsets = dof, np.linalg.norm(mean, axis=-1)
    if pivots.turned is not None and pivots.turned_covariance is not None:
        length, rank = _whitened_length(pivots.turned, pivots.turned_covariance)
        bias_p.append(special.chdtrc(rank, np.maximum(length - give, 0) ** 2))
        bias_dof, offsets = np.maximum(dof, rank), np.fmax(offsets, length / np.sqrt(count.max(axis=-1)))

    scatter = pivots.products - pivots.sums[:, :, None] * mean[:, None, :]
    diagonal = np.maximum(np.diagonal(scatter, axis1=1, axis2=2) * live, 0)
    trace, trace_dof = diagonal.sum(axis=-1), count.sum(axis=-1) - dof
    # One direction may carry most of the variance, and be lost among the others in the trace.
    single_p = dof * np.where(live, _size(diagonal, count - 1, np.sqrt(count) * slack), 1).min(axis=-1)
    total_slack, replicates = np.linalg.norm(slack, axis=-1), count.max(axis=-1)
    shape_p = _shape(scatter, live & (count == replicates[:, None]), replicates, total_slack)
    shape_p, size_p = np.minimum(2 * np.fmin(shape_p, single_p), 1), _size(trace, trace_dof, give)

    found = []
    for point, k in enumerate(dof.tolist()):
        if not pivots.stray[point] <= 1 or k == 0:
            strayed = not pivots.stray[point] <= 1
            finding = STRAY.format(pivots.stray[point]) if strayed else "no resolved variance, as theory says"
            bias = Evidence(point, "bias", finding, float(not strayed))
            found.append((bias, bias._replace(check="covariance")))
            continue
        offset, ratio = offsets[point], trace[point] / trace_dof[point]
        bias = Evidence(
            point,
            "bias",
            f"the mean is {offset:.2g} standard deviations from theory",
            min(1.0, len(bias_p) * min(each[point] for each in bias_p)),
            replicates=replicates[point],
            dof=bias_dof[point],
            slack=total_slack[point],
            parts=len(bias_p),
        )
        shape = f", and its shape has p = {shape_p[point]:.2g}" if k > 1 else ""
        covariance = bias._replace(
            check="covariance",
            finding=f"the variance is {ratio:.4g} times theory's{shape}",
            p_value=min(1.0, 2 * min(size_p[point], shape_p[point]) if shape else size_p[point]),
            parts=2,
            sign=np.sign(ratio - 1),
            dof=count[point].sum() / replicates[point],
            slack=total_slack[point] / np.sqrt(k),
            caveat=f"the shape of {k} directions needs more than {k} replicates"
            if replicates[point] <= k
            else "",
        )
        found.append((bias, covariance))
    return found


def _size(squares: Array, dof: Array, give: Array) -> Array:
    """Both tails of a χ², whose root may be off by `give` from rounding."""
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
