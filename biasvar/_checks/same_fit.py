"""The checks that each fit is the claimed affine map of its own responses. No chance is involved in them.

An affine estimate θ̂ = Ay + c has the law that theory says if the fit is that map, and y has its law, which
`responses.py` tests. `same_fit` holds the first fits to theory's map. On a random design it also compares their
prediction losses, for which `pred_error` would need many designs. Outside code that claims only to be affine has
no map from theory, so `affine` holds every fit to the weights that probing found.
"""

from dataclasses import dataclass

import numpy as np

from biasvar._checks.base import Check, Comparison, Evidence, EvidenceStatus
from biasvar._checks.law import DOUBTFUL, UNRESOLVED, Checked
from biasvar._checks.moments import STRAY
from biasvar._checks.subsample import has_losses_compared, subsample_of
from biasvar._claims.estimators import Affinity, Finding, Probed, WeightsClaim, stated
from biasvar._metrics.accumulators import Accumulator, Maximum, Total
from biasvar._metrics.losses import PRED_ERROR
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.subject import Subject
from biasvar._results.variables import CheckInfo
from biasvar._schema import Array
from biasvar.theory._law import STRAY_MARGIN
from biasvar.theory._noise import total_variance
from biasvar.theory._svd import directions
from biasvar.theory._theory import Theory

# A wrong map shows in nearly every fit, so a few are enough.
COMPARED_FITS = 32
# How far a fit may lie from theory's besides rounding, in standard deviations of the estimate.
TOLERANCE = 1e-6
# Outside code may stop once it meets the normal equations to this share of their size.
# scikit-learn's iterative solvers need about a third of it by default.
SOLVER_SHARE = 1e-3
# A larger gap, in standard deviations, is too large to pass even if stopping early may explain it.
LARGE_GAP = 0.25
STOPS_EARLY = "that is much, though a solver that stops early may explain it: tighten the solver"


@dataclass(frozen=True, kw_only=True)
class _Gaps(Accumulator):
    """How far the compared fits lie from theory's, at each path value."""

    compared: Total
    blurred: Total  # the fits of which rounding hides a part that matters
    largest: Maximum  # in standard deviations
    beyond_rounding: Maximum  # the same, less the allowance for rounding
    tolerance: Maximum  # one number for the whole path
    stray: Maximum  # in directions without variance, as a multiple of the allowance there
    loss: Maximum  # of the prediction loss, as a multiple of its allowance


class _GapObserver(Observer[_Gaps]):
    """Measures the gaps between the first fits and theory's."""

    name = "gaps from theory's fit"

    def __init__(self, subject: Subject, theory: Theory) -> None:
        self.limit, self._subject, self._theory = min(COMPARED_FITS, subsample_of(subject)), subject, theory

    def observe(self, scored: ScoredFits) -> _Gaps:
        scored = next(scored.parts_before(self.limit))
        checked = Checked(scored, self._subject, self._theory, scored.before(self.limit))
        rounding, valid = checked.rounding, checked.valid
        gaps, stray = checked.standardised(less_noise=True)
        gaps = np.abs(gaps)

        def largest(values: Array) -> Maximum:
            return Maximum(np.where(valid, values, 0).max(axis=(0, 1)))

        return _Gaps(
            compared=Total(valid.sum(axis=(0, 1))),
            blurred=Total((valid & rounding.unresolved).sum(axis=(0, 1))),
            largest=largest(gaps.max(axis=-1)),
            beyond_rounding=largest((gaps - STRAY_MARGIN * rounding.slack).max(axis=-1)),
            tolerance=Maximum(np.array(_tolerance(checked))),
            stray=largest(stray),
            loss=largest(_loss_gaps(checked)),
        )


def _loss_gaps(checked: Checked) -> Array:
    """Return how far each prediction loss lies from that of theory's fit, as a multiple of the allowance."""
    if not has_losses_compared(checked.subject):
        return np.zeros(checked.shape)
    draws, count, law = checked.scored.draws, checked.count, checked.law
    expected = law.prediction_loss(draws.y[:count, 0] - draws.conditions.mean[:count])[:, None]
    allowed = STRAY_MARGIN * checked.rounding.of_loss(PRED_ERROR.name) + TOLERANCE * expected + 1e-300
    return np.abs(checked.arranged(PRED_ERROR.measure(checked.scored)) - expected) / allowed


def _tolerance(checked: Checked) -> float:
    """Return the gap allowed besides rounding, in standard deviations.

    Missing the normal equations by the share δ moves a fit by up to δ·κ·‖y‖/σ, for Φ's condition number κ.
    """
    facts, draws = checked.subject.facts, checked.scored.draws
    if not checked.subject.prepared.is_outside:
        return TOLERANCE
    y = draws.y[: checked.count, : checked.count]
    if checked.claim.intercept:
        y = y - y.mean(axis=-1, keepdims=True)
    noise_sd = np.sqrt(total_variance(facts, draws.conditions).mean() / facts.n)
    s = directions(draws.conditions.phi[:1], checked.claim.intercept, facts.constant).s[0]
    condition = s[0] / s[s > 0][-1] if s[0] else 1.0
    return max(TOLERANCE, float(SOLVER_SHARE * condition * np.linalg.norm(y, axis=-1).max() / noise_sd))


class SameFitCheck(Check):
    """Fails if one fit differs from theory's by more than rounding and a small tolerance."""

    info = CheckInfo(name="same_fit", label="same fit")

    def applies(self, subject: Subject) -> bool:
        # The `affine` check already holds a probed model to its own weights.
        is_probed = stated(subject.prepared.statements, Probed) is not None
        return subject.prepared.claim is not None and not is_probed and not subject.facts.noise.unknown

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [_GapObserver(subject, theory)]

    def evidence(self, comparison: Comparison) -> list[Evidence]:
        subject = comparison.subject
        gaps = _GapObserver(subject, comparison.theory).total(comparison.totals.tally)
        return [self._row(point, gaps) for point in range(subject.size)]

    def _row(self, point: int, gaps: _Gaps) -> Evidence:
        compared, stray = int(gaps.compared.value[point]), gaps.stray.value[point]
        if not compared:
            return self.without_test(point, DOUBTFUL, EvidenceStatus.DOUBTFUL)
        size = f"{gaps.largest.value[point]:.2g} standard deviations"
        gap, tolerance = gaps.beyond_rounding.value[point], float(gaps.tolerance.value)
        caveat = UNRESOLVED if 2 * gaps.blurred.value[point] > compared else ""
        failed = True
        if not gap <= tolerance:
            finding = (
                f"the first {compared} fits differ from theory's on the same data by up to {size}, "
                f"where the tolerance is {tolerance:.2g}"
            )
        elif not stray <= 1:
            finding = STRAY.format(stray)
        elif not (loss := gaps.loss.value[point]) <= 1:
            finding = (
                f"the prediction loss differs from that of theory's fit by {loss:.3g} times the tolerance"
            )
        else:
            finding, failed = f"the first {compared} fits equal theory's on the same data to {size}", False
            caveat = STOPS_EARLY if gap > LARGE_GAP else caveat
        return self.without_chance(point, finding, failed=failed, replicates=compared, caveat=caveat)


OWN_VALUES = (
    "the exact values come from probing the model itself, "
    "so a pass shows only that it is affine in y, not that it is the model intended"
)


@dataclass(frozen=True, kw_only=True)
class _Departures(Accumulator):
    """How far the fits depart from the probed weights, along the path."""

    checked: Total
    departed: Total
    largest: Maximum  # in standard deviations


class _AffineObserver(Observer[_Departures]):
    """Compares each fit's predictions with the probed weights applied to the same responses."""

    name = "own weights"

    def observe(self, scored: ScoredFits) -> _Departures:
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
        return _Departures(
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
        found = _AffineObserver().total_if_any(comparison.totals.tally)
        return [self._row(point, finding, found) for point, finding in enumerate(probed.findings)]

    def _row(self, point: int, finding: Finding, found: _Departures | None) -> Evidence:
        match finding.outcome:
            case Affinity.NOT_PROBED:
                return self.without_test(point, finding.reason, EvidenceStatus.NO_THEORY)
            case Affinity.UNCLEAR:
                return self.without_test(point, finding.reason, EvidenceStatus.DOUBTFUL)
            case Affinity.NOT_AFFINE:
                return Evidence(point=point, check=self.name, finding=finding.reason, p_value=0.0)
        assert found
        checked, departed = found.checked.value[point], found.departed.value[point]
        size = f"{max(found.largest.value[point], finding.departure):.2g} standard deviations"
        if departed:
            words = (
                f"the model is not affine in y: it was on the probes, but {departed:,} of {checked:,} fits "
                f"depart from its own weights, by up to {size}"
            )
        else:
            words = f"{checked:,} fits meet the model's own weights to {size}; {OWN_VALUES}"
        return self.without_chance(point, words, failed=departed > 0, replicates=checked)


def refuted_points(comparison: Comparison) -> Array:
    """Return a mask of the path values at which some fit departed from the probed weights."""
    found = _AffineObserver().total_if_any(comparison.totals.tally)
    return np.zeros(comparison.subject.size, dtype=bool) if found is None else found.departed.value > 0
