"""The cells' shares, put together as one `xarray.DataTree`."""

import functools
import importlib.metadata
import json
import platform
import sys
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from biasvar._checks.registry import CHECKS
from biasvar._checks.verdicts import Tested, judge, settling
from biasvar._config import Study
from biasvar._config.settings import Checks
from biasvar._config.sweeps import value_at
from biasvar._errors import SettingError
from biasvar._estimators import Estimator
from biasvar._metrics.subject import Subject
from biasvar._recorders import possible_metrics
from biasvar._results.parts import layout
from biasvar._results.variables import MetricInfo, Variable, Variables, along_path, scalars
from biasvar._schema import Array, suggestion
from biasvar._simulate.collect import FinishedCell, problem_variables
from biasvar._text.formula import Tex, formula
from biasvar._version import FORMAT_VERSION, __version__

# A config's labels: that each names something, and how an estimator's is stored.


def require_known_labels(study: Study, subjects: Iterable[Subject]) -> None:
    """A key that is set, but not swept, may keep its label, so that `--set` can remove it from the sweep."""
    settings = study.cells[0].settings
    if not settings.labels:
        return
    known = _names(study, subjects)
    for name in settings.labels:
        if name in known or ("." in name and value_at(settings.dump(), name) is not None):
            continue
        if name in settings.estimators:
            problem = f"names an estimator. Give its label as estimators.{name}.label."
        else:
            whole_keys = [factor.key for factor in study.factors if name in factor.key.split(".")]
            hint = suggestion(whole_keys[0] if whole_keys else name, known)
            problem = f"names no swept key, scenario, named level, path or metric. {hint}"
        raise SettingError(f"labels.{name}", problem)


def _names(study: Study, subjects: Iterable[Subject]) -> list[str]:
    names = []
    for factor in study.factors:
        named = [level for level in factor.levels if isinstance(level, str)]
        names += [factor.key, *named, *(f"{factor.key}.{level}" for level in named)]
    for subject in subjects:
        names += subject.prepared.path
        if tuned := subject.prepared.candidates:
            names += [tuned.name, *tuned.coordinates]
        names += [metric.name for metric in possible_metrics(subject)]
    return list(dict.fromkeys([*names, "lambda"] if "lam" in names else names))


def label_attributes(name: str, spec: Estimator, by_oracle: bool) -> dict[str, str]:
    """`label` is always plain text. No analyst can tune by the oracle, so the label says so."""
    plain = formula(spec.label.tex).plain if isinstance(spec.label, Tex) else spec.label or name
    remark = " (oracle)" if by_oracle and "oracle" not in plain.lower() else ""
    attributes = {"label": plain + remark}
    if isinstance(spec.label, Tex):
        attributes["label_pieces"] = json.dumps([spec.label.dump(), remark])
    return attributes


# The variables of all cells, stacked along the swept keys.


def stacked(cells: list[Variables], sweep: dict[str, Array]) -> xr.Dataset:
    """One array for each variable. Where cells differ in a size or lack the variable, NaN fills in."""
    columns = {name: [cell.get(name) for cell in cells] for name in sorted(set[str]().union(*cells))}
    dims_of, sizes = {}, dict[str, int]()
    for name, column in columns.items():
        for dims, shape in dict.fromkeys((each.dims, each.values.shape) for each in column if each):
            dims_of[name] = dims
            for dim, size in zip(dims, shape, strict=True):
                sizes[dim] = max(size, sizes.get(dim, 0))
    arrays, levels = {}, tuple(map(len, sweep.values()))
    for name, dims in dims_of.items():
        shape = tuple(sizes[dim] for dim in dims)
        values = _joined([each.values if each else None for each in columns[name]], shape)
        arrays[name] = as_it_is((*sweep, *dims), values.reshape(levels + shape))
    return xr.Dataset(
        arrays, coords={dim: np.arange(sizes[dim]) for dim in ("coef", "coef2") if dim in sizes}
    )


def as_it_is(dims: tuple[str, ...], values: Array) -> xr.Variable:
    """A variable made without xarray's search for dates among its texts, which copies each of them twice."""
    return xr.Variable(dims, values, fastpath=True)


def _joined(parts: list[Array | None], shape: tuple[int, ...]) -> Array:
    is_text = any(part is not None and part.dtype.kind == "U" for part in parts)
    if all(part is not None and part.shape == shape for part in parts):
        return np.array(parts).astype(object) if is_text else np.array(parts)
    values = np.full((len(parts), *shape), "" if is_text else np.nan, dtype=object if is_text else float)
    for index, part in enumerate(parts):
        if part is not None:
            corner: tuple[Any, ...] = (index, *map(slice, part.shape), ...)
            values[corner] = part
    return values


_LIBRARIES = ("numpy", "scipy", "xarray", "loky", "matplotlib")


def result_tree(
    study: Study,
    cells: list[FinishedCell],
    *,
    looks: int,
    left_out: frozenset[str],
    attributes: dict[str, Any],
) -> xr.DataTree:
    """The whole result. `left_out` names variables of `/problem`, and `attributes` are stored as JSON."""
    settings = study.cells[0].settings
    sweep = {factor.key: np.array(list(factor.levels)) for factor in study.factors}
    problems = [
        {name: variable for name, variable in problem_variables(cell).items() if name not in left_out}
        for cell in cells
    ]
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
        "main_loss": "pred_error",
    }
    attrs |= {name: json.dumps(value, ensure_ascii=False) for name, value in described.items()}
    groups = {
        "/": xr.Dataset(coords=sweep, attrs=attrs),
        "problem": stacked(problems, sweep),
        "estimators": xr.Dataset(),
    }
    for name, spec in settings.estimators.items():
        tuned = (cell.job.tracks[name].subject.prepared.candidates for cell in cells)
        by_oracle = any(each and each.by_oracle for each in tuned)
        groups[f"estimators/{name}"] = _estimator(name, cells, sweep).assign_attrs(
            kind=spec.kind, **label_attributes(name, spec, by_oracle)
        )
    groups["checks"] = _checks(cells, settings.checks, looks)
    result = xr.DataTree.from_dict(groups)
    result.attrs["layout"] = layout(result)
    return result


def _versions(cells: list[FinishedCell]) -> dict[str, str]:
    versions = {"biasvar": __version__, "python": platform.python_version()}
    versions |= _library_versions()
    outside_code = any(track.subject.prepared.is_outside for track in cells[0].job.tracks.values())
    if outside_code and "sklearn" in sys.modules:
        versions["scikit-learn"] = sys.modules["sklearn"].__version__
    return versions


@functools.cache
def _library_versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in _LIBRARIES}


def _data_files(study: Study) -> dict[str, Any]:
    designs = (cell.settings.design for cell in study.cells)
    return {name: source for design in designs for name, source in design.sources().items()}


def _metrics(cells: list[FinishedCell]) -> list[MetricInfo]:
    """Those that any estimator has in any cell, in the order of the tables."""
    possible, present = dict[str, MetricInfo](), set[str]()
    for cell in cells:
        for name, share in cell.shares.items():
            possible |= {
                metric.name: metric.info for metric in possible_metrics(cell.job.tracks[name].subject)
            }
            present.update(share.variables)
    return [info for name, info in possible.items() if name in present]


def _estimator(name: str, cells: list[FinishedCell], sweep: dict[str, Array]) -> xr.Dataset:
    """One estimator's group. Its path is a dimension of its own name if all cells have the same, else `point`."""
    subjects = [cell.job.tracks[name].subject for cell in cells]
    paths = [next(iter(subject.prepared.path.items()), ("", np.full(1, np.nan))) for subject in subjects]
    parameter, values = paths[0]
    shared = all(key == parameter and (not key or np.array_equal(each, values)) for key, each in paths)
    by_cell = []
    for cell, subject, (key, path) in zip(cells, subjects, paths, strict=True):
        variables = _first_samples(cell.shares[name].variables, subject.detail.samples) | along_path(
            subject.prepared.path
        )
        if not shared:
            variables |= scalars({"parameter": key}) | along_path({"value": path})
        by_cell.append(variables)
    data = stacked(by_cell, sweep).set_coords({key for subject in subjects for key in subject.prepared.path})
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
    """Stored work may hold more samples than this run keeps."""
    return variables | {
        name: Variable(dims, values[:count])
        for name, (dims, values) in variables.items()
        if dims and dims[0] == "sample"
    }


def _checks(cells: list[FinishedCell], checks: Checks, looks: int) -> xr.Dataset:
    tested = [
        Tested(subject=cell.job.tracks[name].subject, replicates=share.replicates, evidence=share.evidence)
        for cell in cells
        for name, share in cell.shares.items()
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
        "cell": np.repeat([index for index, cell in enumerate(cells) for _ in cell.shares], lengths),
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
