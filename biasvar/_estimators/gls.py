"""Generalised least squares: least squares, or ridge, on data that are whitened by the noise that it assumes.

That noise has a scale that may depend on the inputs, and AR(1) correlation between neighbouring rows.
"""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from biasvar._claims import GeneralisedClaim
from biasvar._data.expression import Expression, evaluate
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Fits, PreparedEstimator, Search, Traits
from biasvar._estimators.batch import Batch, Designs
from biasvar._estimators.filters import filtered_fits
from biasvar._estimators.penalties import shrinkage
from biasvar._estimators.spec import LinearEstimator
from biasvar._schema import MAX_MAGNITUDE, Array, Correlation, Grid, grid_values


class GLS(LinearEstimator):
    """Generalised least squares: θ minimises (y − Φθ)ᵀΩ⁻¹(y − Φθ) + α‖θ‖².

    Ω is the covariance that `noise` would have with this `scale` and `rho`, at σ = 1.
    """

    kind: Literal["gls"]
    scale: Expression | None = None
    """The assumed `noise.scale`, which need not be the true one. It must not be 0 at any row."""
    rho: Correlation = 0.0
    """The assumed `noise.rho`, which need not be the true one."""
    alpha: Grid | None = None
    """The penalties α. By default there is none."""

    def prepare(self, context: Context) -> PreparedEstimator:
        alphas = np.zeros(1) if self.alpha is None else grid_values(self.alpha)
        _scale(self.scale, "scale", context.designs.inputs)  # to refuse a bad one now
        claim = GeneralisedClaim(
            intercept=self.frees_intercept(context),
            alphas=alphas,
            rho=self.rho,
            scale=partial(_scale, self.scale, f"estimators.{context.name}.scale"),
        )
        return PreparedEstimator(
            fit=partial(_fit, claim),
            intercept=claim.intercept,
            path={} if self.alpha is None else {"alpha": alphas},
            claim=claim,
            search=Search(flexibility=-alphas),
            traits=Traits(counts_df=True),
        )


def _scale(expression: Any, key: str, inputs: Array) -> Array:
    """Return the assumed noise's standard deviation in each row, or refuse one that vanishes."""
    if expression is None:
        return np.ones(inputs.shape[:-1])
    scale = np.abs(evaluate(expression, inputs, key))
    if (vanishing := scale < 1 / MAX_MAGNITUDE).any():
        where = ", ".join(f"{value:.4g}" for value in inputs[vanishing][0][:5])
        raise SettingError(
            key, f"is 0 at x = {where}, which would give that row infinite weight. Add a constant to it."
        )
    return scale


class _Whitening:
    """The linear map that turns the assumed noise into white noise.

    It divides by the scale and applies the Prais-Winsten transformation. With a free intercept, a reflection then
    makes the intercept's column constant again, so that centring still frees it.
    """

    def __init__(self, claim: GeneralisedClaim, designs: Designs) -> None:
        self._scale = claim.scale(designs.inputs)[:, None]
        # Rows that tuning leaves out widen the gaps between the others.
        self._carried = claim.rho ** np.diff(designs.rows)[:, None]
        self._mirror: Array | None = None
        n = designs.phi.shape[1]
        self.intercept_factor = np.ones((len(designs.phi), 1, 1))
        if claim.intercept:
            ones = self.apply(np.ones((len(designs.phi), 1, n)))
            length = np.linalg.norm(ones, axis=-1, keepdims=True)
            sign = np.where(ones.sum(axis=-1, keepdims=True) < 0, -1, 1)
            # This reflection takes the whitened ones to −sign·length/√n in every row.
            mirror = ones / length + sign / np.sqrt(n)
            self._mirror = mirror / np.linalg.norm(mirror, axis=-1, keepdims=True)
            self.intercept_factor = -sign * np.sqrt(n) / length
        # Without a free intercept, a constant feature is a column like any other.
        constant = designs.constant if claim.intercept else None
        self.designs = Designs(np.ascontiguousarray(self.apply(designs.phi.mT).mT), constant)

    def apply(self, values: Array) -> Array:
        """Return whitened values, whose shape is (designs, any, n)."""
        white = values / self._scale
        white[..., 1:] -= self._carried * white[..., :-1]
        white[..., 1:] /= np.sqrt((1 - self._carried) * (1 + self._carried))
        if self._mirror is not None:
            white -= 2 * (white @ self._mirror.mT) * self._mirror
        return white


def _fit(claim: GeneralisedClaim, batch: Batch) -> Fits:
    """Fit on whitened data. The RSS that is returned is that of the original rows, as for every estimator."""
    whitening = batch.designs.memo.get(claim, lambda: _Whitening(claim, batch.designs))
    data = Batch(designs=whitening.designs, y=whitening.apply(batch.y)).project(claim.intercept)
    kept, lost = shrinkage(data.spectrum.s[:, None], claim.alphas[None])
    fits = filtered_fits(data, kept[:, None], lost[:, None])
    assert fits.theta is not None and fits.intercept is not None
    intercept = fits.intercept * whitening.intercept_factor
    rss = np.empty_like(intercept)
    for point in range(claim.size):
        residual = batch.y - intercept[..., point, None] - fits.theta[:, :, point] @ batch.designs.phi.mT
        rss[..., point] = np.vecdot(residual, residual)
    spare = data.residual_dof[:, None]
    return replace(
        fits,
        intercept=intercept,
        rss=rss,
        residual_variance=lambda: data.rss / np.where(spare > 0, spare, np.nan),
    )
