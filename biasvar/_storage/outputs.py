"""Writing into a folder that may hold users' files. Every output of every command goes through here.

A receipt records the digest of each file written, so that later commands replace or remove only what biasvar
wrote and nobody has edited since. With one receipt a file, commands that write different files need no lock.
"""

import codecs
import enum
import hashlib
import itertools
import os
import re
import shutil
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

from biasvar._atomic import replacing
from biasvar._errors import BiasvarWarning, InputError, RunError

RESULT, RECEIPTS = "result.nc", ".biasvar"


class Provenance(enum.Enum):
    ABSENT = enum.auto()
    OURS = enum.auto()  # just as biasvar wrote it
    EDITED = enum.auto()  # written by biasvar, and changed since
    FOREIGN = enum.auto()  # without a receipt: a user's own, or from release 1.0


class Outputs:
    """The output files of one folder, by names such as "figures/tradeoff.png"."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def origin(self, name: str) -> Provenance:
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
        """Those of these names under which a user's own or edited file lies."""
        return [name for name in names if self.origin(name) in (Provenance.EDITED, Provenance.FOREIGN)]

    def refusal(self, clashes: list[str]) -> str:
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
        """Whether this is what was last written under this name."""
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
