"""What the answer says about the data: the cautions that come before the advice, and the account that ends it."""

import math
import shlex

import numpy as np
import pandas as pd

from biasvar._assess.fit import TableFit, standard_errors
from biasvar._assess.models import are_counts, model_of
from biasvar._assess.sample import EXACT_FIT, Sample
from biasvar._tables import Table
from biasvar._text.numbers import counted, first_few, joined, number

MANY_ROWS = 0.2  # as a share of those that were read
MOST_EXCLUDED, MOST_LISTED = 10, 30
FEW_SPARE_ROWS = 10
HIGH_INFLATION = 10.0
ROUNDING_INFLATION = 1e20

_POISSON = "If it is one, run again with --family poisson (in Python, family=)."


def cautions(table: Table, fit: TableFit) -> list[str]:
    """Return what the reader must know before trusting the advice."""
    found = [
        _lost_rows(table),
        _repeated_rows(fit),
        _impossible_fits(fit, str(table.response_name)),
        _separation(fit),
        _overdispersion(fit),
        _missing_codes(table),
    ]
    return [text for text in found if text]


def _lost_rows(table: Table) -> str:
    """Return a caution if many rows were dropped, with the flag that would keep most of them."""
    if table.dropped_rows < MANY_ROWS * table.rows_read:
        return ""
    text = f"Only {table.rows_kept:,} of {table.rows_read:,} rows are used, because the others lack a value"
    costly = table.costly_inputs
    if culprits := [*costly, *(gap for gap in table.gaps if gap.is_response)]:
        culprits.sort(key=lambda gap: -gap.missing)
        text += f": {joined(f'{gap.column} lacks {gap.missing:,}' for gap in culprits)}"
    text += ". The rows that are left may not be typical."
    if costly:
        names = [gap.column for gap in costly]
        fix = (
            f"--exclude {shlex.join(names)}"
            if len(names) <= MOST_EXCLUDED
            else "those inputs under --exclude"
        )
        text += f" To keep {costly[-1].rows_without:,} rows, run again with {fix} (in Python, exclude=)."
    return text


def _repeated_rows(fit: TableFit) -> str:
    """Return a caution if many rows are copies, with an example of what they do to a standard error."""
    sample, distinct = fit.sample, fit.copies.distinct
    if not fit.copies.are_many:
        return ""
    text = f"The {sample.rows:,} rows are only {distinct.rows:,} distinct ones. Copies make standard errors too small"
    if not fit.counts_copies_once:
        return (
            f"{text} and mislead cross-validation, so there is no advice. Remove the copies, and run again."
        )
    printed, honest = (
        standard_errors(model, model.coefficients({"kind": fit.baseline})[0])[1:]
        for model in (fit.model, model_of(distinct, fit.model.family))
    )
    for at in np.flatnonzero(np.isfinite(honest))[:1]:
        text += (
            f": on the distinct rows, that of {sample.names[at]} is {number(honest[at], 3)} "
            f"and not {number(printed[at], 3)}"
        )
    return (
        f"{text}. The choice of α and the cross-validation count each row once. The simulation counts all, so it "
        "gives no advice. Remove the copies, and run again."
    )


def _impossible_fits(fit: TableFit, response: str) -> str:
    """Return a caution if the response looks binary or like counts, and least squares' fits leave its range."""
    if not fit.is_linear:
        return ""
    y, fitted = fit.model.y, fit.model.eta(fit.coefficients["ols"])
    blur, fits = EXACT_FIT * y.std(), f"of least squares' {len(y):,} fits"
    if len(set(y)) == 2:
        outside = ((fitted < y.min() - blur) | (fitted > y.max() + blur)).sum()
        text = f"{response} has two values, and {outside:,} {fits} lie outside them."
        return f"{text} For a logistic model, leave out --family (in Python, family=)." if outside else ""
    if are_counts(y) and (negative := (fitted < -blur).sum()):
        return f"{response} looks like a count, and {negative:,} {fits} are negative. {_POISSON}"
    return ""


def _separation(fit: TableFit) -> str:
    """Return a caution if Firth's estimate had to take the place of maximum likelihood."""
    if fit.baseline != "firth":
        return ""
    instead = "Ridge is compared with Firth's estimate instead, which is always finite."
    if np.isnan(fit.coefficients["mle"]).any():
        return (
            "The likelihood has no maximum: some combination of the inputs predicts some of the responses perfectly "
            f"(separation). Any maximum likelihood estimate that a program prints is only where it stopped. {instead}"
        )
    return f"The likelihood has a maximum, but loses it when some rows are held out (separation). {instead}"


def _overdispersion(fit: TableFit) -> str:
    """Return a caution if counts vary far more about the baseline's fit than Poisson counts would."""
    if (ratio := fit.overdispersion) == 1:
        return ""
    return (
        f"The counts vary {number(ratio, 3)} times as much as Poisson's (Pearson's χ² over its degrees of freedom), "
        f"so the standard errors are quasi-Poisson ones, {number(math.sqrt(ratio), 2)} times as large. The "
        "simulation draws Poisson counts, so it gives no advice. The cross-validation does not assume them."
    )


def _missing_codes(table: Table) -> str:
    """Return a caution if a value such as -999 is used as a number."""
    if not (codes := table.missing_codes):
        return ""
    places = joined(f"{each.value:.15g} in {each.column} ({counted(each.count, 'row')})" for each in codes)
    values = " ".join(dict.fromkeys(f"{each.value:.15g}" for each in codes))
    return (
        f"What looks like a code for a missing value is used as a number: {places}. If it is one, run again with "
        f'--na-values {values} --missing drop (in Python, na_values= and missing="drop"). '
        "That holds for every column."
    )


def account(table: Table, fit: TableFit) -> list[str]:
    """Return remarks on which rows and columns were used, on their collinearity, and on the model."""
    rows = f"Rows: {table.rows_kept:,}"
    if table.dropped_rows:
        rows += f", after dropping {table.dropped_rows:,} with missing values"
        if table.gaps:
            rows += f": {joined(f'{gap.column} lacks {gap.missing:,}' for gap in table.gaps)}"
    rest = " The table of coefficients has them all." if len(table.names) > MOST_LISTED else ""
    remarks = [f"{rows}.", f"Inputs ({len(table.names):,}): {first_few(table.names, MOST_LISTED)}.{rest}"]
    if coding := table.response_coding:
        remarks.append(
            f"Response: 1 where {coding.column} is {coding.levels[0]}, and 0 where it is {coding.baseline}."
        )
    if baselines := [f"{each.column}={each.baseline}" for each in table.codings if each is not coding]:
        remarks.append(
            f"Coded: each level's coefficient is its difference from {joined(baselines, MOST_LISTED)}."
        )
    by_reason: dict[str, list[str]] = {}
    for name, reason in table.left_out.items():
        by_reason.setdefault(reason, []).append(name)
    remarks += [f"Left out: {', '.join(names)} ({reason})." for reason, names in by_reason.items()]
    if fit.copies.count and fit.counts_copies_once:
        remarks.append(f"Repeated: {counted(fit.copies.count, 'row')}, which cross-validation leaves out.")
    return [*remarks, *_collinearity(fit.sample), _model(table, fit)]


def _collinearity(sample: Sample) -> list[str]:
    """Return remarks on the inputs that are exactly or nearly combinations of others."""
    undetermined = (
        "The data cannot tell their coefficients apart, so a fit without a penalty is the one of least norm, "
        "and the coefficients' error leaves out what the data cannot determine."
    )
    if not sample.spare_rows and len(sample.names) >= sample.rows:
        return [f"Collinear: the inputs as a whole, since there are no more rows than inputs. {undetermined}"]
    groups = sample.exact_groups
    remarks = [f"Exactly collinear: {'; '.join(map(', '.join, groups))}. {undetermined}"] if groups else []
    factors = pd.Series(sample.inflation_factors, sample.names).sort_values(ascending=False, kind="stable")
    near = factors[factors.between(HIGH_INFLATION, float("inf"), inclusive="neither")]
    if len(near):
        listed = first_few([f"{name} ({number(factor, 3)})" for name, factor in near.items()], MOST_LISTED)
        remarks.append(f"Nearly collinear, with variance inflation factors: {listed}.")
    if near.max() > ROUNDING_INFLATION:
        remarks.append(
            "The first of those differs from a combination of the others only by rounding, which makes "
            "unpenalised coefficients meaningless. Leave it out."
        )
    return remarks


def _model(table: Table, fit: TableFit) -> str:
    """Return the remark on the response's distribution."""
    sample, y = fit.sample, fit.model.y
    if fit.is_linear:
        return _noise(sample)
    if fit.model.family == "poisson":
        return (
            "Model: Poisson, with a log link and no offset. If the rows differ in their exposure, give its "
            "logarithm as an input. Changes in prediction error are shares of the deviance."
        )
    event = table.response_coding.levels[0] if table.response_coding else f"{sample.response.max():.15g}"
    events = int(y.sum())
    return (
        f"Model: logistic, for the chance that {table.response_name} is {event}, as it is in {events:,} rows. "
        f"The rarer value has {number(min(events, len(y) - events) / sample.rank, 2)} rows for each input."
    )


def _noise(sample: Sample) -> str:
    """Return the remark on the noise of a linear model."""
    text = "Noise: unknown, since least squares fits these rows exactly."
    if sample.spare_rows:
        rough = (
            ", so few that it and every figure above are rough" if sample.spare_rows < FEW_SPARE_ROWS else ""
        )
        text = (
            f"Noise: σ = {number(sample.sigma)}, from the residuals of least squares, with "
            f"{counted(sample.spare_rows, 'degree')} of freedom{rough}."
        )
    if sample.has_few_spare_rows:
        text += (
            " The simulation's values of σ are the evidence's estimate, which can be far too low, and the "
            "cross-validation error, which tends to be too high. At new inputs, prediction errors can be much "
            "larger than at your rows'."
        )
    if are_counts(sample.response) and len(set(sample.response)) > 2:
        text += f" The response could be a count. {_POISSON}"
    return text
