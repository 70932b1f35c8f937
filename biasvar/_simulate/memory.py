"""The memory that one cell needs, counted from the sizes of its largest arrays.

A factor says how many arrays of that size are alive at once. Where that varies, the lower count is taken,
so that no study is refused which would fit. experiments/benchmarks/memory.py holds the sums against real runs.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from biasvar._claims import GeneralisedClaim, KernelClaim, NeighborsClaim, SmootherClaim, SplineClaim
from biasvar._claims.estimators import ROBUST_KINDS, stated_interval
from biasvar._config import Settings
from biasvar._data import Problem
from biasvar._data.populations import GROUPS, MATCHED_POINTS, SOBOL_POINTS
from biasvar._data.problem import CURVE_POINTS
from biasvar._data.spec import TestInputs
from biasvar._data.user_functions import pooled_rows
from biasvar._errors import SettingError
from biasvar._estimators import PreparedEstimator
from biasvar._metrics.accumulators import TAIL_LENGTH
from biasvar._metrics.clouds import LONG
from biasvar._metrics.quantiles import QUANTILE_REPLICATES
from biasvar._recorders.samples import REFITTED_AT_ONCE
from biasvar._simulate.blocks import BatchSizes
from biasvar.theory._intervals import MAX_ROWS
from biasvar.theory._readings import POINTS_OTHERWISE

# The limit on memory, so that a study too large to hold is refused before it runs, and what is stored.


FLOAT = 8.0  # bytes
MAX_BYTES = 8e9
MAX_COVARIANCE_SIZE = 100
MAX_SAMPLES = 1000
SAMPLE_BYTES = 20e6


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """Bytes of memory, besides those of Python and the libraries."""

    held: float = 0.0  # kept for the whole run
    working: float = 0.0  # more, while one worker runs one task
    saving: float = 0.0  # more, once the workers are done, while the result is put together and written

    def __add__(self, other: "Footprint") -> "Footprint":
        return Footprint(
            held=self.held + other.held,
            working=max(self.working, other.working),
            saving=self.saving + other.saving,
        )

    def peak(self, workers: int = 1) -> float:
        return self.held + max(workers * self.working, self.saving)

    def require_within_limit(self, key: str, fix: str) -> None:
        if (needed := self.peak()) > MAX_BYTES:
            problem = (
                f"needs at least {needed / 1e9:.3g} GB of memory, and the limit is {MAX_BYTES / 1e9:g} GB."
            )
            raise SettingError(key, f"{problem} {fix}")


def stores_covariance(settings: Settings, p: int) -> bool:
    return p <= MAX_COVARIANCE_SIZE if settings.store.covariance is None else settings.store.covariance


def default_samples(estimators: Iterable[tuple[Problem, PreparedEstimator]]) -> int:
    """How many replicates of every estimator in every cell can be stored whole."""
    numbers = 0
    for problem, prepared in estimators:
        curve = CURVE_POINTS if prepared.predicts and problem.dim == 1 else 0
        numbers += prepared.size * (problem.p + 3 + curve)
    return min(max(int(SAMPLE_BYTES // (8 * numbers)), 1), MAX_SAMPLES)


# The memory that a smoother's weights take: n² numbers or more, for each design that is being worked on.


# While theory works on one design: how many matrices of rows by rows, and of test points by rows, are alive.
_WORKING = {KernelClaim: (5, 2), SplineClaim: (6, 3), NeighborsClaim: (5, 4)}
# While a fit predicts: how many of test points by rows.
_PREDICTING = {KernelClaim: 1, NeighborsClaim: 4}


@dataclass(frozen=True, kw_only=True)
class SmootherBytes:
    law: float = 0.0  # of a fixed design, once it is worked out
    theory: float = 0.0  # more, while a law is worked out
    predicting: float = 0.0  # while a batch is fitted
    per_checked: float = 0.0  # for each replicate of a batch that is held to its law


def smoother_bytes(problem: Problem, prepared: PreparedEstimator) -> SmootherBytes:
    """All zero unless the estimator is a smoother, tunes one, or claims to be one."""
    claim = prepared.claim or (prepared.candidates and prepared.candidates.claim)
    if not isinstance(claim, SmootherClaim):
        return SmootherBytes()
    n, p, tests, size = problem.n, problem.p, problem.facts.test.count, claim.size
    predicting = FLOAT * _PREDICTING.get(type(claim), 0) * tests * n
    if problem.facts.noise.unknown or (problem.random and not prepared.claim):  # no law is worked out
        return SmootherBytes(predicting=predicting)
    readings, bias = POINTS_OTHERWISE, tests
    if isinstance(claim, GeneralisedClaim):
        readings, bias = readings + p + 1, 2 * p
        law, theory = 2 * n * p + 2 * size * n, 7 * n * p + 3 * n * readings
    else:
        squares, oblongs = _WORKING.get(type(claim), (4, 3))
        law, theory = n * n, max(squares * n * n, oblongs * tests * n)
    per_checked = 4 * size * readings
    if not problem.facts.one_law:
        per_checked += 2 * size * readings**2
    if problem.random:
        law, per_checked = 0, per_checked + 2 * size * bias
    return SmootherBytes(
        law=FLOAT * law,
        theory=FLOAT * theory,
        predicting=predicting,
        per_checked=FLOAT * per_checked if prepared.claim else 0.0,
    )


# The rule for a single input has a few hundred points.
ONE_INPUT_POINTS = 256
# The products that a factored path's prediction loss needs, at most.
CROSS_TERMS = 30


def of_problem(settings: Settings) -> Footprint:
    """Known before anything is built."""
    n, dim = settings.design.shape
    p = settings.feature_spec.size(dim)
    written = settings.test if isinstance(settings.test, TestInputs) else None
    if max(n, p, dim, written.size or 0 if written else 0) > MAX_BYTES:  # and perhaps past a float's range
        return Footprint(held=FLOAT * MAX_BYTES)
    tests, own_columns = _test_points(settings, p), _own_columns(settings, p)
    held = tests * (p + 2 + GROUPS) + p * min(p, tests)
    if settings.design.is_random:
        rows = _population_points(settings, p)
        held += rows * (p + min(rows, p))
        batch = 2 * n * (dim + own_columns)
    else:
        rows, batch = n, 0
        held += n * (dim + own_columns + 2) + (n + p) * min(n, p)
    working = max(batch, _decomposing(rows, p), 3 * tests * max(p, dim))
    return Footprint(held=FLOAT * held, working=FLOAT * working)


def of_estimators(settings: Settings, estimators: Iterable[tuple[Problem, PreparedEstimator]]) -> Footprint:
    """What these estimators add to their problem, apart from their share of the result."""
    lanes: dict[BatchSizes, list[_Arrays]] = defaultdict(list)
    for problem, prepared in estimators:
        pace = BatchSizes.of(problem, prepared)
        lanes[pace].append(_Arrays(settings=settings, problem=problem, prepared=prepared, pace=pace))
    everyone = [each for lane in lanes.values() for each in lane]
    problem = max((each.problem for each in everyone), key=lambda each: each.p)
    n, p, r = problem.n, problem.p, min(problem.n, problem.p)
    held = sum(each.held for each in everyone)
    if not problem.random and len({each.prepared.intercept for each in everyone}) == 2:
        held += FLOAT * (n + p) * r  # the design is factorised both centred and as it is
    # The estimators of a lane keep their fits until the batch ends, but are fitted one after another.
    running = max(
        max(each.data for each in lane) + sum(each.fits for each in lane) + max(each.fitting for each in lane)
        for lane in lanes.values()
    )
    finishing = sum(each.law for each in everyone) + max(each.finishing for each in everyone)
    if not problem.random:  # theory decomposes the design for itself
        finishing = max(finishing + FLOAT * n * r, FLOAT * (n * r + _decomposing(n, p)))
    return Footprint(held=held, working=max(running, finishing))


def _own_columns(settings: Settings, p: int) -> int:
    """The columns of Φ, unless it is the very array of the inputs."""
    return 0 if settings.feature_spec.are_inputs and p == settings.design.shape[1] else p


def _population_points(settings: Settings, p: int) -> int:
    if settings.design.kind == "function":
        return pooled_rows(*settings.design.shape)
    dim = settings.design.shape[1]
    if dim == 1:
        return ONE_INPUT_POINTS
    return max(MATCHED_POINTS, 4 * dim) if settings.polynomial_loss and p <= dim + 1 else SOBOL_POINTS


def _test_points(settings: Settings, p: int) -> int:
    if isinstance(settings.test, TestInputs):
        return settings.test.size or len(settings.test.rows or ())
    if settings.test == "train" or not settings.design.can_be_redrawn:
        return settings.design.shape[0]
    return _population_points(settings, p)


def _decomposing(rows: int, columns: int) -> int:
    """The numbers that LAPACK and NumPy need for one SVD, besides its result."""
    return 3 * rows * columns + 4 * min(rows, columns) ** 2


@dataclass(frozen=True, kw_only=True)
class _Arrays:
    """The bytes of one estimator's arrays in one cell, by how long they live."""

    settings: Settings
    problem: Problem
    prepared: PreparedEstimator
    pace: BatchSizes

    @property
    def _rank(self) -> int:
        return min(self.problem.n, self.problem.p)

    @property
    def _batch(self) -> int:
        return min(self.pace.batch, self.settings.replicates)

    @property
    def _factored(self) -> bool:
        return self.prepared.stays_factored(self.problem.random)

    @property
    def _one_law(self) -> bool:
        return self.problem.facts.one_law

    @property
    def _checked(self) -> bool:
        """Whether replicates are held against a law by modes one by one."""
        return self._modal and not (self._factored and self._one_law)

    @property
    def _modal(self) -> bool:
        return self.prepared.claim is not None and not isinstance(self.prepared.claim, SmootherClaim)

    @property
    def _smoother(self) -> SmootherBytes:
        return smoother_bytes(self.problem, self.prepared)

    @property
    def _tally(self) -> float:
        """The moments of a block, or of all blocks so far."""
        size, p, r = self.prepared.size, self.problem.p, self._rank
        tests = len(self.problem.facts.test.truth)
        if self._factored:
            numbers = r * r
        else:
            numbers = size * (
                3 * tests if self.prepared.predicts else 3 * p if p > LONG else min(p, tests) ** 2
            )
            if self.problem.facts.truth.theta is not None and not self.prepared.predicts:
                numbers += size * p * (p if p <= LONG or stores_covariance(self.settings, p) else 3)
        if self._checked:
            numbers += size * r * r
            if self.problem.random:
                numbers += 3 * size * p * p
        if not (self._one_law and self.prepared.claim):
            numbers += 4 * size * min(self.settings.replicates, TAIL_LENGTH)
        return FLOAT * numbers

    @property
    def held(self) -> float:
        """For the whole run."""
        size, p, r = self.prepared.size, self.problem.p, self._rank
        numbers = 0
        if self._factored:
            numbers = 2 * p * r + 2 * r * r + 4 * size * (2 * r + CROSS_TERMS)
        if self.prepared.predicts:
            numbers = len(self.problem.facts.test.truth) * p
        held = FLOAT * numbers
        if self.prepared.claim:
            held += self._smoother.law
        if self._checked and not self.problem.random:
            held += self.law + FLOAT * self.problem.n * r
        # Moments are kept for the checkpoint once a block is whole.
        return held + self._tally if self.settings.replicates >= self.pace.block else held

    @property
    def data(self) -> float:
        """A batch's data sets and their decompositions, which the estimators of a lane share."""
        n, p, r = self.problem.n, self.problem.p, self._rank
        numbers = 2 * n if self.problem.facts.noise.gaussian else 3 * n
        if self.prepared.intercept:
            numbers += n
        if self.problem.random:
            numbers += n * (self.problem.dim + _own_columns(self.settings, p) + 1)
            by_gram = p <= 32 and p < n  # such a design may need no SVD
            if self.prepared.predicts:
                numbers += n * self.problem.dim  # the inputs are drawn in pieces and joined
            elif not by_gram:
                numbers += (n + p) * r  # the factors
            if self._checked:
                numbers += (n * p if by_gram else 2 * n * p) + p * r  # theory's own decomposition
        return FLOAT * self._batch * numbers

    @property
    def fits(self) -> float:
        """Its fits to a batch, their laws and their moments."""
        size, n, p, r = self.prepared.size, self.problem.n, self.problem.p, self._rank
        if self._factored and self._one_law:
            return self._tally + FLOAT * min(self.pace.block, self.settings.replicates) * r
        numbers = 3 * size * p
        if self.prepared.predicts:
            numbers += size * (n + 2 * len(self.problem.facts.test.truth))
        if self._checked and self.problem.random:
            numbers += 12 * size * r + 4 * p * r + (n * r if self.prepared.intercept else 0)
        if self._checked and not self.problem.facts.noise.gaussian:
            numbers += 3 * size * r + 3 * r * r
        series = 6 * size * min(self.pace.block, self.settings.replicates)
        if not (self._one_law and self.prepared.claim):
            series += 2 * size * min(QUANTILE_REPLICATES, self.settings.replicates)
        return (
            self._tally + FLOAT * (self._batch * numbers + series) + self._batch * self._smoother.per_checked
        )

    @property
    def fitting(self) -> float:
        """More, while it fits and scores a batch."""
        size, n, p, r = self.prepared.size, self.problem.n, self.problem.p, self._rank
        own = FLOAT * self._batch * self.prepared.validation_rows * (2 * size + p)
        if self._factored and self._one_law:  # only the stored samples are written out
            return own + FLOAT * min(self._batch, REFITTED_AT_ONCE) * size * (4 * p + 6)
        size = max(size, self.prepared.execution.fits_per_replicate)
        numbers = self._batch * 3 * size * p
        if self.prepared.predicts:
            tests = len(self.problem.facts.test.truth)
            numbers = self._batch * size * max(n, tests) + 3 * (n + tests) * p
        if self._checked and not self.problem.facts.noise.gaussian:
            numbers += self._batch * 2 * r * r + 2 * n * r
        merging = self._tally if self.settings.replicates > self.pace.batch else 0.0
        theory = self._smoother.theory if self.prepared.claim else 0.0
        return max(own + self._smoother.predicting, FLOAT * numbers + merging, theory)

    @property
    def law(self) -> float:
        """Its exact law on a fixed design, which lives until the whole cell is finished."""
        size, n, p, r = self.prepared.size, self.problem.n, self.problem.p, self._rank
        if self.problem.random or not self._modal:
            return self._smoother.law
        return FLOAT * (
            3 * p * r + r * r + size * (4 * p + 8 * r) + (n * r if self.prepared.intercept else 0)
        )

    @property
    def finishing(self) -> float:
        """More, while its moments are turned into metrics and checks."""
        p = self.problem.p
        covariances = FLOAT * self.prepared.size * p * p if stores_covariance(self.settings, p) else 0.0
        theory = 0.0 if self.problem.random else max(self._smoother.theory, self._exact_rates)
        return 2 * (covariances + self._tally) + theory

    @property
    def _exact_rates(self) -> float:
        """Exact coverage decomposes the residuals' covariance, unless the interval and the noise are the plainest."""
        n, facts = self.problem.n, self.problem.facts
        if not (
            self.prepared.has_interval and self.prepared.claim and facts.noise.gaussian and n <= MAX_ROWS
        ):
            return 0.0
        robust = stated_interval(self.prepared.statements).kind in ROBUST_KINDS
        return FLOAT * 5 * n * n if robust or not facts.noise.white else 0.0
