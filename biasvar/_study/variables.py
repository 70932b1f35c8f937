"""One cell's share of a result: arrays with named dimensions, and evidence for the checks."""

from dataclasses import dataclass

from biasvar._checks.evidence import Evidence
from biasvar._schema import Array

# The dimension "path" becomes the estimator's own, or is dropped, when the cells are put together.
Variables = dict[str, tuple[tuple[str, ...], Array]]

NOTES = ("", "heavy tails", "infinite mean")
HEAVY_TAILS, INFINITE_MEAN = 1, 2


@dataclass(frozen=True)
class Summary:
    replicates: int
    variables: Variables
    evidence: list[Evidence]


def along_path(values: dict[str, Array], suffix: str = "") -> Variables:
    return {name + suffix: (("path",), array) for name, array in values.items()}


def with_errors(estimates: dict[str, tuple[Array, Array]], suffix: str = "") -> Variables:
    values, errors = ({name: pair[index] for name, pair in estimates.items()} for index in (0, 1))
    return along_path(values, suffix) | along_path(errors, f"{suffix}_mcse")
