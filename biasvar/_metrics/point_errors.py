"""The error that comes from the test points and the responses drawn there, which more replicates do not reduce.

All replicates are scored at the same points, so the metrics' own standard errors, theory and the checks are all
given those points. What the result shows is about the population, so each metric also states its `point_errors`:
a few terms whose squares sum to the variance of that error (see `_data/populations.py`). Two estimators' terms are
paired. This file has the terms of the squared prediction error under additive noise, from which most others follow.
"""

import functools
from dataclasses import dataclass

import numpy as np

from biasvar._claims.facts import TestPoints
from biasvar._data.populations import GROUPS
from biasvar._metrics.accumulators import Accumulator, Kept, Moments, Tail, Tally
from biasvar._metrics.base import Totals, looks_heavy
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._schema import Array

# A linear fit is not otherwise evaluated at each point, so only this many replicates are.
LINEAR_REPLICATES = 256
PRIOR_REPLICATES = 32  # of a batch, where each must be evaluated against a truth of its own
# One group of draws with this share of the noise variance's squared error marks it as heavy-tailed.
DOMINANT = 0.7


@dataclass(frozen=True)
class PointErrors:
    """The error terms of the predictions' bias² and variance, as (path, terms), and those of the noise variance."""

    bias2: Array  # for sums and differences, in which the square of a measured truth's error cancels
    bias2_alone: Array  # for the bias² itself
    variance: Array
    noise: Array
    heavy: Array  # where a few points carry the loss, so that those which were not drawn may carry more

    @property
    def excess(self) -> Array:
        """The terms of the excess risk, which is bias² plus variance."""
        return self.bias2 + self.variance


def point_observers(subject: Subject) -> list[Observer]:
    """Return the observers that `point_errors_of` needs, for the subject and for its rivals."""
    roles = {"": subject, **subject.rivals}
    return [_ErrorsAtPoints(each, role) for role, each in roles.items() if _is_inexact(each)]


def point_errors_of(totals: Totals, role: str = "") -> PointErrors | None:
    """Return the terms of the subject, or of its rival in this role. None says that the points are exact for all."""
    subject = totals.subject

    def find() -> PointErrors | None:
        if subject.facts.test.noise_errors is None and not point_observers(subject):
            return None
        return _ErrorsAtPoints(subject.rivals[role] if role else subject, role).terms(totals.tally)

    return totals.memo.get((PointErrors, role), find)


def _is_inexact(subject: Subject) -> bool:
    """Return whether the excess risk at the test points may not be the population's."""
    test = subject.facts.test
    sampled = test.contrasts is not None and (subject.scoring.is_pointwise or not test.exact_if_linear)
    return sampled or test.truth_errors is not None


class _ErrorsAtPoints(Observer[Accumulator]):
    """Gathers what gives the mean and the variance of the errors at each point, of a subject or of its rival."""

    def __init__(self, of: Subject, role: str) -> None:
        self._role, self._of = role, of
        self.name = f"errors of {self._of.name} at each test point"
        if not self._of.scoring.is_pointwise:
            self.limit = LINEAR_REPLICATES

    def observe(self, scored: ScoredFits) -> Accumulator:
        scored = scored.rivals[self._role] if self._role else scored
        if self._of.scoring.is_pointwise:
            return scored.error_deviations.moments()
        if (columns := self._of.facts.test.columns) is not None:  # each fit has a truth of its own
            return _errors_under_prior(scored, columns)
        parts = scored.parts_before(self.limit)
        kept = (Kept.first(each.masked(each.estimates), each.before(self.limit)) for each in parts)
        return functools.reduce(Kept.merge, kept)

    def terms(self, tally: Tally) -> PointErrors:
        """Return the error terms: first those from the points, then those from a truth that was measured by drawing."""
        test, size = self._of.facts.test, self._of.size
        bias2, variance = np.zeros((2, size, 2 * GROUPS))
        noise = np.zeros(2 * GROUPS) if test.noise_errors is None else test.noise_errors
        heavy = np.full(size, np.max(noise**2) > DOMINANT * np.sum(noise**2))
        if not _is_inexact(self._of):
            return PointErrors(bias2, bias2, variance, noise, heavy)
        mean, spread, count = self._at_points(self.total(tally))
        if test.contrasts is not None:
            bias2[:, :GROUPS] = (mean**2 - spread / count) @ test.contrasts.T
            variance[:, :GROUPS] = spread @ test.contrasts.T
            shares = (mean**2 + spread) * test.weights
            built_in = self._of.problem.spec.design.kind != "function"
            heavy |= looks_heavy(Tail.of(shares), Moments.of(shares), light_tailed=built_in)
        if test.truth_errors is None:
            return PointErrors(bias2, bias2, variance, noise, heavy)
        bias2[:, GROUPS:] = -2 * (mean * test.weights) @ test.truth_errors.T
        return PointErrors(bias2, _counted_once(bias2, mean, test), variance, noise, heavy)

    def _at_points(self, total: Accumulator) -> tuple[Array, Array, Array]:
        """Return the errors' mean and variance as (path, points), and the number of fits behind them."""
        test = self._of.facts.test
        if isinstance(total, Moments):  # of errors that were multiplied by the roots of the weights
            return total.average / np.sqrt(test.weights), total.variance / test.weights, total.count
        assert isinstance(total, Kept)
        columns = np.vstack([np.ones(test.count), test.phi.T])
        (mean, spread), count = np.full((2, self._of.size, test.count), np.nan), np.ones((self._of.size, 1))
        for point, estimates in enumerate(total.values):
            fits = estimates[:, np.isfinite(estimates).all(axis=0)].T
            if len(fits) > 1:
                centre, count[point] = fits.mean(axis=0), len(fits)
                deviations = np.linalg.qr(fits - centre, mode="r") @ columns
                mean[point] = centre @ columns - test.truth
                spread[point] = np.einsum("dt,dt->t", deviations, deviations) / (len(fits) - 1)
        return mean, spread, count


def _errors_under_prior(scored: ScoredFits, columns: Array) -> Moments:
    """Return the moments of a batch's first linear fits' errors, as pointwise scoring would give them."""
    test, steps = scored.problem.facts.test, scored.draws.conditions.steps
    assert steps is not None
    first = slice(min(scored.before(LINEAR_REPLICATES), PRIOR_REPLICATES))
    truth = test.truth[:, None] + columns @ steps.reshape(scored.count, -1)[first].T
    rows, roots = np.column_stack([np.ones(test.count), test.phi]), np.sqrt(test.weights)[:, None]
    fits = scored.masked(scored.estimates)[..., first]
    return Moments.of_finite(roots * (rows @ fits - truth))


def _counted_once(terms: Array, mean: Array, test: TestPoints) -> Array:
    """Return the terms of a bias², shrunk so that they count the chance error of a measured truth only once.

    With that error e of covariance Σ, and the weights W, the bias² ‖b − e‖² has the variance 4bᵀWΣWb + 2τ, where
    τ = tr (WΣ)². The delta method puts the `mean` errors b − e for b, and so gives 4τ for 2τ. The contrasts between
    the test points see e once more, as if it were part of the bias.
    """
    errors, dof = test.truth_errors, GROUPS - 1
    assert errors is not None

    def tau(weights: Array) -> float:
        """Return the unbiased estimate of tr (WΣ)², from a Wishart matrix with `dof` degrees of freedom."""
        gram = (errors * weights) @ errors.T
        return float((np.sum(gram**2) - np.trace(gram) ** 2 / dof) * dof**2 / ((dof - 1) * (dof + 2)))

    given, least = np.vecdot(terms, terms), 2 * tau(test.weights)
    variance = given - least
    for contrast in () if test.contrasts is None else test.contrasts:
        first_order = 2 * (mean * contrast) @ errors.T
        variance -= np.vecdot(first_order, first_order) - 2 * tau(contrast)
    return terms * np.sqrt(np.maximum(variance, least) / np.where(given > 0, given, 1))[:, None]
