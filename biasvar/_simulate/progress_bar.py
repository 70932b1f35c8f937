"""A progress bar in a notebook, for a run that turns out to be long."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from biasvar._heartbeat import shown_by

QUIET_SECONDS = 2.0
REDRAW_SECONDS = 0.25


@contextlib.contextmanager
def notebook_progress() -> Iterator[Callable[[int, int], None] | None]:
    """What to call with the fits done and the fits planned. Outside a notebook it is None."""
    # A kernel has imported IPython already, and a script should not have to.
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        yield None
        return
    bar = _Bar()
    try:
        with shown_by(bar.draw):
            yield bar.advance
    finally:
        bar.remove()


class _Bar:
    """Plain HTML, which every notebook shows without widgets."""

    def __init__(self) -> None:
        self._next_drawing = time.monotonic() + QUIET_SECONDS
        self._output: Any = None

    def advance(self, done: int, total: int) -> None:
        is_last_word = done == total and self._output is not None
        if time.monotonic() < self._next_drawing and not is_last_word:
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
