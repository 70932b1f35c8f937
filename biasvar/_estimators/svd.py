"""The estimators' singular value decomposition, which is as cheap as each design's conditioning allows.

A stack of well-conditioned designs goes through the eigenvalues of ΦᵀΦ, harder ones through LAPACK's SVD, and those
that are nearly singular or badly scaled through a pivoted QR first. Estimators get it from `Designs.spectrum`.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import linalg

from biasvar._lazy import lazy
from biasvar._schema import Array

# The largest condition numbers for the first two methods. At 100, ΦᵀΦ loses four digits.
GRAM_CONDITION = 1e2
PLAIN_CONDITION = 1e5
RANK_TOLERANCE = 1e-13  # on columns of unit length
# A centred column is as uncertain as the last digits of its offset: 1e-15 of it, at the tolerance above.
OFFSET_WEIGHT = 1e-2
NEGLIGIBLE = 1e-60  # a shorter column is taken for zero, since its coefficient would overflow

Factors = tuple[Array, ...]  # stacks of matrices that stand for their product


@dataclass(frozen=True)
class Spectrum:
    """The SVD Φ − centre = u·diag(s)·wᵀ of each design. Directions past the rank are zero in all three.

    u and w are held as products of matrices, since applying the factors in turn costs less than multiplying them.
    """

    u_factors: Factors
    s: Array  # (designs, r), falling
    w_factors: Factors
    centre: Array  # (designs, p); zero without an intercept

    @lazy
    def u(self) -> Array:
        """The left singular vectors, as (designs, n, r)."""
        return reduce(np.matmul, self.u_factors)

    @lazy
    def w(self) -> Array:
        """The right singular vectors, as (designs, p, r)."""
        return reduce(np.matmul, self.w_factors)

    def scores(self, y: Array) -> Array:
        """Return uᵀy for responses (designs, responses, n), with each score's replicates as neighbours in memory."""
        return reduce(lambda columns, factor: factor.mT @ columns, self.u_factors, y.mT).mT

    def coefficients(self, weights: Array) -> Array:
        """Return w·weights for weights (designs, any, r)."""
        return reduce(lambda rows, factor: rows @ factor.mT, reversed(self.w_factors), weights)

    def residual_dof(self, intercept: bool) -> Array:
        """Return the degrees of freedom that least squares leaves, with or without a free intercept."""
        return self.u_factors[0].shape[1] - int(intercept) - self.rank

    @property
    def rank(self) -> Array:
        return np.count_nonzero(self.s, axis=-1)

    @property
    def inverse(self) -> Array:
        """1/s, with 0 for the directions past the rank, as in the pseudoinverse."""
        return 1 / np.where(self.s > 0, self.s, np.inf)


def decompose(phi: Array, intercept: bool, skip: int | None) -> Spectrum:
    """Return the SVD of a stack of designs (designs, n, p), whose columns are centred if the intercept is free.

    The column `skip` is left out, and its row of w is zero. It is the constant feature that an intercept
    replaces.
    """
    if skip is not None:
        part = decompose(np.delete(phi, skip, axis=-1), intercept, None)
        w, centre = (np.insert(each, skip, 0, axis=1) for each in (part.w, part.centre))
        return Spectrum(part.u_factors, part.s, (w,), centre)
    count, n, p = phi.shape
    r = min(n - intercept, p)
    centre = np.ones(n) @ phi / n if intercept else np.zeros((count, p))
    centred = phi - centre[:, None] if intercept else phi
    if r == 0:
        return Spectrum((np.zeros((count, n, 1)),), np.zeros((count, 1)), (np.zeros((count, p, 1)),), centre)
    # Centring cancels digits too, so conditioning is judged against the size of the uncentred columns.
    lost = np.sqrt(n) * np.abs(centre).max(axis=-1)

    def worse_than(limit: float) -> Array:
        """Return the indices of the designs whose condition number, by the present `s`, passes this limit."""
        return np.flatnonzero((s[:, -1] * limit <= np.maximum(s[:, 0], lost)) | (s[:, -1] < NEGLIGIBLE))

    if count == 1:
        u, s, w = _plain(centred, r)
    else:
        quick = _through_gram(centred, centre, r)
        s = quick.s
        if not len(hard := worse_than(GRAM_CONDITION)):
            return quick
        u, w = quick.u, quick.w
        u[hard], s[hard], w[hard] = _plain(centred[hard], r)
    for index in worse_than(PLAIN_CONDITION):
        columns = centred[index]
        if intercept:  # the rounding of a large mean would pass for a direction
            remainder = np.ones(n) @ columns / n
            columns = columns - remainder
            centre[index] += remainder
        offsets = OFFSET_WEIGHT * np.sqrt(n) * np.abs(centre[index])
        u[index], s[index], w[index] = _graded(
            columns, np.maximum(np.linalg.norm(columns, axis=0), offsets), r
        )
    return Spectrum((u,), s, (w,), centre)


def _through_gram(phi: Array, centre: Array, r: int) -> Spectrum:
    """Return the SVD from the eigenvalues of the smaller of ΦᵀΦ and ΦΦᵀ, which is fast but loses digits."""
    wide = phi.shape[-1] > phi.shape[-2]
    tall = phi.mT if wide else phi
    values, vectors = np.linalg.eigh(tall.mT @ tall)
    s = np.sqrt(np.maximum(values[:, ::-1][:, :r], 0))
    short = np.ascontiguousarray(vectors[..., ::-1][..., :r])
    long = tall, short / np.where(s > 0, s, np.inf)[:, None]
    return Spectrum((short,), s, long, centre) if wide else Spectrum(long, s, (short,), centre)


def _plain(phi: Array, r: int) -> tuple[Array, Array, Array]:
    """Return u, s and w of the first r directions, from LAPACK's SVD."""
    u, s, wt = np.linalg.svd(phi, full_matrices=False)
    return np.ascontiguousarray(u[..., :r]), s[:, :r], np.ascontiguousarray(wt[:, :r].mT)


def _graded(phi: Array, norms: Array, r: int) -> tuple[Array, Array, Array]:
    """Return u, s and w of one design, accurately for columns of any scale.

    The rank is found on columns of unit length, and a QR that pivots the largest column first precedes the SVD.
    """
    (n, p), phi, norms = phi.shape, np.where(norms > NEGLIGIBLE, phi, 0), np.maximum(norms, NEGLIGIBLE)
    u, s, w = np.zeros((n, r)), np.zeros(r), np.zeros((p, r))
    span, values, _ = linalg.svd(phi / norms, full_matrices=False, check_finite=False)
    rank = min(r, np.count_nonzero(values > RANK_TOLERANCE * max(values[0], 1)))
    if rank:
        span = span[:, :rank]
        q, triangle, order = linalg.qr(span.T @ phi, mode="economic", pivoting=True, check_finite=False)
        right, s[:rank], left = linalg.svd(triangle.T, full_matrices=False, lapack_driver="gesvd")
        u[:, :rank], w[order, :rank] = span @ (q @ left.T), right
    return u, s, w
