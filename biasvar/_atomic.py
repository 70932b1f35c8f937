"""Replacing files so that a reader sees the old one or the new one, never a part."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from biasvar._errors import RunError

_SCRATCH = re.compile(r"\.(?P<name>.+)\.\d+\.(part|old)")
_PAUSES = (0.05, 0.1, 0.25, 0.5, 1, 3)  # seconds between attempts to replace a file


@contextlib.contextmanager
def replacing(*paths: Path) -> Iterator[list[Path]]:
    """Paths to write to beside the real ones. Afterwards all the real ones are replaced, or none is.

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
    """The name of the file that `replacing` was working on when a kill left this one behind."""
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
