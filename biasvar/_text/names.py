"""Names that several layers share, and that the command line needs before any heavy library is loaded."""

FIGURES = (
    "trace",
    "tradeoff",
    "dominance",
    "agreement",
    "dartboard",
    "fits",
    "pointwise",
    "training",
    "calibration",
    "coefficients",
    "filters",
    "conditioning",
    "constraint",
    "descent",
    "iterates",
    "selection",
    "optimism",
    "comparison",
    "losses",
    "metrics",
    "coverage",
    "zipper",
    "curves",
    "nested_loop",
)
FORMATS = ("png", "pdf", "svg")
# What `show` can keep of a figure.
PARTS = (
    "error",
    "bias2",
    "variance",
    "train",
    "noise",
    "baseline",
    "bound",
    "threshold",
    "theory",
    "simulation",
)
STYLES = ("paper", "slides")
REPORT_FILES = ("report.html", "tables.tex", "tables.md")
TABLE_FORMATS = ("markdown", "latex", "csv")
STATISTICS = ("mean", "median")
