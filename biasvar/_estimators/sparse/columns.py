"""A batch as the compiled loops take it: centred if the intercept is free, with each column contiguous."""

import importlib.util
from collections.abc import Callable

import numpy as np

from biasvar._errors import SettingError
from biasvar._estimators.base import Context, Fits
from biasvar._estimators.batch import Batch, Designs, level_of
from biasvar._estimators.svd import NEGLIGIBLE, OFFSET_WEIGHT, RANK_TOLERANCE
from biasvar._lazy import lazy
from biasvar._schema import Array


def load_compiled(kind: str, fit: Callable[[Batch], Fits]) -> None:
    """Make a tiny fit, so that the loops are compiled once, before any worker starts and any fit is timed."""
    if importlib.util.find_spec("numba") is None:
        raise SettingError("kind", f"{kind} needs numba. Install it with: pip install numba")
    fit(Batch(designs=Designs(np.eye(2)[None]), y=np.array([[[0.0, 1.0]]])))


def slope_count(context: Context, intercept: bool) -> int:
    """Return how many coefficients can be nonzero. A free intercept takes the place of a constant feature."""
    return context.p - 1 if intercept and context.designs.constant else context.p


def for_compiled(values: Array) -> Array:
    """Return the array in the one layout that is compiled for. Any other, even read-only, would compile anew."""
    return np.require(values, requirements=["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])


class Columns:
    """The columns of a stack of designs, with their lengths. A column that is only rounding error is set to 0."""

    def __init__(self, designs: Designs, intercept: bool) -> None:
        count, n, p = designs.phi.shape
        self.values = np.array(designs.phi.mT, dtype=float, order="C")  # (designs, p, n)
        self.centre = np.zeros((count, p))
        if intercept:
            for _ in range(2):  # the rounding of a large mean would pass for a direction
                mean = self.values @ np.ones(n) / n
                self.values -= mean[..., None]
                self.centre += mean
        self.lengths = np.sqrt(np.vecdot(self.values, self.values))
        # A column that comes this close to a span is in it, by the rule that decides the rank for `ols`.
        offsets = OFFSET_WEIGHT * np.sqrt(n) * np.abs(self.centre)
        self.floors = np.maximum(RANK_TOLERANCE * np.maximum(self.lengths, offsets), NEGLIGIBLE)
        vanishing = self.lengths <= self.floors
        self.values[vanishing] = self.lengths[vanishing] = 0
        self.max_rank = min(p, n - 1 if intercept else n)

    @classmethod
    def of(cls, designs: Designs, intercept: bool) -> "Columns":
        """Return the columns, which are worked out once for all estimators and batches that share the designs."""
        return designs.memo.get(("contiguous columns", intercept), lambda: cls(designs, intercept))

    @lazy
    def gram(self) -> Array:
        return self.values @ self.values.mT

    @lazy
    def factors(self) -> tuple[Array, Array]:
        """Orthonormal axes (designs, n, p) for tall designs, and the columns (designs, p, p) in terms of them."""
        axes, triangle = np.linalg.qr(self.values.mT)
        return axes, np.ascontiguousarray(triangle.mT)


class Centred:
    """A batch's responses beside its columns. Get it by `batch.derived(Centred, intercept)`."""

    def __init__(self, batch: Batch, intercept: bool) -> None:
        self.columns = Columns.of(batch.designs, intercept)
        self.level = level_of(batch.y, intercept)
        self.y = for_compiled(batch.y - self.level[..., None] if intercept else batch.y)

    @lazy
    def products(self) -> Array:
        """Φᵀy, as (designs, responses, p)."""
        return self.y @ self.columns.values.mT
