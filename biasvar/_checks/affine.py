"""The `affine` check: outside code against its own weights, in the probes and then in every replicate."""

from dataclasses import dataclass

import numpy as np

from biasvar._checks.base import Check, Comparison, Evidence, EvidenceStatus
from biasvar._claims import WeightsClaim
from biasvar._claims.estimators import Affinity, Finding, Probed, stated
from biasvar._metrics.accumulators import Accumulator, Maximum, Total
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._results.variables import CheckInfo
from biasvar._schema import Array
from biasvar.theory._theory import Theory

OWN_VALUES = (
    "the exact values come from probing the model itself, "
    "so a pass shows only that it is affine in y, not that it is the model intended"
)


@dataclass(frozen=True, kw_only=True)
class _Held(Accumulator):
    """How far the fits depart from the probed weights, along the path."""

    checked: Total
    departed: Total
    largest: Maximum  # in standard deviations


class _AffineObserver(Observer[_Held]):
    """Compares each fit's predictions with the probed weights applied to the same responses."""

    name = "own weights"

    def observe(self, scored: ScoredFits) -> _Held:
        fits, y, test = scored.fits, scored.batch.y[0], scored.problem.facts.test
        claim, probed = scored.prepared.claim, stated(scored.prepared.statements, Probed)
        assert isinstance(claim, WeightsClaim) and probed and probed.leeway
        if fits.predictions is None:
            seen = scored.estimates[:, :1] + test.phi @ scored.estimates[:, 1:]
        else:
            seen = np.moveaxis(fits.predictions[0, ..., : test.count], 0, -1)
        gaps = claim.test.weights @ y.T
        gaps += claim.test.offsets[..., None]
        gaps -= seen
        leeway = probed.leeway
        sizes = scored.masked((np.abs(gaps, out=gaps) / leeway.sd[..., None]).max(axis=1))
        growth = np.maximum(np.linalg.norm(y - leeway.centre, axis=-1) / leeway.radius, 1)
        return _Held(
            checked=Total(np.isfinite(sizes).sum(axis=-1)),
            departed=Total((sizes > np.outer(leeway.allowed, growth)).sum(axis=-1)),
            largest=Maximum(np.nan_to_num(sizes).max(axis=-1)),
        )


class AffineCheck(Check):
    """Fails if one fit departs from the model's own weights. No chance is involved."""

    info = CheckInfo(name="affine", label="affine", identifies=False, remark=OWN_VALUES)

    def applies(self, subject: Subject) -> bool:
        return stated(subject.prepared.statements, Probed) is not None

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_AffineObserver()] if subject.prepared.claim else []

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        probed = stated(comparison.subject.prepared.statements, Probed)
        assert probed
        held = _AffineObserver().total_if_any(comparison.totals.tally)
        return [self._row(point, finding, held) for point, finding in enumerate(probed.findings)]

    def _row(self, point: int, finding: Finding, held: _Held | None) -> Evidence:
        match finding.outcome:
            case Affinity.NOT_PROBED:
                return self.without_test(point, finding.reason, EvidenceStatus.NO_THEORY)
            case Affinity.UNCLEAR:
                return self.without_test(point, finding.reason, EvidenceStatus.DOUBTFUL)
            case Affinity.NOT_AFFINE:
                return Evidence(point=point, check=self.name, finding=finding.reason, p_value=0.0)
        assert held
        checked, departed = held.checked.value[point], held.departed.value[point]
        size = f"{max(held.largest.value[point], finding.departure):.2g} standard deviations"
        if departed:
            words = (
                f"the model is not affine in y: it was on the probes, but {departed:,} of {checked:,} fits "
                f"depart from its own weights, by up to {size}"
            )
        else:
            words = f"{checked:,} fits meet the model's own weights to {size}; {OWN_VALUES}"
        return Evidence(
            point=point,
            check=self.name,
            finding=words,
            p_value=0.0 if departed else 1.0,
            replicates=float(checked),
            shares=0,
        )


def refuted_points(comparison: Comparison) -> Array:
    """Return a mask of the path values at which some fit departed from the probed weights."""
    held = _AffineObserver().total_if_any(comparison.totals.tally)
    return np.zeros(comparison.subject.size, dtype=bool) if held is None else held.departed.value > 0
