"""Trusting a worker in another process only once it has reproduced the caller's numbers.

A pickle cannot carry everything: an environment variable, a file or a setting inside a library may differ on a
worker, and a generator that the code keeps between calls would repeat its numbers on each. So the caller and every
worker run the same short trial. If they disagree, or the code cannot be sent, the run goes on in the caller's process.
"""

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from biasvar._errors import BiasvarWarning
from biasvar._workers.pools import Pool
from biasvar._workers.worker import Task, Unfaithful, timed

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
