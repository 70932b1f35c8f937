"""What a tuned estimator chose: how often each candidate won, and the choices of the first replicates."""

from dataclasses import dataclass

import numpy as np

from biasvar._checks.base import Comparison
from biasvar._estimators.base import Candidates
from biasvar._metrics.accumulators import Accumulator, Kept, Total
from biasvar._metrics.losses import LOSSES
from biasvar._metrics.subject import Observer, ScoredFits, Subject
from biasvar._recorders.base import Recorder
from biasvar._results.variables import Variable, Variables, scalars
from biasvar._schema import Array
from biasvar.theory._theory import Theory

CRITERION_SAMPLES = 20  # how many of the first replicates keep their criterion at every candidate


class Choices(Recorder):
    """Adds how often each candidate was chosen or, where a formula chooses, how often it was the nearest."""

    names = (
        "chosen_share",
        "chosen_share_mcse",
        "criterion",
        "tuned_parameter",
        "edge_low",
        "edge_low_mcse",
        "edge_high",
        "edge_high_mcse",
        "edge_open",
    )

    def applies(self, subject: Subject) -> bool:
        return subject.prepared.candidates is not None

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_ChoiceObserver()]

    def variables(self, comparison: Comparison) -> Variables:
        candidates, chosen = _candidates(comparison.subject), _ChoiceObserver().total(comparison.totals.tally)
        count = chosen.counts.value.sum()
        shares = chosen.counts.value / count
        found = {f"candidate_{name}": values for name, values in candidates.coordinates.items()}
        found |= {f"candidate_{candidates.name}": candidates.values, "chosen_share": shares}
        found["chosen_share_mcse"] = np.sqrt(shares * (1 - shares) / count)
        variables = {name: Variable(("candidate",), values) for name, values in found.items()}
        if chosen.values and chosen.indices:
            values, failed = chosen.values.values, chosen.indices.values < 0
            if failed.any():
                values = np.where(failed, "" if values.dtype.kind == "U" else np.nan, values)
            variables[f"sample_{candidates.name}"] = Variable(("sample",), values)
        if chosen.criteria:
            variables["criterion"] = Variable(("criterion_sample", "candidate"), chosen.criteria.values.T)
        variables |= scalars({"tuned_parameter": candidates.name})
        return variables | _edges(candidates, shares, count) | _if_fixed_in_advance(comparison)


def _edges(candidates: Candidates, shares: Array, count: int) -> Variables:
    """Return the shares of choices at the grid's two ends. `edge_open` counts ends that a grid could pass."""
    values = candidates.values
    if not candidates.searched or values.dtype.kind not in "iuf":
        return {}
    low, high = shares[values == values.min()].sum(), shares[values == values.max()].sum()
    found = {"edge_low": low, "edge_high": high, "edge_open": 0.0}
    found |= {
        f"{name}_mcse": np.sqrt(found[name] * (1 - found[name]) / count) for name in ("edge_low", "edge_high")
    }
    least, greatest = candidates.extent
    if values.min() != least:
        found["edge_open"] += low
    if values.max() < greatest and not candidates.relative:
        found["edge_open"] += high
    return scalars(found)


def _candidates(subject: Subject) -> Candidates:
    assert subject.prepared.candidates
    return subject.prepared.candidates


def _if_fixed_in_advance(comparison: Comparison) -> Variables:
    """Return the exact losses that each candidate would have if it were fixed in advance, where they are known."""
    subject = comparison.subject
    if (claim := _candidates(subject).claim) is None or not subject.facts.has_fixed_law:
        return {}
    exact = comparison.theory.fixed.law(claim).metrics
    return {
        f"candidate_{loss.name}_exact": Variable(
            ("candidate",), loss.rescaling(subject).value(exact[loss.name][0, 0])
        )
        for loss in LOSSES
        if loss.applies(subject)
    }


@dataclass(frozen=True, kw_only=True)
class _Chosen(Accumulator):
    """How often each candidate was chosen, and the first replicates' choices."""

    counts: Total
    # Of the first replicates.
    values: Kept | None
    indices: Kept | None
    criteria: Kept | None


class _ChoiceObserver(Observer[_Chosen]):
    """Gathers a tuned estimator's choices."""

    name = "choices"
    keeps_samples = True

    def observe(self, scored: ScoredFits) -> _Chosen:
        choice, subject = scored.fits.choice, scored.subject
        assert choice
        values = indices = criteria = None
        if (count := scored.before(subject.detail.estimates)) > 0:
            values, indices = Kept.first(choice.value.ravel(), count), Kept.first(choice.index.ravel(), count)
        if choice.criterion is not None and (count := scored.before(CRITERION_SAMPLES)) > 0:
            criteria = Kept.first(choice.criterion.reshape(scored.count, -1).T, count)
        counts = np.bincount(choice.index[choice.index >= 0], minlength=len(_candidates(subject).values))
        return _Chosen(counts=Total(counts), values=values, indices=indices, criteria=criteria)
