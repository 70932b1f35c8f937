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
        "metrics": [vars(info) for info in _metrics(cells)],
        "checks": [vars(check.info) for check in CHECKS],
    }
    attrs = {
        "format": "biasvar",
        "format_version": FORMAT_VERSION,
        "title": settings.title or "",
        "baseline": study.baseline or "",
        "main_loss": _main_loss(cells),
    }
    attrs |= {name: json.dumps(value, ensure_ascii=False) for name, value in described.items()}
    problem = _stacked(problems, sweep)
    groups = {"problem": _dataset(problem, _coefficient_numbers(problem), {}), "estimators": xr.Dataset()}
    for name, spec in settings.estimators.items():
        groups[f"estimators/{name}"] = _estimator(name, spec, cells, sweep)
    groups["checks"] = _checks(cells, settings.checks)
    result = xr.DataTree.from_dict({"/": xr.Dataset(coords=sweep, attrs=attrs), **groups})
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
    # Most cells give an estimator the same variables, and one of those cells can speak for all.
    subjects = {
        (name, frozenset(result.variables)): cell.plan.estimators[name].subject
        for cell in cells
        for name, result in cell.results.items()
    }
    possible = {
        metric.name: metric.info for subject in subjects.values() for metric in possible_metrics(subject)
    }
    return [info for name, info in possible.items() if any(name in present for _, present in subjects)]


def _estimator(name: str, spec: Estimator, cells: list[CellState], sweep: dict[str, Array]) -> xr.Dataset:
    """Return one estimator's group. A path that all cells share is a dimension; otherwise that is `point`."""
    subjects = [cell.plan.estimators[name].subject for cell in cells]
    # The first key of a path is its parameter, and any others are the same points in other units.
    paths = [next(iter(subject.prepared.path.items()), ("", np.full(1, np.nan))) for subject in subjects]
    parameter, values = paths[0]
    shared = parameter != POINT and all(
        key == parameter and (not key or np.array_equal(each, values)) for key, each in paths
    )
    by_cell, labels = [], set[str]()
    for cell, subject, (_, path) in zip(cells, subjects, paths, strict=True):
        own = along_path({key: each for key, each in subject.prepared.path.items() if key != POINT})
        if not shared:
            own |= scalars({"parameter": parameter_of(subject.prepared.path)}) | along_path({"value": path})
        labels.update(own)
        by_cell.append(_first_samples(cell.results[name].variables, subject.detail.samples) | own)

    dimension = parameter if shared else POINT
    data = {key: _with_path_named(each, dimension) for key, each in _stacked(by_cell, sweep).items()}
    coords = _coefficient_numbers(data) | {key: data.pop(key) for key in sorted(labels)}
    if dimension:
        index = values if shared else np.arange(max(len(path) for _, path in paths))
        coords[dimension] = Variable((dimension,), index.astype(object) if index.dtype.kind == "U" else index)

    by_oracle = any(each.prepared.candidates and each.prepared.candidates.by_oracle for each in subjects)
    attrs = {"path_dimension": dimension, "intercept": int(subjects[0].prepared.intercept), "kind": spec.kind}
    group = _dataset(data, coords, attrs | _label_attributes(name, spec, by_oracle))
    # A constant feature that the free intercept replaces is no coefficient.
    freed = {subject.problem.constant if subject.prepared.intercept else None for subject in subjects}
    if len(freed) == 1 and (constant := freed.pop()):
        return group.drop_sel({dim: constant.column for dim in ("coef", "coef2") if dim in group.dims})
    return group


def _label_attributes(name: str, spec: Estimator, by_oracle: bool) -> dict[str, str]:
    """Return an estimator's label as attributes. No analyst can tune by the oracle, so the label says if it does."""
    plain = formula(spec.label.tex).plain if isinstance(spec.label, Tex) else spec.label or name
    remark = " (oracle)" if by_oracle and "oracle" not in plain.lower() else ""
    attributes = {"label": plain + remark}
    if isinstance(spec.label, Tex):
        attributes["label_pieces"] = json.dumps([spec.label.dump(), remark])
    return attributes


def _with_path_named(variable: Variable, name: str) -> Variable:
    """Return the variable with its dimension "path" renamed. Without a name, its one value needs no dimension."""
    dims, values = variable
    if "path" not in dims:
        return variable
    if name:
        return Variable(tuple(name if dim == "path" else dim for dim in dims), values)
    return Variable(tuple(dim for dim in dims if dim != "path"), values.squeeze(dims.index("path")))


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
    return _dataset({name: Variable(("row",), values) for name, values in columns.items()}, {}, attrs)


def _stacked(cells: list[Variables], sweep: dict[str, Array]) -> Variables:
    """Return one array for each variable. Where cells differ in a size or lack the variable, NaN fills in."""
    dims_of = {name: variable.dims for cell in cells for name, variable in cell.items()}
    sizes, levels, stacked = _largest_sizes(cells), tuple(map(len, sweep.values())), Variables()
    for name, dims in sorted(dims_of.items()):
        shape = tuple(sizes[dim] for dim in dims)
        values = _joined([cell[name].values if name in cell else None for cell in cells], shape)
        stacked[name] = Variable((*sweep, *dims), values.reshape(levels + shape))
    return stacked


def _largest_sizes(cells: list[Variables]) -> dict[str, int]:
    """Return the length of each dimension in the cell where it is longest."""
    sizes: dict[str, int] = {}
    for dims, shape in {(each.dims, each.values.shape) for cell in cells for each in cell.values()}:
        for dim, size in zip(dims, shape, strict=True):
            sizes[dim] = max(size, sizes.get(dim, 0))
    return sizes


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


def _coefficient_numbers(variables: Variables) -> Variables:
    """Return the coordinates `coef` and `coef2`, as far as these variables lie along them."""
    sizes = _largest_sizes([variables])
    return {dim: Variable((dim,), np.arange(sizes[dim])) for dim in ("coef", "coef2") if dim in sizes}


def _dataset(data: Variables, coords: Variables, attrs: dict[str, Any]) -> xr.Dataset:
    """Return a group of the result. It is built in one step, since each of xarray's methods copies every variable."""

    def wrapped(variables: Variables) -> dict[str, xr.Variable]:
        # `fastpath` skips a search for dates among the texts, which copies each of them twice.
        return {name: xr.Variable(dims, values, fastpath=True) for name, (dims, values) in variables.items()}

    return xr.Dataset(wrapped(data), wrapped(coords), attrs)
