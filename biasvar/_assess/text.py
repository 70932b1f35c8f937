"""Write numbers as the answer shows them, and lay the answer out for a terminal.

A change that is not zero is never written as zero.
"""

import math
import re
import textwrap
from collections.abc import Iterable

from rich.cells import cell_len

from biasvar._results.answer import AnswerPassage, AnswerTable
from biasvar._text.numbers import in_series

ABSENT = "—"
MOST_DECIMALS = 5  # past which a change is written with an exponent

WIDTH = 100
MOST_ROWS = 31  # an intercept and 30 inputs

# The spaces of an equation, and that after a flag, are no place to end a line.
_UNBROKEN = re.compile(r"[ασ] = |--[\w-]+ (?=\S)")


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
    least = min(max(2 if abs(gains[0]) < 0.01 else 1, _first_digit(100 * gains[0])), MOST_DECIMALS)
    written = []
    for change in (-100 * gain for gain in gains):
        decimals = max(least, _first_digit(change))
        written.append(f"{change:+.1e}" if decimals > MOST_DECIMALS else f"{change:+,.{decimals}f}")
    return [text if gain else "0" for text, gain in zip(written, gains, strict=True)]


def _first_digit(value: float) -> int:
    """Return the decimal place of the first digit that is not 0."""
    return -math.floor(math.log10(abs(value))) if 0 < abs(value) < math.inf else 0


def number(value: float, digits: int = 4) -> str:
    """Return a number with that many significant digits, or with all those before the point."""
    if not math.isfinite(value):
        return ABSENT if math.isnan(value) else "∞"
    if value == 0:
        return "0"
    if not 1e-5 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(digits - 1 + _first_digit(float(f'{value:.{digits}g}')), 0)}f}"


def penalty(alpha: float) -> str:
    """Return α to three digits, in a form that can be pasted into code."""
    return ABSENT if math.isnan(alpha) else f"{float(f'{alpha:.3g}'):g}"


def joined(words: Iterable[str], most: int = 10) -> str:
    """Return the words as in "a, b and c". Past `most`, the rest are only counted."""
    every = list(words)
    return in_series(every if len(every) <= most else [*every[:most], f"{len(every) - most:,} more"])


def as_text(title: str, passages: list[AnswerPassage]) -> str:
    """Return the answer as plain text for a terminal."""
    blocks = [title]
    for passage in passages:
        if passage.heading:
            blocks.append(f"{passage.heading}\n{'-' * cell_len(passage.heading)}")
        blocks += map(_wrapped, passage.paragraphs)
        if passage.items:
            blocks[-1] += "".join(f"\n{_wrapped(item, '  ', '    ')}" for item in passage.items)
        blocks += map(_table, passage.tables)
        if passage.code:
            blocks.append(textwrap.indent(passage.code, "    "))
    return "\n\n".join(blocks)


def _table(table: AnswerTable) -> str:
    rows = [table.header, *([str(cell) for cell in row] for row in table.rows[:MOST_ROWS])]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, text: str) -> str:
        padding = " " * (widths[column] - cell_len(text))
        return text + padding if column < table.label_columns else padding + text

    lines = [f"{table.title}:"]
    lines += ["  " + "   ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]
    if (hidden := len(table.rows) - MOST_ROWS) > 0:
        lines.append(f"  … and {hidden:,} more, which are in report.html, tables.md and assessment.estimates")
    return "\n".join([*lines, _wrapped(table.note)] if table.note else lines)


def _wrapped(text: str, first: str = "", others: str = "") -> str:
    return textwrap.fill(
        _UNBROKEN.sub(lambda match: match[0].replace(" ", "\0"), text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=others,
        break_on_hyphens=False,
        break_long_words=False,
    ).replace("\0", " ")
