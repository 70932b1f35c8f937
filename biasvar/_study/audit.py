"""Replicates held against theory one by one: each is standardised by its own exact law."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from biasvar import theory
from biasvar._checks.losses import standardised_sums
from biasvar._claims import Conditions, Facts, RidgeClaim
from biasvar._engine.blocks import Track
from biasvar._engine.clouds import scatter_of
from biasvar._engine.outcomes import LOSSES, Outcomes
from biasvar._moments import Maximum, Moments, Tally, Total
from biasvar._schema import Array
from biasvar.theory._law import Law, Theory, prediction_root
from biasvar.theory._modes import ridge_alphas
from biasvar.theory._ridge import dominance_margin
from biasvar.theory._rounding import Rounding

VS_OLS = "_vs_ols"
MATRIX_NUMBERS = 2**19


def path_slices(points: int, numbers_per_point: int) -> Iterator[slice]:
    """Pieces of a path whose matrices fit in the cache, or one point at a time."""
    step = max(MATRIX_NUMBERS // numbers_per_point, 1)
    return (slice(start, min(start + step, points)) for start in range(0, points, step))


class Laws:
    """The laws of a cell's estimators on the same designs, each worked out when first needed."""

    def __init__(self, tracks: dict[str, Track], given: Theory) -> None:
        self._tracks, self._theory = tracks, given
        self._found: dict[str, Rounding] = {}

    def __getitem__(self, name: str) -> Rounding:
        if name not in self._found:
            claim = self._tracks[name].fitter.claim
            assert claim
            self._found[name] = Rounding(Law(self._theory, claim))
        return self._found[name]

    @property
    def theory(self) -> Theory:
        return self._theory


@dataclass(frozen=True)
class BoundScope:
    """Where λ ≤ 2/‖θ₀‖² promises that ridge is no worse than least squares, or why it promises nothing."""

    bound: float
    covered: Array  # over the path
    obstacle: str = ""


def bound_scope(facts: Facts, claim: RidgeClaim, law: Law | None) -> BoundScope:
    """`law` is that on a fixed design."""
    reference, nowhere = facts.reference(claim.intercept), np.zeros(len(claim.values), dtype=bool)
    bound = np.nan if facts.theta is None else theory.lambda_bound(reference[1:])
    slopes = facts.p - bool(claim.intercept and facts.constant)
    rank = int(np.count_nonzero(law.design.s)) if law else min(facts.n - claim.intercept, slopes)
    obstacles = {
        "the truth is outside the model": facts.theta is None,
        "the truth has an intercept that the estimator does not fit": reference[0] and not claim.intercept,
        "the noise is correlated or of unequal variance": not facts.white_noise,
        f"the design has rank {rank}, short of its {slopes} columns": rank < slopes,
        "there is no coefficient to penalise": slopes == 0,
        "a given df is another λ on each drawn design": law is None and claim.unit == "df",
    }
    for obstacle, holds in obstacles.items():
        if holds:
            return BoundScope(bound, nowhere, obstacle)
    s = law.design.s if law else np.ones((1, 1))
    lam = ridge_alphas(claim.unit, claim.values, s, facts.sigma)[0] / facts.sigma**2
    return BoundScope(bound, lam <= bound * (1 + 1e-12))


def ridge_in_singular_basis(law: Law) -> tuple[Array, Array, Array, float]:
    """The arguments of the matrix inequality, shaped (designs, path, r)."""
    inside = law.inside[:, int(law.claim.intercept) :]
    return law.design.s[:, None], inside[:, None], law.modes.lost, law.facts.sigma


class Audit:
    def __init__(self, facts: Facts, tracks: dict[str, Track]) -> None:
        self.facts, self.tracks = facts, tracks

    @cached_property
    def root(self) -> Array:
        return prediction_root(self.facts)

    @cached_property
    def fixed(self) -> Laws:
        assert self.facts.fixed
        return Laws(self.tracks, Theory(self.facts, self.facts.fixed, self.root))

    def __call__(self, given: Conditions, outcomes: dict[str, Outcomes]) -> dict[str, Tally]:
        if self.facts.fixed and given.mixing is None:
            return {name: _pivots(self.fixed[name], found)[0] for name, found in outcomes.items()}
        laws = Laws(self.tracks, Theory(self.facts, given, self.root))
        tallies = {}
        for name, found in outcomes.items():
            tally, valid = _pivots(laws[name], found)
            tally |= self._losses(laws, name, found, valid)
            tallies[name] = tally if self.facts.fixed else tally | self._conditional(laws, name)
        return tallies

    def _losses(self, laws: Laws, name: str, found: Outcomes, valid: Array) -> Tally:
        own, count, size = laws[name], *valid.shape
        law, r = own.law, own.law.s.shape[-1]
        pieces = list(path_slices(size, count * (r if law.noise is None else r * r)))

        def flat(values: Array) -> Array:
            shape = (len(law.s), count // len(law.s), values.shape[-1])
            return np.broadcast_to(values, shape).reshape(count, -1)

        sd = np.sqrt(
            flat(np.concatenate([law.loss_variance("pred_error", part) for part in pieces], axis=-1))
        )
        excess = found.losses["pred_error"].T - flat(law.metrics["pred_error"])
        tally: Tally = {
            "loss/pred_error": Total(standardised_sums(excess, flat(own.of_loss("pred_error")), sd, valid))
        }
        if VS_OLS not in (rivals := self.tracks[name].rivals):
            return tally
        assert isinstance(law.claim, RidgeClaim)
        covered = bound_scope(self.facts, law.claim, law if self.facts.fixed else None).covered
        if not covered.any():
            return tally
        rival, full_rank = laws[rivals[VS_OLS]], law.design.full_rank[:, None]
        valid = valid & flat((full_rank & ~rival.doubtful)[:, None]) & covered
        margin = dominance_margin(*ridge_in_singular_basis(law))
        tally["violation"] = Maximum(np.where(full_rank, -margin, -1).max(axis=0))
        first, last = np.flatnonzero(covered)[[0, -1]]
        for loss in LOSSES:
            sd = np.zeros((count, size))
            for piece in pieces:
                if (part := slice(max(piece.start, first), min(piece.stop, last + 1))).start < part.stop:
                    sd[:, part] = np.sqrt(flat(law.loss_variance(loss, part, rival.law)))
            rounding = flat(own.of_loss(loss) + rival.of_loss(loss))
            sums = standardised_sums(found.losses[loss + VS_OLS].T, rounding, sd, valid)
            tally[f"loss/{loss}{VS_OLS}"] = Total(sums)
        return tally

    def _conditional(self, laws: Laws, name: str) -> Tally:
        """Theory given each design, to be combined by the law of total variance."""
        law, track = laws[name].law, self.tracks[name]
        values = {
            metric: exact[:, 0].T for metric, exact in law.metrics.items() if not metric.endswith("bias2")
        }
        for suffix, rival in track.rivals.items():
            if self.tracks[rival].fitter.claim:
                values |= {
                    loss + suffix: values[loss] - laws[rival].law.metrics[loss][:, 0].T for loss in LOSSES
                }
        tally: Tally = {}
        for loss, prefix in (("mse", ""), ("pred_error", "pred_")):
            tally[f"given/{prefix}bias"], between = scatter_of(np.moveaxis(law.spaces[loss][1], 0, -1), None)
            values[f"{prefix}spread"] = between + values[f"{prefix}variance"]
        return tally | {
            f"given/mean/{metric}": Moments.of(each, np.isfinite(each)) for metric, each in values.items()
        }


def _pivots(rounding: Rounding, found: Outcomes) -> tuple[Tally, Array]:
    """Sums over the standardised estimates, and which of them count, as (replicates, path)."""
    law, (size, q, count) = rounding.law, found.estimates.shape
    shape = (len(law.s), count // len(law.s), size)
    white, stray = rounding.standardise(
        np.moveaxis(found.estimates, -1, 0).reshape(*shape, q) - law.mean[:, None]
    )
    doubtful = np.broadcast_to(rounding.doubtful[:, None], shape)
    valid = ~doubtful if found.valid is None else ~doubtful & found.valid.T.reshape(shape)
    if not valid.all():
        white, stray = np.where(valid[..., None], white, 0), np.where(valid, stray, 0)
    by_point = white.reshape(count, size, -1).swapaxes(0, 1)
    tally = {
        "pivot/count": Total((rounding.resolved & valid[..., None]).sum(axis=(0, 1)).astype(float)),
        "pivot/sums": Total(white.sum(axis=(0, 1))),
        "pivot/products": Total(by_point.mT @ by_point),
        "pivot/slack": Maximum(rounding.slack.max(axis=(0, 1))),
        "pivot/stray": Maximum(stray.max(axis=(0, 1))),
        "pivot/blurred": Total(
            np.array([doubtful, valid & rounding.unresolved, np.ones(shape)]).sum(axis=(1, 2))
        ),
    }
    if not law.facts.fixed:
        tally |= _in_coefficients(rounding.axes, by_point, (rounding.resolved & valid[..., None])[:, 0])
    return tally, valid.reshape(count, size)


def _in_coefficients(axes: Array, white: Array, counted: Array) -> Tally:
    """Modes turn from one design to the next, and would average a fixed bias away. So turn them back."""
    stacked, masks = axes.reshape(-1, axes.shape[-1]), counted.swapaxes(0, 1).reshape(len(white), -1)
    distinct = {mask.tobytes(): mask for mask in masks}
    covariances = {key: stacked[mask].T @ stacked[mask] for key, mask in distinct.items()}
    return {
        "pivot/turned": Total(white.reshape(len(white), -1) @ stacked),
        "pivot/turned_covariance": Total(np.array([covariances[mask.tobytes()] for mask in masks])),
    }
