"""Choose a sheet of an xlsx, xls or ods workbook, and read it into a grid of cells.

python-calamine does the reading. It fills the whole rectangle around a sheet's cells, and copies a shared text into
each cell that uses it. A file of a few kilobytes can therefore ask for more memory than there is, which aborts the
process, so the second half of this module measures a workbook before it is loaded.
"""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING
from xml.parsers import expat
from xml.parsers.expat import ExpatError

import numpy as np

from biasvar._errors import InputError
from biasvar._tables.cells import (
    MAX_CELLS,
    CellGrid,
    CellValue,
    check_shape,
    check_unpacked,
    is_blank,
    is_number,
    listing,
    mentions,
    option,
    simplify,
    too_large,
)
from biasvar._tables.layout import HEAD_ROWS

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_SAVE_AGAIN = "Save it as xlsx, without a password, or as CSV."

_BLOCK_BYTES = 1 << 22
_TAG = rb"(?:\w+:)?"
_ROW_END = re.compile(rb"</" + _TAG + rb"row>")
_TEXT_END = re.compile(rb"</" + _TAG + rb"si>")
_ROW_NUMBER = re.compile(rb"""row\s[^<>]*?\br=["'](\d{1,12})""")
# Only cells with content count: formatting alone often reaches the edge of a sheet.
_CELL_COLUMN = re.compile(rb"""r=["']([A-Za-z]{1,8})\d+["'][^<>/]*>""")
_CELL_ROW = re.compile(rb"""r=["'][A-Za-z]+(\d{1,12})["'][^<>/]*>""")
_SHARED_TEXT = re.compile(rb"""t=["']s["'][^<>]*>\s*<""" + _TAG + rb"v>(\d{1,12})")


def is_workbook(data: bytes) -> bool:
    """Return whether the file starts as a zip archive (xlsx, ods) or an old Office file (xls) does."""
    return data.startswith((_ZIP, _OLD_OFFICE))


def read_workbook(data: bytes, source: str, sheet: str | int | None, asked: Sequence[str]) -> CellGrid:
    """Return the cells of the given sheet or, without one, of the only sheet that can be meant."""
    from python_calamine import CalamineError, CalamineWorkbook

    is_archive = data.startswith(_ZIP)
    try:
        if is_archive:  # xls is not compressed, and a sheet has at most 65,536 × 256 cells
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                if not {"xl/workbook.xml", "content.xml"} & set(archive.namelist()):
                    raise InputError(f"{source} is an archive, or a workbook of another kind. {_SAVE_AGAIN}")
                check_workbook_size(archive, source)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            if sheet is None:
                return _only_table(book, source, asked)
            return _read_sheet(book, _sheet_name(book.sheet_names, sheet, source), source)
    # zipfile raises RuntimeError for an encrypted part, or an unknown compression.
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ExpatError) as error:
        cause = "is a damaged workbook" + ("" if is_archive else ", or has a password")
        raise InputError(f"{source} {cause} ({error}). {_SAVE_AGAIN}") from error


def _sheet_name(names: list[str], sheet: str | int, source: str) -> str:
    """Return the name of the sheet that the user gave by its name or by its position from 1."""
    wanted = str(sheet)
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    name = (
        wanted if wanted in names else (by_position | {simplify(n): n for n in names}).get(simplify(wanted))
    )
    if name is None:
        raise InputError(
            f"{source} has no sheet {sheet!r}. Give a name, or a position from 1: {listing(names)}."
        )
    return name


def _only_table(book: "CalamineWorkbook", source: str, asked: Sequence[str]) -> CellGrid:
    """Return the one visible sheet that has numbers and the columns asked for, or raise an InputError."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    grids = {
        sheet.name: _read_sheet(book, sheet.name, source)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    }
    heads = {name: grid.cells[:HEAD_ROWS].tolist() for name, grid in grids.items() if len(grid)}
    if not heads:
        raise InputError(f"{source} has no visible sheet with anything in it. Check that it was saved.")
    names = [name for name in heads if sum(any(map(is_number, row)) for row in heads[name]) > 1] or [*heads]
    names = [name for name in names if any(mentions(row, asked) for row in heads[name])] or names
    if len(names) > 1:
        raise InputError(
            f"{source} has several sheets that could be the table: {listing(names)}. "
            f"Choose one with {option('sheet')}."
        )
    return grids[names[0]]


def _read_sheet(book: "CalamineWorkbook", name: str, source: str) -> CellGrid:
    """Return the rows of a sheet that are not blank."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    check_shape(source, sheet.height, sheet.width)
    cells = np.empty((sheet.height, sheet.width), dtype=object)
    lines: list[int] = []
    # Rows come from the top of the sheet, but columns from the first that is used.
    for line, row in enumerate(sheet.iter_rows() if sheet.height else (), 1):
        if not all(map(is_blank, row)):  # type: ignore[arg-type]
            cells[len(lines)] = [cell if type(cell) is float else _plain(cell) for cell in row]
            lines.append(line)
    widths = np.full(len(lines), sheet.width)
    return CellGrid(
        f"{source}, sheet {name!r}", cells[: len(lines)], np.array(lines), widths, None, is_workbook=True
    )


def _plain(cell: object) -> CellValue:
    """Return a cell as a float or as text. Dates and truth values become text, as in a CSV file."""
    if isinstance(cell, bool):
        return str(cell).upper()
    return float(cell) if isinstance(cell, int) else str(cell)


def check_workbook_size(archive: zipfile.ZipFile, source: str) -> None:
    """Raise an InputError if loading this xlsx or ods workbook would pass a limit."""
    unpacked = sum(part.file_size for part in archive.infolist())
    check_unpacked(source, unpacked)
    cells = _xlsx_cells(archive, source, unpacked)
    if "content.xml" in archive.namelist():
        cells += _OdsExtent(source, unpacked).measure(archive)
    if cells > MAX_CELLS:
        raise too_large(source, f"spans {cells:,} cells over its sheets", f"{MAX_CELLS:,} cells")


class _OdsExtent:
    """This parser measures an ods file, which writes equal cells once with a count and so can hide its size."""

    def __init__(self, source: str, unpacked: int) -> None:
        self.source, self.unpacked = source, unpacked
        self.cells = 0  # in the sheets before this one
        self.height = self.width = 0  # of this sheet, to its furthest value
        self.row = self.column = 0  # where the current element ends
        self.rows = self.copies = 1  # how often the current row, and the current cell, stand

    def measure(self, archive: zipfile.ZipFile) -> int:
        """Return the number of cells that all the sheets span."""
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.CharacterDataHandler = self._element, self._text
        with archive.open("content.xml") as stream:
            parser.ParseFile(stream)
        return self.cells + self.height * self.width

    def _element(self, tag: str, attributes: dict[str, str]) -> None:
        def count(name: str) -> int:
            text = attributes.get(name, "1")
            return int(text[:15]) if text.isdecimal() else 1

        if tag == "table:table":
            self.cells += self.height * self.width
            self.height = self.width = self.row = 0
        elif tag == "table:table-row":
            self.rows = count("table:number-rows-repeated")
            self.row, self.column = self.row + self.rows, 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            columns = count("table:number-columns-repeated")
            self.column, self.copies = self.column + columns, 1
            # Only cells with content count: formatting alone often reaches the edge of a sheet.
            if any(name.startswith("office:") or name == "table:formula" for name in attributes):
                self.height, self.width = self.row, max(self.width, self.column)
                self.copies = self.rows * columns
                check_shape(self.source, self.height, self.width)
                self._text(attributes.get("office:string-value", ""))

    def _text(self, text: str) -> None:
        self.unpacked += len(text) * (self.copies - 1)
        check_unpacked(self.source, self.unpacked)


def _xlsx_cells(archive: zipfile.ZipFile, source: str, unpacked: int) -> int:
    """Return the number of cells that an xlsx file's sheets span, checking the other limits on the way."""
    parts = archive.infolist()
    text_sizes = [
        len(text)
        for part in parts
        if part.filename.lower().endswith("sharedstrings.xml")
        for text in _elements(archive, part, _TEXT_END)
    ]
    cells = 0
    # Reading every part to its end also proves that the sizes in the archive's index are true.
    for part in parts:
        height = width = 0
        columns: set[bytes] = set()
        for row in _elements(archive, part, _ROW_END):
            filled = row.count(b"</c>") + row.count(b":c>")
            if not filled:
                continue
            check_shape(source, 1, filled)
            new_columns = set(_CELL_COLUMN.findall(row)) - columns
            columns |= new_columns
            width = max(width, filled, *map(_column_number, new_columns))
            numbers = set(_CELL_ROW.findall(row) or _ROW_NUMBER.findall(row))
            height = max([height + 1, *map(int, numbers)])
            check_shape(source, height, width)
            indices = map(int, _SHARED_TEXT.findall(row))
            unpacked += sum(text_sizes[index] for index in indices if index < len(text_sizes))
            check_unpacked(source, unpacked)
        cells += height * width
    return cells


def _elements(archive: zipfile.ZipFile, part: zipfile.ZipInfo, end: re.Pattern[bytes]) -> Iterator[bytes]:
    """Yield the part's XML, cut at each closing tag. An XML parser would take longer than the loader itself."""
    pending: list[bytes] = []
    tail = b""
    with archive.open(part) as stream:
        while block := stream.read(_BLOCK_BYTES):
            *complete, rest = end.split(tail + block)
            for piece in complete:
                yield b"".join([*pending, piece])
                pending = []
            # The tail may hold the start of a closing tag.
            pending.append(rest[:-32])
            tail = rest[-32:]
    yield b"".join([*pending, tail])


def _column_number(letters: bytes) -> int:
    """Return the number of a spreadsheet's column: 1 for A, and 27 for AA."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + letter - ord("A") + 1
    return number
