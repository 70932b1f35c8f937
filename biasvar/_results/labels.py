"""What a result's keys, levels, estimators, metrics and paths are called in tables, figures and pages."""

import html
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import xarray as xr

from biasvar._results import catalogue, parts
from biasvar._text.escaping import for_latex, for_markdown
from biasvar._text.formula import drawing, formula, needs_ams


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


def of_path(name: str) -> Name:
    return _PATHS.get(name, Name(name, name))


def of_key(key: str) -> Name:
    """Return a name such as σ for noise.sigma, 'noise ρ' for noise.rho, and 'α of ridge' for estimators.ridge.alpha."""
    if key in _KEYS:
        return _KEYS[key]
    match key.split("."):
        case ["estimators", name]:
            words = f"variant of {name}"
        case ["estimators", name, *setting]:
            words = f"{of_key('.'.join(setting)).symbol} of {name}"
        case ["design", "correlation", *setting]:
            words = _spelled(["correlation", *setting])
        case setting:
            words = _spelled(setting)
    return Name(words, words)


def _spelled(setting: list[str]) -> str:
    telling = [part for part in setting if part not in ("params", "kind")] or setting
    return " ".join(_GREEK.get(part, part) for part in telling)


@dataclass(frozen=True)
class Maths:
    """A piece of a label that is a formula."""

    tex: str


@dataclass(frozen=True)
class Label:
    """Pieces of text and of mathematics. Labels and strings add up to labels, and `str` gives the plain form."""

    pieces: tuple[str | Maths, ...] = ()

    @classmethod
    def of(cls, *items: "str | Maths | Label") -> "Label":
        """Return these, one after another."""
        flat = [piece for item in items for piece in (item.pieces if isinstance(item, Label) else [item])]
        pieces: list[str | Maths] = []
        for is_text, run in itertools.groupby(filter(None, flat), key=lambda piece: isinstance(piece, str)):
            alike = list(run)
            pieces += ["".join(map(str, alike))] if is_text else alike
        return cls(tuple(pieces))

    @classmethod
    def written(cls, label: str | Mapping[str, str]) -> "Label":
        """Return the label for a config's string or `{tex: …}`."""
        return cls.of(label if isinstance(label, str) else Maths(label["tex"]))

    @classmethod
    def join(cls, labels: Iterable["str | Label"], separator: str = ", ") -> "Label":
        """Return those that are not empty, with the separator between them."""
        separated = [item for label in labels if label for item in (separator, label)]
        return cls.of(*separated[1:])

    def capitalised(self) -> "Label":
        """Return it for the start of a sentence. Symbols, formulas and names such as wrong_signs stay as they are."""
        first = self.pieces[0] if self.pieces else ""
        if not (isinstance(first, str) and re.match(r"[a-z]{2,}(?![A-Za-z0-9_])", first)):
            return self
        return Label.of(first[0].upper() + first[1:], *self.pieces[1:])

    def __add__(self, other: "str | Label") -> "Label":
        return Label.of(self, other)

    def __radd__(self, other: str) -> "Label":
        return Label.of(other, self)

    def __bool__(self) -> bool:
        return bool(self.pieces)

    def __str__(self) -> str:
        return self.plain

    def __html__(self) -> str:
        """Return what Jinja writes for it, in place of escaped text."""
        return self.html

    @property
    def has_maths(self) -> bool:
        return any(isinstance(piece, Maths) for piece in self.pieces)

    @property
    def needs_ams(self) -> bool:
        """Whether its LaTeX needs the packages amsmath and amssymb."""
        return any(isinstance(piece, Maths) and needs_ams(piece.tex) for piece in self.pieces)

    @property
    def plain(self) -> str:
        """For the terminal and for CSV."""
        return "".join(piece if isinstance(piece, str) else formula(piece.tex).plain for piece in self.pieces)

    @property
    def latex(self) -> str:
        return "".join(
            for_latex(piece) if isinstance(piece, str) else f"${formula(piece.tex).latex}$"
            for piece in self.pieces
        )

    @property
    def markdown(self) -> str:
        return "".join(
            for_markdown(piece) if isinstance(piece, str) else _markdown_maths(piece) for piece in self.pieces
        )

    @property
    def html(self) -> str:
        return "".join(
            _text_as_html(piece) if isinstance(piece, str) else drawing(piece.tex) for piece in self.pieces
        )

    @property
    def matplotlib(self) -> str:
        """For a text that follows the present `text.usetex` and `text.parse_math`."""
        from matplotlib import rcParams

        if rcParams["text.usetex"]:
            lacks_packages = self.needs_ams and "amssymb" not in rcParams["text.latex.preamble"]
            return for_latex(self.plain) if lacks_packages else self.latex
        return self.mathtext if rcParams["text.parse_math"] else self.plain

    @property
    def mathtext(self) -> str:
        """For a matplotlib text with `usetex=False` and `parse_math=True`."""
        written = ""
        for piece in self.pieces:
            if isinstance(piece, str):
                written += piece.replace("$", r"\$")
            else:
                gap = " " if written.endswith("\\") else ""  # or the backslash would escape the $
                written += f"{gap}${piece.tex}$"
        return written


def _text_as_html(text: str) -> str:
    """Return a browser would break a line at the hyphen of 1e-05."""
    return re.sub(r"-?\d+(\.\d+)?e-\d+", r'<span class="number">\g<0></span>', html.escape(text))


def _markdown_maths(piece: Maths) -> str:
    """Without the characters that would end a table's cell, or that Markdown would read as markup."""
    latex = formula(piece.tex).latex
    commands = {r"\|": r"\Vert ", "|": r"\vert ", "<": r"\lt ", ">": r"\gt ", "*": r"\ast ", "](": "] ("}
    for sign, command in {r"\>": r"\:", **commands}.items():
        latex = latex.replace(sign, command)
    return f"${latex.strip()}$"


class Labels:
    """The labels of one result: those that its config gives, and readable defaults for the rest."""

    def __init__(self, result: xr.DataTree) -> None:
        self._result = parts.whole(result)
        written = parts.config(result).get("labels", {})
        self._given = {name: Label.written(label) for name, label in written.items()}
        self._swept = parts.swept(result)
        self._uses = Counter(of_key(key).symbol for key in self._swept)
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
        if isinstance(value, str):
            return self.given(f"{key}.{value}") or self.given(value) or Label.of(str(value))
        return Label.of(self._numerals.get(key, {}).get(value) or f"{value:.6g}")

    def cell(self, coords: Mapping[str, Any]) -> Label:
        """Return a name such as 'sparse, σ = 3, noise: t'. A scenario's name speaks for itself."""
        return Label.join(self._equation(key, value) for key, value in coords.items())

    def estimator(self, name: str) -> Label:
        attrs = self._result[f"estimators/{name}"].attrs
        if "label_pieces" in attrs:
            return Label.of(*map(Label.written, json.loads(attrs["label_pieces"])))
        return Label.of(str(attrs["label"]))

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
        return self.given(name) or Label.of(of_path(name).symbol)

    def path_axis(self, name: str) -> Label:
        """Return a path's parameter at length, as on an axis: penalty α."""
        return self.given(name) or Label.of(of_path(name).words)

    def place(self, parameter: str, value: Any) -> Label:
        """Return a point of a path, such as 'λ = 0.1'. It is empty without a parameter."""
        if not parameter:
            return Label()
        if len(pairs := crossed_pairs(parameter, value)) > 1:
            return Label.join(self.place(*pair) for pair in pairs)
        if not isinstance(value, str):
            value = format(value, ".0f" if abs(value) < 1e9 and value == int(value) else ".4g")
        return self.path(parameter) + f" = {value}"

    def _default(self, key: str) -> Name:
        name = of_key(key)
        return name if self._uses[name.symbol] <= 1 else Name(symbol=key, words=key)

    def _equation(self, key: str, value: Any) -> Label:
        if key == "scenario":
            return self.level(key, value)
        return Label.of(self.key(key), ": " if isinstance(value, str) else " = ", self.level(key, value))


def crossed_pairs(parameter: str, value: Any) -> list[tuple[str, Any]]:
    """Return each parameter with its value, given "(k, d)" and "(1, 0.5)". Any other path has the one pair."""
    if parameter.startswith("("):
        names, values = parameter[1:-1].split(", "), str(value)[1:-1].split(", ")
        if len(names) == len(values):  # a value that is no number may have commas of its own
            return list(zip(names, values, strict=True))
    return [(parameter, value)]


def numerals(levels: Sequence[Any]) -> dict[Any, str]:
    """Return numbers as typed. Those of a generated grid get the fewest digits that tell them apart."""
    numbers = [level for level in levels if not isinstance(level, str)]
    as_typed = all(math.isclose(float(f"{number:.6g}"), number, rel_tol=1e-12) for number in numbers)
    for digits in range(6 if as_typed else 3, 18):
        written = {number: _numeral(number, digits) for number in numbers}
        if len(set(written.values())) == len(numbers):
            break
    return written


def _numeral(number: float, digits: int) -> str:
    if isinstance(number, int):
        return str(number)
    return f"{number:.0f}" if 10**digits <= abs(number) < 1e9 else f"{number:.{digits}g}"
