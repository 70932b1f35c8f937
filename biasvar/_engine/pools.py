"""Where tasks run: in this thread, in threads, or in processes. Every pool gives the same bits."""

import concurrent.futures
import functools
import os
import signal
import sys
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import Any

import cloudpickle
from joblib.externals import loky
from threadpoolctl import ThreadpoolController

from biasvar._errors import RunError

# Called with the shared object first.
Task = Callable[..., Any]


class Pool:
    """Runs tasks at once in the caller's thread; the other pools override that."""

    workers = 1

    @property
    def capacity(self) -> int:
        """Tasks in flight: enough that no worker waits for its next one."""
        return 1 if type(self) is Pool else 2 * self.workers

    def share(self, item: Any) -> Any:
        """A handle by which tasks get `item` without its being packed for each."""
        return item

    def submit(self, task: Task, handle: Any, *arguments: Any) -> Any:
        future: Future[Any] = Future()
        future.set_result(timed(task, handle, *arguments))
        return future

    def wait(self, futures: Collection[Any], timeout: float) -> Collection[Any]:
        return concurrent.futures.wait(futures, timeout, concurrent.futures.FIRST_COMPLETED).done

    def result(self, future: Any) -> tuple[Any, float]:
        """The task's value, and the seconds that it took."""
        value, seconds = future.result()
        return value, seconds

    def close(self) -> None:
        """Stop at once, dropping unfinished tasks."""


class Threads(Pool):
    """Start at once, and suit blocks that spend their time inside NumPy."""

    def __init__(self, workers: int) -> None:
        self.workers, self._executor = workers, concurrent.futures.ThreadPoolExecutor(workers)

    def submit(self, task: Task, handle: Any, *arguments: Any) -> Any:
        return self._executor.submit(timed, task, handle, *arguments)

    def close(self) -> None:
        self._executor.shutdown(wait=True, cancel_futures=True)


class Processes(Pool):
    """joblib's worker processes, for work that holds the interpreter's lock or runs outside code."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._executor = loky.ProcessPoolExecutor(
            workers, initializer=_follow_parent, initargs=(os.getpid(),)
        )

    def share(self, item: Any) -> Any:
        return pack(item)

    def submit(self, task: Task, handle: Any, *arguments: Any) -> Any:
        try:
            return self._executor.submit(run_packed, task, handle, *arguments)
        except loky.BrokenProcessPool as error:
            raise _worker_died(error) from None

    def result(self, future: Any) -> tuple[Any, float]:
        try:
            return super().result(future)
        except loky.BrokenProcessPool as error:
            raise _worker_died(error) from None

    def close(self) -> None:
        self._executor.shutdown(wait=True, kill_workers=True)


def _worker_died(error: Exception) -> RunError:
    return RunError(
        f"a worker process died ({type(error).__name__}): it was killed, ran out of memory, or an estimator "
        "crashed it. Run the same command to continue; -j 1 needs less memory."
    )


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and die with it: a killed parent would orphan its workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def timed(task: Task, *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return task(*arguments), time.perf_counter() - start


def pack(item: Any) -> tuple[str, bytes]:
    return uuid.uuid4().hex, cloudpickle.dumps(item)


_unpacked: OrderedDict[str, Any] = OrderedDict()
_unpacking = threading.Lock()


def run_packed(task: Task, packed: tuple[str, bytes], *arguments: Any) -> tuple[Any, float]:
    """The worker's side of a task. It keeps the last few cells, with whatever they have cached."""
    token, payload = packed
    with _unpacking:
        if token not in _unpacked:
            _unpacked[token] = cloudpickle.loads(payload)
            while len(_unpacked) > 4:
                _unpacked.popitem(last=False)
        item = _unpacked[token]
    with single_threaded:
        return timed(task, item, *arguments)


class _SingleThreaded:
    """Holds BLAS and OpenMP to one thread, on which the bits depend, until the last user has left."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._limiters: dict[ThreadpoolController, Any] = {}

    def __enter__(self) -> None:
        with self._lock:
            if (controller := _controller(len(sys.modules))) not in self._limiters:
                self._limiters[controller] = controller.limit(limits=1)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            while self._limiters and not self._users:
                self._limiters.popitem()[1].restore_original_limits()


@functools.lru_cache(maxsize=1)
def _controller(modules_loaded: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so it is repeated only after new imports."""
    return ThreadpoolController()


single_threaded = _SingleThreaded()
