"""The lasso and its relatives: the relaxed lasso, the elastic net, and Zou's adaptive lasso.

This module has their keys and their grids of penalties, and net.py their fits. The lasso is the net with `l1_ratio` 1.
The adaptive lasso is the lasso on columns that are multiplied by |θ̃ⱼ|^γ, so it penalises a coefficient the less, the
larger a first fit θ̃ found it to be. Each replicate and each fold makes its own first fit, in the study's family.
"""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import AfterValidator, Field

from biasvar._data.loss import LogLoss
from biasvar._errors import SettingError
from biasvar._estimators.base import (
    UNBOUNDED,
    Context,
    Execution,
    Fit,
    Fits,
    PreparedEstimator,
    Search,
    Status,
    Traits,
)
from biasvar._estimators.batch import Batch, Columns
from biasvar._estimators.filters import DEFAULT_POINTS, log_grid
from biasvar._estimators.likelihood.estimators import MaximumLikelihood
from biasvar._estimators.ridge import Ridge
from biasvar._estimators.sparse.net import LikelihoodNet, Net
from biasvar._estimators.spec import CLAIM_TOLERANCE, Tune
from biasvar._estimators.standardize import Penalised
from biasvar._estimators.tuning import tuned
from biasvar._schema import MAX_GRID, Array, Grid, GridValue, Number, Positive, grid_values

# A default grid goes at least down to this share of its first α; the second is for too few rows for least squares.
DEPTH, WIDE_DEPTH = 1e-3, 1e-2
POINTS_PER_DECADE = 8
# A study's default grid starts this far above the trial data's largest useful α, which varies with the noise.
HEADROOM = 1.5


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
        if isinstance(context.loss, LogLoss):
            net: Net = LikelihoodNet(ratios=ratios, relax=relax, intercept=intercept, loss=context.loss)
        else:
            net = Net(ratios=ratios, relax=relax, intercept=intercept)
        alphas = _default_alphas(net, context) if self.alpha is None else grid_values(self.alpha)
        net.require_defined(alphas, context)
        path = _coordinates(net, alphas, context)
        if not context.claimed:
            net.load(self.kind, alphas)
        tolerance = self.tolerance or (CLAIM_TOLERANCE if context.claimed else 0.0)
        return PreparedEstimator(
            fit=partial(net.fit, alphas),
            intercept=intercept,
            traits=Traits(selects=True),
            path=path,
            statements=() if context.tuned else (net.statement(alphas, tolerance),),
            search=self._search(net, alphas, context),
            execution=Execution(operations=net.operations(len(alphas) * len(ratios), context.n, context.p)),
            df=partial(net.df, alphas),
        )

    def _search(self, net: Net, grid: Array, context: Context) -> Search:
        """Return what `tune` needs to know. A default grid is then in shares of each replicate's largest useful α."""
        ratios, relax, alphas = net.along_path(grid)
        is_relative = self.alpha is None and context.tuned
        # A smaller weight on ‖θ‖₁ is more flexible, and so is less further shrinkage.
        sparsity = alphas if is_relative else alphas * ratios

        def own_alphas(batch: Batch) -> Array:
            return net.largest_useful(batch)[..., None] * (alphas / ratios)

        return Search(
            flexibility=np.argsort(np.lexsort((-relax, ratios, -alphas, -sparsity))).astype(float),
            extent=(grid.min(), grid.max()) if self.alpha is None else UNBOUNDED,
            own_values=own_alphas if is_relative else None,
        )


def _coordinates(net: Net, grid: Array, context: Context) -> dict[str, Array]:
    """Return α at each point of the path, and also `l1_ratio` or `relax` if that varies."""
    ratios, relax, alphas = net.along_path(grid)
    path = {"alpha": alphas}
    for key, given, values in (("l1_ratio", net.ratios, ratios), ("relax", net.relax, relax)):
        if len(given) == 1:
            continue
        if not context.tuned:
            raise SettingError(key, "can be a grid only with tune. Give one number, or sweep it.")
        if len(alphas) > MAX_GRID:
            raise SettingError(key, f"makes {len(alphas):,} pairs with alpha. Give at most {MAX_GRID:,}.")
        path[key] = values
    return path


def _default_alphas(net: Net, context: Context) -> Array:
    """Return a grid of α from where the fit is all zeros to where the penalty no longer matters.

    It is placed by the trial data sets, which depend on `problem_seed` alone. Under `tune`, its values are shares of
    each replicate's own largest useful α.
    """
    if context.claimed:
        raise SettingError("alpha", "is missing. Give the penalty, or the grid, that the model uses.")
    intercept, ratio = net.intercept, net.ratios.min()
    if ratio == 0:
        raise SettingError("alpha", "has no default where l1_ratio is 0. Give a grid, or use ridge.")
    assert context.trial
    depth = DEPTH if context.n - intercept > context.slope_count(intercept) else WIDE_DEPTH
    trial, sigma = net.near_zero(context.trial), net.noise_near_zero(context)
    # `high` and `low` are weights α·r on ‖θ‖₁.
    per_weight = 1 if context.tuned else net.ratios[0]
    high = net.largest_useful(context.trial).max() * (1 if context.tuned else HEADROOM)
    if not high > 0:  # no column varies, so any grid will do
        return np.geomspace(1, depth, DEFAULT_POINTS) / per_weight
    # Along a singular direction s, the penalty moves θ by about nα(r + (1 − r)‖θ‖)/s², and the noise by σ/s.
    # The grid goes on until the first is a tenth of the second, in the weakest direction or column.
    fit, lengths = trial.project(intercept), Columns.of(trial.designs, intercept).lengths
    weakest = min(np.median(1 / fit.spectrum.inverse.max(axis=-1)), lengths[lengths > 0].min())
    norm = np.median(np.linalg.norm(fit.scores * fit.spectrum.inverse[:, None], axis=-1))
    low = min(high * depth, sigma * weakest / (10 * context.n * (1 + norm * (1 - ratio) / ratio)))
    low = low or high * depth  # where there is no noise
    if context.tuned:
        high, low = 1, low / high
    high, low = log_grid(high, low, 2)  # rounded, so that the number of points is the same on every machine
    points = max(DEFAULT_POINTS, round(POINTS_PER_DECADE * np.log10(high / low)))
    return log_grid(high, low, points) / per_weight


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


class AdaptiveLasso(Penalised):
    """The lasso with the penalty α·Σ|θⱼ|/|θ̃ⱼ|^γ, where θ̃ is the fit that `first` names."""

    kind: Literal["adaptive_lasso"]
    alpha: Grid | None = None
    """The penalties α. By default a log grid runs down from where every coefficient is 0."""
    gamma: Annotated[Number, Field(ge=0, le=10)] = 1.0
    """The power γ of the weights."""
    first: Literal["ols", "ridge"] = "ols"
    """The first fit. `ridge` has the penalty that GCV picks. For binary responses and counts, `ols` means `mle`,
    and the penalty is picked by AIC."""
    needs_trial = True
    fits_any_family = True
    has_affine_coefficients = False

    def prepare_penalised(self, context: Context) -> PreparedEstimator:
        intercept = self.frees_intercept(context)
        first = self._first(context, intercept)
        weigh = partial(_weighted, first.fit, self.gamma)
        trial = context.trial and weigh(context.trial).batch
        lasso = Lasso(kind="lasso", alpha=self.alpha, intercept=intercept).prepare(
            replace(context, trial=trial)
        )
        own_values, cost = lasso.search.own_values, 8 * context.n * context.p * min(context.n, context.p)

        def own_alphas(batch: Batch) -> Array:
            assert own_values
            return own_values(weigh(batch).batch).reshape(*batch.y.shape[:2], -1)

        return replace(
            lasso,
            fit=lambda batch: _fit_weighted(lasso.fit, weigh(batch)),
            statements=(),  # those are of the lasso on the columns as they are
            df=None,  # the count of its nonzeros
            search=replace(lasso.search, own_values=own_alphas if own_values else None),
            execution=replace(
                lasso.execution,
                operations=lasso.execution.operations + first.execution.operations + cost,
                own_designs=True,
            ),
        )

    def _first(self, context: Context, intercept: bool) -> PreparedEstimator:
        """Return the first fit: an unpenalised one, or ridge at the penalty that GCV picks, or AIC under a log loss."""
        if self.first == "ridge":
            context = replace(context, tuned=True)
            ridge = Ridge.model_validate({"kind": "ridge", "intercept": intercept}).prepare(context)
            return tuned(ridge, Tune(by="gcv" if context.loss.is_quadratic else "aic"), context)
        if context.rank(intercept) < context.slope_count(intercept):
            raise SettingError("first", "is ols, which has many solutions on this design. Use first: ridge.")
        return MaximumLikelihood(kind="mle", intercept=intercept).prepare(context)


class _Weighted(NamedTuple):
    """A batch in which each replicate has its own design, with the columns multiplied by `weights`."""

    batch: Batch
    weights: Array  # (replicates, p)
    first: Fits  # (designs, responses, 1), as the original batch is laid out


def _weighted(fit_first: Fit, gamma: float, batch: Batch) -> _Weighted:
    """Make each replicate's first fit θ̃, and multiply its columns by |θ̃|^γ."""
    (designs, responses, n), first = batch.y.shape, fit_first(replace(batch, path=None))
    assert first.theta is not None
    count = designs * responses
    weights = np.where(first.ok[..., None], np.abs(first.theta) ** gamma, 0).reshape(count, -1)
    own = batch.of_rows(np.arange(count), np.tile(np.arange(n), (count, 1)))
    return _Weighted(replace(own, designs=own.designs.times(weights)), weights, first)


def _fit_weighted(fit: Fit, weighted: _Weighted) -> Fits:
    """Fit the weighted columns, and return that as fits to the original batch. It fails where the first fit did."""
    fits, first = fit(weighted.batch).times(weighted.weights), weighted.first

    def regrouped(values: Any) -> Array:
        return np.reshape(values, (*first.train_loss.shape[:2], *np.shape(values)[2:]))

    variance, own_status = fits.unit_variance, regrouped(np.broadcast_to(fits.status, fits.train_loss.shape))
    return Fits(
        theta=regrouped(fits.theta),
        intercept=regrouped(fits.intercept),
        train_loss=regrouped(fits.train_loss),
        status=np.where(np.equal(first.status, Status.OK), own_status, first.status),
        unit_variance=variance and (lambda: regrouped(variance())),
        error=first.error or fits.error,
    )
