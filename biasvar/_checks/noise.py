"""The `noise` check: the responses, less their mean and whitened by theory, must be independent standard normals.

It sees all n·R numbers of a run and needs no decomposition of a design, so it is both sharp and cheap.
"""

import numpy as np
from scipy import special

from biasvar._checks.base import Check, Comparison, Evidence, EvidenceStatus
from biasvar._checks.power import VARIANCE_SHARE
from biasvar._checks.statistics import size_p_value, standardised_sum_tail
from biasvar._metrics.accumulators import Total
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._results.variables import CheckInfo
from biasvar.theory._noise import whitened_noise
from biasvar.theory._theory import Theory

LOST = "double precision cannot tell: the noise is lost in the rounding of the responses"


class _NoiseObserver(Observer[Total]):
    """Sums up the whitened noise z: its count, Σzᵢ, Σzᵢ², Σzᵢzᵢ₊₁, and the squared bounds on its rounding."""

    name = "whitened noise"

    def observe(self, scored: ScoredFits) -> Total:
        # All the estimators of a batch see the same responses.
        return scored.shared.get(_NoiseObserver, lambda: self._sums(scored))

    def _sums(self, scored: ScoredFits) -> Total:
        white, usable, error = whitened_noise(scored.problem.facts, scored.draws.conditions, scored.draws.y)
        # Replicates are independent too, so the whole batch is one series.
        z, repeats = white.ravel(), white.size // error.size
        count, error2 = repeats * np.count_nonzero(usable), repeats * np.vdot(error, error)
        return Total(np.array([count, z.sum(), z @ z, z[:-1] @ z[1:], error2]))


class NoiseCheck(Check):
    """Tests the noise's mean, its variance, and the correlation of neighbours. One row serves a whole path."""

    info = CheckInfo(name="noise", label="noise", identifies=False)
    sensitivity = VARIANCE_SHARE

    def applies(self, subject: Subject) -> bool:
        # A pass must not vouch for a run in which no estimator has theory.
        noise = subject.facts.noise
        return subject.prepared.claim is not None and not noise.no_verdict and noise.sigma > 0

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_NoiseObserver()]

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        count, total, squares, neighbours, error2 = _NoiseObserver().total(comparison.totals.tally).value
        if not count:
            return [self.without_test(0, LOST, EvidenceStatus.DOUBTFUL)]
        give = np.sqrt(error2)  # the most by which rounding moves the vector z
        mean_p = special.chdtrc(1, max(abs(total) / np.sqrt(count) - give, 0) ** 2)
        # Σzᵢzᵢ₊₁ is a quadratic form with eigenvalues in [−1, 1] and a variance of at most `count`,
        # so over √2 it has the tail bound of count/2 standardised forms.
        excess = abs(neighbours) - give * (2 * np.sqrt(squares) + give)
        neighbours_p = 2 * standardised_sum_tail(excess / np.sqrt(2), count / 2)
        p_values = [mean_p, size_p_value(squares, count, give), neighbours_p]
        replicates = comparison.totals.replicates
        finding = (
            f"the noise has {squares / count:.4g} times theory's variance, a mean of {total / count:+.2g} "
            f"standard deviations, and a correlation of {neighbours / count:+.2g} left between neighbours"
        )
        row = Evidence(
            point=0,
            check=self.name,
            finding=finding,
            p_value=float(np.minimum(len(p_values) * np.min(p_values), 1)),
            sign=float(np.sign(squares - count)),
            replicates=float(replicates),
            dof=float(count / replicates),
            slack=float(give / np.sqrt(count)),
            parts=len(p_values),
            shares=comparison.subject.size,
        )
        return [row]
