"""From one estimator's totals to its variables in the result.

The engine calls `observers_of` before the run, to learn what must watch the fits, and `variables_of` after it.
The variables are those of the metrics, each beside its exact value (`metrics.py`), and some that are no metrics:
the first replicates (`samples.py`), a tuned estimator's choices (`choices.py`), theory given each drawn design
(`conditional.py`), and small details (`details.py`).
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
from biasvar._results.variables import Variables
from biasvar._variables import choices, conditional, details, samples
from biasvar._variables.metrics import metric_variables, with_point_errors
from biasvar.theory._theory import Theory

# The names of the variables that belong to no metric. A user's own metrics and outputs may not have these.
RESERVED_NAMES = {*samples.NAMES, *choices.NAMES, *details.NAMES, *details.FEATURE_NAMES}


def names_reserved_in(subject: Subject) -> set[str]:
    """Return those of `RESERVED_NAMES` that this estimator's path may not have either."""
    names = {*samples.NAMES, *details.NAMES}
    if subject.prepared.candidates:
        names.update(choices.NAMES)
    if details.has_own_features(subject):
        names.update(details.FEATURE_NAMES)
    return names


def possible_metrics(subject: Subject) -> list[Metric]:
    """Return the metrics that the subject is to have if they apply, in the order of the tables."""
    return [*candidate_metrics(subject), MSE_GAP, PREDICTION_GAP]


def metrics_of(subject: Subject) -> list[Metric]:
    """Return the metrics that the subject has."""
    return [metric for metric in possible_metrics(subject) if metric.applies(subject)]


def observers_of(subject: Subject, theory: Theory) -> tuple[Observer, ...]:
    """Return the observers that the subject's variables and checks need, each once."""
    metrics = metrics_of(subject)
    wanted = [observer for metric in metrics for observer in metric.observers(subject)]
    wanted += reportable_observers(subject)
    if subject.scoring.needs_fits:  # fits that are never made cannot fail
        wanted.append(details.FirstMessages())
    if subject.detail.samples:
        wanted.append(samples.FirstReplicates(subject, metrics))
    if candidates := subject.prepared.candidates:
        wanted.append(choices.Choices(candidates, subject.detail.estimates))
    if conditional.has_law_given_design(subject):
        wanted.append(conditional.GivenEachDesign(subject, theory, metrics))
    for check in checks_of(subject):
        wanted += check.observers(subject, theory)
    return tuple(without_needless_fits(subject, list({each.name: each for each in wanted}.values())))


def variables_of(metrics: list[Metric], comparison: Comparison) -> Variables:
    """Return all that the result holds of one subject."""
    subject, totals = comparison.subject, comparison.totals
    variables = metric_variables(metrics, comparison)
    for added in (
        details.failures(totals),
        samples.sample_variables([each for each in metrics if each.name in comparison.estimates], totals),
        choices.choice_variables(totals, comparison.theory),
        conditional.conditional_variables(metrics, comparison),
        details.exact_details(subject, comparison.theory),
        details.own_features(subject),
        details.direction_variance(comparison),
        details.ridge_bound(comparison),
        details.interval_details(totals, comparison.estimates),
    ):
        if clashes := added.keys() & variables.keys():
            raise RunError(f"{subject.name}: the result would hold {min(clashes)} twice. Rename that metric.")
        variables |= added
    return with_point_errors(details.without_refuted_values(variables, comparison), metrics, totals)
