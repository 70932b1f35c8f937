"""The `pred_error` check: the mean prediction loss against its exact value.

The loss of an affine fit is a quadratic form in the noise, so its mean is tested by that law. `ridge_bound` uses
the same tests for a paired difference of two losses.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from biasvar._checks.base import Comparison, Evidence
from biasvar._checks.law import Checked, LawCheck, LawObserver, claim_of
from biasvar._checks.statistics import quadratic_mean_score, standardised_sum_tail
from biasvar._metrics.accumulators import Accumulator, Total
from biasvar._metrics.losses import PRED_ERROR, fits_used
from biasvar._metrics.observers import Observer
from biasvar._metrics.subject import Subject
from biasvar._results.variables import CheckInfo
from biasvar._schema import Array
from biasvar.theory._theory import Theory


@dataclass(frozen=True, kw_only=True)
class LossTest:
    """The test of a mean loss, as arrays over the path.

    `too_high` and `too_low` are one-sided p-values, after the allowance for rounding is taken from the discrepancy.
    """

    too_high: Array
    too_low: Array
    count: Array
    random: Array  # False where the loss is the same in every replicate
    slack: Array  # rounding, in standard deviations of the loss
    shift: Array  # the discrepancy, likewise


def under_one_law(*, excess: Array, rounding: Array, weights: Array, linear: Array, count: Array) -> LossTest:
    """Test a loss that is Σ weightᵢzᵢ² + linearᵢzᵢ plus a constant in every replicate: a weighted χ²."""
    sd = np.sqrt(2 * np.vecdot(weights, weights) + np.vecdot(linear, linear))
    beyond = np.sign(excess) * np.maximum(np.abs(excess) - rounding, 0)
    score = quadratic_mean_score(beyond, weights, linear, count)
    score = np.where(sd > 0, score, np.where(beyond == 0, 0, np.copysign(np.inf, beyond)))
    slack, shift = np.where(sd > 0, [rounding / sd, excess / sd], 0)
    return LossTest(
        too_high=special.ndtr(-score),
        too_low=special.ndtr(score),
        count=count,
        random=sd > 0,
        slack=slack,
        shift=shift,
    )


@dataclass(frozen=True, kw_only=True)
class StandardisedLosses(Accumulator):
    """Sums over losses whose law differs by replicate. Each is standardised by its own, so heavy tails do no harm."""

    count: Total
    excess: Total
    rounding: Total
    # Counts of losses that should be certain, and are off by more than rounding.
    above: Total
    below: Total

    @classmethod
    def of(cls, *, excess: Array, rounding: Array, sd: Array, valid: Array) -> "StandardisedLosses":
        """Return the sums of (loss − exact mean)/sd, from arrays (designs, responses, path)."""
        random = valid & (sd > 0)
        certain = valid & ~random

        def total(values: Array) -> Total:
            return Total(values.sum(axis=(0, 1), dtype=float))

        return cls(
            count=total(random),
            excess=total(np.where(random, excess / sd, 0)),
            rounding=total(np.where(random, rounding / sd, 0)),
            above=total(certain & (excess > rounding)),
            below=total(certain & (excess < -rounding)),
        )

    def test(self) -> LossTest:
        """Test the sums by a bound that holds for any quadratic forms."""
        count, excess, rounding = self.count.value, self.excess.value, self.rounding.value
        some = np.maximum(count, 1)
        return LossTest(
            too_high=np.where(self.above.value > 0, 0, standardised_sum_tail(excess - rounding, some)),
            too_low=np.where(self.below.value > 0, 0, standardised_sum_tail(-excess - rounding, some)),
            count=count,
            random=count > 0,
            slack=rounding / some,
            shift=excess / some,
        )


LOSS = PRED_ERROR.name


class PredictionCheck(LawCheck):
    """Tests the mean prediction loss, and with it the scoring at the test points."""

    info = CheckInfo(
        name="pred_error", label="prediction error", sensitivity="a prediction loss off by {:.2g} sd"
    )

    def law_observers(self, subject: Subject, theory: Theory) -> list[Observer]:
        return [] if subject.facts.one_law else [_LossObserver(subject, theory)]

    def test(self, comparison: Comparison) -> list[Evidence]:
        test = prediction_test(comparison)
        p_values = np.minimum(2 * np.minimum(test.too_high, test.too_low), 1)
        return Evidence.along_path(
            self.name,
            range(comparison.subject.size),
            finding=_findings(comparison, test),
            p_value=p_values,
            sign=np.sign(test.shift),
            replicates=test.count,
            dof=test.random.astype(float),
            slack=test.slack,
        )


def prediction_test(comparison: Comparison) -> LossTest:
    """Return the test of an estimator's prediction loss, which is worked out once."""
    return comparison.totals.memo.get(PredictionCheck, lambda: _test(comparison))


def _test(comparison: Comparison) -> LossTest:
    """Return the test of the mean loss, against the law that all replicates share or else against each one's own."""
    subject, theory = comparison.subject, comparison.theory
    if not subject.facts.one_law:
        return _LossObserver(subject, theory).total(comparison.totals.tally).test()
    rounding = theory.fixed.rounding(claim_of(subject))
    weights, linear = rounding.law.loss_spectrum(LOSS)
    return under_one_law(
        excess=comparison.estimates[LOSS].value - rounding.law.metrics[LOSS][0, 0],
        rounding=rounding.of_loss(LOSS)[0, 0],
        weights=weights,
        linear=linear,
        count=fits_used(comparison.totals),
    )


def _findings(comparison: Comparison, test: LossTest) -> list[str]:
    """Return what was found at each path value, in words."""
    subject, estimate = comparison.subject, comparison.estimates[LOSS]
    if not subject.facts.one_law:
        return [f"the loss is {shift:+.2g} standard deviations from theory" for shift in test.shift]
    assert estimate.mcse is not None
    shown, exact = (
        PRED_ERROR.rescaling(subject.problem).value,
        comparison.theory.fixed.law(claim_of(subject)).metrics[LOSS],
    )
    numbers = np.column_stack([shown(estimate.value), estimate.mcse, shown(exact[0, 0])]).tolist()
    return [f"{value:.6g} ± {mcse:.2g}, and theory has {expected:.6g}" for value, mcse, expected in numbers]


class _LossObserver(LawObserver[StandardisedLosses]):
    """Standardises each replicate's prediction loss by its own law."""

    name = "standardised prediction losses"

    def compare(self, checked: Checked) -> StandardisedLosses:
        return StandardisedLosses.of(
            excess=checked.arranged(PRED_ERROR.measure(checked.scored)) - checked.law.metrics[LOSS],
            rounding=checked.rounding.of_loss(LOSS),
            sd=checked.law.loss_sd(LOSS),
            valid=checked.valid,
        )
