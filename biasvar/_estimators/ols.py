"""Ordinary least squares."""

from typing import Literal

import numpy as np

from biasvar._claims import RidgeClaim
from biasvar._estimators.base import Fitter, LinearEstimator, Setting, spectral_fitter
from biasvar._estimators.penalties import shrinkage
from biasvar._estimators.tridiagonal import accelerated


class OLS(LinearEstimator):
    """θ minimises ‖y − Φθ‖², and has the least norm where many do."""

    kind: Literal["ols"]

    def prepare(self, setting: Setting) -> Fitter:
        claim = RidgeClaim(intercept=self.frees_intercept(setting), unit="alpha", values=np.zeros(1))
        fitter = spectral_fitter(lambda s: shrinkage(s[:, None], np.zeros((1, 1))), claim)
        return accelerated(fitter, np.zeros(1), setting)
