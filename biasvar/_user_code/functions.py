"""Users' own functions, wherever a config takes one: as an estimator, a metric, a design, a truth or a noise.

A config holds a function itself, or its dotted name. Importing runs code, so a name is loaded only once the user has
allowed its module. The rest of this module checks what a function returns, and words its mistakes.
"""

import contextlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, PlainSerializer, PlainValidator, WithJsonSchema

from biasvar._errors import RunError, SettingError
from biasvar._schema import Array, suggestion
from biasvar._user_code.pickling import has_compiled_parts, is_library, location_of

# For each of the user's modules, its spec, which a reload replaces, and its source when a run first used it.
_SOURCES: dict[str, tuple[object, bytes]] = {}


class UserFunction:
    """A function from Python, or the dotted name of one, which is imported only once that is allowed."""

    def __init__(self, source: str | Callable[..., Any]) -> None:
        self.dotted_name = source if isinstance(source, str) else ""
        self._function = None if isinstance(source, str) else source

    @property
    def function(self) -> Callable[..., Any]:
        assert self._function is not None, "import_functions comes first"
        return self._function

    @property
    def name(self) -> str:
        """Its own name, without its module's."""
        if self.dotted_name:
            return self.dotted_name.rpartition(".")[2]
        inner = getattr(self._function, "func", self._function)  # that of a functools.partial
        return str(getattr(inner, "__name__", type(inner).__name__))

    def describe(self) -> str:
        """Return the text that stands for it in a stored config."""
        return self.dotted_name or f"<Python function {self.name}>"

    def takes(self, parameter: str) -> bool:
        """Return whether the function has a parameter of this name."""
        try:
            return parameter in inspect.signature(self.function).parameters
        except ValueError:  # compiled code may have no signature
            return False

    def load(self, allowed: Sequence[str], key: str) -> None:
        """Import a named function, if its module is among those allowed. `key` is where the config names it."""
        if not self.dotted_name:
            return
        module_name = self.dotted_name.rpartition(".")[0]
        if not any(is_under(module_name, package) for package in allowed):
            raise SettingError(
                key,
                f"importing '{self.dotted_name}' runs code. If you trust it, pass --allow-import {module_name} "
                f"(in Python, allow_import=['{module_name}']).",
            )
        try:
            module = importlib.import_module(module_name)
        except Exception as error:
            raise SettingError(
                key, f"cannot import {module_name}: {with_own_line(error)}. Check its name and its code."
            ) from None
        found = getattr(module, self.name, None)
        if not callable(found):
            names = [name for name, value in vars(module).items() if inspect.isfunction(value)]
            raise SettingError(
                key, f"{module_name} has no function {self.name}. {suggestion(self.name, names)}"
            )
        self._function = found


def is_under(module: str, package: str) -> bool:
    """Return whether a module is this package or lies inside it."""
    return module == package or module.startswith(package + ".")


def as_function(value: Any) -> UserFunction:
    """Return a config's value as a `UserFunction`, without importing anything."""
    if isinstance(value, UserFunction):
        return value
    if callable(value):
        return UserFunction(value)
    if isinstance(value, str) and "." in value and all(part.isidentifier() for part in value.split(".")):
        return UserFunction(value)
    raise ValueError(f"is {str(value)[:60]!r}. Name a function with its module, as in mine.shrink.")


# The type of a config key that holds one.
Function = Annotated[
    UserFunction,
    PlainValidator(as_function),
    PlainSerializer(UserFunction.describe),
    WithJsonSchema({"type": "string"}),
]


def functions_in(section: Any, key: str = "") -> Iterator[tuple[str, UserFunction]]:
    """Yield the functions at any depth of a validated config, each with its dotted key."""
    if isinstance(section, UserFunction):
        yield key, section
    elif isinstance(section, BaseModel | Mapping):
        for name, value in (vars(section) if isinstance(section, BaseModel) else section).items():
            if value is not None:  # as most keys are, and a sweep has thousands of configs to search
                yield from functions_in(value, f"{key}.{name}".lstrip("."))


def import_functions(section: Any, allowed: Sequence[str]) -> None:
    """Import the functions that a validated config names. A module that is not allowed is refused unread."""
    for key, function in functions_in(section):
        function.load(allowed, key)


@contextlib.contextmanager
def modules_beside(folder: Path, allowed: Sequence[str]) -> Iterator[None]:
    """Let a config import its allowed modules from its own folder, or from the working folder.

    Those of the user's modules that are first imported within it are forgotten afterwards. The next run then reads
    them afresh, as the command would: they may have been edited, or another config may have its own of that name.
    """
    folders = [str(folder.absolute()), str(Path.cwd())] if allowed else []
    before = set(sys.modules)
    sys.path += folders
    importlib.invalidate_caches()
    try:
        yield
    finally:
        new = sys.modules.copy().keys() - before
        for package in new if allowed else ():
            location = "." not in package and not is_library(package) and location_of(package)
            if not location or has_compiled_parts(package):
                continue
            if str(location.parent) in folders or any(is_under(each, package) for each in allowed):
                for name in new:
                    if is_under(name, package):
                        sys.modules.pop(name, None)
        # By identity, since the caller may have the same folders on the path.
        sys.path[:] = [entry for entry in sys.path if not any(entry is each for each in folders)]


def edited_since_import(modules: Iterable[str]) -> list[str]:
    """Return those of these modules whose file has changed since an earlier run used them, with no reload since."""
    edited = []
    for name in sorted(modules):
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if spec and spec.origin and Path(spec.origin).is_file():
            source = Path(spec.origin).read_bytes()
            if name not in _SOURCES or _SOURCES[name][0] is not spec:
                _SOURCES[name] = spec, source
            elif _SOURCES[name][1] != source:
                edited.append(name)
    return edited


def with_own_line(error: BaseException) -> str:
    """Return an error as text, with the last line of the user's own code that it passed through."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        if not is_library(frame.f_globals.get("__name__") or "__main__") and not file.startswith("<frozen"):
            source = traceback.FrameSummary(file, number, frame.f_code.co_name).line
            return f"{text} ({Path(file).name}, line {number}{f': {source}' if source else ''})"
    return text


@contextlib.contextmanager
def exits_as_errors() -> Iterator[None]:
    """Turn a `sys.exit()` in users' code into an error, since it would end the program as if all were well."""
    try:
        yield
    except SystemExit as error:
        raise RunError(
            f"your code ended the run with {with_own_line(error)}. Remove the call to exit, or raise an "
            "exception in its place, which counts as a failed fit in an estimator."
        ) from None


def described(value: Any) -> str:
    """Return a few words on what a function returned, for a message."""
    if hasattr(value, "shape") and value.shape:
        return f"{'a complex' if np.iscomplexobj(value) else 'an'} array of shape {value.shape}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of length {len(value)}"
    return "None" if value is None else f"the {type(value).__name__} {value!r:.40}"


class WrongReturn(ValueError):
    """A function returned something of the wrong type or shape."""

    def __init__(self, returned: str, expected: str) -> None:
        super().__init__(f"returned {returned}, but must return {expected}.")


def numbers_from(returned: Any, shapes: list[tuple[int, ...]], expected: str, under: str = "") -> Array:
    """Return what a function returned as real numbers of one of these shapes, or raise `WrongReturn`.

    A column may stand for a vector. `expected` words the shapes, and `under` is the key that held the value.
    """
    try:
        values = np.asarray(returned)
    except ValueError:  # a ragged list
        values = np.array(None)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.shape not in shapes and values.size == 1:
        values = values.reshape((1,) if (1,) in shapes else ())
    if values.dtype.kind not in "fiub" or values.shape not in shapes:
        raise WrongReturn(described(returned) + (f" under '{under}'" if under else ""), expected)
    return values
