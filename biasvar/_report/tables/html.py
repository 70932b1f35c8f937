"""A table as HTML that fits a sheet of paper and a phone. `templates/tables.css` has its classes.

A table that is too wide for a sheet gets its standard errors under its estimates. If that is not enough, it is cut
between its columns into bands. A band that is too wide for a phone carries the heads that its cards will show.
"""

import html
from collections.abc import Sequence
from typing import NamedTuple

from biasvar._report.tables.entries import (
    TIE_MARK,
    Aside,
    Head,
    ReportTable,
    TableEntry,
    Words,
    numeral,
    spans,
)
from biasvar._report.tables.packing import packed
from biasvar._results.labels import Label

# Widths are in digits of DejaVu Sans, which is among the widest of the fonts that browsers use.
SHEET, PHONE = 110, 42  # A4 with the page's margins, and a screen of 390 px
COLUMN_GAP, BOLD = 1.5, 1.1
STUB_WIDTH = 16  # a row's label may be broken into lines of this width


class _Column(NamedTuple):
    head: Head
    entries: Sequence[TableEntry]

    def width(self, stacked: bool) -> float:
        """The least that it can have without breaking a word."""
        words = [*self.head.groups, self.head.name, self.head.detail]
        said: list[TableEntry | Aside] = [
            *self.entries,
            *(aside for entry in self.entries for aside in entry.asides),
        ]
        widths = [_longest_word(label) for label in (*words, *(each.words for each in said))]
        for number in (each.number for each in said if each.number):
            value, error = len(number.value), len(number.error) + 1  # a bracket is half as wide as a digit
            widths.append(max(value, error) if stacked else value + error)
        return COLUMN_GAP + BOLD * max(widths)

    @property
    def stub_width(self) -> float:
        longest = max((len(entry.label.plain) for entry in self.entries), default=0)
        words = [_longest_word(entry.label) for entry in self.entries]
        return COLUMN_GAP + max(BOLD * _longest_word(self.head.name), *words, min(longest, STUB_WIDTH))


def _longest_word(words: Words) -> int:
    """A line does not break within mathematics."""
    return max(
        (
            len(word)
            for piece in Label.of(words).pieces
            for word in (piece.split() if isinstance(piece, str) else [Label.of(piece).plain])
        ),
        default=0,
    )


def table_to_html(table: ReportTable) -> str:
    """Its bands. The page places its title and its note."""
    heads = [*(Head((), Label.of(label), Label()) for label in table.labels), *table.heads]
    every = [_Column(head, [row.entries[index] for row in table.rows]) for index, head in enumerate(heads)]
    stubs, columns = every[: len(table.labels)], every[len(table.labels) :]
    room = SHEET - sum(stub.stub_width for stub in stubs)
    stacked = sum(column.width(stacked=False) for column in columns) > room
    bands = [columns]
    # Where the rows' labels leave no room for a column, bands would not help, and the table is all cards.
    if all(column.width(stacked=True) <= room for column in columns):
        bands = packed(columns, room, lambda column: column.width(stacked), lambda column: column.head.groups)
    titles = [table.title, *[table.title + ", continued"] * (len(bands) - 1)]
    return "\n".join(_band(title, stubs, band, stacked) for title, band in zip(titles, bands, strict=True))


def _band(title: Words, stubs: list[_Column], columns: list[_Column], stacked: bool) -> str:
    width = sum(stub.stub_width for stub in stubs) + sum(column.width(stacked=True) for column in columns)
    fit = "cramped" if width > SHEET else "wide" if width > PHONE else "narrow"

    def cells(column: _Column, tag: str) -> list[str]:
        head = Label.join([column.head.whole, column.head.detail]).plain
        for_card = "" if fit == "narrow" or not head else f' data-head="{html.escape(head)}"'
        return [
            f"<{tag}{_attributes(entry, tag)}{for_card}>{_entry(entry, stacked)}</{tag}>"
            for entry in column.entries
        ]

    body = zip(*(cells(each, "th") for each in stubs), *(cells(each, "td") for each in columns), strict=True)
    lines = [
        f'<div class="band {fit}"><table>',
        f"<caption>{Label.of(title).html}</caption>",
        "<thead>",
        *(f"<tr>{row}</tr>" for row in _header(stubs, [column.head for column in columns])),
        "</thead>",
        "<tbody>",
        *(f"<tr>{''.join(row)}</tr>" for row in body),
        "</tbody>",
        "</table></div>",
    ]
    return "\n".join(lines)


def _header(stubs: list[_Column], heads: list[Head]) -> list[str]:
    corner = f'<td colspan="{len(stubs)}"></td>' if stubs else ""
    above = [
        corner + "".join(f'<th scope="col" colspan="{width}">{label.html}</th>' for label, width in row)
        for row in spans(heads)
    ]
    own = [f'<th scope="col" class="label">{stub.head.name.html}</th>' for stub in stubs]
    own += [f'<th scope="col">{head.name.html}{_small(head.detail)}</th>' for head in heads]
    return [*above, "".join(own)]


def _small(label: Label) -> str:
    return f"<br><small>{label.html}</small>" if label else ""


def _attributes(entry: TableEntry, tag: str) -> str:
    if tag == "th":
        return ' scope="row" class="label"'
    classes = " ".join(filter(None, [entry.mark, "failed" if entry.failed else ""]))
    return f' class="{classes}"' if classes else ""


def _entry(entry: TableEntry, stacked: bool) -> str:
    return _value(entry, stacked) + "".join(_small(aside.label) for aside in entry.asides)


def _value(entry: TableEntry, stacked: bool) -> str:
    mark = f"<sup>{TIE_MARK}</sup>" if entry.mark == "tied" else ""
    if not (entry.number and entry.number.error):
        return entry.label.html + mark
    if not stacked:
        return f'<span class="whole">{entry.label.html}{mark}</span>'
    value, error = numeral(entry.number).split()
    return f'{Label.join([entry.words, value], " ").html}{mark} <span class="under">{error}</span>'
