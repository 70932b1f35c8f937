"""The config's JSON Schema, by which an editor completes and checks a YAML file.

Pydantic generates it from `Settings`. It is then loosened for configs whose sweeps or scenarios supply some keys.
"""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from biasvar._config.settings import Settings

Schema = dict[str, Any]

# Pydantic leaves a bound under its own name when a validator stands between the bound and the number.
_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}
_DEFINITIONS = "#/$defs/"
_HAS_CELLS = {
    "anyOf": [
        {"required": [key], "properties": {key: {"type": "object", "minProperties": 1}}}
        for key in ("sweep", "scenarios")
    ]
}


def json_schema() -> Schema:
    """Return the schema. A config with a sweep or scenarios may leave out any key, and any other must be whole."""
    whole = Settings.model_json_schema(schema_generator=_StandardKeywords)
    definitions = whole.pop("$defs")
    partial = {f"Partial{name}": _partial(section, definitions) for name, section in definitions.items()}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_partial(whole, definitions),
        "if": _HAS_CELLS,
        "else": {"required": whole["required"], "properties": whole["properties"]},
        "$defs": definitions | partial,
    }


class _StandardKeywords(GenerateJsonSchema):
    """Pydantic's generator, held to the keywords of the JSON Schema standard."""

    def generate_inner(self, schema: Any) -> Schema:
        generated = super().generate_inner(schema)
        for name, keyword in _BOUNDS.items():
            if name in generated:
                generated[keyword] = generated.pop(name)
        return generated

    def tagged_union_schema(self, schema: Any) -> Schema:
        generated = super().tagged_union_schema(schema)
        generated.pop("discriminator", None)  # OpenAPI's, which strict validators refuse
        return generated


def _partial(node: Any, definitions: Schema) -> Any:
    """Return the schema with no key required, at any depth."""
    if isinstance(node, list):
        return [_partial(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return node | {"$ref": node["$ref"].replace(_DEFINITIONS, f"{_DEFINITIONS}Partial")}
    if kinds := _kinds(node, definitions):
        node = _any_kind(kinds)
    return {key: _partial(value, definitions) for key, value in node.items() if key != "required"}


def _kinds(node: Schema, definitions: Schema) -> list[Schema]:
    """Return the alternatives of a section that is told apart by `kind`. Any other schema has none."""
    names = [choice.get("$ref", "").removeprefix(_DEFINITIONS) for choice in node.get("oneOf", ())]
    kinds = [definitions[name] for name in names if "kind" in definitions.get(name, {}).get("properties", ())]
    return kinds if len(kinds) == len(names) else []


def _any_kind(kinds: list[Schema]) -> Schema:
    """Return the schema of a section whose kind is swept, and which may hold the keys of every kind."""
    forms: dict[str, list[Schema]] = {}
    for kind in kinds:
        for key, form in kind["properties"].items():
            if form not in forms.setdefault(key, []):
                forms[key].append(form)
    properties = {key: {"anyOf": choices} for key, choices in forms.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}
