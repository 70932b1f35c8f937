"""Who takes part in a subject's result: its metrics, its checks, and the recorders of further detail."""

from biasvar._checks.base import Comparison
from biasvar._checks.registry import checks_of
from biasvar._checks.ridge_bound import MSE_GAP, PREDICTION_GAP
from biasvar._errors import RunError
from biasvar._metrics.base import Metric
from biasvar._metrics.losses import reportable_observers
from biasvar._metrics.registry import candidate_metrics
from biasvar._metrics.shortcut import with_shortcut
from biasvar._metrics.subject import Observer, Subject
from biasvar._recorders.base import Recorder
from biasvar._recorders.conditional import Conditional
from biasvar._recorders.details import Choices, Failures, FitterDetails, OwnFeatures
from biasvar._recorders.from_checks import BoundDetails, DirectionVariance, without_refuted_values
from biasvar._recorders.intervals import IntervalDetails
from biasvar._recorders.metric_variables import metric_variables
from biasvar._recorders.point_errors import PointErrors
from biasvar._recorders.samples import Samples
from biasvar._results.variables import Variables
from biasvar.theory._theory import Theory


def possible_metrics(subject: Subject) -> list[Metric]:
    """In the order of the tables, whether or not they apply."""
    return subject.memo.get(possible_metrics, lambda: [*candidate_metrics(subject), MSE_GAP, PREDICTION_GAP])


def metrics_of(subject: Subject) -> list[Metric]:
    return [metric for metric in possible_metrics(subject) if metric.applies(subject)]


def every_recorder(subject: Subject, metrics: list[Metric]) -> list[Recorder]:
    """Whether or not they apply."""
    # Theory given a design is worked out in the subject's features, which a rival need not share.
    alike = {role for role, rival in subject.rivals.items() if rival.problem is subject.problem}
    averaged = [metric for metric in metrics if metric.averages_over_designs and metric.rival in {"", *alike}]
    return [
        Failures(),
        Samples(metrics),
        Choices(),
        Conditional(averaged),
        FitterDetails(),
        OwnFeatures(),
        DirectionVariance(),
        BoundDetails(),
        IntervalDetails(),
    ]


def recorders_of(subject: Subject, metrics: list[Metric]) -> list[Recorder]:
    return [recorder for recorder in every_recorder(subject, metrics) if recorder.applies(subject)]


def observers_of(subject: Subject, theory: Theory) -> tuple[Observer, ...]:
    """All that the engine must run for this subject, each once."""
    metrics = metrics_of(subject)
    wanted = [observer for metric in metrics for observer in metric.observers(subject)]
    wanted += reportable_observers(subject)
    for each in (*recorders_of(subject, metrics), *checks_of(subject)):
        wanted += each.observers(subject, theory)
    return tuple(with_shortcut(subject, list({observer.name: observer for observer in wanted}.values())))


def variables_of(metrics: list[Metric], comparison: Comparison) -> Variables:
    """Return all that the result holds of one subject: its metrics, and what the recorders add."""
    subject, variables = comparison.subject, metric_variables(metrics, comparison)
    for recorder in recorders_of(subject, metrics):
        added = recorder.variables(comparison)
        if clashes := added.keys() & variables.keys():
            raise RunError(f"{subject.name}: the result would hold {min(clashes)} twice. Rename that metric.")
        variables |= added
    variables, points = without_refuted_values(variables, comparison), PointErrors(metrics)
    return points.revised(variables, comparison) if points.applies(subject) else variables
