"""Scoring fits at the test points, by the losses of the problem's family.

Under squared error, a linear fit is scored through a small triangular matrix, whatever the number of test points.
Any other fit is scored point by point, and a data function's on its own test rows. `likelihood_scoring.py` has the
other families. `scoring_for` in `subject.py` chooses, and metrics see the outcome through `ScoredFits`. Arrays here
and in all metrics are (path, …, replicates).
"""

from weakref import WeakKeyDictionary

import numpy as np

from biasvar._claims.facts import Points
from biasvar._data import Draws, Problem
from biasvar._data.loss import Loss
from biasvar._estimators import Batch, Fits
from biasvar._lazy import Memo, lazy
from biasvar._schema import Array


class Scoring:
    """Scores one estimator's fits against the truth at a problem's test points."""

    # Where an estimator that makes its own predictions is asked for them: the test points, then the curve.
    queries: Points | None = None
    is_pointwise = False  # whether `errors` has one coordinate for each test point
    needs_fits = True  # False if the standard metrics come from the responses, and few fits are ever made

    def __init__(self, problem: Problem) -> None:
        self.problem, self._test = problem, problem.facts.test
        self.losses = {loss.name: loss for loss in problem.family.losses}

    def without_fitting(self, name: str, batch: Batch, memo: Memo) -> Array | None:
        """Return each replicate's value of the named mean if that takes no fits, or else None."""
        return None

    def queries_for(self, draws: Draws) -> Points | None:
        """Return the `queries` of one batch."""
        return self.queries

    def evaluate(self, outputs: Array, draws: Draws | None) -> Array:
        """Return what `errors` and `excess` need, from the predictions at `queries` or else from [intercept, θ].

        The draws are needed only where the truth or the test points differ from one replicate to the next.
        """
        raise NotImplementedError

    def errors(self, evaluated: Array) -> Array:
        """Return vectors whose squared length is the mean of (μ̂ − μ₀)² over the test points."""
        raise NotImplementedError

    def excess(self, loss: Loss, evaluated: Array) -> Array:
        """Return each fit's expected loss at the test points, less that of the best prediction."""
        raise NotImplementedError

    def true_error(self, fits: Fits, draws: Draws | None = None, loss: Loss | None = None) -> Array:
        """Return each fit's expected loss, by default the main one, as (designs, responses, path).

        Infinite noise is left out.
        """
        loss = loss or self.problem.loss
        outputs = fits.theta if fits.predictions is None else fits.predictions
        assert outputs is not None
        evaluated = self.evaluate(
            estimates_of(fits) if fits.predictions is None else replicates_last(outputs), draws
        )
        floor = self.irreducible(loss)
        return self.excess(loss, evaluated).T.reshape(outputs.shape[:3]) + (
            floor if np.isfinite(floor) else 0
        )

    def irreducible(self, loss: Loss) -> float:
        """Return what must be added to an `excess` to make it the expected loss."""
        return self._test.noise_variance - self._test.truth_blur

    def as_reported(self, main_losses: Array) -> Array:
        """Return values of the main loss with infinity in place of any finite number that stands for it."""
        return main_losses


class QuadraticScoring(Scoring):
    """Scores a linear fit β = [intercept, θ] by squared error, which is ‖root·β − target‖².

    [root, target] is the triangle R of a QR decomposition of [1, Φ, truth] at the weighted test points.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        if (root := problem.facts.test.root) is not None:  # the truth is then a combination of the features
            self.root, self.target = root, root @ problem.facts.truth.reference(False)
            self._prior_columns = root[:, 1:]
            return
        triangle = _test_triangle(problem)
        self.root, self.target = triangle[:, : problem.p + 1], triangle[:, problem.p + 1]
        self._prior_columns = triangle[:, problem.p + 2 :]

    @lazy
    def _is_diagonal(self) -> bool:
        """Whether the root is diagonal below its first row, as it is for independent inputs."""
        root = self.problem.facts.test.root
        return root is not None and np.count_nonzero(root[1:]) == np.count_nonzero(root.diagonal()[1:])

    def evaluate(self, outputs: Array, draws: Draws | None) -> Array:
        # The full product takes p² operations for each fit, which would be most of a wide study's time.
        if self._is_diagonal:
            errors = self.root.diagonal()[:, None] * outputs
            errors[..., 0, :] = self.root[0] @ outputs
        else:
            errors = self.root @ outputs
        errors -= self.target[:, None] + _change_in_truth(self._prior_columns, draws)
        return errors

    def errors(self, evaluated: Array) -> Array:
        return evaluated

    def excess(self, loss: Loss, evaluated: Array) -> Array:
        return squared_length(evaluated)


class PointwiseScoring(Scoring):
    """Scores any fit by squared error, from its prediction η̂ at each test point."""

    is_pointwise = True

    def __init__(self, problem: Problem, predicts: bool) -> None:
        super().__init__(problem)
        self._true_mean = self._test.truth[:, None]
        self.queries = queries_of(problem) if predicts else None

    def evaluate(self, outputs: Array, draws: Draws | None) -> Array:
        test = self._test
        eta = outputs[:, :1] + test.phi @ outputs[:, 1:] if self.queries is None else outputs[:, : test.count]
        # Under squared error, to move the truth is to move the prediction the other way.
        return eta if test.columns is None else eta - _change_in_truth(test.columns, draws)

    def errors(self, evaluated: Array) -> Array:
        errors = evaluated - self._true_mean
        errors *= np.sqrt(self._test.weights)[:, None]
        return errors

    def excess(self, loss: Loss, evaluated: Array) -> Array:
        return self._test.weights @ loss.expected(self._true_mean, evaluated)


def queries_of(problem: Problem) -> Points:
    """Return where an estimator that makes its own predictions is asked for them."""
    places = [problem.facts.test, problem.curve] if problem.curve else [problem.facts.test]
    return Points(
        inputs=np.concatenate([place.inputs for place in places])[None],
        phi=np.concatenate([place.phi for place in places])[None],
    )


def _change_in_truth(columns: Array, draws: Draws | None) -> Array | float:
    """Return what each replicate's own θ₀ adds to the truth, from the columns that it multiplies."""
    if draws is None or (steps := draws.conditions.steps) is None:
        return 0.0
    return columns @ steps.reshape(-1, steps.shape[-1]).T


class ObservedScoring(Scoring):
    """Scores any fit by its squared errors on the test rows that come with each data set, noise and all.

    Without such rows every error is 0, and no metric shows it.
    """

    is_pointwise = True

    def __init__(self, problem: Problem, predicts: bool) -> None:
        super().__init__(problem)
        self._predicts = predicts

    def queries_for(self, draws: Draws) -> Points | None:
        rows = (draws.test or draws).conditions
        return Points(inputs=rows.inputs, phi=rows.phi) if self._predicts else None

    def evaluate(self, outputs: Array, draws: Draws | None) -> Array:
        assert draws
        rows = draws.test or draws
        if not self._predicts:
            outputs = outputs[:, :1] + (rows.conditions.phi @ outputs[:, 1:].T).T
        errors = (outputs - rows.y[:, 0].T) / np.sqrt(len(outputs[0]))
        return errors if draws.test else np.zeros_like(errors)

    def errors(self, evaluated: Array) -> Array:
        return evaluated

    def excess(self, loss: Loss, evaluated: Array) -> Array:
        return squared_length(evaluated)


_TRIANGLES: WeakKeyDictionary[Problem, Array] = WeakKeyDictionary()  # a cell's estimators share theirs


def _test_triangle(problem: Problem) -> Array:
    test = problem.facts.test
    if problem not in _TRIANGLES:
        columns = np.column_stack([np.ones(test.count), test.phi, test.truth])
        if test.columns is not None:
            columns = np.column_stack([columns, test.columns])
        _TRIANGLES[problem] = np.asarray(np.linalg.qr(columns * np.sqrt(test.weights)[:, None], mode="r"))
    return _TRIANGLES[problem]


def training_noise_variance(problem: Problem) -> float:
    """Return σ², or for a user's noise the variance that it was measured to have."""
    return problem.facts.test.noise_variance if problem.facts.noise.unknown else problem.facts.noise.sigma**2


def estimates_of(fits: Fits) -> Array:
    """Return [intercept, θ] of fits that have coefficients, as (path, p + 1, replicates)."""
    assert fits.theta is not None and fits.intercept is not None
    theta = replicates_last(fits.theta)
    estimates = np.empty((len(theta), theta.shape[1] + 1, theta.shape[2]))
    estimates[:, 0], estimates[:, 1:] = replicates_last(fits.intercept), theta
    return estimates


def replicates_last(values: Array) -> Array:
    """Return an estimator's (designs, responses, path, …) array as (path, …, replicates)."""
    return values.reshape(-1, *values.shape[2:]).transpose(*range(1, values.ndim - 1), 0)


def squared_length(vectors: Array) -> Array:
    """Return ‖v‖² for vectors of shape (path, d, replicates)."""
    return np.einsum("kdb,kdb->kb", vectors, vectors)
