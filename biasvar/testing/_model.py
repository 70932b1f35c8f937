"""The code under test, be it an object with `fit` and `predict` or a plain function."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from biasvar._claims import Points
from biasvar._errors import InputError, SettingError
from biasvar._estimators import Batch, Context, Designs, External, Fits, Fitter
from biasvar._estimators.outside import models
from biasvar._estimators.outside.answers import Answer, Outputs, read_answer
from biasvar._estimators.outside.fitting import one_by_one
from biasvar._estimators.outside.seeding import Template
from biasvar._functions import UserFunction
from biasvar._schema import Array

# Every answer is given a `predict`. Any of the other parts that it lacks stay NaN.
_ALL_PARTS = Outputs(coef=True, intercept=True, predict=True, uncertainty=frozenset({"se", "lower", "upper"}))


def context_of(phi: Array, sigma: float = 1.0) -> Context:
    return Context(name="model", n=len(phi), p=phi.shape[1], sigma=sigma, designs=Designs(phi[None]))


@dataclass(frozen=True, kw_only=True)
class Model:
    source: Any
    role: str  # the argument that it came as
    weights: Array | None = None  # passed to each fit as `sample_weight`

    def __post_init__(self) -> None:
        if self.is_function and (inspect.isclass(self.source) or not callable(self.source)):
            raise InputError(
                f"{self.role}: {self.name} has no fit and predict. Give an object with both, or a function of X and y."
            )

    @property
    def is_function(self) -> bool:
        return not models.is_model(self.source)

    @property
    def name(self) -> str:
        if self.is_function and callable(self.source):
            return UserFunction(self.source).name
        return str(getattr(self.source, "__name__", type(self.source).__name__))

    @property
    def takes_weights(self) -> bool:
        return UserFunction(self.source if self.is_function else self.source.fit).takes("sample_weight")

    def weighted(self, weights: Array) -> "Model":
        return replace(self, weights=weights)

    def fitter(self, phi: Array) -> Fitter:
        context = context_of(phi)
        call = self._function_call() if self.is_function else self._object_call(context)
        return one_by_one([call], _ALL_PARTS, context, path={}, claimed=None, user_code=(self.source,))

    def fits(self, phi: Array, y: Array, rows: Array) -> Fits:
        """To responses (responses, n), with predictions at these rows."""
        queries = Points(inputs=rows[None], phi=rows[None])
        return self.fitter(phi).fit(Batch(designs=Designs(phi[None]), y=y[None], queries=queries))

    def _keywords(self) -> dict[str, Any]:
        return {} if self.weights is None else {"sample_weight": self.weights.copy()}

    def _function_call(self) -> Callable[[Array, Array, int], Answer]:
        takes_rng = UserFunction(self.source).takes("rng")

        def call(phi: Array, y: Array, seed: int) -> Answer:
            np.random.seed(seed)
            seeded = {"rng": np.random.default_rng(seed)} if takes_rng else {}
            answer = read_answer(self.source(phi, y, **seeded, **self._keywords()), phi.shape[1])
            if answer.predict is None:
                answer.intercept = 0.0 if answer.intercept is None else answer.intercept
                answer.predict = lambda rows: rows @ answer.coef + answer.intercept
            answer.extras = {}
            return answer

        return call

    def _object_call(self, context: Context) -> Callable[[Array, Array, int], Answer]:
        try:  # a study's own rehearsal refuses invalid parameters
            External.model_validate({"kind": "sklearn", "class": self.source}).prepare(context)
        except SettingError as error:
            raise InputError(f"{self.role}: {error.problem}") from None
        template = Template(models.build(self.source, {}, ()))

        def call(phi: Array, y: Array, seed: int) -> Answer:
            fitted = template.fresh(seed)
            fitted.fit(phi, y, **self._keywords())
            coef, se = (_per_column(fitted, name, phi.shape[1]) for name in ("coef_", "se_"))
            return Answer(predict=fitted.predict, coef=coef, uncertainty={} if se is None else {"se": se})

        return call


def _per_column(fitted: Any, name: str, p: int) -> Array | None:
    values = getattr(fitted, name, None)
    return None if values is None or np.size(values) != p else np.ravel(values)


def why_broken(fits: Fits) -> str:
    """Empty if every fit gave finite predictions."""
    assert fits.predictions is not None
    if fits.error:
        return f"raised {fits.error}"
    return "" if np.isfinite(fits.predictions).all() else "predictions are not finite"
