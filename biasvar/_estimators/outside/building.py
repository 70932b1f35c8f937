"""Building objects with `fit` and `predict` from a config, without letting the config run code.

A class is named by its dotted name. Only scikit-learn's public modules, and those that the user has allowed, are
imported. Parameters may hold further {class, params} entries, as the steps of a pipeline do.
"""

import importlib
import inspect
import sys
from collections.abc import Mapping
from typing import Any

from biasvar._data.streams import fresh_copy
from biasvar._errors import SettingError
from biasvar._schema import suggestion
from biasvar._tables import Frame
from biasvar._user_code import parameters as numbers
from biasvar._user_code.functions import is_under

_NOT_MODELS = {"conftest", "tests", "externals", "datasets", "utils"}


def is_model(value: Any) -> bool:
    """Return whether a class or an object has both `fit` and `predict`."""
    return all(callable(getattr(value, method, None)) for method in ("fit", "predict"))


def _import_class(name: str, allowed: tuple[str, ...], key: str) -> type:
    """Return the class of this dotted name, or refuse a module that is not allowed before importing it."""
    module_name, _, class_name = name.rpartition(".")
    parts = module_name.split(".")
    trusted = any(is_under(module_name, package) for package in allowed)
    if not all(part.isidentifier() for part in [*parts, class_name]):
        raise SettingError(
            key, f"'{name}' is not a full name. Write one like sklearn.tree.DecisionTreeRegressor."
        )
    if not trusted and parts[0] != "sklearn":
        problem = (
            f"'{name}' is outside sklearn, and importing runs code. If you trust it, pass --allow-import"
        )
        raise SettingError(key, f"{problem} {module_name} (in Python, allow_import=['{module_name}']).")
    if not trusted and any(part.startswith("_") or part in _NOT_MODELS for part in parts):
        raise SettingError(key, f"{module_name} is not a public module of models. Use the documented name.")
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        fix = "Install it with: pip install scikit-learn"
        missing = parts[0] == "sklearn" and sys.modules.get("sklearn") is None
        raise SettingError(
            key, f"cannot import {module_name} ({error}). {fix if missing else 'Check the name.'}"
        ) from None
    found = getattr(module, class_name, None)
    if not inspect.isclass(found) or not (trusted or is_under(found.__module__, "sklearn")):
        names = [each for each in dir(module) if each[0].isupper()]
        raise SettingError(
            key, f"{module_name} has no model class {class_name}. {suggestion(class_name, names)}"
        )
    return found


def build(source: Any, params: Mapping[str, Any], allowed: tuple[str, ...], where: str = "") -> Any:
    """Return an unfitted object, from a class's name, a class or an instance.

    `where` is the key of a nested part, which need not predict.
    """
    key = f"{where}class"
    kind = _import_class(source, allowed, key) if isinstance(source, str) else source
    is_part = where and any(hasattr(kind, method) for method in ("fit", "get_params", "split"))
    if not (is_part or is_model(kind)):
        raise SettingError(
            key, f"{describe(source)} has no fit and predict. Name a regressor or a classifier."
        )
    arguments = {name: argument(name, value, allowed, f"{where}params.") for name, value in params.items()}
    if not inspect.isclass(kind):
        return configured(kind, arguments, f"{where}params")
    accepted = inspect.signature(kind).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        for name in arguments.keys() - accepted.keys():
            raise SettingError(f"{where}params.{name}", f"unknown parameter. {suggestion(name, accepted)}")
    arguments = {name: numbers.as_declared(kind, name, value) for name, value in arguments.items()}
    try:
        return kind(**arguments)
    except Exception as error:
        raise SettingError(key, f"cannot be built: {error}. Check its params.") from None


def argument(name: str, value: Any, allowed: tuple[str, ...], where: str) -> Any:
    """Return a parameter's value, with each nested {class, params} built, and a number in its proper form."""
    if isinstance(value, numbers.Verbatim):
        return value.value
    return numbers.alone(_built(name, value, allowed, where))


def _built(name: str, value: Any, allowed: tuple[str, ...], where: str) -> Any:
    """Return the value with its nested parts built. Numbers in a list or a mapping are data, and stay as written."""
    key = where + name
    if isinstance(value, numbers.Verbatim):
        return value.value
    if name.rpartition("__")[2] == "memory" and value is not None:
        raise SettingError(key, "a cache on disk would load pickles, and gains nothing here. Remove it.")
    if isinstance(value, Mapping) and "class" in value:
        for unknown in value.keys() - {"class", "params"}:
            raise SettingError(f"{key}.{unknown}", f"unknown key. {suggestion(unknown, ['class', 'params'])}")
        if not isinstance(params := value.get("params") or {}, Mapping):
            raise SettingError(f"{key}.params", "expected a mapping. Write, for example, {alpha: 3}.")
        return build(value["class"], params, allowed, f"{key}.")
    if isinstance(value, Mapping):
        return {part: _built(str(part), item, allowed, f"{key}.") for part, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_built(str(index), item, allowed, f"{key}.") for index, item in enumerate(value)]
        # YAML has no tuples, and scikit-learn wants them for named steps and for ranges.
        is_step = len(items) > 1 and isinstance(items[0], str) and hasattr(items[1], "fit")
        return tuple(items) if is_step or name.endswith("_range") or isinstance(value, tuple) else items
    return value


def configured(model: Any, params: Mapping[str, Any], key: str) -> Any:
    """Return an unfitted copy of the model, with these parameters set."""
    try:
        model = _unfitted_copy(model)
    except TypeError as error:
        raise SettingError(key, f"cannot be copied for each fit ({error}). Make it picklable.") from None
    known = model.get_params() if hasattr(model, "get_params") else dir(model)
    for name, value in params.items():
        if name not in known:
            public = (each for each in known if not each.startswith("_"))
            raise SettingError(f"{key}.{name}", f"unknown parameter. {suggestion(name, public)}")
        value = numbers.as_declared(type(model), name, value)
        if hasattr(model, "set_params"):
            model.set_params(**{name: value})
        else:
            setattr(model, name, value)
    return model


def _unfitted_copy(model: Any) -> Any:
    if not hasattr(model, "__sklearn_clone__"):
        return fresh_copy(model)
    clone = model.__sklearn_clone__()
    # scikit-learn copies the global generator inside a parameter such as a SciPy distribution, so those are redone.
    for name, value in model.get_params().items():
        if not (isinstance(value, str | int | float | None) or _holds_model(value)):
            clone.set_params(**{name: fresh_copy(value)})
    return clone


def _holds_model(value: Any) -> bool:
    return any(map(_holds_model, value)) if isinstance(value, list | tuple) else hasattr(value, "get_params")


def parts(model: Any) -> list[Any]:
    """Return the model and the objects among its parameters."""
    nested = model.get_params().values() if hasattr(model, "get_params") else ()
    return [model, *(value for value in nested if hasattr(value, "__dict__") and not inspect.isclass(value))]


def describe(value: Any) -> Any:
    """Return a JSON form of a parameter, in which Python objects appear by their class's name."""
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Frame):
        return value.name
    if hasattr(value, "__qualname__"):
        return f"<Python {value.__module__}.{value.__qualname__}>"
    params = value.get_params(deep=False) if hasattr(value, "get_params") else getattr(value, "__dict__", {})
    plain = {
        k: v for k, v in params.items() if hasattr(value, "get_params") or isinstance(v, str | int | float)
    }
    return f"<Python {type(value).__module__}.{type(value).__qualname__} {describe(plain)}>"
