"""The building blocks of every config section: strict numbers, `Spec`, sections told apart by `kind`, and grids.

They lie below `_config` because `_data` and `_estimators` each define their own sections, which `_config` then joins.
A validator raises `ValueError` about the value in hand, or `SettingError` about a key inside it.
"""

import difflib
import functools
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, Self, get_args, get_origin

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    WithJsonSchema,
    model_validator,
)

from biasvar._errors import SettingError

Array = NDArray[Any]

MAX_GRID = 10_000
# Fourth powers are accumulated, and must not overflow.
MAX_MAGNITUDE = 1e60
# Far past any memory, and small enough for an estimate of that memory to be computed.
MAX_SIZE = 10**15
# Python refuses to write out an integer of over 4,300 digits.
MAX_DIGITS = 4300
_TOO_MANY_DIGITS = 10**MAX_DIGITS


def suggestion(word: object, choices: Iterable[str]) -> str:
    """Return a sentence that names the nearest valid word, or all of them if none is near."""
    choices = list(choices)
    near = difflib.get_close_matches(str(word).lower(), choices, n=1)
    return f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(choices)}."


def _as_number(value: Any) -> Any:
    """Refuse true and false, which Python would take for 1 and 0."""
    if isinstance(value, bool):
        raise ValueError(f"expected a number, got {str(value).lower()}. Write a number here.")
    return value.replace("−", "-") if isinstance(value, str) else value  # the minus sign of a typeset paper


def _as_real(value: Any) -> Any:
    if isinstance(value, int) and abs(value) > MAX_MAGNITUDE:  # perhaps past the range of a float
        raise ValueError(f"is too large. Rescale so that it is at most {MAX_MAGNITUDE:g}.")
    return _as_number(value)


def _as_count(value: Any) -> Any:
    """Let a whole number be written as text such as '1e5', and refuse one too long to write out."""
    if isinstance(value, int) and abs(value) >= _TOO_MANY_DIGITS:
        raise ValueError(f"has over {MAX_DIGITS:,} digits. Use a smaller number.")
    try:
        return float(value) if isinstance(value, str) else _as_number(value)
    except ValueError:
        return _as_number(value)


def _in_range(value: float) -> float:
    if abs(value) > MAX_MAGNITUDE:
        raise ValueError(f"{value:g} is too large. Rescale so that it is at most {MAX_MAGNITUDE:g}.")
    return value


def _as_text(value: Any) -> Any:
    """Return a number or a truth value as text, since YAML reads a title such as 2024 as a number."""
    return value if isinstance(value, str | list | Mapping) or callable(value) else str(value)


Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_as_real), AfterValidator(_in_range)]
Positive = Annotated[Number, Field(gt=0)]
Whole = Annotated[int, Field(ge=0), BeforeValidator(_as_count)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_as_count)]
Size = Annotated[Count, Field(le=MAX_SIZE)]
Correlation = Annotated[Number, Field(gt=-1, lt=1)]
Text = Annotated[str, BeforeValidator(_as_text), WithJsonSchema({"type": ["string", "number", "boolean"]})]


def _rectangular(rows: tuple[tuple[float, ...], ...]) -> tuple[tuple[float, ...], ...]:
    if not rows or not rows[0]:
        raise ValueError("is empty. Write rows of numbers, such as [[1, 0], [0, 1]].")
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise SettingError(
                str(index),
                f"has {len(row)} numbers, but the first row has {len(rows[0])}. Give every row as many.",
            )
    return rows


Rows = Annotated[tuple[tuple[Number, ...], ...], AfterValidator(_rectangular)]


def _fixed_words(annotation: Any) -> tuple[Any, ...]:
    """Return the values of every `Literal` in an annotation."""
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return tuple(word for part in get_args(annotation) for word in _fixed_words(part))


def _inner_keys(annotation: Any) -> Iterator[str]:
    """Yield the dotted keys of a section of this type, at every depth. A mapping has only the user's names."""
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Spec):
        for key, field in zip(annotation.vocabulary(), annotation.model_fields.values(), strict=True):
            yield key
            yield from (f"{key}.{inner}" for inner in _inner_keys(field.annotation))
    elif get_origin(annotation) is not dict:
        for part in get_args(annotation):
            yield from _inner_keys(part)


def plain_word(value: Any) -> Any:
    """Return text as fixed words are spelled: in lower case, with _ for -. Anything else is left alone."""
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


class Spec(BaseModel):
    """An immutable config section that refuses unknown keys and reads its fixed words in any letter case."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    @functools.cache
    def vocabulary(cls) -> dict[str, tuple[Any, ...]]:
        """Return each key, with the fixed words that it takes."""
        return {f.alias or name: _fixed_words(f.annotation) for name, f in cls.model_fields.items()}

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        vocabulary = cls.vocabulary()
        for key in data:
            if key not in vocabulary:
                inner = dict.fromkeys(f"'{each}'" for each in _inner_keys(cls) if each.endswith(f".{key}"))
                hint = f"Did you mean {' or '.join(inner)}?" if inner else _key_hint(str(key), vocabulary)
                raise UnknownKeyError(str(key), f"unknown key. {hint}")
        words = {k: plain_word(v) for k, v in data.items() if isinstance(v, str)}
        return {**data, **{key: word for key, word in words.items() if word in vocabulary[key]}}

    def one_of(self, *keys: str, required: bool = True) -> str | None:
        """Return which of these alternative keys is set. Refuse several, and none if one is `required`."""
        names = {f.alias or name: name for name, f in type(self).model_fields.items()}
        given = [key for key in keys if getattr(self, names[key]) is not None]
        if len(given) > 1:
            raise SettingError(given[1], f"cannot be combined with '{given[0]}'. Keep one of them.")
        if required and not given:
            raise ValueError(f"needs one of {', '.join(map(repr, keys))}. Add it.")
        return given[0] if given else None

    def dump(self) -> dict[str, Any]:
        """Return the section as a config would spell it, with its defaults filled in."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class UnknownKeyError(SettingError):
    """A key that its section does not have."""


def _key_hint(key: str, keys: Iterable[str]) -> str:
    """Return the likeliest fix for an unknown key."""
    if key.isdigit():
        return "If this is the end of a decimal number, write a point, as in 0.5, not a comma."
    if ":" in key or "=" in key:
        return "Write a colon and a space between a key and its value, as in 'n: 30'."
    return suggestion(key, keys)


def by_kind(*specs: type[Spec]) -> Any:
    """Return the type of a section that may be any of these specs, as its `kind` says."""
    kinds = [spec.vocabulary()["kind"][0] for spec in specs]

    def known_kind(data: Any) -> Any:
        if isinstance(data, Spec):
            return data
        if not isinstance(data, Mapping):
            example = data if data in kinds else kinds[0]
            raise ValueError(f"expected a mapping with a kind. Write, for example, {{kind: {example}}}.")
        if "kind" not in data:
            for typo in difflib.get_close_matches("kind", map(str, data), n=1):
                raise SettingError(typo, f"unknown key. {_key_hint(typo, ['kind'])}")
            raise ValueError(f"has no 'kind'. Add one of: {', '.join(kinds)}.")
        kind = plain_word(data["kind"])
        if kind not in kinds:
            hint = suggestion(kind, kinds)
            if "sklearn" in kinds and hint.startswith("Choose"):
                hint += " For others, write {kind: sklearn, class: sklearn.linear_model.Lasso}, say."
            raise SettingError("kind", f"unknown kind {data['kind']!r}. {hint}")
        return {**data, "kind": kind}

    return Annotated[
        functools.reduce(operator.or_, specs), Field(discriminator="kind"), BeforeValidator(known_kind)
    ]


def form_of(value: Any) -> str:
    """Return whether a value is a mapping, a list or a scalar, so that a union reports the faults of one form."""
    if isinstance(value, Mapping | Spec):
        return "<mapping>"
    return "<list>" if isinstance(value, list | tuple) else "<scalar>"


class Span(Spec):
    """`num` values from the first to the last, evenly spaced on a log or a linear scale."""

    log: tuple[Number, Number] | None = None
    """The first and last values, on a log scale. They are values, not exponents."""
    linear: tuple[Number, Number] | None = None
    """The first and last values, on a linear scale."""
    num: Annotated[Count, Field(le=MAX_GRID)]
    """The number of values."""

    @model_validator(mode="after")
    def _one_scale(self) -> Self:
        self.one_of("log", "linear")
        if self.log and min(self.log) <= 0:
            raise SettingError("log", "its ends are values above 0, not exponents. Write, say, [1e-3, 1e3].")
        return self

    def values(self) -> Array:
        """Return the values, with both ends among them."""
        if self.log:
            return np.geomspace(*self.log, self.num)
        assert self.linear
        return np.linspace(*self.linear, self.num)


GridValue = float | tuple[float, ...] | Span


def grid_values(grid: GridValue, whole: bool = False) -> Array:
    """Return a grid's values in order, rounded if `whole`, and without repeats."""
    values = grid.values() if isinstance(grid, Span) else np.atleast_1d(np.asarray(grid, dtype=float))
    if whole:
        values = np.rint(values).astype(np.int64)
    return np.array(list(dict.fromkeys(values.tolist())), dtype=values.dtype)


def _valid_grid(grid: GridValue, whole: bool) -> GridValue:
    """Return the grid, or refuse it. With `whole`, the values that it lists must be whole numbers."""
    values = grid_values(grid)
    if not 1 <= len(values) <= MAX_GRID:
        raise ValueError(f"has {len(values)} values. Give between 1 and {MAX_GRID:,}.")
    if isinstance(grid, tuple) and len(values) < len(grid):
        repeated = next(value for value in grid if grid.count(value) > 1)
        raise ValueError(f"lists {repeated:g} twice. Remove one.")
    if values.min() < 0:
        raise ValueError(f"has the negative value {values.min():g}. Use values of 0 or more.")
    if whole and values.max() > 2**53:
        raise ValueError(f"has the value {values.max():g}, which is too large to count to. Lower it.")
    if whole and not isinstance(grid, Span) and np.any(values % 1):
        raise ValueError(f"has the value {values[values % 1 > 0][0]:g}. Use whole numbers.")
    return grid


# The bound is enforced on the whole grid, with a better message.
_GridNumber = Annotated[Number, WithJsonSchema({"type": "number", "minimum": 0})]
_AnyGrid = Annotated[
    Annotated[_GridNumber, Tag("<scalar>")]
    | Annotated[tuple[_GridNumber, ...], Tag("<list>")]
    | Annotated[Span, Tag("<mapping>")],
    Discriminator(form_of),
]
Grid = Annotated[_AnyGrid, AfterValidator(functools.partial(_valid_grid, whole=False))]
WholeGrid = Annotated[_AnyGrid, AfterValidator(functools.partial(_valid_grid, whole=True))]
