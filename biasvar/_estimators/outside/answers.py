"""What one fit of outside code gives back: its coefficients, its `predict`, or both.

`read_answer` reads that from whatever a user's function returned, and `contradiction` finds coefficients that do
not describe the predictions, which must not be scored as if they did.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from biasvar._schema import Array
from biasvar._user_code.functions import WrongReturn, described, numbers_from

# A gap is ignored below this share of the range of the responses and predictions,
NEGLIGIBLE_GAP = 1e-5
# and below this many rounding units of the terms that a prediction sums.
ROUNDING_UNITS = 64
_FORMS = (
    "{p} coefficients, a function that predicts, or a mapping with 'coef' (and any 'intercept') or 'predict'"
)


@dataclass(kw_only=True, slots=True)
class Answer:
    """One fit of outside code. It has coefficients, a function that predicts, or both."""

    coef: Array | None = None
    intercept: Any = None
    predict: Callable[[Array], Any] | None = None
    # Each with one number per coefficient: `se`, `lower` and `upper`.
    uncertainty: Mapping[str, Array] = field(default_factory=dict)
    extras: Mapping[str, Array] = field(default_factory=dict)  # each a number, or one per coefficient
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # for metrics to call


@dataclass(frozen=True, kw_only=True)
class AnswerForm:
    """Which parts an answer has. All answers of a plain function must have the same."""

    coef: bool = False
    intercept: bool = False
    predict: bool = False
    uncertainty: frozenset[str] = frozenset()
    extras: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # their shapes
    functions: frozenset[str] = frozenset()

    @classmethod
    def of(cls, answer: Answer) -> "AnswerForm":
        """Return the form that this answer has."""
        return cls(
            coef=answer.coef is not None,
            intercept=answer.intercept is not None,
            predict=answer.predict is not None,
            uncertainty=frozenset(answer.uncertainty),
            extras={name: value.shape for name, value in answer.extras.items()},
            functions=frozenset(answer.functions),
        )

    def __str__(self) -> str:
        parts = [name for name in ("coef", "intercept", "predict") if getattr(self, name)]
        parts += [
            *sorted(self.uncertainty),
            *(f"{name}[…]" if shape else name for name, shape in self.extras.items()),
            *(f"{name}()" for name in sorted(self.functions)),
        ]
        return ", ".join(parts)


def read_answer(returned: Any, p: int) -> Answer:
    """Return what an estimator's function returned as an `Answer`, or raise `WrongReturn` if it is none."""
    if isinstance(returned, Mapping):
        return _from_mapping(dict(returned), p)
    if callable(returned):
        return Answer(predict=returned)
    return Answer(coef=numbers_from(returned, [(p,)], _FORMS.format(p=p)))


def _from_mapping(parts: dict[Any, Any], p: int) -> Answer:
    """Read a mapping. Keys that have no meaning of their own become extras."""

    def per_coefficient(name: str) -> Array:
        return numbers_from(parts.pop(name), [(p,)], f"{p} numbers", under=name)

    if "coef" not in parts and "predict" not in parts:
        raise WrongReturn(f"a mapping with the keys {list(parts)}", _FORMS.format(p=p))
    answer = Answer(coef=per_coefficient("coef") if "coef" in parts else None)
    if "predict" in parts and not callable(predict := parts["predict"]):
        raise WrongReturn(f"{described(predict)} under 'predict'", "a function from rows of X to predictions")
    answer.predict = parts.pop("predict", None)
    if "intercept" in parts:
        answer.intercept = numbers_from(parts.pop("intercept"), [()], "a number", under="intercept")
    answer.uncertainty = {name: per_coefficient(name) for name in ("se", "lower", "upper") if name in parts}
    if ("lower" in answer.uncertainty) != ("upper" in answer.uncertainty):
        raise WrongReturn("only one of 'lower' and 'upper'", "both")
    if answer.uncertainty and answer.coef is None:
        raise WrongReturn(f"'{next(iter(answer.uncertainty))}' without 'coef'", "the coefficients too")
    for name in parts:
        if not (isinstance(name, str) and name.isidentifier()):
            raise WrongReturn(f"the key {name!r}", "plain words, since further keys name metrics")
    answer.functions = {name: parts.pop(name) for name in list(parts) if callable(parts[name])}
    expected = f"a number, {p} of them, or a function"
    answer.extras = {
        name: numbers_from(value, [(), (p,)], expected, under=name) for name, value in parts.items()
    }
    return answer


def predictions_of(answer: Answer, rows: Array) -> Array:
    """Return the answer's predictions at these rows, which it gets a copy of."""
    assert answer.predict
    values = np.asarray(answer.predict(rows.copy()), dtype=float)
    if values.shape not in ((len(rows),), (len(rows), 1)):
        raise WrongReturn(
            f"a predict that gave shape {values.shape} for {len(rows)} rows", "one number for each row"
        )
    return values.ravel()


def contradiction(answer: Answer, rows: Array, predictions: Array, y: Array, *, through_origin: bool) -> str:
    """Return why the answer's coefficients do not describe its predictions at these rows, or '' if they do.

    The rows begin with those that `y` was observed at. Where the answer states no intercept, any will do, unless the
    fit has to pass `through_origin`.
    """
    if not np.isfinite(predictions).all():
        return ""  # a failed fit, which is counted as one
    coef, intercept = answer.coef, answer.intercept
    slopes = np.asarray(coef, dtype=float).ravel()
    unit = np.finfo(np.float32 if np.asarray(coef).dtype == np.float32 else float).eps
    terms = np.abs(rows) @ np.abs(slopes) + np.abs(predictions)
    allowed = NEGLIGIBLE_GAP * (np.ptp(y) + np.ptp(predictions)) + ROUNDING_UNITS * unit * terms.max()
    linear = rows @ slopes
    offsets = predictions - linear

    def offset_is(value: float) -> bool:
        return bool(np.abs(offsets - value).max() <= allowed < np.inf)

    if not offset_is(offsets.mean()) or (through_origin and not offset_is(0)):
        return "coef_ does not give the values that predict returns"
    if intercept is None or np.size(intercept) != 1:
        return ""
    stated = np.asarray(intercept, dtype=float).item()
    # Some models, such as scikit-learn's PLS, state the intercept of the centred columns.
    if offset_is(stated) or offset_is(stated - linear[: len(y)].mean()):
        return ""
    return "coef_ and intercept_ do not give the values that predict returns"
