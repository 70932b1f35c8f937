"""An estimator's entry in a config."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from biasvar._claims.estimators import IntervalKind
from biasvar._data.features import FeatureSpec
from biasvar._estimators.base import Context, PreparedEstimator
from biasvar._schema import Count, Number, Size, Spec, UnknownKeyError, form_of, plain_word
from biasvar._text.formula import LabelSpec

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


class Estimator(Spec):
    """An estimator's entry in a config. Its fields are the keys."""

    kind: str
    label: LabelSpec | None = None
    features: FeatureSpec | None = None  # its own, in place of the study's
    tune: Tune | None = None
    interval: IntervalSpec | None = None
    needs_trial: ClassVar[bool] = False  # whether `prepare` reads `Context.trial`
    has_affine_coefficients: ClassVar[bool] = False  # if so, theory knows their standard errors

    @property
    def claimed(self) -> "Estimator | None":
        """The built-in estimator whose theory it says that it meets, if it is not one itself."""
        return None

    def essence(self, context: Context) -> dict[str, Any]:
        """The settings that decide its fits."""
        return {key: value for key, value in self.dump().items() if key not in ("label", "interval")}

    def prepare(self, context: Context) -> PreparedEstimator:
        """Resolve defaults and units. A `SettingError` names its key relative to this estimator."""
        raise NotImplementedError


class LinearEstimator(Estimator):
    """One whose fit is intercept + Φθ."""

    intercept: bool | None = None
    has_affine_coefficients = True

    def frees_intercept(self, context: Context) -> bool:
        return context.free_intercept if self.intercept is None else self.intercept

    def essence(self, context: Context) -> dict[str, Any]:
        return super().essence(context) | {"intercept": self.frees_intercept(context)}
