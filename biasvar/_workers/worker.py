"""The worker's side of a task: it computes under the same settings as the thread that started the run."""

import contextlib
import os
import signal
import sys
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from biasvar import _pickling
from biasvar._functions import exits_as_errors
from biasvar._workers.thread_limits import single_threaded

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
