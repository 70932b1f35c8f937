"""The ways in which `tune` scores every value on a path."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from biasvar._claims import Points
from biasvar._estimators.fitter import Fits, Fitter
from biasvar._estimators.linalg.batch import Batch, FurtherRows
from biasvar._estimators.tuning.splits import Splits
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True)
class Scored:
    fits: Fits  # to all rows, along the whole path
    criterion: Array  # (designs, responses, path); the least wins
    se: Array | None = None  # of the criterion


class Judge(Protocol):
    def score(self, fitter: Fitter, batch: Batch) -> Scored: ...


class ByValidation:
    """The mean squared error on further rows."""

    def score(self, fitter: Fitter, batch: Batch) -> Scored:
        further, asked = batch.validation, batch.queries
        assert further
        batch = replace(batch, validation=None)
        if not (asked and fitter.predicts):
            fits = fitter.fit(batch)
            return Scored(fits=fits, criterion=_error(_linear_predictions(fits, further.points), further.y))
        # Such a fitter shares work among the replicates where they share their queries.
        if not fitter.execution.one_by_one:
            return Scored(fits=fitter.fit(batch), criterion=_held_out_error(fitter, batch, further)[0])
        fits = fitter.fit(replace(batch, queries=_joined(asked, further.points)))
        assert fits.predictions is not None
        wanted, at_further = np.split(fits.predictions, [asked.count], axis=-1)
        return Scored(fits=replace(fits, predictions=wanted), criterion=_error(at_further, further.y))


@dataclass(frozen=True)
class ByFolds:
    """The mean squared error on each fold of the fit to the others, and its standard error over the folds."""

    splits: Splits

    def score(self, fitter: Fitter, batch: Batch) -> Scored:
        failures = []

        def error(training: Batch, held: FurtherRows) -> Array:
            errors, failure = _held_out_error(fitter, training, held)
            failures.append(failure)
            return errors

        by_fold, weights = self.splits.errors(batch, error, fitter.size), self.splits.weights
        mean, fits = by_fold @ weights, fitter.fit(batch)
        se = np.sqrt((by_fold - mean[..., None]) ** 2 @ weights / (len(weights) - 1))
        message = fits.error or next(filter(None, failures), "")
        return Scored(fits=replace(fits, error=message), criterion=mean, se=se)


@dataclass(frozen=True)
class ByOracle:
    """The true prediction error. The run supplies it, and the estimator that is tuned never sees it."""

    true_error: Callable[[Fits], Array]

    def score(self, fitter: Fitter, batch: Batch) -> Scored:
        fits = fitter.fit(batch)
        return Scored(fits=fits, criterion=self.true_error(fits))


def _held_out_error(fitter: Fitter, batch: Batch, rows: FurtherRows) -> tuple[Array, str]:
    """The error on these rows of the fits to the batch, and the first failure's message."""
    fits = fitter.fit(replace(batch, queries=rows.points))
    predictions = _linear_predictions(fits, rows.points) if fits.predictions is None else fits.predictions
    return _error(predictions, rows.y), fits.error


def _linear_predictions(fits: Fits, points: Points) -> Array:
    assert fits.theta is not None and fits.intercept is not None
    slopes = fits.theta.reshape(len(points.phi), -1, fits.theta.shape[-1]) @ points.phi.mT
    predictions = slopes.reshape(*fits.theta.shape[:-1], -1)
    predictions += fits.intercept[..., None]
    return predictions


def _error(predictions: Array, y: Array) -> Array:
    misses = predictions - y[:, :, None]
    return np.einsum("drkm,drkm->drk", misses, misses) / y.shape[-1]


def _joined(first: Points, second: Points) -> Points:
    def join(shared: Array, own: Array) -> Array:
        return np.concatenate([np.broadcast_to(shared, (len(own), *shared.shape[1:])), own], axis=1)

    return Points(inputs=join(first.inputs, second.inputs), phi=join(first.phi, second.phi))
