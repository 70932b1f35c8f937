"""Split a text file into a grid of cells: decode its bytes, find its separator, and read its rows.

Python's `csv` module does the splitting. Its `Sniffer` is not used, because it takes decimal commas for separators.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TextIO

import numpy as np

from biasvar._errors import InputError
from biasvar._tables.cells import MAX_CELLS, MAX_COLUMNS, CellGrid, check_shape, is_number, option

# With more candidates, the few letters in a table of numbers are too often taken for another script.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252", "mac-roman")
_CELLS_PER_BATCH = 100_000

HINT = re.compile(r'"?sep=([\t;,|])"?[\t;,|]*\s*', re.IGNORECASE)  # Excel's first line
_SEPARATORS = "\t;,| "
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 200_000


def read_delimited(data: bytes, source: str, encoding: str | None) -> CellGrid:
    """Return the cells of a text file. Rows are packed into arrays in batches, to save memory."""
    text, source = _decode(data, source, encoding)
    hint = HINT.fullmatch(text.readline())
    text.seek(0)
    separator = hint[1] if hint else find_separator(text)
    text.seek(0)
    sample = first_lines(text)
    if hint:
        sample[0] = "\n"
    lines, widths, batches = [], [], []
    batch: list[list[str]] = []
    width = 0
    for line, row in _records(chain(sample, text), separator, source):
        lines.append(line)
        widths.append(len(row))
        while not row[-1].strip():
            row.pop()
        batch.append(row)
        if len(row) > width:
            width = len(row)
            check_shape(source, len(lines), width)
        if len(batch) * width >= _CELLS_PER_BATCH:
            check_shape(source, len(lines), width)
            batches.append(_pack(batch, width))
            batch = []
    check_shape(source, len(lines), width)
    batches.append(_pack(batch, width))
    quoted = 2 * sum(line.startswith('"') for line in sample) > len(sample)
    return CellGrid(
        source, _stack(batches, len(lines), width), np.array(lines), np.array(widths), separator, quoted
    )


def _decode(data: bytes, source: str, given: str | None) -> tuple[TextIO, str]:
    """Return the text, and the file's name for messages, with its encoding if that may have garbled a cell."""
    import chardet

    encoding = (
        given
        or chardet.detect(
            data, max_bytes=max(1, len(data)), include_encodings=_ENCODINGS, compat_names=False
        )["encoding"]
    )
    if encoding is None:
        raise InputError(
            f"{source} is neither plain text nor a workbook. Save it as CSV (UTF-8) or xlsx. "
            "From Python, you can read Parquet, Stata or SPSS with pandas, and give the DataFrame. "
            f"If it is text, name its encoding with {option('encoding')}."
        )
    try:
        utf8 = data.decode(encoding).encode()
    except UnicodeError as error:
        raise InputError(
            f"{source} is not text in the encoding {encoding} ({error}). "
            f"Name the right one with {option('encoding')}, or save the file as CSV (UTF-8)."
        ) from None
    except LookupError:
        raise InputError(
            f"there is no `encoding` {encoding!r}. Give one such as utf-8, cp1252 or shift-jis."
        ) from None
    if not given and not encoding.startswith("utf") and not data.isascii():
        source += f" (read as {encoding}; `encoding` names another)"
    return io.TextIOWrapper(io.BytesIO(utf8), "utf-8-sig"), source


def _records(text: Iterable[str], separator: str, source: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not blank, with the number of the line that it starts on."""
    line = 0

    def counted() -> Iterator[str]:
        nonlocal line
        for line, content in enumerate(text, 1):
            check_shape(source, line, 1)
            if len(content) > MAX_COLUMNS:
                check_shape(source, 1, len(content.split(separator.strip(" ") or None, MAX_COLUMNS)))
            yield content.replace("\t", " ") if separator == " " else content

    unclosed = "a quotation mark opens a cell that runs on over other rows. Close or remove it."
    start = 1
    try:
        for row in split(counted(), separator):
            if line > start and _swallows_rows(row, separator):
                raise InputError(f"{source}, row {start}: {unclosed}")
            if any(map(str.strip, row)):
                yield start, row
            start = line + 1
    except csv.Error as error:
        problem = unclosed if line > start else "a cell is too long for a table. Is this the right file?"
        raise InputError(f"{source}, row {start}: {problem}") from error


def _swallows_rows(row: list[str], separator: str) -> bool:
    """Return whether a row that spans several lines is really several rows and a stray quotation mark."""
    separator = separator or "\t"
    parts = [line.split(separator) for line in separator.join(row).split("\n") if line.strip()]
    return sum(len(cells) >= len(row) and any(map(is_number, cells)) for cells in parts[:100]) > 1


def _pack(rows: list[list[str]], width: int) -> np.ndarray:
    """Return the rows as an array of NumPy's strings, which take a quarter of the memory of Python's."""
    for row in rows:
        row.extend([""] * (width - len(row)))
    return np.array(rows, dtype=np.dtypes.StringDType()).reshape(len(rows), width)


def _stack(batches: list[np.ndarray], height: int, width: int) -> np.ndarray:
    """Join batches of different widths into one array, freeing each batch once it is copied."""
    cells = np.empty((height, width), dtype=np.dtypes.StringDType(), order="F")
    start = 0
    while batches:
        batch = batches.pop(0)
        cells[start : start + len(batch), : batch.shape[1]] = batch
        start += len(batch)
    return cells


def find_separator(text: TextIO) -> str:
    """Return what separates the cells. A space means any run of spaces and tabs, and "" means one column."""
    sample = first_lines(text)
    separator = _best_separator(sample)
    if separator != "\t" or not sample:
        return separator
    # Trying every line is slow, so it waits until the first ones, or the uneven ones, give cause.
    tabs = sample[-1].count("\t")
    if not _tabs_are_spaces(sample + first_lines(line for line in text if line.count("\t") != tabs)):
        return "\t"
    text.seek(0)
    return " " if _tabs_are_spaces(text) else "\t"


def first_lines(text: Iterable[str]) -> list[str]:
    """Return enough of the first lines to judge the separator by."""
    sample, size = [], 0
    for line in islice(text, _SAMPLE_LINES):
        sample.append(line)
        size += len(line)
        if size > _SAMPLE_CHARACTERS and len(sample) > 5:
            break
    return sample


def split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator or "\t", skipinitialspace=True)


def _best_separator(sample: list[str]) -> str:
    """Return the separator that leaves most text in numbers. Merely counting would choose decimal commas."""
    lines = [line[:2000].strip() for line in sample if line.strip()]
    if _is_one_column(lines):
        return ""

    def score(separator: str) -> tuple[float, int]:
        rows = [row for line in lines for row in split([line], separator) if len(row) > 1]
        in_numbers = sum(len(cell) + 1 for row in rows for cell in row if is_number(cell))
        # Spaces also stand around other separators, and inside labels.
        return (in_numbers / 2, -1) if separator == " " else (in_numbers, len(rows))

    return max(_SEPARATORS, key=score)


def _tabs_are_spaces(lines: Iterable[str]) -> bool:
    """Return whether runs of tabs and spaces give the header and all rows one width, where tabs alone fail.

    Otherwise tabs are the safer reading, since they keep empty cells, and names with spaces.
    """
    widths: set[int] = set()
    # Tabs at the end of a line may stand for empty cells or for nothing, so each row is counted both ways.
    widths_by_tabs: set[tuple[int, int]] = set()
    cells, tabs_join_numbers = 0, False
    for line in lines:
        if len(line) >= csv.field_size_limit() or cells > MAX_CELLS:
            return False
        if not line.strip():
            continue
        row, by_tabs = _words(line), next(split([line], "\t"))
        both_ways = len(by_tabs), len(next(split([line.rstrip()], "\t")))
        if any(map(is_number, row)) and (len(by_tabs) > 1 or 2 * sum(map(is_number, row)) > len(row)):
            cells += len(row)
            widths.add(len(row))
            widths_by_tabs.add(both_ways)
            if len(widths) > 1:
                return False
            tabs_join_numbers = tabs_join_numbers or any(map(_is_several_numbers, by_tabs))
        elif not cells:  # of the text above the data, the last line is the header
            widths, widths_by_tabs = {len(row)}, {both_ways}
    uneven = [len(set(counts)) > 1 for counts in zip(*widths_by_tabs, strict=True)]
    return uneven == [True, True] or tabs_join_numbers


def _words(line: str) -> list[str]:
    return next(split([line.replace("\t", " ").strip()], " "))


def _is_several_numbers(cell: str) -> bool:
    return " " in cell.strip() and not is_number(cell) and all(map(is_number, cell.split()))


def _is_one_column(lines: list[str]) -> bool:
    """Return whether each line is one cell: `1,5` is one number under the header `dose`, and two under `x,y`."""
    numbers = [line for line in lines if is_number(line)]
    if not numbers or 2 * len(numbers) < len(lines):
        return False
    first = lines.index(numbers[0])
    if first == 0:
        return not any("," in line for line in numbers)
    wrapped = lines[first - 1].count('"') % 2  # a quoted name that began on an earlier line
    header = "".join(lines[:first]) if wrapped else lines[first - 1]
    return not any(mark in header for mark in "\t;") and not any(
        mark in header and mark in line for mark in ", " for line in numbers
    )
