"""A result's tables. One layout (`crosstab`) makes one model (`ReportTable`), which each format only typesets."""

from biasvar._report.tables.chosen import table
from biasvar._report.tables.html import table_to_html
from biasvar._report.tables.latex import to_latex
from biasvar._report.tables.plain import to_markdown
from biasvar._report.tables.standard import tables

__all__ = ["table", "table_to_html", "tables", "to_latex", "to_markdown"]
