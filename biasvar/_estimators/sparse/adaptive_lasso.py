"""Zou's adaptive lasso, which penalises each coefficient the less, the larger a first fit found it to be.

It is the lasso on columns that are multiplied by |θ̃ⱼ|^γ. Each replicate and each fold makes its own first fit θ̃, and
so gets a design of its own. Both fits are those of the study's family.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Fits, PreparedEstimator, Status
from biasvar._estimators.batch import Batch
from biasvar._estimators.likelihood.estimators import MaximumLikelihood
from biasvar._estimators.ridge import Ridge
from biasvar._estimators.sparse.lasso import Lasso
from biasvar._estimators.spec import Tune
from biasvar._estimators.standardize import Penalised
from biasvar._estimators.tuning import tuned
from biasvar._schema import Array, Grid, Number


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
        weigh = _Weighing(first.fit, self.gamma)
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
            fit=lambda batch: weigh(batch).fit(lasso.fit),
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
            context, tune = (
                replace(context, tuned=True),
                Tune(by="gcv" if context.loss.is_quadratic else "aic"),
            )
            return tuned(
                Ridge.model_validate({"kind": "ridge", "intercept": intercept}).prepare(context),
                tune,
                context,
                None,
            )
        if context.rank(intercept) < context.slope_count(intercept):
            raise SettingError("first", "is ols, which has many solutions on this design. Use first: ridge.")
        return MaximumLikelihood(kind="mle", intercept=intercept).prepare(context)


@dataclass(frozen=True)
class _Weighted:
    """A batch in which each replicate has its own design, with the columns multiplied by `weights`."""

    batch: Batch
    weights: Array  # (replicates, p)
    first: Fits  # (designs, responses, 1), as the original batch is laid out

    def fit(self, fit: Callable[[Batch], Fits]) -> Fits:
        """Return these fits to the weighted columns as fits to the original batch."""
        fits, first = fit(self.batch).times(self.weights), self.first

        def regrouped(values: Any) -> Array:
            return np.reshape(values, (*first.train_loss.shape[:2], *np.shape(values)[2:]))

        variance, own_status = (
            fits.unit_variance,
            regrouped(np.broadcast_to(fits.status, fits.train_loss.shape)),
        )
        return Fits(
            theta=regrouped(fits.theta),
            intercept=regrouped(fits.intercept),
            train_loss=regrouped(fits.train_loss),
            status=np.where(np.equal(first.status, Status.OK), own_status, first.status),
            unit_variance=variance and (lambda: regrouped(variance())),
            error=first.error or fits.error,
        )


@dataclass(frozen=True)
class _Weighing:
    """Makes a batch's first fits, and weighs its columns by them."""

    first: Callable[[Batch], Fits]
    gamma: float

    def __call__(self, batch: Batch) -> _Weighted:
        (designs, responses, n), first = batch.y.shape, self.first(replace(batch, path=None))
        assert first.theta is not None
        count = designs * responses
        weights = np.where(first.ok[..., None], np.abs(first.theta) ** self.gamma, 0).reshape(count, -1)
        own = batch.designs.of_rows(np.arange(count) // responses, np.tile(np.arange(n), (count, 1)))
        weighted = Batch(
            designs=own.times(weights),
            y=batch.y.reshape(count, 1, n),
            start=batch.start,
            path=None if batch.path is None else batch.path.reshape(count, 1, -1),
        )
        return _Weighted(weighted, weights, first)
