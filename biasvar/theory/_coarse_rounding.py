"""Rounding on well-conditioned random designs, where one bound serves for all modes of a fit.

It is the bound of `_modal_rounding`, with each vector replaced by its length. So it is never smaller, and costs a
tenth as much. It is used only where it shows that rounding is negligible.
"""

from typing import TYPE_CHECKING

import numpy as np

from biasvar._schema import Array
from biasvar.theory._law import GRAM_CONDITION, STRAY_MARGIN, UNIT, Rounding, dot

if TYPE_CHECKING:
    from biasvar.theory._modal_law import ModalLaw

NEGLIGIBLE = 1e-7  # in standard deviations


def coarse_rounding(law: "ModalLaw") -> "CoarseRounding | None":
    """None unless the law is a plain filter of sound designs under white noise, and rounding is negligible."""
    modes, design = law.modes, law.design
    plain = modes.basis is design.w and modes.offset is None and modes.fragility is None
    if not (
        plain and law.noise is None and design.full_rank.all() and design.condition.max() < GRAM_CONDITION
    ):
        return None
    rounding = CoarseRounding(law)
    return rounding if rounding.is_negligible else None


class CoarseRounding(Rounding):
    """Every mode is resolved, and nothing is in doubt. Its own arrays are (designs, path)."""

    def __init__(self, law: "ModalLaw") -> None:
        self._law, design, sigma, root_n = law, law.design, law.facts.sigma, np.sqrt(law.facts.n)
        self._inverse_gains = 1 / law.gains
        response = np.sqrt(dot(law.given.mean, law.given.mean))[:, None] + 4 * sigma * root_n
        width = np.sqrt(dot(design.norms, design.norms))[:, None]
        # The slopes are no longer than ‖mean‖ + 4 sd, which is at most √17 times their root mean square.
        length = np.sqrt(17 * law.metrics["norm2"][:, 0])
        level = (response + width * length) / root_n if law.claim.intercept else 0
        truth = np.abs(law.reference)
        self._magnitude = response + root_n * (level + truth[0]) + (design.norms @ truth[1:])[:, None]
        self._magnitude = self._magnitude + 2 * width * length
        spill = width / root_n if law.claim.intercept else 0  # of the slopes into the intercept
        self._size = length + level + np.linalg.norm(truth) * (1 + spill)
        solving = (2 * width / design.s[:, -1:] + 3) * self._magnitude
        storing = 2 * length * np.sqrt(dot(self._inverse_gains, self._inverse_gains))
        self._slack = UNIT / sigma * (solving + storing)
        self._errors = {loss: self._error_of_vector(loss) for loss in law.spaces}

    def _error_of_vector(self, loss: str) -> Array:
        """That of the vector whose squared length is the loss."""
        law = self._law
        scales, units = law.loss_scales(loss)
        # Eight more units are for theory's own rounding in its bias.
        direct = (units + 8) * UNIT * (self._size * scales[:-1].sum() + scales[-1])
        return direct + self._slack * np.sqrt(law.gains.shape[-1] * law.vector_variance(loss)[:, 0])

    @property
    def is_negligible(self) -> bool:
        shares = [
            error / np.sqrt(self._law.vector_variance(loss)[:, 0]) for loss, error in self._errors.items()
        ]
        return bool(np.max(shares) < NEGLIGIBLE and self._law.metrics["mse"].max() < 1e140)

    @property
    def law(self) -> "ModalLaw":
        return self._law

    @property
    def doubtful(self) -> Array:
        return np.zeros(self._slack.shape, dtype=bool)

    @property
    def unresolved(self) -> Array:
        return self.doubtful[:, None]

    @property
    def resolved(self) -> Array:
        return np.ones((1, 1, *self._law.gains.shape[1:]), dtype=bool)

    @property
    def slack(self) -> Array:
        return self._slack.max(axis=0)[:, None] * self.resolved

    @property
    def axes(self) -> Array:
        return self._law.axes

    def standardise_fits(
        self, estimates: Array | None, predictions: Array | None, noise: Array | None = None
    ) -> tuple[Array, Array]:
        assert estimates is not None
        law = self._law
        deviations = law.deviations(estimates, noise)[:, 0]
        white = deviations @ (law.dual * (law.signs / law.facts.sigma)[..., None]).mT
        white *= self._inverse_gains
        stray = np.zeros(self._slack.shape)
        if not law.claim.intercept:
            stray = np.abs(deviations[..., 0]) / (STRAY_MARGIN * UNIT * self._magnitude)
        return white[:, None], stray[:, None]

    def of_loss(self, loss: str) -> Array:
        error = self._errors[loss][:, None]
        return error * (2 * np.sqrt(self._law.metrics[loss]) + error)
