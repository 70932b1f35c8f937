"""The reader's two ends: the options that say how to read a table, and the table of numbers that comes out.

A `Table` also accounts for everything in its source that was left out or recoded, so that callers can tell the user.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from biasvar._errors import InputError
from biasvar._tables.cells import listing, option
from biasvar._text.numbers import first_few

_CHOICES = {"missing": ("error", "drop"), "decimal": (".", ","), "categories": ("code", "omit")}

UNCALCULATED = (
    "If it holds formulas, the program that wrote the workbook may have saved 0 in place of their values: "
    "recalculate them in a spreadsheet, and save it again"
)

_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class Options:
    """These options say how to read a table, and docs/reference/config.md explains each.

    The same options are keys of a `table` design, arguments of `assess` and flags of its command.
    """

    response: str | None = None
    columns: tuple[str, ...] | None = None
    sheet: str | int | None = None
    missing: Literal["error", "drop"] = "error"
    decimal: Literal[".", ","] | None = None
    categories: Literal["code", "omit"] | None = None  # None means "code"
    exclude: tuple[str, ...] | None = None
    na_values: tuple[str, ...] | None = None
    header: bool | None = None
    encoding: str | None = None

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """Check the options, and spell equal ones alike. One name or value may stand for a list of one."""
        given = {key: value for key, value in given.items() if value is not None}
        for key, choices in _CHOICES.items():
            if key in given and given[key] not in choices:
                raise InputError(f"`{key}` is {' or '.join(map(repr, choices))}, not {given[key]!r}.")
        if not isinstance(header := given.pop("header", True), bool):
            raise InputError(
                f"`header` is true or false, not {header!r}. Titles above it are skipped anyway."
            )
        if not header:
            given["header"] = False
        if "response" in given:
            given["response"] = _name("response", given["response"])
        for key in given.keys() & {"columns", "exclude"}:
            given[key] = tuple(_name(key, name) for name in _listed(given[key]))
        if "na_values" in given:
            given["na_values"] = tuple(map(_marker, _listed(given["na_values"])))
        return cls(**given)

    def as_keys(self) -> dict[str, Any]:
        """Return the options that are set, as keys of a `table` design."""
        return {key: value for key, value in asdict(self).items() if value is not None}

    @property
    def asked(self) -> list[str]:
        """Return the names that the header must have."""
        return [*([] if self.response is None else [self.response]), *(self.columns or ())]


def _listed(value: Any) -> list[Any]:
    """Return a collection as a list, and a single value as a list of one."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]


def _name(key: str, value: Any) -> str:
    if not isinstance(value, str | Integral):
        raise InputError(
            f"`{key}` takes names from the header, not a {type(value).__name__}. Give each as text."
        )
    return str(value)


def _marker(value: Any) -> str:
    if not isinstance(value, str | Real):
        raise InputError(
            f"`na_values` takes words and numbers, not a {type(value).__name__}. They hold for every column."
        )
    return str(value)


@dataclass(frozen=True)
class Coding:
    """A category is coded as one input for each level but the baseline: 1 in the rows of that level, else 0."""

    column: str
    baseline: str
    levels: tuple[str, ...]  # without the baseline
    respelled: tuple[tuple[str, str], ...] = ()  # each further spelling, such as `male`, with its level

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{self.column}={level}" for level in self.levels)


@dataclass(frozen=True)
class Gap:
    """A gap counts the rows that one column lacks."""

    column: str
    missing: int
    is_response: bool
    rows_without: int  # the complete rows, once this input and those listed before it are excluded


@dataclass(frozen=True)
class MissingCode:
    """This value, such as -999, is used as a number but looks like a code for a missing one."""

    column: str
    value: float
    count: int


@dataclass(frozen=True, kw_only=True)
class Table:
    """A table holds the numbers that were read, with an account of all that they leave out or recode."""

    source: str  # the file's name, or one made up for a DataFrame
    digest: str  # SHA-256 of the file's bytes, or of the DataFrame's names and values
    inputs: np.ndarray  # (rows kept, dim) float64, C order
    names: tuple[str, ...]  # of every input; a coded level is `Name=level`
    columns: tuple[str, ...]  # the source's columns that the inputs come from
    response: np.ndarray | None  # (rows kept,), None if no response was asked for
    response_name: str | None
    left_out: dict[str, str]  # each column that is not used, with the reason and any remedy in plain words
    codings: tuple[Coding, ...]  # of the inputs that are categories, and of a response of two words
    rows_read: int
    gaps: tuple[Gap, ...]  # the response first, then the inputs from the one that costs the most rows
    missing_codes: tuple[MissingCode, ...]
    all_zero: tuple[str, ...]  # the columns in use, the response too, that are 0 throughout a workbook

    @property
    def rows_kept(self) -> int:
        return len(self.inputs)

    @property
    def dropped_rows(self) -> int:
        return self.rows_read - self.rows_kept

    @property
    def response_coding(self) -> Coding | None:
        """How a response of two words became 0 and 1."""
        return next((coding for coding in self.codings if coding.column == self.response_name), None)

    @property
    def costly_inputs(self) -> tuple[Gap, ...]:
        """Return the few inputs that cost most rows. Excluding them keeps the last one's `rows_without`."""
        return costly_inputs(self.gaps, self.rows_kept)


def costly_inputs(gaps: tuple[Gap, ...], rows_kept: int) -> tuple[Gap, ...]:
    """Return the first inputs whose exclusion brings back most of the rows that any exclusion could."""
    inputs = tuple(gap for gap in gaps if not gap.is_response)
    regained = [gap.rows_without - rows_kept for gap in inputs]
    if not any(regained):
        return ()
    return inputs[: next(count for count, rows in enumerate(regained, 1) if 2 * rows > regained[-1])]


def cautions(table: Table) -> Iterator[str]:
    """Yield a warning for each thing that a table's owner would want to know before trusting a study of it."""
    if codes := table.missing_codes:
        found = [f"{each.value:.15g} in {each.count:,} row(s) of {each.column!r}" for each in codes]
        yield (
            f"{table.source} has {first_few(found, _SHOWN)}. That is used as a number; "
            f"if it is a code for a missing value, list it in {option('na_values')}"
        )
    if table.all_zero:
        yield f"{table.source} has 0 in every row of {listing(table.all_zero)}. {UNCALCULATED}"
    if (costly := table.costly_inputs) and costly[-1].rows_without >= 2 * table.rows_kept:
        yield (
            f"only {table.rows_kept:,} of the {table.rows_read:,} rows of {table.source} are complete. Leaving out "
            f"{listing([gap.column for gap in costly])} with {option('exclude')} would keep {costly[-1].rows_without:,}"
        )
    for coding in table.codings:
        if pairs := [f"{text!r} as {level!r}" for text, level in coding.respelled[:_SHOWN]]:
            yield f"column {coding.column!r} is coded with {', '.join(pairs)}. If they are different levels, rename one"


def as_csv(table: Table) -> tuple[bytes, Options]:
    """Return the table's numbers as a CSV file, and the options that read them back bit for bit.

    This lets a config name a file in place of a DataFrame.
    """
    assert table.response is not None and table.response_name is not None
    names = [*table.names, table.response_name]
    # A spreadsheet would take =A1 for a formula. With a space before it, it is text, and the same name to us.
    header = [f" {name}" if name.startswith(tuple("=+-@")) else name for name in names]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(header)
    writer.writerows(row.tolist() for row in np.column_stack([table.inputs, table.response]))
    options = Options(response=table.response_name, columns=table.names, decimal=".", encoding="utf-8")
    return text.getvalue().encode(), options
