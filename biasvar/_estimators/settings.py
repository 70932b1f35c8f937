"""An estimator's `interval` key."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from biasvar._claims.estimators import IntervalKind
from biasvar._schema import Count, Number, Size, Spec, UnknownKeyError, form_of, plain_word

DEFAULT_LEVEL = 0.95


class IntervalSettings(Spec):
    """An interval for each coefficient. A function that brings its own needs no `kind`."""

    kind: IntervalKind | None = None
    level: Number = DEFAULT_LEVEL

    @field_validator("level")
    @classmethod
    def _is_a_share(cls, level: float) -> float:
        if not 0 < level < 1:
            raise ValueError(f"is {level:g}. Use a share between 0 and 1, such as 0.95 for 95%.")
        return level


def _as_word(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError(f"expected a kind, got {value:g}. Write {{kind: classical, level: {value:g}}}.")
    return plain_word(value)


IntervalSpec = Annotated[
    Annotated[IntervalKind, Tag("<scalar>")] | Annotated[IntervalSettings, Tag("<mapping>")],
    Discriminator(form_of, custom_error_type="dict_type"),
    BeforeValidator(_as_word),
]


def settings_of(interval: IntervalKind | IntervalSettings | None) -> IntervalSettings:
    """The key in its long form."""
    return interval if isinstance(interval, IntervalSettings) else IntervalSettings(kind=interval)


# An estimator's `tune` key.


class Tune(Spec):
    """Turns a path into one choice per replicate: by further rows, by folds, or by the true error."""

    by: Literal["validation", "kfold", "oracle"]
    size: Size | None = None  # of the validation sample; by default n
    folds: Annotated[Count, Field(ge=2)] | None = None
    rule: Literal["min", "one_se"] | None = None

    @model_validator(mode="after")
    def _keys_apply(self) -> Self:
        for key, by in (("size", "validation"), ("folds", "kfold"), ("rule", "kfold")):
            if getattr(self, key) is not None and self.by != by:
                raise UnknownKeyError(key, f"applies to by: {by}, not to {self.by}. Remove it.")
        return self
