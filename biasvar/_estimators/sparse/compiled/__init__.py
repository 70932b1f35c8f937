"""The inner loops of the sparse estimators, which numba compiles, and what it takes to call them.

Importing numba is slow, so the modules of this package are imported only inside the functions that use them.
"""

import importlib.util
from collections.abc import Callable

import numpy as np

from biasvar._errors import SettingError
from biasvar._estimators.base import Fits
from biasvar._estimators.batch import Batch, Designs
from biasvar._schema import Array


def load_compiled(kind: str, fit: Callable[[Batch], Fits]) -> None:
    """Make a tiny fit, so that the loops are compiled once, before any worker starts and any fit is timed."""
    if importlib.util.find_spec("numba") is None:
        raise SettingError("kind", f"{kind} needs numba. Install it with: pip install numba")
    fit(Batch(designs=Designs(np.eye(2)[None]), y=np.array([[[0.0, 1.0]]])))


def for_compiled(values: Array) -> Array:
    """Return the array in the one layout that is compiled for. Any other, even read-only, would compile anew."""
    return np.require(values, requirements=["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])
