"""Reaching a Dask scheduler, from its address, a cluster object or a client."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from biasvar._errors import InputError, RunError

CONNECT_SECONDS = 5


@contextlib.contextmanager
def client_of(scheduler: Any) -> Iterator[Any]:
    """A client for the scheduler. The user's own client or cluster stays open afterwards."""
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
