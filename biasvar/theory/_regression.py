"""The regression that an estimator's intervals are made from. For `gls` it is that of the whitened data."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from biasvar._claims import Claim, Conditions, GeneralisedClaim, RidgeClaim
from biasvar._schema import Array
from biasvar.theory._directions import directions
from biasvar.theory._generalised import _Precision
from biasvar.theory._law import UNIT
from biasvar.theory._modal_law import ModalLaw
from biasvar.theory._modal_rounding import ModalRounding
from biasvar.theory._residuals import Residuals, covariance_times

if TYPE_CHECKING:
    from biasvar.theory._theory import Theory


def coefficient_error(rounding: ModalRounding) -> Array:
    """How far rounding may move each coefficient, as (designs, path, p). Infinite where the law is in doubt."""
    law = rounding.law
    error = rounding.tolerance @ np.abs(law.basis[:, 1:]).mT
    error += 2 * np.abs(law.mean - law.reference - law.bias)[..., 1:]  # theory's own
    return np.where(rounding.doubtful[..., None], np.inf, error)


@dataclass(frozen=True, kw_only=True)
class Regression:
    """On a fixed design. Arrays are (path, p)."""

    law: ModalLaw  # for the design, the modes and the mean estimate; `residuals` knows the noise
    residuals: Residuals
    truth: Array  # (p,)
    bias: Array
    # What rounding may add to each coefficient, and to the length of the residuals.
    error: Array
    residual_error: float

    @classmethod
    def of(cls, claim: Claim, theory: "Theory") -> "Regression":
        if isinstance(claim, GeneralisedClaim):
            return _whitened(claim, theory)
        rounding = theory.fixed.modal_rounding(claim)
        law, truth = rounding.law, theory.facts.targets(claim.intercept)
        return cls(
            law=law,
            residuals=Residuals.of(law),
            truth=truth,
            bias=law.bias[0, :, 1:] + (law.reference[1:] - truth),
            error=coefficient_error(rounding)[0],
            residual_error=_residual_error(law, law.reference[1:]),
        )


def _residual_error(law: ModalLaw, truth: Array) -> float:
    """The residuals are what is left when terms of the signal's size cancel."""
    return float(10 * UNIT * (np.linalg.norm(law.given.mean) + law.design.norms[0] @ np.abs(truth)))


def _whitened(claim: GeneralisedClaim, theory: "Theory") -> Regression:
    """Ridge on the whitened columns, less their part along a free intercept's."""
    facts, given = theory.facts, theory.facts.fixed
    assert given
    assumed = claim.scale(given.inputs)
    precision, raw = _Precision(assumed, claim.rho), np.dstack([given.phi, given.mean])
    if claim.intercept and facts.constant:
        raw[..., facts.constant.column] = 0
    level = np.zeros((facts.n, 1))
    if claim.intercept:
        level = precision.times(np.ones((1, facts.n, 1)))[0]
        level /= np.linalg.norm(level)
    centred = raw - raw.mean(axis=1, keepdims=True) if claim.intercept else raw
    white = precision.times(centred)
    white -= level @ (level.T @ white)

    plain = Conditions(inputs=given.inputs, phi=white[..., :-1], mean=white[..., -1])
    law = ModalLaw(
        facts=replace(facts, theta=None, intercept=0.0, constant=None, noise_rho=0.0, scaled_noise=False),
        given=plain,
        root=theory.root,
        design=directions(plain.phi),
        claim=RidgeClaim(
            intercept=False, normal_equations=claim.normal_equations, unit="alpha", values=claim.alphas
        ),
    )
    sd = facts.sigma * (np.ones(facts.n) if given.scale is None else given.scale[0])
    truth, true_noise = facts.targets(claim.intercept), partial(covariance_times, sd, facts.noise_rho)
    relative = sd / assumed[0]
    residuals = Residuals(
        u=np.hstack([law.u[0], level]),
        mean=law.outside[0] - law.u[0] @ law.outside_scores[0],
        white_variance=_white_variance(relative) if claim.rho == facts.noise_rho else None,
        noise_variances=_whitened_variances(relative, facts.noise_rho, claim.rho),
        noise_times=lambda columns: precision.times(
            true_noise(precision.transposed_times(columns[None])[0])[None]
        )[0],
    )
    # Whitening loses digits, and so does an offset that centring takes out.
    spreads = np.linalg.norm(centred[0], axis=0) + np.r_[np.zeros(facts.p), np.linalg.norm(sd)]
    loss = precision.condition * np.nanmax(np.linalg.norm(raw[0], axis=0) / spreads, initial=1)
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
    """That of the whitened noise, if the assumed scale is right up to a factor."""
    return float(relative[0] ** 2) if np.ptp(relative) <= 1e-13 * relative[0] else None


def _whitened_variances(relative: Array, rho: float, assumed_rho: float) -> Array:
    """Whitening takes from each row the assumed share of the next."""
    own, following = relative[:-1], assumed_rho * relative[1:]
    return np.r_[
        (own**2 + following**2 - 2 * rho * own * following) / (1 - assumed_rho**2), relative[-1] ** 2
    ]
