"""The answer, from its first line to its last."""

import xarray as xr

from biasvar._assess import answer_tables as tables
from biasvar._assess.account import account
from biasvar._assess.cautions import cautions
from biasvar._assess.fit import TableFit
from biasvar._assess.gains import LEVEL, gain, validated_gain
from biasvar._assess.numerals import penalty, percent
from biasvar._assess.observed import cross_validation
from biasvar._assess.omitted import Omitted
from biasvar._assess.verdicts import Aim, recommendation
from biasvar._reading.answer import AnswerPassage
from biasvar._reading.findings import RunVerdict
from biasvar._reading.parts import cells, config, estimators
from biasvar._tables import Table, names_a_frame

CHOLESKY_CONDITION = 1e10  # past this, scikit-learn's default solver loses the fit's digits


def answer(
    result: xr.DataTree, table: Table, fit: TableFit, found: xr.Dataset, omitted: list[Omitted]
) -> list[AnswerPassage]:
    """`result` is the simulation's, and `found` has the numbers from the real response."""
    everyone = estimators(result)
    truths = [(cell, {name: data.sel(cell) for name, data in everyone.items()}) for cell in cells(result)]
    label = everyone["validation"].attrs["label"]
    coefficients, own_rows = (
        Aim(name, [gain(data["validation"], data["ols"], loss) for _, data in truths])
        for loss, name in (("mse", "the coefficients"), ("pred_error", "prediction at your rows"))
    )
    validated, error = validated_gain(cross_validation(found), fit.rows)
    new_rows = Aim("prediction of new rows", [validated])
    source = "your DataFrame" if names_a_frame(table.source) else table.source
    return [
        *(AnswerPassage(paragraphs=[text], role="caution") for text in cautions(result, table, fit, omitted)),
        AnswerPassage(
            paragraphs=[recommendation([coefficients, own_rows, new_rows], fit)], role="recommendation"
        ),
        AnswerPassage(
            paragraphs=[f"With {label}, against least squares:"],
            items=[
                f"Coefficients (simulated): {coefficients.verdict}.",
                f"Prediction at your rows (simulated): {own_rows.verdict}.",
                f"Prediction of new rows (cross-validated): {new_rows.verdict} (standard error {percent(error)}).",
            ],
        ),
        AnswerPassage(heading="The fit", tables=[tables.coefficients(fit, found)], figure="trace"),
        _recipe(fit, label),
        AnswerPassage(tables=[tables.rules(fit, found)]),
        AnswerPassage(
            heading="Cross-validation: new rows of your real response",
            paragraphs=[_how_validated(found, fit, label)],
            tables=[tables.held_out_errors(found)],
        ),
        AnswerPassage(
            heading="Simulation: new noise at your rows",
            paragraphs=[_how_simulated(result)],
            tables=[tables.simulated(cell, data) for cell, data in truths],
        ),
        AnswerPassage(heading=f"The data, from {source}", items=account(table, fit, found, omitted)),
    ]


def _recipe(fit: TableFit, label: str) -> AnswerPassage:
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
    return AnswerPassage(paragraphs=[text], code="\n".join(code))


def _how_validated(found: xr.Dataset, fit: TableFit, label: str) -> str:
    folds = int(found["fold"].max()) + 1
    held = "Each row in turn" if folds == fit.rows else f"Each of {folds} random parts of the rows in turn"
    fewer = (
        " Each fit lacks a tenth of the rows, which can distort the change greatly where the inputs are nearly as "
        "many as the rows."
    )
    return (
        f"{held} is held out and predicted from the others, on which the scaling and {label} are worked out anew. "
        "This assumes no model, but takes the rows to be independent and like those that you will predict. A "
        "held-out row can lie outside the others, so the change can differ widely from that at your own rows."
    ) + ("" if folds == fit.rows else fewer)


def _how_simulated(result: xr.DataTree) -> str:
    return (
        "The truth is unknown, so each of two fits stands in for it in turn, with "
        f"{config(result)['replicates']:,} sets of new Gaussian noise on your rows. They are not bounds: the "
        "real truth can give a change outside their range. The coefficients' error is on the "
        "standardised scale, and prediction is of a new response at your rows' own inputs, noise included. "
        "Negative is better. The promised change takes knowing the truth; the others choose α from each data set, "
        f"as you must. Intervals are {LEVEL:.0%} and cover simulation error only. "
        f"Checks against exact theory: {RunVerdict.of(result).tally}."
    )
