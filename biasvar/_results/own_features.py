"""The features of an estimator that has its own."""

import numpy as np

from biasvar._checks.base import Comparison, Recorder
from biasvar._engine.subject import Subject
from biasvar._problems.own_features import Refeatured
from biasvar._variables import Variable, Variables


class OwnFeatures(Recorder):
    """Adds `feature`, `curve_phi` and any `theta0`, which then stand for those of `/problem`."""

    names = ("feature", "curve_phi", "theta0")

    def applies(self, subject: Subject) -> bool:
        omits_inputs = subject.facts.has_targets and subject.facts.theta is None
        return (isinstance(subject.problem, Refeatured) or omits_inputs) and subject.fitter.has_coefficients

    def variables(self, comparison: Comparison) -> Variables:
        problem = comparison.subject.problem
        found = {"feature": Variable(("coef",), np.array(problem.layout.features.names))}
        if problem.facts.has_targets:
            found["theta0"] = Variable(("coef",), comparison.subject.theta0)
        if problem.curve:
            found["curve_phi"] = Variable(("curve", "coef"), problem.curve.phi)
        return found
