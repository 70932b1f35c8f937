"""Estimates of memory, so that a study too large to hold is refused before anything is built."""

from dataclasses import dataclass

from biasvar._config import Settings
from biasvar._errors import SettingError
from biasvar._estimators import Fitter
from biasvar._problems.populations import MATCHED_POINTS, SOBOL_POINTS
from biasvar._problems.problem import CURVE_POINTS, TestInputs

MAX_BYTES = 8e9
MAX_COVARIANCE_SIZE = 100
MAX_SAMPLES = 1000
SAMPLE_BYTES = 20e6
# Metrics, table rows and verdicts, for each value on a path.
BYTES_PER_POINT = 8000


@dataclass(frozen=True)
class Footprint:
    held: float = 0.0  # bytes kept for the whole run
    working: float = 0.0  # more bytes, while one worker runs one block

    def __add__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.held + other.held, max(self.working, other.working))

    def require_within_limit(self, key: str, fix: str) -> None:
        if (needed := self.held + self.working) > MAX_BYTES:
            problem = (
                f"needs at least {needed / 1e9:.3g} GB of memory, and the limit is {MAX_BYTES / 1e9:g} GB."
            )
            raise SettingError(key, f"{problem} {fix}")


def stores_covariance(settings: Settings, p: int) -> bool:
    return p <= MAX_COVARIANCE_SIZE if settings.store.covariance is None else settings.store.covariance


def of_problem(settings: Settings) -> Footprint:
    n, dim = settings.design.shape
    p = settings.feature_spec.size(dim)
    if max(n, p) > MAX_BYTES:  # and perhaps past the range of a float
        return Footprint(MAX_BYTES * 8)
    tests = settings.test.size or 0 if isinstance(settings.test, TestInputs) else 0
    drawn = dim > 1 and settings.design.kind in ("gaussian", "uniform")
    linear = settings.polynomial_loss and p <= dim + 1
    tests = max(tests, MATCHED_POINTS, drawn * (4 * dim if linear else SOBOL_POINTS))
    held, working = tests * p + 4 * p * min(p, tests), 3 * tests * (p + dim) + 6 * p * min(n, p)
    if settings.design.sampling == "random":
        return Footprint(
            8.0 * (held + tests * p), 8.0 * (working + 6 * (32 if n * p <= 2**19 else 8) * n * (p + dim))
        )
    return Footprint(8.0 * (held + n * (3 * p + dim)), 8.0 * (working + 4 * n * p + 32 * n))


def of_estimator(settings: Settings, fitter: Fitter, p: int, factored: bool) -> Footprint:
    matrices = 8.0 * fitter.size * p * p
    held = fitter.size * (BYTES_PER_POINT + 200.0 * p) + 6 * matrices * stores_covariance(settings, p)
    dense = not factored or settings.noise.kind != "gaussian"
    return Footprint(held, 12 * matrices * dense + 8.0 * 16 * 8 * fitter.size * p)


def sample_bytes(fitter: Fitter, p: int, one_input: bool) -> int:
    """For one replicate that is kept whole."""
    return 8 * fitter.size * (p + 3 + CURVE_POINTS * (fitter.black_box and one_input))
