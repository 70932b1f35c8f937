"""Drawing from a user's design or noise function.

Every call is seeded, gets its own copy of the arguments, and has its result checked, so that a replicate's data
depend on nothing but its number. `UserPopulation` lets such a design stand wherever a built-in one does.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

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


class UserCalls:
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
        return self.function.function(source, *arguments, **self._scalars, **others)

    def called(self, source: np.random.Generator, *arguments: Any) -> Any:
        """Call the function, and blame it for any exception."""
        try:
            return self.returned(source, *arguments)
        except Exception as error:
            raise self.fault(f"raised {with_own_line(error)}. It is called as {self.signature}.") from None

    def not_repeatable(self) -> SettingError:
        """Return the error for a function whose numbers would depend on the worker."""
        return self.fault(
            "gave other numbers when it was called again with the same generator. Draw from the rng that it "
            "is given, and keep nothing between calls."
        )


class UserDraws(UserCalls):
    """A user's function f(rng, argument, **params) that returns one array. A subclass says of what shape."""

    def draw(self, source: np.random.Generator, argument: Any) -> Array:
        """Call the function, and return its result as a new array of finite numbers in the right shape."""
        value = self.called(source, argument.copy() if isinstance(argument, np.ndarray) else argument)
        values = real_numbers(value)
        if values is None or not self.fits(values.shape, argument):
            kind = f" that holds {value.dtype}" if values is None and hasattr(value, "dtype") else ""
            raise self.fault(f"returned {described(value)}{kind}. Return {self.expected(argument)}.")
        if not np.abs(values).max() <= MAX_MAGNITUDE:
            first = values[~(np.abs(values) <= MAX_MAGNITUDE)][0]
            raise self.fault(f"returned the value {first:g}. Return finite numbers, up to {MAX_MAGNITUDE:g}.")
        return values

    def draw_replicate(self, seed: int, stream: str, replicate: int, argument: Any) -> Array:
        """Return a draw from a replicate's own generator. A mistake now stops a run that has begun."""
        try:
            return self.draw(generator(seed, stream, replicate), argument)
        except SettingError as error:
            raise RunError(f"replicate {replicate} cannot be drawn. {error}") from None

    def trial(self, argument: Any) -> Array:
        """Return one draw that is made before the run. No seed of the study enters it."""
        with global_generators_kept():
            return self.draw(generator(0, "trial"), argument)

    def require_repeatable(self, argument: Any) -> None:
        """Refuse a function whose numbers would depend on the worker."""
        if not np.array_equal(self.trial(argument), self.trial(argument)):
            raise self.not_repeatable()

    def fits(self, shape: tuple[int, ...], argument: Any) -> bool:
        """Return whether a result may have this shape."""
        raise NotImplementedError

    def expected(self, argument: Any) -> str:
        """Return what the function should have returned, in words."""
        raise NotImplementedError


def real_numbers(value: Any) -> Array | None:
    """Return a value as a new array of floats, or None if it is not made of real numbers."""
    try:
        values = np.asarray(value)
        # A data frame with columns of several types holds objects.
        return values.astype(float, order="C") if values.dtype.kind in "biufO" else None
    except (TypeError, ValueError):
        return None


class DesignDraws(UserDraws):
    """A user's design function, which is given n and returns that many rows."""

    section, signature = "design", "f(rng, n, **params)"
    dim: int | None = None  # once a trial has shown it

    def fits(self, shape: tuple[int, ...], argument: int) -> bool:
        return len(shape) == 2 and shape[0] == argument and shape[1] > 0 and self.dim in (None, shape[1])

    def expected(self, argument: int) -> str:
        if self.dim:
            return f"an array of shape ({argument}, {self.dim}), as it did at first"
        return (
            f"the inputs as numbers, in an array of shape ({argument}, dim); for one input, ({argument}, 1)"
        )


class NoiseDraws(UserDraws):
    """A user's noise function, which is given the inputs and returns an error for each row."""

    section, signature = "noise", "f(rng, x, **params)"

    def fits(self, shape: tuple[int, ...], argument: Array) -> bool:
        return shape == (len(argument),)

    def expected(self, argument: Array) -> str:
        return f"one error for each row of x, which has shape {argument.shape}: an array of shape ({len(argument)},)"


def pooled_rows(n: int, dim: int) -> int:
    """Return how many rows stand for a user's population. They make up whole designs."""
    return n * math.ceil(max(SOBOL_POINTS, 4 * dim) / n)


@dataclass(frozen=True)
class UserPopulation(Population):
    """The distribution of a user's design, which is known only through its draws.

    The function is always asked for n rows, since their law may depend on n, or on their place.
    """

    n: int
    draws: DesignDraws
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
        rows = self.sample(pooled_rows(self.n, self.dim), self.seed, "population")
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
