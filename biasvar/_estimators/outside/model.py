"""Any scikit-learn regressor or classifier, or any object with `fit` and `predict`, as an estimator.

Before the run, the model is rehearsed on made-up data, which no seed of the study enters. That shows whether it
accepts its parameters, and whether it has an intercept.
"""

import contextlib
import importlib
import inspect
import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, WithJsonSchema

from biasvar._claims import Constant
from biasvar._data.loss import SQUARED_ERROR, LogLoss, Loss
from biasvar._data.streams import fresh_copy, global_generators_kept, seed_globally
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, PreparedEstimator
from biasvar._estimators.outside.answers import Answer, AnswerForm
from biasvar._estimators.outside.base import Described, Outside, describe, prepare_claim
from biasvar._estimators.outside.fitting import one_by_one
from biasvar._results.variables import POINT, parameter_of
from biasvar._schema import Array, suggestion
from biasvar._user_code import parameters as numbers
from biasvar._user_code.functions import is_under
from biasvar._user_code.parameters import AttemptResult

# Building objects with `fit` and `predict` from a config, without letting the config run code.
#
# A class is named by its dotted name. Only scikit-learn's public modules, and those that the user has allowed, are
# imported. Parameters may hold further {class, params} entries, as the steps of a pipeline do.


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


# Seeds for outside code, so that each replicate draws its own random numbers and a run can be repeated.
#
# Such code may draw from a `random_state` or from the global generators. Both are seeded, and the caller's global
# generators are put back afterwards.


class Template:
    """An unfitted model, and those of its parts that want a seed."""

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


# The made-up responses are of order 1, so a smaller prediction at the origin is rounding.
NO_INTERCEPT = 1e-9


@dataclass(frozen=True)
class Rehearsal:
    """What one fit to made-up data showed of a model."""

    outcome: AttemptResult
    intercept: bool | None = None  # whether it predicts other than 0 at the origin; None if it did not say


def made_up_data(
    n: int, p: int, constant: Constant | None = None, loss: Loss = SQUARED_ERROR
) -> tuple[Array, Array]:
    """Return Φ and y that nearly any regressor fits: positive, well conditioned, and with a large intercept.

    Under a log loss, y is 1 in its upper half and otherwise 0.
    """
    source = np.random.default_rng(0)
    phi = source.uniform(0.1, 0.9, (n, p))
    y = 3 + phi @ source.uniform(1, 2, p) / np.sqrt(p) + source.uniform(-0.5, 0.5, n)
    if constant:
        phi[:, constant.column] = constant.value
    return phi, y if loss.is_quadratic else (y > np.median(y)).astype(np.int64)


def rehearse(template: Template, phi: Array, y: Array, loss: Loss = SQUARED_ERROR) -> Rehearsal:
    """Fit a copy of the model to these data, and return what that shows. It never raises for the model."""
    with global_generators_kept(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            model = template.fresh(seed=0)
            model.fit(phi.copy(), y.copy())
            outcome = AttemptResult(output=np.asarray(mean_response(model, phi.copy()), dtype=float))
        except TypeError as error:
            # scikit-learn's error for an invalid parameter is a TypeError, as is Python's for range(2.5).
            return Rehearsal(AttemptResult(refusal=" ".join(str(error).split()) or "TypeError"))
        except Exception:
            # The data may be to blame, so the run is left to count its own failures.
            return Rehearsal(AttemptResult())
        with contextlib.suppress(Exception):  # the origin may lie outside the model's domain
            at_origin = np.asarray(mean_response(model, np.zeros_like(phi)), dtype=float).flat[0]
            if isinstance(loss, LogLoss):
                at_origin = loss.link(at_origin)
            if np.isfinite(at_origin):
                return Rehearsal(outcome, intercept=bool(abs(at_origin) > NO_INTERCEPT))
        return Rehearsal(outcome)


class External(Outside):
    """Any model with `fit` and `predict`. It is copied, seeded and fitted on Φ once for each replicate."""

    kind: Literal["sklearn"]
    model: Annotated[Described, WithJsonSchema({"type": "string"})] = Field(alias="class")
    """The dotted name of a class with `fit` and `predict`. Outside `sklearn`, its module needs `--allow-import`.
    From Python it may be an object."""

    def prepare(self, context: Context) -> PreparedEstimator:
        base = self._base(context)

        def variant(changes: Mapping[str, Any]) -> Any:
            allowed = context.allowed_modules
            values = {name: argument(name, value, allowed, "vary.") for name, value in changes.items()}
            return configured(base, values, "vary") if values else base

        def attempt(changes: dict[str, Any]) -> numbers.AttemptResult:
            return _rehearsal(Template(variant(changes)), context).outcome

        points, path = self.varied(context.name, attempt)
        templates = [Template(variant(changes)) for changes in points]
        claimed = prepare_claim(self.claim, context, len(templates))
        has_intercept = self._rehearse_path(templates, path, context)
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
    ) -> numbers.AttemptResult:
        try:
            return rehearse(Template(build(self.model, params, allowed)), phi, y).outcome
        except SettingError as error:
            return numbers.AttemptResult(refusal=error.problem)

    def _base(self, context: Context) -> Any:
        """Return the model with its `params`. A whole number that it takes only as a float stays one."""

        def built(params: Mapping[str, Any]) -> Any:
            return build(self.model, params, context.allowed_modules)

        def refused(params: Mapping[str, Any]) -> bool:
            try:
                return bool(_rehearsal(Template(built(params)), context).outcome.refusal)
            except SettingError:
                return True

        params = dict(self.params)
        for name, value in self.params.items():
            if type(numbers.alone(value)) is not type(value) and refused(params):
                as_written = params | {name: numbers.Verbatim(value)}
                if not refused(as_written):
                    params = as_written
        return built(params)

    def _rehearse_path(self, templates: list[Template], path: dict[str, Array], context: Context) -> bool:
        """Refuse invalid parameters, and return whether the model has an intercept anywhere on its path."""
        has_parameters = self.params or self.vary or hasattr(templates[0].model, "get_params")
        found = []
        for point, template in enumerate(templates):
            intercept = None
            # An intercept changes the scores only where it takes the place of a constant feature.
            if has_parameters or context.designs.constant:
                rehearsal = _rehearsal(template, context)
                if has_parameters and rehearsal.outcome.refusal:
                    raise self._refused(rehearsal.outcome.refusal, path, point)
                intercept = rehearsal.intercept
            if intercept is None:
                intercept = getattr(template.model, "fit_intercept", False) is True
            found.append(intercept)
        return any(found)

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


def _rehearsal(template: Template, context: Context) -> Rehearsal:
    data = made_up_data(context.n, context.p, context.designs.constant, context.loss)
    return rehearse(template, *data, context.loss)
