"""The losses of fits to binomial and Poisson responses, each with its bias and its variance.

They are the log loss, the Brier score and the error rate. Each averages the fits' predictions on a scale of its own:
η̂, μ̂, or the class that is voted for. The bias is the excess loss of that central prediction, and the variance is
the rest of the mean excess loss.

With R fits, let g and H be the first two derivatives of the bias in the average prediction, and V one prediction's
covariance. The plain estimate of the bias is too large by tr(HV)/2R, which is taken off. Its variance is
gᵀVg/R + tr(HV)²/2R². The average uses all fits, and V the first few hundred.
"""

from dataclasses import dataclass, replace

import numpy as np

from biasvar._claims.facts import Irreducible
from biasvar._data import Problem
from biasvar._data.loss import SQUARED_ERROR
from biasvar._data.populations import GROUPS
from biasvar._metrics.accumulators import Accumulator, Kept, Total
from biasvar._metrics.base import Estimate, Metric, Rescaling, Totals
from biasvar._metrics.decomposition import PRED_BIAS2, PRED_VARIANCE
from biasvar._metrics.likelihood import CurveMean
from biasvar._metrics.likelihood_scoring import Curves
from biasvar._metrics.losses import PRED_ERROR
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array

# The first fits are kept whole: as many as make this many predictions along the path, within these limits.
KEPT_NUMBERS, KEPT_FITS = 2**22, (32, 2048)
PAIRED_FITS = 48  # of those, the ones whose products with each other give tr(HV)²


class SplitLoss(CurveMean):
    """A loss that splits into that of the best prediction, a bias and a variance.

    It is a `cost` of the prediction on some scale, on which the fits are averaged. It is measured as its
    excess over the best prediction's loss, which is added last.
    """

    loss = ""  # its name among the family's losses, if it is one of them
    watch_tails = True
    is_linear = False  # whether the prediction on its scale is η̂ itself
    is_smooth = True

    def predictions(self, curves: Curves) -> Array:
        """Return the predictions on the scale on which they are averaged."""
        raise NotImplementedError

    def cost(self, curves: Curves, predictions: Array) -> Array:
        """Return the expected loss of these predictions at the curves' nodes, up to a term in the truth alone."""
        raise NotImplementedError

    def central(self, average: Array) -> Array:
        """Return the prediction whose loss is the bias, given the fits' average prediction."""
        return average

    def derivatives(self, curves: Curves, average: Array, error: Array) -> tuple[Array, Array | float]:
        """Return the first two derivatives of the central prediction's cost in an average with this standard error."""
        raise NotImplementedError

    def floor(self, problem: Problem) -> tuple[float, Array | None]:
        """Return the loss of the best prediction, and the terms of its error."""
        floor = problem.facts.test.irreducible.get(self.name, Irreducible(0.0))  # another family has none
        return floor.value, floor.errors

    def terms(self, curves: Curves) -> Array:
        return self.cost(curves, self.predictions(curves))

    def values(self, scored: ScoredFits) -> Array:
        if self.loss:
            return scored.excess(self.loss)
        return self.scoring(scored.scoring).beyond_best(self.terms, scored.evaluated)

    def rescaling(self, problem: Problem) -> Rescaling:
        return Rescaling(shift=self.floor(problem)[0])

    def excess_errors(self, totals: Totals, role: str = "") -> Array:
        """Return the terms of the error that the test points leave in the excess."""
        found = super().point_errors(totals, role)
        scoring = self.scoring((totals.subject.rivals[role] if role else totals.subject).scoring)
        if scoring.contrasts is not None:
            found[:, :GROUPS] -= scoring.contrasts @ self.terms(scoring.truth)[0]
        return found

    def point_errors(self, totals: Totals, role: str = "") -> Array:
        of_floor = self.floor(totals.subject.problem)[1]
        return self.excess_errors(totals, role) + (0 if of_floor is None else of_floor)


class ExpectedLogLoss(SplitLoss):
    """The negative log-likelihood of a new response, A(η̂) − μ₀η̂. Its bias is that of the mean η̂."""

    info = MetricInfo(
        name="log_loss",
        label="log loss",
        note="log_loss_note",
        standard=True,
        best="least",
        parts=("log_loss_bias", "log_loss_variance"),
        includes_noise=True,
        definition="the expected negative log-likelihood of a new response: bias plus variance plus that of the truth",
    )
    loss = "log_loss"
    is_linear = may_be_infinite = True

    def predictions(self, curves: Curves) -> Array:
        return curves.eta

    def cost(self, curves: Curves, predictions: Array) -> Array:
        return curves.loss.expected(curves.mean, predictions)

    def derivatives(self, curves: Curves, average: Array, error: Array) -> tuple[Array, Array]:
        residual, variance = curves.loss.residual_and_variance(curves.mean, average)
        return -residual, variance

    def values(self, scored: ScoredFits) -> Array:
        return scored.scoring.as_reported(super().values(scored))


class BrierScore(SplitLoss):
    """`pred_error` under these families: the squared error of the predicted mean μ̂."""

    info, loss = PRED_ERROR.info, SQUARED_ERROR.name

    def predictions(self, curves: Curves) -> Array:
        return curves.loss.mean(curves.eta)

    def cost(self, curves: Curves, predictions: Array) -> Array:
        return predictions * (predictions - 2 * curves.mean)

    def derivatives(self, curves: Curves, average: Array, error: Array) -> tuple[Array, float]:
        return 2 * (average - curves.mean), 2.0

    def floor(self, problem: Problem) -> tuple[float, Array | None]:
        return problem.facts.test.noise_variance, problem.facts.test.noise_errors


class ErrorRate(SplitLoss):
    """The chance that the likelier outcome of a trial is not the one that happens. At even odds a coin is tossed.

    The split is that of James (2003). Its bias is what the majority vote of the fits adds to Bayes' rate, and its
    variance is the rest, which may be negative.
    """

    info = MetricInfo(
        name="error_rate",
        label="error rate",
        tails=Tails.BOUNDED,
        best="least",
        parts=("error_rate_bias", "error_rate_variance"),
        includes_noise=True,
        definition="the chance of misclassifying a new trial: bias effect plus variance effect plus Bayes' rate",
    )
    needs = Has.CLASSES
    watch_tails = is_smooth = False

    def predictions(self, curves: Curves) -> Array:
        return curves.signs()

    def cost(self, curves: Curves, predictions: Array) -> Array:
        return predictions * (0.5 - curves.mean / curves.loss.largest)

    def central(self, average: Array) -> Array:
        return np.sign(average)

    def derivatives(self, curves: Curves, average: Array, error: Array) -> tuple[Array, Array]:
        # The vote is a step, so these are the derivatives of its expectation, 2Φ(average/error) − 1.
        error = np.maximum(error, 1e-9)
        slope = self.cost(curves, np.sqrt(2 / np.pi) * np.exp(-((average / error) ** 2) / 2) / error)
        return slope, -slope * average / error**2


LOG_LOSS, BRIER_SCORE, ERROR_RATE = ExpectedLogLoss(), BrierScore(), ErrorRate()


@dataclass(frozen=True, kw_only=True)
class _Sums(Accumulator):
    """Sums over the fits that succeeded, along the path."""

    coefficients: Total | None  # (path, p + 1), of linear fits
    predictions: Total | None  # (path, points), unless the coefficients tell them


class _Summing(Observer[_Sums]):
    """Adds up the fits' predictions at the test points, on a loss's scale."""

    def __init__(self, loss: SplitLoss) -> None:
        self._loss, self.name = loss, f"sum of the predictions for {loss.name}"

    def observe(self, scored: ScoredFits) -> _Sums:
        loss, is_linear = self._loss, not scored.prepared.predicts
        points = loss.scoring(scored.scoring).at_points
        fits = list(scored.evaluated.mT)
        if scored.valid is not None:
            fits = [each[valid] for each, valid in zip(fits, scored.valid, strict=True)]
        predictions = None
        if not (is_linear and loss.is_linear):
            predictions = Total(np.zeros((len(fits), points.test.count)))
            for total, each in zip(predictions.value, fits, strict=True):
                for curves in points.in_chunks(each):
                    total += loss.predictions(curves).sum(axis=0)
        coefficients = Total(np.array([each.sum(axis=0) for each in fits])) if is_linear else None
        return _Sums(coefficients=coefficients, predictions=predictions)


class _FirstFits(Observer[Kept]):
    """Keeps the outputs of the first fits, with NaN for those that failed."""

    name = "first fits"

    def __init__(self, subject: Subject) -> None:
        points = subject.facts.test.count
        # Coefficients take no room, but their predictions take time.
        fewest = KEPT_FITS[0] * (1 if subject.prepared.predicts else 4)
        self.limit = int(np.clip(KEPT_NUMBERS // (subject.size * points), fewest, KEPT_FITS[1]))

    def observe(self, scored: ScoredFits) -> Kept:
        return Kept.first(scored.masked(scored.evaluated), scored.before(self.limit))


@dataclass(frozen=True, kw_only=True)
class _Split:
    """A loss's two parts, and the terms (path, terms) of the error that the test points leave in the bias."""

    bias: Estimate
    variance: Estimate
    point_errors: Array


def _split(loss: SplitLoss, totals: Totals) -> _Split:
    """Return the split of a loss along the path. It is NaN where the loss is infinite, or has under two fits."""
    subject, whole = totals.subject, loss.estimate(totals)
    counts, sums = loss.average(totals).moments.count, _Summing(loss).total(totals.tally)
    first_fits = _FirstFits(subject).total(totals.tally).values
    scoring = loss.scoring(subject.scoring)
    points, truth = scoring.at_points, scoring.at_points.truth
    bias, bias_mcse, variance_mcse = np.full((3, subject.size), np.nan)
    point_errors = np.zeros((subject.size, 2 * GROUPS))
    assert whole.mcse is not None
    for k in np.flatnonzero(np.isfinite(whole.value) & (counts > 1)):
        count, fits = counts[k], first_fits[k].T[~np.isnan(first_fits[k]).any(axis=0)]
        # The excess of a reference is known as well as the scoring can tell, and the points need only give the rest.
        reference, bias[k] = truth, 0
        if sums.coefficients:
            mean_fit = sums.coefficients.value[k][None] / count
            reference = points.curves(mean_fit)
        average = sums.predictions.value[k] / count if sums.predictions else reference.eta[0]
        if scoring is points:
            reference = truth
        else:
            bias[k] = scoring.beyond_best(loss.terms, mean_fit[..., None]).item()
        rest = loss.cost(truth, loss.central(average)) - loss.terms(reference)[0]
        bias[k] += rest @ truth.weights
        if points.contrasts is not None:
            point_errors[k, :GROUPS] = points.contrasts @ rest
        if len(fits) < 2:
            continue
        deviations = loss.predictions(points.curves(fits)) - average
        spread = np.einsum("rx,rx->x", deviations, deviations) / len(fits) * count / (count - 1)
        slope, curvature = loss.derivatives(truth, average, np.sqrt(spread / count))
        bias[k] -= (curvature * spread) @ truth.weights / (2 * count)
        second = (
            _trace_of_square(deviations, curvature * truth.weights) / (2 * count**2) if loss.is_smooth else 0
        )
        influence = deviations @ (slope * truth.weights)
        # The slope is itself estimated, which adds twice the second-order term to the first.
        bias_mcse[k] = np.sqrt(max(influence.var(ddof=1) / count - 2 * second, 0) + second)
        values = scoring.weighted(loss.terms, fits.T[None])[0]
        share = np.var(values - influence) / np.var(values) if np.ptp(values) else 1
        variance_mcse[k] = np.sqrt(whole.mcse[k] ** 2 * share + second)
    return _Split(
        bias=Estimate(bias, bias_mcse),
        variance=Estimate(whole.value - bias, variance_mcse),
        point_errors=point_errors,
    )


def _trace_of_square(deviations: Array, diagonal: Array) -> float:
    """Return an estimate of tr(HV)², for a diagonal H and the covariance V of these rows."""
    few = deviations[:PAIRED_FITS]
    products = (few * diagonal) @ few.T
    return float(np.mean(products[np.triu_indices(len(few), 1)] ** 2))


class _LossPart(Metric):
    """The bias or the variance of a loss."""

    def __init__(self, whole: SplitLoss, info: MetricInfo) -> None:
        self._whole, self.info, self.needs = whole, info, whole.needs
        self._is_bias = info.name == whole.info.parts[0]

    def observers(self, subject: Subject) -> list[Observer]:
        return [*self._whole.observers(subject), _Summing(self._whole), _FirstFits(subject)]

    def estimate(self, totals: Totals) -> Estimate:
        split = self._split(totals)
        return split.bias if self._is_bias else split.variance

    def point_errors(self, totals: Totals, role: str = "") -> Array:
        of_bias = self._split(totals).point_errors
        return of_bias if self._is_bias else self._whole.excess_errors(totals) - of_bias

    def _split(self, totals: Totals) -> _Split:
        return totals.memo.get((_Split, self._whole.name), lambda: _split(self._whole, totals))


def with_parts(loss: SplitLoss) -> list[Metric]:
    """Return a loss's bias, its variance, and the loss itself."""
    whole, parts = loss.info, [PRED_BIAS2.info, PRED_VARIANCE.info]
    if loss is not BRIER_SCORE:
        part = replace(whole, standard=True, parts=(), includes_noise=False, definition="")
        parts = [
            replace(part, name=name, label=f"{word} part of the {whole.label}")
            for name, word in zip(whole.parts, ("bias", "variance"), strict=True)
        ]
    return [*(_LossPart(loss, info) for info in parts), loss]
