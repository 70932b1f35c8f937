"""Values that are worked out once, when they are first wanted."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


class lazy(Generic[T]):
    """A cached property. `functools.cached_property` would make all threads queue for one lock in Python 3.11."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


class Memo:
    """A cache of values by key, each of which is made by whoever asks for it first."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the value under this key, calling `make` if there is none yet."""
        if key not in self._values:
            self._values[key] = make()
        return cast(T, self._values[key])
