"""A run's warnings, from its plan and from its results.

Each cell gives its own, and `once_for_all_cells` leaves one for each estimator and kind, however many cells have it.
"""

from collections.abc import Iterable

import numpy as np

from biasvar._data import Problem
from biasvar._errors import BiasvarWarning, GridEdgeWarning
from biasvar._metrics.subject import Subject
from biasvar._results.variables import Variables

OFTEN_ON_EDGE = 0.2
ON_EDGE = "edge"

CellWarnings = dict[tuple[str, str], str]  # from an estimator and a kind of warning to its text


def once_for_all_cells(cells: Iterable[tuple[str, CellWarnings]]) -> list[BiasvarWarning]:
    """Return each warning in the words of the first cell that has it. The cells come in order, with their names."""
    found: dict[tuple[str, str], list[tuple[int, str, str]]] = {}
    for index, (cell, texts) in enumerate(cells):
        for key, text in texts.items():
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
    """Return what a result stores of its warnings."""
    sources = {str(warning): warning.source for warning in warnings if warning.source}
    return {"warnings": list(map(str, warnings)), "warning_sources": sources}


def warnings_from_fits(
    name: str, variables: Variables, replicates: int, metric_errors: dict[str, str]
) -> CellWarnings:
    """Return the warnings about one estimator's result: failed fits, metrics without a value, and a grid too narrow."""
    found: CellWarnings = {}
    values = {key: variable.values for key, variable in variables.items()}
    if failed := values["failed"].max():
        bound = "up to " if values["failed"].min() < failed else ""  # along a path
        found[name, "failed"] = (
            f"{bound}{failed:,} of {replicates:,} fits failed; first: {values['first_error']}"
        )
    if warning := str(values["first_warning"]):
        found[name, "warned"] = f"while fitting: {warning}"
    for metric, error in metric_errors.items():
        count = values[f"{metric}_failed"].max()
        found[name, f"metric {metric}"] = (
            f"the metric {metric} has no value in up to {count:,} of {replicates:,} replicates; first: {error}"
        )
    if (on_edge := values.get("edge_open", np.zeros(()))) > OFTEN_ON_EDGE:
        ends = f"{values['edge_low']:.0%} lowest, {values['edge_high']:.0%} highest"
        found[name, ON_EDGE] = (
            f"{min(on_edge, 1):.0%} of the choices fell on the edge of the grid ({ends}); consider widening it"
        )
    return found


def warnings_before_run(problem: Problem, subjects: list[Subject]) -> CellWarnings:
    """Return the warnings that a cell's problem and estimators call for, whatever the draws."""
    found = {(section, "draws 0"): text for section, text in problem.family.warnings().items()}
    for subject in subjects:
        name = subject.name
        found |= {(name, str(index)): text for index, text in enumerate(subject.prepared.warnings)}
        if subject.prepared.intercept and (drowned := subject.designs.drowned_columns):
            found[name, "offset"] = (
                f"column {drowned[0] + 1} varies by less than 1e-15 of its size, so the fits and the exact values "
                "take it for a constant. If it is none, subtract its offset"
            )
    return found | _unlike_coefficients(problem, subjects)


def _unlike_coefficients(problem: Problem, subjects: list[Subject]) -> CellWarnings:
    """Warn if a free intercept replaces a constant feature that other estimators count as a coefficient."""
    prepared_estimators = {
        each.name: each.prepared
        for each in subjects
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
