"""Numbers, counts and lists as text, for every message, summary, table and figure.

| for | use |
| --- | --- |
| an estimate, to the digits that its standard error supports | `Rounded` |
| a number in prose or in a column, with a fixed count of digits | `number` |
| a number on a figure, as short as can be | `short_number` |
| the levels of a sweep, with enough digits to tell them apart | `numerals` |
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import MIN_EMIN, Decimal
from typing import Any

import numpy as np

PLAIN_DIGITS = 4  # of a number without a standard error
# A standard error below this share of its estimate is the rounding in an average of equal values.
NOISE = 1e-13
ABSENT = "—"


@dataclass(frozen=True)
class Rounded:
    """An estimate and its standard error, as numerals that `float` reads."""

    value: str
    error: str = ""

    @classmethod
    def of(cls, estimate: float, mcse: float, decimals: int | None = None) -> "Rounded":
        """Round to `decimals`, else to the second digit of the standard error, else to four digits."""
        if decimals is not None:
            form = f"z.{decimals}{'f' if abs(estimate) < 1e15 else 'e'}"
            return cls(format(estimate, form), format(mcse, form) if 0 < mcse < np.inf else "")
        if not (np.isfinite(estimate) and NOISE * abs(estimate) < mcse < np.inf):
            return cls(f"{estimate:z.{PLAIN_DIGITS}g}")
        decimals = 1 + first_decimal(mcse)
        if -4 <= decimals <= 8 and abs(estimate) < 1e7:
            return cls(*(f"{round(each, decimals):z.{max(decimals, 0)}f}" for each in (estimate, mcse)))
        digits = int(np.clip(decimals - first_decimal(estimate or mcse), 0, 14))
        return cls(f"{estimate:.{digits}e}", f"{mcse:.1e}")

    def looks_like(self, other: "Rounded") -> bool:
        """Return whether the two estimates agree in all the digits that both show."""
        last_digit = max(self._last_digit, other._last_digit)
        return abs(Decimal(self.value) - Decimal(other.value)) <= Decimal(f"0.5e{last_digit}")

    @property
    def _last_digit(self) -> int:
        """The power of ten of the last digit. Without a standard error last zeros are dropped: 1 means 1.000."""
        number = Decimal(self.value)
        shown = int(number.as_tuple().exponent)
        if self.error:
            return shown
        return min(shown, number.adjusted() + 1 - PLAIN_DIGITS) if number else MIN_EMIN

    def __str__(self) -> str:
        return f"{self.value} ± {self.error}" if self.error else self.value


def first_decimal(value: float) -> int:
    """Return the decimal place of the first digit that is not 0: 2 for 0.03, and −1 for 30."""
    return -math.floor(math.log10(abs(value))) if 0 < abs(value) < math.inf else 0


def number(value: float, digits: int = PLAIN_DIGITS) -> str:
    """Return a number with that many significant digits, or with all those before the point."""
    if not math.isfinite(value):
        return ABSENT if math.isnan(value) else "∞"
    if value == 0:
        return "0"
    if not 1e-5 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(digits - 1 + first_decimal(float(f'{value:.{digits}g}')), 0)}f}"


_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def superscript(whole: int | str) -> str:
    """Return a whole number in Unicode's raised digits, which need no mathematics to be set."""
    return str(whole).translate(_RAISED)


def scientific(value: float, digits: int) -> str:
    """Return a numeral such as 10⁻⁶ or −2.5×10⁷."""
    mantissa, exponent = f"{abs(value):.{digits - 1}e}".split("e")
    factor = "" if float(mantissa) == 1 else f"{float(mantissa):.{digits}g}×"
    sign = "−" if value < 0 else ""
    return f"{sign}{factor}10{superscript(int(exponent))}"


def short_number(value: float, digits: int = 3) -> str:
    """Return a number for a label, with at most that many significant digits, such as 0.25 or 3×10⁻⁶."""
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else "∞" if value > 0 else "−∞"
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        whole = abs(value) >= 10 ** (digits - 1)
        return format(value + 0.0, ".0f" if whole else f".{digits}g").replace("-", "−")
    return scientific(value, digits)


def span(counts: Iterable[int]) -> str:
    """Return the least and the greatest of some counts, such as '100 to 2,000', or the one count that all have."""
    every = sorted(set(counts))
    return " to ".join(f"{count:,}" for count in sorted({every[0], every[-1]}))


def counted(count: int, noun: str) -> str:
    """Return words such as '1 row' or '2,000 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_series(words: Sequence[str], conjunction: str = "and") -> str:
    """Return a list such as 'a, b and c'."""
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else "".join(words)


def joined(words: Iterable[str], most: int = 10) -> str:
    """Return a list such as 'a, b and c'. Past `most` words, the rest are only counted."""
    every = list(words)
    return in_series(every) if len(every) <= most else first_few(every, most)


def first_few(words: Sequence[str], most: int) -> str:
    """Return a list such as 'a, b, c', or past `most` of them 'a, b and 7 more'."""
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def numerals(levels: Sequence[Any]) -> dict[Any, str]:
    """Return numbers as typed. Those of a generated grid get the fewest digits that tell them apart."""
    numbers = [level for level in levels if not isinstance(level, str)]
    as_typed = all(math.isclose(float(f"{number:.6g}"), number, rel_tol=1e-12) for number in numbers)
    for digits in range(6 if as_typed else 3, 18):
        written = {number: _numeral(number, digits) for number in numbers}
        if len(set(written.values())) == len(numbers):
            break
    return written


def _numeral(number: float, digits: int) -> str:
    """Return a number with that many significant digits, and without an exponent if it is large."""
    if isinstance(number, int):
        return str(number)
    return f"{number:.0f}" if 10**digits <= abs(number) < 1e9 else f"{number:.{digits}g}"


def share_of(count: int, total: int, noun: str) -> str:
    """Return words such as '3 of the 8 cells', 'all 8 cells' or 'the only cell'."""
    if count < total:
        return f"{count:,} of the {total:,} {noun}s"
    return {1: f"the only {noun}", 2: f"both {noun}s"}.get(total, f"all {total:,} {noun}s")
