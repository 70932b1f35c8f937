"""How least squares and tuned ridge predict rows of the real response that they have not seen."""

import math
from dataclasses import dataclass

import numpy as np

from biasvar._assess.fit import CRITERIA, TableFit
from biasvar._estimators import Batch, Designs
from biasvar._estimators.linalg.penalties import shrinkage
from biasvar._schema import Array
from biasvar._streams import generator
from biasvar._tables import varies

# Each fold takes a decomposition of its own, so only a small table gets a fold for each row.
MAX_SINGLE_ROWS, MAX_SINGLE_NUMBERS = 1000, 30_000
FOLDS = 10
STACKED_NUMBERS = 2**18  # folds are fitted together, in stacks of about this size


@dataclass(frozen=True)
class HeldOut:
    """For each row: its fold, and the errors of the fits that were made without that fold."""

    fold: Array
    ols: Array
    ridge: Array


def cross_validate(fit: TableFit) -> HeldOut:
    """Nested: the scaling and the choice of α are made anew from each fold's training rows."""
    fold, errors, count = np.empty(fit.rows, dtype=int), np.empty((2, fit.rows)), 0
    for held in _stacks_of_folds(fit):
        fold[held] = count + np.arange(len(held))[:, None]
        errors[:, held] = fit.response[held] - _predictions(fit, held)
        count += len(held)
    return HeldOut(fold, *errors)


def _stacks_of_folds(fit: TableFit) -> list[Array]:
    """The held-out rows, as arrays of (folds, rows)."""
    n, size = fit.rows, fit.inputs.size
    if n <= FOLDS or (n <= MAX_SINGLE_ROWS and size <= MAX_SINGLE_NUMBERS):
        return np.array_split(np.arange(n)[:, None], min(math.ceil(n * size / STACKED_NUMBERS), n))
    return [held[None] for held in np.array_split(generator(0, "assessment").permutation(n), FOLDS)]


def _predictions(fit: TableFit, held: Array) -> Array:
    """Those of least squares and of ridge, as (2, folds, rows)."""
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
