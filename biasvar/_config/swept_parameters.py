"""Deciding whether the swept `params` of a user's model, design or noise are counts or real numbers.

`_user_code/parameters.py` has the rule. It needs to try the user's code, which reading a config may not import, so
a run applies it afterwards and gets a study with respelled levels.
"""

import functools
import re
from typing import Any

import numpy as np

from biasvar._config.study import Cell, Study
from biasvar._config.sweeps import Factor
from biasvar._data.designs import DataDesign, FunctionDesign
from biasvar._data.streams import generator, global_generators_kept
from biasvar._data.user_functions import DataCalls, DesignCalls, NoiseCalls
from biasvar._estimators.outside.base import Outside, made_up_data
from biasvar._plain_config import with_key
from biasvar._user_code import parameters
from biasvar._user_code.functions import import_functions
from biasvar._user_code.parameters import AttemptResult, Verbatim

_DRAWING = ("data", "design", "noise")  # the sections that may draw from a user's function
# The trials are kept small, because the study's size has not yet been held against the memory limit.
MAX_TRIAL_NUMBERS = 10**7  # in the inputs of a noise function
MAX_TRIAL_SIDE = 500  # rows, and columns, in the data of a model


def is_model_parameter(key: str) -> bool:
    """Return whether a dotted key is among the `params` of an estimator."""
    return re.match(r"estimators\.[^.]+\.params\.", key) is not None


def with_users_code(study: Study, allowed_modules: tuple[str, ...], data_only: bool = False) -> Study:
    """Import the functions that the study names, and return it with the levels that they are to get.

    With `data_only`, the estimators and the metrics are left alone.
    """
    _import_functions(study, allowed_modules, data_only)
    for factor in study.factors:
        attempt: parameters.Attempt
        if is_model_parameter(factor.key) and not data_only:
            attempt = functools.partial(_try_model, study, factor.key, allowed_modules)
        elif factor.key.startswith(tuple(f"{section}.params." for section in _DRAWING)):
            attempt = functools.partial(_try_problem, study, factor.key)
        else:
            continue
        if respelled := _respelled(factor, attempt):
            study = study.with_factor(respelled)
            _import_functions(study, allowed_modules, data_only)
    return study


def _import_functions(study: Study, allowed_modules: tuple[str, ...], data_only: bool) -> None:
    for cell in study.cells:
        sections = {key: getattr(cell.settings, key) for key in _DRAWING} if data_only else cell.settings
        with study.locating(cell.levels):
            import_functions(sections, allowed_modules)


def _respelled(factor: Factor, attempt: parameters.Attempt) -> Factor | None:
    """Return the factor with the levels that the code is to get, or None if they may stay as written.

    Stored work is known by its levels, so they are respelled only where that could matter to the code.
    """
    if factor.named:
        return None
    written = list(factor.levels.values())
    values = (parameters.generated if factor.generated else parameters.listed)(written, attempt)
    differs = list(map(repr, values)) != [repr(parameters.alone(value)) for value in written]
    if not (differs or (factor.generated and parameters.reads_counts(written, attempt))):
        return None
    labels = values if all(map(parameters.is_number, values)) else list(factor.levels)
    return Factor(factor.key, dict(zip(labels, values, strict=True)))


def _trial_params(study: Study, cell: Cell, params: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    """Return a cell's `params`, with this value under the swept key.

    The same code's other generated grids may not have been rounded yet, so any that could be counts are rounded here.
    """
    *section, name = key.split(".", 3 if is_model_parameter(key) else 2)
    prefix = ".".join(section) + "."
    for factor in study.factors:
        if factor.generated and factor.key.startswith(prefix):
            level = factor.levels[cell.levels[factor.key]]
            if max(factor.levels.values()) > 1 and level > 0.5:
                params = with_key(params, factor.key.removeprefix(prefix), round(level))
    return with_key(params, name, value)


def _try_model(study: Study, key: str, allowed_modules: tuple[str, ...], value: Any) -> AttemptResult:
    """Fit the model of the first cell that has one to made-up data, with this value under the swept key."""
    name = key.split(".")[1]
    for cell in study.cells:
        if isinstance(spec := cell.settings.estimators[name], Outside):
            break
    else:
        return AttemptResult()
    with study.locating(cell.levels):
        n, dim = cell.settings.design.shape
        p = (spec.features or cell.settings.feature_spec).size(dim)
    params = _trial_params(study, cell, spec.params, key, Verbatim(value))
    return spec.rehearse(
        params, allowed_modules, *made_up_data(min(n, MAX_TRIAL_SIDE), min(p, MAX_TRIAL_SIDE))
    )


def _try_problem(study: Study, key: str, value: Any) -> AttemptResult:
    """Call the design or noise function of the first cell that has one, with this value under the swept key."""
    name = key.split(".")[0].replace("data", "design")  # `data` stands as the design too
    cell = next((cell for cell in study.cells if getattr(cell.settings, name).kind == "function"), None)
    if cell is None:
        return AttemptResult()
    section = getattr(cell.settings, name)
    # Numbers inside a list or a mapping reach the function as they are anyway.
    is_nested = key.count(".") > 2
    params = _trial_params(study, cell, section.params, key, value if is_nested else Verbatim(value))
    source = generator(0, "trial")
    try:
        with global_generators_kept():
            if isinstance(section, DataDesign):
                data = DataCalls(section.function, params).returned(source)
                output = np.column_stack([data["X"], data["y"]])
            elif isinstance(section, FunctionDesign):
                output = DesignCalls(section.function, params).returned(source, section.n)
            else:
                n, dim = cell.settings.design.shape
                inputs = generator(0, "trial").uniform(0.1, 0.9, (min(n, MAX_TRIAL_NUMBERS // dim), dim))
                output = NoiseCalls(section.function, params).returned(source, np.sort(inputs, axis=0))
        return AttemptResult(output=np.array(output, dtype=float))
    except TypeError as error:  # as Python's error for range(2.5) is
        return AttemptResult(refusal=str(error) or "TypeError")
    except Exception:  # planning shows it, if the function is to blame
        return AttemptResult()
