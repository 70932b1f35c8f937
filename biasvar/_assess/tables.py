"""Make the answer's tables: the coefficients, each rule's α, the cross-validation and the simulation."""

import math

import numpy as np
import xarray as xr

from biasvar._assess.advice import Gain, gain, percent
from biasvar._assess.fit import TableFit, cross_validation, estimates
from biasvar._assess.study import FIXED
from biasvar._results import catalogue
from biasvar._results.document import TextTable
from biasvar._results.parts import Levels
from biasvar._results.variables import HEAVY_TAILS, MetricInfo
from biasvar._text.numbers import ABSENT, Rounded, first_decimal, number

MOST_DECIMALS = 5  # past which a change is written with an exponent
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
BASELINE_NAMES = {"ols": "least squares", "mle": "maximum likelihood", "firth": "Firth's estimate"}
_TRUTHS = {
    "ols": "the least-squares fit",
    "evidence": "the evidence fit, a ridge fit shrunk as the data suggest",
    "firth": "Firth's estimate",
    "ridge": "the ridge fit",
}
_SCALES = {"gaussian": "", "binomial": "the log odds of ", "poisson": "the log of the mean of "}


def simulated_losses(fit: TableFit, result: xr.DataTree) -> dict[MetricInfo, str]:
    """Return the two metrics of the simulation that the answer is about, each with its words."""
    metrics, of_predictions = catalogue.metrics(result), "pred_error" if fit.is_linear else "log_loss"
    return {metrics["mse"]: "coefficients", metrics[of_predictions]: "prediction at your rows"}


def simulated_gain(fit: TableFit, own: xr.Dataset, baseline: xr.Dataset, loss: MetricInfo) -> Gain:
    """Return a gain in one of those metrics. A log loss is measured from the least that the table's rows allow."""
    return gain(own, baseline, loss, float(fit.model.least_losses.mean()) if loss.name == "log_loss" else 0)


def coefficient_table(fit: TableFit, found: xr.Dataset, response: str) -> TextTable:
    """Return the table of every fit's coefficients, with standard errors and inflation factors."""
    heads, intercepts = [], []
    for kind in fit.model.unpenalised:
        heads += ["Firth" if kind == "firth" else BASELINE_NAMES[kind], "SE"]
        intercepts += [f"{kind}_intercept", f"{kind}_intercept_se"]
    rows: list[list[str | Rounded]] = [
        ["(intercept)", *(_cell(float(found[name])) for name in (*intercepts, "ridge_intercept")), ""]
    ]
    for name, *values, factor in estimates(found).itertuples():
        rows.append([name, *map(_cell, values), _cell(factor, 3)])
    note = (
        f"Ridge has {number(float(found['effective_df']), 3)} effective degrees of freedom, and a fit without a "
        f"penalty {fit.sample.rank:,}, besides the intercept. The variance inflation factor (VIF) is 1/(1 − R²) of an "
        "input on the others."
    )
    if np.isinf(found["vif"]).any():
        note += (
            " Where it is ∞, the data do not determine the coefficient: without a penalty, it is that of least norm "
            "on standardised inputs."
        )
    if not fit.is_linear:
        note += " The standard errors (SE) are from the Fisher information."
    elif fit.sample.spare_rows:
        note += " The standard errors (SE) are least squares', for independent noise of one variance."
    else:
        note += " No residual is left to give standard errors (SE)."
    return TextTable(
        title=f"Coefficients for {_SCALES[fit.model.family]}{response}, in the data's units",
        note=note,
        header=["input", *heads, f"ridge, α = {penalty(fit.alpha)}", "VIF"],
        rows=rows,
    )


def rule_table(fit: TableFit, found: xr.Dataset) -> TextTable:
    """Return the table of the α that each rule of a linear model chooses on the real response."""
    alphas, candidates = found["rule_alpha"].to_series(), fit.model.candidates
    note = (
        f"The advice follows {RULE_NAMES[fit.model.rule]}. The first five rules choose among {len(candidates)} values "
        f"from {candidates[0]:g} to {candidates[-1]:g}, each {number(candidates[1] / candidates[0], 3)} times the "
        "last, and kfold and holdout depend on how the rows are shuffled. The others are formulas. For inputs in "
        f"correlation form, as in most papers on them, divide each α by the {fit.sample.rows:,} rows."
    )
    if alphas.isna().any():
        note += f" A rule with {ABSENT} needs more rows than the table has."
    rows: list[list[str | Rounded]] = []
    for rule, alpha in alphas.items():
        shown = ABSENT if math.isnan(alpha) else Rounded(penalty(alpha))
        rows.append([RULE_NAMES[rule], rule, shown, _cell(fit.effective_df(alpha), 3)])
    return TextTable(
        title="The α of each rule, on your response",
        note=note,
        header=["rule", "by", "α", "effective degrees of freedom"],
        rows=rows,
        label_columns=2,
    )


def validation_table(fit: TableFit, found: xr.Dataset, response: str) -> TextTable:
    """Return the table of the cross-validated errors of the baseline and of tuned ridge, and their difference."""
    (baseline, ridge), name = cross_validation(found).to_numpy(), BASELINE_NAMES[fit.baseline]
    rows = {name: baseline[:2], "tuned ridge": ridge[:2], f"ridge less {name}": ridge[2:]}
    return TextTable(
        title=f"Cross-validated error in {response}",
        note=(
            "The standard errors treat the rows' errors as independent. They are not, since the fits share rows, "
            "so take them as a rough guide. They are often too small."
        ),
        header=["fit", "mean squared error" if fit.is_linear else "log loss", "standard error"],
        rows=[[name, _cell(value), _cell(error, 3)] for name, (value, error) in rows.items()],
    )


def simulation_table(
    fit: TableFit, result: xr.DataTree, truth: Levels, data: dict[str, xr.Dataset]
) -> TextTable:
    """Return the gains under one stand-in for the truth. `data` has each estimator's results in that cell."""
    baseline, losses = data[fit.baseline], simulated_losses(fit, result)
    rows: list[list[str | Rounded]] = []
    if fit.is_linear:  # only then does theory give the best α exactly
        rows.append(
            ["promised: α from the truth", *(_promise(data[FIXED], baseline, loss.name) for loss in losses)]
        )
    for name, own in data.items():
        if name not in (fit.baseline, FIXED):
            gains = (simulated_gain(fit, own, baseline, loss) for loss in losses)
            rows.append([f"achieved: {own.attrs['label']}", *map(with_interval, gains)])
    note = ""
    if fit.baseline == "mle" and (share := float(baseline["separation"])):
        note = f"The likelihood had no maximum in {percent(share)} of the data sets, which the changes leave out."
    noise = f", and σ = {truth['noise.sigma']:.3g}" if "noise.sigma" in truth else ""
    return TextTable(
        title=f"If the truth is {_TRUTHS[truth.get('truth.fit') or truth['scenario']]}{noise}",
        note=note,
        header=["change in error", *losses.values()],
        rows=rows,
    )


def _promise(path: xr.Dataset, baseline: xr.Dataset, loss: str) -> str:
    """Return the exact change in a loss at the best α on the path."""
    errors = path[f"{loss}_exact"]
    (change,) = _changes(1 - float(errors.min() / baseline[f"{loss}_exact"]))
    return f"{change}% (exact, α = {penalty(float(errors.idxmin()))})"


def with_interval(each: Gain) -> str:
    """Return a gain as a change in percent, with its interval in brackets."""
    if math.isnan(each.low):
        return f"{_changes(each.estimate)[0]}% ({HEAVY_TAILS})"
    change, low, high = _changes(each.estimate, each.high, each.low)
    return f"{change}% ({low} to {high})"


def _changes(*gains: float) -> list[str]:
    """Return gains as signed changes in the error, in percent, with at least the decimals that suit the first."""
    least = min(max(2 if abs(gains[0]) < 0.01 else 1, first_decimal(100 * gains[0])), MOST_DECIMALS)
    written = []
    for change in (-100 * each for each in gains):
        decimals = max(least, first_decimal(change))
        written.append(f"{change:+.1e}" if decimals > MOST_DECIMALS else f"{change:+,.{decimals}f}")
    return [text if each else "0" for text, each in zip(written, gains, strict=True)]


def penalty(alpha: float) -> str:
    """Return α to three digits, in a form that can be pasted into code."""
    return f"{float(f'{alpha:.3g}'):g}"


def _cell(value: float, digits: int = 4) -> str | Rounded:
    """Return a cell that holds a number, or the sign for one that is absent or infinite."""
    text = number(value, digits)
    return Rounded(text) if math.isfinite(value) else text
