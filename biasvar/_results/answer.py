"""The answer of `assess`, which its result stores as prose and tables for the terminal and the report to lay out."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import xarray as xr

from biasvar._text.numbers import Rounded

GROUP = "assessment"  # has the numbers from the real response, and the answer as an attribute


@dataclass(frozen=True, kw_only=True)
class AnswerTable:
    """Each cell of a table is words, or a number that the report typesets as one."""

    title: str
    note: str = ""
    header: list[str]
    rows: list[list[str | Rounded]]
    label_columns: int = 1  # the columns of words, which those of numbers follow


@dataclass(frozen=True, kw_only=True)
class AnswerPassage:
    """A passage is a heading and what stands under it, in this order. Each part may be missing."""

    heading: str = ""
    paragraphs: list[str] = field(default_factory=list)
    items: list[str] = field(default_factory=list)
    tables: list[AnswerTable] = field(default_factory=list)
    figure: str = ""  # by its name. Only the page shows it.
    code: str = ""
    role: str = ""  # "caution" or "recommendation", which the page makes stand out


def to_json(passages: list[AnswerPassage]) -> str:
    return json.dumps([asdict(passage) for passage in passages], ensure_ascii=False)


def _stored_table(stored: dict[str, Any]) -> AnswerTable:
    rows = [[cell if isinstance(cell, str) else Rounded(**cell) for cell in row] for row in stored["rows"]]
    return AnswerTable(**stored | {"rows": rows})


def stored_answer(result: xr.DataTree) -> list[AnswerPassage]:
    """Return the stored answer. An ordinary run has none, and release 1.0 stored only the printed text."""
    if GROUP not in result.children:
        return []
    return [
        AnswerPassage(**passage | {"tables": [_stored_table(table) for table in passage["tables"]]})
        for passage in json.loads(result[GROUP].attrs["answer"])
    ]
