"""`biasvar.report`: one HTML page, and its tables as LaTeX and Markdown.

The page has the summary, the slider, the figures, the tables and the methods, which are gathered here for its template.
A result of `assess` holds an answer of its own, which leads the page.
"""

import base64
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import xarray as xr

from biasvar._errors import InputError
from biasvar._plain_config import to_text
from biasvar._report.html import render
from biasvar._report.latex import to_latex
from biasvar._report.methods import methods
from biasvar._report.plain import to_markdown
from biasvar._report.slider import views
from biasvar._report.slider.pictures import SIDE
from biasvar._report.summary import size_of, summarise
from biasvar._report.summary.verdict import Verdict
from biasvar._report.tables.standard import tables
from biasvar._results.document import Passage, TextTable, stored_answer
from biasvar._results.files import OutputFiles
from biasvar._results.labels import Labels
from biasvar._results.parts import config, whole
from biasvar._text.names import REPORT_FILES
from biasvar.plots._saving import captioned, suitable

MAX_UNFOLDED_ROWS = 60  # of a table in the answer of `assess`
MAX_CHECKS = 10_000  # of one estimator and one verdict, which take about 2 MB

_CAPTIONS = {
    "trace": "One data set's coefficients along the path.",
    "tradeoff": "The error and its two parts.",
    "dominance": "Where ridge beats least squares.",
    "agreement": "The gap between simulation and theory.",
    "dartboard": "Estimates around the true coefficients.",
    "fits": "Fitted curves, their mean and the truth.",
    "pointwise": "Bias² and variance along x.",
    "training": "Training error against test error.",
    "coefficients": "Coefficient paths and their spread.",
    "calibration": "The true mean response against the predicted one, for the first fits.",
    "filters": "Filter factors, and variance by direction.",
    "conditioning": "The condition number against the penalty.",
    "constraint": "The loss, the constraint and the path.",
    "descent": "Gradient descent's distance from the ridge solution.",
    "iterates": "The steps of gradient descent on the contours of its loss.",
    "selection": "What is chosen from the data, beside the best choice.",
    "optimism": "The true error, the training error, and each estimate of the error.",
    "comparison": "The estimators against the baseline.",
    "losses": "The distribution of the loss.",
    "metrics": "The further metrics, with 95% intervals.",
    "coverage": "How often the intervals cover, beside their nominal level.",
    "zipper": "The stored intervals, ranked by their distance from the truth.",
    "curves": "Each estimator's prediction error, or its ratio to the baseline's, along a swept key.",
    "nested_loop": "Each estimator's prediction error, or its ratio to the baseline's, in every cell.",
}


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
    lead = [
        table for passage in stored_answer(result) for table in passage.tables
    ]  # the page has these among its prose
    for_paper = [table for table in found if not table.supplement]
    texts = _page(result, title, found, names), to_latex(lead + for_paper), to_markdown(title, lead + found)
    contents = {name: text.encode() for name, text in zip(REPORT_FILES, texts, strict=True)}
    return OutputFiles(folder).write(contents, overwrite)


def _page(result: xr.DataTree, title: str, tables: list[TextTable], figures: Sequence[str] | None) -> str:
    """Return the page with these figures, or for None with those that suit the study."""
    drawn, views_left_out = views(result)
    lead = _answer(result)
    pictures = {}
    for name in suitable(result) if figures is None else figures:
        content, notes = captioned(result, name, "svg")
        pictures[name] = name, base64.b64encode(content).decode(), f"{_CAPTIONS[name]} {notes}".rstrip()
    lead_figures = {each.figure: pictures.pop(each.figure) for each in lead if each.figure in pictures}
    return render(
        "report.html",
        title=title,
        lead=lead,
        lead_figures=lead_figures,
        size=size_of(result),
        summary=summarise(result),
        verdict=Verdict(result, Labels(result)),
        max_checks=MAX_CHECKS,
        views=drawn,
        views_left_out=views_left_out,
        side=SIDE,
        figures=list(pictures.values()),
        tables=tables,
        methods=methods(result),
        config=to_text(config(result)),
        versions=json.loads(result.attrs["versions"]),
        digests={name: table["sha256"] for name, table in json.loads(result.attrs["tables"]).items()},
    )


def _answer(result: xr.DataTree) -> list[Passage]:
    """Return the answer of `assess`, with its long tables folded. Any other result has none."""
    return [
        replace(
            passage,
            tables=[replace(each, folded=len(each.rows) > MAX_UNFOLDED_ROWS) for each in passage.tables],
        )
        for passage in stored_answer(result)
    ]
