"""What a result's keys, levels, estimators, metrics and paths are called in tables, figures and pages."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import xarray as xr

from biasvar._results import catalogue, parts
from biasvar._text.label import Label, short_list
from biasvar._text.numbers import numerals


class Name(NamedTuple):
    """The default name of a swept key or a path, in short and at length."""

    symbol: str  # for an equation or the head of a column
    words: str  # for an axis


_PATHS = {
    "lam": Name("λ", "penalty λ"),
    "lambda": Name("λ", "penalty λ"),
    "alpha": Name("α", "penalty α"),
    "df": Name("df", "degrees of freedom"),
    "neighbors": Name("k", "number of neighbours k"),
    "t": Name("t", "limit t on θᵀθ"),
}
_KEYS = {
    "design.n": Name("n", "sample size n"),
    "design.dim": Name("inputs", "number of inputs"),
    "design.correlation.rho": Name("ρ", "correlation ρ"),
    "design.sampling": Name("sampling", "sampling"),
    "features.degree": Name("degree", "polynomial degree"),
    "features.count": Name("features", "number of features"),
    "noise.sigma": Name("σ", "noise level σ"),
    "noise.snr": Name("SNR", "signal-to-noise ratio"),
    "truth.norm": Name("‖θ₀‖", "‖θ₀‖"),
    "truth.theta": Name("θ₀", "θ₀"),
}
_GREEK = {"alpha": "α", "lam": "λ", "lambda": "λ", "rho": "ρ", "sigma": "σ", "theta": "θ₀"}


def _of_path(name: str) -> Name:
    return _PATHS.get(name, Name(name, name))


def _of_key(key: str) -> Name:
    """Return a name such as σ for noise.sigma, 'noise ρ' for noise.rho, and 'α of ridge' for estimators.ridge.alpha."""
    if key in _KEYS:
        return _KEYS[key]
    match key.split("."):
        case ["estimators", name]:
            words = f"variant of {name}"
        case ["estimators", name, *setting]:
            words = f"{_of_key('.'.join(setting)).symbol} of {name}"
        case ["design", "correlation", *setting]:
            words = _spelled(["correlation", *setting])
        case setting:
            words = _spelled(setting)
    return Name(words, words)


def _spelled(setting: list[str]) -> str:
    telling = [part for part in setting if part not in ("params", "kind")] or setting
    return " ".join(_GREEK.get(part, part) for part in telling)


class Labels:
    """The labels of one result: those that its config gives, and readable defaults for the rest."""

    def __init__(self, result: xr.DataTree) -> None:
        self._result = parts.whole(result)
        written = parts.config(result).get("labels", {})
        self._given = {name: Label.written(label) for name, label in written.items()}
        self._swept = parts.swept(result)
        self._uses = Counter(_of_key(key).symbol for key in self._swept)
        self._numerals = {key: numerals(levels) for key, levels in self._swept.items()}

    def given(self, name: str) -> Label | None:
        """Return the config's own label for a key, a path or a metric, if it has one."""
        as_in_a_config = "lambda" if name == "lam" else name
        return self._given.get(name) or self._given.get(as_in_a_config)

    def key(self, key: str) -> Label:
        """Return a swept key in short, as in σ = 3."""
        return self.given(key) or Label.of(self._default(key).symbol)

    def key_axis(self, key: str) -> Label:
        """Return a swept key at length, as on an axis: noise level σ."""
        return self.given(key) or Label.of(self._default(key).words)

    def level(self, key: str, value: Any) -> Label:
        """Return one level of a swept key. A number has the digits that tell it from the other levels."""
        if isinstance(value, str):
            return self.given(f"{key}.{value}") or self.given(value) or Label.of(str(value))
        return Label.of(self._numerals.get(key, {}).get(value) or f"{value:.6g}")

    def cell(self, coords: Mapping[str, Any]) -> Label:
        """Return a name such as 'sparse, σ = 3, noise: t'. A scenario's name speaks for itself."""
        return Label.join(self._equation(key, value) for key, value in coords.items())

    def estimator(self, name: str) -> Label:
        """Return an estimator's label, which the result stores with it."""
        attrs = self._result[f"estimators/{name}"].attrs
        if "label_pieces" in attrs:
            return Label.of(*map(Label.written, json.loads(attrs["label_pieces"])))
        return Label.of(str(attrs["label"]))

    def estimators(self, names: Iterable[str]) -> Label:
        """Return a short list of estimators, with each once, such as 'OLS, ridge and lasso'."""
        return short_list([self.estimator(name) for name in dict.fromkeys(names)])

    def metric(self, name: str) -> Label:
        """Return a metric's label. Its quantiles, differences and ratios are named after it."""
        if given := self.given(name):
            return given
        known = catalogue.metrics(self._result)
        info = known[name]
        source = info.accompanies or info.compares
        if source in known and (given := self.given(source)):
            before, found, after = info.label.partition(known[source].label)
            if found:
                return Label.of(before, given, after)
        return Label.of(info.label)

    def path(self, name: str) -> Label:
        """Return a path's parameter in short, as in α = 0.1."""
        return self.given(name) or Label.of(_of_path(name).symbol)

    def path_axis(self, name: str) -> Label:
        """Return a path's parameter at length, as on an axis: penalty α."""
        return self.given(name) or Label.of(_of_path(name).words)

    def place(self, parameter: str, value: Any) -> Label:
        """Return a point of a path, such as 'λ = 0.1'. It is empty without a parameter."""
        if not parameter:
            return Label()
        if len(pairs := _crossed_pairs(parameter, value)) > 1:
            return Label.join(self.place(*pair) for pair in pairs)
        if not isinstance(value, str):
            value = format(value, ".0f" if abs(value) < 1e9 and value == int(value) else ".4g")
        return self.path(parameter) + f" = {value}"

    def _default(self, key: str) -> Name:
        """Return a swept key's default name, or the key itself where two keys would share a name."""
        name = _of_key(key)
        return name if self._uses[name.symbol] <= 1 else Name(symbol=key, words=key)

    def _equation(self, key: str, value: Any) -> Label:
        """Return one key with its level, such as 'σ = 3' or 'noise: t'."""
        if key == "scenario":
            return self.level(key, value)
        return Label.of(self.key(key), ": " if isinstance(value, str) else " = ", self.level(key, value))


def _crossed_pairs(parameter: str, value: Any) -> list[tuple[str, Any]]:
    """Return each parameter with its value, given "(k, d)" and "(1, 0.5)". Any other path has the one pair."""
    if parameter.startswith("("):
        names, values = parameter[1:-1].split(", "), str(value)[1:-1].split(", ")
        if len(names) == len(values):  # a value that is no number may have commas of its own
            return list(zip(names, values, strict=True))
    return [(parameter, value)]
