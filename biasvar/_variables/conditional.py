"""Theory on a random design: its values given each drawn design, combined by the law of total variance.

With b the bias and V the covariance, b = E[b|Φ] and V = E[V|Φ] + Cov[b|Φ]. The averages are over the designs that
are checked, so they have a standard error, but a far smaller one than the simulation: no noise enters them.
"""

from dataclasses import dataclass, replace

import numpy as np

from biasvar._checks.base import Comparison
from biasvar._checks.law import Checked, LawObserver
from biasvar._claims.estimators import Claim
from biasvar._claims.facts import Known
from biasvar._metrics.accumulators import Accumulator, Moments, Named, Scatter, Total
from biasvar._metrics.base import Estimate, Metric
from biasvar._metrics.losses import LOSSES
from biasvar._metrics.subject import Subject
from biasvar._metrics.vectors import LONG, Deviations, ErrorSummary, LongVectors
from biasvar._results.variables import Variables, along_path
from biasvar._variables.metrics import estimate_variables, only_at, without_false_errors
from biasvar.theory._theory import Theory


def has_law_given_design(subject: Subject) -> bool:
    """Return whether the design is random, and theory knows the estimator's law on each one that is drawn."""
    return subject.problem.random and subject.prepared.claim is not None and not subject.facts.noise.unknown


def conditional_variables(metrics: list[Metric], comparison: Comparison) -> Variables:
    """Return `<metric>_conditional`, and `hat_trace`, the mean trace of the hat matrix over the same designs."""
    subject = comparison.subject
    if not has_law_given_design(subject):
        return {}
    given = GivenEachDesign(subject, comparison.theory, metrics).total(comparison.totals.tally)
    estimates = {
        name: Estimate(value=each.average, mcse=each.mcse) for name, each in given.means.by_name.items()
    }
    for loss in LOSSES:
        bias2, variance = loss.info.parts
        if variance in estimates:
            summary = ErrorSummary.of(given.biases[loss.name])
            between_designs, mcse = summary.variance(given.spreads[loss.name])
            estimates[variance] = Estimate(estimates[variance].value + between_designs, mcse)
            estimates[bias2] = Estimate(*summary.bias2())
    # A mean over just the designs whose values are known would be no answer.
    unknown = given.unknown.value > 0
    found = along_path({"hat_trace": np.where(unknown, np.nan, given.hat_trace.average)})
    for metric in metrics:
        simulated = comparison.estimates.get(metric.name)
        if metric.name in estimates and simulated and not simulated.certain:
            # Theory is given each replicate's mixing of the noise, so its averages have that mixing's tails.
            estimate = without_false_errors(
                only_at(~unknown, estimates[metric.name]),
                metric,
                comparison.known,
                subject.facts.noise.finite_kurtosis,
            )
            found |= estimate_variables(metric, estimate, subject, "_conditional")
    return found


@dataclass(frozen=True, kw_only=True)
class _Given(Accumulator):
    """The moments, over the designs, of theory's values given each one."""

    means: Named[Moments]  # of theory's values, by metric
    # By loss: the bias vectors, and each design's share of the total variance.
    biases: Named[Scatter | LongVectors]
    spreads: Named[Moments]
    hat_trace: Moments
    unknown: Total  # the designs whose values are lost to rounding


class GivenEachDesign(LawObserver[_Given]):
    """Asks theory for the metrics' values given each drawn design."""

    name = "theory given each design"

    def __init__(self, subject: Subject, theory: Theory, metrics: list[Metric]) -> None:
        super().__init__(subject, theory)
        # Theory given a design is worked out in the subject's features, which a rival need not share.
        roles = {"", *(role for role, rival in subject.rivals.items() if rival.problem is subject.problem)}
        self._metrics = [each for each in metrics if each.averages_over_designs and each.rival in roles]
        if subject.facts.truth.varies:  # the law of total variance would need the bias for each θ₀
            parts = {part for loss in LOSSES for part in loss.info.parts}
            self._metrics = [each for each in self._metrics if each.name not in parts]

    def compare(self, checked: Checked) -> _Given:
        def known(claim: Claim) -> Known:
            """Return theory's values for this claim, with the designs along the last axis."""
            values = checked.laws.law(claim).metrics.items()
            return Known(values={name: np.moveaxis(each[:, 0], 0, -1) for name, each in values})

        claims = {role: rival.prepared.claim for role, rival in checked.subject.rivals.items()}
        own = replace(
            known(checked.claim), rivals={role: known(claim) for role, claim in claims.items() if claim}
        )
        means, biases, spreads = {}, dict[str, Scatter | LongVectors](), {}
        for metric in self._metrics:
            if (values := metric.exact(own)) is not None:
                means[metric.name] = Moments.of_finite(values)
        for loss in LOSSES:
            if (variance := loss.info.parts[1]) in means:
                deviations = Deviations(np.moveaxis(checked.law.bias_vectors(loss.name), 0, -1), None)
                # A linear fit's bias has at most p + 2 coordinates. A smoother's has one for each test point.
                long = deviations.mean.shape[-1] > min(checked.subject.facts.p, LONG) + 2
                biases[loss.name] = LongVectors.of(deviations) if long else deviations.scatter()
                spreads[loss.name] = Moments.of_finite(deviations.spread() + own.values[variance])
        return _Given(
            means=Named(means),
            biases=Named(biases),
            spreads=Named(spreads),
            hat_trace=Moments.of_finite(checked.law.hat_trace.T),
            unknown=Total(checked.law.unknown.sum(axis=0)),
        )
