"""`interval`: a wrapper that adds an interval for each coefficient to any estimator's fits.

`with_interval` refuses a kind that does not suit the estimator, warns of coefficients that will have none, and adds
θ̂ ± quantile·se to the fits. The standard error is classical, robust (hc0 to hc3), ridge's posterior one, or
outside code's own. Fits to binomial and Poisson responses work out Wald's, or the sandwich, themselves.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from biasvar._claims.estimators import ONLY_FOR, ROBUST_KINDS, IntervalKind, IntervalStatement, RidgeClaim
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Fits, Interval, PreparedEstimator
from biasvar._estimators.batch import Batch, Designs
from biasvar._estimators.filters import as_alpha
from biasvar._estimators.spec import Estimator, settings_of
from biasvar._estimators.svd import RANK_TOLERANCE
from biasvar._lazy import Memo, lazy
from biasvar._schema import Array
from biasvar._text.numbers import first_few

# A leverage this near to 1 is 1, and so is the share of a coefficient's axis that the design sees.
NEAR_ONE = 1e-10
# A row with a smaller share of a coefficient's aᵀa has no part in it.
NO_PART = 1e-16
NAMED = 5  # coefficients in one message

# Gives each coefficient's se², in a shape that broadcasts against (designs, responses, path, p). It is NaN where the
# design gives a coefficient no standard error.
SquaredSE = Callable[[Batch, Fits], Array]


def with_interval(prepared: PreparedEstimator, spec: Estimator, context: Context) -> PreparedEstimator:
    """Return the estimator with intervals and a statement of their kind, if the config asks or it brings any."""
    if spec.interval is None and not prepared.has_interval:
        return prepared
    settings, brings_own = settings_of(spec.interval), prepared.has_interval
    kind = settings.kind
    _require_coefficients(prepared, spec, context)
    if context.loss.is_quadratic:
        variance = _variance_under_noise(kind, prepared, spec, context)
        is_selected, is_student = prepared.claim is None, kind is not None
    else:
        variance = _variance_by_likelihood(kind, prepared)
        is_selected, is_student = context.tuned, False
    if kind not in (None, "wald"):
        _require_residuals(prepared, context)
    statement = IntervalStatement(kind=kind, level=settings.level, naive=is_selected and not brings_own)
    stated = replace(prepared, statements=(*prepared.statements, statement))
    if prepared.outputs.limits:
        return stated

    def fit(batch: Batch) -> Fits:
        fits, tail = prepared.fit(batch), (1 - settings.level) / 2
        assert fits.theta is not None
        se = fits.interval.se if fits.interval else np.sqrt(variance(batch, fits))
        se = np.broadcast_to(np.asarray(se), fits.theta.shape)
        reach = se * (
            _quantile(tail, batch.designs, prepared.intercept) if is_student else -special.ndtri(tail)
        )
        return replace(fits, interval=Interval(lower=fits.theta - reach, upper=fits.theta + reach, se=se))

    warnings = _design_warnings(kind, prepared, context) if kind and not brings_own else ()
    return replace(
        stated,
        fit=fit,
        outputs=replace(prepared.outputs, limits=True, se=True),
        warnings=(*prepared.warnings, *warnings),
    )


def _quantile(tail: float, designs: Designs, intercept: bool) -> Array:
    """Return the point beyond which Student's t has this tail, on each design's residual degrees of freedom."""
    dofs, which = np.unique(Geometry.of(designs, intercept).residual_dof, return_inverse=True)
    return -special.stdtrit(np.where(dofs > 0, dofs, np.nan), tail)[which, None, None, None]


def _variance_under_noise(
    kind: IntervalKind | None, prepared: PreparedEstimator, spec: Estimator, context: Context
) -> SquaredSE:
    """Return this kind's se² for responses with additive noise, or refuse a kind that the estimator does not have."""
    _require_one_of(("classical", *ROBUST_KINDS, "posterior"), kind, prepared)
    # Outside code that brings standard errors may name any kind, unless it also claims to be a built-in estimator.
    if prepared.claim or not prepared.has_interval:
        method = (spec.claimed or spec).kind.replace("mle", "ols")
        if (suitable := ONLY_FOR.get(kind or "", method)) != method:
            raise SettingError("interval", f"{kind} is only for {suitable}, not for {method}. Use classical.")
        if kind == "posterior":
            if not isinstance(prepared.claim, RidgeClaim):
                raise SettingError(
                    "interval",
                    "posterior is only for ridge at given penalties, without standardize. Use classical.",
                )
            return partial(_posterior, prepared.claim, context.sigma)
    if kind and kind in ROBUST_KINDS:
        return partial(_robust, kind, prepared.intercept)
    return partial(_classical, prepared.intercept)


def _variance_by_likelihood(kind: IntervalKind | None, prepared: PreparedEstimator) -> SquaredSE:
    """Return this kind's se² for binomial and Poisson responses. Their dispersion is 1, so the fits bring it whole."""
    _require_one_of(("wald", "hc0"), kind, prepared)
    if prepared.traits.selects:
        raise SettingError("interval", f"{kind} is only for mle, firth and ridge. Remove interval.")

    def variance(batch: Batch, fits: Fits) -> Array:
        assert fits.unit_variance is not None
        geometry = Geometry.of(batch.designs, prepared.intercept)
        exists = (
            geometry.identified & ~geometry.spoilt_by_leverage(kind) if kind == "hc0" else geometry.identified
        )
        return np.where(exists[:, None, None], fits.unit_variance(), np.nan)

    return variance


def _classical(intercept: bool, batch: Batch, fits: Fits) -> Array:
    """Return σ̂²aᵀa for each θ̂ⱼ = aᵀy. A coefficient that a selection has dropped has a = 0."""
    assert fits.unit_variance is not None
    unit = fits.unit_variance()
    if np.isnan(unit).any():
        unit = np.where(np.isnan(unit) & (fits.theta == 0), 0, unit)
    identified = Geometry.of(batch.designs, intercept).identified
    return _residual_variance(batch, fits, intercept) * np.where(identified[:, None, None], unit, np.nan)


def _robust(kind: IntervalKind, intercept: bool, batch: Batch, fits: Fits) -> Array:
    """Return least squares' sandwich Σᵢ aᵢ²eᵢ²wᵢ, for the residuals e and this kind's inflation factors w."""
    geometry = Geometry.of(batch.designs, intercept)
    squares, inflation = batch.derived(_squared_residuals, intercept), geometry.inflation(kind)
    if len(squares) == 1:  # one design has fewer weights than residuals
        variance = squares @ (geometry.squared_weights * inflation[..., None])
    else:
        variance = (squares * inflation[:, None]) @ geometry.squared_weights
    exists = geometry.identified & ~geometry.spoilt_by_leverage(kind)
    return np.where(exists[:, None], variance, np.nan)[:, :, None]


def _posterior(claim: RidgeClaim, sigma: float, batch: Batch, fits: Fits) -> Array:
    """Return σ̂²[(ΦᵀΦ + αI)⁻¹]ⱼⱼ. Where the design does not identify a coefficient, a penalty does."""
    geometry = Geometry.of(batch.designs, claim.intercept)
    s, shares = geometry.spectrum.s, geometry.spectrum.w**2
    alpha = as_alpha(claim.unit, claim.values, s, sigma)[..., None]
    unit = 1 / (np.where(s > 0, s**2, np.inf)[:, None] + alpha) @ shares.mT
    unseen = np.where(geometry.slopes, np.maximum(1 - shares.sum(axis=-1), 0), np.nan)[:, None]
    unit += np.where(geometry.identified[:, None], 0, unseen / np.where(alpha > 0, alpha, np.nan))
    return _residual_variance(batch, fits, claim.intercept) * unit[:, None]


def _residual_variance(batch: Batch, fits: Fits, intercept: bool) -> Array:
    """Return σ̂², which is that of least squares unless the fits bring their own."""
    if fits.residual_variance is not None:
        return fits.residual_variance()[..., None, None]
    return batch.project(intercept).residual_variance[..., None, None]


def _squared_residuals(batch: Batch, intercept: bool) -> Array:
    return batch.project(intercept).residual ** 2


def _require_coefficients(prepared: PreparedEstimator, spec: Estimator, context: Context) -> None:
    """Refuse an interval where there is no noise, no coefficient, or no way to a standard error."""
    if not context.sigma:
        raise SettingError(
            "interval", "needs noise to measure, and σ is 0. Remove it, or give a larger sigma."
        )
    if not prepared.has_coefficients:
        raise SettingError("interval", "is for coefficients, and this estimator has none. Remove interval.")
    if spec.interval and context.slope_count(prepared.intercept) == 0:
        raise SettingError(
            "interval",
            "is for coefficients, and the free intercept replaces the only feature. Set intercept: false.",
        )
    if prepared.is_outside and not prepared.has_interval:
        raise SettingError(
            "interval",
            "outside code must bring its own. Use a function that returns se, or lower and upper, beside coef.",
        )


def _require_one_of(kinds: tuple[str, ...], kind: IntervalKind | None, prepared: PreparedEstimator) -> None:
    """Refuse a kind that the family does not have. Only outside code that brings its own interval may name none."""
    if kind not in kinds and (kind or not prepared.has_interval):
        problem = f"{kind} is not for this family. Use" if kind else "needs a kind. Add"
        raise SettingError("interval", f"{problem} one of: {', '.join(kinds)}.")


def _require_residuals(prepared: PreparedEstimator, context: Context) -> None:
    if context.interpolates(prepared.intercept):
        fitted = context.rank(prepared.intercept) + prepared.intercept
        raise SettingError(
            "interval",
            f"needs residuals to estimate the noise, but {context.n} rows leave no residual degrees of freedom "
            f"after {fitted} coefficients. Use more rows or fewer features, or remove interval.",
        )


def _design_warnings(kind: IntervalKind, prepared: PreparedEstimator, context: Context) -> tuple[str, ...]:
    """Return warnings of the coefficients that will have no interval.

    Where that depends on a drawn design, the run only counts them.
    """
    geometry, found = Geometry.of(context.designs, prepared.intercept), []
    unidentified = geometry.slopes & ~geometry.identified[0]
    if kind == "posterior":
        assert isinstance(prepared.claim, RidgeClaim)
        unpenalised = geometry.spectrum.rank[0] if prepared.claim.unit == "df" else 0
        unidentified &= unpenalised in prepared.claim.values
    if unidentified.any():
        where = " at α = 0" if kind == "posterior" else ""
        found.append(
            f"no interval{where} for {_listed(unidentified)}, which the design does not identify; "
            "remove a redundant feature"
        )
    if kind in ROBUST_KINDS and not context.random:
        spoilt = geometry.spoilt_by_leverage(kind)[0] & geometry.identified[0]
        if spoilt.any():
            row = np.flatnonzero(geometry.residual_share[0] == 0)[0] + 1
            found.append(
                f"no {kind} interval for {_listed(spoilt)}, because row {row} has leverage 1 and so no residual"
            )
    return tuple(found)


def _listed(features: Array) -> str:
    """Return the coefficients in this mask in words, for a warning."""
    numbers = [str(column + 1) for column in np.flatnonzero(features)]
    if len(numbers) == 1:
        return f"the coefficient of feature {numbers[0]}"
    return f"the coefficients of features {first_few(numbers, NAMED)}"


class Geometry:
    """What standard errors need to know of a stack of designs, before any response is seen.

    Its arrays lead with the designs.
    """

    def __init__(self, designs: Designs, intercept: bool) -> None:
        self._phi, self._intercept, self._memo = designs.phi, intercept, Memo()
        self.spectrum = designs.spectrum(intercept)
        self.n, self.slopes = designs.phi.shape[1], designs.slopes(intercept)
        self.residual_dof = self.spectrum.residual_dof(intercept)

    @classmethod
    def of(cls, designs: Designs, intercept: bool) -> "Geometry":
        """Return the geometry, which is worked out once for all estimators and batches that share the designs."""
        return designs.memo.get(("interval geometry", intercept), lambda: cls(designs, intercept))

    @lazy
    def identified(self) -> Array:
        """Which coefficients (designs, p) no change in the others could imitate."""
        spectrum = self.spectrum
        found = np.tile(self.slopes, (len(spectrum.s), 1))
        for index in np.flatnonzero(spectrum.rank < self.slopes.sum()):
            rank = spectrum.rank[index]
            columns = spectrum.w[index, :, :rank] * spectrum.s[index, :rank]
            # On columns of unit length, the answer does not depend on their units.
            lengths = np.linalg.norm(columns, axis=1)
            varies = lengths > RANK_TOLERANCE * np.linalg.norm(self._phi[index], axis=0)
            seen = np.linalg.qr(columns / np.where(varies, lengths, np.inf)[:, None]).Q
            found[index] &= varies & (np.vecdot(seen, seen) > 1 - NEAR_ONE)
        return found

    @lazy
    def squared_weights(self) -> Array:
        """aᵢ² for least squares' θ̂ⱼ = aᵀy, as (designs, n, p)."""
        weights = self.spectrum.u @ (self.spectrum.w * self.spectrum.inverse[:, None]).mT
        return np.square(weights, out=weights)

    @lazy
    def residual_share(self) -> Array:
        """1 − leverage, as (designs, n). It is exactly 0 for a row that the fit must pass through."""
        share = 1 - np.einsum("dnr,dnr->dn", self.spectrum.u, self.spectrum.u)
        if self._intercept:
            share -= 1 / self.n
        return np.where(share > NEAR_ONE, share, 0)

    def inflation(self, kind: IntervalKind) -> Array:
        """Return the factor (designs, n) on each squared residual in a robust standard error.

        It is 1 for hc0, n/(residual degrees of freedom) for hc1, 1/(1 − h) for hc2 and 1/(1 − h)² for hc3, where
        h is the row's leverage.
        """
        return self._memo.get(kind, lambda: self._inflation(kind))

    def _inflation(self, kind: IntervalKind) -> Array:
        share = self.residual_share
        if kind in ("hc2", "hc3"):
            inverse = 1 / np.where(share > 0, share, np.inf)
            return inverse if kind == "hc2" else inverse**2
        factor = self.n / np.maximum(self.residual_dof, 1)[:, None] if kind == "hc1" else 1.0
        return np.where(share > 0, factor, 0)

    def spoilt_by_leverage(self, kind: IntervalKind) -> Array:
        """Which coefficients (designs, p) have no robust standard error because a row has leverage 1.

        Such a row's residual is 0 whatever its noise. In hc2 and hc3 that makes 0/0 for any coefficient that
        the row moves. In hc0 and hc1 it is merely left out, unless the coefficient rests on such rows alone.
        """
        pinned = self.residual_share == 0
        if not pinned.any():
            return np.zeros(self.identified.shape, dtype=bool)
        rows = np.stack([pinned, ~pinned], axis=1).astype(float)
        on_pinned, on_others = (rows @ self.squared_weights).swapaxes(0, 1)
        if kind in ("hc2", "hc3"):
            return on_pinned > NO_PART * on_others
        return on_others < NO_PART * on_pinned
