"""Seeds for outside code, so that each replicate draws its own random numbers and a run can be repeated.

Such code may draw from a `random_state` or from the global generators. Both are seeded, and the caller's global
generators are put back afterwards.
"""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from biasvar._data.streams import fresh_copy, global_generators_kept
from biasvar._estimators.outside import building as models


def seed_of(base: int, replicate: int) -> int:
    """Return a replicate's seed. An odd multiplier gives each its own, far from its neighbours'."""
    return (base + replicate * 2654435761) % 2**32


def seed_globally(seed: int) -> None:
    """Seed NumPy's and Python's global generators. Call it within `global_generators_kept`."""
    np.random.seed(seed)
    random.seed(seed)


def drew_globally_since(seed: int) -> bool:
    """Return whether either global generator has moved since it was given this seed."""
    following = np.random.random(), random.random()
    seed_globally(seed)
    return following != (np.random.random(), random.random())


@contextlib.contextmanager
def seeded_globally(seed: int) -> Iterator[None]:
    """Start NumPy's and Python's global generators from this seed, and restore them afterwards."""
    with global_generators_kept():
        seed_globally(seed)
        yield


class Template:
    """An unfitted model, and those of its parts that want a seed."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._unseeded = [part for part in models.parts(model) if getattr(part, "random_state", 0) is None]

    def fresh(self, seed: int) -> Any:
        """Return a seeded copy. This seeds the global generators too, so call it within `global_generators_kept`."""
        model, unseeded = fresh_copy((self.model, self._unseeded), seed)
        for offset, part in enumerate(unseeded):
            part.random_state = (seed + offset + 1) % 2**32
        seed_globally(seed)
        return model
