"""Splits of the rows for validation."""

from typing import Annotated

import numpy as np
from pydantic import Field

from biasvar._errors import SettingError
from biasvar._estimators.base import LinearEstimator, Setting
from biasvar._schema import Array, Count, Number
from biasvar._streams import generator

Splits = list[tuple[Array, Array]]  # (training rows, validation rows)


class Validating(LinearEstimator):
    """An estimator that may hold rows back. One shuffle serves all replicates, so each fold is factorised once."""

    by: str
    folds: Annotated[Count, Field(ge=2)] | None = None
    fraction: Annotated[Number, Field(gt=0, lt=1)] | None = None

    def splits(self, setting: Setting) -> Splits:
        for key, rule in (("folds", "kfold"), ("fraction", "holdout")):
            if getattr(self, key) is not None and self.by != rule:
                raise SettingError(key, f"applies to by: {rule}, not to {self.by}. Remove it.")
        if self.by not in ("kfold", "holdout"):
            return []
        n, folds = setting.n, self.folds or 5
        if n < (needed := folds if self.by == "kfold" else 2):
            raise SettingError("by", f"needs {needed} rows, but n is {n}. Use more rows or fewer folds.")
        order = generator(setting.problem_seed, "validation").permutation(n)
        held = np.clip(round(n * (self.fraction or 0.25)), 1, n - 1)
        parts = np.array_split(order, folds) if self.by == "kfold" else [order[:held]]
        return [(np.setdiff1d(order, part), np.sort(part)) for part in parts]
