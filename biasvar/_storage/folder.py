"""An output folder, which one run at a time may write to."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import filelock

from biasvar._atomic import replacing
from biasvar._errors import InputError
from biasvar._names import FIGURES, FORMATS, REPORT_FILES

if TYPE_CHECKING:
    import xarray as xr


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.checkpoints, self.figures = path, path / "checkpoint", path / "figures"
        self._result = path / "result.nc"
        # The system releases the lock when its holder dies, however that happens.
        self._lock = filelock.FileLock(self.checkpoints / "lock", blocking=False)

    def __enter__(self) -> Self:
        try:
            self.checkpoints.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"another run is writing to {self.path}. Wait for it, or choose another folder with -o."
            ) from None
        except OSError as error:
            raise InputError(
                f"cannot use {self.path} as a folder: {error.strerror}. Choose another with -o."
            ) from None
        for draft in [*self.path.glob(".*.part"), *self.checkpoints.glob(".*.part")]:  # left by a killed run
            draft.unlink()
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def manifest(self) -> dict[str, Any] | None:
        """The config and the work of the stored result."""
        if not self._result.exists():
            return None
        from biasvar._storage import netcdf

        found = netcdf.attributes(self._result)
        return {key: json.loads(found[key]) for key in ("config", "work")}

    def write(self, result: "xr.DataTree") -> None:
        from biasvar._reading.tables import summary, verdicts, write_csv
        from biasvar._storage import netcdf

        try:
            unchanged = self.manifest() == {key: json.loads(result.attrs[key]) for key in ("config", "work")}
        except InputError:
            unchanged = False
        with replacing(self.path / "summary.csv", self.path / "checks.csv", self._result) as drafts:
            write_csv(summary(result), drafts[0])
            write_csv(verdicts(result), drafts[1])
            netcdf.write(result, drafts[2])
        # What was drawn from another result would now mislead.
        derived = [self.figures / f"{name}.{suffix}" for name in FIGURES for suffix in FORMATS]
        for path in () if unchanged else [*derived, *(self.path / name for name in REPORT_FILES)]:
            path.unlink(missing_ok=True)
