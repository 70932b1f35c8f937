"""A config as plain data: its dotted keys, such as `design.n`, its scenarios and its text.

`--set`, sweeps and scenarios reach into a config in this way, and so does the report into the one that a result stores.
The data is never changed in place.
"""

import io
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML

from biasvar._errors import SettingError


def within(key: str, section: str) -> bool:
    """Return whether a key is this section, or lies inside it."""
    return key == section or key.startswith(section + ".")


def kind_key(key: str) -> str:
    """Return the `kind` of the section that a key is in, such as `design.kind` for `design.n`."""
    return key.rpartition(".")[0] + ".kind"


def value_at(data: Any, key: str) -> Any:
    """Return the value of a dotted key, or None if it is not set."""
    for part in key.split("."):
        if isinstance(data, list):
            data = {str(index): item for index, item in enumerate(data)}
        if not isinstance(data, Mapping) or part not in data:
            return None
        data = data[part]
    return data


def with_key(data: Any, key: str, value: Any) -> dict[str, Any]:
    """Return a copy of the config with one dotted key set. The parts that it does not touch are shared."""
    return _changed(data, key, value, remove=False)


def without_key(data: Any, key: str) -> dict[str, Any]:
    """Return a copy of the config that lacks one dotted key."""
    return _changed(data, key, None, remove=True)


def with_scenario(
    data: dict[str, Any], scenario: Mapping[str, Any], swept: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Return a config with a scenario's keys set, and any swept ones. None in a scenario removes the key."""
    changes = {**scenario, **(swept or {})}
    # Whole sections first, so that a key that is set inside one survives.
    for key in sorted(changes, key=lambda key: key.count(".")):
        if key not in scenario or scenario[key] is not None:
            data = with_key(data, key, changes[key])
        elif value_at(data, key) is not None:
            data = without_key(data, key)
    return data


def cell_config(stored: dict[str, Any], cell: Mapping[str, Any]) -> dict[str, Any]:
    """Return a result's config as it stands in one cell, which is given by its scenario and its swept keys' levels."""
    scenario = stored["scenarios"][cell["scenario"]] if "scenario" in cell else {}
    # A level is a setting itself, or the name of one.
    swept = {
        key: levels.get(cell[key], cell[key]) if isinstance(levels, dict) else cell[key]
        for key, levels in stored.get("sweep", {}).items()
        if key in cell
    }
    return with_scenario(stored, scenario, swept)


def to_text(data: Any) -> str:
    """Return plain data as YAML, with its keys in their own order and with no aliases."""
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.representer.ignore_aliases = lambda data: True
    yaml.dump(data, stream)
    return stream.getvalue()


def _changed(data: Any, key: str, value: Any, remove: bool) -> dict[str, Any]:
    """Return a copy of a config with one dotted key set or removed."""

    def put(node: Any, head: str, *rest: str) -> Any:
        if isinstance(node, list) and head.isdigit() and int(head) < len(node):
            index = int(head)
            return [*node[:index], put(node[index], *rest) if rest else value, *node[index + 1 :]]
        if not head or not (node is None or isinstance(node, Mapping)):
            raise SettingError(
                key, f"has no part '{head}' to set. Set the whole of the key above it instead."
            )
        changed = dict(node or {})
        if rest:
            inner = changed.get(head)
            if node is data and head == "family" and isinstance(inner, str):  # short for its kind
                inner = {"kind": inner}
            changed[head] = put(inner, *rest)
        elif remove:
            changed.pop(head, None)
        else:
            changed[head] = value
        return changed

    return dict(put(data, *_parts(data, key)))


def _parts(data: Any, key: str) -> list[str]:
    """Split a key at its dots, except inside the three sections whose own keys have dots."""
    section, _, rest = key.partition(".")
    if rest and section in ("sweep", "labels"):
        return [section, rest]
    if rest and section == "scenarios":
        scenarios = value_at(data, section)
        # A scenario's name may have a dot too, as in "rho 0.5".
        names = [name for name in scenarios if within(rest, name)] if isinstance(scenarios, dict) else []
        name = max(names, key=len, default=rest.partition(".")[0])
        return [section, name] if name == rest else [section, name, rest.removeprefix(f"{name}.")]
    return key.split(".")
