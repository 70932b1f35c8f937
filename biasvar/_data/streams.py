"""Random streams, each keyed by a seed and a name alone.

So the cells of a sweep and their estimators all see the same random numbers, and no number depends on which worker
draws it. Users' code may draw from the global generators instead, and the helpers here seed those for each call.
"""

import contextlib
import copy
import math
import random
import threading
import zlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from biasvar._schema import Array
from biasvar._user_code.pickling import global_generators

# Enough numbers to make seeding free, few enough to make skipping into a chunk cheap.
CHUNK_NUMBERS = 2**19

T = TypeVar("T")
Draw = Callable[[np.random.Generator, tuple[int, ...]], Array]

# A Dask worker may have several threads, and they would reseed each other's global generators.
_GLOBAL_STATE = threading.RLock()


def generator(seed: int, name: str, *index: int) -> np.random.Generator:
    """Return a new generator for this seed, name and index. Any other such key gives independent numbers."""
    # SFC64 draws normals about a quarter faster than NumPy's default.
    key = (zlib.crc32(name.encode()), *index)
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))


def stream_name(stream: str, part: str) -> str:
    """Return the name of one part, such as the noise, of a stream of data sets. The training sets have no name."""
    return f"{stream} {part}" if stream else part


@contextlib.contextmanager
def global_generators_kept() -> Iterator[None]:
    """Let NumPy's and Python's global generators be seeded for users' code, and restore them afterwards."""
    with _GLOBAL_STATE:
        states = np.random.get_state(), random.getstate()
        try:
            yield
        finally:
            np.random.set_state(states[0])
            random.setstate(states[1])


def seed_global_generators(source: np.random.Generator) -> int:
    """Seed the global generators from this one, and return NumPy's seed.

    Each gets 64 bits, so that no two replicates are likely to have the same seed.
    """
    for_numpy, for_python = source.bit_generator.random_raw(2).tolist()
    np.random.seed(divmod(for_numpy, 2**32))
    random.seed(for_python)
    return int(for_numpy)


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


def fresh_copy(value: T, seed: int | None = None) -> T:
    """Return a deep copy of a user's model or parameters, for one call.

    A plain copy of a random generator would repeat its numbers in every call. So the global generators are
    shared with the copy, and any other generator starts from its own state mixed with `seed`, if that is given.
    """
    shared = {id(each): each for each in global_generators()}
    copies = dict(shared)
    copied = copy.deepcopy(value, copies)
    for key, each in copies.items():
        if seed is None or key in shared:
            continue
        if isinstance(each, np.random.BitGenerator):
            each.state = type(each)([seed, each.random_raw()]).state
        elif type(each) is random.Random:
            each.seed(seed << 64 | each.getrandbits(64))
    return copied


def power_of_two_below(limit: float) -> int:
    """Return the greatest power of two that is at most the limit, and at least 1."""
    return 1 << max(int(limit).bit_length() - 1, 0)


class Stream:
    """An array of random numbers for each replicate, which does not depend on the order of reading.

    Replicates come in chunks, each with a generator of its own. Reading from inside a chunk draws its start again.
    """

    def __init__(self, seed: int, name: str, shape: tuple[int, ...], draw: Draw) -> None:
        self._seed, self._name, self._shape, self._draw = seed, name, shape, draw
        self._chunk = power_of_two_below(CHUNK_NUMBERS / math.prod(shape))
        self._position = -1  # the replicate that the generator would draw next
        self._generator: np.random.Generator

    def read(self, start: int, stop: int) -> Array:
        """Return a new array of the numbers of replicates `start` to `stop` − 1."""
        parts = []
        while start < stop:
            chunk, offset = divmod(start, self._chunk)
            if offset == 0 or start != self._position:
                self._generator = generator(self._seed, self._name, chunk)
                if offset:
                    self._draw(self._generator, (offset, *self._shape))
            count = min(stop - start, self._chunk - offset)
            parts.append(self._draw(self._generator, (count, *self._shape)))
            self._position = start = start + count
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
