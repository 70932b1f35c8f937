"""One function for each figure."""

from biasvar.plots._tradeoff import tradeoff

__all__ = ["tradeoff"]
