"""`biasvar.draw`, which gives any one data set of a study without running it."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from biasvar._config import Config, Settings, study_of
from biasvar._config.swept_parameters import is_model_parameter, with_problem_numbers
from biasvar._data import Problem
from biasvar._errors import InputError, SettingError
from biasvar._results.variables import Variable, Variables
from biasvar._simulate.batches import BatchFitter
from biasvar._simulate.memory import require_design_fits
from biasvar._simulate.problems import make_problem
from biasvar._simulate.threads import single_threaded
from biasvar._user_code.functions import modules_beside


def validation_variables(settings: Settings, problem: Problem, replicate: int) -> Variables:
    """Return `validation_x`, `_phi` and `_y`. If there are several sizes, the later names end in theirs."""
    tunes = (spec.tune for spec in settings.estimators.values() if spec.tune and spec.tune.by == "validation")
    found = Variables()
    for size in dict.fromkeys(tune.size or problem.n for tune in tunes):
        draws, end = BatchFitter(problem).draws(replicate, replicate + 1, size), f"_{size}" if found else ""
        row = f"validation_row{end}"
        found[f"validation_x{end}"] = Variable((row, "input"), draws.inputs[0].copy())
        found[f"validation_phi{end}"] = Variable((row, "coef"), draws.conditions.phi[0].copy())
        found[f"validation_y{end}"] = Variable((row,), draws.y[0, 0])
    return found


def _shaping_data(labels: Mapping[str, float | str]) -> dict[str, float | str]:
    """Return the levels that shape the data. A model's parameters do not, and a run may have rounded them."""
    return {key: label for key, label in labels.items() if not is_model_parameter(key)}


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
    modules = [allow_import] if isinstance(allow_import, str) else allow_import
    study = study_of(config, overrides)
    with single_threaded, modules_beside(study.folder, modules):
        study = with_problem_numbers(study, modules)
    wanted = _shaping_data(cell or {})
    found = next((each for each in study.cells if _shaping_data(each.levels) == wanted), None)
    if found is None:
        raise InputError(
            f"there is no cell {cell}. Give a level of each swept key, as in cell={study.cells[0].levels}."
        )
    if (replicate := operator.index(replicate)) < 0:
        raise InputError(f"replicate is {replicate}. Replicates are counted from 0.")
    with single_threaded, modules_beside(study.folder, modules):
        try:
            require_design_fits(found.settings)
            problem = make_problem(found.settings)
            validation = validation_variables(found.settings, problem, replicate)
        except SettingError as error:
            raise study.located(error, found.levels) from None
        draws = problem.sampler().draw(replicate, replicate + 1)
    data = xr.Dataset(
        {
            "x": (("row", "input"), draws.inputs[0].copy()),
            "phi": (("row", "coef"), draws.conditions.phi[0].copy()),
            "y": ("row", draws.y[0, 0]),
            "truth": ("row", draws.conditions.own_mean[0, 0]),
            "sigma": problem.facts.noise.sigma,
            **{name: tuple(variable) for name, variable in validation.items()},
        },
        coords={"coef": np.arange(problem.p)},
    )
    if problem.spec.glm:
        data = data.drop_vars("sigma")
    if not problem.knows_truth:
        data = data.drop_vars(["truth", "sigma"])
        for name, values in draws.further[0].items():
            dims = [
                "row" if size == problem.n and not axis else f"{name}_{axis}"
                for axis, size in enumerate(values.shape)
            ]
            data[name] = dims, values
    if test := draws.test:
        data = data.assign(x_test=(("test_row", "input"), test.inputs[0]), y_test=("test_row", test.y[0, 0]))
    return data if draws.truth.theta is None else data.assign(theta0=("coef", draws.truth.theta.ravel()))
