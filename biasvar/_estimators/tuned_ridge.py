"""Ridge with its penalty taken from each replicate's own data.

`TunedRidge` picks one α, by a rule of ridge_rules.py or by cross-validation. `Hierarchical` averages over α by its
posterior. Neither uses the true σ.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from biasvar._claims import PenaltyUnit, RidgeClaim
from biasvar._errors import SettingError
from biasvar._estimators.base import (
    UNBOUNDED,
    Candidates,
    Choice,
    Context,
    Execution,
    Fits,
    Outputs,
    PreparedEstimator,
)
from biasvar._estimators.batch import Batch, Designs
from biasvar._estimators.filters import filtered_fits
from biasvar._estimators.penalties import (
    CANDIDATE_DEPTH,
    as_alpha,
    candidate_alphas,
    check_df,
    ridge_fits,
    shrinkage,
    spanning_alphas,
)
from biasvar._estimators.ridge_rules import (
    CRITERIA,
    RULES,
    evidence,
    plug_in_alpha,
)
from biasvar._estimators.sparse.columns import Columns
from biasvar._estimators.spec import Penalised
from biasvar._estimators.standardize import fit_rescaled, to_unit_spread
from biasvar._estimators.validation import CrossValidation, Validating
from biasvar._schema import Array, Grid, grid_values


class TunedRidge(Validating, Penalised):
    """Ridge at the α that a rule picks from y, with no use of the true σ."""

    kind: Literal["tuned_ridge"]
    by: Literal[
        "loo",
        "gcv",
        "kfold",
        "holdout",
        "evidence",
        "hk",
        "hkb",
        "lw",
        "kibria_am",
        "kibria_gm",
        "kibria_median",
    ]
    """The rule. `loo`, `gcv`, `kfold`, `holdout` and `evidence` search a grid. The others are the formulas of Hoerl
    and Kennard, of Hoerl, Kennard and Baldwin, of Lawless and Wang, and of Kibria."""
    alpha: Grid | None = None
    """The penalties to search. By default there are 50 from s²ₘᵢₙ/10⁵ to 100·s²ₘₐₓ, and 0 unless least squares
    would fit every row."""
    df: Grid | None = None
    """In place of `alpha`: the effective degrees of freedom to search."""

    @model_validator(mode="after")
    def _candidates_are_searched(self) -> Self:
        if (unit := self.one_of("alpha", "df", required=False)) and self.by in RULES:
            raise SettingError(unit, f"{self.by} is a formula and searches no grid. Remove {unit}.")
        return self

    def prepare(self, context: Context) -> PreparedEstimator:
        intercept = self.frees_intercept(context)
        n = context.n
        unit, values = self._candidates(context, intercept)
        self._require_defined(context, intercept, unit, values)
        splits = self.cross_validation(context)
        fit_fold = partial(_fit_own_path, intercept)
        if self.standardizes:  # its folds lie inside the wrapper, and need scales of their own
            fit_fold = partial(fit_rescaled, fit_fold, to_unit_spread)
        fit = partial(_fit_tuned, self.by, unit, values, intercept, splits, fit_fold)
        # A grid in df stands for other α on each drawn design, so its choices are counted by position.
        alphas = as_alpha(unit, values, context.designs.spectrum(intercept).s, context.sigma)[0]
        passes = len(values) if self.by == "loo" else 1  # over the design, for each replicate
        if splits:  # each split needs a factorisation
            passes = len(values) + 4 * min(n, context.p) * len(splits.held)
        return PreparedEstimator(
            fit=partial(fit_rescaled, fit, partial(_of_equal_length, intercept)) if self.by == "lw" else fit,
            intercept=intercept,
            outputs=Outputs(cv_error=self.by not in (*RULES, "evidence")),
            candidates=Candidates(
                name="alpha",
                values=alphas,
                searched=self.by not in RULES,
                claim=RidgeClaim(intercept=intercept, unit=unit, values=values),
                extent=(alphas[0], alphas[-1]) if self.alpha is None and self.df is None else UNBOUNDED,
            ),
            execution=Execution(operations=n * context.p * passes),
        )

    def _candidates(self, context: Context, intercept: bool) -> tuple[PenaltyUnit, Array]:
        """Return the unit and the values of the candidates, in order of rising α."""
        if self.df is not None:
            check_df(grid_values(self.df), context, intercept)
            return "df", np.sort(grid_values(self.df))[::-1]
        if self.alpha is not None:
            return "alpha", np.sort(grid_values(self.alpha))
        if self.by in RULES:  # these values are only the bins of a histogram
            return "alpha", spanning_alphas(context, intercept, depth=CANDIDATE_DEPTH)
        return "alpha", candidate_alphas(context, intercept)

    def _require_defined(self, context: Context, intercept: bool, unit: PenaltyUnit, values: Array) -> None:
        """Refuse a rule that has no value on this design."""
        rank, n = len(context.singular_values(intercept)), context.n
        if rank == 0:
            raise SettingError("by", "there is no coefficient to penalise. Add inputs that vary.")
        saturated = rank + intercept >= n
        if saturated and self.by in RULES:
            raise SettingError(
                "by",
                f"{self.by} needs the residual variance σ̂², but {n} rows leave none after {rank + intercept} "
                "coefficients. Use more rows, or by: loo, gcv or evidence.",
            )
        unpenalised = values[0] == (rank if unit == "df" else 0)
        if unpenalised and saturated and self.by in CRITERIA:
            raise SettingError(unit, f"{self.by} is undefined for a fit that interpolates. Leave out α = 0.")


def _fit_tuned(
    rule: str,
    unit: PenaltyUnit,
    values: Array,
    intercept: bool,
    splits: CrossValidation | None,
    fit_fold: Callable[[Batch], Fits],
    batch: Batch,
) -> Fits:
    """Choose each replicate's α by the rule, and fit ridge there. `values` are in order of rising α."""
    data = batch.project(intercept)
    if rule in RULES:
        alpha = plug_in_alpha(rule, data, intercept)
        choice = Choice(value=alpha, index=np.searchsorted(np.sqrt(values[1:] * values[:-1]), alpha))
    else:
        alphas = as_alpha(unit, values, data.spectrum.s, sigma=np.nan)
        if splits:
            # The folds use the α of the whole design, even where the grid is in df.
            path = np.broadcast_to(alphas[:, None], (*batch.y.shape[:2], len(values)))
            criterion = splits.score(fit_fold, len(values), replace(batch, path=path)).mean
        else:
            criterion = CRITERIA[rule](data, alphas, intercept)
        # Without a penalty, a row with leverage 1 has no leave-one-out error, so that candidate cannot win.
        choice = Choice.least(criterion, alphas[:, None])
    least = None if choice.criterion is None else choice.criterion.min(axis=-1, keepdims=True)
    return replace(ridge_fits(data, choice.value[..., None]), choice=choice, cv_error=least)


def _fit_own_path(intercept: bool, batch: Batch) -> Fits:
    """Fit ridge at each replicate's own penalties, which are in `batch.path`."""
    assert batch.path is not None
    return ridge_fits(batch.project(intercept), batch.path)


def _of_equal_length(intercept: bool, designs: Designs) -> tuple[Array, Designs]:
    """Return the factors (designs, p) that give all columns their root mean square length, and those columns.

    Lawless and Wang's rule assumes columns of one length.
    """

    def scaled() -> tuple[Array, Designs]:
        lengths = Columns(designs, intercept).lengths
        lengths = np.where(lengths > 0, lengths, np.nan)
        stretch = np.nan_to_num(np.sqrt(np.nanmean(lengths**2, axis=-1, keepdims=True)) / lengths, nan=1.0)
        return stretch, designs.times(stretch)

    return designs.memo.get((_of_equal_length, intercept), scaled)


# The prior falls as exp(−|log α|/2), so this far past the spectrum e⁻²⁰ of it is left.
REACH = 40.0


class Hierarchical(Penalised):
    """The posterior mean of θ in a Bayesian ridge model with a prior on α.

    The model is θ ~ N(0, σ²I/α), p(σ²) ∝ 1/σ², and √(c/α) half-Cauchy, with c the mean nonzero s². The mean is
    ridge's filter averaged over the posterior of α, by quadrature.
    """

    kind: Literal["hierarchical"]

    def prepare(self, context: Context) -> PreparedEstimator:
        intercept = self.frees_intercept(context)
        s = context.singular_values(intercept)
        if len(s) == 0:
            raise SettingError("kind", "there is no coefficient to penalise. Add inputs that vary.")
        # The trapezoid rule in log α converges geometrically once its step is below the posterior's width.
        width = min(0.5, np.sqrt(2 / len(s)))
        nodes = np.arange(np.log(s[-1] ** 2 / np.mean(s**2)) - REACH, np.log(len(s)) + REACH, width)
        log_prior = -np.logaddexp(nodes / 2, -nodes / 2)

        def fit(batch: Batch) -> Fits:
            data = batch.project(intercept)
            spectrum = data.spectrum
            alphas = np.outer(np.vecdot(spectrum.s, spectrum.s) / spectrum.rank, np.exp(nodes))
            # Integrating σ² out under its prior gives the same function of α as profiling it.
            log_posterior = log_prior - evidence(data, alphas, intercept) / 2
            weights = np.exp(log_posterior - log_posterior.max(axis=-1, keepdims=True))
            weights /= weights.sum(axis=-1, keepdims=True)
            kept, lost = shrinkage(spectrum.s[:, None], alphas)
            return filtered_fits(data, (weights @ kept)[:, :, None], (weights @ lost)[:, :, None])

        return PreparedEstimator(
            fit=fit, intercept=intercept, execution=Execution(operations=len(nodes) * (3 * len(s) + 200))
        )
