"""Newton's method on a stack of penalised log-likelihoods, which are all minimised at once.

An objective, which is a `Likelihood` or a subclass, gives its value and a step. `minimise` repeats steps until they are
lost in rounding, and `follow_path` does so for one penalty after another, starting each from the fits before it.
`Stack` turns a batch into such objectives, and their solutions into fits.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import special

from biasvar._data.loss import LogLoss
from biasvar._estimators.base import Fits, Status, failed_where
from biasvar._estimators.batch import Batch
from biasvar._estimators.filters import intercepts
from biasvar._schema import Array

MAX_STEPS = 300
MAX_HALVINGS = 40
# Within this factor of the last step's size, a step that is no shorter than the one before is rounding error.
STALLED = 1e3
# This share is added to a Hessian's diagonal, so that it is never singular. It changes steps, and not the minimum.
DAMPING = 1e-14
# The start at each penalty is extrapolated from up to this many fits before it.
EXTRAPOLATED_FITS = 5
# Replicates are fitted a few at a time, so that their columns are about this many numbers.
PIECE_NUMBERS = 2**18
UNFINISHED = "Newton's method overflowed or did not converge"


@dataclass(frozen=True, kw_only=True)
class Likelihood:
    """The objectives −ℓ + Σ l2ⱼcⱼ²/2 in coefficients c, for η = offset + cᵀ·columns.

    Each array leads with the fits, or with 1 if they all share it.
    """

    loss: LogLoss
    columns: Array  # (fits, k, n)
    y: Array  # (fits, n)
    offset: Array  # (fits, n)
    l2: Array  # (fits, k)
    # A step's size is the most that it moves any η. Since |A‴| ≤ A″, one of this size is sure to lower the objective.
    safe_step: ClassVar[float] = 1.0
    # A step of this size ends the search, because the error after it is about the square of its size.
    last_step: ClassVar[float] = 1e-7

    def only(self, fits: Array) -> Self:
        """Return the objectives of the fits in this mask."""
        if fits.all():
            return self
        own = {
            name: each for name, each in vars(self).items() if getattr(each, "shape", ())[:1] == fits.shape
        }
        return replace(self, **{name: each[fits] for name, each in own.items()})

    def combined(self, coefficients: Array) -> Array:
        """Return cᵀ·columns, which is η without its offset."""
        return (coefficients[:, None] @ self.columns)[:, 0]

    def hessian(self, variance: Array) -> Array:
        """Return the second derivatives (fits, k, k), given A″(η) for each row."""
        hessian = (self.columns * variance[:, None]) @ self.columns.mT
        diagonal = np.einsum("fkk->fk", hessian)
        diagonal += DAMPING * diagonal + self.l2
        return hessian

    def value(self, coefficients: Array, eta: Array) -> Array:
        """Return each objective at these coefficients, whose η is as given."""
        return self.loss.observed(self.y, eta).sum(axis=-1) + np.vecdot(self.l2, coefficients**2) / 2

    def step(self, coefficients: Array, eta: Array) -> Array:
        """Return the move to the minimum of the objective's quadratic approximation."""
        residual, variance = self.loss.residual_and_variance(self.y, eta)
        descent = self.columns @ residual[..., None] - (self.l2 * coefficients)[..., None]
        return np.linalg.solve(self.hessian(variance), descent)[..., 0]

    def fit(self, start: Array) -> tuple[Array, Array]:
        """Return the minimising coefficients (fits, k), and each fit's status."""
        coefficients, converged = minimise(self, start)
        return coefficients, failed_where(~converged)


def minimise(objective: Likelihood, start: Array, steps: int = MAX_STEPS) -> tuple[Array, Array]:
    """Return the coefficients after at most so many steps from `start`, and which fits have converged."""
    found, converged = start.copy(), np.zeros(len(start), dtype=bool)
    running, size_before = np.arange(len(start)), np.full(len(start), np.inf)
    eta = objective.combined(start) + objective.offset
    for _ in range(steps):
        coefficients = found[running]
        step = objective.step(coefficients, eta)
        move = objective.combined(step)
        size = np.abs(move).max(axis=-1)
        if (long := size > objective.safe_step).any():
            share = _safe_share(objective.only(long), coefficients[long], eta[long], step[long], move[long])
            step[long] *= share
            move[long] *= share
        found[running] += step
        eta += move
        done = size <= objective.last_step * np.where(size < size_before, 1, STALLED)
        converged[running] = done
        going = ~done & np.isfinite(size)
        if not going.any():
            break
        objective, running, eta, size_before = objective.only(going), running[going], eta[going], size[going]
    return found, converged


def _safe_share(objective: Likelihood, coefficients: Array, eta: Array, step: Array, move: Array) -> Array:
    """Return the share (fits, 1) of each step that does not raise the objective, found by halving."""
    before = objective.value(coefficients, eta)
    # Where the curvature has all but vanished, a step is too long by more than halving would soon mend.
    share = np.minimum(1, (10 + np.abs(eta).max(axis=-1)) / np.abs(move).max(axis=-1))[:, None]
    worse = np.ones(len(share), dtype=bool)
    for _ in range(MAX_HALVINGS):
        after = objective.only(worse).value((coefficients + share * step)[worse], (eta + share * move)[worse])
        worse[worse] = ~(after <= before[worse] + 1e-13 * np.abs(before[worse]))
        if not worse.any():
            break
        share[worse] /= 2
    return share


# Makes the objectives at each fit's own α (fits,), from a likelihood whose `l2` has the columns' weights.
Penalise = Callable[[Likelihood, Array], Likelihood]


def follow_path(
    likelihood: Likelihood, penalise: Penalise, alphas: Array, start: Array
) -> tuple[Array, Array, Array]:
    """Return the coefficients (fits, path, k), −ℓ and statuses at the α (fits, path), from the largest down."""
    found = np.empty((*alphas.shape, start.shape[-1]))
    losses, status = np.empty(alphas.shape), np.empty(alphas.shape, dtype=int)
    earlier: list[Array] = []
    for point in np.argsort(-alphas.max(axis=0)):
        objective = penalise(likelihood, alphas[:, point])
        coefficients, status[:, point] = objective.fit(_extrapolated(earlier) if earlier else start)
        eta = objective.combined(coefficients) + objective.offset
        found[:, point] = coefficients
        losses[:, point] = objective.loss.observed(objective.y, eta).sum(axis=-1)
        is_ok = status[:, point, None] == Status.OK
        earlier = [np.where(is_ok, coefficients, start), *earlier[: EXTRAPOLATED_FITS - 1]]
    return found, losses, status


def _extrapolated(earlier: list[Array]) -> Array:
    """Return the next coefficients of a polynomial through the earlier ones, which have the latest first.

    It assumes an evenly spaced grid, and is only a start. A coefficient keeps its sign, or its value 0.
    """
    count, last = len(earlier), earlier[0]
    if count == 1:
        return last
    lags = np.arange(1, count + 1)
    guess = np.tensordot(-((-1.0) ** lags) * special.binom(count, lags), earlier, axes=1)
    reach = 2 * np.abs(last - earlier[1])
    guess = np.clip(guess, last - reach, last + reach)
    return np.where(guess * last > 0, guess, 0)


def null_level(loss: LogLoss, y: Array, offset: Array) -> Array:
    """Return the intercept of the fit without slopes, which is not finite if y has one class."""
    with np.errstate(divide="ignore"):
        return loss.link(y.mean(axis=-1)) - np.log(np.exp(offset).mean(axis=-1))


def null_fit(loss: LogLoss, batch: Batch, intercept: bool) -> tuple[Array, Array]:
    """Return the residuals y − μ and the variances of the fit with θ = 0, each as (designs, responses, n)."""
    offset = loss.offset(batch.designs.inputs)[:, None]
    level = null_level(loss, batch.y, offset) if intercept else np.zeros(batch.y.shape[:2])
    return loss.residual_and_variance(batch.y, offset + level[..., None])


class Stack:
    """A batch's data sets as one stack of likelihoods, in centred columns (designs, k, n) and any intercept's.

    `weights` (designs, k) are the factors on a penalty for each column.
    """

    def __init__(self, loss: LogLoss, batch: Batch, columns: Array, weights: Array, intercept: bool) -> None:
        self.shape, n = batch.y.shape[:2], batch.y.shape[-1]
        self.intercept, self.unit = intercept, 1 / np.sqrt(n)  # the intercept's column has length 1
        y, offset = batch.y.reshape(-1, n).astype(float), loss.offset(batch.designs.inputs)
        first = int(intercept)
        every_column = np.full((len(columns), first + columns.shape[1], n), self.unit)
        every_column[:, first:] = columns
        l2 = np.concatenate([np.zeros((len(weights), first)), weights], axis=1)
        self.likelihood = Likelihood(loss=loss, columns=every_column, y=y, offset=offset, l2=l2)
        self.start = np.zeros((len(y), l2.shape[1]))
        # With every y at the same limit, a free intercept runs off, whatever the penalty on the slopes.
        self.one_class = np.zeros(len(y), dtype=bool)
        if intercept:
            self.one_class = (y.max(axis=-1) == 0) | (y.min(axis=-1) == loss.largest)
            level = np.where(self.one_class, -offset.max(axis=-1), null_level(loss, y, offset))
            self.start[:, 0] = level / self.unit

    def solve(self, penalise: Penalise, alphas: Array, wanted: Array) -> tuple[Array, Array, Array]:
        """Return the coefficients, −ℓ and statuses, each led by (fits, path). Those not `wanted` have no estimate."""
        alphas = np.broadcast_to(alphas, (*self.shape, alphas.shape[-1])).reshape(len(wanted), -1)
        found = np.full((*alphas.shape, self.start.shape[-1]), np.nan)
        losses, status = np.full(alphas.shape, np.nan), np.full(alphas.shape, Status.SEPARATED)
        pieces = (np.cumsum(wanted) - 1) // max(PIECE_NUMBERS // self.likelihood.columns[0].size, 1)
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then shortened
            for number in range(pieces[-1] + 1):
                piece = wanted & (pieces == number)
                found[piece], losses[piece], status[piece] = follow_path(
                    self.likelihood.only(piece), penalise, alphas[piece], self.start[piece]
                )
        found[status != Status.OK] = losses[status != Status.OK] = np.nan
        return found, losses, status

    def fits(
        self, solved: tuple[Array, Array, Array], to_theta: Callable[[Array], Array], centre: Array
    ) -> Fits:
        """Return solutions as fits. `to_theta` turns the columns' coefficients (designs, responses, path, k) into θ."""
        found, losses, status = (each.reshape(*self.shape, *each.shape[1:]) for each in solved)
        theta = to_theta(found[..., int(self.intercept) :])
        intercept = intercepts(np.zeros(self.shape), centre, theta)
        return Fits(
            theta=theta,
            intercept=intercept + found[..., 0] * self.unit if self.intercept else intercept,
            train_loss=losses,
            status=status,
            error=UNFINISHED if (status == Status.FAILED).any() else "",
        )
