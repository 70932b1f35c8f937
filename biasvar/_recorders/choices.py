"""What a tuned estimator chose: how often each candidate won, and the choices of the first replicates."""

from dataclasses import dataclass

import numpy as np

from biasvar._checks.base import Comparison
from biasvar._estimators.base import Candidates
from biasvar._metrics.accumulators import Accumulator, Kept, Total
from biasvar._metrics.losses import LOSSES
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._recorders.base import Recorder
from biasvar._results.variables import POINT, Variable, Variables, parameter_of, scalars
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
        return [_ChoiceObserver(subject)]

    def variables(self, comparison: Comparison) -> Variables:
        candidates, chosen = (
            _candidates(comparison.subject),
            _ChoiceObserver(comparison.subject).total(comparison.totals.tally),
        )
        count = chosen.counts.value.sum()
        shares = chosen.counts.value / count
        found = {f"candidate_{name}": values for name, values in candidates.coordinates.items()}
        found |= {f"candidate_{candidates.name}": candidates.values, "chosen_share": shares}
        found["chosen_share_mcse"] = np.sqrt(shares * (1 - shares) / count)
        variables = {name: Variable(("candidate",), values) for name, values in found.items()}
        if chosen.values and chosen.indices:
            indices, samples = chosen.indices.values, {candidates.name: chosen.values.values}
            if candidates.name == POINT:
                samples = {name: values[indices] for name, values in candidates.parameters.items()}
            for name, values in samples.items():
                if (indices < 0).any():
                    values = np.where(indices < 0, "" if values.dtype.kind == "U" else np.nan, values)
                variables[f"sample_{name}"] = Variable(("sample",), values)
        if chosen.criteria:
            variables["criterion"] = Variable(("criterion_sample", "candidate"), chosen.criteria.values.T)
        variables |= scalars({"tuned_parameter": parameter_of([candidates.name, *candidates.coordinates])})
        return variables | _edges(candidates, shares, count) | _if_fixed_in_advance(comparison)


def _edges(candidates: Candidates, shares: Array, count: int) -> Variables:
    """Return the shares of choices at the grid's two ends. `edge_open` counts ends that a grid could pass.

    Where parameters are crossed, a choice is at an end if any of them is. One with only two values has no inside.
    """
    grids = [values for values in candidates.parameters.values() if values.dtype.kind in "iuf"]
    if candidates.name == POINT:
        grids = [values for values in grids if len(np.unique(values)) > 2]
    if not candidates.searched or not grids:
        return {}
    values, (least, greatest) = np.array(grids), candidates.extent
    low, high = values == values.min(axis=1, keepdims=True), values == values.max(axis=1, keepdims=True)
    is_open = (low & (values != least)) | (high & (values < greatest) & (not candidates.relative))
    ends = {"edge_low": low, "edge_high": high, "edge_open": is_open}
    found = {name: shares[at_end.any(axis=0)].sum() for name, at_end in ends.items()}
    found |= {
        f"{name}_mcse": np.sqrt(found[name] * (1 - found[name]) / count) for name in ("edge_low", "edge_high")
    }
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
            ("candidate",), loss.rescaling(subject.problem).value(exact[loss.name][0, 0])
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

    def __init__(self, subject: Subject) -> None:
        self._subject = subject

    def observe(self, scored: ScoredFits) -> _Chosen:
        choice, subject = scored.fits.choice, self._subject
        assert choice
        values = indices = criteria = None
        if (count := scored.before(subject.detail.estimates)) > 0:
            values, indices = Kept.first(choice.value.ravel(), count), Kept.first(choice.index.ravel(), count)
        if choice.criterion is not None and (count := scored.before(CRITERION_SAMPLES)) > 0:
            criteria = Kept.first(choice.criterion.reshape(scored.count, -1).T, count)
        counts = np.bincount(choice.index[choice.index >= 0], minlength=len(_candidates(subject).values))
        return _Chosen(counts=Total(counts), values=values, indices=indices, criteria=criteria)
