"""The small recorders: an estimator's failures, its constants and exact details, and any features of its own."""

from dataclasses import dataclass

import numpy as np

from biasvar._checks.base import Comparison
from biasvar._metrics.accumulators import Accumulator, FirstText
from biasvar._metrics.losses import SEPARATION, fits_used, separated_fits
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._recorders.base import Recorder
from biasvar._results.variables import Variable, Variables, along_path, scalars
from biasvar.theory._theory import Theory

MAX_LENGTH = 500  # of a stored message


class Failures(Recorder):
    """Adds how many fits were used and how many failed, with the first error and the first warning."""

    names = ("used", "failed", "separated", "first_error", "first_warning")

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [] if subject.factored else [_FirstMessages()]  # factored fits are never made, and cannot fail

    def variables(self, comparison: Comparison) -> Variables:
        totals = comparison.totals
        used = fits_used(totals).astype(np.int64)
        separated = separated_fits(totals)
        failed = totals.replicates - used - separated
        error = warning = ""
        if messages := _FirstMessages().total_if_any(totals.tally):
            error, warning = messages.error.text, messages.warning.text
            if contradiction := messages.contradiction.text:
                withheld = f"{contradiction}, so only its predictions are scored"
                warning = f"{withheld}; {warning}" if warning else withheld
        if not error and failed.any():
            error = "the fit overflowed or was not finite"
        counts = along_path({"used": used, "failed": failed})
        if SEPARATION.applies(comparison.subject):
            counts |= along_path({"separated": separated})
        return counts | scalars({"first_error": error, "first_warning": warning})


@dataclass(frozen=True, kw_only=True)
class _Messages(Accumulator):
    """The first of each kind of message in `Fits`."""

    error: FirstText
    warning: FirstText
    contradiction: FirstText


class _FirstMessages(Observer[_Messages]):
    """Keeps the first messages that the fits come with."""

    name = "messages"

    def observe(self, scored: ScoredFits) -> _Messages:
        fits = scored.fits
        return _Messages(
            error=FirstText(fits.error[:MAX_LENGTH]),
            warning=FirstText(fits.warning[:MAX_LENGTH]),
            contradiction=FirstText(fits.contradiction),
        )


class EstimatorDetails(Recorder):
    """Adds what figures need and is known without simulating.

    That is the estimator's constants and, on a fixed design, the trace of its hat matrix, and its exact bias² and
    variance along each singular direction and along the input.
    """

    names = (
        "hat_trace",
        "singular_values",
        "filter_factors",
        "direction_variance_exact",
        "curve_bias2_exact",
        "curve_variance_exact",
    )

    def variables(self, comparison: Comparison) -> Variables:
        subject = comparison.subject
        found = scalars(subject.prepared.constants)
        if not (subject.prepared.claim and subject.facts.has_fixed_law):
            return found
        law = comparison.theory.fixed.law(subject.prepared.claim)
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


class OwnFeatures(Recorder):
    """Adds `feature`, `curve_phi` and any `theta0` of an estimator for which those of `/problem` do not hold."""

    names = ("feature", "curve_phi", "theta0")

    def applies(self, subject: Subject) -> bool:
        omits_inputs = subject.facts.truth.has_targets and subject.facts.truth.theta is None
        return (subject.problem.has_own_features or omits_inputs) and subject.prepared.has_coefficients

    def variables(self, comparison: Comparison) -> Variables:
        problem = comparison.subject.problem
        found = {"feature": Variable(("coef",), np.array(problem.layout.features.names))}
        if problem.facts.truth.has_targets:
            found["theta0"] = Variable(("coef",), problem.facts.truth.where_fixed(comparison.subject.theta0))
        if problem.curve:
            found["curve_phi"] = Variable(("curve", "coef"), problem.curve.phi)
        return found
