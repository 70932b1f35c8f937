"""`biasvar.draw`, which gives any one data set of a study without running it."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from biasvar._config import Config, Settings, study_of
from biasvar._config.swept_parameters import is_model_parameter, with_users_code
from biasvar._data import Draws, Problem
from biasvar._data.layout import Layout
from biasvar._errors import InputError
from biasvar._simulate.blocks import VALIDATION_STREAM
from biasvar._simulate.memory import require_design_fits
from biasvar._simulate.prepare import make_problem
from biasvar._simulate.threads import single_threaded
from biasvar._user_code.functions import modules_beside


def draw(
    config: Config,
    replicate: int = 0,
    *,
    cell: Mapping[str, float | str] | None = None,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    allow_import: Sequence[str] = (),
) -> xr.Dataset:
    """Return the very data set that a run fits as this replicate, counted from 0.

    It holds `x`, `phi`, `y`, its mean `truth` and, where they exist, `sigma` and `theta0`. If an estimator is
    tuned on a validation sample, it also holds `validation_x`, `validation_phi` and `validation_y`. In a sweep,
    `cell` gives the level of each swept key, and the `scenario` if there are any. `allow_import` names the modules
    from which the config may take its design and its noise.
    """
    modules = (allow_import,) if isinstance(allow_import, str) else tuple(allow_import)
    study, wanted = study_of(config, overrides), _shaping_data(cell or {})
    if (replicate := operator.index(replicate)) < 0:
        raise InputError(f"replicate is {replicate}. Replicates are counted from 0.")
    with single_threaded, modules_beside(study.folder, modules):
        study = with_users_code(study, modules, data_only=True)
        found = next((each for each in study.cells if _shaping_data(each.levels) == wanted), None)
        if found is None:
            raise InputError(
                f"there is no cell {cell}. Give a level of each swept key, as in cell={study.cells[0].levels}."
            )
        with study.locating(found.levels):
            require_design_fits(found.settings)
            problem = make_problem(found.settings, Layout.of(found.settings))
            validation = _validation_rows(found.settings, problem, replicate)
        draws = problem.sampler().draw(replicate, replicate + 1)
    return xr.Dataset(_data_set(problem, draws) | validation, coords={"coef": np.arange(problem.p)})


def _shaping_data(labels: Mapping[str, float | str]) -> dict[str, float | str]:
    """Return the levels that shape the data. A model's parameters do not, and a run may have rounded them."""
    return {key: label for key, label in labels.items() if not is_model_parameter(key)}


def _data_set(problem: Problem, draws: Draws) -> dict[str, Any]:
    """Return the variables of one drawn data set, each as its dimensions and its values."""
    found: dict[str, Any] = {
        "x": (("row", "input"), draws.inputs[0].copy()),
        "phi": (("row", "coef"), draws.conditions.phi[0].copy()),
        "y": ("row", draws.y[0, 0]),
    }
    if problem.knows_truth:
        found["truth"] = "row", draws.conditions.own_mean[0, 0]
    if problem.sigma is not None and not problem.spec.glm:
        found["sigma"] = problem.sigma
    for name, values in (draws.further[0] if draws.further else {}).items():
        dims = [f"{name}_{axis}" for axis in range(values.ndim)]
        found[name] = ["row", *dims[1:]] if values.shape[:1] == (problem.n,) else dims, values
    if test := draws.test:
        found |= {"x_test": (("test_row", "input"), test.inputs[0]), "y_test": ("test_row", test.y[0, 0])}
    if draws.truth.theta is not None:
        found["theta0"] = "coef", draws.truth.theta.ravel()
    return found


def _validation_rows(settings: Settings, problem: Problem, replicate: int) -> dict[str, Any]:
    """Return `validation_x`, `_phi` and `_y`. If there are several sizes, the later names end in theirs."""
    tunes = (spec.tune for spec in settings.estimators.values() if spec.tune and spec.tune.by == "validation")
    found: dict[str, Any] = {}
    for size in dict.fromkeys(tune.size or problem.n for tune in tunes):
        draws = problem.sampler(size, VALIDATION_STREAM).draw(replicate, replicate + 1)
        end = f"_{size}" if found else ""
        row = f"validation_row{end}"
        found[f"validation_x{end}"] = (row, "input"), draws.inputs[0].copy()
        found[f"validation_phi{end}"] = (row, "coef"), draws.conditions.phi[0].copy()
        found[f"validation_y{end}"] = row, draws.y[0, 0]
    return found
