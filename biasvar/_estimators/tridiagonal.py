"""Ridge on a stack of small, well-conditioned designs, without an eigendecomposition of each.

Reflections Q make ΦᵀΦ tridiagonal and turn Φᵀy onto the first axis, so each penalty costs a continued fraction.
Designs run along the last axis, where NumPy serves them all in one call and LAPACK would need one each.
"""

from dataclasses import replace

import numpy as np

from biasvar._estimators.base import Context, Fits, PreparedEstimator
from biasvar._estimators.batch import GRAM_CONDITION, MAX_CANCELLATION, NEGLIGIBLE, Batch, Designs
from biasvar._estimators.filters import filtered_variance, shrinkage
from biasvar._schema import Array

MAX_FEATURES = 32


def accelerated(prepared: PreparedEstimator, alphas: Array, context: Context) -> PreparedEstimator:
    """The same ridge fitter, which now leaves only the hard draws of a random design to its own `fit`."""
    s = context.singular_values(prepared.intercept)
    small = len(s) == context.p <= min(MAX_FEATURES, 0.75 * context.n)
    if not (context.random and small and s[0] < s[-1] * GRAM_CONDITION / 5):
        return prepared

    def fit(batch: Batch) -> Fits:
        fits, safe = batch.derived(_Reduction, prepared.intercept).ridge(alphas)
        if len(hard := np.flatnonzero(~safe)):
            careful = prepared.fit(
                Batch(designs=Designs(batch.designs.phi[hard], batch.designs.constant), y=batch.y[hard])
            )
            for name in ("theta", "intercept", "rss"):
                getattr(fits, name)[hard] = getattr(careful, name)
        return replace(fits, unit_variance=lambda: unit_variance(batch))

    def unit_variance(batch: Batch) -> Array:
        spectrum = batch.designs.spectrum(prepared.intercept)
        kept, _ = shrinkage(spectrum.s[:, None, None], alphas)
        return filtered_variance(spectrum, kept)

    return replace(prepared, fit=fit)


class _Reduction:
    def __init__(self, batch: Batch, intercept: bool) -> None:
        phi, y, (count, n, p) = batch.designs.phi, batch.y, batch.designs.phi.shape
        self._centre, self._level = np.zeros((p, count)), np.zeros(count)
        if intercept:
            self._centre, self._level = (np.ones(n) @ phi / n).T, y.mean(axis=(1, 2))
            phi, y = phi - self._centre.T[:, None], y - self._level[:, None, None]
        self._intercept, self._total = intercept, np.vecdot(y, y)[:, 0]
        gram, pull = (phi.mT @ phi).T.copy(), (y @ phi)[:, 0].T.copy()
        self._diagonal, self._beside, self._axes = _tridiagonalise(gram, pull)
        # Centring cancels digits too. A design is safe if its Gram matrix stays positive definite less this floor.
        largest = self._diagonal.max(axis=0) + 2 * np.abs(self._beside[1:]).max(axis=0, initial=0)
        floor = np.maximum(largest, n * (self._centre**2).max(axis=0)) / GRAM_CONDITION**2 + NEGLIGIBLE**2
        self._safe = (self._ratios(-floor[None]) * self._beside[:, None] < 0).all(axis=(0, 1))

    def _ratios(self, alphas: Array) -> Array:
        """xᵢ/xᵢ₋₁ for the solution of (T + α)x = QᵀΦᵀy, led by −x₀, as (p, penalties, designs)."""
        ratios = np.empty((len(self._diagonal), len(alphas), len(self._total)))
        for i in reversed(range(len(ratios))):
            pivot = self._diagonal[i] + alphas
            if i + 1 < len(ratios):
                pivot += self._beside[i + 1] * ratios[i + 1]
            np.divide(-self._beside[i], pivot, out=ratios[i])
        return ratios

    def ridge(self, alphas: Array) -> tuple[Fits, Array]:
        """The fits, and for which designs they can be trusted."""
        x = self._ratios(alphas[:, None])
        x[0] *= -1
        for i in range(1, len(x)):
            x[i] *= x[i - 1]
        theta = np.einsum("ijb,jkb->kib", self._axes, x)
        rss = self._total - self._beside[0] * x[0] - alphas[:, None] * np.einsum("jkb,jkb->kb", x, x)
        level = self._level - np.einsum("kib,ib->kb", theta, self._centre) if self._intercept else 0 * rss
        fits = Fits(theta=theta.transpose(2, 0, 1)[:, None], intercept=level.T[:, None], rss=rss.T[:, None])
        return fits, self._safe & (rss.min(axis=0) * MAX_CANCELLATION > self._total)


def _tridiagonalise(gram: Array, column: Array) -> tuple[Array, Array, Array]:
    """T's diagonal; ±‖Φᵀy‖ and then the entries beside the diagonal; and Q. It overwrites its arguments."""
    p, count = column.shape
    diagonal, beside, mirrors = np.empty((p, count)), np.empty((p, count)), []
    for i in range(p):
        beside[i] = -np.copysign(np.sqrt(np.einsum("ib,ib->b", column, column)), column[0])
        column[0] -= beside[i]
        mirrors.append(v := column / np.sqrt(-beside[i] * column[0]))  # the reflection is I − vvᵀ
        w = np.einsum("ijb,jb->ib", gram, v)
        w -= v * (np.einsum("ib,ib->b", v, w) / 2)
        update = v[:, None] * w
        gram -= update
        gram -= update.swapaxes(0, 1)
        diagonal[i], column, gram = gram[0, 0], gram[0, 1:], gram[1:, 1:]
    axes = np.repeat(np.eye(p)[..., None], count, axis=-1)
    for i, v in reversed(list(enumerate(mirrors))):
        axes[i:, i:] -= v[:, None] * np.einsum("ib,ijb->jb", v, axes[i:, i:])
    return diagonal, beside, axes
