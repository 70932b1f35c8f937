"""What the checks and the results may ask of an affine estimator's exact law, whatever its kind.

There are two kinds: by independent modes (`_modal_law`), and by a smoother's weights (`_smoother_law`).
Arrays lead with (designs, responses, path); the second axis is 1 unless the noise's law differs by response.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from biasvar._claims import Conditions, Facts, TruePoints
from biasvar._schema import Array

MATRIX_NUMBERS = 2**19

UNIT = 8 * np.finfo(float).eps
# Below this condition number a solver may go through ΦᵀΦ.
GRAM_CONDITION = 200.0
# A direction is resolved while rounding stays below this share of its standard deviation.
RESOLVED = 0.01
# Where there is no variance to hide behind, a first-order bound needs room: real faults exceed it by far more.
STRAY_MARGIN = 100.0


def dot(first: Array, second: Array) -> Array:
    """`np.vecdot`, which takes twice as long over many short vectors."""
    return np.asarray(np.einsum("...i,...i->...", first, second))


def path_slices(points: int, numbers_per_point: int) -> Iterator[slice]:
    """Pieces of a path whose matrices fit in the cache, or one point at a time."""
    step = max(MATRIX_NUMBERS // numbers_per_point, 1)
    return (slice(start, min(start + step, points)) for start in range(0, points, step))


def effective_df(facts: Facts, given: Conditions, covariance: Array, hat_trace: Array) -> Array:
    """Return Σᵢ Cov(ŷᵢ, yᵢ)/σᵢ², from Σᵢ Cov(ŷᵢ, yᵢ) if all σᵢ are equal, or as tr S if the errors are independent."""
    if given.scale is None:
        return covariance / facts.noise.sigma**2
    known = np.all(given.scale, axis=-1, keepdims=True)[..., None] & (not facts.noise.rho)
    return np.broadcast_to(np.where(known, hat_trace[:, None], np.nan), covariance.shape)


@dataclass(frozen=True, kw_only=True)
class ByDirection:
    """What an estimator does along each singular direction of a fixed design."""

    singular_values: Array  # (r,)
    filter_factors: Array  # (path, r)
    variances: Array  # (path, r): of θ̂


class Law:
    """The law of one claim on some designs. A loss is named by its metric: `pred_error`, or `mse`."""

    @property
    def metrics(self) -> dict[str, Array]:
        """The exact value of each metric that is one number, given each design and any mixing of the noise."""
        raise NotImplementedError

    @property
    def hat_trace(self) -> Array:
        """tr S, for the fitted values S·y + c, as (designs, path)."""
        raise NotImplementedError

    @property
    def unknown(self) -> Array:
        """(designs, path): where rounding leaves no digit of those values to show."""
        return np.zeros(self.hat_trace.shape, dtype=bool)

    def bias_vectors(self, loss: str) -> Array:
        """(designs, path, d), in coordinates where the loss's bias² is their squared length."""
        raise NotImplementedError

    def loss_sd(self, loss: str) -> Array:
        """The standard deviation of the prediction loss."""
        raise NotImplementedError

    # The rest is for a fixed design.

    def exact_values(self, with_covariance: bool) -> dict[str, Array]:
        """Every metric that is known, along the path."""
        raise NotImplementedError

    def loss_spectrum(self, loss: str) -> tuple[Array, Array]:
        """The prediction loss as a constant + Σ weightᵢzᵢ² + linearᵢzᵢ for standard normal z; each (path, r)."""
        raise NotImplementedError

    def pointwise(self, curve: TruePoints) -> tuple[Array, Array]:
        """The bias and the variance of predictions along the problem's curve, each as (path, points)."""
        raise NotImplementedError

    def coefficient_weights(self, point: int) -> Array | None:
        """The matrix A (p, n) in θ̂ = A·y + c at one path value, if the estimator has coefficients."""
        raise NotImplementedError

    def by_direction(self) -> ByDirection | None:
        """None unless the estimator filters the design's singular directions."""
        return None


class Rounding:
    """How far a correct solver may stray from a law in double precision, and fits standardised by that law."""

    @property
    def law(self) -> Law:
        raise NotImplementedError

    @property
    def doubtful(self) -> Array:
        """(designs, path): where double precision cannot say what the law is."""
        raise NotImplementedError

    @property
    def unresolved(self) -> Array:
        """Where directions that rounding hides carry a noticeable share of the variance."""
        raise NotImplementedError

    @property
    def resolved(self) -> Array:
        """(…, directions): which ones can be tested."""
        raise NotImplementedError

    @property
    def slack(self) -> Array:
        """(…, directions): the rounding allowed for in each, in its standard deviations."""
        raise NotImplementedError

    @property
    def axes(self) -> Array | None:
        """Where the directions turn from one design to the next: each in fixed coordinates, as (designs, r, d)."""
        return None

    def standardise_fits(
        self, estimates: Array | None, predictions: Array | None, noise: Array | None = None
    ) -> tuple[Array, Array]:
        """Fits as independent standard normals (…, directions), which are 0 where unresolved.

        The fits come as [intercept, θ], as predictions that start with those at the test points, or as both.
        Also returns how far each lies where the law has no variance to speak of, in units of its tolerance.
        Given the `noise` (designs, responses, n), each is measured from theory's fit to it, not from the mean.
        """
        raise NotImplementedError

    def of_loss(self, loss: str) -> Array:
        """The rounding error allowed in one replicate's prediction loss."""
        raise NotImplementedError
