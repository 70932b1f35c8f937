"""The linear, logistic and Poisson models of a sample. They hold all that differs in how `assess` fits a family.

A model names its estimators as entries of a config. The same entries are fitted to the real response, cross-validated
on it, and written into the simulation, so the three cannot drift apart.
"""

import math
from dataclasses import replace
from functools import cache, partial
from typing import Any, get_args

import numpy as np
from pydantic import TypeAdapter
from scipy import special

from biasvar._assess.sample import Sample
from biasvar._data.loss import SQUARED_ERROR, BinomialLoss, LogLoss, Loss, PoissonLoss
from biasvar._errors import InputError
from biasvar._estimators import Batch, Context, EstimatorSpec, Fits, PreparedEstimator
from biasvar._estimators.base import fit_rescaled
from biasvar._estimators.filters import MARGIN
from biasvar._estimators.likelihood.estimators import alpha_range
from biasvar._estimators.standardize import to_unit_spread
from biasvar._estimators.tuned_ridge import FORMULAS, TunedRidge
from biasvar._estimators.tuning import tuned
from biasvar._estimators.validation import CrossValidation
from biasvar._schema import Array

Entry = dict[str, Any]  # an estimator, as a config writes it

FOLDS = 10
# Each fold takes a decomposition of its own, so only a small table gets a fold for each row.
MAX_SINGLE_ROWS, MAX_SINGLE_NUMBERS = 1000, 30_000
# A nearly square table gets further folds, up to this number, and within this work of folds × rows × inputs × rank.
MAX_LIKELIHOOD_FOLDS, FOLDS_WORK = 50, 2e10
# Past this, GCV stands in for leave-one-out, which costs a fit for each candidate and chooses much the same.
MAX_LOO_ROWS = 2000
MAX_CANDIDATES = 81
# Cross-validation sets rows aside twice, and what is left must still have an event.
MIN_EVENTS, MIN_LIKELIHOOD_ROWS = 3, 10
# Counts are overdispersed if they vary more than this many times as much as Poisson's, and significantly so.
OVERDISPERSED, SIGNIFICANT = 1.5, 0.01
TO_LEAST_SQUARES = "use --family gaussian (in Python, family=) for least squares"


class Model:
    """A model of one sample's response, on the standardised inputs and with a free intercept."""

    sample: Sample
    family: str
    loss: Loss
    y: Array  # the response, coded as the family needs it
    unpenalised: tuple[str, ...]  # the kinds of estimator that ridge may be compared with, best known first
    candidates: Array  # the values of α to choose from
    rules: tuple[str, ...]  # the ways to choose α that the answer shows
    rule: str  # the one that the advice follows
    folds: int

    def tuned_ridge(self, rule: str) -> Entry:
        """Return ridge with its α chosen by this rule."""
        raise NotImplementedError

    def information(self, coefficients: Array) -> tuple[Array, Array, Array, float]:
        """Return the Fisher information ΦᵀWΦ at a fit, for a dispersion of 1, with the intercept made orthogonal.

        That is the singular values and directions of the weighted, centred inputs, their centre, and the total weight.
        """
        raise NotImplementedError

    @property
    def grid(self) -> dict[str, Any]:
        """The candidates, as a config writes them."""
        return {"log": [float(self.candidates[0]), float(self.candidates[-1])], "num": len(self.candidates)}

    @property
    def finer_candidates(self) -> Array:
        """A grid of α that is twice as fine as the candidates, and includes them."""
        return np.geomspace(self.candidates[0], self.candidates[-1], 2 * len(self.candidates) - 1)

    @property
    def least_losses(self) -> Array:
        """Each row's loss under a prediction that equals its response. Only a count's is not 0."""
        return np.zeros(len(self.y))

    def overdispersion(self, coefficients: Array) -> float:
        """Return how many times as much as Poisson's counts vary about a fit, if clearly more, and otherwise 1."""
        return 1

    def eta(self, coefficients: Array) -> Array:
        """Return the linear predictor at each row, given the intercept and then the slopes."""
        return coefficients[0] + self.sample.standardised @ coefficients[1:]

    def fit(self, entry: Entry) -> Fits:
        """Fit an estimator to all the rows."""
        return self._prepared(entry, self.sample.rows).fit(self._batch)

    def coefficients(self, entry: Entry) -> Array:
        """Return the intercept and the slopes along an estimator's path, as (path, 1 + p). A failed fit has NaN."""
        fits = self.fit(entry)
        assert fits.theta is not None and fits.intercept is not None
        both = np.column_stack([fits.intercept[0, 0], fits.theta[0, 0]])
        return np.where(fits.ok[0, 0, :, None], both, np.nan)

    def chosen_alpha(self, rule: str) -> float:
        """Return the α that this rule chooses on all the rows."""
        choice = self.fit(self.tuned_ridge(rule)).choice
        assert choice is not None
        return float(choice.value.item())

    def cross_validate(self, entry: Entry) -> tuple[Array, Array]:
        """Return each row's fold, and its loss under a fit to the other folds, which are scaled and tuned anew."""
        splits = CrossValidation.folds(self._context(self.sample.rows), self.folds, "folds")
        splits = replace(splits, stratified=self.loss.is_discrete)  # every fit needs some of the events
        prepared = cache(partial(self._prepared, entry))  # for each number of training rows

        def fit(training: Batch) -> Fits:
            return fit_rescaled(prepared(training.y.shape[-1]).fit, to_unit_spread, training)

        fold, eta = splits.predict(fit, self._batch)
        return fold, self.loss.observed(self.y, eta[0])

    @property
    def _batch(self) -> Batch:
        return Batch(designs=self.sample.designs, y=self.y[None, None])

    def _context(self, rows: int) -> Context:
        p, designs = len(self.sample.names), self.sample.designs
        return Context(
            name="table", n=rows, p=p, sigma=1.0, designs=designs, loss=self.loss, free_intercept=True
        )

    def _prepared(self, entry: Entry, rows: int) -> PreparedEstimator:
        """Return an estimator made ready for this many of the rows, on which its own folds depend."""
        estimator, context = _ESTIMATOR.validate_python(entry), self._context(rows)
        prepared = estimator.prepare(context)
        return tuned(prepared, estimator.tune, context, None) if estimator.tune else prepared


_ESTIMATOR: TypeAdapter[EstimatorSpec] = TypeAdapter(EstimatorSpec)


class LinearModel(Model):
    """The model with Gaussian noise, in which ridge is compared with least squares."""

    family, loss, unpenalised = "gaussian", SQUARED_ERROR, ("ols",)
    rules = get_args(TunedRidge.model_fields["by"].annotation)

    def __init__(self, sample: Sample) -> None:
        self.sample, self.y, n, s = sample, sample.response, sample.rows, sample.singular_values
        lowest = s[-1] ** 2
        if sample.spare_rows:
            # The best α is never much below σ²/‖θ‖², and with many rows that lies far under the spectrum.
            lowest = 1 / max(np.sum((sample.scores / s) ** 2) / sample.sigma**2, 1 / lowest)
        self.candidates = _whole_decades(lowest / MARGIN, s[0] ** 2 * MARGIN, per_decade=4)
        self.rule = "loo" if n <= MAX_LOO_ROWS else "gcv"
        is_small = n <= MAX_SINGLE_ROWS and sample.inputs.size <= MAX_SINGLE_NUMBERS
        self.folds = n if is_small else _folds(sample, most=n)

    def tuned_ridge(self, rule: str) -> Entry:
        return {"kind": "tuned_ridge", "by": rule} | ({} if rule in FORMULAS else {"alpha": self.grid})

    def information(self, coefficients: Array) -> tuple[Array, Array, Array, float]:
        sample = self.sample
        return sample.singular_values, sample.directions, np.zeros(len(sample.names)), sample.rows


class LikelihoodModel(Model):
    """The logistic or the Poisson model, in which ridge is compared with maximum likelihood or Firth's estimate."""

    loss: LogLoss
    unpenalised, rules, rule = ("mle", "firth"), ("kfold",), "kfold"

    def __init__(self, sample: Sample, family: str) -> None:
        self.sample, self.family, self.y = sample, family, sample.response
        self.folds = _folds(sample, most=MAX_LIKELIHOOD_FOLDS)
        self.loss = BinomialLoss() if family == "binomial" else PoissonLoss()
        if family == "binomial":  # the greater value is the event
            self.y = (self.y == self.y.max()).astype(float)
        weight = float(self.loss.variance(self.loss.link(np.full(1, self.y.mean())))[0])
        self.candidates = _whole_decades(*alpha_range(sample.singular_values, weight), per_decade=3)

    def tuned_ridge(self, rule: str) -> Entry:
        return {"kind": "ridge", "alpha": self.grid, "tune": {"by": rule, "folds": 5}}

    @property
    def least_losses(self) -> Array:
        return self.loss.observed(self.y, self.loss.link(self.y))

    def overdispersion(self, coefficients: Array) -> float:
        if self.family != "poisson" or not (spare := self.sample.spare_rows):
            return 1
        residual, variance = self.loss.residual_and_variance(self.y, self.eta(coefficients))
        pearson = float(np.sum(residual**2 / variance))
        is_clear = pearson >= max(OVERDISPERSED * spare, special.chdtri(spare, SIGNIFICANT))
        return pearson / spare if is_clear else 1

    def information(self, coefficients: Array) -> tuple[Array, Array, Array, float]:
        weights, x, rank = (
            self.loss.variance(self.eta(coefficients)),
            self.sample.standardised,
            self.sample.rank,
        )
        centre = weights @ x / weights.sum()
        _, s, directions = np.linalg.svd((x - centre) * np.sqrt(weights)[:, None], full_matrices=False)
        return s[:rank], directions[:rank].T, centre, float(weights.sum())


def model_of(sample: Sample, family: str) -> Model:
    """Return the model of this family."""
    return LinearModel(sample) if family == "gaussian" else LikelihoodModel(sample, family)


def family_for(y: Array, asked: str | None, response: str) -> str:
    """Return the family that was asked for, or by default binomial for two values and otherwise gaussian.

    Raises an InputError if the response, which messages call `response`, does not suit the family.
    """
    values = len(np.unique(y))
    family = ("binomial" if values == 2 else "gaussian") if asked is None else asked
    if family not in ("gaussian", "binomial", "poisson"):
        raise InputError(f"`family` is {family!r}. Use gaussian, binomial or poisson.")
    if family == "binomial" and values != 2:
        raise InputError(
            f"{response} has {values:,} different values, but a binomial response has two. Give a row for each "
            "trial, or choose another family."
        )
    if family == "poisson" and not are_counts(y):
        raise InputError(
            f"{response} has values that are negative or not whole, so it is no count. Choose another family."
        )
    if not can_cross_validate(y, family):
        which = "of each value" if family == "binomial" else "above 0"
        raise InputError(
            f"{response} has too few rows to cross-validate a {family} model. Give {MIN_LIKELIHOOD_ROWS} or more, "
            f"with at least {MIN_EVENTS} {which}, or {TO_LEAST_SQUARES}."
        )
    return family


def can_cross_validate(y: Array, family: str) -> bool:
    """Return whether a response has the rows and the events that cross-validation needs under this family."""
    events = np.unique(y, return_counts=True)[1].min() if family == "binomial" else np.count_nonzero(y)
    return family == "gaussian" or (len(y) >= MIN_LIKELIHOOD_ROWS and int(events) >= MIN_EVENTS)


def are_counts(y: Array) -> bool:
    return bool(((y >= 0) & (y == np.round(y))).all())


def _folds(sample: Sample, most: int) -> int:
    """Return the number of folds that the sample needs, as far as they can be afforded."""
    affordable = int(FOLDS_WORK / (sample.inputs.size * sample.rank))
    return min(max(min(sample.folds_needed, affordable, most), FOLDS), sample.rows)


def _whole_decades(low: float, high: float, per_decade: int) -> Array:
    """Return a logarithmic grid between the powers of ten that enclose `low` and `high`."""
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    count = min((last - first) * per_decade + 1, MAX_CANDIDATES)
    return np.geomspace(float(f"1e{first}"), float(f"1e{last}"), count)
