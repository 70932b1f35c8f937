"""How far a correct solver may stray from a modal law in double precision, and estimates standardised by that law.

The bounds are first-order backward-error bounds: each column of Φ, and y, are perturbed by a few rounding
units. They may be generous, since the verdicts' stated resolution includes them.
"""

import numpy as np

from biasvar._lazy import Memo, lazy
from biasvar._schema import Array
from biasvar.theory._law import GRAM_CONDITION, RESOLVED, STRAY_MARGIN, UNIT, Rounding, dot
from biasvar.theory._modal_law import ModalLaw
from biasvar.theory._svd import ORDINARY_CONDITION, ZERO

# Directions that rounding hides do no harm while they carry less than this share of the variance.
NEGLIGIBLE_SHARE = 1e-6


class ModalRounding(Rounding):
    """The rounding of a modal law, bounded mode by mode. `tolerance` is how far each mode may be off.

    Arrays are (designs, path, …), or (designs, responses, path, …) where they depend on the noise's law.
    """

    law: ModalLaw

    def __init__(self, law: ModalLaw) -> None:
        self.law, design, space, fragility = law, law.design, law.space, law.modes.fragility
        self._of_losses = Memo()
        # Each mode's standard deviation, and upper values for each entry of β̂ and for ‖θ̂‖.
        self._sd = np.abs(law.gains)[:, None] * np.sqrt(space.variances)
        self._size = np.abs(law.mean) + 4 * np.sqrt(self._sd.max(axis=1) ** 2 @ (space.basis**2).mT)
        self._length = np.sqrt(dot(self._size[..., 1:], self._size[..., 1:]))
        self._unit = UNIT * (np.ones_like(self._length) if fragility is None else fragility)

        # An ordinary SVD errs relative to the whole matrix, and a careful one relative to each column.
        # A fragile method is taken to be of the first kind on every design.
        self._ordinary = (design.condition < 2 * ORDINARY_CONDITION)[:, None] | (fragility is not None)
        largest = np.maximum(design.s[:, :1], design.norms.max(axis=-1, keepdims=True))
        self._whole = np.where(self._ordinary, largest, 0)
        self._columns = np.column_stack([np.full(len(largest), np.sqrt(law.facts.n)), design.norms])[:, None]
        # An upper value of ‖ε‖, and the size of the terms in y − Φθ̂ before they cancel.
        self._noise = 2 * np.sqrt(law.facts.n * space.variances.max(axis=(1, 3)))
        self._magnitude = (
            np.linalg.norm(space.given.mean, axis=-1, keepdims=True)
            + self._noise
            + dot(self._size + np.abs(space.reference), self._columns)
            + self._whole * self._length
        )

        self.tolerance = self._error_of_solving() + self._error_of_storing()
        if not self._ordinary.all():
            self.tolerance += np.where(self._ordinary[..., None], 0, self._crosstalk())
        if not design.full_rank.all():
            self.tolerance = np.maximum(self.tolerance, self._misplaced_truth())

    def _error_of_solving(self) -> Array:
        """Return how far each mode moves if Φ and y are off by a rounding unit: (f/s²)·(δΦᵀ·residual + s·δy)."""
        law, space = self.law, self.law.space
        s, magnitude = space.s[:, None], self._magnitude[..., None]
        # The size of the columns that each mode is made of, before they cancel.
        reach = np.maximum(
            (self._whole * np.sqrt(space.squared_lengths["mse"]))[:, None],
            self._columns @ np.abs(space.basis),
        )
        # An error in Φ acts on the residual, or on all the terms of that if the solver forms ΦᵀΦ.
        squared = law.claim.normal_equations | (law.design.condition < GRAM_CONDITION)[:, None]
        residual = np.sqrt(np.abs(law.metrics["train_error"]).max(axis=1) * law.facts.n) + self._noise
        pull = np.where(squared, self._magnitude, residual)[..., None]
        sensitivity = np.abs(law.gains) / np.where(s > 0, s, 1)
        if (own := law.modes.sensitivity) is not None:
            sensitivity[..., -own.shape[-1] :] = own
            pull = np.where(law.kept == 0, magnitude, pull)
        return UNIT * sensitivity * (reach * pull + s * magnitude)

    def _error_of_storing(self) -> Array:
        """Return how far each mode moves if each entry of β̂ is rounded, at the size of ‖θ̂‖ after an ordinary SVD."""
        dual = self.law.space.dual
        lengths = np.sqrt(dot(dual[..., 1:], dual[..., 1:]))[:, None]
        mixed = np.where(self._ordinary, self._length, 0)[..., None] * lengths
        return self._unit[..., None] * (self._size @ np.abs(dual).mT + mixed)

    def _misplaced_truth(self) -> Array:
        """Return how much of a truth in the null space leaks into the modes, whose directions are rounded.

        The cap keeps a real error in theory from passing for rounding.
        """
        space = self.law.space
        cap = 4 * UNIT * np.linalg.norm(space.reference[1:]) * np.sqrt(dot(space.dual, space.dual)) * space.s
        error = np.minimum(np.abs(space.signal - space.scores(space.given.mean)), cap)
        return 2 * np.abs(self.law.gains) * np.where(space.design.full_rank[:, None], 0, error)[:, None]

    def _crosstalk(self) -> Array:
        """Return what theory's own mean spills from one mode into another, since its directions are rounded."""
        space = self.law.space
        overlaps = np.abs(space.dual @ space.basis) * (1 - np.eye(space.s.shape[-1]))
        return 2 * np.abs(self.law.mean @ space.dual.mT) @ np.minimum(overlaps, 4 * UNIT).mT

    @lazy
    def _own_error(self) -> Array:
        """Theory's own rounding in each entry of β̂. It reaches the bias and the mean by different routes."""
        return 2 * np.abs(self.law.mean - self.law.space.reference - self.law.bias)

    @lazy
    def _null_space(self) -> tuple[Array, Array]:
        """How far an estimate may leave the modes' span, and whether the span itself is in doubt."""
        law, design, modes = self.law, self.law.design, self.law.modes
        short = ~law.design.full_rank[:, None]
        if not (short.any() or design.borderline.any()):
            return np.zeros(self._length.shape), np.zeros(self._length.shape, dtype=bool)
        share = np.sqrt(np.maximum(1 - dot(design.w, design.w), 0))
        reach = np.vecdot(share, design.norms)[:, None]
        reach = np.where(self._ordinary, np.maximum(reach, design.s[:, :1]), reach)
        turn = UNIT * reach / np.where(modes.s > 0, modes.s, np.inf)
        weights = (
            np.abs(law.mean[..., 1:] @ modes.dual.mT) + 4 * self._sd.max(axis=1)[..., -modes.s.shape[-1] :]
        )
        # What a solver may take for a singular value where theory sees none.
        phantom = reach * np.where(design.borderline[:, None], 10 * ZERO, UNIT)
        # A solver that truncates the rank leaks nothing, unless it turns its directions by cutting among them.
        leaks = law.claim.normal_equations | design.borderline[:, None] | (modes.sensitivity is not None)
        leak = np.where(leaks & np.isfinite(modes.leak), modes.leak, 0) * phantom * self._magnitude
        tolerance = self._unit * self._length + np.vecdot(weights, turn[:, None]) + leak
        unsure_rank = design.borderline[:, None] & (modes.leak * phantom**2 > NEGLIGIBLE_SHARE)
        unsure_span = short & (np.abs(modes.kept) * turn[:, None] > RESOLVED**2).any(axis=-1)
        return np.where(short, tolerance, 0), unsure_rank | unsure_span

    @property
    def doubtful(self) -> Array:
        fragile = self._unit > RESOLVED**2
        return self._null_space[1] | fragile | ~(self.law.metrics["mse"].max(axis=1) < 1e140)

    @lazy
    def _whitening(self) -> tuple[Array, Array, Array | None]:
        """Which modes are resolved, the rounding in their standard deviations, and the decorrelating matrix."""
        law = self.law
        slack = self.tolerance[:, None] / self._sd
        usable = slack <= RESOLVED
        if law.space.noise is None:
            return usable, np.where(usable, slack, 0), None
        # Each decorrelated mode draws on those before it, so they must all be usable.
        pivots = np.diagonal(law.space.noise_root, axis1=-2, axis2=-1)[:, :, None] ** 2
        usable = np.logical_and.accumulate(
            usable & (pivots > 1e-8 * law.space.variances.max(axis=-1, keepdims=True)), -1
        )
        inverse = np.tril(np.linalg.inv(law.space.noise_root)).mT
        slack = np.where(usable, slack * np.sqrt(law.space.variances), 0) @ np.abs(inverse)
        resolved = usable & (slack <= RESOLVED)
        return resolved, np.where(resolved, slack, 0), inverse

    @property
    def resolved(self) -> Array:
        return self._whitening[0]

    @property
    def slack(self) -> Array:
        return self._whitening[1]

    @property
    def unresolved(self) -> Array:
        return self._unresolved

    @lazy
    def _unresolved(self) -> Array:
        if self.resolved.all():
            return np.zeros(self.resolved.shape[:-1], dtype=bool)
        law, hidden = self.law, False
        for weights in (law.space.squared_lengths["mse"], law.space.s**2):
            variances = self._sd**2 * weights[:, None, None]
            hidden = hidden | (
                np.vecdot(variances, ~self.resolved) > NEGLIGIBLE_SHARE * variances.sum(axis=-1)
            )
        return np.asarray(hidden)

    @property
    def axes(self) -> Array:
        return self.law.space.axes

    def standardise_fits(
        self, estimates: Array | None, predictions: Array | None, noise: Array | None = None
    ) -> tuple[Array, Array]:
        assert estimates is not None
        return self.standardise(self.law.deviations(estimates, noise))

    def standardise(self, deviations: Array, points: slice = slice(None)) -> tuple[Array, Array]:
        """Return deviations from the mean (designs, responses, path, p + 1) as N(0, 1), or 0 if unresolved.

        Also returns how far each lies where the law has no variance to speak of, in units of its tolerance.
        """
        law, (resolved, _, inverse) = self.law, self._whitening
        resolved, sd, shape = resolved[:, :, points], self._sd[:, :, points], deviations.shape
        flat = deviations.reshape(shape[0], -1, shape[-1])
        modal = (flat @ law.space.dual.mT).reshape(*shape[:-1], -1)
        stray = np.zeros(shape[:-1])
        if not resolved.all():
            allowed = STRAY_MARGIN * self.tolerance[:, None, points] + 10 * sd + 1e-300
            stray = np.where(resolved, 0, np.abs(modal) / allowed).max(axis=-1)
        if not law.design.full_rank.all():
            beyond = (flat - modal.reshape(*flat.shape[:2], -1) @ law.space.basis.mT)[..., 1:]
            allowed = np.where(
                law.design.full_rank[:, None], np.inf, STRAY_MARGIN * self._null_space[0] + 1e-300
            )[:, None, points]
            stray = np.maximum(stray, np.sqrt(dot(beyond, beyond)).reshape(shape[:-1]) / allowed)
        if not law.claim.intercept:
            allowed = STRAY_MARGIN * UNIT * self._magnitude[:, None, points] + 1e-300
            stray = np.maximum(stray, np.abs(deviations[..., 0]) / allowed)
        gains = law.gains[:, None, points]
        scores = modal * np.where(gains != 0, 1 / gains, 0)
        white = scores / law.facts.noise.sigma if inverse is None else scores @ inverse
        return np.where(resolved, white * law.space.signs[:, None, None], 0), stray

    def of_coefficients(self) -> Array:
        """Return how far rounding may move each coefficient, as (designs, path, p), or ∞ if the law is in doubt."""
        error = self.tolerance @ np.abs(self.law.space.basis[:, 1:]).mT + self._own_error[..., 1:]
        return np.where(self.doubtful[..., None], np.inf, error)

    def of_loss(self, loss: str) -> Array:
        return self._of_losses.get(loss, lambda: self._of_loss(loss))

    def _of_loss(self, loss: str) -> Array:
        """Return e·(2‖v‖ + e), the most by which a loss ‖v‖² moves if v is off by e."""
        law, space = self.law, self.law.space
        # How far each of [intercept, θ, 1] moves v, and the rounding units of their sum.
        scales, units = np.r_[0, np.ones(law.facts.p), 0], 4.0
        if (
            loss != "mse"
        ):  # a prediction loss is a sum over the test points, whose rounding grows with their number
            scales, units = np.linalg.norm(law.root, axis=0), 4 + np.sqrt(law.facts.test.count) / 2
        # The cap keeps a real disagreement between theory's bias and its mean from passing for rounding.
        cap = 8 * UNIT * np.linalg.norm(space.reference[1:]) * np.sqrt(dot(space.basis, space.basis))
        error = (
            units * UNIT * ((self._size + np.abs(space.reference)) @ scales[:-1] + scales[-1])
            + np.minimum(self._own_error, cap[:, None]) @ scales[:-1]
            + dot(self.tolerance, np.sqrt(space.squared_lengths[loss])[:, None])
            + self._null_space[0] * np.linalg.norm(scales[1:-1])
        )[:, None]
        return error * (2 * np.sqrt(law.metrics[loss]) + error)
