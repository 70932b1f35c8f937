"""Judge each aim, and write the answer from its first line to its last.

Cautions come first, then the advice, the fit, the evidence for the advice, and an account of the data.
"""

from dataclasses import replace

import xarray as xr

from biasvar._assess.advice import LEVEL, Advice, Aim, Outcome, percent, recommendation, validated_gain
from biasvar._assess.fit import TableFit, cross_validation
from biasvar._assess.remarks import account, cautions
from biasvar._assess.study import RULE_LABELS, TUNED
from biasvar._assess.tables import (
    BASELINE_NAMES,
    RULE_NAMES,
    coefficient_table,
    penalty,
    rule_table,
    simulated_gain,
    simulated_losses,
    simulation_table,
    validation_table,
)
from biasvar._results.document import Passage
from biasvar._results.parts import Levels, cells, config, estimators
from biasvar._results.verdicts import RunVerdict, check_lines
from biasvar._tables import Table, names_a_frame

CHOLESKY_CONDITION = 1e10  # past this, scikit-learn's default solver loses the fit's digits


def judge_aims(fit: TableFit, result: xr.DataTree) -> dict[str, Aim]:
    """Return what tuned ridge gains for each aim: for two by the simulation's `result`, and for one on real rows."""
    coefficients, own_rows = (
        [simulated_gain(fit, data[TUNED], data[fit.baseline], loss) for _, data in _truths(result)]
        for loss in simulated_losses(fit, result)
    )
    # The simulation gives each copy of a row its own noise, and gives counts no more variance than Poisson's.
    is_realistic = not (fit.copies.are_many or fit.overdispersion > 1)
    validated = validated_gain(*fit.held_out_errors)
    # With few rows to spare, the baseline's held-out errors rise and fall together, and can all be small by luck.
    is_luck = fit.sample.has_few_spare_rows and validated.sign < 0
    is_leaky = fit.copies.are_many and not fit.counts_copies_once
    is_validated = fit.has_enough_folds and not (is_luck or is_leaky)
    aims = {
        "coefficients": Aim("the coefficients", coefficients, is_realistic, fit.chances_of_losing()),
        "own_rows": Aim("prediction at your rows", own_rows, is_realistic),
        "new_rows": Aim("prediction of new rows", [validated], is_validated),
    }
    if fit.alpha <= fit.model.candidates[0]:  # the ridge fit that would be advised has in effect no penalty
        aims |= {
            key: replace(aim, is_trusted=False) for key, aim in aims.items() if aim.advice is Advice.RIDGE
        }
    return aims


def write_answer(
    table: Table, fit: TableFit, found: xr.Dataset, result: xr.DataTree, aims: dict[str, Aim]
) -> list[Passage]:
    """Return the whole answer. `found` has the fit's numbers, and `result` is the simulation's."""
    response, (baseline, ridge) = str(table.response_name), fit.held_out_errors
    leading = cautions(table, fit)
    if failed := "; ".join(check_lines(result, "fail", 3)):
        leading.insert(
            0, f"Do not rely on these numbers: the simulation disagrees with exact theory. {failed}"
        )
    error = cross_validation(found).to_numpy()[-1, -1] / baseline.mean()
    source = "your DataFrame" if names_a_frame(table.source) else table.source
    return [
        *(Passage(paragraphs=[text], role="caution") for text in leading),
        Passage(paragraphs=[_advice(fit, aims)], role="recommendation"),
        Passage(
            paragraphs=[f"With {RULE_LABELS[fit.model.rule]}, against {BASELINE_NAMES[fit.baseline]}:"],
            items=[
                f"Coefficients (simulated): {aims['coefficients'].verdict}.",
                f"Prediction at your rows (simulated): {aims['own_rows'].verdict}.",
                f"Prediction of new rows (cross-validated): {aims['new_rows'].verdict} "
                f"(standard error {percent(error)}; better on {(ridge < baseline).sum():,} of {len(ridge):,} rows).",
            ],
        ),
        Passage(heading="The fit", tables=[coefficient_table(fit, found, response)], figure="trace"),
        _recipe(fit),
        *([Passage(tables=[rule_table(fit, found)])] if len(fit.model.rules) > 1 else []),
        Passage(
            heading="Cross-validation: new rows of your real response",
            paragraphs=[_how_validated(fit)],
            tables=[validation_table(fit, found, response)],
        ),
        Passage(
            heading="Simulation: new responses at your rows",
            paragraphs=[_how_simulated(fit, result)],
            tables=[simulation_table(fit, result, truth, data) for truth, data in _truths(result)],
        ),
        Passage(heading=f"The data, from {source}", items=account(table, fit)),
    ]


def _truths(result: xr.DataTree) -> list[tuple[Levels, dict[str, xr.Dataset]]]:
    """Return each cell of the study, which is one stand-in for the truth, with every estimator's results in it."""
    everyone = estimators(result)
    return [(cell, {name: data.sel(cell) for name, data in everyone.items()}) for cell in cells(result)]


def _advice(fit: TableFit, aims: dict[str, Aim]) -> str:
    """Return the advice for each aim, and say so if the chosen α is at an end of its grid."""
    alpha, baseline = f"α = {penalty(fit.alpha)}", BASELINE_NAMES[fit.baseline]
    # The figures are those of the rule, which chooses anew on each data set. A fixed α has quite other ones.
    ridge = f"ridge tuned by {RULE_NAMES[fit.model.rule]} (here {alpha} on standardised inputs)"
    text = recommendation(list(aims.values()), ridge, baseline)
    if fit.alpha <= fit.model.candidates[0]:
        text += f" On your response the rule chooses {alpha}, at which ridge is in effect unpenalised."
    if fit.alpha >= fit.model.candidates[-1]:
        text += f" At {alpha}, ridge in effect predicts the mean."
    if fit.sample.has_few_spare_rows and aims["new_rows"].outcome is Outcome.HURTS:
        text += f" With so few rows to spare, {baseline} can win the cross-validation by luck."
    if not fit.has_enough_folds:
        text += " The inputs are so nearly as many as the rows that holding rows out distorts the change on new rows."
    return text


def _recipe(fit: TableFit) -> Passage:
    """Return the passage that says how to make the same fit in scikit-learn."""
    sample, alpha, s = fit.sample, penalty(fit.alpha), fit.sample.singular_values
    weakest = s[-1] if len(s) == min(len(sample.names), sample.rows) else 0.0
    is_fragile = (s[0] ** 2 + fit.alpha) / (weakest**2 + fit.alpha) > CHOLESKY_CONDITION
    newton = 'solver="newton-cholesky", tol=1e-8'
    model, arguments = {
        "gaussian": ("Ridge", f"alpha={alpha}" + ', solver="svd"' * bool(is_fragile)),
        "binomial": ("LogisticRegression", f"C=1 / {alpha}, {newton}"),
        "poisson": ("PoissonRegressor", f"alpha={alpha} / {sample.rows}, {newton}"),
    }[fit.model.family]
    text = (
        f"On your own response, {RULE_LABELS[fit.model.rule]} is {alpha}. Ridge minimises "
        f"{'RSS + α‖θ‖²' if fit.is_linear else '−ℓ + α‖θ‖²/2'}, on inputs that are centred and divided by their "
        "standard deviations (divisor n). The response is not scaled, and the intercept is not penalised. "
        "In scikit-learn:"
    )
    code = [
        f"from sklearn.linear_model import {model}",
        "from sklearn.pipeline import make_pipeline",
        "from sklearn.preprocessing import StandardScaler",
        f"ridge = {model}({arguments})",
        "model = make_pipeline(StandardScaler(), ridge)",
    ]
    return Passage(paragraphs=[text], code="\n".join(code))


def _how_validated(fit: TableFit) -> str:
    """Return the paragraph that explains the cross-validation."""
    folds = len(set(fit.fold))
    held = f"Each of {folds} random parts of the rows" if folds < len(fit.fold) else "Each row"
    return (
        f"{held} in turn is held out and predicted from the others, on which the scaling and α are worked out anew. "
        "This assumes no model, but takes the rows to be independent and like those that you will predict. A "
        "held-out row can lie outside the others, so the change can differ widely from that at your own rows. "
        f"A change is clear if its {LEVEL:.0%} bootstrap interval over the rows leaves out 0."
    )


def _how_simulated(fit: TableFit, result: xr.DataTree) -> str:
    """Return the paragraph that explains the simulation."""
    stand_ins = "each of two fits stands in for it in turn"
    if fit.is_linear and fit.sample.has_few_spare_rows:
        stand_ins = "a ridge fit stands in for it (with so few rows to spare, least squares is too noisy to)"
    promise = (
        "The promised change takes knowing the truth; the others choose α from each data set, as you must. "
    )
    return (
        f"The truth is unknown, so {stand_ins}, with {config(result)['replicates']:,} sets of new "
        f"{'Gaussian noise' if fit.is_linear else 'responses'} on your rows. The stand-ins are not bounds: the real "
        "truth can give a change outside their range. The coefficients' error is on the standardised scale, and "
        "prediction is of a new response at your rows' own inputs, noise included. Negative is better. "
        f"{promise if fit.is_linear else ''}Intervals are {LEVEL:.0%} and cover simulation error only. "
        f"Checks against exact theory: {RunVerdict.of(result).tally}."
    )
