"""One estimator in one cell, as metrics and checks see it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Flag, auto

from biasvar._claims import Facts
from biasvar._engine.factored import Factored
from biasvar._engine.scoring import Scoring
from biasvar._estimators import Designs, Fitter
from biasvar._functions import UserFunction
from biasvar._lazy import Memo, lazy
from biasvar._problems import Problem
from biasvar._schema import Array
from biasvar._variables import MetricInfo

BASELINE = "diff"  # the role of the rival that the config names


class Has(Flag):
    """What a subject may have, and a metric may need."""

    NOTHING = 0
    COEFFICIENTS = auto()
    THETA0 = auto()  # the truth is inside the model
    TARGETS = auto()  # each coefficient has a true value, even if the model omits some inputs
    INTERVAL = auto()
    UNKNOWN_TAILS = auto()  # its losses are not quadratic forms in Gaussian noise


@dataclass(frozen=True, kw_only=True)
class FurtherMetrics:
    """The metrics that a config adds to those of every run."""

    built_in: tuple[str, ...] = ()
    own: tuple[tuple[MetricInfo, UserFunction], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Detail:
    """How much the config asks to store and to check."""

    samples: int  # how many of the first replicates are stored
    estimates: int  # how many of those keep their coefficients and tuned values
    covariance: bool
    subsample: int  # how many are checked, where each has a law of its own
    further: FurtherMetrics = field(default_factory=FurtherMetrics)


@dataclass(frozen=True, kw_only=True, eq=False)
class Subject:
    name: str
    problem: Problem  # in the features that it sees
    designs: Designs  # the fixed design, or one that is typical of the random ones
    fitter: Fitter
    scoring: Scoring
    detail: Detail
    factored: Factored | None = None
    # The estimators that it is paired with, by their role. The baseline is paired with itself.
    rivals: Mapping[str, "Subject"] = field(default_factory=dict)
    memo: Memo = field(default_factory=Memo)  # for what observers work out once per cell

    @property
    def runs_user_code(self) -> bool:
        """Whether its own fits, its rivals' or its metrics call code from outside biasvar."""
        outside = any(each.fitter.is_outside for each in (self, *self.rivals.values()))
        return outside or bool(self.detail.further.own)

    @property
    def facts(self) -> Facts:
        return self.problem.facts

    @property
    def size(self) -> int:
        """The number of values on its path."""
        return self.fitter.size

    @lazy
    def theta0(self) -> Array:
        """What its coefficients estimate: θ₀, with 0 for a constant that a free intercept replaces."""
        return self.facts.targets(self.fitter.intercept)

    def shares_coefficients_with(self, other: "Subject") -> bool:
        """Not so in other features, or where only one of them takes a constant feature for its free intercept."""
        same_intercept = self.fitter.intercept == other.fitter.intercept
        return self.problem is other.problem and (same_intercept or self.problem.constant is None)

    @lazy
    def has(self) -> Has:
        found = Has.NOTHING
        if self.fitter.has_coefficients:
            found |= Has.COEFFICIENTS
        if self.fitter.has_interval:
            found |= Has.INTERVAL
        if self.facts.theta is not None:
            found |= Has.THETA0
        if self.facts.has_targets:
            found |= Has.TARGETS
        if not (self.facts.one_law and self.fitter.claim):
            found |= Has.UNKNOWN_TAILS
        return found

    @property
    def checked(self) -> float:
        """How many of the first replicates are held to their law one by one."""
        if self.fitter.claim is None:
            return 0
        if not self.facts.one_law:
            return self.detail.subsample
        # Factored fits with one law are checked at the end, from the moments of their scores.
        return 0 if self.factored else math.inf
