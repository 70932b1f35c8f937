"""The model under test, and the two things asked of it whatever it computes.

A model is fitted through the adapters of a study, so `check_estimator` sees it as a study would. It must start
afresh when it is fitted again, and leave its caller's arrays alone.
"""

import contextlib
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from biasvar._claims.facts import Points
from biasvar._data.loss import SQUARED_ERROR, BinomialLoss, LogLoss, Loss, PoissonLoss
from biasvar._data.streams import seed_globally, seeded_globally
from biasvar._errors import InputError, SettingError
from biasvar._estimators import Batch, Context, Designs, External, Fits, PreparedEstimator
from biasvar._estimators.outside import model as models
from biasvar._estimators.outside.answers import Answer, AnswerForm, read_answer
from biasvar._estimators.outside.fitting import as_given, one_by_one
from biasvar._estimators.outside.model import Template, mean_response
from biasvar._schema import Array
from biasvar._user_code.functions import UserFunction
from biasvar.testing._designs import noisy_responses, responses, sample_weights
from biasvar.testing._trials import (
    MAX_ROUNDING,
    Trial,
    assert_passed,
)

LOSSES: dict[str, Loss] = {"gaussian": SQUARED_ERROR, "binomial": BinomialLoss(), "poisson": PoissonLoss()}
# Every answer is given a `predict`. Any of the other parts that it lacks stay NaN.
_ALL_PARTS = AnswerForm(
    coef=True, intercept=True, predict=True, uncertainty=frozenset({"se", "lower", "upper"})
)


def context_of(phi: Array, sigma: float = 1.0, family: str = "gaussian") -> Context:
    """Return what an estimator is told about this design before it is fitted."""
    return Context(
        name="model", n=len(phi), p=phi.shape[1], sigma=sigma, designs=Designs(phi[None]), loss=LOSSES[family]
    )


@dataclass(frozen=True, kw_only=True)
class CodeUnderTest:
    """The code under test: an object with `fit` and `predict`, or a function of X and y."""

    source: Any
    role: str  # the argument that it came as
    family: str = "gaussian"  # of its responses
    weights: Array | None = None  # passed to each fit as `sample_weight`
    earlier: tuple[Array, Array] | None = None  # an X and a y to which each copy of an object is fitted first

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

    @property
    def may_overwrite(self) -> bool:
        """Whether the model says, as scikit-learn's do, that it works in its caller's arrays."""
        parts = [] if self.is_function else models.parts(self.source)
        return any(getattr(part, name, None) is False for part in parts for name in ("copy_X", "copy"))

    def weighted(self, rows: int) -> "CodeUnderTest":
        """Return the same model, which is now given the usual weights for this many rows."""
        return replace(self, weights=sample_weights(rows))

    def coded(self, y: Array) -> Array:
        """Return real responses (…, n) as ones of the model's family: their ranks, cut into classes or counts."""
        if self.family == "gaussian":
            return y
        levels = 2 if self.family == "binomial" else 6
        return np.floor(levels * ((y.argsort().argsort() + 1) / (y.shape[-1] + 0.1)) ** 1.5)

    def prepared(self, phi: Array) -> PreparedEstimator:
        """Return the model as an estimator of a study, which fits a fresh, seeded copy to each response."""
        call = self._call(phi)

        def fit(phi: Array, y: Array, seed: int) -> Answer:
            weights = {} if self.weights is None else {"sample_weight": self.weights.copy()}
            return call(phi, y, seed, **weights)

        context = context_of(phi, family=self.family)
        return one_by_one([fit], _ALL_PARTS, context, path={}, claimed=None, user_code=(self.source,))

    def fits(self, phi: Array, y: Array, rows: Array) -> Fits:
        """Fit each of the responses (responses, n), and predict at these rows."""
        queries = Points(inputs=rows[None], phi=rows[None])
        return self.prepared(phi).fit(Batch(designs=Designs(phi[None]), y=y[None], queries=queries))

    def overwritten(self, phi: Array, y: Array) -> list[str]:
        """Return the names of the arguments whose arrays a fit or a prediction changes."""
        call, changed = self._call(phi), set()
        originals = {"X": phi, "y": as_given(self.coded(y), LOSSES[self.family]), "the X of predict": phi}
        if self.weights is not None:
            originals["sample_weight"] = self.weights
        # NumPy works in place in either order, but LAPACK only on arrays in Fortran's.
        for copy in (np.copy, partial(np.copy, order="F")):
            given = {name: copy(values) for name, values in originals.items()}
            weights = {name: given[name] for name in given.keys() & {"sample_weight"}}
            # Errors and warnings are for the other comparisons to report.
            with seeded_globally(0), warnings.catch_warnings(), contextlib.suppress(Exception):
                warnings.simplefilter("ignore")
                if predict := call(given["X"], given["y"], 0, **weights).predict:
                    predict(given["the X of predict"])
            changed |= {name for name in given if not np.array_equal(given[name], originals[name])}
        return [name for name in originals if name in changed]

    def _call(self, phi: Array) -> Callable[..., Answer]:
        """Return a function of X, y, a seed and any weights, which makes one fit."""
        return self._function_call() if self.is_function else self._object_call(phi)

    def _function_call(self) -> Callable[..., Answer]:
        takes_rng = UserFunction(self.source).takes("rng")
        mean = loss.mean if isinstance(loss := LOSSES[self.family], LogLoss) else np.asarray

        def call(phi: Array, y: Array, seed: int, **weights: Array) -> Answer:
            np.random.seed(seed)
            seeded = {"rng": np.random.default_rng(seed)} if takes_rng else {}
            answer = read_answer(self.source(phi, y, **seeded, **weights), phi.shape[1])
            if answer.predict is None:
                answer.intercept = 0.0 if answer.intercept is None else answer.intercept
                answer.predict = lambda rows: mean(rows @ answer.coef + answer.intercept)
            answer.extras = {}
            return answer

        return call

    def _object_call(self, phi: Array) -> Callable[..., Answer]:
        context = context_of(phi, family=self.family)
        try:  # a study's own rehearsal refuses invalid parameters
            External.model_validate({"kind": "sklearn", "class": self.source}).prepare(context)
        except SettingError as error:
            raise InputError(f"{self.role}: {error.problem}") from None
        template = Template(models.build(self.source, {}, ()))

        def call(phi: Array, y: Array, seed: int, **weights: Array) -> Answer:
            fitted = template.fresh(seed)
            if self.earlier:
                fitted.fit(*map(np.copy, self.earlier))
                seed_globally(seed)
            fitted.fit(phi, y, **weights)
            coef, se = (_per_column(fitted, name, phi.shape[1]) for name in ("coef_", "se_"))
            return Answer(
                predict=partial(mean_response, fitted),
                coef=coef,
                intercept=getattr(fitted, "intercept_", None),
                uncertainty={} if se is None else {"se": se},
            )

        return call


def _per_column(fitted: Any, name: str, p: int) -> Array | None:
    """Return this attribute of a fitted object, if it has one number for each column."""
    values = getattr(fitted, name, None)
    return None if values is None or np.size(values) != p else np.ravel(values)


def assert_refits_afresh(model: CodeUnderTest, name: str, phi: Array, tolerance: float) -> None:
    """Assert that an object which was fitted before gives the same fit as a fresh copy. It may refuse to refit."""
    __tracebackhide__ = True
    y = model.coded(noisy_responses(phi, np.ones(2)))
    fresh = model.fits(phi, y, phi).predictions
    trials = []
    for words, earlier_phi in (("another y", phi), ("another X and y", 2 * phi[::-1])):
        refits = replace(model, earlier=(earlier_phi, model.coded(1 - 3 * y[0, ::-1]))).fits(phi, y, phi)
        assert fresh is not None and refits.predictions is not None
        if not refits.error:
            error = float(np.linalg.norm(refits.predictions - fresh) / np.linalg.norm(y))
            # A warm start may stop elsewhere than a cold one, while old coefficients are wrong by far more.
            allowed = MAX_ROUNDING + 2 * tolerance
            trials.append(Trial(f"{name}, after {words}", phi, error, allowed))
    assert_passed(
        trials,
        f"When it is fitted again, {model.name} differs from a fresh copy",
        lambda: "fit keeps something from the earlier fit, such as its coefficients or a factorisation",
    )


def assert_leaves_arrays_alone(model: CodeUnderTest, matrices: dict[str, Array], weighs: bool) -> None:
    """Assert that the model does not write into the arrays that it is given."""
    __tracebackhide__ = True
    trials = []
    for name, phi in matrices.items():
        variants = [model, model.weighted(len(phi))] if weighs else [model]
        changed = dict.fromkeys(each for one in variants for each in one.overwritten(phi, responses(phi)[0]))
        remark = f"changed {', '.join(changed)}" if changed else ""
        trials.append(Trial(name, phi, error=0, allowed=0, remark=remark))
    assert_passed(
        trials,
        f"{model.name} overwrites its caller's arrays",
        lambda: (
            "an operation in place, such as X -= X.mean(axis=0) or overwrite_a=True. Copy the array first"
        ),
    )
