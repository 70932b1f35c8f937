"""Recorders: from one subject's totals to its variables in the result.

The engine calls `observers_of` before the run, to learn what must watch the fits, and `variables_of` after it.
The variables are those of the metrics, with theory beside them, and whatever the recorders add. A new recorder
needs its line in `every_recorder`.
"""

from biasvar._checks.base import Comparison
from biasvar._checks.registry import checks_of
from biasvar._checks.ridge_bound import MSE_GAP, PREDICTION_GAP
from biasvar._errors import RunError
from biasvar._metrics.base import Metric
from biasvar._metrics.losses import reportable_observers
from biasvar._metrics.observers import Observer
from biasvar._metrics.registry import candidate_metrics, without_needless_fits
from biasvar._metrics.subject import Subject
from biasvar._recorders.base import Recorder
from biasvar._recorders.calibration import Calibration
from biasvar._recorders.choices import Choices
from biasvar._recorders.conditional import Conditional
from biasvar._recorders.details import EstimatorDetails, Failures, OwnFeatures
from biasvar._recorders.from_checks import BoundDetails, DirectionVariance, without_refuted_values
from biasvar._recorders.intervals import IntervalDetails
from biasvar._recorders.metric_variables import metric_variables
from biasvar._recorders.point_errors import point_observers, with_point_errors
from biasvar._recorders.samples import Samples
from biasvar._results.variables import Variables
from biasvar.theory._theory import Theory


def possible_metrics(subject: Subject) -> list[Metric]:
    """Return the metrics that the subject is to have if they apply, in the order of the tables."""
    return [*candidate_metrics(subject), MSE_GAP, PREDICTION_GAP]


def metrics_of(subject: Subject) -> list[Metric]:
    """Return the metrics that the subject has."""
    return [metric for metric in possible_metrics(subject) if metric.applies(subject)]


def every_recorder(subject: Subject, metrics: list[Metric]) -> list[Recorder]:
    """Return all recorders, whether or not they apply to this subject with these metrics."""
    return [
        Failures(),
        Samples(metrics),
        Calibration(),
        Choices(),
        Conditional(subject, metrics),
        EstimatorDetails(),
        OwnFeatures(),
        DirectionVariance(),
        BoundDetails(),
        IntervalDetails(),
    ]


def recorders_of(subject: Subject, metrics: list[Metric]) -> list[Recorder]:
    """Return the recorders that apply to the subject."""
    return [recorder for recorder in every_recorder(subject, metrics) if recorder.applies(subject)]


def observers_of(subject: Subject, theory: Theory) -> tuple[Observer, ...]:
    """Return the observers of the subject's metrics, recorders and checks, each once."""
    metrics = metrics_of(subject)
    wanted = [observer for metric in metrics for observer in metric.observers(subject)]
    wanted += reportable_observers(subject)
    for recorder in recorders_of(subject, metrics):
        wanted += recorder.observers(subject, theory)
    for check in checks_of(subject):
        wanted += check.observers(subject, theory)
    wanted += point_observers(subject, metrics)
    return tuple(
        without_needless_fits(subject, list({observer.name: observer for observer in wanted}.values()))
    )


def variables_of(metrics: list[Metric], comparison: Comparison) -> Variables:
    """Return all that the result holds of one subject: its metrics, and what the recorders add."""
    subject, variables = comparison.subject, metric_variables(metrics, comparison)
    for recorder in recorders_of(subject, metrics):
        added = recorder.variables(comparison)
        if clashes := added.keys() & variables.keys():
            raise RunError(f"{subject.name}: the result would hold {min(clashes)} twice. Rename that metric.")
        variables |= added
    return with_point_errors(without_refuted_values(variables, comparison), metrics, comparison.totals)
