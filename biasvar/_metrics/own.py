"""A user's function `f(fit, data)` as a metric."""

import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from biasvar._claims import Points
from biasvar._data.streams import global_generators_kept
from biasvar._estimators.outside.fitting import seed_globally, seed_of
from biasvar._metrics.accumulators import Accumulator
from biasvar._metrics.base import Gaps, Mean, Totals
from biasvar._metrics.losses import gaps_in
from biasvar._metrics.scoring import replicates_last
from biasvar._metrics.subject import Observer, ScoredFits, Subject
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar._user_code.functions import UserFunction, numbers_from, with_own_line

# Further numbers that an estimator gives with each fit.


class UsersMean(Mean):
    """A mean of numbers from outside biasvar, which may be missing, or have any tails."""

    def __init__(self, info: MetricInfo) -> None:
        self.info = info
        self.sampled = self.watch_tails = not (info.dims or info.standard)

    def first_error(self, totals: Totals) -> str:
        return "the value was not finite"

    def gaps(self, totals: Totals) -> Gaps | None:
        return gaps_in(self, totals, self.first_error(totals))


class Extra(UsersMean):
    """The mean of one entry of `Fits.extras`, which its fitter describes."""

    def applies(self, subject: Subject) -> bool:
        return self.info in subject.prepared.outputs.extras

    def values(self, scored: ScoredFits) -> Array:
        return replicates_last(scored.fits.extras[self.name])


class OwnMetric(UsersMean):
    def __init__(self, info: MetricInfo, function: UserFunction) -> None:
        super().__init__(info)
        self._function = function

    def values(self, scored: ScoredFits) -> Array:
        return self.called(scored)[0]

    def observers(self, subject: Subject) -> list[Observer]:
        return [*super().observers(subject), _Listening(self)]

    def first_error(self, totals: Totals) -> str:
        return _Listening(self).total(totals.tally).text or super().first_error(totals)

    def called(self, scored: ScoredFits) -> tuple[Array, str]:
        """Its values on a batch, with NaN where it raised, and its first error."""
        return scored.memo.get((OwnMetric, self.name), lambda: self._call(scored))

    def _call(self, scored: ScoredFits) -> tuple[Array, str]:
        subject, error = scored.subject, ""
        shape = (subject.problem.p,) if self.info.dims else ()
        expected = f"{shape[0]} numbers, as in its first call" if shape else "a number, as in its first call"
        values = np.full((subject.size, *shape, scored.count), np.nan)
        seed = zlib.crc32(f"{subject.problem.spec.seed} {self.name}".encode())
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
    """For each fit that succeeded: its path value and replicate, and its own copies of `fit` and `data`."""
    valid = np.ones((scored.subject.size, scored.count), dtype=bool) if scored.valid is None else scored.valid
    places = np.argwhere(valid.T).tolist()
    return (((point, number), _fit(scored, point, number), _data(scored, number)) for number, point in places)


def _fit(scored: ScoredFits, point: int, number: int) -> SimpleNamespace:
    fits, prepared = scored.fits, scored.subject.prepared
    design, response = divmod(number, scored.batch.y.shape[1])
    at = design, response, point
    outputs: dict[str, Any] = dict.fromkeys(("coef", "intercept", "se", "lower", "upper"))
    if prepared.has_coefficients and (fits.reportable is None or fits.reportable[at]):
        estimate = scored.estimates[point, :, number]
        outputs |= {"coef": estimate[1:].copy(), "intercept": float(estimate[0])}
    arrays = {**(vars(fits.interval) if fits.interval else {}), **fits.extras}
    outputs |= {name: values[at].copy() for name, values in arrays.items() if values is not None}
    outputs |= {name: values[point] for name, values in prepared.path.items() if name not in outputs}
    if fits.choice and prepared.candidates:
        outputs.setdefault(prepared.candidates.name, fits.choice.value[at[:2]])
        if prepared.candidates.searched and not prepared.candidates.relative:
            for name, values in prepared.candidates.coordinates.items():
                outputs.setdefault(name, values[fits.choice.index[at[:2]]])
    return SimpleNamespace(**outputs, predict=_predictor(scored, at, number))


def _predictor(scored: ScoredFits, at: tuple[int, int, int], number: int) -> Callable[[Any], Array]:
    def predict(rows: Any) -> Array:
        rows, fits = np.array(rows, dtype=float, ndmin=2), scored.fits
        if fits.predictors is not None:
            return np.asarray(fits.predictors[at](rows), dtype=float).ravel()
        if fits.predictions is None:
            estimate = scored.estimates[at[2], :, number]
            return estimate[0] + rows @ estimate[1:]
        # A built-in smoother keeps no model, but fitting it again gives the same one.
        alone = replace(scored.batch.only(number), queries=Points(inputs=rows[None], phi=rows[None]))
        predictions = scored.subject.prepared.fit(alone).predictions
        assert predictions is not None
        return predictions[0, 0, at[2]]

    return predict


def _data(scored: ScoredFits, number: int) -> SimpleNamespace:
    subject, given = scored.subject, scored.draws.conditions
    design, response = divmod(number, scored.batch.y.shape[1])
    return SimpleNamespace(
        x=given.inputs[design].copy(),
        phi=given.phi[design].copy(),
        y=scored.batch.y[design, response].copy(),
        truth=given.mean[design].copy(),
        sigma=np.float64(subject.facts.noise.sigma),
        theta0=None if subject.facts.truth.theta is None else subject.theta0.copy(),
    )


@dataclass(frozen=True)
class _FirstError(Accumulator):
    text: str

    def merge(self, later: "_FirstError") -> "_FirstError":
        return _FirstError(self.text or later.text)


class _Listening(Observer[_FirstError]):
    def __init__(self, metric: OwnMetric) -> None:
        self._metric, self.name = metric, f"first error of {metric.name}"

    def observe(self, scored: ScoredFits) -> Accumulator:
        return _FirstError(self._metric.called(scored)[1])
