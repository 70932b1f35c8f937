"""Estimates written to the digits that their standard errors support."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import MIN_EMIN, Decimal

import numpy as np

PLAIN_DIGITS = 4  # of a number without a standard error


@dataclass(frozen=True)
class Rounded:
    """An estimate and its standard error, as numerals that `float` reads."""

    value: str
    error: str = ""

    @classmethod
    def of(cls, estimate: float, mcse: float, decimals: int | None = None) -> "Rounded":
        """To the second digit of the standard error, or to four digits without one, unless `decimals` is given."""
        if decimals is not None:
            form = f"z.{decimals}{'f' if abs(estimate) < 1e15 else 'e'}"
            return cls(format(estimate, form), format(mcse, form) if 0 < mcse < np.inf else "")
        # An error below the spacing of doubles is the rounding in a mean of equal values.
        if not (np.isfinite(estimate) and np.finfo(float).eps * abs(estimate) < mcse < np.inf):
            return cls(f"{estimate:z.{PLAIN_DIGITS}g}")
        decimals = 1 - math.floor(math.log10(mcse))
        if -4 <= decimals <= 8 and abs(estimate) < 1e7:
            return cls(*(f"{round(number, decimals):z.{max(decimals, 0)}f}" for number in (estimate, mcse)))
        digits = int(np.clip(decimals + math.floor(math.log10(abs(estimate) or mcse)), 0, 14))
        return cls(f"{estimate:.{digits}e}", f"{mcse:.1e}")

    def looks_like(self, other: "Rounded") -> bool:
        """Whether the two estimates agree in all the digits that both show."""
        last_digit = max(self._last_digit, other._last_digit)
        return abs(Decimal(self.value) - Decimal(other.value)) <= Decimal(f"0.5e{last_digit}")

    @property
    def _last_digit(self) -> int:
        """Its power of ten. A number without a standard error drops its last zeros, so 1 stands for 1.000."""
        number = Decimal(self.value)
        shown = int(number.as_tuple().exponent)
        if self.error:
            return shown
        return min(shown, number.adjusted() + 1 - PLAIN_DIGITS) if number else MIN_EMIN

    def __str__(self) -> str:
        return f"{self.value} ± {self.error}" if self.error else self.value


# Exponents in Unicode's raised digits, which need no mathematics to be set.


_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def superscript(whole: int | str) -> str:
    return str(whole).translate(_RAISED)


def scientific(value: float, digits: int) -> str:
    """Such as 10⁻⁶ or −2.5×10⁷."""
    mantissa, exponent = f"{abs(value):.{digits - 1}e}".split("e")
    factor = "" if float(mantissa) == 1 else f"{float(mantissa):.{digits}g}×"
    sign = "−" if value < 0 else ""
    return f"{sign}{factor}10{superscript(int(exponent))}"


# Counts and lists in plain text. `_report/summary/wording.py` has the phrases that hold labels.


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_series(words: Sequence[str], conjunction: str = "and") -> str:
    """Such as 'a, b and c'."""
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else "".join(words)


def first_few(words: Sequence[str], most: int) -> str:
    """Such as 'a, b, c', or past `most` of them 'a, b and 7 more'."""
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")
