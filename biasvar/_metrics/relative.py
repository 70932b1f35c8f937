"""The prediction error on the scales that papers report: excess risk, relative risk, relative error and PVE.

Each is a linear function of what `pred_error` measures, so it needs no observer and no theory of its own.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from biasvar._claims.facts import Known
from biasvar._data import Problem
from biasvar._metrics.base import Averaging, Mean, Rescaling, Totals
from biasvar._metrics.losses import PRED_ERROR
from biasvar._metrics.observers import ScoredFits
from biasvar._metrics.point_errors import point_errors_of
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array

# A truth that is this small beside its intercept is only the rounding of that.
NEGLIGIBLE = 1e-28
INFINITE_NOISE = "has no meaning where the variance of the noise is infinite. Use excess_risk."


class Sizes(NamedTuple):
    """What an excess risk is compared with: averages over the test points."""

    signal: float  # the truth's mean square about a free intercept, or else about 0
    variance: float  # the truth's
    noise: float


def _truth_squares(problem: Problem) -> Array:
    """Return, at each test point, the squares whose averages are `Sizes.signal` and `Sizes.variance`."""
    test = problem.facts.test
    mean = test.weights @ test.truth
    centred = (test.truth - mean) ** 2
    if test.weights @ centred <= NEGLIGIBLE * mean**2:
        centred = np.zeros_like(centred)
    centred = centred + problem.signal.prior_variation(test.inputs, test.weights)
    whole = test.truth**2 + problem.signal.prior_variation(test.inputs, test.weights, centred=False)
    return np.array([centred if problem.spec.free_intercept else whole, centred])


def _sizes_of(problem: Problem) -> Sizes:
    """Return the sizes of the problem's truth and noise at its test points."""
    test = problem.facts.test
    signal, variance = (_truth_squares(problem) @ test.weights - test.truth_blur).tolist()
    return Sizes(signal, variance, test.noise_variance)


class Rescaled(Mean):
    """The excess risk times a factor, plus a shift. It shares its totals and its theory with `pred_error`."""

    needs = PRED_ERROR.needs | Has.TRUE_MEAN
    sampled = True

    def __init__(
        self, name: str, label: str, scale: Callable[[Sizes], Rescaling | None], best: str = "least"
    ) -> None:
        self.info = MetricInfo(
            name=name, label=label, tails=Tails.SQUARES, note=PRED_ERROR.info.note, best=best
        )
        self.scale = scale  # it gives None where the metric has no meaning

    def applies(self, subject: Subject) -> bool:
        return super().applies(subject) and self.scale(_sizes_of(subject.problem)) is not None

    def obstacle(self, subject: Subject) -> str:
        if reason := super().obstacle(subject):
            return reason
        if math.isinf(subject.facts.test.noise_variance):
            return INFINITE_NOISE
        return "would divide by the size of the truth, which is 0. Use excess_risk."

    def measure(self, scored: ScoredFits) -> Array:
        return PRED_ERROR.measure(scored)

    def observer(self, subject: Subject) -> Averaging:
        return PRED_ERROR.observer(subject)

    def exact(self, known: Known) -> Array | None:
        return PRED_ERROR.exact(known)

    def point_errors(self, totals: Totals, role: str = "") -> Array | None:
        """Return the terms of the excess risk, with those of the sizes that it is divided by."""
        if (terms := point_errors_of(totals)) is None:
            return None
        problem, test = totals.subject.problem, totals.subject.facts.test
        sizes, moves = _sizes_of(problem), np.zeros((3, len(terms.noise)))
        if test.contrasts is not None and not test.exact_if_linear:
            moves[:2, : len(test.contrasts)] = _truth_squares(problem) @ test.contrasts.T
        moves[2] = terms.noise
        usual, excess = self.scale(sizes) or Rescaling(), self.estimate(totals).value - test.truth_blur
        moved = [self.scale(Sizes(*(sizes + move))) or usual for move in moves.T]
        changes = np.column_stack([each.value(excess) - usual.value(excess) for each in moved])
        return usual.factor * terms.excess + changes

    def rescaling(self, problem: Problem) -> Rescaling:
        rescaling = self.scale(_sizes_of(problem))
        assert rescaling
        return replace(rescaling, shift=rescaling.shift - rescaling.factor * problem.facts.test.truth_blur)


def _over_signal(sizes: Sizes) -> Rescaling | None:
    """Divide by the excess risk of the null model, which predicts the mean if the intercept is free, or else 0."""
    return Rescaling(factor=1 / sizes.signal) if sizes.signal > 0 else None


def _over_noise(sizes: Sizes) -> Rescaling | None:
    """Divide the prediction error by the noise variance."""
    return Rescaling(factor=1 / sizes.noise, shift=1) if 0 < sizes.noise < math.inf else None


def _explained(sizes: Sizes) -> Rescaling | None:
    """Return the map to 1 − pred_error/Var y."""
    total = sizes.variance + sizes.noise
    return Rescaling(factor=-1 / total, shift=1 - sizes.noise / total) if 0 < total < math.inf else None


RELATIVE = (
    Rescaled("excess_risk", "excess risk", lambda sizes: Rescaling()),
    Rescaled("relative_risk", "relative risk", _over_signal),
    Rescaled("relative_error", "relative test error", _over_noise),
    Rescaled("pve", "proportion of variance explained", _explained, best="greatest"),
)
