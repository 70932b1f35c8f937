"""Three decorators that compile the loops with numba, all with the same options."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# An index that points nowhere. With a plain −1, numba would compile each function that it is passed to twice.
NOWHERE = cast(int, np.int64(-1))

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",  # dividing by zero gives inf or NaN, which counts as a failed fit
    "fastmath": {"reassoc", "contract"},  # sums may use vector instructions; NaN keeps its meaning
    # The loops allocate nothing, and counting references to their arrays would cost more than their sums.
    "_nrt": False,
}


def inner(function: F) -> F:
    """Compile a function that only compiled code calls.

    Keep it in its caller's file: numba's cache does not notice a change in any other.
    """
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(**options)(function))


def inlined(function: F) -> F:
    """Like `inner`, but copied into its caller. With one caller, that both compiles and runs faster."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))


def entry(function: F) -> F:
    """Compile a function that Python calls. It releases the interpreter's lock, and is cached on disk.

    The cache only saves time, so where it cannot be read or written, the function is compiled without it.
    """
    uncached = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        # numba tries NUMBA_CACHE_DIR, then the package's folder, then the user's cache folder.
        cached = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # none of them can be written to
        return cast(F, uncached)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if not uncached.signatures:
            try:
                return cached(*arguments)
            except Exception:  # unpickling a damaged file can raise anything
                if not cached.signatures:
                    with contextlib.suppress(OSError):
                        cached.recompile()  # which empties the cache, so that the next run fills it anew
        return uncached(*arguments)

    return cast(F, call)
