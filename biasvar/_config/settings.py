"""The settings of one cell: every top-level key of a config, validated.

The problem's sections are defined in `_data`, and each estimator's in `_estimators`. This module joins them, and
adds the keys that concern the run. The docstrings of sections and of fields are written for users: they are the
descriptions in the JSON Schema and in docs/reference/config.md.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, PlainSerializer, PlainValidator, WithJsonSchema, field_validator, model_validator

from biasvar._data import ProblemSpec
from biasvar._errors import SettingError
from biasvar._estimators import EstimatorSpec
from biasvar._metrics.registry import METRICS
from biasvar._schema import Count, Number, Positive, Spec, Text, Whole, plain_word, suggestion
from biasvar._text.formula import LabelSpec
from biasvar._user_code.functions import UserFunction, as_function

MAX_REPLICATES = 10**12
MAX_ESTIMATORS = 200
MAX_METRICS = 100

# The `metrics` key, by name. A user's metric has its function, and a built-in one has None.
Metrics = dict[str, UserFunction | None]


def _read_metrics(written: Any) -> Metrics:
    """Return the metrics that a config gives as one entry, a list, or a mapping from names."""
    if isinstance(written, Mapping):
        entries = [(str(name), name, source) for name, source in written.items()]
    else:
        items = written if isinstance(written, list | tuple) else [written]
        entries = [(str(index), None, source) for index, source in enumerate(items)]
    if len(entries) > MAX_METRICS:
        raise ValueError(f"has {len(entries)} entries. Give {MAX_METRICS} at most.")
    found: Metrics = {}
    for key, given_name, source in entries:
        try:
            name, function = _read_metric(given_name, source)
        except ValueError as error:
            raise SettingError(key, str(error)) from None
        if name in found:
            raise SettingError(
                key, f"is a second metric named {name}. Remove one, or name each: {{first: …, second: …}}."
            )
        found[name] = function
    return found


def _read_metric(name: str | None, source: Any) -> tuple[str, UserFunction | None]:
    """Return one metric's name and function. A word without a dot is a built-in metric."""
    if name is not None and source is None:
        source = name
    if isinstance(source, str) and "." not in source:
        if name not in (None, source):
            raise ValueError(
                f"renames a built-in metric. Write {source}: {source}, or name a function with its module."
            )
        return plain_word(source), None
    function = as_function(source)
    name = function.name if name is None else name
    if not name.isidentifier():
        raise ValueError(
            f"has the name {name!r}, which is no plain word. Give a mapping, such as {{my_metric: function}}."
        )
    return name, function


def _written(metrics: Metrics) -> dict[str, str]:
    """Return the metrics as a stored config shows them."""
    return {name: function.describe() if function else name for name, function in metrics.items()}


_METRICS_SCHEMA = {
    "anyOf": [
        {"type": "string"},
        {"type": "array", "items": {"type": "string"}},
        {"type": "object", "additionalProperties": {"type": ["string", "null"]}},
    ]
}


MetricsSpec = Annotated[
    Metrics, PlainValidator(_read_metrics), PlainSerializer(_written), WithJsonSchema(_METRICS_SCHEMA)
]


def require_unicode(value: Any, key: str = "") -> None:
    """Refuse text, at any depth, that a result cannot hold: NUL, half of a surrogate pair, or an undecoded byte."""
    if isinstance(value, str):
        if "\0" in value:
            raise SettingError(key, "has a NUL character, which a result cannot hold. Remove it.")
        try:
            value.encode()
        except UnicodeEncodeError as error:
            problem = f"has {value[error.start]!a}, which is not valid Unicode. Type the character again."
            raise SettingError(key, problem) from None
    elif isinstance(value, Mapping):
        for name, item in value.items():
            require_unicode(name, key)
            require_unicode(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list | tuple):
        for item in value:
            require_unicode(item, key)


class Checks(Spec):
    """How strict the verdicts are."""

    false_alarm: Annotated[Number, Field(ge=1e-100, lt=1)] = 0.001
    """An upper limit on the chance that any check fails in a whole run of correct code."""
    resolution: Positive = 0.25
    """What a pass must have ruled out with 95% power: a variance that is wrong by this share, or a mean that is off
    by so many standard deviations."""


class Precision(Spec):
    """A cell stops once every standard error of the metric meets either target, or at `replicates`."""

    metric: str  # planning knows which metrics the study has
    """The metric to watch, such as `mse`."""
    relative: Positive | None = None
    """The target for the standard error, as a share of the estimate."""
    absolute: Positive | None = None
    """The target for the standard error, in the metric's own units."""

    @field_validator("metric")
    @classmethod
    def _any_case(cls, name: str) -> str:
        word = plain_word(name)
        return str(word) if any(metric.name == word for metric in METRICS) else name

    @model_validator(mode="after")
    def _has_target(self) -> Self:
        if self.relative is None and self.absolute is None:
            raise ValueError("needs a target. Add relative, absolute or both.")
        return self


class Store(Spec):
    """How much detail a result holds."""

    covariance: bool | None = None
    """Whether to store the coefficients' covariance matrices. By default they are stored while p ≤ 100."""
    samples: Whole | None = None
    """How many of the first replicates to store whole. By default it is up to 1,000, in about 20 MB."""
    estimates: Whole | None = None
    """How many of those keep their coefficients and tuned values, which take most of the room. By default all do."""


class Settings(ProblemSpec):
    """A biasvar experiment."""

    metrics: MetricsSpec | None = None
    """Further metrics: built-in ones by name, or your own functions f(fit, data). A mapping names the functions."""
    title: Text | None = None
    """The heading of the summary, the figures and the report."""
    replicates: Annotated[Count, Field(ge=2, le=MAX_REPLICATES)] = 10_000
    """How many data sets to draw in each cell."""
    estimators: Annotated[dict[str, EstimatorSpec], Field(min_length=1, max_length=MAX_ESTIMATORS)]
    """The methods to compare, each under a name of letters, digits, `_` and `-`. A name cannot be a swept key."""
    baseline: Text | None = None
    """The estimator that the others are compared with, which has one path value at most. By default it is the first
    that is `ols` or `mle` in every cell."""
    scenarios: dict[str, dict[str, Any] | None] | None = None
    """Named sets of dotted keys, for settings that are no full crossing."""
    sweep: dict[str, Any] | None = None
    """Dotted keys, each with a grid, a list or named levels. The study is repeated for every combination."""
    labels: dict[str, LabelSpec] | None = None
    """The names to show for swept keys, scenarios, named levels, the parameters of paths, and metrics."""
    checks: Checks = Field(default_factory=Checks)
    """The error rates of the verdicts."""
    subsample: Annotated[Count, Field(ge=2)] | None = None
    """How many replicates are checked one by one, where theory differs from each to the next. By default it is
    2,500, or as few as 32 for a built-in affine estimator on a random design."""
    precision: Precision | None = None
    """Stops each cell as soon as a metric is precise enough."""
    store: Store = Field(default_factory=Store)
    """What the result keeps besides the metrics."""

    @model_validator(mode="before")
    @classmethod
    def _valid_text(cls, data: Any) -> Any:
        require_unicode(data)
        return data

    @field_validator("estimators", mode="before")
    @classmethod
    def _plain_names(cls, estimators: Any) -> Any:
        for name in estimators if isinstance(estimators, dict) else ():
            if not re.fullmatch(r"[\w-]{1,100}", name):
                raise SettingError(
                    name, "a name has only letters, digits, _ and -. Put free text under label."
                )
        return estimators

    @model_validator(mode="after")
    def _baseline_exists(self) -> Self:
        if self.baseline is not None and self.baseline not in self.estimators:
            raise SettingError(
                "baseline", f"names no estimator. {suggestion(self.baseline, self.estimators)}"
            )
        return self

    @property
    def own_metrics(self) -> dict[str, UserFunction]:
        """The metrics that are users' functions, by name."""
        return {name: function for name, function in (self.metrics or {}).items() if function}

    def dump(self) -> dict[str, Any]:
        """Return the settings as a config would spell them, with the title, the seeds and the size first."""
        resolved = super().dump()
        resolved.setdefault("problem_seed", self.seed)
        order = dict.fromkeys(
            key for key in ("title", "seed", "problem_seed", "replicates") if key in resolved
        )
        return order | resolved
