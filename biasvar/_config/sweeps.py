"""The `sweep` section, and setting a dotted key."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from biasvar._config.messages import first_fault
from biasvar._errors import SettingError
from biasvar._schema import Span, grid_values

MAX_CELLS = 10_000
_WHOLE_STUDY = ("title", "sweep", "scenarios", "checks", "store", "baseline", "metrics", "labels")
_SECTIONS = ("design", "truth", "noise")

Label = float | str


@dataclass(frozen=True)
class Factor:
    key: str
    levels: dict[Label, Any]  # each level's label in results, and its value in the config
    generated: bool = False

    @property
    def named(self) -> bool:
        """Whether the config gave the levels names of their own."""
        return any(label != value and label != str(value).lower() for label, value in self.levels.items())

    def rounded(self) -> "Factor":
        return Factor(self.key, {round(value): round(value) for value in self.levels.values()})


def with_grids_rounded(
    params: dict[str, Any], prefix: str, factors: Iterable[Factor], levels: Mapping[str, Label]
) -> dict[str, Any]:
    """A cell's `params`, with whole numbers for those generated grids under the prefix that may stand for counts."""
    for factor in factors:
        if factor.generated and factor.key.startswith(prefix):
            value = factor.levels[levels[factor.key]]
            if max(factor.levels.values()) > 1 and value > 0.5:
                params = with_key(params, factor.key.removeprefix(prefix), round(value))
    return params


def spelled_out(labels: Mapping[str, Label]) -> str:
    """A cell for a message, with its levels in full, so that they can be found in the config."""
    return ", ".join(f"{key} = {label}" for key, label in labels.items())


def holds_for_whole_study(key: str) -> bool:
    return key.partition(".")[0] in _WHOLE_STUDY or key == "estimators"


def value_at(data: Any, key: str) -> Any:
    """That of a dotted key; None if it is not set."""
    for part in key.split("."):
        if isinstance(data, list):
            data = {str(index): item for index, item in enumerate(data)}
        if not isinstance(data, Mapping) or part not in data:
            return None
        data = data[part]
    return data


def with_key(data: Any, key: str, value: Any, remove: bool = False) -> dict[str, Any]:
    """A copy of the config with one dotted key set. Untouched parts are shared."""

    def put(node: Any, parts: list[str]) -> Any:
        head, *rest = parts
        if isinstance(node, list) and head.isdigit() and int(head) < len(node):
            index = int(head)
            return [*node[:index], put(node[index], rest) if rest else value, *node[index + 1 :]]
        if not head or not (node is None or isinstance(node, Mapping)):
            raise SettingError(
                key, f"has no part '{head}' to set. Set the whole of the key above it instead."
            )
        changed = dict(node or {})
        if rest and head in ("sweep", "labels") and node is data:  # their own keys are dotted
            rest = [".".join(rest)]
        if rest and head == "scenarios" and node is data:
            rest = _name_and_key(".".join(rest), changed.get(head))
        changed[head] = put(changed.get(head), rest) if rest else value
        if remove and not rest:
            del changed[head]
        return changed

    return dict(put(data, key.split(".")))


def _name_and_key(path: str, scenarios: Any) -> list[str]:
    """A scenario's keys are dotted, and its name may have a dot too."""
    names = (
        [name for name in scenarios if f"{path}.".startswith(f"{name}.")]
        if isinstance(scenarios, dict)
        else []
    )
    name = max(names, key=len, default=path.partition(".")[0])
    return [name] if name == path else [name, path.removeprefix(f"{name}.")]


def factors(sweep: Any) -> list[Factor]:
    if sweep is None:
        return []
    if not isinstance(sweep, Mapping):
        raise SettingError("sweep", "expected a mapping. Write, for example, {design.n: [20, 50]}.")
    return [_factor(key, levels) for key, levels in sweep.items()]


def require_few_cells(found: list[Factor], key: str) -> None:
    if (cells := math.prod(len(factor.levels) for factor in found)) > MAX_CELLS:
        raise SettingError(key, f"has {cells:,} cells, and the limit is {MAX_CELLS:,}. Use fewer levels.")


def _factor(key: str, levels: Any) -> Factor:
    where = f"sweep.{key}"
    if key == "scenario":
        raise SettingError(
            where, "is no key. Name the scenarios under scenarios, which the sweep is crossed with."
        )
    if holds_for_whole_study(key) or "/" in key:
        raise SettingError(where, "holds for the whole study and cannot be swept. Remove it from the sweep.")
    if isinstance(levels, Mapping) and levels.keys() & {"log", "linear", "num"} and not _named(levels):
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


def _named(levels: Mapping[str, Any]) -> bool:
    """Levels may be called `linear` or `log`; a grid has a `num` or a pair of ends."""
    return "num" not in levels and not any(isinstance(levels.get(scale), list) for scale in ("log", "linear"))


# The `scenarios` section: named sets of dotted keys, which are the levels of the leading factor.


SCENARIO = "scenario"


def scenario_factors(scenarios: Any, swept: Sequence[Factor]) -> list[Factor]:
    """The one factor that the section makes, or none."""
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
            if holds_for_whole_study(key):
                raise SettingError(where, "holds for the whole study. Remove it from the scenario.")
            if key in swept_keys:
                raise SettingError(where, "is swept too. Remove it from the scenario, or from the sweep.")
    return [Factor(SCENARIO, {name: dict(keys or {}) for name, keys in scenarios.items()})]


def with_scenario(
    data: dict[str, Any], scenario: Mapping[str, Any], swept: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """A config with a scenario's keys set, and any swept ones. The scenario's None removes a key."""
    changes = {**scenario, **(swept or {})}
    # Whole sections first, so that a key that is set inside one survives.
    for key in sorted(changes, key=lambda key: key.count(".")):
        if key not in scenario or scenario[key] is not None:
            data = with_key(data, key, changes[key])
        elif value_at(data, key) is not None:
            data = with_key(data, key, None, remove=True)
    return data


def shared_base(written: Any, resolved: Sequence[Any]) -> Any:
    """A config as it was written, with all that the scenarios' resolved configs agree on filled in.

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
