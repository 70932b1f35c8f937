"""Documents: passages of prose and tables, which say what to show and nothing of how.

The summary of a run, the answer of `assess` and every table are made of these classes. The modules `terminal`, `html`,
`latex` and `plain` of `_report` only typeset them, so every format holds the same numbers, marks and notes.

A summary is worked out whenever it is shown. An assessment needs the user's table, so its result stores the answer.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple

import xarray as xr

from biasvar._results.migration import printed_answer
from biasvar._text.label import Label, Words
from biasvar._text.numbers import ABSENT, Rounded

GROUP = "assessment"  # has the numbers from the real response, and the answer as an attribute

Mark = Literal["", "best", "tied", "under-covers"]
SIGNS = {"tied": "†", "under-covers": "↓"}  # these follow a number, and the best is bold


@dataclass(frozen=True)
class TableEntry:
    """Words, a number or both, at one place of a table."""

    words: Words = ""
    number: Rounded | None = None
    mark: Mark = ""
    # What it says in small print, such as the point of a path or a count of failed fits.
    asides: tuple["TableEntry", ...] = ()
    error_form: str = "({})"  # how the standard error is written
    failed: bool = False  # whether the estimator failed a check here, or some of its fits failed
    unreliable: bool = False  # whether the words say why no average is shown
    # These two are not rounded, for those who compute with the table.
    value: float = math.nan
    mcse: float = math.nan

    @property
    def estimate_text(self) -> Label:
        """The words and the estimate, without its standard error."""
        return Label.join([self.words, _with_minus(self.number.value) if self.number else ""], " ")

    @property
    def error_text(self) -> str:
        """The standard error as it is written, or nothing."""
        error = self.number.error if self.number else ""
        return error and self.error_form.format(_with_minus(error))

    @property
    def label(self) -> Label:
        """All but the mark and the asides, such as 2.4598 (0.0012)."""
        return Label.join([self.estimate_text, self.error_text], " ")

    def saying(self, words: Words, number: Rounded | None = None, mark: Mark = "") -> "TableEntry":
        """Return the entry with one more aside."""
        return replace(self, asides=(*self.asides, TableEntry(words, number, mark)))

    def without_errors(self) -> "TableEntry":
        """Return the entry with the same digits, but no standard errors."""
        asides = tuple(aside.without_errors() for aside in self.asides)
        return replace(self, number=self.number and Rounded(self.number.value), asides=asides)


NO_ENTRY = TableEntry(ABSENT)

Content = Words | Rounded | TableEntry  # of one place of a table. The first two are short for a plain entry.


def _with_minus(numeral: str) -> str:
    return numeral.replace("-", "−")


class Head(NamedTuple):
    """The heading of one column."""

    name: Label
    groups: tuple[Label, ...] = ()  # the headings above it, outermost first
    detail: Label = Label()  # what holds for every entry of the column

    @property
    def whole(self) -> Label:
        """The name after its groups, for a format that has only one row of headings."""
        return Label.join([*self.groups, self.name])


class Column(NamedTuple):
    """A heading, and an entry for each row."""

    head: Head
    entries: Sequence[TableEntry]


@dataclass(frozen=True, kw_only=True)
class TextTable:
    """A finished table, in any format. A column without a head holds remarks on its rows."""

    title: Words = ""
    note: Words = ""
    header: Sequence[Words | Head]
    rows: Sequence[Sequence[Content]]
    label_columns: int = 1  # the columns on the left, which say what each row is
    headings: Sequence[Words] = ()  # if any, then for each row what stands on a line above it
    spare_columns: Sequence[int] = ()  # those that a terminal leaves out if it lacks the room
    spare_note: str = ""  # what it then says
    folded: bool = False  # whether the page hides it at first
    supplement: bool = False  # whether it is more than a paper would print

    def holds_words(self, column: int) -> bool:
        """Return whether a column is one of labels or remarks, which is set flush left."""
        return column < self.label_columns or not self.header[column]

    def column(self, index: int) -> Column:
        """Return a column, with a `Head` and entries in place of any that were given in short."""

        def entry(content: Content) -> TableEntry:
            if isinstance(content, TableEntry):
                return content
            if isinstance(content, Rounded):
                return TableEntry(number=content, error_form="± {}")
            is_numeral = isinstance(content, str) and not self.holds_words(index)
            return TableEntry(_with_minus(str(content)) if is_numeral else content)

        head = self.header[index]
        return Column(
            head if isinstance(head, Head) else Head(Label.of(head)), [entry(row[index]) for row in self.rows]
        )

    @property
    def stubs(self) -> list[Column]:
        """The columns of the rows' labels."""
        return [self.column(index) for index in range(self.label_columns)]

    @property
    def columns(self) -> list[Column]:
        """The columns after the stubs."""
        return [self.column(index) for index in range(self.label_columns, len(self.header))]


@dataclass(frozen=True, kw_only=True)
class Passage:
    """A heading and what stands under it, in this order. Each part may be missing."""

    heading: str = ""
    paragraphs: Sequence[Words] = ()
    items: Sequence[Words] = ()
    tables: Sequence[TextTable] = ()
    figure: str = ""  # by its name. Only the page shows it.
    code: str = ""
    role: str = ""  # the CSS classes by which HTML makes it stand out, such as "caution"


def to_json(passages: list[Passage]) -> str:
    """Return a document as a result stores it. It may hold only strings and `Rounded` numbers."""
    return json.dumps([asdict(passage) for passage in passages], ensure_ascii=False)


def stored_answer(result: xr.DataTree) -> list[Passage]:
    """Return the answer that `assess` stored. An ordinary run has none."""
    if GROUP not in result.children:
        return [Passage(code=printed)] if (printed := printed_answer(result)) else []
    return [
        Passage(**passage | {"tables": [_stored_table(table) for table in passage["tables"]]})
        for passage in json.loads(result[GROUP].attrs["answer"])
    ]


def _stored_table(stored: dict[str, Any]) -> TextTable:
    rows = [[each if isinstance(each, str) else Rounded(**each) for each in row] for row in stored["rows"]]
    return replace(TextTable(**stored), rows=rows)
