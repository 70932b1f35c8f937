"""A subject: one estimator in one cell, and what can be measured of it.

This is the only place where the metrics ask which family the responses have, or whether they come from a data
function. The answer becomes a `Scoring`, which does the work that differs, and the flags in `Has`, against which
each metric states what it needs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Flag, auto

from biasvar._claims import Facts
from biasvar._data import Problem
from biasvar._estimators import Designs, PreparedEstimator
from biasvar._lazy import lazy
from biasvar._metrics.factored import FactoredScoring
from biasvar._metrics.likelihood_scoring import LikelihoodScoring, NormalScoring
from biasvar._metrics.scoring import ObservedScoring, PointwiseScoring, QuadraticScoring, Scoring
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
    UNKNOWN_TAILS = auto()  # its losses are not quadratic forms in Gaussian noise
    ADDITIVE_NOISE = auto()  # the family is the Gaussian
    LIKELIHOOD = auto()  # the family is the binomial or the Poisson
    CLASSES = auto()  # the family is the binomial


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
    """One estimator in one cell."""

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
        found = _OF_FAMILY[self.facts.family.kind]
        if self.prepared.has_coefficients:
            found |= Has.COEFFICIENTS
        if self.prepared.has_interval:
            found |= Has.INTERVAL
        if self.facts.truth.theta is not None:
            found |= Has.THETA0
        if self.facts.truth.has_targets:
            found |= Has.TARGETS
        if not self.facts.truth.varies:
            found |= Has.ONE_THETA0
        if self.problem.knows_truth:
            found |= Has.TRUE_MEAN
        if self.detail.covariance:
            found |= Has.COVARIANCE
        if self.problem.is_tested:
            found |= Has.TEST_POINTS
        if not (self.facts.one_law and self.prepared.claim):
            found |= Has.UNKNOWN_TAILS
        return found
