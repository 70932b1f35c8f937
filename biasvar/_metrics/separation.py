"""Separation: the data sets on which an estimate does not exist, because the likelihood has no maximum.

That is a result, and no failure. Every other metric is an average over the data sets that do have an estimate.
"""

import numpy as np

from biasvar._metrics.base import Estimate, Mean, Totals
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
        definition="how often the likelihood has no maximum, as when the classes are separated",
    )
    needs = Has.LIKELIHOOD

    def measure(self, scored: ScoredFits) -> Array:
        return replicates_last(scored.fits.separated).astype(float)

    def estimate(self, totals: Totals) -> Estimate:
        # A share that never varied is not certain: it gets the standard error that one exception would give it.
        moments = self.average(totals).moments
        return Estimate(moments.average, np.maximum(moments.mcse, 1 / moments.count))


SEPARATION = Separation()


def separated_fits(totals: Totals) -> Array:
    """Return how many replicates have no estimate, at each path value."""
    if not SEPARATION.applies(totals.subject):
        return np.zeros(totals.subject.size, dtype=np.int64)
    moments = SEPARATION.average(totals).moments
    return np.rint(moments.mean * moments.count).astype(np.int64)
