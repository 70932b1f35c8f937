"""The built-in metrics, in the order of the tables. A new one needs its line here."""

from biasvar._metrics import coefficients, decomposition, likelihood, losses, optimism
from biasvar._metrics.base import Averaging, Mean, Metric
from biasvar._metrics.comparisons import Difference, Ratio
from biasvar._metrics.decomposition import ErrorVectors
from biasvar._metrics.factored import FactoredMeans
from biasvar._metrics.intervals import INTERVAL_METRICS
from biasvar._metrics.likelihood_losses import BRIER_SCORE, ERROR_RATE, LOG_LOSS, with_parts
from biasvar._metrics.observers import Observer
from biasvar._metrics.own import Extra, OwnMetric
from biasvar._metrics.quantiles import Quantile
from biasvar._metrics.relative import RELATIVE
from biasvar._metrics.selection import SELECTION
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import QUANTILES

_LOSSES = (*losses.LOSSES, BRIER_SCORE, LOG_LOSS)
_ERROR_RATES = with_parts(ERROR_RATE)

# Every run has those of these that apply.
METRICS: tuple[Metric, ...] = (
    decomposition.BIAS2,
    decomposition.VARIANCE,
    losses.MSE,
    decomposition.PRED_BIAS2,
    decomposition.PRED_VARIANCE,
    losses.PRED_ERROR,
    *with_parts(BRIER_SCORE),
    *with_parts(LOG_LOSS),
    losses.TRAIN_ERROR,
    losses.NORM2,
    losses.SEPARATION,
    *(Difference(loss) for loss in _LOSSES),
    *(Quantile(loss, level, Has.UNKNOWN_TAILS) for loss in _LOSSES for level in QUANTILES),
    coefficients.BIAS,
    coefficients.CoefficientVariance(),
    coefficients.Covariance(),
    *INTERVAL_METRICS,
)


def on_request(subject: Subject) -> list[Metric]:
    """Return the metrics that a config may name under `metrics`."""
    return [
        *RELATIVE,
        *(Ratio(loss, subject.problem) for loss in _LOSSES),
        *(kind(subject) for kind in SELECTION),
        optimism.EffectiveDegreesOfFreedom(),
        optimism.Optimism(subject.facts),
        optimism.LogLossOptimism(),
        optimism.EstimatedError(),
        optimism.EstimatedErrorGap(),
        *_ERROR_RATES,
        *likelihood.ON_REQUEST,
        coefficients.RootMeanSquaredError(),
        coefficients.RelativeBias(subject.theta0),
        coefficients.MedianBias(is_normal=Has.UNKNOWN_TAILS not in subject.has),
    ]


def candidate_metrics(subject: Subject) -> list[Metric]:
    """Return all the metrics that the subject's result is to hold, if they apply."""
    further, prepared = subject.detail.further, subject.prepared
    wanted = set(further.built_in)
    if prepared.traits.selects:
        wanted |= {"nonzero", "selection_rate"}
    if prepared.traits.counts_df:
        wanted.add("effective_df")
    if subject.facts.truth.varies and subject.problem.constant:  # a ranking may have to take out its error
        wanted.add("rmse")
    if wanted & (together := {metric.name for metric in _ERROR_RATES}):
        wanted |= together
    if prepared.outputs.cv_error and not prepared.candidates:  # `rule: none` has no other effect
        wanted.add("cv_error")
    requested = [metric for metric in on_request(subject) if metric.name in wanted] if wanted else []
    found = list(METRICS)
    for metric in (*requested, *map(Extra, prepared.outputs.extras)):
        found += [metric, *_median(metric)]
        if isinstance(metric, likelihood.CurveMean):
            found.append(Difference(metric))
    for info, function in further.own:
        own = OwnMetric(info, function)
        found += [own, Difference(own), *_median(own)]
    return found


def _median(metric: Metric) -> list[Metric]:
    """Return the median that goes with a mean of single numbers, or nothing for any other metric."""
    return [Quantile(metric, "median")] if isinstance(metric, Mean) and metric.sampled else []


def without_needless_fits(subject: Subject, observers: list[Observer]) -> list[Observer]:
    """Return the observers, with one in place of all those whose means a factored scoring gives without fits."""
    if subject.factored is None:
        return observers
    together = FactoredMeans(subject.factored)

    def is_taken_over(observer: Observer) -> bool:
        if not isinstance(observer, Averaging):
            return isinstance(observer, ErrorVectors)  # their moments follow from those of the scores
        if not isinstance(mean := observer.mean, Difference):
            return together.take_over(observer.name, mean.name)
        # The fits of a rival that is not factored may fail, which would leave replicates out.
        is_safe = subject.rivals[mean.rival].factored is not None
        return is_safe and together.take_over(observer.name, mean.of.name, less=mean.of_rival)

    return [together, *(observer for observer in observers if not is_taken_over(observer))]
