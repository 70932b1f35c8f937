"""An estimator's entry in a config, and the keys that every estimator has.

Each kind of estimator subclasses `Estimator`, with a field for each key of its own. The shared keys `standardize`,
`tune` and `interval` are carried out by the wrappers in standardize.py, tuning.py and intervals.py, in that order.
"""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from biasvar._claims.estimators import IntervalKind
from biasvar._data.features import FeatureSpec
from biasvar._errors import SettingError
from biasvar._estimators.base import Context, PreparedEstimator
from biasvar._schema import Count, Number, Size, Spec, UnknownKeyError, form_of, plain_word
from biasvar._text.formula import LabelSpec

DEFAULT_LEVEL = 0.95
# By how much outside code may miss the optimality conditions that it claims, as a share of the penalty. An iterative
# solver meets this when its own tolerance is tight.
CLAIM_TOLERANCE = 1e-4


class IntervalSettings(Spec):
    """The long form of `interval`."""

    kind: IntervalKind | None = None
    """How the interval is made. A function that returns its own intervals needs none."""
    level: Number = DEFAULT_LEVEL
    """The nominal coverage, between 0 and 1."""

    @field_validator("level")
    @classmethod
    def _is_a_share(cls, level: float) -> float:
        if not 0 < level < 1:
            raise ValueError(f"is {level:g}. Use a share between 0 and 1, such as 0.95 for 95%.")
        return level


def _as_word(value: Any) -> Any:
    """Return the value for validation, but refuse a bare level such as `interval: 0.9` with advice."""
    if isinstance(value, float):
        raise ValueError(f"expected a kind, got {value:g}. Write {{kind: classical, level: {value:g}}}.")
    return plain_word(value)


IntervalSpec = Annotated[
    Annotated[IntervalKind, Tag("<scalar>")] | Annotated[IntervalSettings, Tag("<mapping>")],
    Discriminator(form_of, custom_error_type="dict_type"),
    BeforeValidator(_as_word),
]


def settings_of(interval: IntervalKind | IntervalSettings | None) -> IntervalSettings:
    """Return the `interval` key in its long form, however it was written."""
    return interval if isinstance(interval, IntervalSettings) else IntervalSettings(kind=interval)


class Tune(Spec):
    """An estimator with `tune` chooses one value of its path in each replicate."""

    by: Literal["validation", "kfold", "oracle", "aic", "bic", "cp", "gcv"]
    """What is minimised: the error on a `validation` sample or on the folds of `kfold`, a criterion, or the true
    prediction error, which only an `oracle` knows."""
    size: Size | None = None
    """For `validation`: the number of further rows. It is n by default."""
    folds: Annotated[Count, Field(ge=2)] | None = None
    """For `kfold`: the number of folds. It is 5 by default."""
    rule: Literal["min", "one_se", "none"] | None = None
    """`min`, the default, takes the least score. `one_se` takes the simplest fit within one standard error of it,
    for `kfold`. `none` keeps the whole path with its scores, for `kfold`, `cp` and `gcv`."""

    @model_validator(mode="after")
    def _keys_apply(self) -> Self:
        for key, by in (("size", "validation"), ("folds", "kfold")):
            if getattr(self, key) is not None and self.by != by:
                raise UnknownKeyError(key, f"applies to by: {by}, not to {self.by}. Remove it.")
        suitable = {"one_se": ["kfold"], "none": ["kfold", "cp", "gcv"]}.get(self.rule or "", [self.by])
        if self.by not in suitable:
            raise UnknownKeyError(
                "rule", f"applies to by: {' or '.join(suitable)}, not to {self.by}. Remove it."
            )
        return self


class Estimator(Spec):
    """An estimator's entry in a config. Its fields are the keys, and `prepare` makes it ready for a problem."""

    kind: str
    label: LabelSpec | None = None
    """The name to show in tables, figures and the report."""
    features: FeatureSpec | None = None
    """The estimator's own features, in place of the study's."""
    tune: Tune | None = None
    """Chooses one value of the estimator's path in each replicate."""
    interval: IntervalSpec | None = None
    """Gives each coefficient an interval and a test. `classical` suits all built-in estimators with coefficients,
    `hc0` to `hc3` suit `ols`, and `posterior` suits untuned `ridge`. Binary responses and counts take `wald` or
    `hc0`."""
    needs_trial: ClassVar[bool] = False  # whether `prepare` reads `Context.trial`
    has_affine_coefficients: ClassVar[bool] = False  # if so, theory knows their standard errors
    fits_any_family: ClassVar[bool] = False  # or only Gaussian responses

    @property
    def chooses(self) -> bool:
        """Whether `tune` keeps one value of its path in each replicate."""
        return self.tune is not None and self.tune.rule != "none"

    @property
    def standardizes(self) -> bool:
        """Whether it is fitted on standardised columns."""
        return False

    @property
    def claimed(self) -> "Estimator | None":
        """The estimator whose theory outside code says that it meets, or None."""
        return None

    def require_family(self, context: Context) -> None:
        """Refuse responses for which this estimator, or the one that it claims to be, is not defined."""
        for key, spec in (("kind", self), ("claim", self.claimed)):
            if spec and not (spec.fits_any_family or context.loss.is_quadratic):
                raise SettingError(
                    key,
                    f"{spec.kind} is only for family: gaussian. For binomial and Poisson responses, use mle, "
                    "firth, ridge, lasso, elastic_net, adaptive_lasso or knn. To choose a penalty from the data, "
                    "add tune: {by: kfold}.",
                )

    def essence(self, context: Context) -> dict[str, Any]:
        """Return the settings that decide its fits, so that two entries that fit alike can be recognised."""
        return {key: value for key, value in self.dump().items() if key not in ("label", "interval")}

    def prepare(self, context: Context) -> PreparedEstimator:
        """Return the estimator made ready for this problem, with its defaults and units resolved.

        A setting that cannot work raises `SettingError`, with its key relative to this entry.
        """
        raise NotImplementedError


class LinearEstimator(Estimator):
    """An estimator whose prediction is intercept + Φθ."""

    intercept: bool | None = None
    """Whether to fit a free, unpenalised intercept. By default there is one for a `table`, or if the truth has one."""
    has_affine_coefficients = True

    def frees_intercept(self, context: Context) -> bool:
        """Return whether it fits an unpenalised intercept: as its own key says, or else as the study does."""
        return context.free_intercept if self.intercept is None else self.intercept

    def essence(self, context: Context) -> dict[str, Any]:
        return super().essence(context) | {"intercept": self.frees_intercept(context)}
