"""`tune`: a wrapper that turns any path into one choice for each replicate.

A `Judge` scores every candidate on the path, and the wrapper keeps the fit with the least score. A new way to
tune is a new judge, with a word for it in `Tune.by` and a line in `_judge_for`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from biasvar._claims import Points
from biasvar._data.loss import Loss
from biasvar._errors import SettingError
from biasvar._estimators import criteria
from biasvar._estimators.base import (
    Candidates,
    Choice,
    Context,
    Fits,
    Interval,
    PreparedEstimator,
    Status,
    failed_where,
)
from biasvar._estimators.batch import Batch
from biasvar._estimators.spec import Tune
from biasvar._estimators.validation import CrossValidation, mean_loss
from biasvar._schema import Array


@dataclass(frozen=True, kw_only=True)
class Scores:
    """A path's fits to all rows, and how good a judge finds each of them."""

    fits: Fits
    criterion: Array  # (designs, responses, path); the least wins
    standard_error: Callable[[], Array] | None = None  # of the criterion
    separated: Array | bool = False  # which replicates have no score because no fold gave an estimate
    error: Array | None = (
        None  # the estimate of each fit's mean loss on new rows, if that is not the criterion
    )

    @property
    def fits_with_error(self) -> Fits:
        """The fits, each with the estimate of its error."""
        return replace(self.fits, cv_error=self.criterion if self.error is None else self.error)


class Judge:
    """A way to score every candidate on a path."""

    validation_rows = 0  # how many further rows it needs beside each data set
    estimates_error = True  # whether its scores are an analyst's estimate of the error

    def score(self, path: PreparedEstimator, batch: Batch) -> Scores:
        raise NotImplementedError

    def operations(self, path: PreparedEstimator, context: Context) -> float:
        """Return the rough cost of fitting and scoring the path for one replicate."""
        return path.execution.operations


@dataclass(frozen=True)
class ByValidation(Judge):
    """Scores by the mean loss on further rows, which are drawn beside each data set."""

    loss: Loss
    validation_rows: int

    def score(self, path: PreparedEstimator, batch: Batch) -> Scores:
        further, asked = batch.validation, batch.queries
        assert further
        batch = replace(batch, validation=None)
        if not (asked and path.predicts):
            fits = at_further = path.fit(batch)
        elif path.is_outside:  # its fits are slow, so each one predicts at both sets of points
            both = path.fit(replace(batch, queries=_joined(asked, further.points)))
            assert both.predictions is not None
            fits = replace(both, predictions=both.predictions[..., : asked.count])
            at_further = replace(both, predictions=both.predictions[..., asked.count :])
        else:  # a smoother shares work among the replicates only while they share their queries
            fits, at_further = path.fit(batch), path.fit(replace(batch, queries=further.points))
        return Scores(fits=fits, criterion=mean_loss(self.loss, at_further, further.points, further.y))


def _joined(first: Points, second: Points) -> Points:
    """Return points that all replicates share, followed by each replicate's own."""

    def join(shared: Array, own: Array) -> Array:
        return np.concatenate([np.broadcast_to(shared, (len(own), *shared.shape[1:])), own], axis=1)

    return Points(inputs=join(first.inputs, second.inputs), phi=join(first.phi, second.phi))


@dataclass(frozen=True)
class ByFolds(Judge):
    """Scores by the mean loss on held-out rows of fits to the other rows."""

    splits: CrossValidation

    def score(self, path: PreparedEstimator, batch: Batch) -> Scores:
        held_out, fits = self.splits.score(path.fit, path.size, batch), path.fit(batch)
        return Scores(
            fits=replace(fits, error=fits.error or held_out.error),
            criterion=held_out.mean,
            standard_error=held_out.standard_error,
            separated=np.isnan(held_out.weights[:, :, 0, 0]),
        )

    def operations(self, path: PreparedEstimator, context: Context) -> float:
        n, p, folds = context.n, context.p, len(self.splits.held)
        return (folds + 1) * (
            path.execution.operations + 4 * n * p * min(n, p) + 2 * path.size * p * n / folds
        )


@dataclass(frozen=True)
class ByCriterion(Judge):
    """Scores by AIC, BIC, Cp or GCV, which hold no rows back."""

    name: str
    loss: Loss
    estimates_error: bool

    def score(self, path: PreparedEstimator, batch: Batch) -> Scores:
        fits, df = path.fit(batch), criteria.degrees_of_freedom(path)
        assert df
        values = criteria.criterion(self.name, self.loss, batch, fits, df(batch, fits), path.intercept)
        return Scores(
            fits=fits, criterion=values, error=values / batch.y.shape[-1] if self.name == "cp" else None
        )


@dataclass(frozen=True)
class ByOracle(Judge):
    """Scores by the true prediction error. The run supplies it, and the estimator that is tuned never sees it."""

    true_error: Callable[[Fits, Batch], Array]
    estimates_error = False

    def score(self, path: PreparedEstimator, batch: Batch) -> Scores:
        fits = path.fit(batch)
        return Scores(fits=fits, criterion=self.true_error(fits, batch))


def tuned(
    path: PreparedEstimator, tune: Tune, context: Context, oracle: ByOracle | None
) -> PreparedEstimator:
    """Return the estimator that a config's `tune` makes of this path. `oracle` is needed for `by: oracle`."""
    if tune.rule == "none":
        return _with_scores(path, _judge_for(tune, path, context, oracle), context)
    if path.size < 2:
        raise SettingError("tune", "needs a path of two or more values to choose from. Give a grid, or vary.")
    return best_of(path, _judge_for(tune, path, context, oracle), context, one_se=tune.rule == "one_se")


def _judge_for(tune: Tune, path: PreparedEstimator, context: Context, oracle: ByOracle | None) -> Judge:
    """Return the judge that `tune.by` names. A new way to tune needs its case here."""
    if tune.by == "kfold":
        return ByFolds(CrossValidation.folds(context, tune.folds, "tune.folds"))
    if tune.by == "validation":
        return ByValidation(context.loss, validation_rows=tune.size or context.n)
    if tune.by == "oracle":
        assert oracle
        return oracle
    criteria.require_defined(tune.by, path, context)
    return ByCriterion(name=tune.by, loss=context.loss, estimates_error=tune.by in ("cp", "gcv"))


def _with_scores(path: PreparedEstimator, judge: Judge, context: Context) -> PreparedEstimator:
    """Return the same path, whose fits come with the judge's estimate of their error."""
    return replace(
        path,
        fit=lambda batch: judge.score(path, batch).fits_with_error,
        outputs=replace(path.outputs, cv_error=True),
        execution=replace(path.execution, operations=judge.operations(path, context)),
        filter=None,
    )


def best_of(
    path: PreparedEstimator, judge: Judge, context: Context, *, one_se: bool = False
) -> PreparedEstimator:
    """Return the estimator that keeps, in each replicate, the fit on the path that the judge scores best.

    With `one_se`, it keeps the simplest fit whose score is within one standard error of the best.
    """
    (name, values), *coordinates = path.path.items()
    # A choice made from y is not affine in y, so the path's claim, statements and filter are left behind.
    return PreparedEstimator(
        fit=partial(_fit_best, path, judge, one_se),
        intercept=path.intercept,
        outputs=replace(path.outputs, cv_error=judge.estimates_error),
        traits=path.traits,
        execution=replace(
            path.execution, operations=judge.operations(path, context), fits_per_replicate=path.size
        ),
        candidates=Candidates(
            name=name,
            values=values,
            searched=True,
            claim=path.claim,
            coordinates=dict(coordinates),
            relative=path.search.own_values is not None,
            extent=path.search.extent,
            validation_rows=judge.validation_rows,
            by_oracle=isinstance(judge, ByOracle),
        ),
        constants=path.constants,
        warnings=path.warnings,
    )


def _fit_best(path: PreparedEstimator, judge: Judge, one_se: bool, batch: Batch) -> Fits:
    """Fit the whole path, and return each replicate's chosen fit as a path of length 1."""
    if path.search.own_values:
        batch = replace(batch, path=path.search.own_values(batch))
    scores = judge.score(path, batch)
    # A candidate cannot win if it has no score, or if its fit to all rows failed.
    can_win = scores.fits.ok & np.isfinite(scores.criterion)
    criterion = np.where(can_win, scores.criterion, np.inf)
    index = criterion.argmin(axis=-1)
    if one_se:
        index = _simplest_within_one_se(scores, criterion, index, path.search.flexibility)
    choice = Choice.at(index, criterion, next(iter(path.path.values())) if batch.path is None else batch.path)
    chosen, found = _picked(scores.fits_with_error, index), np.asarray(can_win.any(axis=-1))
    warning = chosen.warning
    if chosen.error and found.all() and not warning:
        warning = f"some candidates could not be fitted, and so could not win; first: {chosen.error}"
    separated = scores.fits.separated.all(axis=-1) | scores.separated
    return replace(
        chosen,
        status=np.where(~found & separated, Status.SEPARATED, failed_where(~found))[..., None],
        choice=replace(choice, index=np.where(found, index, -1)),
        warning=warning,
    )


def _simplest_within_one_se(
    scores: Scores, criterion: Array, best: Array, flexibility: Array | None
) -> Array:
    """Return the index of the least flexible candidate whose criterion is within one standard error of the best."""
    assert scores.standard_error
    limit = np.take_along_axis(criterion + scores.standard_error(), best[..., None], axis=-1)
    if flexibility is None:  # the fits that follow the data less closely then count as the simpler
        flexibility = -scores.fits.train_loss
    return np.where(criterion <= limit, flexibility, np.inf).argmin(axis=-1)


def _picked(fits: Fits, index: Array) -> Fits:
    """Return each replicate's fit at its own point of the path, as a path of length 1."""
    designs, responses = np.arange(index.shape[0])[:, None], np.arange(index.shape[1])

    def pick(values: Any) -> Any:
        if values is None:
            return None
        whole = np.broadcast_to(values, (*fits.train_loss.shape, *np.shape(values)[3:]))
        return whole[designs, responses, index][:, :, None]

    arrays = (
        "train_loss",
        "status",
        "theta",
        "intercept",
        "predictions",
        "fitted",
        "predictors",
        "reportable",
    )
    interval, variance = fits.interval, fits.unit_variance
    return replace(
        fits,
        **{name: pick(getattr(fits, name)) for name in arrays},
        cv_error=pick(fits.cv_error),
        interval=interval and Interval(**{name: pick(values) for name, values in vars(interval).items()}),
        unit_variance=variance and (lambda: pick(np.array(variance(), copy=None, ndmin=4))),
        extras={name: pick(values) for name, values in fits.extras.items()},
    )
