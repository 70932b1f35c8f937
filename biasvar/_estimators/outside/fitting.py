"""Fitting outside code to a batch, one replicate at a time.

Each fit gets its own copies of the data and its own seed. One that raises counts as failed, and the run goes on.
The answers are gathered into the same `Fits` that a built-in estimator returns.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from biasvar._claims.facts import Constant
from biasvar._data.loss import LogLoss, Loss
from biasvar._data.streams import generator, global_generators_kept, seed_of, seeded_globally
from biasvar._estimators.base import (
    Context,
    Execution,
    Fits,
    Interval,
    Outputs,
    PreparedEstimator,
    Traits,
    failed_where,
)
from biasvar._estimators.batch import Batch
from biasvar._estimators.means import AT_EDGE, eta_of, training_losses
from biasvar._estimators.outside.answers import Answer, AnswerForm, contradiction, predictions_of
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar._user_code.functions import with_own_line

Call = Callable[[Array, Array, int], Answer]  # one fit, from its own copies of Φ and y, and its seed
FitIndex = tuple[int, int, int]  # design, response, path value


def one_by_one(
    calls: list[Call],
    form: AnswerForm,
    context: Context,
    *,
    path: Mapping[str, Array],
    claimed: PreparedEstimator | None,
    user_code: tuple[object, ...],
) -> PreparedEstimator:
    """Return the estimator for outside code, which has one call for each value on its path.

    `form` says which parts the calls' answers have, and `claimed` is the estimator whose theory they must meet.
    """
    intercept, constant = claimed.intercept if claimed else form.intercept, context.designs.constant
    loop = _Loop(
        calls=calls,
        form=form,
        loss=context.loss,
        seed=int(generator(context.seed, f"estimator {context.name}").integers(2**32)),
        probes=_probes(context, claimed),
        freed=constant if intercept else None,
        through_origin=constant is not None and not form.intercept,
        keeps_predictors=context.keeps_predictors,
    )
    return PreparedEstimator(
        fit=loop.fit,
        intercept=intercept,
        outputs=Outputs(
            coefficients=form.coef,
            predictions=form.predict,
            limits="lower" in form.uncertainty,
            se="se" in form.uncertainty,
            extras=tuple(
                MetricInfo(name=name, label=name, dims=("coef",) if shape else (), note=f"{name}_note")
                for name, shape in form.extras.items()
            ),
        ),
        traits=Traits(counts_df=claimed.traits.counts_df if claimed else False, light_tailed=False),
        path=path,
        claim=claimed.claim if claimed else None,
        statements=claimed.statements if claimed else (),
        execution=Execution(user_code=user_code),
    )


def _probes(context: Context, claimed: PreparedEstimator | None) -> Array:
    """Return rows of Φ at which predictions reveal a fit's coefficients: a step along each axis, then the origin.

    A claim is checked on coefficients, and outside code may only predict. There are no such rows if nothing is claimed
    of coefficients. Nor are there under an exposure, which only rows that belong to some input have.
    """
    if not (claimed and claimed.has_coefficients) or getattr(context.loss, "exposure", None):
        return np.empty((0, context.p))
    sizes = np.abs(context.designs.phi[0]).max(axis=0)
    return np.vstack([np.diag(np.where(sizes > 0, sizes, 1)), np.zeros(context.p)])


@dataclass(frozen=True, kw_only=True)
class _Loop:
    """The calls of outside code, with all that is needed to make them for a batch."""

    calls: list[Call]
    form: AnswerForm
    loss: Loss
    seed: int
    probes: Array  # see `_probes`
    freed: Constant | None  # the constant feature whose coefficient belongs to the intercept
    through_origin: bool  # a constant feature's coefficient is scored, so no intercept may hide beside it
    keeps_predictors: bool

    def fit(self, batch: Batch) -> Fits:
        """Make every call on every data set, and keep the first error and the first warning."""
        gathered, error = _Gathered(self, batch), ""
        with (
            seeded_globally(seed_of(self.seed, batch.start)),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.simplefilter("default")
            for number, (design, response) in enumerate(np.ndindex(batch.y.shape[:2])):
                phi, y = batch.designs.phi[design], as_given(batch.y[design, response], self.loss)
                rows, seed = gathered.rows_to_predict(phi, number), seed_of(self.seed, batch.start + number)
                further = batch.designs.further(design)
                for point, call in enumerate(self.calls):
                    # Only a plain function can be given a data function's further arrays.
                    bound = call.given(further) if further and hasattr(call, "given") else call
                    try:
                        gathered.add(
                            (design, response, point), partial(_fit_copies, bound, phi, y, seed), rows, y
                        )
                    except Exception as failure:
                        error = error or with_own_line(failure)
        return gathered.fits(error, f"{caught[0].category.__name__}: {caught[0].message}" if caught else "")


def as_given(y: Array, loss: Loss) -> Array:
    """Return a response as outside code gets it: as integers, if it is binomial or Poisson."""
    return y.astype(np.int64) if loss.is_discrete else y


def _fit_copies(call: Call, phi: Array, y: Array, seed: int) -> Answer:
    return call(phi.copy(), y.copy(), seed)


@dataclass
class _KeptFit:
    """A fit that a metric may predict with, after the rest of its batch has been fitted.

    A function may refit one model object in every call, which changes what its earlier `predict` gives. The fitted
    values show that, and the fit is then made again.
    """

    answer: Answer
    refit: Callable[[], Answer]
    phi: Array
    fitted: Array

    def __call__(self, rows: Array) -> Array:
        now, allowed = predictions_of(self.answer, self.phi), 1e-12 * np.nanmax(np.abs(self.fitted))
        if not np.allclose(now, self.fitted, rtol=0, atol=allowed, equal_nan=True):
            with global_generators_kept():
                self.answer = self.refit()
        return predictions_of(self.answer, rows)


class _Gathered:
    """A batch's answers as arrays, which stay NaN where a fit failed."""

    def __init__(self, loop: _Loop, batch: Batch) -> None:
        self._loop, self._batch, form = loop, batch, loop.form
        (*self._sets, self._n), p = batch.y.shape, batch.designs.phi.shape[-1]
        shape = (*self._sets, len(loop.calls))
        self._theta, self._intercept = np.full((*shape, p), np.nan), np.zeros(shape)
        self._uncertainty = {name: np.full((*shape, p), np.nan) for name in form.uncertainty}
        self._extras = {name: np.full((*shape, *own), np.nan) for name, own in form.extras.items()}
        self._extras |= {name: np.full(shape, None) for name in form.functions}
        self._consistent, self._contradiction = np.ones(shape, dtype=bool), ""
        self._warning = ""
        self._predictors = np.full(shape, None) if loop.keeps_predictors and form.predict else None
        if form.predict:
            assert batch.queries
            self._asked = self._n + batch.queries.count
            self._predicted = np.full((*shape, self._asked + len(loop.probes)), np.nan)

    def rows_to_predict(self, phi: Array, number: int) -> Array:
        """Return a data set's training rows, queries and probes, so that one call of `predict` serves them all."""
        if not self._loop.form.predict:
            return phi
        assert self._batch.queries
        queries = self._batch.queries.phi
        return np.concatenate([phi, queries[number if len(queries) > 1 else 0], self._loop.probes])

    def add(self, at: FitIndex, fit: Callable[[], Answer], rows: Array, y: Array) -> None:
        """Make one fit, and store its answer, with its predictions at these rows."""
        answer, n = fit(), self._n
        if answer.predict:
            predicted = predictions_of(answer, rows)
            if self._predictors is not None:
                self._predictors[at] = _KeptFit(answer, fit, rows[:n].copy(), predicted[:n].copy())
            if isinstance(self._loop.loss, LogLoss):
                predicted = self._eta(self._loop.loss, at, answer, rows, predicted)
                y = predicted[:n]  # which sets the scale of a negligible gap
            self._predicted[at] = predicted
            if answer.coef is not None:
                self._compare(at, answer, rows, predicted, y)
        elif answer.intercept is not None:
            self._intercept[at] = answer.intercept
        if answer.coef is not None:
            self._theta[at] = answer.coef
        for name, values in answer.uncertainty.items():
            self._uncertainty[name][at] = values
        for name, output in (*answer.extras.items(), *answer.functions.items()):
            self._extras[name][at] = output

    def _compare(self, at: FitIndex, answer: Answer, rows: Array, predicted: Array, y: Array) -> None:
        """Note whether an answer's coefficients describe its predictions, and take its intercept from those."""
        if np.isnan(rows).any():  # coefficients say nothing of a row with a gap
            complete = ~np.isnan(rows.sum(axis=1))
            rows, predicted, y = rows[complete], predicted[complete], y[complete[: self._n]]
        reason = contradiction(answer, rows, predicted, y, through_origin=self._loop.through_origin)
        self._consistent[at], self._contradiction = not reason, self._contradiction or reason
        self._intercept[at] = predicted[0] - rows[0] @ np.asarray(answer.coef)

    def _eta(self, loss: LogLoss, at: FitIndex, answer: Answer, rows: Array, means: Array) -> Array:
        """Return the η, less the offset, of an answer that predicts these means at these rows."""
        assert self._batch.queries
        queries = self._batch.queries.inputs
        asked = queries[at[0] * self._sets[1] + at[1] if len(queries) > 1 else 0]
        offset = loss.offset(np.concatenate([self._batch.designs.inputs[at[0]], asked]))
        offset = np.pad(offset, (0, len(self._loop.probes)))
        eta, at_edge = eta_of(loss, means)
        if answer.coef is not None and np.size(answer.intercept) == 1:
            # A probability near 1 has lost the digits of its η, which the coefficients still have.
            linear = rows @ answer.coef + (0 if answer.intercept is None else answer.intercept) + offset
            agrees = np.isclose(loss.mean(linear), means, rtol=1e-12, atol=1e-15)
            eta, at_edge = np.where(agrees, linear, eta), at_edge & ~agrees
        if at_edge.any():
            self._warning = AT_EDGE
        return eta - offset

    def fits(self, error: str, warning: str) -> Fits:
        """Return all the answers as `Fits`."""
        theta, intercept, loop = self._theta, self._intercept, self._loop
        predictions = reportable = None
        if loop.form.predict:
            stated = np.isfinite(theta).all(axis=-1)
            fitted, predictions = self._predicted[..., : self._n], self._predicted[..., self._n : self._asked]
            reportable = stated & self._consistent
            if len(loop.probes):
                intercept = self._predicted[..., -1]
                probed = (self._predicted[..., self._asked : -1] - intercept[..., None]) / np.diag(
                    loop.probes
                )
                theta = np.where(stated[..., None], theta, probed)
        else:
            by_design = theta.reshape(len(theta), -1, theta.shape[-1]) @ self._batch.designs.phi.mT
            fitted = by_design.reshape(*intercept.shape, -1) + intercept[..., None]
        if loop.freed:
            intercept = intercept + loop.freed.value * theta[..., loop.freed.column]
            theta[..., loop.freed.column] = 0
        losses = training_losses(loop.loss, fitted, self._batch)
        train_loss = losses.sum(axis=-1)
        if np.isnan(train_loss).any() and (gaps := np.isnan(self._batch.designs.phi.sum(axis=-1))).any():
            # A fit need not predict a row with a gap. Its training error is then that of the other rows.
            counted = ~(np.isnan(losses) & gaps[:, None, None])
            train_loss = np.where(counted, losses, 0).sum(axis=-1) / counted.mean(axis=-1)
        return Fits(
            train_loss=train_loss,
            status=failed_where(np.isnan(train_loss)),
            theta=theta,
            intercept=intercept,
            predictions=predictions,
            fitted=fitted,
            predictors=self._predictors,
            reportable=reportable,
            interval=self._interval(),
            extras=self._extras,
            error=error,
            warning=self._warning or warning,
            contradiction=self._contradiction,
        )

    def _interval(self) -> Interval | None:
        """Return the code's own limits and standard errors. Without limits, `with_interval` makes them later."""
        given, missing = self._uncertainty, np.broadcast_to(np.nan, self._theta.shape)
        if not given:
            return None
        return Interval(
            lower=given.get("lower", missing), upper=given.get("upper", missing), se=given.get("se")
        )
