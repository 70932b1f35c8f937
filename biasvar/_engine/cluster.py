"""Tasks on a Dask cluster, through its own futures."""

import asyncio
import contextlib
import logging
import time
import warnings
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cloudpickle

from biasvar._engine.pools import Pool, Task, pack, run_packed
from biasvar._errors import BiasvarWarning, InputError, RunError
from biasvar._version import NUMBERS_VERSION, __version__

CONNECT_SECONDS = 5
# How long to go on with no worker left, in which a nanny can restart one.
DESERTED_SECONDS = 10


class Cluster(Pool):
    def __init__(self, scheduler: Any) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError(
                "a scheduler needs Dask. Install biasvar's extra: pip install '.[cluster]', or pip install distributed."
            ) from None
        self._distributed, self._owned = distributed, isinstance(scheduler, str)
        self._client = _connect(distributed, scheduler) if self._owned else scheduler
        self._futures: set[Any] = set()
        self._checked: set[str] = set()
        self._surveyed = self._last_staffed = -float("inf")
        try:
            self._survey()
        except RunError:
            self.close()
            raise
        if not self._checked:
            warnings.warn(
                "the Dask scheduler has no workers yet; waiting for one", BiasvarWarning, stacklevel=2
            )

    def _survey(self) -> None:
        """Count the workers, and check the version of each newcomer."""
        self._surveyed = time.monotonic()
        try:
            if self._client.status != "running":
                raise OSError(f"the client is {self._client.status}")
            threads = self._client.nthreads()
            newcomers = [address for address in threads if address not in self._checked]
            versions = (
                self._client.run(_version_probe(), workers=newcomers, on_error="ignore") if newcomers else {}
            )
        except OSError as error:
            raise RunError(
                f"lost the Dask scheduler ({error}). Restart it, and run the same command."
            ) from None
        for address, version in versions.items():
            if tuple(version) != (__version__, NUMBERS_VERSION):
                raise RunError(
                    f"the worker at {address} has biasvar {version[0]} (numbers {version[1]}), but this is "
                    f"{__version__} (numbers {NUMBERS_VERSION}). Install the same version on every worker."
                )
        self._checked.update(versions)
        self.workers = max(sum(threads.values()), 1)
        if threads:
            self._last_staffed = self._surveyed
        elif self._checked and self._surveyed - self._last_staffed > DESERTED_SECONDS:
            raise RunError(
                "every Dask worker is gone, perhaps killed by a block. See their logs, start new ones, and run "
                "the same command."
            )

    def share(self, item: Any) -> Any:
        # As a task, not scattered: the scheduler can then hand it out again when a worker is lost.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(tuple, list(pack(item)), pure=False)

    def submit(self, task: Task, handle: Any, *arguments: Any) -> Any:
        # Packed, so that Dask does not search the arguments for its own keys.
        future = self._client.submit(
            _run, handle, pack((task, arguments))[1], __version__, NUMBERS_VERSION, pure=False
        )
        self._futures.add(future)
        return future

    def wait(self, futures: Collection[Any], timeout: float) -> Collection[Any]:
        if time.monotonic() - self._surveyed > 1:
            self._survey()
        with self._client.as_current(), contextlib.suppress(TimeoutError, self._distributed.CancelledError):
            self._distributed.wait(list(futures), timeout, return_when="FIRST_COMPLETED")
        return [future for future in futures if future.done()]

    def result(self, future: Any) -> tuple[Any, float]:
        self._futures.discard(future)
        try:
            return super().result(future)
        except self._distributed.KilledWorker:
            raise RunError(
                "a block killed every Dask worker that tried it: it runs out of memory, or an estimator crashes. "
                "See the workers' logs, then run the same command."
            ) from None
        except (self._distributed.CancelledError, OSError) as error:
            raise RunError(
                f"lost the Dask scheduler ({error}). Restart it, and run the same command."
            ) from None
        finally:
            future.release()

    def close(self) -> None:
        for future in self._futures:
            future.release()
        if self._owned:
            logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
            self._client.close(timeout=2)


def _connect(distributed: Any, address: str) -> Any:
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


def _version_probe() -> Any:
    # A local function is sent by value, so it also runs on a worker without biasvar.
    def probe() -> tuple[str, int | None]:
        try:
            from biasvar import _version
        except ImportError:
            return "missing", None
        return _version.__version__, _version.NUMBERS_VERSION

    return probe


def _run(packed: tuple[str, bytes], call: bytes, version: str, numbers: int) -> tuple[Any, float]:
    # A worker that has just joined may get a task before it is surveyed.
    if (version, numbers) != (__version__, NUMBERS_VERSION):
        raise RunError(
            f"a worker has biasvar {__version__}, not {version}. Install the same version on every worker."
        )
    task, arguments = cloudpickle.loads(call)
    return run_packed(task, packed, *arguments)
