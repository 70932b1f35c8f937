"""A run's warnings, from its plan and from its results.

Each cell gives its own, and one is left for each estimator and kind, however many cells have it.
"""

from collections.abc import Iterable

import numpy as np

from biasvar._data import Problem
from biasvar._errors import BiasvarWarning, GridEdgeWarning
from biasvar._metrics.subject import Subject
from biasvar._simulate.collect import EstimatorResult
from biasvar._simulate.plan import Plan
from biasvar._simulate.precision import Precise
from biasvar._simulate.schedule import CellState
from biasvar._tables import cautions

OFTEN_ON_EDGE = 0.2
ON_EDGE = "edge"
# What the warning says of cells that end in these ways.
SHORTFALLS = {
    Precise.NOT_YET: "the cap on replicates was hit before the precision was reached,",
    Precise.OUT_OF_REACH: (
        "the precision was not reached, because the error that is left comes from the test points, and more "
        "replicates would not reduce it. Use more points, with test: {size: K}, or ask for less precision. "
        "That is so"
    ),
}

CellWarnings = dict[tuple[str, str], str]  # from an estimator and a kind of warning to its text


def before_run(plan: Plan) -> list[BiasvarWarning]:
    """Return the warnings that need no draws: about data files, problems and estimators."""
    tables = (cell.settings.design.table() for cell in plan.cells)
    texts = dict.fromkeys(text for table in tables if table for text in cautions(table))
    by_cell = []
    for cell in plan.cells:
        with plan.study.locating(cell.levels):
            by_cell.append((cell.name, _from_settings(cell.problem, cell.subjects)))
    return [BiasvarWarning(f"design: {text}") for text in texts] + _once_for_all_cells(by_cell)


def after_run(cells: list[CellState]) -> list[BiasvarWarning]:
    """Return the warnings about the estimators' fits, and about cells that missed the config's `precision`."""
    by_cell = []
    for cell in cells:
        texts: CellWarnings = {}
        for name, result in cell.results.items():
            texts |= _from_fits(name, result)
        by_cell.append((cell.plan.name, texts))
    found = _once_for_all_cells(by_cell)
    for outcome, text in SHORTFALLS.items():
        if names := [cell.plan.name or "the only cell" for cell in cells if cell.precise is outcome]:
            found.append(BiasvarWarning(f"{text} in: {'; '.join(names)}"))
    return found


def _once_for_all_cells(cells: Iterable[tuple[str, CellWarnings]]) -> list[BiasvarWarning]:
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


def _from_fits(name: str, result: EstimatorResult) -> CellWarnings:
    """Return the warnings about one estimator's result: failed fits, metrics without a value, and a grid too narrow."""
    found: CellWarnings = {}
    values, replicates = {key: each.values for key, each in result.variables.items()}, result.replicates
    if failed := values["failed"].max():
        bound = "up to " if values["failed"].min() < failed else ""  # along a path
        found[name, "failed"] = (
            f"{bound}{failed:,} of {replicates:,} fits failed; first: {values['first_error']}"
        )
    if warning := str(values["first_warning"]):
        found[name, "warned"] = f"while fitting: {warning}"
    for metric, error in result.metric_errors.items():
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


def _from_settings(problem: Problem, subjects: list[Subject]) -> CellWarnings:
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
