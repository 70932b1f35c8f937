"""What a result holds of an estimator's intervals besides their metrics."""

import numpy as np

from biasvar._checks.base import Comparison
from biasvar._claims.estimators import IntervalStatement, stated
from biasvar._metrics.accumulators import Kept
from biasvar._metrics.intervals import INTERVAL_METRICS, Limits, interval_totals
from biasvar._metrics.losses import fits_used
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.scoring import replicates_last
from biasvar._metrics.subject import Has, Subject
from biasvar._recorders.base import Recorder
from biasvar._results.variables import Variable, Variables, scalars
from biasvar.theory._theory import Theory


class IntervalDetails(Recorder):
    """Adds the kind and the level, the first replicates' limits, and `<metric>_failed`."""

    names = ("interval_kind", "interval_level", "interval_naive", "sample_lower", "sample_upper", "sample_se")

    def applies(self, subject: Subject) -> bool:
        return Has.INTERVAL in subject.has

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_FirstLimits(subject)] if subject.detail.samples else []

    def variables(self, comparison: Comparison) -> Variables:
        subject, totals = comparison.subject, comparison.totals
        statement = stated(subject.prepared.statements, IntervalStatement)
        assert statement
        found = scalars(
            {
                "interval_kind": statement.kind or "own",
                "interval_level": statement.level,
                "interval_naive": int(statement.naive),
            }
        )
        for metric in INTERVAL_METRICS:
            if metric.name in comparison.estimates:
                lacking = fits_used(totals)[:, None] - metric.used(interval_totals(totals))
                found[f"{metric.name}_failed"] = Variable(("path", "coef"), lacking.astype(np.int64))
        if subject.detail.samples and "norm2" in comparison.estimates:
            kept = np.moveaxis(_FirstLimits(subject).total(totals.tally).values, -1, 1)
            for name, values in zip(("lower", "upper", "se"), kept, strict=False):
                found[f"sample_{name}"] = Variable(("sample", "path", "coef"), values)
        return found


class _FirstLimits(Observer[Kept]):
    """Keeps the limits of the first replicates' intervals, and any standard errors."""

    name = "sampled intervals"
    keeps_samples = True

    def __init__(self, subject: Subject) -> None:
        self.limit = subject.detail.samples

    def observe(self, scored: ScoredFits) -> Kept:
        limits, count = Limits.of(scored), scored.before(self.limit)
        kept, interval = [limits.lower, limits.upper], scored.fits.interval
        if scored.prepared.outputs.se:
            se = np.nan if interval is None or interval.se is None else replicates_last(interval.se)
            kept.append(np.where(np.isnan(limits.lower), np.nan, se))
        return Kept(np.array([each[..., :count] for each in kept]))
