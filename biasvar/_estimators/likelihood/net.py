"""The lasso and the elastic net for binomial and Poisson responses: θ minimises −ℓ/n + α·r‖θ‖₁ + α(1 − r)‖θ‖²/2.

Their keys and grids are in sparse/lasso.py, and the exact solver of each step is in sparse/compiled/weighted.py.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from biasvar._data.loss import LogLoss
from biasvar._estimators.base import Fits
from biasvar._estimators.batch import Batch, Columns
from biasvar._estimators.likelihood.newton import Likelihood, Stack
from biasvar._estimators.sparse.compiled import for_compiled
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True)
class NetLikelihood(Likelihood):
    """The objectives −ℓ + Σ l1ⱼ|cⱼ| + Σ l2ⱼcⱼ²/2, on columns of length 1 or 0."""

    l1: Array  # (fits, k)

    def value(self, coefficients: Array, eta: Array) -> Array:
        return super().value(coefficients, eta) + np.vecdot(self.l1, np.abs(coefficients))

    def step(self, coefficients: Array, eta: Array) -> Array:
        from biasvar._estimators.sparse.compiled import weighted

        residual, variance = self.loss.residual_and_variance(self.y, eta)
        columns, l1, l2 = (for_compiled(each) for each in (self.columns, self.l1, self.l2))
        moved, scratch = coefficients.copy(), weighted.scratch_for(*columns.shape[1:])
        weighted.solve_all(columns, for_compiled(variance), for_compiled(residual), l1, l2, moved, scratch)
        return moved - coefficients


def _net(ratio: float, likelihood: Likelihood, alpha: Array) -> Likelihood:
    weight = likelihood.y.shape[-1] * alpha[:, None]
    smooth = replace(likelihood, l2=weight * (1 - ratio) * likelihood.l2)
    return NetLikelihood(**vars(smooth), l1=weight * ratio * np.sqrt(likelihood.l2))


def net_fits(loss: LogLoss, batch: Batch, intercept: bool, ratios: Array, alphas: Array) -> Fits:
    """Return the fits at the penalties (designs, responses, ratios, α), as one path for all values of `l1_ratio`."""
    columns = Columns.of(batch.designs, intercept)
    inverse = 1 / np.where(columns.lengths > 0, columns.lengths, 1)
    stack = Stack(loss, batch, columns.values * inverse[..., None], inverse**2, intercept)
    parts = [
        stack.solve(partial(_net, ratio), alphas[:, :, index], ~stack.one_class)
        for index, ratio in enumerate(ratios)
    ]
    found, losses, status = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
    return stack.fits((found, losses, status), lambda slopes: slopes * inverse[:, None, None], columns.centre)
