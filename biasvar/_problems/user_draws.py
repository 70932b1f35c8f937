"""Calling a user's design or noise function: seeded, kept away from the study's data, and held to its shape."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer

from biasvar import _numbers as numbers
from biasvar._errors import RunError, SettingError
from biasvar._functions import UserFunction, described, with_own_line
from biasvar._schema import MAX_MAGNITUDE, Array
from biasvar._streams import fresh_copy, generator, global_generators_kept, seed_global_generators

_SCALAR = str | int | float | None


def _stored_form(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return {str(key): _stored_form(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_stored_form(item) for item in value]
    return value if isinstance(value, _SCALAR) else f"<Python {type(value).__name__}>"


Params = dict[str, Annotated[Any, PlainSerializer(_stored_form)]]


class UserDraws:
    """A function with its `params`. Call it within `global_generators_kept`."""

    section: str  # of the config
    signature: str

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
        if isinstance(value, numbers.Verbatim):
            return value.value
        return numbers.as_declared(self.function.function, name, numbers.alone(value))

    def fault(self, problem: str) -> SettingError:
        return SettingError(f"{self.section}.function", f"{self.function.name} {problem}")

    def returned(self, source: np.random.Generator, argument: Any) -> Any:
        """What the function returns, unchecked."""
        seed = seed_global_generators(source)
        # Each call gets its own copy, so that no call can change what the next one gets.
        others = fresh_copy(self._others, seed) if self._others else {}
        return self.function.function(source, argument, **self._scalars, **others)

    def draw(self, source: np.random.Generator, argument: Any) -> Array:
        """What the function returns, as a new array of the right shape."""
        try:
            value = self.returned(source, argument.copy() if isinstance(argument, np.ndarray) else argument)
        except Exception as error:
            raise self.fault(f"raised {with_own_line(error)}. It is called as {self.signature}.") from None
        values = _real_numbers(value)
        if values is None or not self.fits(values.shape, argument):
            kind = f" that holds {value.dtype}" if values is None and hasattr(value, "dtype") else ""
            raise self.fault(f"returned {described(value)}{kind}. Return {self.expected(argument)}.")
        if not np.abs(values).max() <= MAX_MAGNITUDE:
            first = values[~(np.abs(values) <= MAX_MAGNITUDE)][0]
            raise self.fault(f"returned the value {first:g}. Return finite numbers, up to {MAX_MAGNITUDE:g}.")
        return values

    def draw_replicate(self, seed: int, stream: str, replicate: int, argument: Any) -> Array:
        """The same, from the replicate's own generator. A mistake now stops a run that has begun."""
        try:
            return self.draw(generator(seed, stream, replicate), argument)
        except SettingError as error:
            raise RunError(f"replicate {replicate} cannot be drawn. {error}") from None

    def trial(self, argument: Any) -> Array:
        """One draw, made before the run. No seed of the study enters it."""
        with global_generators_kept():
            return self.draw(generator(0, "trial"), argument)

    def require_repeatable(self, argument: Any) -> None:
        """Refuse a function whose numbers would depend on the worker."""
        if not np.array_equal(self.trial(argument), self.trial(argument)):
            raise self.fault(
                "gave other numbers when it was called again with the same generator. Draw from the rng that it "
                "is given, and keep nothing between calls."
            )

    def fits(self, shape: tuple[int, ...], argument: Any) -> bool:
        raise NotImplementedError

    def expected(self, argument: Any) -> str:
        raise NotImplementedError


def _real_numbers(value: Any) -> Array | None:
    try:
        values = np.asarray(value)
        # A data frame with columns of several types holds objects.
        return values.astype(float, order="C") if values.dtype.kind in "biufO" else None
    except (TypeError, ValueError):
        return None


class DesignDraws(UserDraws):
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
    section, signature = "noise", "f(rng, x, **params)"

    def fits(self, shape: tuple[int, ...], argument: Array) -> bool:
        return shape == (len(argument),)

    def expected(self, argument: Array) -> str:
        return f"one error for each row of x, which has shape {argument.shape}: an array of shape ({len(argument)},)"
