"""An estimator made ready for one problem: what it is told, how it runs, and the fits that it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from biasvar._claims import Claim, Statement
from biasvar._estimators.batch import Batch, Designs
from biasvar._results.variables import MetricInfo
from biasvar._schema import Array

# Singular values (designs, r) to filter factors f and 1 − f, each (designs, path, r).
# Both are computed directly, because either may be too small to get from the other.
Filter = Callable[[Array], tuple[Array, Array]]

UNBOUNDED = (0.0, np.inf)


@dataclass(frozen=True, kw_only=True)
class Context:
    """What an estimator is told before the run. It never sees θ₀."""

    name: str
    n: int
    p: int
    sigma: float  # only to convert λ and step sizes
    designs: Designs  # the fixed design, or one with a random design's expected Gram matrix
    random: bool = False
    degrees: tuple[int, ...] | None = None  # of polynomial features
    features_are_inputs: bool = True
    free_intercept: bool = False
    seed: int = 0
    problem_seed: int = 0
    tuned: bool = False  # one value of its path will be chosen in each replicate
    claimed: bool = False  # it is prepared as the claim of outside code, and will not be fitted
    # For an estimator that `needs_trial`: a few data sets like the run's, which depend on `problem_seed` alone.
    trial: Batch | None = None
    keeps_predictors: bool = False  # a metric may want to predict with each fit
    allowed_modules: tuple[str, ...] = ()

    def singular_values(self, intercept: bool) -> Array:
        """The nonzero ones that a typical design has."""
        s = self.designs.spectrum(intercept).s[0][: self.n - intercept]
        return s[s > 0]


@dataclass(frozen=True, kw_only=True)
class Choice:
    """What a tuned estimator chose in each replicate."""

    value: Array  # (designs, responses)
    index: Array  # of the nearest candidate; −1 where none could be chosen
    criterion: Array | None = None  # (designs, responses, candidates); the smallest wins

    @classmethod
    def least(cls, criterion: Array, values: Array) -> "Choice":
        """The candidate with the least criterion. One that has none cannot win. `values` broadcast against it."""
        criterion[np.isnan(criterion)] = np.inf
        return cls.at(criterion.argmin(axis=-1), criterion, values)

    @classmethod
    def at(cls, index: Array, criterion: Array, values: Array) -> "Choice":
        designs, responses = np.arange(index.shape[0])[:, None], np.arange(index.shape[1])
        value = np.broadcast_to(values, criterion.shape)[designs, responses, index]
        return cls(value=value, index=index, criterion=criterion)


@dataclass(frozen=True, kw_only=True)
class Interval:
    """For each coefficient, as (designs, responses, path, p). NaN where there is none."""

    lower: Array
    upper: Array
    se: Array | None = None


@dataclass(frozen=True, kw_only=True)
class Fits:
    """A batch's fits: coefficients, predictions, or both.

    Each array leads with (designs, responses, path), and is NaN where a fit failed.
    """

    rss: Array
    theta: Array | None = None
    intercept: Array | None = None
    predictions: Array | None = None  # at the batch's queries. Without them, the fit is intercept + Φθ.
    fitted: Array | None = None  # its own predictions at the training rows
    predictors: Array | None = None  # outside code's fits, each a function from rows of Φ to predictions
    # Which fits' coefficients may be reported, if not all: outside code may give none, or misleading ones.
    reportable: Array | None = None
    interval: Interval | None = None
    # aᵀa for each θ̂ⱼ = aᵀy, with any choice that the fit made from y taken as fixed. It broadcasts against θ.
    # Only classical intervals need it, so it is worked out on demand.
    unit_variance: Callable[[], Array] | None = None
    residual_variance: Callable[[], Array] | None = (
        None  # σ̂² as (designs, responses), if not least squares' own
    )
    choice: Choice | None = None
    extras: Mapping[str, Array] = field(default_factory=dict)  # further numbers, which become metrics
    error: str = ""  # the first
    warning: str = ""
    contradiction: str = ""  # the first between coefficients and predictions


@dataclass(frozen=True, kw_only=True)
class Candidates:
    name: str
    values: Array
    searched: bool  # False where the values only serve as a histogram's bins
    claim: Claim | None = None  # for the candidates, were each one fixed in advance
    coordinates: Mapping[str, Array] = field(default_factory=dict)  # further values of each, by name
    relative: bool = False  # the values are shares of each replicate's own largest useful one
    extent: tuple[float, float] = UNBOUNDED  # the least and the greatest value that a wider grid could add


@dataclass(frozen=True, kw_only=True)
class Execution:
    """How an estimator runs, which decides the size of its batches and the kind of its workers."""

    one_by_one: bool = False  # it loops over the replicates in Python, and so holds the interpreter's lock
    single_fits: int = 32  # how many of those make a batch, if it has no path
    operations: float = 0.0  # per replicate, roughly, if far more than one least-squares fit takes
    fits_per_replicate: int = 0  # how many it holds at once, if more than it returns


@dataclass(frozen=True, kw_only=True)
class PreparedEstimator:
    """An estimator made ready for one problem."""

    fit: Callable[[Batch], Fits]  # on any designs with these columns, since tuning refits on some of the rows
    intercept: bool  # whether it has a free one
    has_coefficients: bool = True
    predicts: bool = False  # it makes its own predictions, at the batch's queries
    has_interval: bool = False
    interval_from_se: bool = False  # its limits are normal ones at 95%, made from its standard errors
    has_se: bool = True  # if it has intervals, whether standard errors come with them
    counts_df: bool = False  # every run estimates its effective degrees of freedom
    selects: bool = False  # it sets coefficients to exactly 0, so runs count which
    extras: tuple[MetricInfo, ...] = ()
    # The path: its first entry is the dimension, the others are coordinates along it. Empty without a path.
    path: Mapping[str, Array] = field(default_factory=dict)
    claim: Claim | None = None  # None where the estimator is not affine in y
    statements: tuple[Statement, ...] = ()
    filter: Filter | None = None  # lets the engine keep a fixed design's fits factored
    candidates: Candidates | None = None
    # For tuning. Along the path, a number that rises as the fit follows the data more closely.
    flexibility: Array | None = None
    # For tuning. The least and the greatest value of the path beyond which there is no other fit.
    extent: tuple[float, float] = UNBOUNDED
    # For tuning. Each replicate's own values (designs, responses, path), which `fit` then finds in `Batch.path`.
    own_path: Callable[[Batch], Array] | None = None
    validation_rows: int = 0  # how many further rows it wants beside each data set
    by_oracle: bool = False  # its choice knows the truth
    light_tailed: bool = True  # on a fixed design, its fits are known to grow no faster than y
    execution: Execution = field(default_factory=Execution)
    user_code: tuple[object, ...] | None = (
        None  # the function or the models from outside biasvar, with parameters
    )
    constants: Mapping[str, float] = field(default_factory=dict)  # stored with the result
    warnings: tuple[str, ...] = ()

    @property
    def is_outside(self) -> bool:
        """Whether it runs code from outside biasvar."""
        return self.user_code is not None

    def stays_factored(self, random: bool) -> bool:
        """Whether the engine can do without forming its coefficients, on a random design or a fixed one."""
        return self.filter is not None and not random

    @property
    def size(self) -> int:
        return len(next(iter(self.path.values()))) if self.path else 1
