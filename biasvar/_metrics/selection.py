"""Which coefficients a fit sets to exactly 0, against which of θ₀'s are."""

from dataclasses import replace

import numpy as np

from biasvar._claims import Known
from biasvar._metrics.accumulators import Accumulator, Moments
from biasvar._metrics.base import Average, Averaging, Estimate, Mean, Totals
from biasvar._metrics.subject import Has, ScoredFits, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array


class _OfSelection(Mean):
    """A function of which coefficients are not 0. It is made for one subject, whose θ₀ its exact value needs."""

    needs = Has.COEFFICIENTS | Has.THETA0
    sampled = True

    def __init__(self, subject: Subject) -> None:
        self._subject = subject

    def of(self, selected: Array, true: Array) -> Array:
        """From 1 for each selected coefficient (path, p, …), and a mask (p, 1) of θ₀'s nonzeros."""
        raise NotImplementedError

    def values(self, scored: ScoredFits) -> Array:
        def selected() -> Array:
            if scored.fits.reportable is None:
                return (scored.theta != 0).astype(float)
            return np.abs(np.sign(scored.theta))  # slower, but NaN stays NaN

        return self.of(scored.memo.get(_OfSelection, selected), self._true)

    def estimate(self, totals: Totals) -> Estimate:
        estimate, count = super().estimate(totals), self.average(totals).moments.count
        if totals.subject.prepared.claim and not self.info.dims:  # an affine fit selects every column
            return estimate
        # A value that never varied is not certain: it gets the standard error that one exception would give it.
        assert estimate.mcse is not None
        return replace(estimate, mcse=np.where(estimate.mcse == 0, 1 / count, estimate.mcse))

    def exact(self, known: Known) -> Array | None:
        """A count is linear in the selections, so its mean follows from their rates."""
        rates = self._rates(known)
        return (
            None if rates is None else self.of(np.atleast_3d(rates), self._true).reshape(self._shape(rates))
        )

    @property
    def _true(self) -> Array:
        return self._subject.theta0[:, None] != 0

    def _shape(self, rates: Array) -> tuple[int, ...]:
        return rates.shape if self.info.dims else (len(rates), *rates.shape[2:])

    def _rates(self, known: Known) -> Array | None:
        if (rates := known.values.get(SelectionRate.info.name)) is not None:
            return rates
        if (variance := known.values.get("coef_variance")) is None:
            return None
        # An affine estimate that varies at all is never 0, and a constant that the intercept replaces always is.
        rates, constant = np.where(variance > 0, 1.0, np.nan), self._subject.problem.constant
        if constant and self._subject.prepared.intercept:
            rates[:, constant.column] = 0
        return rates


def _among(selected: Array, mask: Array) -> Array:
    return mask[:, 0].astype(float) @ selected


class Nonzero(_OfSelection):
    info = MetricInfo(name="nonzero", label="nonzero coefficients", tails=Tails.BOUNDED)
    needs = Has.COEFFICIENTS

    def is_asked_for(self, subject: Subject) -> bool:
        return subject.prepared.traits.selects or super().is_asked_for(subject)

    def of(self, selected: Array, true: Array) -> Array:
        return selected.sum(axis=1)


class TruePositives(_OfSelection):
    info = MetricInfo(name="true_positives", label="true positives", tails=Tails.BOUNDED, best="greatest")

    def of(self, selected: Array, true: Array) -> Array:
        return _among(selected, true)


class FalsePositives(_OfSelection):
    info = MetricInfo(name="false_positives", label="false positives", tails=Tails.BOUNDED, best="least")

    def of(self, selected: Array, true: Array) -> Array:
        return _among(selected, ~true)


class F1(_OfSelection):
    """2·TP/(the estimate's nonzeros + θ₀'s), and 1 where both are empty."""

    info = MetricInfo(name="f1", label="F₁ score of the selection", tails=Tails.BOUNDED, best="greatest")

    def of(self, selected: Array, true: Array) -> Array:
        both = selected.sum(axis=1) + true.sum()
        return np.where(both == 0, 1, 2 * _among(selected, true) / both)

    def exact(self, known: Known) -> Array | None:
        return known.values[self.name] if self.name in known.values else super().exact(known)

    def _rates(self, known: Known) -> Array | None:
        """It is not linear, so only selections that are certain give its mean."""
        rates = super()._rates(known)
        return None if rates is None else np.where((rates == 0) | (rates == 1), rates, np.nan)


class SelectionRate(_OfSelection):
    info = MetricInfo(name="selection_rate", label="rate of selection", dims=("coef",), tails=Tails.BOUNDED)
    needs = Has.COEFFICIENTS
    sampled = False

    def is_asked_for(self, subject: Subject) -> bool:
        return subject.prepared.traits.selects or super().is_asked_for(subject)

    def of(self, selected: Array, true: Array) -> Array:
        return selected

    def observer(self, subject: Subject) -> Averaging:
        return _Counting(self, f"mean of {self.name}", subject)


class _Counting(Averaging):
    """The moments of zeros and ones follow from their mean, which saves two passes over every coefficient."""

    def observe(self, scored: ScoredFits) -> Accumulator:
        rate = self.mean.measure(scored).mean(axis=-1)
        if np.isnan(rate).any():
            return super().observe(scored)
        count = np.full(rate.shape, float(scored.count))
        return Average(moments=Moments(count=count, mean=rate, squares=count * rate * (1 - rate)))


SELECTION = (Nonzero, TruePositives, FalsePositives, F1, SelectionRate)
