"""Pickles of users' code, which carry it to the workers and tell whether stored work came from the same code.

cloudpickle sends whatever can be imported by its name alone, so a worker would run the file on its disk, without
the settings that a script has made since the import. Here only installed libraries, and packages with
compiled parts, go by name. Every other function, class and module goes by value, as the caller has it in memory.
The digest of a piece of code is the hash of the same pickle, less the parts that differ between two runs of an
unchanged script, and of the files of the packages that go by name.
"""

import dis
import functools
import hashlib
import importlib.util
import io
import marshal
import os
import pickle
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES, all_suffixes
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import numpy as np

# cloudpickle keeps one list of the modules that go by value, for all threads.
_REGISTRY = threading.Lock()
# A pickle that is loaded where it was made, as by a Dask worker in a thread, must leave the modules alone.
_THIS_PROCESS = os.urandom(16)
_LOCKS = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}
_CACHED_FUNCTION: Any = type(functools.cache(int))
# These entries of a namespace say where the code lies or what has been done with it, and not what it computes.
_INCIDENTAL = {
    *("__file__", "__path__", "__package__", "__cached__", "__spec__", "__firstlineno__", "__doc__"),
    *("__slotnames__", "__static_attributes__", "__annotations_cache__", "__warningregistry__"),
    "_cloudpickle_submodules",
}
# What compiled code computes. Its file and its line numbers are left out: they change with each cell of a notebook.
_CODE_FIELDS = (
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars", "co_exceptiontable"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_flags"),
)


def global_generators() -> list[Any]:
    """Return the generators behind `numpy.random.normal` and `random.random`.

    SciPy's distributions hold on to NumPy's, and so does `from numpy.random import normal`. They must never be
    copied, because a copy would not be seeded, and every replicate would draw the same numbers from it.
    """
    return [getattr(draw, "__self__", None) for draw in (np.random.normal, random.random)]


def dumps(value: Any) -> bytes:
    """Return a pickle that holds all the users' code that `value` refers to. `loads` reads it."""
    stream = io.BytesIO()
    _Pickler(stream).dump_with_imports(value)
    return _THIS_PROCESS + stream.getvalue()


def loads(data: bytes) -> Any:
    """Return the value in a pickle from `dumps`, and install the modules that its functions import when called."""
    stream = io.BytesIO(data)
    is_foreign = stream.read(len(_THIS_PROCESS)) != _THIS_PROCESS
    unpickler = pickle.Unpickler(stream)
    value = unpickler.load()
    while is_foreign and (modules := unpickler.load()):
        sys.modules.update(modules)
    return value


def digest_of(value: Any, modules: set[str]) -> str:
    """Return a hash of the code and the state that `value` refers to, and of the libraries that it uses.

    The names of the user's modules that it meets are added to `modules`. It raises if `value` cannot be pickled.
    """
    digest = hashlib.sha256()
    pickler = _StablePickler(types.SimpleNamespace(write=digest.update), modules)
    pickler.dump_with_imports(value)
    for package in sorted(pickler.by_name | pickler.imported):
        digest.update(_files_of(package))
        if not is_library(package):
            modules.update(_loaded_modules(package))
    return digest.hexdigest()


class _Pickler(cloudpickle.Pickler):
    """A pickler that sends libraries by name, and all other code by value."""

    def __init__(self, file: Any) -> None:
        super().__init__(file)
        self.by_value: set[str] = set()  # the modules whose code is in the pickle
        self.by_name: set[str] = set()  # the packages that it only names
        self.imported: set[str] = set()  # the packages that its functions import when they are called
        self._goes_by_name = functools.cache(
            lambda package: is_library(package) or has_compiled_parts(package)
        )

    def dump_with_imports(self, value: Any) -> None:
        """Write `value`, and then batches of the user's modules that it imports, the last of which is empty."""
        self.dump(value)
        written: set[str] = set()
        while True:
            packages = {name for name in self.imported - written if not self._goes_by_name(name)}
            written |= packages
            modules = dict(
                entry for package in sorted(packages) for entry in _loaded_modules(package).items()
            )
            self.dump(modules)
            if not modules:
                return

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, types.FunctionType | type | types.ModuleType):
            return self._reduce_definition(item)
        # cloudpickle would drop the name of the code's file, which our messages show.
        if isinstance(item, types.CodeType):
            return marshal.loads, (marshal.dumps(item),)
        if isinstance(item, TypeVar):  # cloudpickle would look it up in its module, before that is filled
            return TypeVar, (item.__name__,)
        for index, generator in enumerate(global_generators()):
            if item is generator:
                return _global_generator, (index,)
        if type(item) in _LOCKS:  # a lock has no bearing on the numbers, so the worker gets a new one
            return _new_lock, (_LOCKS[type(item)],)
        if type(item) is threading.local:
            return threading.local, (), vars(item), None, None, _fill
        if type(item) is weakref.WeakKeyDictionary:  # as functools.singledispatch has
            return weakref.WeakKeyDictionary, (dict(item),)
        if isinstance(item, _CACHED_FUNCTION):
            is_importable = getattr(sys.modules.get(item.__module__), item.__name__, None) is item
            if not (is_importable and self._goes_by_name(_top(item.__module__))):
                return _cached, (item.__wrapped__, item.cache_parameters())
        return super().reducer_override(item)

    def _reduce_definition(self, item: Any) -> Any:
        """Return how to rebuild a function, a class or a module, in the form of `__reduce__`."""
        name = item.__name__ if isinstance(item, types.ModuleType) else str(item.__module__)
        module = sys.modules.get(name)
        if self._goes_by_name(_top(name)):
            self.by_name.add(_top(name))
            return super().reducer_override(item)
        self.by_value.add(name)
        if isinstance(item, types.ModuleType):
            # It is filled after it is made, since modules may import each other.
            state = {
                key: value for key, value in vars(item).items() if key not in ("__builtins__", "__loader__")
            }
            return types.ModuleType, (name,), state | {"__spec__": None}, None, None, _fill
        with _REGISTRY:
            register = module is not None and name not in cloudpickle.list_registry_pickle_by_value()
            if register:
                cloudpickle.register_pickle_by_value(module)
            try:
                reduced = super().reducer_override(item)
            finally:
                if register:
                    cloudpickle.unregister_pickle_by_value(module)
        if isinstance(item, types.FunctionType):
            self.imported.update(_imports(item.__code__, _top(name)))
            return reduced
        # cloudpickle gives each class a random id, by which loading would overwrite an earlier copy of the class.
        make, (*arguments, _, extra), *rest = reduced
        return make, (*arguments, None, extra), *rest


class _StablePickler(_Pickler):
    """A pickler whose output is the same in every run of an unchanged script. It is hashed, and never loaded."""

    def __init__(self, file: Any, modules: set[str]) -> None:
        super().__init__(file)
        self.by_value = modules
        # Pickle's own memo records whether equal strings are one object, which a cached .pyc file changes.
        self.fast = True
        self._seen: dict[int, tuple[int, Any]] = {}  # it holds the objects too, so that their ids stay theirs

    def persistent_id(self, item: Any) -> Any:
        """Return what to write in place of `item`, or None to write it as it is."""
        if item is None or type(item) in (bool, int, float, complex, str, bytes, tuple):
            return None
        if type(item) in (set, frozenset):  # their order changes with Python's hash seed
            return "set", *sorted(item, key=repr)
        if isinstance(item, types.CodeType):
            return "code", *(getattr(item, field) for field in _CODE_FIELDS)
        if id(item) in self._seen:
            return self._seen[id(item)][0]
        self._seen[id(item)] = len(self._seen), item
        if type(item) is dict:
            return "dict", *(entry for entry in item.items() if entry[0] not in _INCIDENTAL)
        if _top(type(item).__module__) == "numba" and hasattr(item, "py_func"):  # it has a random id
            return type(item), item.py_func, item.targetoptions
        return None


def _global_generator(index: int) -> Any:
    """Return the loading process's own global generator, in place of a copy of the sender's."""
    return global_generators()[index]


def _new_lock(kind: str) -> Any:
    return getattr(threading, kind)()


def _cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _fill(namespace: Any, state: dict[str, Any]) -> None:
    """Set an object's attributes after it has been made."""
    vars(namespace).update(state)


def _top(module: str) -> str:
    """Return the top-level package of a dotted module name."""
    return module.partition(".")[0]


def _imports(code: types.CodeType, own_package: str) -> Iterator[str]:
    """Yield the top-level package of each import statement in a function."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, step in zip(steps, steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and step.argval != "__main__":
            yield own_package if level.argval else _top(step.argval)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _imports(constant, own_package)


def _loaded_modules(package: str) -> dict[str, types.ModuleType]:
    """Return those modules of a top-level package that have been imported, in order of name."""
    return dict(sorted(entry for entry in sys.modules.copy().items() if _top(entry[0]) == package))


def _loaded_files(package: str) -> list[str]:
    return [str(getattr(module, "__file__", "")) for module in _loaded_modules(package).values()]


def has_compiled_parts(package: str) -> bool:
    """Return whether a package has loaded code in a language such as C, which cannot be pickled or loaded twice."""
    return any(file.endswith(tuple(EXTENSION_SUFFIXES)) for file in _loaded_files(package))


def is_library(module: str) -> bool:
    """Return whether a module is Python's, biasvar's or an installed package's, and so is not edited in place."""
    top = _top(module)
    if top in ("__main__", "biasvar"):
        return top == "biasvar"
    if (location := location_of(top)) is None:
        return top in sys.stdlib_module_names
    return _is_installed(location)


def location_of(package: str) -> Path | None:
    """Return the file of a top-level module, or the folder of a package, without importing it."""
    if (module := sys.modules.get(package)) is not None:
        folders, file = vars(module).get("__path__"), vars(module).get("__file__")
    elif package.isidentifier() and (spec := importlib.util.find_spec(package)):
        folders, file = spec.submodule_search_locations, spec.origin if spec.has_location else None
    else:
        return None
    found = next(iter(folders or ()), file)
    return Path(found) if found else None


@functools.cache
def _is_installed(location: Path) -> bool:
    """Return whether a package at this location came with Python or from an installer."""
    # Resolved, because Homebrew reaches Python's own library by several links.
    folder, standard = location.parent.resolve(), Path(os.__file__).parent.resolve()
    return (
        folder == standard
        or folder.name in ("site-packages", "dist-packages", "lib-dynload", "DLLs")
        or bool(_checksums(location))
    )


@functools.cache
def _checksums(location: Path) -> bytes:
    """Return the installer's record of a package's files, which is empty if it was not installed there."""
    start = location.name.encode() + (b"/" if location.is_dir() else b",")
    records = [record.read_bytes() for record in location.parent.glob("*.dist-info/RECORD")]
    lines = (line for record in records if start in record for line in record.splitlines())
    return b"\n".join(sorted(line for line in lines if line.startswith(start) and b".pyc," not in line))


def _files_of(package: str) -> bytes:
    """Return bytes that change with the code of a package on disk."""
    if package in ("biasvar", "__main__") or (location := location_of(package)) is None:
        return b""
    if is_library(package):
        return _checksums(location)
    # An editable install may keep its compiled files in a build folder elsewhere.
    files = sorted({location, *location.rglob("*"), *map(Path, _loaded_files(package))})
    suffixes = tuple(suffix for suffix in all_suffixes() if suffix != ".pyc")
    return b"".join(file.read_bytes() for file in files if file.name.endswith(suffixes) and file.is_file())
