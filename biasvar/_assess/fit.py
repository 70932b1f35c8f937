"""Fit ridge and its baseline to the table's real response, and cross-validate both.

This is the same for every family. `TableFit.to_dataset` gives the numbers that the result stores.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from biasvar._assess.advice import chances_of_losing
from biasvar._assess.models import TO_LEAST_SQUARES, Model, can_cross_validate, model_of
from biasvar._assess.sample import Copies, Sample
from biasvar._errors import InputError, SettingError
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True)
class TableFit:
    """This holds the fits to the real response, and their losses on rows that they have not seen."""

    model: Model
    copies: Copies
    alpha: float
    # By kind of estimator, the intercept and then the slopes on the standardised inputs. They are NaN where the
    # likelihood has no maximum.
    coefficients: dict[str, Array]
    baseline: str  # the first of the model's unpenalised fits that exists on all the rows and in every fold
    fold: Array  # of each row that was cross-validated
    held_out: Array  # (2, those rows): the losses of the baseline and of ridge
    least_losses: Array  # of those rows, which no prediction could go below
    has_enough_folds: bool  # whether the fits without a fold are like those to all the rows

    @property
    def sample(self) -> Sample:
        return self.model.sample

    @property
    def is_linear(self) -> bool:
        return self.model.family == "gaussian"

    @property
    def counts_copies_once(self) -> bool:
        """Whether the cross-validation and the choice of α left out any copies of rows."""
        return len(self.fold) == self.copies.distinct.rows

    @property
    def overdispersion(self) -> float:
        """How many times as much as Poisson's the counts vary about the baseline's fit, or 1 if not clearly more."""
        return self.model.overdispersion(self.coefficients[self.baseline])

    @property
    def held_out_errors(self) -> Array:
        """The held-out losses less the least possible. For counts they are half the deviances.

        A count's log loss includes a part that no fit can remove, and that grows with the count. As a share of the
        whole, any gain on large counts would look negligible.
        """
        return self.held_out - self.least_losses

    def effective_df(self, alpha: float) -> float:
        """Return ridge's degrees of freedom Σ s²/(s² + α), which leave out the intercept."""
        s = self.model.information(self.coefficients["ridge"])[0]
        return float(np.sum(s**2 / (s**2 + alpha)))

    def chances_of_losing(self) -> tuple[float, float]:
        """Return the chances that ridge's coefficients, and the baseline's, are clearly the farther from the truth.

        They take the likelihood to be normal about the baseline's fit, as it is exactly in a linear model.
        """
        s, directions, _, _ = self.model.information(self.coefficients[self.baseline])
        baseline, ridge = (self.coefficients[name][1:] @ directions for name in (self.baseline, "ridge"))
        residuals = (self.sample.rss, self.sample.spare_rows) if self.is_linear else None
        return chances_of_losing(s, baseline, ridge, self.model.candidates, residuals)

    def alphas(self) -> pd.Series:
        """Return the α that each of the model's rules chooses, or NaN if the table has too few rows for it."""
        found = {}
        for rule in self.model.rules:
            try:
                found[rule] = self.alpha if rule == self.model.rule else self.model.chosen_alpha(rule)
            except SettingError:
                found[rule] = math.nan
        return pd.Series(found).rename_axis("rule")

    def to_dataset(self) -> xr.Dataset:
        """Return the numbers that come from the real response, with the coefficients in the table's units."""
        model, path = self.model, self.model.finer_candidates
        found = xr.Dataset(
            coords={"input": list(self.sample.names), "alpha": path, "fit": [self.baseline, "ridge"]},
            attrs={"family": model.family, "chosen_by": model.rule},
        )
        for name, coefficients in self.coefficients.items():
            values = self.sample.in_table_units(coefficients)
            found[name], found[f"{name}_intercept"] = ("input", values[1:]), values[0]
            if name in model.unpenalised:
                errors = standard_errors(model, coefficients)
                found[f"{name}_se"], found[f"{name}_intercept_se"] = ("input", errors[1:]), errors[0]
        place = self.copies.original if self.counts_copies_once else np.arange(self.sample.rows)
        return found.assign(
            vif=("input", self.sample.inflation_factors),
            chosen_alpha=self.alpha,
            effective_df=self.effective_df(self.alpha),
            trace=(("alpha", "input"), model.coefficients({"kind": "ridge", "alpha": path.tolist()})[:, 1:]),
            rule_alpha=self.alphas().to_xarray(),
            fold=("row", self.fold[place]),
            is_copy=("row", pd.Index(place).duplicated()),
            held_out_loss=(("fit", "row"), self.held_out[:, place]),
        )


def fit_table(sample: Sample, family: str, response: str) -> TableFit:
    """Fit and cross-validate the model of this family. `response` names the response in an error."""
    model, copies = model_of(sample, family), Copies.of(sample)
    # Leaving out one row would leave its copies in, so rows are held out from the distinct ones.
    drops_copies = copies.count and can_cross_validate(copies.distinct.response, family)
    distinct = model_of(copies.distinct, family) if drops_copies else model

    def finite(values: Array) -> Array:
        if not np.isfinite(values).all():
            raise InputError(
                f"{response}: the {family} model's fits overflowed or did not converge. Look for wild values among "
                f"the inputs, or {TO_LEAST_SQUARES}."
            )
        return values

    coefficients = {kind: model.coefficients({"kind": kind})[0] for kind in model.unpenalised}
    finite(coefficients[model.unpenalised[-1]])
    for baseline in model.unpenalised:
        fold, baseline_losses = distinct.cross_validate({"kind": baseline})
        if np.isfinite(coefficients[baseline]).all() and np.isfinite(baseline_losses).all():
            break
    held_out = finite(
        np.stack([baseline_losses, distinct.cross_validate(distinct.tuned_ridge(distinct.rule))[1]])
    )
    # A penalty weighs against a sum over the rows, and so grows with their number.
    alpha = rounded(distinct.chosen_alpha(distinct.rule) * sample.rows / distinct.sample.rows)
    coefficients["ridge"] = finite(model.coefficients({"kind": "ridge", "alpha": alpha})[0])
    return TableFit(
        model=model,
        copies=copies,
        alpha=alpha,
        coefficients=coefficients,
        baseline=baseline,
        fold=fold,
        held_out=held_out,
        least_losses=distinct.least_losses,
        has_enough_folds=2 * distinct.folds >= distinct.sample.folds_needed,
    )


def standard_errors(model: Model, coefficients: Array) -> Array:
    """Return the standard errors of an unpenalised fit's intercept and slopes, in the table's units.

    They are the roots of the diagonal of (ΦᵀWΦ)⁻¹, or of σ̂²(ΦᵀΦ)⁻¹ in a linear model. Overdispersed counts get
    those of quasi-likelihood. What the data leave open has NaN.
    """
    if np.isnan(coefficients).any():
        return coefficients
    sample, (s, directions, centre, total) = model.sample, model.information(coefficients)
    intercept = 1 / total + np.sum(((centre + sample.means / sample.spreads) @ directions / s) ** 2)
    errors = np.append(np.sqrt(intercept), np.linalg.norm(directions / s, axis=1) / sample.spreads)
    scale = sample.sigma if model.family == "gaussian" else math.sqrt(model.overdispersion(coefficients))
    return np.where(sample.is_determined, errors, np.nan) * scale


def rounded(value: float) -> float:
    """Round to the digits that the answer prints, so that what is pasted is what was fitted."""
    return float(f"{value:.3g}")


def estimates(found: xr.Dataset) -> pd.DataFrame:
    """Return, from the stored numbers, each input's coefficients, standard errors and inflation factor."""
    return found[[name for name, each in found.items() if each.dims == ("input",)]].to_dataframe()


def cross_validation(found: xr.Dataset) -> pd.DataFrame:
    """Return, from the stored numbers, each fit's mean held-out loss and its excess over the baseline's.

    The standard errors treat the rows' losses as independent.
    """
    losses = found["held_out_loss"].to_pandas().T[~found["is_copy"].values]
    excess = losses.sub(losses.iloc[:, 0], axis="index")
    name = "mse" if found.attrs["family"] == "gaussian" else "log_loss"
    return pd.DataFrame(
        {
            name: losses.mean(),
            f"{name}_se": losses.sem(),
            f"{name}_diff": excess.mean(),
            f"{name}_diff_se": excess.sem(),
        }
    )
