"""Fitting outside code to a batch, one replicate at a time."""

import contextlib
import random
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from biasvar._claims import Constant
from biasvar._data.streams import fresh_copy, generator, global_generators_kept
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
from biasvar._estimators.outside import building as models
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar._user_code.functions import WrongReturn, described, numbers_from, with_own_line

# What one call of outside code gives back, and reading that from whatever a plain function returned.


_FORMS = "{p} coefficients, a function that predicts, or a mapping with 'coef' or 'predict'"


@dataclass(kw_only=True, slots=True)
class Answer:
    coef: Array | None = None
    intercept: Any = None
    predict: Callable[[Array], Any] | None = None
    # Each with one number per coefficient: `se`, `lower` and `upper`.
    uncertainty: Mapping[str, Array] = field(default_factory=dict)
    extras: Mapping[str, Array] = field(default_factory=dict)  # each a number, or one per coefficient


@dataclass(frozen=True, kw_only=True)
class AnswerForm:
    """Which parts the answers have. Those of a plain function must all have the same."""

    coef: bool = False
    intercept: bool = False
    predict: bool = False
    uncertainty: frozenset[str] = frozenset()
    extras: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # their shapes

    @classmethod
    def of(cls, answer: Answer) -> "AnswerForm":
        return cls(
            coef=answer.coef is not None,
            intercept=answer.intercept is not None,
            predict=answer.predict is not None,
            uncertainty=frozenset(answer.uncertainty),
            extras={name: value.shape for name, value in answer.extras.items()},
        )

    def match(self, answer: Answer) -> bool:
        """The same as comparing with `of(answer)`, at a cost that a fast function does not notice."""
        if self.extras or self.uncertainty or answer.extras or answer.uncertainty:
            return self == AnswerForm.of(answer)
        given = answer.coef is not None, answer.intercept is not None, answer.predict is not None
        return given == (self.coef, self.intercept, self.predict)

    def __str__(self) -> str:
        parts = [name for name in ("coef", "intercept", "predict") if getattr(self, name)]
        parts += [
            *sorted(self.uncertainty),
            *(f"{name}[…]" if shape else name for name, shape in self.extras.items()),
        ]
        return ", ".join(parts)


def read_answer(returned: Any, p: int) -> Answer:
    """Raises `WrongReturn` for anything but the forms that an estimator's function may return."""
    if type(returned) is np.ndarray and returned.shape == (p,) and returned.dtype == float:
        return Answer(coef=returned)  # the commonest form, without the cost of the tests below
    if isinstance(returned, Mapping):
        return _from_mapping(dict(returned), p)
    if callable(returned):
        return Answer(predict=returned)
    return Answer(coef=numbers_from(returned, [(p,)], _FORMS.format(p=p)))


def _from_mapping(parts: dict[Any, Any], p: int) -> Answer:
    def per_coefficient(name: str) -> Array:
        return numbers_from(parts.pop(name), [(p,)], f"{p} numbers", under=name)

    if "coef" not in parts and "predict" not in parts:
        raise WrongReturn(f"a mapping with the keys {list(parts)}", _FORMS.format(p=p))
    answer = Answer(coef=per_coefficient("coef") if "coef" in parts else None)
    if "predict" in parts and not callable(predict := parts["predict"]):
        raise WrongReturn(f"{described(predict)} under 'predict'", "a function from rows of X to predictions")
    answer.predict = parts.pop("predict", None)
    if "intercept" in parts:
        answer.intercept = numbers_from(parts.pop("intercept"), [()], "a number", under="intercept")
    answer.uncertainty = {name: per_coefficient(name) for name in ("se", "lower", "upper") if name in parts}
    if ("lower" in answer.uncertainty) != ("upper" in answer.uncertainty):
        raise WrongReturn("only one of 'lower' and 'upper'", "both")
    if answer.uncertainty and answer.coef is None:
        raise WrongReturn(f"'{next(iter(answer.uncertainty))}' without 'coef'", "the coefficients too")
    for name in parts:
        if not (isinstance(name, str) and name.isidentifier()):
            raise WrongReturn(f"the key {name!r}", "plain words, since further keys name metrics")
    expected = f"a number, or {p} of them"
    answer.extras = {
        name: numbers_from(value, [(), (p,)], expected, under=name) for name, value in parts.items()
    }
    return answer


def predictions_of(answer: Answer, rows: Array) -> Array:
    assert answer.predict
    values = np.asarray(answer.predict(rows.copy()), dtype=float)
    if values.shape not in ((len(rows),), (len(rows), 1)):
        raise WrongReturn(
            f"a predict that gave shape {values.shape} for {len(rows)} rows", "one number for each row"
        )
    return values.ravel()


# An outside model's coefficients, held against its predictions.


# A gap is ignored below this share of the range of the responses and predictions,
NEGLIGIBLE_GAP = 1e-5
# and below this many rounding units of the terms that a prediction sums.
ROUNDING_UNITS = 64


def contradiction(
    coef: Any, intercept: Any, rows: Array, predictions: Array, y: Array, *, through_origin: bool
) -> str:
    """Why `coef` and `intercept` do not describe the predictions at these rows, or '' if they do.

    The rows begin with those that `y` was observed at. `intercept` is None where the model states none, and
    then any will do, unless the fit has to pass `through_origin`.
    """
    if not np.isfinite(predictions).all():
        return ""  # a failed fit, which is counted as one
    slopes = np.asarray(coef, dtype=float).ravel()
    unit = np.finfo(np.float32 if np.asarray(coef).dtype == np.float32 else float).eps
    terms = np.abs(rows) @ np.abs(slopes) + np.abs(predictions)
    allowed = NEGLIGIBLE_GAP * (np.ptp(y) + np.ptp(predictions)) + ROUNDING_UNITS * unit * terms.max()
    linear = rows @ slopes
    offsets = predictions - linear

    def offset_is(value: float) -> bool:
        return bool(np.abs(offsets - value).max() <= allowed < np.inf)

    if not offset_is(offsets.mean()) or (through_origin and not offset_is(0)):
        return "coef_ does not give the values that predict returns"
    if intercept is None or np.size(intercept) != 1:
        return ""
    stated = np.asarray(intercept, dtype=float).item()
    # Some models, such as scikit-learn's PLS, state the intercept of the centred columns.
    if offset_is(stated) or offset_is(stated - linear[: len(y)].mean()):
        return ""
    return "coef_ and intercept_ do not give the values that predict returns"


# Seeded copies of outside models, which leave the caller's random numbers alone.


def seed_of(base: int, replicate: int) -> int:
    """An odd multiplier gives every replicate its own seed, far from its neighbours'."""
    return (base + replicate * 2654435761) % 2**32


def seed_globally(seed: int) -> None:
    """Seed NumPy's and Python's global generators. Call it within `global_generators_kept`."""
    np.random.seed(seed)
    random.seed(seed)


def drew_globally_since(seed: int) -> bool:
    """Whether either global generator has moved since it was given this seed."""
    following = np.random.random(), random.random()
    seed_globally(seed)
    return following != (np.random.random(), random.random())


@contextlib.contextmanager
def seeded_globally(seed: int) -> Iterator[None]:
    """Start NumPy's and Python's global generators from this seed, and restore them afterwards."""
    with global_generators_kept():
        seed_globally(seed)
        yield


class Template:
    """An unfitted model, and those of its parts that want a seed."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._unseeded = [part for part in models.parts(model) if getattr(part, "random_state", 0) is None]

    def fresh(self, seed: int) -> Any:
        """A seeded copy. It seeds the global generators too, so call it within `global_generators_kept`."""
        model, unseeded = fresh_copy((self.model, self._unseeded), seed)
        for offset, part in enumerate(unseeded):
            part.random_state = (seed + offset + 1) % 2**32
        seed_globally(seed)
        return model


Call = Callable[[Array, Array, int], Answer]  # one fit, from its own copies of Φ and y, and its seed
Place = tuple[int, int, int]  # design, response, path value


def one_by_one(
    calls: list[Call],
    outputs: AnswerForm,
    context: Context,
    *,
    path: Mapping[str, Array],
    claimed: PreparedEstimator | None,
    user_code: tuple[object, ...],
) -> PreparedEstimator:
    """The fitter of outside code, which has a call for each value on its path."""
    intercept, constant = claimed.intercept if claimed else outputs.intercept, context.designs.constant
    steps = None
    if claimed and claimed.has_coefficients and outputs.predict:
        sizes = np.abs(context.designs.phi[0]).max(axis=0)
        steps = np.where(sizes > 0, sizes, 1)
    loop = _Loop(
        calls=calls,
        outputs=outputs,
        seed=int(generator(context.seed, f"estimator {context.name}").integers(2**32)),
        steps=steps,
        freed=constant if intercept else None,
        through_origin=constant is not None and not outputs.intercept,
        keeps_predictors=context.keeps_predictors,
    )
    return PreparedEstimator(
        fit=loop.fit,
        intercept=intercept,
        outputs=Outputs(
            coefficients=outputs.coef,
            predictions=outputs.predict,
            limits="lower" in outputs.uncertainty,
            se="se" in outputs.uncertainty,
            extras=tuple(
                MetricInfo(name=name, label=name, dims=("coef",) if shape else (), note=f"{name}_note")
                for name, shape in outputs.extras.items()
            ),
        ),
        traits=Traits(counts_df=claimed.traits.counts_df if claimed else False, light_tailed=False),
        path=path,
        claim=claimed.claim if claimed else None,
        statements=claimed.statements if claimed else (),
        execution=Execution(user_code=user_code),
    )


@dataclass(frozen=True, kw_only=True)
class _Loop:
    calls: list[Call]
    outputs: AnswerForm
    seed: int
    # A claim is checked on coefficients. Code that gives none reveals them by its predictions at these steps.
    steps: Array | None
    freed: Constant | None  # the constant feature whose coefficient belongs to the intercept
    through_origin: bool  # a constant feature's coefficient is scored, so no intercept may hide beside it
    keeps_predictors: bool

    def fit(self, batch: Batch) -> Fits:
        gathered, error = _Gathered(self, batch), ""
        with (
            seeded_globally(seed_of(self.seed, batch.start)),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.simplefilter("default")
            for number, (design, response) in enumerate(np.ndindex(batch.y.shape[:2])):
                phi, y = batch.designs.phi[design], batch.y[design, response]
                rows, seed = gathered.rows_to_predict(phi, number), seed_of(self.seed, batch.start + number)
                for point, call in enumerate(self.calls):
                    try:
                        fit = partial(_fit_copies, call, phi, y, seed)
                        gathered.add((design, response, point), fit(), rows, y, fit)
                    except Exception as failure:
                        error = error or with_own_line(failure)
        return gathered.fits(error, f"{caught[0].category.__name__}: {caught[0].message}" if caught else "")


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
        gap = np.abs(predictions_of(self.answer, self.phi) - self.fitted).max()
        if not gap <= 1e-12 * np.abs(self.fitted).max():
            with global_generators_kept():
                self.answer = self.refit()
        return predictions_of(self.answer, rows)


class _Gathered:
    """A batch's answers as arrays, which stay NaN where a fit failed."""

    def __init__(self, loop: _Loop, batch: Batch) -> None:
        self._loop, self._batch, outputs = loop, batch, loop.outputs
        (*self._sets, self._n), p = batch.y.shape, batch.designs.phi.shape[-1]
        shape = (*self._sets, len(loop.calls))
        self._theta, self._intercept = np.full((*shape, p), np.nan), np.zeros(shape)
        self._uncertainty = {name: np.full((*shape, p), np.nan) for name in outputs.uncertainty}
        self._extras = {name: np.full((*shape, *own), np.nan) for name, own in outputs.extras.items()}
        self._consistent, self._contradiction = np.ones(shape, dtype=bool), ""
        self._predictors = np.full(shape, None) if loop.keeps_predictors and outputs.predict else None
        if outputs.predict:
            assert batch.queries
            self._probes = (
                np.empty((0, p)) if loop.steps is None else np.vstack([np.diag(loop.steps), np.zeros(p)])
            )
            self._asked = self._n + batch.queries.count
            self._predicted = np.full((*shape, self._asked + len(self._probes)), np.nan)

    def rows_to_predict(self, phi: Array, number: int) -> Array:
        """The training rows, the queries and the probes of the batch's `number`th data set: one call serves all."""
        if not self._loop.outputs.predict:
            return phi
        assert self._batch.queries
        queries = self._batch.queries.phi
        return np.concatenate([phi, queries[number if len(queries) > 1 else 0], self._probes])

    def add(self, at: Place, answer: Answer, rows: Array, y: Array, refit: Callable[[], Answer]) -> None:
        if answer.predict:
            self._predicted[at] = predicted = predictions_of(answer, rows)
            if self._predictors is not None:
                self._predictors[at] = _KeptFit(
                    answer, refit, rows[: self._n].copy(), predicted[: self._n].copy()
                )
            if answer.coef is not None:
                reason = contradiction(
                    answer.coef,
                    answer.intercept,
                    rows,
                    predicted,
                    y,
                    through_origin=self._loop.through_origin,
                )
                self._consistent[at], self._contradiction = not reason, self._contradiction or reason
                self._intercept[at] = predicted[0] - rows[0] @ answer.coef
        elif answer.intercept is not None:
            self._intercept[at] = answer.intercept
        if answer.coef is not None:
            self._theta[at] = answer.coef
        for name, values in answer.uncertainty.items():
            self._uncertainty[name][at] = values
        for name, values in answer.extras.items():
            self._extras[name][at] = values

    def fits(self, error: str, warning: str) -> Fits:
        theta, intercept, loop = self._theta, self._intercept, self._loop
        predictions = reportable = None
        if loop.outputs.predict:
            stated = np.isfinite(theta).all(axis=-1)
            fitted, predictions = self._predicted[..., : self._n], self._predicted[..., self._n : self._asked]
            reportable = stated & self._consistent
            if loop.steps is not None:
                intercept = self._predicted[..., -1]
                probed = (self._predicted[..., self._asked : -1] - intercept[..., None]) / loop.steps
                theta = np.where(stated[..., None], theta, probed)
        else:
            by_design = theta.reshape(len(theta), -1, theta.shape[-1]) @ self._batch.designs.phi.mT
            fitted = by_design.reshape(*intercept.shape, -1) + intercept[..., None]
        if loop.freed:
            intercept = intercept + loop.freed.value * theta[..., loop.freed.column]
            theta[..., loop.freed.column] = 0
        residual = fitted - self._batch.y[:, :, None]
        rss = np.vecdot(residual, residual)
        return Fits(
            rss=rss,
            status=failed_where(np.isnan(rss)),
            theta=theta,
            intercept=intercept,
            predictions=predictions,
            fitted=fitted,
            predictors=self._predictors,
            reportable=reportable,
            interval=self._interval(theta),
            extras=self._extras,
            error=error,
            warning=warning,
            contradiction=self._contradiction,
        )

    def _interval(self, theta: Array) -> Interval | None:
        given = self._uncertainty
        if "lower" in given:
            return Interval(lower=given["lower"], upper=given["upper"], se=given.get("se"))
        if "se" in given:
            reach = NormalDist().inv_cdf(0.975) * given["se"]
            return Interval(lower=theta - reach, upper=theta + reach, se=given["se"])
        return None
