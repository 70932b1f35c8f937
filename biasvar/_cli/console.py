"""The terminal: results go to standard output, and progress and warnings to standard error."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from biasvar._errors import BiasvarWarning
from biasvar._text.escaping import printable


def say(lines: Iterable[str]) -> None:
    """Print these lines to standard output, with control characters made harmless."""
    print(printable("\n".join(lines)), flush=True)


def _tell(text: str) -> None:
    print(printable(text), file=sys.stderr)


class _Notices(logging.Handler):
    """Prints the log to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        _tell(record.getMessage())


@contextlib.contextmanager
def notices(quiet: bool) -> Iterator[None]:
    """Show warnings as plain lines on standard error, and the log as well unless `quiet`."""

    def show(message: Warning | str, *where: Any, **more: Any) -> None:
        _tell(f"warning: {message}")

    log, handler = logging.getLogger("biasvar"), _Notices()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", BiasvarWarning)
            # These pass between libraries, and a user cannot mend them.
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.showwarning = show
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
