"""What a table is made of, whatever its format, and how it is cut into parts that fit a page."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeVar

from biasvar._results.labels import Label
from biasvar._text.numbers import Rounded

Words = str | Label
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
