"""The model under test, and its trials: its fits on one design, beside what they should be.

A trial only measures. `_comparisons` decides which trials to run and raises the assertions, and `_mistakes` works out
from failed trials what went wrong.
"""

import contextlib
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import linalg, special

from biasvar._claims import (
    Claim,
    GeneralisedClaim,
    Points,
    RidgeClaim,
)
from biasvar._claims.estimators import ROBUST_KINDS, Optimum
from biasvar._data.loss import LogLoss
from biasvar._data.streams import seed_globally, seeded_globally
from biasvar._errors import InputError, SettingError
from biasvar._estimators import Batch, Context, Designs, External, Fits, PreparedEstimator
from biasvar._estimators.outside import model as models
from biasvar._estimators.outside.answers import Answer, AnswerForm, read_answer
from biasvar._estimators.outside.fitting import as_given, one_by_one
from biasvar._estimators.outside.model import Template, mean_response
from biasvar._estimators.spec import IntervalSettings
from biasvar._schema import Array
from biasvar._user_code.functions import UserFunction
from biasvar.testing._claim import (
    LOSSES,
    MAX_ROUNDING,
    ROUNDING_UNIT,
    affine_map,
    context_of,
    normal_matrix,
    room_for_rounding,
)
from biasvar.testing._designs import (
    noisy_responses,
    on_axes,
    query_rows,
    responses,
)
from biasvar.theory._sparse_conditions import breach_of
from biasvar.theory._svd import directions

# Every answer is given a `predict`. Any of the other parts that it lacks stay NaN.
_ALL_PARTS = AnswerForm(
    coef=True, intercept=True, predict=True, uncertainty=frozenset({"se", "lower", "upper"})
)
# From a faint noise to one that drowns the signal, so that a model which tunes makes many different choices.
NOISE = np.geomspace(0.1, 30, 12)
# A row with less than this share of a residual has none to estimate its variance from.
NO_RESIDUAL = 1e-6


@dataclass(frozen=True, kw_only=True)
class Model:
    """The code under test: an object with `fit` and `predict`, or a function of X and y."""

    source: Any
    role: str  # the argument that it came as
    family: str = "gaussian"  # of its responses
    weights: Array | None = None  # passed to each fit as `sample_weight`
    earlier: tuple[Array, Array] | None = None  # an X and a y to which each copy of an object is fitted first

    def __post_init__(self) -> None:
        if self.is_function and (inspect.isclass(self.source) or not callable(self.source)):
            raise InputError(
                f"{self.role}: {self.name} has no fit and predict. Give an object with both, or a function of X and y."
            )

    @property
    def is_function(self) -> bool:
        return not models.is_model(self.source)

    @property
    def name(self) -> str:
        if self.is_function and callable(self.source):
            return UserFunction(self.source).name
        return str(getattr(self.source, "__name__", type(self.source).__name__))

    @property
    def takes_weights(self) -> bool:
        return UserFunction(self.source if self.is_function else self.source.fit).takes("sample_weight")

    @property
    def may_overwrite(self) -> bool:
        """Whether the model says, as scikit-learn's do, that it works in its caller's arrays."""
        parts = [] if self.is_function else models.parts(self.source)
        return any(getattr(part, name, None) is False for part in parts for name in ("copy_X", "copy"))

    def weighted(self, weights: Array) -> "Model":
        return replace(self, weights=weights)

    def coded(self, y: Array) -> Array:
        """Return real responses (…, n) as ones of the model's family: their ranks, cut into classes or counts."""
        if self.family == "gaussian":
            return y
        levels = 2 if self.family == "binomial" else 6
        return np.floor(levels * ((y.argsort().argsort() + 1) / (y.shape[-1] + 0.1)) ** 1.5)

    def prepared(self, phi: Array) -> PreparedEstimator:
        """Return the model as an estimator of a study, which fits a fresh, seeded copy to each response."""
        call = self._call(phi)

        def fit(phi: Array, y: Array, seed: int) -> Answer:
            weights = {} if self.weights is None else {"sample_weight": self.weights.copy()}
            return call(phi, y, seed, **weights)

        context = context_of(phi, family=self.family)
        return one_by_one([fit], _ALL_PARTS, context, path={}, claimed=None, user_code=(self.source,))

    def fits(self, phi: Array, y: Array, rows: Array) -> Fits:
        """Fit each of the responses (responses, n), and predict at these rows."""
        queries = Points(inputs=rows[None], phi=rows[None])
        return self.prepared(phi).fit(Batch(designs=Designs(phi[None]), y=y[None], queries=queries))

    def overwritten(self, phi: Array, y: Array) -> list[str]:
        """Return the names of the arguments whose arrays a fit or a prediction changes."""
        call, changed = self._call(phi), set()
        originals = {"X": phi, "y": as_given(self.coded(y), LOSSES[self.family]), "the X of predict": phi}
        if self.weights is not None:
            originals["sample_weight"] = self.weights
        # NumPy works in place in either order, but LAPACK only on arrays in Fortran's.
        for copy in (np.copy, partial(np.copy, order="F")):
            given = {name: copy(values) for name, values in originals.items()}
            weights = {name: given[name] for name in given.keys() & {"sample_weight"}}
            # Errors and warnings are for the other comparisons to report.
            with seeded_globally(0), warnings.catch_warnings(), contextlib.suppress(Exception):
                warnings.simplefilter("ignore")
                if predict := call(given["X"], given["y"], 0, **weights).predict:
                    predict(given["the X of predict"])
            changed |= {name for name in given if not np.array_equal(given[name], originals[name])}
        return [name for name in originals if name in changed]

    def _call(self, phi: Array) -> Callable[..., Answer]:
        """Return a function of X, y, a seed and any weights, which makes one fit."""
        return (
            self._function_call()
            if self.is_function
            else self._object_call(context_of(phi, family=self.family))
        )

    def _function_call(self) -> Callable[..., Answer]:
        takes_rng = UserFunction(self.source).takes("rng")
        mean = loss.mean if isinstance(loss := LOSSES[self.family], LogLoss) else np.asarray

        def call(phi: Array, y: Array, seed: int, **weights: Array) -> Answer:
            np.random.seed(seed)
            seeded = {"rng": np.random.default_rng(seed)} if takes_rng else {}
            answer = read_answer(self.source(phi, y, **seeded, **weights), phi.shape[1])
            if answer.predict is None:
                answer.intercept = 0.0 if answer.intercept is None else answer.intercept
                answer.predict = lambda rows: mean(rows @ answer.coef + answer.intercept)
            answer.extras = {}
            return answer

        return call

    def _object_call(self, context: Context) -> Callable[..., Answer]:
        try:  # a study's own rehearsal refuses invalid parameters
            External.model_validate({"kind": "sklearn", "class": self.source}).prepare(context)
        except SettingError as error:
            raise InputError(f"{self.role}: {error.problem}") from None
        template = Template(models.build(self.source, {}, ()))

        def call(phi: Array, y: Array, seed: int, **weights: Array) -> Answer:
            fitted = template.fresh(seed)
            if self.earlier:
                fitted.fit(*map(np.copy, self.earlier))
                seed_globally(seed)
            fitted.fit(phi, y, **weights)
            coef, se = (_per_column(fitted, name, phi.shape[1]) for name in ("coef_", "se_"))
            return Answer(
                predict=partial(mean_response, fitted),
                coef=coef,
                intercept=getattr(fitted, "intercept_", None),
                uncertainty={} if se is None else {"se": se},
            )

        return call


def _per_column(fitted: Any, name: str, p: int) -> Array | None:
    """Return this attribute of a fitted object, if it has one number for each column."""
    values = getattr(fitted, name, None)
    return None if values is None or np.size(values) != p else np.ravel(values)


def why_broken(fits: Fits) -> str:
    """Return why some fit gave no finite predictions, or an empty string if all did."""
    assert fits.predictions is not None
    if fits.error:
        return f"raised {fits.error}"
    return "" if np.isfinite(fits.predictions).all() else "predictions are not finite"


@dataclass(frozen=True, kw_only=True)
class Score:
    """How a model did on one design, as one line of a failure's message."""

    design: str
    phi: Array
    error: float
    allowed: float
    remark: str = ""  # a failure in words, where the error does not tell it
    warning: str = ""  # the model's first

    @property
    def passed(self) -> bool:
        return not self.remark and self.error <= self.allowed

    def __str__(self) -> str:
        n, p = self.phi.shape
        finding = self.remark or f"relative error {self.error:.2g}, allowed {self.allowed:.2g}"
        return f"  {'pass' if self.passed else 'FAIL'}  {self.design} ({n} × {p}): {finding}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Trial:
    """A model's fits on one design, beside the predictions and coefficients that are expected of it."""

    name: str
    phi: Array
    rows: Array
    y: Array  # (responses, n)
    fits: Fits
    expected: Array  # (responses, rows)
    expected_theta: Array  # (responses, p); NaN if there are none
    units: Array  # (responses,): the largest that the expected predictions could be for a y of that length
    allowed: float

    @property
    def predictions(self) -> Array:
        assert self.fits.predictions is not None
        return self.fits.predictions[0, :, 0]

    @property
    def axes(self) -> slice:
        """The rows that take one step along each axis."""
        return on_axes(self.phi)

    @property
    def steps(self) -> Array:
        """The length of the step along each axis."""
        return self.rows[self.axes].diagonal()

    def size_of(self, differences: Array) -> Array:
        """Return the largest relative size among differences of shape (…, responses, rows)."""
        return (np.linalg.norm(differences, axis=-1) / self.units).max(axis=-1)

    @property
    def broken(self) -> str:
        return why_broken(self.fits)

    @cached_property
    def mismatch(self) -> float:
        """The largest relative error of the predictions."""
        return np.inf if self.broken else float(self.size_of(self.predictions - self.expected))

    @cached_property
    def error(self) -> float:
        """The largest relative error of the predictions, and of any `coef_`, since a study reads that too."""
        assert self.fits.theta is not None
        theta = self.fits.theta[0, :, 0]
        if self.broken or np.isnan(theta).all() or np.isnan(self.expected_theta).all():
            return self.mismatch
        gap = self.size_of((theta - self.expected_theta) * self.steps)
        return max(self.mismatch, np.inf if np.isnan(gap) else float(gap))

    @property
    def predicts_as_expected(self) -> bool:
        return self.mismatch <= self.allowed

    def gaps_between_repeats(self) -> Array:
        """Return how the fits to the first and the last response differ, though those responses are the same."""
        gaps = np.zeros_like(self.predictions)
        gaps[-1] = self.predictions[-1] - self.predictions[0]
        return gaps

    @property
    def passed(self) -> bool:
        return self.error <= self.allowed

    @property
    def score(self) -> Score:
        return Score(
            design=self.name,
            phi=self.phi,
            error=self.error,
            allowed=self.allowed,
            remark=self.broken,
            warning=self.fits.warning,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class ClaimTrial(Trial):
    """A trial against an affine claim."""

    claim: Claim
    sigma: float
    coefficient_weights: Array  # (n, p): the claim's θ̂ is y times these, plus a constant

    @property
    def has_full_rank(self) -> bool:
        return bool(directions(self.phi[None], self.claim.intercept).full_rank[0])


def claim_trial(
    model: Model, claim: Claim, sigma: float, name: str, phi: Array, tolerance: float
) -> ClaimTrial:
    """Fit the model on one design, and set the claim's exact predictions beside its own."""
    rounding = room_for_rounding(claim, sigma, phi)
    if not rounding <= MAX_ROUNDING:
        raise InputError(
            f"on the design {name}, rounding could move a correct fit by {rounding:.1g} of its size, so a pass would "
            "mean nothing. Use a better conditioned design, or a claim that converges."
        )
    rows, y, axes = query_rows(phi, between=not claim.is_linear_model), responses(phi), on_axes(phi)
    exact = affine_map(claim, sigma, phi, rows)
    gain = np.linalg.norm(exact.operator[0], 2) or 1
    units = gain * np.linalg.norm(y, axis=-1) + np.linalg.norm(exact.offset)
    units[units == 0] = 1

    def slopes(predictions: Array) -> Array:
        return (predictions[:, axes] - predictions[:, -1:]) / rows[axes].diagonal()

    expected = exact(y)[0]
    return ClaimTrial(
        name=name,
        claim=claim,
        sigma=sigma,
        phi=phi,
        rows=rows,
        y=y,
        fits=model.fits(phi, y, rows),
        expected=expected,
        expected_theta=slopes(expected),
        coefficient_weights=slopes(exact.operator[0]),
        units=units,
        allowed=tolerance + rounding,
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class ReferenceTrial(Trial):
    """A trial against another implementation, which need not be affine."""

    reference_fits: Fits

    @property
    def of_reference(self) -> Trial:
        """The same trial, with the reference in the model's place."""
        return replace(self, fits=self.reference_fits)


def reference_trial(
    model: Model, reference: Model, name: str, phi: Array, tolerance: float
) -> ReferenceTrial:
    """Fit both the model and the reference on one design."""
    rows, usual = query_rows(phi, between=True), responses(phi)
    y = model.coded(np.vstack([usual[:-1], noisy_responses(phi, NOISE), usual[-1:]]))
    fits = reference.fits(phi, y, rows)
    assert fits.predictions is not None and fits.theta is not None
    expected, lengths = fits.predictions[0, :, 0], np.linalg.norm(y, axis=-1)
    sizes = np.ones(len(y)) if why_broken(fits) else np.linalg.norm(expected, axis=-1)
    # A fit that happens to be near 0 is measured against a typical one.
    units = np.maximum(sizes, np.median(sizes / lengths) * lengths)
    s = directions(phi[None]).s[0]
    condition = (s[0] / s[s > 0][-1]) ** 2 if s[0] else 1.0
    rounding = ROUNDING_UNIT * condition
    return ReferenceTrial(
        name=name,
        phi=phi,
        rows=rows,
        y=y,
        fits=model.fits(phi, y, rows),
        reference_fits=fits,
        expected=expected,
        expected_theta=fits.theta[0, :, 0],
        units=np.where(units > 0, units, lengths),
        allowed=tolerance + min(rounding, MAX_ROUNDING),
    )


class LinearFitTrial:
    """A model's intercepts and coefficients for some responses, which a subclass holds to the claimed conditions."""

    mismatch: float

    def __init__(self, model: Model, name: str, phi: Array, y: Array, tolerance: float) -> None:
        self.name, self.phi, self.y, self.allowed, self.family = name, phi, y, tolerance, model.family
        rows, axes = query_rows(phi), on_axes(phi)
        self.fits = fits = model.fits(phi, self.y, rows)
        assert fits.predictions is not None and fits.theta is not None
        self.broken, predictions = why_broken(fits), fits.predictions[0, :, 0]
        self.intercept, self.theta = predictions[:, -1], fits.theta[0, :, 0]
        if np.isnan(self.theta).all():  # the model gives no coefficients, but its predictions reveal them
            self.theta = (predictions[:, axes] - predictions[:, -1:]) / rows[axes].diagonal()
            # A difference of predictions cannot tell 0 from rounding.
            self.theta[np.abs(self.theta * rows[axes].diagonal()) < 1e-14 * np.abs(predictions[:, -1:])] = 0
        gaps = np.abs(predictions - self.intercept[:, None] - self.theta @ rows.T).max(axis=1)
        terms = np.abs(self.y).max(axis=1) + (np.abs(self.theta) @ np.abs(rows).T).max(axis=1)
        self.bend = float(np.max(gaps / terms))  # how far predict is from intercept + Φθ

    @property
    def score(self) -> Score:
        remark = self.broken
        if not remark and self.bend > max(self.allowed, 1e-10):
            remark = f"predict is off its own coefficients by {self.bend:.2g}"
        return Score(
            design=self.name,
            phi=self.phi,
            error=self.mismatch,
            allowed=self.allowed,
            remark=remark,
            warning=self.fits.warning,
        )


class OptimumTrial(LinearFitTrial):
    """A trial of the lasso or one of its relatives, whose fits must meet the conditions of their optimum."""

    def __init__(self, model: Model, optimum: Optimum, name: str, phi: Array, tolerance: float) -> None:
        super().__init__(model, name, phi, responses(phi), tolerance)
        self.mismatch = self.miss(optimum)

    def miss(self, optimum: Optimum, scales: Array | float = 1.0) -> float:
        """Return the most by which a condition is missed beyond rounding, as a share of any penalty.

        With `scales`, the conditions are those of a fit to the columns divided by them.
        """
        if self.broken or not np.isfinite(self.theta).all():
            return np.inf
        phi, theta = self.phi / scales, self.theta * scales
        with np.errstate(all="ignore"):
            breach = breach_of(
                optimum, phi[None], self.y[None], self.intercept[None, :, None], theta[None, :, None]
            )
        shares = breach.size / np.where(breach.penalty > 0, breach.penalty, 1)
        return float(np.nan_to_num(shares, nan=np.inf).max())


def stated_uncertainty(trial: Trial) -> dict[str, Array]:
    """Return whichever the model gives of `se`, and of the distances from θ̂ to `lower` and `upper`."""
    interval, theta = trial.fits.interval, trial.fits.theta
    assert interval and interval.se is not None and theta is not None
    parts = {"se": interval.se, "lower": theta - interval.lower, "upper": interval.upper - theta}
    return {name: values[0, :, 0] for name, values in parts.items() if not np.isnan(values).all()}


def uncertainty_error(trial: Trial, expected: dict[str, Array]) -> float:
    """Return the largest relative error among the parts that both have, with each column in its own units."""
    stated, errors = stated_uncertainty(trial), [0.0]
    for name in stated.keys() & expected.keys():
        gaps, sizes = (
            np.linalg.norm(each * trial.steps, axis=-1)
            for each in (stated[name] - expected[name], expected[name])
        )
        errors.append(np.max(gaps / np.where(sizes > 0, sizes, 1)))
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


class IntervalTrial:
    """A trial's standard errors and limits, beside the textbook's formulas. For `gls`, the data are whitened."""

    def __init__(self, trial: ClaimTrial, interval: IntervalSettings) -> None:
        self.trial, self.name, self.allowed = trial, trial.name, trial.allowed
        self.kind, self._level = interval.kind or "classical", interval.level
        claim, n, columns = trial.claim, len(trial.phi), trial.phi
        self._root = np.eye(n)  # of the noise's assumed covariance
        if isinstance(claim, GeneralisedClaim):
            correlation = linalg.toeplitz(claim.rho ** np.arange(n))
            self._root = claim.scale(trial.phi)[:, None] * np.linalg.cholesky(correlation)
        if claim.intercept:
            columns = np.column_stack([np.ones(n), columns - columns.mean(axis=0)])
        basis, y = np.linalg.qr(self.whitened(columns))[0], self.whitened(trial.y.T).T
        self.squares = (y - y @ basis @ basis.T) ** 2  # of least squares' residuals
        self._left = 1 - np.sum(basis**2, axis=1)  # 1 − leverage
        self.weights = (
            self._root.T @ trial.coefficient_weights
        ) ** 2  # of each row's variance in each coefficient's
        self.n, self.dof = n, n - columns.shape[1]

    def whitened(self, columns: Array) -> Array:
        return np.asarray(linalg.solve_triangular(self._root, columns, lower=True))

    def defines(self, kind: str) -> bool:
        """Return whether the design leaves the residuals that this kind of standard error needs."""
        if kind == "posterior" and not isinstance(self.trial.claim, RidgeClaim):
            return False
        return self.dof > 0 and (kind not in ROBUST_KINDS or self._left.min() > NO_RESIDUAL)

    def se(self, kind: str) -> Array:
        """Return the standard errors of this kind, as (responses, p)."""
        noise, trial = self.squares.sum(axis=-1, keepdims=True) / self.dof, self.trial
        if kind == "classical":
            return np.sqrt(noise * self.weights.sum(axis=0))
        if kind == "posterior":
            assert isinstance(trial.claim, RidgeClaim)
            return np.sqrt(
                noise * np.linalg.inv(normal_matrix(trial.claim, trial.sigma, trial.phi)).diagonal()
            )
        inflation = {"hc0": 1, "hc1": self.n / self.dof, "hc2": 1 / self._left, "hc3": 1 / self._left**2}
        return np.sqrt(self.squares * inflation[kind] @ self.weights)

    def miss(self, se: Array, normal: bool = False) -> float:
        """Return how far the model is from these standard errors, with Student's limits or else normal ones."""
        tail = (1 - self._level) / 2
        reach = -se * (special.ndtri(tail) if normal else special.stdtrit(self.dof, tail))
        return uncertainty_error(self.trial, {"se": se, "lower": reach, "upper": reach})

    @cached_property
    def mismatch(self) -> float:
        return self.miss(self.se(self.kind))

    @property
    def score(self) -> Score:
        remark = "" if stated_uncertainty(self.trial) else "no standard errors, or only NaN"
        return Score(
            design=self.name, phi=self.trial.phi, error=self.mismatch, allowed=self.allowed, remark=remark
        )
