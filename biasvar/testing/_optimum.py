"""Hold a model to the conditions that define its fit: those of the lasso and its relatives, or score equations.

Such a fit is not affine in y, so no few responses determine it. But each fit shows whether it minimises the claimed
objective, and a wrong objective shows in nearly all.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from biasvar._claims.estimators import LikelihoodOptimum, NetOptimum, Optimum, SteinRule
from biasvar._schema import Array
from biasvar.testing._designs import noisy_responses, on_axes, query_rows, responses, slopes
from biasvar.testing._model import CodeUnderTest
from biasvar.testing._trials import (
    DOES_NOT_WORK,
    INTERCEPTS,
    NEARLY_RIGHT,
    PENALTY_SLIPS,
    SCALINGS,
    Mistake,
    Trial,
    assert_passed,
    column_scales,
    early_stop_hint,
    factor_words,
    likeliest,
    scaling_words,
    why_broken,
)
from biasvar.theory._glm_objective import DesignStack, Objective
from biasvar.theory._sparse_conditions import breach_of

NOISE = np.geomspace(0.5, 8, 6)  # from responses that the columns explain well to ones that they hardly do
FACTORS: dict[str, Callable[[int], float]] = {
    "missing": lambda n: 0,
    "doubled": lambda n: 2,
    "halved": lambda n: 0.5,
    "divided by 2n, as when the loss is the plain sum of squares": lambda n: 0.5 / n,
    **PENALTY_SLIPS,
}
# Why a model's predictions may not be those of a linear model of its family.
NOT_LINEAR = {
    "gaussian": "predict is not the intercept plus X times the coefficients",
    "binomial": "the logit of the prediction is not the intercept plus X times the coefficients, as with labels in "
    "place of probabilities, the other class's probability, or a link such as the probit. The chance of y = 1 is read "
    "from the second column of predict_proba, or else from predict",
    "poisson": "the log of predict is not the intercept plus X times the coefficients, as when it returns the linear "
    "predictor in place of the mean count, or has another link",
}


def assert_optimal(
    model: CodeUnderTest, optimum: Optimum, matrices: dict[str, Array], tolerance: float, headline: str
) -> dict[str, float]:
    """Assert that the model's fits meet the conditions of the claimed optimum."""
    __tracebackhide__ = True
    trials = [OptimumTrial(model, optimum, name, phi, tolerance) for name, phi in matrices.items()]
    return assert_passed(trials, headline, lambda: _likely_cause(optimum, trials))


class OptimumTrial(Trial):
    """A trial of a model's intercepts and coefficients against the conditions of an optimum."""

    def __init__(
        self, model: CodeUnderTest, optimum: Optimum, name: str, phi: Array, tolerance: float
    ) -> None:
        y = responses(phi)
        if isinstance(optimum, LikelihoodOptimum):
            y = model.coded(noisy_responses(phi, NOISE))
            if optimum.penalty != "firth" and not optimum.alphas[0]:
                # The likelihood has a maximum for sure if each row is also seen with a 0 and with a 1.
                phi, y = np.tile(phi, (3, 1)), np.hstack([y, np.zeros_like(y), np.ones_like(y)])
        rows = query_rows(phi)
        fits = model.fits(phi, y, rows)
        assert fits.predictions is not None and fits.theta is not None
        super().__init__(name, phi, np.inf, tolerance, why_broken(fits), fits.warning)
        predictions = fits.predictions[0, :, 0]
        self.y, self.family, self.is_broken = y, model.family, bool(self.remark)
        self.intercept, self.theta = predictions[:, -1], fits.theta[0, :, 0]
        if self.is_broken:
            return
        if np.isnan(self.theta).all():  # the model gives no coefficients, but its predictions reveal them
            self.theta = slopes(predictions, phi)
            # A difference of predictions cannot tell 0 from rounding.
            self.theta[
                np.abs(self.theta * rows[on_axes(phi)].diagonal()) < 1e-14 * np.abs(predictions[:, -1:])
            ] = 0
        self.error = self.miss(optimum)
        gaps = np.abs(predictions - self.intercept[:, None] - self.theta @ rows.T).max(axis=1)
        terms = np.abs(y).max(axis=1) + (np.abs(self.theta) @ np.abs(rows).T).max(axis=1)
        if (bend := np.max(gaps / terms)) > max(tolerance, 1e-10):
            self.remark = f"predict is off its own coefficients by {bend:.2g}"

    def miss(self, optimum: Optimum, scaling: str = "", penalises_all: bool = False) -> float:
        """Return the most by which a condition is missed beyond rounding.

        That is in standard deviations for a score equation, and otherwise as a share of any penalty. The conditions
        may be those of a fit to columns under one of the `SCALINGS`, or of one that penalises its intercept too.
        """
        if not np.isfinite(self.theta).all():
            return np.inf
        scales = column_scales(scaling, self.phi) if scaling else 1.0
        phi, intercept, theta = self.phi / scales, self.intercept, self.theta * scales
        if penalises_all:  # the intercept is then the coefficient of a column of ones
            phi, theta = np.column_stack([np.ones(len(phi)), phi]), np.column_stack([intercept, theta])
            optimum, intercept = replace(optimum, intercept=False), np.zeros_like(intercept)
        with np.errstate(all="ignore"):
            if isinstance(optimum, LikelihoodOptimum):
                optimum = replace(optimum, tolerance=0.0)
                gaps = self._objective(optimum, phi).gaps_of(optimum, intercept, theta)
                shares = gaps.size / gaps.sd
            else:
                breach = breach_of(
                    optimum, phi[None], self.y[None], intercept[None, :, None], theta[None, :, None]
                )
                shares = breach.size / np.where(breach.penalty > 0, breach.penalty, 1)
        return float(np.nan_to_num(shares, nan=np.inf).max())

    def implied_alpha(self, optimum: NetOptimum | LikelihoodOptimum) -> float:
        """Return the α that the fits imply, or 0 if every coefficient is 0.

        At a nonzero coefficient, the slope of the loss balances that of the penalty, and so shows its size.
        """
        if isinstance(optimum, LikelihoodOptimum):
            unit = self._objective(replace(optimum, alphas=np.ones(1)), self.phi)
            beta, l1, l2 = unit.columns.beta(self.intercept, self.theta), unit.l1, unit.l2
            descent = replace(unit, l2=0.0).score(beta)[:, unit.columns.is_slope]
        else:
            descent = (self.y - self.intercept[:, None] - self.theta @ self.phi.T) @ self.phi / len(self.phi)
            l1, l2 = optimum.l1_ratio, 1 - optimum.l1_ratio
        pull = l1 * np.sign(self.theta) + l2 * self.theta
        return float(np.median(descent[pull != 0] / pull[pull != 0])) if pull.any() else 0.0

    def _objective(self, optimum: LikelihoodOptimum, phi: Array) -> Objective:
        columns = DesignStack(self.family, phi[None], np.ones((1, len(phi))), optimum.intercept)
        return Objective.along_path(optimum, columns, self.y)[0]


def _likely_cause(optimum: Optimum, trials: Sequence[OptimumTrial]) -> str:
    """Return why a model misses the conditions of its optimum."""
    wrong = [trial for trial in trials if not (trial.is_broken or trial.passed)]
    if not wrong:
        return DOES_NOT_WORK
    if all(trial.remark for trial in wrong):
        return NOT_LINEAR[wrong[0].family]
    if mistake := likeliest(_mistakes(optimum, wrong[0]), wrong):
        return mistake
    cause = "the fits miss the optimality conditions, and no common mistake reproduces them"
    if (largest := max(trial.mismatch for trial in wrong)) < NEARLY_RIGHT:
        return f"{cause}. {early_stop_hint(largest)}"
    return f"{cause}. If a solver stops early, tighten it, or leave out the designs on which it does not converge"


def _mistakes(optimum: Optimum, trial: OptimumTrial) -> Iterator[Mistake[OptimumTrial]]:
    """Yield the common mistakes in such a fit. An unfamiliar penalty is found on this one failed trial."""

    def meets(words: str, **settings: Any) -> Mistake[OptimumTrial]:
        return Mistake(words, lambda each: each.miss(replace(optimum, **settings)))

    def with_factor(alphas: Array, factor: Callable[[int], float], each: OptimumTrial) -> float:
        return meets("", alphas=alphas * factor(len(each.phi))).misfit(each)

    other_intercept = INTERCEPTS["none" if optimum.intercept else "free"]
    if isinstance(optimum, LikelihoodOptimum) and optimum.penalty == "firth":
        yield meets(other_intercept, intercept=not optimum.intercept, correct_intercept=False)
        yield meets("Firth's term is left out", penalty="none", correct_intercept=False)
        corrects = optimum.intercept and not optimum.correct_intercept
        yield meets(f"the model has 'correct_intercept': {corrects}", correct_intercept=corrects)
        return
    yield meets(other_intercept, intercept=not optimum.intercept)
    if isinstance(optimum, SteinRule):
        yield meets(f"the model has 'positive': {not optimum.positive}", positive=not optimum.positive)
    elif claimed := optimum.alphas[0]:
        yield Mistake(INTERCEPTS["penalised"], lambda each: each.miss(optimum, penalises_all=True))
        for words, factor in FACTORS.items():
            yield Mistake(f"the penalty is {words}", partial(with_factor, optimum.alphas, factor))
        for scaling in SCALINGS:
            yield Mistake(
                scaling_words(scaling), partial(OptimumTrial.miss, optimum=optimum, scaling=scaling)
            )
        yield meets(f"the model has l1_ratio = {1 - optimum.l1_ratio:g}", l1_ratio=1 - optimum.l1_ratio)
        if (alpha := trial.implied_alpha(optimum)) > 0:
            yield meets(
                f"the penalty is {factor_words(alpha / claimed)}, to α = {alpha:.7g}",
                alphas=np.array([alpha]),
            )
    elif (
        isinstance(optimum, LikelihoodOptimum)
        and (alpha := trial.implied_alpha(replace(optimum, penalty="ridge"))) > 0
    ):
        yield meets(
            f"the model's penalty is ridge's with α = {alpha:.4g}", penalty="ridge", alphas=np.array([alpha])
        )
