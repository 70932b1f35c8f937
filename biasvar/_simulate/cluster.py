"""A pool of workers on a Dask cluster, which `scheduler=` chooses. Dask is imported only then."""

import asyncio
import contextlib
import itertools
import logging
import math
import time
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from typing import Any

import cloudpickle

from biasvar._errors import BiasvarWarning, InputError, RunError
from biasvar._simulate.plan import CellPlan
from biasvar._simulate.workers import Packed, Pool, Task, pack
from biasvar._version import NUMBERS_VERSION, __version__

CONNECT_SECONDS = 5
SURVEY_SECONDS = 1
# A nanny restarts a worker within this time, which is not worth a warning.
DESERTED_SECONDS = 3
# A long queue may hold this much in results, and as much again in designs.
QUEUE_BYTES = 250_000_000
MAX_TASKS_PER_THREAD = 200
# Tasks last this long for each worker thread, so the client gets some 20 results a second from a cluster of any size.
TASK_SECONDS_PER_THREAD = 0.05


@contextlib.contextmanager
def _client_of(scheduler: Any) -> Iterator[Any]:
    """Yield a client for the scheduler. The user's own client or cluster stays open afterwards."""
    try:
        import distributed
    except ImportError:
        raise InputError("a scheduler needs Dask. Install it with: pip install distributed") from None
    if hasattr(scheduler, "submit") and hasattr(scheduler, "nthreads"):
        yield scheduler
        return
    if isinstance(scheduler, str):
        client = _connect(distributed, scheduler)
    elif hasattr(scheduler, "scheduler_address"):
        client = _join(distributed, scheduler)
    else:
        raise InputError(
            f"scheduler is of type {type(scheduler).__name__}. Give a Dask scheduler's address, a cluster or a client."
        )
    try:
        yield client
    finally:
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        client.close(timeout=2)


def _join(distributed: Any, cluster: Any) -> Any:
    try:
        return distributed.Client(cluster, set_as_default=False)
    except (OSError, RuntimeError) as error:
        raise RunError(f"cannot use the Dask cluster ({error}). Give one that is running.") from None


def _connect(distributed: Any, address: str) -> Any:
    """Return a client for the scheduler at this address, after making sure that a scheduler answers there."""

    async def greet() -> str:
        security = distributed.Security().get_connection_args("client")
        async with distributed.rpc(address, connection_args=security) as peer:
            return str((await asyncio.wait_for(peer.identity(), CONNECT_SECONDS))["type"])

    try:
        # A client would wait for ever on a port that accepts and says nothing. A notebook's thread has its own loop.
        with ThreadPoolExecutor(1) as thread:
            if (role := thread.submit(asyncio.run, greet()).result()) != "Scheduler":
                raise ValueError(f"it is a {role}")
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # another service's answer may break Dask's parser in any way
        raise RunError(
            f"cannot reach a Dask scheduler at {address} ({str(error) or 'no answer'}). "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from None


class Cluster(Pool):
    """The workers of a Dask scheduler, given by its address, a cluster object or a client. They may come and go."""

    tasks_per_worker = 2

    def __init__(self, scheduler: Any) -> None:
        self._futures: dict[Any, Any] = {}  # Dask's future, by the local one that fetches its result
        self._order = itertools.count()
        self._remote = _remote_function()
        self._task_seconds: deque[float] = deque(maxlen=20)  # of the latest tasks
        self._largest_result = self._largest_cell = 1  # in bytes
        self._last_had_workers = -math.inf
        self._said_waiting = False
        with contextlib.ExitStack() as stack:
            self._client = stack.enter_context(_client_of(scheduler))
            self._survey()
            self._connection = stack.pop_all()
        # An adaptive cluster asks for a thread for each target duration of queued work. Two let it double.
        self._queue_seconds = 2 * _target_duration()

    @property
    def task_seconds(self) -> float:
        return max(super().task_seconds, TASK_SECONDS_PER_THREAD * self.workers)

    @property
    def capacity(self) -> int:
        if not self._task_seconds:
            return super().capacity
        per_thread = math.ceil(self._queue_seconds / max(fmean(self._task_seconds), 1e-6))
        wanted = self.workers * min(per_thread, MAX_TASKS_PER_THREAD)
        return max(super().capacity, min(wanted, QUEUE_BYTES // self._largest_result))

    @property
    def cell_capacity(self) -> int:
        return max(super().capacity, QUEUE_BYTES // self._largest_cell)

    def _survey(self) -> None:
        """Count the workers' threads, and say so once whenever there are none."""
        self._surveyed = time.monotonic()
        try:
            if self._client.status != "running":
                raise OSError(f"the client is {self._client.status}")
            threads = sum(self._client.nthreads().values())
        except OSError as error:
            raise _scheduler_lost(error) from None
        self.workers = max(threads, 1)
        if threads:
            self._last_had_workers, self._said_waiting = self._surveyed, False
        elif not self._said_waiting and self._surveyed - self._last_had_workers > DESERTED_SECONDS:
            self._said_waiting = True
            message = "the Dask scheduler has no workers yet; waiting for one"
            if math.isfinite(self._last_had_workers):
                message = (
                    "every Dask worker is gone; waiting for new ones. If none are due, see their logs and start "
                    "some, or interrupt the run."
                )
            warnings.warn(message, BiasvarWarning, stacklevel=2)

    def share(self, cell: CellPlan) -> Any:
        token, payload = pack(cell)
        self._largest_cell = max(self._largest_cell, len(payload))
        # As a task, not scattered: the scheduler can then hand it out again when a worker is lost.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(tuple, [token, payload], pure=False)

    def submit(self, task: Task, handle: Any, *arguments: Any) -> Any:
        # Pickled, so that Dask does not search the arguments for its own keys.
        call = cloudpickle.dumps((task, arguments))
        # Blocks are merged in order, so an early one that is handed out again must not go to the back.
        future = self._client.submit(self._remote, handle, call, pure=False, priority=-next(self._order))
        # Fetched in the background: if its worker goes first, fetching lasts until another has redone the task.
        fetch = self._client.gather(future, asynchronous=True)
        fetching = asyncio.run_coroutine_threadsafe(fetch, self._client.loop.asyncio_loop)
        self._futures[fetching] = future
        return fetching

    def wait(self, futures: Collection[Any], timeout: float) -> Collection[Any]:
        if time.monotonic() - self._surveyed > SURVEY_SECONDS:
            self._survey()
        return super().wait(futures, timeout)

    def result(self, future: Any) -> tuple[Any, float]:
        from distributed import CancelledError, KilledWorker

        try:
            answer = future.result()
        except KilledWorker:
            raise RunError(
                "a block killed every Dask worker that tried it: it runs out of memory, or an estimator crashes. "
                "See the workers' logs, then run the same command."
            ) from None
        except ImportError as error:
            raise RunError(
                f"a Dask worker cannot run this study ({error}). Install the same version on every worker, of "
                "biasvar and of the packages that your models use."
            ) from None
        except (CancelledError, OSError) as error:
            raise _scheduler_lost(error) from None
        finally:
            self._futures.pop(future).release()
        value, seconds = cloudpickle.loads(answer)
        # A worker may come and go between surveys.
        self._last_had_workers, self._said_waiting = time.monotonic(), False
        self._task_seconds.append(seconds)
        self._largest_result = max(self._largest_result, len(answer))
        return value, seconds

    def close(self) -> None:
        with self._connection:
            for future in self._futures.values():
                future.release()  # which ends its fetch too


def _scheduler_lost(error: BaseException) -> RunError:
    return RunError(f"lost the Dask scheduler ({error}). Restart it, and run the same command.")


def _target_duration() -> float:
    import dask.config
    from dask.utils import parse_timedelta

    return float(parse_timedelta(dask.config.get("distributed.adaptive.target-duration")))


def _remote_function() -> Callable[[Packed, bytes], bytes]:
    """Return the function that Dask runs. Being local, it is sent by value, so the scheduler needs no biasvar."""
    wanted = f"{__version__} (numbers {NUMBERS_VERSION})"

    def biasvar_task(packed: Packed, call: bytes) -> bytes:
        from distributed import get_worker

        from biasvar import _version

        if (found := f"{_version.__version__} (numbers {_version.NUMBERS_VERSION})") != wanted:
            raise ImportError(f"{get_worker().address} has biasvar {found}, not {wanted}")
        from biasvar._simulate.workers import run_packed

        task, arguments = cloudpickle.loads(call)
        return cloudpickle.dumps(run_packed(task, packed, *arguments))

    return biasvar_task
