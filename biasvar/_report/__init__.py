"""The report of a result: one HTML page, and its tables as LaTeX and Markdown."""

import os
from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from biasvar._errors import InputError
from biasvar._files import OutputFiles
from biasvar._names import REPORT_FILES
from biasvar._report.page import leading_tables, to_html
from biasvar._report.tables import tables, to_latex, to_markdown
from biasvar._results.parts import whole

__all__ = ["report"]


def report(
    result: xr.DataTree,
    output: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    figures: bool | Sequence[str] | None = None,
) -> list[Path]:
    """Write `report.html`, `tables.tex` and `tables.md` into the folder `output`, and return their paths.

    The page is one file that needs no network. All three are made from the result alone.
    A file of one of these names that is your own, or that you have edited, is replaced only with `overwrite`.
    `figures` names those on the page. By default they are all that suit, and False is none.
    """
    result = whole(result)
    folder = Path(output)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder for {', '.join(REPORT_FILES)}.")
    title = result.attrs["title"] or "A study of bias and variance"
    found = tables(result)
    names = None if figures is None or figures is True else list(figures or ())
    lead = leading_tables(result)  # the page has these among its prose
    for_paper = [table for table in found if not table.supplement]
    texts = to_html(result, title, found, names), to_latex(lead + for_paper), to_markdown(title, lead + found)
    contents = {name: text.encode() for name, text in zip(REPORT_FILES, texts, strict=True)}
    return OutputFiles(folder).write(contents, overwrite)
