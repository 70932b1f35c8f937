"""What biasvar raises and warns with."""

import contextlib
import threading
import warnings
from collections.abc import Iterator


class InputError(ValueError):
    """A config, a table, an argument or a stored result cannot be used. The message gives cause and fix."""


class RunError(RuntimeError):
    """A run could not finish. Work that was checkpointed is kept."""


class BiasvarWarning(UserWarning):
    """The run goes on, but its numbers need care."""

    # Its parts, if it is about one estimator, from which a summary words it with the study's labels.
    source: dict[str, str | int] | None = None


class SettingError(InputError):
    """A fault in one config key. The config layer adds the file and the line."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


class GridEdgeWarning(BiasvarWarning):
    """A tuned estimator often chose an end of its grid."""


class _WarningSettings:
    """The caller's settings of `warnings`, saved by the first call to begin and restored by the last to end.

    `warnings.catch_warnings`, which biasvar and its libraries use, changes the whole process. Where two threads
    leave it in another order than they entered, the second puts back what the first had set, for good.
    """

    def __init__(self) -> None:
        self._lock, self._calls, self._saved = threading.Lock(), 0, contextlib.ExitStack()

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        with self._lock:
            if not self._calls:
                self._saved.enter_context(warnings.catch_warnings())
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                if not self._calls:
                    self._saved.close()


warning_settings_kept = _WarningSettings().kept
