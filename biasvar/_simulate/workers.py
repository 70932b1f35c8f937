"""Pools of workers: the calling thread, threads or processes. `cluster.py` adds Dask. All give the same bits.

A task is a function of a cell's plan. A pool sends that plan once for all of the cell's tasks, and each task computes
under the same settings as the thread that started the run.

A pickle cannot carry everything to another process: an environment variable, a file or a setting inside a library may
differ there, and a generator that users' code keeps between calls would repeat its numbers on each worker. So the
caller and every such worker run the same short trial. If they disagree, or the code cannot be sent, the pool raises
`Unfaithful`, and the run goes on in the caller's process.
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
import numpy as np

from biasvar._errors import RunError
from biasvar._metrics.accumulators import to_record
from biasvar._simulate.plan import CellPlan
from biasvar._simulate.threads import single_threaded
from biasvar._user_code import pickling
from biasvar._user_code.functions import exits_as_errors

Task = Callable[..., Any]  # called with a cell's plan first
Packed = tuple[str, bytes]  # a token that no other cell has, and the cell's pickle

KEPT_CELLS = 4
# The caller and each worker simulate these again for every cell, so they are few.
COMPARED_REPLICATES = 4


class Unfaithful(Exception):
    """A worker cannot run the code and the state that the caller has. The message says why."""


def timed(task: Task, *arguments: Any) -> tuple[Any, float]:
    """Call a function, and return its value and the seconds that it took."""
    start = time.perf_counter()
    return task(*arguments), time.perf_counter() - start


def local_workers(jobs: int | None) -> int:
    """Return the number of workers that `jobs` asks for. By default it is one for each core."""
    return loky.cpu_count() if jobs in (None, -1) else jobs or 1


class Pool:
    """The simplest pool, which runs each task at once in the caller's thread. The other pools derive from it."""

    workers = 1
    tasks_per_worker = 1  # in flight. With two, no worker waits for its next one.

    @property
    def task_seconds(self) -> float:
        """How long a task should take: enough to hide its overhead, and little enough to stop promptly."""
        return 0.2

    @property
    def capacity(self) -> int:
        """How many tasks may be in flight."""
        return self.tasks_per_worker * self.workers

    @property
    def cell_capacity(self) -> int:
        """How many cells may be under way."""
        return self.capacity

    def share(self, cell: CellPlan) -> Any:
        """Return a handle by which tasks get the plan without its being packed for each."""
        return cell

    def submit(self, task: Task, handle: Any, *arguments: Any) -> Any:
        """Start `task(cell, *arguments)`, and return its future."""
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

    tasks_per_worker = 2

    def __init__(self, workers: int) -> None:
        self.workers, self._executor = workers, ThreadPoolExecutor(workers)

    def share(self, cell: CellPlan) -> Any:
        return _SharedCell(cell, _sklearn_changes())

    def submit(self, task: Task, handle: Any, *arguments: Any) -> Any:
        return self._executor.submit(handle.run, task, *arguments)

    def close(self) -> None:
        self._executor.shutdown(wait=True, cancel_futures=True)


class Processes(Pool):
    """loky's worker processes, for work that holds the interpreter's lock or runs outside code."""

    tasks_per_worker = 2

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._executor = loky.ProcessPoolExecutor(
            workers, initializer=_follow_parent, initargs=(os.getpid(),)
        )
        # In a thread of its own, where Ctrl-C cannot leave a process half started.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(self._start).result()

    def _start(self) -> None:
        """Start the processes with Ctrl-C blocked, or each would print a traceback before it can ignore that."""
        if hasattr(signal, "pthread_sigmask"):  # Windows has none
            multiprocessing.resource_tracker.ensure_running()  # first, because starting it lifts the block
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        self._executor.submit(int)

    def share(self, cell: CellPlan) -> Any:
        return pack(cell)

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


def _follow_parent(pid: int) -> None:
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


@dataclass
class _SharedCell:
    """A cell's plan as a worker holds it."""

    cell: CellPlan
    sklearn_changes: dict[str, Any]  # the caller's settings
    # The caller's numbers for the trial, until this worker has reproduced them.
    expected: dict[str, Any] | None = None

    def run(self, task: Task, *arguments: Any) -> tuple[Any, float]:
        """Run and time a task under the caller's settings, after the trial if that is still due."""
        with contextlib.ExitStack() as stack:
            if self.sklearn_changes:
                import sklearn

                stack.enter_context(sklearn.config_context(**self.sklearn_changes))
            stack.enter_context(single_threaded)
            stack.enter_context(exits_as_errors())
            if expected := self.expected:
                _require_same_trial(self.cell, expected)
                self.expected = None
            return timed(task, self.cell, *arguments)


def _sklearn_changes() -> dict[str, Any]:
    """Return what `sklearn.set_config` has changed in this thread. With no change, workers need not import it."""
    if (sklearn := sys.modules.get("sklearn")) is None:
        return {}
    with ThreadPoolExecutor(1) as new_thread:  # which starts from the defaults
        defaults = new_thread.submit(sklearn.get_config).result()
    return {key: value for key, value in sklearn.get_config().items() if value != defaults[key]}


def pack(cell: CellPlan) -> Packed:
    """Return the pickle that carries a cell to other processes, with a token for it."""
    # The trial comes before the pickle, so that any state that it changes makes the workers disagree.
    shared = _SharedCell(cell, _sklearn_changes(), _trial(cell))
    try:
        return uuid.uuid4().hex, pickling.dumps(shared)
    except Exception as error:
        raise Unfaithful(f"your code, or a module that it uses, cannot be pickled ({error})") from None


def _unpack(payload: bytes) -> _SharedCell:
    try:
        return pickling.loads(payload)
    except ImportError:  # a cluster lacks a library, which is for the user to install
        raise
    except Exception as error:
        raise Unfaithful(f"a worker cannot load your code ({type(error).__name__}: {error})") from None


_unpacked: OrderedDict[str, _SharedCell] = OrderedDict()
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
    return shared.run(task, *arguments)


def _trial(cell: CellPlan) -> dict[str, Any]:
    """Return the totals of the first few replicates, for each estimator whose numbers depend on users' code."""
    return {
        name: to_record(cell.simulate([name], [(0, COMPARED_REPLICATES)])[0][name])
        for name in cell.with_user_code
    }


def _require_same_trial(cell: CellPlan, expected: dict[str, Any]) -> None:
    """Run the trial on a worker, and raise `Unfaithful` unless it gives the caller's numbers."""
    try:
        found = _trial(cell)
    except Exception as error:
        raise Unfaithful(f"your code fails on a worker ({error})") from None
    if differing := [name for name in found if not _agree(found[name], expected[name])]:
        raise Unfaithful(
            f"{', '.join(differing)}: a worker gets other numbers than this process (the code has an "
            "unseeded generator, keeps state between calls, or depends on something that workers lack)"
        )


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
