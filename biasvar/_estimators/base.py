"""The three things that pass between an estimator and the rest of biasvar.

An estimator's entry in a config is told the `Context` of one problem, and makes a `PreparedEstimator` for it. That
turns each batch of data sets into `Fits`. Tuning and intervals are wrappers: functions that take one prepared
estimator and return another.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np

from biasvar._claims.estimators import Claim, Statement
from biasvar._data.loss import SQUARED_ERROR, Loss
from biasvar._estimators.batch import Batch, ColumnScaler, Designs
from biasvar._results.variables import POINT, MetricInfo
from biasvar._schema import Array

# A filter maps singular values (designs, r) to the factors f and 1 − f, each (designs, path, r).
# Both are computed directly, because either may be too small to get from the other.
Filter = Callable[[Array], tuple[Array, Array]]

Fit = Callable[[Batch], "Fits"]

UNBOUNDED = (0.0, np.inf)


def _unchanged(fit: Fit) -> Fit:
    return fit


@dataclass(frozen=True, kw_only=True)
class Context:
    """What an estimator is told about the problem before the run. It never sees θ₀."""

    name: str
    n: int
    p: int
    sigma: float  # only to convert λ and step sizes, and to place default grids
    # The noise's real size as a share of σ, if it is much smaller. None where a function draws the data.
    noise_share: float | None = 1.0
    designs: Designs  # the fixed design, or one with a random design's expected Gram matrix
    random: bool = False  # each replicate draws its own design
    loss: Loss = SQUARED_ERROR  # scores held-out rows
    degrees: tuple[int, ...] | None = None  # of polynomial features
    features_are_inputs: bool = True
    free_intercept: bool = False
    seed: int = 0
    tuned: bool = False  # one value of its path will be chosen in each replicate
    claimed: bool = False  # it is prepared as the claim of outside code, and will not be fitted
    # For an estimator that `needs_trial`: a few data sets like the run's, which do not depend on the run's seed.
    trial: Batch | None = None
    keeps_predictors: bool = False  # a metric may want to predict with each fit
    allowed_modules: tuple[str, ...] = ()  # those that the user has agreed to import
    # An estimator that cross-validates by itself passes its fit through this, so that whatever a wrapper
    # does to the whole data set, such as scaling its columns, is done anew to each fold.
    for_folds: Callable[[Fit], Fit] = _unchanged

    @property
    def least_sigma(self) -> float:
        """The least noise that a default grid must suit. Where it is unknown, that is a thousandth of y's spread."""
        if self.noise_share is not None:
            return self.sigma * self.noise_share
        assert self.trial
        return float(self.trial.y.std()) / 1000

    def singular_values(self, intercept: bool) -> Array:
        """Return the nonzero singular values of a typical design, which is centred if the intercept is free."""
        s = self.designs.spectrum(intercept).s[0][: self.n - intercept]
        return s[s > 0]

    def rank(self, intercept: bool) -> int:
        """Return the rank of a typical design, which does not count a free intercept."""
        return len(self.singular_values(intercept))

    def slope_count(self, intercept: bool) -> int:
        """Return how many coefficients can be nonzero. A free intercept takes the place of a constant feature."""
        return int(self.designs.slopes(intercept).sum())

    def interpolates(self, intercept: bool) -> bool:
        """Return whether least squares fits every row exactly, and so leaves no residuals."""
        return self.rank(intercept) + intercept >= self.n


class Status(IntEnum):
    """How one fit ended. Only the fits that are `OK` are scored."""

    OK = 0
    FAILED = 1  # it raised, did not converge, or had no candidate to choose
    SEPARATED = 2  # the estimate does not exist, because the likelihood has no maximum. This is no error.


def failed_where(failed: Array) -> Array:
    """Return the statuses of fits, given which of them failed."""
    return np.where(failed, Status.FAILED, Status.OK)


@dataclass(frozen=True, kw_only=True)
class Choice:
    """What a tuned estimator chose in each replicate."""

    value: Array  # (designs, responses)
    index: Array  # of the nearest candidate; −1 where none could be chosen
    criterion: Array | None = None  # (designs, responses, candidates); the smallest wins

    @classmethod
    def at(cls, index: Array, criterion: Array, values: Array) -> "Choice":
        """Choose the candidates with these indices. `values` must broadcast against the criterion."""
        designs, responses = np.arange(index.shape[0])[:, None], np.arange(index.shape[1])
        value = np.broadcast_to(values, criterion.shape)[designs, responses, index]
        return cls(value=value, index=index, criterion=criterion)


@dataclass(frozen=True, kw_only=True)
class Interval:
    """An interval for each coefficient, as arrays (designs, responses, path, p) that are NaN where there is none."""

    lower: Array
    upper: Array
    se: Array | None = None


# The fields of `Fits` that are plain arrays with an entry for each fit.
_ALONG_PATH = (
    *("train_loss", "status", "theta", "intercept", "predictions", "fitted"),
    *("predictors", "reportable", "cv_error"),
)


@dataclass(frozen=True, kw_only=True)
class Fits:
    """One estimator's fits to a batch: coefficients, predictions, or both.

    Each array leads with (designs, responses, path). Its entries mean nothing where a fit is not `ok`.
    """

    train_loss: (
        Array  # the sum of the study's loss over the training rows: the residual sum of squares, or −ℓ
    )
    status: Array | Status = Status.OK  # one for each fit, or one for all
    theta: Array | None = None
    intercept: Array | None = None
    predictions: Array | None = None  # at the batch's queries. Without them, the fit is intercept + Φθ.
    fitted: Array | None = None  # its own predictions at the training rows
    predictors: Array | None = None  # outside code's fits, each a function from rows of Φ to predictions
    # Which fits' coefficients may be reported, if not all: outside code may give none, or misleading ones.
    reportable: Array | None = None
    interval: Interval | None = None
    # aᵀa for each θ̂ⱼ = aᵀy, with any choice that the fit made from y taken as fixed. It broadcasts against θ.
    # Under a log loss it is the variance of θ̂ⱼ itself. Only intervals need it, so it is worked out on demand.
    unit_variance: Callable[[], Array] | None = None
    # σ̂² as (designs, responses), if it is not that of least squares.
    residual_variance: Callable[[], Array] | None = None
    choice: Choice | None = None
    cv_error: Array | None = None  # its own estimate of its mean loss on new rows
    extras: Mapping[str, Array] = field(default_factory=dict)  # numbers become metrics; functions do not
    # The batch's first message of each kind.
    error: str = ""
    warning: str = ""
    contradiction: str = ""  # between a fit's coefficients and its predictions

    @property
    def ok(self) -> Array:
        """Which fits can be scored: their status is `OK`, and they did not overflow."""
        return np.asarray(np.equal(self.status, Status.OK) & np.isfinite(self.train_loss))

    @property
    def separated(self) -> Array:
        """Which estimates do not exist. They are not `ok`, but neither have they failed."""
        return np.broadcast_to(np.equal(self.status, Status.SEPARATED), self.train_loss.shape)

    def fitted_values(self, batch: Batch) -> Array:
        """Return the predictions at the training rows, as (designs, responses, path, n)."""
        if self.fitted is not None:
            return self.fitted
        assert self.theta is not None and self.intercept is not None
        return self.theta @ batch.designs.phi.mT[:, None] + self.intercept[..., None]

    def at(self, index: Array) -> "Fits":
        """Return each replicate's fit at its own point (designs, responses) of the path, as a path of length 1."""
        designs, responses = np.arange(index.shape[0])[:, None], np.arange(index.shape[1])

        def pick(values: Any) -> Any:
            if values is None:
                return None
            whole = np.broadcast_to(values, (*self.train_loss.shape, *np.shape(values)[3:]))
            return whole[designs, responses, index][:, :, None]

        interval, variance = self.interval, self.unit_variance
        return replace(
            self,
            **{name: pick(getattr(self, name)) for name in _ALONG_PATH},
            interval=interval and Interval(**{name: pick(values) for name, values in vars(interval).items()}),
            unit_variance=variance and (lambda: pick(np.array(variance(), copy=None, ndmin=4))),
            extras={name: pick(values) for name, values in self.extras.items()},
        )

    def times(self, factors: Array) -> "Fits":
        """Return fits that were made on columns times these factors (designs, p), as fits on the columns themselves."""
        assert self.theta is not None
        factors, variance = factors[:, None, None], self.unit_variance
        return replace(
            self, theta=self.theta * factors, unit_variance=variance and (lambda: variance() * factors**2)
        )


def fit_rescaled(fit: Fit, scaling: ColumnScaler, batch: Batch) -> Fits:
    """Fit on scaled columns, and return the fits in the original units."""
    return fit(batch.scaled(scaling)).times(batch.designs.scaled(scaling)[0])


# Gives the degrees of freedom of an estimator's fits to a batch, which broadcast against (designs, responses, path).
DegreesOfFreedom = Callable[[Batch, Fits], Array]


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """Which parts an estimator's `Fits` will have."""

    coefficients: bool = True
    predictions: bool = False  # its own, at the batch's queries
    limits: bool = False  # of an interval for each coefficient
    se: bool = False  # a standard error for each coefficient
    cv_error: bool = False
    extras: tuple[MetricInfo, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What is known of an estimator's behaviour that decides which metrics a run gives it, and how."""

    counts_df: bool = False  # every run estimates its effective degrees of freedom
    selects: bool = False  # it sets coefficients to exactly 0, so runs count which
    light_tailed: bool = True  # on a fixed design, its fits are known to grow no faster than y


@dataclass(frozen=True, kw_only=True)
class Search:
    """What `tune` needs to know of a path, besides its values."""

    # Along the path, a number that rises as the fit follows the data more closely. Without it, as for a user's
    # function, the fit with the largest training error counts as the simplest.
    flexibility: Array | None = None
    # The least and the greatest value beyond which there is no other fit, so that a wider grid would not help.
    extent: tuple[float, float] = UNBOUNDED
    # Gives each replicate its own values (designs, responses, path), which `fit` then finds in `Batch.path`.
    own_values: Callable[[Batch], Array] | None = None


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """The values among which a tuned estimator chooses, and what it needs to choose."""

    name: str
    values: Array
    searched: bool  # False where a formula gives the value, and these only serve as a histogram's bins
    claim: Claim | None = None  # for the candidates, were each one fixed in advance
    coordinates: Mapping[str, Array] = field(default_factory=dict)  # further values of each, by name
    relative: bool = False  # the values are shares of each replicate's own largest useful one
    extent: tuple[float, float] = UNBOUNDED  # as in `Search`
    validation_rows: int = 0  # how many further rows must be drawn beside each data set
    by_oracle: bool = False  # the choice knows the truth

    @property
    def parameters(self) -> Mapping[str, Array]:
        """Each candidate's value of the parameter that is tuned, or of each of several that are crossed."""
        return self.coordinates if self.name == POINT else {self.name: self.values}


@dataclass(frozen=True, kw_only=True)
class Execution:
    """How an estimator runs, which decides the size of its batches and the kind of its workers."""

    operations: float = 0.0  # per replicate, roughly, if far more than one least-squares fit takes
    fits_per_replicate: int = 0  # how many it holds at once, if more than it returns
    own_designs: bool = False  # it makes a design for each replicate, even of a fixed one
    user_code: tuple[object, ...] | None = None  # the outside function or models, with their parameters
    single_fits: int = 32  # how many fits of outside code make a batch, if it has no path


@dataclass(frozen=True, kw_only=True)
class PreparedEstimator:
    """An estimator made ready for one problem: a function that fits, and a description of what it gives."""

    # It must work on any designs with these columns, since tuning refits on some of the rows.
    fit: Fit
    intercept: bool  # whether it has a free one
    # The first entry is the path's dimension, and the others are coordinates along it. Empty for a single fit.
    path: Mapping[str, Array] = field(default_factory=dict)
    outputs: Outputs = Outputs()
    traits: Traits = Traits()
    search: Search = Search()
    execution: Execution = Execution()
    claim: Claim | None = None  # what theory is told of an estimator that is affine in y
    statements: tuple[Statement, ...] = ()  # whatever else theory and the checks may hold it to
    filter: Filter | None = None  # lets the engine keep a fixed design's fits factored
    df: DegreesOfFreedom | None = None  # if those that tuning.py would work out are not its own
    candidates: Candidates | None = None  # of a tuned estimator
    constants: Mapping[str, float] = field(default_factory=dict)  # stored with the result
    warnings: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        """The number of fits that it returns for each replicate."""
        return len(next(iter(self.path.values()))) if self.path else 1

    @property
    def has_coefficients(self) -> bool:
        return self.outputs.coefficients

    @property
    def predicts(self) -> bool:
        """Whether it is scored by predictions of its own, and not by intercept + Φθ."""
        return self.outputs.predictions

    @property
    def has_interval(self) -> bool:
        return self.outputs.limits or self.outputs.se

    @property
    def is_outside(self) -> bool:
        """Whether it runs code from outside biasvar, one fit at a time and holding the interpreter's lock."""
        return self.execution.user_code is not None

    @property
    def validation_rows(self) -> int:
        """How many further rows it wants beside each data set."""
        return self.candidates.validation_rows if self.candidates else 0
