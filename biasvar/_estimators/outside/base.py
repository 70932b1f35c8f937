"""What outside models and plain functions share: their parameters, their path and their claim."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PlainSerializer, ValidationError

from biasvar import _numbers as numbers
from biasvar._errors import SettingError
from biasvar._estimators.base import Estimator
from biasvar._estimators.outside import models
from biasvar._estimators.outside.claims import ClaimSpec
from biasvar._schema import Array, Span, grid_values

Described = Annotated[Any, PlainSerializer(models.describe)]


class Outside(Estimator):
    """An estimator whose code is not biasvar's."""

    params: dict[str, Described] = Field(default_factory=dict)
    vary: Annotated[dict[str, Described], Field(min_length=1, max_length=1)] | None = None
    claim: ClaimSpec | None = None

    @property
    def claimed(self) -> Estimator | None:
        return self.claim

    def rehearse(
        self, params: Mapping[str, Any], allowed: tuple[str, ...], phi: Array, y: Array
    ) -> numbers.Outcome:
        """What comes of one fit with these parameters, to made-up data."""
        raise NotImplementedError

    def varied(
        self, own_name: str, attempt: Callable[[str, Any], numbers.Outcome]
    ) -> tuple[list[dict[str, Any]], dict[str, Array]]:
        """The varied parameter at each point, and the path. `attempt` rehearses with one value of a parameter."""
        if self.vary is None:
            return [{}], {}
        ((name, grid),) = self.vary.items()
        if not name.isidentifier():
            raise SettingError(
                f"vary.{name}",
                f"cannot name a dimension, since it is no plain word. "
                f"Sweep estimators.{own_name}.params.{name} instead.",
            )
        if isinstance(grid, Mapping):
            levels = numbers.generated(_spanned(name, grid), partial(attempt, name))
        else:
            levels = numbers.listed(
                list(grid) if isinstance(grid, list | tuple | range) else [grid], partial(attempt, name)
            )
        numeric = all(map(numbers.is_number, levels))
        labels = levels if numeric else [str(models.describe(level)) for level in levels]
        if np.array(labels).dtype == object:  # a result holds neither fractions nor integers beyond 64 bits
            labels = [float(label) for label in labels]
        if not labels or len(set(labels)) < len(labels):
            raise SettingError(f"vary.{name}", "needs values that all differ. List each once.")
        return [{name: numbers.Verbatim(level) if numbers.is_number(level) else level} for level in levels], {
            name: np.array(labels)
        }


def _spanned(name: str, grid: Mapping[str, Any]) -> list[float]:
    try:
        span = Span.model_validate(grid)
    except ValidationError:
        raise SettingError(
            f"vary.{name}", "expected a list, or {log or linear: [first, last], num: K}."
        ) from None
    return list(grid_values(span).tolist())
