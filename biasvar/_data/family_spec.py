"""The `family` section, which says how a response is distributed about its linear predictor η.

These are settings. `gaussian.py` and `glm.py` turn them into numbers.
"""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from biasvar._data.expression import Expression
from biasvar._data.log_loss import BinomialLoss, PoissonLoss
from biasvar._schema import Count, Number, Positive, Spec, by_kind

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
