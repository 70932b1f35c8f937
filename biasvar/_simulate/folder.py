"""The output folder of a run, which gets result.nc, the CSV files, the figures and the checkpoints.

One run at a time may write to it. Whatever would cost the user a file is refused before any work is done.
"""

import errno
import json
import math
import os
import re
import warnings
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

import filelock
import numpy as np
import xarray as xr

from biasvar._errors import BiasvarWarning, InputError, RunError
from biasvar._results import catalogue, netcdf
from biasvar._results.files import RESULT, OutputFiles, Provenance, for_excel, replacing, scratch_of
from biasvar._results.frames import summary, to_csv, verdicts
from biasvar._results.hdf5 import deflated, inflated
from biasvar._text.names import FIGURES, FORMATS, REPORT_FILES

PLAN = "plan"
# A cell's file is named by a digest. Any other file in the folder is a user's.
_CELL = re.compile(r"[0-9a-f]{20}\.npz")
_WORD = 8  # bytes. Every array starts at a multiple, so that compression can line up the numbers' bytes.

SUMMARY, COEFFICIENTS, CHECKS = "summary.csv", "coefficients.csv", "checks.csv"
_LOCK, _PLAN = "checkpoint/lock", f"checkpoint/{PLAN}.npz"
# How file systems without locks answer: Lustre, SMB, and NFS without its lock service.
_NO_LOCKS = (errno.ENOSYS, errno.ENOTSUP, errno.ENOLCK)
_DERIVED = [*(f"figures/{name}.{suffix}" for name in FIGURES for suffix in FORMATS), *REPORT_FILES]


class Folder:
    """An output folder, as a context manager that checks it and holds its lock."""

    def __init__(self, path: Path, *, overwrite: bool = False, figures: bool = False) -> None:
        self.path, self.overwrite = path, overwrite
        self.checkpoints = CheckpointFiles(path / "checkpoint")
        self.manifest: dict[str, Any] | None = None  # the config and the work of the stored result
        self.obstructed = False  # whether files lie in the way that are not as biasvar wrote them
        self._outputs = OutputFiles(path)
        self._names = [SUMMARY, COEFFICIENTS, CHECKS, *(f"figures/{name}.png" for name in FIGURES if figures)]
        self._damaged = False
        # Where the file system has locks, it releases this one when its holder dies, however that happens.
        # filelock's own fallback can remove another run's lock, so `_acquire_lock` makes that choice.
        self._lock: filelock.BaseFileLock = filelock.FileLock(
            path / _LOCK, blocking=False, fallback_to_soft=False
        )

    def __enter__(self) -> Self:
        self._outputs.require_room([*self._names, RESULT, _LOCK, _PLAN])
        try:
            # Before the lock too, so that a refusal leaves nothing behind in a user's folder.
            self._inspect(locked=False)
            (self.path / _LOCK).parent.mkdir(parents=True, exist_ok=True)
            self._acquire_lock()
        except filelock.Timeout:
            raise InputError(
                f"another run is writing to {self.path}. Wait for it, or choose another folder with -o. "
                f"If that run has died, as on a lost node of a cluster, delete {self._lock.lock_file}."
            ) from None
        except OSError as error:
            raise InputError(
                f"cannot use {self.path} as a folder: {error.strerror}. Choose another with -o."
            ) from None
        try:
            self._inspect(locked=True)
            self.checkpoints.remove_scratch()
            for path in self.path.glob(".*"):
                if scratch_of(path) in (SUMMARY, COEFFICIENTS, CHECKS, RESULT):
                    path.unlink()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def _acquire_lock(self) -> None:
        try:
            self._lock.acquire()
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            # Here the existence of a file is the lock.
            self._lock = filelock.SoftFileLock(self.path / f"{_LOCK}.soft", blocking=False)
            self._lock.acquire()

    def _inspect(self, locked: bool) -> None:
        """Refuse files that are in the way, unless they may be overwritten."""
        clashes = [*self._inspect_result(), *self._outputs.clashes(self._names)]
        if not self.checkpoints.exist():
            # A lock that nobody holds is an empty file, or else has a checkpoint beside it.
            files = [self.path / name for name in ([_PLAN] if locked else [_PLAN, _LOCK])]
            clashes += [f"checkpoint/{file.name}" for file in files if file.is_file() and file.stat().st_size]
        if clashes and not self.overwrite:
            raise InputError(self._outputs.refusal(clashes))
        self.obstructed = bool(clashes) or self._damaged

    def _inspect_result(self) -> list[str]:
        """Read the stored result's manifest, and return the file's name if it clashes."""
        if not os.path.lexists(self.path / RESULT):
            return []
        try:
            found = netcdf.attributes(self.path / RESULT)
        except InputError as error:
            self._damaged = isinstance(error, netcdf.DamagedResultError) and self.checkpoints.exist()
            if self._damaged:
                return []
            if self.overwrite:
                return [RESULT]
            raise InputError(f"{error} To replace the file, use --overwrite.") from None
        self.manifest = {
            key: json.loads(found[key]) for key in ("config", "work", "numbers_version") if key in found
        }
        # A result says itself that it is biasvar's, so it needs no receipt.
        return []

    def write(self, result: xr.DataTree) -> None:
        """Store a result, and remove what was drawn from another one, which would now mislead."""
        contents = {SUMMARY: to_csv(summary(result)), CHECKS: to_csv(verdicts(result))}
        if COEFFICIENTS in table_names(result):
            contents[COEFFICIENTS] = to_csv(summary(result, by="coef"))
        contents = {name: for_excel(content) for name, content in contents.items()}
        # The numbers count as well as the config, which does not show an edit to a user's code.
        same_config = self.manifest is None or self.manifest["config"] == json.loads(result.attrs["config"])
        unchanged = same_config and self._outputs.holds(SUMMARY, contents[SUMMARY])
        if self._outputs.origin(COEFFICIENTS) is Provenance.OURS:  # a folder of release 1.0 has none
            unchanged = unchanged and self._outputs.holds(COEFFICIENTS, contents.get(COEFFICIENTS, b""))
        origin = self._outputs.origin(RESULT)
        had_result = origin is not Provenance.ABSENT or self._outputs.origin(SUMMARY) is Provenance.OURS
        edited = origin is Provenance.EDITED and not self._damaged
        self._require_no_new_clash([*contents, RESULT] if edited else list(contents))
        contents[RESULT] = netcdf.to_bytes(result)
        if self._damaged:
            self._outputs.keep_copy(
                RESULT, why="it was damaged or edited, and is rebuilt from the checkpoint"
            )
        # Outdated files go first. Once the new result is in place, nothing shows that they are outdated.
        if COEFFICIENTS not in contents:
            self._outputs.retire([COEFFICIENTS])
        if had_result and not unchanged:
            # A result without a receipt is from release 1.0, whose figures and report have none either.
            self._outputs.retire(_DERIVED, suspect_foreign=origin is Provenance.FOREIGN)
        self._outputs.write(contents, overwrite=True)

    def write_figures(self, contents: dict[str, bytes]) -> None:
        """Store the figures that were drawn from the result, given by file name."""
        self._require_no_new_clash(list(contents))
        self._outputs.write(contents, overwrite=True)

    def _require_no_new_clash(self, names: list[str]) -> None:
        """Refuse to replace a file that was edited while the run went on."""
        if not self.overwrite and (clashes := self._outputs.clashes(names)):
            raise RunError(f"{self._outputs.refusal(clashes)} The checkpoint keeps the simulated work.")


def table_names(result: xr.DataTree) -> list[str]:
    """Return the CSV files that this result is written to."""
    has_coefficients = catalogue.tabulated(result, catalogue.OVER_COEF)
    return [SUMMARY, COEFFICIENTS, CHECKS] if has_coefficients else [SUMMARY, CHECKS]


class CheckpointFiles:
    """The .npz files in `checkpoint/`: one for each cell, and one for the plan. `resume.py` says what goes into them.

    Each holds one record, which is a nest of arrays and plain values, stored without pickles.
    A file has two members, a JSON index and all arrays end to end, since a member for each array would be far slower.
    A cell's members are compressed. The plan's are not, so that every release can tell whose work the folder holds.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, name: str, record: dict[str, Any]) -> None:
        """Write a record, in place of any with this name."""
        data, offsets = bytearray(), dict[bytes, int]()

        def place(value: Any) -> Any:
            array = np.asarray(value)
            if array.dtype.hasobject:
                raise TypeError(f"a checkpoint cannot hold {type(value).__name__}")
            if not isinstance(value, np.ndarray):
                return array.item()
            if (content := array.tobytes()) not in offsets:  # equal arrays are stored once
                offsets[content] = len(data)
                data.extend(content + bytes(-len(content) % _WORD))
            return {"array": [array.dtype.str, array.shape, offsets[content]]}

        index = json.dumps(record, default=place).encode()
        members = {"index": np.frombuffer(index, np.uint8), "data": np.frombuffer(data, f"V{_WORD}")}
        contents = {key: each.tobytes() if name == PLAN else deflated(each) for key, each in members.items()}
        with replacing(self._folder / f"{name}.npz") as (draft,), draft.open("wb") as file:
            np.savez(
                file,
                index=np.frombuffer(contents["index"], np.uint8),
                data=np.frombuffer(contents["data"], np.uint8),
            )

    def load(self, name: str) -> dict[str, Any] | None:
        """Return a record, or None if there is none. One that the zip's checksums show to be damaged warns too."""
        path = self._folder / f"{name}.npz"
        if not path.exists():
            return None

        def fetch(item: dict[str, Any]) -> Any:
            if item.keys() != {"array"} or not isinstance(item["array"], list):
                return item
            dtype, shape, offset = item["array"]
            return np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape).copy()

        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                index, data = archive["index"].tobytes(), archive["data"].tobytes()
            if name != PLAN:
                index, data = inflated(index, 1), inflated(data, _WORD)
            return dict(json.loads(index, object_hook=fetch))
        except (
            OSError,
            EOFError,
            ValueError,
            KeyError,
            TypeError,
            SyntaxError,
            RuntimeError,
            zipfile.BadZipFile,
        ) as error:
            warnings.warn(
                f"the checkpoint {path} is damaged ({error}), so its work is redone",
                BiasvarWarning,
                stacklevel=2,
            )
            return None

    def cells(self) -> list[str]:
        """Return the names under which cells are stored."""
        return [path.stem for path in self._folder.glob("*.npz") if _CELL.fullmatch(path.name)]

    def exist(self) -> bool:
        """Return whether a run has kept anything here."""
        if self.cells():
            return True
        try:
            with zipfile.ZipFile(self._folder / f"{PLAN}.npz") as archive:
                return archive.namelist() == ["index.npy", "data.npy"]
        except (OSError, zipfile.BadZipFile):
            return False

    def clear(self, keep: Collection[str] = ()) -> None:
        """Remove the cells' work, but for those named."""
        for name in self.cells():
            if name not in keep:
                (self._folder / f"{name}.npz").unlink()

    def remove_scratch(self) -> None:
        """Remove what a killed run was writing."""
        for path in self._folder.glob(".*"):
            name = scratch_of(path) or ""
            if name == f"{PLAN}.npz" or _CELL.fullmatch(name):
                path.unlink()
