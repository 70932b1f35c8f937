"""Fits that filter the singular directions of the design, and ridge's filter in particular.

With Φ = u·diag(s)·wᵀ, least squares, ridge, principal components and several others all have the form
θ = w·diag(f/s)·uᵀy, and differ only in their filter factors f. Here f is called `kept`, and 1 − f `lost`.

Ridge has f = s²/(s² + α), where α is the penalty in ‖y − Φθ‖² + α‖θ‖². A config may also give λ = α/σ², or the
effective degrees of freedom df = Σ f, for which each design has its own α. The default grids of α are here too.
"""

from collections.abc import Mapping

import numpy as np

from biasvar._claims.estimators import Claim, PenaltyUnit
from biasvar._data.loss import LogLoss
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Filter, Fits, PreparedEstimator
from biasvar._estimators.batch import Batch, Projection
from biasvar._estimators.svd import Spectrum
from biasvar._schema import Array

DEFAULT_POINTS = 50
# The default grid runs from a 1% shrinkage of the weakest direction to 99% of the strongest.
MARGIN = 100.0
# Candidates reach further down: with little noise, even 1% would be too much to force on a rule.
CANDIDATE_DEPTH = 1e5
NEWTON_STEPS = 1000


def filtered_fits(data: Projection, kept: Array, lost: Array) -> Fits:
    """Return the fits θ = w·diag(f/s)·uᵀy, for factors that broadcast against (designs, responses, path, r)."""
    spectrum, scores = data.spectrum, data.scores[:, :, None]
    weights = kept * (scores * spectrum.inverse[:, None, None])
    designs, responses, size, r = weights.shape
    theta = spectrum.coefficients(weights.reshape(designs, -1, r)).reshape(designs, responses, size, -1)
    missed = lost * scores
    return Fits(
        theta=theta,
        intercept=intercepts(data.level, spectrum.centre, theta),
        train_loss=data.rss[..., None] + np.vecdot(missed, missed),
        unit_variance=lambda: filtered_variance(spectrum, kept),
    )


def _fits_by_operator(data: Projection, kept: Array, lost: Array) -> Fits:
    """Return the same fits for many responses on one design, by one matrix product. The factors are (path, r)."""
    spectrum, scores = data.spectrum, data.scores[0].T
    operator = (kept * spectrum.inverse)[:, None] * spectrum.w
    theta = (operator.reshape(-1, len(scores)) @ scores).reshape(*operator.shape[:2], -1)
    return Fits(
        theta=theta.transpose(2, 0, 1)[None],
        intercept=(data.level - spectrum.centre[0] @ theta).T[None],
        train_loss=(data.rss + lost**2 @ scores**2).T[None],
        unit_variance=lambda: filtered_variance(spectrum, kept[None, None]),
    )


def filtered_variance(spectrum: Spectrum, kept: Array) -> Array:
    """Return each coefficient's variance under unit noise, Σᵢ (wⱼᵢfᵢ/sᵢ)²."""
    return (kept * spectrum.inverse[:, None, None]) ** 2 @ (spectrum.w**2).mT[:, None]


def intercepts(level: Array, centre: Array, theta: Array) -> Array:
    """Return the intercepts ȳ − φ̄ᵀθ of fits to centred data, as (designs, responses, path)."""
    return level[..., None] - (theta @ centre[:, None, :, None])[..., 0]


def spectral_estimator(
    filter: Filter, claim: Claim, path: Mapping[str, Array] | None = None
) -> PreparedEstimator:
    """Return an estimator whose filter factors depend on the singular values alone, and never on y.

    The filter's f gives the coefficients, and its 1 − f the training loss. On a fixed design, `_metrics/factored.py`
    scores most replicates from the filter itself, without calling `fit`.
    """

    def fit(batch: Batch) -> Fits:
        data = batch.project(claim.intercept)
        kept, lost = filter(data.spectrum.s)
        designs, responses, r = data.scores.shape
        if designs == 1 and responses > 2 * r:
            return _fits_by_operator(data, kept[0], lost[0])
        return filtered_fits(data, kept[:, None], lost[:, None])

    def df(batch: Batch, fits: Fits) -> Array:
        s = batch.designs.spectrum(claim.intercept).s
        return claim.intercept + np.vecdot(filter(s)[0], s[:, None] > 0)[:, None]

    return PreparedEstimator(
        fit=fit, intercept=claim.intercept, path=path or {}, claim=claim, filter=filter, df=df
    )


def shrinkage(s: Array, alpha: Array) -> tuple[Array, Array]:
    """Return ridge's filter factors f = s²/(s² + α), and 1 − f.

    The last axis of `s` is the directions. `alpha` has no such axis, and broadcasts against the others.
    """
    power, penalty = s**2, alpha[..., None]
    inverse = 1 / (np.where(s > 0, power, 1) + penalty)
    if np.isinf(alpha).any():  # no degrees of freedom, or a constraint of 0
        return power * inverse, np.where(np.isinf(penalty), 1, np.minimum(penalty, 1e300) * inverse)
    return power * inverse, penalty * inverse


def ridge_fits(data: Projection, alphas: Array) -> Fits:
    """Return ridge's fits at penalties that broadcast against (designs, responses, path)."""
    return filtered_fits(data, *shrinkage(data.spectrum.s[:, None, None], alphas))


def as_alpha(unit: PenaltyUnit, values: Array, s: Array, sigma: float) -> Array:
    """Return the penalties as α, of shape (designs, path), or (1, path) where they are the same for all designs."""
    if unit == "df":
        return _alpha_for_df(s[:, None], values)
    return (values * sigma**2 if unit == "lambda" else values)[None]


def _alpha_for_df(s: Array, df: Array) -> Array:
    """Return the α at which Σf equals each df.

    This is Newton's method on 1/Σf, which is concave in α, so the iterates rise from 0 to the root.
    """
    alpha = np.zeros((len(s), len(df)))
    wanted = np.where(df > 0, df, np.inf)
    for _ in range(NEWTON_STEPS):
        kept, lost = shrinkage(s, alpha)
        # Whole directions are counted apart, or a gap in the spectrum would round the excess away.
        excess = ((kept > 0.5).sum(axis=-1) - df) + np.where(kept > 0.5, -lost, kept).sum(axis=-1)
        slope = (kept**2 / np.where(s > 0, s**2, 1)).sum(axis=-1)
        step = np.maximum(excess, 0) * kept.sum(axis=-1) / (wanted * np.where(slope > 0, slope, 1))
        alpha += step
        if np.all(step <= 1e-14 * alpha):
            break
    return np.where(df > 0, alpha, np.inf)


def check_df(values: Array, context: Context, intercept: bool) -> None:
    """Refuse degrees of freedom beyond the design's rank."""
    rank = context.rank(intercept)
    if values.max() > rank:
        raise SettingError("df", f"reaches {values.max():g}, but the design has rank {rank}. Stay within it.")


def log_grid(first: float, last: float, points: int = DEFAULT_POINTS) -> Array:
    """Return a logarithmic grid. Its ends are rounded, so that it is the same on machines whose last bits differ."""
    return np.geomspace(float(f"{first:.1e}"), float(f"{last:.1e}"), points)


def spanning_alphas(
    context: Context, intercept: bool, through: float = np.nan, depth: float = MARGIN
) -> Array:
    """Return a logarithmic grid of α over the whole spectrum, widened if need be to reach past `through`."""
    s = context.singular_values(intercept)
    strongest, weakest = (s[0] ** 2, s[-1] ** 2) if len(s) else (1.0, 1.0)
    low, high = np.fmin(weakest / depth, through / 3), np.fmax(strongest * MARGIN, through * 3)
    return log_grid(low, high)


def candidate_alphas(context: Context, intercept: bool) -> Array:
    """Return the default values of α to tune over. They start at least squares, unless that interpolates."""
    alphas = spanning_alphas(context, intercept, depth=CANDIDATE_DEPTH)
    return alphas if context.interpolates(intercept) else np.r_[0, alphas]


def penalised_df(batch: Batch, fits: Fits, l2: Array, intercept: bool, loss: LogLoss | None) -> Array:
    """Return tr (H + l2·I)⁻¹H, where H is ΦᵀWΦ on each fit's nonzero columns, and 1 more for a free intercept.

    `l2` has a weight for each fit, and W is the identity without a log loss. Where `l2` is 0, it counts the nonzeros.
    """
    assert fits.theta is not None and fits.intercept is not None
    nonzero, phi = np.nan_to_num(fits.theta) != 0, batch.designs.phi[:, None]
    df, l2 = nonzero.sum(axis=-1, dtype=float), np.broadcast_to(l2, fits.train_loss.shape)
    for point in np.flatnonzero(l2.any(axis=(0, 1))):
        weights = np.ones((1, 1, phi.shape[-2], 1))
        if loss:
            eta = fits.theta[:, :, point] @ batch.designs.phi.mT + fits.intercept[:, :, point, None]
            eta = np.nan_to_num(eta) + loss.offset(batch.designs.inputs)[:, None]
            weights = loss.residual_and_variance(batch.y, eta)[1][..., None]
        columns = phi - (weights.mT @ phi) / weights.sum(axis=-2, keepdims=True) if intercept else phi
        used = nonzero[:, :, point]
        curvatures = np.linalg.eigvalsh(
            (columns * weights).mT @ columns * (used[..., None] & used[..., None, :])
        )
        penalty = l2[:, :, point, None]
        shares = curvatures / (curvatures + np.where(penalty > 0, penalty, 1))
        df[..., point] = np.where(penalty[..., 0] > 0, shares.sum(axis=-1), df[..., point])
    return intercept + df
