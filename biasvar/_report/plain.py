"""Tables as CSV, and as GitHub-flavoured Markdown that is padded so that it also reads in a terminal."""

import math
from decimal import Decimal

import pandas as pd
from rich.cells import cell_len

from biasvar._results import frames
from biasvar._results.document import ABSENT, SIGNS, ReportTable, TableEntry
from biasvar._text.label import Label


def to_markdown(title: str, tables: list[ReportTable]) -> str:
    """Return a document with a section for each table."""
    blocks = [f"# {Label.of(title).markdown.strip()}"]
    for table in tables:
        blocks += [f"## {Label.of(table.title).markdown}", _grid(table), table.note.markdown]
    return "\n\n".join(filter(None, blocks)) + "\n"


def one_to_markdown(table: ReportTable) -> str:
    """Return the table, with its title and its notes as a paragraph below it."""
    return (
        f"{_grid(table)}\n\n*{Label.of(table.title).markdown.strip()}.* {table.note.markdown}".rstrip() + "\n"
    )


def _entry(entry: TableEntry) -> str:
    text = entry.label.markdown
    if entry.mark:
        text = f"**{text}**" if entry.mark == "best" else f"{text} {SIGNS[entry.mark]}"
    return "; ".join([text, *map(_entry, entry.asides)])


def _grid(table: ReportTable) -> str:
    columns = [*table.stubs, *table.columns]
    header = [
        (Label.of(head.whole, " (", head.detail, ")") if head.detail else head.whole).markdown
        for head, _ in columns
    ]
    body = list(zip(*(map(_entry, column.entries) for column in columns), strict=True))
    widths = [max(3, *map(cell_len, column)) for column in zip(header, *body, strict=True)]
    to_left = [index < len(table.stubs) for index in range(len(header))]
    rule = ["-" * (width - 1) + ("-" if left else ":") for width, left in zip(widths, to_left, strict=True)]

    def padded(text: str, width: int, left: bool) -> str:
        spaces = " " * (width - cell_len(text))
        return text + spaces if left else spaces + text

    return "\n".join(
        f"| {' | '.join(map(padded, line, widths, to_left))} |" for line in (header, rule, *body)
    )


def to_csv(table: ReportTable, digits: int | None, mcse: bool) -> str:
    """Return a table in which each column of estimates is followed by its standard errors and any notes."""

    def number(value: float) -> float | Decimal:
        return value if digits is None or not math.isfinite(value) else Decimal(f"{value:z.{digits}f}")

    columns = [(head.name.plain or "Metric", list(map(_level, entries))) for head, entries in table.stubs]
    for head, entries in table.columns:
        name, notes = head.whole.plain, [_note(entry, head.detail) for entry in entries]
        columns.append((name, [number(entry.value) for entry in entries]))
        if mcse:
            columns.append((f"{name} mcse", [number(entry.mcse) for entry in entries]))
        if any(notes):
            columns.append((f"{name} note", list(notes)))
    series = [pd.Series(values, name=name, dtype=object) for name, values in columns]
    return frames.to_csv(pd.concat(series, axis=1)).decode()


def _level(entry: TableEntry) -> object:
    """Return a row's level as an unrounded number, if it is one."""
    return entry.label.plain if math.isnan(entry.value) else entry.value


def _note(entry: TableEntry, of_column: Label) -> str:
    """Return all that an entry says besides its number."""
    if entry == ABSENT:
        return ""
    asides = (Label.join([aside.mark, aside.label], " ") for aside in entry.asides)
    return Label.join([entry.mark, entry.words, of_column, *asides], "; ").plain
