"""A subject: one estimator in one cell, and what can be measured of it.

This is the only place where the metrics ask which family the responses have, or whether they come from a data
function. The answer becomes a `Scoring`, which does the work that differs, and the flags in `Has`, against which
each metric states what it needs.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Flag, auto

from biasvar._claims.facts import Facts
from biasvar._data import Problem
from biasvar._estimators import Designs, PreparedEstimator
from biasvar._lazy import lazy
from biasvar._metrics.factored import FactoredScoring
from biasvar._metrics.likelihood_scoring import LikelihoodScoring, NormalScoring
from biasvar._metrics.scoring import (
    ObservedScoring,
    PointwiseScoring,
    QuadraticScoring,
    Scoring,
    training_noise_variance,
)
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar._user_code.functions import UserFunction

BASELINE = "diff"  # the role of the rival that the config names


class Has(Flag):
    """What a subject may have, and a metric may need."""

    NOTHING = 0
    COEFFICIENTS = auto()
    THETA0 = auto()  # the truth is inside the model
    TARGETS = auto()  # each coefficient has a true value, even if the model omits some inputs
    ONE_THETA0 = auto()  # θ₀, if there is one, is the same in every replicate
    TRUE_MEAN = auto()  # E y is known at the test points, as it is not for a data function
    TEST_POINTS = auto()
    COVARIANCE = auto()  # the config asks for the coefficients' whole covariance matrix
    INTERVAL = auto()
    STANDARD_ERRORS = auto()  # of its own, for its coefficients
    ESTIMATED_ERROR = auto()  # it estimates its own prediction error, and that error is finite
    NOISE_VARIANCE = auto()  # the noise has mean 0 and a known variance that is finite and above 0
    UNKNOWN_TAILS = auto()  # its losses are not quadratic forms in Gaussian noise
    ADDITIVE_NOISE = auto()  # the family is the Gaussian
    LIKELIHOOD = auto()  # the family is the binomial or the Poisson
    CLASSES = auto()  # the family is the binomial


# Why a metric does not apply that needs what a subject lacks, with the fix. The first that fits is given.
_OBSTACLES = {
    Has.ADDITIVE_NOISE | Has.LIKELIHOOD | Has.CLASSES: (
        "has no meaning for {family} responses. Remove it, or change the family."
    ),
    Has.THETA0 | Has.TARGETS: "needs a θ₀, and this truth has none. Use pred_error.",
    Has.COEFFICIENTS: "needs coefficients, and no estimator here has any. Use pred_error.",
    Has.ONE_THETA0: "needs one θ₀ for all replicates, and each has its own here. Use rmse.",
    Has.TRUE_MEAN: "needs the true mean response, which a data function does not give. Use pred_error.",
    Has.TEST_POINTS: "needs test rows. Have the data function return X_test and y_test.",
    Has.NOISE_VARIANCE: (
        "has no meaning where the variance of the noise is unknown or infinite, or its mean is not 0. Remove it."
    ),
    Has.ESTIMATED_ERROR: (
        "needs an estimator that estimates its own error, and noise of finite variance. "
        "Add tune, by kfold, validation, cp or gcv."
    ),
}


def why_lacking(lacking: Has, family: str) -> str:
    """Return why a metric cannot do without these things, with the fix, or "" if there is nothing to say."""
    return next((text.format(family=family) for flags, text in _OBSTACLES.items() if flags & lacking), "")


_OF_FAMILY = {
    "gaussian": Has.ADDITIVE_NOISE,
    "binomial": Has.LIKELIHOOD | Has.CLASSES,
    "poisson": Has.LIKELIHOOD,
}


def scoring_for(problem: Problem, prepared: PreparedEstimator, designs: Designs | None = None) -> Scoring:
    """Return the cheapest scoring that is exact for this estimator. Given its `designs`, that may need no fits."""
    if problem.drawn_test_rows:
        return ObservedScoring(problem, prepared.predicts)
    if not problem.loss.is_quadratic:
        is_normal = problem.facts.test.normal and not prepared.predicts
        return NormalScoring(problem) if is_normal else LikelihoodScoring(problem, prepared.predicts)
    if prepared.predicts:
        return PointwiseScoring(problem, predicts=True)
    if designs and prepared.filter and not problem.random and problem.has_one_truth:
        return FactoredScoring(problem, designs, prepared)
    return QuadraticScoring(problem)


@dataclass(frozen=True, kw_only=True)
class FurtherMetrics:
    """The metrics that a config adds to those of every run."""

    built_in: tuple[str, ...] = ()
    own: tuple[tuple[MetricInfo, UserFunction], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Detail:
    """How much the config asks to measure, to store and to check."""

    samples: int  # how many of the first replicates are stored
    estimates: int  # how many of those keep their coefficients and tuned values
    covariance: bool  # whether the coefficients' whole covariance matrix is stored
    subsample: int | None  # how many replicates are checked where each has its own law, if the config says
    further: FurtherMetrics = field(default_factory=FurtherMetrics)


@dataclass(frozen=True, kw_only=True, eq=False)
class Subject:
    """One estimator in one cell. Metrics and checks ask it whether they apply, and with what settings."""

    name: str
    problem: Problem  # in the features that it sees
    designs: Designs  # the fixed design, or one that is typical of the random ones
    prepared: PreparedEstimator
    detail: Detail
    scoring: Scoring
    # The estimators that it is paired with, by their role. The baseline is paired with itself.
    rivals: Mapping[str, "Subject"] = field(default_factory=dict)

    @classmethod
    def of(
        cls, name: str, problem: Problem, designs: Designs, prepared: PreparedEstimator, detail: Detail
    ) -> "Subject":
        """Return the subject, as yet without rivals, with the cheapest way to score its fits."""
        scoring = scoring_for(problem, prepared, designs)
        return cls(
            name=name, problem=problem, designs=designs, prepared=prepared, detail=detail, scoring=scoring
        )

    @property
    def facts(self) -> Facts:
        return self.problem.facts

    @property
    def size(self) -> int:
        """The number of values on its path."""
        return self.prepared.size

    @property
    def factored(self) -> FactoredScoring | None:
        """Its scoring, if that gives the metrics without forming the coefficients."""
        return self.scoring if isinstance(self.scoring, FactoredScoring) else None

    @lazy
    def theta0(self) -> Array:
        """What its coefficients estimate: θ₀, with 0 for a constant that a free intercept replaces."""
        return self.facts.truth.targets(self.prepared.intercept)

    @lazy
    def has(self) -> Has:
        """All that it has of what a metric may need."""
        problem, facts, outputs = self.problem, self.facts, self.prepared.outputs
        has_variance = 0 < training_noise_variance(problem) < math.inf and facts.test.truth_errors is None
        conditions = {
            Has.COEFFICIENTS: outputs.coefficients,
            Has.THETA0: facts.truth.theta is not None,
            Has.TARGETS: facts.truth.has_targets,
            Has.ONE_THETA0: not facts.truth.varies,
            Has.TRUE_MEAN: problem.knows_truth,
            Has.TEST_POINTS: problem.is_tested,
            Has.COVARIANCE: self.detail.covariance,
            Has.INTERVAL: self.prepared.has_interval,
            Has.STANDARD_ERRORS: outputs.se,
            Has.ESTIMATED_ERROR: outputs.cv_error and not math.isinf(facts.test.noise_variance),
            Has.NOISE_VARIANCE: has_variance,
            Has.UNKNOWN_TAILS: not (facts.one_law and self.prepared.claim),
        }
        found = _OF_FAMILY[facts.family.kind]
        for flag, holds in conditions.items():
            if holds:
                found |= flag
        return found
