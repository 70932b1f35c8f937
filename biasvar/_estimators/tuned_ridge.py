"""Ridge with its penalty taken from each replicate's own data, with no use of the true σ.

`TunedRidge` picks one α, and `Hierarchical` averages over α by its posterior. The first has three kinds of rule.
A formula gives α directly from the least-squares fit. A criterion scores a grid of α from one SVD, without forming any
fit, as (designs, responses, candidates). Cross-validation scores the grid on held-out rows. The least score wins.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from biasvar._claims.estimators import PenaltyUnit, RidgeClaim
from biasvar._data.loss import SQUARED_ERROR
from biasvar._errors import SettingError
from biasvar._estimators.base import (
    UNBOUNDED,
    Candidates,
    Choice,
    Context,
    Execution,
    Fit,
    Fits,
    Outputs,
    PreparedEstimator,
    fit_rescaled,
)
from biasvar._estimators.batch import Batch, Columns, Designs, Projection
from biasvar._estimators.filters import (
    CANDIDATE_DEPTH,
    as_alpha,
    candidate_alphas,
    check_df,
    filtered_fits,
    ridge_fits,
    shrinkage,
    spanning_alphas,
)
from biasvar._estimators.standardize import Penalised
from biasvar._estimators.validation import CrossValidation, Validating
from biasvar._schema import Array, Grid, grid_values

# Drawn designs are left out row by row in groups, whose errors at all candidates are about this many numbers.
GROUP_NUMBERS = 2**19
# The hierarchical prior falls as exp(−|log α|/2), so this far past the spectrum e⁻²⁰ of it is left.
REACH = 40.0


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
        if (unit := self.one_of("alpha", "df", required=False)) and self.by in FORMULAS:
            raise SettingError(unit, f"{self.by} is a formula and searches no grid. Remove {unit}.")
        return self

    def prepare_penalised(self, context: Context) -> PreparedEstimator:
        intercept, n = self.frees_intercept(context), context.n
        unit, values = self._candidates(context, intercept)
        self._require_defined(context, intercept, unit, values)
        splits = self.cross_validation(context)
        fit: Fit
        if self.by in FORMULAS:
            fit = partial(_fit_by_formula, self.by, values, intercept)
            if self.by == "lw":
                fit = partial(fit_rescaled, fit, partial(_of_equal_length, intercept))
        elif splits:
            on_folds = partial(_held_out_error, splits, context.for_folds(partial(_fit_own_path, intercept)))
            fit = partial(_fit_by_search, on_folds, unit, values, intercept)
        else:
            fit = partial(_fit_by_search, partial(_criterion, self.by, intercept), unit, values, intercept)
        # A grid in df stands for other α on each drawn design, so its choices are counted by position.
        alphas = as_alpha(unit, values, context.designs.spectrum(intercept).s, context.sigma)[0]
        passes = len(values) if self.by == "loo" else 1  # over the design, for each replicate
        if splits:  # each split needs a factorisation
            passes = len(values) + 4 * min(n, context.p) * len(splits.held)
        return PreparedEstimator(
            fit=fit,
            intercept=intercept,
            outputs=Outputs(cv_error=self.by not in (*FORMULAS, "evidence")),
            candidates=Candidates(
                name="alpha",
                values=alphas,
                searched=self.by not in FORMULAS,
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
        if self.by in FORMULAS:  # these values are only the bins of a histogram
            return "alpha", spanning_alphas(context, intercept, depth=CANDIDATE_DEPTH)
        return "alpha", candidate_alphas(context, intercept)

    def _require_defined(self, context: Context, intercept: bool, unit: PenaltyUnit, values: Array) -> None:
        """Refuse a rule that has no value on this design."""
        rank, n = context.rank(intercept), context.n
        if rank == 0:
            raise SettingError("by", "there is no coefficient to penalise. Add inputs that vary.")
        saturated = context.interpolates(intercept)
        if saturated and self.by in FORMULAS:
            raise SettingError(
                "by",
                f"{self.by} needs the residual variance σ̂², but {n} rows leave none after {rank + intercept} "
                "coefficients. Use more rows, or by: loo, gcv or evidence.",
            )
        unpenalised = values[0] == (rank if unit == "df" else 0)
        if unpenalised and saturated and self.by in CRITERIA:
            raise SettingError(unit, f"{self.by} is undefined for a fit that interpolates. Leave out α = 0.")


def _fit_by_formula(rule: str, bins: Array, intercept: bool, batch: Batch) -> Fits:
    """Fit ridge at the α that a formula gives, and count that in the nearest of the rising `bins`."""
    data = batch.project(intercept)
    alpha = _plug_in_alpha(rule, data)
    choice = Choice(value=alpha, index=np.searchsorted(np.sqrt(bins[1:] * bins[:-1]), alpha))
    return replace(ridge_fits(data, alpha[..., None]), choice=choice)


def _fit_by_search(
    score: Callable[[Batch, Array], Array], unit: PenaltyUnit, values: Array, intercept: bool, batch: Batch
) -> Fits:
    """Fit ridge at the candidate with the least score. `score` is given the candidates as α (designs, path)."""
    data = batch.project(intercept)
    alphas = as_alpha(unit, values, data.spectrum.s, sigma=np.nan)
    criterion = score(batch, alphas)
    # Without a penalty, a row with leverage 1 has no leave-one-out error, so that candidate cannot win.
    criterion[np.isnan(criterion)] = np.inf
    choice = Choice.at(criterion.argmin(axis=-1), criterion, alphas[:, None])
    least = criterion.min(axis=-1, keepdims=True)
    return replace(ridge_fits(data, choice.value[..., None]), choice=choice, cv_error=least)


def _criterion(name: str, intercept: bool, batch: Batch, alphas: Array) -> Array:
    return CRITERIA[name](batch.project(intercept), alphas)


def _held_out_error(splits: CrossValidation, fit: Fit, batch: Batch, alphas: Array) -> Array:
    """Return each candidate's cross-validation error. The folds use the whole design's α, even for a grid in df."""
    path = np.broadcast_to(alphas[:, None], (*batch.y.shape[:2], alphas.shape[-1]))
    return splits.score(fit, alphas.shape[-1], replace(batch, path=path), [SQUARED_ERROR]).mean[0]


def _fit_own_path(intercept: bool, batch: Batch) -> Fits:
    """Fit ridge at each replicate's own penalties, which are in `batch.path`."""
    assert batch.path is not None
    return ridge_fits(batch.project(intercept), batch.path)


def _of_equal_length(intercept: bool, designs: Designs) -> Array:
    """Return the factors that give all columns their root mean square length. Lawless and Wang assume one length."""
    lengths = Columns(designs, intercept).lengths
    lengths = np.where(lengths > 0, lengths, np.nan)
    return np.nan_to_num(np.sqrt(np.nanmean(lengths**2, axis=-1, keepdims=True)) / lengths, nan=1.0)


class Hierarchical(Penalised):
    """The posterior mean of θ in a Bayesian ridge model with a prior on α.

    The model is θ ~ N(0, σ²I/α), p(σ²) ∝ 1/σ², and √(c/α) half-Cauchy, with c the mean nonzero s². The mean is
    ridge's filter averaged over the posterior of α, by quadrature.
    """

    kind: Literal["hierarchical"]

    def prepare_penalised(self, context: Context) -> PreparedEstimator:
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
            log_posterior = log_prior - evidence(data, alphas) / 2
            weights = np.exp(log_posterior - log_posterior.max(axis=-1, keepdims=True))
            weights /= weights.sum(axis=-1, keepdims=True)
            kept, lost = shrinkage(spectrum.s[:, None], alphas)
            return filtered_fits(data, (weights @ kept)[:, :, None], (weights @ lost)[:, :, None])

        return PreparedEstimator(
            fit=fit, intercept=intercept, execution=Execution(operations=len(nodes) * (3 * len(s) + 200))
        )


def leave_one_out(data: Projection, alphas: Array) -> Array:
    """Return the leave-one-out error, which is the mean of (residualᵢ/(1 − leverageᵢ))²."""
    u, n = data.spectrum.u, data.n
    lost = shrinkage(data.spectrum.s[:, None], alphas)[1]
    # Built up from least squares' own slack, 1 − leverage stays accurate for a fit that nearly interpolates.
    slack = 1 - data.intercept / n - np.vecdot(u, u)
    slack[slack < 1e-12] = 0
    residual = np.where(slack[:, None] > 0, data.residual, 0)
    if len(u) > 1:
        criterion, step = np.empty(lost.shape[:2]), max(GROUP_NUMBERS // (lost.shape[1] * n), 1)
        for first in range(0, len(u), step):
            group = slice(first, first + step)
            errors = (lost[group] * data.scores[group]) @ u[group].mT
            errors += residual[group]
            weights = _row_weights(u[group], lost[group], slack[group])
            criterion[group] = np.vecdot(np.square(errors, out=errors), weights)
        return criterion[:, None] / n
    # One design with many responses takes a candidate at a time, which keeps the errors small enough to reuse.
    weights = _row_weights(u, lost, slack)
    totals, errors = np.empty((lost.shape[1], data.scores.shape[1])), np.empty(residual.shape[1:])
    for total, missed, weight in zip(totals, lost[0], weights[0], strict=True):
        np.matmul(data.scores[0], (u[0] * missed).T, out=errors)
        errors += residual[0]
        np.matmul(np.square(errors, out=errors), weight, out=total)
    return totals.T[None] / n


def _row_weights(u: Array, lost: Array, slack: Array) -> Array:
    """Return 1/(1 − leverage)² as (designs, candidates, n). It is built in place, because it can be large."""
    weights = lost @ (u**2).mT
    weights += slack[:, None]
    return np.reciprocal(np.square(weights, out=weights), out=weights)


def generalised_cv(data: Projection, alphas: Array) -> Array:
    """Return the generalised cross-validation score n·RSS/(n − df)², where df counts the intercept."""
    spectrum, n = data.spectrum, data.n
    lost = shrinkage(spectrum.s[:, None], alphas)[1] * (spectrum.s[:, None] > 0)
    left = data.residual_dof[:, None] + lost.sum(axis=-1)
    rss = data.scores**2 @ (lost**2).mT
    rss += data.rss[..., None]
    rss *= (n / left**2)[:, None]
    return rss


def evidence(data: Projection, alphas: Array) -> Array:
    """Return −2·log marginal likelihood up to a constant, for θ ~ N(0, σ²I/α) with σ² profiled out.

    That is m·log(RSS₀ + Σ (1 − fᵢ)zᵢ²) + Σ log(1 + sᵢ²/α), for the scores z and least squares' RSS₀.
    Here m is n, less 1 for a free intercept.
    """
    s, n = data.spectrum.s[:, None], data.n
    spread = data.rss[..., None] + data.scores**2 @ shrinkage(s, alphas)[1].mT
    return (n - data.intercept) * np.log(np.maximum(spread, np.finfo(float).tiny)) + np.log1p(
        s**2 / alphas[..., None]
    ).sum(axis=-1)[:, None]


# Each formula gives α/σ̂² from a² and s², where a = wᵀθ̂ for least squares' θ̂. Both are NaN past the rank.
# They are those of Hoerl and Kennard; Hoerl, Kennard and Baldwin; Lawless and Wang; and Kibria.
FORMULAS: dict[str, Callable[[Array, Array], Array]] = {
    "hk": lambda a2, s2: 1 / np.nanmax(a2, axis=-1),
    "hkb": lambda a2, s2: 1 / np.nanmean(a2, axis=-1),
    "lw": lambda a2, s2: 1 / np.nanmean(s2 * a2, axis=-1),
    "kibria_am": lambda a2, s2: np.nanmean(1 / a2, axis=-1),
    "kibria_gm": lambda a2, s2: np.exp(-np.nanmean(np.log(a2), axis=-1)),
    "kibria_median": lambda a2, s2: np.nanmedian(1 / a2, axis=-1),
}


def _plug_in_alpha(rule: str, data: Projection) -> Array:
    """Return the α of one of the formulas in `FORMULAS`, as (designs, responses)."""
    s2 = np.where(data.spectrum.s > 0, data.spectrum.s**2, np.nan)[:, None]
    variance = data.residual_variance
    if rule == "lw":  # 1/F is a penalty for columns of unit length, and these all have another
        variance = variance * (data.spectrum.w**2 @ data.spectrum.s[..., None] ** 2).max(axis=1)
    # Without noise there is nothing to shrink. A constant y would otherwise give 0/0.
    return np.where(variance > 0, variance * FORMULAS[rule](data.scores**2 / s2, s2), 0)


CRITERIA = {"loo": leave_one_out, "gcv": generalised_cv, "evidence": evidence}
