"""A fit's errors in its coefficients, in new predictions and on its own rows, and the fits that they count.

Every subject has a training error, and every fit that did not fail has a value of it. So its count is the number
of fits used, against which other metrics' gaps are counted. A data set on which the likelihood has no maximum is
neither used nor failed: it is counted as separated, and every other metric is an average over the rest.
"""

import numpy as np

from biasvar._data import Problem
from biasvar._data.loss import SQUARED_ERROR
from biasvar._metrics.accumulators import Accumulator, Named, Total
from biasvar._metrics.base import Estimate, Gaps, Mean, Metric, Rescaling, Totals
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.point_errors import point_errors_of, point_observers
from biasvar._metrics.scoring import replicates_last, squared_length
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array

# The notes of what is averaged over the test points. They repeat those of `note`, which are about the replicates,
# and add where the test points themselves are heavy-tailed. That says nothing against the coefficients.
PREDICTION_NOTE = "pred_note"


def replicates_note(info: MetricInfo) -> str:
    """Return the variable that holds a metric's notes on the replicates, or "" if it has none."""
    return info.note.removeprefix("pred_") if info.note.startswith(PREDICTION_NOTE) else info.note


class CoefficientError(Mean):
    """The mean of ‖θ̂ − θ₀‖²."""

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
        return squared_length(scored.theta - scored.theta0)


class PredictionError(Mean):
    """The expected squared error on a new observation.

    It is measured as the mean of (μ̂ − μ₀)² over the test points. The noise variance is added last, since it would
    only take digits from the rest.
    """

    info = MetricInfo(
        name="pred_error",
        label="prediction error",
        tails=Tails.SQUARES,
        note=PREDICTION_NOTE,
        standard=True,
        best="least",
        parts=("pred_bias2", "pred_variance"),
        square_of="predictions",
        includes_noise=True,
        definition="bias² plus variance plus the noise variance",
    )
    needs = Has.TEST_POINTS | Has.ADDITIVE_NOISE
    sampled = watch_tails = True

    def values(self, scored: ScoredFits) -> Array:
        return scored.excess(SQUARED_ERROR.name)

    def observers(self, subject: Subject) -> list[Observer]:
        return [*super().observers(subject), *point_observers(subject)]

    def point_errors(self, totals: Totals, role: str = "") -> Array | None:
        terms = point_errors_of(totals, role)
        return None if terms is None else terms.excess + terms.noise

    def rescaling(self, problem: Problem) -> Rescaling:
        return Rescaling(shift=problem.facts.test.noise_variance - problem.facts.test.truth_blur)


class TrainingError(Mean):
    """The family's main loss on the training rows, which for squared error is RSS/n."""

    info = MetricInfo(
        name="train_error",
        label="training error",
        tails=Tails.NOISE,
        note="note",
        standard=True,
        square_of="predictions",
    )
    may_be_infinite = True

    def values(self, scored: ScoredFits) -> Array:
        return scored.scoring.as_reported(scored.train_error)


class SquaredNorm(Mean):
    """The mean of ‖θ̂‖²."""

    info = MetricInfo(
        name="norm2", label="‖θ̂‖²", tails=Tails.SQUARES, note="note", standard=True, square_of="coefficients"
    )
    needs = Has.COEFFICIENTS

    def values(self, scored: ScoredFits) -> Array:
        return scored.norm2


MSE = CoefficientError()
PRED_ERROR = PredictionError()
TRAIN_ERROR = TrainingError()
NORM2 = SquaredNorm()
# These are split into bias² and variance, and get differences from the baseline, ratios and quantiles.
LOSSES = (MSE, PRED_ERROR)


def gaps_in(count: Array, totals: Totals, first_error: str = "") -> Gaps | None:
    """Return the gaps of a metric that has `count` values (path, …), or None if every fit used has one."""
    lacking = (fits_used(totals) - count.T).T.astype(np.int64)
    return Gaps(count=lacking, first_error=first_error) if lacking.any() else None


def fits_used(totals: Totals) -> Array:
    """Return how many fits did not fail, at each path value."""
    return totals.memo.get(fits_used, lambda: TRAIN_ERROR.average(totals).moments.count)


class _Unreportable(Observer[Named[Total]]):
    """Counts the fits that succeeded but have no coefficients to report, for the subject and for its rivals."""

    name = "fits without coefficients"

    def observe(self, scored: ScoredFits) -> Accumulator:
        counts = {}
        for role, each in {"": scored, **scored.rivals}.items():
            if each.prepared.predicts and each.fits.reportable is not None:
                lacking = ~replicates_last(each.fits.reportable)
                counts[role] = Total((lacking if each.valid is None else lacking & each.valid).sum(axis=-1))
        return Named(counts)


def reportable_observers(subject: Subject) -> list[Observer]:
    """Return the observers that `reportable` needs. Only a fit that predicts can lack its coefficients."""
    everyone = (subject, *subject.rivals.values())
    return [_Unreportable()] if any(each.prepared.predicts for each in everyone) else []


def reportable(metric: Metric, totals: Totals) -> Array:
    """Return where along the path the fits have what the metric needs.

    A metric of coefficients needs them in every fit used: a mean over those that happen to have some is no answer.
    """
    subject = totals.subject
    if Has.COEFFICIENTS not in metric.needs:
        return np.ones(subject.size, dtype=bool)
    found, counts = fits_used(totals) > 0, _Unreportable().total_if_any(totals.tally)
    for role in ("", metric.rival):
        if counts and role in counts.by_name:
            found = found & (counts[role].value == 0)
    return found


class Separation(Mean):
    """The share of all replicates that have no estimate."""

    info = MetricInfo(
        name="separation",
        label="share of data sets with no estimate",
        tails=Tails.BOUNDED,
        standard=True,
        definition="how often the likelihood has no maximum, as when the classes are separated",
    )
    needs = Has.LIKELIHOOD

    def measure(self, scored: ScoredFits) -> Array:
        return replicates_last(scored.fits.separated).astype(float)

    def estimate(self, totals: Totals) -> Estimate:
        # A share that never varied is not certain: it gets the standard error that one exception would give it.
        moments = self.average(totals).moments
        return Estimate(moments.average, np.maximum(moments.mcse, 1 / moments.count))


SEPARATION = Separation()


def separated_fits(totals: Totals) -> Array:
    """Return how many replicates have no estimate, at each path value."""
    if not SEPARATION.applies(totals.subject):
        return np.zeros(totals.subject.size, dtype=np.int64)
    moments = SEPARATION.average(totals).moments
    return np.rint(moments.mean * moments.count).astype(np.int64)
