"""Stopping a cell once a metric is known well enough: the config's `precision`.

A cell may stop only at fixed counts of replicates, so that where it stops does not depend on the workers, and so that
the checks can allow for having been looked at several times.
"""

import enum
from dataclasses import dataclass

import numpy as np

from biasvar._config.settings import Precision
from biasvar._errors import SettingError
from biasvar._metrics.coefficients import MedianBias
from biasvar._metrics.quantiles import Quantile
from biasvar._metrics.registry import on_request
from biasvar._metrics.subject import Subject
from biasvar._results.variables import MetricInfo, Variables, own_notes
from biasvar._schema import Array, suggestion
from biasvar._variables import possible_metrics

FIRST_STOP = 256
# Once the replicates' error is this share of a standard error, no number of further ones would lower it by over 3%.
EXHAUSTED = 0.25


def doubling_counts(cap: int) -> list[int]:
    """Return the counts of replicates at which a run to a precision may stop: 256, 512, …, and the cap."""
    doubling = (FIRST_STOP << k for k in range(cap.bit_length()))
    return [*(count for count in doubling if count < cap), cap]


class Precise(enum.IntEnum):
    """How a result stands to the precision that was asked for, from the worst to the best."""

    NOT_YET = enum.auto()
    # Nearly all the error that is left comes from the test points, and more replicates would not reduce it.
    OUT_OF_REACH = enum.auto()
    REACHED = enum.auto()


@dataclass(frozen=True, kw_only=True)
class PrecisionGoal:
    """A metric whose standard errors should be at most max(relative × |estimate|, absolute)."""

    metric: MetricInfo
    relative: float
    absolute: float

    @classmethod
    def of(cls, precision: Precision, subjects: list[Subject]) -> "PrecisionGoal":
        """Return the goal, or refuse a metric that none of these subjects has."""
        pairs = [(subject, metric) for subject in subjects for metric in possible_metrics(subject)]
        named = [(subject, metric) for subject, metric in pairs if metric.name == precision.metric]
        if any(isinstance(metric, Quantile | MedianBias) for _, metric in named):
            raise SettingError(
                "precision.metric",
                f"{precision.metric} comes from the stored replicates, so more would not sharpen it. Choose a "
                "mean, or raise store.samples.",
            )
        if any(metric.applies(subject) for subject, metric in named):
            return cls(
                metric=named[0][1].info, relative=precision.relative or 0, absolute=precision.absolute or 0
            )
        available = dict.fromkeys(metric.name for subject, metric in pairs if metric.applies(subject))
        if named:
            subject, metric = named[0]
            problem = (
                metric.obstacle(subject)
                or f"is not among this study's metrics. Choose from: {', '.join(available)}."
            )
        elif any(metric.name == precision.metric for metric in on_request(subjects[0])):
            problem = f"is measured only on request. Add metrics: [{precision.metric}]."
        else:
            problem = f"'{precision.metric}' is not known here. {suggestion(precision.metric, available)}"
        raise SettingError("precision.metric", problem)

    def judge(self, variables: Variables, replicate_mcse: Array | None) -> Precise:
        """Judge an estimator by its least precise value. A missing or unreliable standard error meets no goal.

        `replicate_mcse` is the part of the standard errors that comes from the replicates.
        """
        name = self.metric.name
        if name not in variables:
            return Precise.REACHED
        # Transposed, so that what holds along the path applies to every coefficient.
        estimate = variables[name].values.T
        mcse = variables[f"{name}_mcse"].values.T if f"{name}_mcse" in variables else np.nan * estimate
        met = mcse <= np.maximum(self.relative * np.abs(estimate), self.absolute)
        if self.metric.note:
            met &= own_notes(self.metric, variables[self.metric.note].values, mcse) == ""
        valueless = variables[f"{name}_failed"].values.T if f"{name}_failed" in variables else 0
        met = met | (variables["used"].values == valueless)  # no replicate has a value to sharpen
        if met.all():
            return Precise.REACHED
        if replicate_mcse is not None and np.all(met | (EXHAUSTED * mcse > replicate_mcse.T)):
            return Precise.OUT_OF_REACH
        return Precise.NOT_YET
