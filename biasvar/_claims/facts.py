"""What theory may know of a problem, and what it gives back.

`_data` fills these records in, and theory, the checks and the metrics read them. They hold numbers and no
numerical code, so that simulation and theory stay independent. `Facts` gathers the parts: the true coefficients,
the noise, the design and the test points. A function that needs only one part should take only that part.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from biasvar._schema import Array


@dataclass(frozen=True)
class Constant:
    """A feature that never varies. A free intercept takes its place."""

    column: int
    value: float


@dataclass(frozen=True, kw_only=True)
class TrueCoefficients:
    """The truth as coefficients of p features, which estimates are compared with."""

    p: int
    theta: Array | None = None  # None where the truth is outside the model
    # If the features are only some of a linear truth's inputs, these are the coefficients of those inputs.
    input_theta: Array | None = None
    intercept: float = 0.0
    constant: Constant | None = None
    # Whether each replicate has its own θ₀. These coefficients are then what `moved` starts from.
    varies: bool = False
    prior_sd: Array | None = None  # of each of the truth's own coefficients, if they are drawn from a normal

    def moved(self, step: Array) -> "TrueCoefficients":
        """Return the truth with a step added to its own coefficients. Steps (replicates, k) give as many truths."""
        step = np.pad(step, [(0, 0)] * (step.ndim - 1) + [(0, max(self.p - step.shape[-1], 0))])[
            ..., : self.p
        ]
        theta, of_inputs = (None if each is None else each + step for each in (self.theta, self.input_theta))
        return replace(self, theta=theta, input_theta=of_inputs, varies=False, prior_sd=None)

    def where_fixed(self, coefficients: Array) -> Array:
        """Return the coefficients for a result to show as θ₀, with NaN if that differs between replicates."""
        return np.full_like(coefficients, np.nan) if self.varies else coefficients

    @property
    def has_targets(self) -> bool:
        """Whether each coefficient has a true value, as it also does in a fit that omits some inputs."""
        return self.theta is not None or self.input_theta is not None

    def targets(self, intercept: bool) -> Array:
        """Return each coefficient's true value, with 0 for a constant that a free intercept replaces."""
        truth = self if self.theta is not None else replace(self, theta=self.input_theta)
        return truth.reference(intercept)[..., 1:]

    def reference(self, intercept: bool) -> Array:
        """Return β = [intercept, θ] for a fit with or without a free intercept, or zeros if there is no θ."""
        if self.theta is None:
            return np.zeros(self.p + 1)
        beta = np.concatenate(
            [np.full((*self.theta.shape[:-1], 1), float(self.intercept)), self.theta], axis=-1
        )
        if intercept and self.constant:
            column = 1 + self.constant.column
            beta[..., 0] += beta[..., column] * self.constant.value
            beta[..., column] = 0
        return beta


@dataclass(frozen=True, kw_only=True)
class FamilyFacts:
    """The distribution of y given η."""

    kind: str = "gaussian"  # or binomial, or poisson
    trials: int = 1  # behind each binomial response


@dataclass(frozen=True, kw_only=True)
class NoiseFacts:
    """What is known of the errors y − E y. By default they are independent and N(0, σ²)."""

    sigma: float
    rho: float = 0.0  # the correlation of neighbouring errors, which form an AR(1) process
    scaled: bool = False  # whether their size depends on the inputs, as `Conditions.scale` says
    gaussian: bool = True
    finite_kurtosis: bool = True
    unknown: bool = False  # whether their covariance is unknown, so that nothing has an exact value
    no_verdict: str = ""  # why no estimate can be checked against its law, if that is so

    @property
    def white(self) -> bool:
        """Whether Cov ε is known to be σ²I."""
        return not (self.scaled or self.rho or self.unknown)


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """All that is known of some data sets before their Gaussian noise is drawn."""

    inputs: Array  # (designs, n, dim)
    phi: Array  # (designs, n, p)
    mean: Array  # (designs, n): E y
    scale: Array | None = None  # (designs, n): multiplies σ
    # (designs, responses, n). Student, Laplace and contaminated noise are Gaussian given these standard deviations.
    mixing: Array | None = None
    # For binomial and Poisson responses, as (designs, n): the true η, and the log exposure that is part of it.
    eta: Array | None = None
    offset: Array | None = None
    # Where θ₀ varies: each replicate's step from the θ₀ that `mean` has, as (designs, responses, k), and under a
    # prior the columns that it multiplies, as (designs, n, k).
    steps: Array | None = None
    columns: Array | None = None

    @property
    def own_mean(self) -> Array:
        """E y given each replicate's own θ₀, as (designs, responses or 1, n)."""
        if self.steps is None or self.columns is None:
            return self.mean[:, None]
        return self.mean[:, None] + self.steps @ self.columns.mT

    def first(self, count: int) -> "Conditions":
        """Return the conditions of the first `count` replicates."""
        return Conditions(
            inputs=self.inputs[:count],
            phi=self.phi[:count],
            mean=self.mean[:count],
            scale=None if self.scale is None else self.scale[:count],
            mixing=None if self.mixing is None else self.mixing[:count, :count],
            eta=None if self.eta is None else self.eta[:count],
            offset=None if self.offset is None else self.offset[:count],
            steps=None if self.steps is None else self.steps[:count, :count],
            columns=None if self.columns is None else self.columns[:count],
        )


@dataclass(frozen=True)
class GaussianRows:
    """Rows drawn from N(0, covariance), of which the features are the first p, under a linear truth."""

    covariance: Array
    theta: Array
    intercept: float


@dataclass(frozen=True, kw_only=True)
class RandomRows:
    """What is known of the rows of a random design. By default nothing is, as for a fixed design."""

    linear: bool = False  # whether the features are the inputs themselves, and these have a density
    centred: bool = False  # whether each design is centred, which costs its inputs one of their n dimensions
    gaussian: GaussianRows | None = None


@dataclass(frozen=True, kw_only=True)
class Points:
    """Places at which a fit may predict."""

    inputs: Array  # (…, points, dim)
    phi: Array  # (…, points, p)

    @property
    def count(self) -> int:
        return int(self.phi.shape[-2])


@dataclass(frozen=True, kw_only=True)
class TruePoints(Points):
    """Places at which a fit may predict, with the true mean response at each."""

    truth: Array


@dataclass(frozen=True)
class Irreducible:
    """The expected loss of the best prediction, with its error as terms whose squares sum to its variance."""

    value: float
    errors: Array | None = None


@dataclass(frozen=True, kw_only=True)
class NormalPoints:
    """A population in which η and the features are their first row here, plus standard normals times the others."""

    eta: Array  # (1 + dim,)
    phi: Array  # (1 + dim, p)

    @property
    def spread(self) -> float:
        """The standard deviation of η."""
        return float(np.linalg.norm(self.eta[1:]))


@dataclass(frozen=True, kw_only=True)
class TestPoints(TruePoints):
    """Weighted inputs over which prediction error is averaged."""

    weights: Array
    noise_variance: float  # of a new response, averaged over the points
    # How far off an average over the points may be, as `_data/populations.py` explains. None if not at all.
    contrasts: Array | None = None
    exact_if_linear: bool = False  # whether the loss of a linear fit is averaged without error
    # The triangle T with TᵀT = E[(1, φ)ᵀ(1, φ)], if the population gives it and the truth is inside the model.
    root: Array | None = None
    # The errors of what was measured by drawing, as terms whose squares sum to its variance.
    noise_errors: Array | None = None  # of `noise_variance`: from these points, then from other draws
    truth_errors: Array | None = None  # (groups, points), where `truth` includes the mean of a user's noise
    # The rest is for binomial and Poisson responses. `eta` and `offset` are as in `Conditions`.
    eta: Array | None = None
    offset: Array | None = None
    irreducible: Mapping[str, Irreducible] = field(default_factory=dict)  # by metric
    normal: NormalPoints | None = None  # if it is given, linear fits are scored on it and not at the points
    columns: Array | None = None  # (points, k): under a prior, those that a replicate's step in θ₀ multiplies

    @property
    def truth_blur(self) -> float:
        """What the chance error of `truth` adds to every mean squared distance from it."""
        return 0.0 if self.truth_errors is None else float((self.truth_errors**2).sum(axis=0) @ self.weights)


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What theory may know of a problem with n rows."""

    n: int
    truth: TrueCoefficients
    noise: NoiseFacts
    test: TestPoints
    fixed: Conditions | None  # None for a random design
    rows: RandomRows = RandomRows()
    family: FamilyFacts = FamilyFacts()

    @property
    def p(self) -> int:
        """The number of features."""
        return self.truth.p

    @property
    def constant(self) -> Constant | None:
        """The feature that never varies, if there is one."""
        return self.truth.constant

    @property
    def one_law(self) -> bool:
        """Whether an affine estimate has the same normal law in every replicate."""
        return self.fixed is not None and self.noise.gaussian and not self.truth.varies

    @property
    def has_fixed_law(self) -> bool:
        """Whether an affine estimate has one known mean and covariance in every replicate."""
        return self.fixed is not None and not self.noise.unknown

    def free_rows(self, intercept: bool) -> int:
        """Return the dimension that is left for the columns, once centring or a free intercept takes one."""
        return self.n - 1 if intercept or (self.rows.centred and self.rows.linear) else self.n

    def greatest_rank(self, intercept: bool) -> int:
        """Return the greatest rank that the columns can have, which a random design has almost surely."""
        return min(self.p, self.free_rows(intercept))


@dataclass(frozen=True, kw_only=True)
class Known:
    """What theory knows of one estimator. Prediction errors are without the noise of the test response."""

    values: Mapping[str, Array] = field(default_factory=dict)  # by metric, along the path; NaN where unknown
    note: Array = field(default_factory=lambda: np.zeros(1, dtype=int))  # a `Note` on its losses
    is_partial: bool = False  # whether the estimate may not exist, so that the values are for when it does
    rivals: Mapping[str, "Known"] = field(default_factory=dict)  # by role
