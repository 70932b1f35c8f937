"""A problem: one cell's design, truth, responses and test inputs, resolved to numbers.

The simulation draws from a `Problem` (see `sampling.py`). Theory gets only its `facts`, which are put together here.
"""

from dataclasses import dataclass, replace

import numpy as np

from biasvar._claims import Constant, Facts, GaussianRows, RandomRows, TrueCoefficients, TruePoints
from biasvar._data.data_function import DataDesign, DataForm, UnknownResponses
from biasvar._data.family import Family
from biasvar._data.gaussian import GaussianFamily
from biasvar._data.glm import GlmFamily
from biasvar._data.layout import Layout
from biasvar._data.loss import Loss
from biasvar._data.signal import FittedTruth, Signal
from biasvar._data.spec import ProblemSpec
from biasvar._errors import SettingError
from biasvar._lazy import lazy
from biasvar._schema import Array

CURVE_POINTS = 101


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    """Where y is observed (`layout`), its linear predictor there (`signal`), and its distribution (`family`)."""

    spec: ProblemSpec
    layout: Layout
    signal: Signal
    family: Family
    facts: Facts

    @classmethod
    def of(cls, spec: ProblemSpec, layout: Layout, fitted: FittedTruth | None = None) -> "Problem":
        """Return the problem that a spec describes. `truth.fit` needs the table's own fit to be given."""
        family: Family
        if isinstance(spec.design, DataDesign):
            form = DataForm.of(spec.design.calls)
            signal, family = Signal.of_data(spec, layout, form), UnknownResponses(form)
        elif spec.glm:
            family = glm = GlmFamily.of(spec, layout, Signal.of(spec, layout, fitted))
            signal = glm.signal
        else:
            signal = Signal.of(spec, layout, fitted)
            family = GaussianFamily.of(spec, layout, signal, fitted.sigma if fitted else None)
        return cls(
            spec=spec, layout=layout, signal=signal, family=family, facts=_facts(spec, layout, signal, family)
        )

    def in_layout(self, layout: Layout) -> "Problem":
        """Return the problem with the same responses, but with other features or other test points."""
        facts = _facts(self.spec, layout, self.signal, self.family)
        return Problem(spec=self.spec, layout=layout, signal=self.signal, family=self.family, facts=facts)

    @property
    def n(self) -> int:
        """The number of training rows."""
        return self.facts.n

    @property
    def p(self) -> int:
        """The number of features."""
        return self.facts.p

    @property
    def dim(self) -> int:
        """The number of inputs."""
        return int(self.layout.train.inputs.shape[1])

    @property
    def random(self) -> bool:
        """Whether each replicate draws a design of its own."""
        return self.facts.fixed is None

    @property
    def constant(self) -> Constant | None:
        """The feature that never varies, if there is one."""
        return self.layout.constant

    @property
    def loss(self) -> Loss:
        """The main loss, by which estimators are tuned and ranked."""
        return self.family.losses[0]

    @property
    def data_form(self) -> DataForm | None:
        """What its data function returns, if it has one."""
        return self.family.form if isinstance(self.family, UnknownResponses) else None

    @property
    def has_one_truth(self) -> bool:
        """Whether E y is a known function of the inputs, and the same in every replicate."""
        return self.data_form is None and not self.signal.varies

    @property
    def is_tested(self) -> bool:
        """Whether it has test points, as all do but for a data function that gives no test rows."""
        return self.data_form is None or "y_test" in self.data_form.first

    @property
    def warnings(self) -> tuple[str, ...]:
        """What looks wrong with the problem's settings, without being an error."""
        return self.family.warnings

    @property
    def has_own_features(self) -> bool:
        """Whether this is one estimator's view of the study's problem, in features of its own."""
        return self.layout.feature_spec != self.spec.feature_spec

    @lazy
    def curve(self) -> TruePoints | None:
        """Evenly spaced points along the input, at which figures draw the fits. None if there are several inputs."""
        if self.dim > 1 or not self.has_one_truth:
            return None
        inputs = np.linspace(*self.layout.span, CURVE_POINTS)[:, None]
        try:
            truth = self.family.mean(inputs, self.signal.at(inputs))
        except SettingError:
            if getattr(self.loss, "exposure", None):  # without which no fit has a mean there either
                return None
            # The truth need only exist where data are drawn: log(x) on (0, 1] has no value at this grid's end.
            truth = np.full(CURVE_POINTS, np.nan)
        return TruePoints(inputs=inputs, phi=self.layout.features.apply(inputs), truth=truth)


def _facts(spec: ProblemSpec, layout: Layout, signal: Signal, family: Family) -> Facts:
    """Return what theory may know of the problem, in the layout's features."""
    train, test = layout.train, layout.test
    is_studys = layout.feature_spec == spec.feature_spec
    fixed = None
    if not spec.design.is_random:
        eta = signal.at(train.inputs, train.phi if is_studys else None)
        fixed = family.conditions(train.inputs[None], train.phi[None], eta[None])
        fixed = replace(fixed, columns=signal.prior_columns(train.inputs[None]))
    # The truth as coefficients of the inputs, if it is linear in them and the features are the first p of them.
    slopes = None
    linear_in_inputs = signal.on_inputs or spec.feature_spec.are_inputs
    if signal.coefficients is not None and linear_in_inputs and layout.feature_spec.are_inputs:
        slopes = np.pad(signal.coefficients, (0, train.inputs.shape[1] - len(signal.coefficients)))
    test_points = family.test_points(layout, signal.at(test.inputs, test.phi if is_studys else None))
    return Facts(
        n=spec.design.shape[0],
        truth=_true_coefficients(layout, signal, slopes, is_studys),
        family=family.facts,
        noise=family.noise,
        test=replace(test_points, columns=signal.prior_columns(test.inputs)),
        fixed=fixed,
        rows=_random_rows(spec, layout, slopes, signal.intercept) if fixed is None else RandomRows(),
    )


def _true_coefficients(
    layout: Layout, signal: Signal, slopes: Array | None, is_studys: bool
) -> TrueCoefficients:
    """Return θ₀ for the layout's features. There is one only if they are the columns that the truth multiplies."""
    p = len(layout.features.names)
    are_all_inputs = slopes is not None and len(slopes) == p
    in_model = not signal.on_inputs if is_studys else signal.on_inputs and are_all_inputs
    return TrueCoefficients(
        p=p,
        theta=signal.coefficients if in_model else None,
        input_theta=None if slopes is None else slopes[:p],
        intercept=signal.intercept,
        constant=layout.constant,
        varies=signal.varies,
        prior_sd=signal.prior_sd,
    )


def _random_rows(spec: ProblemSpec, layout: Layout, slopes: Array | None, intercept: float) -> RandomRows:
    """Return what is known of a random design's rows."""
    design = spec.design
    linear, centred = design.has_density and layout.feature_spec.are_inputs, design.scale != "none"
    gaussian = None
    # Rows that were scaled together are neither normal nor independent.
    if slopes is not None and not centred and (covariance := design.gaussian_covariance()) is not None:
        gaussian = GaussianRows(covariance=covariance, theta=slopes, intercept=intercept)
    return RandomRows(linear=linear, centred=centred, gaussian=gaussian)
