"""Closed-form rules for α, from a = wᵀθ̂ and σ̂² of the least-squares fit."""

from collections.abc import Callable

import numpy as np

from biasvar._estimators.linalg.batch import Projection
from biasvar._schema import Array

# α/σ̂², from a² and s², which are NaN past the rank.
RULES: dict[str, Callable[[Array, Array], Array]] = {
    "hk": lambda a2, s2: 1 / np.nanmax(a2, axis=-1),
    "hkb": lambda a2, s2: 1 / np.nanmean(a2, axis=-1),
    "lw": lambda a2, s2: 1 / np.nanmean(s2 * a2, axis=-1),
    "kibria_am": lambda a2, s2: np.nanmean(1 / a2, axis=-1),
    "kibria_gm": lambda a2, s2: np.exp(-np.nanmean(np.log(a2), axis=-1)),
    "kibria_median": lambda a2, s2: np.nanmedian(1 / a2, axis=-1),
}


def residual_variance(data: Projection, intercept: bool) -> Array:
    """σ̂² = RSS/(n − rank), less one more for an intercept."""
    return data.rss / data.spectrum.residual_dof(intercept)[:, None]


def plug_in_alpha(rule: str, data: Projection, intercept: bool) -> Array:
    s2 = np.where(data.spectrum.s > 0, data.spectrum.s**2, np.nan)[:, None]
    variance = residual_variance(data, intercept)
    if rule == "lw":  # 1/F is a penalty for columns of unit length, and these all have another
        variance = variance * (data.spectrum.w**2 @ data.spectrum.s[..., None] ** 2).max(axis=1)
    # Without noise there is nothing to shrink. A constant y would otherwise give 0/0.
    return np.where(variance > 0, variance * RULES[rule](data.scores**2 / s2, s2), 0)
