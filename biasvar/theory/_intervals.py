"""The exact coverage, rejection rate and width of an affine estimator's intervals.

An interval θ̂ⱼ ± q·se holds a value v when (θ̂ⱼ − v)² ≤ q²·se². On a fixed design under Gaussian noise, the left
side is a squared normal and the right a sum of them, and `_quadratic_forms` gives that chance. On a random design
only the textbook case is known.

Every standard error is a weighted sum of least squares' squared residuals, so `Regression` has their law beside
that of the estimate. For `gls` both are those of the whitened data. Arrays are (path, p).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special
from scipy.linalg import solve_banded

from biasvar._claims.estimators import ROBUST_KINDS, Claim, GeneralisedClaim, IntervalStatement, RidgeClaim
from biasvar._claims.facts import Conditions, Facts, TrueCoefficients
from biasvar._lazy import lazy
from biasvar._schema import Array
from biasvar.theory._law import UNIT, Rounding, path_slices
from biasvar.theory._modal_law import ModalLaw, ModeSpace
from biasvar.theory._modal_rounding import ModalRounding
from biasvar.theory._modes import modes_of, ridge_alphas
from biasvar.theory._quadratic_forms import NEVER, SumOfSquares, chance_within
from biasvar.theory._random_designs import least_squares_values
from biasvar.theory._svd import ZERO, directions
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
    def of(cls, space: ModeSpace) -> "Residuals":
        """Return the law of what these modes leave of y."""
        facts, sd = space.facts, _noise_sd(space.facts)
        return cls(
            u=space.u[0],
            mean=space.unexplained[0],
            white_variance=facts.noise.sigma**2 if facts.noise.white else None,
            noise_variances=sd**2,
            noise_times=partial(_covariance_times, sd, facts.noise.rho),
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


def _noise_sd(facts: Facts) -> Array:
    """Return the noise's standard deviation at each row of the fixed design."""
    assert facts.fixed
    return facts.noise.sigma * (np.ones(facts.n) if facts.fixed.scale is None else facts.fixed.scale[0])


def _covariance_times(sd: Array, rho: float, columns: Array) -> Array:
    """Return Ω·columns for AR(1) noise with these standard deviations, by its tridiagonal inverse."""
    found = sd[:, None] * columns
    if rho:
        bands = np.outer([-rho, 1 + rho**2, -rho], np.ones(len(sd)))
        bands[1, [0, -1]] = 1
        found = (1 - rho**2) * solve_banded((1, 1), bands, found, check_finite=False)
    return sd[:, None] * found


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
    def of(cls, rounding: Rounding) -> "Regression":
        """Return the regression behind the estimator whose law on the fixed design has this rounding."""
        if not isinstance(rounding, ModalRounding):
            return _whitened(rounding)
        law = rounding.law
        truth, reference = law.facts.truth.targets(law.claim.intercept), law.space.reference[1:]
        return cls(
            law=law,
            residuals=Residuals.of(law.space),
            truth=truth,
            bias=law.bias[0, :, 1:] + (reference - truth),
            error=rounding.of_coefficients()[0],
            residual_error=_residual_error(law, reference),
        )


def _residual_error(law: ModalLaw, truth: Array) -> float:
    """Return the rounding in ‖e‖. The residuals are what is left when terms of the signal's size cancel."""
    return float(10 * UNIT * (np.linalg.norm(law.space.given.mean) + law.design.norms[0] @ np.abs(truth)))


def _whitened(rounding: Rounding) -> Regression:
    """Return `gls` as ridge on the whitened columns, less their part along a free intercept's."""
    facts, claim, given = rounding.law.facts, rounding.law.claim, rounding.law.facts.fixed
    assert given and isinstance(claim, GeneralisedClaim)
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
    plain_facts = replace(
        facts, truth=TrueCoefficients(p=facts.p), noise=replace(facts.noise, rho=0.0, scaled=False)
    )
    ridge = RidgeClaim(
        intercept=False, normal_equations=claim.normal_equations, unit="alpha", values=claim.alphas
    )
    design = directions(plain.phi)
    modes = modes_of(ridge, design, facts.noise.sigma)
    space = ModeSpace(plain_facts, plain, rounding.law.root, design, modes, intercept=False)
    law, sd = ModalLaw(ridge, modes, space), _noise_sd(facts)
    truth, true_noise = facts.truth.targets(claim.intercept), partial(_covariance_times, sd, facts.noise.rho)
    relative = sd / assumed[0]
    residuals = Residuals(
        u=np.hstack([space.u[0], level]),
        mean=space.unexplained[0],
        white_variance=_white_variance(relative) if claim.rho == facts.noise.rho else None,
        noise_variances=_whitened_variances(relative, facts.noise.rho, claim.rho),
        noise_times=lambda columns: whitener.times(
            true_noise(whitener.transposed_times(columns[None])[0])[None]
        )[0],
    )
    # Whitening loses digits, and so does an offset that centring takes out.
    spreads = np.linalg.norm(centred[0], axis=0) + np.r_[np.zeros(facts.p), np.linalg.norm(sd)]
    loss = whitener.condition * np.nanmax(np.linalg.norm(raw[0], axis=0) / spreads, initial=1)
    error = loss * ModalRounding(law).of_coefficients()[0]
    return Regression(
        law=law,
        residuals=residuals,
        truth=truth,
        bias=law.mean[0, :, 1:] - truth,
        error=np.where(rounding.doubtful[0, :, None], np.inf, error),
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
        self._basis, self._gains = self._law.space.basis[0, 1:], self._law.gains[0]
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


TOO_LARGE = (
    f"the exact rates would take too long: they are given up to n = {MAX_ROWS:,}, "
    f"and for robust kinds up to p·n³ = {MAX_WORK:.0e}"
)


def why_no_rates(statement: IntervalStatement, claim: Claim | None, facts: Facts) -> str:
    """Return what keeps theory from knowing any coverage or rejection rate, or "" if only the design's size can."""
    if facts.truth.varies:
        return "θ₀ is drawn anew in each replicate, and coverage is known only for a fixed one"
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
    if facts.fixed is None and not _is_textbook(statement, claim, facts).any():
        return (
            "on a random design, only least squares' classical interval in a true model has a known coverage"
        )
    return ""


def intervals_on_fixed_design(statement: IntervalStatement, rounding: Rounding) -> dict[str, Array]:
    """Return the exact values of the interval metrics, for the estimator whose law has this rounding."""
    estimate, law = rounding.law, IntervalLaw(statement, Regression.of(rounding))
    sd = np.sqrt(estimate.exact_values(with_covariance=False)["coef_variance"])
    values = {"model_se": law.model_se, "se_error": np.where(law.model_se == sd, 0, law.model_se / sd - 1)}
    if why_no_rates(statement, estimate.claim, estimate.facts) or law.too_large:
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


def intervals_on_random_designs(
    statement: IntervalStatement, claim: Claim, facts: Facts, root: Array
) -> dict[str, Array]:
    """Return the textbook interval's values. It has its level given each design, and so over all of them."""
    if not (is_textbook := _is_textbook(statement, claim, facts)).any():
        return {}
    one, values = np.where(is_textbook[:, None], np.ones(facts.p), np.nan), {}
    # Given each design, se² is unbiased for the variance of an unbiased estimate.
    variance = least_squares_values(facts, claim, root, with_covariance=False).get("coef_variance")
    if variance is not None:
        values = {"model_se": one * np.sqrt(variance), "se_error": one * 0 * variance}
    if not facts.noise.gaussian:
        return values
    level, null = statement.level, np.where(facts.truth.reference(claim.intercept)[1:] == 0, one, np.nan)
    return values | {
        "coverage": level * one,
        "coverage_debiased": level * one,
        "rejection": (1 - level) * null,
    }


def _is_textbook(statement: IntervalStatement, claim: Claim, facts: Facts) -> Array:
    """Return a mask of where the interval is the classical one of least squares, in a true model with white noise."""
    true_model = facts.truth.theta is not None and (claim.intercept or not facts.truth.intercept)
    textbook = statement.kind in ("classical", "posterior") and facts.noise.white and true_model
    return claim.is_least_squares(facts.greatest_rank(claim.intercept), facts.p) & textbook
