"""Separation: the data sets on which an estimate does not exist, because the likelihood has no maximum.

That is a result, and no failure. Every other metric is an average over the data sets that do have an estimate.
"""

import numpy as np

from biasvar._metrics.base import Mean, Totals
from biasvar._metrics.scoring import replicates_last
from biasvar._metrics.subject import Has, ScoredFits
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array


class Separation(Mean):
    """The share of all replicates that have no estimate."""

    info = MetricInfo(
        name="separation",
        label="share of data sets with no estimate",
        tails=Tails.BOUNDED,
        standard=True,
        definition="the share of data sets on which the likelihood has no maximum",
    )
    needs = Has.LIKELIHOOD

    def measure(self, scored: ScoredFits) -> Array:
        return replicates_last(scored.fits.separated).astype(float)


SEPARATION = Separation()


def separated_fits(totals: Totals) -> Array:
    """Return how many replicates have no estimate, at each path value."""
    if not SEPARATION.applies(totals.subject):
        return np.zeros(totals.subject.size, dtype=np.int64)
    moments = SEPARATION.average(totals).moments
    return np.rint(moments.mean * moments.count).astype(np.int64)
