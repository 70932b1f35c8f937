"""How many fits failed, and the first error and warning."""

from dataclasses import dataclass

import numpy as np

from biasvar._checks.base import Comparison
from biasvar._data.own_features import Refeatured
from biasvar._estimators.base import Candidates
from biasvar._metrics.accumulators import Accumulator, Kept, Total
from biasvar._metrics.losses import LOSSES, fits_used
from biasvar._metrics.subject import Observer, ScoredFits, Subject
from biasvar._recorders.base import Recorder
from biasvar._results.variables import Variable, Variables, along_path, scalars
from biasvar._schema import Array
from biasvar.theory._theory import Theory

MAX_LENGTH = 500


@dataclass(frozen=True, kw_only=True)
class _Messages(Accumulator):
    error: str = ""
    warning: str = ""
    contradiction: str = ""

    def merge(self, later: "_Messages") -> "_Messages":
        return _Messages(
            error=self.error or later.error,
            warning=self.warning or later.warning,
            contradiction=self.contradiction or later.contradiction,
        )


class _Listening(Observer[_Messages]):
    name = "messages"

    def observe(self, scored: ScoredFits) -> _Messages:
        fits = scored.fits
        return _Messages(
            error=fits.error[:MAX_LENGTH], warning=fits.warning[:MAX_LENGTH], contradiction=fits.contradiction
        )


class Failures(Recorder):
    names = ("used", "failed", "first_error", "first_warning")

    def observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [] if subject.factored else [_Listening()]

    def variables(self, comparison: Comparison) -> Variables:
        totals = comparison.totals
        used, messages = (
            fits_used(totals).astype(np.int64),
            _Listening().total_if_any(totals.tally) or _Messages(),
        )
        error = messages.error
        if not error and used.min() < totals.replicates:
            error = "the fit overflowed or was not finite"
        withheld = messages.contradiction and f"{messages.contradiction}, so only its predictions are scored"
        warning = "; ".join(text for text in (withheld, messages.warning) if text)
        counts = along_path({"used": used, "failed": totals.replicates - used})
        return counts | scalars({"first_error": error, "first_warning": warning})


# What figures need beyond the metrics, and is known without simulating.


class FitterDetails(Recorder):
    """Adds the fitter's constants and, on a fixed design, tr S and its law by direction and along the input."""

    names = (
        "hat_trace",
        "singular_values",
        "filter_factors",
        "direction_variance_exact",
        "curve_bias2_exact",
        "curve_variance_exact",
    )

    def variables(self, comparison: Comparison) -> Variables:
        subject = comparison.subject
        found = scalars(subject.prepared.constants)
        if not (subject.prepared.claim and subject.facts.has_fixed_law):
            return found
        law = comparison.theory.fixed.law(subject.prepared.claim)
        found["hat_trace"] = Variable(("path",), np.where(law.unknown, np.nan, law.hat_trace)[0])
        if directions := law.by_direction():
            found["singular_values"] = Variable(("direction",), directions.singular_values)
            found["filter_factors"] = Variable(("path", "direction"), directions.filter_factors)
            found["direction_variance_exact"] = Variable(("path", "direction"), directions.variances)
        if curve := subject.problem.curve:
            bias, variance = law.pointwise(curve)
            found["curve_bias2_exact"] = Variable(("path", "curve"), np.square(bias))
            found["curve_variance_exact"] = Variable(("path", "curve"), variance)
        return found


# The features of an estimator that has its own.


class OwnFeatures(Recorder):
    """Adds `feature`, `curve_phi` and any `theta0`, which then stand for those of `/problem`."""

    names = ("feature", "curve_phi", "theta0")

    def applies(self, subject: Subject) -> bool:
        omits_inputs = subject.facts.truth.has_targets and subject.facts.truth.theta is None
        return (isinstance(subject.problem, Refeatured) or omits_inputs) and subject.prepared.has_coefficients

    def variables(self, comparison: Comparison) -> Variables:
        problem = comparison.subject.problem
        found = {"feature": Variable(("coef",), np.array(problem.layout.features.names))}
        if problem.facts.truth.has_targets:
            found["theta0"] = Variable(("coef",), comparison.subject.theta0)
        if problem.curve:
            found["curve_phi"] = Variable(("curve", "coef"), problem.curve.phi)
        return found


# What a tuned estimator chose.


CRITERION_SAMPLES = 20


class Choices(Recorder):
    """Adds how often each candidate was chosen; for a formula, how often it was the nearest."""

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
        return [_Counting()]

    def variables(self, comparison: Comparison) -> Variables:
        candidates, chosen = _candidates(comparison.subject), _Counting().total(comparison.totals.tally)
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
    """The shares of choices at the grid's two ends, and at those of them beyond which a grid could go on."""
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
    """Each candidate's exact losses."""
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
    counts: Total
    # Of the first replicates.
    values: Kept | None
    indices: Kept | None
    criteria: Kept | None


class _Counting(Observer[_Chosen]):
    name = "choices"
    keeps_samples = True

    def observe(self, scored: ScoredFits) -> _Chosen:
        choice, samples, criteria = scored.fits.choice, scored.subject.detail.estimates, None
        assert choice
        kept = scored.before(samples)
        if choice.criterion is not None and scored.start < CRITERION_SAMPLES:
            criteria = Kept.first(
                choice.criterion.reshape(scored.count, -1).T, scored.before(CRITERION_SAMPLES)
            )
        return _Chosen(
            counts=Total(
                np.bincount(
                    choice.index[choice.index >= 0], minlength=len(_candidates(scored.subject).values)
                )
            ),
            values=Kept.first(choice.value.ravel(), kept) if scored.start < samples else None,
            indices=Kept.first(choice.index.ravel(), kept) if scored.start < samples else None,
            criteria=criteria,
        )
