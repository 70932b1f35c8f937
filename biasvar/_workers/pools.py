"""Where tasks run: in this thread, in threads, or in processes. Every pool gives the same bits."""

import concurrent.futures
import multiprocessing.resource_tracker
import os
import signal
from collections.abc import Collection
from concurrent.futures import Future
from typing import Any

import loky

from biasvar._errors import RunError
from biasvar._workers.worker import (
    Task,
    Unfaithful,
    follow_parent,
    pack,
    run_packed,
    run_shared,
    timed,
    with_settings,
)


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
