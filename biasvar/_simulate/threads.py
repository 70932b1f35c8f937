"""Holding BLAS and OpenMP to one thread, because the bits of a result depend on their number.

Some libraries have one limit for the process (OpenBLAS in NumPy's wheels), and others one for each thread
(MKL, OpenMP). So every thread that computes enters `single_threaded` itself.
"""

import contextlib
import functools
import queue
import sys
import threading
import warnings
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

from biasvar._errors import BiasvarWarning


class _Keeper:
    """A thread that holds the process's limits from the first user's arrival until the last has left.

    No user can do that: threadpoolctl lets only the thread that set a limit lift it, and the first may leave early.
    """

    def __init__(self) -> None:
        self._held: set[ThreadpoolController] = set()
        self._requests: queue.Queue[ThreadpoolController | None] = queue.Queue()
        self._thread = threading.Thread(target=self._serve, name="biasvar thread limits", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with contextlib.ExitStack() as limits:
            for controller in iter(self._requests.get, None):
                try:
                    limits.enter_context(controller.limit(limits=1))
                finally:
                    self._requests.task_done()

    def hold(self, controller: ThreadpoolController) -> None:
        if controller not in self._held:
            self._requests.put(controller)
            self._requests.join()
            self._held.add(controller)

    def release(self) -> None:
        self._requests.put(None)
        self._thread.join()


class _Entries(threading.local):
    """What the current thread must undo on leaving, innermost last."""

    def __init__(self) -> None:
        self.open: list[contextlib.ExitStack] = []


class _SingleThreaded:
    """A context manager that any threads may enter, nested or overlapping."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._keeper: _Keeper | None = None
        self._entries = _Entries()

    def __enter__(self) -> None:
        controller = _controller(len(sys.modules))
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._process_limited(controller))
            stack.enter_context(controller.limit(limits=1))
            if not self._entries.open:
                _warn_if_unlimited(controller)
            self._entries.open.append(stack.pop_all())

    def __exit__(self, *error: object) -> None:
        self._entries.open.pop().close()

    @contextlib.contextmanager
    def _process_limited(self, controller: ThreadpoolController) -> Iterator[None]:
        with self._lock:
            keeper = self._keeper = self._keeper or _Keeper()
            self._users += 1
        try:
            with self._lock:
                keeper.hold(controller)
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._keeper = None
                    keeper.release()


def _warn_if_unlimited(controller: ThreadpoolController) -> None:
    if names := sorted(
        {each["internal_api"] for each in controller.info() if (each["num_threads"] or 1) > 1}
    ):
        warnings.warn(
            f"{', '.join(names)} cannot be held to one thread, so the last bits may differ from another run's. "
            "If another thread has called threadpool_limits, start the run from that thread, or lift its limit.",
            BiasvarWarning,
            stacklevel=1,
        )


@functools.lru_cache(maxsize=1)
def _controller(modules_loaded: int) -> ThreadpoolController:
    """Return the libraries' controller. Finding them is slow, so it is repeated only after new imports."""
    return ThreadpoolController()


single_threaded = _SingleThreaded()
