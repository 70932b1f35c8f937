"""The `sweep` and `scenarios` sections, read as the factors of a factorial experiment.

A swept key is a factor whose levels are its values. The scenarios are one more factor, whose levels are named sets of
dotted keys. `study.py` crosses the factors into cells.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from biasvar._config.messages import first_fault
from biasvar._errors import SettingError
from biasvar._schema import Span, grid_values

MAX_CELLS = 10_000
SCENARIO = "scenario"  # the key of the factor whose levels are the scenarios
_WHOLE_STUDY = ("title", "sweep", "scenarios", "checks", "store", "baseline", "metrics", "labels")
_SECTIONS = ("data", "design", "truth", "noise")

Level = float | str  # what a result calls one value of a swept key


@dataclass(frozen=True)
class Factor:
    """One thing that a study varies, which becomes a dimension of its result."""

    key: str
    levels: dict[Level, Any]  # each level's label in results, and its value in the config
    generated: bool = False  # whether the levels come from a grid, such as {log: [1, 100], num: 5}

    @property
    def named(self) -> bool:
        """Whether the config gave the levels names of their own."""
        return any(label != value and label != str(value).lower() for label, value in self.levels.items())

    def written(self) -> list[Level] | dict[Level, Any]:
        """Return the levels as a config would have them: a list if each is its own label, and else a mapping."""
        plain = all(
            type(value) in (int, float, str) and label == value for label, value in self.levels.items()
        )
        return list(self.levels) if plain else self.levels

    def rounded(self) -> "Factor":
        """Return the factor with its levels rounded to whole numbers, and without repeats."""
        return Factor(self.key, {round(value): round(value) for value in self.levels.values()})


def cell_name(labels: Mapping[str, Level]) -> str:
    """Return a cell's name for a message, with its levels in full, so that they can be found in the config."""
    return ", ".join(f"{key} = {label}" for key, label in labels.items())


def read_factors(data: Mapping[str, Any]) -> list[Factor]:
    """Return the factors of a config: its scenarios, if it has any, and then each swept key."""
    sweep = data.get("sweep")
    if not isinstance(sweep, Mapping | None):
        raise SettingError("sweep", "expected a mapping. Write, for example, {design.n: [20, 50]}.")
    swept = [_swept_factor(key, levels) for key, levels in (sweep or {}).items()]
    factors = _scenario_factors(data.get("scenarios"), swept) + swept
    if (cells := math.prod(len(factor.levels) for factor in factors)) > MAX_CELLS:
        problem = f"has {cells:,} cells, and the limit is {MAX_CELLS:,}. Use fewer levels."
        raise SettingError("sweep" if swept else "scenarios", problem)
    return factors


def _holds_for_whole_study(key: str) -> bool:
    return key.partition(".")[0] in _WHOLE_STUDY or key == "estimators"


def _swept_factor(key: str, levels: Any) -> Factor:
    """Return the factor of one swept key, whose levels are a grid, a mapping from names, a list or one value."""
    where = f"sweep.{key}"
    if key == SCENARIO:
        raise SettingError(
            where, "is no key. Name the scenarios under scenarios, which the sweep is crossed with."
        )
    if _holds_for_whole_study(key) or "/" in key:
        raise SettingError(where, "holds for the whole study and cannot be swept. Remove it from the sweep.")
    if (
        isinstance(levels, Mapping)
        and levels.keys() & {"log", "linear", "num"}
        and not _are_named_levels(levels)
    ):
        try:
            values = grid_values(Span.model_validate(levels)).tolist()
        except ValidationError as error:
            fault = first_fault(error, levels)
            raise SettingError(f"{where}.{fault.key}".rstrip("."), fault.problem) from None
        return Factor(key, dict(zip(values, values, strict=True)), generated=True)
    if isinstance(levels, Mapping):
        if key in _SECTIONS and (loose := [name for name in levels if not isinstance(levels[name], Mapping)]):
            raise SettingError(
                where, f"takes dotted keys. Write {key}.{loose[0]}: […], or name whole sections."
            )
        values, labels = list(levels.values()), list(levels)
    else:
        values = levels if isinstance(levels, list) else [levels]
        if not all(value is None or isinstance(value, str | int | float) for value in values):
            raise SettingError(
                where, "has levels that are mappings, lists or tables. Name each: {first: …, second: …}."
            )
        numeric = all(type(value) in (int, float) for value in values)
        labels = (
            values
            if numeric
            else [value if isinstance(value, str) else str(value).lower() for value in values]
        )
    if not labels or len(set(labels)) < len(labels):
        raise SettingError(where, "needs levels that all differ. List each once.")
    return Factor(key, dict(zip(labels, values, strict=True)))


def _are_named_levels(levels: Mapping[str, Any]) -> bool:
    """Return whether a mapping has levels called `linear` or `log`. A grid has a `num`, or a pair of ends."""
    return "num" not in levels and not any(isinstance(levels.get(scale), list) for scale in ("log", "linear"))


def _scenario_factors(scenarios: Any, swept: Sequence[Factor]) -> list[Factor]:
    """Return a list of the one factor that the `scenarios` section makes, which is empty if there are none."""
    if scenarios is None or scenarios == {}:
        return []
    if not isinstance(scenarios, Mapping):
        raise SettingError("scenarios", "expected a mapping. Write, for example, {small: {design.n: 20}}.")
    swept_keys = {factor.key for factor in swept}
    for name, keys in scenarios.items():
        if not name.strip():
            raise SettingError("scenarios", "has a scenario without a name. Give it one.")
        if not isinstance(keys, Mapping | None):
            problem = f"expected dotted keys under a name. Write, for example, small: {{{name}: …}}."
            raise SettingError(f"scenarios.{name}", problem)
        for key in keys or ():
            where = f"scenarios.{name}.{key}"
            if _holds_for_whole_study(key):
                raise SettingError(where, "holds for the whole study. Remove it from the scenario.")
            if key in swept_keys:
                raise SettingError(where, "is swept too. Remove it from the scenario, or from the sweep.")
    return [Factor(SCENARIO, {name: dict(keys or {}) for name, keys in scenarios.items()})]


def shared_base(written: Any, resolved: Sequence[Any]) -> Any:
    """Return a config as it was written, filled in with all that the scenarios' resolved configs agree on.

    No one scenario's config could stand for it, since the others would inherit that one's keys.
    """
    first = resolved[0]
    if all(each == first for each in resolved) and first is not None:
        return first
    if not all(isinstance(each, dict) for each in resolved):
        return written
    own = written if isinstance(written, dict) else {}
    parts = {key: shared_base(own.get(key), [each.get(key) for each in resolved]) for key in first | own}
    return {key: part for key, part in parts.items() if part is not None}
