"""The rule for numbers, applied to swept `params`. It needs the models, which only a run may import."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from biasvar._config.study import Study
from biasvar._config.sweeps import Factor, with_grids_rounded, with_key
from biasvar._data.designs import FunctionDesign
from biasvar._data.streams import generator, global_generators_kept
from biasvar._data.user_functions import DesignDraws, NoiseDraws, UserDraws
from biasvar._errors import SettingError
from biasvar._estimators.outside.base import Outside
from biasvar._estimators.outside.model import made_up_data
from biasvar._user_code import parameters as numbers
from biasvar._user_code.functions import import_functions

# The rule for numbers, applied to the swept `params` of a design's or a noise's function.


# The study's size has not been held against the memory limit yet.
MAX_TRIAL_NUMBERS = 10**7


def is_problem_parameter(key: str) -> bool:
    return re.match(r"(design|noise)\.params\.", key) is not None


def _attempt_problem(study: Study, key: str, value: Any) -> numbers.Outcome:
    """Call the function of the first cell that has one, with this value under the swept key."""
    name, _, within = key.split(".", 2)
    cell = next((cell for cell in study.cells if getattr(cell.settings, name).kind == "function"), None)
    if cell is None:
        return numbers.Outcome()
    design, section = cell.settings.design, getattr(cell.settings, name)
    # The function's other grids may not be rounded yet.
    params = with_grids_rounded(section.params, f"{name}.params.", study.factors, cell.levels)
    # Numbers inside a list or a mapping reach the function as they are anyway.
    params = with_key(params, within, value if "." in within else numbers.Verbatim(value))
    try:
        if isinstance(section, FunctionDesign):
            return _outcome(DesignDraws(section.function, params), section.n)
        n, dim = design.shape
        inputs = generator(0, "trial").uniform(0.1, 0.9, (min(n, MAX_TRIAL_NUMBERS // dim), dim))
        return _outcome(NoiseDraws(section.function, params), np.sort(inputs, axis=0))
    except TypeError as error:  # as Python's error for range(2.5) is
        return numbers.Outcome(refusal=str(error) or "TypeError")
    except Exception:  # planning shows it, if the function is to blame
        return numbers.Outcome()


def _outcome(draws: UserDraws, argument: Any) -> numbers.Outcome:
    with global_generators_kept():
        output = np.array(draws.returned(generator(0, "trial"), argument), dtype=float)
    return numbers.Outcome(output=output)


# The study's size has not been held against the memory limit yet.
MAX_REHEARSED = 500


def is_model_parameter(key: str) -> bool:
    return re.match(r"estimators\.[^.]+\.params\.", key) is not None


def with_model_numbers(study: Study, allowed_modules: tuple[str, ...]) -> Study:
    """The study with the levels that users' code is to get. Its functions must be imported, and stay so."""
    for factor in study.factors:
        if is_model_parameter(factor.key):
            attempt = functools.partial(_attempt, study, factor.key, allowed_modules)
        elif is_problem_parameter(factor.key):
            attempt = functools.partial(_attempt_problem, study, factor.key)
        else:
            continue
        if respelled := _respelled(factor, attempt):
            study = study.with_factor(respelled)
            for cell in study.cells:
                import_functions(cell.settings, allowed_modules)
    return study


def with_problem_numbers(study: Study, allowed_modules: Sequence[str]) -> Study:
    """The same for the design and the noise alone, whose functions it imports."""
    _import_problems(study, allowed_modules)
    for factor in study.factors:
        attempt = functools.partial(_attempt_problem, study, factor.key)
        if is_problem_parameter(factor.key) and (respelled := _respelled(factor, attempt)):
            study = study.with_factor(respelled)
            _import_problems(study, allowed_modules)
    return study


def _import_problems(study: Study, allowed_modules: Sequence[str]) -> None:
    for cell in study.cells:
        try:
            import_functions({"design": cell.settings.design, "noise": cell.settings.noise}, allowed_modules)
        except SettingError as error:
            raise study.located(error, cell.levels) from None


def _respelled(factor: Factor, attempt: numbers.Attempt) -> Factor | None:
    """Stored work is known by its levels, so they are respelled only where that could matter to the code."""
    if factor.named:
        return None
    written = list(factor.levels.values())
    values = (numbers.generated if factor.generated else numbers.listed)(written, attempt)
    differs = list(map(repr, values)) != [repr(numbers.alone(value)) for value in written]
    if not (differs or (factor.generated and numbers.reads_counts(written, attempt))):
        return None
    labels = values if all(map(numbers.is_number, values)) else list(factor.levels)
    return Factor(factor.key, dict(zip(labels, values, strict=True)))


def _attempt(study: Study, key: str, allowed: tuple[str, ...], value: Any) -> numbers.Outcome:
    """Rehearse the first cell that has the model, with this value under the swept key."""
    _, name, within = key.split(".", 2)
    for cell in study.cells:
        if isinstance(spec := cell.settings.estimators[name], Outside):
            break
    else:
        return numbers.Outcome()
    # The model's other grids may not be rounded yet.
    section = {
        "params": with_grids_rounded(spec.params, f"estimators.{name}.params.", study.factors, cell.levels)
    }
    try:
        n, dim = cell.settings.design.shape
        p = (spec.features or cell.settings.feature_spec).size(dim)
    except SettingError as error:
        raise study.located(error, cell.levels) from None
    params = with_key(section, within, numbers.Verbatim(value))["params"]
    return spec.rehearse(params, allowed, *made_up_data(min(n, MAX_REHEARSED), min(p, MAX_REHEARSED)))
