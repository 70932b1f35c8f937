"""The section that leads the page, ahead of the verdict: the answer that `assess` stored in the result."""

import xarray as xr

from biasvar._reading.answer import AnswerPassage, AnswerTable, stored_answer
from biasvar._reading.numbers import Rounded
from biasvar._report.entries import ReportTable, TableEntry, TableRow

MAX_UNFOLDED_ROWS = 60


def leading_passages(result: xr.DataTree) -> list[AnswerPassage]:
    """Return the passages that lead the page. An ordinary run has none, and starts with the verdict."""
    if stored := stored_answer(result):
        return stored
    # Release 1.0 stored only what it printed.
    printed = result.attrs.get("assessment", "").removeprefix(result.attrs["title"]).lstrip()
    return [AnswerPassage(code=printed)] if printed else []


def leading_tables(result: xr.DataTree) -> list[ReportTable]:
    return [as_report_table(table) for passage in leading_passages(result) for table in passage.tables]


def as_report_table(table: AnswerTable) -> ReportTable:
    count = table.label_columns
    return ReportTable(
        title=table.title,
        remarks=[table.note] if table.note else [],
        labels=table.header[:count],
        quantities=table.header[count:],
        rows=[
            TableRow([*(TableEntry(words=str(cell)) for cell in row[:count]), *map(_entry, row[count:])])
            for row in table.rows
        ],
        has_errors=False,
        folded=len(table.rows) > MAX_UNFOLDED_ROWS,
    )


def _entry(cell: str | Rounded) -> TableEntry:
    """Return a cell in a column of figures, where a hyphen among words is a minus sign."""
    return TableEntry(words=cell.replace("-", "−")) if isinstance(cell, str) else TableEntry(number=cell)
