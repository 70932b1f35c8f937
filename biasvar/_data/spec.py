"""The sections of a config that describe its problem.

A cell's `Settings` extend `ProblemSpec` with the estimators and the size of the run, which `_data` never sees.
"""

from typing import Annotated, Any, Literal, Self, cast, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from biasvar._data.designs import DataDesign, DesignSpec
from biasvar._data.expression import Expression
from biasvar._data.features import FeatureSpec, Inputs
from biasvar._data.loss import SQUARED_ERROR, BinomialLoss, Loss, PoissonLoss
from biasvar._data.noise import Noise
from biasvar._data.truth import Truth
from biasvar._data.user_functions import Params
from biasvar._errors import SettingError
from biasvar._schema import Count, Number, Positive, Rows, Size, Spec, Whole, by_kind, form_of
from biasvar._user_code.functions import Function, UserFunction

# The largest number of trials, or mean count. Far beyond it, a loss has too few digits left for a fit's error.
MAX_COUNT = 10**9


class Gaussian(Spec):
    """y is the truth plus the noise that the `noise` section describes."""

    kind: Literal["gaussian"]


class Binomial(Spec):
    """y is the number of successes in `trials` trials, each with the log odds η that `truth` gives."""

    kind: Literal["binomial"]
    trials: Annotated[Count, Field(le=MAX_COUNT)] = 1
    """The number of trials in each row."""
    mean: Annotated[Number, Field(gt=0, lt=1)] | None = None
    """The mean probability of a success, over a fixed design's rows or a random design's population. The truth's
    intercept is chosen to give it, and the estimators' intercepts are freed."""

    @property
    def loss(self) -> BinomialLoss:
        return BinomialLoss(self.trials)


class Poisson(Spec):
    """y is a count with the mean exposure·exp(η), for the η that `truth` gives."""

    kind: Literal["poisson"]
    exposure: Expression | None = None
    """Each row's exposure, as an expression in the inputs. It is 1 by default."""
    mean: Positive | None = None
    """The mean count for a unit of exposure, over a fixed design's rows or a random design's population. The
    truth's intercept is chosen to give it, and the estimators' intercepts are freed."""

    @property
    def loss(self) -> PoissonLoss:
        return PoissonLoss(self.exposure)


def _as_section(family: Any) -> Any:
    """Return a family that is given by its name alone as the section that has this kind."""
    return {"kind": family} if isinstance(family, str) else family


_Section = by_kind(Gaussian, Binomial, Poisson)
_NAMES = Literal["gaussian", "binomial", "poisson"]
_BY_NAME = BeforeValidator(_as_section, json_schema_input_type=_NAMES | get_args(_Section)[0])
FamilySpec = Annotated[_Section, _BY_NAME]  # type: ignore[valid-type]


REPLACED_BY_DATA = ("design", "truth", "noise", "family", "test")


class DataSection(Spec):
    """The data set that a user's f(rng, **params) returns, in place of design, truth and noise."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    function: Function
    """A function that returns a mapping with `X` and `y`, and optionally `theta0`, `X_test`, `y_test` and further
    arrays. In YAML, give its dotted name."""
    params: Params | None = None
    """Further keyword arguments for the function."""


class TestInputs(Spec):
    """Test inputs written out, or drawn once from the population."""

    rows: Rows | None = None
    """The test inputs, as a list of rows."""
    size: Size | None = None
    """In place of `rows`: how many points to draw from the population."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self.one_of("rows", "size")
        return self


Test = Annotated[
    Annotated[Literal["population", "train"], Tag("<scalar>")] | Annotated[TestInputs, Tag("<mapping>")],
    Discriminator(form_of, custom_error_type="dict_type"),
]


class ProblemSpec(Spec):
    """All that decides the data sets of one cell, and the inputs at which its fits are tested."""

    seed: Whole = 0
    """The seed of all that is drawn anew in each replicate."""
    problem_seed: Whole | None = None
    """The seed of all that is drawn once: a fixed design, θ₀, random features and test points. It is `seed` by
    default."""
    data: DataSection | None = None
    """A function that returns each whole data set, in place of `design`, `truth` and `noise`."""
    # `data` fills in these two, which are otherwise required.
    design: DesignSpec = Field(default=cast(Any, None))
    """Where the inputs come from. It is required, unless there is `data`."""
    features: FeatureSpec | None = None
    """The columns Φ that the estimators fit. By default they are the inputs."""
    truth: Truth = Field(default=cast(Any, None))
    """How the mean response depends on the inputs. It is required, unless there is `data`."""
    family: FamilySpec | None = None
    """The distribution of the response, as a section or just its kind. It is `gaussian` by default."""
    noise: Noise = Field(default_factory=Noise)
    """The errors that are added to the truth. Only the `gaussian` family has them."""
    test: Test | None = None
    """The inputs over which prediction error is averaged, with new noise. `population` is the design's
    distribution, or the range of a `grid`. `train` is a fixed design's own rows, and is the default only for a
    `matrix` or a `table`."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.data is None:
            for key in ("design", "truth"):
                if getattr(self, key) is None:
                    raise SettingError(key, "is missing. Add it, or give the whole data set under 'data'.")
            return self
        for key in REPLACED_BY_DATA:
            if key in self.model_fields_set and getattr(self, key) is not None:
                raise SettingError(
                    key, "cannot be combined with 'data', which gives the whole data set. Remove it."
                )
        design = DataDesign(function=self.data.function, params=self.data.params)
        vars(self).update(design=design, truth=Truth.model_construct())
        return self

    @model_validator(mode="after")
    def _suits_family(self) -> Self:
        if glm := self.glm:
            if self.noise != Noise():
                problem = (
                    f"does not apply to {glm.kind} responses, whose mean decides their variance. Remove it."
                )
                raise SettingError("noise", problem)
            if glm.mean is not None and (self.truth.intercept is not None or self.truth.fit):
                key = "truth.fit" if self.truth.fit else "truth.intercept"
                raise SettingError("family.mean", f"sets the intercept, and so does {key}. Keep one of them.")
            if self.truth.sampling == "random":
                raise SettingError(
                    "truth.sampling", f"is random, which {glm.kind} responses cannot have. Remove it."
                )
            if self.truth.fit in ("ols", "evidence"):
                problem = (
                    f"is {self.truth.fit}, which suits only Gaussian responses. Give theta or a function."
                )
                raise SettingError("truth.fit", problem)
        return self

    def dump(self) -> dict[str, Any]:
        """Return the sections as a config would spell them. Only the Gaussian family has `noise`."""
        unused = set(REPLACED_BY_DATA) if self.data else {"noise"} if self.glm else None
        return self.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=unused)

    @property
    def glm(self) -> Binomial | Poisson | None:
        """The family's settings, unless it is the Gaussian."""
        return self.family if isinstance(self.family, Binomial | Poisson) else None

    @property
    def functions(self) -> list[Any]:
        """The user's Python functions anywhere in the problem's sections."""
        return [function for key in ProblemSpec.model_fields for function in _callables(getattr(self, key))]

    @property
    def fixed_seed(self) -> int:
        """The seed of all that is drawn once, such as a fixed design, θ₀ and the test points."""
        return self.seed if self.problem_seed is None else self.problem_seed

    @property
    def feature_spec(self) -> FeatureSpec:
        """The study's features, which by default are the inputs themselves."""
        return self.features or Inputs(kind="inputs")

    @property
    def truth_on_inputs(self) -> bool:
        """Whether θ₀ multiplies the inputs, where those are not the features. A data function's always does."""
        return (self.data is not None or self.truth.space == "inputs") and not isinstance(
            self.feature_spec, Inputs
        )

    @property
    def loss(self) -> Loss:
        """The main loss. It is needed before the family is, because it chooses the test points."""
        return self.glm.loss if self.glm else SQUARED_ERROR

    @property
    def polynomial_loss(self) -> bool:
        """Whether the excess loss of a linear fit is a polynomial in the inputs."""
        polynomial_truth = self.truth.function is None and self.feature_spec.polynomial_degree is not None
        return self.loss.is_quadratic and polynomial_truth

    @property
    def free_intercept(self) -> bool:
        """Whether estimators fit an unpenalised intercept, unless they say otherwise."""
        has_mean = self.glm is not None and self.glm.mean is not None
        return self.design.frees_intercept or self.truth.intercept is not None or has_mean


def _callables(value: Any) -> list[Any]:
    """Return the Python functions anywhere in a section, including the bare ones that may stand for a formula."""
    if isinstance(value, UserFunction):
        return [value.function]
    if isinstance(value, BaseModel):
        return [function for _, field in value for function in _callables(field)]
    return [value] if callable(value) else []
