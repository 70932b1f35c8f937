"""Write gains and penalties as the answer shows them.

A change that is not zero is never written as zero.
"""

import math

from biasvar._text.numbers import ABSENT, first_decimal, number

MOST_DECIMALS = 5  # past which a change is written with an exponent


def two_digits(share: float) -> float:
    """Return the size of a share as the prose writes it. Verdicts judge this, so that they agree with the print."""
    return float(f"{abs(share):.2g}")


def percent(share: float) -> str:
    """Return the size of a share in percent, without its sign."""
    size = two_digits(share)
    return "under 0.001%" if size < 1e-5 else f"{number(100 * size, 2)}%"


def span(gains: list[float]) -> str:
    """Return the range of some gains in words, such as "10% to 30% less error"."""
    if max(map(abs, gains)) < 1e-5:
        return "a change of under 0.001% in the error"
    if min(gains) < 0 < max(gains):
        return f"{_size(min(gains))} more to {_size(max(gains))} less error"
    sizes = dict.fromkeys(_size(pick(gains, key=abs)) for pick in (min, max))
    return f"{' to '.join(sizes)} {'less' if max(gains) > 0 else 'more'} error"


def _size(gain: float) -> str:
    return "over 99%" if gain > 0 and two_digits(gain) == 1 else percent(gain)  # some error is always left


def changes(*gains: float) -> list[str]:
    """Return gains as signed changes in the error, in percent, with at least the decimals that suit the first."""
    least = min(max(2 if abs(gains[0]) < 0.01 else 1, first_decimal(100 * gains[0])), MOST_DECIMALS)
    written = []
    for change in (-100 * gain for gain in gains):
        decimals = max(least, first_decimal(change))
        written.append(f"{change:+.1e}" if decimals > MOST_DECIMALS else f"{change:+,.{decimals}f}")
    return [text if gain else "0" for text, gain in zip(written, gains, strict=True)]


def penalty(alpha: float) -> str:
    """Return α to three digits, in a form that can be pasted into code."""
    return ABSENT if math.isnan(alpha) else f"{float(f'{alpha:.3g}'):g}"
