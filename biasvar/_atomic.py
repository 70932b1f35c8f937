"""Replacing files so that a reader sees the old one or the new one, never a part."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from biasvar._errors import RunError


@contextlib.contextmanager
def replacing(*paths: Path) -> Iterator[list[Path]]:
    """Paths to write to beside the real ones, which are replaced only after all are written."""
    drafts = [path.with_name(f".{path.name}.{os.getpid()}.part") for path in paths]
    try:
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        yield drafts
        for draft, path in zip(drafts, paths, strict=True):
            draft.replace(path)
    except OSError as error:
        raise RunError(
            f"cannot write to {paths[0].parent}: {error.strerror or error}. Earlier files are intact. "
            "Free some space or fix the folder, then run the same command."
        ) from None
    finally:
        for draft in drafts:
            with contextlib.suppress(OSError):
                draft.unlink()
