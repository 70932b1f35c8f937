"""Lossless compression of numbers, by the two steps of HDF5's standard filters: shuffle, then deflate.

Shuffling turns the similar exponents of simulated numbers into runs, and the remaining bytes are noise. So zlib is
asked to look for runs only, which is twice as fast as its quickest full search and compresses them as well.
"""

import zlib

import numpy as np

from biasvar._schema import Array

LEVEL = 1


def deflated(values: Array) -> bytes:
    """The values' first bytes, then their second bytes, and so on, so that the similar exponents lie together."""
    by_value = np.ascontiguousarray(values).reshape(-1, 1).view(np.uint8)
    compressor = zlib.compressobj(LEVEL, strategy=zlib.Z_RLE)
    return compressor.compress(by_value.T.tobytes()) + compressor.flush()


def inflated(content: bytes, itemsize: int) -> bytes:
    """The bytes of values of this size, back in their order. Damaged content raises ValueError."""
    try:
        return np.frombuffer(zlib.decompress(content), np.uint8).reshape(itemsize, -1).T.tobytes()
    except zlib.error as error:
        raise ValueError(error) from None
