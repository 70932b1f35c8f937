"""Decide where intervals cover less often than their level. The summary and the tables both ask here."""

import numpy as np
from scipy import special

from biasvar._results.estimates import Estimates
from biasvar._results.parts import Intervals
from biasvar._schema import Array

# An exact coverage falls short where misses are this many times as common as they should be.
EXCESS = 1.01
# At most this often is an estimator whose intervals all keep their level said, from counts alone, to under-cover.
FALSE_FINDING = 0.01


def under_covers(coverage: Estimates) -> Array:
    """Return where intervals fall short of their level: by the exact coverage, or else by a binomial test."""
    level, count = Intervals.of(coverage.data).level[:, None, None], coverage.used
    scored = ~np.isnan(coverage.estimate)
    exact = scored & ~np.isnan(coverage.exact)
    hits = np.rint(coverage.estimate * count)
    so_few = special.betainc(np.maximum(count - hits, 1), hits + 1, 1 - level)
    by_count = (hits < count) & (so_few < FALSE_FINDING / max((scored & ~exact).sum(), 1))
    return np.where(exact, 1 - coverage.exact > EXCESS * (1 - level), by_count)
