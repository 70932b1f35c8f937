"""Tables as GitHub-flavoured Markdown, padded so that they also read in a terminal."""

import math
from decimal import Decimal

import pandas as pd
from rich.cells import cell_len

from biasvar._report.tables.entries import ABSENT, TIE_MARK, ReportTable, TableEntry
from biasvar._results import frames
from biasvar._results.labels import Label


def to_markdown(title: str, tables: list[ReportTable]) -> str:
    """A document, with a section for each table."""
    blocks = [f"# {Label.of(title).markdown.strip()}"]
    for table in tables:
        blocks += [f"## {Label.of(table.title).markdown}", _grid(table), table.note.markdown]
    return "\n\n".join(filter(None, blocks)) + "\n"


def one_to_markdown(table: ReportTable) -> str:
    """The table, with its title and its notes as a paragraph below it."""
    return (
        f"{_grid(table)}\n\n*{Label.of(table.title).markdown.strip()}.* {table.note.markdown}".rstrip() + "\n"
    )


def _entry(entry: TableEntry) -> str:
    text = entry.label.markdown
    marked = {"best": f"**{text}**", "tied": f"{text} {TIE_MARK}", "": text}[entry.mark]
    return "; ".join([marked, *(aside.label.markdown for aside in entry.asides)])


def _grid(table: ReportTable) -> str:
    heads = [
        Label.of(head.whole, " (", head.detail, ")") if head.detail else head.whole for head in table.heads
    ]
    header = [Label.of(head).markdown for head in (*table.labels, *heads)]
    body = [[_entry(entry) for entry in row.entries] for row in table.rows]
    widths = [max(3, *map(cell_len, column)) for column in zip(header, *body, strict=True)]
    to_left = [index < len(table.labels) for index in range(len(header))]
    rule = ["-" * (width - 1) + ("-" if left else ":") for width, left in zip(widths, to_left, strict=True)]

    def padded(text: str, width: int, left: bool) -> str:
        spaces = " " * (width - cell_len(text))
        return text + spaces if left else spaces + text

    return "\n".join(
        f"| {' | '.join(map(padded, line, widths, to_left))} |" for line in (header, rule, *body)
    )


# A table as CSV. Each quantity has a column of estimates, one of standard errors and, if it needs it, one of notes.


def to_csv(table: ReportTable, digits: int | None) -> str:
    def number(value: float) -> float | Decimal:
        return value if digits is None or not math.isfinite(value) else Decimal(f"{value:z.{digits}f}")

    by_column = list(zip(*(row.entries for row in table.rows), strict=True))
    columns = [
        (Label.of(label).plain or "Metric", [_level(entry) for entry in entries])
        for label, entries in zip(table.labels, by_column, strict=False)
    ]
    for head, entries in zip(table.heads, by_column[len(table.labels) :], strict=True):
        name, notes = head.whole.plain, [_note(entry, head.detail) for entry in entries]
        columns.append((name, [number(entry.value) for entry in entries]))
        columns.append((f"{name} mcse", [number(entry.mcse) for entry in entries]))
        if any(notes):
            columns.append((f"{name} note", list(notes)))
    series = [pd.Series(values, name=name, dtype=object) for name, values in columns]
    return frames.to_csv(pd.concat(series, axis=1)).decode()


def _level(entry: TableEntry) -> object:
    return entry.label.plain if math.isnan(entry.value) else entry.value


def _note(entry: TableEntry, of_column: Label) -> str:
    if entry == ABSENT:
        return ""
    return Label.join(
        [entry.mark, entry.words, of_column, *(each.label for each in entry.asides)], "; "
    ).plain
