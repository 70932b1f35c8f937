"""Fits scored against the truth, replicate by replicate."""

from dataclasses import dataclass, replace

import numpy as np

from biasvar._claims import Facts
from biasvar._estimators import Fits, Fitter
from biasvar._problems import Problem
from biasvar._schema import Array

LOSSES = ("mse", "pred_error")
# A larger loss would overflow when squared for its standard error.
OVERFLOW = 1e150


@dataclass(frozen=True)
class Outcomes:
    """Arrays are (path, …, replicates). Prediction losses leave out the noise of the test response."""

    estimates: Array  # [intercept, θ]
    misses: Array  # predictions less the truth, in coordinates where the loss is their squared length
    losses: dict[str, Array]
    valid: Array | None  # None where no fit failed
    curves: Array | None = None  # a black box's, along the one input

    def first(self, count: int) -> "Outcomes":
        losses = {name: values[..., :count] for name, values in self.losses.items()}
        valid, curves = (None if part is None else part[..., :count] for part in (self.valid, self.curves))
        return Outcomes(self.estimates[..., :count], self.misses[..., :count], losses, valid, curves)

    def against(self, suffix: str, rival: dict[str, Array]) -> "Outcomes":
        """With the paired differences from another estimator's losses."""
        differences = {
            loss + suffix: self.losses[loss] - rival[loss] for loss in LOSSES if loss in self.losses
        }
        return replace(self, losses=self.losses | differences)


def test_triangle(facts: Facts) -> Array:
    """R of [1, Φ, truth] at the weighted test points, so that a linear fit's loss is ‖R·[β, −1]‖²."""
    test = facts.test
    columns = np.column_stack([np.ones(len(test.truth)), test.phi, test.truth])
    columns *= np.sqrt(test.weights)[:, None]
    return np.asarray(np.linalg.qr(columns, mode="r"))


class Scorer:
    """Scores one estimator's fits on one problem."""

    def __init__(self, problem: Problem, fitter: Fitter, triangle: Array) -> None:
        self.facts, self.fitter = problem.facts, fitter
        self.theta = None if self.facts.theta is None else self.facts.reference(fitter.intercept)[1:]
        self.root, self.target, self.probes = triangle[:, :-1], triangle[:, -1], None
        if fitter.black_box:
            test, p = self.facts.test, problem.p
            self.target = np.sqrt(test.weights) * test.truth
            # A claim is checked on coefficients; a model without `coef_` reveals them by its predictions.
            self._steps = np.abs(problem.typical_phi).max(axis=0) + ~problem.typical_phi.any(axis=0)
            curve = problem.curve[1] if problem.curve else np.empty((0, p))
            self.probes = np.concatenate(
                [test.phi, curve, np.diag(self._steps) if fitter.claim else curve[:0]]
            )
            self._cuts = np.cumsum([len(test.phi), len(curve)])

    def score(self, fits: Fits) -> Outcomes:
        theta, rss = _replicates_last(fits.theta), _replicates_last(fits.rss)
        estimates = np.empty((len(theta), theta.shape[1] + 1, theta.shape[2]))
        estimates[:, 0], estimates[:, 1:] = _replicates_last(fits.intercept), theta
        curves = None
        if fits.predictions is None:
            misses = self.root @ estimates
        else:
            at_test, curves, at_steps = np.split(_replicates_last(fits.predictions), self._cuts, axis=1)
            misses = at_test * np.sqrt(self.facts.test.weights)[:, None]
            has_coefficients = np.asarray(np.isfinite(theta).all(axis=1))
            self._complete(estimates, has_coefficients, at_steps)
        misses -= self.target[:, None]
        losses = {
            "pred_error": _squares(misses),
            "train_error": rss / self.facts.n,
            "norm2": _squares(estimates[:, 1:]),
            **{name: _replicates_last(values) for name, values in fits.metrics.items()},
        }
        if self.theta is not None:
            losses["mse"] = _squares(estimates[:, 1:] - self.theta[:, None])
        if curves is not None:
            for name in losses.keys() & {"mse", "norm2"}:
                losses[name][~has_coefficients] = np.nan
        valid = (losses["pred_error"] < OVERFLOW) & (rss < OVERFLOW) & ~(losses["norm2"] >= OVERFLOW)
        if valid.all():
            return Outcomes(estimates, misses, losses, None, curves)
        losses = {name: np.where(valid, values, np.nan) for name, values in losses.items()}
        return Outcomes(np.where(valid[:, None], estimates, np.nan), misses, losses, valid, curves)

    def _complete(self, estimates: Array, has_coefficients: Array, at_steps: Array) -> None:
        """Put a black box's estimates into the form that a built-in one has."""
        if self.fitter.claim:
            probed = (at_steps - estimates[:, :1]) / self._steps[:, None]
            estimates[:, 1:] = np.where(has_coefficients[:, None], estimates[:, 1:], probed)
        if self.fitter.intercept and (constant := self.facts.constant):
            estimates[:, 0] += constant.value * estimates[:, 1 + constant.column]
            estimates[:, 1 + constant.column] *= 0


def _replicates_last(values: Array) -> Array:
    return values.reshape(-1, *values.shape[2:]).transpose(*range(1, values.ndim - 1), 0)


def _squares(vectors: Array) -> Array:
    return np.einsum("kdb,kdb->kb", vectors, vectors)
