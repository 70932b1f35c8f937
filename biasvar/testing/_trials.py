"""What every comparison shares: a trial on one design, the assertion that all passed, and the search for a mistake.

A mistake is named only if, once made on purpose, it reproduces the model's fits. Each kind of claim lists its own
mistakes, from the simplest to the most involved, and `likeliest` searches any such list.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from biasvar._estimators import Fits
from biasvar._schema import Array
from biasvar.testing._designs import on_axes

ROUNDING_UNIT = 16 * np.finfo(float).eps
# With more room for rounding than this, a pass would say little.
MAX_ROUNDING = 1e-3
# Below this error, a solver that stops early is likelier than another estimator.
NEARLY_RIGHT = 0.01
# A mistake accounts for a mismatch if it leaves no more than this share of it, as an iterative solver may.
LEFT_OVER = 0.02
DOES_NOT_WORK = "fit(X, y) or predict(X) does not work on these NumPy arrays"

# The mistakes that any kind of estimator may have.
SCALINGS: dict[str, Callable[[Array], Array]] = {
    "standard deviation": lambda phi: phi.std(axis=0),
    "root mean square": lambda phi: np.sqrt((phi**2).mean(axis=0)),
    "range": lambda phi: np.ptp(phi, axis=0),
    "largest magnitude": lambda phi: np.abs(phi).max(axis=0),
}
INTERCEPTS = {
    "free": "the model fits a free intercept, and the claim has none (add 'intercept': True to the claim)",
    "none": "the model fits no intercept, and the claim has a free one",
    "penalised": "a penalised intercept: it is shrunk like the coefficient of a column of ones",
    "uncentred": "the intercept is the mean of y, but the columns are not centred",
    "unshifted": "the intercept is the mean of y, without subtracting the columns' means times the coefficients",
}
# Factors on a penalty, as functions of the number of rows.
PENALTY_SLIPS: dict[str, Callable[[int], float]] = {
    "multiplied by n, as when the loss is a mean over rows and not a sum": lambda n: n,
    "divided by n, as when the loss is a sum over rows and not a mean": lambda n: 1 / n,
    "multiplied by n − 1": lambda n: n - 1,
    "divided by n − 1": lambda n: 1 / (n - 1),
}


@dataclass(eq=False)
class Trial:
    """A trial says how a model did on one design. It is one line of a failure's message."""

    name: str  # of the design
    phi: Array
    error: float
    allowed: float
    remark: str = ""  # a failure in words, where the error does not tell it
    warning: str = ""  # the model's first

    @property
    def mismatch(self) -> float:
        """The part of the error that a mistake must account for."""
        return self.error

    @property
    def passed(self) -> bool:
        return not self.remark and self.error <= self.allowed

    def __str__(self) -> str:
        n, p = self.phi.shape
        finding = self.remark or f"relative error {self.error:.2g}, allowed {self.allowed:.2g}"
        return f"  {'pass' if self.passed else 'FAIL'}  {self.name} ({n} × {p}): {finding}"


class PredictionTrial(Trial):
    """A trial of a model's predictions at some rows, and of any `coef_`, since a study reads that too."""

    def __init__(
        self,
        name: str,
        phi: Array,
        rows: Array,
        fits: Fits,
        *,
        expected: Array,
        theta: Array,
        units: Array,
        allowed: float,
    ) -> None:
        """Compare the fits with the `expected` predictions (responses, rows), and with `theta` unless that is NaN.

        Errors are measured in `units`, one for each response.
        """
        assert fits.predictions is not None and fits.theta is not None
        self.rows, self.fits, self.predictions = rows, fits, fits.predictions[0, :, 0]
        self.expected, self.units = expected, units
        self.steps = rows[on_axes(phi)].diagonal()  # the length of the step along each axis
        super().__init__(name, phi, np.inf, allowed, why_broken(fits), fits.warning)
        self.has_right_coefficients = False
        if not self.remark:
            self.error = self.mismatch
            if not (np.isnan(fits.theta).all() or np.isnan(theta).all()):
                gap = self.size_of((fits.theta[0, :, 0] - theta) * self.steps)
                self.error = max(self.error, np.inf if np.isnan(gap) else float(gap))
                self.has_right_coefficients = bool(gap <= allowed)

    @property
    def mismatch(self) -> float:
        """The largest relative error of the predictions alone."""
        return np.inf if self.remark else float(self.size_of(self.predictions - self.expected))

    @property
    def predicts_wrongly(self) -> bool:
        """Whether the model gave predictions, but not those expected."""
        return not self.remark and self.mismatch > self.allowed

    def size_of(self, differences: Array) -> Array:
        """Return the largest relative size among differences of shape (…, responses, rows)."""
        return (np.linalg.norm(differences, axis=-1) / self.units).max(axis=-1)

    def gap_between_repeats(self, predictions: Array) -> float:
        """Return how far apart the fits to the first and the last response are, though those are the same."""
        return float(np.linalg.norm(predictions[-1] - predictions[0]) / self.units[-1])

    def uncertainty_error(self, expected: dict[str, Array]) -> float:
        """Return the largest relative error in the `stated_uncertainty`, with each column in its own units."""
        stated, errors = stated_uncertainty(self.fits), [0.0]
        for part in stated.keys() & expected.keys():
            gaps = np.linalg.norm((stated[part] - expected[part]) * self.steps, axis=-1)
            sizes = np.linalg.norm(expected[part] * self.steps, axis=-1)
            errors.append(np.max(gaps / np.where(sizes > 0, sizes, 1)))
        return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


def why_broken(fits: Fits) -> str:
    """Return why some fit gave no finite predictions, or an empty string if all did."""
    assert fits.predictions is not None
    if fits.error:
        return f"raised {fits.error}"
    return "" if np.isfinite(fits.predictions).all() else "predictions are not finite"


def stated_uncertainty(fits: Fits) -> dict[str, Array]:
    """Return whichever the model gives of `se`, and of the distances from θ̂ to `lower` and `upper`."""
    interval, theta = fits.interval, fits.theta
    assert interval and interval.se is not None and theta is not None
    parts = {"se": interval.se, "lower": theta - interval.lower, "upper": interval.upper - theta}
    return {name: values[0, :, 0] for name, values in parts.items() if not np.isnan(values).all()}


def assert_passed(trials: Sequence[Trial], headline: str, cause: Callable[[], str]) -> dict[str, float]:
    """Assert that every design passed, and return the error on each. `cause` is called only after a failure."""
    __tracebackhide__ = True
    if failed := [trial for trial in trials if not trial.passed]:
        lines = [f"{headline} on {len(failed)} of {len(trials)} designs.", f"Likely cause: {cause()}."]
        lines += map(str, trials)
        lines += [f"The model warned: {trial.warning}" for trial in failed if trial.warning][:1]
        raise AssertionError("\n".join(lines))
    return {trial.name: trial.error for trial in trials}


T = TypeVar("T", bound=Trial)


@dataclass(frozen=True)
class Mistake(Generic[T]):
    """A mistake in words, and the error that is left in a trial once the mistake is made on purpose."""

    words: str | Callable[[Sequence[T]], str]  # a function gets the trials that the mistake reproduces
    misfit: Callable[[T], float]


def likeliest(mistakes: Iterable[Mistake[T]], trials: Sequence[T]) -> str:
    """Return the simplest mistake that reproduces the most failed trials, or "" if none reproduces over half."""
    wrong = [trial for trial in trials if trial.mismatch > trial.allowed]
    best: Mistake[T] | None = None
    explained: list[T] = []
    least = np.inf
    for mistake in mistakes if wrong else ():
        found, excess = _reproduced(mistake, wrong, needed=max(len(explained), len(wrong) // 2 + 1))
        # A later mistake is more involved, so it must do clearly better.
        if found and (len(found) > len(explained) or excess < least / 2):
            best, explained, least = mistake, found, excess
        if len(explained) == len(wrong) and least <= 1:
            break
    if best is None:
        return ""
    words = best.words if isinstance(best.words, str) else best.words(explained)
    rest = ", ".join(trial.name for trial in wrong if trial not in explained)
    return f"{words}. That does not account for: {rest}" if rest else words


def _reproduced(mistake: Mistake[T], trials: Sequence[T], needed: int) -> tuple[list[T], float]:
    """Return the trials that the mistake reproduces, if enough, and its worst misfit over what is allowed."""
    found, excess = [], 0.0
    for done, trial in enumerate(trials, start=1):
        misfit = mistake.misfit(trial)
        if misfit <= max(trial.allowed, LEFT_OVER * trial.mismatch) < np.inf:
            found.append(trial)
            excess = max(excess, misfit / max(trial.allowed, ROUNDING_UNIT))
        if len(found) + len(trials) - done < needed:
            return [], np.inf
    return found, excess


def column_scales(scaling: str, phi: Array) -> Array:
    """Return what one of the `SCALINGS` divides each column by."""
    scales = SCALINGS[scaling](phi)
    return np.where(scales > 0, scales, 1)


def scaling_words(scaling: str) -> str:
    return f"hidden scaling: each column is divided by its {scaling} before the fit"


def factor_words(factor: float) -> str:
    """Return the words for a setting that is this many times the claimed one."""
    return f"off by a relative {factor - 1:+.2g}" if abs(factor - 1) < 0.01 else f"multiplied by {factor:.4g}"


def early_stop_hint(largest_error: float) -> str:
    """Return the advice for fits that miss their claim by only a little."""
    return (
        "It is nearly right, like a solver that stops early or works in single precision: "
        f"tighten the solver, or raise tolerance (the largest error is {largest_error:.2g})"
    )
