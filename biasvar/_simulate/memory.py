"""Refusing a study that is too large to hold, before it runs.

Each function bounds the few arrays that can be large, from sizes alone. The bounds err on the low side, so as to refuse
little that would fit. What a study really takes is measured by `--dry-run` (`pilot.py`).
"""

from collections.abc import Sequence

from biasvar._claims.estimators import GeneralisedClaim, SmootherClaim
from biasvar._config import Settings, Study
from biasvar._data import Problem
from biasvar._data.problem import CURVE_POINTS
from biasvar._data.spec import TestInputs
from biasvar._errors import SettingError
from biasvar._estimators import PreparedEstimator
from biasvar._metrics.subject import Subject
from biasvar._simulate.blocks import BatchSizes

FLOAT = 8  # bytes
MAX_BYTES = 8e9
# A decomposition holds a matrix about this many times over: itself, its factors and LAPACK's workspace.
COPIES = 5
# The metrics, table rows and verdicts of one value on a path take about as much as this many numbers.
NUMBERS_PER_POINT = 400
# By default, a result keeps as many replicates whole as fit in these bytes, up to a count.
SAMPLE_BYTES, MAX_SAMPLES = 20e6, 1000


def require_memory(needed: float, key: str, fix: str) -> None:
    """Refuse the config's `key` if it needs more bytes than the limit."""
    if needed > MAX_BYTES:
        gigabytes = min(needed, 1e300) / 1e9  # a product of sizes may be past a float's range
        raise SettingError(
            key,
            f"needs at least {gigabytes:.3g} GB of memory, and the limit is {MAX_BYTES / 1e9:g} GB. {fix}",
        )


def design_bytes(settings: Settings) -> int:
    """Return the bytes of one copy of a cell's design and test points, before either is built."""
    n, dim = settings.design.shape
    width = max(settings.feature_spec.size(dim), dim)
    tests = (settings.test.size or 0) if isinstance(settings.test, TestInputs) else 0
    # A random design's population has at least as many points as it has columns.
    return FLOAT * width * (tests + (max(n, width) if settings.design.is_random else n))


def require_design_fits(settings: Settings, key: str = "design") -> None:
    """Refuse a design that is too large to decompose."""
    require_memory(
        COPIES * design_bytes(settings), key, "Lower n, dim, the number of features or the test size."
    )


def require_designs_fit(study: Study) -> None:
    """Refuse a study whose designs are too large, singly or together, before any is built."""
    for cell in study.cells:
        with study.locating(cell.levels):
            require_design_fits(cell.settings)
    with study.locating({}):
        # Every cell keeps its design and one factor of it.
        held = sum(2 * design_bytes(cell.settings) for cell in study.cells)
        require_memory(held, "sweep", "Use fewer levels, or split the study.")


def fitting_bytes(problem: Problem, prepared: PreparedEstimator, replicates: int) -> int:
    """Return the bytes that a worker needs to fit, score and check one batch of an estimator."""
    n, p, tests = problem.n, problem.p, problem.facts.test.count
    batch = min(BatchSizes.of(problem, prepared).batch, replicates)
    fits = max(prepared.size, prepared.execution.fits_per_replicate)
    outputs = 3 * p + 2 * prepared.validation_rows + (n + 2 * tests if prepared.predicts else 0)
    numbers = batch * (
        fits * outputs + (3 * n * p if problem.random or prepared.execution.own_designs else 2 * n)
    )
    claim = prepared.claim
    if prepared.candidates:  # each is judged on every row
        numbers += len(prepared.candidates.values) * n
        claim = prepared.candidates.claim
    if isinstance(claim, SmootherClaim) and not isinstance(claim, GeneralisedClaim):
        numbers += COPIES * n * max(n, tests)  # a weight for each pair of a point and a row
    elif prepared.claim and (problem.random or not prepared.filter):  # its fits cannot stay factored
        numbers += prepared.size * p * min(n, p)  # the checks' second moments
    return FLOAT * numbers


def result_bytes(cells: Sequence[Sequence[Subject]], replicates: int) -> int:
    """Return the bytes of the estimators' part of a result, in which every cell is padded to the largest."""
    numbers = 0
    for subjects in zip(*cells, strict=True):
        path = max(each.prepared.size for each in subjects)
        p = max(each.problem.p if each.prepared.has_coefficients else 0 for each in subjects)
        samples = min(max(each.detail.samples for each in subjects), replicates)
        # A covariance is stored with its standard error and its exact value.
        covariances = 3 * p * p * any(each.detail.covariance for each in subjects)
        numbers += path * (NUMBERS_PER_POINT + samples * (p + 3) + 5 * p + covariances)
    return FLOAT * len(cells) * numbers


def require_result_fits(study: Study, size: int, samples: int = 0) -> None:
    """Refuse a result of `size` bytes, `samples` replicates included, if it cannot be held twice, as saving does."""
    if samples and study.cells[0].settings.store.samples:
        key, fix = "store.samples", "Lower it."
    elif len(study.cells) > 1:
        key, fix = (
            "sweep",
            "Cells are padded to the largest. Use fewer levels, or store: {covariance: false}.",
        )
    else:
        key, fix = "estimators", "Use fewer of them, shorter paths or fewer features."
    with study.locating({}):
        require_memory(2 * size, key, fix)


def default_samples(cells: Sequence[Sequence[Subject]]) -> int:
    """Return how many of the first replicates of every estimator in every cell are stored whole by default."""
    numbers = 0
    for subject in (subject for cell in cells for subject in cell):
        keeps_curves = subject.prepared.predicts or not subject.problem.loss.is_quadratic
        curve = CURVE_POINTS if keeps_curves and subject.problem.dim == 1 else 0
        numbers += subject.prepared.size * (subject.problem.p + 3 + curve)
    return min(max(int(SAMPLE_BYTES // (FLOAT * numbers)), 1), MAX_SAMPLES)
