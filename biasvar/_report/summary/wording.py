"""Pieces of sentences that hold labels, which the summary, the tables and the methods share."""

from collections.abc import Sequence

from biasvar._results.labels import Label

NAMED = 4  # in one list, beyond which the rest are counted


def listed(labels: Sequence[Label]) -> Label:
    """Return a list such as 'a, b and c', or 'a, b, c and 5 others'."""
    if len(labels) > NAMED:
        labels = [*labels[: NAMED - 1], Label.of(f"{len(labels) - NAMED + 1:,} others")]
    return all_listed(labels)


def all_listed(labels: Sequence[Label], conjunction: str = "and") -> Label:
    """Return a list such as 'a, b and c', however long."""
    return Label.join([Label.join(labels[:-1]), *labels[-1:]], f" {conjunction} ")


def share_of(count: int, total: int, noun: str) -> str:
    """Return words such as '3 of the 8 cells', 'all 8 cells' or 'the only cell'."""
    if count < total:
        return f"{count:,} of the {total:,} {noun}s"
    return {1: f"the only {noun}", 2: f"both {noun}s"}.get(total, f"all {total:,} {noun}s")


def with_aside(label: Label, aside: Label) -> Label:
    """Return the label with the aside in brackets, unless that is empty."""
    return Label.of(label, " (", aside, ")") if aside else label


def on_an_edge(estimators: Sequence[Label]) -> Label:
    """Return the sentence for estimators whose best point is an end of the user's grid."""
    return (
        "For "
        + listed(estimators)
        + ", the best value is on the edge of the grid: a wider grid may do better."
    )
