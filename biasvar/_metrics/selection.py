"""The metrics of variable selection: which coefficients a fit leaves nonzero, against which of θ₀'s are."""

from dataclasses import replace

import numpy as np

from biasvar._claims.facts import Known
from biasvar._metrics.base import Estimate, Mean, Totals
from biasvar._metrics.observers import ScoredFits
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import MetricInfo, Tails
from biasvar._schema import Array


class SelectionMetric(Mean):
    """The mean of a function of which coefficients are not 0. It is made for one subject's θ₀."""

    needs = Has.COEFFICIENTS | Has.THETA0
    sampled = True

    def __init__(self, subject: Subject) -> None:
        self._true = subject.theta0[:, None] != 0 if Has.ONE_THETA0 in subject.has else None
        self._replaced = subject.problem.constant if subject.prepared.intercept else None

    def of(self, selected: Array, true: Array) -> Array:
        """Return the values, from 1 for each selected coefficient (path, p, …) and a mask of θ₀'s nonzeros."""
        raise NotImplementedError

    def values(self, scored: ScoredFits) -> Array:
        def selected() -> Array:
            if scored.fits.reportable is None:
                return (scored.theta != 0).astype(float)
            return np.abs(np.sign(scored.theta))  # slower, but NaN stays NaN

        return self.of(scored.memo.get(SelectionMetric, selected), scored.theta0 != 0)

    def estimate(self, totals: Totals) -> Estimate:
        estimate, count = super().estimate(totals), self.average(totals).moments.count
        if totals.subject.prepared.claim and not self.info.dims:  # an affine fit selects every column
            return estimate
        # A value that never varied is not certain: it gets the standard error that one exception would give it.
        assert estimate.mcse is not None
        return replace(estimate, mcse=np.where(estimate.mcse == 0, 1 / count, estimate.mcse))

    def exact(self, known: Known) -> Array | None:
        """Return the value at theory's rates of selection, which is the mean since a count is linear in them."""
        if (rates := self._rates(known)) is None or self._true is None:
            return None
        values = self.of(np.atleast_3d(rates), self._true)
        return values.reshape(rates.shape if self.info.dims else (len(rates), *rates.shape[2:]))

    def _rates(self, known: Known) -> Array | None:
        """Return how often theory says that each coefficient is selected, or None if it cannot say."""
        if (rates := known.values.get(SelectionRate.info.name)) is not None:
            return rates
        if (variance := known.values.get("coef_variance")) is None:
            return None
        # An affine estimate that varies at all is never 0, and a constant that the intercept replaces always is.
        rates = np.where(variance > 0, 1.0, np.nan)
        if self._replaced:
            rates[:, self._replaced.column] = 0
        return rates


def _among(selected: Array, mask: Array) -> Array:
    """Return how many of the coefficients in the mask are selected."""
    return np.einsum("kpb,pb->kb", selected, mask.astype(float))


class Nonzero(SelectionMetric):
    """The number of coefficients that are not 0."""

    info = MetricInfo(name="nonzero", label="nonzero coefficients", tails=Tails.BOUNDED)
    needs = Has.COEFFICIENTS

    def of(self, selected: Array, true: Array) -> Array:
        return selected.sum(axis=1)


class TruePositives(SelectionMetric):
    """The number of θ₀'s nonzero coefficients that are selected."""

    info = MetricInfo(name="true_positives", label="true positives", tails=Tails.BOUNDED, best="greatest")

    def of(self, selected: Array, true: Array) -> Array:
        return _among(selected, true)


class FalsePositives(SelectionMetric):
    """The number of θ₀'s zeros that are selected."""

    info = MetricInfo(name="false_positives", label="false positives", tails=Tails.BOUNDED, best="least")

    def of(self, selected: Array, true: Array) -> Array:
        return _among(selected, ~true)


class F1(SelectionMetric):
    """The F₁ score 2·TP/(the estimate's nonzeros + θ₀'s), which is 1 where both have none."""

    info = MetricInfo(name="f1", label="F₁ score of the selection", tails=Tails.BOUNDED, best="greatest")

    def of(self, selected: Array, true: Array) -> Array:
        both = selected.sum(axis=1) + true.sum(axis=0)
        return np.where(both == 0, 1, 2 * _among(selected, true) / both)

    def exact(self, known: Known) -> Array | None:
        return known.values[self.name] if self.name in known.values else super().exact(known)

    def _rates(self, known: Known) -> Array | None:
        """Return only the rates that are 0 or 1. F₁ is not linear, so no others give its mean."""
        rates = super()._rates(known)
        return None if rates is None else np.where((rates == 0) | (rates == 1), rates, np.nan)


class SelectionRate(SelectionMetric):
    """The share of replicates in which each coefficient is selected."""

    info = MetricInfo(name="selection_rate", label="rate of selection", dims=("coef",), tails=Tails.BOUNDED)
    needs = Has.COEFFICIENTS
    sampled = False

    def of(self, selected: Array, true: Array) -> Array:
        return selected


SELECTION = (Nonzero, TruePositives, FalsePositives, F1, SelectionRate)
