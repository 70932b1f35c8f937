"""Tables as booktabs floats that fit the page, to `\\input` into a paper.

A table that is too wide gets its asides, and then its standard errors, under its estimates. If that is not enough,
or if it is too long, it continues in further floats.
"""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from biasvar._report.paging import packed, spans
from biasvar._results.document import Head, TableEntry, TextTable
from biasvar._text.label import Label, Maths, Words
from biasvar._text.numbers import Rounded

# Widths are in characters. The line of a plain article holds about 88, and what exceeds it is shrunk to fit.
MAX_WIDTH = 105
MIN_ROOM = 45  # for the numbers, however wide the labels of the rows are
COLUMN_GAP = 2
STUB_WIDTH, HEAD_WIDTH, NOTE_WIDTH = 24, 12, 75  # at which text is broken into lines
MAX_LINES = 40  # of one float
_SIGNS = {"tied": r"\dagger", "under-covers": r"\downarrow"}


class TypesetLine(NamedTuple):
    """One line of an entry or a heading, with the width that it will take."""

    latex: str
    width: int


Lines = list[TypesetLine]
_EMPTY = TypesetLine("", 0)


def to_latex(tables: list[TextTable]) -> str:
    """Return the tables as floats, after a comment that names the packages that they need."""
    floats = [text for table in tables for text in _floats(table)]
    # LaTeX holds only so many floats that wait for a page.
    for index in range(7, len(floats) - 1, 8):
        floats[index] += "\n\\clearpage"
    packages = "booktabs,graphicx" + (",amsmath,amssymb" if any(map(_needs_ams, tables)) else "")
    return "\n\n".join([rf"% Needs \usepackage{{{packages}}}.", *floats]) + "\n"


def _needs_ams(table: TextTable) -> bool:
    """Return whether any formula in the table needs the packages amsmath and amssymb."""
    words = [table.title, table.note]
    for head, entries in (*table.stubs, *table.columns):
        words += [
            head.whole,
            head.detail,
            *(each.words for entry in entries for each in (entry, *entry.asides)),
        ]
    return any(isinstance(each, Label) and each.needs_ams for each in words)


def _lines(words: Words, width: int) -> Lines:
    """Break a label into lines at its spaces, but not within a formula or around the sign of an equation."""
    lines, word = [Label()], Label()
    for piece in (*Label.of(words).pieces, " "):
        parts: Sequence[str | Maths] = (
            re.split(r"((?<!=) (?!=))", piece) if isinstance(piece, str) else [piece]
        )
        for part in parts:
            if part != " ":
                word += Label.of(part)
            elif word:
                if lines[-1] and len(lines[-1].plain) + len(word.plain) >= width:
                    lines.append(Label())
                lines[-1], word = Label.join([lines[-1], word], " "), Label()
    return [TypesetLine(line.latex, len(line.plain)) for line in lines]


def _numeral(text: str) -> TypesetLine:
    """Set a number with a true minus sign, and any exponent as a power of ten."""
    digits, _, power = text.partition("e")
    latex = digits.replace("-", "$-$")
    if power:
        return TypesetLine(rf"{latex}${{}}\times10^{{{int(power)}}}$", len(digits) + 7)
    return TypesetLine(latex, len(digits))


def _number(number: Rounded | None) -> Lines:
    """Return a line for the estimate, and one for its standard error if it has one."""
    if number is None:
        return []
    error = _numeral(number.error)
    return [
        _numeral(number.value),
        *([TypesetLine(f"({error.latex})", error.width + 2)] if number.error else []),
    ]


def _joined(lines: Lines) -> TypesetLine:
    return TypesetLine(" ".join(line.latex for line in lines), sum(line.width + 1 for line in lines) - 1)


def _value(entry: TableEntry, stacked: bool) -> Lines:
    """Return an entry's words and number with its mark. Unless `stacked`, a number shares one line with the rest."""
    lines = [*(_lines(entry.words, 2 * HEAD_WIDTH) if entry.words else []), *_number(entry.number)] or [
        _EMPTY
    ]
    if entry.number and not stacked:
        lines = [_joined(lines)]
    if entry.mark == "best":
        return [_bold(line) for line in lines]
    if entry.mark:  # the sign hangs in the gap, so that the digits stay in line
        lines[0] = TypesetLine(lines[0].latex + rf"\rlap{{$^{_SIGNS[entry.mark]}$}}", lines[0].width)
    return lines


def _asides(entry: TableEntry, stacked: bool) -> Lines:
    return [_small(line) for aside in entry.asides for line in _value(aside, stacked)]


def _entry(entry: TableEntry, stacked: bool) -> Lines:
    return [*_value(entry, stacked), *_asides(entry, stacked=True)]


def _bold(line: TypesetLine) -> TypesetLine:
    maths = r"\boldmath " if "$" in line.latex else ""
    return TypesetLine(rf"\textbf{{{maths}{line.latex}}}", math.ceil(1.1 * line.width))


def _small(line: TypesetLine) -> TypesetLine:
    return TypesetLine(rf"{{\scriptsize {line.latex}}}", math.ceil(0.85 * line.width))


class _Column(NamedTuple):
    """A column that has been broken into lines: `top` is its heading, and `cells` has one item for each row."""

    head: Head
    top: Lines
    cells: list[Lines]
    align: str = "r"

    @classmethod
    def of(cls, head: Head, cells: list[Lines]) -> "_Column":
        room = max(HEAD_WIDTH, *(line.width for cell in cells for line in cell))
        detail = [_small(line) for line in _lines(head.detail, room + 2)] if head.detail else []
        return cls(head, [*_lines(head.name, room), *detail], cells)

    @property
    def width(self) -> int:
        return COLUMN_GAP + max(line.width for cell in (self.top, *self.cells) for line in cell)


def _floats(table: TextTable) -> list[str]:
    """Return a table in the roomiest of three forms that fits, or else in the one that takes the fewest floats."""
    stubs = [
        _Column.of(head, [_lines(entry.label, STUB_WIDTH) for entry in entries])
        for head, entries in table.stubs
    ]
    room = max(MAX_WIDTH - sum(stub.width for stub in stubs), MIN_ROOM)

    def cut(columns: list[_Column]) -> list[list[str]]:
        parts = packed(columns, room, lambda column: column.width, lambda column: column.head.groups)
        return [_tabular(stubs, part, rows) for rows in _pages(table, stubs, columns) for part in parts]

    roomy = [column for head, entries in table.columns for column in _with_asides_beside(head, entries)]
    if sum(column.width for column in roomy) <= room:
        tabulars = cut(roomy)
    else:
        inline, stacked = (
            [_Column.of(head, [_entry(entry, stack) for entry in entries]) for head, entries in table.columns]
            for stack in (False, True)
        )
        tabulars = min(cut(inline), cut(stacked), key=len)
    return [_float(table, tabular, is_first=index == 0) for index, tabular in enumerate(tabulars)]


def _with_asides_beside(head: Head, entries: Sequence[TableEntry]) -> list[_Column]:
    """Return a column of values, and one of their asides if they have any."""
    values = _Column.of(head, [_value(entry, stacked=False) for entry in entries])
    asides = [_asides(entry, stacked=False) or [_EMPTY] for entry in entries]
    if not any(entry.asides for entry in entries):
        return [values]
    return [values, _Column(head, [_EMPTY], asides, align="l")]


def _pages(table: TextTable, stubs: list[_Column], columns: list[_Column]) -> list[list[int]]:
    """Return the rows of each float, since one cannot break across pages."""
    everything = [*stubs, *columns]
    header = max(len(column.top) for column in everything) + 2 * len(
        spans([column.head for column in columns])
    )
    words = math.ceil(len(str(table.note)) / NOTE_WIDTH) + len(str(table.title)) // NOTE_WIDTH
    return packed(
        list(range(len(table.rows))),
        max(MAX_LINES - header - words, 10),
        size=lambda row: (
            max(len(column.cells[row]) for column in everything) + 0.5 * _opens_group(stubs, row)
        ),
        group=lambda row: [stub.cells[row] for stub in stubs[:-1]],
    )


def _repeated(stubs: list[_Column], row: int) -> int:
    """Return how many of a row's labels, from the left, are those of the row above."""
    same = (row > 0 and stub.cells[row] == stub.cells[row - 1] for stub in stubs[:-1])
    return len(list(itertools.takewhile(bool, same)))


def _opens_group(stubs: list[_Column], row: int) -> bool:
    """Return whether a new label starts here, after rows that shared theirs."""
    return row > 0 and _repeated(stubs, row) < _repeated(stubs, row - 1)


def _rows(cells: list[Lines]) -> list[str]:
    """Return one row of the table as rows of the tabular, one for each line of its tallest entry."""
    lines = itertools.zip_longest(*cells, fillvalue=_EMPTY)
    return [" & ".join(line.latex for line in row).strip() + r" \\" for row in lines]


def _header(stubs: list[_Column], columns: list[_Column]) -> list[str]:
    """Return the rows of headings, with a rule under each heading that spans columns."""
    lines = []
    for groups in spans([column.head for column in columns]):
        cells, rules, first = [], "", 0
        for label, count in groups:
            room = sum(column.width for column in columns[first : first + count])
            cells.append(
                [
                    TypesetLine(rf"\multicolumn{{{count}}}{{c}}{{{line.latex}}}", 0)
                    for line in _lines(label, room)
                ]
            )
            rules += rf"\cmidrule(lr){{{len(stubs) + first + 1}-{len(stubs) + first + count}}}"
            first += count
        height = max(map(len, cells))
        for cell, (_, count) in zip(cells, groups, strict=True):
            cell[:0] = [TypesetLine(rf"\multicolumn{{{count}}}{{c}}{{}}", 0)] * (height - len(cell))
        lines += [*_rows([*([] for _ in stubs), *cells]), rules]
    return lines + _rows([column.top for column in (*stubs, *columns)])


def _tabular(stubs: list[_Column], columns: list[_Column], rows: list[int]) -> list[str]:
    """Return the tabular of some columns and rows. A label that repeats the one above it is left out."""
    alignments = "l" * len(stubs) + "".join(column.align for column in columns)
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule"]
    lines += [*_header(stubs, columns), r"\midrule"]
    for row in rows:
        if row != rows[0] and _opens_group(stubs, row):
            lines.append(r"\addlinespace")
        repeated = 0 if row == rows[0] else _repeated(stubs, row)
        cells = [column.cells[row] for column in (*stubs, *columns)]
        lines += _rows([[] if index < repeated else cell for index, cell in enumerate(cells)])
    return [*lines, r"\bottomrule", r"\end{tabular}}"]


def _float(table: TextTable, tabular: list[str], is_first: bool) -> str:
    """Return a float. The first has the notes, and the later ones continue it under the same number."""
    title = Label.of(table.title).latex
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{title}.}}"
        if is_first
        else rf"\addtocounter{{table}}{{-1}}\caption[]{{{title}, continued.}}",
        r"\medskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        *tabular,
    ]
    if is_first and table.note:
        lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\raggedright {Label.of(table.note).latex}}}")
    return "\n".join([*lines, r"\end{table}"])
