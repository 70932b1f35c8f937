"""From a batch to its fits: the columns that Newton's method works on, and the way back to θ.

Maximum likelihood, Firth's estimator and ridge work on the design's left singular vectors. These are orthonormal
whatever the features' scales, there are at most n of them, and ridge's penalty stays diagonal in them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from biasvar._data.loss import LogLoss
from biasvar._estimators.base import Fits, Status
from biasvar._estimators.batch import Batch
from biasvar._estimators.filters import intercepts
from biasvar._estimators.likelihood.firth import FirthLikelihood
from biasvar._estimators.likelihood.newton import Likelihood, Penalise, follow_path
from biasvar._estimators.likelihood.separation import Unpenalised
from biasvar._schema import Array

# Replicates are fitted a few at a time, so that their columns are about this many numbers.
PIECE_NUMBERS = 2**18
UNFINISHED = "Newton's method overflowed or did not converge"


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
            rss=losses,
            status=status,
            error=UNFINISHED if (status == Status.FAILED).any() else "",
        )


def _ridge(likelihood: Likelihood, alpha: Array) -> Likelihood:
    """Return ridge's objectives, which at α = 0 need not have a minimum."""
    if alpha.any():
        return replace(likelihood, l2=alpha[:, None] * likelihood.l2)
    return Unpenalised(**vars(_without_penalty(likelihood)))


def _firth(likelihood: Likelihood, alpha: Array) -> Likelihood:
    return FirthLikelihood(**vars(_without_penalty(likelihood)))


def _without_penalty(likelihood: Likelihood) -> Likelihood:
    """Return the objectives with a penalty only on the zero columns past the design's rank, to hold them at 0."""
    return replace(likelihood, l2=np.where(likelihood.columns.any(axis=-1), 0.0, 1.0))


@dataclass(frozen=True, kw_only=True)
class SmoothPath:
    """Ridge at each α, which at 0 is maximum likelihood; or else Firth's estimator."""

    loss: LogLoss
    intercept: bool
    alphas: Array
    firth: bool = False
    correct_intercept: bool = False
    sandwich: bool = False  # whether the coefficients' variances use squared residuals, and not the model's

    def fit(self, batch: Batch) -> Fits:
        spectrum = batch.designs.spectrum(self.intercept)
        weights = np.where(spectrum.s > 0, spectrum.inverse**2, 1)
        stack = Stack(self.loss, batch, spectrum.u.mT, weights, self.intercept)
        wanted = ~stack.one_class | (self.firth and not self.correct_intercept)
        solved = stack.solve(_firth if self.firth else _ridge, self.alphas, wanted)
        to_theta = spectrum.w * spectrum.inverse[:, None]
        fits = stack.fits(
            _with_refitted_intercept(stack, *solved) if self.correct_intercept else solved,
            lambda slopes: slopes @ to_theta.mT[:, None],
            spectrum.centre,
        )
        return replace(fits, unit_variance=lambda: self._variances(stack, solved[0], to_theta))

    def _variances(self, stack: Stack, found: Array, to_theta: Array) -> Array:
        """Return the estimated variance of each θ̂ⱼ, as (designs, responses, path, p).

        It is the diagonal of H⁻¹ΦᵀVΦH⁻¹, for H = ΦᵀWΦ + αI. V is W, or has the squared residuals for the sandwich.
        """
        variances = np.empty((*found.shape[:2], to_theta.shape[1]))
        to_theta = np.pad(to_theta, ((0, 0), (0, 0), (int(self.intercept), 0)))
        for point, alpha in enumerate(self.alphas):
            objective = _ridge(stack.likelihood, np.array([alpha]))
            eta = objective.combined(found[:, point]) + objective.offset
            residual, variance = self.loss.residual_and_variance(objective.y, eta)
            influence = np.linalg.solve(objective.hessian(variance), to_theta.mT).mT @ objective.columns
            variances[:, point] = np.vecdot(
                influence**2, (residual**2 if self.sandwich else variance)[:, None]
            )
        return variances.reshape(*stack.shape, *variances.shape[1:])


def _with_refitted_intercept(
    stack: Stack, found: Array, losses: Array, status: Array
) -> tuple[Array, Array, Array]:
    """Return single fits with the intercept that maximises the plain likelihood, given their slopes."""
    found, losses, status, ok = found.copy(), losses.copy(), status.copy(), status[:, 0] == Status.OK
    if ok.any():
        whole = stack.likelihood.only(ok)
        eta = whole.combined(found[ok, 0]) + whole.offset
        level = replace(whole, columns=whole.columns[:1, :1], offset=eta, l2=np.zeros((1, 1)))
        zeros = np.zeros((len(eta), 1))
        shift, losses[ok], status[ok] = follow_path(level, lambda same, _: same, zeros, zeros)
        found[ok, :, 0] += shift[..., 0]
    return found, losses, status
