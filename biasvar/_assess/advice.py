"""Turn errors into gains, and gains into advice for each aim.

A gain is the share of the baseline's error that ridge saves. The arithmetic here holds for any loss.
"""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import xarray as xr
from scipy import special

from biasvar._data.streams import generator
from biasvar._results.derived import ratio_variance
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array
from biasvar._text.numbers import joined, number

LEVEL = 0.95
# With enough replicates any difference is significant. One below this share is of no use to anyone.
NEGLIGIBLE = 0.01
# A change that could be chance is little if its interval stays within this share, and else unknown.
SMALL = 0.05
# A fit that does well on average is not advised if it has more than this chance of losing on the table at hand.
RISKY = 0.2
WORSE = 1.1  # a fit loses if its error is more than this many times the other's
DRAWS = 2000  # from a posterior, or of a bootstrap
FEWEST_ROWS = 6  # with fewer, all rows favour the same fit by chance more than one time in twenty


@dataclass(frozen=True)
class Gain:
    """A gain is 1 − error/error of the baseline: 0.2 is 20% less error, and −0.1 is 10% more."""

    estimate: float
    low: float  # NaN, like `high`, where heavy tails leave no reliable interval
    high: float

    @property
    def is_negligible(self) -> bool:
        return _two_digits(self.estimate) < NEGLIGIBLE

    @property
    def is_unclear(self) -> bool:
        """Whether there is no clear change although a sizeable one is possible."""
        if math.isnan(self.low):
            return not self.is_negligible
        return not self.sign and max(-self.low, self.high) >= SMALL

    @property
    def sign(self) -> int:
        """1 for a clear gain, −1 for a clear loss, and otherwise 0."""
        if self.is_negligible:
            return 0
        if self.low > 0:
            return 1
        return -1 if self.high < 0 else 0


def gain(own: xr.Dataset, baseline: xr.Dataset, info: MetricInfo, least: float = 0) -> Gain:
    """Return a simulated gain. It is a ratio of means over the same data sets, with the delta method's interval.

    The errors are measured from `least`, the part of the loss that no prediction could remove.
    """
    loss = info.name
    error = float(baseline[loss]) - least
    ratio = 1 + float(own[f"{loss}_diff"]) / error  # on the data sets where the baseline exists
    if own[f"{info.note}_diff"].item():
        return Gain(1 - ratio, math.nan, math.nan)
    mine, theirs, paired = (
        float(each) ** 2 for each in (own[f"{loss}_mcse"], baseline[f"{loss}_mcse"], own[f"{loss}_diff_mcse"])
    )
    variance = float(ratio_variance(ratio, mine, theirs, paired))
    if own[info.note].item():  # its own variance may be too low, but that of the difference holds
        variance = max(variance, paired)
    reach = special.ndtri((1 + LEVEL) / 2) * math.sqrt(max(variance, 0)) / error
    return Gain(1 - ratio, 1 - ratio - reach, min(1 - ratio + reach, 1))


def validated_gain(baseline: Array, ridge: Array) -> Gain:
    """Return ridge's gain in cross-validation, from the two fits' losses on each held-out row.

    The interval is the percentile bootstrap's over the rows, because the savings can be very skewed. One huge saving
    widens a t interval on both sides until it holds 0, and a test of ranks ignores how large it is. The percentiles
    are those that give normal savings their t interval (Hesterberg's expanded interval), or small tables' would be
    too narrow.
    """
    saved, rng = (baseline - ridge) / baseline.mean(), generator(0, "bootstrap")
    estimate, rows = float(saved.mean()), len(saved)
    if rows < FEWEST_ROWS:
        return Gain(estimate, -math.inf, 1)
    means = [saved[rng.integers(rows, size=rows)].mean() for _ in range(DRAWS)]
    tail = special.ndtr(math.sqrt(rows / (rows - 1)) * special.stdtrit(rows - 1, (1 - LEVEL) / 2))
    return Gain(estimate, *np.quantile(means, [tail, 1 - tail]).tolist())


def chances_of_losing(
    s: Array, baseline: Array, ridge: Array, alphas: Array, residuals: tuple[float, int] | None
) -> tuple[float, float]:
    """Return the posterior chances that ridge's coefficients lose on this very table, and that the baseline's do.

    The coefficients' error lies mostly along one or two weak directions, so it does not average out within a table:
    ridge can halve it on average, and still lose one time in three.

    Both fits are given along the singular directions, where baseline = θ + σ·noise/s. The prior is θ ~ N(0, σ²/α),
    with all `alphas` equally likely. σ is 1, unless `residuals` gives the baseline's residual sum of squares and its
    degrees of freedom. Then its prior is 1/σ.
    """
    rng, scores, precision = generator(0, "posterior"), s * baseline, s**2 + alphas[:, None]
    lost = alphas[:, None] / precision
    misfit = lost @ scores**2
    if residuals:
        misfit, df = misfit + residuals[0], len(s) + residuals[1]
    evidence = np.log(lost).sum(axis=1) / 2 - (df * np.log(misfit) if residuals else misfit) / 2
    drawn = rng.choice(len(alphas), DRAWS, p=special.softmax(evidence))
    sigma = np.sqrt(misfit[drawn] / rng.chisquare(df, DRAWS))[:, None] if residuals else 1
    noise = sigma * rng.standard_normal((DRAWS, len(s)))
    truths = (s * scores + noise * np.sqrt(precision[drawn])) / precision[drawn]
    ratio = np.sum((ridge - truths) ** 2, axis=1) / np.sum((baseline - truths) ** 2, axis=1)
    return float(np.mean(ratio > WORSE)), float(np.mean(ratio < 1 / WORSE))


class Advice(StrEnum):
    """The advice for an aim says which fit to use."""

    RIDGE = "ridge"
    BASELINE = "baseline"
    EITHER = "either"
    UNDECIDED = "undecided"


class Outcome(StrEnum):
    """An outcome says what ridge does for one aim, over all the truths that were tried."""

    HELPS = "ridge helps"
    MAY_HELP = "ridge helps or changes little, depending on the truth"
    LITTLE = "ridge changes little"
    MAY_HURT = "ridge hurts or changes little, depending on the truth"
    HURTS = "ridge hurts"
    MIXED = "ridge helps or hurts, depending on the truth"
    UNCERTAIN = "too uncertain to call"
    DOMINATED = "unsettled, because a few simulated data sets dominate the average"


_BY_SIGNS = {
    frozenset({1}): Outcome.HELPS,
    frozenset({1, 0}): Outcome.MAY_HELP,
    frozenset({0}): Outcome.LITTLE,
    frozenset({-1, 0}): Outcome.MAY_HURT,
    frozenset({-1}): Outcome.HURTS,
}
_ADVICE = {
    Outcome.HELPS: Advice.RIDGE,
    Outcome.MAY_HELP: Advice.RIDGE,
    Outcome.LITTLE: Advice.EITHER,
    Outcome.MAY_HURT: Advice.BASELINE,
    Outcome.HURTS: Advice.BASELINE,
}


@dataclass(frozen=True)
class Aim:
    """An aim is something that a fit is for, with what ridge gains there under each truth."""

    name: str
    gains: list[Gain]
    is_trusted: bool = True  # false where the gains rest on something that this table contradicts
    # The chances that ridge, and that the baseline, has clearly more error than the other on this very table.
    chances_of_losing: tuple[float, float] = (0, 0)

    @property
    def is_risky(self) -> bool:
        """Whether the advice that the gains call for could well be wrong on this very table."""
        ridge, baseline = self.chances_of_losing
        risks = {Advice.RIDGE: ridge, Advice.BASELINE: baseline, Advice.EITHER: ridge + baseline}
        return risks.get(_ADVICE.get(self.outcome, Advice.UNDECIDED), 0) > RISKY

    @property
    def advice(self) -> Advice:
        """The fit that some truth clearly favours, provided that no other truth speaks against it."""
        if not self.is_trusted or self.is_risky:
            return Advice.UNDECIDED
        return _ADVICE.get(self.outcome, Advice.UNDECIDED)

    @property
    def outcome(self) -> Outcome:
        signs = frozenset(gain.sign for gain in self.gains)
        if signs >= {1, -1}:
            return Outcome.MIXED
        if unclear := [gain for gain in self.gains if gain.is_unclear]:
            return Outcome.DOMINATED if any(math.isnan(gain.low) for gain in unclear) else Outcome.UNCERTAIN
        return _BY_SIGNS[signs]

    @property
    def verdict(self) -> str:
        """The outcome in words, with its figures."""
        text = f"{self.outcome}, with {_span([gain.estimate for gain in self.gains])}"
        if self.is_trusted and self.is_risky:
            worse, better = self.chances_of_losing
            text += (
                f". That is on average: on this very table, the chance that ridge is clearly worse is "
                f"{worse:.0%}, and that it is clearly better {better:.0%}"
            )
        return text


def recommendation(aims: list[Aim], ridge: str, baseline: str = "least squares") -> str:
    """Return a sentence for each piece of advice, with the aims that it holds for. `ridge` describes that fit."""
    openings = {
        Advice.RIDGE: f"Use {ridge} for",
        Advice.BASELINE: f"Keep {baseline} for",
        Advice.EITHER: "Either fit will do for",
        Advice.UNDECIDED: "The choice is undecided for",
    }
    sentences = []
    for advice, opening in openings.items():
        if names := [aim.name for aim in aims if aim.advice is advice]:
            sentences.append(f"{opening} {joined(names)}.")
    return " ".join(sentences)


def percent(share: float) -> str:
    """Return the size of a share in percent, without its sign. One that is not zero is never written as zero."""
    size = _two_digits(share)
    return "under 0.001%" if size < 1e-5 else f"{number(100 * size, 2)}%"


def _two_digits(share: float) -> float:
    """Return the size of a share as the prose writes it. Verdicts judge this, so that they agree with the print."""
    return float(f"{abs(share):.2g}")


def _span(gains: list[float]) -> str:
    """Return the range of some gains in words, such as "10% to 30% less error"."""

    def size(gain: float) -> str:
        return (
            "over 99%" if gain > 0 and _two_digits(gain) == 1 else percent(gain)
        )  # some error is always left

    if max(map(abs, gains)) < 1e-5:
        return "a change of under 0.001% in the error"
    if min(gains) < 0 < max(gains):
        return f"{size(min(gains))} more to {size(max(gains))} less error"
    sizes = dict.fromkeys(size(pick(gains, key=abs)) for pick in (min, max))
    return f"{' to '.join(sizes)} {'less' if max(gains) > 0 else 'more'} error"
