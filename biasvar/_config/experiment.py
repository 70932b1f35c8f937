"""An experiment: a config as users hold it, from a file or from Python.

`Experiment` is the public face of a `Study`. `study_of` is where every command turns its config into one.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from biasvar._config import yaml_text
from biasvar._config.messages import Origin
from biasvar._config.study import Study
from biasvar._errors import InputError
from biasvar._estimators.outside.model import is_model
from biasvar._plain_config import to_text
from biasvar._tables import Frame, is_dataframe

Overrides = Mapping[str, Any] | Iterable[str]


class Experiment:
    """A validated config. It takes the keys of a YAML file, as a mapping or as keyword arguments.

    Arrays may stand for lists, a callable for `truth.function`, and any object with `fit` and `predict` for
    an estimator. Raises `InputError`, naming the key, the cause and the fix.
    """

    def __init__(self, config: Mapping[str, Any] | None = None, /, **keys: Any) -> None:
        if not isinstance(config, Mapping | None):
            raise InputError("Experiment takes a config's keys. Read a file with Experiment.from_file(path).")
        self._study = Study(_plain({**(config or {}), **keys}), Origin(), {})

    def __repr__(self) -> str:
        names = ", ".join(self._study.cells[0].settings.estimators)
        return f"<Experiment: {names} in {len(self._study.cells):,} cell(s)>"

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], overrides: Overrides = ()) -> "Experiment":
        """Read a YAML file. `overrides` are as for `replace`."""
        return cls._holding(_read_file(path, overrides))

    def replace(self, overrides: Overrides = (), /, **keys: Any) -> "Experiment":
        """Return a copy with keys set: dotted ones by a mapping or by 'KEY=VALUE' texts. None removes a key.

        For example, `replace(seed=2)` or `replace({"noise.sigma": 2})`.
        """
        return self._holding(self._study.changed(_changes(overrides) | _changes(keys)))

    def to_dict(self) -> dict[str, Any]:
        """Return the config with its defaults filled in, as far as its scenarios agree.

        Swept keys show their first level.
        """
        return self._study.to_dict()

    def to_yaml(self) -> str:
        """Return `to_dict()` as the text of a YAML file."""
        return to_text(self.to_dict())

    @classmethod
    def _holding(cls, study: Study) -> "Experiment":
        experiment = cls.__new__(cls)
        experiment._study = study
        return experiment


Config = str | os.PathLike[str] | Mapping[str, Any] | Experiment


def study_of(config: Config, overrides: Overrides = ()) -> Study:
    """Return the study of a config in any of its forms."""
    if isinstance(config, Experiment):
        return config.replace(overrides)._study if overrides else config._study
    if isinstance(config, Mapping) and not hasattr(config, "attrs"):  # a result is a mapping too
        return Study(_plain(config), Origin(), _changes(overrides))
    if isinstance(config, str | os.PathLike):
        return _read_file(config, overrides)
    raise InputError(f"expected a path, a mapping or an Experiment, got {type(config).__name__}.")


def _read_file(path: str | os.PathLike[str], overrides: Overrides) -> Study:
    try:
        with Path(path).open("rb") as file:
            data, lines = yaml_text.parse(file.read(yaml_text.MAX_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give a YAML file; `biasvar init` prints one.") from None
    if not isinstance(data, dict):
        raise InputError(
            f"{path}, line 1: expected keys such as 'design:'. `biasvar init` prints an example."
        )
    origin = Origin(source=str(path), folder=Path(path).absolute().parent, lines=lines)
    return Study(data, origin, _changes(overrides))


def _changes(overrides: Overrides) -> dict[str, Any]:
    """Return overrides in either form as a mapping from dotted keys to plain values."""
    if isinstance(overrides, Mapping):
        return {key: _plain(value, _is_path(key)) for key, value in overrides.items()}
    changes: dict[str, Any] = {}
    for key, value in map(_assignment, [overrides] if isinstance(overrides, str) else overrides):
        changes.pop(key, None)  # a key that is set again takes its later place
        changes[key] = value
    return changes


def _assignment(text: str) -> tuple[str, Any]:
    """Return the key and the value of 'KEY=VALUE'. The value is YAML, except that titles and labels need no quotes."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {text}: expected KEY=VALUE, such as noise.sigma=2.")
    is_label = key.strip().endswith(".label") or key.strip().startswith("labels.")
    is_text = key.strip().rpartition(".")[2] in ("title", "label") or is_label
    if is_text and value[:1] not in "'\"" and not (is_label and re.match(r"\s*\{\s*tex\s*:", value)):
        return key.strip(), value
    return key.strip(), yaml_text.parse(value.encode(), f"--set {key}")[0]


def _is_path(key: Any) -> bool:
    return str(key).rpartition(".")[2] == "path"


def _plain(value: Any, in_path: bool = False) -> Any:
    """Return Python's containers and NumPy's numbers as the lists, mappings and numbers that YAML would give.

    `params` are a user's own objects, and stay as they are. A DataFrame is a table only under a `path`.
    """
    if isinstance(value, Mapping):
        return {
            str(key): item if key == "params" else _plain(item, in_path or _is_path(key))
            for key, item in value.items()
        }
    if isinstance(value, list | tuple | range):
        return [_plain(item, in_path) for item in value]
    if in_path and is_dataframe(value):  # copied once, here, and not for each cell of a sweep
        return Frame.of(value)
    return np.asarray(value).tolist() if hasattr(value, "__array__") and not is_model(value) else value
