"""Generalised least squares and generalised ridge, which each put a matrix into one of ridge's two sums of squares.

`GLS` weighs the residuals by the covariance that it assumes of the noise: a scale that may depend on the inputs, and
AR(1) correlation between neighbouring rows. It is fitted as ridge on whitened data. In a fold, it assumes the
covariance of just that fold's rows.

`Tikhonov` penalises any positive semidefinite quadratic form of θ. That is no filter of the design's singular
directions, so each α is solved by a QR of the augmented system.
"""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from biasvar._claims.estimators import GeneralisedClaim, TikhonovClaim
from biasvar._data.expression import Expression, evaluate
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Execution, Fits, PreparedEstimator, Search, Traits
from biasvar._estimators.batch import Batch, Designs
from biasvar._estimators.filters import filtered_fits, intercepts, shrinkage
from biasvar._estimators.spec import LinearEstimator
from biasvar._estimators.standardize import Penalised
from biasvar._schema import MAX_MAGNITUDE, Array, Correlation, Grid, Rows, grid_values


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
            fit=partial(_fit_whitened, claim),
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


def _fit_whitened(claim: GeneralisedClaim, batch: Batch) -> Fits:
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
    return replace(
        fits,
        intercept=intercept,
        train_loss=rss,
        residual_variance=lambda: data.residual_variance,
    )


class Tikhonov(Penalised):
    """Generalised ridge: θ minimises ‖y − Φθ‖² + αθᵀPθ, for a positive semidefinite matrix P."""

    kind: Literal["tikhonov"]
    alpha: Grid
    """The penalties α."""
    matrix: Rows
    """The rows of P."""

    def prepare_penalised(self, context: Context) -> PreparedEstimator:
        intercept, alphas = self.frees_intercept(context), grid_values(self.alpha)
        matrix, slopes = np.array(self.matrix), context.designs.slopes(intercept)
        root = _root(matrix, slopes)
        # Without a penalty, or where it is blind too, the design's null space leaves θ undetermined.
        seen = context.designs.spectrum(intercept).w[0, slopes, : context.rank(intercept)].T
        penalised = root / np.linalg.norm(root, axis=1, keepdims=True) if alphas.min() > 0 else root[:0]
        if np.linalg.matrix_rank(np.vstack([seen, penalised]), tol=1e-8) < max(slopes.sum(), 1):
            raise SettingError(
                "matrix" if alphas.min() > 0 else "alpha",
                "leaves a direction that neither the design nor the penalty fixes, so θ is not unique. "
                "Use α > 0, and add a small multiple of the identity to the matrix.",
            )

        claim = TikhonovClaim(intercept=intercept, normal_equations=True, alphas=alphas, matrix=matrix)
        operations = len(alphas) * context.p**2 * (10.0 * context.p if context.random else 4.0)
        return PreparedEstimator(
            fit=partial(_fit_tikhonov, claim, root),
            intercept=intercept,
            path={"alpha": alphas},
            claim=claim,
            execution=Execution(operations=operations),
        )


def _fit_tikhonov(claim: TikhonovClaim, root: Array, batch: Batch) -> Fits:
    data = batch.project(claim.intercept)
    spectrum = data.spectrum
    operators = batch.designs.memo.get(claim, lambda: _operators(claim, root, batch.designs))
    theta = (data.scores[:, None] @ operators.mT).swapaxes(1, 2)
    missed = data.scores[:, :, None] - theta @ (spectrum.w * spectrum.s[:, None])[:, None]
    return Fits(
        theta=theta,
        intercept=intercepts(data.level, spectrum.centre, theta),
        train_loss=data.rss[..., None] + np.vecdot(missed, missed),
        unit_variance=lambda: np.vecdot(operators, operators)[:, None],
    )


def _operators(claim: TikhonovClaim, root: Array, designs: Designs) -> Array:
    """Return the maps (designs, path, p, r) from the scores uᵀy to θ, by least squares on [s·wᵀ; √α·root]."""
    spectrum, slopes = designs.spectrum(claim.intercept), designs.slopes(claim.intercept)
    data = (spectrum.w[:, slopes] * spectrum.s[:, None]).mT
    found = np.zeros((len(data), len(claim.alphas), len(slopes), data.shape[1]))
    for point, alpha in enumerate(claim.alphas):
        rows = np.concatenate(
            [data, np.broadcast_to(np.sqrt(alpha) * root, (len(data), *root.shape))], axis=1
        )
        # Householder QR stays accurate for rows of very different weight if the heaviest come first.
        order = np.argsort(-np.abs(rows).max(axis=-1), axis=-1)
        q, triangle = np.linalg.qr(np.take_along_axis(rows, order[..., None], axis=1))
        q = np.take_along_axis(q, np.argsort(order)[:, : data.shape[1], None], axis=1)
        found[:, point, slopes] = np.linalg.solve(triangle, q.mT)
    return found


def _root(matrix: Array, slopes: Array) -> Array:
    """Return L with LᵀL = P over the penalised coefficients, or refuse a matrix that has no such root."""
    p = len(slopes)
    if matrix.shape != (p, p):
        raise SettingError(
            "matrix", f"is {matrix.shape[0]} × {matrix.shape[1]}, but p is {p}. Make it {p} × {p}."
        )
    if not np.allclose(matrix, matrix.T, rtol=0, atol=1e-12 * np.abs(matrix).max()):
        raise SettingError("matrix", "is not symmetric. For a penalty ‖Dθ‖², give DᵀD.")
    matrix = matrix[np.ix_(slopes, slopes)]
    # On a unit diagonal, a weak penalty is not mistaken for rounding error.
    scale = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1))
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    if values.min(initial=0) < -1e-10:
        raise SettingError(
            "matrix", "has a negative eigenvalue, so the loss has no minimum. Make it semidefinite."
        )
    return (np.sqrt(np.maximum(values, 0)) * vectors * scale[:, None]).T[values > 1e-13 * p]
