"""A study: a config, expanded into validated cells."""

import copy
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from biasvar._config import yaml_text
from biasvar._config.messages import first_fault
from biasvar._config.settings import Settings, require_storable_labels
from biasvar._config.sweeps import (
    SCENARIO,
    Factor,
    Label,
    factors,
    require_few_cells,
    scenario_factors,
    shared_base,
    spelled_out,
    value_at,
    with_key,
    with_scenario,
)
from biasvar._data import TableDesign
from biasvar._errors import InputError, SettingError
from biasvar._estimators import OLS
from biasvar._estimators.outside.base import Outside
from biasvar._estimators.outside.building import describe, is_model
from biasvar._heartbeat import announced
from biasvar._schema import UnknownKeyError


@dataclass(frozen=True, kw_only=True)
class Cell:
    levels: dict[str, Label]  # by swept key, of which `scenario` is the first
    settings: Settings


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where a config came from, so that an error can point to its line."""

    source: str = ""
    folder: Path = field(default_factory=Path.cwd)
    lines: yaml_text.Lines = field(default_factory=dict)
    overridden: tuple[str, ...] = ()

    def locate(self, error: SettingError, at: str | None = None) -> InputError:
        key = at or error.key
        if not self.source:
            return InputError(str(error))
        if any(_within(key, changed) or _within(changed, key) for changed in self.overridden):
            return InputError(f"{self.source}, --set: {error}")
        while key and key not in self.lines:
            key = key.rpartition(".")[0]
        return InputError(f"{self.source}, line {self.lines.get(key, 1)}: {error}")


class Study:
    def __init__(self, data: dict[str, Any], origin: Origin) -> None:
        self._data, self._origin = data, origin
        self.factors: list[Factor] = []
        try:
            swept = factors(data.get("sweep"))
            self.factors = scenario_factors(data.get("scenarios"), swept) + swept
            require_few_cells(self.factors, "sweep" if swept else "scenarios")
            self.factors = [
                factor.rounded() if self._needs_whole(factor) else factor for factor in self.factors
            ]
            for factor in self.factors:
                require_storable_labels(factor.key, factor.levels)
        except SettingError as error:
            raise origin.locate(error) from None
        self._expand()

    @property
    def folder(self) -> Path:
        """The folder of the config's file, or the working folder if it has none."""
        return self._origin.folder

    @property
    def _scenarios(self) -> dict[Label, dict[str, Any]]:
        return next((factor.levels for factor in self.factors if factor.key == SCENARIO), {})

    def changed(self, changes: Mapping[str, Any]) -> "Study":
        return self.of(self._data, self._origin, changes)

    @classmethod
    def of(cls, data: dict[str, Any], origin: Origin, changes: Mapping[str, Any]) -> "Study":
        """The study of a config in which these dotted keys are set. None removes a key."""
        for key, value in changes.items():
            origin = replace(origin, overridden=(*origin.overridden, key))
            try:
                data = with_key(data, key, value, remove=value is None)
            except SettingError as error:
                raise origin.locate(error) from None
        study = cls(data, origin)
        for key, factor in itertools.product(changes, study.factors):
            if _within(key, factor.key) and changes[key] is not None:
                problem = (
                    f"is swept, so this would change nothing. Set sweep.{factor.key}, or remove it with null."
                )
                raise origin.locate(SettingError(key, problem))
        for key, value in changes.items():
            overruled = [any(_within(key, own) for own in keys) for keys in study._scenarios.values()]
            if overruled and all(overruled) and value is not None:
                example = f"scenarios.{next(iter(study._scenarios))}.{key}"
                problem = f"is set by every scenario, so this would change nothing. Set {example}, say."
                raise origin.locate(SettingError(key, problem))
        return study

    def to_dict(self) -> dict[str, Any]:
        """The config with its defaults filled in, as far as the scenarios agree. Swept keys show their first level."""
        sweep = {
            factor.key: describe(list(factor.levels) if _unnamed(factor) else factor.levels)
            for factor in self.factors
            if factor.key != SCENARIO
        }
        resolved = self.cells[0].settings.dump()
        written = self._cell_data({key: self.cells[0].levels[key] for key in sweep})  # without any scenario
        if scenarios := self._scenarios:
            firsts = self.cells[:: len(self.cells) // len(scenarios)]
            resolved = shared_base(describe(written), [cell.settings.dump() for cell in firsts])
        if "seed" in sweep and "problem_seed" not in self._data:
            resolved.pop("problem_seed", None)
        for section, _, last in (key.rpartition(".") for key in sweep):
            if last == "kind":  # the first kind's defaults do not hold for the others
                resolved = with_key(resolved, section, describe(value_at(written, section)))
        varied = {"scenarios": describe(scenarios), "sweep": sweep}
        return resolved | {key: section for key, section in varied.items() if section}

    def with_factor(self, factor: Factor) -> "Study":
        """A copy with other levels for one swept key."""
        study = copy.copy(self)
        study.factors = [factor if each.key == factor.key else each for each in self.factors]
        study._expand()
        return study

    def _expand(self) -> None:
        cells: list[Cell] = []
        keys = [factor.key for factor in self.factors]
        combinations = list(itertools.product(*(factor.levels for factor in self.factors)))
        for chosen in announced(combinations, "validated"):
            levels = dict(zip(keys, chosen, strict=True))
            try:
                settings = self._settings(levels)
                _require_distinct_names(settings, keys)
                _require_same_estimators(settings, cells[0].settings if cells else settings)
            except SettingError as error:
                raise self.located(error, levels) from None
            cells.append(Cell(levels=levels, settings=settings))
        self.cells = cells
        # The default must be the same estimator in every cell of a sweep.
        first = cells[0].settings
        always_ols = (
            name
            for name in first.estimators
            if all(isinstance(cell.settings.estimators[name], OLS) for cell in cells)
        )
        self.baseline = first.baseline or next(always_ols, None)

    def located(self, error: SettingError, levels: Mapping[str, Label]) -> InputError:
        """The error with its file, line and cell."""
        cell = spelled_out(levels)
        problem = f"{error.problem} (In the cell {cell}.)" if cell else error.problem
        places = {key: f"sweep.{key}" for key in levels if key != SCENARIO}
        for key in self._scenario_of(levels):
            places[key] = f"scenarios.{levels[SCENARIO]}.{error.key if _within(error.key, key) else key}"
        # The innermost key that holds the fault has set it. Failing that, one inside it may have.
        around = sorted((key for key in places if _within(error.key, key)), key=len, reverse=True)
        found = around or [key for key in places if _within(key, error.key)]
        return self._origin.locate(SettingError(error.key, problem), places[found[0]] if found else None)

    def _scenario_of(self, levels: Mapping[str, Label]) -> dict[str, Any]:
        return self._scenarios[levels[SCENARIO]] if SCENARIO in levels else {}

    def _cell_data(self, levels: Mapping[str, Label]) -> dict[str, Any]:
        data = {key: value for key, value in self._data.items() if key not in ("sweep", "scenarios")}
        swept = {each.key: each.levels[levels[each.key]] for each in self.factors if each.key != SCENARIO}
        data = with_scenario(data, self._scenario_of(levels), swept)
        if isinstance(estimators := data.get("estimators"), dict):
            data["estimators"] = {
                name: {"kind": "sklearn", "class": spec} if is_model(spec) else spec
                for name, spec in estimators.items()
            }
        return data

    def _settings(self, levels: Mapping[str, Label]) -> Settings:
        data = self._cell_data(levels)
        while isinstance(found := _validate(data), SettingError):
            if not (isinstance(found, UnknownKeyError) and self._belongs_to_other_kind(found.key, levels)):
                raise found
            data = with_key(data, found.key, None, remove=True)
        if isinstance(found.design, TableDesign):
            return found.model_copy(update={"design": found.design.seen_from(self._origin.folder)})
        return found

    def _belongs_to_other_kind(self, key: str, levels: Mapping[str, Label]) -> bool:
        """Where a kind is swept or set by scenarios, its section may hold the keys of every level."""
        kind = key.rpartition(".")[0] + ".kind"
        kinds = next((factor.levels for factor in self.factors if factor.key == kind), ())
        others = [{**levels, kind: level} for level in kinds]
        if key not in self._scenario_of(levels) and any(kind in keys for keys in self._scenarios.values()):
            scenarios = [{**levels, SCENARIO: name} for name in self._scenarios]
            others += [each for each in scenarios if value_at(self._cell_data(each), key) is not None]
        for data in map(self._cell_data, others):
            while isinstance(found := _validate(data), UnknownKeyError) and found.key != key:
                data = with_key(data, found.key, None, remove=True)
            if not isinstance(found, UnknownKeyError):
                return True
        return False

    def _needs_whole(self, factor: Factor) -> bool:
        """Whether a generated grid's key takes a whole number, but nothing just above or below it."""
        if not factor.generated:
            return False
        first = {other.key: next(iter(other.levels)) for other in self.factors}
        kind = factor.key.rpartition(".")[0] + ".kind"
        kinds = next((other.levels for other in self.factors if other.key == kind), ())
        wholes = {round(end(factor.levels.values())) for end in (min, max)}
        for levels in [first | {kind: each} for each in kinds] or [first]:
            data = self._cell_data(levels)
            for other in self.factors:  # the others may not be rounded yet
                if (
                    other.generated
                    and other is not factor
                    and (level := other.levels[levels[other.key]]) >= 1
                ):
                    data = with_key(data, other.key, round(level))
            for whole in wholes:
                below, at, above = (_refuses(data, factor.key, whole + step) for step in (-0.25, 0, 0.25))
                if below and above and not at:
                    return True
        return False


def _within(key: str, section: str) -> bool:
    return key == section or key.startswith(section + ".")


def _unnamed(factor: Factor) -> bool:
    return all(type(value) in (int, float, str) and label == value for label, value in factor.levels.items())


def _validate(data: dict[str, Any]) -> Settings | SettingError:
    try:
        return Settings.model_validate(data)
    except ValidationError as error:
        return first_fault(error, data)


def _refuses(data: dict[str, Any], key: str, value: float) -> bool:
    """Whether this value is a fault of its key. Unknown keys, which may be another kind's, are passed over."""
    data = with_key(data, key, value)
    while isinstance(found := _validate(data), UnknownKeyError) and found.key != key:
        data = with_key(data, found.key, None, remove=True)
    return isinstance(found, SettingError) and found.key == key


def _require_same_estimators(settings: Settings, first: Settings) -> None:
    for name in sorted(settings.estimators.keys() ^ first.estimators.keys()):
        raise SettingError(
            f"estimators.{name}",
            "is in some scenarios only. All share their estimators, so list it for every one.",
        )


def _require_distinct_names(settings: Settings, swept: list[str]) -> None:
    """Each swept key is a dimension of the result, and so shares its names with estimators and their paths."""
    for name, spec in settings.estimators.items():
        if name in swept:
            raise SettingError(
                f"estimators.{name}",
                f"has the name of a swept key. Rename the estimator; label: {name} keeps what is shown.",
            )
        if isinstance(spec, Outside):
            for varied in (spec.vary or {}).keys() & swept:
                raise SettingError(
                    f"estimators.{name}.vary.{varied}",
                    f"has the name of a swept key. Sweep estimators.{name}.params.{varied} instead.",
                )
