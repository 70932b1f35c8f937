"""Pools of workers: the calling thread, threads or processes. `cluster.py` adds Dask. All give the same bits.

A task is a function whose first argument is shared, which is a cell's plan. A pool sends that once for all of the
cell's tasks, and each task computes under the same settings as the thread that started the run.
"""

import concurrent.futures
import contextlib
import multiprocessing.resource_tracker
import os
import signal
import sys
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import loky

from biasvar._errors import RunError
from biasvar._simulate.threads import single_threaded
from biasvar._user_code import pickling as _pickling
from biasvar._user_code.functions import exits_as_errors

# Called with the shared object first.
Task = Callable[..., Any]
# A token that no other object has, and the object's pickle.
Packed = tuple[str, bytes]

KEPT_CELLS = 4


@dataclass(frozen=True)
class Shared:
    """The object that a cell's tasks share, with the caller's settings of scikit-learn."""

    item: Any
    sklearn_changes: dict[str, Any]


def with_settings(item: Any) -> Shared:
    """Return the object together with the settings that its tasks must run under."""
    return Shared(item=item, sklearn_changes=_sklearn_changes())


def _sklearn_changes() -> dict[str, Any]:
    """Return what `sklearn.set_config` has changed in this thread. With no change, workers need not import it."""
    if (sklearn := sys.modules.get("sklearn")) is None:
        return {}
    with ThreadPoolExecutor(1) as new_thread:  # which starts from the defaults
        defaults = new_thread.submit(sklearn.get_config).result()
    return {key: value for key, value in sklearn.get_config().items() if value != defaults[key]}


def timed(task: Task, *arguments: Any) -> tuple[Any, float]:
    """Call a function, and return its value and the seconds that it took."""
    start = time.perf_counter()
    return task(*arguments), time.perf_counter() - start


def run_shared(task: Task, shared: Shared, *arguments: Any) -> tuple[Any, float]:
    """Run and time a task on a worker, under the caller's settings."""
    with contextlib.ExitStack() as stack:
        if shared.sklearn_changes:
            import sklearn

            stack.enter_context(sklearn.config_context(**shared.sklearn_changes))
        stack.enter_context(single_threaded)
        stack.enter_context(exits_as_errors())
        return timed(task, shared.item, *arguments)


class Unfaithful(Exception):
    """A worker cannot run the code and the state that the caller has. The message says why."""


def pack(shared: Shared) -> Packed:
    """Return the pickle that carries a shared object to other processes, with a token for it."""
    try:
        return uuid.uuid4().hex, _pickling.dumps(shared)
    except Exception as error:
        raise Unfaithful(f"your code, or a module that it uses, cannot be pickled ({error})") from None


def _unpack(payload: bytes) -> Shared:
    try:
        return _pickling.loads(payload)
    except ImportError:  # a cluster lacks a library, which is for the user to install
        raise
    except Exception as error:
        raise Unfaithful(f"a worker cannot load your code ({type(error).__name__}: {error})") from None


_unpacked: OrderedDict[str, Shared] = OrderedDict()
_unpacking = threading.Lock()


def run_packed(task: Task, packed: Packed, *arguments: Any) -> tuple[Any, float]:
    """Run a task in another process. It keeps the last few cells, with whatever they have cached."""
    token, payload = packed
    with _unpacking:
        if token not in _unpacked:
            _unpacked[token] = _unpack(payload)
            while len(_unpacked) > KEPT_CELLS:
                _unpacked.popitem(last=False)
        shared = _unpacked[token]
    return run_shared(task, shared, *arguments)


def follow_parent(pid: int) -> None:
    """Leave Ctrl-C to the parent, and die with it: a killed parent would orphan its workers."""
    import psutil

    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        # Not by os.getppid(), which on Windows goes on naming a parent that has died.
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Pool:
    """The simplest pool, which runs each task at once in the caller's thread. The other pools derive from it."""

    workers = 1

    @property
    def task_seconds(self) -> float:
        """How long a task should take: enough to hide its overhead, and little enough to stop promptly."""
        return 0.2

    @property
    def capacity(self) -> int:
        """How many tasks may be in flight, which is enough that no worker waits for its next one."""
        return 1 if type(self) is Pool else 2 * self.workers

    @property
    def cell_capacity(self) -> int:
        """How many cells may be under way, each with its shared object."""
        return self.capacity

    def share(self, item: Any) -> Any:
        """Return a handle by which tasks get `item` without its being packed for each."""
        return item

    def submit(self, task: Task, handle: Any, *arguments: Any) -> Any:
        """Start `task(item, *arguments)`, and return its future."""
        future: Future[Any] = Future()
        future.set_result(timed(task, handle, *arguments))
        return future

    def wait(self, futures: Collection[Any], timeout: float) -> Collection[Any]:
        """Return the futures that are done, after waiting up to `timeout` seconds for the first."""
        return concurrent.futures.wait(futures, timeout, concurrent.futures.FIRST_COMPLETED).done

    def result(self, future: Any) -> tuple[Any, float]:
        """Return the task's value, and the seconds that it took."""
        value, seconds = future.result()
        return value, seconds

    def close(self) -> None:
        """Stop at once, dropping unfinished tasks."""


class Threads(Pool):
    """Worker threads, which start at once and suit blocks that spend their time inside NumPy."""

    def __init__(self, workers: int) -> None:
        self.workers, self._executor = workers, concurrent.futures.ThreadPoolExecutor(workers)

    def share(self, item: Any) -> Any:
        return with_settings(item)

    def submit(self, task: Task, handle: Any, *arguments: Any) -> Any:
        return self._executor.submit(run_shared, task, handle, *arguments)

    def close(self) -> None:
        self._executor.shutdown(wait=True, cancel_futures=True)


class Processes(Pool):
    """loky's worker processes, for work that holds the interpreter's lock or runs outside code."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._executor = loky.ProcessPoolExecutor(workers, initializer=follow_parent, initargs=(os.getpid(),))
        # In a thread of its own, where Ctrl-C cannot leave a process half started.
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            thread.submit(self._start).result()

    def _start(self) -> None:
        """Start the processes with Ctrl-C blocked, or each would print a traceback before it can ignore that."""
        if hasattr(signal, "pthread_sigmask"):  # Windows has none
            multiprocessing.resource_tracker.ensure_running()  # first, because starting it lifts the block
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        self._executor.submit(int)

    def share(self, item: Any) -> Any:
        return pack(with_settings(item))

    def submit(self, task: Task, handle: Any, *arguments: Any) -> Any:
        try:
            return self._executor.submit(run_packed, task, handle, *arguments)
        except loky.BrokenProcessPool as error:
            raise _worker_died(error) from None

    def result(self, future: Any) -> tuple[Any, float]:
        try:
            return super().result(future)
        except ImportError as error:
            raise Unfaithful(f"a worker cannot load your code ({error})") from None
        except loky.BrokenProcessPool as error:
            raise _worker_died(error) from None

    def close(self) -> None:
        self._executor.shutdown(wait=True, kill_workers=True)


def _worker_died(error: Exception) -> RunError:
    return RunError(
        f"a worker process died ({type(error).__name__}): it was killed, ran out of memory, or an estimator "
        "crashed it. Run the same command to continue; -j 1 needs less memory."
    )
