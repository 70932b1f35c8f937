"""Write docs/reference/ from the config's schema, the command's help and the public docstrings.

Run `python docs/make_reference.py` after changing any of them. A test fails while the pages are out of date.
"""

import argparse
import inspect
import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import biasvar
from biasvar._cli import _parser
from biasvar._config.json_schema import Schema, json_schema

FOLDER = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by docs/make_reference.py. Edit the descriptions in the source, and run it again. -->"


def table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    """Return a Markdown table, or nothing if it has no rows."""
    body = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    lines = [header, ["---"] * len(header), *body] if body else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def code(words: Iterable[Any]) -> str:
    """Return the words as code, with commas between them."""
    return ", ".join(f"`{word}`" for word in words)


# The config

TYPES = {
    "integer": "whole number",
    "number": "number",
    "boolean": "true or false",
    "string": "text",
    "array": "list",
    "object": "mapping",
}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
# Forms that many keys take, and that the prose explains.
COMMON_FORMS = {"Span": "[grid](../config.md#grids)", "Tex": "[formula](../config.md#labels)"}
# A key that so many kinds have in common is described once, above them.
SHARED_BY = 5


def alternatives(form: Schema) -> Iterator[Schema]:
    """Yield each form that a key's value may have, with those of a mapping's named entries."""
    entries = form.get("additionalProperties")
    if choices := form.get("anyOf") or form.get("oneOf"):
        for choice in choices:
            yield from alternatives(choice)
    elif isinstance(entries, dict) and all("$ref" in each for each in entries.get("oneOf", [{}])):
        yield from alternatives(entries)
    elif form.get("type") != "null":
        yield form


def definition_names(form: Schema) -> list[str]:
    """Return the names of the schema's definitions that a key's value may follow."""
    return [each["$ref"].rpartition("/")[2] for each in alternatives(form) if "$ref" in each]


def takes(key: str, form: Schema) -> str:
    """Return what a key takes, in a few words."""
    if "Span" in definition_names(form):
        return COMMON_FORMS["Span"]
    words = []
    for each in alternatives(form):
        if "$ref" in each:
            words.append(COMMON_FORMS.get(definition_names(each)[0], f"[section](#{key})"))
        elif "enum" in each or "const" in each:
            words.append(code(each.get("enum") or [each["const"]]))
        elif "type" in each:
            name = TYPES[each["type"] if isinstance(each["type"], str) else each["type"][0]]
            bounds = [
                f"{sign} {each[bound]:g}" for bound, sign in BOUNDS.items() if each.get(bound, 1e15) < 1e15
            ]
            words.append(f"{name} {' and '.join(bounds)}".strip())
    return ", or ".join(dict.fromkeys(words))


def keys_table(keys: Schema, required: Iterable[str] = ()) -> str:
    """Return the table of these keys. Each must have a description."""
    rows = []
    for key, form in keys.items():
        if "description" not in form:
            raise ValueError(f"The config key '{key}' has no description. Write a docstring under its field.")
        default = form.get("default")
        note = (
            ""
            if default is None
            else f" Default: `{default if isinstance(default, str) else json.dumps(default)}`."
        )
        rows.append(
            [f"`{key}`", takes(key, form), form["description"] + (" Required." if key in required else note)]
        )
    return table(["key", "takes", "meaning"], rows)


def section(key: str, models: list[Schema]) -> Iterator[str]:
    """Yield the description of a section, which is one model or has one for each kind."""
    yield f"## {key}"
    if len(models) == 1:
        keys = models[0]["properties"]
        yield models[0]["description"]
        # An affine claim inherits the keys of an estimator, but has no use for them.
        yield keys_table(
            {"tolerance": keys["tolerance"]} if key == "claim" else keys, models[0].get("required", ())
        )
        return
    kinds = {model["properties"]["kind"]["const"]: model for model in models}
    yield f"The `kind` is one of: {', '.join(f'[`{kind}`](#{key}-{kind})' for kind in kinds)}."
    uses = Counter(
        (name, form.get("description")) for model in models for name, form in model["properties"].items()
    )
    shared, own, others = {}, {kind: {} for kind in kinds}, {kind: [] for kind in kinds}
    for kind, model in kinds.items():
        for name, form in model["properties"].items():
            count = uses[name, form.get("description")]
            if name == "kind":
                continue
            if count < SHARED_BY:
                own[kind][name] = form
            else:
                shared[name] = form
                others[kind] += [name] if count < len(kinds) else []
    if shared:
        partly = dict.fromkeys(f"`{name}`" for names in others.values() for name in names)
        yield "Every kind takes these keys" + (
            f", but {' and '.join(partly)} only where it says so." if partly else "."
        )
        yield keys_table(shared)
    for kind, model in kinds.items():
        yield f"### {key}: {kind}"
        yield model["description"] + (f" It also takes {code(others[kind])}." if others[kind] else "")
        yield keys_table(own[kind], model.get("required", ()))


def config_page() -> Iterator[str]:
    """Yield the paragraphs of config.md."""
    schema = json_schema()
    seen = set(COMMON_FORMS)

    def sections_under(keys: Schema) -> Iterator[str]:
        for key, form in keys.items():
            if names := [name for name in definition_names(form) if name not in seen]:
                seen.update(names)
                models = [schema["$defs"][name] for name in names]
                yield from section(key, models)
                for model in models:
                    yield from sections_under(model["properties"])

    yield "# Config keys"
    yield (
        "These are all the keys of a config. [Writing a config](../config.md) introduces them, and `biasvar schema` "
        "gives the same descriptions to your editor. Φ is the matrix of features, with n rows, p columns and the "
        "singular values s. θ₀ holds the true coefficients, σ is the noise's standard deviation, "
        "and ℓ is the log-likelihood."
    )
    yield keys_table(schema["else"]["properties"], schema["else"]["required"])
    yield from sections_under(schema["else"]["properties"])


# The commands


def argument(action: argparse.Action) -> str:
    """Return an argument as it is typed. argparse's own wording differs between versions of Python."""
    value = action.metavar or ("|".join(action.choices) if action.choices else action.dest.upper())
    value = {0: "", "+": f"{value} …", "?": f"[{value}]"}.get(action.nargs, value)
    return f"{', '.join(action.option_strings)} {value}".strip()


def commands_page() -> Iterator[str]:
    """Yield the paragraphs of commands.md."""
    parser = _parser()
    commands = next(action.choices for action in parser._actions if action.dest == "command")
    yield "# Commands"
    yield "`biasvar COMMAND --help` prints the same descriptions."
    yield table(
        ["command", "does"],
        ([f"[`{name}`](#biasvar-{name})", each.description] for name, each in commands.items()),
    )
    yield parser.epilog
    yield (
        "Results go to standard output as UTF-8, and progress and warnings to standard error. To write a file, "
        "prefer `-o FILE` to `>`, with which PowerShell garbles the text."
    )
    for name, command in commands.items():
        actions = [action for action in command._actions if action.dest != "help"]
        needed = [action for action in actions if action.required or not action.option_strings]
        needed.sort(key=lambda action: bool(action.option_strings))
        options = [action for action in actions if action not in needed]
        yield f"## biasvar {name}"
        yield f"{command.description[0].upper()}{command.description[1:]}."
        yield f"```text\n{' '.join(['biasvar', name, *map(argument, needed)])}{' [options]' * bool(options)}\n```"
        yield table(
            ["argument", "meaning"], ([f"`{argument(action)}`", action.help] for action in needed + options)
        )


# Python


def docstring(thing: Any) -> Iterator[str]:
    """Yield a docstring's paragraphs, with its `Args:` and `Raises:` as tables."""
    for paragraph in inspect.getdoc(thing).split("\n\n"):
        heading, _, body = paragraph.partition("\n")
        if header := {"Args:": ["argument", "meaning"], "Raises:": ["raises", "when"]}.get(heading):
            entries = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", body, re.M)
            yield table(header, ([f"`{name}`", text] for name, text in entries))
        else:
            yield paragraph


def entry(name: str, thing: Any, level: int = 3) -> Iterator[str]:
    """Yield the description of a function, or of a class and its methods."""
    yield f"{'#' * level} {name}"
    if not (inspect.isclass(thing) and issubclass(thing, Exception)):
        parameters = inspect.signature(thing).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
        call = textwrap.fill(f"{name}{inspect.Signature(bare)}", 80, subsequent_indent="    ")
        yield f"```text\n{call}\n```"
    yield from docstring(thing)
    for method, value in inspect.getmembers(thing, inspect.isroutine) if inspect.isclass(thing) else ():
        if method in vars(thing) and not method.startswith("_"):
            yield from entry(f"{name}.{method}", value, level + 1)


def python_page() -> Iterator[str]:
    """Yield the paragraphs of python.md."""
    yield "# Python"
    yield "These are all the public names. Every other name is private, and may change."
    for module in (biasvar, biasvar.plots, biasvar.testing, biasvar.theory):
        yield f"## {module.__name__}"
        yield from docstring(module)
        things = {name: getattr(module, name) for name in module.__all__}
        for name in sorted(things, key=lambda name: (inspect.isclass(things[name]), name)):
            if callable(things[name]):
                yield from entry(f"{module.__name__}.{name}".removeprefix("biasvar."), things[name])


def pages() -> dict[Path, str]:
    """Return the text of each page."""
    paragraphs = {"config": config_page(), "commands": commands_page(), "python": python_page()}
    return {
        FOLDER / f"{name}.md": "\n\n".join(filter(None, [NOTICE, *page])) + "\n"
        for name, page in paragraphs.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")
