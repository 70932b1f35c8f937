"""Judge the aims, and write the parts of the answer that are particular to a logistic or Poisson model."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from biasvar._assess.advice import LEVEL, Aim, gain, validated_gain
from biasvar._assess.answer import AIMS, Findings, advice_on, as_chosen, has_many_copies, truths_of
from biasvar._assess.least_squares import FOLDS, estimates
from biasvar._assess.likelihood import TUNING_FOLDS, LikelihoodFit, on_response
from biasvar._assess.tables import FIT_NAMES, achieved_row, cell
from biasvar._assess.wording import penalty, percent
from biasvar._results.document import Passage, TextTable
from biasvar._results.parts import config
from biasvar._results.verdicts import RunVerdict
from biasvar._text.numbers import number

# Counts are overdispersed if they vary more than this many times as much as Poisson's, and significantly so.
OVERDISPERSED, SIGNIFICANT = 1.5, 0.01
_LOSSES = {"mse": "coefficients", "log_loss": "prediction at your rows"}


def likelihood_findings(fit: LikelihoodFit, response: str, result: xr.DataTree) -> Findings:
    """Return what the real response and the simulation's `result` show of a logistic or Poisson model."""
    found, truths = on_response(fit, response), truths_of(result)
    overdispersion, copies = _overdispersion(fit), _copies(fit)
    coefficients, own_rows = (
        Aim(
            AIMS[aim],
            [gain(data["validation"], data[fit.baseline], loss) for _, data in truths],
            not (overdispersion or copies),
        )
        for aim, loss in zip(AIMS, _LOSSES, strict=False)
    )
    # Shrinking costs a little on most rows and saves much on a few, so ranks would speak against it even as it gains.
    validated = validated_gain(fit.held_out[fit.baseline], fit.held_out["ridge"], by_ranks=False)
    new_rows = Aim(AIMS["new_rows"], [validated], not copies)
    aims = as_chosen(
        [replace(coefficients, chances_of_losing=fit.chances_of_losing()), own_rows, new_rows], fit
    )
    return Findings(
        found=found,
        aims=aims,
        cautions=[copies, _separation(fit), overdispersion],
        advice=advice_on(aims, fit, found),
        fit=[
            Passage(heading="The fit", tables=[_coefficient_table(fit, found)], figure="trace"),
            _recipe(fit),
        ],
        validation=(
            f"Each of {FOLDS} parts of the rows in turn is held out and predicted from the others, on which the "
            "scaling and α are worked out anew. The error is the log loss. This takes the rows to be independent "
            "and like those that you will predict. A change is clear if the paired t test says so."
        ),
        simulation=(
            f"The truth is unknown, so each of two fits stands in for it in turn, with "
            f"{config(result)['replicates']:,} sets of new responses at your rows. The stand-ins are not bounds: the "
            "real truth can give a change "
            "outside their range. The coefficients' error is on the standardised scale, and that of prediction is "
            f"the log loss of a new response. Negative is better. Intervals are {LEVEL:.0%} and cover simulation "
            f"error only. Checks against exact theory: {RunVerdict.of(result).tally}."
        ),
        simulation_tables=[
            _simulation_table(level["scenario"], data, fit.baseline) for level, data in truths
        ],
        remark=_model(fit, response),
    )


def _copies(fit: LikelihoodFit) -> str:
    if not has_many_copies(fit.table):
        return ""
    return (
        f"The {fit.table.rows:,} rows are only {fit.table.distinct.rows:,} distinct ones. Copies make standard errors "
        "too small and mislead cross-validation, so there is no advice. Remove the copies, and run again."
    )


def _separation(fit: LikelihoodFit) -> str:
    if fit.baseline == "mle":
        return ""
    instead = "Ridge is compared with Firth's estimate instead, which is always finite."
    if fit.is_separated:
        return (
            "The likelihood has no maximum: some combination of the inputs predicts some of the responses perfectly "
            f"(separation). Any maximum likelihood estimate that a program prints is only where it stopped. {instead}"
        )
    return f"The likelihood has a maximum, but loses it when a tenth of the rows are held out (separation). {instead}"


def _overdispersion(fit: LikelihoodFit) -> str:
    from scipy import stats  # slow to load

    pearson, spare = fit.pearson(), fit.table.spare_rows
    if fit.loss.family != "poisson" or not spare:
        return ""
    if pearson < max(OVERDISPERSED * spare, stats.chi2.isf(SIGNIFICANT, spare)):
        return ""
    return (
        f"The counts vary {number(pearson / spare, 3)} times as much as Poisson's (Pearson's χ² over its degrees of "
        f"freedom), so the standard errors are about {number(math.sqrt(pearson / spare), 2)} times too small. The "
        "simulation draws Poisson counts, so it gives no advice. The cross-validation does not assume them."
    )


def _coefficient_table(fit: LikelihoodFit, found: xr.Dataset) -> TextTable:
    names = ("mle_intercept", "mle_intercept_se", "firth_intercept", "firth_intercept_se", "ridge_intercept")
    rows: list[tuple[Any, ...]] = [
        ("(intercept)", *(float(found[name]) for name in names)),
        *estimates(found).itertuples(),
    ]
    scale = "log odds" if fit.loss.family == "binomial" else "log of the mean"
    return TextTable(
        title=f"Coefficients for the {scale} of {found.attrs['response']}, in the data's units",
        note=(
            f"Ridge has {number(float(found['effective_df']), 3)} effective degrees of freedom, and the others "
            f"{fit.table.rank:,}, besides the intercept. The standard errors (SE) are from the Fisher information."
        ),
        header=["input", "maximum likelihood", "SE", "Firth", "SE", f"ridge, α = {penalty(fit.alpha)}"],
        rows=[[name, *map(cell, values)] for name, *values in rows],
    )


def _recipe(fit: LikelihoodFit) -> Passage:
    """Return the passage that says how to make the same fit in scikit-learn."""
    alpha = penalty(fit.alpha)
    model, strength = "LogisticRegression", f"C=1 / {alpha}"
    if fit.loss.family == "poisson":
        model, strength = "PoissonRegressor", f"alpha={alpha} / {fit.table.rows}"
    text = (
        f"On your own response, α by {TUNING_FOLDS}-fold cross-validation is {alpha}. Ridge minimises −ℓ + α‖θ‖²/2, "
        "on inputs that are centred and divided by their standard deviations (divisor n). The intercept is not "
        "penalised. In scikit-learn:"
    )
    code = [
        f"from sklearn.linear_model import {model}",
        "from sklearn.pipeline import make_pipeline",
        "from sklearn.preprocessing import StandardScaler",
        f'ridge = {model}({strength}, solver="newton-cholesky", tol=1e-8)',
        "model = make_pipeline(StandardScaler(), ridge)",
    ]
    return Passage(paragraphs=[text], code="\n".join(code))


def _simulation_table(truth: str, data: dict[str, xr.Dataset], baseline: str) -> TextTable:
    """Return the gains under one truth. `data` has each estimator's results in that cell."""
    note = ""
    if baseline == "mle" and (share := float(data["mle"]["separation"])):
        note = f"The likelihood had no maximum in {percent(share)} of the data sets, which the changes leave out."
    return TextTable(
        title=f"If the truth is {FIT_NAMES[truth]}",
        note=note,
        header=["change in error", *_LOSSES.values()],
        rows=[
            achieved_row(data[name], data[baseline], _LOSSES)
            for name in ("validation", "firth")
            if name != baseline
        ],
    )


def _model(fit: LikelihoodFit, response: str) -> str:
    if fit.loss.family == "poisson":
        return (
            "Model: Poisson, with a log link and no offset. If the rows differ in their exposure, give its "
            "logarithm as an input."
        )
    events = int(np.sum(fit.y))
    return (
        f"Model: logistic, for the chance that {response} is {fit.table.response.max():.15g}, as it is in {events:,} "
        f"rows. The rarer value has {number(min(events, len(fit.y) - events) / fit.table.rank, 2)} rows for each input."
    )
