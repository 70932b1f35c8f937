"""Putting the finished cells together as one `xarray.DataTree`, which is what `biasvar.run` returns.

Each variable is stacked along the swept keys. The verdicts are given here too, since the chance of a false alarm is
shared among the checks of all cells.
"""

import functools
import importlib.metadata
import json
import math
import platform
import sys
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from biasvar._checks.registry import CHECKS
from biasvar._checks.verdicts import Tested, judge, settling
from biasvar._config import Study
from biasvar._config.settings import Checks
from biasvar._errors import BiasvarWarning
from biasvar._estimators import Estimator
from biasvar._results.parts import layout
from biasvar._results.variables import (
    POINT,
    MetricInfo,
    Variable,
    Variables,
    along_path,
    parameter_of,
    scalars,
)
from biasvar._schema import Array
from biasvar._simulate.collect import problem_variables
from biasvar._simulate.precision import Precise
from biasvar._simulate.schedule import CellState
from biasvar._text.formula import Tex, formula
from biasvar._variables import possible_metrics
from biasvar._version import FORMAT_VERSION, __version__

_LIBRARIES = ("numpy", "scipy", "xarray", "loky", "matplotlib")
# Copies of the design, which no metric needs and `biasvar.draw` gives again.
DESIGN_COPIES = ("phi", "sample_phi", "inputs")
MAX_PADDING_BYTES = 200e6


def label_attributes(name: str, spec: Estimator, by_oracle: bool) -> dict[str, str]:
    """Return an estimator's label as attributes. No analyst can tune by the oracle, so the label says if it does."""
    plain = formula(spec.label.tex).plain if isinstance(spec.label, Tex) else spec.label or name
    remark = " (oracle)" if by_oracle and "oracle" not in plain.lower() else ""
    attributes = {"label": plain + remark}
    if isinstance(spec.label, Tex):
        attributes["label_pieces"] = json.dumps([spec.label.dump(), remark])
    return attributes


def stacked(cells: list[Variables], sweep: dict[str, Array]) -> xr.Dataset:
    """Return one array for each variable. Where cells differ in a size or lack the variable, NaN fills in."""
    columns = {name: [cell.get(name) for cell in cells] for name in sorted(set[str]().union(*cells))}
    dims_of = {name: variable.dims for cell in cells for name, variable in cell.items()}
    sizes = _largest_sizes(cells)
    arrays, levels = {}, tuple(map(len, sweep.values()))
    for name, column in columns.items():
        dims = dims_of[name]
        shape = tuple(sizes[dim] for dim in dims)
        values = _joined([each.values if each else None for each in column], shape)
        arrays[name] = as_it_is((*sweep, *dims), values.reshape(levels + shape))
    return xr.Dataset(
        arrays, coords={dim: np.arange(sizes[dim]) for dim in ("coef", "coef2") if dim in sizes}
    )


def _largest_sizes(cells: list[Variables]) -> dict[str, int]:
    """Return the length of each dimension in the cell where it is longest."""
    sizes: dict[str, int] = {}
    for dims, shape in {(each.dims, each.values.shape) for cell in cells for each in cell.values()}:
        for dim, size in zip(dims, shape, strict=True):
            sizes[dim] = max(size, sizes.get(dim, 0))
    return sizes


def as_it_is(dims: tuple[str, ...], values: Array) -> xr.Variable:
    """Return a variable made without xarray's search for dates among its texts, which copies each of them twice."""
    return xr.Variable(dims, values, fastpath=True)


def _joined(parts: list[Array | None], shape: tuple[int, ...]) -> Array:
    """Return the parts along a new first axis, each padded to `shape` with NaN or empty text."""
    is_text = any(part is not None and part.dtype.kind == "U" for part in parts)
    if all(part is not None and part.shape == shape for part in parts):
        return np.array(parts).astype(object) if is_text else np.array(parts)
    values = np.full((len(parts), *shape), "" if is_text else np.nan, dtype=object if is_text else float)
    for index, part in enumerate(parts):
        if part is not None:
            corner: tuple[Any, ...] = (index, *map(slice, part.shape), ...)
            values[corner] = part
    return values


def problem_group(cells: list[CellState]) -> tuple[list[Variables], list[BiasvarWarning]]:
    """Return each cell's variables of `/problem`, and a warning if copies of the design are not worth their padding."""
    problems = [problem_variables(cell.plan, cell.results.values()) for cell in cells]
    for cell, variables in zip(cells, problems, strict=True):
        if cell.precise:
            variables |= scalars({"precision_reached": int(cell.precise is Precise.REACHED)})
    sizes, wasted = _largest_sizes(problems), {}
    for name in DESIGN_COPIES:
        if copies := [variables[name] for variables in problems if name in variables]:
            padded = len(cells) * math.prod(sizes[dim] for dim in copies[0].dims)
            if (padding := 8 * (padded - sum(each.values.size for each in copies))) > MAX_PADDING_BYTES:
                wasted[name] = padding
    if not wasted:
        return problems, []
    warning = BiasvarWarning(
        f"the result leaves out {' and '.join(f'`{name}`' for name in wasted)}, because padding every cell's design "
        f"to the largest would waste {sum(wasted.values()) / 1e6:,.0f} MB. "
        "biasvar.draw(config, cell=...) gives any cell's design."
    )
    return [{name: each[name] for name in each if name not in wasted} for each in problems], [warning]


def result_tree(
    study: Study, cells: list[CellState], problems: list[Variables], attributes: dict[str, Any]
) -> xr.DataTree:
    """Return the whole result. `problems` comes from `problem_group`, and `attributes` are stored as JSON."""
    settings = study.cells[0].settings
    sweep = {factor.key: np.array(list(factor.levels)) for factor in study.factors}
    described = attributes | {
        "versions": _versions(cells),
        "tables": _data_files(study),
        "metrics": [asdict(info) for info in _metrics(cells)],
        "checks": [asdict(check.info) for check in CHECKS],
    }
    attrs = {
        "format": "biasvar",
        "format_version": FORMAT_VERSION,
        "title": settings.title or "",
        "baseline": study.baseline or "",
        "main_loss": _main_loss(cells),
    }
    attrs |= {name: json.dumps(value, ensure_ascii=False) for name, value in described.items()}
    groups = {
        "/": xr.Dataset(coords=sweep, attrs=attrs),
        "problem": stacked(problems, sweep),
        "estimators": xr.Dataset(),
    }
    for name, spec in settings.estimators.items():
        tuned = (cell.plan.estimators[name].subject.prepared.candidates for cell in cells)
        by_oracle = any(each and each.by_oracle for each in tuned)
        groups[f"estimators/{name}"] = _estimator(name, cells, sweep).assign_attrs(
            kind=spec.kind, **label_attributes(name, spec, by_oracle)
        )
    groups["checks"] = _checks(cells, settings.checks)
    result = xr.DataTree.from_dict(groups)
    result.attrs["layout"] = layout(result)
    return result


def _main_loss(cells: list[CellState]) -> str:
    """Return the first of the losses that every estimator has. A data function may give no test rows, and no θ₀."""
    results = [result.variables for cell in cells for result in cell.results.values()]
    if all("log_loss" in each for each in results):
        if not any(np.isinf(each["log_loss"].values).any() for each in results):
            return "log_loss"
        # Beside fits that can be certain, a finite log loss only shows that none of these replicates happened to be.
        if all("error_rate" in each for each in results):
            return "error_rate"
    if all(cell.plan.problem.is_tested for cell in cells):
        return "pred_error"
    return "mse" if all("mse" in each for each in results) else "train_error"


def _versions(cells: list[CellState]) -> dict[str, str]:
    versions = {"biasvar": __version__, "python": platform.python_version()}
    versions |= _library_versions()
    outside_code = any(subject.prepared.is_outside for subject in cells[0].plan.subjects)
    if outside_code and "sklearn" in sys.modules:
        versions["scikit-learn"] = sys.modules["sklearn"].__version__
    return versions


@functools.cache
def _library_versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in _LIBRARIES}


def _data_files(study: Study) -> dict[str, Any]:
    designs = (cell.settings.design for cell in study.cells)
    return {name: source for design in designs for name, source in design.sources().items()}


def _metrics(cells: list[CellState]) -> list[MetricInfo]:
    """Return the metrics that any estimator has in any cell, in the order of the tables."""
    possible, present = dict[str, MetricInfo](), set[str]()
    for cell in cells:
        for name, result in cell.results.items():
            possible |= {
                metric.name: metric.info for metric in possible_metrics(cell.plan.estimators[name].subject)
            }
            present.update(result.variables)
    return [info for name, info in possible.items() if name in present]


def _estimator(name: str, cells: list[CellState], sweep: dict[str, Array]) -> xr.Dataset:
    """Return one estimator's group. A path that all cells share is a dimension; otherwise that is `point`."""
    subjects = [cell.plan.estimators[name].subject for cell in cells]
    paths = [next(iter(subject.prepared.path.items()), ("", np.full(1, np.nan))) for subject in subjects]
    parameter, values = paths[0]
    shared = parameter != POINT and all(
        key == parameter and (not key or np.array_equal(each, values)) for key, each in paths
    )
    by_cell = []
    for cell, subject, (_, path) in zip(cells, subjects, paths, strict=True):
        variables = _first_samples(cell.results[name].variables, subject.detail.samples)
        variables |= along_path({key: each for key, each in subject.prepared.path.items() if key != POINT})
        if not shared:
            variables |= scalars({"parameter": parameter_of(subject.prepared.path)}) | along_path(
                {"value": path}
            )
        by_cell.append(variables)
    data = stacked(by_cell, sweep).set_coords(
        {key for subject in subjects for key in subject.prepared.path} - {POINT}
    )
    if not shared:
        data = data.set_coords(["parameter", "value"]).rename_dims(path="point")
        data = data.assign_coords(point=np.arange(data.sizes["point"]))
    elif parameter:
        labels = values.astype(object) if values.dtype.kind == "U" else values
        data = data.drop_vars(parameter).rename_dims(path=parameter).assign_coords({parameter: labels})
    else:
        data = data.squeeze("path")
    # A constant feature that the free intercept replaces is no coefficient.
    freed = {subject.problem.constant if subject.prepared.intercept else None for subject in subjects}
    if len(freed) == 1 and (constant := freed.pop()):
        data = data.drop_sel({dim: constant.column for dim in ("coef", "coef2") if dim in data.dims})
    return data.assign_attrs(
        path_dimension=parameter if shared else "point", intercept=int(subjects[0].prepared.intercept)
    )


def _first_samples(variables: Variables, count: int) -> Variables:
    """Return the variables cut to `count` samples, since stored work may hold more than this run keeps."""
    return variables | {
        name: Variable(dims, values[:count])
        for name, (dims, values) in variables.items()
        if dims and dims[0] == "sample"
    }


def _checks(cells: list[CellState], checks: Checks) -> xr.Dataset:
    """Return the `/checks` group, with a row and a verdict for each piece of evidence."""
    looks = max(len(cell.plan.stopping_points) for cell in cells)
    tested = [
        Tested(
            subject=cell.plan.estimators[name].subject, replicates=result.replicates, evidence=result.evidence
        )
        for cell in cells
        for name, result in cell.results.items()
    ]
    rows, lengths = [row for each in tested for row in each.evidence], [len(each.evidence) for each in tested]
    with np.errstate(all="ignore"):
        verdicts = judge(rows, checks.false_alarm, checks.resolution, looks)
        remedy = settling(tested, verdicts, checks.resolution)
    texts = {
        "estimator": [each.subject.name for each in tested for _ in each.evidence],
        "check": [row.check for row in rows],
        "verdict": verdicts.verdict,
        "detail": verdicts.detail,
    }
    columns = {name: np.array(values, dtype=object) for name, values in texts.items()} | {
        "cell": np.repeat([index for index, cell in enumerate(cells) for _ in cell.results], lengths),
        "point": np.array([row.point for row in rows]),
        "p_value": verdicts.columns.p_value,
        "z": verdicts.z,
        "resolution": verdicts.resolution,
        "wants_replicates": remedy.rows.astype(np.int8),
    }
    attrs = {"false_alarm": checks.false_alarm, "required_resolution": checks.resolution, "looks": looks}
    attrs |= {"level": verdicts.level, "critical_z": float(-special.ndtri(verdicts.level / 2))}
    attrs |= {"settling_replicates": remedy.replicates, "settling_subsample": remedy.subsample}
    return xr.Dataset({name: as_it_is(("row",), values) for name, values in columns.items()}, attrs=attrs)
