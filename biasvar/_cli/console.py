"""The terminal: results go to standard output, and progress and warnings to standard error."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from biasvar._errors import BiasvarWarning
from biasvar._heartbeat import shown_by
from biasvar._text.escaping import printable


def say(lines: Iterable[str]) -> None:
    print(printable("\n".join(lines)), flush=True)


def _tell(text: str) -> None:
    print(printable(text), file=sys.stderr)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _tell(record.getMessage())


@contextlib.contextmanager
def notices(quiet: bool) -> Iterator[None]:
    """Warnings as plain lines, and unless quiet the log as well."""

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


@contextlib.contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[int, int], None] | None]:
    if quiet or not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True, markup=False), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("preparing", total=None)

        def advance(done: int, total: int) -> None:
            bar.update(
                task, completed=done, total=total, description="simulating" if done < total else "saving"
            )

        with shown_by(
            lambda text, done, total: bar.update(task, completed=done, total=total, description=text)
        ):
            yield advance
