"""A result's tables: those that a user asks for (`chosen`), and those of a report (`standard`).

Both lay metrics out with a `Crosstab`, which makes a `ReportTable`. The modules `plain`, `latex` and `html` only
typeset that, so every format holds the same numbers, marks and notes.
"""

from biasvar._report.tables.chosen import table
from biasvar._report.tables.html import table_to_html
from biasvar._report.tables.latex import to_latex
from biasvar._report.tables.plain import to_markdown
from biasvar._report.tables.standard import tables

__all__ = ["table", "table_to_html", "tables", "to_latex", "to_markdown"]
