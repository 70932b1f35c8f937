"""Turn each column of cells into numbers, and note the cells that stand in the way.

Some cells make sense only beside others: `1,234` needs the file's decimal mark, and `(2.50)` is negative only in
accounts. A fault is kept with its column and raised only if that column is used, so that users can leave
a messy one out.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from biasvar._tables.cells import (
    CURRENCIES,
    UNITS,
    CellValue,
    is_missing,
    is_number,
    option,
    possible_marks,
    quote,
    to_numbers,
)
from biasvar._tables.layout import TableLayout

NO_NUMBERS = "The row has no values at all: if it holds units, notes or a second header, delete it."
_MARK_NAMES = {".": "point", ",": "comma"}
_UNIT = re.compile(f"[{UNITS}]")

_EITHER_WAY = r"[^\d\n.,]*[1-9]\d{0,2}[.,]\d{3}[^\d\n.,]*$"
_AMBIGUOUS = re.compile(f"^{_EITHER_WAY}", re.MULTILINE)
_TELLING = re.compile(rf"^(?!{_EITHER_WAY})[^\n.,]*[.,].*", re.MULTILINE)
_WITNESSES = 100

_SYMBOL = rf"\s*(?:[{CURRENCIES}]\s*)?"
_NEGATIVE = re.compile(rf"({_SYMBOL})\(([^()+-]+)\)({_SYMBOL})")

_TOTAL = re.compile(
    r"(grand |sub-? ?)?(totals?|totale|totaal|totalt|sum|summe|suma|soma|somme|summa)( général| general)?"
    r"|gesamt(summe|ergebnis)?|insgesamt|итого|合计|合計"
)
_STATISTIC = re.compile(r"mean|average|avg|median|std|sd|mittelwert|durchschnitt|moyenne|media|promedio")
_CLOSING_ROWS = 5
_FEWEST_TERMS = 4  # below this, a row is too often the sum of the others by chance
_ROUNDING = 1e-3
_FIX = "Delete it, or it would count as an observation."


@dataclass(frozen=True)
class ParsedColumn:
    """A column holds its cells as numbers, and says which cells are missing or are words."""

    position: int
    name: str  # empty if the header gives none
    values: np.ndarray  # NaN where a cell is missing or is no number
    absent: np.ndarray  # whether each cell is missing
    word_rows: list[int]  # the cells that are neither numbers nor missing
    is_numeric: bool
    fault: tuple[int, str] | None  # the row and the reason, if the values cannot be trusted


@dataclass(frozen=True)
class Marks:
    """This is what one column's own cells show about its decimal mark."""

    decimal: str | None  # as in 0.5 or 1.234,5
    grouped: bool  # some cell, such as 1.234,5, certainly has thousands marks
    ambiguous: dict[str, int]  # mark -> the first row where it could mean either


def read_columns(layout: TableLayout, decimal: str | None, na_values: Sequence[str]) -> list[ParsedColumn]:
    """Read every column. A first pass surveys decimal marks and brackets, as one column can settle another's."""
    body = layout.body
    markers = {marker.strip() for marker in na_values}
    positions = range(body.cells.shape[1])
    untyped = [position for position in positions if position not in layout.levels]
    negatives: dict[int, dict[int, str]] = {}

    def cells(position: int) -> list[CellValue]:  # made anew for each use, since all at once take much memory
        found = body.cells[:, position].tolist()
        if markers:
            found = ["" if str(cell).strip() in markers else cell for cell in found]
        for row, text in negatives.get(position, {}).items():
            found[row] = text
        return found

    marks, bracketed = {}, {}
    for position in untyped:
        lines = _lines(cells(position))
        marks[position] = _survey(lines)
        if "(" in lines:
            bracketed[position] = _negatives_in(cells(position))
    if _shows_accounting(bracketed):
        negatives |= bracketed
        marks |= {position: _survey(_lines(cells(position))) for position in negatives}
    in_file = {own.decimal for own in marks.values() if own.decimal}
    codes = to_numbers(list(markers), ".")  # -999 also stands for -999.0
    columns = []
    for position in positions:
        name = layout.names[position] if position < len(layout.names) else ""
        if own := marks.get(position):
            mark = decimal or _settle(own, in_file, body.separator)
            columns.append(_read_column(position, name, cells(position), own, mark, codes))
        else:
            columns.append(_text_column(position, name, cells(position)))
    return columns


def refuse_stray_cells(layout: TableLayout, used: list[ParsedColumn]) -> None:
    """Raise an InputError for the first faulty cell in the columns that are used."""
    faults = [(*column.fault, column.name) for column in used if column.fault]
    if not faults:
        return
    row, problem, name = min(faults, key=lambda fault: fault[0])
    cell = layout.body.cells[row, layout.names.index(name)]
    if len(used) > 1 and not is_number(cell) and np.isnan([column.values[row] for column in used]).all():
        problem = f"{quote(cell)} is not a number. {NO_NUMBERS}"
        if layout.header_line is None and row == 0 and layout.body.separator is not None:
            problem += f" If it is the header, remove {option('header')}."
        elif layout.header_line is not None and layout.header_line > 1:
            problem += f" If row {layout.header_line} is not the header, delete everything above the table."
    raise layout.body.fault(row, problem, name)


def _lines(cells: list[CellValue]) -> str:
    """Return the text of a column, one cell to a line, for searches that would be slow cell by cell."""
    with suppress(TypeError):  # a workbook's numbers are not text
        lines = "\n".join(cells)  # type: ignore[arg-type]
        if lines.count("\n") < len(cells):
            return lines
    return "\n".join([cell.replace("\n", " ") if isinstance(cell, str) else "" for cell in cells])


def _text_column(position: int, name: str, cells: list[CellValue]) -> ParsedColumn:
    """Read a column that a DataFrame types as text, in which "01" is no number and "NA" is not missing."""
    absent = np.array([cell == "" for cell in cells])
    values = np.full(len(cells), np.nan)
    return ParsedColumn(position, name, values, absent, np.flatnonzero(~absent).tolist(), False, None)


def _read_column(
    position: int, name: str, cells: list[CellValue], own: Marks, mark: str | None, codes: list[float]
) -> ParsedColumn:
    """Read a column under the decimal mark `mark`, which is None if the file leaves it ambiguous.

    The column is numeric if it has at least as many numbers as words, or more distinct ones. `codes` are the
    numbers that the user declared to be missing values.
    """
    values = np.array(to_numbers(cells, mark or own.decimal or "."))
    values[np.isinf(values)] = np.nan
    word_rows = [row for row in np.flatnonzero(np.isnan(values)).tolist() if not is_missing(cells[row])]
    values[np.isin(values, codes)] = np.nan
    absent = np.isnan(values)
    numbers = values[~absent]
    absent[word_rows] = False
    # A column written with the other decimal mark is a fault to report, not text to leave out.
    is_numeric = (own.decimal is not None and mark == _other_mark(own.decimal)) or (
        len(numbers) > 0
        and (len(numbers) >= len(word_rows) or len(set(numbers)) > len({cells[row] for row in word_rows}))
    )
    if word_rows and not is_numeric:  # among words, "None" is a level like any other
        absent &= [str(cell).strip().lower() != "none" for cell in cells]
    fault = None
    if mark is None:
        fault = _ambiguity(cells, own)
    elif word_rows:
        fault = _stray_word(cells, word_rows, mark)
    elif is_numeric:
        fault = _mixed_units(cells, values)
    return ParsedColumn(position, name, values, absent, word_rows, is_numeric, fault)


def _ambiguity(cells: list[CellValue], own: Marks) -> tuple[int, str]:
    """Return the row of the first number that can be read in two ways, and the message for it."""
    row = min(own.ambiguous.values())
    point, comma = (to_numbers([cells[row]], mark)[0] for mark in ".,")
    return row, (
        f"{quote(cells[row])} is ambiguous: it is {point:g} if points mark decimals, and {comma:g} if commas "
        f"""do. Say which, with {option("decimal", '"."')} or {option("decimal", '","')}."""
    )


def _stray_word(cells: list[CellValue], rows: list[int], mark: str) -> tuple[int, str]:
    """Return the row of the first word among numbers, and the message for it."""
    cell = cells[rows[0]]
    if isinstance(cell, str) and is_number(cell):  # a DataFrame's inf is no text
        return rows[0], (
            f"{quote(cell)} has a decimal {_MARK_NAMES[_other_mark(mark)]}, but the column is read with decimal "
            f"{_MARK_NAMES[mark]}s. Use one mark throughout, and check {option('decimal')} if it is set."
        )
    more = f" ({len(rows):,} cells in the column are not)" if len(rows) > 1 else ""
    text = str(cell).strip()
    if negative := _signed(text) or (text.endswith("-") and is_number(text[:-1]) and f"-{text[:-1]}"):
        return rows[0], f"{quote(cell)} is not a number{more}. If it is negative, write {negative}."
    return rows[0], (
        f"{quote(cell)} is not a number{more}. Correct it or, if it marks a missing value, list it in "
        f"{option('na_values')}. To leave an input out, name it in {option('exclude')}."
    )


def _mixed_units(cells: list[CellValue], values: np.ndarray) -> tuple[int, str] | None:
    """Return the row and the message for a cell in another unit, such as 12% beside 12, or $5 beside €5."""
    text = _lines(cells)
    if not any(unit in text for unit in UNITS):
        return None
    first_rows: dict[str, int] = {}
    for row in np.flatnonzero(~np.isnan(values) & (values != 0)).tolist():
        first_rows.setdefault("".join(_UNIT.findall(str(cells[row]))), row)
    if "%" not in first_rows:
        first_rows.pop("", None)  # accounts often show the currency in the first row only
    if len(first_rows) < 2:
        return None
    first, second = sorted(first_rows.values())[:2]
    return second, (
        f"{quote(cells[second])} is not in the same unit as {quote(cells[first])} above it. "
        "Write the whole column in one unit."
    )


def _survey(lines: str) -> Marks:
    """Return what a column, given as one cell to a line, shows about its decimal mark."""
    present = [mark for mark in ".," if mark in lines]
    if not present:
        return Marks(None, False, {})
    witnesses = [found[0] for found in islice(_TELLING.finditer(lines), _WITNESSES)]
    votes = Counter(map(possible_marks, witnesses))
    decimal = max(".,", key=lambda mark: votes[mark])
    shown = votes[decimal] > votes[""]
    grouped = shown and any(
        _other_mark(decimal) in cell and possible_marks(cell) == decimal for cell in witnesses
    )
    ambiguous = {}
    for mark in present:
        if shown and mark == decimal:
            continue
        for found in _AMBIGUOUS.finditer(lines):
            if mark in found[0] and possible_marks(found[0]):
                ambiguous[mark] = lines.count("\n", 0, found.start())
                break
    return Marks(decimal if shown else None, grouped, ambiguous)


def _settle(own: Marks, in_file: set[str], separator: str | None) -> str | None:
    """Return a column's decimal mark, given those that all columns show, or None if it would be a guess."""
    if not own.ambiguous or own.grouped:
        return own.decimal or "."
    if own.decimal or len(own.ambiguous) > 1:
        return None  # 1.234 among decimal commas: a thousand, or a slip?
    (mark,) = own.ambiguous
    if in_file == {mark}:
        return mark
    # Where commas mark decimals, spreadsheets separate cells with semicolons or tabs.
    if mark == "." and not in_file and separator not in (";", "\t", None):
        return "."
    if mark == "," and in_file == {"."} and separator == ",":
        return "."
    return None


def _other_mark(mark: str) -> str:
    """Return the other decimal mark."""
    return "," if mark == "." else "."


def _signed(cell: CellValue) -> str | None:
    """Rewrite an amount in brackets, such as $(2,074.00), with a minus sign. Return None for any other cell."""
    found = _NEGATIVE.fullmatch(cell) if isinstance(cell, str) else None
    text = "-" + "".join(part.strip() for part in found.groups()) if found else ""
    return text if is_number(text) else None


def _negatives_in(cells: list[CellValue]) -> dict[int, str]:
    """Return a column's amounts in brackets, by row.

    A column with no currency and no plain number gives none, because its brackets may hold standard errors.
    """
    found = {row: text for row, cell in enumerate(cells) if (text := _signed(cell))}
    has_currency = any(symbol in text for text in found.values() for symbol in CURRENCIES)
    return found if has_currency or (found and any(map(is_number, cells))) else {}


def _shows_accounting(negatives: Mapping[int, dict[int, str]]) -> bool:
    """Return whether any column has an amount in brackets, such as (2.50). A mere (1) may mark a footnote."""
    return any(not text[1:].isdecimal() for column in negatives.values() for text in column.values())


def refuse_totals(layout: TableLayout, columns: list[ParsedColumn]) -> None:
    """Raise an InputError for a row that sums up the others. As an observation, it would dominate any fit."""
    body = layout.body
    for column in columns:
        if column.word_rows and (row := _labelled_row(body.texts(column.position), column)) is not None:
            problem = f"{quote(body.cells[row, column.position])} marks a row of totals or averages."
            raise body.fault(row, f"{problem} {_FIX} If it is a real observation, change its label.")
    numeric = [column.values for column in columns if column.is_numeric]
    closing = range(max(_FEWEST_TERMS, len(body) - _CLOSING_ROWS), len(body))
    candidates = [(row, slice(row)) for row in closing] + ([(0, slice(1, None))] if closing else [])
    for row, terms in candidates:
        if _is_sum(numeric, row, terms):
            raise body.fault(row, f"its numbers are the sums of the other rows, like a row of totals. {_FIX}")


def _labelled_row(texts: list[str], column: ParsedColumn) -> int | None:
    """Return the row that is labelled as a total or a mean. A repeated label is a category's level instead."""
    labels = {row: texts[row].lower().strip(" :.*") for row in column.word_rows}
    words = list(labels.values())
    all_distinct = len(set(words)) == len(words)
    totals = [row for row, label in labels.items() if _TOTAL.fullmatch(label)]
    if len(totals) == 1 or any(labels[row].startswith(("sub", "grand")) for row in totals):
        return totals[0]
    closing = [row for row in column.word_rows[-_CLOSING_ROWS:] if row >= len(texts) - _CLOSING_ROWS]
    if all_distinct and len(texts) > _CLOSING_ROWS:
        return next((row for row in closing if _STATISTIC.fullmatch(labels[row])), None)
    return None


def _is_sum(columns: list[np.ndarray], row: int, terms: slice) -> bool:
    """Return whether enough of the columns have, in this row, the sum of their rows `terms`."""
    filled = sums = telling = 0
    with np.errstate(over="ignore", invalid="ignore"):
        for values in columns:
            value = values[row]
            filled += not np.isnan(value)
            if abs(np.nansum(values[terms]) - value) <= _ROUNDING * abs(value):
                sums += 1
                # Among zeros and ones, or in a balanced design, a row equals the sum by design.
                telling += value != 0 and np.count_nonzero(values == value) == 1
    # The last row is the usual place, so it takes less evidence: some columns may hold a rate, or nothing.
    if telling and row == len(columns[0]) - 1:
        return (telling >= 2 and 2 * sums >= filled) or telling == filled == 1
    return telling >= 2 and sums == filled
