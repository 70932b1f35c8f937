"""Tables as CSV, and as GitHub-flavoured Markdown that is padded so that it also reads in a terminal."""

import math
from decimal import Decimal

import pandas as pd

from biasvar._report.terminal import padded
from biasvar._results import frames
from biasvar._results.document import NO_ENTRY, SIGNS, TableEntry, TextTable
from biasvar._text.label import Label, with_aside


def to_markdown(title: str, tables: list[TextTable]) -> str:
    """Return a document with a section for each table."""
    blocks = [f"# {Label.of(title).markdown.strip()}"]
    for table in tables:
        blocks += [f"## {Label.of(table.title).markdown}", _grid(table), Label.of(table.note).markdown]
    return "\n\n".join(filter(None, blocks)) + "\n"


def one_to_markdown(table: TextTable) -> str:
    """Return the table, with its title and its notes as a paragraph below it."""
    return (
        f"{_grid(table)}\n\n*{Label.of(table.title).markdown.strip()}.* {Label.of(table.note).markdown}".rstrip()
        + "\n"
    )


def _entry(entry: TableEntry) -> str:
    """Return an entry as Markdown, with its mark and its asides."""
    text = entry.label.markdown
    if entry.mark:
        text = f"**{text}**" if entry.mark == "best" else f"{text} {SIGNS[entry.mark]}"
    return "; ".join([text, *map(_entry, entry.asides)])


def _grid(table: TextTable) -> str:
    """Return the table in Markdown's pipes, with its labels flush left and its numbers flush right."""
    columns = []
    for index in range(len(table.header)):
        head, entries = table.column(index)
        is_label = index < table.label_columns
        # The dashes see to it that the rule under the head is long enough for Markdown.
        texts = [with_aside(head.whole, head.detail).markdown, "---", *map(_entry, entries)]
        name, dashes, *body = padded(texts, flush_left=is_label)
        columns.append([name, "-" * (len(dashes) - 1) + ("-" if is_label else ":"), *body])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def to_csv(table: TextTable, digits: int | None, mcse: bool) -> str:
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
    if entry == NO_ENTRY:
        return ""
    asides = (Label.join([aside.mark, aside.label], " ") for aside in entry.asides)
    return Label.join([entry.mark, entry.words, of_column, *asides], "; ").plain
