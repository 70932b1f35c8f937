"""The squared errors of a fit: in its coefficients, in new predictions, and on its own rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biasvar._claims import Known
from biasvar._data import Problem
from biasvar._metrics.accumulators import Accumulator, Named, Total
from biasvar._metrics.base import Averaging, Gaps, Mean, Metric, Rescaling, Totals
from biasvar._metrics.factored import Form
from biasvar._metrics.scoring import replicates_last, squared_length
from biasvar._metrics.subject import Has, Observer, ScoredFits, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array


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

    def values(self, scored: ScoredFits) -> Array:
        return squared_length(scored.theta - scored.subject.theta0[:, None])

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

    def values(self, scored: ScoredFits) -> Array:
        return scored.miss2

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

    def values(self, scored: ScoredFits) -> Array:
        return scored.rss / scored.subject.facts.n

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

    def values(self, scored: ScoredFits) -> Array:
        return scored.norm2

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


# The prediction error on the scales that papers report.


# A truth that is this small beside its intercept is only the rounding of that.
NEGLIGIBLE = 1e-28
INFINITE_NOISE = "has no meaning where the variance of the noise is infinite. Use excess_risk."


class Sizes(NamedTuple):
    """What an excess risk is compared with: averages over the test points."""

    signal: float  # the truth's mean square about a free intercept, or else about 0
    variance: float  # the truth's
    noise: float


def truth_squares(problem: Problem) -> Array:
    """Return, at each test point, the squares whose averages are `Sizes.signal` and `Sizes.variance`."""
    test = problem.facts.test
    mean = test.weights @ test.truth
    centred = (test.truth - mean) ** 2
    if test.weights @ centred <= NEGLIGIBLE * mean**2:
        centred = np.zeros_like(centred)
    return np.array([centred if problem.spec.free_intercept else test.truth**2, centred])


def sizes_of(problem: Problem) -> Sizes:
    test = problem.facts.test
    signal, variance = (truth_squares(problem) @ test.weights - test.truth_blur).tolist()
    return Sizes(signal, variance, test.noise_variance)


class Rescaled(Mean):
    """The excess risk times a factor, plus a shift. It shares its totals and its theory with `pred_error`."""

    sampled = True

    def __init__(
        self, name: str, label: str, scale: Callable[[Sizes], Rescaling | None], best: str = "least"
    ) -> None:
        self.info, self.scale = (
            MetricInfo(name=name, label=label, tails=Tails.SQUARES, note="note", best=best),
            scale,
        )

    def applies(self, subject: Subject) -> bool:
        return self.scale(sizes_of(subject.problem)) is not None

    def obstacle(self, subject: Subject) -> str:
        if math.isinf(subject.facts.test.noise_variance):
            return INFINITE_NOISE
        return "would divide by the size of the truth, which is 0. Use excess_risk."

    def measure(self, scored: ScoredFits) -> Array:
        return PRED_ERROR.measure(scored)

    def observer(self, subject: Subject) -> Averaging:
        return PRED_ERROR.observer(subject)

    def exact(self, known: Known) -> Array | None:
        return PRED_ERROR.exact(known)

    def rescaling(self, subject: Subject) -> Rescaling:
        rescaling = self.scale(sizes_of(subject.problem))
        assert rescaling
        return replace(rescaling, shift=rescaling.shift - rescaling.factor * subject.facts.test.truth_blur)


def _over_signal(sizes: Sizes) -> Rescaling | None:
    """Divide by the excess risk of the null model, which predicts the mean if the intercept is free, or else 0."""
    return Rescaling(factor=1 / sizes.signal) if sizes.signal > 0 else None


def _over_noise(sizes: Sizes) -> Rescaling | None:
    return Rescaling(factor=1 / sizes.noise, shift=1) if 0 < sizes.noise < math.inf else None


def _explained(sizes: Sizes) -> Rescaling | None:
    """Give 1 − pred_error/Var y."""
    total = sizes.variance + sizes.noise
    return Rescaling(factor=-1 / total, shift=1 - sizes.noise / total) if 0 < total < math.inf else None


RELATIVE = (
    Rescaled("excess_risk", "excess risk", lambda sizes: Rescaling()),
    Rescaled("relative_risk", "relative risk", _over_signal),
    Rescaled("relative_error", "relative test error", _over_noise),
    Rescaled("pve", "proportion of variance explained", _explained, best="greatest"),
)


# Where a subject's coefficients can be reported. A mean over the fits that happen to have some is no answer.


class _Counting(Observer[Named[Total]]):
    """Counts the fits that succeeded but have no coefficients to report, for the subject and for its rivals."""

    name = "fits without coefficients"

    def observe(self, scored: ScoredFits) -> Accumulator:
        counts = {}
        for each in (scored, *scored.rivals.values()):
            if each.subject.prepared.predicts and each.fits.reportable is not None:
                lacking = ~replicates_last(each.fits.reportable)
                counts[each.subject.name] = Total(
                    (lacking if each.valid is None else lacking & each.valid).sum(axis=-1)
                )
        return Named(counts)


def reportable_observers(subject: Subject) -> list[Observer]:
    everyone = (subject, *subject.rivals.values())
    return [_Counting()] if any(each.prepared.predicts for each in everyone) else []


def reportable(metric: Metric, totals: Totals) -> Array:
    """Where along the path the fits have what the metric needs."""
    subject = totals.subject
    if Has.COEFFICIENTS not in metric.needs:
        return np.ones(subject.size, dtype=bool)
    found, counts = fits_used(totals) > 0, _Counting().total_if_any(totals.tally)
    for each in (subject, subject.rivals.get(metric.rival, subject)):
        if counts and each.name in counts.by_name:
            found = found & (counts.by_name[each.name].value == 0)
    return found
