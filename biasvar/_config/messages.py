"""Messages about a faulty config, each with a place, a key, a cause and a fix.

`first_fault` rewords what pydantic found as a `SettingError`, and an `Origin` adds the file and the line.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from biasvar._config.yaml_text import Lines
from biasvar._errors import InputError, SettingError
from biasvar._plain_config import within

_NUMBER = "expected a number, got {got}. Write one such as 0.5 or 1e-3."
_WHOLE = "expected a whole number, got {got}. Write one such as 30 or 1e5."
_MAPPING = "expected a mapping, got {got}. Write keys and values, such as {{key: value}}."
_LIST = "expected a list, got {got}. Write it in square brackets, with commas."
_WORDING = {
    "missing": "is required. Add it; `biasvar init` prints an example.",
    "finite_number": "is {got}. Use a finite number.",
    "greater_than": "is {got}. Use a number above {gt:g}.",
    "greater_than_equal": "is {got}. Use {ge:g} or more.",
    "less_than": "is {got}. Use a number below {lt:g}.",
    "less_than_equal": "is {got}. Use {le:g} or less.",
    "too_short": "has too few entries. Give at least {min_length}.",
    "too_long": "has too many entries. Give at most {max_length}.",
    **dict.fromkeys(["float_type", "float_parsing"], _NUMBER),
    **dict.fromkeys(["int_type", "int_parsing", "int_from_float"], _WHOLE),
    "int_parsing_size": "is {got}, too large to be exact in this form. Use a smaller number, or write every digit.",
    **dict.fromkeys(["bool_type", "bool_parsing"], "expected true or false, got {got}. Write one of them."),
    **dict.fromkeys(["dict_type", "model_type", "model_attributes_type"], _MAPPING),
    **dict.fromkeys(["list_type", "tuple_type"], _LIST),
    **dict.fromkeys(["string_type", "path_type"], "expected text, got {got}. Put it in quotes."),
}


def first_fault(error: ValidationError, data: Any) -> SettingError:
    """Return pydantic's first finding about this data, under the dotted key that the user wrote."""
    found = error.errors()[0]
    path, context = _keys(found["loc"], data, found["type"] == "missing"), found.get("ctx", {})
    cause = context.get("error")
    if isinstance(cause, SettingError):
        return type(cause)(".".join([*path, cause.key]), cause.problem)
    if cause is not None:
        return SettingError(".".join(path), str(cause))
    got = _quoted(found["input"])
    if found["type"] == "literal_error":
        words = context["expected"].split("'")[1::2]  # pydantic writes "'a', 'b' or 'c'"
        # The list is short, and the nearest spelling is often another method: gcv is not what cv means.
        problem = f"{got} is not known here. Choose from: {', '.join(words)}."
    elif found["type"] == "missing" and isinstance(found["loc"][-1], int):
        path, problem = path[:-1], "has too few entries. Give two: [first, last]."
    elif found["type"] in _WORDING:
        problem = _WORDING[found["type"]].format(got=got, **context)
    else:
        problem = f"{found['msg']}, got {got}. `biasvar schema` lists the valid forms."
    return SettingError(".".join(path), problem)


def _quoted(value: Any) -> str:
    text = "nothing" if value is None else repr(value)
    return text if len(text) <= 60 else f"{text[:59]}…"


def _keys(location: tuple[Any, ...], data: Any, missing: bool) -> list[str]:
    """Return the parts of pydantic's location that the user wrote. The others name members of unions."""
    path, just_entered = [], True
    for part in location:
        is_tag = just_entered and isinstance(data, Mapping) and str(data.get("kind")).lower() == part
        just_entered = False
        if is_tag:
            continue
        if (isinstance(data, Mapping) and part in data) or (
            isinstance(data, list) and part in range(len(data))
        ):
            path.append(str(part))
            data, just_entered = data[part], True
    return [*path, str(location[-1])] if missing else path


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where a config came from, so that an error can point to its line."""

    source: str = ""  # the file's name; empty for a config from Python
    folder: Path = field(default_factory=Path.cwd)
    lines: Lines = field(default_factory=dict)
    overridden: tuple[str, ...] = ()  # the keys that were set after the file was read

    def locate(self, error: SettingError, at: str | None = None) -> InputError:
        """Return the error with its file and line. `at` is the key to point to, if it is not the error's own."""
        key = at or error.key
        if not self.source:
            return InputError(str(error))
        if any(within(key, changed) or within(changed, key) for changed in self.overridden):
            return InputError(f"{self.source}, --set: {error}")
        while key and key not in self.lines:
            key = key.rpartition(".")[0]
        return InputError(f"{self.source}, line {self.lines.get(key, 1)}: {error}")
