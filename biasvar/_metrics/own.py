"""Metrics whose numbers come from users: an estimator's further outputs, and functions `f(fit, data)`.

Such a function is called once for each fit, with copies of everything, so that it cannot change the study.
"""

import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from biasvar._claims.facts import Points
from biasvar._data.sampling import Draws
from biasvar._data.streams import global_generators_kept, seed_globally, seed_of
from biasvar._metrics.accumulators import FirstText
from biasvar._metrics.base import Gaps, Mean, Totals
from biasvar._metrics.losses import PRED_ERROR, gaps_in
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.scoring import replicates_last
from biasvar._metrics.subject import Subject
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar._user_code.functions import UserFunction, numbers_from, with_own_line


class UsersMean(Mean):
    """A mean of numbers from outside biasvar, which may be missing, or have any tails."""

    def __init__(self, info: MetricInfo) -> None:
        self.info = info
        self.sampled = self.watch_tails = not (info.dims or info.standard)

    def first_error(self, totals: Totals) -> str:
        """Return why the first fit that lacks a value does."""
        return "the value was not finite"

    def gaps(self, totals: Totals) -> Gaps | None:
        return gaps_in(self.average(totals).moments.count, totals, self.first_error(totals))


class Extra(UsersMean):
    """The mean of one entry of `Fits.extras`, which its estimator describes."""

    def applies(self, subject: Subject) -> bool:
        return self.info in subject.prepared.outputs.extras

    def values(self, scored: ScoredFits) -> Array:
        return replicates_last(scored.fits.extras[self.name])


class OwnMetric(UsersMean):
    """The mean of a user's function `f(fit, data)`. A call that raises leaves its replicate out."""

    def __init__(self, info: MetricInfo, function: UserFunction) -> None:
        super().__init__(info)
        self._function = function

    def values(self, scored: ScoredFits) -> Array:
        return self.called(scored)[0]

    def observers(self, subject: Subject) -> list[Observer]:
        return [*super().observers(subject), _FirstError(self)]

    def first_error(self, totals: Totals) -> str:
        return _FirstError(self).total(totals.tally).text or super().first_error(totals)

    def called(self, scored: ScoredFits) -> tuple[Array, str]:
        """Return the function's values on a batch, with NaN where it raised, and its first error."""
        return scored.memo.get((OwnMetric, self.name), lambda: self._call(scored))

    def _call(self, scored: ScoredFits) -> tuple[Array, str]:
        problem, error = scored.problem, ""
        shape = (problem.p,) if self.info.dims else ()
        expected = f"{shape[0]} numbers, as in its first call" if shape else "a number, as in its first call"
        values = np.full((scored.prepared.size, *shape, scored.count), np.nan)
        seed = zlib.crc32(f"{problem.spec.seed} {self.name}".encode())
        # The fits are made here, outside the block in which warnings are ignored.
        pending = arguments_of(scored)
        with global_generators_kept(), warnings.catch_warnings(action="ignore"):
            for (point, number), fit, data in pending:
                seed_globally(seed_of(seed, scored.start + number))
                try:
                    values[point, ..., number] = numbers_from(
                        self._function.function(fit, data), [shape], expected
                    )
                except Exception as failure:
                    error = error or with_own_line(failure)
        return values, error


def arguments_of(scored: ScoredFits) -> Iterator[tuple[tuple[int, int], Any, Any]]:
    """Return, for each fit that succeeded, its path value and replicate, and its own `fit` and `data`."""
    valid = (
        np.ones((scored.prepared.size, scored.count), dtype=bool) if scored.valid is None else scored.valid
    )
    places = np.argwhere(valid.T).tolist()
    return (((point, number), _fit(scored, point, number), _data(scored, number)) for number, point in places)


def _fit(scored: ScoredFits, point: int, number: int) -> SimpleNamespace:
    """Return the argument `fit`, for one path value and one replicate of the batch."""
    fits, prepared = scored.fits, scored.prepared
    design, response = divmod(number, scored.batch.y.shape[1])
    at = design, response, point
    outputs: dict[str, Any] = dict.fromkeys(("coef", "intercept", "se", "lower", "upper"))
    if prepared.has_coefficients and (fits.reportable is None or fits.reportable[at]):
        estimate = scored.estimates[point, :, number]
        outputs |= {"coef": estimate[1:].copy(), "intercept": float(estimate[0])}
    arrays = {**(vars(fits.interval) if fits.interval else {}), **fits.extras}
    outputs |= {name: _own_copy(values[at]) for name, values in arrays.items() if values is not None}
    if scored.problem.is_tested:
        outputs["pred_error"] = float(
            PRED_ERROR.rescaling(scored.problem).value(PRED_ERROR.measure(scored)[point, number])
        )
    outputs |= {name: values[point] for name, values in prepared.path.items() if name not in outputs}
    if fits.choice and prepared.candidates:
        outputs.setdefault(prepared.candidates.name, fits.choice.value[at[:2]])
        if prepared.candidates.searched and not prepared.candidates.relative:
            for name, values in prepared.candidates.coordinates.items():
                outputs.setdefault(name, values[fits.choice.index[at[:2]]])
    return SimpleNamespace(**outputs, predict=_predictor(scored, at, number))


def _own_copy(output: Any) -> Any:
    return output if callable(output) else output.copy()


def _predictor(scored: ScoredFits, at: tuple[int, int, int], number: int) -> Callable[[Any], Array]:
    """Return `fit.predict`, a function from rows of Φ to that fit's predictions."""

    def predict(rows: Any) -> Array:
        rows, fits = np.array(rows, dtype=float, ndmin=2), scored.fits
        if fits.predictors is not None:
            return np.asarray(fits.predictors[at](rows), dtype=float).ravel()
        if fits.predictions is None:
            estimate = scored.estimates[at[2], :, number]
            return estimate[0] + rows @ estimate[1:]
        # A built-in smoother keeps no model, but fitting it again gives the same one.
        alone = replace(scored.batch.only(number), queries=Points(inputs=rows[None], phi=rows[None]))
        predictions = scored.prepared.fit(alone).predictions
        assert predictions is not None
        return predictions[0, 0, at[2]]

    return predict


def _data(scored: ScoredFits, number: int) -> SimpleNamespace:
    """Return the argument `data`, for one replicate of the batch."""
    problem, given = scored.problem, scored.draws.conditions
    design, response = divmod(number, scored.batch.y.shape[1])
    theta0 = None
    if scored.problem.facts.truth.theta is not None:
        theta0 = np.broadcast_to(scored.theta0, (problem.p, scored.count))[:, number].copy()
    return _Data(
        scored,
        number,
        x=given.inputs[design].copy(),
        phi=given.phi[design].copy(),
        y=scored.batch.y[design, response].copy(),
        truth=_true_mean(scored.draws, number),
        sigma=None if problem.sigma is None else np.float64(problem.sigma),
        theta0=theta0,
        **{name: each.copy()[()] for name, each in scored.batch.designs.further(design).items()},
    )


def _true_mean(draws: Draws, number: int) -> Array | None:
    """Return E y in one replicate, or None where a data function leaves it unknown."""
    design, response = divmod(number, draws.y.shape[1])
    given = draws.conditions
    if given.steps is not None and given.columns is not None:
        return given.mean[design] + given.columns[design] @ given.steps[design, response]
    return None if np.isnan(given.mean[design, 0]) else given.mean[design].copy()


class _Data(SimpleNamespace):
    """The argument `data`. Its test rows are drawn only when a metric first asks for them."""

    __slots__ = ("_number", "_scored")
    _TEST = ("x_test", "phi_test", "y_test", "truth_test")

    def __init__(self, scored: ScoredFits, number: int, /, **arrays: Any) -> None:
        super().__init__(**arrays)
        self._scored, self._number = scored, number

    def __getattr__(self, name: str) -> Any:
        if name not in self._TEST:
            raise AttributeError(f"data has no {name}, but has {', '.join([*vars(self), *self._TEST])}")
        scored, problem = self._scored, self._scored.problem
        if not problem.is_tested:
            raise AttributeError(f"data has no {name}, since the data function returns no X_test and y_test")
        test = scored.draws.test or scored.shared.get(
            (_Data, problem, scored.start, scored.count),
            lambda: problem.test_sampler().draw(scored.start, scored.start + scored.count),
        )
        design, response = divmod(self._number, test.y.shape[1])
        rows = test.inputs[design].copy(), test.conditions.phi[design].copy(), test.y[design, response].copy()
        vars(self).update(zip(self._TEST, (*rows, _true_mean(test, self._number)), strict=True))
        return vars(self)[name]


class _FirstError(Observer[FirstText]):
    """Keeps the first error that a user's metric raises."""

    def __init__(self, metric: OwnMetric) -> None:
        self._metric, self.name = metric, f"first error of {metric.name}"

    def observe(self, scored: ScoredFits) -> FirstText:
        return FirstText(self._metric.called(scored)[1])
