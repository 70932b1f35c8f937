"""What a linear smoother says of itself: it predicts w(x)ᵀy, with weights that do not depend on y."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from biasvar._claims.affine import Claim
from biasvar._schema import Array

Kernel = Literal["rbf", "laplace", "polynomial"]

# Two distances are tied if they differ by no more than the first share of the longer one, plus the second share
# of the lengths of the query and of the longest row. Rounding moves a distance by far less.
TIED_DISTANCE_SHARE, TIED_LENGTH_SHARE = 1e-9, 2.0**-46


@dataclass(frozen=True, kw_only=True, eq=False)
class LiuClaim(Claim):
    """θ = (G + I)⁻¹(G + dI)θ_OLS for each d. It filters the singular directions, as ridge does."""

    d: Array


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
    """1/k on the k nearest rows. Of rows whose distances are tied, the earlier counts as the nearer."""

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
