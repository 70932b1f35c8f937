"""What an estimator says of itself, as plain data that theory can work from.

An estimator that is affine in y makes one `Claim`, from which theory derives its whole law. Any estimator may also
make `Statement`s, such as how its intervals are built or what it minimises. Neither computes a fit, so a fault in
an estimator cannot reach the theory that checks it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Literal, TypeVar

import numpy as np

from biasvar._schema import Array

PenaltyUnit = Literal["lambda", "alpha", "df"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Claim:
    """Says which affine map of y an estimator is, at each value of its path."""

    intercept: bool  # whether it fits an unpenalised intercept
    # Solving through ΦᵀΦ squares the condition number, so more rounding error is allowed.
    normal_equations: bool = False
    is_linear_model: ClassVar[bool] = True  # its predictions are intercept + Φθ

    def is_least_squares(self, rank: int, p: int) -> Array:
        """Return a mask of the path values at which the fit is least squares, on p columns of this rank."""
        return np.array(False)

    def is_unbounded(self, rank: int, p: int) -> Array:
        """Return a mask of the path values at which the fit blows up as a design becomes singular.

        On random designs, its losses then have the heavy tails of least squares.
        """
        return self.is_least_squares(rank, p)


@dataclass(frozen=True, kw_only=True, eq=False)
class RidgeClaim(Claim):
    """θ minimises ‖y − Φθ‖² + α‖θ‖² at each penalty. At α = 0 it is least squares of minimum norm."""

    unit: PenaltyUnit
    values: Array

    def is_least_squares(self, rank: int, p: int) -> Array:
        return np.asarray(self.values == (rank if self.unit == "df" else 0))


@dataclass(frozen=True, kw_only=True, eq=False)
class TikhonovClaim(Claim):
    """At each α, θ minimises ‖y − Φθ‖² + α·θᵀPθ, where P is `matrix`."""

    alphas: Array
    matrix: Array

    def is_least_squares(self, rank: int, p: int) -> Array:
        return np.asarray(self.alphas == 0)


@dataclass(frozen=True, kw_only=True, eq=False)
class DescentClaim(Claim):
    """θ is the result of so many steps θ ← θ − γ(Φᵀ(Φθ − y)/σ² + λθ) from `start`.

    γ is `step_size`, or else `step_fraction` of the limit past which the iteration diverges.
    """

    steps: Array
    step_size: float | None
    step_fraction: float
    unit: PenaltyUnit
    penalty: float
    start: Array


@dataclass(frozen=True, kw_only=True, eq=False)
class FlowClaim(Claim):
    """θ follows dθ/dt = Φᵀ(y − Φθ) from 0, up to each time."""

    times: Array


@dataclass(frozen=True, kw_only=True, eq=False)
class ComponentsClaim(Claim):
    """θ is least squares on so many of the design's leading singular directions."""

    components: Array

    def is_least_squares(self, rank: int, p: int) -> Array:
        return self.components >= rank


@dataclass(frozen=True, kw_only=True, eq=False)
class LiuClaim(Claim):
    """θ = (G + I)⁻¹(G + dI)θ_OLS for each d. It filters the singular directions, as ridge does."""

    d: Array

    def is_unbounded(self, rank: int, p: int) -> Array:
        return np.asarray(self.d != 0)


@dataclass(frozen=True, kw_only=True, eq=False)
class StandardizedClaim(Claim):
    """θ/sd is the fit, where θ meets `inner` on the columns divided by their standard deviations sd (divisor n).

    A column that does not vary has sd = 1.
    """

    inner: Claim

    def is_least_squares(self, rank: int, p: int) -> Array:
        # Where there are many solutions, the one of minimum norm depends on the columns' units.
        return self.inner.is_least_squares(rank, p) & (rank == p)

    def is_unbounded(self, rank: int, p: int) -> Array:
        return self.inner.is_unbounded(rank, p)


# What a linear smoother says of itself: it predicts w(x)ᵀy, with weights that do not depend on y.


Kernel = Literal["rbf", "laplace", "polynomial"]

# Two distances are tied if they differ by no more than the first share of the longer one, plus the second share
# of the lengths of the query and of the longest row. Rounding moves a distance by far less.
TIED_DISTANCE_SHARE, TIED_LENGTH_SHARE = 1e-9, 2.0**-46


@dataclass(frozen=True, kw_only=True, eq=False)
class SmootherClaim(Claim):
    """A claim whose law theory works out from the weights that it gives to y."""

    intercept: bool = False
    is_linear_model = False

    @property
    def size(self) -> int:
        """The number of values on its path."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True, eq=False)
class GeneralisedClaim(SmootherClaim):
    """θ minimises (y − Φθ)ᵀΩ⁻¹(y − Φθ) + α‖θ‖², for the assumed Ωᵢⱼ = scaleᵢ·scaleⱼ·rho^|i − j|."""

    alphas: Array
    rho: float
    scale: Callable[[Array], Array]  # from inputs (…, dim) to positive numbers (…)
    is_linear_model = True

    @property
    def size(self) -> int:
        return len(self.alphas)

    def is_unbounded(self, rank: int, p: int) -> Array:
        return np.asarray(self.alphas == 0)


@dataclass(frozen=True, kw_only=True, eq=False)
class KernelClaim(SmootherClaim):
    """w(x) = (K + αI)⁻¹k(x), or with an unpenalised constant beside the kernel if `intercept`."""

    kernel: Kernel
    parameter: float  # the width, or a polynomial kernel's degree
    alphas: Array

    @property
    def size(self) -> int:
        return len(self.alphas)


@dataclass(frozen=True, kw_only=True, eq=False)
class NeighborsClaim(SmootherClaim):
    """The k nearest rows each have the weight 1/k. Of rows at tied distances, the earlier is the nearer."""

    counts: Array

    @property
    def size(self) -> int:
        return len(self.counts)


@dataclass(frozen=True, kw_only=True, eq=False)
class SplineClaim(SmootherClaim):
    """f minimises ‖y − f‖² + α∫f″², at each α or at the α that gives each trace `df`."""

    unit: Literal["alpha", "df"]
    values: Array

    @property
    def size(self) -> int:
        return len(self.values)


@dataclass(frozen=True, kw_only=True, eq=False)
class AffineValues:
    """Some values along a path, each weights·y + offset."""

    weights: Array  # (path, values, n)
    offsets: Array  # (path, values)


@dataclass(frozen=True, kw_only=True, eq=False)
class WeightsClaim(SmootherClaim):
    """Weights that are given outright, for one fixed design."""

    fitted: AffineValues  # the predictions at the training rows
    test: AffineValues  # at the problem's test points
    curve: AffineValues | None = None  # along the input; needed where the problem has such a curve
    coefficients: AffineValues | None = None  # [intercept, θ]; only if every fit has them
    # How far rounding, in the model or in these weights, may move a value, as a share of ‖weights‖·‖y‖.
    # One number, or one for each path value.
    accuracy: Array | float = 1e-10

    @property
    def size(self) -> int:
        return len(self.fitted.weights)


# What an estimator may say of itself besides an affine claim.


@dataclass(frozen=True, kw_only=True, eq=False)
class Statement:
    """Plain data, from which theory may know further exact values, or which a check may hold the fits to."""

    # If so, it holds of the coefficients θ·sd on the columns Φ/sd, with sd as in `StandardizedClaim`.
    standardized: bool = False


S = TypeVar("S", bound=Statement)


def stated(statements: Iterable[Statement], kind: type[S]) -> S | None:
    """Return an estimator's statement of this kind, or None if it makes none."""
    return next((each for each in statements if isinstance(each, kind)), None)


@dataclass(frozen=True, kw_only=True, eq=False)
class WrittenClaim(Statement):
    """The claim of outside code as its user wrote it, for a failed check to repeat."""

    text: str


# What an estimator says of its intervals.


IntervalKind = Literal["classical", "hc0", "hc1", "hc2", "hc3", "posterior", "wald"]
ROBUST_KINDS = ("hc0", "hc1", "hc2", "hc3")
# The one estimator that has each of these kinds.
ONLY_FOR = dict.fromkeys(ROBUST_KINDS, "ols") | {"posterior": "ridge"}


@dataclass(frozen=True, kw_only=True, eq=False)
class IntervalStatement(Statement):
    """Each interval is θ̂ⱼ ± q·se, with this kind's se, and q from Student's t on least squares' residuals.

    For binomial and Poisson responses, q is the normal quantile.
    """

    kind: IntervalKind | None  # None for outside code's own, of which only the nominal level is known
    level: float
    naive: bool = False  # it ignores that the fit was tuned or selected


# What probing found out about outside code that claims only to be affine.


class Affinity(Enum):
    """Whether probing found outside code to be affine in y."""

    AFFINE = auto()
    NOT_AFFINE = auto()
    UNCLEAR = auto()
    NOT_PROBED = auto()


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What probing found at one path value."""

    outcome: Affinity
    reason: str = ""  # unless it is affine
    departure: float = 0.0  # the largest seen on data like the study's, in standard deviations of the fit


@dataclass(frozen=True, kw_only=True, eq=False)
class Leeway:
    """How far the run's own fits may lie from the weights."""

    sd: Array  # (path, test points): the unit of a departure
    allowed: Array  # (path,): for a response within `radius` of `centre`. It grows in step beyond that.
    centre: Array
    radius: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Probed(Statement):
    """What probing found along the path of outside code that claims only to be affine."""

    findings: tuple[Finding, ...]  # along the path
    leeway: Leeway | None = None  # if it is affine anywhere


# What the lasso and its relatives say of themselves.


@dataclass(frozen=True, kw_only=True, eq=False)
class NetOptimum(Statement):
    """At each α, the fit minimises ‖y − Φθ‖²/(2n) + α·r‖θ‖₁ + α(1 − r)‖θ‖²/2, for r = `l1_ratio`."""

    intercept: bool
    alphas: Array
    l1_ratio: float
    # Below 1, the fit is this share of that optimum, and the rest of least squares on its nonzero columns.
    relax: float
    tolerance: float  # by which the optimality conditions may be missed besides rounding, as a share of α


@dataclass(frozen=True, kw_only=True, eq=False)
class SteinRule(Statement):
    """The fit is least squares times James and Stein's factor, or times its positive part."""

    intercept: bool
    positive: bool
    tolerance: ClassVar[float] = 0.0


@dataclass(frozen=True, kw_only=True, eq=False)
class EndsInLeastSquares(Statement):
    """At these points of its path, the fit is least squares on all the columns."""

    intercept: bool
    points: Array  # a mask


@dataclass(frozen=True, kw_only=True, eq=False)
class LikelihoodOptimum(Statement):
    """At each α, the fit to binomial or Poisson responses minimises an objective in their log-likelihood ℓ.

    By `penalty`, that is −ℓ for none, −ℓ + α‖θ‖²/2 for ridge, −ℓ/n + α·r‖θ‖₁ + α(1 − r)‖θ‖²/2 for net, and
    −ℓ − ½ log det ΦᵀWΦ for firth, where Φ includes a free intercept's column. Only Firth's term depends on that
    intercept. On dependent columns, an unpenalised fit and Firth's have the least ‖θ‖, and the determinant is
    taken on the columns' span. Where the objective has no minimum, the fit has the status `SEPARATED`.
    """

    intercept: bool
    penalty: Literal["none", "ridge", "net", "firth"]
    alphas: Array  # a single 0 for none and for firth
    l1_ratio: float = 0.0  # r
    # Firth's slopes are kept, and the intercept is then refitted by plain maximum likelihood.
    correct_intercept: bool = False
    tolerance: float = 0.0  # as in `NetOptimum`


# Conditions that define a fit which is not affine in y, so that each fit can be held to them.
Optimum = NetOptimum | SteinRule | LikelihoodOptimum


def stated_optimum(statements: Iterable[Statement]) -> Optimum | None:
    """Return the conditions that define the estimator's fit, or None if it states none."""
    return next((each for each in statements if isinstance(each, Optimum)), None)
