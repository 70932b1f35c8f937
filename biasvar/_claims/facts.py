"""What theory may know of a problem, and what it gives back."""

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
class Conditions:
    """All that is known of some data sets before their Gaussian noise is drawn."""

    inputs: Array  # (designs, n, dim)
    phi: Array  # (designs, n, p)
    mean: Array  # (designs, n): E y
    scale: Array | None = None  # (designs, n): multiplies σ
    # (designs, responses, n). Student, Laplace and contaminated noise are Gaussian given these standard deviations.
    mixing: Array | None = None

    def first(self, count: int) -> "Conditions":
        """Those of the first replicates."""
        scale = None if self.scale is None else self.scale[:count]
        mixing = None if self.mixing is None else self.mixing[:count, :count]
        return Conditions(
            inputs=self.inputs[:count],
            phi=self.phi[:count],
            mean=self.mean[:count],
            scale=scale,
            mixing=mixing,
        )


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
    truth: Array


@dataclass(frozen=True, kw_only=True)
class TestPoints(TruePoints):
    """Weighted inputs over which prediction error is averaged."""

    weights: Array
    noise_variance: float
    # How far off an average over the points may be, as `_data/populations.py` explains. None if not at all.
    contrasts: Array | None = None
    exact_if_linear: bool = False
    # The errors of what was measured by drawing, as terms whose squares sum to its variance.
    noise_errors: Array | None = None  # of `noise_variance`: from these points, then from other draws
    truth_errors: Array | None = None  # (groups, points), where `truth` includes the mean of a user's noise

    @property
    def truth_blur(self) -> float:
        """Return what the chance error of `truth` adds to every mean squared distance from it."""
        return 0.0 if self.truth_errors is None else float((self.truth_errors**2).sum(axis=0) @ self.weights)


@dataclass(frozen=True)
class GaussianRows:
    """Rows drawn from N(0, covariance), of which the features are the first p, under a linear truth."""

    covariance: Array
    theta: Array
    intercept: float


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What theory may know of a problem."""

    n: int
    p: int
    sigma: float
    noise_rho: float = 0.0
    scaled_noise: bool = False
    gaussian_noise: bool = True
    finite_kurtosis: bool = True
    unknown_noise: bool = False  # a user's, whose dependence is unknown, so that nothing has an exact value
    no_verdict: str = ""  # why no check against an estimate's law is possible under this noise
    theta: Array | None  # None where the truth is outside the model
    input_theta: Array | None = (
        None  # if the features are some of a linear truth's inputs, their coefficients
    )
    intercept: float = 0.0
    constant: Constant | None = None
    test: TestPoints
    fixed: Conditions | None  # None for a random design
    linear_rows: bool = False  # the features are redrawn inputs themselves, which have a density
    centred_rows: bool = (
        False  # each drawn design is centred, which costs its inputs one of their n dimensions
    )
    gaussian_rows: GaussianRows | None = None

    @property
    def white_noise(self) -> bool:
        """Whether Cov ε is known to be σ²I."""
        return not (self.scaled_noise or self.noise_rho or self.unknown_noise)

    def free_rows(self, intercept: bool) -> int:
        """The greatest rank that the design can have, once a free intercept is taken out."""
        return self.n - 1 if intercept or (self.centred_rows and self.linear_rows) else self.n

    @property
    def one_law(self) -> bool:
        """Whether an affine estimate has the same normal law in every replicate."""
        return self.fixed is not None and self.gaussian_noise

    @property
    def has_fixed_law(self) -> bool:
        """Whether an affine estimate has one known mean and covariance in every replicate."""
        return self.fixed is not None and not self.unknown_noise

    @property
    def has_targets(self) -> bool:
        """Whether each coefficient has a true value, as it also does in a fit that omits some inputs."""
        return self.theta is not None or self.input_theta is not None

    def targets(self, intercept: bool) -> Array:
        """Return those true values, with 0 for a constant that a free intercept replaces."""
        facts = self if self.theta is not None else replace(self, theta=self.input_theta)
        return facts.reference(intercept)[1:]

    def reference(self, intercept: bool) -> Array:
        """The truth as β for an estimator with or without a free intercept; zeros if it is outside the model."""
        if self.theta is None:
            return np.zeros(self.p + 1)
        beta = np.concatenate([[self.intercept], self.theta])
        if intercept and self.constant:
            column = 1 + self.constant.column
            beta[0], beta[column] = beta[0] + beta[column] * self.constant.value, 0
        return beta


@dataclass(frozen=True, kw_only=True)
class Known:
    """What theory knows of one estimator. Prediction errors are without the noise of the test response."""

    values: Mapping[str, Array] = field(default_factory=dict)  # by metric, along the path; NaN where unknown
    note: Array = field(default_factory=lambda: np.zeros(1, dtype=int))  # a `Note` on its losses
    rivals: Mapping[str, "Known"] = field(default_factory=dict)  # by role
