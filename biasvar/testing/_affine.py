"""Hold a model to a claim that is affine in y: in its fits, in its standard errors, and with sample weights.

`_mistakes` says why its fits miss the claim. The mistakes in standard errors are listed here, beside their formulas.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy import linalg, special

from biasvar._claims.estimators import ROBUST_KINDS, Claim, GeneralisedClaim, RidgeClaim
from biasvar._claims.facts import Points
from biasvar._errors import InputError
from biasvar._estimators import Batch, Designs
from biasvar._estimators.outside.probing import Places, probe
from biasvar._estimators.spec import IntervalSettings
from biasvar._schema import Array
from biasvar.testing._claim import Claimed, ClaimTrial, normal_matrix, room_for_rounding
from biasvar.testing._designs import noisy_responses, query_rows, sample_weights
from biasvar.testing._mistakes import likely_cause
from biasvar.testing._model import CodeUnderTest
from biasvar.testing._trials import (
    MAX_ROUNDING,
    Mistake,
    Trial,
    assert_passed,
    likeliest,
    stated_uncertainty,
)
from biasvar.theory._modes import ridge_alphas

# Weights slow an iterative solver down, so it gets this multiple of the tolerance.
SOLVER_ROOM = 10
PROBE_NOISE = np.ones(8)  # the noise's size in each of the responses that stand for a study's
# A row with less than this share of a residual has none to estimate its variance from.
NO_RESIDUAL = 1e-6


def assert_affine(
    model: CodeUnderTest, matrices: dict[str, Array], tolerance: float, headline: str
) -> dict[str, float]:
    """Assert that the model is affine in y, whatever its weights are. It is probed as a study would probe it."""
    __tracebackhide__ = True
    trials = []
    for name, phi in matrices.items():
        rows = query_rows(phi, between=True)[len(phi) :]
        batch = Batch(designs=Designs(phi[None]), y=noisy_responses(phi, PROBE_NOISE)[None])
        places = Places(test=Points(inputs=rows, phi=rows), shares=np.full(len(rows), 1 / len(rows)))
        (finding,) = probe(model.prepared(phi), batch, places, tolerance)[0].findings
        # Probing has made its own allowance for rounding.
        trials.append(Trial(name, phi, finding.departure, max(tolerance, finding.departure), finding.reason))
    return assert_passed(trials, headline, lambda: next(trial.remark for trial in trials if trial.remark))


def assert_matches_map(
    model: CodeUnderTest,
    claimed: Claimed,
    matrices: dict[str, Array],
    tolerance: float,
    headline: str,
    *,
    weighs: bool,
) -> dict[str, float]:
    """Assert that the model meets the claim in its fits, in any standard errors, and with weights if it `weighs`."""
    __tracebackhide__ = True
    trials = []
    for name, phi in matrices.items():
        claim = claimed.on(name, phi)
        assert isinstance(claim, Claim)
        trials.append(ClaimTrial(model, claim, claimed.sigma, name, phi, tolerance))
    errors = assert_passed(trials, headline, lambda: likely_cause(trials, claimed.given_sigma))
    # An object's `se_` follows no convention, so it counts only if the claim says what it is.
    if claimed.interval and (model.is_function or claimed.names_interval):
        _assert_standard_errors(trials, claimed.interval, headline, required=claimed.names_interval)
    if weighs:
        _assert_weighs_rows(model, trials, SOLVER_ROOM * tolerance, headline)
    return errors


def _assert_weighs_rows(
    model: CodeUnderTest, plain: Sequence[ClaimTrial], tolerance: float, headline: str
) -> None:
    """Assert that with `sample_weight` the model is `gls` with a scale of 1/√weight, on the designs of full rank.

    A model that refuses weights promises nothing, and passes.
    """
    __tracebackhide__ = True
    trials = []
    for trial in plain:
        sigma, phi = trial.sigma, trial.phi
        claim = _weighted_claim(trial, sample_weights(len(phi))) if trial.has_full_rank else None
        if claim and room_for_rounding(claim, sigma, phi) <= MAX_ROUNDING:
            trials.append(ClaimTrial(model.weighted(len(phi)), claim, sigma, trial.name, phi, tolerance))
    if not all(trial.fits.error for trial in trials):
        assert_passed(trials, f"With sample_weight, {headline}", lambda: likely_cause(trials, None))


def _weighted_claim(trial: ClaimTrial, weights: Array) -> GeneralisedClaim | None:
    """Return the claim with these weights, or None where it leaves open what weights should do."""
    claim = trial.claim
    if isinstance(claim, RidgeClaim) and claim.unit != "df":
        alphas = ridge_alphas(claim.unit, claim.values, np.ones((1, 1)), trial.sigma)[0]
    elif isinstance(claim, GeneralisedClaim) and not claim.rho and np.all(claim.scale(trial.phi) == 1):
        alphas = claim.alphas
    else:
        return None
    return GeneralisedClaim(
        intercept=claim.intercept, alphas=alphas, rho=0.0, scale=lambda inputs: weights[None] ** -0.5
    )


def _assert_standard_errors(
    trials: Sequence[ClaimTrial], interval: IntervalSettings, headline: str, *, required: bool
) -> None:
    """Assert that any standard errors and limits are right, on the designs of full rank that leave residuals."""
    __tracebackhide__ = True
    kind = interval.kind or "classical"
    if not any(stated_uncertainty(trial.fits) for trial in trials):
        if required:
            raise AssertionError(f"{headline}: it gives no standard errors, as se_, or as 'se' in a mapping.")
        return
    cases = [IntervalTrial(trial, kind, interval.level) for trial in trials if trial.has_full_rank]
    cases = [case for case in cases if case.defines(kind)]
    if required and not cases:
        raise InputError(f"designs: none has the full rank and the residuals that {kind} needs. Add 'tall'.")
    unexplained = (
        "the fit is right, but no common mistake reproduces its standard errors or limits. "
        "If they are of another kind, add 'interval': None to the claim"
    )
    headline = f"In its {kind} standard errors, {headline}"
    assert_passed(cases, headline, lambda: likeliest(_interval_mistakes(kind), cases) or unexplained)


class IntervalTrial(Trial):
    """A trial of standard errors and limits against the textbook's formulas. For `gls`, the data are whitened."""

    def __init__(self, trial: ClaimTrial, kind: str, level: float) -> None:
        self.trial, self._level = trial, level
        claim, n, columns = trial.claim, len(trial.phi), trial.phi
        self._root = np.eye(n)  # of the noise's assumed covariance
        if isinstance(claim, GeneralisedClaim):
            correlation = linalg.toeplitz(claim.rho ** np.arange(n))
            self._root = claim.scale(trial.phi)[:, None] * np.linalg.cholesky(correlation)
        if claim.intercept:
            columns = np.column_stack([np.ones(n), columns - columns.mean(axis=0)])
        basis, y = np.linalg.qr(self.whitened(columns))[0], self.whitened(trial.y.T).T
        self.squares = (y - y @ basis @ basis.T) ** 2  # of least squares' residuals
        self._left = 1 - np.sum(basis**2, axis=1)  # 1 − leverage
        # The weight of each row's variance in each coefficient's.
        self.weights = (self._root.T @ trial.coefficient_weights) ** 2
        self.n, self.dof = n, n - columns.shape[1]
        remark = "" if stated_uncertainty(trial.fits) else "no standard errors, or only NaN"
        super().__init__(trial.name, trial.phi, self.miss_as(kind), trial.allowed, remark)

    def whitened(self, columns: Array) -> Array:
        """Return the columns with the assumed correlation and scales of the noise taken out."""
        return np.asarray(linalg.solve_triangular(self._root, columns, lower=True))

    def defines(self, kind: str) -> bool:
        """Return whether the design leaves the residuals that this kind of standard error needs."""
        if kind == "posterior" and not isinstance(self.trial.claim, RidgeClaim):
            return False
        return self.dof > 0 and (kind not in ROBUST_KINDS or self._left.min() > NO_RESIDUAL)

    def se(self, kind: str) -> Array:
        """Return the standard errors of this kind, as (responses, p)."""
        noise, trial = self.squares.sum(axis=-1, keepdims=True) / self.dof, self.trial
        if kind == "classical":
            return np.sqrt(noise * self.weights.sum(axis=0))
        if kind == "posterior":
            assert isinstance(trial.claim, RidgeClaim)
            return np.sqrt(
                noise * np.linalg.inv(normal_matrix(trial.claim, trial.sigma, trial.phi)).diagonal()
            )
        inflation = {"hc0": 1, "hc1": self.n / self.dof, "hc2": 1 / self._left, "hc3": 1 / self._left**2}
        return np.sqrt(self.squares * inflation[kind] @ self.weights)

    def miss(self, se: Array, normal: bool = False) -> float:
        """Return how far the model is from these standard errors, with Student's limits or else normal ones."""
        tail = (1 - self._level) / 2
        reach = -se * (special.ndtri(tail) if normal else special.stdtrit(self.dof, tail))
        return self.trial.uncertainty_error({"se": se, "lower": reach, "upper": reach})

    def miss_as(self, kind: str) -> float:
        """Return how far the model is from standard errors of this kind, or infinity if the design has none."""
        return self.miss(self.se(kind)) if self.defines(kind) else np.inf


def _interval_mistakes(kind: str) -> Iterator[Mistake[IntervalTrial]]:
    """Yield the mistakes in standard errors that are claimed to be of this kind."""

    def gives(words: str, se: Callable[[IntervalTrial], Array]) -> Mistake[IntervalTrial]:
        return Mistake(words, lambda each: each.miss(se(each)))

    def miss_with(divisor: Callable[[IntervalTrial], int], each: IntervalTrial) -> float:
        return each.miss(each.se(kind) * np.sqrt(each.dof / divisor(each))) if divisor(each) > 0 else np.inf

    def from_own_residuals(each: IntervalTrial) -> Array:
        own = each.whitened((each.trial.y - each.trial.expected[:, : each.n]).T)
        return each.se(kind) * np.sqrt(np.sum(own**2, axis=0) / each.squares.sum(axis=-1))[:, None]

    yield Mistake(
        "the limits use the normal quantile, not Student's",
        lambda each: each.miss(each.se(kind), normal=True),
    )
    for other in ("classical", *ROBUST_KINDS, "posterior"):
        words = f"they are {other} standard errors. If that is meant, add 'interval': '{other}' to the claim"
        yield Mistake(words, partial(IntervalTrial.miss_as, kind=other))
    divisors: dict[str, Callable[[IntervalTrial], int]] = {
        "n": lambda each: each.n,
        "n − 1": lambda each: each.n - 1,
        "one more": lambda each: each.dof + 1,
        "one less": lambda each: each.dof - 1,
    }
    for name, divisor in divisors.items():
        words = f"RSS should be divided by its degrees of freedom, but is divided by {name}"
        yield Mistake(words, partial(miss_with, divisor))
    yield gives("they are variances, without the square root", lambda each: each.se(kind) ** 2)
    yield gives("σ̂ comes from the model's own residuals, not from those of least squares", from_own_residuals)
    yield gives(
        "they take σ as known, and do not estimate it",
        lambda each: each.trial.sigma * np.sqrt(each.weights.sum(axis=0)),
    )
