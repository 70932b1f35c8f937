"""The exact coverage, rejection rate and width of an affine estimator's intervals.

An interval θ̂ⱼ ± q·se holds a value v when (θ̂ⱼ − v)² ≤ q²·se². On a fixed design under Gaussian noise, the left
side is a squared normal and the right a sum of them, and `_quadratic_forms` gives that chance. On a random design
only the textbook case is known. Arrays are (path, p).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from biasvar._claims import Claim, Facts, RidgeClaim, SmootherClaim
from biasvar._claims.estimators import ROBUST_KINDS, IntervalStatement
from biasvar._lazy import lazy
from biasvar._results.variables import Note
from biasvar._schema import Array
from biasvar.theory._directions import ZERO
from biasvar.theory._law import path_slices
from biasvar.theory._laws import AffineTheory
from biasvar.theory._modes import ridge_alphas
from biasvar.theory._quadratic_forms import NEVER, SumOfSquares, chance_within
from biasvar.theory._random import known_on_random_designs, unpenalised
from biasvar.theory._regression import Regression

WHOLE = 1 - 1e-10  # a leverage, or a share of a coefficient's axis, above this is 1
TRACE = 1e-16  # a smaller share of a coefficient's aᵀa is rounding
# Where a rate needs n × n eigendecompositions, it is given up to this n, and this n³ times their number.
MAX_ROWS, MAX_WORK = 3000, 5e10


@dataclass(frozen=True, kw_only=True)
class Rate:
    """The chance that an interval holds some value."""

    chance: Array
    blur: Array  # how far rounding may move the interval, in standard deviations, where that matters


class IntervalLaw:
    """The law of intervals with se² = scale·Σ weightᵢeᵢ², for least squares' residuals e.

    The robust kinds have weights for each coefficient. The other kinds weigh all residuals alike.
    """

    def __init__(self, statement: IntervalStatement, regression: Regression) -> None:
        self._kind, self._regression = statement.kind, regression
        self._law, self._residuals = regression.law, regression.residuals
        self._basis, self._gains = self._law.basis[0, 1:], self._law.gains[0]
        self._mean, self._bias = self._law.mean[0, :, 1:], regression.bias
        # t² is F(1, m), so q²/(m + q²) is a beta variable's quantile.
        m, miss = self._residuals.dof, 1 - statement.level
        self._q2 = m * special.betainccinv(0.5, m / 2, miss) / special.betaincinv(m / 2, 0.5, miss)

    @property
    def too_large(self) -> bool:
        """Whether the rates would take too long."""
        n, robust = len(self._residuals.u), self._kind in ROBUST_KINDS
        if self._residuals.white_variance and not robust:
            return False
        return n > MAX_ROWS or n**3 * (self._law.design.slopes.sum() if robust else 1) > MAX_WORK

    @lazy
    def _identified(self) -> Array:
        """A mask of the coefficients whose axis lies in the design's row space. Only those have an interval."""
        design = self._law.design
        if design.full_rank[0]:
            return design.slopes
        rank = np.count_nonzero(design.s)
        rows = (design.s[0] * design.w[0])[:, :rank].T
        lengths = np.sqrt((rows**2).sum(axis=0))
        lengths[lengths <= ZERO * design.norms[0]] = np.inf
        return (np.linalg.svd(rows / lengths, full_matrices=False).Vh ** 2).sum(axis=0) > WHOLE

    @lazy
    def _weights(self) -> Array:
        """The robust weights Aⱼᵢ²/(1 − hᵢ)ᵏ for θ̂ = Ay and leverages h, as (p, n).

        k is 1 for HC2, 2 for HC3, and otherwise 0. They are NaN where a leverage of 1 leaves a coefficient without any.
        """
        residuals = self._residuals
        shares = ((self._basis * self._gains[0]) @ residuals.u.T) ** 2
        free = residuals.leverages < WHOLE
        power = {"hc2": 1, "hc3": 2}.get(self._kind or "", 0)
        weights = np.zeros_like(shares)
        weights[:, free] = shares[:, free] / (1 - residuals.leverages[free]) ** power
        if self._kind == "hc1":
            weights *= len(free) / residuals.dof
        on_free, on_rest = shares[:, free].sum(axis=1), shares[:, ~free].sum(axis=1)
        weights[on_rest > TRACE * on_free if power else on_free < TRACE * on_rest] = np.nan
        return weights

    @lazy
    def _scale(self) -> Array:
        """The factor before Σ weightᵢeᵢ² in se², or NaN where there is no interval."""
        if self._kind in ROBUST_KINDS:
            return np.where(self._identified & ~np.isnan(self._weights[:, 0]), 1, np.nan)[None]
        if self._kind == "classical":
            return np.where(self._identified, self._gains**2 @ self._basis.T**2, np.nan) / self._residuals.dof
        claim, design = self._law.claim, self._law.design
        assert isinstance(claim, RidgeClaim)
        # (G + αI)⁻¹ is f/s² along each direction, and 1/α on the null space.
        inverse = (self._law.modes.kept[0] / np.where(design.s > 0, design.s, 1) ** 2) @ design.w[0].T ** 2
        alpha = ridge_alphas(claim.unit, claim.values, design.s, self._law.facts.noise.sigma).T
        null = (1 - np.vecdot(design.w, design.w)) / np.where((alpha > 0) & design.slopes, alpha, np.nan)
        return (inverse + np.where(self._identified, 0, null)) / self._residuals.dof

    @lazy
    def model_se(self) -> Array:
        """The root mean square √(E se²), whatever the noise's distribution."""
        squares = self._residuals.mean_squares
        total = self._weights @ squares if self._kind in ROBUST_KINDS else squares.sum()
        return np.sqrt(self._scale * total)

    def under_gaussian_noise(self, sd: Array) -> tuple[Array, dict[str, Rate]]:
        """Return the mean width, and the chances of holding θ₀, 0 and E θ̂. `sd` is that of the estimates."""
        gaps = np.array([self._bias, self._mean, np.zeros_like(self._bias)])
        width, chances = np.full(sd.shape, np.nan), np.full(gaps.shape, np.nan)
        for columns, squares, with_modes in self._sums_of_squares():
            width[:, columns] = 2 * np.sqrt(self._q2 * self._scale[:, columns]) * squares.mean_root()
            numbers = 8 * len(columns) * max(len(squares.sd), self._basis.shape[1])
            for points in path_slices(len(sd), numbers):
                own_sd = sd[points, columns].reshape(-1, 1)
                factor = self._q2 * self._scale[points, columns].reshape(-1, 1) / own_sd**2
                loadings = None
                if with_modes is not None:
                    on_modes = (self._gains[points, None] * self._basis[columns]).reshape(len(own_sd), -1)
                    loadings = np.tile(on_modes @ with_modes[: on_modes.shape[1]] / own_sd, (len(gaps), 1))
                standardised = gaps[:, points, columns] / sd[points, columns]
                found = chance_within(
                    squares, np.tile(factor[:, 0], len(gaps)), standardised.ravel(), loadings
                )
                chances[:, points, columns] = found.reshape(standardised.shape)
        targets = {"truth": self._regression.truth, "zero": np.zeros(1), "mean": None}
        return width, {
            name: self._rate(chance, gap, target, sd)
            for (name, target), chance, gap in zip(targets.items(), chances, gaps, strict=True)
        }

    def _sums_of_squares(self) -> Iterator[tuple[Array, SumOfSquares, Array | None]]:
        """Yield the coefficients that share a sum Σ weightᵢeᵢ², its law, and its covariances with the modes."""
        columns = np.flatnonzero(~np.isnan(self._scale).all(axis=0))
        if self._kind in ROBUST_KINDS:
            for column in columns:
                yield np.array([column]), *self._residuals.sum_of_squares(self._weights[column])
        elif len(columns):
            yield columns, *self._residuals.sum_of_squares()

    def _rate(self, chance: Array, gap: Array, target: Array | None, sd: Array) -> Rate:
        """Return the chance, settled where the interval is out of reach or a point, and NaN if rounding decides."""
        error = self._regression.error
        heaviest = self._weights.max(axis=1) if self._kind in ROBUST_KINDS else 1
        se_error = np.sqrt(self._scale * heaviest) * self._regression.residual_error
        far = np.abs(gap) > NEVER * (error + sd + np.sqrt(self._q2) * (self.model_se + se_error))
        # A standard error's own standard deviation is about its size over √m.
        blur = error / sd + se_error * np.sqrt(self._residuals.dof) / self.model_se
        chance, blur = np.where(far, 0, chance), np.where(far, 0, blur)
        # A fit that is 0 whatever the data has the interval [0, 0].
        nothing = ~(self._law.modes.kept[0].any(axis=1) | self._mean.any(axis=1))
        chance[nothing], blur[nothing] = 1 if target is None else target == 0, 0
        known = (blur < 1) & ~np.isnan(self._scale)
        return Rate(chance=np.where(known, chance, np.nan), blur=np.where(np.isnan(self._scale), 0, blur))


# Beside a rate's own name: how far rounding may move the estimate, in its standard deviations.
BLUR = "{} blur"


def why_no_rates(statement: IntervalStatement, claim: Claim | None, theory: AffineTheory) -> str:
    """Return what keeps theory from knowing any coverage or rejection rate, or "" if nothing does."""
    facts = theory.facts
    if not facts.truth.has_targets:
        return "the truth has no θ₀ in these features, so the intervals have nothing to cover"
    if statement.naive:
        return "the interval is naive: its estimator is tuned, selects, or is otherwise not affine in y"
    if claim is None or statement.kind is None:
        return "the intervals are the function's own; with a claim and an interval kind they would be checked"
    if not claim.is_linear_model:
        return "a claim to be affine does not say how the standard errors are made"
    if not facts.noise.gaussian:
        return "coverage is known exactly only under Gaussian noise"
    if facts.fixed is None:
        if _exact_given_each_design(statement, claim, facts).any():
            return ""
        return (
            "on a random design, only least squares' classical interval in a true model has a known coverage"
        )
    if IntervalLaw(statement, Regression.of(claim, theory)).too_large:
        return (
            f"the exact rates would take too long: they are given up to n = {MAX_ROWS:,}, "
            f"and for robust kinds up to p·n³ = {MAX_WORK:.0e}"
        )
    return ""


def interval_values(
    statement: IntervalStatement, claim: Claim | None, theory: AffineTheory
) -> dict[str, Array]:
    """Return the exact values of an estimator's interval metrics, as far as they are known."""
    if (
        claim is None
        or statement.kind is None
        or not theory.facts.truth.has_targets
        or not claim.is_linear_model
    ):
        return {}
    with np.errstate(all="ignore"):
        if theory.facts.fixed:
            return _on_a_fixed_design(statement, claim, theory)
        return _on_random_designs(statement, claim, theory)


def _on_a_fixed_design(statement: IntervalStatement, claim: Claim, theory: AffineTheory) -> dict[str, Array]:
    law = IntervalLaw(statement, Regression.of(claim, theory))
    sd = np.sqrt(theory.fixed.law(claim).exact_values(with_covariance=False)["coef_variance"])
    values = {"model_se": law.model_se, "se_error": np.where(law.model_se == sd, 0, law.model_se / sd - 1)}
    if why_no_rates(statement, claim, theory):
        return values
    width, holds = law.under_gaussian_noise(sd)
    return values | {
        "width": width,
        "coverage": holds["truth"].chance,
        "coverage_debiased": holds["mean"].chance,
        "rejection": 1 - holds["zero"].chance,
        BLUR.format("coverage"): holds["truth"].blur,
        BLUR.format("rejection"): holds["zero"].blur,
    }


def _exact_given_each_design(statement: IntervalStatement, claim: Claim, facts: Facts) -> Array:
    """Return a mask of where the interval is the textbook's: least squares, white noise and a true model."""
    true_model = facts.truth.theta is not None and (claim.intercept or not facts.truth.intercept)
    textbook = statement.kind in ("classical", "posterior") and facts.noise.white and true_model
    return unpenalised(facts, claim) & (textbook and not isinstance(claim, SmootherClaim))


def _on_random_designs(statement: IntervalStatement, claim: Claim, theory: AffineTheory) -> dict[str, Array]:
    """Return the textbook interval's values. It has its level given each design, and so over all of them."""
    facts = theory.facts
    plain = _exact_given_each_design(statement, claim, facts)
    if not plain.any():
        return {}
    one = np.where(plain[:, None], np.ones(facts.p), np.nan)
    values = {}
    # Given each design, se² is unbiased for the variance of an unbiased estimate.
    known = known_on_random_designs(facts, claim, theory.root, np.full(len(plain), Note.NONE))
    if (variance := known.values.get("coef_variance")) is not None:
        values = {"model_se": one * np.sqrt(variance), "se_error": one * 0 * variance}
    if not facts.noise.gaussian:
        return values
    null = np.where(facts.truth.reference(claim.intercept)[1:] == 0, one, np.nan)
    level = statement.level
    return values | {
        "coverage": level * one,
        "coverage_debiased": level * one,
        "rejection": (1 - level) * null,
    }
