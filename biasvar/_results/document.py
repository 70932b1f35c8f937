"""Documents: lists of passages, which hold paragraphs and tables and say nothing of layout.

The summary of a run and the answer of `assess` are both documents. `_report/summary/layout.py` lays one out for a
terminal, a notebook or the page. A summary is worked out whenever it is shown. An assessment also needs the user's
table, so its result stores the answer.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import xarray as xr

from biasvar._results.labels import Label
from biasvar._text.numbers import Rounded

GROUP = "assessment"  # has the numbers from the real response, and the answer as an attribute

Words = str | Label
Cell = Words | Rounded


@dataclass(frozen=True, kw_only=True)
class TextTable:
    """A table whose cells are words or rounded numbers. A row of a single cell heads the rows below it."""

    title: str = ""
    note: Words = ""
    header: Sequence[Words]
    rows: Sequence[Sequence[Cell]]
    label_columns: int = 1  # the columns of words, which those of numbers follow
    spare_columns: Sequence[int] = ()  # those that a terminal leaves out if the table is too wide for it
    spare_note: str = ""  # what it then says

    def holds_words(self, column: int) -> bool:
        """Return whether a column is set flush left: one of labels, or one of remarks, which has no head."""
        return column < self.label_columns or not self.header[column]


@dataclass(frozen=True, kw_only=True)
class Passage:
    """A passage is a heading and what stands under it, in this order. Each part may be missing."""

    heading: str = ""
    paragraphs: Sequence[Words] = ()
    items: Sequence[Words] = ()
    tables: Sequence[TextTable] = ()
    figure: str = ""  # by its name. Only the page shows it.
    code: str = ""
    role: str = ""  # the CSS classes by which HTML makes it stand out, such as "caution"


def to_json(passages: list[Passage]) -> str:
    """Return a document as a result stores it. Its words must be strings."""
    return json.dumps([asdict(passage) for passage in passages], ensure_ascii=False)


def stored_answer(result: xr.DataTree) -> list[Passage]:
    """Return the answer that `assess` stored. An ordinary run has none."""
    if GROUP not in result.children:
        # Release 1.0 stored only what it printed.
        printed = result.attrs.get("assessment", "").removeprefix(result.attrs["title"]).lstrip()
        return [Passage(code=printed)] if printed else []
    return [
        Passage(**passage | {"tables": [_stored_table(table) for table in passage["tables"]]})
        for passage in json.loads(result[GROUP].attrs["answer"])
    ]


def _stored_table(stored: dict[str, Any]) -> TextTable:
    rows = [[cell if isinstance(cell, str) else Rounded(**cell) for cell in row] for row in stored["rows"]]
    return replace(TextTable(**stored), rows=rows)
