"""The built-in metrics, in the order of the tables. A new one needs its line here."""

from biasvar._metrics import coefficients, decomposition, intervals, losses
from biasvar._metrics.base import Mean, Metric
from biasvar._metrics.comparisons import Difference, Ratio
from biasvar._metrics.degrees_of_freedom import EffectiveDegreesOfFreedom
from biasvar._metrics.losses import RELATIVE
from biasvar._metrics.own import Extra, OwnMetric
from biasvar._metrics.quantiles import Quantile
from biasvar._metrics.selection import SELECTION
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import QUANTILES

# Every run has those of these that apply.
METRICS: tuple[Metric, ...] = (
    decomposition.BIAS2,
    decomposition.VARIANCE,
    losses.MSE,
    decomposition.PRED_BIAS2,
    decomposition.PRED_VARIANCE,
    losses.PRED_ERROR,
    losses.TRAIN_ERROR,
    losses.NORM2,
    *(Difference(loss) for loss in losses.LOSSES),
    *(Quantile(loss, level, Has.UNKNOWN_TAILS) for loss in losses.LOSSES for level in QUANTILES),
    coefficients.Bias(),
    coefficients.CoefficientVariance(),
    coefficients.Covariance(),
    *intervals.INTERVAL_METRICS,
)


def on_request(subject: Subject) -> list[Metric]:
    """Those that a config names under `metrics`."""
    return [
        *RELATIVE,
        *(Ratio(loss, subject) for loss in losses.LOSSES),
        *(kind(subject) for kind in SELECTION),
        EffectiveDegreesOfFreedom(),
    ]


def candidate_metrics(subject: Subject) -> list[Metric]:
    """All that the subject's result is to hold, if they apply."""
    further, prepared = subject.detail.further, subject.prepared
    found = list(METRICS)
    for metric in (*on_request(subject), *map(Extra, prepared.outputs.extras)):
        if isinstance(metric, Extra) or metric.is_asked_for(subject):
            found += [metric, *_median(metric)]
    for info, function in further.own:
        own = OwnMetric(info, function)
        found += [own, Difference(own), *_median(own)]
    return found


def _median(metric: Metric) -> list[Metric]:
    return [Quantile(metric, "median")] if isinstance(metric, Mean) and metric.sampled else []
