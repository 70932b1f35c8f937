"""The file `result.nc`: writing it, and opening it as plain data.

A file that is missing, damaged or of a later format is refused here. `hdf5.py` has the layout of the file, and
`migration.py` gives the result of an earlier release the present form.
"""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import xarray as xr

from biasvar._errors import InputError
from biasvar._results.files import RESULT, OutputFiles
from biasvar._results.hdf5 import attributes_of, read_tree, write_tree
from biasvar._results.migration import migrated
from biasvar._version import FORMAT_VERSION, __version__

# What h5py and xarray raise, depending on where a file is damaged.
_DAMAGE = (OSError, RuntimeError, KeyError, ValueError, TypeError)


class DamagedResultError(InputError):
    """A file that cannot be read at all, as opposed to one of another kind or version."""


def to_bytes(result: xr.DataTree) -> bytes:
    """Return the contents of result.nc."""
    # Through memory, because HDF5 can crash the process when the disk fills up under it.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", track_order=True) as file:
        write_tree(result, file)
    return buffer.getvalue()


def attributes(path: Path) -> dict[str, Any]:
    """Return the root attributes of a result that this version can read."""
    with _opened(path) as file:
        found = attributes_of(file)
    _require_known_format(path, found)
    return found


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    """Open the file, after holding it to the checksum in its folder, if there is one.

    The checksum comes first because HDF5 can loop for ever on a damaged file, or read wrong numbers from it.
    """
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Give a folder that `biasvar run` has written.") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    if OutputFiles(path.parent).contradicts(path.name, content):
        raise DamagedResultError(
            f"{path} does not match its checksum, so it is damaged or was edited. If its checkpoint is still there, "
            "the command that made it rebuilds it. To read a file that you edited, give it another name."
        )
    try:
        with h5py.File(io.BytesIO(content)) as file:
            yield file
    except InputError:
        raise
    except _DAMAGE as error:
        raise _unreadable(path, error) from None


def _require_known_format(path: Path, found: dict[str, Any]) -> None:
    """Refuse a file whose root attributes are not those of a result that this version can read."""
    try:
        version = int(found["format_version"].item()) if str(found["format"]) == "biasvar" else 0
    except (KeyError, AttributeError, ValueError):
        version = 0
    if version < 1:
        raise InputError(f"{path} is not a biasvar result. Give a folder that `biasvar run` has written.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, but biasvar {__version__} reads up to {FORMAT_VERSION}. "
            "Upgrade biasvar."
        )


def _unreadable(path: Path, error: Exception) -> InputError:
    return DamagedResultError(
        f"{path} is truncated, damaged or not a netCDF-4 file ({error}). Restore it. "
        "If its checkpoint is still there, the command that made it rebuilds it."
    )


def load(path: str | os.PathLike[str]) -> xr.DataTree:
    """Read a stored result, given its folder or its `result.nc`, wholly into memory.

    Nothing that the file names is imported or run.
    """
    if Path(path).suffix in (".yaml", ".yml"):
        raise InputError(f"{path} is a config. Run it, and give the folder that `biasvar run` writes.")
    file = Path(path) if Path(path).is_file() or Path(path).suffix == ".nc" else Path(path) / RESULT
    with _opened(file) as stored:
        _require_known_format(file, attributes_of(stored))
        result = read_tree(stored)
    if missing := {"problem", "estimators", "checks"} - set(result.children):
        raise _unreadable(file, KeyError(f"no group {min(missing)}"))
    return migrated(result)
