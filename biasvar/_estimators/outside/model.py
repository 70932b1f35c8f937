"""Any scikit-learn regressor or classifier, or any object with `fit` and `predict`, as an estimator.

`build` makes the model from a config without letting the config run code. A class is named by its dotted name, and
only scikit-learn's public modules, and those that the user has allowed, are imported. Parameters may hold further
{class, params} entries, as the steps of a pipeline do.

Before the run, the model is rehearsed on made-up data, which no seed of the study enters. That shows whether it
accepts its parameters, and whether it has an intercept. In the run, each fit gets a seeded copy from a `Template`.
"""

import importlib
import inspect
import sys
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, WithJsonSchema

from biasvar._data.loss import LogLoss, Loss
from biasvar._data.streams import fresh_copy, global_generators_kept, seed_globally
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, PreparedEstimator
from biasvar._estimators.outside.answers import Answer, AnswerForm
from biasvar._estimators.outside.base import Described, Outside, describe, made_up_data, prepare_claim
from biasvar._estimators.outside.fitting import one_by_one
from biasvar._results.variables import POINT, parameter_of
from biasvar._schema import Array, suggestion
from biasvar._user_code import parameters as numbers
from biasvar._user_code.functions import is_under
from biasvar._user_code.parameters import AttemptResult

# These modules of scikit-learn are public, but hold no models.
_NOT_MODELS = {"conftest", "tests", "externals", "datasets", "utils"}
# The made-up responses are of order 1, so a smaller prediction at the origin is rounding.
NO_INTERCEPT = 1e-9


class External(Outside):
    """Any model with `fit` and `predict`. It is copied, seeded and fitted on Φ once for each replicate."""

    kind: Literal["sklearn"]
    model: Annotated[Described, WithJsonSchema({"type": "string"})] = Field(alias="class")
    """The dotted name of a class with `fit` and `predict`. Outside `sklearn`, its module needs `--allow-import`.
    From Python it may be an object."""

    def prepare(self, context: Context) -> PreparedEstimator:
        allowed = context.allowed_modules
        phi, y = made_up_data(context.n, context.p, context.designs.constant, context.loss)
        base = build(self.model, self._accepted_params(allowed, phi, y), allowed)

        def variant(changes: Mapping[str, Any]) -> Template:
            values = {name: _argument(name, value, allowed, "vary.") for name, value in changes.items()}
            return Template(_configured(base, values, "vary") if values else base)

        points, path = self.varied(context.name, lambda changes: _rehearse(variant(changes), phi, y)[0])
        templates = [variant(changes) for changes in points]
        claimed = prepare_claim(self.claim, context, len(templates))
        has_parameters = self.params or self.vary or hasattr(base, "get_params")
        has_intercept = False
        for point, template in enumerate(templates):
            at_origin = np.nan
            # An intercept changes the scores only where it takes the place of a constant feature.
            if has_parameters or context.designs.constant:
                outcome, at_origin = _rehearse(template, phi, y)
                if has_parameters and outcome.refusal:
                    raise self._refused(outcome.refusal, path, point)
            has_intercept |= _has_intercept(template.model, at_origin, context.loss)
        return one_by_one(
            [partial(_fit_copy, template) for template in templates],
            AnswerForm(coef=True, intercept=has_intercept, predict=True),
            context,
            path=path,
            claimed=claimed,
            user_code=tuple(template.model for template in templates),
        )

    def rehearse(
        self, params: Mapping[str, Any], allowed: tuple[str, ...], phi: Array, y: Array
    ) -> AttemptResult:
        try:
            return _rehearse(Template(build(self.model, params, allowed)), phi, y)[0]
        except SettingError as error:
            return AttemptResult(refusal=error.problem)

    def _accepted_params(self, allowed: tuple[str, ...], phi: Array, y: Array) -> dict[str, Any]:
        """Return `params`, in which a whole number that the model takes only as a float stays one."""
        params = dict(self.params)
        for name, value in self.params.items():
            if (
                type(numbers.alone(value)) is not type(value)
                and self.rehearse(params, allowed, phi, y).refusal
            ):
                as_written = params | {name: numbers.Verbatim(value)}
                if not self.rehearse(as_written, allowed, phi, y).refusal:
                    params = as_written
        return params

    def _refused(self, refusal: str, path: dict[str, Array], point: int) -> SettingError:
        """Return the error for a refused rehearsal, which blames the likeliest key."""
        said = f"{refusal.rstrip('.')}. Correct the parameter."
        for name, labels in path.items():
            # A later value's refusal is its own fault. The first one's may be that of `params`.
            key = "params" if self.params and point == 0 else "vary" if name == POINT else f"vary.{name}"
            return SettingError(
                key, f"with {parameter_of(path)} = {labels[point]}, the model refuses a trial fit: {said}"
            )
        return SettingError("params" if self.params else "class", f"the model refuses a trial fit: {said}")


class Template:
    """An unfitted model, from which each fit gets a copy whose unset `random_state`s are seeded."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._unseeded = [part for part in parts(model) if getattr(part, "random_state", 0) is None]

    def fresh(self, seed: int) -> Any:
        """Return a seeded copy. This seeds the global generators too, so call it within `global_generators_kept`."""
        model, unseeded = fresh_copy((self.model, self._unseeded), seed)
        for offset, part in enumerate(unseeded):
            part.random_state = (seed + offset + 1) % 2**32
        seed_globally(seed)
        return model


def _fit_copy(template: Template, phi: Array, y: Array, seed: int) -> Answer:
    """Fit a seeded copy. Its `coef_` counts only if it has one entry for each column."""
    model = template.fresh(seed)
    model.fit(phi, y)
    coef, predict = getattr(model, "coef_", None), partial(mean_response, model)
    if coef is None or np.size(coef) != phi.shape[1]:
        return Answer(predict=predict)
    return Answer(predict=predict, coef=np.ravel(coef), intercept=getattr(model, "intercept_", None))


def mean_response(model: Any, rows: Array) -> Any:
    """Return a fitted model's predictions. A classifier's is the mean of its classes under `predict_proba`."""
    if not hasattr(model, "predict_proba"):
        return model.predict(rows)
    chances = np.asarray(model.predict_proba(rows))
    # The training rows may have had only one class, so a column's place does not tell its class.
    return chances @ np.asarray(getattr(model, "classes_", range(chances.shape[-1])), dtype=float)


def _rehearse(template: Template, phi: Array, y: Array) -> tuple[AttemptResult, float]:
    """Fit a copy of the model to these data. Return what came of that, and its prediction at the origin, or NaN."""
    with global_generators_kept(), warnings.catch_warnings(action="ignore"):
        try:
            model = template.fresh(seed=0)
            model.fit(phi.copy(), y.copy())
            outcome = AttemptResult(output=np.asarray(mean_response(model, phi.copy()), dtype=float))
        except TypeError as error:
            # scikit-learn's error for an invalid parameter is a TypeError, as is Python's for range(2.5).
            return AttemptResult(refusal=" ".join(str(error).split()) or "TypeError"), np.nan
        except Exception:  # the data may be to blame, so the run is left to count its own failures
            return AttemptResult(), np.nan
        try:
            return outcome, np.asarray(mean_response(model, np.zeros_like(phi)), dtype=float).flat[0]
        except Exception:  # the origin may lie outside the model's domain
            return outcome, np.nan


def _has_intercept(model: Any, at_origin: float, loss: Loss) -> bool:
    """Return whether the model's η is not 0 at the origin. If it predicted nothing there, its own word is taken."""
    eta = loss.link(np.array(at_origin)) if isinstance(loss, LogLoss) else at_origin
    return (
        bool(np.abs(eta) > NO_INTERCEPT)
        if np.isfinite(eta)
        else getattr(model, "fit_intercept", False) is True
    )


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
    arguments = {name: _argument(name, value, allowed, f"{where}params.") for name, value in params.items()}
    if not inspect.isclass(kind):
        return _configured(kind, arguments, f"{where}params")
    accepted = inspect.signature(kind).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        for name in arguments.keys() - accepted.keys():
            raise SettingError(f"{where}params.{name}", f"unknown parameter. {suggestion(name, accepted)}")
    arguments = {name: numbers.as_declared(kind, name, value) for name, value in arguments.items()}
    try:
        return kind(**arguments)
    except Exception as error:
        raise SettingError(key, f"cannot be built: {error}. Check its params.") from None


def _argument(name: str, value: Any, allowed: tuple[str, ...], where: str) -> Any:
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


def _configured(model: Any, params: Mapping[str, Any], key: str) -> Any:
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
    """Return scikit-learn's clone of the model, or a deep copy of one that has no such thing."""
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
