"""Write the answer, from its first line to its last.

Cautions come first, then the advice, the fit, the evidence for the advice, and an account of the data.
`Findings` holds all that depends on the model. Those of least squares are here, and the others in `likelihood_answer`.
"""

import math
import shlex
from dataclasses import dataclass, replace

import xarray as xr

from biasvar._assess.advice import LEVEL, Advice, Aim, Outcome, gain, recommendation, validated_gain
from biasvar._assess.least_squares import (
    EXACT_FIT,
    TableFit,
    cross_validation,
    exact_groups,
    held_out_losses,
    on_response,
    standard_errors,
)
from biasvar._assess.likelihood import LikelihoodFit, are_counts
from biasvar._assess.tables import (
    RULE_NAMES,
    baseline_name,
    coefficient_table,
    rule_table,
    simulation_table,
    validation_table,
)
from biasvar._assess.wording import penalty, percent
from biasvar._results.document import Passage, TextTable
from biasvar._results.parts import Levels, cells, config, estimators
from biasvar._results.verdicts import RunVerdict, check_lines
from biasvar._tables import Table, names_a_frame
from biasvar._text.numbers import counted, first_few, joined, number

CHOLESKY_CONDITION = 1e10  # past this, scikit-learn's default solver loses the fit's digits

AIMS = {
    "coefficients": "the coefficients",
    "own_rows": "prediction at your rows",
    "new_rows": "prediction of new rows",
}

MANY_ROWS = 0.2  # as a share of those that were read
MANY_COPIES = 0.1  # as a share of the rows
MOST_EXCLUDED = 10

LISTED = 30
FEW_SPARE_ROWS = 10
HIGH_INFLATION = 10.0
ROUNDING_INFLATION = 1e20

_POISSON = "If it is one, run again with --family poisson (in Python, family=)."


@dataclass(frozen=True, kw_only=True)
class Findings:
    """These are the parts of an answer that depend on the model. A caution may be empty."""

    found: xr.Dataset  # the numbers from the real response
    aims: list[Aim]
    cautions: list[str]
    advice: str
    fit: list[Passage]
    validation: str  # how it was done
    simulation: str
    simulation_tables: list[TextTable]
    remark: str  # the last of those on the data


def least_squares_findings(fit: TableFit, response: str, result: xr.DataTree) -> Findings:
    """Return what the real response and the simulation's `result` show of a linear model."""
    found, label = on_response(fit, response), estimators(result)["validation"].attrs["label"]
    aims = _judge_aims(result, fit, found)
    advice = advice_on(aims, fit, found)
    if fit.has_few_spare_rows and aims[-1].outcome is Outcome.HURTS:
        advice += " With so few rows to spare, least squares can win the cross-validation by luck."
    return Findings(
        found=found,
        aims=aims,
        cautions=[_repeated_rows(fit), _impossible_fits(fit, response)],
        advice=advice,
        fit=[
            Passage(heading="The fit", tables=[coefficient_table(fit, found)], figure="trace"),
            _recipe(fit, label),
            Passage(tables=[rule_table(fit, found)]),
        ],
        validation=_how_validated(found, fit, label),
        simulation=_how_simulated(result, fit),
        simulation_tables=[simulation_table(cell, data) for cell, data in truths_of(result)],
        remark=_noise(fit),
    )


def _judge_aims(result: xr.DataTree, fit: TableFit, found: xr.Dataset) -> list[Aim]:
    """Return what tuned ridge gains for each of `AIMS`: two by simulation, and the last by cross-validation."""
    truths = [data for _, data in truths_of(result)]
    simulated = [
        # The simulation gives each copy of a row its own noise, which the real copies did not get.
        Aim(
            AIMS[aim],
            [gain(data["validation"], data["ols"], loss) for data in truths],
            not has_many_copies(fit),
        )
        for aim, loss in (("coefficients", "mse"), ("own_rows", "pred_error"))
    ]
    simulated[0] = replace(simulated[0], chances_of_losing=fit.chances_of_losing())
    validated = validated_gain(*held_out_losses(found))
    # With few rows to spare, least squares' held-out errors rise and fall together, and can all be small by luck.
    is_luck = fit.has_few_spare_rows and validated.sign < 0
    return as_chosen([*simulated, Aim(AIMS["new_rows"], [validated], not is_luck)], fit)


def as_chosen(aims: list[Aim], fit: TableFit | LikelihoodFit) -> list[Aim]:
    """Return the aims without any advice for ridge, if on the real response it has in effect no penalty."""
    if fit.alpha <= fit.candidates[0]:
        return [replace(aim, is_trusted=False) if aim.advice is Advice.RIDGE else aim for aim in aims]
    return aims


def write_answer(result: xr.DataTree, table: Table, fit: TableFit, findings: Findings) -> list[Passage]:
    """Return the whole answer. `result` is the simulation's."""
    found, (coefficients, own_rows, new_rows) = findings.found, findings.aims
    label = estimators(result)["validation"].attrs["label"]
    baseline, ridge = held_out_losses(found)
    error = cross_validation(found).to_numpy()[-1, -1] / baseline.mean()
    cautions = [_failed_checks(result), _lost_rows(table), *findings.cautions, _missing_codes(table)]
    wins = f"better on {(ridge < baseline).sum():,} of {len(ridge):,} rows"
    source = "your DataFrame" if names_a_frame(table.source) else table.source
    return [
        *(Passage(paragraphs=[text], role="caution") for text in cautions if text),
        Passage(paragraphs=[findings.advice], role="recommendation"),
        Passage(
            paragraphs=[f"With {label}, against {baseline_name(found)}:"],
            items=[
                f"Coefficients (simulated): {coefficients.verdict}.",
                f"Prediction at your rows (simulated): {own_rows.verdict}.",
                f"Prediction of new rows (cross-validated): {new_rows.verdict} "
                f"(standard error {percent(error)}; {wins}).",
            ],
        ),
        *findings.fit,
        Passage(
            heading="Cross-validation: new rows of your real response",
            paragraphs=[findings.validation],
            tables=[validation_table(found)],
        ),
        Passage(
            heading="Simulation: new responses at your rows",
            paragraphs=[findings.simulation],
            tables=findings.simulation_tables,
        ),
        Passage(heading=f"The data, from {source}", items=[*account(table, fit, found), findings.remark]),
    ]


def truths_of(result: xr.DataTree) -> list[tuple[Levels, dict[str, xr.Dataset]]]:
    """Return each cell of the study, which is one stand-in for the truth, with every estimator's results in it."""
    everyone = estimators(result)
    return [(cell, {name: data.sel(cell) for name, data in everyone.items()}) for cell in cells(result)]


def advice_on(aims: list[Aim], fit: TableFit | LikelihoodFit, found: xr.Dataset) -> str:
    """Return the advice for each aim, and say so if the chosen α is at an end of its grid."""
    # The figures are those of the rule, which chooses anew on each data set. A fixed α has quite other ones.
    alpha, rule = f"α = {penalty(fit.alpha)}", RULE_NAMES[found.attrs["chosen_by"]]
    text = recommendation(
        aims, f"ridge tuned by {rule} (here {alpha} on standardised inputs)", baseline_name(found)
    )
    if fit.alpha <= fit.candidates[0]:
        plain = "unpenalised" if "mle" in found else "least squares"
        text += f" On your response the rule chooses {alpha}, at which ridge is in effect {plain}."
    if fit.alpha >= fit.candidates[-1]:
        text += f" At {alpha}, ridge in effect predicts the mean."
    return text


def _recipe(fit: TableFit, label: str) -> Passage:
    """Return the passage that says how to make the same fit in scikit-learn."""
    s = fit.singular_values
    weakest = s[-1] if len(s) == min(len(fit.names), fit.rows) else 0.0
    fragile = (s[0] ** 2 + fit.alpha) / (weakest**2 + fit.alpha) > CHOLESKY_CONDITION
    solver = ', solver="svd"' if fragile else ""
    text = (
        f"On your own response, {label} is {penalty(fit.alpha)}. It applies to inputs that are centred and "
        "divided by their standard deviations (divisor n). The response is not scaled, and the intercept is not "
        "penalised. In scikit-learn:"
    )
    code = [
        "from sklearn.linear_model import Ridge",
        "from sklearn.pipeline import make_pipeline",
        "from sklearn.preprocessing import StandardScaler",
        f"model = make_pipeline(StandardScaler(), Ridge(alpha={penalty(fit.alpha)}{solver}))",
    ]
    return Passage(paragraphs=[text], code="\n".join(code))


def _how_validated(found: xr.Dataset, fit: TableFit, label: str) -> str:
    folds = int(found["fold"].max()) + 1
    held = (
        "Each row in turn"
        if folds == fit.distinct.rows
        else f"Each of {folds} random parts of the rows in turn"
    )
    fewer = (
        " Each fit lacks a tenth of the rows, which can distort the change greatly where the inputs are nearly as "
        "many as the rows."
    )
    return (
        f"{held} is held out and predicted from the others, on which the scaling and {label} are worked out anew. "
        "This assumes no model, but takes the rows to be independent and like those that you will predict. A "
        "held-out row can lie outside the others, so the change can differ widely from that at your own rows. "
        "A change is clear if the signed-rank test of the rows' squared errors agrees with it."
    ) + ("" if folds == fit.distinct.rows else fewer)


def _how_simulated(result: xr.DataTree, fit: TableFit) -> str:
    stand_ins = "each of two fits stands in for it in turn"
    if fit.has_few_spare_rows:
        stand_ins = "a ridge fit stands in for it (with so few rows to spare, least squares is too noisy to)"
    return (
        f"The truth is unknown, so {stand_ins}, with "
        f"{config(result)['replicates']:,} sets of new Gaussian noise on your rows. The stand-ins are not bounds: the "
        "real truth can give a change outside their range. The coefficients' error is on the "
        "standardised scale, and prediction is of a new response at your rows' own inputs, noise included. "
        "Negative is better. The promised change takes knowing the truth; the others choose α from each data set, "
        f"as you must. Intervals are {LEVEL:.0%} and cover simulation error only. "
        f"Checks against exact theory: {RunVerdict.of(result).tally}."
    )


def _impossible_fits(fit: TableFit, response: str) -> str:
    """Return a caution if the response looks binary or like counts, and least squares' fits leave its range."""
    y, (intercept, slopes) = fit.response, fit.in_table_units(0)
    fitted, blur = intercept + fit.inputs @ slopes, EXACT_FIT * y.std()
    if len(set(y)) == 2:
        outside = ((fitted < y.min() - blur) | (fitted > y.max() + blur)).sum()
        text = f"{response} has two values, and {outside:,} of least squares' {fit.rows:,} fits lie outside them."
        return f"{text} For a logistic model, leave out --family (in Python, family=)." if outside else ""
    if are_counts(y) and (negative := (fitted < -blur).sum()):
        return (
            f"{response} looks like a count, and {negative:,} of least squares' {fit.rows:,} fits are negative. "
            f"{_POISSON}"
        )
    return ""


def _failed_checks(result: xr.DataTree) -> str:
    if not (failed := check_lines(result, "fail", 3)):
        return ""
    return f"Do not rely on these numbers: the simulation disagrees with exact theory. {'; '.join(failed)}"


def _lost_rows(table: Table) -> str:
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


def has_many_copies(fit: TableFit) -> bool:
    return fit.rows - fit.distinct.rows >= MANY_COPIES * fit.rows


def _repeated_rows(fit: TableFit) -> str:
    if not has_many_copies(fit):
        return ""
    text = f"The {fit.rows:,} rows are only {fit.distinct.rows:,} distinct ones. Copies make standard errors too small"
    for name, printed, honest in zip(
        fit.names, standard_errors(fit), standard_errors(fit.distinct), strict=True
    ):
        if math.isfinite(honest):
            text += (
                f": on the distinct rows, that of {name} is {number(honest, 3)} and not {number(printed, 3)}"
            )
            break
    return (
        f"{text}. The choice of α and the cross-validation count each row once. The simulation counts all, so it "
        "gives no advice. Remove the copies, and run again."
    )


def _missing_codes(table: Table) -> str:
    if not (codes := table.missing_codes):
        return ""
    places = joined(f"{each.value:.15g} in {each.column} ({counted(each.count, 'row')})" for each in codes)
    values = " ".join(dict.fromkeys(f"{each.value:.15g}" for each in codes))
    return (
        f"What looks like a code for a missing value is used as a number: {places}. If it is one, run again with "
        f'--na-values {values} --missing drop (in Python, na_values= and missing="drop"). '
        "That holds for every column."
    )


def account(table: Table, fit: TableFit, found: xr.Dataset) -> list[str]:
    """Return remarks on which rows and columns were used, and on their collinearity."""
    rest = " The table of coefficients has them all." if len(fit.names) > LISTED else ""
    remarks = [_rows(table), f"Inputs ({len(fit.names):,}): {first_few(fit.names, LISTED)}.{rest}"]
    if table.codings:
        baselines = joined((f"{each.column}={each.baseline}" for each in table.codings), LISTED)
        remarks.append(f"Coded: each level's coefficient is its difference from {baselines}.")
    by_reason: dict[str, list[str]] = {}
    for name, reason in table.left_out.items():
        by_reason.setdefault(reason, []).append(name)
    remarks += [f"Left out: {', '.join(names)} ({reason})." for reason, names in by_reason.items()]
    if "is_copy" in found and fit.copies:
        remarks.append(
            f"Repeated: {counted(fit.rows - fit.distinct.rows, 'row')}, which cross-validation leaves out."
        )
    return [*remarks, *_collinearity(fit, found)]


def _rows(table: Table) -> str:
    if not table.dropped_rows:
        return f"Rows: {table.rows_kept:,}."
    lacking = joined(f"{gap.column} lacks {gap.missing:,}" for gap in table.gaps) if table.gaps else ""
    dropped = f"Rows: {table.rows_kept:,}, after dropping {table.dropped_rows:,} with missing values"
    return f"{dropped}: {lacking}." if lacking else f"{dropped}."


def _collinearity(fit: TableFit, found: xr.Dataset) -> list[str]:
    undetermined = (
        "The data cannot tell their coefficients apart, so a fit without a penalty is the one of least norm, "
        "and the coefficients' error leaves out what the data cannot determine."
    )
    if not fit.spare_rows and len(fit.names) >= fit.rows:
        return [f"Collinear: the inputs as a whole, since there are no more rows than inputs. {undetermined}"]
    groups = exact_groups(fit)
    remarks = [f"Exactly collinear: {'; '.join(map(', '.join, groups))}. {undetermined}"] if groups else []
    factors = found["vif"].to_series().sort_values(ascending=False, kind="stable")
    near = factors[factors.between(HIGH_INFLATION, float("inf"), inclusive="neither")]
    if len(near):
        listed = first_few([f"{name} ({number(factor, 3)})" for name, factor in near.items()], LISTED)
        remarks.append(f"Nearly collinear, with variance inflation factors: {listed}.")
    if near.max() > ROUNDING_INFLATION:
        remarks.append(
            "The first of those differs from a combination of the others only by rounding, which makes "
            "unpenalised coefficients meaningless. Leave it out."
        )
    return remarks


def _noise(fit: TableFit) -> str:
    text = "Noise: unknown, since least squares fits these rows exactly."
    if fit.spare_rows:
        rough = ", so few that it and every figure above are rough" if fit.spare_rows < FEW_SPARE_ROWS else ""
        text = (
            f"Noise: σ = {number(fit.sigma)}, from the residuals of least squares, with "
            f"{counted(fit.spare_rows, 'degree')} of freedom{rough}."
        )
    if fit.has_few_spare_rows:
        text += (
            " The simulation's values of σ are the evidence's estimate, which can be far too low, and the "
            "cross-validation error, which tends to be too high. At new inputs, prediction errors can be much "
            "larger than at your rows'."
        )
    if are_counts(fit.response) and len(set(fit.response)) > 2:
        text += f" The response could be a count. {_POISSON}"
    return text
