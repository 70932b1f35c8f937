"""Turn errors into gains, and gains into advice for each aim.

A gain is the share of the baseline's error that ridge saves. The arithmetic here holds for any loss.
"""

import math
from dataclasses import dataclass
from enum import StrEnum
from statistics import NormalDist

import xarray as xr

from biasvar._assess.wording import span, two_digits
from biasvar._schema import Array
from biasvar._text.numbers import joined

LEVEL = 0.95
# With enough replicates any difference is significant. One below this share is of no use to anyone.
NEGLIGIBLE = 0.01
# A change that could be chance is little if its interval stays within this share, and else unknown.
SMALL = 0.05
# A fit that does well on average is not advised if it has more than this chance of losing on the table at hand.
RISKY = 0.2


@dataclass(frozen=True)
class Gain:
    """A gain is 1 − error/error of the baseline: 0.2 is 20% less error, and −0.1 is 10% more."""

    estimate: float
    low: float  # NaN, like `high`, where heavy tails leave no reliable interval
    high: float
    tested: int | None = (
        None  # 1, −1 or 0, where a test and not the interval decides whether there is a change
    )

    @property
    def is_negligible(self) -> bool:
        return two_digits(self.estimate) < NEGLIGIBLE

    @property
    def is_unclear(self) -> bool:
        """Return whether there is no clear change although a sizeable one is possible."""
        if math.isnan(self.low):
            return not self.is_negligible
        return not self.sign and max(-self.low, self.high) >= SMALL

    @property
    def sign(self) -> int:
        """Return 1 for a clear gain, −1 for a clear loss, and otherwise 0."""
        if self.is_negligible:
            return 0
        if self.tested is not None:
            return self.tested if self.tested * self.estimate > 0 else 0
        if self.low > 0:
            return 1
        return -1 if self.high < 0 else 0


def promised(path: xr.Dataset, ols: xr.Dataset, loss: str) -> tuple[float, float]:
    """Return the best α and its gain, both by exact theory."""
    errors = path[f"{loss}_exact"]
    return float(errors.idxmin()), 1 - float(errors.min() / ols[f"{loss}_exact"])


def gain(own: xr.Dataset, ols: xr.Dataset, loss: str) -> Gain:
    """Return a simulated gain, which is a ratio of means over the same data sets, with the delta method's
    interval.
    """
    baseline = float(ols[loss])
    ratio = 1 + float(own[f"{loss}_diff"]) / baseline  # on the data sets where the baseline exists
    if own["note_diff"].item():
        return Gain(1 - ratio, math.nan, math.nan)
    mine, theirs, paired = (
        float(error) ** 2 for error in (own[f"{loss}_mcse"], ols[f"{loss}_mcse"], own[f"{loss}_diff_mcse"])
    )
    # Var(a − ratio·b), written with the variances of a, b and a − b.
    variance = (1 - ratio) * mine + ratio * paired - ratio * (1 - ratio) * theirs
    if own["note"].item():  # its own variance may be too low, but that of the difference holds
        variance = max(variance, paired)
    reach = NormalDist().inv_cdf((1 + LEVEL) / 2) * math.sqrt(max(variance, 0)) / baseline
    return Gain(1 - ratio, 1 - ratio - reach, min(1 - ratio + reach, 1))


def validated_gain(baseline: Array, ridge: Array, by_ranks: bool = True) -> Gain:
    """Return ridge's gain in cross-validation, from the two fits' losses on each held-out row.

    The interval is the paired t interval. One wild row widens it until it holds 0, even where that row favours the
    same fit as the rest. With `by_ranks`, Wilcoxon's signed-rank test therefore decides whether there is a change.
    """
    from scipy import stats  # slow to load

    saved = (baseline - ridge) / baseline.mean()
    estimate = float(saved.mean())
    reach = float(stats.t.ppf((1 + LEVEL) / 2, len(saved) - 1) * stats.sem(saved))
    tested = 0
    for sign, side in ((1, "greater"), (-1, "less")):
        if saved.any() and stats.wilcoxon(saved, alternative=side).pvalue < (1 - LEVEL) / 2:
            tested = sign
    return Gain(estimate, estimate - reach, estimate + reach, tested if by_ranks else None)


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
        """Return whether the advice that the gains call for could well be wrong on this very table."""
        ridge, baseline = self.chances_of_losing
        risks = {Advice.RIDGE: ridge, Advice.BASELINE: baseline, Advice.EITHER: ridge + baseline}
        return risks.get(_ADVICE.get(self.outcome, Advice.UNDECIDED), 0) > RISKY

    @property
    def advice(self) -> Advice:
        """Return the fit that some truth clearly favours, provided that no other truth speaks against it."""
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
    def figures(self) -> str:
        return span([gain.estimate for gain in self.gains])

    @property
    def verdict(self) -> str:
        text = f"{self.outcome}, with {self.figures}"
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
