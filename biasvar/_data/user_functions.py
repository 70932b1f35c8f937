"""Calling a user's design, noise or data function.

Every call is seeded, gets its own copy of the arguments, and has its result checked, so that a replicate's data
depend on nothing but its number. `UserPopulation` lets such a design stand wherever a built-in one does.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

import numpy as np
from pydantic import PlainSerializer

from biasvar._data.populations import GROUPS, SOBOL_POINTS, Population, Reader, Rule, group_contrasts
from biasvar._data.streams import fresh_copy, generator, global_generators_kept, seed_global_generators
from biasvar._errors import RunError, SettingError
from biasvar._lazy import lazy
from biasvar._schema import MAX_MAGNITUDE, Array
from biasvar._user_code import parameters
from biasvar._user_code.functions import UserFunction, described, with_own_line

_SCALAR = str | int | float | None
TRIAL_CALLS = 32
# A data function's arrays that have a meaning of their own, with the letters of their shapes.
SHAPES = {"X": "np", "y": "n", "theta0": "p", "X_test": "mp", "y_test": "m"}
# A metric's `data` has these already, or an estimator's function gets them from elsewhere.
RESERVED = ("x", "phi", "truth", "sigma", "x_test", "phi_test", "truth_test", "rng")

DataSet = dict[str, Array]
T = TypeVar("T")


def _stored_form(value: Any) -> Any:
    """Return a parameter as plain data, in which any other Python object is shown by its type."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return {str(key): _stored_form(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_stored_form(item) for item in value]
    return value if isinstance(value, _SCALAR) else f"<Python {type(value).__name__}>"


Params = dict[str, Annotated[Any, PlainSerializer(_stored_form)]]


class UserCalls(Generic[T]):
    """A user's function that draws from the generator that it is given first, with its `params`.

    Calls reseed the global generators, so make them within `global_generators_kept`.
    """

    section: str  # the config's section that names the function
    signature: str  # how it is called, for messages

    def __init__(self, function: UserFunction, params: Mapping[str, Any] | None) -> None:
        self.function = function
        arguments = {name: self._argument(name, value) for name, value in (params or {}).items()}
        self._scalars = {name: value for name, value in arguments.items() if isinstance(value, _SCALAR)}
        try:
            self._others = fresh_copy({k: v for k, v in arguments.items() if k not in self._scalars})
        except Exception as error:
            problem = f"cannot be copied for each call ({error}). Make them picklable."
            raise SettingError(f"{self.section}.params", problem) from None

    def _argument(self, name: str, value: Any) -> Any:
        """Return a parameter's value in the type, whole or real, that the function is to get."""
        if isinstance(value, parameters.Verbatim):
            return value.value
        return parameters.as_declared(self.function.function, name, parameters.alone(value))

    def fault(self, problem: str) -> SettingError:
        """Return an error that blames the function."""
        return SettingError(f"{self.section}.function", f"{self.function.name} {problem}")

    def returned(self, source: np.random.Generator, *arguments: Any) -> Any:
        """Call the function, and return its result unchecked."""
        seed = seed_global_generators(source)
        # Each call gets its own copy, so that no call can change what the next one gets.
        others = fresh_copy(self._others, seed) if self._others else {}
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        return self.function.function(source, *copies, **self._scalars, **others)

    def draw(self, source: np.random.Generator, *arguments: Any) -> T:
        """Call the function, and return a checked copy of its result."""
        try:
            value = self.returned(source, *arguments)
        except Exception as error:
            raise self.fault(f"raised {with_own_line(error)}. It is called as {self.signature}.") from None
        return self.checked(value, *arguments)

    def checked(self, value: Any, *arguments: Any) -> T:
        """Return what the function returned for these arguments as new arrays, or refuse it."""
        raise NotImplementedError

    def draw_replicate(self, seed: int, stream: str, replicate: int, *arguments: Any) -> T:
        """Return a draw from a replicate's own generator. A mistake now stops a run that has begun."""
        try:
            return self.draw(generator(seed, stream, replicate), *arguments)
        except SettingError as error:
            raise RunError(f"replicate {replicate} cannot be drawn. {error}") from None

    def trial(self, *arguments: Any, number: int = 0) -> T:
        """Return a draw that is made before the run. No seed of the study enters it."""
        with global_generators_kept():
            return self.draw(generator(0, "trial", number), *arguments)

    def require_same(self, first: Array, again: Array) -> None:
        """Refuse the function if two calls with equal generators differ, as its numbers would by worker."""
        if not np.array_equal(first, again, equal_nan=True):
            raise self.fault(
                "gave other numbers when it was called again with the same generator. Draw from the rng that it "
                "is given, and keep nothing between calls."
            )

    def _finite(self, value: Any, fits: Callable[[tuple[int, ...]], bool], expected: str) -> Array:
        """Return a result as a new array of finite numbers, whose shape `fits`."""
        values = real_numbers(value)
        if values is None or not fits(values.shape):
            kind = f" that holds {value.dtype}" if values is None and hasattr(value, "dtype") else ""
            raise self.fault(f"returned {described(value)}{kind}. Return {expected}.")
        if not np.abs(values).max() <= MAX_MAGNITUDE:
            first = values[~(np.abs(values) <= MAX_MAGNITUDE)][0]
            raise self.fault(f"returned the value {first:g}. Return finite numbers, up to {MAX_MAGNITUDE:g}.")
        return values


def real_numbers(value: Any) -> Array | None:
    """Return a value as a new array of floats, or None if it is not made of real numbers."""
    try:
        values = np.asarray(value)
        # A data frame with columns of several types holds objects.
        return values.astype(float, order="C") if values.dtype.kind in "biufO" else None
    except (TypeError, ValueError):
        return None


class DesignCalls(UserCalls[Array]):
    """A user's design function, which is given n and returns that many rows."""

    section, signature = "design", "f(rng, n, **params)"
    dim: int | None = None  # once a trial has shown it

    def checked(self, value: Any, *arguments: Any) -> Array:
        (n,), dim = arguments, self.dim
        if dim:
            expected = f"an array of shape ({n}, {dim}), as it did at first"
            return self._finite(value, lambda shape: shape == (n, dim), expected)
        expected = f"the inputs as numbers, in an array of shape ({n}, dim); for one input, ({n}, 1)"
        return self._finite(value, lambda shape: len(shape) == 2 and shape[0] == n and shape[1] > 0, expected)


class NoiseCalls(UserCalls[Array]):
    """A user's noise function, which is given the inputs and returns an error for each row."""

    section, signature = "noise", "f(rng, x, **params)"

    def checked(self, value: Any, *arguments: Any) -> Array:
        (x,) = arguments
        expected = f"one error for each row of x, which has shape {x.shape}: an array of shape ({len(x)},)"
        return self._finite(value, lambda shape: shape == (len(x),), expected)


@dataclass(frozen=True, kw_only=True)
class DataForm:
    """What the trial calls showed of a data function. Every replicate must keep to it."""

    first: DataSet
    theta0: Array | None  # if it was the same in every trial
    has_gaps: bool  # whether X or X_test held NaN
    repeats: bool  # whether y was the same in every trial


class DataCalls(UserCalls[DataSet]):
    """A user's data function. It returns a mapping with `X` and `y`, and whatever else it likes."""

    section, signature = "data", "f(rng, **params)"
    form: DataForm | None = None  # once trials have shown it

    def checked(self, value: Any, *arguments: Any) -> DataSet:
        data = self._data_set(value)
        if self.form:
            self._require_like_trials(data, self.form)
        return data

    def learn_form(self) -> list[DataSet]:
        """Set `form` from some trial calls, and return their data sets."""
        trials = [self.trial(number=number) for number in range(TRIAL_CALLS)]
        first, again = trials[0], self.trial()
        for name in ("X", "y"):
            self.require_same(first[name], again[name])

        def is_constant(name: str) -> bool:
            return name in first and all(np.array_equal(each.get(name, ()), first[name]) for each in trials)

        self.form = DataForm(
            first=first,
            theta0=first["theta0"] if is_constant("theta0") else None,
            has_gaps=any(map(_has_gaps, trials)),
            repeats=is_constant("y"),
        )
        for each in trials:
            self._require_like_trials(each, self.form)
        return trials

    def _data_set(self, returned: Any) -> DataSet:
        """Return the function's mapping as new arrays, whose shapes suit each other."""
        if not (isinstance(returned, Mapping) and "X" in returned and "y" in returned):
            found = f"the keys {list(returned)}" if isinstance(returned, Mapping) else described(returned)
            raise self.fault(f"returned {found}. Return a mapping with 'X' and 'y'.")
        if ("X_test" in returned) != ("y_test" in returned):
            raise self.fault("returned only one of 'X_test' and 'y_test'. Return both.")
        sizes: dict[str, int] = {}
        data = {name: self._numbers(name, returned[name], sizes) for name in SHAPES if name in returned}
        for name in returned.keys() - data.keys():
            if not (isinstance(name, str) and name.isidentifier()) or name in RESERVED:
                raise self.fault(
                    f"returned the key {name!r}. Use a plain word other than {', '.join(RESERVED)}."
                )
        return data | {name: self._further(name, each) for name, each in returned.items() if name not in data}

    def _numbers(self, name: str, value: Any, sizes: dict[str, int]) -> Array:
        """Return one of the `SHAPES`. `sizes` holds what the arrays before it have shown of n, p and m."""
        values, letters = real_numbers(value), SHAPES[name]
        expected = ", ".join(str(sizes.get(letter, letter)) for letter in letters)
        if (
            values is None
            or values.ndim != len(letters)
            or not values.size
            or values.shape != tuple(map(sizes.setdefault, letters, values.shape))
        ):
            shape = f"({expected}{',' * (len(letters) == 1)})"
            raise self.fault(
                f"returned {described(value)} under '{name}'. Return numbers in the shape {shape}."
            )
        allowed = (np.abs(values) <= MAX_MAGNITUDE) | (np.isnan(values) & name.startswith("X"))
        if not allowed.all():
            raise self.fault(
                f"returned the value {values[~allowed][0]:g} under '{name}'. Return finite numbers, up to "
                f"{MAX_MAGNITUDE:g}. Only X and X_test may hold NaN."
            )
        return values

    def _further(self, name: str, value: Any) -> Array:
        try:
            return np.array(value)
        except ValueError:  # a ragged list
            raise self.fault(f"returned {described(value)} under '{name}'. Return an array.") from None

    def _require_like_trials(self, data: DataSet, form: DataForm) -> None:
        """Refuse a data set that the plan made from the trials does not suit."""
        fault, first = self.fault, form.first
        if data.keys() != first.keys():
            raise fault(
                f"returned {list(data)}, but {list(first)} at first. Return the same keys every time."
            )
        for name in SHAPES.keys() & data.keys():
            if data[name].shape != first[name].shape:
                shapes = f"{data[name].shape}, but {first[name].shape} at first"
                raise fault(f"returned '{name}' in the shape {shapes}. Keep to one shape.")
        rare = f"in none of its {TRIAL_CALLS} trial calls. Make that commoner, or leave it out."
        if form.theta0 is not None and not np.array_equal(data["theta0"], form.theta0):
            raise fault(f"changed theta0, which it did {rare}")
        if not form.has_gaps and _has_gaps(data):
            raise fault(f"returned NaN, which it did {rare}")


def _has_gaps(data: DataSet) -> bool:
    return any(np.isnan(data[name]).any() for name in ("X", "X_test") if name in data)


@dataclass(frozen=True)
class UserPopulation(Population):
    """The distribution of a user's design, which is known only through its draws.

    The function is always asked for n rows, since their law may depend on n, or on their place.
    """

    n: int
    draws: DesignCalls
    seed: int  # of all that is drawn once

    def sample(self, count: int, seed: int, name: str) -> Array:
        with global_generators_kept():
            calls = range(math.ceil(count / self.n))
            designs = [self.draws.draw(generator(seed, name, call), self.n) for call in calls]
        return _some(np.concatenate(designs), count, seed, name, 0)

    def reader(self, rows: int, seed: int, name: str) -> Reader:
        streams = [name, *(f"{name} {call}" for call in range(1, math.ceil(rows / self.n)))]

        def one(replicate: int) -> Array:
            designs = [self.draws.draw_replicate(seed, stream, replicate, self.n) for stream in streams]
            return _some(np.concatenate(designs), rows, seed, name, replicate)

        def read(start: int, stop: int) -> Array:
            with global_generators_kept():
                return np.array([one(replicate) for replicate in range(start, stop)])

        return read

    def test_sample(self, count: int, seed: int) -> Rule:
        return Rule.sampled(self.sample(count, seed, "test"), self._units(count))

    def _units(self, count: int) -> Array:
        """Return which rows count as independent: whole designs, or single rows where there are too few designs."""
        return np.arange(count) // (self.n if count >= self.n * GROUPS // 4 else 1)

    @lazy
    def _pool(self) -> Rule:
        """The distinct rows of many designs, each weighted by how often it was drawn."""
        designs = math.ceil(max(SOBOL_POINTS, 4 * self.dim) / self.n)
        rows = self.sample(self.n * designs, self.seed, "population")
        points, place, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
        of_rows = group_contrasts(self._units(len(rows)), np.full(len(rows), 1 / len(rows)))
        contrasts = np.array([np.bincount(place.ravel(), each) for each in of_rows])
        return Rule(inputs=points, weights=counts / counts.sum(), contrasts=contrasts)

    def points(self, degree: int, polynomial: bool, seed: int) -> Rule:
        return self._pool

    def extent(self, drawn: Array | None) -> Array:
        return self._pool.inputs if drawn is None else drawn


def _some(rows: Array, count: int, seed: int, name: str, index: int) -> Array:
    """Return so many of the rows, in order. They are picked at random, since the first ones need not be typical."""
    if count == len(rows):
        return rows
    return rows[np.sort(generator(seed, f"{name} picked", index).choice(len(rows), count, replace=False))]


@dataclass(frozen=True)
class TrialRows(Population):
    """The rows of a data function's trial calls, with means for any gaps. They place default grids and features."""

    calls: DataCalls
    rows: Array

    @classmethod
    def of(cls, calls: DataCalls) -> "TrialRows":
        """Try the function, and pool the rows that it returns."""
        rows = np.ma.masked_invalid(np.concatenate([each["X"] for each in calls.learn_form()]))
        return cls(dim=rows.shape[1], calls=calls, rows=rows.filled(rows.mean(axis=0).filled(0)))

    def points(self, degree: int, polynomial: bool, seed: int) -> Rule:
        return Rule.given(self.rows)

    def extent(self, drawn: Array | None) -> Array:
        return self.rows
