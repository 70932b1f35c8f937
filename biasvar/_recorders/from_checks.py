"""What a result keeps of the checks' working, besides their verdicts."""

import numpy as np

from biasvar._checks.base import Comparison
from biasvar._checks.moments import variance_ratios
from biasvar._checks.ridge_bound import RidgeBound, bound_variables
from biasvar._checks.same_fit import refuted_points
from biasvar._metrics.losses import fits_used
from biasvar._metrics.subject import Subject
from biasvar._recorders.base import Recorder
from biasvar._results.variables import Variable, Variables


class DirectionVariance(Recorder):
    """Adds the simulated variance along each singular direction, where those are independent."""

    names = ("direction_variance", "direction_variance_mcse")

    def variables(self, comparison: Comparison) -> Variables:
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


class BoundDetails(Recorder):
    """Adds ridge's bound and threshold, and where it is better than least squares."""

    names = ("dominance", "lambda_bound", "lambda_threshold", "bound_obstacle", "measurably_better")

    def applies(self, subject: Subject) -> bool:
        return RidgeBound().applies(subject)

    def variables(self, comparison: Comparison) -> Variables:
        return bound_variables(comparison)


def without_refuted_values(variables: Variables, comparison: Comparison) -> Variables:
    """Return the variables, without the exact values that came from probed weights which the run has refuted."""
    if not (refuted := refuted_points(comparison)).any():
        return variables
    return variables | {
        name: Variable(each.dims, np.where(refuted, np.nan, each.values.T).T)
        for name, each in variables.items()
        if name.endswith("_exact") or name == "hat_trace"
    }
