"""Names that several layers share, and that the command line needs before any heavy library is loaded."""

from typing import Literal

FIGURES = (
    "tradeoff",
    "dominance",
    "agreement",
    "dartboard",
    "fits",
    "pointwise",
    "coefficients",
    "filters",
    "constraint",
    "descent",
    "selection",
    "comparison",
    "losses",
)
FORMATS = ("png", "pdf", "svg")
REPORT_FILES = ("report.html", "tables.tex", "tables.md")

Metric = Literal[
    "bias2",
    "variance",
    "mse",
    "pred_bias2",
    "pred_variance",
    "pred_error",
    "train_error",
    "norm2",
    "mse_diff",
    "pred_error_diff",
]
