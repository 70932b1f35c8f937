"""`check_estimator` for binomial and Poisson responses, whose claims are held to their score equations.

Such a fit is not affine in y, so no few responses determine it. But each fit shows whether it minimises the claimed
objective, and a wrong objective shows in nearly all.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from biasvar._claims.estimators import LikelihoodOptimum
from biasvar._schema import Array
from biasvar.testing._designs import noisy_responses
from biasvar.testing._mistakes import INTERCEPTS, SCALINGS, Mistake, column_scales, scaling_words
from biasvar.testing._trials import LinearFitTrial, Model
from biasvar.theory._glm_objective import DesignStack, Objective

NOISE = np.geomspace(0.5, 8, 6)  # from responses that the columns explain well to ones that they hardly do
FACTORS: dict[str, Callable[[int], float]] = {
    "missing": lambda n: 0,
    "doubled": lambda n: 2,
    "halved": lambda n: 0.5,
    "multiplied by n, as when the log-likelihood is a mean over rows and not a sum": lambda n: n,
    "divided by n, as when the log-likelihood is a sum over rows and not a mean": lambda n: 1 / n,
}


class LikelihoodTrial(LinearFitTrial):
    """A model's fits to binomial or Poisson responses on one design, beside the objective that it claims."""

    def __init__(
        self, model: Model, claim: LikelihoodOptimum, name: str, phi: Array, tolerance: float
    ) -> None:
        y = model.coded(noisy_responses(phi, NOISE))
        if claim.penalty != "firth" and not claim.alphas[0]:
            # The likelihood has a maximum for sure if each row is also seen with a 0 and with a 1.
            phi, y = np.tile(phi, (3, 1)), np.hstack([y, np.zeros_like(y), np.ones_like(y)])
        super().__init__(model, name, phi, y, tolerance)
        self.mismatch = self.miss(claim)

    def miss(
        self, claim: LikelihoodOptimum, scales: Array | float = 1.0, penalises_all: bool = False
    ) -> float:
        """Return the most by which a score equation is missed beyond rounding, in standard deviations.

        With `scales`, the equations are those of a fit to the columns divided by them.
        """
        if self.broken or not np.isfinite(self.theta).all():
            return np.inf
        phi, intercept, theta = self.phi / scales, self.intercept, self.theta * scales
        if penalises_all:  # the intercept is then the coefficient of a column of ones
            phi, theta = np.column_stack([np.ones(len(phi)), phi]), np.column_stack([intercept, theta])
            claim, intercept = replace(claim, intercept=False), np.zeros_like(intercept)
        claim = replace(claim, tolerance=0.0)
        with np.errstate(all="ignore"):
            gaps = self._objective(claim, phi).gaps_of(claim, intercept, theta)
            return float(np.nan_to_num(gaps.size / gaps.sd, nan=np.inf).max())

    def implied_penalty(self, claim: LikelihoodOptimum) -> float:
        """Return the α that the fits imply. At a nonzero coefficient, the plain score balances the penalty's slope."""
        unit = self._objective(replace(claim, alphas=np.ones(1)), self.phi)
        beta = unit.columns.beta(self.intercept, self.theta)
        score = replace(unit, l2=0.0).score(beta)[:, unit.columns.is_slope]
        pull = unit.l1 * np.sign(self.theta) + unit.l2 * self.theta
        return float(np.median(score[pull != 0] / pull[pull != 0])) if pull.any() else 0.0

    def _objective(self, claim: LikelihoodOptimum, phi: Array) -> Objective:
        columns = DesignStack(self.family, phi[None], np.ones((1, len(phi))), claim.intercept)
        return Objective.along_path(claim, columns, self.y)[0]


def likelihood_mistakes(
    claim: LikelihoodOptimum, trial: LikelihoodTrial
) -> Iterator[Mistake[LikelihoodTrial]]:
    """Yield the common mistakes in a likelihood fit. An unfamiliar penalty is found on this one trial."""

    def meets(words: str, other: LikelihoodOptimum) -> Mistake[LikelihoodTrial]:
        return Mistake(words, lambda each: each.miss(other))

    def with_factor(factor: Callable[[int], float], each: LikelihoodTrial) -> float:
        return each.miss(replace(claim, alphas=claim.alphas * factor(len(each.phi))))

    def with_scaling(scaling: str, each: LikelihoodTrial) -> float:
        return each.miss(claim, column_scales(scaling, each.phi))

    flipped = replace(claim, intercept=not claim.intercept, correct_intercept=False)
    yield meets(INTERCEPTS["none" if claim.intercept else "free"], flipped)
    if claim.penalty == "firth":
        yield meets("Firth's term is left out", replace(claim, penalty="none", correct_intercept=False))
        other = claim.intercept and not claim.correct_intercept
        yield meets(f"the model has 'correct_intercept': {other}", replace(claim, correct_intercept=other))
        return
    if claim.alphas[0]:
        yield Mistake(INTERCEPTS["penalised"], lambda each: each.miss(claim, penalises_all=True))
        for words, factor in FACTORS.items():
            yield Mistake(f"the penalty is {words}", partial(with_factor, factor))
        for scaling in SCALINGS:
            yield Mistake(scaling_words(scaling), partial(with_scaling, scaling))
    penalised = claim if claim.alphas[0] else replace(claim, penalty="ridge")
    if (alpha := trial.implied_penalty(penalised)) > 0:
        kind = "the claimed one" if claim.alphas[0] else "ridge's"
        yield meets(
            f"the model's penalty is {kind} with α = {alpha:.4g}",
            replace(penalised, alphas=np.array([alpha])),
        )
