"""Read a text file, a workbook or a DataFrame as people have it, or say why it cannot be read safely.

Reading takes four steps, which `_read` below calls in turn:

1. `text` or `workbook` splits a file into a grid of cells. `cells` defines that grid, and what one cell holds.
2. `layout` finds the header among titles and notes. A DataFrame joins here, since it has its names already.
3. `columns` turns each column into numbers, and notes the cells that stand in the way.
4. `inputs` chooses the response and the inputs, codes categories, and keeps the complete rows.

`table` defines what goes in and what comes out: the `Options` and the `Table`.
"""

import functools
import hashlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from biasvar._errors import InputError
from biasvar._tables.cells import option, read_bytes
from biasvar._tables.inputs import assemble
from biasvar._tables.layout import SOURCE, Frame, find_layout, is_dataframe, names_a_frame, numbered_layout
from biasvar._tables.table import (
    UNCALCULATED,
    Coding,
    Gap,
    MissingCode,
    Options,
    Table,
    as_csv,
    cautions,
)
from biasvar._tables.text import read_delimited
from biasvar._tables.workbook import is_workbook, read_workbook

__all__ = [
    "UNCALCULATED",
    "Coding",
    "Frame",
    "Gap",
    "MissingCode",
    "Options",
    "Source",
    "Table",
    "as_csv",
    "as_source",
    "cached_table",
    "cautions",
    "is_dataframe",
    "names_a_frame",
    "read_table",
    "varies",
    "without_constants",
]

Source = Path | Frame


def as_source(table: Any) -> Source:
    """Return the resolved path, or a frozen copy of the DataFrame, that a user gave as a table."""
    if isinstance(table, Frame):
        return table
    if is_dataframe(table):
        return Frame.of(table)
    if isinstance(table, str | os.PathLike):
        return Path(table).expanduser().resolve()
    raise InputError(
        f"expected the path of a table or a pandas DataFrame, got {type(table).__name__}. Convert it to one."
    )


def read_table(table: Any, **options: Any) -> Table:
    """Read a path or a DataFrame with these `Options`.

    Raises InputError, which names the file, the row, the column, the cause and the fix.
    """
    return _read(as_source(table), Options.of(**options))


def cached_table(source: Source, options: Options) -> Table:
    """Return the table, which is read once for all the cells of a sweep, and again if its file has changed."""
    if isinstance(source, Frame):
        return _remembered(source, options, None)
    try:
        status = source.stat()
    except OSError:
        return _read(source, options)  # which says why it cannot
    return _remembered(source, options, (status.st_mtime_ns, status.st_size))


def without_constants(source: Source, options: Options) -> tuple[Table, Options]:
    """Return the table without its constant inputs, and the options with which a design reads the same numbers."""
    table = cached_table(source, options)
    constant = [name for name, varying in zip(table.names, varies(table.inputs), strict=True) if not varying]
    if not constant or len(constant) == len(table.names):
        return table, options
    options = replace(options, columns=tuple(name for name in table.columns if name not in constant))
    reasons = {
        name: f"0 in every row. {UNCALCULATED}" if name in table.all_zero else "constant" for name in constant
    }
    return replace(cached_table(source, options), left_out=reasons | table.left_out), options


def varies(values: np.ndarray) -> np.ndarray:
    """Return whether each column varies by more than rounding, as scikit-learn's StandardScaler judges it."""
    # A power of two changes no digit, and keeps the squares in range.
    scaled = np.ldexp(values, -np.frexp(np.abs(values).max(axis=0))[1])
    return scaled.std(axis=0) > len(values) * np.finfo(float).eps * np.abs(scaled.mean(axis=0))


@functools.lru_cache(maxsize=4)
def _remembered(source: Source, options: Options, file_state: tuple[int, int] | None) -> Table:
    """Read a table once. `file_state` is there only to be part of the cache's key."""
    return _read(source, options)


def _read(source: Source, options: Options) -> Table:
    """Take a source through the steps that this package's docstring lists."""
    if isinstance(source, Frame):
        _refuse_options(options, f"{SOURCE} is not a file", "sheet", "encoding", "header", "decimal")
        return assemble(source.layout(), options, source.name, source.digest)
    data = read_bytes(source)
    digest = hashlib.sha256(data).hexdigest()
    if is_workbook(data):
        _refuse_options(options, f"{source} is a workbook, which knows its own encoding", "encoding")
        grid = read_workbook(
            data, str(source), options.sheet, [] if options.header is False else options.asked
        )
    else:
        _refuse_options(options, f"{source} is a text file, which has no sheets", "sheet")
        grid = read_delimited(data, str(source), options.encoding)
    del data
    layout = numbered_layout(grid) if options.header is False else find_layout(grid, options.asked)
    return assemble(layout, options, source.name, digest)


def _refuse_options(options: Options, cause: str, *keys: str) -> None:
    """Raise an InputError if any of these options is set, because it has no meaning for this source."""
    for key in keys:
        if key in options.as_keys():
            raise InputError(f"{cause}. Remove {option(key)}.")
