"""Fitting the elastic net along a path of penalties. The lasso is the net with `l1_ratio` 1.

`Net` fits by least squares, with the exact solver in compiled/active_set.py. `LikelihoodNet` is for binomial and
Poisson responses, where −ℓ takes the place of ‖y − Φθ‖²/2: it takes Newton's steps, each of which is solved exactly by
compiled/weighted.py. The keys and the default grids of both are in lasso.py.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from biasvar._claims.estimators import LikelihoodOptimum, NetOptimum, Statement
from biasvar._data.loss import BinomialLoss, LogLoss
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Fits, failed_where
from biasvar._estimators.batch import Batch, Centred, Columns
from biasvar._estimators.filters import intercepts, penalised_df
from biasvar._estimators.likelihood.newton import Likelihood, Stack, null_fit
from biasvar._estimators.sparse.compiled import for_compiled, load_compiled
from biasvar._schema import Array

UNFINISHED = "the search for the nonzero coefficients overflowed or did not end"


@dataclass(frozen=True, kw_only=True)
class Net:
    """The net by least squares. Its path is flat: every α, for each value of `relax`, for each `l1_ratio`."""

    ratios: Array
    relax: Array
    intercept: bool

    def along_path(self, alphas: Array) -> list[Array]:
        """Return `l1_ratio`, `relax` and α at each point of the path that this grid of α makes."""
        return [grid.ravel() for grid in np.meshgrid(self.ratios, self.relax, alphas, indexing="ij")]

    def near_zero(self, batch: Batch) -> Batch:
        """Return data whose least-squares lasso leaves θ = 0 at the same α as the fit to this batch does."""
        return batch

    def noise_near_zero(self, context: Context) -> float:
        """Return the standard deviation of the noise in those data."""
        return context.least_sigma

    def largest_useful(self, batch: Batch) -> Array:
        """Return max|Φᵀy|/n, the least α at which the lasso is all zeros, as (designs, responses)."""
        data = self.near_zero(batch).derived(Centred, self.intercept)
        return np.asarray(np.abs(data.products).max(axis=-1) / data.y.shape[-1])

    def require_defined(self, alphas: Array, context: Context) -> None:
        """Refuse penalties at which the fit may not exist, or may not be unique."""
        # The lasso's path ends at the least ‖θ‖₁. The net's ends elsewhere, which α = 0 alone does not tell.
        needs_full_rank = alphas.min() == 0 and self.ratios.min() < 1
        if needs_full_rank and context.rank(self.intercept) < context.slope_count(self.intercept):
            raise SettingError(
                "alpha", "has the value 0, where this design has many solutions. Use values above 0, or ols."
            )

    def statement(self, alphas: Array, tolerance: float) -> Statement:
        """Return the optimality conditions to which a check will hold the fits."""
        return NetOptimum(
            intercept=self.intercept,
            alphas=alphas,
            l1_ratio=float(self.ratios[0]),
            relax=float(self.relax[0]),
            tolerance=tolerance,
        )

    def operations(self, size: int, n: int, p: int) -> float:
        """Return the rough cost of one replicate's fits at so many pairs of α and `l1_ratio`."""
        if self.ratios.min() == 1:
            return 4 * (size + min(n, p)) * min(n, p) * p
        return 4 * (size + p) * p * p + size * p**3 / 6

    def load(self, kind: str, alphas: Array) -> None:
        """Compile the loops that it needs, or load them from numba's cache."""
        load_compiled(kind, partial(self.fit, alphas))

    def df(self, alphas: Array, batch: Batch, fits: Fits) -> Array:
        """Return the degrees of freedom, which are ridge's on the nonzero columns."""
        return penalised_df(batch, fits, self._l2(alphas, batch), self.intercept, None)

    def _l2(self, alphas: Array, batch: Batch) -> Array:
        """Return the weight nα(1 − r) on ‖θ‖²/2 along the path."""
        ratios, _, shared = self.along_path(alphas)
        return batch.y.shape[-1] * (shared if batch.path is None else batch.path) * (1 - ratios)

    def _penalties(self, alphas: Array, batch: Batch) -> Array:
        """Return each replicate's α as (ratios, designs, responses, α). The values of `relax` share them."""
        flat = self.along_path(alphas)[2] if batch.path is None else batch.path
        sets = batch.y.shape[:2]
        grids = np.broadcast_to(flat, (*sets, flat.shape[-1])).reshape(
            *sets, len(self.ratios), -1, len(alphas)
        )
        return np.moveaxis(grids[..., 0, :], 2, 0)

    def fit(self, alphas: Array, batch: Batch) -> Fits:
        """Return the fits along this grid of α, or at each replicate's own values if the batch has any."""
        data, penalties = batch.derived(Centred, self.intercept), self._penalties(alphas, batch)

        def solved(with_variance: bool) -> list[Array]:
            parts = [
                self._solve(data, own, np.argsort(-alphas), ratio, with_variance)
                for own, ratio in zip(penalties, self.ratios, strict=True)
            ]
            if len(parts) == 1:
                return list(parts[0])
            return [np.concatenate(arrays, axis=2) for arrays in zip(*parts, strict=True)]

        theta, rss, _ = solved(with_variance=False)
        failed = np.isnan(rss)
        theta[failed] = np.nan
        return Fits(
            theta=theta,
            intercept=intercepts(data.level, data.columns.centre, theta),
            train_loss=rss,
            status=failed_where(failed),
            error=UNFINISHED if failed.any() else "",
            unit_variance=lambda: np.where(failed[..., None], np.nan, solved(with_variance=True)[2]),
        )

    def _solve(
        self, data: Centred, alphas: Array, order: Array, ratio: float, with_variance: bool
    ) -> tuple[Array, ...]:
        """Return θ, the RSS and the unit variances at one `l1_ratio`, each led by (designs, responses, path).

        `order` takes the α from the largest down, so that each fit starts from a sparser one.
        """
        from biasvar._estimators.sparse.compiled import active_set

        columns, (designs, responses, size) = data.columns, alphas.shape
        p, n = columns.values.shape[1:]
        shape = (designs, responses, len(self.relax), size)
        paths = active_set.Paths(
            l1=for_compiled(alphas * (n * ratio)),
            l2=for_compiled(alphas * (n * (1 - ratio))),
            order=order,
            relax=for_compiled(self.relax),
            theta=np.zeros((*shape, p)),
            rss=np.zeros(shape),
            unit_variance=np.zeros((designs, responses, size, p if with_variance else 0)),
        )
        # Few columns of a wide design ever enter, so most of its Gram matrix is never needed.
        is_tall = p <= n
        active_set.fill_paths(
            for_compiled(columns.values),
            for_compiled(columns.lengths),
            for_compiled(columns.floors),
            columns.max_rank,
            for_compiled(columns.gram) if is_tall else np.empty((1, p, p)),
            np.full(p, is_tall),
            data.y,
            data.products,
            active_set.empty_set(n, p, capacity=columns.max_rank if ratio == 1 else p),
            paths,
        )
        return (
            paths.theta.reshape(designs, responses, -1, p),
            paths.rss.reshape(designs, responses, -1),
            np.tile(paths.unit_variance, (len(self.relax), 1)),
        )


@dataclass(frozen=True, kw_only=True)
class LikelihoodNet(Net):
    """The net by penalised likelihood: θ minimises −ℓ/n + α·r‖θ‖₁ + α(1 − r)‖θ‖²/2."""

    loss: LogLoss

    def near_zero(self, batch: Batch) -> Batch:
        return batch.with_responses(null_fit(self.loss, batch, self.intercept)[0], batch.start)

    def noise_near_zero(self, context: Context) -> float:
        assert context.trial
        return float(np.sqrt(null_fit(self.loss, context.trial, self.intercept)[1].mean()))

    def require_defined(self, alphas: Array, context: Context) -> None:
        if self.relax.min() < 1:
            raise SettingError("relax", "is only for family: gaussian. Remove it.")
        if alphas.min() == 0:
            raise SettingError(
                "alpha", "has the value 0, where there may be no estimate. Use values above 0, or mle."
            )

    def statement(self, alphas: Array, tolerance: float) -> Statement:
        return LikelihoodOptimum(
            intercept=self.intercept,
            penalty="net",
            alphas=alphas,
            l1_ratio=float(self.ratios[0]),
            tolerance=tolerance,
        )

    def operations(self, size: int, n: int, p: int) -> float:
        active = min(n, p) if self.ratios.min() == 1 else p
        return super().operations(size, n, p) + 4 * size * n * (
            active**2 + 2 * p + 100
        )  # a few weighted fits

    def load(self, kind: str, alphas: Array) -> None:
        # The tiny fit has no inputs for an exposure to depend on.
        load_compiled(kind, partial(replace(self, loss=BinomialLoss()).fit, alphas))

    def df(self, alphas: Array, batch: Batch, fits: Fits) -> Array:
        return penalised_df(batch, fits, self._l2(alphas, batch), self.intercept, self.loss)

    def fit(self, alphas: Array, batch: Batch) -> Fits:
        columns = Columns.of(batch.designs, self.intercept)
        inverse = 1 / np.where(columns.lengths > 0, columns.lengths, 1)
        stack = Stack(self.loss, batch, columns.values * inverse[..., None], inverse**2, self.intercept)
        parts = [
            stack.solve(partial(_penalised, ratio), own, ~stack.one_class)
            for own, ratio in zip(self._penalties(alphas, batch), self.ratios, strict=True)
        ]
        found, losses, status = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
        return stack.fits(
            (found, losses, status), lambda slopes: slopes * inverse[:, None, None], columns.centre
        )


@dataclass(frozen=True, kw_only=True)
class _NetObjective(Likelihood):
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


def _penalised(ratio: float, likelihood: Likelihood, alpha: Array) -> Likelihood:
    """Return the net's objectives at each fit's own α."""
    weight = likelihood.y.shape[-1] * alpha[:, None]
    smooth = replace(likelihood, l2=weight * (1 - ratio) * likelihood.l2)
    return _NetObjective(**vars(smooth), l1=weight * ratio * np.sqrt(likelihood.l2))
