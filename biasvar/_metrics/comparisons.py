"""A mean less that of another estimator, on the same data sets."""

import numpy as np

from biasvar._claims import Known
from biasvar._metrics.accumulators import Accumulator, Scatter
from biasvar._metrics.base import Averaging, Estimate, Gaps, Mean, Metric, Rescaling, Totals
from biasvar._metrics.clouds import Deviations
from biasvar._metrics.losses import INFINITE_NOISE, fits_used, gaps_in
from biasvar._metrics.subject import BASELINE, Has, Observer, ScoredFits, Subject
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array


class Difference(Mean):
    """Named `<metric>_<role>`, after the role of the rival."""

    def __init__(self, of: Mean, role: str = BASELINE, rival_label: str = "the baseline") -> None:
        self.of, self.rival, self.needs, self.watch_tails = of, role, of.needs, of.watch_tails
        self.info = MetricInfo(
            name=f"{of.name}_{role}",
            label=f"{of.info.label} less that of {rival_label}",
            dims=of.info.dims,
            tails=of.info.tails,
            note=of.info.note and f"{of.info.note}_{role}",
            in_tables=role == BASELINE,
            standard=of.info.standard,
            compares=of.name,
            accompanies=of.name,
            square_of=of.info.square_of,
        )

    def applies(self, subject: Subject) -> bool:
        rival = subject.rivals.get(self.rival)
        if rival is None:
            return False
        of_coefficients = self.info.dims or Has.COEFFICIENTS in self.needs
        if of_coefficients and not subject.shares_coefficients_with(rival):
            return False
        return self.of.applies(subject) and self.of.applies(rival)

    def values(self, scored: ScoredFits) -> Array:
        return cheapest_values(self.of, scored) - self.of_rival(scored)

    def of_rival(self, scored: ScoredFits) -> Array:
        rival = scored.rivals[self.rival]
        return rival.memo.get((self.of.name, Difference), lambda: cheapest_values(self.of, rival))

    def observer(self, subject: Subject) -> Averaging:
        # Named for the rival itself, so that one in two roles is measured once.
        return Averaging(self, f"{self.of.name} less that of {subject.rivals[self.rival].name}", subject)

    def observers(self, subject: Subject) -> list[Observer]:
        return [] if self._is_own_rival(subject) else super().observers(subject)

    def gaps(self, totals: Totals) -> Gaps | None:
        return gaps_in(self, totals)

    def estimate(self, totals: Totals) -> Estimate:
        if not self._is_own_rival(totals.subject):
            return super().estimate(totals)
        own = self.of.estimate(totals)
        return Estimate(value=np.zeros_like(own.value), mcse=np.zeros_like(own.value), certain=True)

    def exact(self, known: Known) -> Array | None:
        if self.rival not in known.rivals:
            return None
        own, rival = self.of.exact(known), self.of.exact(known.rivals[self.rival])
        return None if own is None or rival is None else own - rival

    def rescaling(self, subject: Subject) -> Rescaling:
        return Rescaling(factor=self.of.rescaling(subject).factor)

    def _is_own_rival(self, subject: Subject) -> bool:
        return subject.rivals[self.rival].name == subject.name


def cheapest_values(mean: Mean, scored: ScoredFits) -> Array:
    """A mean's values. A factored subject gives them from its scores, without being fitted."""
    subject = scored.subject
    factored = subject.factored
    if factored is None or (form := subject.memo.get(mean.name, lambda: mean.form(subject))) is None:
        return mean.measure(scored)

    def terms() -> Array:
        found = np.empty((factored.term_count, scored.count))
        factored.fill_terms(found, factored.scores(scored.batch), factored.least_squares_rss(scored.batch))
        return found

    return form.constant[:, None] + form.weights @ scored.memo.get(factored, terms)


# A mean loss over the baseline's, on the same data sets.


class Ratio(Metric):
    """r = ā/b̄, whose MCSE is sd(a − r·b)/(b̄√R). It is made for one subject, since its losses include the noise."""

    rival = BASELINE
    averages_over_designs = False

    def __init__(self, of: Mean, subject: Subject) -> None:
        self._difference, self.needs, self._shown = Difference(of), of.needs, of.rescaling(subject).value
        self.info = MetricInfo(
            name=f"{of.name}_ratio",
            label=f"{of.info.label} over the baseline's",
            tails=of.info.tails,
            note=self._difference.info.note,
            best=of.info.best,
            compares=of.name,
        )

    def applies(self, subject: Subject) -> bool:
        return self._difference.applies(subject) and not self._is_infinite()

    def obstacle(self, subject: Subject) -> str:
        return INFINITE_NOISE if self._is_infinite() else super().obstacle(subject)

    def _is_infinite(self) -> bool:
        return bool(np.isinf(self._shown(np.zeros(()))))

    def observers(self, subject: Subject) -> list[Observer]:
        return [_Pairing(self._difference)] if self._difference.observers(subject) else []

    def estimate(self, totals: Totals) -> Estimate:
        if not self.observers(totals.subject):
            return Estimate(value=np.ones(1), mcse=np.zeros(1), certain=True)
        pairs = _Pairing(self._difference).total(totals.tally)
        # With d = a − b, which keeps its digits where the two nearly agree: r − 1 = d̄/b̄, and a − r·b = d − (r − 1)b.
        baseline = np.where(pairs.count > 0, self._shown(pairs.mean[:, 1]), np.nan)
        excess = pairs.mean[:, 0] / baseline
        weights = np.column_stack([np.ones_like(excess), -excess])
        variance = np.einsum("ki,kij,kj->k", weights, pairs.covariance, weights)
        lacking = (fits_used(totals) - pairs.count).astype(np.int64)
        return Estimate(
            value=1 + excess,
            mcse=np.sqrt(np.maximum(variance, 0) / pairs.count) / baseline,
            gaps=Gaps(count=lacking) if lacking.any() else None,
        )

    def exact(self, known: Known) -> Array | None:
        loss = self._difference.of
        own, rival = loss.exact(known), loss.exact(known.rivals.get(BASELINE, Known()))
        return None if own is None or rival is None else self._shown(own) / self._shown(rival)


class _Pairing(Observer[Scatter]):
    """Gathers the joint moments of the difference and of the baseline's loss, where both fits succeeded."""

    def __init__(self, difference: Difference) -> None:
        self._difference, self.name = difference, f"{difference.name} with the baseline's"

    def observe(self, scored: ScoredFits) -> Accumulator:
        baseline = self._difference.of_rival(scored)
        difference = cheapest_values(self._difference.of, scored) - baseline
        valid = np.isfinite(difference)
        pairs = np.stack(np.broadcast_arrays(difference, baseline), axis=1)
        return Deviations(pairs, None if valid.all() else valid).scatter()
