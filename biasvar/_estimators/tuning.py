"""`tune`: any path, turned into one choice per replicate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from biasvar._claims import Points
from biasvar._errors import SettingError
from biasvar._estimators.base import (
    Candidates,
    Choice,
    Context,
    Execution,
    Fits,
    Interval,
    PreparedEstimator,
    failed_where,
)
from biasvar._estimators.batch import Batch, FurtherRows
from biasvar._estimators.settings import Tune
from biasvar._estimators.validation import DEFAULT_FOLDS, Splits
from biasvar._schema import Array

# The ways in which `tune` scores every value on a path.


@dataclass(frozen=True, kw_only=True)
class Scored:
    fits: Fits  # to all rows, along the whole path
    criterion: Array  # (designs, responses, path); the least wins
    se: Array | None = None  # of the criterion


class Judge(Protocol):
    def score(self, prepared: PreparedEstimator, batch: Batch) -> Scored: ...


class ByValidation:
    """The mean squared error on further rows."""

    def score(self, prepared: PreparedEstimator, batch: Batch) -> Scored:
        further, asked = batch.validation, batch.queries
        assert further
        batch = replace(batch, validation=None)
        if not (asked and prepared.predicts):
            fits = prepared.fit(batch)
            return Scored(fits=fits, criterion=_error(_linear_predictions(fits, further.points), further.y))
        # Such a fitter shares work among the replicates where they share their queries.
        if not prepared.execution.one_by_one:
            return Scored(fits=prepared.fit(batch), criterion=_held_out_error(prepared, batch, further)[0])
        fits = prepared.fit(replace(batch, queries=_joined(asked, further.points)))
        assert fits.predictions is not None
        wanted, at_further = np.split(fits.predictions, [asked.count], axis=-1)
        return Scored(fits=replace(fits, predictions=wanted), criterion=_error(at_further, further.y))


@dataclass(frozen=True)
class ByFolds:
    """The mean squared error on each fold of the fit to the others, and its standard error over the folds."""

    splits: Splits

    def score(self, prepared: PreparedEstimator, batch: Batch) -> Scored:
        failures = []

        def error(training: Batch, held: FurtherRows) -> Array:
            errors, failure = _held_out_error(prepared, training, held)
            failures.append(failure)
            return errors

        by_fold, weights = self.splits.errors(batch, error, prepared.size), self.splits.weights
        mean, fits = by_fold @ weights, prepared.fit(batch)
        se = np.sqrt((by_fold - mean[..., None]) ** 2 @ weights / (len(weights) - 1))
        message = fits.error or next(filter(None, failures), "")
        return Scored(fits=replace(fits, error=message), criterion=mean, se=se)


@dataclass(frozen=True)
class ByOracle:
    """The true prediction error. The run supplies it, and the estimator that is tuned never sees it."""

    true_error: Callable[[Fits], Array]

    def score(self, prepared: PreparedEstimator, batch: Batch) -> Scored:
        fits = prepared.fit(batch)
        return Scored(fits=fits, criterion=self.true_error(fits))


def _held_out_error(prepared: PreparedEstimator, batch: Batch, rows: FurtherRows) -> tuple[Array, str]:
    """The error on these rows of the fits to the batch, and the first failure's message."""
    fits = prepared.fit(replace(batch, queries=rows.points))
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


def tuned(
    prepared: PreparedEstimator, tune: Tune, context: Context, oracle: ByOracle | None
) -> PreparedEstimator:
    """The fitter that keeps, of this one's path, the value that the judge scores best."""
    if prepared.size < 2:
        raise SettingError("tune", "needs a path of two or more values to choose from. Give a grid, or vary.")
    judge: Judge
    execution, rows = prepared.execution, 0
    if tune.by == "kfold":
        judge = ByFolds(splits := Splits.folds(context, tune.folds or DEFAULT_FOLDS, "tune.folds"))
        execution = _with_folds(execution, splits, context, prepared.size)
    elif tune.by == "validation":
        judge, rows = ByValidation(), tune.size or context.n
    else:
        assert oracle
        judge = oracle
    (name, values), *others = prepared.path.items()
    # A choice made from y is not affine in y, so the path's claim, statements and filter are left behind.
    return PreparedEstimator(
        fit=_Tuner(prepared=prepared, judge=judge, one_se=tune.rule == "one_se").fit,
        intercept=prepared.intercept,
        outputs=prepared.outputs,
        traits=prepared.traits,
        constants=prepared.constants,
        warnings=prepared.warnings,
        candidates=Candidates(
            name=name,
            values=values,
            searched=True,
            claim=prepared.claim,
            coordinates=dict(others),
            relative=prepared.search.own_values is not None,
            extent=prepared.search.extent,
            validation_rows=rows,
            by_oracle=tune.by == "oracle",
        ),
        execution=replace(execution, fits_per_replicate=prepared.size),
    )


def _with_folds(execution: Execution, splits: Splits, context: Context, size: int) -> Execution:
    n, p, folds = context.n, context.p, len(splits.held)
    one_fit = execution.operations + 4 * n * p * min(n, p) + 2 * size * p * n / folds
    return replace(execution, operations=(folds + 1) * one_fit)


@dataclass(frozen=True, kw_only=True)
class _Tuner:
    prepared: PreparedEstimator
    judge: Judge
    one_se: bool

    def fit(self, batch: Batch) -> Fits:
        if self.prepared.search.own_values:
            batch = replace(batch, path=self.prepared.search.own_values(batch))
        scored = self.judge.score(self.prepared, batch)
        values = next(iter(self.prepared.path.values())) if batch.path is None else batch.path
        # A candidate whose fit to all rows failed cannot win either.
        criterion = np.where(scored.fits.ok & np.isfinite(scored.criterion), scored.criterion, np.inf)
        choice = Choice.least(criterion, values)
        if self.one_se:
            choice = Choice.at(self._simplest_within_one_se(scored, choice), criterion, values)
        chosen, found = _at(scored.fits, choice.index), np.asarray(np.isfinite(criterion).any(axis=-1))
        warning = chosen.warning
        if chosen.error and found.all():
            warning = (
                warning or f"some candidates could not be fitted, and so could not win; first: {chosen.error}"
            )
        return replace(
            chosen,
            status=failed_where(~found[..., None]),
            choice=replace(choice, index=np.where(found, choice.index, -1)),
            warning=warning,
        )

    def _simplest_within_one_se(self, scored: Scored, best: Choice) -> Array:
        assert scored.se is not None and best.criterion is not None
        limit = np.take_along_axis(best.criterion + scored.se, best.index[..., None], axis=-1)
        # Where the estimator does not say which fits are simpler, those that follow the data less closely are.
        flexibility = (
            -scored.fits.rss if self.prepared.search.flexibility is None else self.prepared.search.flexibility
        )
        return np.where(best.criterion <= limit, flexibility, np.inf).argmin(axis=-1)


def _at(fits: Fits, index: Array) -> Fits:
    """Each replicate's fit at one point of the path, as a path of length 1."""
    designs, responses = np.arange(index.shape[0])[:, None], np.arange(index.shape[1])

    def pick(values: Any) -> Any:
        if values is None:
            return None
        return np.broadcast_to(values, (*fits.rss.shape, *values.shape[3:]))[designs, responses, index][
            :, :, None
        ]

    def later(compute: Callable[[], Array] | None) -> Callable[[], Array] | None:
        return compute and (lambda: pick(np.array(compute(), copy=None, ndmin=4)))

    arrays = ("rss", "theta", "intercept", "predictions", "fitted", "predictors", "reportable")
    return replace(
        fits,
        **{name: pick(getattr(fits, name)) for name in arrays},
        interval=fits.interval
        and Interval(**{name: pick(values) for name, values in vars(fits.interval).items()}),
        unit_variance=later(fits.unit_variance),
        extras={name: pick(values) for name, values in fits.extras.items()},
    )
