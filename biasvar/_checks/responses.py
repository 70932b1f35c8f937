"""The `responses` check: binomial and Poisson responses must have the law that theory gives them from η.

It sums four terms over all the responses of a run. Each has mean 0, a known variance, and tails no heavier than those
of a variable within ±1, so Bernstein's inequality bounds each sum.
"""

import numpy as np

from biasvar._checks.base import Check, Comparison, Evidence
from biasvar._checks.power import BOUNDED_SHIFT, STATED_SCALE
from biasvar._checks.statistics import bernstein_tail
from biasvar._claims.estimators import LikelihoodOptimum, stated
from biasvar._metrics.accumulators import Total
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._results.variables import CheckInfo
from biasvar.theory._glm_law import rows_of
from biasvar.theory._theory import Theory

TERMS = ("mean", "trend along η", "spread", "correlation between neighbours")
SCALE = 1 / 3  # of Bernstein's inequality, for such terms


class _ResponseObserver(Observer[Total]):
    """Sums up the terms, and their variances, as (2, terms)."""

    name = "residuals of the responses"

    def observe(self, scored: ScoredFits) -> Total:
        # All the estimators of a batch see the same responses.
        return scored.shared.get(_ResponseObserver, lambda: self._sums(scored))

    def _sums(self, scored: ScoredFits) -> Total:
        rows, y = rows_of(scored.problem.facts, scored.draws.conditions), scored.draws.y
        residual, variance = y - rows.mean[:, None], rows.variance
        # A wrong link leaves residuals that rise or fall with η.
        trend = np.tanh(rows.eta - rows.eta.mean(axis=-1, keepdims=True))
        if rows.is_binary:  # the mean is then the whole law of a response
            bounded, bounded_variance, spread = residual, variance, (0.0, 0.0)
        else:
            bounded, bounded_variance = rows.bounded_spread(y)
            spread = bounded.sum(), bounded_variance.sum()
        left, right = np.s_[..., :-1:2], np.s_[..., 1::2]  # pairs that share no row are independent
        sums = [
            residual.sum(),
            np.vdot(residual.sum(axis=1), trend),
            spread[0],
            np.vdot(bounded[left], bounded[right]),
        ]
        of_pairs = np.vdot(bounded_variance[left], bounded_variance[right])
        variances = np.array([variance.sum(), np.vdot(variance, trend**2), spread[1], of_pairs])
        return Total(np.array([sums, y.shape[1] * variances]))


class ResponsesCheck(Check):
    """Tests the responses' mean, link, spread and independence. One row serves a whole path."""

    info = CheckInfo(name="responses", label="responses", identifies=False)
    sensitivity = BOUNDED_SHIFT

    def applies(self, subject: Subject) -> bool:
        # A pass must not vouch for a run in which no estimator has theory.
        return stated(subject.prepared.statements, LikelihoodOptimum) is not None

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_ResponseObserver()]

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        sums, variances = _ResponseObserver().total(comparison.totals.tally).value
        replicates = comparison.totals.replicates
        p_values = np.where(variances > 0, bernstein_tail(sums, variances, SCALE), 2)
        worst = int(p_values.argmin())
        score = sums[worst] / np.sqrt(variances[worst]) if variances[worst] else 0.0
        row = Evidence(
            point=0,
            check=self.name,
            finding=f"of the responses' sums, the least likely is their {TERMS[worst]}, {score:+.2g} sd from theory",
            p_value=float(np.minimum(len(TERMS) * p_values[worst], 1)),
            sign=float(np.sign(score)),
            replicates=float(replicates),
            dof=1,
            parts=len(TERMS),
            shares=comparison.subject.size,
        )
        is_rare = STATED_SCALE * np.sqrt(variances[0] / replicates) < SCALE
        return [row.with_caveat("the responses hardly vary, so this has little power") if is_rare else row]
