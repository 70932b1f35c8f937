"""The entries `mle` and `firth`, and what `ridge` becomes for binomial and Poisson responses.

All three are fitted on the design's left singular vectors. These are orthonormal whatever the features' scales, there
are at most n of them, and ridge's penalty stays diagonal in them.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from biasvar._claims.estimators import LikelihoodOptimum
from biasvar._data.loss import LogLoss
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Execution, Fits, PreparedEstimator, Search, Status
from biasvar._estimators.batch import Batch
from biasvar._estimators.filters import MARGIN, log_grid, penalised_df
from biasvar._estimators.least_squares import OLS
from biasvar._estimators.likelihood.firth import FirthLikelihood
from biasvar._estimators.likelihood.newton import Likelihood, Stack, follow_path, null_fit
from biasvar._estimators.likelihood.separation import Unpenalised
from biasvar._estimators.spec import CLAIM_TOLERANCE, LinearEstimator, settings_of
from biasvar._schema import Array

STEPS_PER_FIT = 4  # roughly, for the estimate of the cost


class MaximumLikelihood(LinearEstimator):
    """θ maximises the likelihood, and has the least norm where many do. Under Gaussian noise, that is `ols`."""

    kind: Literal["mle"]
    fits_any_family = True

    def prepare(self, context: Context) -> PreparedEstimator:
        if context.loss.is_quadratic:
            return OLS(kind="ols", intercept=self.intercept).prepare(context)
        return _prepared(self, context, "none", np.zeros(1))


class Firth(LinearEstimator):
    """θ minimises −ℓ − ½ log det ΦᵀWΦ, which removes the first-order bias, and always has a minimum.

    W holds the responses' variances. The second term pulls the probabilities of rare events towards ½.
    """

    kind: Literal["firth"]
    correct_intercept: bool = False
    """Whether to undo that pull on average, by refitting the intercept alone by maximum likelihood."""
    fits_any_family = True

    def prepare(self, context: Context) -> PreparedEstimator:
        if context.loss.is_quadratic:
            raise SettingError(
                "kind", "firth is for family: binomial or poisson. Set the family, or use ols."
            )
        if self.correct_intercept and not self.frees_intercept(context):
            raise SettingError("correct_intercept", "needs an intercept to correct. Add intercept: true.")
        return _prepared(self, context, "firth", np.zeros(1), correct_intercept=self.correct_intercept)


def prepare_ridge(
    spec: LinearEstimator, context: Context, unit: str, given: Array | None
) -> PreparedEstimator:
    """Return the estimator that minimises −ℓ + α‖θ‖²/2. The dispersion is 1, so λ is α, and `unit` only names it."""
    alphas = _default_alphas(context, spec.frees_intercept(context)) if given is None else given
    prepared = _prepared(spec, context, "ridge", alphas)
    search = Search(flexibility=-alphas)
    if given is None:
        search = replace(search, extent=(alphas[0], alphas[-1]))
    return replace(prepared, path=dict.fromkeys((unit, "lam", "alpha"), alphas), search=search)


def _default_alphas(context: Context, intercept: bool) -> Array:
    """Return a logarithmic grid of α across the eigenvalues of ΦᵀWΦ, with the weights of a fit without slopes."""
    if context.trial is None:
        raise SettingError("alpha", "is missing. Give the penalty, or the grid, that the model uses.")
    assert isinstance(context.loss, LogLoss)
    weight = max(null_fit(context.loss, context.trial, intercept)[1].mean(), 1 / context.n)
    return log_grid(*alpha_range(context.singular_values(intercept), weight))


def alpha_range(s: Array, weight: float) -> tuple[float, float]:
    """Return the least and the greatest α worth trying, given Φ's singular values and a response's mean variance."""
    strongest, weakest = (s[0] ** 2, s[-1] ** 2) if len(s) else (1.0, 1.0)
    # A strong signal lowers the weights, and large counts leave so little noise that even 1% is much shrinkage.
    return min(weight, 1) * weakest / (10 * MARGIN), weight * strongest * MARGIN


def _prepared(
    spec: LinearEstimator,
    context: Context,
    penalty: Literal["none", "ridge", "firth"],
    alphas: Array,
    correct_intercept: bool = False,
) -> PreparedEstimator:
    """Return maximum likelihood with this penalty at each α, with the statement of what it minimises."""
    assert isinstance(context.loss, LogLoss)
    intercept, rank = spec.frees_intercept(context), min(context.n, context.p)
    path = SmoothPath(
        loss=context.loss,
        intercept=intercept,
        alphas=alphas,
        firth=penalty == "firth",
        correct_intercept=correct_intercept,
        sandwich=settings_of(spec.interval).kind == "hc0",
    )
    statement = LikelihoodOptimum(
        intercept=intercept,
        penalty=penalty,
        alphas=alphas,
        correct_intercept=correct_intercept,
        tolerance=CLAIM_TOLERANCE if context.claimed else 0.0,
    )
    per_step = context.n * (rank**2 * (rank if path.firth else 2) + 100)
    return PreparedEstimator(
        fit=path.fit,
        intercept=intercept,
        statements=(statement,),
        df=lambda batch, fits: penalised_df(batch, fits, alphas, intercept, path.loss),
        execution=Execution(operations=STEPS_PER_FIT * len(alphas) * per_step),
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
        """Return the fits. With one class and a free intercept, only Firth's uncorrected estimate exists."""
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
