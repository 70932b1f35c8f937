"""Theory's own singular value decomposition, with what it knows about each design's rounding.

Every exact value starts here, so it must stay accurate on designs that defeat an ordinary solver. Those get a
Jacobi SVD, and their rank is decided after scaling each column to length 1.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from biasvar._claims.facts import Constant
from biasvar._lazy import lazy
from biasvar._schema import Array

# Past this condition number, an ordinary SVD loses too many digits of the small singular values.
ORDINARY_CONDITION = 1e5
# Up to this condition number, going through ΦᵀΦ costs the smallest singular value no more than 3 of its 16 digits.
SOUND_CONDITION = 40.0
# A singular value of the unit-length columns counts as zero below this, and is borderline within a factor 10.
ZERO = 1e-13
# Centring cannot recover digits that an offset took, so a column is never scaled by less than this share of
# its uncentred length. Variation in the last few bits then counts as zero.
UNCENTRED_SHARE = 0.01
TINY = 1e-60  # a shorter column counts as zero


@dataclass(frozen=True)
class Directions:
    """The decomposition Φ − centre = u·diag(s)·wᵀ of each design, with zeros past its rank."""

    phi: Array  # (designs, n, p)
    u: Array  # (designs, n, r)
    s: Array  # (designs, r)
    w: Array  # (designs, p, r)
    centre: Array  # (designs, p)
    slopes: Array  # (p,): False for a constant that the intercept replaces
    norms: Array  # (designs, p): of the uncentred columns
    condition: Array  # (designs,): the largest of s and the norms, over the smallest s
    borderline: Array  # (designs,): whether rounding could change the rank

    @lazy
    def full_rank(self) -> Array:
        """A mask of the designs whose columns are independent."""
        return np.count_nonzero(self.s, axis=-1) == self.slopes.sum()


def column_units(phi: Array, standardized: bool) -> Array:
    """Return what an estimator divides each column by before its fit, as (designs, p).

    If it standardises, that is the column's standard deviation (divisor n), or 1 where it has only rounding.
    """
    if not standardized:
        return np.ones_like(phi[:, 0])
    spreads = (phi - phi[:, :1]).std(axis=1)
    return np.where(spreads > ZERO * UNCENTRED_SHARE * np.abs(phi[:, 0]) + TINY, spreads, 1)


def directions(phi: Array, intercept: bool = False, constant: Constant | None = None) -> Directions:
    """Return the SVD of designs (designs, n, p), centred first if the intercept is free."""
    count, n, p = phi.shape
    slopes, norms, centre, columns = _centred(phi, intercept, constant)
    r = min(n - intercept, columns.shape[-1])
    u, s, w = np.zeros((count, n, max(r, 1))), np.zeros((count, max(r, 1))), np.zeros((count, p, max(r, 1)))
    condition, borderline = np.full(count, np.inf), np.zeros(count, dtype=bool)
    if r:
        right, values, left = np.linalg.svd(columns.mT, full_matrices=False)
        u, s, w[:, slopes] = left[:, :r].mT.copy(), values[:, :r], right[..., :r]
        np.divide(np.maximum(s[:, 0], norms.max(axis=-1)), s[:, -1], out=condition, where=s[:, -1] > TINY)
        for index in np.flatnonzero(condition > ORDINARY_CONDITION):
            hard, lengths = columns[index], norms[index, slopes]
            if intercept:
                # The first mean was rounded at the size of the offset. This one is at the size of the spread.
                drift = hard.mean(axis=0)
                hard = hard - drift
                centre[index, slopes] += drift
                lengths = np.maximum(np.sqrt((hard**2).sum(axis=0)), UNCENTRED_SHARE * lengths)
            u[index], s[index], w[index, slopes], borderline[index] = _careful(hard, lengths, r)
    return Directions(phi, u, s, w, centre, slopes, norms, condition, borderline)


def drawn_directions(phi: Array, intercept: bool, constant: Constant | None) -> Directions:
    """Return the same for many random designs, at a third of the cost.

    Well-conditioned ones go through the smaller of ΦᵀΦ and ΦΦᵀ.
    """
    slopes, norms, centre, columns = _centred(phi, intercept, constant)
    r = min(phi.shape[1] - intercept, columns.shape[-1])
    if not (r and norms.max() < 1e150):
        return directions(phi, intercept, constant)
    is_wide = r < columns.shape[-1]
    narrow = columns.mT if is_wide else columns
    values, vectors = np.linalg.eigh(narrow.mT @ narrow)
    s, near = np.sqrt(np.maximum(np.flip(values[:, -r:], -1), TINY**2)), np.flip(vectors[..., -r:], -1).copy()
    far = narrow @ (near / s[:, None])
    u, w = (near, far) if is_wide else (far, near)
    if not slopes.all():
        w = np.insert(w, slopes.argmin(), 0, axis=1)
    condition = np.where(s[:, -1] > 2 * TINY, np.maximum(s[:, 0], norms.max(axis=-1)) / s[:, -1], np.inf)
    found = Directions(phi, u, s, w, centre, slopes, norms, condition, np.zeros(len(phi), dtype=bool))
    if len(hard := np.flatnonzero(condition > SOUND_CONDITION)):
        careful = directions(phi[hard], intercept, constant)
        for name in ("u", "s", "w", "centre", "condition", "borderline"):
            getattr(found, name)[hard] = getattr(careful, name)
    return found


def _centred(phi: Array, intercept: bool, constant: Constant | None) -> tuple[Array, Array, Array, Array]:
    """Return the `slopes`, `norms` and `centre` of `Directions`, and the columns that are left to decompose."""
    slopes = np.arange(phi.shape[-1]) != (constant.column if intercept and constant else -1)
    norms = np.sqrt(np.einsum("dnp,dnp->dp", phi, phi)) * slopes
    if not intercept:
        return slopes, norms, np.zeros_like(norms), phi
    centre = phi.mean(axis=1) * slopes
    return slopes, norms, centre, (phi - centre[:, None]).compress(slopes, axis=-1)


def _careful(columns: Array, norms: Array, r: int) -> tuple[Array, Array, Array, bool]:
    """Return u, s and w of one ill-conditioned design, and whether rounding could change its rank."""
    n, p = columns.shape
    columns, norms = columns * (norms > TINY), np.maximum(norms, TINY)
    left, values, _ = np.linalg.svd(columns / norms, full_matrices=False)
    relative = values[:r] / (ZERO * max(values[0], 1))
    rank = np.count_nonzero(relative > 1)
    u, s, w = np.zeros((n, r)), np.zeros(r), np.zeros((p, r))
    if rank == p:
        u, s, w = jacobi_svd(columns)
    elif rank:
        w[:, :rank], s[:rank], turn = jacobi_svd(columns.T @ left[:, :rank])
        u[:, :rank] = left[:, :rank] @ turn
    return u, s, w, bool(np.any((relative > 0.1) & (relative < 10)))


def jacobi_svd(tall: Array) -> tuple[Array, Array, Array]:
    """Return u, s and w, with every singular value accurate however the rows and columns are scaled."""
    values, left, right, work, _, info = lapack.dgejsv(tall, joba=2, jobu=0, jobv=0, jobr=0, jobt=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError(f"the Jacobi SVD did not converge (LAPACK code {info})")
    return left, values * (work[0] / work[1]), right
