"""Fit least squares and ridge to the table's real response, and cross-validate both.

`fit_table` makes the fit, and `on_response` collects what the answer reports of it. The functions at the end read
those numbers back, and the numbers of a logistic or Poisson model too.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd
import xarray as xr

from biasvar._assess.posterior import chances_of_losing
from biasvar._data.streams import generator
from biasvar._errors import InputError, SettingError
from biasvar._estimators import Batch, Context, Designs
from biasvar._estimators import tuned_ridge as criteria
from biasvar._estimators.batch import Projection
from biasvar._estimators.filters import MARGIN, shrinkage
from biasvar._estimators.tuned_ridge import RULES as FORMULAS
from biasvar._estimators.tuned_ridge import TunedRidge
from biasvar._schema import MAX_MAGNITUDE, Array
from biasvar._tables import UNCALCULATED, Table, varies
from biasvar._text.numbers import joined

MIN_ROWS = 3
MAX_INPUTS = 5000  # the simulation holds matrices of inputs × inputs
# Past this, GCV stands in for leave-one-out, which costs a fit for each candidate and chooses much the same.
MAX_LOO_ROWS = 2000
EXACT_FIT = 1e-10  # residual σ over the response's, below which rounding is all the noise there is
CANDIDATES_PER_DECADE = 4
MAX_CANDIDATES = 81
CRITERIA = {"loo": criteria.leave_one_out, "gcv": criteria.generalised}

_ROUNDING = 1e-9

# Each fold takes a decomposition of its own, so only a small table gets a fold for each row.
MAX_SINGLE_ROWS, MAX_SINGLE_NUMBERS = 1000, 30_000
FOLDS = 10
STACKED_NUMBERS = 2**18  # folds are fitted together, in stacks of about this size

RULES: tuple[str, ...] = get_args(TunedRidge.model_fields["by"].annotation)


@dataclass(frozen=True)
class TableFit:
    """This is the ridge path on the standardised inputs, with a free intercept, held as an SVD."""

    names: tuple[str, ...]
    inputs: Array  # (rows, columns), in the table's units
    response: Array
    singular_values: Array  # up to the rank
    directions: Array  # (columns, rank)
    scores: Array  # the centred response in the left singular basis
    rule: Literal["loo", "gcv"]
    candidates: Array
    alpha: float
    sigma: float  # from the residuals of least squares; NaN if it leaves none
    stand_in_sigmas: tuple[float, ...]  # a low and a high guess at σ, for a table with few rows to spare
    copies: "Copies | None" = None

    @property
    def rows(self) -> int:
        return len(self.response)

    @property
    def rank(self) -> int:
        return len(self.singular_values)

    @property
    def spare_rows(self) -> int:
        """Return the residual degrees of freedom of least squares."""
        return self.rows - 1 - self.rank

    @property
    def has_few_spare_rows(self) -> bool:
        """Return whether there are under two rows to an input.

        The least-squares coefficients then carry more noise than the response does, and cannot stand in for the truth.
        """
        return self.spare_rows < self.rank

    @property
    def distinct(self) -> "TableFit":
        """Return the fit in which a repeated row counts once."""
        return self.copies.fit if self.copies else self

    @property
    def finer_candidates(self) -> Array:
        """Return a grid of α that is twice as fine as the candidates, and includes them."""
        return np.geomspace(self.candidates[0], self.candidates[-1], 2 * len(self.candidates) - 1)

    def standardised_coefficients(self, alpha: float | Array) -> Array:
        """Return w·diag(s/(s² + α))·scores, with the columns last. α = 0 is least squares, of least norm."""
        s = self.singular_values
        return (self.scores * s / (s**2 + np.asarray(alpha)[..., None])) @ self.directions.T

    def in_table_units(self, alpha: float) -> tuple[float, Array]:
        """Return the intercept and the coefficients at this α, in the table's units."""
        coefficients = self.standardised_coefficients(alpha) / self.inputs.std(axis=0)
        return float(self.response.mean() - self.inputs.mean(axis=0) @ coefficients), coefficients

    def effective_df(self, alpha: float) -> float:
        """Return Σ s²/(s² + α), which leaves out the intercept."""
        return float(shrinkage(self.singular_values, np.array(alpha))[0].sum())

    def chances_of_losing(self) -> tuple[float, float]:
        """Return the chances that ridge's coefficients, and least squares', are clearly the farther from the truth."""
        ridge = self.standardised_coefficients(self.alpha) @ self.directions
        residuals = (self.spare_rows * self.sigma**2 if self.spare_rows else 0, self.spare_rows)
        return chances_of_losing(self.singular_values, self.scores, ridge, self.candidates, residuals)


@dataclass(frozen=True)
class Copies:
    """Some rows of the table repeat others, in the response and in every input."""

    fit: TableFit  # to the distinct rows
    place: Array  # for each row of the table, its place among the distinct rows


def standardised(inputs: Array, response: Array) -> Batch:
    """Return one data set for the estimators, with inputs of mean 0 and variance 1. Every input must vary."""
    columns = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    return Batch(designs=Designs(columns[None]), y=response[None, None])


def fit_table(table: Table, source: str) -> TableFit:
    """Fit a table that has no constant inputs, or raise an InputError that says why it cannot be assessed."""
    y = table.response
    assert y is not None
    _refuse_unusable(table, y, source)
    place = _places_among_distinct_rows(table.inputs, y)
    first = np.unique(place, return_index=True)[1]
    fit = _fit(table, table.inputs, y, source)
    if len(first) == fit.rows:
        return fit
    # Leaving out one row would leave its copies in, so α is chosen on the distinct rows. A penalty
    # weighs against a sum over the rows, and so grows with their number.
    distinct = _fit(table, table.inputs[first], y[first], source)
    return replace(
        fit, alpha=rounded(distinct.alpha * fit.rows / distinct.rows), copies=Copies(distinct, place)
    )


def _places_among_distinct_rows(inputs: Array, y: Array) -> Array:
    """Number the rows from 0 in their order, giving each copy the number of its original.

    Equal rows are no copies where they arise by chance, as with counts in a designed experiment. The sign of that is
    a response with few values, which differs between some rows that have the same inputs.
    """
    settings = np.unique(inputs, axis=0, return_inverse=True)[1].ravel()  # a column in NumPy 2.0.0
    place = pd.MultiIndex.from_arrays([settings, y]).factorize()[0]
    count = place.max() + 1
    by_chance = settings.max() + 1 < count and 2 * len(np.unique(y)) <= count
    return np.arange(len(y)) if by_chance else place


def _refuse_unusable(table: Table, y: Array, source: str) -> None:
    """Raise an InputError for a table that is too small, too wide or constant."""
    n = len(y)
    if n < MIN_ROWS:
        raise InputError(
            f"{source} has {n} complete row(s), too few to choose a penalty. Give {MIN_ROWS} or more."
        )
    if len(table.names) > MAX_INPUTS:
        raise InputError(
            f"{source} has {len(table.names):,} inputs, and the limit is {MAX_INPUTS:,}. "
            "Choose fewer with `columns` (or --columns)."
        )
    _refuse_extremes(table, y, source)
    if not varies(y):
        hint = f" {UNCALCULATED}." if table.response_name in table.all_zero else ""
        raise InputError(
            f"{source}: {table.response_name!r} is {y[0]:g} in every row, so there is nothing to predict. "
            f"Choose another response.{hint}"
        )
    if not varies(table.inputs).any():
        hint = f" {table.all_zero[0]!r} is 0 in every row. {UNCALCULATED}." if table.all_zero else ""
        raise InputError(f"{source}: every input is constant. Add a column that varies.{hint}")


def _fit(table: Table, inputs: Array, y: Array, source: str) -> TableFit:
    """Decompose these rows of the table, and choose α on them."""
    n, data = len(y), standardised(inputs, y).project(True)
    rank = int(data.spectrum.rank[0])
    s, w, scores = data.spectrum.s[0, :rank], data.spectrum.w[0, :, :rank], data.scores[0, 0, :rank]

    spare = n - 1 - rank
    sigma = math.sqrt(data.residual_variance[0, 0]) if spare else math.nan
    if sigma < EXACT_FIT * y.std():
        raise _exact_fit(table, source, w @ (scores / s), rank)
    # The best α is never much below σ²/‖θ‖², and with many rows that lies far under the spectrum.
    lowest = s[-1] ** 2 if not spare else 1 / max(np.sum((scores / s) ** 2) / sigma**2, 1 / s[-1] ** 2)
    candidates = whole_decades(lowest / MARGIN, s[0] ** 2 * MARGIN)
    rule: Literal["loo", "gcv"] = "loo" if n <= MAX_LOO_ROWS else "gcv"
    errors = CRITERIA[rule](data, candidates[None], True)
    return TableFit(
        names=table.names,
        inputs=inputs,
        response=y,
        singular_values=s,
        directions=w,
        scores=scores,
        rule=rule,
        candidates=candidates,
        alpha=rounded(candidates[errors.argmin()]),
        sigma=sigma,
        stand_in_sigmas=_stand_in_sigmas(data, candidates, spare * sigma**2 if spare else 0, errors.min()),
    )


def _exact_fit(table: Table, source: str, coefficients: Array, rank: int) -> InputError:
    """Return the error for a response without noise, naming the inputs that give it."""
    problem = f"{table.response_name!r} exactly, so there is no noise for ridge to reduce"
    if (distinct := len(np.unique(table.inputs, axis=0))) == rank + 1:
        return InputError(
            f"{source} has only {distinct:,} distinct rows, and the inputs give {problem}. Remove the repeated rows."
        )
    sizes = np.abs(coefficients)
    names = [repr(name) for name, size in zip(table.names, sizes, strict=True) if size > 1e-7 * sizes.max()]
    return InputError(
        f"{source}: {joined(names)} give{'s' * (len(names) == 1)} {problem}. "
        "Leave out any input that is derived from the response, with `exclude` (or --exclude)."
    )


def _refuse_extremes(table: Table, y: Array, source: str) -> None:
    """Raise an InputError for a column whose squares would overflow or underflow."""
    sizes = np.append(np.abs(table.inputs).max(axis=0), np.abs(y).max())
    for name, size in zip((*table.names, table.response_name), sizes, strict=True):
        if size and not 1 / MAX_MAGNITUDE < size < MAX_MAGNITUDE:
            raise InputError(
                f"{source}: column {name!r} reaches {size:g}, too far from 1 to square safely. Change its units."
            )


def rounded(value: float) -> float:
    """Round to the digits that the answer prints, so that what is pasted is what was fitted."""
    return float(f"{value:.3g}")


def whole_decades(low: float, high: float, per_decade: int = CANDIDATES_PER_DECADE) -> Array:
    """Return a logarithmic grid between the powers of ten that enclose `low` and `high`."""
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    count = min((last - first) * per_decade + 1, MAX_CANDIDATES)
    return np.geomspace(float(f"1e{first}"), float(f"1e{last}"), count)


def _stand_in_sigmas(
    data: Projection, candidates: Array, rss: float, validation_error: float
) -> tuple[float, ...]:
    """Return the evidence's σ̂, which can miss the noise, and the root of the validation error, which overstates
    it.
    """
    alpha = candidates[criteria.evidence(data, candidates[None], True).argmin()]
    lost = shrinkage(data.spectrum.s[0], np.array(alpha))[1]
    variances = (rss + data.scores[0, 0] ** 2 @ lost) / (data.n - 1), validation_error
    return tuple(sorted({rounded(math.sqrt(variance)) for variance in variances}))


def exact_groups(fit: TableFit) -> list[list[str]]:
    """Return the sets of inputs in which each is a linear combination of the others and a constant."""
    if fit.rank == len(fit.names):
        return []
    if not fit.spare_rows:  # there are no more rows than columns
        return [list(fit.names)]
    from scipy.sparse.csgraph import connected_components  # slow to load, and seldom needed

    w = fit.directions
    # Two columns share such a relation just when the projector on the null space links them.
    linked = np.abs(np.eye(len(w)) - w @ w.T) > _ROUNDING
    count, labels = connected_components(linked, directed=False)
    groups = ([fit.names[column] for column in np.flatnonzero(labels == label)] for label in range(count))
    return [group for group in groups if len(group) > 1]


def inflation_factors(fit: TableFit) -> Array:
    """Return each input's 1/(1 − R²) on the others, which is infinite in an exact group."""
    factors = fit.rows * ((fit.directions / fit.singular_values) ** 2).sum(axis=1)
    exact = {name for group in exact_groups(fit) for name in group}
    return np.where([name in exact for name in fit.names], np.inf, factors)


@dataclass(frozen=True)
class HeldOut:
    """This holds each row's fold, and the errors of the two fits that were made without that fold."""

    fold: Array
    ols: Array
    ridge: Array


def cross_validate(fit: TableFit) -> HeldOut:
    """Predict each fold from the others, on which the scaling and the choice of α are made anew."""
    fold, errors, count = np.empty(fit.rows, dtype=int), np.empty((2, fit.rows)), 0
    for held in _stacks_of_folds(fit):
        fold[held] = count + np.arange(len(held))[:, None]
        errors[:, held] = fit.response[held] - _predictions(fit, held)
        count += len(held)
    return HeldOut(fold, *errors)


def _stacks_of_folds(fit: TableFit) -> list[Array]:
    """Return the held-out rows, as arrays of (folds, rows) that are each fitted at once."""
    n, size = fit.rows, fit.inputs.size
    if n <= FOLDS or (n <= MAX_SINGLE_ROWS and size <= MAX_SINGLE_NUMBERS):
        return np.array_split(np.arange(n)[:, None], min(math.ceil(n * size / STACKED_NUMBERS), n))
    return [held[None] for held in np.array_split(generator(0, "assessment").permutation(n), FOLDS)]


def _predictions(fit: TableFit, held: Array) -> Array:
    """Return the held-out predictions of least squares and of ridge, as an array of (2, folds, rows)."""
    training = np.array([np.delete(np.arange(fit.rows), rows) for rows in held])
    x = fit.inputs[training]
    # A column that is constant on the training rows, such as a rare category's, becomes zero and has no say.
    spread = np.where(varies(x.swapaxes(0, 1)), x.std(axis=1), np.inf)[:, None]
    centre = x.mean(axis=1)[:, None]
    data = Batch(designs=Designs((x - centre) / spread), y=fit.response[training][:, None]).project(True)
    criterion = CRITERIA[fit.rule](data, fit.candidates[None], True)[:, 0]
    alphas = fit.candidates[criterion.argmin(axis=-1)]

    spectrum = data.spectrum
    new_rows = ((fit.inputs[held] - centre) / spread - spectrum.centre[:, None]) @ spectrum.w
    ols = data.scores[:, 0] * spectrum.inverse
    both = np.stack([ols, ols * shrinkage(spectrum.s, alphas)[0]])
    return data.level + np.vecdot(new_rows, both[:, :, None])


def chosen_alphas(fit: TableFit) -> dict[str, float]:
    """Return the α that each rule of `tuned_ridge` chooses, or NaN if the table has too few rows for it."""
    batch, found = standardised(fit.inputs, fit.response), {}
    context = Context(
        name="rule", n=fit.rows, p=len(fit.names), sigma=math.nan, designs=batch.designs, free_intercept=True
    )
    for rule in RULES:
        grid = {} if rule in FORMULAS else {"alpha": fit.candidates.tolist()}
        try:
            prepared = TunedRidge.model_validate({"kind": "tuned_ridge", "by": rule} | grid).prepare(context)
        except SettingError:
            found[rule] = math.nan
            continue
        choice = prepared.fit(batch).choice
        assert choice is not None
        found[rule] = choice.value.item()
    return found | {fit.rule: fit.alpha}  # rounded, as it is everywhere else


def on_response(fit: TableFit, response_name: str) -> xr.Dataset:
    """Return the numbers that come from the real response, which the result stores as `/assessment`."""
    (ols_intercept, ols), (ridge_intercept, ridge) = fit.in_table_units(0), fit.in_table_units(fit.alpha)
    held_out, alphas = cross_validate(fit.distinct), chosen_alphas(fit)
    place = fit.copies.place if fit.copies else np.arange(fit.rows)
    path = fit.finer_candidates
    return xr.Dataset(
        {
            "ols": ("input", ols),
            "ols_se": ("input", standard_errors(fit)),
            "ridge": ("input", ridge),
            "vif": ("input", inflation_factors(fit)),
            "ols_intercept": ols_intercept,
            "ols_intercept_se": fit.sigma * math.sqrt(_unit_variance_of_intercept(fit)),
            "ridge_intercept": ridge_intercept,
            "chosen_alpha": fit.alpha,
            "effective_df": fit.effective_df(fit.alpha),
            "trace": (("alpha", "input"), fit.standardised_coefficients(path)),
            "rule_alpha": ("rule", list(alphas.values())),
            "fold": ("row", held_out.fold[place]),
            "is_copy": ("row", pd.Index(place).duplicated()),
            "held_out_error": (("fit", "row"), [held_out.ols[place], held_out.ridge[place]]),
        },
        coords={"input": list(fit.names), "alpha": path, "rule": list(alphas), "fit": ["ols", "ridge"]},
        attrs={"response": response_name, "chosen_by": fit.rule},
    )


def standard_errors(fit: TableFit) -> Array:
    """Return least squares' standard errors, σ·√(VIFⱼ/n)/sdⱼ, with NaN where the data leave a coefficient open."""
    factors = inflation_factors(fit)
    return (
        fit.sigma * np.sqrt(np.where(factors < np.inf, factors, np.nan) / fit.rows) / fit.inputs.std(axis=0)
    )


def _unit_variance_of_intercept(fit: TableFit) -> float:
    """Return 1/n + ‖diag(1/s)·wᵀv‖², where −v is the table's origin on the standardised scale."""
    origin = fit.inputs.mean(axis=0) / fit.inputs.std(axis=0)
    along = origin @ fit.directions
    if np.linalg.norm(origin - fit.directions @ along) > _ROUNDING * max(math.hypot(*origin), 1):
        return math.nan  # some columns add up to a constant
    return 1 / fit.rows + float(np.sum((along / fit.singular_values) ** 2))


def estimates(found: xr.Dataset) -> pd.DataFrame:
    """Return each input's coefficients and their standard errors, under any family."""
    if "mle" in found:
        return found[["mle", "mle_se", "firth", "firth_se", "ridge"]].to_dataframe()
    return found[["ols", "ols_se", "ridge", "vif"]].to_dataframe()


def held_out_losses(found: xr.Dataset) -> Array:
    """Return the losses of the baseline and of ridge on each row that was held out, as an array of (2, rows)."""
    if "held_out_loss" in found:
        return found["held_out_loss"].values
    return found["held_out_error"].values[:, ~found["is_copy"].values] ** 2


def cross_validation(found: xr.Dataset) -> pd.DataFrame:
    """Return the mean held-out loss and its excess over the baseline's, with standard errors."""
    losses, name = held_out_losses(found), "log_loss" if "mle" in found else "mse"
    excess = losses - losses[0]
    columns = {
        name: losses.mean(axis=1),
        f"{name}_se": _standard_error(losses),
        f"{name}_diff": excess.mean(axis=1),
        f"{name}_diff_se": _standard_error(excess),
    }
    return pd.DataFrame(columns, index=found.indexes["fit"])


def _standard_error(values: Array) -> Array:
    """Return the standard error of each row's mean, as if its values were independent."""
    return values.std(axis=1, ddof=1) / math.sqrt(values.shape[1])
