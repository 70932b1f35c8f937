"""The lasso, the relaxed lasso and the elastic net: their keys, their grids of penalties, and their fits.

The lasso is the net with `l1_ratio` 1, so both are prepared by `NetEstimator` and fitted by `NetPath`. The exact
solver is in compiled/active_set.py. For binomial and Poisson responses, −ℓ takes the place of ‖y − Φθ‖²/2, and the
fits are in likelihood/net.py.
"""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, Field

from biasvar._claims.estimators import LikelihoodOptimum, NetOptimum
from biasvar._data.loss import BinomialLoss, LogLoss
from biasvar._errors import SettingError
from biasvar._estimators.base import (
    UNBOUNDED,
    Context,
    Execution,
    Fits,
    PreparedEstimator,
    Search,
    Traits,
    failed_where,
)
from biasvar._estimators.batch import Batch, Centred
from biasvar._estimators.filters import DEFAULT_POINTS, intercepts, penalised_df
from biasvar._estimators.likelihood.net import net_fits
from biasvar._estimators.likelihood.newton import null_fit
from biasvar._estimators.sparse.compiled import for_compiled, load_compiled
from biasvar._estimators.spec import CLAIM_TOLERANCE
from biasvar._estimators.standardize import Penalised
from biasvar._schema import MAX_GRID, Array, Grid, GridValue, Positive, grid_values

# A default grid goes at least down to this share of its first α; the second is for too few rows for least squares.
DEPTH, WIDE_DEPTH = 1e-3, 1e-2
POINTS_PER_DECADE = 8
# A study's default grid starts this far above the trial data's largest useful α, which varies with the noise.
HEADROOM = 1.5
UNFINISHED = "the search for the nonzero coefficients overflowed or did not end"


def _at_most_one(grid: GridValue) -> GridValue:
    if (largest := grid_values(grid).max()) > 1:
        raise ValueError(f"has the value {largest:g}. Use values from 0 to 1.")
    return grid


Shares = Annotated[Grid, AfterValidator(_at_most_one)]


class NetEstimator(Penalised):
    """The keys and the preparation that the lasso and the elastic net share."""

    needs_trial: ClassVar[bool] = True
    has_affine_coefficients = False
    fits_any_family = True

    alpha: Grid | None = None
    """The penalties α, as in scikit-learn. By default a log grid runs down from where every coefficient is 0."""
    tolerance: Annotated[Positive, Field(lt=1)] | None = None
    """For a `claim`: how far the optimality conditions may be missed besides rounding, as a share of the penalty."""

    def prepare_net(self, context: Context, *, ratios: Array, relax: Array) -> PreparedEstimator:
        """Return the estimator for these values of `l1_ratio` and `relax`, of which at most one has several."""
        intercept = self.frees_intercept(context)
        is_relative = self.alpha is None and context.tuned
        net = NetPath(
            alphas=self._alphas(context, ratios),
            ratios=ratios,
            relax=relax,
            intercept=intercept,
            is_relative=is_relative,
            log_loss=context.loss if isinstance(context.loss, LogLoss) else None,
        )
        if net.log_loss and relax.min() < 1:
            raise SettingError("relax", "is only for family: gaussian. Remove it.")
        if net.log_loss and net.alphas.min() == 0:
            raise SettingError(
                "alpha", "has the value 0, where there may be no estimate. Use values above 0, or mle."
            )
        path = net.coordinates()
        for key, values in (("l1_ratio", ratios), ("relax", relax)):
            if len(values) > 1 and not context.tuned:
                raise SettingError(key, "can be a grid only with tune. Give one number, or sweep it.")
            if len(values) > 1 and len(path["alpha"]) > MAX_GRID:
                raise SettingError(
                    key, f"makes {len(path['alpha']):,} pairs with alpha. Give at most {MAX_GRID:,}."
                )
        if not context.claimed:
            # The tiny fit has no inputs for an exposure to depend on.
            load_compiled(self.kind, replace(net, log_loss=net.log_loss and BinomialLoss()).fit)
        return PreparedEstimator(
            fit=net.fit,
            intercept=intercept,
            traits=Traits(selects=True),
            path=path,
            statements=() if context.tuned else (self._statement(net, context),),
            search=Search(
                flexibility=net.flexibility(),
                extent=UNBOUNDED if self.alpha is not None else (net.alphas.min(), net.alphas.max()),
                own_values=net.own_alphas if is_relative else None,
            ),
            execution=net.execution(context),
            df=net.df,
        )

    def _alphas(self, context: Context, ratios: Array) -> Array:
        """Return the given grid or a default one. Under `tune`, the default is in shares of the largest useful α."""
        if self.alpha is not None:
            return self._given_alphas(context, ratios)
        if context.claimed:
            raise SettingError("alpha", "is missing. Give the penalty, or the grid, that the model uses.")
        if ratios.min() == 0:
            raise SettingError("alpha", "has no default where l1_ratio is 0. Give a grid, or use ridge.")
        weights = _default_weights(context, self.frees_intercept(context), ratios.min())
        return weights if context.tuned else weights / ratios[0]

    def _given_alphas(self, context: Context, ratios: Array) -> Array:
        assert self.alpha is not None
        alphas, intercept = grid_values(self.alpha), self.frees_intercept(context)
        # The lasso's path ends at the least ‖θ‖₁. The net's ends elsewhere, which α = 0 alone does not tell.
        needs_full_rank = alphas.min() == 0 and ratios.min() < 1
        if needs_full_rank and context.rank(intercept) < context.slope_count(intercept):
            raise SettingError(
                "alpha", "has the value 0, where this design has many solutions. Use values above 0, or ols."
            )
        return alphas

    def _statement(self, net: "NetPath", context: Context) -> NetOptimum | LikelihoodOptimum:
        """Return the optimality conditions to which a check will hold the fits."""
        ratio, tolerance = (
            float(net.ratios[0]),
            self.tolerance or (CLAIM_TOLERANCE if context.claimed else 0.0),
        )
        if net.log_loss:
            return LikelihoodOptimum(
                intercept=net.intercept, penalty="net", alphas=net.alphas, l1_ratio=ratio, tolerance=tolerance
            )
        return NetOptimum(
            intercept=net.intercept,
            alphas=net.alphas,
            l1_ratio=ratio,
            relax=float(net.relax[0]),
            tolerance=tolerance,
        )


def _largest_useful(data: Centred) -> Array:
    """Return max|Φᵀy|/n, the least α at which the lasso is all zeros, as (designs, responses)."""
    return np.asarray(np.abs(data.products).max(axis=-1) / data.y.shape[-1])


def _default_weights(context: Context, intercept: bool, ratio: float) -> Array:
    """Return weights α·r on ‖θ‖₁, from where the fit is all zeros to where the penalty no longer matters.

    Under `tune`, they are shares of each replicate's own largest useful one.
    """
    assert context.trial
    depth = DEPTH if context.n - intercept > context.slope_count(intercept) else WIDE_DEPTH
    trial, sigma = context.trial, context.least_sigma
    if isinstance(context.loss, LogLoss):  # near θ = 0, the fit is least squares on these residuals
        residuals, variances = null_fit(context.loss, trial, intercept)
        trial, sigma = trial.with_responses(residuals, 0), np.sqrt(variances.mean())
    data = Centred(trial, intercept)
    high = _largest_useful(data).max() * (1 if context.tuned else HEADROOM)
    if not high > 0:  # no column varies, so any grid will do
        return np.geomspace(1, depth, DEFAULT_POINTS)
    # Along a singular direction s, the penalty moves θ by about nα(r + (1 − r)‖θ‖)/s², and the noise by σ/s.
    # The grid goes on until the first is a tenth of the second, in the weakest direction or column.
    fit, lengths = trial.project(intercept), data.columns.lengths
    weakest = min(np.median(1 / fit.spectrum.inverse.max(axis=-1)), lengths[lengths > 0].min())
    norm = np.median(np.linalg.norm(fit.scores * fit.spectrum.inverse[:, None], axis=-1))
    low = min(high * depth, sigma * weakest / (10 * context.n * (1 + norm * (1 - ratio) / ratio)))
    low = low or high * depth  # where there is no noise
    if context.tuned:
        high, low = 1, low / high
    # Rounded ends keep the grid the same on machines whose sums differ in the last bits.
    high, low = float(f"{high:.1e}"), float(f"{low:.1e}")
    return np.geomspace(high, low, max(DEFAULT_POINTS, round(POINTS_PER_DECADE * np.log10(high / low))))


@dataclass(frozen=True, kw_only=True)
class NetPath:
    """Every α, for each value of `relax`, for each `l1_ratio`, as one flat path."""

    alphas: Array
    ratios: Array
    relax: Array
    intercept: bool
    is_relative: bool = False  # the alphas are shares of each replicate's largest useful one
    log_loss: LogLoss | None = None  # None for squared error

    def coordinates(self) -> dict[str, Array]:
        """Return α at each point of the path, and also `l1_ratio` or `relax` if that varies."""
        ratios, relax, alphas = self._flat()
        path = {"alpha": alphas}
        if len(self.ratios) > 1:
            path["l1_ratio"] = ratios
        if len(self.relax) > 1:
            path["relax"] = relax
        return path

    def flexibility(self) -> Array:
        """Rank the points. A smaller weight on ‖θ‖₁ is more flexible, and so is less further shrinkage."""
        ratios, relax, alphas = self._flat()
        sparsity = alphas if self.is_relative else alphas * ratios
        return np.argsort(np.lexsort((-relax, ratios, -alphas, -sparsity))).astype(float)

    def own_alphas(self, batch: Batch) -> Array:
        """Return each replicate's own α, for a grid that is in shares of its largest useful one."""
        ratios, _, shares = self._flat()
        if self.log_loss:
            batch = batch.with_responses(null_fit(self.log_loss, batch, self.intercept)[0], batch.start)
        return _largest_useful(batch.derived(Centred, self.intercept))[..., None] * (shares / ratios)

    def df(self, batch: Batch, fits: Fits) -> Array:
        """Return the degrees of freedom, which are ridge's on the nonzero columns."""
        ratios, _, alphas = self._flat()
        l2 = batch.y.shape[-1] * (alphas if batch.path is None else batch.path) * (1 - ratios)
        return penalised_df(batch, fits, l2, self.intercept, self.log_loss)

    def execution(self, context: Context) -> Execution:
        n, p, size = context.n, context.p, len(self.alphas) * len(self.ratios)
        is_lasso = self.ratios.min() == 1
        members = min(n, p) if is_lasso else p
        operations = 4 * (size + members) * members * p + (0 if is_lasso else size * members**3 / 6)
        if self.log_loss:  # each α takes a few weighted fits
            operations += 4 * size * n * (members**2 + 2 * p + 100)
        return Execution(operations=operations)

    def fit(self, batch: Batch) -> Fits:
        # (designs, responses, ratios, alphas): the values of `relax` share their penalties.
        shape = (*batch.y.shape[:2], len(self.ratios), len(self.relax), len(self.alphas))
        flat = self._flat()[2] if batch.path is None else batch.path
        alphas = np.broadcast_to(flat, (*shape[:2], flat.shape[-1])).reshape(shape)[..., 0, :]
        if self.log_loss:
            return net_fits(self.log_loss, batch, self.intercept, self.ratios, alphas)
        data = batch.derived(Centred, self.intercept)

        def solved(with_variance: bool) -> list[Array]:
            parts = [
                self._solve(data, alphas[:, :, index], ratio, with_variance)
                for index, ratio in enumerate(self.ratios)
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

    def _flat(self) -> list[Array]:
        """Return `l1_ratio`, `relax` and α at each point of the path."""
        return [grid.ravel() for grid in np.meshgrid(self.ratios, self.relax, self.alphas, indexing="ij")]

    def _solve(self, data: Centred, alphas: Array, ratio: float, with_variance: bool) -> tuple[Array, ...]:
        """Return θ, the RSS and the unit variances at one `l1_ratio`, each led by (designs, responses, path)."""
        from biasvar._estimators.sparse.compiled import active_set

        columns, (designs, responses, size) = data.columns, alphas.shape
        p, n = columns.values.shape[1:]
        shape = (designs, responses, len(self.relax), size)
        paths = active_set.Paths(
            l1=for_compiled(alphas * (n * ratio)),
            l2=for_compiled(alphas * (n * (1 - ratio))),
            order=np.argsort(-self.alphas),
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


class Lasso(NetEstimator):
    """The lasso: θ minimises ‖y − Φθ‖²/(2n) + α‖θ‖₁.

    With `relax` = γ, it is γ times that, plus 1 − γ times least squares on its nonzero columns.
    """

    kind: Literal["lasso"]
    relax: Shares | None = None
    """The weight γ of the lasso against least squares, from 0 to 1."""

    def prepare_penalised(self, context: Context) -> PreparedEstimator:
        relax = np.ones(1) if self.relax is None else grid_values(self.relax)
        return self.prepare_net(context, ratios=np.ones(1), relax=relax)


class ElasticNet(NetEstimator):
    """The elastic net: θ minimises ‖y − Φθ‖²/(2n) + α·r‖θ‖₁ + α(1 − r)‖θ‖²/2, for r = `l1_ratio`."""

    kind: Literal["elastic_net"]
    l1_ratio: Shares = 0.5
    """The share r of the penalty that is the lasso's, from 0 to 1."""

    def prepare_penalised(self, context: Context) -> PreparedEstimator:
        return self.prepare_net(context, ratios=grid_values(self.l1_ratio), relax=np.ones(1))
