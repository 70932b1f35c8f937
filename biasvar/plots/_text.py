"""Writes, wraps and typesets the words of a figure.

Until `typeset` gives it its final form, a figure's text is written as for matplotlib: mathematics stands between
dollar signs, and any other dollar sign has a backslash. So whatever a user wrote must come through `written`. Our own
mathematics is Unicode, which needs no parsing.
"""

import bisect
import functools
import re
import unicodedata
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from biasvar._schema import Array
from biasvar._text.escaping import suits_pdflatex
from biasvar._text.label import Label, Maths
from biasvar._text.numbers import short_number
from biasvar.plots._styles import FONT

LINE = 1.25 / 72  # the height of a line of text in inches, for each point of its size
MISSING_GLYPH = "▯"  # stands for a character that no installed font has

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
# A token is what no line break may split: a dollar sign, a formula, an equals sign with its spaces, a number, or else
# one character.
_TOKEN = re.compile(r"\\\$|\$(?:\\.|[^$\\])+\$| = |−?[\d.,]{0,20}\d(?:×10[⁻⁰¹²³⁴-⁹]+)?|.", re.DOTALL)
_MOST_TOKENS = 2000


def written(label: Label | str) -> str:
    """Return a user's label, or text that must stay text, with its dollar signs escaped."""
    return Label.of(label).mathtext


def as_written(values: Array) -> Array:
    """Return the values of a path for an axis: numbers as they are, and words `written`."""
    if values.dtype.kind not in "OU":
        return values
    return np.array([written(str(value)) for value in values.flat], dtype=object).reshape(values.shape)


def plain(text: str) -> str:
    """Return a figure's text as plain Unicode, for a caption."""
    return _parsed(text, printable=False).plain


def coefficient(coef: int) -> str:
    """Return the symbol of a coefficient. They are counted from θ₁, since θ₀ is the truth."""
    return f"θ{str(coef + 1).translate(_SUBSCRIPTS)}"


def equation(symbol: str, value: Any) -> str:
    """Return "λ = 0.1" for a number, and "kernel: rbf" for a word."""
    return f"{symbol}: {written(value)}" if isinstance(value, str) else f"{symbol} = {short_number(value)}"


def typeset(text: Text) -> Text:
    """Give a text its final form, and return it.

    LaTeX sets it if the rcParams ask for that and LaTeX has its characters. Otherwise matplotlib does, in fonts that
    have them.
    """
    lines = [_parsed(line) for line in text.get_text().split("\n")]
    words = "".join(piece for line in lines for piece in line.pieces if isinstance(piece, str))
    if rcParams["text.usetex"] and suits_pdflatex(words):
        text.set(text="\n".join(line.matplotlib for line in lines), usetex=True)
        return text
    # In a text that holds mathematics, matplotlib looks in no second font.
    maths = any(line.has_maths for line in lines) and all(_family_with(char) == FONT for char in words)
    shown = "\n".join(line.mathtext if maths else line.plain for line in lines)
    text.set_text(shown)
    text.set_parse_math(maths)
    text.set_usetex(False)
    text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *_families_with(shown)])))
    return text


def _parsed(line: str, printable: bool = True) -> Label:
    """Split a line into its pieces of mathematics and of text, which is made `printable` by the installed fonts."""
    shown = _printable if printable else str
    return Label.of(
        *(
            Maths(token[1:-1]) if len(token) > 1 and token[0] == "$" else shown(token.replace(r"\$", "$"))
            for token in _TOKEN.findall(line)
        )
    )


def _printable(text: str) -> str:
    """Return the text with control characters spelled out, and a box for each character that no font has."""
    shown = []
    for char in text:
        if unicodedata.category(char) in ("Cc", "Cs", "Cn"):
            shown.append(repr(char)[1:-1])
        else:
            shown.append(char if _family_with(char) else MISSING_GLYPH)
    return "".join(shown)


def _families_with(text: str) -> list[str]:
    """Return the font families that the text needs beyond ASCII."""
    return list(
        dict.fromkeys(family for char in text if not char.isascii() and (family := _family_with(char)))
    )


@functools.cache
def _family_with(char: str) -> str | None:
    """Return our own font family if it has the character, else the first installed one that has, else None."""
    usual = font_manager.findfont(font_manager.FontProperties(family=FONT, style="normal", weight="normal"))
    if ord(char) in _characters(usual):
        return FONT
    fonts = sorted(
        font_manager.fontManager.ttflist, key=lambda font: (font.weight != 400, font.name, font.fname)
    )
    for font in fonts:
        # Last Resort has a placeholder for every character.
        usable = font.style == "normal" and not font.name.startswith("Last Resort")
        if usable and ord(char) in _characters(font.fname):
            return font.name
    return None


@functools.cache
def _characters(path: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # a font that was removed since matplotlib listed it
        return frozenset()


def width(text: str, size: float) -> float:
    """Return the width in inches of the text's longest line, in type of `size` points."""
    return max(map(_ems, text.split("\n"))) * size / 72


@functools.lru_cache(maxsize=4096)
def _ems(line: str) -> float:
    """Return the width of one line, as matplotlib measures it, over the size of its type."""
    total = 0.0
    for piece in _parsed(line).pieces:
        source = piece if isinstance(piece, str) else f"${piece.tex}$"
        font = font_manager.FontProperties(family=[FONT, *_families_with(source)], size=1)
        total += text_to_path.get_text_width_height_descent(source, font, isinstance(piece, Maths))[0]
    return total


def wrapped(text: str, inches: float, size: float, most_lines: int = 3) -> str:
    """Break the text into lines of that width: after a comma, at a space, at an equals sign, or else between tokens.

    What does not fit into `most_lines` loses the middle of its last line, since long names often differ only in their
    ends. (matplotlib itself wraps only at the figure's edge, and may split a formula.)
    """
    rest = _TOKEN.findall(text)[:_MOST_TOKENS]
    lines: list[str] = []
    while rest:
        count = _fitting(rest, inches, size)
        if count == len(rest):
            line, rest = rest, []
        elif len(lines) == most_lines - 1:
            line, rest = _shortened([" " if token == "\n" else token for token in rest], inches, size), []
        else:
            line, rest = _first_line(rest, count)
        lines.append("".join(line))
    return "\n".join(lines)


def _fitting(tokens: list[str], inches: float, size: float) -> int:
    """Return how many of the first tokens fit on a line. That is at least one, unless they start with a line break."""
    end = tokens.index("\n") if "\n" in tokens else len(tokens)
    if width("".join(tokens[:end]), size) <= inches:
        return end
    return max(
        bisect.bisect(range(1, end), inches, key=lambda count: width("".join(tokens[:count]), size)), 1
    )


def _first_line(tokens: list[str], count: int) -> tuple[list[str], list[str]]:
    """Split the tokens at the best place among the first `count`, into a line and the rest."""
    if tokens[count] == "\n":
        return tokens[:count], tokens[count + 1 :]
    spaces = [at for at, token in enumerate(tokens[: count + 1]) if token == " "]
    after_commas = [at for at in spaces if at > count / 3 and tokens[at - 1] == ","]
    if found := after_commas or spaces:
        return tokens[: found[-1]], tokens[found[-1] + 1 :]
    if found := [at for at, token in enumerate(tokens[: count + 1]) if token == " = "]:
        return [*tokens[: found[-1]], " ="], tokens[found[-1] + 1 :]
    return tokens[:count], tokens[count:]


def _shortened(tokens: list[str], inches: float, size: float) -> list[str]:
    """Return the tokens with an ellipsis in place of their middle, if they do not fit on one line."""
    if _fitting(tokens, inches, size) == len(tokens):
        return tokens
    half = (inches - width("…", size)) / 2
    return [*tokens[: _fitting(tokens, half, size)], "…", *tokens[-_fitting(tokens[::-1], half, size) :]]
