"""The summary of a run: what it found, on one screen.

`contents` puts the document together from `findings`, `table`, `intervals`, `remarks` and `verdict`. `layout` lays it
out for a terminal, a notebook and the report's page.
"""

import xarray as xr

from biasvar._report.summary.contents import size_of, summarise
from biasvar._report.summary.layout import as_text, templates
from biasvar._results.parts import whole
from biasvar._text.escaping import encodable

__all__ = ["Overview", "overview"]


class Overview:
    """A result's findings, bias², variance and verdict. It prints as text, and a notebook shows it with tables."""

    def __init__(self, result: xr.DataTree) -> None:
        self._title = f"{result.attrs['title'] or 'biasvar'}: {size_of(result)}"
        self._passages = summarise(result)

    def __repr__(self) -> str:
        return encodable(as_text(self._title, self._passages))

    def _repr_html_(self) -> str:
        return templates().get_template("notebook.html").render(title=self._title, passages=self._passages)


def overview(result: xr.DataTree) -> Overview:
    """Return the summary that `biasvar run` prints, as an object that prints and shows itself in a notebook."""
    return Overview(whole(result))
