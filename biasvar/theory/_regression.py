"""The regression that an estimator's intervals are made from, on a fixed design.

Every standard error is a weighted sum of least squares' squared residuals, so `_intervals` needs their law beside
that of the estimate. For `gls` both are those of the whitened data.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import solve_banded

from biasvar._claims import Claim, Conditions, GeneralisedClaim, RidgeClaim, TrueCoefficients
from biasvar._lazy import lazy
from biasvar._schema import Array
from biasvar.theory._directions import directions
from biasvar.theory._law import UNIT
from biasvar.theory._laws import AffineTheory
from biasvar.theory._modal_law import ModalLaw
from biasvar.theory._quadratic_forms import SumOfSquares
from biasvar.theory._rounding import ModalRounding
from biasvar.theory._weights import Whitener

# An eigenvalue below this share of the largest is rounding.
FLAT = 1e-14


@dataclass(frozen=True, kw_only=True)
class Residuals:
    """The law of the residuals e = (I − uuᵀ)y, where the columns of u start with the estimator's modes."""

    u: Array  # (n, r), orthonormal but for columns of zeros
    mean: Array  # of e
    white_variance: float | None  # σ², if Cov ε = σ²I
    noise_variances: Array  # the diagonal of Ω = Cov ε
    noise_times: Callable[[Array], Array]  # Ω·columns

    @classmethod
    def of(cls, law: ModalLaw) -> "Residuals":
        facts, u = law.facts, law.u[0]
        sd = facts.noise.sigma * (np.ones(facts.n) if law.given.scale is None else law.given.scale[0])
        return cls(
            u=u,
            mean=law.outside[0] - u @ law.outside_scores[0],
            white_variance=facts.noise.sigma**2 if facts.noise.white else None,
            noise_variances=sd**2,
            noise_times=partial(covariance_times, sd, facts.noise.rho),
        )

    @property
    def dof(self) -> int:
        """The residual degrees of freedom, n less the rank."""
        return len(self.u) - int(self.u.any(axis=0).sum())

    @lazy
    def leverages(self) -> Array:
        """The diagonal of the hat matrix uuᵀ."""
        return np.vecdot(self.u, self.u)

    @lazy
    def mean_squares(self) -> Array:
        """The mean E eᵢ² of each squared residual."""
        pulled = self.noise_times(self.u)
        fitted = np.vecdot(self.u @ (self.u.T @ pulled) - 2 * pulled, self.u)
        return np.maximum(self.noise_variances + fitted, 0) + self.mean**2

    @lazy
    def _covariances(self) -> tuple[Array, Array]:
        """Cov e, and Cov(ξ, e)."""
        with_noise = self.noise_times(np.eye(len(self.u)) - self.u @ self.u.T)
        with_modes = self.u.T @ with_noise
        return with_noise - self.u @ with_modes, with_modes

    def sum_of_squares(self, weights: Array | None = None) -> tuple[SumOfSquares, Array | None]:
        """Return the law of Σ weightᵢeᵢ², and any covariances (r, terms) of ξ = uᵀε with its standard normals."""
        if weights is None and self.white_variance:
            sd, shift = np.sqrt([self.white_variance]), np.sqrt([self.mean @ self.mean])
            return SumOfSquares(sd=sd, shift=shift, count=np.array([float(self.dof)])), None
        root = np.ones(len(self.u)) if weights is None else np.sqrt(weights)
        covariance, with_modes = self._covariances
        variances, axes = np.linalg.eigh(root[:, None] * covariance * root)
        varies = variances > FLAT * variances[-1]
        sd = np.sqrt(np.where(varies, variances, 0))
        squares = SumOfSquares(sd=sd, shift=(root * self.mean) @ axes, count=np.ones(len(sd)))
        if self.white_variance:
            return squares, None
        return squares, (with_modes * root) @ axes / np.where(varies, sd, np.inf)


def covariance_times(sd: Array, rho: float, columns: Array) -> Array:
    """Return Ω·columns for AR(1) noise with these standard deviations, by its tridiagonal inverse."""
    found = sd[:, None] * columns
    if rho:
        bands = np.outer([-rho, 1 + rho**2, -rho], np.ones(len(sd)))
        bands[1, [0, -1]] = 1
        found = (1 - rho**2) * solve_banded((1, 1), bands, found, check_finite=False)
    return sd[:, None] * found


def coefficient_error(rounding: ModalRounding) -> Array:
    """Return how far rounding may move each coefficient, as (designs, path, p), or ∞ if the law is in doubt."""
    law = rounding.law
    error = rounding.tolerance @ np.abs(law.basis[:, 1:]).mT
    error += 2 * np.abs(law.mean - law.reference - law.bias)[..., 1:]  # theory's own
    return np.where(rounding.doubtful[..., None], np.inf, error)


@dataclass(frozen=True, kw_only=True)
class Regression:
    """The joint law of an estimate and the residuals. Arrays are (path, p)."""

    law: ModalLaw  # for the design, the modes and the mean estimate; `residuals` knows the noise
    residuals: Residuals
    truth: Array  # (p,)
    bias: Array
    # What rounding may add to each coefficient, and to the length of the residuals.
    error: Array
    residual_error: float

    @classmethod
    def of(cls, claim: Claim, theory: AffineTheory) -> "Regression":
        if isinstance(claim, GeneralisedClaim):
            return _whitened(claim, theory)
        rounding = theory.fixed.modal_rounding(claim)
        law, truth = rounding.law, theory.facts.truth.targets(claim.intercept)
        return cls(
            law=law,
            residuals=Residuals.of(law),
            truth=truth,
            bias=law.bias[0, :, 1:] + (law.reference[1:] - truth),
            error=coefficient_error(rounding)[0],
            residual_error=_residual_error(law, law.reference[1:]),
        )


def _residual_error(law: ModalLaw, truth: Array) -> float:
    """Return the rounding in ‖e‖. The residuals are what is left when terms of the signal's size cancel."""
    return float(10 * UNIT * (np.linalg.norm(law.given.mean) + law.design.norms[0] @ np.abs(truth)))


def _whitened(claim: GeneralisedClaim, theory: AffineTheory) -> Regression:
    """Return `gls` as ridge on the whitened columns, less their part along a free intercept's."""
    facts, given = theory.facts, theory.facts.fixed
    assert given
    assumed = claim.scale(given.inputs)
    whitener, raw = Whitener(assumed, claim.rho), np.dstack([given.phi, given.mean])
    if claim.intercept and facts.constant:
        raw[..., facts.constant.column] = 0
    level = np.zeros((facts.n, 1))
    if claim.intercept:
        level = whitener.times(np.ones((1, facts.n, 1)))[0]
        level /= np.linalg.norm(level)
    centred = raw - raw.mean(axis=1, keepdims=True) if claim.intercept else raw
    white = whitener.times(centred)
    white -= level @ (level.T @ white)

    plain = Conditions(inputs=given.inputs, phi=white[..., :-1], mean=white[..., -1])
    law = ModalLaw(
        facts=replace(
            facts, truth=TrueCoefficients(p=facts.p), noise=replace(facts.noise, rho=0.0, scaled=False)
        ),
        given=plain,
        root=theory.root,
        design=directions(plain.phi),
        claim=RidgeClaim(
            intercept=False, normal_equations=claim.normal_equations, unit="alpha", values=claim.alphas
        ),
    )
    sd = facts.noise.sigma * (np.ones(facts.n) if given.scale is None else given.scale[0])
    truth, true_noise = facts.truth.targets(claim.intercept), partial(covariance_times, sd, facts.noise.rho)
    relative = sd / assumed[0]
    residuals = Residuals(
        u=np.hstack([law.u[0], level]),
        mean=law.outside[0] - law.u[0] @ law.outside_scores[0],
        white_variance=_white_variance(relative) if claim.rho == facts.noise.rho else None,
        noise_variances=_whitened_variances(relative, facts.noise.rho, claim.rho),
        noise_times=lambda columns: whitener.times(
            true_noise(whitener.transposed_times(columns[None])[0])[None]
        )[0],
    )
    # Whitening loses digits, and so does an offset that centring takes out.
    spreads = np.linalg.norm(centred[0], axis=0) + np.r_[np.zeros(facts.p), np.linalg.norm(sd)]
    loss = whitener.condition * np.nanmax(np.linalg.norm(raw[0], axis=0) / spreads, initial=1)
    error = loss * coefficient_error(ModalRounding(law))[0]
    return Regression(
        law=law,
        residuals=residuals,
        truth=truth,
        bias=law.mean[0, :, 1:] - truth,
        error=np.where(theory.fixed.rounding(claim).doubtful[0, :, None], np.inf, error),
        residual_error=loss.item() * _residual_error(law, truth),
    )


def _white_variance(relative: Array) -> float | None:
    """Return the variance of the whitened noise, if the assumed scale is right up to a factor."""
    return float(relative[0] ** 2) if np.ptp(relative) <= 1e-13 * relative[0] else None


def _whitened_variances(relative: Array, rho: float, assumed_rho: float) -> Array:
    """Return each whitened error's variance. Whitening takes from each row the assumed share of the next."""
    own, following = relative[:-1], assumed_rho * relative[1:]
    return np.r_[
        (own**2 + following**2 - 2 * rho * own * following) / (1 - assumed_rho**2), relative[-1] ** 2
    ]
