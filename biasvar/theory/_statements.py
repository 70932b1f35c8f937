"""Exact values that follow from an estimator's statements. Each kind registers its mathematics in its own file."""

from functools import singledispatch
from typing import TYPE_CHECKING

from biasvar._claims import Claim, Facts, Statement
from biasvar._results.variables import Note
from biasvar._schema import Array

if TYPE_CHECKING:
    from biasvar.theory._theory import Theory


@singledispatch
def values_of(statement: Statement, claim: Claim | None, theory: "Theory") -> dict[str, Array]:
    """By metric, as (path, …), with NaN where theory is silent. `claim` is the estimator's affine one, if any."""
    return {}


@singledispatch
def note_of(statement: Statement, facts: Facts) -> Note | Array:
    """What the statement implies for the tails of the losses: one note, or one for each path value."""
    return Note.NONE
