"""Notice a row that sums up the others. As an observation, it would dominate any fit."""

import re

import numpy as np

from biasvar._tables.columns import Column
from biasvar._tables.grid import quote
from biasvar._tables.layout import Layout

_TOTAL = re.compile(
    r"(grand |sub-? ?)?(totals?|totale|totaal|totalt|sum|summe|suma|soma|somme|summa)( général| general)?"
    r"|gesamt(summe|ergebnis)?|insgesamt|итого|合计|合計"
)
_STATISTIC = re.compile(r"mean|average|avg|median|std|sd|mittelwert|durchschnitt|moyenne|media|promedio")
_CLOSING_ROWS = 5
_FEWEST_TERMS = 4  # below this, a row is too often the sum of the others by chance
_ROUNDING = 1e-3
_FIX = "Delete it: every row under the header counts as an observation."


def refuse_totals(layout: Layout, columns: list[Column]) -> None:
    body = layout.body
    for column in columns:
        if column.word_rows and (row := _labelled_row(body.texts(column.position), column)) is not None:
            label = quote(body.cells[row, column.position])
            raise body.fault(
                row, f"{label} marks a row of totals or averages. {_FIX} If it is one, rename it."
            )
    numeric = [column for column in columns if column.is_numeric]
    for row in (len(body) - 1, 0):
        if len(body) > _FEWEST_TERMS and _sums_the_others(row, numeric):
            raise body.fault(row, f"its numbers are the sums of the other rows, like a row of totals. {_FIX}")


def _labelled_row(texts: list[str], column: Column) -> int | None:
    """A label counts if it is unique: `total` and `average` may also be levels of a category."""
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


def _sums_the_others(row: int, columns: list[Column]) -> bool:
    filled = sums = telling = 0
    for column in columns:
        value, others = column.values[row], np.delete(column.values, row)
        if np.isnan(value):
            continue
        filled += 1
        with np.errstate(over="ignore", invalid="ignore"):
            if abs(np.nansum(others) - value) <= _ROUNDING * abs(value):
                sums += 1
                # Among zeros and ones, or in a balanced design, a row equals the sum by design.
                telling += value != 0 and value not in others
    if row == 0:
        return telling >= 2 and sums == filled
    return (telling >= 2 and 2 * sums >= filled) or (telling == 1 and filled == 1)
