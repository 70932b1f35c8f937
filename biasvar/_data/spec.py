"""The sections of a config that describe its problem."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from biasvar._data.designs import Design, EvenGrid, FunctionDesign, Gaussian, Matrix, Uniform
from biasvar._data.features import FeatureSpec, Inputs
from biasvar._data.noise import Noise
from biasvar._data.table_design import TableDesign
from biasvar._data.truths import Truth
from biasvar._schema import Rows, Size, Spec, Whole, by_kind, form_of

if TYPE_CHECKING:
    DesignSpec = Design
else:
    DesignSpec = by_kind(Gaussian, Uniform, EvenGrid, Matrix, TableDesign, FunctionDesign)


class TestInputs(Spec):
    """Test inputs written out, or drawn once from the population."""

    rows: Rows | None = None
    size: Size | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        self.one_of("rows", "size")
        return self


Test = Annotated[
    Annotated[Literal["population", "train"], Tag("<scalar>")] | Annotated[TestInputs, Tag("<mapping>")],
    Discriminator(form_of, custom_error_type="dict_type"),
]


class ProblemSpec(Spec):
    seed: Whole = 0
    problem_seed: Whole | None = None
    design: DesignSpec
    features: FeatureSpec | None = None
    truth: Truth
    noise: Noise = Field(default_factory=Noise)
    test: Test | None = None

    @property
    def fixed_seed(self) -> int:
        """The seed of all that is drawn once."""
        return self.seed if self.problem_seed is None else self.problem_seed

    @property
    def feature_spec(self) -> FeatureSpec:
        return self.features or Inputs(kind="inputs")

    @property
    def polynomial_loss(self) -> bool:
        """Whether a linear fit's excess risk is a polynomial in the inputs."""
        return self.truth.function is None and self.feature_spec.polynomial_degree is not None

    @property
    def free_intercept(self) -> bool:
        """The estimators' default."""
        return self.design.frees_intercept or self.truth.intercept is not None
