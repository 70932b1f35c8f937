"""What a reader must know before the advice: signs that it is for the wrong model or the wrong rows."""

import shlex

import xarray as xr

from biasvar._assess.fit import TableFit
from biasvar._assess.numerals import joined, number
from biasvar._assess.omitted import Omitted
from biasvar._reading.findings import check_lines
from biasvar._tables import Table
from biasvar._typeset.phrases import counted

MANY_ROWS = 0.2  # as a share of those that were read
MOST_EXCLUDED = 10


def cautions(result: xr.DataTree, table: Table, fit: TableFit, omitted: list[Omitted]) -> list[str]:
    found = [_failed_checks(result), _lost_rows(table), _categories(fit, omitted), _missing_codes(table)]
    return [text for text in found if text]


def _failed_checks(result: xr.DataTree) -> str:
    if not (failed := check_lines(result, "fail", 3)):
        return ""
    return f"Do not rely on these numbers: the simulation disagrees with exact theory. {'; '.join(failed)}"


def _lost_rows(table: Table) -> str:
    if table.dropped_rows < MANY_ROWS * table.rows_read:
        return ""
    text = f"Only {table.rows_kept:,} of {table.rows_read:,} rows are used, because the others lack a value"
    costly = table.costly_inputs
    if culprits := [*costly, *(gap for gap in table.gaps if gap.is_response)]:
        culprits.sort(key=lambda gap: -gap.missing)
        text += f": {joined(f'{gap.column} lacks {gap.missing:,}' for gap in culprits)}"
    text += ". The rows that are left may not be typical."
    if costly:
        names = [gap.column for gap in costly]
        fix = (
            f"--exclude {shlex.join(names)}"
            if len(names) <= MOST_EXCLUDED
            else "those inputs under --exclude"
        )
        text += f" To keep {costly[-1].rows_without:,} rows, run again with {fix} (in Python, exclude=)."
    return text


def _categories(fit: TableFit, omitted: list[Omitted]) -> str:
    if not (mattering := [each for each in omitted if each.matters]):
        return ""
    singles = sorted((each for each in mattering if len(each.columns) == 1), key=lambda each: each.sigma)
    names = [each.columns[0] for each in singles] or list(mattering[0].columns)
    strongest = (singles or mattering)[0]
    subject = f"category {names[0]} is" if len(names) == 1 else f"categories {joined(names)} are"
    adding = "adding them" if not singles else "adding it" if len(names) == 1 else f"adding {names[0]} alone"
    return (
        f"The {subject} left out, and that matters: {adding} lowers the noise from "
        f"σ = {number(fit.sigmas[0], 3)} to σ = {number(strongest.sigma, 3)}. The advice below is for the model "
        'without categories, so run again with --categories code (in Python, categories="code").'
    )


def _missing_codes(table: Table) -> str:
    if not (codes := table.missing_codes):
        return ""
    places = joined(f"{each.value:.15g} in {each.column} ({counted(each.count, 'row')})" for each in codes)
    values = " ".join(dict.fromkeys(f"{each.value:.15g}" for each in codes))
    return (
        f"What looks like a code for a missing value is used as a number: {places}. If it is one, run again with "
        f'--na-values {values} --missing drop (in Python, na_values= and missing="drop"). '
        "That holds for every column."
    )
