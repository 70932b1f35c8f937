"""Ridge with its penalty chosen from each replicate's own data."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from biasvar._claims import PenaltyUnit, RidgeClaim
from biasvar._errors import SettingError
from biasvar._estimators.fitter import UNBOUNDED, Candidates, Choice, Context, Execution, Fits, Fitter
from biasvar._estimators.linalg.batch import Batch, Designs, FurtherRows
from biasvar._estimators.linalg.filters import filtered_fits
from biasvar._estimators.linalg.penalties import (
    CANDIDATE_DEPTH,
    as_alpha,
    candidate_alphas,
    check_df,
    shrinkage,
    spanning_alphas,
)
from biasvar._estimators.memory import FLOAT, Memory
from biasvar._estimators.sparse.columns import Columns
from biasvar._estimators.tuning import criteria
from biasvar._estimators.tuning.plug_in import RULES, plug_in_alpha
from biasvar._estimators.tuning.validation import Splits, Validating
from biasvar._schema import Array, Grid, grid_values

_CRITERIA = {"loo": criteria.leave_one_out, "gcv": criteria.generalised, "evidence": criteria.evidence}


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

    def prepare(self, context: Context) -> Fitter:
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
        return Fitter(
            fit=tuning.fit_in_correlation_form if self.by == "lw" else tuning.fit,
            intercept=intercept,
            candidates=Candidates(
                name="alpha",
                values=alphas,
                searched=self.by not in RULES,
                claim=claim,
                extent=(alphas[0], alphas[-1]) if grid is None else UNBOUNDED,
            ),
            execution=Execution(operations=tuning.operations(n, context.p), memory=tuning.memory(context)),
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

    def memory(self, context: Context) -> Memory:
        if self.rule in RULES:
            return Memory()
        n, p, candidates = context.n, context.p, len(self.values)
        factors = FLOAT * 3 * candidates * min(n, p)  # the candidates' filter factors on one design
        memory = Memory(per_replicate=FLOAT * 2 * candidates)
        memory += Memory(per_replicate=factors) if context.random else Memory(working=factors)
        if self.splits:
            return memory + self.splits.memory(n, p, candidates)
        if self.rule == "loo":
            return memory + criteria.leave_one_out_memory(n, candidates, context.random)
        return memory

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
        return criteria.held_out(training.project(self.intercept), training.path[:, 0], rows)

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
