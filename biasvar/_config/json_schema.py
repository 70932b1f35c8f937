"""The config's JSON Schema, by which an editor completes and checks a YAML file.

Pydantic generates it from `Settings`. It is then loosened for configs whose sweeps or scenarios supply some keys.
A section's description is the docstring of its class, and a key's is the docstring under its field.
"""

import ast
import functools
import inspect
import itertools
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from biasvar._config.settings import Settings
from biasvar._schema import Spec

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
    whole = Settings.model_json_schema(schema_generator=_Generator)
    definitions = whole.pop("$defs")
    partial = {f"Partial{name}": _partial(section, definitions) for name, section in definitions.items()}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_partial(whole, definitions),
        "if": _HAS_CELLS,
        "else": {"required": whole["required"], "properties": whole["properties"]},
        "$defs": definitions | partial,
    }


class _Generator(GenerateJsonSchema):
    """Pydantic's generator, held to the keywords of the JSON Schema standard, and with a description of each key."""

    def model_schema(self, schema: Any) -> Schema:
        generated = super().model_schema(schema)
        descriptions = _field_docstrings(schema["cls"])
        for name, field in schema["cls"].model_fields.items():
            if name in descriptions:
                generated["properties"][field.alias or name]["description"] = descriptions[name]
        return generated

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


def _field_docstrings(section: type[Spec]) -> dict[str, str]:
    """Return the docstring under each field of a section, whether its own or inherited.

    Pydantic's `use_attribute_docstrings` would read the source on import, which slows every run and every worker.
    """
    found = {}
    for base in reversed(section.__mro__):
        if issubclass(base, Spec):
            for field, below in itertools.pairwise(_class_body(base)):
                match field, below:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = " ".join(text.split())
    return found


@functools.cache
def _class_body(section: type) -> list[ast.stmt]:
    """Return the statements of a class's definition."""
    definition = ast.parse(inspect.getsource(section)).body[0]
    assert isinstance(definition, ast.ClassDef)
    return definition.body


def _partial(node: Any, definitions: Schema) -> Any:
    """Return the schema with no key required, at any depth."""
    if isinstance(node, list):
        return [_partial(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return node | {"$ref": node["$ref"].replace(_DEFINITIONS, f"{_DEFINITIONS}Partial")}
    if kinds := _kinds(node, definitions):
        node = {key: value for key, value in node.items() if key != "oneOf"} | _any_kind(kinds)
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
