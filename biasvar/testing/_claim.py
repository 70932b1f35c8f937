"""What a claim says a model must compute.

`Claimed` reads the claim as the user wrote it. For an affine claim, theory then gives the exact map from responses to
predictions on each design, and the room that a correct solver needs for rounding. A `ClaimTrial` holds a model to both.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from biasvar._claims.estimators import (
    ONLY_FOR,
    Claim,
    Optimum,
    RidgeClaim,
    SmootherClaim,
    TikhonovClaim,
    stated_optimum,
)
from biasvar._claims.facts import Conditions, Facts, NoiseFacts, Points, TestPoints, TrueCoefficients
from biasvar._config.messages import first_fault
from biasvar._errors import InputError, SettingError
from biasvar._estimators import Estimator
from biasvar._estimators.outside.base import ClaimSpec, spelled_out
from biasvar._estimators.spec import IntervalSettings, settings_of
from biasvar._schema import Array
from biasvar.testing._designs import (
    DESIGNS,
    ONE_INPUT_DESIGNS,
    USUAL_COLUMNS,
    Makers,
    query_rows,
    responses,
    slopes,
    telling_scale,
)
from biasvar.testing._model import CodeUnderTest, context_of
from biasvar.testing._trials import MAX_ROUNDING, ROUNDING_UNIT, PredictionTrial
from biasvar.theory._modes import modes_of, ridge_alphas
from biasvar.theory._svd import directions
from biasvar.theory._weights import Weights, weights_of

MAX_COLUMNS = 200
LIKELIHOOD_KINDS = ("mle", "firth", "ridge", "lasso", "elastic_net")


class Claimed:
    """A validated claim, which can be applied to any design."""

    def __init__(self, claim: Any, sigma: float | None, family: str) -> None:
        claim, self.family = spelled_out(claim), family
        if not isinstance(claim, Mapping):
            raise InputError(f"claim is {claim!r}. Give a mapping, such as {{'kind': 'ridge', 'alpha': 3}}.")
        written = {key: value.tolist() if hasattr(value, "tolist") else value for key, value in claim.items()}
        try:
            self._spec: Estimator = TypeAdapter(ClaimSpec).validate_python(written)
        except ValidationError as error:
            raise _in_claim(first_fault(error, written)) from None
        self._settings = self._spec.dump()
        if self._spec.kind == "ridge" and not self._settings.keys() & {"alpha", "lambda", "df"}:
            raise InputError("claim: ridge needs its penalty. Add alpha, lambda or df.")
        self.kind = self._spec.kind
        for key in self._settings.keys() & {"tune", "features"}:
            raise InputError(
                f"claim.{key}: cannot be checked against theory here. Remove it, or use reference=."
            )
        if self._spec.standardizes:
            raise InputError(
                "claim.standardize: cannot be checked here. Use reference=, or claim it in a study."
            )
        self.names_interval = self._spec.interval is not None
        self.interval = self._interval(waived="interval" in written and not self.names_interval)
        self.tolerance: float | None = self._settings.get("tolerance") if "tolerance" in written else None
        if family != "gaussian":
            if self.kind not in LIKELIHOOD_KINDS:
                raise InputError(
                    f"claim.kind: for {family} responses, use one of {', '.join(LIKELIHOOD_KINDS)}."
                )
            if self.names_interval:
                raise InputError(f"claim.interval: is not checked for {family} responses. Remove it.")
        elif sigma is None and (keys := sorted(self._settings.keys() & {"lambda", "step_size"})):
            raise InputError(
                f"claim.{keys[0]}: its meaning depends on σ. Pass sigma=, the one that the model assumes."
            )
        self.given_sigma, self.sigma = sigma, sigma or 1.0
        self.text = str(
            {key: "…" if isinstance(value, list | tuple) else value for key, value in written.items()}
        )

    def _interval(self, waived: bool) -> IntervalSettings | None:
        """Return the kind of interval that standard errors are held to, if any."""
        settings = settings_of(self._spec.interval)
        if not self._spec.has_affine_coefficients and self.names_interval:
            raise InputError(f"claim.interval: {self.kind} has no standard errors to check. Remove it.")
        if (family := ONLY_FOR.get(settings.kind or "", self.kind)) != self.kind:
            raise InputError(f"claim.interval: {settings.kind} is only for {family}. Use classical.")
        return settings if self._spec.has_affine_coefficients and not waived else None

    @property
    def designs(self) -> Makers:
        return ONE_INPUT_DESIGNS if self.kind == "smoothing_spline" else DESIGNS

    def design(self, name: str) -> Array:
        """Return a built-in design, in the shape and at the scale that suit the claim."""
        phi = self.designs[name](self._columns)
        return phi if self.kind == "affine" else phi * telling_scale(self.on(name, phi), self.sigma, phi)

    @property
    def _columns(self) -> int:
        """The number of columns that a design needs for the claim to apply, and to differ from least squares."""
        for key in self._settings.keys() & {"matrix", "start"}:
            return max(len(self._settings[key]), 1)
        kept = self._settings.get("components") or self._settings.get("df") or self._settings.get("neighbors")
        needed = 2 * math.ceil(np.max(kept)) + 2 if isinstance(kept, int | float | list) else 0
        if needed > MAX_COLUMNS:
            raise InputError(
                f"claim: needs designs of {needed} columns. Keep fewer directions, or give designs."
            )
        return max(USUAL_COLUMNS, needed)

    def on(self, name: str, phi: Array) -> Claim | Optimum:
        """Return the claim's mathematics on this design: an affine claim, or the conditions of an optimum."""
        try:
            prepared = self._spec.prepare(replace(context_of(phi, self.sigma, self.family), claimed=True))
        except SettingError as error:
            raise InputError(f"{_in_claim(error)} (On the design {name}; designs= chooses others.)") from None
        found = prepared.claim or stated_optimum(prepared.statements)
        if found is None:
            raise InputError(
                f"claim.kind: {self.kind} is not affine in y and has no theory. "
                "Claim one that is, such as ridge, or pass another implementation as reference=."
            )
        if prepared.size != 1:
            key = next(iter(prepared.path))
            raise InputError(
                f"claim: has {prepared.size} path values, but the model is one fit. Give one value of "
                f"{'lambda' if key == 'lam' else key}."
            )
        return found


def _in_claim(error: SettingError) -> SettingError:
    """Return the same error, with its key under `claim`."""
    return SettingError(f"claim.{error.key}".rstrip("."), error.problem)


class ClaimTrial(PredictionTrial):
    """A trial of a model against the exact predictions of an affine claim."""

    def __init__(
        self, model: CodeUnderTest, claim: Claim, sigma: float, name: str, phi: Array, tolerance: float
    ) -> None:
        rounding = room_for_rounding(claim, sigma, phi)
        if not rounding <= MAX_ROUNDING:
            raise InputError(
                f"on the design {name}, rounding could move a correct fit by {rounding:.1g} of its size, so a pass "
                "would mean nothing. Use a better conditioned design, or a claim that converges."
            )
        self.claim, self.sigma, self.y = claim, sigma, responses(phi)
        self.has_full_rank = bool(directions(phi[None], claim.intercept).full_rank[0])
        rows = query_rows(phi, between=not claim.is_linear_model)
        exact = affine_map(claim, sigma, phi, rows)
        self.coefficient_weights = slopes(
            exact.operator[0], phi
        )  # (n, p): θ̂ is y times these, plus a constant
        # An error is measured against the largest that the predictions could be for a y of that length.
        gain = np.linalg.norm(exact.operator[0], 2) or 1
        units = gain * np.linalg.norm(self.y, axis=-1) + np.linalg.norm(exact.offset)
        units[units == 0] = 1
        fits, expected = model.fits(phi, self.y, rows), exact(self.y)[0]
        super().__init__(
            name,
            phi,
            rows,
            fits,
            expected=expected,
            theta=slopes(expected, phi),
            units=units,
            allowed=tolerance + rounding,
        )


@dataclass(frozen=True)
class AffineMap:
    """The map to predictions = y·operator + offset, at each value of a claim's path."""

    operator: Array  # (path, n, rows)
    offset: Array  # (path, 1, rows)

    def __call__(self, y: Array) -> Array:
        return y @ self.operator + self.offset


def affine_map(claim: Claim, sigma: float, phi: Array, rows: Array) -> AffineMap:
    """Return the claim's exact map from y to its predictions at these rows.

    A smoother has its weights. Otherwise ŷ(row) = ȳ + (row − φ̄)ᵀθ̂, where ȳ and φ̄ are 0 without a free intercept.
    """
    if isinstance(claim, SmootherClaim):
        matrices = _smoother_weights(claim, phi).at(Points(inputs=rows, phi=rows)).matrices()
        return AffineMap(np.concatenate(list(matrices)).mT, np.zeros((1, 1, len(rows))))
    if isinstance(claim, TikhonovClaim):  # the same estimator, in units in which theory keeps its digits
        units = _column_units(normal_matrix(claim, sigma, phi))
        claim = replace(claim, matrix=claim.matrix / np.outer(units, units))
        phi, rows = phi / units, rows / units
    design = directions(phi[None], claim.intercept)
    modes, centred = modes_of(claim, design, sigma), rows - design.centre
    gains = modes.kept[0] / np.where(modes.s > 0, modes.s, np.inf)
    operator = (modes.u * gains[:, None]) @ (centred @ modes.basis).mT + claim.intercept / len(phi)
    start = np.zeros((1, phi.shape[1])) if modes.offset is None else modes.offset[0]
    return AffineMap(operator, (start @ centred.T)[:, None])


def _smoother_weights(claim: SmootherClaim, phi: Array) -> Weights:
    """Return a smoother's weights. Theory asks for a whole problem, though only its design enters them."""
    n, p = phi.shape
    given = Conditions(inputs=phi[None], phi=phi[None], mean=np.zeros((1, n)))
    test = TestPoints(inputs=phi, phi=phi, truth=np.zeros(n), weights=np.full(n, 1 / n), noise_variance=1)
    facts = Facts(n=n, truth=TrueCoefficients(p=p), noise=NoiseFacts(sigma=1), test=test, fixed=given)
    with np.errstate(all="ignore"):
        return weights_of(claim, facts, given)


def room_for_rounding(claim: Claim, sigma: float, phi: Array) -> float:
    """Return the relative error to allow the least careful kind of solver whose pass would still say something."""
    if isinstance(claim, SmootherClaim):
        condition = _smoother_weights(replace(claim, normal_equations=True), phi).condition
        return ROUNDING_UNIT * float(condition.max())
    plain = ROUNDING_UNIT * _condition_number(claim, sigma, phi)
    if plain <= MAX_ROUNDING:
        return plain
    scaled = ROUNDING_UNIT * _scaled_condition_number(claim, sigma, phi)
    # An SVD of Φ feels the columns' units, but only as the square root of what ΦᵀΦ does.
    with_svd = scaled + np.sqrt(ROUNDING_UNIT * plain)
    return float(with_svd) if with_svd <= MAX_ROUNDING else min(scaled, plain)


def _condition_number(claim: Claim, sigma: float, phi: Array) -> float:
    """Return how far a correct solver that goes through ΦᵀΦ may amplify rounding."""
    design = directions(phi[None], claim.intercept)
    if isinstance(claim, TikhonovClaim):
        return float(np.linalg.cond(normal_matrix(claim, sigma, phi)))
    modes = modes_of(claim, design, sigma)
    inverse = np.abs(modes.kept / np.where(modes.s > 0, modes.s, np.inf) ** 2).max()
    if not design.full_rank[0] and np.isfinite(modes.leak).all():
        inverse = np.maximum(inverse, modes.leak.max())
    return float(np.maximum(design.s[0, 0] ** 2 * inverse, 1))


def _scaled_condition_number(claim: Claim, sigma: float, phi: Array) -> float:
    """Return how far a solver that ignores the columns' units, such as QR or Cholesky, may amplify rounding.

    It is infinite for a claim that is not the solution of one linear system.
    """
    if not isinstance(claim, RidgeClaim | TikhonovClaim):
        return np.inf
    matrix = normal_matrix(claim, sigma, phi)
    if not np.isfinite(matrix).all():
        return np.inf
    units = _column_units(matrix)
    return float(np.linalg.cond(matrix / np.outer(units, units)))


def normal_matrix(claim: RidgeClaim | TikhonovClaim, sigma: float, phi: Array) -> Array:
    """Return ΦᵀΦ + αP, with Φ centred if the intercept is free."""
    design = directions(phi[None], claim.intercept)
    centred = phi - design.centre
    if isinstance(claim, TikhonovClaim):
        return centred.T @ centred + claim.alphas[0] * claim.matrix
    alpha = ridge_alphas(claim.unit, claim.values, design.s, sigma)[0, 0]
    return centred.T @ centred + np.diag(np.full(phi.shape[1], alpha))


def _column_units(matrix: Array) -> Array:
    """Return powers of two that bring the matrix's diagonal near 1."""
    return np.ldexp(1.0, np.frexp(matrix.diagonal())[1] // 2)
