"""The run's warnings: one for each estimator and kind of trouble, however many cells have it."""

from collections.abc import Iterable

import numpy as np

from biasvar._errors import BiasvarWarning, GridEdgeWarning
from biasvar._simulate.collect import Share
from biasvar._simulate.prepare import Lineup

OFTEN_ON_EDGE = 0.2
ON_EDGE = "edge"

Troubles = dict[tuple[str, str], str]  # from an estimator and a kind of trouble to its description


def once_for_all_cells(cells: Iterable[tuple[str, Troubles]]) -> list[BiasvarWarning]:
    """Each trouble as the first cell describes it, given all cells in order and by name."""
    found: dict[tuple[str, str], list[tuple[int, str, str]]] = {}
    for index, (cell, troubles) in enumerate(cells):
        for key, text in troubles.items():
            found.setdefault(key, []).append((index, cell, text))
    warnings = []
    for (estimator, kind), places in found.items():
        index, cell, text = places[0]
        where = f" (in {len(places)} cell(s), first {cell})" if cell else ""
        category = GridEdgeWarning if kind == ON_EDGE else BiasvarWarning
        warning = category(f"{estimator}: {text}{where}")
        warning.source = {
            "estimator": estimator,
            "kind": kind,
            "text": text,
            "first_cell": index,
            "cells": len(places),
        }
        warnings.append(warning)
    return warnings


def as_attributes(warnings: list[BiasvarWarning]) -> dict[str, object]:
    """What a result stores of them."""
    sources = {str(warning): warning.source for warning in warnings if warning.source}
    return {"warnings": list(map(str, warnings)), "warning_sources": sources}


def troubles_in(shares: dict[str, Share]) -> Troubles:
    found: Troubles = {}
    for name, share in shares.items():
        values = {key: variable.values for key, variable in share.variables.items()}
        if failed := values["failed"].max():
            found[name, "failed"] = (
                f"up to {failed:,} of {share.replicates:,} fits failed; first: {values['first_error']}"
            )
        if warning := str(values["first_warning"]):
            found[name, "warned"] = f"while fitting: {warning}"
        for metric, error in share.metric_errors.items():
            count = values[f"{metric}_failed"].max()
            found[name, f"metric {metric}"] = (
                f"the metric {metric} has no value in up to {count:,} of {share.replicates:,} replicates; "
                f"first: {error}"
            )
        if (on_edge := values.get("edge_open", np.zeros(()))) > OFTEN_ON_EDGE:
            ends = f"{values['edge_low']:.0%} lowest, {values['edge_high']:.0%} highest"
            found[name, ON_EDGE] = (
                f"{min(on_edge, 1):.0%} of the choices fell on the edge of the grid ({ends}); consider widening it"
            )
    return found


# Warnings that can be given before a cell runs, from its problem and its estimators.


def troubles_ahead(lineup: Lineup) -> Troubles:
    found = {("noise", f"draws {index}"): text for index, text in enumerate(lineup.problem.warnings)}
    for name, entrant in lineup.listed.items():
        found |= {(name, str(index)): text for index, text in enumerate(entrant.prepared.warnings)}
        if entrant.prepared.intercept and (drowned := entrant.designs.drowned_columns):
            found[name, "offset"] = (
                f"column {drowned[0] + 1} varies by less than 1e-15 of its size, so the fits and the exact values "
                "take it for a constant. If it is none, subtract its offset"
            )
    return found | _unlike_coefficients(lineup)


def _unlike_coefficients(lineup: Lineup) -> Troubles:
    """A free intercept takes the place of a constant feature, which the other estimators count as a coefficient."""
    problem = lineup.problem
    prepared_estimators = {
        name: each.prepared
        for name, each in lineup.listed.items()
        if each.problem is problem and each.prepared.has_coefficients
    }
    counting = [name for name, prepared in prepared_estimators.items() if not prepared.intercept]
    if problem.constant is None or problem.facts.truth.theta is None or not counting:
        return {}
    warning = (
        f"its free intercept replaces the constant feature, which {counting[0]} counts as a coefficient, so their "
        "coefficient errors cannot be compared. Compare their prediction errors, or give both a free intercept"
    )
    return {
        (name, "constant"): warning for name, prepared in prepared_estimators.items() if prepared.intercept
    }
