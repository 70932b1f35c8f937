"""Where tasks run: in this thread, in threads, or in processes. Every pool gives the same bits."""

import concurrent.futures
import contextlib
import multiprocessing.resource_tracker
import os
import signal
import sys
import threading
import time
import uuid
import warnings
from collections import OrderedDict
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import loky
import numpy as np

from biasvar._errors import BiasvarWarning, RunError
from biasvar._simulate.threads import single_threaded
from biasvar._user_code import pickling as _pickling
from biasvar._user_code.functions import exits_as_errors

# The worker's side of a task: it computes under the same settings as the thread that started the run.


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
    return Shared(item=item, sklearn_changes=_sklearn_changes())


def _sklearn_changes() -> dict[str, Any]:
    """What `sklearn.set_config` has changed in this thread. With no change, workers need not import it."""
    if (sklearn := sys.modules.get("sklearn")) is None:
        return {}
    with ThreadPoolExecutor(1) as new_thread:  # which starts from the defaults
        defaults = new_thread.submit(sklearn.get_config).result()
    return {key: value for key, value in sklearn.get_config().items() if value != defaults[key]}


def timed(task: Task, *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return task(*arguments), time.perf_counter() - start


def run_shared(task: Task, shared: Shared, *arguments: Any) -> tuple[Any, float]:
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
    """Runs tasks at once in the caller's thread; the other pools override that."""

    workers = 1

    @property
    def task_seconds(self) -> float:
        """Long enough to hide a task's overhead, short enough to checkpoint and to stop promptly."""
        return 0.2

    @property
    def capacity(self) -> int:
        """Tasks in flight: enough that no worker waits for its next one."""
        return 1 if type(self) is Pool else 2 * self.workers

    @property
    def cell_capacity(self) -> int:
        """Cells under way, each with its shared object."""
        return self.capacity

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


# Trusting a worker in another process only once it has reproduced the caller's numbers.
#
# A pickle cannot carry everything: an environment variable, a file or a setting inside a library may differ on a
# worker, and a generator that the code keeps between calls would repeat its numbers on each. So the caller and every
# worker run the same short trial. If they disagree, or the code cannot be sent, the run stays in the caller's process.


# From a shared object to some of its numbers, in nested dicts and lists, under the names of what they test.
Trial = Callable[[Any], dict[str, Any]]


class Verified(Pool):
    """A pool that hands its tasks to another pool, until one of that pool's workers fails a trial."""

    def __init__(self, remote: Pool, trial: Trial) -> None:
        self._remote, self._trial = remote, trial
        self._pool = remote  # where new tasks go
        # The task, the object and the arguments of each remote future, in case it must be run again here.
        self._sent: dict[Any, tuple[Any, ...]] = {}
        self.workers = remote.workers

    @property
    def task_seconds(self) -> float:
        return self._pool.task_seconds

    @property
    def capacity(self) -> int:
        return self._pool.capacity

    @property
    def cell_capacity(self) -> int:
        return self._pool.cell_capacity

    def share(self, item: Any) -> tuple[Any, Any]:
        if self._pool is self._remote:
            try:
                # The trial comes before the pickle, so that any state that it changes makes the workers disagree.
                return item, self._remote.share(_OnTrial(item, self._trial, self._trial(item)))
            except Unfaithful as reason:
                self._stay_here(reason)
        return item, None

    def submit(self, task: Task, handle: Any, *arguments: Any) -> Any:
        item, remote_handle = handle
        if self._pool is not self._remote:
            return self._pool.submit(task, item, *arguments)
        future = self._remote.submit(_after_trial, remote_handle, task, *arguments)
        self._sent[future] = task, item, *arguments
        return future

    def wait(self, futures: Collection[Any], timeout: float) -> Collection[Any]:
        done = (self._remote if self._sent else self._pool).wait(futures, timeout)
        self.workers = self._pool.workers  # a cluster's may come and go
        return done

    def result(self, future: Any) -> tuple[Any, float]:
        if (call := self._sent.pop(future, None)) is None:
            return super().result(future)
        try:
            return self._remote.result(future)
        except Unfaithful as reason:
            self._stay_here(reason)
            return timed(*call)

    def close(self) -> None:
        self._remote.close()

    def _stay_here(self, reason: Unfaithful) -> None:
        if self._pool is self._remote:
            self._pool = Pool()
            warnings.warn(
                f"{reason}, so the run stays in this process, on one core", BiasvarWarning, stacklevel=1
            )


@dataclass
class _OnTrial:
    """A shared object on a worker, with the caller's numbers for its trial."""

    item: Any
    trial: Trial
    expected: dict[str, Any]
    differing: list[str] | None = None  # None until this worker has run the trial


def _after_trial(shared: _OnTrial, task: Task, *arguments: Any) -> Any:
    """Run a task on a worker, unless that worker's trial disagrees with the caller's."""
    if shared.differing is None:
        try:
            found = shared.trial(shared.item)
        except Exception as error:
            raise Unfaithful(f"your code fails on a worker ({error})") from None
        shared.differing = [name for name in found if not _agree(found[name], shared.expected[name])]
    if shared.differing:
        raise Unfaithful(
            f"{', '.join(shared.differing)}: a worker gets other numbers than this process (the code has an "
            "unseeded generator, keeps state between calls, or depends on something that workers lack)"
        )
    return task(shared.item, *arguments)


def _agree(found: Any, expected: Any) -> bool:
    """Return whether two trials have the same numbers, up to the rounding of another kind of processor."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return found.keys() == expected.keys() and all(_agree(found[key], expected[key]) for key in found)
    if isinstance(found, list | tuple) and isinstance(expected, list | tuple):
        return len(found) == len(expected) and all(map(_agree, found, expected))
    found, expected = np.asarray(found), np.asarray(expected)
    if found.dtype.kind not in "biuf" or expected.dtype.kind not in "biuf":
        return found.dtype.kind == expected.dtype.kind  # an error's text may name the machine's own files
    scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
    return found.shape == expected.shape and np.allclose(
        found, expected, 0, 1e-6 * scale + 1e-12, equal_nan=True
    )
