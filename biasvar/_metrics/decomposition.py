"""The two parts of each squared error, its bias² and its variance, for the coefficients and for the predictions.

`mse` and `pred_error` are each the squared length of a vector of errors. This gathers those vectors, and
`vectors.py` has the estimates of their bias² and variance, with the standard errors.
"""

import numpy as np

from biasvar._data import Problem
from biasvar._metrics.accumulators import Scatter
from biasvar._metrics.base import Estimate, Mean, Metric, Rescaling, Totals
from biasvar._metrics.losses import MSE, PRED_ERROR
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.point_errors import point_errors_of
from biasvar._metrics.subject import Has, Subject
from biasvar._metrics.vectors import LONG, Deviations, ErrorSummary, LongVectors
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array


def deviations_of(loss: str, scored: ScoredFits) -> Deviations:
    """Return a batch's vectors for this loss, about their mean: θ̂ for `mse`, and the errors for `pred_error`."""
    return scored.theta_deviations if loss == MSE.name else scored.error_deviations


def can_be_split(loss: Mean, has: Has) -> bool:
    """Return whether all replicates aim at one known target. Otherwise bias and variance cannot be told apart."""
    return (Has.ONE_THETA0 if loss.name == MSE.name else Has.ONE_THETA0 | Has.TRUE_MEAN) in has


class ErrorVectors(Observer[Scatter | LongVectors]):
    """Gathers the moments of the vectors whose squared distance from their target is a loss."""

    def __init__(self, loss: Mean, subject: Subject) -> None:
        self._loss, self.name = loss.name, f"vectors of {loss.name}"
        is_wide = subject.problem.p > LONG
        self._target: Array | float
        if loss.name == MSE.name:
            # θ₀ is subtracted at the end, since it would round away the spread of a fit that is shrunk to 0.
            self._target, self._are_long = subject.theta0, is_wide and Has.COVARIANCE not in subject.has
        else:
            self._target, self._are_long = 0.0, is_wide or subject.scoring.is_pointwise

    def observe(self, scored: ScoredFits) -> Scatter | LongVectors | None:
        deviations = deviations_of(self._loss, scored)
        if self._loss == MSE.name and not deviations.count.any():  # outside code may give no coefficients
            return None
        return LongVectors.of(deviations, self._target) if self._are_long else deviations.scatter()

    def summary(self, totals: Totals) -> ErrorSummary:
        """Return the summary of the errors in all replicates."""
        if factored := totals.subject.factored:
            return factored.error_summary(self._loss, totals.tally)
        return ErrorSummary.of(self.total(totals.tally), self._target)


class _Spread(Mean):
    """A fit's squared distance from the mean fit, whose moments give the variance's standard error."""

    def __init__(self, loss: str) -> None:
        self._loss, self.info = loss, MetricInfo(name=f"spread of {loss}", label="")

    def values(self, scored: ScoredFits) -> Array:
        return deviations_of(self._loss, scored).spread()


class _Part(Metric):
    """The bias² ‖E e‖² or the variance tr Cov e of a squared error ‖e‖². It applies wherever that error does.

    Where the error cannot be split, it has no estimate, but may still have an exact value.
    """

    def __init__(self, whole: Mean, is_bias: bool) -> None:
        self._whole, self._is_bias, self.needs = whole, is_bias, whole.needs
        self._spread = _Spread(whole.name)
        self.info = MetricInfo(
            name=whole.info.parts[0 if is_bias else 1],
            label=f"{'bias²' if is_bias else 'variance'} of the {whole.info.square_of}",
            tails=Tails.ESTIMATES if is_bias else Tails.SQUARES,
            note=whole.info.note,
            standard=True,
            best="least",
            square_of=whole.info.square_of,
        )

    def observers(self, subject: Subject) -> list[Observer]:
        if not can_be_split(self._whole, subject.has):
            return []
        return [
            ErrorVectors(self._whole, subject),
            *([] if self._is_bias else self._spread.observers(subject)),
        ]

    def estimate(self, totals: Totals) -> Estimate:
        if not can_be_split(self._whole, totals.subject.has):
            return Estimate(*np.full((2, totals.subject.size), np.nan))
        vectors = ErrorVectors(self._whole, totals.subject)
        summary = totals.memo.get(vectors.name, lambda: vectors.summary(totals))
        if self._is_bias:
            return Estimate(*summary.bias2())
        return Estimate(*summary.variance(self._spread.average(totals).moments))

    def point_errors(self, totals: Totals, role: str = "") -> Array | None:
        if self._whole.name == MSE.name or (terms := point_errors_of(totals)) is None:
            return None
        if not can_be_split(self._whole, totals.subject.has):
            return terms.excess  # these cannot be split either, so theory's parts get the whole
        return terms.bias2_alone if self._is_bias else terms.variance

    def rescaling(self, problem: Problem) -> Rescaling:
        # A truth that was measured by drawing has an error of its own, whose square is no bias of the fits.
        is_blurred = self._is_bias and self._whole.name == PRED_ERROR.name
        return Rescaling(shift=-problem.facts.test.truth_blur if is_blurred else 0.0)


BIAS2, VARIANCE = _Part(MSE, is_bias=True), _Part(MSE, is_bias=False)
PRED_BIAS2, PRED_VARIANCE = _Part(PRED_ERROR, is_bias=True), _Part(PRED_ERROR, is_bias=False)
