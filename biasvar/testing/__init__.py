"""Theory as a regression test. Failures are plain `AssertionError`s, so any test runner will do.

`assert_matches_theory` turns the verdicts of a whole study into an assertion. `check_estimator` fits one model
(`_model`) on a few designs (`_designs`), and holds it to a claim (`_claim`) or to a reference. Each way to compare has
a module: `_affine`, `_optimum` and `_reference`. All report their `_trials` alike, and share one search for mistakes.
"""

import numbers
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from biasvar._claims.estimators import Claim
from biasvar._config import Config
from biasvar._errors import BiasvarWarning, InputError
from biasvar._results import catalogue
from biasvar._results.frames import verdicts
from biasvar._results.netcdf import load
from biasvar._results.parts import whole
from biasvar._results.verdicts import RunVerdict, check_lines
from biasvar._run import run
from biasvar._schema import MAX_MAGNITUDE, Array, suggestion
from biasvar._simulate.threads import single_threaded
from biasvar.testing._affine import assert_affine, assert_matches_map
from biasvar.testing._claim import Claimed
from biasvar.testing._designs import DESIGNS, USUAL_COLUMNS, Makers
from biasvar.testing._model import LOSSES, CodeUnderTest, assert_leaves_arrays_alone, assert_refits_afresh
from biasvar.testing._optimum import assert_optimal
from biasvar.testing._reference import assert_agrees

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["assert_matches_theory", "check_estimator"]

# A design costs a fit for each row, and memory for their square.
MAX_ROWS = 1000
# Errors are relative to the largest possible fit, so a model that predicts 0 scores less than 1.
MAX_TOLERANCE = 0.1
SHOWN = 10  # the most checks that a failure lists


def check_estimator(
    model: Any,
    claim: Mapping[str, Any] | str | None = None,
    *,
    reference: Any = None,
    family: str = "gaussian",
    tolerance: float = 1e-8,
    sigma: float | None = None,
    designs: Sequence[str] | Mapping[str, ArrayLike] | None = None,
    sample_weights: bool = True,
) -> dict[str, float]:
    """Assert that a model computes the claimed estimator, or what a reference does, and return its error by design.

    Copies of the model are fitted to n + 1 responses, which determine an affine map, and to a few more,
    which show whether it is one. Its standard errors and its use of `sample_weight` are checked too,
    and so is that it starts afresh on a refit and leaves its caller's arrays alone.

    Args:
        model: any object with `fit(X, y)` and `predict(X)`, or a function of X and y. It is left as it is.
        claim: written like a built-in estimator, as in `{"kind": "ridge", "alpha": 3, "intercept": True}`,
            or just `"affine"`.
        reference: in place of a claim, another model or function to agree with.
        family: the responses that the model is for: gaussian, binomial or poisson. For the last two, its fits are
            held to the claim's score equations, and a classifier is read by `predict_proba`.
        tolerance: the relative error allowed beyond rounding. Raise it for iterative solvers.
        sigma: the σ that the model assumes, where the claim has a `lambda` or a `step_size`.
        designs: names among tall, wide, collinear, badly_scaled, intercept, repeated_column and
            constant_column (all by default), or a mapping from names to matrices of your own.
        sample_weights: whether to check a model that takes `sample_weight` with weights as well.

    Raises:
        AssertionError: the model misses the claim. The message says where, by how much, and the likely cause.
        InputError: the arguments cannot be used.
    """
    __tracebackhide__ = True
    if not (isinstance(family, str) and family in LOSSES):
        raise InputError(f"family is {family!r}. Give one of {', '.join(LOSSES)}.")
    tested = CodeUnderTest(source=model, role="model", family=family)
    if family == "gaussian" and hasattr(model, "predict_proba"):
        raise InputError(f"model: {tested.name} is a classifier. Pass family='binomial'.")
    if not _between(tolerance, 0, MAX_TOLERANCE):
        raise InputError(f"tolerance is {tolerance!r}. Give a relative error from 0 to {MAX_TOLERANCE}.")
    if sigma is not None and not _between(sigma, 1 / MAX_MAGNITUDE, MAX_MAGNITUDE):
        raise InputError(f"sigma is {sigma!r}. Give the noise's standard deviation, a positive number.")
    if (claim is None) == (reference is None):
        raise InputError("give either a claim, such as {'kind': 'ols'}, or reference=, but not both.")
    weighs = sample_weights and tested.takes_weights
    with single_threaded:
        if reference is not None:
            other = CodeUnderTest(source=reference, role="reference", family=family)
            matrices = _matrices(designs, DESIGNS, lambda name: DESIGNS[name](USUAL_COLUMNS))
            errors = assert_agrees(tested, other, matrices, tolerance, weighs=weighs and other.takes_weights)
        else:
            claimed = Claimed(claim, sigma, family)
            matrices = _matrices(designs, claimed.designs, claimed.design)
            errors = _assert_claim(tested, claimed, matrices, claimed.tolerance or tolerance, weighs)
        if not tested.is_function:
            name, phi = next(iter(matrices.items()))
            assert_refits_afresh(tested, name, phi, tolerance)
        if not tested.may_overwrite:
            assert_leaves_arrays_alone(tested, matrices, weighs)
    return errors


def _assert_claim(
    model: CodeUnderTest, claimed: Claimed, matrices: dict[str, Array], tolerance: float, weighs: bool
) -> dict[str, float]:
    """Assert that the model meets the claim, by the comparison that suits its kind."""
    __tracebackhide__ = True
    headline = f"{model.name} misses the claim {claimed.text}"
    if claimed.kind == "affine":
        return assert_affine(model, matrices, tolerance, headline)
    # The claim is read on every design first, so that one which it cannot apply to is refused before any fit.
    first, *_ = (claimed.on(name, phi) for name, phi in matrices.items())
    if isinstance(first, Claim):
        return assert_matches_map(model, claimed, matrices, tolerance, headline, weighs=weighs)
    return assert_optimal(
        model, first, matrices, tolerance, headline
    )  # its conditions are the same on every design


def _between(value: Any, low: float, high: float) -> bool:
    """Return whether the value is a number within these limits."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and low <= float(value) <= high


def _matrices(
    designs: Sequence[str] | Mapping[str, ArrayLike] | None, known: Makers, make: Callable[[str], Array]
) -> dict[str, Array]:
    """Return the designs by name: the user's own, or the chosen ones among those `known`."""
    designs = list(known) if designs is None else designs
    if isinstance(designs, Mapping) and designs:
        return {str(name): _own_matrix(name, rows) for name, rows in designs.items()}
    names = [designs] if isinstance(designs, str) else designs
    if not (isinstance(names, Sequence) and names and all(isinstance(name, str) for name in names)):
        raise InputError(
            "designs: expected names, such as ['tall'], or matrices by name, such as {'mine': X}."
        )
    matrices = {}
    for name in names:
        if name not in known:
            raise InputError(f"designs: there is no design {name!r}. {suggestion(name, known)}")
        matrices[name] = make(name)
    return matrices


def _own_matrix(name: str, rows: ArrayLike) -> Array:
    """Return a user's design as an array, or refuse it."""
    try:
        phi = np.array(rows, dtype=float)
    except (TypeError, ValueError):
        phi = np.empty(0)
    if phi.ndim != 2 or not phi.size or not np.all(np.abs(phi) <= MAX_MAGNITUDE):
        raise InputError(
            f"designs.{name}: is not a matrix of finite numbers. Give one, with a row per observation."
        )
    if max(phi.shape) > MAX_ROWS:
        raise InputError(
            f"designs.{name}: has shape {phi.shape}. Keep {MAX_ROWS:,} rows and columns at most."
        )
    return phi


def assert_matches_theory(
    study: xr.DataTree | Config, *, strict: bool = False, require: Sequence[str] = (), **options: Any
) -> xr.DataTree:
    """Assert that a simulation agrees with theory, and return its result.

    Args:
        study: a result, its folder or `.nc` file, or a config to run.
        strict: fail on any inconclusive check, instead of warning.
        require: estimators that must be checked. Others may have no theory.
        options: for `biasvar.run`, such as `jobs` or `overrides`.

    Raises:
        AssertionError: a check failed, nothing could be checked, or no check of some estimator was conclusive.
        InputError: the arguments cannot be used.
    """
    __tracebackhide__ = True
    result = _result(study, options)
    table, outcome = verdicts(result), RunVerdict.of(result)
    required, names = [require] if isinstance(require, str) else list(require), table["estimator"].unique()
    for name in required:
        if name not in names:
            raise InputError(f"require: the study has no estimator {name!r}. {suggestion(name, names)}")

    if outcome.verdict == "fail":
        headline = f"The simulation contradicts theory ({outcome.headline}):"
        raise AssertionError(_listing(headline, check_lines(result, "fail", SHOWN)))
    identifying = [name for name, info in catalogue.checks(whole(result)).items() if info.identifies]
    table = table[table["check"].isin(identifying)]
    if unchecked := _unchecked(table, list(names) if outcome.verdict == "no theory" else required):
        raise AssertionError(_listing("Nothing could be checked against theory for:", unchecked))
    if outcome.verdict == "inconclusive":
        headline = f"Some checks are inconclusive ({outcome.headline}):"
        message = _listing(headline, check_lines(result, "inconclusive", SHOWN))
        if strict:
            raise AssertionError(message)
        warnings.warn(message, BiasvarWarning, stacklevel=2)
    return result


def _result(study: xr.DataTree | Config, options: dict[str, Any]) -> xr.DataTree:
    """Return the study's result, which is given, stored, or still to be run."""
    path = Path(study) if isinstance(study, str | os.PathLike) else None
    stored = path if path and (path.is_dir() or path.suffix == ".nc") else None
    if not (stored or isinstance(study, xr.DataTree)):
        return run(study, **options)
    if options:
        raise InputError(f"{', '.join(options)}: a result is not run again. Remove that, or give the config.")
    result = load(stored) if stored else study
    if not (isinstance(result, xr.DataTree) and "checks" in result.children and "config" in result.attrs):
        raise InputError("this tree is not a whole result. Give what biasvar.run or biasvar.load returned.")
    return result


def _unchecked(table: "pd.DataFrame", required: list[str]) -> list[str]:
    """Return a line, with the reason, for each estimator that should have passed a check and passed none."""
    lines = []
    for name, rows in table.groupby("estimator", sort=False):
        doubts = rows[rows["verdict"] == "inconclusive"]
        if (len(doubts) or name in required) and not (rows["verdict"] == "pass").any():
            first = (doubts if len(doubts) else rows).iloc[0]
            lines.append(f"{name}, {first['check']}: {first['verdict']} ({first['detail']})")
    return lines


def _listing(headline: str, lines: list[str]) -> str:
    return "\n  ".join([headline, *lines])
