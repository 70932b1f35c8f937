"""The files in a folder's `checkpoint/`: nested records of arrays and plain values, stored without pickles.

There is one for each cell, and one for the plan. `resume.py` decides what goes into them.
"""

import json
import math
import re
import warnings
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from biasvar._errors import BiasvarWarning
from biasvar._files import replacing, scratch_of
from biasvar._results.hdf5 import deflated, inflated

PLAN = "plan"
# A cell's file is named by a digest. Any other file in the folder is a user's.
_CELL = re.compile(r"[0-9a-f]{20}\.npz")
_WORD = 8  # bytes. Every array starts at a multiple, so that compression can line up the numbers' bytes.


class CheckpointFiles:
    """A folder of .npz files, each of which holds one record.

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
