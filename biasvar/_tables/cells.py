"""A grid of cells, and what one cell holds: a number, a missing value, a word or a column's name.

Every other step of the reader builds on this module. It also has the limits on a table's size, each of which is
checked before the work that it bounds.
"""

import difflib
import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from biasvar._errors import InputError
from biasvar._text.numbers import first_few

CellValue = str | float

_MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "\\n", ".", "?", "-", "--", "–", "—"}
    # A workbook's error cells arrive empty, so their text in a CSV file means the same.
    | {"#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
CURRENCIES = "$€£¥₹"
UNITS = "%" + CURRENCIES
_SWAP_MARKS = str.maketrans(".,", ",.")
_TYPOGRAPHY = str.maketrans("−–－．’\u00a0\u202f\u2009", "---.'   ", "\u200b\u200e\u200f\ufeff")
_FORMATTED = re.compile(
    r"""(?P<sign>[-+]?) (?:[$€£¥₹]\ *)? (?P<late_sign>-?)
        (?P<whole> \d* | [1-9]\d{0,2} (?P<group>[,'\ ]) \d{3} (?:(?P=group)\d{3})* )
        (?P<rest> (?:\.\d+)? (?:[eE][-+]?\d+)? )
        (?:\ *(?P<unit>[%$€£¥₹]))?""",
    re.VERBOSE,
)
_ACCOUNTING_ZERO = re.compile(f"[{CURRENCIES}] *-|- *[{CURRENCIES}]")

_LISTED = 20

MAX_FILE_BYTES = 250_000_000
MAX_UNPACKED_BYTES = 500_000_000
MAX_ROWS = 1_048_576  # Excel's limits, both
MAX_COLUMNS = 16_384
MAX_CELLS = 10_000_000


@dataclass(frozen=True)
class CellGrid:
    """A grid holds the rows of a source that are not blank, padded to one width."""

    source: str  # the file, and the sheet if there is one
    cells: np.ndarray  # text; a workbook's numbers are floats
    lines: np.ndarray  # each row's number in an editor or a spreadsheet, or its label in a DataFrame
    widths: np.ndarray  # each row's number of cells before padding
    separator: str | None  # None in a workbook or a DataFrame; empty in a text file of one column
    quoted_labels: bool = False  # rows start with a quotation mark, as R writes them
    is_workbook: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    def rows(self, start: int, stop: int | None = None) -> "CellGrid":
        """Return the grid of the rows from `start` up to `stop`."""
        part = slice(start, stop)
        return replace(self, cells=self.cells[part], lines=self.lines[part], widths=self.widths[part])

    def texts(self, position: int) -> list[str]:
        """Return one column's cells as text, without the spaces around them."""
        return [str(cell).strip() for cell in self.cells[:, position].tolist()]

    def fault(self, row: int, problem: str, column: str | None = None) -> InputError:
        """Return an error that names the file, the row as the user sees it, and the column."""
        place = "" if column is None else f", column {column!r}"
        return InputError(f"{self.source}, row {self.lines[row]}{place}: {problem}")


def option(key: str, value: str = "") -> str:
    """Return a setting as both a config and the command line spell it, for use in a message."""
    if key == "header":
        return "`header: false` (or --no-header)"
    flag = "--" + key.replace("_", "-")
    return f"`{key}: {value}` (or {flag} {value})" if value else f"`{key}` (or {flag})"


def quote(cell: object) -> str:
    """Return a cell in quotation marks, shortened for use in a message."""
    text = str(cell).strip()
    return repr(text if len(text) <= 40 else text[:39] + "…")


def to_numbers(cells: Sequence[CellValue], mark: str) -> list[float]:
    """Return the cells' values under the decimal mark `mark`, with NaN where a cell is no number."""
    if mark == ",":
        cells = [_with_points(cell) if isinstance(cell, str) else cell for cell in cells]
    with suppress(TypeError, ValueError):  # plain text throughout is usual, and reads twice as fast
        if "_" not in "".join(cells):  # type: ignore[arg-type]
            return list(map(float, cells))
    return [_to_number(cell) for cell in cells]


def possible_marks(text: str) -> str:
    """Return the decimal marks under which the text is a number: ".", ",", both or neither."""
    return "".join(mark for mark in ".," if math.isfinite(to_numbers([text], mark)[0]))


def is_number(cell: CellValue) -> bool:
    """Return whether the cell is a number under either decimal mark."""
    return not isinstance(cell, str) or math.isfinite(_to_number(cell)) or bool(possible_marks(cell))


def is_blank(cell: CellValue) -> bool:
    return isinstance(cell, str) and not cell.strip()


def is_missing(cell: CellValue) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in _MISSING


def is_word(cell: CellValue) -> bool:
    """Return whether the cell is neither a number nor a missing value."""
    return not is_missing(cell) and not is_number(cell)


def _with_points(text: str) -> str:
    """Rewrite a number that has a decimal comma, so that 1.234,5 becomes 1,234.5."""
    # `replace` is several times faster, and serves nearly every cell.
    return text.translate(_SWAP_MARKS) if "." in text else text.replace(",", ".")


def _to_number(cell: CellValue) -> float:
    if not isinstance(cell, str):
        return cell
    if "_" in cell:  # Python reads the label 1_2 as twelve
        return math.nan
    try:
        return float(cell)
    except ValueError:
        return _formatted_number(cell)


def _formatted_number(text: str) -> float:
    """Undo a spreadsheet's number format: thousands, a currency, a percentage."""
    text = (text if text.isascii() else text.translate(_TYPOGRAPHY)).strip()
    if _ACCOUNTING_ZERO.fullmatch(text):
        return 0.0
    parts = _FORMATTED.fullmatch(text)
    if not parts:
        return math.nan
    digits = parts["whole"].replace(parts["group"] or ",", "") + parts["rest"]
    # Moving the exponent gives the same bits as the decimal fraction; dividing by 100 does not.
    percent = "e-2" if parts["unit"] == "%" and digits else ""
    try:
        return float(parts["sign"] + parts["late_sign"] + digits + percent)
    except ValueError:
        return math.nan


def spelling(cell: CellValue) -> str:
    """Return a cell as a name: on one line, and without a decimal point for a workbook's 2020."""
    text = cell if isinstance(cell, str) else f"{cell:.15g}"
    return unicodedata.normalize("NFC", " ".join(text.replace("\ufeff", "").split()))


def simplify(name: CellValue) -> str:
    """Return a name without letter case, accents, or the choice between space, dot and underscore."""
    letters = unicodedata.normalize("NFD", spelling(name).casefold().replace("’", "'"))
    return re.sub(r"[ _.]+", " ", re.sub("[\u0300-\u036f]", "", letters))


def mentions(row: Sequence[CellValue], asked: Sequence[str]) -> bool:
    """Return whether names were asked for and the row has them all."""
    return bool(asked) and set(map(simplify, asked)) <= set(map(simplify, row))


class Header:
    """A header finds columns by name. An exact spelling wins, so that `x` and `X` can be told apart."""

    def __init__(self, names: Sequence[str], place: str) -> None:
        self._names = names
        self._place = place
        self._similar: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            if name:
                self._similar.setdefault(simplify(name), []).append(position)

    def find(self, wanted: str) -> int:
        """Return the position of the one column with this name, or raise an InputError."""
        similar = self._similar.get(simplify(wanted), [])
        found = [position for position in similar if self._names[position] == spelling(wanted)] or similar
        if len(found) > 1:
            which = " and ".join(f"{position + 1} ({self._names[position]!r})" for position in found[:2])
            raise InputError(f"{self._place}: {wanted!r} names both column {which}. Rename one of them.")
        if not found:
            close = difflib.get_close_matches(simplify(wanted), self._similar, n=1)
            guess = f" Did you mean {self._names[self._similar[close[0]][0]]!r}?" if close else ""
            names = listing([name for name in self._names if name])
            raise InputError(f"{self._place}: there is no column {wanted!r}.{guess} The header has {names}.")
        return found[0]


def listing(names: Sequence[str]) -> str:
    """Return the first few names in quotation marks, for use in a message."""
    return first_few([repr(name) for name in names], _LISTED)


def read_bytes(path: Path) -> bytes:
    """Return the contents of a file, unless it is too large or cannot be read."""
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise InputError(
                f"{path} is not a file. Give the path of a text file, such as CSV, or of a workbook."
            )
        if size > MAX_FILE_BYTES:
            raise too_large(str(path), f"is {size / 1e6:,.0f} MB", f"{MAX_FILE_BYTES / 1e6:,.0f} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def check_shape(source: str, rows: int, columns: int) -> None:
    """Raise an InputError if a table of this shape is over a limit."""
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise too_large(source, f"spans at least {rows:,} × {columns:,} cells", f"{limit:,} {unit}")


def check_unpacked(source: str, size: int) -> None:
    """Raise an InputError if a workbook of this many bytes, once unpacked, is over the limit."""
    if size > MAX_UNPACKED_BYTES:
        raise too_large(source, f"unpacks to {size / 1e6:,.0f} MB", f"{MAX_UNPACKED_BYTES / 1e6:,.0f} MB")


def too_large(source: str, found: str, limit: str) -> InputError:
    """Return the error for a table that exceeds a limit on its size."""
    return InputError(
        f"{source} {found}, and the limit is {limit}. Copy only the rows and columns needed to a new file."
    )
