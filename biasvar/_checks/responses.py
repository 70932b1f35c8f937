"""The checks that the responses have their law: `noise` for additive noise, and `responses` for binomial and Poisson.

Each sees all n·R responses of a run and needs no decomposition of a design, so it is both sharp and cheap. Neither
looks at a fit. With `same_fit` or `optimality`, which hold the fits to the responses, they imply an estimator's law.
"""

import numpy as np
from scipy import special

from biasvar._checks.base import Check, Comparison, Evidence, EvidenceStatus
from biasvar._checks.statistics import (
    BOUNDED_SHIFT,
    STATED_SCALE,
    VARIANCE_SHARE,
    bernstein_tail,
    size_p_value,
    standardised_sum_tail,
)
from biasvar._claims.estimators import LikelihoodOptimum, stated
from biasvar._metrics.accumulators import Total
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._results.variables import CheckInfo
from biasvar.theory._glm_law import ResponseLaw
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
    """Tests that the responses, less their mean and whitened by theory, are independent standard normals.

    It looks at their mean, their variance, and the correlation of neighbours. One row serves a whole path.
    """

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


TERMS = ("mean", "trend along η", "spread", "correlation between neighbours")
SCALE = 1 / 3  # of Bernstein's inequality, for such terms


class _ResponseObserver(Observer[Total]):
    """Sums up the four `TERMS`, and their variances, as (2, terms)."""

    name = "residuals of the responses"

    def observe(self, scored: ScoredFits) -> Total:
        # All the estimators of a batch see the same responses.
        return scored.shared.get(_ResponseObserver, lambda: self._sums(scored))

    def _sums(self, scored: ScoredFits) -> Total:
        rows, y = ResponseLaw(scored.problem.facts.family, scored.draws.conditions), scored.draws.y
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
    """Tests the mean, link, spread and independence of binomial or Poisson responses. One row serves a whole path.

    For each it sums a term over all responses. The term has mean 0, a known variance, and tails no heavier than
    those of a variable within ±1, so Bernstein's inequality bounds the sum.
    """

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
