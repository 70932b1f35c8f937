"""The calibration curves of the first fits to binomial and Poisson responses, for the figure `calibration`."""

import numpy as np

from biasvar._checks.base import Comparison
from biasvar._metrics.accumulators import Kept
from biasvar._metrics.likelihood_scoring import LikelihoodScoring
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._recorders.base import Recorder
from biasvar._results.variables import Variable, Variables
from biasvar._schema import Array
from biasvar.theory._theory import Theory

FITS, GROUPS = 25, 20


class Calibration(Recorder):
    """Adds the mean prediction and the true mean response in groups of test inputs, which a fit's prediction orders."""

    names = ("calibration_predicted", "calibration_true")

    def applies(self, subject: Subject) -> bool:
        return subject.detail.samples > 0 and isinstance(subject.scoring, LikelihoodScoring)

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_FirstCurves(subject)]

    def variables(self, comparison: Comparison) -> Variables:
        both = _FirstCurves(comparison.subject).total(comparison.totals.tally).values.transpose(1, 3, 0, 2)
        dims = ("calibration_sample", "path", "calibration_group")
        return {name: Variable(dims, values) for name, values in zip(self.names, both, strict=True)}


class _FirstCurves(Observer[Kept]):
    """Keeps the first fits' curves, as (path, 2, groups, replicates). They are NaN where there is no fit."""

    name = "calibration curves"
    keeps_samples = True

    def __init__(self, subject: Subject) -> None:
        self.limit = min(FITS, subject.detail.samples)

    def observe(self, scored: ScoredFits) -> Kept:
        scoring, count = scored.scoring, scored.before(self.limit)
        assert isinstance(scoring, LikelihoodScoring)
        found = np.full((scored.prepared.size, 2, GROUPS, count), np.nan)
        for point, replicate in np.ndindex(len(found), count):
            if scored.valid is None or scored.valid[point, replicate]:
                curve = scoring.curves(scored.evaluated[None, point, :, replicate])
                predicted = curve.loss.mean(curve.eta[0])
                found[point, ..., replicate] = _grouped(predicted, curve.mean.ravel(), curve.weights)
        return Kept(found)


def _grouped(predicted: Array, true: Array, weights: Array) -> Array:
    """Return the means of both in groups of equal weight, from the least prediction up. Ties are shared evenly."""
    place = np.unique(predicted, return_inverse=True)[1]
    weight, *totals = (
        np.append(0, np.bincount(place, weights * each).cumsum()) for each in (1, predicted, true)
    )
    edges = np.linspace(0, weight[-1], GROUPS + 1)
    return np.diff([np.interp(edges, weight, total) for total in totals]) / np.diff(edges)
