"""Quantiles with their standard errors, for a run's own metrics and for a reader's medians alike.

They lie apart from `derived.py` because workers need them, and start a third faster without xarray and pandas.
"""

import numpy as np

from biasvar._results.variables import QUANTILES
from biasvar._schema import Array

QUANTILE_REPLICATES = 1000  # a run's own quantiles are of this many first replicates
# Fits to discrete responses give equal losses only to rounding, so values within this share of each other are tied.
TIED_SHARE = 1e-9


def quantile_table(values: Array) -> Array:
    """Return the quantiles of (path, replicates) and their standard errors, as (2, quantiles, path).

    The error of the quantile at level q is √(q(1 − q)/R) times the slope of the nearby order statistics. It is NaN
    unless five values lie beyond the quantile.
    """
    ordered = np.sort(values, axis=-1)
    count = (~np.isnan(ordered)).sum(axis=-1)
    levels = np.array(list(QUANTILES.values()))[:, None]
    error = np.sqrt(levels * (1 - levels) / np.maximum(count, 1))

    def at(level: Array) -> Array:
        position = level * np.maximum(count - 1, 0)
        low, high = (ordered[np.arange(len(count)), f(position).astype(int)] for f in (np.floor, np.ceil))
        return np.where(low == high, low, low + (position % 1) * (high - low))

    below, above = np.maximum(levels - 2 * error, 0), np.minimum(levels + 2 * error, 1)
    slope = (at(above) - at(below)) / (above - below)
    mcse = np.maximum(slope * error, _error_among_ties(ordered, at(levels), levels, error))
    enough = count * np.minimum(levels, 1 - levels) >= 5
    return np.stack([at(levels), np.where(enough, mcse, np.nan)])


def _error_among_ties(ordered: Array, quantiles: Array, levels: Array, error: Array) -> Array:
    """Return a standard error for a quantile of counts, whose nearby order statistics may all be equal.

    If the sample's share below the next value is z standard errors from the level, that value is put z standard
    errors from the quantile, and at least 2.
    """
    count, path = np.maximum((~np.isnan(ordered)).sum(axis=-1), 1), np.arange(len(ordered))
    blur = TIED_SHARE * np.abs(np.nan_to_num(quantiles))
    below = np.count_nonzero(ordered < (quantiles - blur)[..., None], axis=-1)
    above = np.count_nonzero(ordered > (quantiles + blur)[..., None], axis=-1)
    found = np.zeros(error.shape)
    for beyond, nearest, level in ((below, below - 1, levels), (above, count - above, 1 - levels)):
        step = np.abs(ordered[path, nearest % count] - quantiles)
        z = np.maximum((level - beyond / count) / error, 2)
        found = np.maximum(found, np.where((beyond > 0) & np.isfinite(step), step, 0) / z)
    return found
