"""An estimator's entry in a config."""

from typing import Any, ClassVar

from biasvar._data.features import FeatureSpec
from biasvar._estimators.base import Context, PreparedEstimator
from biasvar._estimators.settings import IntervalSpec, Tune
from biasvar._schema import Spec
from biasvar._text.formula import LabelSpec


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
