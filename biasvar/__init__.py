"""Monte Carlo studies of bias and variance, checked against exact theory."""

import importlib
from typing import TYPE_CHECKING, Any

from biasvar._errors import BiasvarWarning, InputError, RunError
from biasvar._version import __version__

if TYPE_CHECKING:
    from biasvar import plots, testing, theory
    from biasvar._assess import assess
    from biasvar._config import Experiment
    from biasvar._report.page import report
    from biasvar._report.summary import overview
    from biasvar._report.tables.chosen import table
    from biasvar._results.frames import replicates, summary, verdicts
    from biasvar._results.netcdf import load
    from biasvar._run import run
    from biasvar._simulate.draw import draw

__all__ = [
    "BiasvarWarning",
    "Experiment",
    "InputError",
    "RunError",
    "__version__",
    "assess",
    "draw",
    "load",
    "overview",
    "plots",
    "replicates",
    "report",
    "run",
    "summary",
    "table",
    "testing",
    "theory",
    "verdicts",
]

# Loaded on first use, so that `biasvar --help` and worker processes start quickly.
_HOMES = {
    "Experiment": "_config",
    "assess": "_assess",
    "draw": "_simulate.draw",
    "load": "_results.netcdf",
    "overview": "_report.summary",
    "replicates": "_results.frames",
    "report": "_report.page",
    "run": "_run",
    "summary": "_results.frames",
    "table": "_report.tables.chosen",
    "verdicts": "_results.frames",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"biasvar.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"biasvar.{name}")
    raise AttributeError(f"module 'biasvar' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
