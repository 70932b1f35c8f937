"""A study: a config, expanded into cells.

Each cell's config is made as plain data, by setting its levels of the swept keys, and is then validated whole as
`Settings`. So any key can be swept, and no section needs to know of sweeps.
"""

import contextlib
import copy
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from biasvar._config.messages import Origin, first_fault
from biasvar._config.settings import Settings, require_unicode
from biasvar._config.sweeps import (
    SCENARIO,
    Factor,
    Level,
    cell_name,
    read_factors,
    shared_base,
)
from biasvar._data import TableDesign
from biasvar._errors import InputError, SettingError
from biasvar._estimators.outside.base import Outside, describe
from biasvar._estimators.outside.model import is_model
from biasvar._plain_config import kind_key, value_at, with_key, with_scenario, within, without_key
from biasvar._schema import UnknownKeyError
from biasvar._text.progress import announced


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One combination of the factors' levels, and the settings that it gives."""

    levels: dict[str, Level]  # by swept key, of which `scenario` is the first
    settings: Settings


class Study:
    """A config's factors, and a validated cell for each combination of their levels."""

    factors: list[Factor]
    cells: list[Cell]  # with the last factor's levels changing fastest
    baseline: str | None  # the estimator that the others are compared with

    def __init__(self, data: dict[str, Any], origin: Origin, changes: Mapping[str, Any]) -> None:
        """Validate a config, after setting the dotted keys of `changes`. None among them removes a key."""
        try:
            for key, value in changes.items():
                origin = replace(origin, overridden=(*origin.overridden, key))
                data = without_key(data, key) if value is None else with_key(data, key, value)
            self._data, self._origin = data, origin
            self.factors = read_factors(data)
            self.factors = [each.rounded() if self._needs_whole(each) else each for each in self.factors]
            for factor in self.factors:
                _require_storable_labels(factor)
            self._expand()
            for key in (key for key, value in changes.items() if value is not None):
                self._require_effect(key)
        except SettingError as error:
            raise origin.locate(error) from None

    @property
    def folder(self) -> Path:
        """The folder of the config's file, or the working folder if it has none."""
        return self._origin.folder

    def changed(self, changes: Mapping[str, Any]) -> "Study":
        """Return the study with these dotted keys set. None removes a key."""
        return Study(self._data, self._origin, changes)

    def to_dict(self) -> dict[str, Any]:
        """Return the config with its defaults filled in, as far as the scenarios agree.

        Swept keys show their first level.
        """
        sweep = {factor.key: describe(factor.written()) for factor in self.factors if factor.key != SCENARIO}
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
        """Return a copy with other levels for one swept key."""
        study = copy.copy(self)
        study.factors = [factor if each.key == factor.key else each for each in self.factors]
        study._expand()
        return study

    @contextlib.contextmanager
    def locating(self, levels: Mapping[str, Level]) -> Iterator[None]:
        """Within this, a fault in a key of the cell with these levels gets its file, its line and the cell's name."""
        try:
            yield
        except SettingError as error:
            raise self._located(error, levels) from None

    def _located(self, error: SettingError, levels: Mapping[str, Level]) -> InputError:
        cell = cell_name(levels)
        problem = f"{error.problem} (In the cell {cell}.)" if cell else error.problem
        places = {key: f"sweep.{key}" for key in levels if key != SCENARIO}
        for key in self._scenario_of(levels):
            places[key] = f"scenarios.{levels[SCENARIO]}.{error.key if within(error.key, key) else key}"
        # The innermost key that holds the fault has set it. Failing that, one inside it may have.
        around = sorted((key for key in places if within(error.key, key)), key=len, reverse=True)
        found = around or [key for key in places if within(key, error.key)]
        return self._origin.locate(SettingError(error.key, problem), places[found[0]] if found else None)

    @property
    def _scenarios(self) -> dict[Level, dict[str, Any]]:
        return self._levels_of(SCENARIO)

    def _levels_of(self, key: str) -> dict[Level, Any]:
        """Return the levels of a key, of which there are none unless it is swept."""
        return next((factor.levels for factor in self.factors if factor.key == key), {})

    def _require_effect(self, key: str) -> None:
        """Refuse a change to a key that the sweep or every scenario would overrule."""
        for factor in self.factors:
            if within(key, factor.key):
                problem = (
                    f"is swept, so this would change nothing. Set sweep.{factor.key}, or remove it with null."
                )
                raise SettingError(key, problem)
        scenarios = self._scenarios
        if scenarios and all(any(within(key, own) for own in keys) for keys in scenarios.values()):
            example = f"scenarios.{next(iter(scenarios))}.{key}"
            raise SettingError(
                key, f"is set by every scenario, so this would change nothing. Set {example}, say."
            )

    def _expand(self) -> None:
        """Set `cells` and `baseline` from the factors."""
        cells: list[Cell] = []
        keys = [factor.key for factor in self.factors]
        combinations = list(itertools.product(*(factor.levels for factor in self.factors)))
        for chosen in announced(combinations, "validated"):
            levels = dict(zip(keys, chosen, strict=True))
            with self.locating(levels):
                settings = self._settings(levels)
                _require_distinct_names(settings, keys)
                _require_same_estimators(settings, cells[0].settings if cells else settings)
            cells.append(Cell(levels=levels, settings=settings))
        self.cells = cells
        # The default must be the same estimator in every cell of a sweep.
        first = cells[0].settings
        unpenalised = (
            name
            for name in first.estimators
            if all(cell.settings.estimators[name].kind in ("ols", "mle") for cell in cells)
        )
        self.baseline = first.baseline or next(unpenalised, None)

    def _scenario_of(self, levels: Mapping[str, Level]) -> dict[str, Any]:
        return self._scenarios[levels[SCENARIO]] if SCENARIO in levels else {}

    def _cell_data(self, levels: Mapping[str, Level]) -> dict[str, Any]:
        """Return one cell's config as plain data, before it is validated."""
        data = {key: value for key, value in self._data.items() if key not in ("sweep", "scenarios")}
        swept = {each.key: each.levels[levels[each.key]] for each in self.factors if each.key != SCENARIO}
        data = with_scenario(data, self._scenario_of(levels), swept)
        if isinstance(estimators := data.get("estimators"), dict):
            data["estimators"] = {
                name: {"kind": "sklearn", "class": spec} if is_model(spec) else spec
                for name, spec in estimators.items()
            }
        return data

    def _settings(self, levels: Mapping[str, Level]) -> Settings:
        """Return one cell's settings, or raise their first fault."""
        data = self._cell_data(levels)
        while isinstance(found := _validate(data), SettingError):
            if not (isinstance(found, UnknownKeyError) and self._belongs_to_other_kind(found.key, levels)):
                raise found
            data = without_key(data, found.key)
        if isinstance(found.design, TableDesign):
            return found.model_copy(update={"design": found.design.seen_from(self._origin.folder)})
        return found

    def _belongs_to_other_kind(self, key: str, levels: Mapping[str, Level]) -> bool:
        """Return whether a key that this cell does not know is known to another kind of its section.

        Where a kind is swept or set by scenarios, its section may hold the keys of every level.
        """
        kind = kind_key(key)
        others = [{**levels, kind: level} for level in self._levels_of(kind)]
        if key not in self._scenario_of(levels) and any(kind in keys for keys in self._scenarios.values()):
            scenarios = [{**levels, SCENARIO: name} for name in self._scenarios]
            others += [each for each in scenarios if value_at(self._cell_data(each), key) is not None]
        return any(
            not isinstance(_fault_near(self._cell_data(each), key), UnknownKeyError) for each in others
        )

    def _needs_whole(self, factor: Factor) -> bool:
        """Return whether a generated grid's key takes a whole number, but nothing just above or below it."""
        if not factor.generated:
            return False
        first = {other.key: next(iter(other.levels)) for other in self.factors}
        kind = kind_key(factor.key)
        wholes = {round(end(factor.levels.values())) for end in (min, max)}
        for levels in [first | {kind: each} for each in self._levels_of(kind)] or [first]:
            data = self._cell_data(levels)
            # The other grids may not be rounded yet.
            for other in (each for each in self.factors if each.generated and each is not factor):
                if (level := other.levels[levels[other.key]]) >= 1:
                    data = with_key(data, other.key, round(level))
            for whole in wholes:
                below, at, above = (_refuses(data, factor.key, whole + step) for step in (-0.25, 0, 0.25))
                if below and above and not at:
                    return True
        return False


def _validate(data: dict[str, Any]) -> Settings | SettingError:
    """Return the settings, or else their first fault."""
    try:
        return Settings.model_validate(data)
    except ValidationError as error:
        return first_fault(error, data)


def _fault_near(data: dict[str, Any], key: str) -> SettingError | None:
    """Return the config's first fault. Unknown keys but this one are passed over, since they may be another kind's."""
    while isinstance(found := _validate(data), UnknownKeyError) and found.key != key:
        data = without_key(data, found.key)
    return found if isinstance(found, SettingError) else None


def _refuses(data: dict[str, Any], key: str, value: float) -> bool:
    """Return whether a key cannot have this value."""
    fault = _fault_near(with_key(data, key, value), key)
    return fault is not None and fault.key == key


def _require_storable_labels(factor: Factor) -> None:
    """Refuse labels that cannot be a coordinate of the result, whose integers have 64 bits."""
    labels = list(factor.levels)
    require_unicode(labels, "scenarios" if factor.key == SCENARIO else f"sweep.{factor.key}")
    if np.array(labels).dtype == object:
        raise SettingError(
            f"sweep.{factor.key}",
            "has a level too large to label a result. Keep whole numbers below 1.8e19, or name each level: "
            "{first: …, second: …}.",
        )


def _require_same_estimators(settings: Settings, first: Settings) -> None:
    for name in sorted(settings.estimators.keys() ^ first.estimators.keys()):
        raise SettingError(
            f"estimators.{name}",
            "is in some scenarios only. All share their estimators, so list it for every one.",
        )


def _require_distinct_names(settings: Settings, swept: list[str]) -> None:
    """Refuse an estimator or a path with the name of a swept key, since all are names in the result."""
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
