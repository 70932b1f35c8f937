"""Scoring fits to binomial and Poisson responses, against the true means and never against drawn responses.

The log loss, the Brier score, the error rate, the AUC and the calibration slope all depend on a fit only through
its *calibration curve*: the distribution of its prediction η̂, with the true mean response at each value. In general
that takes thousands of test points. For a linear fit on Gaussian inputs, (η₀, η̂) is bivariate normal, and about a
hundred nodes give the curve with no error from test points at all.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from biasvar._data import Draws, Problem
from biasvar._data.loss import INFINITE_LOSS, LogLoss, Loss
from biasvar._metrics.scoring import Scoring, queries_of
from biasvar._schema import Array

CHUNK = 2**15  # fits are scored about this many numbers at a time, which stay in the processor's cache
STEP = 1 / 8  # between the nodes of a normal curve, in standard deviations
# The nodes lie this share of a step off 0, where the trapezoid rule's error for a kink at 0 changes sign.
NODE_SHIFT = 0.5 - 12**-0.5
HERMITE_TERMS = 128


@dataclass(frozen=True, kw_only=True)
class Curves:
    """The calibration curves of some fits. Arrays broadcast against (fits, nodes)."""

    loss: LogLoss
    eta: Array  # the prediction, with the offset
    offset: Array | float
    mean: Array  # the true mean response
    weights: Array  # (nodes,)

    def signs(self) -> Array:
        """Return 1 where a success is predicted, −1 where a failure is, and 0 for even odds."""
        return np.sign(self.eta)

    def below(self, values: Array) -> Array:
        """Return, at each node, the weighted sum of the values at nodes with a lower prediction. A tie counts half."""
        order = np.argsort(self.eta, axis=-1)
        ordered = np.take_along_axis(self.eta, order, axis=-1)
        terms = np.take_along_axis(np.broadcast_to(values * self.weights, order.shape), order, axis=-1)
        after = np.cumsum(terms, axis=-1)
        before, tied = after - terms, ordered[:, 1:] == ordered[:, :-1]
        if tied.any():  # each gets the sums before the first of its ties, and after the last
            before[:, 1:][tied], after[:, :-1][tied] = 0, np.inf
            before = np.maximum.accumulate(before, axis=-1)
            after = np.minimum.accumulate(after[:, ::-1], axis=-1)[:, ::-1]
        found = np.empty(order.shape)
        np.put_along_axis(found, order, (before + after) / 2, axis=-1)
        return found


@dataclass(frozen=True, kw_only=True)
class _NormalCurves(Curves):
    """Curves at evenly spaced nodes. A step is replaced by the sine integral, which keeps the sums accurate."""

    spread: Array  # (fits, 1): the standard deviation of η̂
    step_matrix: Array  # (nodes, nodes): the smoothed indicator that the first node is below the second

    def signs(self) -> Array:
        smooth = special.sici(np.pi * self.eta / (STEP * self.spread))[0] * (2 / np.pi)
        return np.where(self.spread > 0, smooth, np.sign(self.eta))

    def below(self, values: Array) -> Array:
        terms = values * self.weights
        return np.where(self.spread > 0, terms @ self.step_matrix, terms.sum(axis=-1, keepdims=True) / 2)


# A metric's term at each node of each curve. The metric is their weighted mean.
Terms = Callable[[Curves], Array]


class LikelihoodScoring(Scoring):
    """Scores any fit through its calibration curve at the test points.

    Fits are held as their outputs (path, d, replicates), which are their predictions or else [intercept, θ].
    """

    def __init__(self, problem: Problem, predicts: bool) -> None:
        super().__init__(problem)
        self.queries = queries_of(problem) if predicts else None
        assert isinstance(problem.loss, LogLoss)
        self.loss, self.test = problem.loss, problem.facts.test
        assert self.test.eta is not None and self.test.offset is not None
        self._offset = self.test.offset if self.test.offset.any() else None
        self._columns = np.vstack([np.ones(self.test.count), self.test.phi.T])
        # The curve of the best prediction.
        self.truth = Curves(
            loss=self.loss,
            eta=self.test.eta[None],
            offset=self.test.offset,
            mean=self.test.truth,
            weights=self.test.weights,
        )
        self.at_points: LikelihoodScoring = self  # for what a calibration curve cannot tell

    @property
    def contrasts(self) -> Array | None:
        """What tells the error of an average over a curve's nodes, or None if it has none."""
        return self.test.contrasts

    def evaluate(self, outputs: Array, draws: Draws | None) -> Array:
        return outputs if self.queries is None else outputs[:, : self.test.count]

    def curves(self, outputs: Array) -> Curves:
        """Return the curves of the fits whose outputs are these rows."""
        eta = outputs if self.queries else outputs @ self._columns
        return replace(self.truth, eta=eta if self._offset is None else eta + self._offset)

    def in_chunks(self, outputs: Array) -> Iterator[Curves]:
        """Yield the curves of the fits whose outputs are these rows, a few at a time."""
        step = max(CHUNK // len(self.truth.weights), 1)
        for first in range(0, len(outputs), step):
            yield self.curves(outputs[first : first + step])

    def weighted(self, terms: Terms, evaluated: Array, weights: Array | None = None) -> Array:
        """Return each fit's weighted sum of terms as (path, replicates), or with a row of `weights` first."""
        size, _, count = evaluated.shape
        weights = self.truth.weights if weights is None else weights
        rows = evaluated.mT.reshape(size * count, -1)
        sums = np.concatenate([weights @ terms(curves).T for curves in self.in_chunks(rows)], axis=-1)
        return sums.reshape(*weights.shape[:-1], size, count)

    def excess(self, loss: Loss, evaluated: Array) -> Array:
        return self.beyond_best(lambda curves: loss.expected(curves.mean, curves.eta), evaluated)

    def irreducible(self, loss: Loss) -> float:
        return (
            self.test.irreducible[loss.name].value if isinstance(loss, LogLoss) else super().irreducible(loss)
        )

    def as_reported(self, main_losses: Array) -> Array:
        # A prediction of certainty loses infinitely much wherever it may be wrong.
        return np.where(main_losses > INFINITE_LOSS, np.inf, main_losses)

    def beyond_best(self, terms: Terms, evaluated: Array) -> Array:
        """Return each fit's mean term, less that of the best prediction."""
        return self.weighted(terms, evaluated) - terms(self.truth)[0] @ self.truth.weights


class NormalScoring(LikelihoodScoring):
    """Scores a linear fit on Gaussian inputs, where η̂ = a + s·u for a standard normal u.

    Let the true mean be Σ cₖhₖ(z) in the orthonormal Hermite polynomials of the standardised η₀, and let ρ be the
    correlation of η̂ with η₀. By Mehler's formula, the true mean given u is Σ cₖρᵏhₖ(u).
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, predicts=False)
        normal = self.test.normal
        assert normal and self.test.offset is not None
        self.at_points = LikelihoodScoring(problem, predicts=False)
        self._normal, self._direction = normal, normal.eta[1:] / (normal.spread or 1)
        # A count's squared error has its mass far out, at about twice the spread.
        reach = 7 if self.loss.largest < np.inf else 9 + 2 * normal.spread
        index = np.arange(-round(reach / STEP), round(reach / STEP))
        self._nodes, fine = (index + NODE_SHIFT) * STEP, np.arange(-20, 20, 1 / 32)
        means = self.loss.mean(normal.eta[0] + normal.spread * fine)
        coefficients = _hermite(fine) @ (_normal_weights(fine) * means)
        count = 1 + np.flatnonzero(np.abs(coefficients) >= 1e-13 * np.abs(coefficients).max())[-1]
        self._series = (coefficients[:, None] * _hermite(self._nodes))[:count]
        eta = normal.eta[0] + normal.spread * self._nodes
        self.truth = _NormalCurves(
            loss=self.loss,
            eta=eta[None],
            offset=self.test.offset[0],
            mean=self.loss.mean(eta),
            weights=_normal_weights(self._nodes),
            spread=np.full((1, 1), normal.spread),
            step_matrix=0.5 + special.sici(np.pi * (index - index[:, None]))[0] / np.pi,
        )

    @property
    def contrasts(self) -> None:
        return None

    def curves(self, outputs: Array) -> Curves:
        assert isinstance(self.truth, _NormalCurves)
        parts = outputs[:, 1:] @ self._normal.phi.T
        centre, loadings = outputs[:, :1] + parts[:, :1] + self.truth.offset, parts[:, 1:]
        spread = np.sqrt(np.vecdot(loadings, loadings))
        correlation = loadings @ self._direction / np.where(spread > 0, spread, 1)
        mean = np.vander(correlation, len(self._series), increasing=True) @ self._series
        return replace(
            self.truth, eta=centre + spread[:, None] * self._nodes, mean=mean, spread=spread[:, None]
        )


def _normal_weights(nodes: Array) -> Array:
    """Return the trapezoid rule's weights for a standard normal, at evenly spaced nodes."""
    density = np.exp(-(nodes**2) / 2)
    return density / density.sum()


def _hermite(nodes: Array) -> Array:
    """Return the Hermite polynomials that are orthonormal under N(0, 1), as (degrees, nodes)."""
    norms = np.sqrt(special.factorial(np.arange(HERMITE_TERMS)))
    return (np.polynomial.hermite_e.hermevander(nodes, HERMITE_TERMS - 1) / norms).T
