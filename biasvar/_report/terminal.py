"""Lay a document out: as text for a terminal, and through templates as HTML for a notebook and the page."""

import re
import textwrap
from collections.abc import Callable, Sequence

import jinja2
from rich.cells import cell_len

from biasvar._results.document import Cell, Passage, TextTable
from biasvar._text.escaping import printable
from biasvar._text.label import Label, Words
from biasvar._text.numbers import Rounded

WIDTH = 100
TABLE_WIDTH = 110  # three estimates, each with its standard error and its exact value, seldom fit in less
MOST_ROWS = 31  # of a table in a terminal: an intercept and 30 inputs

# The spaces of an equation or a command, and that after a flag, are no place to end a line.
_UNBROKEN = re.compile(r" [=±] |--[\w-]+ (?=\S)|`biasvar \w+`")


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
        _UNBROKEN.sub(lambda match: match[0].replace(" ", "\0"), printable(str(words))),
        WIDTH,
        initial_indent=first,
        subsequent_indent=others,
        break_on_hyphens=False,
        break_long_words=False,
    ).replace("\0", " ")


def _table(table: TextTable) -> str:
    """Return a table as text, in the fullest and most aligned form that fits the width."""
    every, note = list(range(len(table.header))), str(table.note)
    needed = [at for at in every if at not in table.spare_columns]

    def faults(form: tuple[list[int], list[str]]) -> tuple[int, int, int]:
        kept, body = form
        lines = "\n".join(body).splitlines()
        return max(TABLE_WIDTH, *map(cell_len, lines)), -len(kept), len(lines)

    kept, body = min(
        ((kept, _lines(table, kept, each)) for kept in (every, needed) for each in _NUMBER_FORMS), key=faults
    )
    lines = [f"{table.title}:", *body] if table.title else body
    if (hidden := len(table.rows) - MOST_ROWS) > 0:
        lines.append(f"  … and {hidden:,} more, which are in report.html, tables.md and assessment.estimates")
    if kept != every:
        note += f" {table.spare_note}"
    return "\n".join([*lines, wrapped(note)] if note else lines)


def _lines(table: TextTable, kept: list[int], form: Callable[[list[Cell]], list[str]]) -> list[str]:
    """Return the header and the rows, in these columns. A remark that would pass the width goes under its row."""
    shown = table.rows[:MOST_ROWS]
    full = [row for row in shown if len(row) == len(table.header)]
    has_errors = any(isinstance(cell, Rounded) and cell.error for row in full for cell in row)
    columns = []
    for at in kept:
        cells = [row[at] for row in full]
        texts = form(cells) if has_errors else _flush_right(cells)
        columns.append(_padded([printable(str(table.header[at])), *texts], flush_left=table.holds_words(at)))
    gap = "  " if has_errors else "   "  # standard errors leave little room

    def line(*cells: str) -> str:
        whole = "  " + gap.join(cells).rstrip()
        if cell_len(whole) <= TABLE_WIDTH or table.header[-1] or not cells[-1].strip():
            return whole
        return "  " + gap.join(cells[:-1]).rstrip() + "\n" + wrapped(cells[-1].strip(), " " * 7, " " * 7)

    aligned = map(line, *columns)
    return [
        next(aligned),
        *(next(aligned) if len(row) == len(table.header) else str(row[0]) for row in shown),
    ]


def _on_decimal_points(cells: list[Cell]) -> list[str]:
    """Return a column's texts, in which the numbers have one width, with their points and their ± lined up."""
    numbers = [cell for cell in cells if isinstance(cell, Rounded)]
    split = [number.value.partition(".") for number in numbers]
    pieces = zip(
        _padded([whole for whole, _, _ in split], flush_left=False),
        _padded([point + fraction for _, point, fraction in split], flush_left=True),
        _padded([f" ± {number.error}" if number.error else "" for number in numbers], flush_left=True),
        strict=True,
    )
    return ["".join(next(pieces)) if isinstance(cell, Rounded) else printable(str(cell)) for cell in cells]


def _flush_right(cells: list[Cell]) -> list[str]:
    return [printable(str(cell)) for cell in cells]


def _without_spaces(cells: list[Cell]) -> list[str]:
    return [
        str(cell).replace(" ", "") if isinstance(cell, Rounded) else printable(str(cell)) for cell in cells
    ]


_NUMBER_FORMS = (_on_decimal_points, _flush_right, _without_spaces)  # from the widest


def _padded(texts: list[str], flush_left: bool) -> list[str]:
    """Return the texts at one width. That is their width in a terminal, where some characters take two columns."""
    width = max(map(cell_len, texts), default=0)
    gaps = [" " * (width - cell_len(text)) for text in texts]
    return [text + gap if flush_left else gap + text for text, gap in zip(texts, gaps, strict=True)]


def templates(*packages: str) -> jinja2.Environment:
    """Return the templates of a document and of any further packages. Text is escaped, and a label writes itself."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (*packages, "biasvar._report")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"thousands": "{:,}".format, "prose": _prose, "unbroken": _unbroken}
    return environment


def _unbroken(words: Words) -> str:
    """Return words as HTML in which a line does not break beside the signs = and ±."""
    return re.sub(" ([=±]) ", r"&nbsp;\1&nbsp;", Label.of(words).html)


def _prose(cell: Cell) -> Label:
    return Label.of(str(cell) if isinstance(cell, Rounded) else cell)
