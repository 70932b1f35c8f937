"""Documents: lists of passages, which hold paragraphs and tables and say nothing of layout.

The summary of a run and the answer of `assess` are both documents. `_report/terminal.py` lays one out for a
terminal, a notebook or the page. A summary is worked out whenever it is shown. An assessment also needs the user's
table, so its result stores the answer.
"""

import itertools
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple, TypeVar

import xarray as xr

from biasvar._text.label import Label, Words
from biasvar._text.numbers import Rounded

GROUP = "assessment"  # has the numbers from the real response, and the answer as an attribute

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


# What a table is made of, whatever its format, and how it is cut into parts that fit a page.


Mark = Literal["", "best", "tied", "under-covers"]
SIGNS = {"tied": "†", "under-covers": "↓"}  # these follow a number, and the best is bold


def numeral(number: Rounded | None) -> str:
    """Return an estimate as a table prints it, such as 2.4598 (0.0012)."""
    if number is None:
        return ""
    return (f"{number.value} ({number.error})" if number.error else number.value).replace("-", "−")


@dataclass(frozen=True)
class TableEntry:
    """Words, a number or both, at one place of a table."""

    words: Words = ""
    number: Rounded | None = None
    mark: Mark = ""
    # What it says in small print, such as the point of a path or a count of failed fits.
    asides: tuple["TableEntry", ...] = ()
    failed: bool = False  # whether the estimator failed a check here, or some of its fits failed
    unreliable: bool = False  # whether the words say why no average is shown
    # These two are not rounded, for those who compute with the table.
    value: float = math.nan
    mcse: float = math.nan

    @property
    def label(self) -> Label:
        """Return the words and the number, without the mark and the asides."""
        return Label.join([self.words, numeral(self.number)], " ")

    def saying(self, words: Words, number: Rounded | None = None, mark: Mark = "") -> "TableEntry":
        """Return the entry with one more aside."""
        return replace(self, asides=(*self.asides, TableEntry(words, number, mark)))

    def without_errors(self) -> "TableEntry":
        """Return the entry with the same digits, but no standard errors."""
        asides = tuple(aside.without_errors() for aside in self.asides)
        return replace(self, number=self.number and Rounded(self.number.value), asides=asides)


ABSENT = TableEntry("—")


class Head(NamedTuple):
    """The heading of one column."""

    name: Label
    groups: tuple[Label, ...] = ()  # the headings above it, outermost first
    detail: Label = Label()  # what holds for every entry of the column

    @property
    def whole(self) -> Label:
        """Return the name after its groups, for a format that has only one row of headings."""
        return Label.join([*self.groups, self.name])


class Column(NamedTuple):
    """A heading, and an entry for each row."""

    head: Head
    entries: Sequence[TableEntry]


@dataclass(frozen=True, kw_only=True)
class ReportTable:
    """A finished table, with all that the writers of Markdown, LaTeX, HTML and CSV need."""

    title: Words
    stubs: list[Column]  # the columns on the left, which say what each row is
    columns: list[Column]
    notes: Sequence[Words] = ()  # sentences
    folded: bool = False  # whether the page hides it at first
    supplement: bool = False  # whether it is more than a paper would print

    @property
    def note(self) -> Label:
        """Return the notes as one paragraph."""
        return Label.join(self.notes, " ")

    @property
    def row_count(self) -> int:
        return max((len(column.entries) for column in (*self.stubs, *self.columns)), default=0)


def spans(heads: Sequence[Head]) -> list[list[tuple[Label, int]]]:
    """Return each row of headings above the columns' own, as labels with the number of columns under each."""
    depths = range(1, len(heads[0].groups) + 1) if heads else ()
    runs = (itertools.groupby(head.groups[:depth] for head in heads) for depth in depths)
    return [[(groups[-1], len(list(run))) for groups, run in row] for row in runs]


Item = TypeVar("Item")


def packed(
    items: list[Item], room: float, size: Callable[[Item], float], group: Callable[[Item], object]
) -> list[list[Item]]:
    """Cut columns or rows into as few parts as fit the room, of about one size. A group that fits is kept whole."""
    blocks: list[list[Item]] = []
    for _, run in itertools.groupby(items, group):
        block = list(run)
        blocks += [block] if sum(map(size, block)) <= room else [[item] for item in block]
    sizes = [sum(map(size, block)) for block in blocks]

    def filled(limit: float) -> list[list[Item]]:
        parts: list[list[Item]] = [[]]
        used = 0.0
        for block, more in zip(blocks, sizes, strict=True):
            if parts[-1] and used + more > limit:
                parts, used = [*parts, []], 0
            parts[-1] += block
            used += more
        return parts

    # The least limit that needs no more parts than the whole room does makes them the most even.
    fewest = len(filled(room))
    candidates = (filled(min(limit, room)) for limit in range(math.ceil(room) + 1))
    return next(parts for parts in candidates if len(parts) <= fewest)
