"""Ridge penalties: the filter that they make, their three units, and their default grids.

Fits use α, the penalty in ‖y − Φθ‖² + α‖θ‖². A config may also give λ = α/σ², or the effective degrees of freedom
df = Σ s²/(s² + α), for which each design has its own α.
"""

import numpy as np

from biasvar._claims import PenaltyUnit
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Fits
from biasvar._estimators.batch import Projection
from biasvar._estimators.filters import filtered_fits
from biasvar._schema import Array

DEFAULT_POINTS = 50
# The default grid runs from a 1% shrinkage of the weakest direction to 99% of the strongest.
MARGIN = 100.0
# Candidates reach further down: with little noise, even 1% would be too much to force on a rule.
CANDIDATE_DEPTH = 1e5
NEWTON_STEPS = 1000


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
    rank = len(context.singular_values(intercept))
    if values.max() > rank:
        raise SettingError("df", f"reaches {values.max():g}, but the design has rank {rank}. Stay within it.")


def spanning_alphas(
    context: Context, intercept: bool, through: float = np.nan, depth: float = MARGIN
) -> Array:
    """Return a logarithmic grid of α over the whole spectrum, widened if need be to reach past `through`."""
    s = context.singular_values(intercept)
    strongest, weakest = (s[0] ** 2, s[-1] ** 2) if len(s) else (1.0, 1.0)
    low, high = np.fmin(weakest / depth, through / 3), np.fmax(strongest * MARGIN, through * 3)
    # Rounded ends keep the grid the same on machines whose singular values differ in the last bits.
    return np.geomspace(float(f"{low:.1e}"), float(f"{high:.1e}"), DEFAULT_POINTS)


def candidate_alphas(context: Context, intercept: bool) -> Array:
    """Return the default values of α to tune over. They start at least squares, unless that interpolates."""
    alphas = spanning_alphas(context, intercept, depth=CANDIDATE_DEPTH)
    interpolates = len(context.singular_values(intercept)) + intercept >= context.n
    return alphas if interpolates else np.r_[0, alphas]
