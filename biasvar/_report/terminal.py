"""Lay a document out as plain text, within the width of a terminal.

A table that is too wide gives way in steps: its numbers close up, its remarks go under their rows or its spare columns
go, its labels get lines of their own, and at last it is cut between its columns.
"""

import itertools
import re
import textwrap
from collections.abc import Callable, Sequence

from rich.cells import cell_len

from biasvar._results.document import Content, Passage, TextTable
from biasvar._text.escaping import printable
from biasvar._text.label import Words
from biasvar._text.numbers import Rounded

WIDTH = 100
TABLE_WIDTH = 110  # three estimates, each with its standard error and its exact value, seldom fit in less
MOST_ROWS = 31  # of a table in a terminal: an intercept and 30 inputs
SPARE_LINES = 2  # the most that a table grows by in order to keep its spare columns

# The spaces of an equation or a command, and that after a flag, are no place to end a line.
_UNBROKEN = re.compile(r" [=±] |--[\w-]+ (?=\S)|`biasvar \w+`")

NumberForm = Callable[[list[Content]], list[str]]


def as_text(title: str, passages: Sequence[Passage]) -> str:
    """Return a document as plain text, with a blank line between its passages and around its tables."""
    blocks = [title]
    for passage in passages:
        if passage.heading:
            blocks.append(f"{passage.heading}\n{'-' * cell_len(passage.heading)}")
        lines = [*map(wrapped, passage.paragraphs), *(wrapped(item, "  ", "    ") for item in passage.items)]
        blocks += ["\n".join(lines), *map(_table, passage.tables), textwrap.indent(passage.code, "    ")]
    return printable("\n\n".join(filter(None, blocks)))


def wrapped(words: Words, first: str = "", others: str = "") -> str:
    """Return words in lines of at most `WIDTH` characters, with these indents."""
    return textwrap.fill(
        _UNBROKEN.sub(lambda match: match[0].replace(" ", "\0"), _text(words)),
        WIDTH,
        initial_indent=first,
        subsequent_indent=others,
        break_on_hyphens=False,
        break_long_words=False,
    ).replace("\0", " ")


def _text(content: object) -> str:
    return printable(str(content))


def _table(table: TextTable) -> str:
    """Return a table with its title and its note."""
    lines, lacks_columns = _fitted(table, list(range(table.label_columns, len(table.header))))
    if table.title:
        lines.insert(0, wrapped(table.title + ":"))
    if (hidden := len(table.rows) - MOST_ROWS) > 0:
        lines.append(f"  … and {hidden:,} more, which are in report.html, tables.md and assessment.estimates")
    note = f"{table.note} {table.spare_note if lacks_columns else ''}".strip()
    return "\n".join([*lines, wrapped(note)] if note else lines)


def _fitted(table: TextTable, columns: list[int]) -> tuple[list[str], bool]:
    """Return the lines of the labels and these columns in the best form that fits, and whether any column went."""
    needed = [at for at in columns if at not in table.spare_columns]
    for lifted in range(table.label_columns + 1):
        if lifted and all(len(_text(row[lifted - 1])) <= 1 for row in table.rows):
            continue  # a mark stays with the name that follows it
        forms = [
            (_lines(table, lifted, kept, form), kept != columns)
            for kept, form in itertools.product((columns, needed), _NUMBER_FORMS)
        ]
        if fitting := [form for form in forms if max(map(cell_len, form[0])) <= TABLE_WIDTH]:
            return min(fitting, key=lambda form: len(form[0]) + SPARE_LINES * form[1])
    if len(needed) < 3:
        return forms[-1]
    half = len(needed) // 2
    return _fitted(table, needed[:half])[0] + _fitted(table, needed[half:])[0], needed != columns


def _lines(table: TextTable, lifted: int, kept: list[int], form: NumberForm) -> list[str]:
    """Return the header and the rows, with the first `lifted` labels of each on a line above it."""
    rows = table.rows[:MOST_ROWS]
    has_errors = any(isinstance(each, Rounded) and each.error for row in rows for each in row)
    gap = "  " if has_errors else "   "  # standard errors leave little room
    columns = [
        padded(
            [_text(table.header[at]), *(form if has_errors else _flush_right)([row[at] for row in rows])],
            flush_left=table.holds_words(at),
        )
        for at in (*range(lifted, table.label_columns), *kept)
    ]
    has_remarks, lines = not table.header[kept[-1]], []
    for heading, row, texts in itertools.zip_longest(
        ["", *table.headings[:MOST_ROWS]], [table.header, *rows], zip(*columns, strict=True)
    ):
        above = heading, " ".join(filter(None, map(_text, row[:lifted])))
        lines += [line for words in filter(None, above) for line in wrapped(words).splitlines()]
        line = f"  {gap.join(texts)}".rstrip()
        if has_remarks and cell_len(line) > TABLE_WIDTH:
            remark = wrapped(texts[-1].strip(), " " * 7, " " * 7)
            lines += [f"  {gap.join(texts[:-1])}".rstrip(), *remark.splitlines()]
        else:
            lines.append(line)
    return lines


def _on_decimal_points(column: list[Content]) -> list[str]:
    """Return a column's texts, in which the numbers have one width, with their points and their ± lined up."""
    numbers = [each for each in column if isinstance(each, Rounded)]
    split = [number.value.partition(".") for number in numbers]
    pieces = zip(
        padded([whole for whole, _, _ in split], flush_left=False),
        padded([point + fraction for _, point, fraction in split], flush_left=True),
        padded([f" ± {number.error}" if number.error else "" for number in numbers], flush_left=True),
        strict=True,
    )
    return ["".join(next(pieces)) if isinstance(each, Rounded) else _text(each) for each in column]


def _flush_right(column: list[Content]) -> list[str]:
    return list(map(_text, column))


def _without_spaces(column: list[Content]) -> list[str]:
    return [str(each).replace(" ", "") if isinstance(each, Rounded) else _text(each) for each in column]


_NUMBER_FORMS = (_on_decimal_points, _flush_right, _without_spaces)  # from the widest


def padded(texts: Sequence[str], flush_left: bool) -> list[str]:
    """Return the texts at one width. That is their width in a terminal, where some characters take two columns."""
    width = max(map(cell_len, texts), default=0)
    gaps = [" " * (width - cell_len(text)) for text in texts]
    return [text + gap if flush_left else gap + text for text, gap in zip(texts, gaps, strict=True)]
