"""The keys that outside models and plain functions share: `params`, `vary` and `claim`.

`vary` makes a path of one parameter, or of every combination of several. A `claim` names the built-in estimator
whose theory the code must meet, or is just `affine`, and then probing.py finds the code's own weights.
Before the run, the code is rehearsed on `made_up_data`, to see in which form it takes its parameters.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer, ValidationError

from biasvar._claims.estimators import WrittenClaim, stated_optimum
from biasvar._claims.facts import Constant
from biasvar._data.loss import SQUARED_ERROR, Loss
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, PreparedEstimator
from biasvar._estimators.outside.probing import MAX_ERROR
from biasvar._estimators.registry import BUILT_IN
from biasvar._estimators.smoothers.base import InputSmoother
from biasvar._estimators.spec import Estimator
from biasvar._results.variables import POINT
from biasvar._schema import MAX_GRID, Array, Positive, Span, by_kind, grid_values, plain_word
from biasvar._tables import Frame
from biasvar._text.numbers import numerals
from biasvar._user_code import parameters as numbers


class Affine(Estimator):
    """A claim is written like the built-in estimator that it names, or is `{kind: affine}`.

    That claims only that the model is affine in y. Its own weights are found by probing, and give its exact values.
    """

    kind: Literal["affine"]
    tolerance: Annotated[Positive, Field(le=MAX_ERROR)] = 1e-4
    """For `affine`: how far a fit may miss the weights besides rounding, in standard deviations of the fit."""
    needs_trial = True


def spelled_out(claim: Any) -> Any:
    """Return a claim in its long form. The word `affine` is short for {kind: affine}."""
    return {"kind": "affine"} if isinstance(claim, str) and plain_word(claim) == "affine" else claim


if TYPE_CHECKING:
    ClaimSpec = Estimator
else:
    _Kinds = by_kind(*BUILT_IN, Affine)
    ClaimSpec = Annotated[
        _Kinds, BeforeValidator(spelled_out, json_schema_input_type=_Kinds | Literal["affine"])
    ]


def made_up_data(
    n: int, p: int, constant: Constant | None = None, loss: Loss = SQUARED_ERROR
) -> tuple[Array, Array]:
    """Return Φ and y that nearly any regressor fits: positive, well conditioned, and with a large intercept.

    If the responses are to be counts, y is 1 in its upper half and otherwise 0.
    """
    source = np.random.default_rng(0)
    phi = source.uniform(0.1, 0.9, (n, p))
    y = 3 + phi @ source.uniform(1, 2, p) / np.sqrt(p) + source.uniform(-0.5, 0.5, n)
    if constant:
        phi[:, constant.column] = constant.value
    return phi, (y > np.median(y)).astype(np.int64) if loss.is_discrete else y


def prepare_claim(claim: Estimator | None, context: Context, size: int) -> PreparedEstimator | None:
    """Return the claimed estimator, made ready for the same problem as outside code whose path has this size.

    There is none for `affine`, whose weights are found once the outside code is ready itself.
    """
    if claim is None:
        return None
    for key in ("features", "tune", "interval"):
        if getattr(claim, key) is not None:
            raise SettingError(f"claim.{key}", "belongs to the estimator, not to its claim. Move it up.")
    if isinstance(claim, Affine):
        return None
    if isinstance(claim, InputSmoother) and not context.features_are_inputs:
        raise SettingError(
            "claim.kind",
            f"{claim.kind} sees the inputs, but outside code sees the features, and here they differ. "
            "Give this estimator features: {kind: inputs}, or use claim: affine.",
        )
    try:
        claimed = claim.prepare(replace(context, claimed=True))
    except SettingError as error:
        raise SettingError(f"claim.{error.key}", error.problem) from None
    if not (claimed.claim or stated_optimum(claimed.statements)):
        raise SettingError("claim.kind", f"{claim.kind} is not affine in y and has no theory. Remove claim.")
    if claimed.size != size:
        raise SettingError("claim", f"has {claimed.size} path values, but the model has {size}. Match them.")
    # Outside code may well solve through ΦᵀΦ.
    lenient = claimed.claim and replace(claimed.claim, normal_equations=True)
    return replace(
        claimed, claim=lenient, statements=(*claimed.statements, WrittenClaim(text=_in_words(claim)))
    )


def _in_words(claim: Estimator) -> str:
    """Return a claim's kind and settings, as in "ridge with alpha: 6". Grids and matrices are left out."""
    settings = [
        f"{key}: {'…' if isinstance(value, list | tuple | dict) else value}"
        for key, value in claim.dump().items()
        if key != "kind" and {key, "lam" if key == "lambda" else key} & claim.model_fields_set
    ]
    return f"{claim.kind} with {', '.join(settings)}" if settings else claim.kind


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


Described = Annotated[Any, PlainSerializer(describe)]


class Outside(Estimator):
    """An estimator whose code is not biasvar's."""

    params: dict[str, Described] = Field(default_factory=dict)
    """Keyword arguments for the class or the function. A value may be a further `{class, params}`, as in a pipeline."""
    vary: Annotated[dict[str, Described], Field(min_length=1)] | None = None
    """Parameters and their values, which become the path. Several are crossed."""
    claim: ClaimSpec | None = None
    """The built-in estimator that this code should equal, or `affine`. It brings exact values and verdicts."""
    fits_any_family = True

    @property
    def claimed(self) -> Estimator | None:
        return self.claim

    def rehearse(
        self, params: Mapping[str, Any], allowed: tuple[str, ...], phi: Array, y: Array
    ) -> numbers.AttemptResult:
        """Return what comes of one fit with these parameters, to made-up data."""
        raise NotImplementedError

    def varied(
        self, own_name: str, attempt: Callable[[dict[str, Any]], numbers.AttemptResult]
    ) -> tuple[list[dict[str, Any]], dict[str, Array]]:
        """Return the varied parameters at each point of the path, and the path itself.

        Several parameters are crossed, with the last changing fastest. The path then leads with a name for each
        point, such as "(0.1, 2)". `attempt` rehearses with some values, which shows whether the code reads a count.
        """
        if self.vary is None:
            return [{}], {}
        for name in self.vary:
            if not name.isidentifier() or name == POINT:
                raise SettingError(
                    f"vary.{name}",
                    f"cannot name a dimension, since it is {'taken' if name == POINT else 'no plain word'}. "
                    f"Sweep estimators.{own_name}.params.{name} instead.",
                )
        written = {name: _written(name, grid) for name, grid in self.vary.items()}
        # While one parameter is tried, the others stand at their first values.
        firsts = {name: numbers.alone(values[0]) for name, values in written.items()}

        def attempt_one(name: str, level: Any) -> numbers.AttemptResult:
            return attempt({key: _verbatim(value) for key, value in (firsts | {name: level}).items()})

        levels = {}
        for name, values in written.items():
            read = numbers.generated if isinstance(self.vary[name], Mapping) else numbers.listed
            levels[name] = read(values, partial(attempt_one, name))
            firsts[name] = levels[name][0]
        if len(levels) > 1 and (size := math.prod(map(len, levels.values()))) > MAX_GRID:
            raise SettingError("vary", f"makes {size:,} combinations. Give at most {MAX_GRID:,}.")
        grids = np.meshgrid(*(_labels(name, values) for name, values in levels.items()), indexing="ij")
        path = {name: grid.ravel() for name, grid in zip(levels, grids, strict=True)}
        points = [
            dict(zip(levels, map(_verbatim, each), strict=True))
            for each in itertools.product(*levels.values())
        ]
        return points, path if len(path) == 1 else {POINT: _point_names(path), **path}


def _verbatim(level: Any) -> Any:
    return numbers.Verbatim(level) if numbers.is_number(level) else level


def _written(name: str, grid: Any) -> list[Any]:
    """Return a parameter's values, from a grid, a list or a single one."""
    if isinstance(grid, Mapping):
        return _spanned(name, grid)
    if not (values := list(grid) if isinstance(grid, list | tuple | range) else [grid]):
        raise SettingError(f"vary.{name}", "needs values that all differ. List each once.")
    return values


def _labels(name: str, levels: list[Any]) -> Array:
    """Return a parameter's values as a result stores them: as numbers, or else as words."""
    labels = levels if all(map(numbers.is_number, levels)) else [str(describe(each)) for each in levels]
    if np.array(labels).dtype == object:  # a result holds neither fractions nor integers beyond 64 bits
        labels = [float(label) for label in labels]
    if len(set(labels)) < len(labels):
        raise SettingError(f"vary.{name}", "needs values that all differ. List each once.")
    return np.array(labels)


def _point_names(path: Mapping[str, Array]) -> Array:
    """Return a name such as "(0.1, 2)" for each point of a path of several parameters."""
    columns = []
    for values in path.values():
        short = numerals(np.unique(values).tolist())
        columns.append([short.get(value, value) for value in values.tolist()])
    return np.array([f"({', '.join(point)})" for point in zip(*columns, strict=True)])


def _spanned(name: str, grid: Mapping[str, Any]) -> list[float]:
    """Return the values of a grid that is written as {log or linear: [first, last], num: K}."""
    try:
        span = Span.model_validate(grid)
    except ValidationError:
        raise SettingError(
            f"vary.{name}", "expected a list, or {log or linear: [first, last], num: K}."
        ) from None
    return list(grid_values(span).tolist())
