"""Ridge with its penalty chosen from each replicate's own data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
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
    PreparedEstimator,
)
from biasvar._estimators.batch import Batch, Designs, FurtherRows, Projection
from biasvar._estimators.filters import (
    CANDIDATE_DEPTH,
    as_alpha,
    candidate_alphas,
    check_df,
    filtered_fits,
    shrinkage,
    spanning_alphas,
)
from biasvar._estimators.sparse.columns import Columns
from biasvar._estimators.spec import LinearEstimator
from biasvar._estimators.validation import Splits, Validating
from biasvar._schema import Array, Grid, grid_values

# Criteria for choosing α from a grid. Each gives (designs, responses, candidates); the smallest wins.


# Drawn designs are left out row by row in groups, whose errors at all candidates are about this many numbers.
GROUP_NUMBERS = 2**19


def leave_one_out(data: Projection, alphas: Array, intercept: bool) -> Array:
    """The mean of (residualᵢ/(1 − leverageᵢ))²."""
    u, n = data.spectrum.u, data.n
    lost = shrinkage(data.spectrum.s[:, None], alphas)[1]
    # Built up from least squares' own slack, 1 − leverage stays accurate for a fit that nearly interpolates.
    slack = 1 - intercept / n - np.vecdot(u, u)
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
    weights = _row_weights(u, lost, slack)
    totals, errors = np.empty((lost.shape[1], data.scores.shape[1])), np.empty(residual.shape[1:])
    for total, missed, weight in zip(totals, lost[0], weights[0], strict=True):
        np.matmul(data.scores[0], (u[0] * missed).T, out=errors)
        errors += residual[0]
        np.matmul(np.square(errors, out=errors), weight, out=total)
    return totals.T[None] / n


def _row_weights(u: Array, lost: Array, slack: Array) -> Array:
    """1/(1 − leverage)² as (designs, candidates, n), built in place because it can be large."""
    weights = lost @ (u**2).mT
    weights += slack[:, None]
    return np.reciprocal(np.square(weights, out=weights), out=weights)


def generalised(data: Projection, alphas: Array, intercept: bool) -> Array:
    """n·RSS/(n − df)², where df counts the intercept."""
    spectrum, n = data.spectrum, data.n
    lost = shrinkage(spectrum.s[:, None], alphas)[1] * (spectrum.s[:, None] > 0)
    left = spectrum.residual_dof(intercept)[:, None] + lost.sum(axis=-1)
    rss = data.scores**2 @ (lost**2).mT
    rss += data.rss[..., None]
    rss *= (n / left**2)[:, None]
    return rss


def evidence(data: Projection, alphas: Array, intercept: bool) -> Array:
    """−2·log marginal likelihood up to a constant, for θ ~ N(0, σ²I/α) with σ² profiled out."""
    s, n = data.spectrum.s[:, None], data.n
    spread = data.rss[..., None] + data.scores**2 @ shrinkage(s, alphas)[1].mT
    return (n - intercept) * np.log(np.maximum(spread, np.finfo(float).tiny)) + np.log1p(
        s**2 / alphas[..., None]
    ).sum(axis=-1)[:, None]


def held_out(data: Projection, alphas: Array, rows: FurtherRows) -> Array:
    """Return the mean squared error on rows that the fit has not seen."""
    spectrum, (designs, responses, r) = data.spectrum, data.scores.shape
    gains = shrinkage(spectrum.s[:, None], alphas)[0] * spectrum.inverse[:, None]
    seen = (rows.points.phi - spectrum.centre[:, None]) @ spectrum.w
    weights = (data.scores[:, :, None] * gains[:, None]).reshape(designs, -1, r)
    errors = (weights @ seen.mT).reshape(designs, responses, alphas.shape[-1], -1)
    errors -= (rows.y - data.level[..., None])[:, :, None]
    return np.einsum("drkm,drkm->drk", errors, errors) / errors.shape[-1]


# Closed-form rules for α, from a = wᵀθ̂ and σ̂² of the least-squares fit.


# α/σ̂², from a² and s², which are NaN past the rank.
RULES: dict[str, Callable[[Array, Array], Array]] = {
    "hk": lambda a2, s2: 1 / np.nanmax(a2, axis=-1),
    "hkb": lambda a2, s2: 1 / np.nanmean(a2, axis=-1),
    "lw": lambda a2, s2: 1 / np.nanmean(s2 * a2, axis=-1),
    "kibria_am": lambda a2, s2: np.nanmean(1 / a2, axis=-1),
    "kibria_gm": lambda a2, s2: np.exp(-np.nanmean(np.log(a2), axis=-1)),
    "kibria_median": lambda a2, s2: np.nanmedian(1 / a2, axis=-1),
}


def residual_variance(data: Projection, intercept: bool) -> Array:
    """σ̂² = RSS/(n − rank), less one more for an intercept."""
    return data.rss / data.spectrum.residual_dof(intercept)[:, None]


def plug_in_alpha(rule: str, data: Projection, intercept: bool) -> Array:
    s2 = np.where(data.spectrum.s > 0, data.spectrum.s**2, np.nan)[:, None]
    variance = residual_variance(data, intercept)
    if rule == "lw":  # 1/F is a penalty for columns of unit length, and these all have another
        variance = variance * (data.spectrum.w**2 @ data.spectrum.s[..., None] ** 2).max(axis=1)
    # Without noise there is nothing to shrink. A constant y would otherwise give 0/0.
    return np.where(variance > 0, variance * RULES[rule](data.scores**2 / s2, s2), 0)


_CRITERIA = {"loo": leave_one_out, "gcv": generalised, "evidence": evidence}


class TunedRidge(Validating):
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
    alpha: Grid | None = None
    df: Grid | None = None

    @model_validator(mode="after")
    def _candidates_are_searched(self) -> Self:
        if (unit := self.one_of("alpha", "df", required=False)) and self.by in RULES:
            raise SettingError(unit, f"{self.by} is a formula and searches no grid. Remove {unit}.")
        return self

    def prepare(self, context: Context) -> PreparedEstimator:
        intercept = self.frees_intercept(context)
        rank, n = len(context.singular_values(intercept)), context.n
        unit: PenaltyUnit = "alpha" if self.df is None else "df"
        grid = self.alpha if self.df is None else self.df
        if grid is not None:
            values = np.sort(grid_values(grid))
        elif self.by in RULES:  # these values are only the bins of a histogram
            values = spanning_alphas(context, intercept, depth=CANDIDATE_DEPTH)
        else:
            values = candidate_alphas(context, intercept)
        if unit == "df":
            check_df(values, context, intercept)
            values = values[::-1]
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
        if unpenalised and saturated and self.by in _CRITERIA:
            raise SettingError(unit, f"{self.by} is undefined for a fit that interpolates. Leave out α = 0.")
        tuning = _Tuning(self.by, unit, values, intercept, self.splits(context))
        # A grid in df stands for other α on each drawn design; its choices are counted by position.
        alphas = tuning.alphas(context.designs.spectrum(intercept).s)[0]
        claim = RidgeClaim(intercept=intercept, unit=unit, values=values)
        return PreparedEstimator(
            fit=tuning.fit_in_correlation_form if self.by == "lw" else tuning.fit,
            intercept=intercept,
            candidates=Candidates(
                name="alpha",
                values=alphas,
                searched=self.by not in RULES,
                claim=claim,
                extent=(alphas[0], alphas[-1]) if grid is None else UNBOUNDED,
            ),
            execution=Execution(operations=tuning.operations(n, context.p)),
        )


@dataclass(frozen=True)
class _Tuning:
    rule: str
    unit: PenaltyUnit
    values: Array  # in order of rising α
    intercept: bool
    splits: Splits | None

    def operations(self, n: int, p: int) -> float:
        """Return the rough cost of one replicate. Each of its splits needs a factorisation."""
        if self.splits:
            return n * p * (len(self.values) + 4 * min(n, p) * len(self.splits.held))
        return n * p * (len(self.values) if self.rule == "loo" else 1)

    def alphas(self, s: Array) -> Array:
        return as_alpha(self.unit, self.values, s, sigma=np.nan)

    def fit(self, batch: Batch) -> Fits:
        data, choice = batch.project(self.intercept), self._choose(batch)
        fits = filtered_fits(data, *shrinkage(data.spectrum.s[:, None, None], choice.value[..., None]))
        return replace(fits, choice=choice)

    def fit_in_correlation_form(self, batch: Batch) -> Fits:
        """Fit on columns of one length, as Lawless and Wang's rule assumes, and scale the coefficients back."""
        designs = batch.designs
        stretch, equal = designs.memo.get(
            (_of_equal_length, self.intercept), lambda: _of_equal_length(designs, self.intercept)
        )
        fits, stretch = self.fit(Batch(designs=equal, y=batch.y)), stretch[:, None, None]
        assert fits.theta is not None and fits.unit_variance
        variance = fits.unit_variance
        return replace(fits, theta=fits.theta * stretch, unit_variance=lambda: variance() * stretch**2)

    def _held_out(self, training: Batch, rows: FurtherRows) -> Array:
        assert training.path is not None
        return held_out(training.project(self.intercept), training.path[:, 0], rows)

    def _choose(self, batch: Batch) -> Choice:
        data = batch.project(self.intercept)
        if self.rule in RULES:
            alpha = plug_in_alpha(self.rule, data, self.intercept)
            return Choice(
                value=alpha, index=np.searchsorted(np.sqrt(self.values[1:] * self.values[:-1]), alpha)
            )
        alphas = self.alphas(data.spectrum.s)
        if self.splits:
            path = np.broadcast_to(alphas[:, None], (*batch.y.shape[:2], len(self.values)))
            errors = self.splits.errors(replace(batch, path=path), self._held_out, len(self.values))
            criterion = errors @ self.splits.weights
        else:
            criterion = _CRITERIA[self.rule](data, alphas, self.intercept)
        # Without a penalty, a row with leverage 1 has no leave-one-out error, so that candidate cannot win.
        return Choice.least(criterion, alphas[:, None])


def _of_equal_length(designs: Designs, intercept: bool) -> tuple[Array, Designs]:
    """Return the factors (designs, p) that give all columns their root mean square length, and those columns."""
    lengths = Columns(designs, intercept).lengths
    lengths = np.where(lengths > 0, lengths, np.nan)
    stretch = np.nan_to_num(np.sqrt(np.nanmean(lengths**2, axis=-1, keepdims=True)) / lengths, nan=1.0)
    return stretch, Designs(designs.phi * stretch[:, None], designs.constant)


# The posterior mean of a hierarchical Bayesian ridge model.


# The prior falls as exp(−|log α|/2), so this far past the spectrum e⁻²⁰ of it is left.
REACH = 40.0


class Hierarchical(LinearEstimator):
    """θ ~ N(0, σ²I/α), p(σ²) ∝ 1/σ², and √(c/α) half-Cauchy, with c the mean nonzero s²."""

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
