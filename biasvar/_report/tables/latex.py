"""Tables as booktabs floats that fit the page, to `\\input` into a paper.

A table that is too wide gets its asides, and then its standard errors, under its estimates. If that is not enough,
or if it is too long, it continues in further floats.
"""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from biasvar._report.tables.entries import Aside, Head, ReportTable, TableEntry, Words, spans
from biasvar._report.tables.packing import packed
from biasvar._results.labels import Label, Maths
from biasvar._text.numbers import Rounded

# Widths are in characters. The line of a plain article holds about 88, and what exceeds it is shrunk to fit.
MAX_WIDTH = 105
MIN_ROOM = 45  # for the numbers, however wide the labels of the rows are
COLUMN_GAP = 2
STUB_WIDTH, HEAD_WIDTH, NOTE_WIDTH = 24, 12, 75  # at which text is broken into lines
MAX_LINES = 40


class Line(NamedTuple):
    latex: str
    width: int


Cell = list[Line]
_EMPTY = Line("", 0)


def to_latex(tables: list[ReportTable]) -> str:
    floats = [text for table in tables for text in _floats(table)]
    # LaTeX holds only so many floats that wait for a page.
    for index in range(7, len(floats) - 1, 8):
        floats[index] += "\n\\clearpage"
    packages = "booktabs,graphicx" + (",amsmath,amssymb" if any(map(_needs_ams, tables)) else "")
    return "\n\n".join([rf"% Needs \usepackage{{{packages}}}.", *floats]) + "\n"


def _needs_ams(table: ReportTable) -> bool:
    words = [table.title, table.note, *table.labels, *(head.whole + head.detail for head in table.heads)]
    for entry in (entry for row in table.rows for entry in row.entries):
        words += [entry.words, *(aside.words for aside in entry.asides)]
    return any(isinstance(each, Label) and each.needs_ams for each in words)


def _lines(words: Words, width: int) -> Cell:
    """Broken at spaces outside its mathematics, except around the sign of an equation."""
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
    return [Line(line.latex, len(line.plain)) for line in lines]


def _numeral(text: str) -> Line:
    digits, _, power = text.partition("e")
    latex = digits.replace("-", "$-$")
    if power:
        return Line(rf"{latex}${{}}\times10^{{{int(power)}}}$", len(digits) + 7)
    return Line(latex, len(digits))


def _number(number: Rounded | None) -> Cell:
    """The estimate, and then its standard error."""
    if number is None:
        return []
    error = _numeral(number.error)
    return [_numeral(number.value), *([Line(f"({error.latex})", error.width + 2)] if number.error else [])]


def _joined(lines: Cell) -> Line:
    return Line(" ".join(line.latex for line in lines), sum(line.width + 1 for line in lines) - 1)


def _said(said: TableEntry | Aside, stacked: bool) -> Cell:
    lines = [*(_lines(said.words, 2 * HEAD_WIDTH) if said.words else []), *_number(said.number)] or [_EMPTY]
    return lines if stacked or not said.number else [_joined(lines)]


def _entry(entry: TableEntry, stacked: bool) -> Cell:
    return [*_value(entry, stacked), *_asides(entry, stacked=True)]


def _value(entry: TableEntry, stacked: bool) -> Cell:
    lines = _said(entry, stacked)
    if entry.mark == "best":
        lines = [_bold(line) for line in lines]
    if entry.mark == "tied":  # it hangs in the gap, so that the digits stay in line
        lines[0] = Line(lines[0].latex + r"\rlap{$^\dagger$}", lines[0].width)
    return lines


def _asides(entry: TableEntry, stacked: bool) -> Cell:
    return [_small(line) for aside in entry.asides for line in _said(aside, stacked)]


def _bold(line: Line) -> Line:
    maths = r"\boldmath " if "$" in line.latex else ""
    return Line(rf"\textbf{{{maths}{line.latex}}}", math.ceil(1.1 * line.width))


def _small(line: Line) -> Line:
    return Line(rf"{{\scriptsize {line.latex}}}", math.ceil(0.85 * line.width))


class _Column(NamedTuple):
    head: Head
    top: Cell
    cells: list[Cell]
    align: str = "r"

    @classmethod
    def of(cls, head: Head, cells: list[Cell]) -> "_Column":
        room = max(HEAD_WIDTH, *(line.width for cell in cells for line in cell))
        detail = [_small(line) for line in _lines(head.detail, room + 2)] if head.detail else []
        return cls(head, [*_lines(head.name, room), *detail], cells)

    @property
    def width(self) -> int:
        return COLUMN_GAP + max(line.width for cell in (self.top, *self.cells) for line in cell)


def _floats(table: ReportTable) -> list[str]:
    count, by_column = len(table.labels), list(zip(*(row.entries for row in table.rows), strict=True))
    stubs = [
        _Column.of(Head((), Label.of(label), Label()), [_lines(entry.label, STUB_WIDTH) for entry in entries])
        for label, entries in zip(table.labels, by_column, strict=False)
    ]
    room = max(MAX_WIDTH - sum(stub.width for stub in stubs), MIN_ROOM)
    quantities = list(zip(table.heads, by_column[count:], strict=True))

    def cut(columns: list[_Column]) -> list[list[str]]:
        parts = packed(columns, room, lambda column: column.width, lambda column: column.head.groups)
        return [_tabular(stubs, part, rows) for rows in _pages(table, stubs, columns) for part in parts]

    roomy = [column for head, entries in quantities for column in _with_asides_beside(head, entries)]
    if sum(column.width for column in roomy) <= room:
        tabulars = cut(roomy)
    else:
        inline, stacked = (
            [_Column.of(head, [_entry(entry, stack) for entry in entries]) for head, entries in quantities]
            for stack in (False, True)
        )
        tabulars = min(cut(inline), cut(stacked), key=len)
    return [_float(table, tabular, is_first=index == 0) for index, tabular in enumerate(tabulars)]


def _with_asides_beside(head: Head, entries: Sequence[TableEntry]) -> list[_Column]:
    """A column of values, and one of their asides if they have any."""
    values = _Column.of(head, [_value(entry, stacked=False) for entry in entries])
    asides = [_asides(entry, stacked=False) or [_EMPTY] for entry in entries]
    if not any(entry.asides for entry in entries):
        return [values]
    return [values, _Column(head, [_EMPTY], asides, align="l")]


def _pages(table: ReportTable, stubs: list[_Column], columns: list[_Column]) -> list[list[int]]:
    """The rows of each float, since one cannot break across pages."""
    everything = [*stubs, *columns]
    header = max(len(column.top) for column in everything) + 2 * len(spans(table.heads))
    words = math.ceil(len(table.note.plain) / NOTE_WIDTH) + len(str(table.title)) // NOTE_WIDTH
    return packed(
        list(range(len(table.rows))),
        max(MAX_LINES - header - words, 10),
        size=lambda row: (
            max(len(column.cells[row]) for column in everything) + 0.5 * _opens_group(stubs, row)
        ),
        group=lambda row: [stub.cells[row] for stub in stubs[:-1]],
    )


def _repeated(stubs: list[_Column], row: int) -> int:
    """How many of a row's labels, from the left, are those of the row above."""
    same = (row > 0 and stub.cells[row] == stub.cells[row - 1] for stub in stubs[:-1])
    return len(list(itertools.takewhile(bool, same)))


def _opens_group(stubs: list[_Column], row: int) -> bool:
    """Whether a new label starts here, after rows that shared theirs."""
    return row > 0 and _repeated(stubs, row) < _repeated(stubs, row - 1)


def _rows(cells: list[Cell]) -> list[str]:
    lines = itertools.zip_longest(*cells, fillvalue=_EMPTY)
    return [" & ".join(line.latex for line in row).strip() + r" \\" for row in lines]


def _header(stubs: list[_Column], columns: list[_Column]) -> list[str]:
    lines = []
    for groups in spans([column.head for column in columns]):
        cells, rules, first = [], "", 0
        for label, count in groups:
            room = sum(column.width for column in columns[first : first + count])
            cells.append(
                [Line(rf"\multicolumn{{{count}}}{{c}}{{{line.latex}}}", 0) for line in _lines(label, room)]
            )
            rules += rf"\cmidrule(lr){{{len(stubs) + first + 1}-{len(stubs) + first + count}}}"
            first += count
        height = max(map(len, cells))
        for cell, (_, count) in zip(cells, groups, strict=True):
            cell[:0] = [Line(rf"\multicolumn{{{count}}}{{c}}{{}}", 0)] * (height - len(cell))
        lines += [*_rows([*([] for _ in stubs), *cells]), rules]
    return lines + _rows([column.top for column in (*stubs, *columns)])


def _tabular(stubs: list[_Column], columns: list[_Column], rows: list[int]) -> list[str]:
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


def _float(table: ReportTable, tabular: list[str], is_first: bool) -> str:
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
        lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\raggedright {table.note.latex}}}")
    return "\n".join([*lines, r"\end{table}"])
