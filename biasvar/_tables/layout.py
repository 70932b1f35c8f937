"""Give the columns their names, and set the rows of data apart from titles and notes.

In a file, the header must be found and lined up with the data. A DataFrame has its names and types already. Both end
as a `TableLayout`, after which the reader treats them alike.
"""

import hashlib
import json
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from biasvar._errors import InputError
from biasvar._tables.cells import (
    CellGrid,
    CellValue,
    check_shape,
    is_blank,
    is_number,
    is_word,
    mentions,
    option,
    quote,
    spelling,
)

if TYPE_CHECKING:
    import pandas as pd

HEAD_ROWS = 200
_HEAD_CELLS = 100_000

SOURCE = "the DataFrame"


@dataclass(frozen=True)
class TableLayout:
    """A layout holds the names of the columns, and the rows of data under them."""

    names: list[str]  # up to the last column that has one; empty for a column without
    header_line: int | None  # None where the names are not a row of the file
    body: CellGrid
    # By position, the columns that a DataFrame types as text, each with the order of its levels if it has one.
    levels: dict[int, tuple[str, ...]] = field(default_factory=dict)

    @property
    def header_place(self) -> str:
        return self.body.source + ("" if self.header_line is None else f", row {self.header_line}")


def numbered_layout(grid: CellGrid) -> TableLayout:
    """Name the columns of a file without a header 1, 2, …, and skip titles and comments above the data."""
    start = 0
    while start < min(len(grid), HEAD_ROWS) and _is_title(grid.cells[start].tolist()):
        start += 1
    body = _without_footnotes(grid.rows(start), grid.cells.shape[1])
    if not len(body):
        raise InputError(f"{grid.source} has no rows of numbers. Check the export.")
    filled = [position for position in range(body.cells.shape[1]) if any(body.texts(position))]
    width = min(filled[-1] + 1, _usual_width(body))
    _refuse_long_rows(body, width, "most rows have")
    return TableLayout([str(position + 1) for position in range(width)], None, body)


def _is_title(row: list[CellValue]) -> bool:
    """Return whether the row is a single text, or a comment that starts with # or %."""
    first, *others = [cell for cell in row if not is_blank(cell)]
    return is_word(first) and (not others or str(first).startswith(("# ", "% ")) or first in ("#", "%"))


def _usual_width(body: CellGrid) -> int:
    return int(Counter(body.widths.tolist()).most_common(1)[0][0])


def find_layout(grid: CellGrid, asked: Sequence[str]) -> TableLayout:
    """Find the header, and line its names up with the rows of data. `asked` are names that it must have."""
    if not len(grid):
        raise InputError(f"{grid.source} is empty. It needs a row of column names, then rows of numbers.")
    header = _find_header(grid, asked)
    names = [spelling(cell) for cell in grid.cells[header].tolist()]
    while names and not names[-1]:
        names.pop()
    body = _without_footnotes(grid.rows(header + 1), len(names))
    if not len(body):
        raise grid.fault(header, "there are no rows of data under the header. Check the export.")
    width = int(grid.widths[header])
    if grid.separator == " " and names[0] == "#" and body.widths.max() < len(names):
        names = names[1:]  # numpy.savetxt writes its header as a comment
    elif grid.separator == "," and re.match("# (?!of )", names[0]) and names[0] not in asked:
        names[0] = names[0][2:]
    elif _has_r_row_names(body, width):
        names, width = ["", *names], width + 1
    _refuse_long_rows(body, width, "the header has")
    if body.widths.max() < len(names):
        raise grid.fault(
            header,
            f"the header has {len(names)} names, but no row has more than {body.widths.max()} cells. Give each "
            "column one name, and put quotation marks around a name that holds a space or a separator.",
        )
    return TableLayout(names, int(grid.lines[header]), body)


def _find_header(grid: CellGrid, asked: Sequence[str]) -> int:
    """Return the header's row: of those above the data, the one with the names asked for, or else most words."""
    head = grid.cells[: min(HEAD_ROWS, max(20, _HEAD_CELLS // grid.cells.shape[1]))].tolist()
    numbers = np.array([[is_number(cell) for cell in row] for row in head])
    if not numbers.any():
        if len(head) == 1:
            return 0
        raise InputError(
            f"{grid.source} has no numbers in its first rows. A table has a row of column names, then rows "
            "of numbers, separated by commas, semicolons, tabs or spaces."
        )
    words = np.array([[is_word(cell) for cell in row] for row in head])
    # Columns are judged from the later rows, where titles and notes have no say.
    later = slice(min(len(head) // 2, np.flatnonzero(numbers.any(axis=1))[-1]), None)
    numeric = numbers[later].sum(axis=0) >= np.maximum(1, words[later].sum(axis=0))
    if not numeric.any():
        numeric = numbers.any(axis=0)
    is_data = 2 * numbers[:, numeric].sum(axis=1) > numeric.sum()
    first_data = int((is_data if is_data.any() else numbers.any(axis=1)).argmax())

    filled = np.array([sum(not is_blank(cell) for cell in row) for row in head])
    above = [row for row in range(first_data) if words[row].any() and 2 * filled[row] >= numeric.sum()]
    # A title's spaces or commas can split it into more cells than any row of data has.
    above = [row for row in above if filled[row] <= grid.widths[first_data:].max() or row == above[-1]]
    named = [row for row in above if mentions(head[row], asked)]
    if named:
        return max(named, key=lambda row: (filled[row], row))
    # Names may be numbers, such as years. Only a request by name tells such a header from data.
    if mentions(head[first_data], asked) and all(filled[row] < filled[first_data] - 1 for row in above):
        return first_data
    # An instrument's settings, above its readings, can look like data.
    for row in range(first_data, len(head)):
        if words[row].sum() == filled[row] > 1 and mentions(head[row], asked):
            return row
    if not above:
        raise grid.fault(
            first_data,
            "the numbers start here, with no header above them. Add a row of column names, in words, or "
            f"name the columns 1, 2, … with {option('header')}.",
        )
    header = max(above, key=lambda row: (words[row].sum(), row))
    rival = header - 1
    if (
        rival in above
        and grid.lines[rival] + 1 == grid.lines[header]
        and filled[rival] >= min(2, filled[header])
        and words[rival, numeric].sum() >= words[header, numeric].sum()
    ):
        raise grid.fault(
            header,
            f"this row and the one above both look like a header ({quote(_last_word(head[header]))} is under "
            f"{quote(_last_word(head[rival]))}). Keep only the row of names.",
        )
    return header


def _last_word(row: list[CellValue]) -> CellValue:
    return next(cell for cell in reversed(row) if is_word(cell))


def _without_footnotes(body: CellGrid, columns: int) -> CellGrid:
    """Cut off closing lines of one text each, where a blank line or a lack of separators sets them apart."""
    end = len(body)
    for row in range(len(body) - 1, max(0, len(body) - HEAD_ROWS), -1):
        filled = [cell for cell in body.cells[row].tolist() if not is_blank(cell)]
        if len(filled) > 1 or not is_word(filled[0]) or columns == 1:
            break
        if body.lines[row] > body.lines[row - 1] + 1 or body.widths[row] == 1:
            end = row
    return body.rows(0, end)


def _has_r_row_names(body: CellGrid, header_width: int) -> bool:
    """Return whether the rows start with R's row names, to which `write.table` gives no header cell."""
    if body.cells.shape[1] <= header_width or body.widths.min() <= header_width:
        return False
    labels = body.texts(0)
    if len(set(labels)) < len(labels) or not any(body.texts(header_width)):
        return False
    if body.quoted_labels:
        return all(label.isdecimal() for label in labels) or any(map(is_word, labels))
    # An unquoted decimal comma also makes each row one cell too long.
    if body.separator == "," and not any("." in cell for cell in body.cells[:HEAD_ROWS, 1:].flat):
        return False
    return labels == [str(row + 1) for row in range(len(labels))] or all(map(is_word, labels))


def _refuse_long_rows(body: CellGrid, header_width: int, standard: str) -> None:
    """Raise an InputError for a row with more cells than there are columns, as its values may have shifted."""
    # Extra spaces or tabs at the end of a line are common, and move no value.
    too_long = (body.widths > max(header_width, _usual_width(body))) & (body.separator == ",")
    for position in range(header_width, body.cells.shape[1]):
        too_long |= np.array(body.texts(position), dtype=object) != ""
    if too_long.any():
        row = int(too_long.argmax())
        fix = "put quotation marks around cells that hold the separator"
        if body.separator == ",":
            fix = "put quotation marks around cells that hold a comma, such as decimal commas"
        raise body.fault(
            row,
            f"the row has {body.widths[row]} cells, but {standard} {header_width}. "
            f"Check that every column has a name and a cell in each row, and {fix}.",
        )


def names_a_frame(path: Any) -> bool:
    """Return whether this is the text that a stored config has in place of a DataFrame."""
    return isinstance(path, str) and re.fullmatch(r"<DataFrame \w+>", path) is not None


def is_dataframe(value: Any) -> bool:
    pandas = sys.modules.get("pandas")  # slow to import, and whoever has a DataFrame has done so
    return pandas is not None and isinstance(value, pandas.DataFrame)


@dataclass(frozen=True)
class Frame:
    """A frame is a copy of a DataFrame that later edits do not reach. Two with the same contents are equal."""

    digest: str
    names: tuple[str, ...] = field(compare=False, repr=False)
    # float64 with NaN for a missing value, or else objects: text, floats, and "" for a missing value.
    columns: tuple[np.ndarray, ...] = field(compare=False, repr=False)
    levels: dict[int, tuple[str, ...]] = field(compare=False, repr=False)  # as in `TableLayout`
    index: np.ndarray = field(compare=False, repr=False)

    @classmethod
    def of(cls, data: "pd.DataFrame") -> "Frame":
        if data.empty:
            raise InputError(f"{SOURCE} is empty. It needs columns with names, and rows of numbers.")
        check_shape(SOURCE, *data.shape)
        names = tuple(map(_name, data.columns))
        columns, levels = [], {}
        for position, (_, series) in enumerate(data.items()):
            cells, order = _column(series)
            columns.append(cells)
            if order is not None:
                levels[position] = order
        digest = hashlib.sha256(json.dumps([names, levels, len(data)]).encode())
        for cells in columns:
            digest.update(json.dumps(cells.tolist()).encode() if cells.dtype == object else cells.tobytes())
        return cls(digest.hexdigest(), names, tuple(columns), levels, data.index.to_numpy(object, copy=True))

    @property
    def name(self) -> str:
        """Return what stands for the DataFrame in a stored config, where a file has its path."""
        return f"<DataFrame {self.digest[:12]}>"

    def __str__(self) -> str:
        return self.name

    def layout(self) -> TableLayout:
        """Return the names and the cells, in the form that a workbook's take."""
        cells = np.empty((len(self.index), len(self.names)), dtype=object, order="F")
        for position, column in enumerate(self.columns):
            cells[:, position] = column
            if column.dtype != object:
                cells[np.isnan(column), position] = ""
        body = CellGrid(SOURCE, cells, self.index, np.full(len(cells), len(self.names)), None)
        return TableLayout(list(self.names), None, body, self.levels)


def _name(label: Any) -> str:
    parts = label if isinstance(label, tuple) else (label,)  # a MultiIndex has one part for each of its rows
    return _text(" ".join(map(str, parts)))


def _text(value: Any) -> str:
    text = spelling(value if isinstance(value, float) else str(value))
    return text.encode(errors="backslashreplace").decode()  # a result cannot store an undecoded byte


def _column(series: "pd.Series") -> tuple[np.ndarray, tuple[str, ...] | None]:
    """Return a column's cells and, if its type says that they are text, the order of its levels (else None)."""
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        order = [_text(level) for level in series.cat.categories]
        return np.array([*order, ""], dtype=object)[series.cat.codes.to_numpy()], tuple(order)
    if series.dtype.kind in "iuf":
        values = series.to_numpy(dtype=float, na_value=np.nan)
        return np.where(np.isnan(values), np.nan, values), None  # a copy, with one spelling of NaN
    cells = ["" if absent else _cell(value) for value, absent in zip(series, series.isna(), strict=True)]
    # pandas makes text of a whole column of numbers for one stray word. Read as a file's, that word is refused.
    filled = [cell for cell in cells if cell != ""]
    has_stray_word = len(filled) < 2 * sum(map(is_number, filled)) < 2 * len(filled)
    is_text = all(isinstance(cell, str) for cell in cells) and not has_stray_word
    return np.array(cells, dtype=object), () if is_text else None


def _cell(value: Any) -> CellValue:
    return float(value) if isinstance(value, Real | Decimal) and not isinstance(value, bool) else _text(value)
