"""What the checks and the results may ask of an affine estimator's exact law, whatever its kind.

If θ̂ = Ay + c, and y has mean μ and covariance Ω, then θ̂ has mean Aμ + c and covariance AΩAᵀ. There are two ways
to hold that law: by independent modes (`_modal_law`), and by a smoother's weights (`_smoother_law`).

Arrays lead with (designs, responses, path). The second axis is 1 unless the noise's law differs by response.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from biasvar._claims.estimators import Claim
from biasvar._claims.facts import Conditions, Facts, TruePoints
from biasvar._schema import Array

# How many numbers a piece of work may hold at once.
MATRIX_NUMBERS = 2**19

# One rounding unit: the relative error that a few operations leave in a number.
UNIT = 8 * np.finfo(float).eps
# Below this condition number a solver may go through ΦᵀΦ.
GRAM_CONDITION = 200.0
# A direction is resolved while rounding stays below this share of its standard deviation.
RESOLVED = 0.01
# Where there is no variance to hide behind, a first-order bound needs room: real faults exceed it by far more.
STRAY_MARGIN = 100.0


def dot(first: Array, second: Array) -> Array:
    """Return Σᵢ firstᵢ·secondᵢ over the last axis. `np.vecdot` takes twice as long on many short vectors."""
    return np.asarray(np.einsum("...i,...i->...", first, second))


def path_slices(points: int, numbers_per_point: int) -> Iterator[slice]:
    """Yield pieces of a path whose matrices fit in the cache, or one point at a time."""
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

    facts: Facts
    claim: Claim
    root: Array  # see `Theory.root`

    @property
    def metrics(self) -> dict[str, Array]:
        """The exact value of each metric that is one number, given each design and any mixing of the noise."""
        raise NotImplementedError

    @property
    def hat_trace(self) -> Array:
        """The trace of S, where the fitted values are S·y + c, as (designs, path)."""
        raise NotImplementedError

    @property
    def unknown(self) -> Array:
        """A mask (designs, path) of where rounding leaves no digit of the exact values to show."""
        return np.zeros(self.hat_trace.shape, dtype=bool)

    def bias_vectors(self, loss: str) -> Array:
        """Return the bias as (designs, path, d), in coordinates where the loss's bias² is its squared length."""
        raise NotImplementedError

    def loss_sd(self, loss: str) -> Array:
        """Return the standard deviation of one replicate's loss."""
        raise NotImplementedError

    def prediction_loss(self, noise: Array) -> Array:
        """Return the prediction loss of the fit to each design's own noise (designs, n), as (designs, path)."""
        raise NotImplementedError

    # The rest is for a fixed design.

    def exact_values(self, with_covariance: bool) -> dict[str, Array]:
        """Return every metric that is known, along the path."""
        raise NotImplementedError

    def loss_spectrum(self, loss: str) -> tuple[Array, Array]:
        """Return a and b, each (path, r), for which the loss is a constant + Σ aᵢzᵢ² + bᵢzᵢ with z ~ N(0, I)."""
        raise NotImplementedError

    def pointwise(self, curve: TruePoints) -> tuple[Array, Array]:
        """Return the bias and the variance of predictions along the problem's curve, each as (path, points)."""
        raise NotImplementedError

    def by_direction(self) -> ByDirection | None:
        """Return what the estimator does along each singular direction, or None unless it filters those."""
        return None


class Rounding:
    """How far a correct solver may stray from a law in double precision, and fits standardised by that law.

    A fit is tested along some independent directions: its modes, or a smoother's readings. A direction is resolved
    if its standard deviation is far above rounding. There the fit is a standard normal, and elsewhere it is held to
    a tolerance.
    """

    law: Law

    @property
    def doubtful(self) -> Array:
        """A mask (designs, path) of where double precision cannot say what the law is."""
        raise NotImplementedError

    @property
    def unresolved(self) -> Array:
        """A mask of where the directions that rounding hides carry a noticeable share of the variance."""
        raise NotImplementedError

    @property
    def resolved(self) -> Array:
        """A mask (…, directions) of those whose standard deviation is far above rounding, and can be tested."""
        raise NotImplementedError

    @property
    def slack(self) -> Array:
        """The rounding allowed for in each direction, in its standard deviations, as (…, directions)."""
        raise NotImplementedError

    @property
    def axes(self) -> Array | None:
        """Each direction in fixed coordinates, as (designs, r, d), if the directions turn with the design."""
        return None

    def standardise_fits(
        self, estimates: Array | None, predictions: Array | None, noise: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the fits as independent standard normals (…, directions), which are 0 where unresolved.

        The fits come as [intercept, θ], as predictions that start with those at the test points, or as both.
        Also returns how far each lies where the law has no variance to speak of, in units of its tolerance.
        Given the `noise` (designs, responses, n), each is measured from theory's fit to it, not from the mean.
        """
        raise NotImplementedError

    def of_loss(self, loss: str) -> Array:
        """Return the rounding error allowed in one replicate's loss."""
        raise NotImplementedError
