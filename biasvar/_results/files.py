"""Writing into a folder that may hold users' files. Every output of every command goes through here.

A receipt records the digest of each file written, so that later commands replace or remove only what biasvar
wrote and nobody has edited since. With one receipt a file, commands that write different files need no lock.
"""

import codecs
import contextlib
import enum
import hashlib
import itertools
import os
import re
import shutil
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from biasvar._errors import BiasvarWarning, InputError, RunError

RESULT, RECEIPTS = "result.nc", ".biasvar"
_SCRATCH = re.compile(r"\.(?P<name>.+)\.\d+\.(part|old)")
_PAUSES = (0.05, 0.1, 0.25, 0.5, 1, 3)  # seconds between attempts to replace a file


@contextlib.contextmanager
def replacing(*paths: Path) -> Iterator[list[Path]]:
    """Yield paths to write to beside the real ones. Afterwards all the real ones are replaced, or none is.

    A reader thus sees an old file or a new one, never a part.
    Give the largest last: the others are copied first, so that they can be put back.
    """
    drafts = [_scratch(path, "part") for path in paths]
    try:
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        yield drafts
        for path in filter(os.path.lexists, paths[:-1]):
            shutil.copy2(path, _scratch(path, "old"), follow_symlinks=False)
        _swap(paths)
    except OSError as error:
        raise RunError(
            f"cannot write to {paths[0].parent}: {error.strerror or error}. Earlier files are intact. "
            "Free some space or fix the folder, then run the same command."
        ) from None
    finally:
        for scratch in [*drafts, *(_scratch(path, "old") for path in paths[:-1])]:
            with contextlib.suppress(OSError):
                scratch.unlink()


def scratch_of(path: Path) -> str | None:
    """Return the name of the file that `replacing` was working on when a kill left this one behind."""
    match = _SCRATCH.fullmatch(path.name)
    return match["name"] if match else None


def _scratch(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}.{suffix}")


def _replace(source: Path, target: Path) -> None:
    """Rename a file, with patience: Windows refuses while a virus scanner or a sync client has either file open."""
    for pause in _PAUSES:
        with contextlib.suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def _swap(paths: tuple[Path, ...]) -> None:
    """Move each draft into its place, and put the earlier files back if that fails or is interrupted."""
    try:
        for path in paths:
            _replace(_scratch(path, "part"), path)
    except OSError as error:
        left_new = ", ".join(each.name for each in _put_back(paths))
        state = f"Only {left_new} changed" if left_new else "Earlier files are intact"
        raise RunError(
            f"cannot replace {path}: {error.strerror or error}. {state}. "
            "Close any program that has it open, then run the same command."
        ) from None
    except KeyboardInterrupt:
        if _scratch(paths[-1], "part").exists():
            _put_back(paths)
        raise


def _put_back(paths: tuple[Path, ...]) -> list[Path]:
    """Undo the replacements made so far, and return the files for which that failed."""
    failed = []
    for path in paths[:-1]:
        if _scratch(path, "part").exists():
            break
        try:
            if os.path.lexists(earlier := _scratch(path, "old")):
                _replace(earlier, path)
            else:
                path.unlink()
        except OSError:
            failed.append(path)
    return failed


class Provenance(enum.Enum):
    """Who last wrote a file, as far as its receipt can tell."""

    ABSENT = enum.auto()
    OURS = enum.auto()  # just as biasvar wrote it
    EDITED = enum.auto()  # written by biasvar, and changed since
    FOREIGN = enum.auto()  # without a receipt: a user's own, or from release 1.0


class OutputFiles:
    """The output files of one folder, by names such as "figures/tradeoff.png"."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def origin(self, name: str) -> Provenance:
        """Return who last wrote the file of this name."""
        path = self.folder / name
        if not os.path.lexists(path):
            return Provenance.ABSENT
        try:
            if receipt := self._receipt(name):
                return Provenance.OURS if _file_digest(path) in receipt else Provenance.EDITED
        except OSError:  # what cannot be read cannot be shown to be ours
            pass
        return Provenance.FOREIGN

    def contradicts(self, name: str, content: bytes) -> bool:
        """Return whether this name has a receipt that does not vouch for this content."""
        receipt = self._receipt(name)
        return bool(receipt) and _digest(content) not in receipt

    def require_room(self, names: Iterable[str]) -> None:
        """Refuse a file where a folder must go, and the reverse. Not even --overwrite mends these."""
        for name in names:
            path = self.folder / name
            if os.path.isdir(path):  # noqa: PTH112, since Path's own methods raise on some errors
                raise InputError(f"{path} is a folder, but biasvar writes a file there. Move or rename it.")
            for parent in (self.folder, path.parent, self.folder / RECEIPTS):
                if os.path.lexists(parent) and not os.path.isdir(parent):  # noqa: PTH112
                    raise InputError(
                        f"{parent} is a file, but biasvar needs a folder there. Move it, or use another folder."
                    )

    def clashes(self, names: Iterable[str]) -> list[str]:
        """Return the names under which a user's own or edited file lies."""
        return [name for name in names if self.origin(name) in (Provenance.EDITED, Provenance.FOREIGN)]

    def refusal(self, clashes: list[str]) -> str:
        """Return the message that refuses to replace these files."""
        them = "it" if len(clashes) == 1 else "them"
        return (
            f"{self.folder} holds {', '.join(clashes)}, which biasvar did not write, or which changed since "
            "(or release 1.0 wrote, which kept no checksums). "
            f"Move {them}, use another folder, or replace {them} with --overwrite."
        )

    def check(self, names: Iterable[str], overwrite: bool) -> None:
        """Refuse now whatever would stop `write` later."""
        names = list(names)
        self.require_room(names)
        if not overwrite and (clashes := self.clashes(names)):
            raise InputError(self.refusal(clashes))

    def holds(self, name: str, content: bytes) -> bool:
        """Return whether this is what was last written under this name."""
        receipt = self._receipt(name)
        return receipt[0] == _digest(content) if receipt else self._is_on_disk(name, content)

    def write(self, contents: Mapping[str, bytes], overwrite: bool) -> list[Path]:
        """Write all of these files or none. `overwrite` lets them replace users' files."""
        self.require_room(contents)
        changing = [name for name, content in contents.items() if not self._is_on_disk(name, content)]
        self.check(changing, overwrite)
        origins = {name: self.origin(name) for name in changing}
        files = {}
        for name, content in contents.items():
            # Receipts go first and vouch for both versions, so that a kill at any point disowns neither.
            earlier = [_file_digest(self.folder / name)] if origins.get(name) is Provenance.OURS else []
            files[self._receipt_path(name)] = "\n".join([_digest(content), *earlier, ""]).encode()
        files |= {self.folder / name: contents[name] for name in changing}
        with replacing(*files) as drafts:
            for draft, content in zip(drafts, files.values(), strict=True):
                with draft.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
        return [self.folder / name for name in contents]

    def retire(self, names: Iterable[str], suspect_foreign: bool = False) -> None:
        """Remove biasvar's own outdated files, and warn of those that must stay.

        With `suspect_foreign`, files without a receipt are named in the warning too.
        """
        origins = {name: self.origin(name) for name in names}
        outdated = [Provenance.EDITED, *([Provenance.FOREIGN] if suspect_foreign else [])]
        staying = [name for name, origin in origins.items() if origin in outdated]
        for name, origin in origins.items():
            if origin is Provenance.OURS:
                try:
                    (self.folder / name).unlink()
                    self._receipt_path(name).unlink(missing_ok=True)
                except OSError:
                    staying.append(name)
        if staying:
            warnings.warn(
                f"{self.folder} still shows an earlier result in {', '.join(staying)}: "
                "a file that may have been edited, or is in use, is not removed",
                BiasvarWarning,
                stacklevel=2,
            )

    def keep_copy(self, name: str, why: str) -> None:
        """Copy this file into a new subfolder, and say so."""
        places = (self.folder / f"earlier-{number}" for number in itertools.count(1))
        place = next(each for each in places if not os.path.lexists(each))
        try:
            place.mkdir()
            shutil.copy2(self.folder / name, place / name)
        except OSError as error:
            raise RunError(
                f"cannot keep a copy of {name} in {place}: {error.strerror or error}. "
                "Free some space or fix the folder, then run the same command."
            ) from None
        warnings.warn(f"{place} keeps the earlier {name}, since {why}", BiasvarWarning, stacklevel=2)

    def _is_on_disk(self, name: str, content: bytes) -> bool:
        try:
            return _file_digest(self.folder / name) == _digest(content)
        except OSError:
            return False

    def _receipt_path(self, name: str) -> Path:
        return self.folder / RECEIPTS / f"{name.replace('/', '.')}.sha256"

    def _receipt(self, name: str) -> list[str]:
        """Return the digests that biasvar vouches for under this name, with the latest first."""
        try:
            return re.findall("[0-9a-f]{64}", self._receipt_path(name).read_text(encoding="latin-1"))
        except OSError:
            return []


def for_excel(csv: bytes) -> bytes:
    """Return a CSV file's content with the byte-order mark without which Excel shows ± as Â±.

    Plain ASCII is left without the mark, since some other readers take it for part of the first column's name.
    """
    return csv if csv.isascii() else codecs.BOM_UTF8 + csv


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
