"""The error that comes from the test points and the responses drawn there, which more replicates do not reduce.

All replicates are scored at the same points, so the metrics' own standard errors, theory and the checks are all
given those points. What the result shows is about the population, and gets their error here. It is held as a few
terms whose squares sum to its variance (see `_data/populations.py`), and the terms of two estimators are paired.
"""

import functools
from dataclasses import dataclass

import numpy as np

from biasvar._claims.facts import TestPoints
from biasvar._data.populations import GROUPS
from biasvar._metrics.accumulators import Accumulator, Kept, Moments, Tail
from biasvar._metrics.base import Metric, Rescaling, Totals, looks_heavy
from biasvar._metrics.comparisons import Difference, Ratio
from biasvar._metrics.decomposition import PRED_BIAS2, PRED_VARIANCE, deviations_of
from biasvar._metrics.likelihood import LOG_LOSS
from biasvar._metrics.losses import PRED_ERROR, PREDICTION_NOTE
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.optimism import EffectiveDegreesOfFreedom, EstimatedErrorGap
from biasvar._metrics.quantiles import Quantile
from biasvar._metrics.relative import Rescaled, Sizes, sizes_of, truth_squares
from biasvar._metrics.subject import Subject
from biasvar._results.variables import HEAVY_TAILS, Variable, Variables
from biasvar._schema import Array

# A linear fit is not otherwise evaluated at each point, so only this many replicates are.
LINEAR_REPLICATES = 256
PRIOR_REPLICATES = 32  # of a batch, where each must be evaluated against a truth of its own
# An error below this share of a value changes none of the six digits to which exact values are shown.
NEGLIGIBLE = 1e-7
# One group of draws with this share of the noise variance's squared error marks it as heavy-tailed.
DOMINANT = 0.7


def point_observers(subject: Subject, metrics: list[Metric]) -> list[Observer]:
    """Return the observers that `with_point_errors` needs."""
    roles = {"": subject, **subject.rivals}
    found: list[Observer] = [
        _ErrorsAtPoints(subject, role) for role, each in roles.items() if _is_inexact(each)
    ]
    return found + [observer for metric in metrics for observer in metric.point_observers(subject)]


def with_point_errors(variables: Variables, metrics: list[Metric], totals: Totals) -> Variables:
    """Return the variables with wider standard errors where they depend on the test points.

    The terms are added as `<metric>_test_errors`. Theory's value given the points is no longer called exact: it
    becomes `<metric>_conditional`.
    """
    subject = totals.subject
    if subject.facts.test.noise_errors is None and not point_observers(subject, metrics):
        return variables
    terms, found = _Terms(totals, variables), dict(variables)
    for metric in metrics:
        if f"{metric.name}_mcse" in variables and (errors := terms.of(metric)) is not None:
            found |= _widened(metric, np.nan_to_num(errors, posinf=0, neginf=0), found)
    # Where a few points carry the loss, those that were not drawn may carry more.
    if (name := f"{PRED_ERROR.name}_mcse") in found and PRED_ERROR.applies(subject):
        noise = _of_noise(subject) ** 2
        heavy = terms.pointwise("").heavy | (noise.max() > DOMINANT * noise.sum())
        heavy = heavy & (found[name].values > 1.1 * variables[name].values)
        notes = found[PREDICTION_NOTE].values
        found[PREDICTION_NOTE] = Variable(("path",), np.where(heavy & (notes == ""), HEAVY_TAILS, notes))
    return found


def _widened(metric: Metric, errors: Array, variables: Variables) -> Variables:
    """Return the variables that these terms, of shape (path, terms), change or add."""
    name, error = metric.name, np.linalg.norm(errors, axis=1)
    # A bias² of 0 or a difference of 0 has only rounding for its error, so the whole loss sets the scale too.
    scale = np.nan_to_num(np.abs(variables[name].values), posinf=np.inf)
    if metric.info.square_of == "predictions":
        scale = scale + NEGLIGIBLE * variables[PRED_ERROR.name].values
    if not (error > NEGLIGIBLE * scale).any():
        return {}
    found = {
        key: np.hypot(variables[key].values, error)
        for key in (f"{name}_mcse", f"{name}_conditional_mcse")
        if key in variables
    }
    if exact := variables.get(f"{name}_exact"):
        given_points = np.isfinite(exact.values) & (error > 0)
        found[f"{name}_exact"] = np.where(given_points, np.nan, exact.values)
        if given_points.any() and f"{name}_conditional" not in variables:
            found[f"{name}_conditional"], found[f"{name}_conditional_mcse"] = exact.values, error
    added = {key: Variable(("path",), values) for key, values in found.items()}
    if metric.info.best:  # rankings pair the terms of two estimators
        added[f"{name}_test_errors"] = Variable(("path", "test_term"), errors)
    return added


def _is_inexact(subject: Subject) -> bool:
    """Return whether, under additive noise, the excess risk at the test points may not be the population's."""
    if not PRED_ERROR.applies(subject):
        return False
    test = subject.facts.test
    sampled = test.contrasts is not None and (subject.scoring.is_pointwise or not test.exact_if_linear)
    return sampled or test.truth_errors is not None


@dataclass(frozen=True)
class _Pointwise:
    """The error terms of bias² and of the variance, as (path, terms), and where the loss is heavy-tailed."""

    bias2: Array  # for sums and differences, in which the square of a measured truth's error cancels
    bias2_alone: Array  # for the bias² itself
    variance: Array
    heavy: Array


class _Terms:
    """Works out each metric's error terms, in the units that the result shows, by the delta method."""

    def __init__(self, totals: Totals, variables: Variables) -> None:
        self._totals, self._subject, self._variables = totals, totals.subject, variables

    def of(self, metric: Metric) -> Array | None:
        """Return them as (path, terms), or None for a metric that is no average over the test points."""
        subject = self._subject
        if (own := metric.point_errors(self._totals)) is not None:
            return own
        if isinstance(metric, EstimatedErrorGap):  # only the true error in it is an average over the points
            terms = self.of(LOG_LOSS if LOG_LOSS.applies(subject) else PRED_ERROR)
            return None if terms is None else -terms
        if isinstance(metric, Quantile):
            return self.of(metric.of)  # its error is taken to be that of the mean
        if (
            isinstance(metric, Difference | Ratio)
            and (own := metric.of.point_errors(self._totals)) is not None
        ):
            rival = metric.of.point_errors(self._totals, metric.rival)
            return self._of_ratio(metric, own, rival) if isinstance(metric, Ratio) else own - rival
        if not PRED_ERROR.applies(subject):
            return None
        if metric.name in PRED_ERROR.info.parts and not subject.problem.has_one_truth:
            return self._excess("")  # the terms cannot be split either, so theory's parts get the whole
        if metric.name == PRED_BIAS2.name:
            return self.pointwise("").bias2_alone
        if metric.name == PRED_VARIANCE.name:
            return self.pointwise("").variance
        if metric.name == PRED_ERROR.name:
            return self._excess("") + _of_noise(subject)
        if isinstance(metric, Rescaled):
            return self._rescaled(metric)
        if isinstance(metric, Difference) and metric.of.name == PRED_ERROR.name:
            return self._excess("") - self._excess(metric.rival)
        if isinstance(metric, Ratio) and metric.info.compares == PRED_ERROR.name:
            return self._of_ratio(
                metric, *(self._excess(role) + _of_noise(subject) for role in ("", metric.rival))
            )
        if isinstance(metric, EffectiveDegreesOfFreedom) and subject.facts.noise.unknown:
            return -self._shown(metric) * _of_noise(subject) / subject.facts.test.noise_variance
        return None

    def pointwise(self, role: str) -> _Pointwise:
        """Return the terms of the rival in this role, or for "" those of the subject itself."""
        observer = _ErrorsAtPoints(self._subject, role)
        return self._totals.memo.get(observer.name, lambda: observer.pointwise(self._totals))

    def _of_ratio(self, metric: Ratio, own: Array, rival: Array | None) -> Array:
        ratio = self._shown(metric)
        return (own - ratio * rival) * ratio / self._shown(metric.of)

    def _excess(self, role: str) -> Array:
        return self.pointwise(role).bias2 + self.pointwise(role).variance

    def _shown(self, metric: Metric) -> Array:
        return self._variables[metric.name].values[:, None]

    def _rescaled(self, metric: Rescaled) -> Array:
        """Return the terms of the excess risk, with those of the sizes that it is divided by."""
        problem, test = self._subject.problem, self._subject.facts.test
        sizes, moves = sizes_of(problem), np.zeros((3, 2 * GROUPS))
        if test.contrasts is not None and not test.exact_if_linear:
            moves[:2, :GROUPS] = truth_squares(problem) @ test.contrasts.T
        moves[2] = _of_noise(self._subject)
        usual = metric.scale(sizes) or Rescaling()
        excess = (self._shown(metric)[:, 0] - usual.shift) / usual.factor
        moved = [metric.scale(Sizes(*(sizes + move))) or usual for move in moves.T]
        changes = np.column_stack([each.value(excess) - usual.value(excess) for each in moved])
        return usual.factor * self._excess("") + changes


def _of_noise(subject: Subject) -> Array:
    """Return the error terms of the noise variance."""
    errors = subject.facts.test.noise_errors
    return np.zeros(2 * GROUPS) if errors is None else errors


class _ErrorsAtPoints(Observer[Accumulator]):
    """Gathers what gives the mean and the variance of a subject's errors at each point, or those of its rival."""

    def __init__(self, subject: Subject, role: str) -> None:
        self._role, self._of = role, subject.rivals[role] if role else subject
        self.name = f"errors of {self._of.name} at each test point"
        if not self._of.scoring.is_pointwise:
            self.limit = LINEAR_REPLICATES

    def observe(self, scored: ScoredFits) -> Accumulator:
        scored = scored.rivals[self._role] if self._role else scored
        if self._of.scoring.is_pointwise:
            return deviations_of(PRED_ERROR.name, scored).moments()
        if (columns := self._of.facts.test.columns) is not None:  # each fit has a truth of its own
            return _errors_under_prior(scored, columns)
        parts = scored.parts_before(self.limit)
        kept = (Kept.first(each.masked(each.estimates), each.before(self.limit)) for each in parts)
        return functools.reduce(Kept.merge, kept)

    def pointwise(self, totals: Totals) -> _Pointwise:
        """Return the error terms: first those from the points, then those from a truth that was measured by drawing."""
        test, size = self._of.facts.test, self._of.size
        bias2, variance = np.zeros((2, size, 2 * GROUPS))
        if not _is_inexact(self._of):
            return _Pointwise(bias2, bias2, variance, np.zeros(size, dtype=bool))
        mean, spread, count = self._at_points(self.total(totals.tally))
        heavy = np.zeros(size, dtype=bool)
        if test.contrasts is not None:
            bias2[:, :GROUPS] = (mean**2 - spread / count) @ test.contrasts.T
            variance[:, :GROUPS] = spread @ test.contrasts.T
            shares = (mean**2 + spread) * test.weights
            built_in = self._of.problem.spec.design.kind != "function"
            heavy = looks_heavy(Tail.of(shares), Moments.of(shares), light_tailed=built_in)
        if test.truth_errors is None:
            return _Pointwise(bias2, bias2, variance, heavy)
        bias2[:, GROUPS:] = -2 * (mean * test.weights) @ test.truth_errors.T
        return _Pointwise(bias2, _counted_once(bias2, mean, test), variance, heavy)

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
