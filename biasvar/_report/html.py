"""Documents as HTML, for a notebook and the page. Templates set the prose, and this module the tables.

A table must fit a sheet of paper and a phone. One that is too wide for a sheet gets its standard errors under its
estimates. If that is not enough, it is cut between its columns into bands. A band that is too wide for a phone carries
the heads that its cards will show. `templates/document.css` has the classes.
"""

import html
import itertools
import re
from collections.abc import Sequence

import jinja2

from biasvar._report.paging import packed, spans
from biasvar._results.document import SIGNS, Column, Head, TableEntry, TextTable
from biasvar._text.label import Label, Words

# Widths are in digits of DejaVu Sans, which is among the widest of the fonts that browsers use.
SHEET, PHONE = 110, 42  # A4 with the page's margins, and a screen of 390 px
COLUMN_GAP, BOLD = 1.5, 1.1
_FAILED = ' class="failed"'
STUB_WIDTH = 16  # a row's label may be broken into lines of this width


def render(template: str, **values: object) -> str:
    """Return a template of the folder `templates`, filled in. Text is escaped, and a label writes itself."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("biasvar._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "thousands": "{:,}".format,
        "prose": Label.of,
        "unbroken": _unbroken,
        "bands": _bands,
    }
    return environment.get_template(template).render(values)


def _unbroken(words: Words) -> str:
    """Return words as HTML in which a line does not break beside the signs = and ±."""
    return re.sub(" ([=±]) ", r"&nbsp;\1&nbsp;", Label.of(words).html)


def _width(column: Column, stacked: bool) -> float:
    """Return the least width in which a column breaks no word. `stacked` puts errors under their estimates."""
    head, entries = column
    said = [*entries, *(aside for entry in entries for aside in entry.asides)]
    words = [*head.groups, head.name, head.detail, *(each.words for each in said)]
    widths = list(map(_longest_word, words))
    for number in (each.number for each in said if each.number):
        value, error = len(number.value), len(number.error) + 1  # a bracket is half as wide as a digit
        widths.append(max(value, error) if stacked else value + error)
    return COLUMN_GAP + BOLD * max(widths)


def _stub_width(stub: Column) -> float:
    """Return the width that a column of the rows' labels needs."""
    longest = max((len(entry.label.plain) for entry in stub.entries), default=0)
    words = [_longest_word(entry.label) for entry in stub.entries]
    return COLUMN_GAP + max(BOLD * _longest_word(stub.head.name), *words, min(longest, STUB_WIDTH))


def _longest_word(words: Words) -> int:
    """Return the length of the longest piece that cannot be broken: a word, or a whole formula."""
    return max(
        (
            len(word)
            for piece in Label.of(words).pieces
            for word in (piece.split() if isinstance(piece, str) else [Label.of(piece).plain])
        ),
        default=0,
    )


def _bands(table: TextTable) -> str:
    """Return a table as one or more bands. The template places its note."""
    stubs, columns = table.stubs, table.columns
    room = SHEET - sum(map(_stub_width, stubs))
    stacked = sum(_width(column, stacked=False) for column in columns) > room
    bands = [columns]
    # Where the rows' labels leave no room for a column, bands would not help, and the table is all cards.
    if all(_width(column, stacked=True) <= room for column in columns):
        bands = packed(
            columns, room, lambda column: _width(column, stacked), lambda column: column.head.groups
        )
    titles = [table.title, *[Label.join([table.title, "continued"])] * (len(bands) - 1)]
    return "\n".join(
        _band(title, table.headings, stubs, band, stacked) for title, band in zip(titles, bands, strict=True)
    )


def _band(
    title: Words, headings: Sequence[Words], stubs: list[Column], columns: list[Column], stacked: bool
) -> str:
    """Return some of the columns, after the rows' labels, as a table of their own."""
    width = sum(map(_stub_width, stubs)) + sum(_width(column, stacked=True) for column in columns)
    fit = "cramped" if width > SHEET else "wide" if width > PHONE else "narrow"

    def cells(column: Column, tag: str) -> list[str]:
        head = Label.join([column.head.whole, column.head.detail]).plain
        for_card = "" if fit == "narrow" or not head else f' data-head="{html.escape(head)}"'
        role = ' scope="row" class="label"' if tag == "th" else "" if head else ' class="remark"'
        return [
            f"<{tag}{_FAILED if entry.failed else role}{for_card}>{_entry(entry, stacked)}</{tag}>"
            for entry in column.entries
        ]

    body = zip(*(cells(each, "th") for each in stubs), *(cells(each, "td") for each in columns), strict=True)
    rows = []
    for heading, row in itertools.zip_longest(headings, body):
        if heading:
            rows.append(f'<th class="heading" colspan="{len(row)}">{Label.of(heading).html}</th>')
        rows.append("".join(row))
    lines = [
        f'<div class="band {fit}"><table>',
        f"<caption>{Label.of(title).html}</caption>" if title else "",
        "<thead>",
        *(f"<tr>{row}</tr>" for row in _header(stubs, [column.head for column in columns])),
        "</thead>",
        "<tbody>",
        *(f"<tr>{row}</tr>" for row in rows),
        "</tbody>",
        "</table></div>",
    ]
    return "\n".join(lines)


def _header(stubs: list[Column], heads: list[Head]) -> list[str]:
    """Return the cells of each row of headings."""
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


def _entry(entry: TableEntry, stacked: bool) -> str:
    """Return an entry's value, with its asides in small print below it."""
    asides = "".join(
        f"<br><small>{_marked(aside, aside.label.html + _sign(aside))}</small>" for aside in entry.asides
    )
    return _marked(entry, _value(entry, stacked)) + asides


def _marked(entry: TableEntry, markup: str) -> str:
    return f'<span class="{entry.mark}">{markup}</span>' if entry.mark else markup


def _sign(entry: TableEntry) -> str:
    return f"<sup>{SIGNS[entry.mark]}</sup>" if entry.mark in SIGNS else ""


def _value(entry: TableEntry, stacked: bool) -> str:
    """Return an entry's words and number, with the standard error beside the estimate or under it."""
    if not entry.error_text:
        return entry.label.html + _sign(entry)
    if not stacked:
        return f'<span class="whole">{entry.label.html}{_sign(entry)}</span>'
    return f'{entry.estimate_text.html}{_sign(entry)} <span class="under">{entry.error_text}</span>'
