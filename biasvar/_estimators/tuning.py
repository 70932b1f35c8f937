"""`tune`: a wrapper that turns any path into one choice for each replicate.

A `Judge` scores every candidate on the path, and `best_of` keeps the fit with the least score. The judges are a
validation sample, cross-validation, the criteria AIC, BIC, Cp and GCV, and an oracle. A new way to tune is a function
that returns a judge, with a word for it in `Tune.by` and a case in `tuned`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from biasvar._claims.facts import Points
from biasvar._data.loss import CERTAIN, LogLoss, Loss, SquaredErrorOfMean
from biasvar._errors import SettingError
from biasvar._estimators.base import (
    Candidates,
    Choice,
    Context,
    DegreesOfFreedom,
    Fits,
    PreparedEstimator,
    Status,
    failed_where,
)
from biasvar._estimators.batch import Batch
from biasvar._estimators.spec import Tune
from biasvar._estimators.validation import CrossValidation, mean_losses
from biasvar._schema import Array

# A fit that leaves fewer degrees of freedom than this interpolates, and its RSS is rounding error.
NONE_LEFT = 1e-6

# Gives the fits' true expected loss, as (designs, responses, path). Only the run knows it, and hands it to the oracle.
TrueError = Callable[[Fits, Batch, Loss], Array]


@dataclass(frozen=True, kw_only=True)
class Scores:
    """A path's fits to all rows, and how good a judge finds each of them."""

    fits: Fits  # with the judge's estimate of their error, if it makes one
    criterion: Array  # (designs, responses, path); the least wins
    standard_error: Callable[[], Array] | None = None  # of the criterion
    separated: Array | bool = False  # which replicates have no score because no fold gave an estimate


@dataclass(frozen=True, kw_only=True)
class Judge:
    """A way to fit one path and score every candidate on it."""

    score: Callable[[Batch], Scores]
    operations: float  # the rough cost of that, for one replicate
    estimates_error: bool = True  # whether the fits come with an analyst's estimate of their error
    validation_rows: int = 0  # how many further rows it needs beside each data set
    by_oracle: bool = False


def tuned(
    path: PreparedEstimator, tune: Tune, context: Context, true_error: TrueError | None = None
) -> PreparedEstimator:
    """Return the estimator that a config's `tune` makes of this path. `true_error` is needed for `by: oracle`."""
    if path.size < 2 and tune.rule != "none":
        raise SettingError("tune", "needs a path of two or more values to choose from. Give a grid, or vary.")
    if tune.by == "kfold":
        judge = by_folds(path, context, CrossValidation.folds(context, tune.folds, "tune.folds"))
    elif tune.by == "validation":
        judge = _by_validation(path, context, tune.size or context.n)
    elif tune.by == "oracle":
        assert true_error
        judge = _by_oracle(path, context, true_error)
    else:
        judge = _by_criterion(path, context, tune.by)
    if tune.rule != "none":
        return best_of(path, judge, one_se=tune.rule == "one_se")
    return replace(
        path,
        fit=lambda batch: judge.score(batch).fits,
        outputs=replace(path.outputs, cv_error=True),
        execution=replace(path.execution, operations=judge.operations),
        filter=None,
    )


def best_of(path: PreparedEstimator, judge: Judge, *, one_se: bool = False) -> PreparedEstimator:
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
        execution=replace(path.execution, operations=judge.operations, fits_per_replicate=path.size),
        candidates=Candidates(
            name=name,
            values=values,
            searched=True,
            claim=path.claim,
            coordinates=dict(coordinates),
            relative=path.search.own_values is not None,
            extent=path.search.extent,
            validation_rows=judge.validation_rows,
            by_oracle=judge.by_oracle,
        ),
        constants=path.constants,
        warnings=path.warnings,
    )


def _fit_best(path: PreparedEstimator, judge: Judge, one_se: bool, batch: Batch) -> Fits:
    """Fit the whole path, and return each replicate's chosen fit as a path of length 1."""
    if path.search.own_values:
        batch = replace(batch, path=path.search.own_values(batch))
    scores = judge.score(batch)
    fits = scores.fits
    # A candidate cannot win if it has no score, or if its fit to all rows failed.
    can_win = fits.ok & np.isfinite(scores.criterion)
    criterion = np.where(can_win, scores.criterion, np.inf)
    index = criterion.argmin(axis=-1)
    if one_se:
        assert scores.standard_error
        limit = np.take_along_axis(criterion + scores.standard_error(), index[..., None], axis=-1)
        flexibility = -fits.train_loss if path.search.flexibility is None else path.search.flexibility
        index = np.where(criterion <= limit, flexibility, np.inf).argmin(axis=-1)
    choice = Choice.at(index, criterion, next(iter(path.path.values())) if batch.path is None else batch.path)
    found, warning = np.asarray(can_win.any(axis=-1)), fits.warning
    if fits.error and found.all() and not warning:
        warning = f"some candidates could not be fitted, and so could not win; first: {fits.error}"
    separated = fits.separated.all(axis=-1) | scores.separated
    return replace(
        fits.at(index),
        status=np.where(~found & separated, Status.SEPARATED, failed_where(~found))[..., None],
        choice=replace(choice, index=np.where(found, index, -1)),
        warning=warning,
    )


def _losses(path: PreparedEstimator, context: Context) -> tuple[Loss, ...]:
    """Return the study's loss, by which errors are estimated, followed by the loss that chooses, if that is another.

    Neighbours and trees can be certain, and one wrong certainty makes a log loss infinite. Tuning by it would pick
    whichever candidate smooths enough never to be certain, however badly that predicts. So the squared error of the
    mean chooses among them, which for binary responses is the Brier score. A trial fit shows which outside code is so.
    """
    if not (isinstance(context.loss, LogLoss) and path.predicts):
        return (context.loss,)
    if path.is_outside:
        assert context.trial
        trial = context.trial.only(0)
        predictions = path.fit(replace(trial, queries=trial.designs.points)).predictions
        if not (np.abs(np.asarray(predictions)) > CERTAIN / 2).any():
            return (context.loss,)
    return context.loss, SquaredErrorOfMean(context.loss)


def by_folds(path: PreparedEstimator, context: Context, splits: CrossValidation) -> Judge:
    """Return the judge that scores by the mean loss on held-out rows of fits to the other rows."""
    losses = _losses(path, context)

    def score(batch: Batch) -> Scores:
        held_out, fits = splits.score(path.fit, path.size, batch, losses), path.fit(batch)
        errors = held_out.mean
        return Scores(
            fits=replace(fits, cv_error=errors[0], error=fits.error or held_out.error),
            criterion=errors[-1],
            standard_error=lambda: held_out.standard_error()[-1],
            separated=held_out.all_left_out,
        )

    n, p, folds = context.n, context.p, len(splits.held)
    per_fold = path.execution.operations + 4 * n * p * min(n, p) + 2 * path.size * p * n / folds
    return Judge(score=score, operations=(folds + 1) * per_fold)


def _by_validation(path: PreparedEstimator, context: Context, rows: int) -> Judge:
    """Return the judge that scores by the mean loss on so many further rows, drawn beside each data set."""
    losses = _losses(path, context)

    def score(batch: Batch) -> Scores:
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
        errors = mean_losses(losses, at_further, further.points, further.y)
        return Scores(fits=replace(fits, cv_error=errors[0]), criterion=errors[-1])

    return Judge(score=score, operations=path.execution.operations, validation_rows=rows)


def _joined(first: Points, second: Points) -> Points:
    """Return points that all replicates share, followed by each replicate's own."""

    def join(shared: Array, own: Array) -> Array:
        return np.concatenate([np.broadcast_to(shared, (len(own), *shared.shape[1:])), own], axis=1)

    return Points(inputs=join(first.inputs, second.inputs), phi=join(first.phi, second.phi))


def _by_oracle(path: PreparedEstimator, context: Context, true_error: TrueError) -> Judge:
    """Return the judge that scores by the true prediction error, which the estimator that is tuned never sees."""
    loss = _losses(path, context)[-1]

    def score(batch: Batch) -> Scores:
        fits = path.fit(batch)
        return Scores(fits=fits, criterion=true_error(fits, batch, loss))

    return Judge(score=score, operations=path.execution.operations, estimates_error=False, by_oracle=True)


def _by_criterion(path: PreparedEstimator, context: Context, name: str) -> Judge:
    """Return the judge that scores by the training loss and the degrees of freedom, and holds no rows back."""
    df = _degrees_of_freedom(path, name)
    if context.loss.is_quadratic:
        _require_residuals(path, context, name)
        formula = partial(_of_least_squares, name, path.intercept)
    elif name in ("aic", "bic"):
        formula = partial(_of_likelihood, name)
    else:
        raise SettingError("tune.by", f"{name} is for squared error. Use aic, bic or kfold in this family.")
    estimates_error = name in ("cp", "gcv")

    def score(batch: Batch) -> Scores:
        fits = path.fit(batch)
        criterion = formula(batch, fits.train_loss, df(batch, fits))
        if estimates_error:
            fits = replace(fits, cv_error=criterion / batch.y.shape[-1] if name == "cp" else criterion)
        return Scores(fits=fits, criterion=criterion)

    return Judge(score=score, operations=path.execution.operations, estimates_error=estimates_error)


def _of_likelihood(name: str, batch: Batch, train_loss: Array, df: Array) -> Array:
    """Return AIC = −2ℓ + 2·df, or BIC, which has log n for the 2."""
    return 2 * train_loss + (np.log(batch.y.shape[-1]) if name == "bic" else 2) * df


def _of_least_squares(name: str, intercept: bool, batch: Batch, rss: Array, df: Array) -> Array:
    """Return each fit's criterion, or NaN where it has none.

    Cp is RSS + 2σ̂²·df with least squares' σ̂², and GCV is n·RSS/(n − df)². AIC and BIC are those of the Gaussian
    likelihood at the best σ², for which −ℓ is n/2·log(RSS/n) and a constant.
    """
    n = batch.y.shape[-1]
    if name == "cp":
        return rss + 2 * batch.project(intercept).residual_variance[..., None] * df
    df = np.where(n - df > NONE_LEFT, df, np.nan)
    if name == "gcv":
        return n * rss / (n - df) ** 2
    return _of_likelihood(name, batch, n / 2 * np.log(np.maximum(rss / n, np.finfo(float).tiny)), df)


def _require_residuals(path: PreparedEstimator, context: Context, name: str) -> None:
    """Refuse a criterion that needs residuals of least squares, where there are none."""
    if name == "cp" and not path.has_coefficients:
        raise SettingError("tune.by", "cp takes σ̂² from least squares, so it needs coefficients. Use gcv.")
    if name != "gcv" and path.has_coefficients and context.interpolates(path.intercept):
        fitted = context.rank(path.intercept) + path.intercept
        raise SettingError(
            "tune.by",
            f"{name} needs rows to spare, but {fitted} coefficients can fit all {context.n} rows exactly. "
            "Use more rows, or by: kfold.",
        )


def _degrees_of_freedom(path: PreparedEstimator, criterion: str) -> DegreesOfFreedom:
    """Return the function that gives the degrees of freedom of this estimator's fits, or refuse the criterion.

    Unless the estimator states its own, they are the number of nonzero coefficients if it selects, and the trace of
    the hat matrix if it is affine in y. A free intercept counts as one.
    """
    if path.df:
        return path.df
    if path.traits.selects:
        return lambda batch, fits: path.intercept + np.count_nonzero(np.asarray(fits.theta), axis=-1)
    if path.claim:
        return partial(_hat_trace, path)
    fix = "Use a function that returns them as df" if path.is_outside else "Use by: kfold"
    raise SettingError(
        "tune.by", f"{criterion} needs each fit's degrees of freedom, and these have none. {fix}."
    )


def _hat_trace(path: PreparedEstimator, batch: Batch, fits: Fits) -> Array:
    """Return Σ ∂ŷᵢ/∂yᵢ for any affine estimator, from its fits to y = 0 and to each unit vector."""

    def trace(design: int) -> Array:
        designs, n = batch.only(design * batch.y.shape[1]).designs, batch.y.shape[-1]
        first_row = Points(inputs=designs.inputs[:, :1], phi=designs.phi[:, :1])
        probe = Batch(designs=designs, y=np.eye(n + 1, n)[None], queries=first_row)
        fitted = path.fit(probe).fitted_values(probe)[0]
        return np.trace(fitted[:n], axis1=0, axis2=2) - fitted[n].sum(axis=-1)

    return batch.designs.memo.get(
        (_hat_trace, path.claim), lambda: np.array([trace(design) for design in range(len(batch.y))])[:, None]
    )
