"""Any scikit-learn regressor or classifier, or any object with `fit` and `predict`, as an estimator.

Before the run, the model is rehearsed on made-up data, which no seed of the study enters. That shows whether it
accepts its parameters, and whether it has an intercept.
"""

import contextlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, WithJsonSchema

from biasvar._claims import Constant
from biasvar._data.loss import SQUARED_ERROR, LogLoss, Loss
from biasvar._data.streams import global_generators_kept
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, PreparedEstimator
from biasvar._estimators.outside import building as models
from biasvar._estimators.outside.answers import Answer, AnswerForm
from biasvar._estimators.outside.base import Described, Outside, prepare_claim
from biasvar._estimators.outside.fitting import one_by_one
from biasvar._estimators.outside.seeding import Template
from biasvar._results.variables import POINT, parameter_of
from biasvar._schema import Array
from biasvar._user_code import parameters as numbers
from biasvar._user_code.parameters import AttemptResult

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
            values = {name: models.argument(name, value, allowed, "vary.") for name, value in changes.items()}
            return models.configured(base, values, "vary") if values else base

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
            return rehearse(Template(models.build(self.model, params, allowed)), phi, y).outcome
        except SettingError as error:
            return numbers.AttemptResult(refusal=error.problem)

    def _base(self, context: Context) -> Any:
        """Return the model with its `params`. A whole number that it takes only as a float stays one."""

        def built(params: Mapping[str, Any]) -> Any:
            return models.build(self.model, params, context.allowed_modules)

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
