"""Make the table of numbers: choose the response and the inputs, code categories, and keep the complete rows.

This is the reader's last step. Each column that is left out gets a reason in plain words.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from biasvar._errors import InputError
from biasvar._tables.cells import Header, check_shape, is_number, listing, option, quote, simplify, spelling
from biasvar._tables.columns import NO_NUMBERS, ParsedColumn, read_columns, refuse_stray_cells, refuse_totals
from biasvar._tables.layout import TableLayout
from biasvar._tables.table import Coding, Gap, MissingCode, Options, Table, costly_inputs
from biasvar._text.numbers import counted

# What pandas and R's readr call a column that had no name.
_PLACEHOLDER = re.compile(r"Unnamed: \d+(\.\d+)?|\.\.\.\d+")
_IDENTIFIER = re.compile(r"(?i:(.*[ _.-])?id|id[ _.-].*)|.*[a-z]I[Dd]")
_ROW_LABEL = re.compile(
    r"#|(index|idx|level 0|row|obs|observation|case|record|no|nr|n°) ?(names?|no|number)? ?"
)
_QUANTITY = re.compile(r"x\d*|(?i:x\d+|t|time|trend|period|(hour|day|week|month|quarter|year)s?|age|dose)")
_SHORTEST_COUNT = 5  # fewer rows count 1, 2, 3 by chance
_TO_USE = "list it in `columns` to use it"
_MONTHS = "january february march april may june july august september october november december"
_MONTH = "(" + "|".join(f"{name}|{name[:3]}" for name in _MONTHS.split()) + r")\.?"
_YEAR = r"(19|20)\d\d"
# The start of a date or a time. A month's name alone is a category, and so is an age band such as 10-19.
_DATE = re.compile(
    rf"""\d{{1,4}}([-/.])\ ?\d\d?\1\ ?\d+        # 2020-04-01, 1.4.2020
    | {_YEAR}([-/](0?[1-9]|1[012])$|[-\ ]?[qw]\d|\ ?[年년])  # 2020-04, 2020Q1, 2020-W14, 2020年4月
    | (\d\d?/|q[1-4][-/\ ]?){_YEAR}$             # 4/2020, Q1 2020
    | (\w+,?\ )?\d\d?\.?[-\ ](de\ )?[^\W\d]{{3,}}\.?[-\ ](de\ )?{_YEAR}  # 1. März 2020, 1 de abril de 2020
    | \d\d:\d\d | \d:\d\d(:|\ ?[ap]m)            # 09:30, 9:30 am
    | \d+\ days?,?\ \d\d?:\d\d                   # a duration, as a workbook or pandas gives it
    | ([a-z]+,?\ )?(\d\d?\.?[-\ ]?{_MONTH}(\b|\d) | {_MONTH}[-\ ]\d)  # 1-Apr, Wed 1 April 2020, Apr 1
    """,
    re.VERBOSE | re.IGNORECASE,
)
_COMPACT_DATE = re.compile(rf"{_YEAR}(0[1-9]|1[012])(0[1-9]|[12]\d|3[01])")  # 20200401
_DATE_NAME = re.compile(r"\b(date|datetime|timestamp|datum|fecha)\b|\B(?-i:Date)\b", re.IGNORECASE)
_LEAST_SERIAL = 10_000  # a spreadsheet's number for a day in 1927. Years and days of the year lie below it.

_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\x00\u200b\u200e\u200f]")  # colour codes, padding, marks of no width

_NAMED = 10
_DESIGNED_LEVELS = 10
# -9, 99, 98, -999, 9997, 999.9, -888 and the like
_CODE = re.compile(r"-9|-?9+[789]|-?99+\.9+|-?777+|-?888+")


@dataclass(frozen=True)
class Category:
    """A category is a column of text, held as its levels and each row's level."""

    name: str
    levels: tuple[str, ...]  # in the order that a DataFrame gives them, or else that of the alphabet
    codes: np.ndarray  # each row's place in `levels`, and -1 where the value is missing
    respelled: tuple[tuple[str, str], ...]  # as in `Coding`

    @classmethod
    def of(cls, layout: TableLayout, column: ParsedColumn) -> "Category":
        """Find a column's levels. Spellings of one word are joined, unless a DataFrame declares the levels."""
        # In two steps, because NumPy up to 2.2 garbles long strings that a mask and an integer index together.
        cells = layout.body.cells[:, column.position][~column.absent].tolist()
        declared = {level: place for place, level in enumerate(layout.levels.get(column.position, ()))}
        texts = {cell: spelling(cell) for cell, _ in Counter(cells).most_common()}
        commonest: dict[str, str] = {}
        level_of = {
            text: commonest.setdefault(text if declared else _word(text), text) for text in texts.values()
        }
        levels = sorted(commonest.values(), key=lambda text: (declared.get(text, 0), text.casefold(), text))
        places = {level: place for place, level in enumerate(levels)}
        codes = np.full(len(column.absent), -1)
        codes[~column.absent] = [places[level_of[texts[cell]]] for cell in cells]
        respelled = tuple((text, level) for text, level in level_of.items() if text != level)
        return cls(column.name, tuple(levels), codes, respelled)

    @property
    def filled_rows(self) -> int:
        return int(np.count_nonzero(self.codes >= 0))

    @property
    def has_too_many_levels(self) -> bool:
        """Return whether levels average under two rows, so that coding would only fit those rows exactly."""
        return len(self.levels) > max(2, self.filled_rows / 2)

    def coding(self, keep: np.ndarray) -> Coding:
        """Return the levels in the rows that are kept, with the first as the baseline."""
        baseline, *others = (self.levels[code] for code in np.unique(self.codes[keep]))
        return Coding(self.name, baseline, tuple(others), self.respelled)

    def indicators(self, keep: np.ndarray) -> np.ndarray:
        """Return whether each kept row has each level but the baseline, as an array of (rows, levels)."""
        codes = self.codes[keep]
        return codes[:, None] == np.unique(codes)[1:]


def assemble(layout: TableLayout, options: Options, source: str, digest: str) -> Table:
    """Return the table of numbers that the options make of these named cells."""
    body = layout.body
    found = read_columns(layout, options.decimal, options.na_values or ())
    refuse_totals(layout, found)
    _refuse_shifted_header(layout, found)
    header = Header(layout.names, layout.header_place)
    categories = {each.position: Category.of(layout, each) for each in found if not each.is_numeric}
    target = None if options.response is None else found[header.find(options.response)]
    outcome = target and categories.get(target.position)  # of a response in words
    if target and outcome and len(outcome.levels) != 2:
        contents = _contents(layout, target)
        if outcome.levels:
            contents += f", with {counted(len(outcome.levels), 'level')} ({listing(outcome.levels)})"
        raise _unusable(
            layout, target, contents, "A response needs numbers, or two words such as no and yes."
        )
    inputs, left_out = _choose_inputs(layout, header, found, target, categories, options)
    if not inputs:
        raise _no_input(layout, left_out)
    numeric = [column for column in [*inputs, target] if column is not None and column.is_numeric]
    refuse_stray_cells(layout, numeric)
    keep, gaps = complete_rows(layout, target, inputs, drop=options.missing == "drop")

    coded = {each.name: categories[each.position] for each in inputs if not each.is_numeric}
    codings = {name: category.coding(keep) for name, category in coded.items()}
    # Dropping rows may have left a category with its baseline alone.
    left_out |= {name: "constant" for name, coding in codings.items() if not coding.levels}
    names = [
        name for each in inputs for name in ((each.name,) if each.is_numeric else codings[each.name].names)
    ]
    if not names:
        raise _no_input(layout, left_out)
    check_shape(f"{body.source}, with its categories coded,", int(keep.sum()), len(names))
    for name, count in Counter([*names, target and target.name]).items():
        if count > 1:
            raise InputError(
                f"{body.source}: {name!r} names both a column and a coded level. Rename the column."
            )
    blocks = [each.values[keep] if each.is_numeric else coded[each.name].indicators(keep) for each in inputs]
    response = None if target is None else target.values[keep]
    if outcome:
        response, codings[outcome.name] = (
            outcome.codes[keep].astype(float),
            outcome.coding(outcome.codes >= 0),
        )
    return Table(
        source=source,
        digest=digest,
        inputs=np.ascontiguousarray(np.column_stack(blocks), dtype=float),
        names=tuple(names),
        columns=tuple(each.name for each in inputs if each.is_numeric or codings[each.name].levels),
        response=response,
        response_name=None if target is None else target.name,
        left_out=left_out,
        codings=tuple(coding for coding in codings.values() if coding.levels),
        rows_read=len(body),
        gaps=gaps,
        missing_codes=tuple(code for each in numeric for code in missing_codes(each.name, each.values[keep])),
        all_zero=tuple(
            each.name for each in numeric if body.is_workbook and not each.values[~each.absent].any()
        ),
    )


def _no_input(layout: TableLayout, left_out: dict[str, str]) -> InputError:
    why = "".join(f" {name!r} is left out: {reason}." for name, reason in list(left_out.items())[:_NAMED])
    return InputError(f"{layout.body.source} has no column of numbers to use as an input.{why}")


def _choose_inputs(
    layout: TableLayout,
    header: Header,
    found: list[ParsedColumn],
    target: ParsedColumn | None,
    categories: dict[int, Category],
    options: Options,
) -> tuple[list[ParsedColumn], dict[str, str]]:
    """Return the inputs, and why each other column is left out.

    The inputs are those in `columns`, or else every column that can be one. `categories` are by position.
    """
    others = [column for column in found if column is not target]
    reasons = {
        column.position: why
        for column in others
        if (why := _why_not_an_input(layout, column, categories.get(column.position), options))
    }
    if options.columns is None:
        inputs = [column for column in others if column.position not in reasons]
        counters = [column for column in inputs if _is_counter(column)]
        if len(counters) < len(inputs):
            reasons |= {each.position: f"it counts the rows; {_TO_USE}" for each in counters}
    else:
        inputs = _named(layout, "columns", [found[header.find(name)] for name in options.columns], target)
        reasons = {each.position: "not in `columns`" for each in others} | reasons
        for column in inputs:
            del reasons[column.position]
    excluded = _named(layout, "exclude", [found[header.find(name)] for name in options.exclude or ()], target)
    reasons |= {column.position: "named in `exclude`" for column in excluded}
    inputs = [column for column in inputs if column.position not in reasons]
    for column in inputs:
        header.find(column.name)  # refuses a repeated name
        if not column.is_numeric and (why := _why_not_coded(layout, column, categories[column.position])):
            raise _unusable(layout, column, why, f"Remove it from {option('columns')}.")
    left_out: dict[str, str] = {}
    for column in others:
        if column.position in reasons and (column.name or not column.absent.all()):
            place = f"column {column.position + 1}"
            label = f"{column.name} ({place})" if column.name in left_out else column.name or place
            left_out[label] = reasons[column.position]
    return inputs, left_out


def _unusable(layout: TableLayout, column: ParsedColumn, contents: str, fix: str) -> InputError:
    return InputError(
        f"{layout.body.source}: column {column.name!r} cannot be used, as it holds {contents}. {fix}"
    )


def _named(
    layout: TableLayout, key: str, columns: list[ParsedColumn], target: ParsedColumn | None
) -> list[ParsedColumn]:
    """Return the columns that the option `key` lists, refusing the response and repeats."""
    seen = set()
    for column in columns:
        if column is target or column.position in seen:
            cause = "is the response, and so never an input" if column is target else "is listed twice"
            raise InputError(f"{layout.body.source}: {column.name!r} {cause}. Remove it from {option(key)}.")
        seen.add(column.position)
    return columns


def _why_not_an_input(
    layout: TableLayout, column: ParsedColumn, category: Category | None, options: Options
) -> str | None:
    """Return why a column is no input unless the user names it, or None if it is one."""
    unnamed = not column.name or _PLACEHOLDER.fullmatch(column.name)
    if unnamed and _counts_rows(column.values):
        return "row numbers"
    if unnamed and column.position == 0:
        return "row labels"
    if category and 2 * sum(bool(_DATE.match(level)) for level in category.levels) > len(category.levels):
        return "dates or times; to use them, make a number of them, such as days since the start"
    if category and (why := _why_not_coded(layout, column, category)):
        return why
    if unnamed:
        return "it has no name; give it one to use it"
    if category:
        if options.categories == "omit":
            return "categories, which you chose to omit"
        # Coding a column of occasional remarks would make nearly every row incomplete.
        return (
            f"text that is mostly empty; {_TO_USE}"
            if 2 * category.filled_rows < len(category.codes)
            else None
        )
    numbers = column.values[~np.isnan(column.values)]
    if _are_dates(column.name, numbers):
        return f"dates, written as numbers; {_TO_USE}"
    if np.array_equal(numbers, np.round(numbers)):
        if _IDENTIFIER.fullmatch(column.name):
            return f"identifiers; {_TO_USE}"
        if _ROW_LABEL.fullmatch(simplify(column.name)) and len(np.unique(numbers)) == len(column.values):
            return f"row numbers; {_TO_USE}"
    return None


def _are_dates(name: str, numbers: np.ndarray) -> bool:
    """Return whether the numbers read like 20200401, or are serial days or seconds under a name such as `date`."""
    if not len(numbers) or numbers.min() < _LEAST_SERIAL:
        return False
    is_named = bool(_DATE_NAME.search(name.replace("_", " ")))
    return is_named or all(_COMPACT_DATE.fullmatch(f"{value:.15g}") for value in numbers)


def _why_not_coded(layout: TableLayout, column: ParsedColumn, category: Category) -> str | None:
    """Return why a column of text cannot be coded even if the user names it, or None if it can."""
    if not category.levels:
        return "no values"
    if len(category.levels) == 1:
        return f"text that is always {quote(category.levels[0])}"
    if category.has_too_many_levels:
        levels = f"{len(category.levels):,} levels in {category.filled_rows:,} rows"
        return f"{_contents(layout, column)}, with too many levels to code: {levels}"
    return None


def _contents(layout: TableLayout, column: ParsedColumn) -> str:
    """Describe what a column that is not numeric holds, for use in a message."""
    if column.absent.all():
        return "no values"
    row = column.word_rows[0] if column.word_rows else int(column.absent.argmin())
    cell = layout.body.cells[row, column.position]
    hint = (
        " (pandas.to_numeric makes numbers of it)"
        if column.position in layout.levels and is_number(cell)
        else ""
    )
    return f"text, such as {quote(cell)} in row {layout.body.lines[row]}{hint}"


def _counts_rows(values: np.ndarray) -> bool:
    """Return whether the values are 0, 1, 2, … or 1, 2, 3, …"""
    return bool(values[0] in (0, 1) and np.array_equal(values, values[0] + np.arange(len(values))))


def _is_counter(column: ParsedColumn) -> bool:
    """Return whether the column numbers the rows, in any order, and its name is not that of a quantity."""
    long_enough = len(column.values) >= _SHORTEST_COUNT
    return long_enough and _counts_rows(np.sort(column.values)) and not _QUANTITY.fullmatch(column.name)


def _refuse_shifted_header(layout: TableLayout, found: list[ParsedColumn]) -> None:
    """Refuse R's short header once a spreadsheet has padded it, since each name is over the wrong column."""
    if len(found) <= len(layout.names) or not layout.names[0]:
        return
    extra = found[len(layout.names)]
    if not np.isnan(extra.values).any() and not _counts_rows(extra.values):
        raise InputError(
            f"{layout.header_place}: column {extra.position + 1} is full of numbers, but has no name. "
            "Name or delete it. If the first column holds row labels, move the names one cell to the right."
        )


def _word(text: str) -> str:
    """Return what `Male`, `male` and `Male.` share. Short codes, such as the genotypes AA and Aa, keep their case."""
    word = unicodedata.normalize("NFKC", _UNSEEN.sub("", text)).removesuffix(".")
    return word.casefold() if len(word) > 2 or word.casefold() == "no" else word


def complete_rows(
    layout: TableLayout, target: ParsedColumn | None, inputs: list[ParsedColumn], *, drop: bool
) -> tuple[np.ndarray, tuple[Gap, ...]]:
    """Return which rows have every value, and which columns cost the others.

    An incomplete row is an error unless `drop` is set. A short row is always incomplete, because nothing says
    which of its cells is absent.
    """
    body = layout.body
    used = inputs if target is None else [*inputs, target]
    whole = body.widths >= len(layout.names)
    keep = whole & ~np.any([column.absent for column in used], axis=0)
    gaps = _gaps(whole, target, inputs)
    if keep.all() or (drop and keep.any()):
        return keep, gaps
    account = _account(gaps, int(keep.sum()))
    if drop:
        raise InputError(
            f"{body.source}: no row is left once those with missing values are dropped.{account}"
        )
    row = int(keep.argmin())
    fix = f"drop incomplete rows ({np.sum(~keep):,} of {len(body):,}) with {option('missing', 'drop')}"
    if not whole[row]:
        raise body.fault(
            row,
            f"the row ends after {body.widths[row]} of the {len(layout.names)} columns that the header "
            f"names. Complete or delete it, or {fix}.{account}",
        )
    lacking = [column for column in used if column.absent[row]]
    marker = str(body.cells[row, lacking[0].position]).strip()
    shown = repr(marker) if marker else "the cell is empty"
    if body.is_workbook and not marker:
        shown += ", shows an error, or has a formula that was never calculated"
    advice = f"{NO_NUMBERS} Or" if len(lacking) == len(used) > 1 else "Fill it in, or"
    raise body.fault(row, f"the value is missing ({shown}). {advice} {fix}.{account}", lacking[0].name)


def _gaps(whole: np.ndarray, target: ParsedColumn | None, inputs: list[ParsedColumn]) -> tuple[Gap, ...]:
    """Count the missing values of each column, and the rows that excluding the worst inputs would keep."""
    # Excluding an input cannot bring back a row that lacks the response.
    usable = whole if target is None else whole & ~target.absent
    lacking = [column for column in inputs if np.any(column.absent & whole)]
    lacking.sort(key=lambda column: -np.count_nonzero(column.absent & usable))
    holes = np.zeros(len(whole), dtype=int)
    for column in lacking:
        holes += column.absent

    def gap(column: ParsedColumn) -> Gap:
        missing, complete = column.absent & whole, usable & (holes == 0)
        return Gap(column.name, int(missing.sum()), column is target, rows_without=int(complete.sum()))

    gaps = [gap(target)] if target is not None and np.any(target.absent & whole) else []
    for column in lacking:
        holes -= column.absent
        gaps.append(gap(column))
    return tuple(gaps)


def _account(gaps: tuple[Gap, ...], rows_kept: int) -> str:
    """Return the sentences of an error that say which columns lack values, and what excluding them would keep."""
    if not gaps:
        return ""
    named = gaps[:_NAMED]
    costly = costly_inputs(gaps, rows_kept)
    if costly and len(gaps) > _NAMED:
        named = named[: gaps.index(costly[-1]) + 1]
    counts = ", ".join(f"{gap.column!r} lacks {gap.missing:,}" for gap in named)
    more = f", and {len(gaps) - len(named):,} more lack some" if len(gaps) > len(named) else ""
    if not costly:
        return f" Of the columns, {counts}{more}."
    return (
        f" Of the columns, {counts}{more}. Leaving out {listing([gap.column for gap in costly])} with "
        f"{option('exclude')} would keep {costly[-1].rows_without:,} rows, not {rows_kept:,}."
    )


def missing_codes(name: str, values: np.ndarray) -> Iterator[MissingCode]:
    """Yield the values of a column that look like codes for a missing value.

    A candidate is at either end of the column's range, and is spelled like a code (-999) or is a whole number that
    recurs (-200). It must also stand apart: further from the other values than they span, or alone below zero.
    """
    distinct, counts = np.unique(values, return_counts=True)
    spelled = np.zeros(len(distinct), dtype=bool)
    for end in (slice(3), slice(-3, None)):  # a survey may have several codes, such as 997, 998 and 999
        spelled[end] = [bool(_CODE.fullmatch(f"{value:.15g}")) for value in distinct[end]]
    recurs = (counts > 1) & (distinct == np.round(distinct)) & (distinct != 0)
    # The few levels of a designed experiment, such as doses of 1, 10 and 100, recur and stand apart too.
    recurs[1:-1] = False
    recurs &= len(distinct) > _DESIGNED_LEVELS
    for index in np.flatnonzero(spelled | recurs):
        value, others = float(distinct[index]), distinct[~spelled & (distinct != distinct[index])].tolist()
        if len(others) < 2:
            return
        low, high = others[0], others[-1]
        is_far = max(low - value, value - high) > high - low
        if is_far or (value < 0 <= low and (spelled[index] or low - value > np.diff(others).max())):
            yield MissingCode(name, value, int(counts[index]))
