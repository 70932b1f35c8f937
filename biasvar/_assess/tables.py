"""Make the answer's tables: the coefficients, each rule's α, the cross-validation and the simulation."""

import math
from collections.abc import Iterable

import numpy as np
import xarray as xr

from biasvar._assess.advice import Gain, gain, promised
from biasvar._assess.least_squares import TableFit, cross_validation, estimates
from biasvar._assess.wording import changes, penalty
from biasvar._results.document import TextTable
from biasvar._results.parts import Levels
from biasvar._results.variables import HEAVY_TAILS
from biasvar._text.numbers import ABSENT, Rounded, number

# The simulation's answer is about these two, whatever else the result holds.
LOSSES = {"mse": "coefficients", "pred_error": "prediction at your rows"}
RULE_NAMES = {
    "loo": "leave-one-out",
    "gcv": "generalised cross-validation",
    "kfold": "5-fold cross-validation",
    "holdout": "a quarter of the rows held out",
    "evidence": "greatest marginal likelihood",
    "hk": "Hoerl and Kennard",
    "hkb": "Hoerl, Kennard and Baldwin",
    "lw": "Lawless and Wang",
    "kibria_am": "Kibria's arithmetic mean",
    "kibria_gm": "Kibria's geometric mean",
    "kibria_median": "Kibria's median",
}
FIT_NAMES = {
    "ols": "least squares",
    "mle": "maximum likelihood",
    "firth": "Firth's estimate",
    "ridge": "the ridge fit",
}
_TRUTHS = {
    "ols": "the least-squares fit",
    "evidence": "the evidence fit, a ridge fit shrunk as the data suggest",
}


def coefficient_table(fit: TableFit, found: xr.Dataset) -> TextTable:
    """Return the table of least squares' and ridge's coefficients, with standard errors and inflation factors."""
    intercept = [float(found[name]) for name in ("ols_intercept", "ols_intercept_se", "ridge_intercept")]
    rows: list[list[str | Rounded]] = [["(intercept)", *map(cell, intercept), ""]]
    rows += [
        [name, *map(cell, values), cell(factor, 3)] for name, *values, factor in estimates(found).itertuples()
    ]
    note = (
        f"Ridge has {number(float(found['effective_df']), 3)} effective degrees of freedom, and least squares "
        f"{fit.rank:,}, besides the intercept. The variance inflation factor (VIF) is 1/(1 − R²) of an input on the "
        "others."
    )
    if np.isinf(found["vif"]).any():
        note += (
            " Where it is ∞, the data do not determine the coefficient: least squares' is that of least norm "
            "on standardised inputs."
        )
    if fit.spare_rows:
        note += " The standard errors are least squares', for independent noise of one variance."
    else:
        note += " No residual is left to give standard errors."
    return TextTable(
        title=f"Coefficients for {found.attrs['response']}, in the data's units",
        note=note,
        header=["input", "least squares", "standard error", f"ridge, α = {penalty(fit.alpha)}", "VIF"],
        rows=rows,
    )


def baseline_name(found: xr.Dataset) -> str:
    """Return the fit that ridge is compared with, in words."""
    return FIT_NAMES[found["fit"].values[0]]


def validation_table(found: xr.Dataset) -> TextTable:
    """Return the table of the cross-validated errors of the baseline and of tuned ridge, and their difference."""
    (baseline, ridge), name = cross_validation(found).to_numpy(), baseline_name(found)
    rows = {name: baseline[:2], "tuned ridge": ridge[:2], f"ridge less {name}": ridge[2:]}
    return TextTable(
        title=f"Cross-validated error in {found.attrs['response']}",
        note=(
            "The standard errors treat the rows' errors as independent. They are not, since the fits share rows, "
            "so take them as a rough guide. They are often too small."
        ),
        header=["fit", "log loss" if "mle" in found else "mean squared error", "standard error"],
        rows=[[name, cell(value), cell(error, 3)] for name, (value, error) in rows.items()],
    )


def rule_table(fit: TableFit, found: xr.Dataset) -> TextTable:
    """Return the table of the α that each rule chooses on the real response."""
    alphas, step = found["rule_alpha"].to_series(), fit.candidates[1] / fit.candidates[0]
    note = (
        f"The advice follows {RULE_NAMES[fit.rule]}. The first five rules choose among {len(fit.candidates)} values "
        f"from {fit.candidates[0]:g} to {fit.candidates[-1]:g}, each {number(step, 3)} times the last, and kfold and "
        "holdout depend on how the rows are shuffled. The others are formulas. For inputs in correlation form, as in "
        f"most papers on them, divide each α by the {fit.rows:,} rows."
    )
    if alphas.isna().any():
        note += f" A rule with {ABSENT} needs more rows than the table has."
    return TextTable(
        title="The α of each rule, on your response",
        note=note,
        header=["rule", "by", "α", "effective degrees of freedom"],
        rows=[
            [
                RULE_NAMES[rule],
                rule,
                ABSENT if math.isnan(alpha) else Rounded(penalty(alpha)),
                cell(fit.effective_df(alpha), 3),
            ]
            for rule, alpha in alphas.items()
        ],
        label_columns=2,
    )


def achieved_row(own: xr.Dataset, baseline: xr.Dataset, losses: Iterable[str]) -> list[str | Rounded]:
    """Return one estimator's simulated change in each loss."""
    return [f"achieved: {own.attrs['label']}", *(with_interval(gain(own, baseline, loss)) for loss in losses)]


def simulation_table(truth: Levels, data: dict[str, xr.Dataset]) -> TextTable:
    """Return the gains under one truth. `data` has each estimator's results in that cell."""
    ols = data["ols"]
    best = [promised(data["ridge"], ols, loss) for loss in LOSSES]
    rows: list[list[str | Rounded]] = [
        [
            "promised: α from the truth",
            *(f"{changes(share)[0]}% (exact, α = {penalty(at)})" for at, share in best),
        ]
    ]
    rows += [achieved_row(own, ols, LOSSES) for own in data.values() if own.attrs["kind"] == "tuned_ridge"]
    noise = f", and σ = {truth['noise.sigma']:.3g}" if "noise.sigma" in truth else ""
    return TextTable(
        title=f"If the truth is {_TRUTHS[truth['truth.fit']]}{noise}",
        header=["change in error", *LOSSES.values()],
        rows=rows,
    )


def cell(value: float, digits: int = 4) -> str | Rounded:
    """Return a cell that holds a number, or the sign for one that is absent or infinite."""
    text = number(value, digits)
    return Rounded(text) if math.isfinite(value) else text


def with_interval(each: Gain) -> str:
    """Return a gain as a change in percent, with its interval in brackets."""
    if math.isnan(each.low):
        return f"{changes(each.estimate)[0]}% ({HEAVY_TAILS})"
    change, low, high = changes(each.estimate, each.high, each.low)
    return f"{change}% ({low} to {high})"
