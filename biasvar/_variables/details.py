"""The small details that a result holds of an estimator, besides its metrics and its first replicates.

They are its failures, what figures need from theory, any features of its own, some of the checks' working, and the
kind of its intervals. Each function returns no variables for an estimator that has no such details.
"""

from collections.abc import Collection

import numpy as np

from biasvar._checks.base import Comparison
from biasvar._checks.moments import variance_ratios
from biasvar._checks.ridge_bound import RidgeBound, bound_variables
from biasvar._checks.same_fit import refuted_points
from biasvar._claims.estimators import IntervalStatement, stated
from biasvar._metrics.accumulators import FirstText, Named
from biasvar._metrics.base import Totals
from biasvar._metrics.intervals import INTERVAL_METRICS, interval_totals
from biasvar._metrics.losses import SEPARATION, fits_used, separated_fits
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import Variable, Variables, along_path, scalars
from biasvar.theory._theory import Theory

NAMES = (
    *("used", "failed", "separated", "first_error", "first_warning"),
    *("hat_trace", "singular_values", "filter_factors", "curve_bias2_exact", "curve_variance_exact"),
    *("direction_variance", "direction_variance_mcse", "direction_variance_exact"),
    *("dominance", "lambda_bound", "lambda_threshold", "bound_obstacle", "measurably_better"),
    *("interval_kind", "interval_level", "interval_naive"),
)
FEATURE_NAMES = ("feature", "curve_phi", "theta0")
MAX_LENGTH = 500  # of a stored message


class FirstMessages(Observer[Named[FirstText]]):
    """Keeps the first message of each kind that the fits come with."""

    name = "messages"

    def observe(self, scored: ScoredFits) -> Named[FirstText]:
        fits = scored.fits
        return Named(
            {
                "error": FirstText(fits.error[:MAX_LENGTH]),
                "warning": FirstText(fits.warning[:MAX_LENGTH]),
                "contradiction": FirstText(fits.contradiction),
            }
        )


def failures(totals: Totals) -> Variables:
    """Return how many fits were used and how many failed, with the first error and the first warning."""
    used, separated = fits_used(totals).astype(np.int64), separated_fits(totals)
    failed = totals.replicates - used - separated
    error = warning = ""
    if messages := FirstMessages().total_if_any(totals.tally):
        error, warning = messages["error"].text, messages["warning"].text
        if contradiction := messages["contradiction"].text:
            withheld = f"{contradiction}, so only its predictions are scored"
            warning = f"{withheld}; {warning}" if warning else withheld
    if not error and failed.any():
        error = "the fit overflowed or was not finite"
    counts = along_path({"used": used, "failed": failed})
    if SEPARATION.applies(totals.subject):
        counts |= along_path({"separated": separated})
    return counts | scalars({"first_error": error, "first_warning": warning})


def exact_details(subject: Subject, theory: Theory) -> Variables:
    """Return what figures need and is known without simulating.

    That is the estimator's constants and, on a fixed design, the trace of its hat matrix, and its exact bias² and
    variance along each singular direction and along the input.
    """
    found = scalars(subject.prepared.constants)
    if not (subject.prepared.claim and subject.facts.has_fixed_law):
        return found
    law = theory.fixed.law(subject.prepared.claim)
    found["hat_trace"] = Variable(("path",), np.where(law.unknown, np.nan, law.hat_trace)[0])
    if directions := law.by_direction():
        found["singular_values"] = Variable(("direction",), directions.singular_values)
        found["filter_factors"] = Variable(("path", "direction"), directions.filter_factors)
        found["direction_variance_exact"] = Variable(("path", "direction"), directions.variances)
    if curve := subject.problem.curve:
        bias, variance = law.pointwise(curve)
        found["curve_bias2_exact"] = Variable(("path", "curve"), np.square(bias))
        found["curve_variance_exact"] = Variable(("path", "curve"), variance)
    return found


def has_own_features(subject: Subject) -> bool:
    """Return whether the features or the θ₀ in the result's `/problem` do not hold for its coefficients."""
    omits_inputs = subject.facts.truth.has_targets and subject.facts.truth.theta is None
    return (subject.problem.has_own_features or omits_inputs) and subject.prepared.has_coefficients


def own_features(subject: Subject) -> Variables:
    """Return the names of an estimator's own features, with their θ₀ and their values along the input."""
    if not has_own_features(subject):
        return {}
    problem = subject.problem
    found = {"feature": Variable(("coef",), np.array(problem.layout.features.names))}
    if problem.facts.truth.has_targets:
        found["theta0"] = Variable(("coef",), problem.facts.truth.where_fixed(subject.theta0))
    if problem.curve:
        found["curve_phi"] = Variable(("curve", "coef"), problem.curve.phi)
    return found


def direction_variance(comparison: Comparison) -> Variables:
    """Return the simulated variance along each singular direction, where those are independent."""
    subject = comparison.subject
    if not (subject.prepared.claim and subject.facts.one_law and subject.facts.noise.white):
        return {}
    if (directions := comparison.theory.fixed.law(subject.prepared.claim).by_direction()) is None:
        return {}
    exact = directions.variances
    ratios = variance_ratios(comparison)[:, -exact.shape[1] :]
    variance, dims = np.where(exact > 0, exact * ratios, 0), ("path", "direction")
    mcse = variance * np.sqrt(2 / (fits_used(comparison.totals)[:, None] - 1))
    return {
        "direction_variance": Variable(dims, variance),
        "direction_variance_mcse": Variable(dims, mcse),
    }


def ridge_bound(comparison: Comparison) -> Variables:
    """Return ridge's bound and threshold, and where it is better than least squares."""
    return bound_variables(comparison) if RidgeBound().applies(comparison.subject) else {}


def interval_details(totals: Totals, estimated: Collection[str]) -> Variables:
    """Return the intervals' kind and level, and how many fits lack each of their metrics that was `estimated`."""
    if Has.INTERVAL not in totals.subject.has:
        return {}
    statement = stated(totals.subject.prepared.statements, IntervalStatement)
    assert statement
    found = scalars(
        {
            "interval_kind": statement.kind or "own",
            "interval_level": statement.level,
            "interval_naive": int(statement.naive),
        }
    )
    for metric in INTERVAL_METRICS:
        if metric.name in estimated:
            lacking = fits_used(totals)[:, None] - metric.used(interval_totals(totals))
            found[f"{metric.name}_failed"] = Variable(("path", "coef"), lacking.astype(np.int64))
    return found


def without_refuted_values(variables: Variables, comparison: Comparison) -> Variables:
    """Return the variables, without the exact values that came from probed weights which the run has refuted."""
    if not (refuted := refuted_points(comparison)).any():
        return variables
    return variables | {
        name: Variable(each.dims, np.where(refuted, np.nan, each.values.T).T)
        for name, each in variables.items()
        if name.endswith("_exact") or name == "hat_trace"
    }
