"""The truth that an estimator's fits are scored against."""

import numpy as np

from biasvar._claims import Facts, Points
from biasvar._data import Problem
from biasvar._estimators import Fits, PreparedEstimator
from biasvar._schema import Array


def test_triangle(facts: Facts) -> Array:
    """R of [1, Φ, truth] at the weighted test points, so that a linear fit's loss is ‖R·[β, −1]‖²."""
    test = facts.test
    columns = np.column_stack([np.ones(len(test.truth)), test.phi, test.truth])
    columns *= np.sqrt(test.weights)[:, None]
    return np.asarray(np.linalg.qr(columns, mode="r"))


class Scoring:
    """Turns fits into misses: predictions less the truth, scaled so that the loss is their squared length."""

    def __init__(self, problem: Problem, prepared: PreparedEstimator, triangle: Array) -> None:
        facts = problem.facts
        self.root, self.target = triangle[:, :-1], triangle[:, -1]
        self._test = facts.test
        # Where an estimator that makes its own predictions is asked for them: the test points, then the curve.
        self.queries: Points | None = None
        if prepared.predicts:
            places = [facts.test, problem.curve] if problem.curve else [facts.test]
            self.queries = Points(
                inputs=np.concatenate([place.inputs for place in places])[None],
                phi=np.concatenate([place.phi for place in places])[None],
            )

    def of_estimates(self, estimates: Array) -> Array:
        """The misses of [intercept, θ], given as (path, p + 1, replicates)."""
        misses = self.root @ estimates
        misses -= self.target[:, None]
        return misses

    def of_predictions(self, predictions: Array) -> Array:
        """The misses of predictions at the queries, given as (path, queries, replicates)."""
        roots = np.sqrt(self._test.weights)
        misses = predictions[:, : len(roots)] * roots[:, None]
        misses -= (roots * self._test.truth)[:, None]
        return misses

    def true_error(self, fits: Fits) -> Array:
        """Each fit's prediction error, as (designs, responses, path). Infinite noise is left out."""
        if fits.predictions is not None:
            misses = self.of_predictions(replicates_last(fits.predictions))
        else:
            misses = self.of_estimates(estimates_of(fits))
        noise = self._test.noise_variance - self._test.truth_blur
        return squared_length(misses).T.reshape(fits.rss.shape) + (noise if np.isfinite(noise) else 0)

    def curves(self, predictions: Array) -> Array:
        """The part of those predictions that lies along the one input; empty if there are several."""
        return predictions[:, len(self._test.weights) :]


def scoring_for(problem: Problem, prepared: PreparedEstimator) -> Scoring:
    """Return the scoring of this estimator's fits."""
    return Scoring(problem, prepared, test_triangle(problem.facts))


def estimates_of(fits: Fits) -> Array:
    """[intercept, θ] of fits that have coefficients, as (path, p + 1, replicates)."""
    assert fits.theta is not None and fits.intercept is not None
    theta = replicates_last(fits.theta)
    estimates = np.empty((len(theta), theta.shape[1] + 1, theta.shape[2]))
    estimates[:, 0], estimates[:, 1:] = replicates_last(fits.intercept), theta
    return estimates


def replicates_last(values: Array) -> Array:
    """From an estimator's (designs, responses, path, …) to (path, …, replicates)."""
    return values.reshape(-1, *values.shape[2:]).transpose(*range(1, values.ndim - 1), 0)


def squared_length(vectors: Array) -> Array:
    """Of vectors (path, d, replicates). Every loss is this squared error."""
    return np.einsum("kdb,kdb->kb", vectors, vectors)
