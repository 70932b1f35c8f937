"""What a tuned estimator chose: how often each candidate won, and the choices of the first replicates."""

from typing import Any

import numpy as np

from biasvar._estimators.base import Candidates
from biasvar._metrics.accumulators import Kept, Named, Total
from biasvar._metrics.base import Totals
from biasvar._metrics.losses import LOSSES
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._results.variables import POINT, Variable, Variables, parameter_of, scalars
from biasvar._schema import Array
from biasvar.theory._theory import Theory

CRITERION_SAMPLES = 20  # how many of the first replicates keep their criterion at every candidate
NAMES = (
    *("chosen_share", "chosen_share_mcse", "criterion", "tuned_parameter"),
    *("edge_low", "edge_low_mcse", "edge_high", "edge_high_mcse", "edge_open"),
)


class Choices(Observer[Named[Any]]):
    """Counts how often each candidate is chosen, and keeps the choices of the first `samples` replicates."""

    name = "choices"
    keeps_samples = True

    def __init__(self, candidates: Candidates, samples: int) -> None:
        self._size, self._samples = len(candidates.values), samples

    def observe(self, scored: ScoredFits) -> Named[Any]:
        choice = scored.fits.choice
        assert choice
        found: dict[str, Total | Kept] = {
            "counts": Total(np.bincount(choice.index[choice.index >= 0], minlength=self._size))
        }
        if (count := scored.before(self._samples)) > 0:
            found["values"] = Kept.first(choice.value.ravel(), count)
            found["indices"] = Kept.first(choice.index.ravel(), count)
        if choice.criterion is not None and (count := scored.before(CRITERION_SAMPLES)) > 0:
            found["criteria"] = Kept.first(choice.criterion.reshape(scored.count, -1).T, count)
        return Named(found)


def choice_variables(totals: Totals, theory: Theory) -> Variables:
    """Return how often each candidate was chosen or, where a formula chooses, how often it was the nearest."""
    subject = totals.subject
    if (candidates := subject.prepared.candidates) is None:
        return {}
    chosen = Choices(candidates, subject.detail.estimates).total(totals.tally).by_name
    count = chosen["counts"].value.sum()
    shares = chosen["counts"].value / count
    found = {f"candidate_{name}": values for name, values in candidates.coordinates.items()}
    found |= {f"candidate_{candidates.name}": candidates.values, "chosen_share": shares}
    found["chosen_share_mcse"] = np.sqrt(shares * (1 - shares) / count)
    if candidates.claim is not None and subject.facts.has_fixed_law:
        found |= _losses_if_fixed_in_advance(subject, theory.fixed.law(candidates.claim).metrics)
    variables = {name: Variable(("candidate",), values) for name, values in found.items()}
    if "values" in chosen:
        variables |= _first_choices(candidates, chosen["values"].values, chosen["indices"].values)
    if "criteria" in chosen:
        variables["criterion"] = Variable(("criterion_sample", "candidate"), chosen["criteria"].values.T)
    variables |= scalars({"tuned_parameter": parameter_of([candidates.name, *candidates.coordinates])})
    return variables | _edges(candidates, shares, count)


def _losses_if_fixed_in_advance(subject: Subject, exact: dict[str, Array]) -> dict[str, Array]:
    """Return the exact losses that each candidate would have if it were used on every data set."""
    return {
        f"candidate_{loss.name}_exact": loss.rescaling(subject.problem).value(exact[loss.name][0, 0])
        for loss in LOSSES
        if loss.applies(subject)
    }


def _first_choices(candidates: Candidates, values: Array, indices: Array) -> Variables:
    """Return `sample_<parameter>` for each parameter that is tuned. It is blank where nothing could be chosen."""
    samples, found = {candidates.name: values}, Variables()
    if candidates.name == POINT:
        samples = {name: each[indices] for name, each in candidates.parameters.items()}
    for name, each in samples.items():
        if (indices < 0).any():
            each = np.where(indices < 0, "" if each.dtype.kind == "U" else np.nan, each)
        found[f"sample_{name}"] = Variable(("sample",), each)
    return found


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
