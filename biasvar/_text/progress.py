"""Showing that a long run is alive: a bar in a terminal or a notebook, or else lines in the log.

A bar shows the fits done. Before any can be counted, it shows how many cells have been planned.
"""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

QUIET_SECONDS = 2.0
REDRAW_SECONDS = 0.25

T = TypeVar("T")
# Called with a line of text, the cells done, and the cells in all.
Display = Callable[[str, int, int], None]

_display = ContextVar[Display | None]("display", default=None)

log = logging.getLogger("biasvar")


def announced(cells: Sequence[T], done: str) -> Iterator[T]:
    """Yield the cells. While they take long, lines such as "planning: 300 of 900 cells ready" go to the log."""
    due = time.monotonic() + QUIET_SECONDS
    for number, cell in enumerate(cells):
        if (now := time.monotonic()) >= due:
            text, due = f"planning: {number:,} of {len(cells):,} cells {done}", now + QUIET_SECONDS
            if display := _display.get():
                display(text, number, len(cells))
            else:
                log.info(text)
        yield cell


@contextlib.contextmanager
def _shown_by(display: Display) -> Iterator[None]:
    """Send those lines to a progress bar instead of the log."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


@contextlib.contextmanager
def terminal_progress(quiet: bool) -> Iterator[Callable[[int, int], None] | None]:
    """Yield what to call with the fits done and the fits planned, or None if there is no terminal to draw on."""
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

        with _shown_by(
            lambda text, done, total: bar.update(task, completed=done, total=total, description=text)
        ):
            yield advance


@contextlib.contextmanager
def notebook_progress() -> Iterator[Callable[[int, int], None] | None]:
    """Yield what to call with the fits done and the fits planned, or None outside a notebook."""
    # A kernel has imported IPython already, and a script should not have to.
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        yield None
        return
    bar = _NotebookBar()
    try:
        with _shown_by(bar.draw):
            yield bar.advance
    finally:
        bar.remove()


class _NotebookBar:
    """A bar in plain HTML, which needs no widgets. It appears only once a run turns out to be long."""

    def __init__(self) -> None:
        self._next_drawing = time.monotonic() + QUIET_SECONDS
        self._output: Any = None

    def advance(self, done: int, total: int) -> None:
        is_last = done == total and self._output is not None
        if time.monotonic() < self._next_drawing and not is_last:
            return
        self.draw(f"simulating: {100 * done // total}%" if done < total else "finishing", done, total)

    def draw(self, text: str, done: int, total: int) -> None:
        from IPython.display import display

        self._next_drawing = time.monotonic() + REDRAW_SECONDS
        forms = {
            "text/plain": text,
            "text/html": f'<progress value="{done}" max="{total}"></progress> {text}',
        }
        if self._output is None:
            self._output = display(forms, raw=True, display_id=True)
        else:
            self._output.update(forms, raw=True)

    def remove(self) -> None:
        if self._output is not None:
            self._output.update({"text/plain": "", "text/html": ""}, raw=True)
