"""What a run found, in words: one `Answer`, which the terminal, a notebook and the report's page each show."""

import xarray as xr

from biasvar._report.summary.answer import Answer
from biasvar._report.summary.layout import to_text
from biasvar._results.parts import whole
from biasvar._text.escaping import encodable

__all__ = ["Overview", "overview"]


class Overview:
    """A result's verdict, findings and ranking. It prints as text, and a notebook shows it with tables."""

    def __init__(self, answer: Answer) -> None:
        self._answer = answer

    def __repr__(self) -> str:
        return encodable(to_text(self._answer))

    def _repr_html_(self) -> str:
        from biasvar._report.summary.layout import (
            for_notebook,  # late, so that the terminal does without Jinja
        )

        return for_notebook(self._answer)


def overview(result: xr.DataTree) -> Overview:
    """The summary that `biasvar run` prints, as an object that prints, and that shows itself in a notebook."""
    return Overview(Answer.of(whole(result)))
