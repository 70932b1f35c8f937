"""Further measures of each coefficient's error, as simulation studies report them: RMSE, relative and median bias."""

import numpy as np

from biasvar._claims import Known
from biasvar._metrics.base import Estimate, Mean, Metric, Totals
from biasvar._metrics.decomposition import Bias
from biasvar._metrics.observers import Observer, ScoredFits
from biasvar._metrics.quantiles import FirstValuesObserver
from biasvar._metrics.subject import Has, Subject
from biasvar._results.variables import QUANTILES, MetricInfo, Tails
from biasvar._schema import Array

BIAS = Bias()


class _Error(Mean):
    """θ̂ⱼ − θ₀ⱼ, with the coefficients laid end to end along the path."""

    info = MetricInfo(name="error of each coefficient", label="")

    def measure(self, scored: ScoredFits) -> Array:
        return scored.masked(scored.theta - scored.theta0).reshape(-1, scored.count)


class RootMeanSquaredError(Mean):
    """√E(θ̂ⱼ − θ₀ⱼ)², with its MCSE by the delta method. θ₀ may differ from one replicate to the next."""

    info = MetricInfo(
        name="rmse",
        label="root mean squared error",
        dims=("coef",),
        tails=Tails.SQUARES,
        note="note",
        best="least",
        definition="the root of the mean squared distance from the true coefficient",
    )
    needs = Has.COEFFICIENTS | Has.TARGETS
    averages_over_designs = False

    def values(self, scored: ScoredFits) -> Array:
        return (scored.theta - scored.theta0) ** 2

    def estimate(self, totals: Totals) -> Estimate:
        moments = self.average(totals).moments
        root = np.sqrt(moments.average)
        return Estimate(root, moments.mcse / np.where(root == 0, 1, 2 * root))

    def exact(self, known: Known) -> Array | None:
        values = known.values
        if "bias" in values and "coef_variance" in values:
            return np.sqrt(values["bias"] ** 2 + values["coef_variance"])
        return np.sqrt(values["coef_mse"]) if "coef_mse" in values else None


class RelativeBias(Metric):
    """(E θ̂ⱼ − θ₀ⱼ)/θ₀ⱼ, which is negative for a fit that shrinks. It has no value where θ₀ⱼ = 0."""

    info = MetricInfo(
        name="relative_bias",
        label="relative bias",
        dims=("coef",),
        tails=Tails.ESTIMATES,
        note="note",
        definition="the bias over the true coefficient",
    )
    needs = BIAS.needs
    averages_over_designs = False

    def __init__(self, subject: Subject) -> None:
        self._divisor = np.where(subject.theta0 == 0, np.nan, subject.theta0)

    def observers(self, subject: Subject) -> list[Observer]:
        return BIAS.observers(subject)

    def estimate(self, totals: Totals) -> Estimate:
        bias = BIAS.estimate(totals)
        assert bias.mcse is not None
        return Estimate(bias.value / self._divisor, bias.mcse / np.abs(self._divisor))

    def exact(self, known: Known) -> Array | None:
        return None if (bias := BIAS.exact(known)) is None else bias / self._divisor


class MedianBias(Metric):
    """The median of θ̂ⱼ − θ₀ⱼ. It exists where the mean does not, as for a just-identified instrumental variable."""

    info = MetricInfo(
        name="median_bias",
        label="median bias",
        dims=("coef",),
        tails=Tails.BOUNDED,
        definition="the median estimate, less the true coefficient",
    )
    needs = BIAS.needs
    averages_over_designs = False

    def __init__(self, subject: Subject) -> None:
        self._is_normal = Has.UNKNOWN_TAILS not in subject.has

    def observers(self, subject: Subject) -> list[Observer]:
        return [FirstValuesObserver(_Error(), subject)]

    def estimate(self, totals: Totals) -> Estimate:
        table = FirstValuesObserver(_Error(), totals.subject).total(totals.tally).table()
        return Estimate(*table[:, list(QUANTILES).index("median")].reshape(2, totals.subject.size, -1))

    def exact(self, known: Known) -> Array | None:
        return BIAS.exact(known) if self._is_normal else None
