"""A smoother's fits, standardised by its law as far as double precision allows."""

from typing import TYPE_CHECKING

import numpy as np

from biasvar._schema import Array
from biasvar.theory._law import RESOLVED, UNIT, Rounding

if TYPE_CHECKING:
    from biasvar.theory._smoother_law import SmootherLaw


class SmootherRounding(Rounding):
    """Its directions are the innovations of the law's readings."""

    def __init__(self, law: "SmootherLaw") -> None:
        self._law, self._readings = law, law.summary.readings

    @property
    def law(self) -> "SmootherLaw":
        return self._law

    @property
    def doubtful(self) -> Array:
        sizes = [
            self.law.metrics[name].max(axis=1) for name in ("pred_error", "norm2") if name in self.law.metrics
        ]
        return ~((UNIT * self.law.summary.condition <= RESOLVED**2) & (np.max(sizes, axis=0) < 1e140))

    @property
    def unresolved(self) -> Array:
        return self._readings.unresolved

    @property
    def resolved(self) -> Array:
        return self._readings.resolved

    @property
    def slack(self) -> Array:
        return self._readings.slack

    def standardise_fits(
        self, estimates: Array | None, predictions: Array | None, noise: Array | None = None
    ) -> tuple[Array, Array]:
        readings = self._readings
        deviations = self._read(estimates, predictions) - readings.mean[:, None]
        if noise is not None:
            deviations -= self.law.read_noise(noise)
        if readings.innovating.shape[1] == 1:  # one product serves all responses
            innovations = (deviations.swapaxes(1, 2) @ readings.innovating[:, 0].mT).swapaxes(1, 2)
        else:
            innovations = (readings.innovating @ deviations[..., None])[..., 0]
        stray = np.where(readings.resolved, 0, np.abs(innovations) / readings.allowed).max(axis=-1)
        return np.where(readings.resolved, innovations / readings.sd, 0), stray

    def _read(self, estimates: Array | None, predictions: Array | None) -> Array:
        chosen = self.law.chosen
        if predictions is not None:
            values = predictions[..., chosen]
        else:
            assert estimates is not None
            values = estimates[..., :1] + estimates[..., 1:] @ self.law.facts.test.phi[chosen].T
        if self._readings.mean.shape[-1] == len(chosen):
            return values
        assert estimates is not None, "a claim with coefficients needs fits that have them"
        return np.concatenate([values, estimates], axis=-1)

    def of_loss(self, loss: str) -> Array:
        assert loss == "pred_error"
        error = self.law.summary.miss_error[:, None]
        return error * (2 * np.sqrt(self.law.metrics[loss]) + error)
