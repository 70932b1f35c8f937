"""Generalised ridge regression, whose penalty is any positive semidefinite quadratic form.

It is no filter of the design's singular directions, so each α is solved by a QR of the augmented system.
"""

from typing import Literal

import numpy as np

from biasvar._claims import TikhonovClaim
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Execution, Fits, PreparedEstimator
from biasvar._estimators.batch import Batch, Designs
from biasvar._estimators.filters import intercepts
from biasvar._estimators.spec import Penalised
from biasvar._schema import Array, Grid, Rows, grid_values


class Tikhonov(Penalised):
    """Generalised ridge: θ minimises ‖y − Φθ‖² + αθᵀPθ, for a positive semidefinite matrix P."""

    kind: Literal["tikhonov"]
    alpha: Grid
    """The penalties α."""
    matrix: Rows
    """The rows of P."""

    def prepare(self, context: Context) -> PreparedEstimator:
        intercept, alphas, matrix = (
            self.frees_intercept(context),
            grid_values(self.alpha),
            np.array(self.matrix),
        )
        constant = context.designs.constant if intercept else None
        slopes = np.arange(context.p) != (constant.column if constant else -1)
        root = _root(matrix, slopes)
        # Without a penalty, or where it is blind too, the design's null space leaves θ undetermined.
        seen = context.designs.spectrum(intercept).w[0, slopes, : len(context.singular_values(intercept))].T
        penalised = root / np.linalg.norm(root, axis=1, keepdims=True) if alphas.min() > 0 else root[:0]
        if np.linalg.matrix_rank(np.vstack([seen, penalised]), tol=1e-8) < max(slopes.sum(), 1):
            raise SettingError(
                "matrix" if alphas.min() > 0 else "alpha",
                "leaves a direction that neither the design nor the penalty fixes, so θ is not unique. "
                "Use α > 0, and add a small multiple of the identity to the matrix.",
            )

        def operators(designs: Designs) -> Array:
            """Return the maps (designs, path, p, r) from the scores uᵀy to θ, by least squares on [s·wᵀ; √α·L]."""
            spectrum = designs.spectrum(intercept)
            data = (spectrum.w[:, slopes] * spectrum.s[:, None]).mT
            found = np.zeros((len(data), len(alphas), context.p, data.shape[1]))
            for point, alpha in enumerate(alphas):
                rows = np.concatenate(
                    [data, np.broadcast_to(np.sqrt(alpha) * root, (len(data), *root.shape))], axis=1
                )
                # Householder QR stays accurate for rows of very different weight if the heaviest come first.
                order = np.argsort(-np.abs(rows).max(axis=-1), axis=-1)
                q, triangle = np.linalg.qr(np.take_along_axis(rows, order[..., None], axis=1))
                q = np.take_along_axis(q, np.argsort(order)[:, : data.shape[1], None], axis=1)
                found[:, point, slopes] = np.linalg.solve(triangle, q.mT)
            return found

        token = alphas.tobytes(), matrix.tobytes(), intercept

        def fit(batch: Batch) -> Fits:
            data = batch.project(intercept)
            spectrum = data.spectrum
            operator = batch.designs.memo.get(token, lambda: operators(batch.designs))
            theta = (data.scores[:, None] @ operator.mT).swapaxes(1, 2)
            missed = data.scores[:, :, None] - theta @ (spectrum.w * spectrum.s[:, None])[:, None]
            rss = data.rss[..., None] + np.vecdot(missed, missed)
            return Fits(
                theta=theta,
                intercept=intercepts(data.level, spectrum.centre, theta),
                rss=rss,
                unit_variance=lambda: np.vecdot(operator, operator)[:, None],
            )

        claim = TikhonovClaim(intercept=intercept, normal_equations=True, alphas=alphas, matrix=matrix)
        operations = len(alphas) * context.p**2 * (10.0 * context.p if context.random else 4.0)
        return PreparedEstimator(
            fit=fit,
            intercept=intercept,
            path={"alpha": alphas},
            claim=claim,
            execution=Execution(operations=operations),
        )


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
