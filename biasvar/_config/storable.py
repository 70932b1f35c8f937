"""What a result file cannot hold, refused before the run rather than after it."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from biasvar._errors import SettingError


def require_unicode(value: Any, key: str = "") -> None:
    """Refuse text, at any depth, that a result cannot hold: NUL, half of a surrogate pair, or an undecoded byte."""
    if isinstance(value, str):
        if "\0" in value:
            raise SettingError(key, "has a NUL character, which a result cannot hold. Remove it.")
        try:
            value.encode()
        except UnicodeEncodeError as error:
            problem = f"has {value[error.start]!a}, which is not valid Unicode. Type the character again."
            raise SettingError(key, problem) from None
    elif isinstance(value, Mapping):
        for name, item in value.items():
            require_unicode(name, key)
            require_unicode(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list | tuple):
        for item in value:
            require_unicode(item, key)


def require_storable_labels(key: str, labels: Iterable[float | str]) -> None:
    """The labels of a swept key become a coordinate of the result, whose integers have 64 bits."""
    labels = list(labels)
    require_unicode(labels, "scenarios" if key == "scenario" else f"sweep.{key}")
    if np.array(labels).dtype == object:
        raise SettingError(
            f"sweep.{key}",
            "has a level too large to label a result. Keep whole numbers below 1.8e19, or name each level: "
            "{first: …, second: …}.",
        )
