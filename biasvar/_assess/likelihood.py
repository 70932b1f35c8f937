"""Fit a logistic or Poisson model to the table's real response, in three ways, and cross-validate them.

The fits are the study's own estimators: maximum likelihood, Firth's estimator, and ridge tuned by folds. What depends
on the inputs alone, such as their collinearity, comes from the least-squares `TableFit`.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from biasvar._assess.least_squares import FOLDS, TableFit, inflation_factors, rounded, whole_decades
from biasvar._assess.posterior import chances_of_losing
from biasvar._data.loss import BinomialLoss, LogLoss, PoissonLoss
from biasvar._data.streams import generator
from biasvar._errors import InputError
from biasvar._estimators import Batch, Context, Designs, Fits
from biasvar._estimators.filters import MARGIN
from biasvar._estimators.likelihood.estimators import Firth, MaximumLikelihood, prepare_ridge
from biasvar._estimators.ridge import Ridge
from biasvar._estimators.spec import Tune
from biasvar._estimators.tuning import tuned
from biasvar._schema import Array
from biasvar._tables import Table, varies

LOSSES: dict[str, LogLoss] = {"binomial": BinomialLoss(), "poisson": PoissonLoss()}
TUNING_FOLDS = 5
CANDIDATES_PER_DECADE = 3
# Cross-validation sets rows aside twice, and what is left must still have an event.
MIN_EVENTS, MIN_ROWS = 3, 10
_RIDGE = Ridge.model_validate({"kind": "ridge"})
_LEAST_SQUARES = "use --family gaussian (in Python, family=) for least squares"


@dataclass(frozen=True, kw_only=True)
class LikelihoodFit:
    """These are the fits to a binary response or to counts, on standardised inputs and with a free intercept."""

    table: TableFit
    loss: LogLoss
    y: Array
    candidates: Array
    alpha: float
    # By estimator, the intercept and then the slopes. They are NaN where the likelihood has no maximum.
    coefficients: dict[str, Array]
    trace: Array  # ridge's slopes at each candidate
    fold: Array
    held_out: dict[
        str, Array
    ]  # by estimator, the log loss on each row of the fit that was made without its fold

    @property
    def is_separated(self) -> bool:
        return bool(np.isnan(self.coefficients["mle"]).any())

    @property
    def baseline(self) -> str:
        """Return "mle" if it exists on the table and in every fold, and otherwise "firth"."""
        return "firth" if self.is_separated or np.isnan(self.held_out["mle"]).any() else "mle"

    def eta(self, name: str) -> Array:
        return (
            _standardised(self.table.inputs, self.table.inputs) @ self.coefficients[name][1:]
            + self.coefficients[name][0]
        )

    def information(self, name: str) -> tuple[Array, Array, Array, float]:
        """Return the Fisher information at this fit, with the intercept made orthogonal to the slopes.

        That is the singular values and directions of the weighted, centred inputs, their centre, and the total weight.
        """
        weights = self.loss.residual_and_variance(self.y, self.eta(name))[1]
        x = _standardised(self.table.inputs, self.table.inputs)
        centre = weights @ x / weights.sum()
        _, s, directions = np.linalg.svd((x - centre) * np.sqrt(weights)[:, None], full_matrices=False)
        return s[: self.table.rank], directions[: self.table.rank].T, centre, float(weights.sum())

    def in_table_units(self, name: str) -> Array:
        """Return a fit's intercept and slopes, for the inputs as the table has them."""
        slopes = self.coefficients[name][1:] / self.table.inputs.std(axis=0)
        return np.append(self.coefficients[name][0] - self.table.inputs.mean(axis=0) @ slopes, slopes)

    def standard_errors(self, name: str) -> Array:
        """Return the roots of the diagonal of (ΦᵀWΦ)⁻¹ for `in_table_units`, with NaN for what the data leave open."""
        if name == "mle" and self.is_separated:
            return self.coefficients[name]
        s, directions, centre, total = self.information(name)
        mean, spread = self.table.inputs.mean(axis=0), self.table.inputs.std(axis=0)
        is_open = np.isinf(inflation_factors(self.table))
        intercept = 1 / total + np.sum(((centre + mean / spread) @ directions / s) ** 2)
        slopes = np.sum((directions / s) ** 2, axis=1) / spread**2
        return np.sqrt(np.where(np.append(is_open.any(), is_open), np.nan, np.append(intercept, slopes)))

    def chances_of_losing(self) -> tuple[float, float]:
        """Return the chances that ridge's coefficients, and the baseline's, are clearly the farther from the truth.

        They take the likelihood to be normal about the baseline's fit.
        """
        s, directions, *_ = self.information(self.baseline)
        baseline, ridge = (self.coefficients[name][1:] @ directions for name in (self.baseline, "ridge"))
        return chances_of_losing(s, s * baseline, ridge, self.candidates)

    def pearson(self) -> float:
        """Return Pearson's χ² of the baseline, which is near its residual degrees of freedom if the family is right."""
        residual, variance = self.loss.residual_and_variance(self.y, self.eta(self.baseline))
        return float(np.sum(residual**2 / variance))


def are_counts(y: Array) -> bool:
    return bool(((y >= 0) & (y == np.round(y))).all())


def family_of(table: Table, family: str | None) -> str:
    """Return the family that was asked for. By default it is binomial for a response with two values."""
    assert table.response is not None
    if family is None:
        return "binomial" if len(np.unique(table.response)) == 2 else "gaussian"
    if family not in ("gaussian", *LOSSES):
        raise InputError(f"`family` is {family!r}. Use gaussian, binomial or poisson.")
    return family


def fit_likelihood(table: TableFit, family: str, response: str) -> LikelihoodFit:
    """Fit and cross-validate the model, or raise an InputError if the response, called so in it, does not suit."""
    loss, y = LOSSES[family], _coded(table.response, family, response)
    weight = float(loss.residual_and_variance(y, loss.link(np.full(1, y.mean())))[1].mean())
    s = table.singular_values
    # A strong signal lowers the weights, and so needs less of a penalty than those of the mean suggest.
    low, high = min(weight, 1) * s[-1] ** 2 / (10 * MARGIN), weight * s[0] ** 2 * MARGIN
    candidates = whole_decades(low, high, CANDIDATES_PER_DECADE)

    # Dealing the rows out in the order of y gives each fold its share of the events.
    shuffled = generator(0, "assessment").permutation(len(y))
    fold = np.empty(len(y), dtype=int)
    fold[shuffled[np.argsort(y[shuffled], kind="stable")]] = np.arange(len(y)) % FOLDS
    held_out = {name: np.empty(len(y)) for name in ("mle", "firth", "ridge")}
    for held in fold == np.arange(FOLDS)[:, None]:
        rows = _standardised(table.inputs[held], table.inputs[~held])
        for name, fits in _fit_each(loss, table.inputs[~held], y[~held], candidates).items():
            coefficients = _coefficients(fits)[0]
            held_out[name][held] = loss.observed(y[held], coefficients[0] + rows @ coefficients[1:])

    whole = _fit_each(loss, table.inputs, y, candidates)
    found = {name: _coefficients(fits)[0] for name, fits in whole.items()}
    if not all(np.isfinite(each[name]).all() for each in (found, held_out) for name in ("firth", "ridge")):
        raise InputError(
            f"{response}: the {family} model's fits overflowed or did not converge. Look for wild values among "
            f"the inputs, or {_LEAST_SQUARES}."
        )
    assert whole["ridge"].choice
    alpha = rounded(whole["ridge"].choice.value.item())
    context, batch = _problem(loss, table.inputs, y)
    path = prepare_ridge(_RIDGE, context, "alpha", np.append(candidates, alpha)).fit(batch)
    return LikelihoodFit(
        table=table,
        loss=loss,
        y=y,
        candidates=candidates,
        alpha=alpha,
        coefficients=found | {"ridge": _coefficients(path)[-1]},
        trace=_coefficients(path)[:-1, 1:],
        fold=fold,
        held_out=held_out,
    )


def _coded(y: Array, family: str, response: str) -> Array:
    """Return the response as the family needs it. Of two values, the greater is the event."""
    if family == "binomial":
        if (count := len(np.unique(y))) != 2:
            raise InputError(
                f"{response} has {count:,} different values, but a binomial response has two. Give a row for each "
                "trial, or choose another family."
            )
        y = (y == y.max()).astype(float)
    elif not are_counts(y):
        raise InputError(
            f"{response} has values that are negative or not whole, so it is no count. Choose another family."
        )
    events = min(y.sum(), len(y) - y.sum()) if family == "binomial" else np.count_nonzero(y)
    if len(y) < MIN_ROWS or events < MIN_EVENTS:
        which = "of each value" if family == "binomial" else "above 0"
        raise InputError(
            f"{response} has too few rows to cross-validate a {family} model. Give {MIN_ROWS} or more, with at "
            f"least {MIN_EVENTS} {which}, or {_LEAST_SQUARES}."
        )
    return y


def _standardised(rows: Array, training: Array) -> Array:
    """Return rows on the training rows' scale. A column that is constant there becomes zero, and has no say."""
    return (rows - training.mean(axis=0)) / np.where(varies(training), training.std(axis=0), np.inf)


def _problem(loss: LogLoss, inputs: Array, y: Array) -> tuple[Context, Batch]:
    designs, (n, p) = Designs(_standardised(inputs, inputs)[None]), inputs.shape
    context = Context(name="table", n=n, p=p, sigma=1.0, designs=designs, loss=loss, free_intercept=True)
    return context, Batch(designs=designs, y=y[None, None])


def _fit_each(loss: LogLoss, inputs: Array, y: Array, candidates: Array) -> dict[str, Fits]:
    context, batch = _problem(loss, inputs, y)
    path = prepare_ridge(_RIDGE, context, "alpha", candidates)
    return {
        "mle": MaximumLikelihood(kind="mle").prepare(context).fit(batch),
        "firth": Firth(kind="firth").prepare(context).fit(batch),
        "ridge": tuned(path, Tune(by="kfold", folds=TUNING_FOLDS), context, None).fit(batch),
    }


def _coefficients(fits: Fits) -> Array:
    """Return the intercept and slopes of one data set's fits, as (path, 1 + p), with NaN where there is no fit."""
    assert fits.theta is not None and fits.intercept is not None
    both = np.column_stack([fits.intercept[0, 0], fits.theta[0, 0]])
    return np.where(fits.ok[0, 0, :, None], both, np.nan)


def on_response(fit: LikelihoodFit, response_name: str) -> xr.Dataset:
    """Return the numbers that come from the real response, which the result stores as `/assessment`."""
    found = xr.Dataset(
        coords={
            "input": list(fit.table.names),
            "alpha": fit.candidates,
            "fit": [fit.baseline, "ridge"],
            "rule": ["kfold"],
        },
        attrs={"response": response_name, "chosen_by": "kfold", "family": fit.loss.family},
    )
    for name in fit.coefficients:
        values = fit.in_table_units(name)
        found[name], found[f"{name}_intercept"] = ("input", values[1:]), values[0]
        if name != "ridge":
            errors = fit.standard_errors(name)
            found[f"{name}_se"], found[f"{name}_intercept_se"] = ("input", errors[1:]), errors[0]
    s = fit.information("ridge")[0]
    return found.assign(
        vif=("input", inflation_factors(fit.table)),
        chosen_alpha=fit.alpha,
        effective_df=np.sum(s**2 / (s**2 + fit.alpha)),
        trace=(("alpha", "input"), fit.trace),
        rule_alpha=("rule", [fit.alpha]),
        fold=("row", fit.fold),
        held_out_loss=(("fit", "row"), [fit.held_out[fit.baseline], fit.held_out["ridge"]]),
    )
