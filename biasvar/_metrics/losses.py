"""The squared errors of a fit: in its coefficients, in new predictions, and on its own rows."""

import numpy as np

from biasvar._engine.factored import Form
from biasvar._engine.fitted import Fitted
from biasvar._engine.scoring import squared_length
from biasvar._engine.subject import Has, Subject
from biasvar._metrics.base import Gaps, Mean, Rescaling, Totals
from biasvar._schema import Array
from biasvar._variables import MetricInfo, Tails


class CoefficientError(Mean):
    """‖θ̂ − θ₀‖²."""

    info = MetricInfo(
        name="mse",
        label="coefficient error",
        tails=Tails.SQUARES,
        note="note",
        standard=True,
        best="least",
        parts=("bias2", "variance"),
        square_of="coefficients",
        formula="‖θ̂ − θ₀‖²",
        definition="the mean squared distance from the true coefficients",
    )
    needs = Has.COEFFICIENTS | Has.THETA0
    sampled = watch_tails = True

    def values(self, fitted: Fitted) -> Array:
        return squared_length(fitted.theta - fitted.subject.theta0[:, None])

    def form(self, subject: Subject) -> Form:
        assert subject.factored
        return subject.factored.squared_length(subject.factored.coefficients(less=subject.theta0))


class PredictionError(Mean):
    """The squared error on a new observation. Its noise is added last, since it would only blur the rest."""

    info = MetricInfo(
        name="pred_error",
        label="prediction error",
        tails=Tails.SQUARES,
        note="note",
        standard=True,
        best="least",
        parts=("pred_bias2", "pred_variance"),
        square_of="predictions",
        includes_noise=True,
        definition="bias² plus variance plus the noise variance",
    )
    sampled = watch_tails = True

    def values(self, fitted: Fitted) -> Array:
        return fitted.miss2

    def form(self, subject: Subject) -> Form:
        assert subject.factored
        return subject.factored.squared_length(subject.factored.misses)

    def rescaling(self, subject: Subject) -> Rescaling:
        return Rescaling(shift=subject.facts.test.noise_variance - subject.facts.test.truth_blur)


class TrainingError(Mean):
    """RSS/n."""

    info = MetricInfo(
        name="train_error",
        label="training error",
        tails=Tails.NOISE,
        note="note",
        standard=True,
        square_of="predictions",
    )

    def values(self, fitted: Fitted) -> Array:
        return fitted.rss / fitted.subject.facts.n

    def form(self, subject: Subject) -> Form:
        factored, n = subject.factored, subject.facts.n
        assert factored
        # The residual is that of least squares, and the share of each score that the filter loses.
        lost2, origin = factored.lost**2, factored.origin
        return factored.form(
            constant=lost2 @ origin**2 / n, z=2 * lost2 * origin / n, squares=lost2 / n, rss=1 / n
        )


class SquaredNorm(Mean):
    """‖θ̂‖²."""

    info = MetricInfo(
        name="norm2", label="‖θ̂‖²", tails=Tails.SQUARES, note="note", standard=True, square_of="coefficients"
    )
    needs = Has.COEFFICIENTS

    def values(self, fitted: Fitted) -> Array:
        return fitted.norm2

    def form(self, subject: Subject) -> Form:
        assert subject.factored
        return subject.factored.squared_length(subject.factored.coefficients())


MSE, PRED_ERROR, TRAIN_ERROR, NORM2 = CoefficientError(), PredictionError(), TrainingError(), SquaredNorm()
LOSSES = (MSE, PRED_ERROR)


def gaps_in(mean: Mean, totals: Totals, first_error: str = "") -> Gaps | None:
    lacking = (fits_used(totals) - mean.average(totals).moments.count.T).T.astype(np.int64)
    return Gaps(count=lacking, first_error=first_error) if lacking.any() else None


def fits_used(totals: Totals) -> Array:
    """How many fits did not fail, at each path value."""
    return totals.memo.get(fits_used, lambda: PRED_ERROR.average(totals).moments.count)
